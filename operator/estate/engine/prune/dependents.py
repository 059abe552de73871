"""Finds what the garbage collector would delete after an object: members, volume claims, Estates, Namespaces, CRDs."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from estate.cluster.api import Selection
from estate.cluster.errors import ApiError
from estate.cluster.members import SELECTOR
from estate.cluster.owned_members import LIST_SECONDS
from estate.engine.client import MemberClient
from estate.engine.peers import Peers
from estate.model.identity import Identity, Kind
from estate.model.observed import Observed, Owner
from estate.model.resource import CLAIMS, CRDS, ESTATES, NAMESPACES, Resource
from estate.plan.confirmation import PROMPT_SECONDS
from estate.plan.needs import Dependent, holds_its_owner
from estate.plan.peers import NEVER
from estate.plan.subject import Subject


@dataclass
class Dependents:
    """For one pass. Few members are given an owner, so it goes up from those."""

    _subject: Subject
    _client: MemberClient
    _peers: Peers
    _read: dict[Identity, Observed | Identity | None] = field(default_factory=dict)  # owners that are no members
    _forbidden: set[Identity] = field(default_factory=set)  # those of them that --namespace puts out of sight
    _listed: dict[tuple[Resource, str, str], list[Observed]] = field(default_factory=dict)
    _failed: set[tuple[str, str]] = field(default_factory=set)  # kinds and namespaces
    _labelled: set[str] | None = None  # the UIDs that the last look listed
    _checked: set[Identity] = field(default_factory=set)  # the deletes that the server was asked about
    _checked_at: float = NEVER
    _checks: int = 0  # since the last batch

    async def of_one(self, live: Observed) -> list[Dependent]:
        await self._peers.refresh(now := time.monotonic())
        await self._look([live.identity], now)
        return (await self.of({live.identity: [live]})).get(live.identity, [])

    async def look_before(self, deletes: set[Identity], since: float) -> bool:
        """Asks the server just before they are sent, and after `since`. True if it had to, so they are judged again."""
        now, slack = time.monotonic(), PROMPT_SECONDS * self._checks  # more each time, or a slow list would loop
        if now > self._checked_at + slack or self._checked_at < since:
            self._checked, self._checked_at = set(), now
        if unchecked := deletes - self._checked:
            self._checks += 1
            await self._look(unchecked, since)
            self._checked |= unchecked
        return bool(unchecked)

    def expire(self) -> None:
        """A look serves one batch."""
        self._checked_at, self._checks = NEVER, 0

    async def _look(self, deletes: Iterable[Identity], since: float) -> None:
        members, discovery, kinds = self._client.members, self._client.discovery, self._unheard_kinds()
        labelled: set[str] = set()
        self._read, self._listed, self._labelled = {}, {}, labelled
        if kinds - discovery.catalog.preferred.keys():  # the watch on CRDs may have stalled
            await discovery.refresh()

        async def look(where: tuple[Resource, str]) -> None:
            code, uids = await members.owned.look(*where, since)
            labelled.update(uids)
            # The kind may be served in another version now. Then it is unswept, and `of` lists it.
            gone = code == 404 and await self._as_served_now(where[0]) != where[0]
            if not (code == 200 or gone or await self._is_out_of_sight(code, where[1])):
                self._failed.add((where[0].kind, where[1] if where[1] in places else ""))

        places = _places(deletes)
        await self._client.workers.each(
            {where for place in places for where in members.kinds_in_use(place, kinds)}, look
        )

    async def of(self, deletes: Mapping[Identity, Collection[Observed]]) -> dict[Identity, list[Dependent]]:
        """Each delete comes with the objects that it removes."""
        namespaces = _places(deletes)
        by_owner: dict[str, list[Dependent]] = defaultdict(list)
        unsure: list[tuple[str, Dependent]] = []
        containers = await self._containers() if "" in namespaces else []
        claims = [live for place in namespaces for live in await self._list(CLAIMS, place)]
        claims = [live for live in claims if holds_its_owner(live, self._subject.spec.prune)]
        members, stale = self._client.members, self._client.discovery.catalog.stale
        estates = await self._estates(namespaces)
        before, hidden = members.dependents(), await self._hidden()  # a kind may leave the catalog while we list
        definitions = {each.identity.name: each for each in containers if each.identity.group_kind == CRDS.group_kind}
        unswept = await self._unswept(namespaces)
        swept = {live.uid: live for live in (*before, *members.dependents())}
        for live in (*unswept, *claims, *estates, *containers, *hidden, *swept.values()):
            if namespaces & {"", live.identity.namespace}:
                uids, unread = await self._owners_of(live, definitions)
                for uid in uids:
                    by_owner[uid].append(Dependent(live))
                if not self._subject.believes(live.identity):  # any stranger could name an owner in a dead group
                    unread = [each for each in unread if each.group not in stale]
                unsure += ((owner.namespace, Dependent(live, owner)) for owner in unread)
        found = {}
        for identity, removed in deletes.items() if by_owner else ():
            own = {live.uid for live in removed}
            reached = [each for namespace, each in unsure if identity.namespace in ("", namespace)]
            reached += (each for uid in own for each in by_owner.get(uid, ()))
            inside = [await self._within(each.live.identity) for each in reached if not each.unread]
            reached += [Dependent(live) for contents in inside for live in contents]
            if others := {each.live.identity: each for each in reached if each.live.uid not in own}:
                found[identity] = [others[key] for key in sorted(others)]
        return found

    async def abandoned(self, members: Iterable[Observed]) -> set[Identity]:
        """Those that the garbage collector is about to delete."""
        owned = (live for live in members if live.owners and live.is_dependent)
        return {live.identity for live in owned if await self._is_abandoned(live, set())}

    def unlisted(self, delete: Identity) -> list[str]:
        """The kinds in which it may have dependents that `of` could not see."""
        return sorted({kind for kind, place in self._failed if delete.namespace in ("", place)})

    def _unheard_kinds(self) -> set[Kind]:
        """The sweep may not have heard of their members. A stalled watch is noticed soon after it should have ended."""
        return self._peers.declared_kinds(2 * self._client.members.watch_seconds)

    async def _is_out_of_sight(self, code: int, namespace: str) -> bool:
        """Only a user, or an operator outside its --namespace, is meant to be refused. Otherwise that is a fault."""
        served = self._client.members.namespaces
        if code != 403 or self._peers.is_command:
            return code == 403
        if namespace in served:  # one that does not exist has no binding for the operator, and nothing to lose
            return await self._find(Owner(*NAMESPACES.group_kind, namespace, "", False, frozenset()), "") is None
        return bool(served)

    async def _within(self, container: Identity) -> list[Observed]:
        """The members in a Namespace, or of a CRD. The sweep does not keep those of other shards."""
        lists = [
            await self._list(*where, SELECTOR)
            for where in self._client.members.kinds_within(container, self._unheard_kinds())
        ]
        return [live for each in lists for live in each if live.names_itself]

    async def _unswept(self, places: set[str]) -> list[Observed]:
        """A dead conversion webhook fails a list only where that kind has objects, so each namespace is tried."""
        found: list[Observed] = []
        members = self._client.members
        kinds = {resource for resource, _, _ in members.unswept(even_briefly=True)}

        async def look(where: tuple[Resource, str]) -> None:
            found.extend(live for live in await self._list(*where, SELECTOR) if live.is_dependent)

        wanted = {(kind, place) for place in places for kind in kinds if kind.namespaced or not place}
        if members.namespaces and "" in places:  # the other namespaces are not swept
            wanted |= {(kind, "") for kind, _ in members.kinds_in_use("", self._unheard_kinds()) if kind.namespaced}
        await self._client.workers.each(wanted, look)
        return found

    async def _list(self, resource: Resource, place: str, labels: str = "") -> list[Observed]:
        """An operator with --namespace that may not list it everywhere lists it in its own namespaces."""
        members = self._client.members
        if (key := (resource, place, labels)) not in self._listed:
            found: list[Observed] = []
            left = [place]
            while left:
                selection = Selection(left.pop(), labels, metadata_only=True)
                try:
                    async with asyncio.timeout(LIST_SECONDS):
                        bodies = await members.api.list(resource, selection)
                    # The sweep keeps the members among them, for a time when their kind is not served.
                    found += map(members.record if labels else Observed.of, bodies)
                except (ApiError, TimeoutError) as error:
                    code = error.code if isinstance(error, ApiError) else 0
                    if await self._is_out_of_sight(code, selection.namespace):
                        left += members.namespaces if resource.namespaced and not selection.namespace else ()
                    elif code != 404 or (served := await self._as_served_now(resource)) == resource:
                        self._failed.add((resource.kind, place))
                    elif served:
                        found += await self._list(served, place, labels)
            self._listed[key] = found  # only now, or a caller beside us would read it as empty
        return self._listed[key]

    async def _as_served_now(self, resource: Resource) -> Resource | None:
        """After a 404. The watch on CRDs may have stalled while the kind moved to another version."""
        return (await self._client.discovery.refresh()).preferred.get(resource.group_kind)

    async def _is_abandoned(self, live: Observed, seen: set[str]) -> bool:
        for owner in live.owners:
            found = await self._find(owner, live.identity.namespace)
            if isinstance(found, Observed) and found.owners and owner.uid not in seen:
                if not await self._is_abandoned(found, seen | {owner.uid}):
                    return False
            elif found or not self._resource_of(owner):
                return False
        return True

    async def _estates(self, places: set[str]) -> list[Observed]:
        """Those that have an owner, members or not. Each would take all its members along."""
        owned = {each.ref.namespace for each in self._peers.directory.estates.values() if each.has_owners}
        wanted = places & {"", *owned} if owned else ()
        found = [live for place in wanted for live in await self._list(ESTATES, place)]
        return [each for each in found if each.owners and each.deleted_at is None]

    async def _hidden(self) -> list[Observed]:
        """The members with an owner whose kind is no longer served, and may still be stored."""
        last_seen = self._client.members.unserved_dependents()
        groups = {group for group in {live.identity.group for live in last_seen} if await self._is_unserved(group)}
        return [live for live in last_seen if live.identity.group in groups]

    async def _containers(self) -> list[Observed]:
        """The Namespaces and CRDs that have an owner, members or not."""
        every = (*await self._list(NAMESPACES, ""), *await self._list(CRDS, ""))
        return [each for each in every if each.owners and each.deleted_at is None]

    async def _owners_of(
        self, member: Observed, definitions: Mapping[str, Observed]
    ) -> tuple[set[str], list[Identity]]:
        """The UIDs of its owners and of theirs, and the owners that could not be read.

        An owner also goes with its CRD, whose contents the account may be unable to list, and after that CRD's owners.
        `definitions` are the CRDs that have any.
        """
        uids, unread, seen, left = set[str](), [], set[Owner](), _above(member)
        while left:
            if (owner := left.pop()) not in seen:
                seen.add(owner)
                uids.add(owner.uid)
                if isinstance(found := await self._find(owner, member.identity.namespace), Observed):
                    uids.add(found.uid)
                    left += _above(found)
                    name = kind.crd_name if (kind := self._resource_of(owner)) else ""
                    if crd := definitions.get(name) or self._client.members.get(Identity(*CRDS.group_kind, "", name)):
                        uids.add(crd.uid)
                        left += crd.owners if name in definitions else ()
                elif found and found not in self._forbidden:
                    unread.append(found)
        return uids, unread

    async def _find(self, owner: Owner, namespace: str) -> Observed | Identity | None:
        """Only its identity if it cannot be read, and None if it has gone."""
        members = self._client.members
        if (resource := self._resource_of(owner)) is None:
            unknown = Identity(owner.group, owner.kind, namespace, owner.name)
            return unknown if await self._is_unserved(owner.group) else None
        identity = Identity(*resource.group_kind, namespace if resource.namespaced else "", owner.name)
        member = members.get(identity)
        # A stalled watch does not tell of a release, and no look would show the owners that it got after that.
        if member and owner.uid in ("", member.uid) and (self._labelled is None or member.uid in self._labelled):
            return member
        if identity not in self._read:
            try:
                body = await members.api.find(resource, identity.namespace, identity.name)
                self._read[identity] = Observed.of(body) if body else None
            except ApiError as error:
                if await self._is_out_of_sight(error.code, identity.namespace):
                    self._forbidden.add(identity)
                self._read[identity] = identity
        found = self._read[identity]
        return None if isinstance(found, Observed) and owner.uid not in ("", found.uid) else found

    def _resource_of(self, owner: Owner) -> Resource | None:
        """The garbage collector also takes a kind in lower case."""
        served = self._client.discovery.catalog.preferred
        alike = (each for each in served.values() if (each.group, each.kind.lower()) == (owner.group, owner.kind))
        return served.get(Kind(owner.group, owner.kind)) or next(alike, None)

    async def _is_unserved(self, group: str) -> bool:
        """Whether it may store objects of a kind that is not in the catalog."""
        catalog = self._client.discovery.catalog
        if group in catalog.stale:
            return True
        served = {each.crd_name for each in catalog.preferred.values() if each.group == group}
        defined = {each.identity.name for each in await self._list(CRDS, "")}
        return (CRDS.kind, "") in self._failed or any(name.partition(".")[2] == group for name in defined - served)


def _above(live: Observed) -> list[Owner]:
    return [*live.owners, *filter(None, [live.goes_with])]


def _places(deletes: Iterable[Identity]) -> set[str]:
    """Where their dependents can be. That of a cluster-scoped object is "", for everywhere."""
    return {each.namespace for each in deletes}
