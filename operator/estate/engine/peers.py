"""One pass's way to the other Estates. It only gathers; plan/peers.py says whose word counts."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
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
from estate.model.spec import Spec
from estate.model.status import Rendered
from estate.plan import conflicts, entries, own_inputs, parents, peers
from estate.plan.annotations import ApplyMode
from estate.plan.confirmation import HANDOVER_SECONDS, Reviews
from estate.plan.desired import Declared, Desired
from estate.plan.lineage import ancestors, could_add
from estate.plan.order import CRD, ESTATE
from estate.plan.peers import Answer, Survey, Unknown, Writable, place_of
from estate.plan.policy import other_owners
from estate.plan.rendered import declared_by_status
from estate.plan.subject import Subject
from estate.plan.unmarked import known_lineage


class Served(Protocol):
    """An Estate that this process serves. It gives the answer that its status would, without a write."""

    def answer(self) -> Answer: ...

    def declarations(self) -> Sequence[Desired]:
        """Of the revision that it enforces and of its latest, as far as it has them."""

    def rendered(self) -> Rendered | None: ...

    def ask(self, since: float) -> None: ...

    async def answered(self, since: float) -> None: ...


@dataclass
class Peers:
    _subject: Subject
    directory: Directory
    _rights: Rights
    served: Callable[[EstateRef], Served | None] = lambda _: None
    _ask_elsewhere: "Callable[[Peers, EstateRef, float, bool], Awaitable[None]] | None" = None  # a command cannot ask

    def __post_init__(self) -> None:
        self._exists: dict[EstateRef, bool] = {}
        self.watched: set[EstateRef] = set()  # those whose change calls for another pass
        self.rights_unknown = False
        self._began, self._patient_until = time.monotonic(), 0.0
        self._of_others, self._of_claimers = Reviews(self._began), Reviews(self._began)

    @classmethod
    def of_user(cls, subject: Subject, api: Api, discovery: Discovery) -> Self:
        """For a command. It reads every answer from status."""
        return cls(subject, Directory(api, [subject.ref.namespace]), Rights(api, discovery, ()))

    @property
    def is_command(self) -> bool:
        return self._ask_elsewhere is None

    def watch(self, estates: Iterable[EstateRef]) -> None:
        self.watched.update(ref for ref in estates if ref != self._subject.ref)

    def expire(self, *, also_slow: bool) -> None:
        """Forgets each "no" of the server."""
        self._exists = {ref: True for ref, exists in self._exists.items() if exists}
        now = time.monotonic()
        self._of_others = self._of_others.renewed(now, also_slow=also_slow)
        self._of_claimers = self._of_claimers.renewed(now, also_slow=also_slow)

    async def refresh(self, since: float | None) -> None:
        """The watch on Estates may have stalled. A command has none. Without `since`, any list of this pass will do."""
        if not self.is_command and self.directory.listed_at < (since or self._began):
            await self.directory.refresh()

    def others(self) -> Iterator[Estate]:
        return (estate for estate in list(self.directory.estates.values()) if estate.ref != self._subject.ref)

    async def sharers(self, objects: Iterable[Observed], *, news: bool = True) -> set[EstateRef]:
        """The other Estates that applied these objects, and that still exist.

        Without `news`, only their coming or going calls for another pass, and the sweep tells whom that concerns.
        """
        ours, named = self._subject.ref, set[EstateRef]()
        for observed in objects:
            if observed.names_others(ours):
                named.update(observed.estates)
                self.watch(observed.estates if news or ours not in observed.estates else ())
        named.discard(ours)
        for ref in named - self._exists.keys():
            self._exists[ref] = await self.directory.exists(ref)
        return {ref for ref in named if self._exists[ref]}

    async def survey(
        self,
        objects: Collection[Observed],
        containers: Collection[Identity],
        strays: Collection[Identity],
        answer_of: Callable[[Estate], Answer],
        *,
        claimers_only: bool,
    ) -> Survey:
        """`containers` are places. `answer_of` gives the answer of an Estate that this process does not serve."""
        known = dict(self.directory.estates)

        def answer(ref: EstateRef) -> Answer:
            return served.answer() if (served := self.served(ref)) else answer_of(known[ref])

        joiners = {place: self.directory.joiners(place) for place in containers}
        others = ((place, ref) for place in containers for ref in joiners[place] if ref != self._subject.ref)
        inside = {
            identity for place, ref in others for identity in answer(ref).owns if peers.is_within(identity, place)
        }
        identities, by_place = inside | {live.identity for live in objects}, defaultdict(list)
        for identity in identities:
            by_place[place_of(identity)].append(identity)
        joiners |= {place: self.directory.joiners(place) for place in by_place}
        # Any Estate may adopt a stray or contribute to it, whatever its `shared`.
        reaching = {p: [ref for ref in known if peers.reaches(known[ref], p)] for p in set(map(place_of, strays))}
        joiners |= {stray: reaching[place_of(stray)] for stray in strays}
        sharers = {ref for live in objects for ref in live.estates if ref in known and not known[ref].deleting}
        concerned = sharers.union(*joiners.values()) - {self._subject.ref}

        found, trusted = {ref: answer(ref) for ref in concerned}, self._subject.trusted_namespaces
        writable: dict[EstateRef, Writable] = {}

        def covered(ref: EstateRef) -> list[Identity]:
            members = (i for place, there in by_place.items() if peers.would_join(known[ref], place) for i in there)
            places = (place for place in containers if peers.would_join(known[ref], place))
            return [*members, *places, *(stray for stray in strays if ref in joiners[stray])]

        async def review(since: float, ref: EstateRef) -> None:
            writable[ref] = await self._writable(known[ref], wanted[ref] if claimers_only else covered(ref), since)

        strangers, started = [ref for ref in concerned if ref.namespace not in trusted], time.monotonic()
        wanted = {ref: {*found[ref].owns & identities, *found[ref].spares & identities} for ref in strangers}
        await Workers().each((ref for ref in strangers if wanted[ref]), partial(review, self._of_claimers.since))
        between = time.monotonic()
        await Workers().each((ref for ref in strangers if not wanted[ref]), partial(review, self._of_others.since))
        now = time.monotonic()
        self._of_claimers = self._of_claimers.after(started, between, now)
        self._of_others = self._of_others.after(between, now, now)
        unserved = {ref for ref in strangers if not known[ref].status.conditions}
        specs = ((ref, known[ref].spec) for ref in sharers)
        inputs = {ref: own_inputs.objects_read(ref, spec) for ref, spec in specs if isinstance(spec, Spec)}
        survey = Survey(joiners, found, writable, unserved, inside, inputs)
        return self._with_parents(survey, [*identities, *containers], known, answer)

    def _with_parents(
        self,
        survey: Survey,
        objects: Collection[Identity],
        known: Mapping[EstateRef, Estate],
        answer: Callable[[EstateRef], Answer],
    ) -> Survey:
        ours, trusted, namespaces = self._subject.ref, self._subject.trusted_namespaces, parents.namespaces_of(objects)
        of_child, lineage = known_lineage(known, self.directory.unmarked, self.directory.readers, trusted)
        named, able = set[EstateRef]().union(*of_child.values()), dict[str, list[EstateRef]]()

        def has_a_child(ref: EstateRef) -> bool:
            """Anyone can put its label on an Estate of their own."""
            children = (child for child, its in of_child.items() if ref in its) if ref in named else ()
            return any(ref in known and peers.reaches(known[ref], child.identity) for child in children)

        def able_in(namespace: str) -> list[EstateRef]:
            if namespace and namespace not in able:
                joiners = self.directory.joiners(Identity(*ESTATE, namespace, ""))
                able[namespace] = [ref for ref in joiners if ref in of_child or has_a_child(ref)]
            return able.get(namespace, [])

        concerned, news, above = {ours, *survey.answers}, survey.answers, dict[EstateRef, Answer]()
        while True:  # each answer may name suppliers, who count as parents
            lineage |= {r: (*{*lineage.get(r, ()), *e.suppliers},) for r, e in news.items() if e.suppliers}
            others = could_add(concerned, namespaces, trusted, lineage, able_in)
            found = others.union([ours], ancestors(concerned | others, lineage)) - above.keys()
            above |= (news := {ref: answer(ref) for ref in found if ref in known and not known[ref].deleting})
            if not any(each.suppliers for each in news.values()):
                return replace(survey, parents=lineage, of_parents=above, able=able)

    async def declared(self, objects: set[Identity], place: Identity | None = None) -> set[Identity]:
        """Those objects, and any within the place, that an Estate with a say is known to declare in any role."""
        found: set[Identity] = set()
        for estate in self.others() if objects or place else ():
            served = self.served(estate.ref)
            known = [frozenset(each.named) for each in (served.declarations() if served else ())]
            known.append(declared_by_status(estate, () if known else [*objects, *filter(None, [place])]))
            named = {i for each in known for i in each & objects}
            named.update(i for each in known if place for i in each if peers.is_within(i, place))
            if named and not estate.deleting:
                trusted = estate.ref.namespace in self._subject.trusted_namespaces
                rights = named if trusted else await self._writable(estate, named, self._of_claimers.since)
                found |= {identity for identity in named if peers.may_write(rights, identity)}
        return found

    def objects_of(self, other: EstateRef) -> Iterator[Declared]:
        served = self.served(other)
        return (each for desired in (served.declarations() if served else ()) for each in desired.objects.values())

    async def is_current(self, other: EstateRef, since: float | None = None) -> bool:
        """Asks for its head. False if it gives no answer in time. Without `since`, one just heard will do."""
        await self.refresh(since)
        served, estate = self.served(other), self.directory.estates.get(other)
        if estate is None or estate.deleting:
            return True
        self._patient_until = self._patient_until or time.monotonic() + HANDOVER_SECONDS
        try:
            async with asyncio.timeout(self._patient_until - time.monotonic()):
                if served:
                    served.ask(since or self._began)
                    await served.answered(since or self._began)
                elif self._ask_elsewhere:
                    await self._ask_elsewhere(self, other, since or self._began, since is None)
        except TimeoutError:
            return False
        return True

    async def are_current(self, others: Sequence[EstateRef], since: float | None) -> set[EstateRef]:
        """Like `is_current`, for a round of its own: however long this pass has waited, they get the whole time."""
        self._patient_until = 0.0
        return set(compress(others, await asyncio.gather(*(self.is_current(ref, since) for ref in others))))

    async def wanted(self, other: EstateRef, live: Json, paths: set[Path]) -> set[Path]:
        """Those of the paths that the other Estate declares, or may."""
        identity, served = Identity.of(live), self.served(other)
        only_marker = entries.holds_only_its_marker(live, other)  # as a rollback joins a CRD
        if only_marker and (identity.group_kind == CRD or self._is_left_to(other, Observed.of(live))):
            return paths  # it may yet keep the object, and has no values of its own
        if served and (known := served.declarations()):
            declared = [desired.objects[identity] for desired in known if identity in desired.objects]
            if any(each.timing.mode is ApplyMode.IF_MISSING for each in declared):
                return paths  # it wants the object as it is, whatever its manifest says
            bodies = [each.body() for each in declared]
            return {path for path in paths if any(fields.lookup(body, path) is not MISSING for body in bodies)}
        if (estate := await self.directory.find(other)) is None:
            return paths
        return set() if estate.deleting else conflicts.wanted_by_status(estate, live, paths)

    def _is_left_to(self, other: EstateRef, live: Observed) -> bool:
        """It is an owner, and no other is known to declare the object still."""
        owners = other_owners(live, self._subject.ref, live.estates)
        declarations = (desired for each in filter(None, map(self.served, owners)) for desired in each.declarations())
        return other in owners and not any(live.identity in desired.objects for desired in declarations)

    async def _writable(self, estate: Estate, objects: Collection[Identity], since: float) -> Writable:
        found = await self._rights.writable(estate, objects, since)
        self.rights_unknown |= isinstance(found, Unknown)
        return found
