"""One pass's way to the other Estates. It only gathers; plan/peers.py says whose word counts."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Protocol, Self

from estate.cluster.api import Api
from estate.cluster.discovery import Discovery
from estate.engine.directory import Directory
from estate.engine.rights import Rights
from estate.engine.workers import Workers
from estate.model import fields
from estate.model.estate import Estate
from estate.model.fields import MISSING, Path
from estate.model.identity import EstateRef, Identity
from estate.model.json import Json
from estate.model.observed import Observed
from estate.plan import conflicts, peers
from estate.plan.desired import Declared, Desired
from estate.plan.peers import Answer, Peer, Unknown, place_of
from estate.plan.subject import Subject


class Served(Protocol):
    """An Estate that this process serves. It gives the answer that its status would, without a write."""

    def answer(self) -> Answer: ...

    def declarations(self) -> Sequence[Desired]:
        """Of the revision that it enforces and of its latest, as far as it has them."""

    def ask(self, since: float) -> None: ...

    async def answered(self, since: float) -> None: ...


class Peers:
    def __init__(
        self,
        subject: Subject,
        directory: Directory,
        rights: Rights,
        served: Callable[[EstateRef], Served | None] = lambda _: None,
    ) -> None:
        self.directory = directory
        self.served = served
        self._subject = subject
        self._rights = rights
        self._exists: dict[EstateRef, bool] = {}
        self.watched: set[EstateRef] = set()  # those whose change calls for another pass
        self.rights_unknown = False

    @classmethod
    def of_user(cls, subject: Subject, api: Api, discovery: Discovery) -> Self:
        """For a command. It reads every answer from status."""
        return cls(subject, Directory(api, [subject.ref.namespace]), Rights(api, discovery, ()))

    def watch(self, estates: Iterable[EstateRef]) -> None:
        self.watched.update(ref for ref in estates if ref != self._subject.ref)

    def others(self) -> Iterator[Estate]:
        return (estate for estate in list(self.directory.estates.values()) if estate.ref != self._subject.ref)

    async def sharers(self, objects: Iterable[Observed]) -> set[EstateRef]:
        """The other Estates that applied these objects, and that still exist."""
        named = {estate for observed in objects for estate in observed.estates} - {self._subject.ref}
        self.watch(named)
        for ref in named - self._exists.keys():
            self._exists[ref] = await self.directory.exists(ref)
        return {ref for ref in named if self._exists[ref]}

    async def concerned(
        self, orphans: Collection[Observed], as_of: Callable[[Estate], float], *, claimers_only: bool
    ) -> list[Peer]:
        """The Estates that share an orphan, or could take one. `as_of` dates an answer that is read from status."""
        by_place: dict[Identity, list[Identity]] = defaultdict(list)
        for live in orphans:
            by_place[place_of(live.identity)].append(live.identity)
        identities, sharers = {live.identity for live in orphans}, {ref for live in orphans for ref in live.estates}
        candidates = [
            (estate, places)
            for estate in self.others()
            if (places := set(peers.joins_in(estate, by_place))) or (estate.ref in sharers and not estate.deleting)
        ]
        writable: dict[EstateRef, set[Identity] | Unknown] = {}

        async def review(candidate: tuple[Estate, set[Identity]]) -> None:
            estate, places = candidate
            asked = self._answer(estate, as_of).owns & identities if claimers_only else None
            objects = [identity for place in places for identity in by_place[place]] if asked is None else asked
            writable[estate.ref] = await self._writable(estate, objects)

        await Workers().each((each for each in candidates if not self._subject.trusts(each[0].ref)), review)
        return [
            Peer(e.ref, self._answer(e, as_of), places, writable.get(e.ref, frozenset()), bool(e.status.conditions))
            for e, places in candidates
        ]

    async def declared(self, objects: set[Identity]) -> set[Identity]:
        """Those that an Estate with a say declares, whatever its policy and role."""
        found: set[Identity] = set()
        for estate in self.others() if objects else ():
            served = self.served(estate.ref)
            named = {i for each in (served.declarations() if served else ()) for i in each.objects.keys() & objects}
            named |= self._answer(estate, lambda _: peers.NEVER).owns & objects
            if named and not estate.deleting:
                rights = set() if self._subject.trusts(estate.ref) else await self._writable(estate, named)
                peer = Peer(estate.ref, Answer(), writable=rights)
                found |= {i for i in named if any(peers.has_a_say(self._subject, peer, t) for t in (i, place_of(i)))}
        return found

    def objects_of(self, other: EstateRef) -> Iterator[Declared]:
        served = self.served(other)
        return (each for desired in (served.declarations() if served else ()) for each in desired.objects.values())

    async def wanted(self, other: EstateRef, live: Json, paths: set[Path]) -> set[Path]:
        """Those of the paths that the other Estate declares, or may."""
        identity, served = Identity.of(live), self.served(other)
        if served and (known := served.declarations()):
            bodies = [desired.objects[identity].body() for desired in known if identity in desired.objects]
            return {path for path in paths if any(fields.lookup(body, path) is not MISSING for body in bodies)}
        if (estate := await self.directory.find(other)) is None:
            return paths
        return set() if estate.deleting else conflicts.stood_back_from(estate.status, live, paths)

    def _answer(self, estate: Estate, as_of: Callable[[Estate], float]) -> Answer:
        served = self.served(estate.ref)
        return served.answer() if served else peers.from_status(estate, as_of(estate))

    async def _writable(self, estate: Estate, objects: Collection[Identity]) -> set[Identity] | Unknown:
        found = await self._rights.writable(estate, objects)
        self.rights_unknown |= isinstance(found, Unknown)
        return found
