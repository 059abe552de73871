"""The last check before an orphan leaves: every source that matters is asked again, in one round."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from estate.model.identity import EstateRef, Identity
from estate.model.wording import listing
from estate.plan import order, own_inputs
from estate.plan.leaving import Departure, Hold, answer_waiver
from estate.plan.outcome import Action
from estate.plan.peers import NEVER, SNAPSHOT_UNREAD, Answer, Asked, Takers, excusing
from estate.plan.prune_facts import Deleting, Facts
from estate.plan.prune_state import Round

PROMPT_SECONDS = 2.0
_STRICT_RENEWALS = 6
_LONGEST_VALIDITY = 600.0
HANDOVER_SECONDS = 10.0  # how long a write that deletes nothing waits for another Estate
_WHILE_OVERDUE = 5.0


@dataclass(slots=True)
class Asks:
    """Each with the time from which an answer will do."""

    since: float = NEVER  # for the list of Estates, and for the contents of Namespaces and CRDs
    pending: dict[EstateRef, float] = field(default_factory=dict)  # our own Estate may be among them
    standing: dict[EstateRef, float] = field(default_factory=dict)  # answered with a claim or a failure


@dataclass(frozen=True, slots=True)
class Reviews:
    """How old a "no" about an account's rights may be. Slow reviews outdate their own round, so they serve the next."""

    since: float
    slow: tuple[float, float] = NEVER, NEVER  # when the last slow ones began, and when their survey ended

    def after(self, began: float, ended: float, now: float) -> Self:
        """Slow ones that follow each other at once count as one, or each would outdate the other."""
        first, last = self.slow
        slow = first if began <= last + PROMPT_SECONDS else began, now
        return replace(self, slow=slow) if ended - began > PROMPT_SECONDS else self

    def renewed(self, now: float, *, also_slow: bool) -> Self:
        began, ended = self.slow
        return replace(self, since=now if also_slow or now > ended + PROMPT_SECONDS else max(began, self.since))


@dataclass(frozen=True, slots=True)
class _Tally:
    """How a round stands."""

    pending: bool
    failed: bool
    hold: Hold | None  # None while nothing has failed or is overdue
    renewed: Round | None  # the round to go on with, if answers have aged


class Confirmation:
    """For one step."""

    def __init__(self, facts: Facts, takers: Takers, now: float) -> None:
        self.asks = Asks()
        self._facts = facts
        self._takers = takers
        self._now = now
        self._tallies: dict[object, _Tally] = {}
        self._last_news = max(facts.acted_at, facts.peers.read_at)

    def check(self, departure: Departure, current: Round | None, *, last_owner: bool) -> tuple[Round, Hold | None]:
        current = current or Round(self._now, self._now)
        tally = self._tally(departure, current, last_owner)
        if tally.hold:
            return replace(current, held=True, failed=current.failed or tally.failed), tally.hold
        if not self._is_listed(departure, current.since) or tally.pending:
            until = current.since + PROMPT_SECONDS
            asking = Hold("Grace", "the sources are being asked once more", until, asking=True)
            return replace(current, held=True) if self._now > until else current, asking
        return self.check(departure, tally.renewed, last_owner=last_owner) if tally.renewed else (current, None)

    def keep_asking(self, claimers: Iterable[EstateRef], since: float) -> None:
        """A suspended Estate polls its source only while it is asked, and its claim may end."""
        _ask(self.asks.standing, claimers, since)

    def unanswered(self, departure: Departure, current: Round) -> list[EstateRef]:
        known = self._facts.peers.answers
        sharers = excusing(
            {ref: known[ref] for ref in departure.orphan.live.estates if ref in known}, departure.excused
        )
        return [ref for ref, answer in sharers.items() if answer.doubt or answer.as_of < current.since]

    def _is_listed(self, departure: Departure, since: float) -> bool:
        lists = [(self._facts.listed_at, since)]
        if departure.verb is Action.DELETE and order.is_container(departure.identity):
            lists.append((self._facts.contents_of(departure.identity).as_of, max(since, self._last_news)))
        outdated = [wanted for listed_at, wanted in lists if listed_at < wanted]
        self.asks.since = max([self.asks.since, *outdated])
        return not outdated

    def _tally(self, departure: Departure, current: Round, last_owner: bool) -> _Tally:
        facts, identity, waived = self._facts, departure.identity, departure.orphan.waived(departure.verb)
        withdrawing = departure.verb is Action.WITHDRAW
        at_stake = [identity] if (last_owner or withdrawing) and facts.subject.believes(identity) else []
        if at_stake and departure.verb is Action.DELETE:
            contents = facts.contents_of(identity)
            at_stake += filter(None, (contents.place, *(live.identity for live in contents.objects)))
            at_stake += (each.live.identity for each in facts.dependents.get(identity, ()) if not each.unread)
        targets = frozenset(map(self._takers.key, at_stake))
        sharers = frozenset(departure.orphan.live.estates) if withdrawing else None
        unsure = frozenset() if withdrawing else self._takers.unsure(at_stake)
        if (key := (targets, sharers, unsure, current, waived, departure.excused, departure.verb)) not in self._tallies:
            if sharers is None:
                asked = self._takers.asked(targets, unsure, self._own_answer(), departure.excused)
            else:
                answers = excusing(self._for_a_withdrawal(targets, sharers) | self._own_answer(), departure.excused)
                if self._now >= current.began + HANDOVER_SECONDS:  # only a failure holds it for longer
                    answers = {ref: each for ref, each in answers.items() if each.doubt or ref == facts.subject.ref}
                asked = Asked(answers)
            self._tallies[key] = self._count(asked, current, waived, departure.verb)
        return self._tallies[key]

    def _for_a_withdrawal(self, targets: Iterable[Identity], sharers: Iterable[EstateRef]) -> dict[EstateRef, Answer]:
        """Others may declare the fields that we give up. No object is lost, so only a sharer that fails holds it."""
        known, takers = self._facts.peers.answers, (each for key in targets for each in self._takers.of(key).items())
        answers = {ref: replace(each, doubt=None) if each.doubt else each for ref, each in takers}
        return answers | {ref: known[ref] for ref in sharers if ref in known}

    def _own_answer(self) -> dict[EstateRef, Answer]:
        cause, answer = self._facts.cause, self._facts.source
        if isinstance(cause, Deleting):
            return {}
        failed = answer.doubt and answer.doubt.cause not in own_inputs.CAUSES
        return {self._facts.subject.ref: answer if failed or answer.revision == cause.key else Answer()}

    def _count(self, asked: Asked, current: Round, waived: frozenset[str], verb: Action) -> _Tally:
        """An Estate whose answer an approval has waived is still asked, and heard if it is prompt.

        So is a child whose account an approval has given up, since without that it may be unable to answer.
        """
        answers, ours = asked.answers, self._facts.subject.ref
        overdue, since = self._now - current.since > PROMPT_SECONDS, current.since
        slow = current.slow if self._now <= current.slow_until else frozenset()
        exempt = {ref for ref in answers if waived & {answer_waiver(ref), str(ref.identity)}} if waived else ()
        unanswered = (ref for ref, each in answers.items() if each.as_of < since)
        pending = [ref for ref in unanswered if not (ref in slow and answers[ref].as_of > NEVER)]
        pending = [ref for ref in pending if ref not in exempt] if overdue and exempt else pending
        doubts = ((ref, each.doubt) for ref, each in answers.items() if each.doubt and ref not in exempt)
        failed = {ref: doubt.cause for ref, doubt in doubts if answers[ref].as_of >= since or ref in slow}
        children = {
            ref: doubt.cause
            for ref, doubt in asked.children.items()
            if (answer_waiver(ref, children=True) not in waived if ref == ours else ref not in exempt)
            and (answers[ref].as_of >= since or ref in slow or overdue)
        }
        _ask(self.asks.pending, pending, since)
        _ask(self.asks.standing, (*failed, *children), since)
        if not (pending or failed or children):
            heard = {ref: each for ref, each in answers.items() if ref not in exempt and ref not in slow}
            return _Tally(False, False, None, self._renewed(heard, current, slow, asked.generations))
        causes = dict(sorted(failed.items())) | dict.fromkeys(sorted(pending) if overdue else (), "no answer yet")
        again = self._now + (_WHILE_OVERDUE if overdue else PROMPT_SECONDS) if pending else None
        waives = frozenset([*map(answer_waiver, causes), *(answer_waiver(r, children=r == ours) for r in children)])
        for_inputs = own_inputs.CAUSES.intersection(causes.values())
        message = _explain(self._facts, verb, causes, children, asked.parents) if waives else None
        hold = Hold("Unconfirmed", message, again, waives, for_inputs=for_inputs) if message else None
        return _Tally(bool(pending), bool(failed or children), hold, None)

    def _renewed(
        self, answers: Mapping[EstateRef, Answer], current: Round, slow: frozenset[EstateRef], generations: int
    ) -> Round | None:
        """While one answer was awaited the orphan was held, so all are asked again. So they are if one is old,
        and once more for each generation of parents: one that is asked may then change what its child would say.

        A source that is always slow would so hold it for ever. After two slow answers in a row, the last one
        counts for twice as long as it took. A process that is too busy to see answers in time gets more slack.
        """
        now = self._now
        if current.failed:
            return Round(now, now)
        slack = max(1, current.renewals - _STRICT_RENEWALS)
        ages = [now - each.as_of - min(each.took, PROMPT_SECONDS) for each in answers.values()]
        ages.append(now - current.since - PROMPT_SECONDS)  # the round's lists age too, also where no answer does
        too_early = (current.held and slack == 1) or current.prompt_before < generations
        if not too_early and all(age <= PROMPT_SECONDS * slack for age in ages):
            return None
        before = dict(current.slow_answers)
        in_a_row = {ref: count for ref, count in before.items() if ref not in answers}
        in_a_row |= {ref: before.get(ref, 0) + 1 for ref, each in answers.items() if each.took > PROMPT_SECONDS}
        valid = {r: e.took for r, e in answers.items() if in_a_row.get(r, 0) > 1 and now - e.as_of <= 2 * e.took}
        ends = [current.slow_until] * bool(slow) + [now + 2 * max(valid.values(), default=_LONGEST_VALIDITY)]
        return Round(
            current.began,
            now,
            current.renewals + 1,
            prompt_before=current.prompt_before + 1 if now - current.since <= 2 * PROMPT_SECONDS * slack else 0,
            slow=slow.union(valid),
            slow_until=min(now + _LONGEST_VALIDITY, *ends),
            slow_answers=frozenset(in_a_row.items()),
        )


def _explain(
    facts: Facts,
    verb: Action,
    causes: Mapping[EstateRef, str],
    children: Mapping[EstateRef, str],
    parents: Collection[EstateRef],
) -> str:
    """It names all that an approval would waive."""
    ours, why = facts.subject.ref, []
    takers = [ref for ref in causes if ref != ours and ref not in parents and ref not in children]
    above = sorted({*causes, *children} - {ours, *takers} | children.keys())
    if ours in causes:
        why.append(f"the source has not confirmed that it is still undeclared ({causes[ours]})")
    if takers:
        why.append(f"{_estates([f'{ref} ({causes[ref]})' for ref in takers])} may declare it")
    if above:
        lacks = {ref: filter(None, (None if ref == ours else causes.get(ref), children.get(ref))) for ref in above}
        named = _estates([f"{ref} ({', '.join(each)})" for ref, each in lacks.items()])
        why.append(f"{named} may add or change an Estate that would take it")
        fate = "deletes" if verb is Action.DELETE else "releases"
        warning = "" if isinstance(facts.cause, Deleting) else f". Approving this Estate instead {fate} the object"
        advice = "Settle that first" if above == [ours] else _look_at(next(ref for ref in above if ref != ours))
        return f"{', and '.join(why)}. {advice}{warning}"
    advice = "Make the source available" if ours in causes else "Repair the source or narrow the scope there"
    if own_inputs.CAUSES.issuperset(causes.values()):
        advice = "Settle the variables or values that it both declares and reads"
    elif set(causes.values()) == {SNAPSHOT_UNREAD.cause}:
        advice = "Let the operator read snapshots, end the rollback there"
    return f"{', and '.join(why)}. {advice}, or {facts.way_out}"


def _look_at(other: EstateRef) -> str:
    return f"For what to do there, run: estate status {other.name} -n {other.namespace}"


def _estates(named: Sequence[str]) -> str:
    return f"the Estate{'s' * (len(named) > 1)} {listing(named, 3)}"


def _ask(questions: dict[EstateRef, float], estates: Iterable[EstateRef], since: float) -> None:
    for ref in estates:
        questions[ref] = max(questions.get(ref, NEVER), since)
