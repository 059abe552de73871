"""What the cluster would delete along with an orphan, and whether any of that must stay."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from estate.model import marker
from estate.model.identity import EstateRef, Identity
from estate.model.observed import Observed
from estate.model.spec import Prune
from estate.model.wording import listing
from estate.plan import order
from estate.plan.leaving import NEEDS_APPROVAL, Departure, Hold
from estate.plan.outcome import Action
from estate.plan.peers import is_within
from estate.plan.protection import is_protected
from estate.plan.subject import Subject

TO_STAY = Hold("Protected", "it is to stay", lasting=True)
_TASKS = {
    *(("", "Pod"), ("batch", "Job"), ("argoproj.io", "Workflow")),
    *(("tekton.dev", "PipelineRun"), ("tekton.dev", "TaskRun")),
}
_RELIST_SECONDS, _RETRY_SECONDS = 60.0, 5.0


@dataclass(frozen=True, slots=True)
class Contents:
    """What deleting a Namespace or a CRD would delete."""

    as_of: float
    objects: Sequence[Observed] = ()
    unlisted: Sequence[str] = ()  # kinds whose objects are unknown
    declared: Collection[Identity] = ()  # what any Estate is known to declare in it
    estates: Collection[EstateRef] = ()  # the other Estates that exist, of those named on the objects
    server_failed: bool = False  # a list failed for a reason that may soon pass
    place: Identity | None = None  # stands for all that could be in it
    members_unknown: Collection[str] = ()  # the unlisted kinds of which not even the members are among `objects`

    def without(self, deleted: Collection[str]) -> Self:
        return replace(self, objects=[live for live in self.objects if live.uid not in deleted])

    def summary(self, container: Identity) -> tuple[str, ...]:
        names = defaultdict(list)
        for identity in sorted(live.identity for live in self.objects):
            elsewhere = identity.namespace and container.group_kind == order.CRD
            names[identity.kind].append(f"{identity.namespace}/{identity.name}" if elsewhere else identity.name)
        lines = sorted(f"{kind}: {listing(found, 5)}" for kind, found in names.items())
        gaps = {"could not be listed": self.unlisted, "nor even their members": sorted(self.members_unknown)}
        return (*lines[:30], *(f"{gap}: {listing(kinds, 5)}" for gap, kinds in gaps.items() if kinds))


class Dependent(NamedTuple):
    """What the garbage collector would delete after an orphan."""

    live: Observed
    unread: Identity | None = None  # an owner of it whose own owners are unknown, so that it only might


class Cascade(NamedTuple):
    hold: Hold | None
    waivers: frozenset[str]  # what an approval would waive
    given_up: list[Identity]  # the objects behind those


class _Obstacle(NamedTuple):
    message: str
    waiver: str | None  # None if the same approval would remove it, so that it must then be waited for
    lasting: bool
    about: Identity | None = None


@dataclass(frozen=True, slots=True)
class Cascades:
    """For one step."""

    _subject: Subject
    _judged: Mapping[Identity, Departure]  # it grows, in the order of leaving
    _children: Collection[Identity]  # the child Estates that are orphaned or released
    _claimed: Mapping[Identity, Collection[EstateRef]]
    _existing: Collection[EstateRef]
    _now: float
    _way_out: str

    def of(
        self,
        departure: Departure,
        contents: Contents | None,
        dependents: Sequence[tuple[Dependent, Hold]],
        unlisted: Sequence[str],
    ) -> Cascade:
        """For what the cluster would delete with it, and is to stay.

        Each dependent comes with what holds it, apart from its owner.
        """
        inside = self._inside(contents) if contents else []
        if handover := self._handover(contents, [*inside, *(each.live for each, _ in dependents)]):
            # What is released now is nobody's later, and would not hold it once the claim has ended.
            released = any(ours.instead_of for live in inside if (ours := self._judged.get(live.identity)))
            released |= any(hold.lasting and hold is not TO_STAY for _, hold in dependents)
            return Cascade(replace(handover, lasting=released), frozenset(), [])
        obstacles = list(self._obstacles(contents, inside)) if contents else []
        obstacles += (self._dependent(each, hold) for each, hold in dependents if hold.reason != "Grace")
        blind = f"it may own members of a kind that cannot be listed: {listing(unlisted, 3)}"
        obstacles += (_Obstacle(blind, f"dependents in {kind}", False) for kind in unlisted)
        waived = departure.orphan.waived(departure.verb)
        waivers = frozenset(each.waiver for each in obstacles if each.waiver)
        given_up = sorted({each.about for each in obstacles if each.waiver and each.about})
        if not (left := [each for each in obstacles if each.waiver not in waived]):
            return Cascade(next((hold for _, hold in dependents if hold.reason == "Grace"), None), waivers, given_up)
        message = f"{left[0].message}; {self._way_out}"
        again = self._now + (_RETRY_SECONDS if unlisted or (contents and contents.server_failed) else _RELIST_SECONDS)
        # No watch tells what is inside. That only matters once nothing else stands in the way.
        timed = departure.orphan.grant or not is_protected(departure.identity, self._subject.spec.prune)
        lasting = any(each.lasting for each in left)
        return Cascade(Hold("Protected", message, again if timed else None, lasting=lasting), waivers, given_up)

    def _handover(self, contents: Contents | None, along: Iterable[Observed]) -> Hold | None:
        """For a member that an Estate has yet to join, and can. No approval overrides that."""
        existing = {self._subject.ref, *self._existing, *(contents.estates if contents else ())}
        moving = {live.identity: takers for live in along if (takers := self._yet_to_join(live, existing))}
        if not moving:
            return None
        first, claimers = min(moving), sorted({ref for takers in moving.values() for ref in takers})
        message = f"it may take along {first}, so it waits until the Estate {moving[first][0]} has joined that"
        return Hold("Claimed", f"{message}, or no longer declares it", self._now + _RELIST_SECONDS, claimers=claimers)

    def _yet_to_join(self, live: Observed, existing: Collection[EstateRef]) -> list[EstateRef]:
        """Nobody can join an object whose owners have all gone."""
        owners = {ref for ref in live.estates if live.role(ref) is marker.Role.OWNER}
        can_be_joined = not owners.isdisjoint(existing) and not live.deleted_at
        is_controlled = any(each.controller and not each.is_from_a_manifest for each in live.owners)
        return sorted(set(self._claimed.get(live.identity, ())) - owners) if can_be_joined and not is_controlled else []

    def _inside(self, contents: Contents) -> list[Observed]:
        """We know our own orphans without a list."""
        listed, place = {live.identity for live in contents.objects}, contents.place if contents.unlisted else None
        ours = (each.orphan.live for i, each in self._judged.items() if i not in listed and is_within(i, place))
        return [*contents.objects, *ours]

    def _obstacles(self, contents: Contents, inside: Iterable[Observed]) -> Iterator[_Obstacle]:
        staying, held = {identity: f"{identity} declared" for identity in contents.declared}, []
        listed = {live.identity for live in contents.objects}
        for identity in self._claimed.keys() - listed:
            if is_within(identity, contents.place):  # it may be created at any moment
                staying[identity] = " ".join(map(str, (identity, *sorted(self._claimed[identity]))))
        for live in inside:
            ours = self._judged.get(live.identity)
            if live.deleted_at is not None:
                continue
            if self._stays(live, ours, contents):
                staying[live.identity] = self._terms(live, contents)
            elif ours and ours.hold and ours.hold.reason != "Grace":
                held.append((live.identity, live.uid, ours.hold.reason))
        for identity, uid, reason in sorted(held):
            waiver = None if reason in NEEDS_APPROVAL else f"{identity} {uid} {reason}"
            yield _Obstacle(f"deleting it would delete {identity}, which is held as {reason}", waiver, False, identity)
        for identity, waiver in sorted(staying.items()):
            unknown = "another Estate may declare something in it, and has more objects than its status can list"
            known = f"deleting it would delete {identity}, which is to stay"
            yield _Obstacle(unknown if identity == contents.place else known, waiver, True, identity)
        for kind in contents.unlisted:
            message = f"its contents are unknown, because the account could not list {listing(contents.unlisted, 3)}"
            yield _Obstacle(message, f"{kind} and its members" if kind in contents.members_unknown else kind, False)

    def _dependent(self, dependent: Dependent, hold: Hold) -> _Obstacle:
        live, state = dependent.live, "is to stay" if hold is TO_STAY else f"is held as {hold.reason}"
        waiver = f"{self._terms(live, Contents(self._now, estates=live.estates))} {state}"
        if dependent.unread:
            message = f"it may own {live.identity} by way of {dependent.unread}, which could not be read"
            return _Obstacle(message, waiver, False, live.identity)
        message = f"deleting it would delete {live.identity}, which it owns and which {state}"
        is_routine = hold.reason == "AwaitingApproval"  # such orphans would crowd the others out of the plan's list
        return _Obstacle(message, waiver, hold.lasting, None if is_routine else live.identity)

    def _terms(self, live: Observed, contents: Contents) -> str:
        """An approval gives an object up as it then stood, and not once somebody has taken it or marked it."""
        estates = {*self._claimed.get(live.identity, ()), *(ref for ref in live.estates if ref in contents.estates)}
        marks = ["declared"] * (live.identity in contents.declared) + ["kept"] * live.prune_disabled
        return " ".join(map(str, (live.identity, live.uid, *sorted(estates), *marks)))

    def _stays(self, live: Observed, ours: Departure | None, contents: Contents) -> bool:
        """Unprotecting Namespaces or CRDs gives up strangers' objects in them, but not those marked to stay."""
        if live.prune_disabled or live.identity in self._claimed or any(e in contents.estates for e in live.estates):
            return True
        if ours and (ours.instead_of or ours.verb is Action.DELETE):
            return ours.instead_of is not None
        return live.identity in self._children or is_protected(live.identity, self._subject.spec.prune)


def holds_its_owner(claim: Observed, prune: Prune) -> bool:
    """For a volume claim, member or not. That of a pod or a task is scratch space, unless it is marked."""
    scratch = all((owner.group, owner.kind) in _TASKS for owner in claim.owners)
    wanted = claim.prune_disabled or (is_protected(claim.identity, prune) and not scratch)
    return wanted and bool(claim.owners) and claim.deleted_at is None
