"""Finds the RBAC that grants an account."""

from collections.abc import Collection

from estate.cluster.api import Selection
from estate.engine.client import MemberClient
from estate.model.identity import Identity
from estate.model.json import Json
from estate.model.resource import CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS, Resource
from estate.plan import access
from estate.plan.order import RBAC
from estate.plan.subject import Subject


async def lifelines(
    subject: Subject, client: MemberClient, candidates: Collection[Identity], accounts: Collection[Identity]
) -> dict[Identity, set[Identity]]:
    """For each account: itself, and the RBAC among the candidates that grants it or may."""
    rbac = [identity for identity in candidates if identity.group == RBAC]
    bindings: list[Json] = []
    unknown: set[Identity] = set()
    for namespace in {identity.namespace for identity in rbac}:
        found = await (_list(client, ROLE_BINDINGS, namespace) if namespace else _everywhere(subject, client, accounts))
        bindings += found or ()
        unknown.update(identity for identity in rbac if found is None and identity.namespace == namespace)
    return {account: {account, *access.granting(bindings, account), *unknown} for account in accounts}


async def _everywhere(subject: Subject, client: MemberClient, accounts: Collection[Identity]) -> list[Json] | None:
    """A ClusterRole can be bound in any namespace. An operator with `--namespace` lists those that it knows of."""
    if (bindings := await _list(client, CLUSTER_ROLE_BINDINGS, "")) is None:
        return None
    if (namespaced := await _list(client, ROLE_BINDINGS, "")) is not None:
        return bindings + namespaced
    known = {*(client.members.namespaces or subject.bounds.namespaces), *(account.namespace for account in accounts)}
    for namespace in known:
        bindings += await _list(client, ROLE_BINDINGS, namespace) or ()
    return bindings


async def _list(client: MemberClient, resource: Resource, namespace: str) -> list[Json] | None:
    return await client.list_with_either_right(resource, Selection(namespace))
