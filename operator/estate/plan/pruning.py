"""Pruning, as one step: state, facts and the time go in; new state, questions and actions come out.

The caller puts the questions, carries out the actions, and takes the step again until nothing more can be done.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from estate.model.identity import EstateRef, Identity
from estate.model.observed import Observed
from estate.model.schema import seconds
from estate.model.wording import listing
from estate.plan import confirmation, leaving, order
from estate.plan.confirmation import PROMPT_SECONDS, Missing, Round
from estate.plan.leaving import APPROVE, Departure, Hold, Orphan, Situation
from estate.plan.needs import Contents, Needs
from estate.plan.outcome import Action
from estate.plan.peers import ALWAYS, NEVER, Answer, Peer, Takers
from estate.plan.policy import other_owners
from estate.plan.prune_state import PruneState, Refusal, Retry, Track
from estate.plan.subject import Subject

HANDOVER_SECONDS = 10.0  # how long a write that deletes nothing waits for another Estate
_LONGEST_RETRY_ON_DELETION = 5.0
_SMALLEST_BATCH = 100
_UNLISTED = Contents(NEVER)


@dataclass(frozen=True, slots=True)
class Enforced:
    """The revision in force."""

    key: str
    empty: bool = False
    incomplete: bool = False  # one of its applies failed
    superseded: bool = False  # a newer revision is refused, or is waiting
    kept: Mapping[Identity, str] = field(default_factory=dict)  # forEach output that may still be wanted
    mentions: Mapping[str, Identity] = field(default_factory=dict)  # names that stand in contested fields


@dataclass(frozen=True, slots=True)
class Deleting:
    """The Estate itself is being deleted, so every member is an orphan."""

    releasing: bool = False


@dataclass(frozen=True, slots=True)
class Facts:
    subject: Subject
    cause: Enforced | Deleting
    found: Sequence[Observed]  # the orphans, and the strays to delete
    members: int = 0
    source: Answer = field(default_factory=Answer)  # our own
    peers: Sequence[Peer] = ()
    listed_at: float = NEVER  # no Estate that existed then is missing from `peers`
    existing: Collection[EstateRef] = ()  # of the Estates named on what was found
    lifelines: Collection[Identity] = ()
    children: Mapping[Identity, Collection[Identity]] = field(default_factory=dict)
    contents: Mapping[Identity, Contents] = field(default_factory=dict)
    refusals: Mapping[str, Refusal] = field(default_factory=dict)  # of the last step's actions, by UID


@dataclass(slots=True)
class Questions:
    """Each with the time from which an answer will do."""

    since: float = NEVER  # for the list of Estates, and for the contents of Namespaces and CRDs
    pending: dict[EstateRef, float] = field(default_factory=dict)  # our own Estate may be among them
    standing: dict[EstateRef, float] = field(default_factory=dict)  # answered with a claim or a failure


@dataclass(frozen=True, slots=True)
class Decision:
    state: PruneState
    questions: Questions
    actions: Sequence[Departure]  # to carry out now, in any order
    departures: Sequence[Departure]  # of all that was found

    @property
    def to_approve(self) -> list[Departure]:
        return [each for each in self.departures if each.hold and each.hold.reason in leaving.NEEDS_APPROVAL]

    def refusal(self, departure: Departure) -> Refusal | None:
        """It stays in status while the next attempt is prepared."""
        retry, hold = self.state.tracks[departure.orphan.live.uid].retry, departure.hold
        return retry.refusal if retry and hold and (hold.asking or hold.reason == "Refused") else None


def step(state: PruneState, facts: Facts, now: float) -> Decision:
    return _Step(state, facts, now).decide()


def forecast(state: PruneState, facts: Facts, now: float) -> Sequence[Departure]:
    """How things would stand once the grace is over, if the answers at hand were new."""
    asked = Round(0.0, NEVER, allowed=ALWAYS)
    tracks = {live.uid: Track(NEVER, asked) for live in facts.found}
    return step(replace(state, tracks=tracks), facts, now).departures


class _Step:
    def __init__(self, state: PruneState, facts: Facts, now: float) -> None:
        if isinstance(facts.cause, Deleting) and state.deleting_since is None:
            state = replace(state, tracks={}, grants={}, deleting_since=now)
        self._state, self._facts, self._now = state, facts, now
        self._subject = subject = facts.subject
        self._tracks = {live.uid: self._track(live.uid) for live in facts.found}
        self._takers = Takers(subject, facts.peers)
        self._needs = Needs(subject, facts.children, now)
        self._questions = Questions()
        self._missing: dict[object, Missing] = {}
        self._unconfirmed: dict[tuple[int, bool], Hold] = {}
        self._at = self._situation()

    def decide(self) -> Decision:
        orphans = sorted(self._orphans(), key=lambda each: (order.rank(each.live.identity), each.live.identity))
        if isinstance(self._facts.cause, Deleting):
            guarded = [leaving.departure(each, self._at, leaving.GUARDS_ON_DELETION) for each in orphans]
        else:
            guarded = leaving.departures(orphans, self._at)
        departures = []
        for departure in guarded:
            departures.append(self._judge(departure))
            self._needs.add(departures[-1])
        departures = _outermost_release_first(departures, self._subject)
        actions = _next_batch(departures)
        # An answer is good for one attempt, and any hold but the wait for answers outdates it.
        for departure in (*actions, *(each for each in departures if each.hold and not _in_round(each.hold))):
            uid = departure.orphan.live.uid
            self._tracks[uid] = replace(self._tracks[uid], round=None)
        grants = {uid: grant for uid, grant in self._state.grants.items() if uid in self._tracks}
        return Decision(replace(self._state, tracks=self._tracks, grants=grants), self._questions, actions, departures)

    def _judge(self, departure: Departure) -> Departure:
        """The rules that follow an orphan's own guards, in order."""
        departure = self._with_needs(departure)
        if isinstance(self._facts.cause, Deleting):
            departure = self._on_deletion(departure)
        if departure.hold and departure.hold.reason == "Claimed" and (claimer := departure.orphan.claimed_by):
            _ask(self._questions.standing, [claimer], departure.orphan.since)
        contents = self._facts.contents.get(departure.identity) if departure.verb is Action.DELETE else None
        hold = departure.hold or self._refused(departure) or self._confirm(departure)
        if hold is None and departure.verb is not Action.RELEASE:
            hold = self._needs.turn(departure, contents)
        return self._after_timeout(replace(departure, hold=hold))

    def _with_needs(self, departure: Departure) -> Departure:
        if departure.verb is Action.RELEASE:
            return departure
        own, inside = departure.hold, None
        if departure.verb is Action.DELETE and order.is_container(departure.identity):
            inside, gives_up = self._needs.contents(departure, self._facts.contents.get(departure.identity, _UNLISTED))
            departure = replace(departure, gives_up=gives_up)
        if own and not (inside and own.reason in ("Protected", "Grace")):
            return departure
        holds = list(filter(None, (inside, own, self._needs.child(departure), self._needs.order(departure))))
        if not holds:
            return departure
        return replace(departure, hold=replace(holds[0], lasting=any(each.lasting for each in holds)))

    def _on_deletion(self, departure: Departure) -> Departure:
        """Nobody is left to approve, so what only a person could let go is released."""
        if departure.hold and departure.hold.lasting:
            departure = Departure(departure.orphan, Action.RELEASE, None, instead_of=departure.hold)
        orphan, verb = departure.orphan, departure.verb
        going = leaving.terminating(orphan, verb, self._at) if verb is Action.DELETE else None
        return replace(departure, hold=going or leaving.claimed(orphan, verb, self._at) or departure.hold)

    def _after_timeout(self, departure: Departure) -> Departure:
        """The only time-out in pruning, and it ends in a release."""
        cause, hold, since = self._facts.cause, departure.hold, self._state.deleting_since
        waits = hold and hold.reason in ("Claimed", "Unconfirmed", "Ordered", "Protected")
        if not (isinstance(cause, Deleting) and hold and waits and since is not None):
            return departure
        timeout = seconds(self._subject.spec.timeout)
        if self._now < (end := since + (min(timeout, HANDOVER_SECONDS) if cause.releasing else timeout)):
            return replace(departure, hold=replace(hold, until=min(hold.until or end, end)))
        released = Departure(departure.orphan, Action.RELEASE, None, instead_of=replace(hold, lasting=False))
        return replace(released, hold=self._refused(released))

    def _refused(self, departure: Departure) -> Hold | None:
        uid = departure.orphan.live.uid
        retry = self._tracks[uid].retry
        if retry and retry.refusal.verb is departure.verb and self._now < retry.due:
            return Hold("Refused", retry.refusal.cause, retry.due)
        return None

    def _confirm(self, departure: Departure) -> Hold | None:
        uid, now = departure.orphan.live.uid, self._now
        current = self._tracks[uid].round or Round(now, now)
        missing = self._awaited(departure, current)
        if not missing and self._is_listed(departure, current.since) and current.is_outdated(now):
            missing = self._awaited(departure, current := current.repeated(now))
        self._tracks[uid] = replace(self._tracks[uid], round=current.spoilt() if missing.failed else current)
        if missing.failed or (missing and current.is_overdue(now)):
            return self._not_confirmed(missing, current)
        if self._is_listed(departure, current.since) and not missing:
            return None
        return Hold("Grace", "the sources are being asked once more", current.since + PROMPT_SECONDS, asking=True)

    def _is_listed(self, departure: Departure, since: float) -> bool:
        listed_at = self._facts.listed_at
        if departure.verb is Action.DELETE and order.is_container(departure.identity):
            listed_at = min(listed_at, self._facts.contents.get(departure.identity, _UNLISTED).as_of)
        if listed_at < since:
            self._questions.since = max(self._questions.since, since)
        return listed_at >= since

    def _awaited(self, departure: Departure, current: Round) -> Missing:
        """A withdrawal deletes no object, so it only gives the sharers a moment to declare fields that we give up."""
        orphan, waived = departure.orphan, departure.orphan.waived(departure.verb)
        last = leaving.is_last_owner(orphan, self._at) and self._subject.bounds.covers(departure.identity)
        brief = departure.verb is Action.WITHDRAW and self._now < current.first + HANDOVER_SECONDS
        sharers = frozenset(orphan.live.estates if brief else ())
        key = (self._takers.key(departure.identity) if last else sharers, current.since, waived)
        if key not in self._missing:
            takers = self._takers.of(departure.identity) if last else set()
            answers = {ref: replace(self._takers.answer(ref), doubt=None) for ref in sharers}
            answers |= {ref: self._takers.answer(ref) for ref in takers} | self._own_answer()
            found = confirmation.missing(
                (each for each in answers.items() if str(each[0]) not in waived), current.since
            )
            _ask(self._questions.pending, found.pending, current.since)
            _ask(self._questions.standing, found.failed, current.since)
            self._missing[key] = found
        return self._missing[key]

    def _own_answer(self) -> dict[EstateRef, Answer]:
        cause, answer = self._facts.cause, self._facts.source
        if isinstance(cause, Deleting):
            return {}
        return {self._subject.ref: answer if answer.doubt or answer.revision == cause.key else Answer()}

    def _not_confirmed(self, missing: Missing, current: Round) -> Hold:
        overdue = current.is_overdue(self._now)
        if (key := (id(missing), overdue)) not in self._unconfirmed:
            late = dict.fromkeys(missing.pending if overdue else (), "no answer yet")
            causes = {ref: unknown.cause for ref, unknown in missing.failed.items()} | late
            own = causes.get(self._subject.ref)
            others = [f"{ref} ({cause})" for ref, cause in causes.items() if ref != self._subject.ref]
            doubts = [f"the source cannot confirm that it is still undeclared ({own})"] if own else []
            doubts += [f"it is not known whether the Estate {listing(others, 3)} declares it"] if others else []
            ways = f"Mend that{', or take it out of that scope' if others else ''}"
            if isinstance(self._facts.cause, Deleting):
                ways += "; otherwise it is released"
            else:
                ways += f", or {APPROVE}"
            again = self._now + (HANDOVER_SECONDS / 2 if overdue else PROMPT_SECONDS) if missing.pending else None
            message = f"{', and '.join(doubts)}. {ways}"
            self._unconfirmed[key] = Hold("Unconfirmed", message, again, frozenset(map(str, causes)))
        return self._unconfirmed[key]

    def _track(self, uid: str) -> Track:
        track = self._state.tracks.get(uid) or Track(self._now)
        if (refusal := self._facts.refusals.get(uid)) is None:
            return track
        attempts = track.retry.attempts + 1 if track.retry else 1
        deleting = isinstance(self._facts.cause, Deleting)
        longest = _LONGEST_RETRY_ON_DELETION if deleting else seconds(self._facts.subject.spec.interval)
        return replace(track, retry=Retry(refusal, attempts, self._now + min(2.0 ** min(attempts - 1, 20), longest)))

    def _situation(self) -> Situation:
        cause, spec = self._facts.cause, self._subject.spec
        if isinstance(cause, Deleting):
            return Situation(self._subject, self._now, "Release" if cause.releasing else "Delete")
        limit = self._state.limit_for(self._facts.members) if spec.prune.limit is None else spec.prune.limit
        return Situation(
            self._subject, self._now, spec.policy.orphans, limit, 0, cause.empty, cause.incomplete, cause.superseded
        )

    def _orphans(self) -> Iterable[Orphan]:
        facts, ref = self._facts, self._subject.ref
        revision = facts.cause if isinstance(facts.cause, Enforced) else Enforced("")
        claims = self._takers.claims({live.identity for live in self._subject.in_scope(facts.found)})
        for live in facts.found:
            yield Orphan(
                live,
                self._tracks[live.uid].since,
                stray=live.role(ref) is None,
                other_owners=other_owners(live, ref, facts.existing),
                lifeline=live.identity in facts.lifelines,
                kept=revision.kept.get(live.identity),
                mentioned_by=revision.mentions.get(live.identity.name),
                claimed_by=claims.get(live.identity),
                grant=self._state.grants.get(live.uid),
            )


def _in_round(hold: Hold) -> bool:
    return hold.asking or hold.reason == "Unconfirmed"


def _ask(questions: dict[EstateRef, float], estates: Iterable[EstateRef], since: float) -> None:
    for ref in estates:
        questions[ref] = max(questions.get(ref, NEVER), since)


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


def _next_batch(departures: Sequence[Departure]) -> list[Departure]:
    """A large batch is cut up, so that a claim which becomes known meanwhile stops the rest."""
    free = [each for each in departures if each.hold is None]
    batch = [each for each in free if order.rank(each.identity) == order.rank(free[0].identity)]
    return batch[: max(_SMALLEST_BATCH, len(departures) // 8)]
