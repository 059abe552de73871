"""The last check before an orphan leaves: every source that matters is asked again, in one round."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from estate.model.identity import EstateRef
from estate.plan.peers import Answer, Unknown

PROMPT_SECONDS = 2.0
_LONGEST_ROUND = 600.0


@dataclass(frozen=True, slots=True)
class Round:
    """It begins when no guard holds the orphan any more. Answers from before that count for nothing."""

    since: float
    first: float  # when the first of several rounds in a row began
    allowed: float | None = PROMPT_SECONDS  # how long it may take. None once an answer has failed.

    def is_overdue(self, now: float) -> bool:
        return now - self.since > PROMPT_SECONDS

    def is_outdated(self, now: float) -> bool:
        """While one answer was awaited the orphan was held, so the other answers have aged."""
        return self.allowed is None or now - self.since > self.allowed

    def spoilt(self) -> "Round":
        return replace(self, allowed=None)

    def repeated(self, now: float) -> "Round":
        """The next may take twice as long, or a source that is always slow would hold every delete."""
        allowed = PROMPT_SECONDS if self.allowed is None else min(2 * (now - self.since), _LONGEST_ROUND)
        return Round(now, self.first, allowed)


@dataclass(frozen=True, slots=True)
class Missing:
    """The answers that a round lacks."""

    pending: tuple[EstateRef, ...]
    failed: Mapping[EstateRef, Unknown]

    def __bool__(self) -> bool:
        return bool(self.pending or self.failed)


def missing(answers: Iterable[tuple[EstateRef, Answer]], since: float) -> Missing:
    pending, failed = [], {}
    for ref, answer in answers:
        if answer.as_of < since:
            pending.append(ref)
        elif answer.doubt:
            failed[ref] = answer.doubt
    return Missing(tuple(sorted(pending)), dict(sorted(failed.items())))
