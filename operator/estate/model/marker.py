"""The marks that each apply leaves on an object. They are the only record of what belongs to whom."""

import hashlib
import re
from collections.abc import Iterator
from enum import StrEnum
from functools import lru_cache

from estate.model.identity import EstateRef, Identity
from estate.model.json import Json

MANAGED = "estate.dev/managed"
RELEASED = "released"  # the field manager that stands in for an Estate after a release
KEPT = "estate-kept"  # and the one that holds fields until an Estate declares them
OBJECT = "estate.dev/object"
# Never on an object, only in an entry that was given fields ahead of its first apply in a role. That apply drops it.
PENDING = "estate.dev/pending"
PENDING_KEPT = "estate.dev/pending-kept"  # likewise, where some of those were kept fields
MADE_FOR = "estate.dev/made-for"
HOOK_RUN = "estate.dev/hook-run"  # on a hook's object, which is no member
RELEASED_BY = "estate.dev/released-by"  # on a child Estate, whose former parent goes on sparing its account

ROLE = "estate.dev/role"
PRUNE = "estate.dev/prune"
RECREATE = "estate.dev/recreate"
WAVE = "estate.dev/wave"
WAVE_KEYS = (WAVE, "argocd.argoproj.io/sync-wave")
HOOK = "estate.dev/hook"
HELM_HOOK, ARGO_HOOK = "helm.sh/hook", "argocd.argoproj.io/hook"
HOOK_KEYS = (HOOK, HELM_HOOK, ARGO_HOOK)  # the first that an object has decides
APPLY = "estate.dev/apply"
RECONCILE = "estate.dev/reconcile"
APPROVE = "estate.dev/approve"
ROLLBACK = "estate.dev/rollback"
UNFREEZE = "estate.dev/unfreeze"
NOTIFY_TEST = "estate.dev/notify-test"
PUSHED = "estate.dev/pushed"
SHARD = "estate.dev/shard"  # a label

FINALIZER = "estate.dev/members"
FENCE_VERB = "write-members"  # on an Estate; the fence asks for it before its members are written

_MEMBER_DOMAIN = ".member.estate.dev/"
MANAGER_PREFIX = "estate:"
_LONGEST_MANAGER = 128
_WHOLE_MANAGER = re.compile(f"{MANAGER_PREFIX}([a-z0-9][-a-z0-9]{{0,62}})/([a-z0-9][-a-z0-9.]{{0,62}})")


class Role(StrEnum):
    OWNER = "owner"
    CONTRIBUTOR = "contributor"


@lru_cache(maxsize=4096)
def manager_name(estate: EstateRef) -> str:
    name = f"{MANAGER_PREFIX}{estate}"
    if len(name) <= _LONGEST_MANAGER:
        return name
    # No Estate's name holds a "~", so a cut name cannot be mistaken for a whole one.
    ending = "~" + hashlib.sha256(name.encode()).hexdigest()[:12]
    return name[: _LONGEST_MANAGER - len(ending)] + ending


def estate_of_manager(manager: str) -> EstateRef | None:
    """None for a name that was cut: only the label tells whose that is."""
    match = _WHOLE_MANAGER.fullmatch(manager)
    return EstateRef(match[1], match[2]) if match else None


def label_key(estate: EstateRef) -> str:
    return f"{estate.namespace}{_MEMBER_DOMAIN}{estate.name}"


def provenance_key(estate: EstateRef) -> str:
    """The annotation that says which forEach target a member came from."""
    return label_key(estate)


def estate_of_key(key: str) -> EstateRef | None:
    namespace, domain, name = key.partition(_MEMBER_DOMAIN)
    return EstateRef(namespace, name) if domain else None


def estates_in_labels(metadata: Json) -> Iterator[EstateRef]:
    """Whether or not they have applied the object."""
    return filter(None, map(estate_of_key, metadata.get("labels") or ()))


def keeping(uid: str) -> Json:
    """The merge patch that keeps that very object from being deleted."""
    return {"metadata": {"uid": uid, "annotations": {PRUNE: "disabled"}}}


def is_marker_key(key: str) -> bool:
    return key in (MANAGED, OBJECT, PENDING, PENDING_KEPT) or _MEMBER_DOMAIN in key


def identity_annotation(identity: Identity) -> str:
    return "/".join(identity)
