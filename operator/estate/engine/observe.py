"""Finds out what exists: members from the sweep, and every other declared object as the Estate's account."""

from collections import defaultdict
from contextlib import suppress

from estate.cluster.api import Selection
from estate.cluster.errors import ApiError
from estate.engine.client import MemberClient
from estate.engine.failures import explain
from estate.engine.peers import Peers
from estate.model.identity import Identity
from estate.model.observed import Observed
from estate.model.resource import Resource
from estate.plan.desired import Declared, Desired
from estate.plan.outcome import Outcome
from estate.plan.policy import Observation
from estate.plan.subject import Subject

_WORTH_A_LIST = 8  # objects for each page


async def observe(
    subject: Subject, client: MemberClient, peers: Peers, desired: Desired, *, with_orphans: bool = True
) -> Observation:
    catalog = client.discovery.catalog
    members = client.members.of(subject.ref)
    live = dict(members) if with_orphans else {i: members[i] for i in desired.objects if i in members}
    unreadable: dict[Identity, Outcome] = {}
    unknown: dict[tuple[Resource, str], list[Declared]] = defaultdict(list)
    for identity in set(desired.objects).difference(live):
        declared = desired.objects[identity]
        if (resource := catalog.preferred.get(identity.group_kind)) and desired.is_placed(identity):
            unknown[resource, identity.namespace].append(declared)

    async def list_all(place: tuple[Resource, str]) -> None:
        wanted = {declared.identity.name for declared in unknown[place]}
        pages_left = len(wanted) // _WORTH_A_LIST
        with suppress(ApiError):  # the account may be allowed to get and not to list
            async for page in client.account.pages(place[0], Selection(place[1], metadata_only=True)):
                found = (Observed.of(item) for item in page["items"] if item["metadata"]["name"] in wanted)
                live.update((observed.identity, observed) for observed in found)
                pages_left -= 1
                if page["metadata"].get("continue") and not pages_left:
                    return
            del unknown[place]

    async def get_one(declared: Declared) -> None:
        identity = declared.identity
        resource = catalog.preferred[identity.group_kind]
        try:
            if body := await client.account.get(resource, identity.namespace, identity.name, metadata_only=True):
                live[identity] = Observed.of(body)
        except ApiError as error:
            if error.code == 0:
                raise
            unreadable[identity] = explain(error, declared)

    await client.workers.each([place for place, group in unknown.items() if len(group) >= _WORTH_A_LIST], list_all)
    await client.workers.each([declared for group in unknown.values() for declared in group], get_one)
    shared = (each for each in live.values() if each.names_others(subject.ref) and each.identity in desired.objects)
    return Observation(live, unreadable, await peers.sharers(shared, news=False), catalog)
