"""The order of leaving: an orphan waits while a child Estate, a custom resource or a later wave may still need it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import filterfalse

from estate.model.identity import EstateRef, Identity
from estate.model.observed import Observed
from estate.plan import order
from estate.plan.cascade import Contents
from estate.plan.leaving import NEEDS_APPROVAL, Departure, Hold
from estate.plan.outcome import Action
from estate.plan.subject import Subject

ORDER = "order"

# Why a custom resource or a child Estate has not gone yet, where the reason of its hold does not say enough.
_KEPT = "Kept"  # the Estate's deletion releases it instead
_FOLLOWING = "Following"  # it goes with its owner
_ASKING = "Asking"  # it only waits for a round that has just begun
_AFTER_CHILD = "Child"  # it only waits for a child Estate that is about to go


def _cause_of(departure: Departure, hold: Hold) -> str:
    if departure.instead_of:
        return _KEPT
    if departure.verb is Action.DELETE and departure.orphan.follows:
        return _FOLLOWING
    return _ASKING if hold.asking else _AFTER_CHILD if hold.for_child else hold.reason


def _ranks(departure: Departure) -> list[int]:
    return [order.rank(each) for each in (departure.identity, *departure.owns)]


def _takes_a_controller(departure: Departure) -> bool:
    """Whether it might. A child Estate leaves first of all."""
    is_child = departure.identity.group_kind == order.ESTATE
    return departure.verb is not Action.RELEASE and max(_ranks(departure)) >= order.AWAITED_RANKS and not is_child


def _is_approved_to_go(departure: Departure) -> bool:
    """A new hold would void a waiver of answers, and the owner may be waiting for those."""
    grant = departure.orphan.grant
    return ORDER in departure.orphan.waived(departure.verb) or bool(grant and grant != grant.without_answers())


@dataclass
class Needs:
    """Give it the departures in the order of leaving: each is judged against those before it."""

    _subject: Subject
    _children: Mapping[Identity, Collection[Identity]]  # orphaned or released, each with what it reads and acts as
    _parents: Mapping[Identity, Collection[EstateRef]]
    _orphans: Iterable[Observed]
    _way_out: str

    def __post_init__(self) -> None:
        going = (each for each in self._orphans if each.deleted_at and self._subject.believes(each.identity))
        self._last_wave = max(going, key=order.leaving_wave, default=None)
        self.judged: dict[Identity, Departure] = {}
        self._awaiting_inputs: dict[Identity, frozenset[str]] = {}  # with what they own
        self._awaited: dict[int, dict[str, Departure]] = defaultdict(dict)  # by rank, the first for each cause

    def add(self, departure: Departure) -> None:
        if departure.hold and departure.hold.is_late:  # the owner behind it would wait for it, in a circle
            departure = replace(departure, hold=None)
        self.judged[departure.identity] = departure
        if departure.hold and departure.hold.for_inputs:
            self._awaiting_inputs |= dict.fromkeys([departure.identity, *departure.owns], departure.hold.for_inputs)
        if self._is_awaited(departure) and (hold := departure.instead_of or departure.hold):
            self._awaited[order.rank(departure.identity)].setdefault(_cause_of(departure, hold), departure)

    def ordered(self, departure: Departure) -> tuple[Hold | None, ...]:
        return self._child(departure), self._order(departure), self._wave(departure)

    def _child(self, departure: Departure) -> Hold | None:
        for identity, needs in self._children.items():
            if departure.identity not in needs or str(identity) in departure.orphan.waived(departure.verb):
                continue
            if any(owner in self._parents.get(identity, ()) for owner in departure.orphan.other_owners):
                continue  # it has moved with the child
            child = self.judged.get(identity)
            message = f"the child {identity} still needs it. Delete that Estate, declare this again, or {self._way_out}"
            waives = frozenset([str(identity)])
            if child is None or child.verb is not Action.DELETE:
                return Hold("Ordered", message, waives=waives, lasting=True)
            if child.hold and child.hold.reason != "Grace":
                return Hold("Ordered", message, waives=frozenset() if child.hold.reason in NEEDS_APPROVAL else waives)
            return Hold("Grace", f"it leaves after {identity}", for_child=True)  # waves would override its rank
        return None

    def _is_held_for(self, held: Departure, departure: Departure) -> bool:
        """A custom resource that is held until variables have changed cannot hold that change in turn."""
        return not departure.excused.isdisjoint(self._awaiting_inputs.get(held.identity, ()))

    def _relevant_to(self, departure: Departure) -> dict[str, Departure]:
        """What it must wait for, by cause. That leaves out whatever may be waiting for it in turn."""
        awaited, follows = self._awaited_before(departure).items(), departure.orphan.follows
        before = {cause: e for cause, e in awaited if cause != _ASKING and not self._is_held_for(e, departure)}
        if follows or any(order.rank(each) < order.AWAITED_RANKS for each in departure.owns):
            before.pop(_FOLLOWING, None)  # their owners may wait for it. See `behind_held_owners`
        if (after_child := before.pop(_AFTER_CHILD, None)) and not follows:  # the child may be its owner
            before.setdefault("Grace", after_child)
        return before

    def _order(self, departure: Departure) -> Hold | None:
        """A custom resource needs its controller to run its finalizers, and we cannot tell which object that is."""
        before = self._relevant_to(departure)
        if not before or ORDER in departure.orphan.waived(departure.verb):
            return None
        cause = _KEPT if _KEPT in before else min(before, key=lambda cause: (cause == "Grace", cause))
        first = before[cause].identity
        if cause == "Grace":
            return Hold("Grace", f"it leaves after {first}")
        message = f"{first} may still need it, so it waits until that has gone or is released. Or {self._way_out}"
        waives = () if NEEDS_APPROVAL & before.keys() else [ORDER]
        lasting, for_follower = cause == _KEPT, _FOLLOWING in before
        return Hold("Ordered", message, waives=frozenset(waives), lasting=lasting, for_follower=for_follower)

    def _wave(self, departure: Departure) -> Hold | None:
        """A later wave has gone before an earlier one starts to."""
        later, live = self._last_wave, departure.orphan.live
        if later is None or not (later.wave or live.wave) or order.leaving_wave(later) <= order.leaving_wave(live):
            return None
        if departure.verb is not Action.DELETE or ORDER in departure.orphan.waived(departure.verb):
            return None
        message = f"it waits until {later.identity}, of a later wave, has gone. Or {self._way_out}"
        return Hold("Ordered", message, waives=frozenset([ORDER]), endless=True)

    def turn(self, departure: Departure, contents: Contents | None) -> Hold | None:
        """For one that is confirmed while what must go before it is not yet."""
        inside = (self.judged.get(live.identity) for live in (contents.objects if contents else ()))
        waiting = (each for each in inside if each and each.hold and each.hold.reason == "Grace")
        first = self._awaited_before(departure).get(_ASKING) or next(waiting, None)
        return Hold("Grace", f"it leaves after {first.identity}", asking=True) if first else None

    def behind_held_owners(self) -> dict[str, Hold]:
        """By UID, for those that are about to go, though a custom resource stays because its owner does.

        Call it once all are judged.
        """
        found: dict[str, Hold] = {}
        for owner, hold, follower in sorted(self._held_owners(), key=lambda each: each[1].asking):
            if hold.reason == "Grace":
                wait = Hold("Grace", f"it leaves after {follower}", asking=hold.asking, is_late=True)
            else:
                message = f"{follower} may still need it, and stays while {owner} does. Or {self._way_out}"
                wait = Hold("Ordered", message, waives=frozenset([ORDER]), for_follower=True, is_late=True)
            for each in filterfalse(_is_approved_to_go, self.judged.values()):
                is_due = each.hold is None or (each.hold.asking and not hold.asking)
                if is_due and _takes_a_controller(each) and each.excused.isdisjoint(hold.for_inputs):
                    found.setdefault(each.orphan.live.uid, wait)
        return found

    def keeping_order(self, departures: list[Departure]) -> list[Departure]:
        """An approval that lets a custom resource go, by itself or with its owner, waives nobody's wait for one.

        A container is left out, since it waits for what is in it.
        """
        owners = (owner for owner, hold, _ in self._held_owners() if hold.reason in NEEDS_APPROVAL)
        late = (each for each in departures if each.hold and each.hold.is_late and each.hold.waives)
        first = set(filterfalse(order.is_container, owners)) or {
            each.identity
            for each in late
            if min(_ranks(each)) < order.AWAITED_RANKS and not order.is_container(each.identity)
        }
        return [
            replace(each, hold=replace(each.hold, waives=frozenset()))
            if first and each.hold and each.hold.for_follower and each.identity not in first
            else each
            for each in departures
        ]

    def _held_owners(self) -> Iterator[tuple[Identity, Hold, Identity]]:
        """Each with its hold, and a custom resource that is to go with it."""
        for owner in self.judged.values():
            own = None if owner.orphan.follows else owner.hold  # the topmost owner speaks for a chain
            if owner.owns and (hold := owner.instead_of or own):
                held = (each for i in owner.owns if (each := self.judged.get(i)) and each.hold and each.orphan.follows)
                if first := next(filter(self._is_awaited, held), None):
                    yield owner.identity, hold, first.identity

    def _awaited_before(self, departure: Departure) -> dict[str, Departure]:
        ranks = range(min(order.rank(departure.identity), order.AWAITED_RANKS))
        return {cause: each for rank in ranks for cause, each in self._awaited[rank].items()}

    def _is_awaited(self, departure: Departure) -> bool:
        identity, hold = departure.identity, departure.hold
        if order.rank(identity) >= order.AWAITED_RANKS or not self._subject.believes(identity):
            return False
        on_its_way = departure.orphan.live.deleted_at is not None or (hold and hold.reason in ("Grace", "Refused"))
        if identity.group_kind == order.ESTATE or departure.orphan.stray:
            return bool(on_its_way) and departure.verb is Action.DELETE
        return departure.verb is not Action.WITHDRAW
