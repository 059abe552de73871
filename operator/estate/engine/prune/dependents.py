"""Finds what the garbage collector would delete after an object: members, volume claims, Estates, Namespaces, CRDs."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable, Mapping

from estate.cluster.members import SELECTOR, can_be_swept
from estate.engine.client import MemberClient
from estate.engine.peers import Peers
from estate.engine.prune.listings import Listings
from estate.engine.prune.owners import Owners
from estate.model.identity import Identity
from estate.model.observed import Observed
from estate.model.resource import CLAIMS, CRDS, ESTATES, NAMESPACES, Resource
from estate.plan.cascade import Dependent, holds_its_owner
from estate.plan.confirmation import PROMPT_SECONDS
from estate.plan.peers import NEVER
from estate.plan.subject import Subject


class Dependents:
    """For one pass. Few members are given an owner, so it goes up from those."""

    def __init__(self, subject: Subject, client: MemberClient, peers: Peers) -> None:
        self._subject = subject
        self._client = client
        self._peers = peers
        self._listings = Listings(client, as_user=peers.is_command)
        self._owners = Owners(client, self._listings)
        self._checked: set[Identity] = set()  # the deletes that the server was asked about
        self._checked_at = NEVER
        self._valid_for = PROMPT_SECONDS

    async def until_prompt(self, live: Observed) -> AsyncIterator[list[Dependent]]:
        """For one delete outside pruning. It yields again while finding and judging them took too long."""
        since = time.monotonic()
        while await self.look_before({live.identity}, since):
            await self._peers.refresh(self._checked_at)
            yield (await self.of({live.identity: [live]})).get(live.identity, [])

    async def look_before(self, deletes: set[Identity], since: float) -> bool:
        """Asks the server just before they are sent, and after `since`. True if it had to, so they are judged again."""
        now = time.monotonic()
        if self._checked and (age := now - self._checked_at) > self._valid_for:
            self._checked, self._valid_for = set(), age + PROMPT_SECONDS  # or a list that is always slow would loop
        if not self._checked or self._checked_at < since:
            self._checked, self._checked_at = set(), now
        if unchecked := deletes - self._checked:
            await self._look(unchecked, since)
            self._checked |= unchecked
        return bool(unchecked)

    def expire(self) -> None:
        """A look serves one batch."""
        self._checked, self._valid_for = set(), PROMPT_SECONDS

    async def _look(self, deletes: Iterable[Identity], since: float) -> None:
        """Brings the sweep up to date for `of`. In every kind, since any watch may have stalled: also that on CRDs."""
        await self._client.discovery.refresh(max(since, time.monotonic() - PROMPT_SECONDS))
        places = _places(deletes)
        kinds = [kind for kind in self._kinds("") if kind.namespaced or "" in places]
        self._listings.forget()
        self._owners = Owners(self._client, self._listings, await self._listings.update_sweep(kinds, places, since))

    async def of(self, deletes: Mapping[Identity, Collection[Observed]]) -> dict[Identity, list[Dependent]]:
        """Each delete comes with the objects that it removes."""
        namespaces = _places(deletes)
        by_owner: dict[str, list[Dependent]] = defaultdict(list)
        unsure: list[tuple[str, Dependent]] = []
        containers = await self._owned([(NAMESPACES, ""), (CRDS, "")]) if "" in namespaces else []
        claims = [live for place in namespaces for live in await self._listings.objects(CLAIMS, place)]
        claims = [live for live in claims if holds_its_owner(live, self._subject.spec.prune)]
        members, stale = self._client.members, self._client.discovery.catalog.stale
        estates = await self._estates(namespaces)
        before, hidden = members.dependents(), await self._hidden()  # a kind may leave the catalog while we list
        definitions = {each.identity.name: each for each in containers if each.identity.group_kind == CRDS.group_kind}
        unswept = await self._unswept(namespaces)
        swept = {live.uid: live for live in (*before, *members.dependents())}
        for live in (*unswept, *claims, *estates, *containers, *hidden, *swept.values()):
            if namespaces & {"", live.identity.namespace}:
                uids, unread = await self._owners.above(live, definitions)
                for uid in uids:
                    by_owner[uid].append(Dependent(live))
                if not self._subject.believes(live.identity):  # any stranger could name an owner in a dead group
                    unread = [each for each in unread if each.group not in stale]
                unsure += ((owner.namespace, Dependent(live, owner)) for owner in unread)
        found = {}
        for identity, removed in deletes.items() if by_owner or unsure else ():
            own = {live.uid for live in removed}
            reached = [each for namespace, each in unsure if identity.namespace in ("", namespace)]
            reached += (each for uid in own for each in by_owner.get(uid, ()))
            inside = [await self._within(each.live.identity) for each in reached if not each.unread]
            reached += [Dependent(live) for contents in inside for live in contents]
            if others := {each.live.identity: each for each in reached if each.live.uid not in own}:
                found[identity] = [others[key] for key in sorted(others)]
        return found

    async def owners_of(self, needed: Identity, orphans: Collection[Observed]) -> set[Identity]:
        """Those of the orphans that would, or might, take it along."""
        if (uids := await self._owners.above_named(needed)) == set():
            return set()
        near = (each for each in orphans if each.identity.namespace in ("", needed.namespace))
        return {each.identity for each in near if uids is None or each.uid in uids}

    async def abandoned(self, members: Iterable[Observed]) -> set[Identity]:
        """Those that the garbage collector is about to delete."""
        owned = (live for live in members if live.owners and live.is_dependent)
        return {live.identity for live in owned if await self._owners.have_gone(live)}

    def unlisted(self, delete: Identity) -> list[str]:
        """The kinds in which it may have dependents that `of` could not see."""
        return self._listings.unlisted(delete.namespace)

    def unknown(self, delete: Identity, dependents: Iterable[Dependent]) -> list[str]:
        """Those kinds, and the owners in between that could not be read."""
        return [*self.unlisted(delete), *sorted({str(each.unread) for each in dependents if each.unread})]

    def _kinds(self, place: str) -> list[Resource]:
        """Events are left out: they expire anyway, and the server keeps no cache to list them from."""
        served = (each for each in self._client.discovery.catalog.preferred.values() if not each.is_event)
        return [each for each in served if can_be_swept(each) and (each.namespaced or not place)]

    async def _within(self, container: Identity) -> list[Observed]:
        """The members in a Namespace, or of a CRD. The sweep does not keep those of other shards."""
        if container.group_kind == CRDS.group_kind:
            wanted = [(kind, "") for kind in self._kinds("") if kind.crd_name == container.name]
        elif container.group_kind == NAMESPACES.group_kind:
            wanted = [(kind, container.name) for kind in self._kinds(container.name)]
        else:
            return []
        return [live for live in await self._members(wanted) if live.names_itself]

    async def _unswept(self, places: set[str]) -> list[Observed]:
        """A dead conversion webhook fails a list only where that kind has objects, so each namespace is tried."""
        members = self._client.members
        kinds = {resource for resource, _, _ in members.unswept(even_briefly=True)}
        found = await self._members((kind, at) for at in places for kind in kinds if kind.namespaced or not at)
        if members.namespaces and "" in places:  # the other namespaces are not swept
            found += await self._members((kind, "") for kind in self._kinds("") if kind.namespaced)
        return [live for live in found if live.is_dependent]

    async def _members(self, wanted: Iterable[tuple[Resource, str]]) -> list[Observed]:
        found: list[Observed] = []

        async def look(where: tuple[Resource, str]) -> None:
            found.extend(await self._listings.objects(*where, SELECTOR))

        await self._client.workers.each(wanted, look)
        return found

    async def _estates(self, places: set[str]) -> list[Observed]:
        """Those that have an owner, members or not. Each would take all its members along."""
        owned = {each.ref.namespace for each in self._peers.directory.estates.values() if each.has_owners}
        return await self._owned([(ESTATES, place) for place in places & {"", *owned}] if owned else [])

    async def _owned(self, wanted: Iterable[tuple[Resource, str]]) -> list[Observed]:
        """Members or not."""
        every = [live for where in wanted for live in await self._listings.objects(*where)]
        return [each for each in every if each.owners and each.deleted_at is None]

    async def _hidden(self) -> list[Observed]:
        """The members with an owner whose kind is no longer served, and may still be stored."""
        last_seen = self._client.members.unserved_dependents()
        groups = {live.identity.group for live in last_seen}
        unserved = {group for group in groups if await self._listings.is_unserved(group)}
        return [live for live in last_seen if live.identity.group in unserved]


def _places(deletes: Iterable[Identity]) -> set[str]:
    """Where their dependents can be. That of a cluster-scoped object is "", for everywhere."""
    return {each.namespace for each in deletes}
