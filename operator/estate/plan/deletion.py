"""When an Estate that is being deleted may go."""

from collections.abc import Sequence
from dataclasses import dataclass

from estate.plan.leaving import Departure
from estate.plan.pruning import Decision
from estate.plan.subject import Subject

GIVE_UP_AFTER = 20.0


@dataclass(frozen=True, slots=True)
class Progress:
    remaining: Sequence[Departure]  # the members that it waits for
    troubled: bool = False  # time alone may end the wait
    left_because: str | None = None  # set once the Estate may go; it explains any member that stays


class Deletion:
    def __init__(self) -> None:
        self._troubled_since: float | None = None  # its account is refused, or a kind cannot be listed

    def progress(
        self, subject: Subject, decision: Decision, now: float, *, releasing: bool, unlisted: bool
    ) -> Progress:
        """`unlisted` says that a kind in scope cannot be listed, and so may hide members."""
        refusals, remaining = [], []
        for each in decision.departures:
            refusal = decision.refusal(each)
            # Outside the scope the account is not expected to have rights, and the member may be forged.
            if not (refusal and refusal.forbidden and not subject.bounds.covers(each.identity)):
                remaining.append(each)
                refusals += [refusal] if refusal else []
        refused = bool(refusals) and (releasing or all(each.forbidden for each in refusals))
        self._troubled_since = (self._troubled_since or now) if refused or unlisted else None
        overdue = now - (self._troubled_since or now) >= GIVE_UP_AFTER
        if refused and overdue:
            return Progress(remaining, left_because=refusals[0].cause)
        if not remaining and (overdue or not unlisted):
            return Progress(remaining, left_because="they are out of scope, and its account may not release them")
        return Progress(remaining, troubled=(refused or unlisted) and not overdue)
