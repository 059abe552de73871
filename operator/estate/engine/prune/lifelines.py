"""Finds the RBAC that grants an account."""

from collections.abc import Collection

from estate.cluster.api import Selection
from estate.cluster.errors import ApiError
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
    places = {identity.namespace for identity in candidates if identity.group == RBAC}
    lists = [(ROLE_BINDINGS, namespace) for namespace in places]
    if "" in places:  # a ClusterRole can be bound anywhere
        lists += [(CLUSTER_ROLE_BINDINGS, ""), *((ROLE_BINDINGS, account.namespace) for account in accounts)]
    bindings: list[Json] = []
    unreadable: set[Identity] = set()
    for resource, namespace in set(lists):
        found, closed = await _bindings(subject, client, resource, namespace)
        bindings += found
        unreadable.update(closed)
    return {account: {account, *access.granting(bindings, account), *unreadable} for account in accounts}


async def _bindings(
    subject: Subject, client: MemberClient, resource: Resource, namespace: str
) -> tuple[list[Json], list[Identity]]:
    """If the account may not list them, those that are members. Also the members that it may not read."""
    try:
        return await client.account.list(resource, Selection(namespace)), []
    except ApiError as error:
        if error.code != 403:
            raise
    found, closed = [], []
    for identity in list(client.members.of(subject.ref)):
        if identity.group_kind == resource.group_kind and namespace in ("", identity.namespace):
            try:
                found.append(await client.account.get(resource, identity.namespace, identity.name))
            except ApiError as error:
                if error.code != 403:
                    raise
                closed.append(identity)
    return list(filter(None, found)), closed
