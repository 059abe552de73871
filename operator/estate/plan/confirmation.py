"""The last check before an orphan leaves: every source that matters is asked again, in one round."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from estate.model.identity import EstateRef
from estate.model.wording import listing
from estate.plan import order
from estate.plan.leaving import APPROVE, Departure, Hold
from estate.plan.outcome import Action
from estate.plan.peers import NEVER, Answer, Takers
from estate.plan.prune_facts import Deleting, Facts
from estate.plan.prune_state import PROMPT_SECONDS, Round

HANDOVER_SECONDS = 10.0  # how long a write that deletes nothing waits for another Estate
_WHILE_OVERDUE = 5.0


@dataclass(slots=True)
class Questions:
    """Each with the time from which an answer will do."""

    since: float = NEVER  # for the list of Estates, and for the contents of Namespaces and CRDs
    pending: dict[EstateRef, float] = field(default_factory=dict)  # our own Estate may be among them
    standing: dict[EstateRef, float] = field(default_factory=dict)  # answered with a claim or a failure


@dataclass(frozen=True, slots=True)
class _Missing:
    """The answers that a round lacks."""

    pending: bool
    failed: bool
    hold: Hold | None  # None while nothing has failed or is overdue


class Confirmation:
    """For one step."""

    def __init__(self, facts: Facts, takers: Takers, now: float) -> None:
        self.questions = Questions()
        self._facts = facts
        self._takers = takers
        self._now = now
        self._known: dict[object, _Missing] = {}

    def check(self, departure: Departure, current: Round | None, *, last_owner: bool) -> tuple[Round, Hold | None]:
        current = current or Round(self._now, self._now)
        missing = self._missing(departure, current, last_owner)
        if missing.hold:
            return current.spoilt() if missing.failed else current, missing.hold
        if not self._is_listed(departure, current.since) or missing.pending:
            until = current.since + PROMPT_SECONDS
            return current, Hold("Grace", "the sources are being asked once more", until, asking=True)
        if current.is_outdated(self._now):
            return self.check(departure, current.repeated(self._now), last_owner=last_owner)
        return current, None

    def keep_asking(self, claimer: EstateRef, since: float) -> None:
        """A suspended Estate polls its source only while it is asked, and its claim may end."""
        _ask(self.questions.standing, [claimer], since)

    def _is_listed(self, departure: Departure, since: float) -> bool:
        listed_at = self._facts.listed_at
        if departure.verb is Action.DELETE and order.is_container(departure.identity):
            listed_at = min(listed_at, self._facts.contents_of(departure.identity).as_of)
        if listed_at < since:
            self.questions.since = max(self.questions.since, since)
        return listed_at >= since

    def _missing(self, departure: Departure, current: Round, last_owner: bool) -> _Missing:
        """A withdrawal deletes no object, so it only gives the sharers a moment to declare fields that we give up."""
        identity, waived = departure.identity, departure.orphan.waived(departure.verb)
        takeable = last_owner and self._facts.subject.bounds.covers(identity)
        brief = departure.verb is Action.WITHDRAW and self._now < current.first + HANDOVER_SECONDS
        sharers = frozenset(departure.orphan.live.estates if brief else ())
        if (key := (self._takers.key(identity) if takeable else sharers, current.since, waived)) not in self._known:
            answers = {ref: Answer(self._takers.answer(ref).as_of) for ref in sharers}
            answers |= {ref: self._takers.answer(ref) for ref in (self._takers.of(identity) if takeable else ())}
            self._known[key] = self._weigh(answers | self._own_answer(), current, waived)
        return self._known[key]

    def _own_answer(self) -> dict[EstateRef, Answer]:
        cause, answer = self._facts.cause, self._facts.source
        if isinstance(cause, Deleting):
            return {}
        return {self._facts.subject.ref: answer if answer.doubt or answer.revision == cause.key else Answer()}

    def _weigh(self, answers: Mapping[EstateRef, Answer], current: Round, waived: frozenset[str]) -> _Missing:
        """An Estate whose answer an approval has waived is still asked, and heard if it is prompt."""
        overdue, pending, failed = current.is_overdue(self._now), [], {}
        for ref, answer in sorted(answers.items()):
            excused = bool(waived) and str(ref) in waived
            if answer.as_of < current.since:
                pending += [] if excused and overdue else [ref]
            elif answer.doubt and not excused:
                failed[ref] = answer.doubt.cause
        _ask(self.questions.pending, pending, current.since)
        _ask(self.questions.standing, failed, current.since)
        causes = failed | dict.fromkeys(pending if overdue else (), "no answer yet")
        again = self._now + (_WHILE_OVERDUE if overdue else PROMPT_SECONDS) if pending else None
        hold = Hold("Unconfirmed", self._explain(causes), again, frozenset(map(str, causes))) if causes else None
        return _Missing(bool(pending), bool(failed), hold)

    def _explain(self, causes: Mapping[EstateRef, str]) -> str:
        ours = self._facts.subject.ref
        others = [f"{ref} ({cause})" for ref, cause in causes.items() if ref != ours]
        named = f"the Estate{'s' * (len(others) > 1)} {listing(others, 3)} may declare it"
        otherwise = "wait until it is released" if isinstance(self._facts.cause, Deleting) else APPROVE
        if ours not in causes:
            return f"{named}. Let that render again, narrow its spec.scope, or {otherwise}"
        source = f"the source has not confirmed that it is still undeclared ({causes[ours]})"
        return f"{source}{f', and {named}' if others else ''}. Make the source available, or {otherwise}"


def _ask(questions: dict[EstateRef, float], estates: Iterable[EstateRef], since: float) -> None:
    for ref in estates:
        questions[ref] = max(questions.get(ref, NEVER), since)
