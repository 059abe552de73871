"""Lists what deleting a Namespace or a CRD would take with it."""

import time
from collections.abc import Collection

from estate.cluster.api import Selection
from estate.cluster.errors import ApiError
from estate.cluster.members import SELECTOR
from estate.engine.client import MemberClient
from estate.engine.peers import Peers
from estate.engine.prune.listings import Listings
from estate.model.identity import Identity
from estate.model.observed import Observed
from estate.model.resource import Resource
from estate.plan.cascade import Contents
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
    selection, listings = Selection(namespace, metadata_only=True), Listings(client, as_user=peers.is_command)
    found: list[Observed] = []
    codes: set[int] = set()

    async def list_kind(resource: Resource) -> None:
        try:
            found.extend(map(Observed.of, await client.account.list(resource, selection)))
        except ApiError as error:
            unlisted.append(resource.kind)
            codes.add(error.code)
            # With the operator's rights, or an approval of the kind would give its members up unseen.
            found.extend(await listings.objects(resource, namespace, SELECTOR))

    await client.workers.each(resources, list_kind)
    ours = {identity for identity in declared if is_within(identity, place)}
    theirs = await peers.declared({live.identity for live in found}, place)
    sharers, server_failed = await peers.sharers(found), bool(codes - {403})
    unknown = listings.unlisted(namespace)
    return Contents(started, found, sorted(unlisted), ours | theirs, sharers, server_failed, place, unknown)
