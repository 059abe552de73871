"""Pruning, as one step: state, facts and the time go in; new state, questions and actions come out.

The caller puts the questions, carries out the actions, and takes the step again until nothing more can be done. An
orphan must pass its own guards (leaving.py), those for what would go with it (cascade.py) and for what still needs it
(needs.py), and a round of questions to the sources (confirmation.py).
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from estate.model.identity import Identity
from estate.model.schema import seconds
from estate.plan import backoff, leaving, order, own_inputs
from estate.plan.cascade import TO_STAY, Cascades, Dependent
from estate.plan.confirmation import HANDOVER_SECONDS, Asks, Confirmation
from estate.plan.leaving import Departure, Hold, Orphan, Situation
from estate.plan.needs import Needs
from estate.plan.outcome import Action
from estate.plan.peers import NEVER, Takers
from estate.plan.policy import other_owners, proven_owners
from estate.plan.prune_facts import Deleting, Enforced, Facts
from estate.plan.prune_state import PruneState, Refusal, Retry, Round, Track
from estate.plan.subject import Subject

_SMALLEST_BATCH = 100
_AWAITING_HOOKS = Hold("RollingOut", "it leaves after the delete hooks have started")


@dataclass(frozen=True, slots=True)
class Decision:
    state: PruneState
    questions: Asks
    actions: Sequence[Departure]  # to carry out now, in any order
    departures: Sequence[Departure]  # of all that was found

    @property
    def to_approve(self) -> list[Departure]:
        return [each for each in self.departures if each.hold and each.hold.reason in leaving.NEEDS_APPROVAL]

    @property
    def awaits_hooks(self) -> bool:
        return any(each.hold is _AWAITING_HOOKS for each in self.departures)

    def refusal(self, departure: Departure) -> Refusal | None:
        """It stays in status while the next attempt is prepared."""
        retry, hold = self.state.tracks[departure.orphan.live.uid].retry, departure.hold
        return retry.refusal if retry and hold and (hold.asking or hold.reason == "Refused") else None


@dataclass(frozen=True, slots=True)
class _LateHolds:
    """What shows only once every orphan is judged, by UID. It only grows, so the attempts of a step come to an end."""

    of_dependents: Mapping[str, Hold] = field(default_factory=dict)  # each holds the dependent's owner
    behind_owners: Mapping[str, Hold] = field(default_factory=dict)  # a custom resource stays with its held owner


def step(state: PruneState, facts: Facts, now: float) -> Decision:
    """An owner is judged before some of what its dependents must wait for. The step is then taken again."""
    late = _LateHolds()
    if isinstance(facts.cause, Enforced) and facts.cause.undone:
        facts = replace(facts, peers=facts.peers.without_unapplied(facts.subject.ref))
    while True:
        attempt = _PruneStep(state, facts, now, late)
        decision = attempt.decide()
        if (found := attempt.late_holds(decision)) == late:
            return decision
        late = found


def forecast(state: PruneState, facts: Facts, now: float) -> Sequence[Departure]:
    """How things would stand once the grace is over, if the answers at hand were new."""
    asked = Round(NEVER, 0.0, renewals=sys.maxsize, prompt_before=sys.maxsize)  # so no answer is too old
    tracks = {live.uid: Track(NEVER, asked) for live in facts.found}
    facts = replace(facts, peers=facts.peers.without_unapplied(facts.subject.ref))
    return step(replace(state, tracks=tracks), facts, now).departures


class _PruneStep:
    def __init__(self, state: PruneState, facts: Facts, now: float, late: _LateHolds) -> None:
        if isinstance(facts.cause, Deleting) and state.deleting_since is None:
            state = replace(state, tracks={}, grants={}, deleting_since=now)
        self._state, self._facts, self._now, self._late = state, facts, now, late
        self._subject = subject = facts.subject
        self._tracks = {live.uid: self._track(live.uid) for live in facts.found}
        self._takers = Takers(subject, facts.peers)
        self._claims = self._takers.claims(_at_stake(facts))
        self._needs = Needs(subject, facts.children, facts.parents, facts.found, facts.way_out)
        self._cascades = Cascades(
            subject, self._needs.judged, facts.children, self._claims, facts.existing, now, facts.way_out
        )
        self._confirmation = Confirmation(facts, self._takers, now)
        self._at = self._situation()
        self._guards = leaving.GUARDS_ON_DELETION if isinstance(facts.cause, Deleting) else leaving.GUARDS
        self._by_uid = {each.live.uid: each for each in self._with_followers(list(self._orphans()))}

    def decide(self) -> Decision:
        orphans = sorted(self._by_uid.values(), key=self._turn)
        if isinstance(self._facts.cause, Deleting):
            guarded = [leaving.departure(each, self._at, self._guards) for each in orphans]
        else:
            guarded = leaving.departures(orphans, self._at)
        departures = []
        for departure in guarded:
            departures.append(self._judge(departure))
            self._needs.add(departures[-1])
        departures = _outermost_release_first(self._needs.keeping_order(departures), self._subject)
        departures = _later_waves_first(departures)
        if isinstance(self._facts.cause, Deleting) and self._facts.cause.hooks_first:
            departures = _hooks_first(departures)
        actions = _next_batch(departures)
        # An answer is good for one attempt, and any hold but the wait for answers outdates it.
        for departure in (*actions, *(each for each in departures if each.hold and not _in_round(each.hold))):
            uid = departure.orphan.live.uid
            self._tracks[uid] = replace(self._tracks[uid], round=None)
        grants = {uid: grant for uid, grant in self._state.grants.items() if uid in self._tracks}
        for each in departures if grants else ():
            if each.hold and (uid := each.orphan.live.uid) in grants:
                grants[uid] = grants[uid].after(each.hold)
        state = replace(self._state, tracks=self._tracks, grants=grants)
        return Decision(state, self._confirmation.asks, actions, departures)

    def late_holds(self, decision: Decision) -> _LateHolds:
        """Those that it was given, and any more.

        An owner that waits is itself a cause, so there only a release counts, which the next step would not see.
        """
        known, found = self._late, {}
        for owner in (each for each in decision.departures if each.owns and each.verb is Action.DELETE):
            for dependent in self._facts.dependents[owner.identity]:
                if (uid := dependent.live.uid) in self._by_uid and uid not in known.of_dependents:
                    alone = Departure(self._by_uid[uid], Action.DELETE, None)
                    hold = self._hold_of(dependent) or self._needs.turn(alone, None)
                    if hold and (owner.hold is None or (hold.reason == "Ordered" and hold.lasting)):
                        found[uid] = hold
        return _LateHolds({**found, **known.of_dependents}, {**self._needs.behind_held_owners(), **known.behind_owners})

    def _turn(self, orphan: Orphan) -> tuple[int, bool, Identity]:
        """Owners come last in their rank, since their dependents are judged with them."""
        identity = orphan.live.identity
        return order.rank(identity), identity in self._facts.dependents, identity

    def _judge(self, departure: Departure) -> Departure:
        """The rules that follow an orphan's own guards, in order."""
        subject, identity, read = self._subject, departure.identity, self._facts.peers.inputs
        sharer_reads = any(identity in read.get(ref, ()) for ref in departure.orphan.live.estates)
        verb = departure.verb if leaving.is_last_owner(departure.orphan, self._at) else Action.WITHDRAW
        excused = own_inputs.excused(subject.ref, subject.spec, identity, verb, sharer_reads=sharer_reads)
        departure = self._with_needs(replace(departure, excused=excused) if excused else departure)
        if isinstance(self._facts.cause, Deleting):
            departure = self._on_deletion(departure)
        if departure.hold and departure.hold.claimers:
            self._confirmation.keep_asking(departure.hold.claimers, departure.orphan.since)
        contents = self._facts.contents.get(departure.identity) if departure.verb is Action.DELETE else None
        wait = self._late.behind_owners.get(departure.orphan.live.uid) if departure.verb is not Action.RELEASE else None
        hold = departure.hold or (wait if wait and not wait.asking else None)
        hold = hold or self._refused(departure) or self._confirm(departure)
        if hold is None and departure.verb is not Action.RELEASE:
            hold = wait or self._needs.turn(departure, contents)
        if (
            hold is None
            and departure.verb is Action.WITHDRAW
            and (asked := self._tracks[departure.orphan.live.uid].round)
        ):
            departure = replace(departure, unanswered=self._confirmation.unanswered(departure, asked))
        return self._after_timeout(replace(departure, hold=hold))

    def _with_needs(self, departure: Departure) -> Departure:
        if departure.verb is Action.RELEASE:
            return departure
        own, identity, inside = departure.hold, departure.identity, None
        contents = self._facts.contents_of(identity) if order.is_container(identity) else None
        dependents, unlisted = self._facts.dependents.get(identity, ()), self._facts.unlisted.get(identity, ())
        if departure.verb is Action.DELETE and (contents or dependents or unlisted):
            held = [(each, hold) for each in dependents if (hold := self._hold_of(each))]
            inside, waivers, given_up = self._cascades.of(departure, contents, held, unlisted)
            owns = [each.live.identity for each in dependents]
            departure = replace(departure, waivers=waivers, given_up=given_up, owns=owns, unlisted=unlisted)
        if own and own.reason == "AwaitingApproval" and inside and inside.reason != "Grace":
            return replace(departure, hold=inside)  # the graver one is shown
        if own and not (inside and own.reason in ("Protected", "Grace")):
            return departure  # its own hold comes earlier in the order of guards
        if not (holds := list(filter(None, (inside, own, *self._needs.ordered(departure))))):
            return departure
        return replace(departure, hold=replace(holds[0], lasting=any(each.lasting for each in holds)))

    def _hold_of(self, dependent: Dependent) -> Hold | None:
        """It may go with its owner only if it would be deleted without one."""
        orphan = self._by_uid.get(dependent.live.uid)
        if orphan is None or orphan.claimed_by or order.is_container(orphan.live.identity):
            return TO_STAY
        alone = leaving.departure(orphan, self._at, [guard for guard in self._guards if guard is not leaving.owned])
        if alone.verb is not Action.DELETE:
            return TO_STAY
        late = self._late.of_dependents.get(dependent.live.uid)
        return alone.hold or late or next(filter(None, self._needs.ordered(alone)), None)

    def _on_deletion(self, departure: Departure) -> Departure:
        """Nobody is left to approve, so what only a person could let go is released."""
        if departure.hold and departure.hold.reason == "Owned" and departure.orphan.follows:
            departure = replace(departure, hold=Hold("Ordered", "it leaves after its owner"))
        if departure.hold and departure.hold.lasting:
            departure = _released(departure, departure.hold)
        orphan, verb = departure.orphan, departure.verb
        going = leaving.terminating(orphan, verb, self._at) if verb is Action.DELETE else None
        return replace(departure, hold=going or leaving.claimed(orphan, verb, self._at) or departure.hold)

    def _after_timeout(self, departure: Departure) -> Departure:
        """The only time-out in pruning, and it ends in a release."""
        cause, hold, since = self._facts.cause, departure.hold, self._state.deleting_since
        waits = hold and not hold.endless and hold.reason in ("Claimed", "Unconfirmed", "Ordered", "Protected")
        if not (isinstance(cause, Deleting) and hold and waits and since is not None):
            return departure
        timeout = seconds(self._subject.spec.timeout)
        if self._now < (end := since + (min(timeout, HANDOVER_SECONDS) if cause.releasing else timeout)):
            return replace(departure, hold=replace(hold, until=min(hold.until or end, end)))
        released = _released(departure, replace(hold, lasting=False))
        return replace(released, hold=self._refused(released))

    def _refused(self, departure: Departure) -> Hold | None:
        """One pass tries no write twice, or slow refusals would keep it from ever ending."""
        retry = self._tracks[departure.orphan.live.uid].retry
        if retry and retry.refusal.verb is departure.verb and min(self._now, self._facts.began) < retry.due:
            return Hold("Refused", retry.refusal.cause, retry.due)
        return None

    def _confirm(self, departure: Departure) -> Hold | None:
        uid, last_owner = departure.orphan.live.uid, leaving.is_last_owner(departure.orphan, self._at)
        track = self._tracks[uid]
        current = track.round if track.verb in (None, departure.verb) else None  # a sharer's answer leaves out its own
        current, hold = self._confirmation.check(departure, current, last_owner=last_owner)
        self._tracks[uid] = replace(track, round=current, verb=departure.verb)
        return hold

    def _track(self, uid: str) -> Track:
        track = self._state.tracks.get(uid) or Track(self._now)
        # The grace starts once the revision is whole and healthy: it may add an Estate, and a pod may soon crash.
        unproven = isinstance(cause := self._facts.cause, Enforced) and (cause.unproven or cause.rolling_out)
        if unproven != track.unproven:
            track = replace(track, since=self._now, unproven=unproven)
        if (refusal := self._facts.refusals.get(uid)) is None:
            return track
        attempts = track.retry.attempts + 1 if track.retry else 1
        longest = seconds(self._facts.subject.spec.interval)
        return replace(track, retry=Retry(refusal, attempts, self._now + backoff.pause(attempts, longest)))

    def _situation(self) -> Situation:
        cause, spec = self._facts.cause, self._subject.spec
        if isinstance(cause, Deleting):
            return Situation(self._subject, self._now, "Release" if cause.releasing else "Delete")
        limit = self._state.limit_for(self._facts.members) if spec.prune.limit is None else spec.prune.limit
        flags = cause.empty, cause.incomplete, cause.superseded, cause.unproven, cause.rolling_out
        return Situation(self._subject, self._now, spec.policy.orphans, limit, 0, *flags)

    def _with_followers(self, orphans: list[Orphan]) -> list[Orphan]:
        dependents, following = self._facts.dependents, set(self._facts.abandoned)
        for owner in (each for each in orphans if each.live.identity in dependents):
            departure = leaving.departure(owner, self._at, self._guards)
            if departure.verb is Action.DELETE and leaving.is_leaving(departure):
                following.update(each.live.identity for each in dependents[owner.live.identity] if not each.unread)
        return [replace(each, follows=True) if each.live.identity in following else each for each in orphans]

    def _orphans(self) -> Iterable[Orphan]:
        facts, ref = self._facts, self._subject.ref
        revision = facts.cause if isinstance(facts.cause, Enforced) else Enforced("")
        for live in facts.found:
            yield Orphan(
                live,
                self._tracks[live.uid].since,
                stray=live.role(ref) is None,
                other_owners=proven_owners(live, ref, facts.existing),
                may_be_shared=bool(other_owners(live, ref, facts.existing)),
                lifeline=live.identity in facts.lifelines,
                kept=revision.kept.get(live.identity),
                mentioned_by=revision.mentions.get(live.identity.name),
                predates=revision.undone is not None and not revision.undone.created(live),
                claimed_by=self._claims.get(live.identity, ()),
                spared=self._takers.spare(live.identity),
                grant=self._state.grants.get(live.uid),
            )


def _at_stake(facts: Facts) -> set[Identity]:
    inside = (live for contents in facts.contents.values() for live in contents.objects)
    believed = (live for live in facts.found if facts.subject.believes(live.identity))
    owned = (each.live for dependents in facts.dependents.values() for each in dependents)
    return {*facts.peers.inside, *(live.identity for live in (*believed, *inside, *owned))}


def _released(departure: Departure, hold: Hold) -> Departure:
    return Departure(departure.orphan, Action.RELEASE, None, instead_of=hold, owns=departure.owns)


def _in_round(hold: Hold) -> bool:
    return hold.asking or hold.reason == "Unconfirmed"


def _outermost_release_first(departures: list[Departure], subject: Subject) -> list[Departure]:
    """A released object is no member, so nothing would hold its Namespace or its controller after that."""
    kept = [each for each in departures if each.instead_of and subject.bounds.covers(each.identity)]
    if not kept:
        return departures
    wait, last = Hold("Grace", f"it is released after {kept[-1].identity}", asking=True), order.rank(kept[-1].identity)
    return [
        replace(each, hold=wait) if each.instead_of and not each.hold and order.rank(each.identity) < last else each
        for each in departures
    ]


def _later_waves_first(departures: list[Departure]) -> list[Departure]:
    """Among those that are free, or only wait for answers."""
    going = [each for each in departures if each.verb is Action.DELETE and (each.hold is None or each.hold.asking)]
    if not any(each.orphan.live.wave for each in going):
        return departures
    last = max((each.orphan.live for each in going), key=order.leaving_wave)
    wait = Hold("Grace", f"it leaves after {last.identity}", asking=True)
    early = {
        each.identity
        for each in going
        if not each.hold and order.leaving_wave(each.orphan.live) < order.leaving_wave(last)
    }
    return [replace(each, hold=wait) if each.identity in early else each for each in departures]


def _hooks_first(departures: list[Departure]) -> list[Departure]:
    """Hooks are for a deletion that deletes. One whose members all move to another Estate runs none."""
    if not any(each.verb is Action.DELETE and each.hold is None for each in departures):
        return departures
    return [replace(each, hold=each.hold or _AWAITING_HOOKS) for each in departures]


def _next_batch(departures: Sequence[Departure]) -> list[Departure]:
    """A large batch is cut up, so that a claim which becomes known meanwhile stops the rest."""
    free = [each for each in departures if each.hold is None]
    batch = [each for each in free if order.rank(each.identity) == order.rank(free[0].identity)]
    return batch[: max(_SMALLEST_BATCH, len(departures) // 8)]
