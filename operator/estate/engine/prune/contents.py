"""Lists what deleting a Namespace or a CRD would take with it."""

import time
from collections.abc import Collection

from estate.cluster.api import Selection
from estate.cluster.errors import ApiError
from estate.cluster.members import SELECTOR
from estate.engine.client import MemberClient
from estate.engine.peers import Peers
from estate.model.identity import Identity
from estate.model.observed import Observed
from estate.model.resource import Resource
from estate.plan.needs import Contents
from estate.plan.peers import ANY, is_within
from estate.plan.scope import NAMESPACE


async def list_contents(
    client: MemberClient, peers: Peers, container: Identity, declared: Collection[Identity] = ()
) -> Contents:
    """`declared` is all that we declare."""
    started, catalog = time.monotonic(), await client.discovery.refresh()
    if container.group_kind == NAMESPACE:
        served = catalog.preferred.values()
        resources = [r for r in served if r.namespaced and {"list", "delete"} <= r.verbs and not r.is_event]
        unlisted = [f"*.{group}" for group in catalog.stale]
        place: Identity | None = Identity("", ANY, container.name, "")
    else:
        resources = [r for r in catalog.preferred.values() if r.crd_name == container.name]
        unlisted = [] if resources else [container.name]  # a CRD that serves no version still has its objects
        place = Identity(*resources[0].group_kind, ANY, "") if resources else None
    namespace = container.name if container.group_kind == NAMESPACE else ""
    selection, labelled = Selection(namespace, metadata_only=True), Selection(namespace, SELECTOR, metadata_only=True)
    found: list[Observed] = []
    codes, blind = set[int](), set[str]()

    async def list_kind(resource: Resource) -> None:
        try:
            found.extend(map(Observed.of, await client.account.list(resource, selection)))
        except ApiError as error:
            unlisted.append(resource.kind)
            codes.add(error.code)
            await list_members(resource)

    async def list_members(resource: Resource) -> None:
        """With the operator's rights, or an approval of the kind would give them up unseen."""
        try:
            found.extend(map(Observed.of, await client.members.api.list(resource, labelled)))
        except ApiError:
            blind.add(resource.kind)

    await client.workers.each(resources, list_kind)
    ours = {identity for identity in declared if is_within(identity, place)}
    theirs = await peers.declared({live.identity for live in found}, place)
    sharers = await peers.sharers(found)
    return Contents(started, found, sorted(unlisted), ours | theirs, sharers, bool(codes - {403}), place, blind)
