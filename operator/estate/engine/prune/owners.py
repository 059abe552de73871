"""Follows an object's owner references upwards, as the garbage collector does."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from estate.cluster.errors import ApiError
from estate.engine.client import MemberClient
from estate.engine.prune.listings import Listings
from estate.model.identity import Identity, Kind
from estate.model.observed import Observed, Owner
from estate.model.resource import CRDS, Resource


@dataclass
class Owners:
    """It reads each owner that is no member once."""

    _client: MemberClient
    _listings: Listings
    _labelled: Collection[str] | None = None  # the UIDs of the members, if the server has just listed them
    _read: dict[Identity, Observed | Identity | None] = field(default_factory=dict)
    _forbidden: set[Identity] = field(default_factory=set)  # those that --namespace puts out of sight

    async def above(self, live: Observed, definitions: Mapping[str, Observed]) -> tuple[set[str], list[Identity]]:
        """The UIDs of its owners and of theirs, and the owners that could not be read.

        An owner also goes with its CRD, whose contents the account may be unable to list, and after that CRD's owners.
        `definitions` are the CRDs that have owners.
        """
        uids, unread, seen, left = set[str](), [], set[Owner](), _owners_of(live)
        while left:
            if (owner := left.pop()) not in seen:
                seen.add(owner)
                uids.add(owner.uid)
                if isinstance(found := await self._find(owner, live.identity.namespace), Observed):
                    uids.add(found.uid)
                    left += _owners_of(found)
                    name = kind.crd_name if (kind := self._resource_of(owner)) else ""
                    if crd := definitions.get(name) or self._client.members.get(Identity(*CRDS.group_kind, "", name)):
                        uids.add(crd.uid)
                        left += crd.owners if name in definitions else ()
                elif found and found not in self._forbidden:
                    unread.append(found)
        return uids, unread

    async def above_named(self, identity: Identity) -> set[str] | None:
        """The UIDs of the owners of whatever has that name, and of theirs. None if some could not be read."""
        found = await self._find(Owner(*identity.group_kind, identity.name, "", False, frozenset()), identity.namespace)
        if not isinstance(found, Observed):
            return None if found and found not in self._forbidden else set()
        uids, unread = await self.above(found, {})
        return None if unread else uids

    async def have_gone(self, live: Observed, seen: frozenset[str] = frozenset()) -> bool:
        """Or are about to, since theirs have."""
        for owner in live.owners:
            found = await self._find(owner, live.identity.namespace)
            if isinstance(found, Observed) and found.owners and owner.uid not in seen:
                if not await self.have_gone(found, seen | {owner.uid}):
                    return False
            elif found or not self._resource_of(owner):
                return False
        return True

    async def _find(self, owner: Owner, namespace: str) -> Observed | Identity | None:
        """Only its identity if it cannot be read, and None if it has gone."""
        members = self._client.members
        if (resource := self._resource_of(owner)) is None:
            unknown = Identity(owner.group, owner.kind, namespace, owner.name)
            return unknown if await self._listings.is_unserved(owner.group) else None
        identity = Identity(*resource.group_kind, namespace if resource.namespaced else "", owner.name)
        member = members.get(identity)
        # A stalled watch does not tell of a release, and no list would show the owners that it got after that.
        if member and owner.uid in ("", member.uid) and (self._labelled is None or member.uid in self._labelled):
            return member
        if identity not in self._read:
            try:
                body = await members.api.find(resource, identity.namespace, identity.name)
                self._read[identity] = Observed.of(body) if body else None
            except ApiError as error:
                if await self._listings.is_out_of_sight(error.code, identity.namespace):
                    self._forbidden.add(identity)
                self._read[identity] = identity
        found = self._read[identity]
        return None if isinstance(found, Observed) and owner.uid not in ("", found.uid) else found

    def _resource_of(self, owner: Owner) -> Resource | None:
        """The garbage collector also takes a kind in lower case."""
        served = self._client.discovery.catalog.preferred
        alike = (each for each in served.values() if (each.group, each.kind.lower()) == (owner.group, owner.kind))
        return served.get(Kind(owner.group, owner.kind)) or next(alike, None)


def _owners_of(live: Observed) -> list[Owner]:
    return [*live.owners, *filter(None, [live.goes_with])]
