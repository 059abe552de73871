"""The order in which objects are applied, and the order in which they leave."""

import math
from collections.abc import Callable, Iterable
from enum import IntEnum
from itertools import groupby
from typing import TypeVar

from estate.model.identity import GROUP, Identity, Kind
from estate.model.observed import Observed

T = TypeVar("T")

CRD = Kind("apiextensions.k8s.io", "CustomResourceDefinition")
ESTATE = Kind(GROUP, "Estate")
RBAC = "rbac.authorization.k8s.io"
ADMISSION = "admissionregistration.k8s.io"

_BUILT_IN_GROUPS = {"", "apps", "autoscaling", "batch", "policy"} | {
    f"{name}.k8s.io"
    for name in (
        *("admissionregistration", "apiextensions", "apiregistration", "certificates", "coordination", "discovery"),
        *("events", "flowcontrol.apiserver", "networking", "node", "rbac.authorization", "resource", "scheduling"),
        "storage",
    )
}


class Stage(IntEnum):
    DEFINITIONS = 0
    ACCOUNTS = 1
    # After ACCOUNTS: only an admin may bind a missing Role, and a token of a missing account is removed.
    CONFIGURATION = 2
    REST = 3
    WEBHOOKS = 4


_STAGES = {
    Kind("", "Namespace"): Stage.DEFINITIONS,
    CRD: Stage.DEFINITIONS,
    Kind("", "ServiceAccount"): Stage.ACCOUNTS,
    Kind("", "ResourceQuota"): Stage.ACCOUNTS,
    Kind("", "LimitRange"): Stage.ACCOUNTS,
    Kind(RBAC, "Role"): Stage.ACCOUNTS,
    Kind(RBAC, "ClusterRole"): Stage.ACCOUNTS,
    Kind(RBAC, "RoleBinding"): Stage.CONFIGURATION,
    Kind(RBAC, "ClusterRoleBinding"): Stage.CONFIGURATION,
    Kind("", "ConfigMap"): Stage.CONFIGURATION,
    Kind("", "Secret"): Stage.CONFIGURATION,
    Kind("apiregistration.k8s.io", "APIService"): Stage.WEBHOOKS,
}


def is_custom(group: str) -> bool:
    return group not in _BUILT_IN_GROUPS


def stage(identity: Identity) -> Stage:
    if identity.group == ADMISSION:
        return Stage.WEBHOOKS
    return _STAGES.get(identity.group_kind, Stage.ACCOUNTS if identity.kind.endswith("Class") else Stage.REST)


def is_container(identity: Identity) -> bool:
    """A Namespace or CRD, whose delete takes other objects with it."""
    return stage(identity) is Stage.DEFINITIONS


def comes_with_its_namespace(identity: Identity) -> bool:
    """Kubernetes makes these in every namespace, so an Estate shares them with it, and never deletes them."""
    return (*identity.group_kind, identity.name) in (
        ("", "ServiceAccount", "default"),
        ("", "ConfigMap", "kube-root-ca.crt"),
    )


# Child Estates and custom resources need their controllers, which leave later, to finish their finalizers.
AWAITED_RANKS = 2


def rank(identity: Identity) -> int:
    """Its place in the order of leaving."""
    if identity.group_kind == ESTATE:
        return 0
    return 1 if is_custom(identity.group) else AWAITED_RANKS + Stage.WEBHOOKS - stage(identity)


def leaving_wave(live: Observed) -> float:
    """Higher ones leave first. Waves do not override what keeps a container, or a finalizer's controller, in place."""
    if is_container(live.identity):
        return -math.inf
    if live.wave is None and live.finalizers and rank(live.identity) < AWAITED_RANKS:
        return math.inf
    return live.wave or 0


def batches(items: Iterable[T], key: Callable[[T], int]) -> list[list[T]]:
    return [list(batch) for _, batch in groupby(sorted(items, key=key), key=key)]
