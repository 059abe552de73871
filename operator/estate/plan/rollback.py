"""Which revision a rollback returns to, how long it holds, and what it leaves alone."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from estate.model.identity import EstateRef, Identity
from estate.model.observed import Observed
from estate.model.spec import Spec
from estate.model.status import HistoryEntry, Rollback
from estate.model.wording import listing
from estate.plan import history, order
from estate.plan.changes import TAKING
from estate.plan.history import Entries
from estate.plan.outcome import APPLIED, Action
from estate.plan.policy import Plan, Unapproved, marker_only

RESUME = "resume"  # as the annotation's value
_MOST_REJECTED = 100


def is_due(entries: Entries, spec: Spec) -> bool:
    return is_unproven(entries, spec) and entries[0].outcome == "Failed"


def is_unproven(entries: Entries, spec: Spec) -> bool:
    """Whether the revision in force may still be rolled back by itself. A rollback is not, so there is no loop."""
    pending = bool(entries) and entries[0].outcome != "Healthy" and entries[0].rollback_to is None
    return pending and spec.rollback == "OnFailure"


def last_healthy(entries: Entries) -> HistoryEntry | str:
    """Or why it cannot be returned to. None is skipped, since going further back would undo what was sound."""
    found = next((each for each in history.healthy_before(entries) if each.number != entries[0].rollback_to), None)
    if found is None and entries and (to := entries[0].rollback_to):
        return f"It has returned to revision {to} already, and none before that was healthy."
    return _if_possible(entries, found) if found else "No earlier revision was healthy."


def requested(entries: Entries, value: str) -> HistoryEntry | str:
    """The entry with that number, or why it cannot be returned to."""
    if not re.fullmatch("[0-9]{1,9}", value):
        return f"{value[:40]!a} is not the number of a revision. {_choices(entries)}"
    entry = next((each for each in entries if each.number == int(value)), None)
    return _if_possible(entries, entry) if entry else f"The history has no revision {value}. {_choices(entries)}"


def _if_possible(entries: Entries, entry: HistoryEntry) -> HistoryEntry | str:
    if entry.digests == entries[0].digests:
        return f"What revision {entry.number} declares is in force already. {_choices(entries)}"
    return entry if entry.snapshot else f"Revision {entry.number} has no snapshot. {_choices(entries)}"


def _choices(entries: Entries) -> str:
    possible = [each.number for each in entries if each.snapshot and each.digests != entries[0].digests]
    return f"It can return to {listing(possible) or 'none'}."


def begun(
    entries: Entries,
    target: HistoryEntry,
    earlier: Rollback | None,
    cause: str,
    waiting: Collection[str] = (),
    revision: str | None = None,
) -> Rollback:
    """`waiting` are the digests of a newer revision that is not to follow either. For `revision`, see the field."""
    rejected = sorted({*(earlier.rejected if earlier else ()), *entries[0].digests, *waiting})
    return Rollback(
        from_=entries[0].number, to=target.number, cause=cause, rejected=rejected, rejected_revision=revision
    )


def having_seen(rollback: Rollback, entries: Entries, revision: str, digests: tuple[str, str]) -> Rollback:
    """The source has rendered this. It ends the rollback if its inputs and content are both new, or both in force."""
    in_force = entries[0].digests
    # With `lookup`, the inputs that were given up may once have rendered what is in force.
    unchanged = any((each.number, each.input_digest) == (rollback.from_, digests[0]) for each in entries)
    if (digests == in_force and not unchanged) or rollback.resumed:
        return rollback.model_copy(update={"ended": True})
    # They may render something else again. That is kept too, since a later commit may have the same content.
    if revision == rollback.rejected_revision or digests[0] in rollback.rejected:
        rejected = rollback.rejected + [each for each in digests if each not in (*rollback.rejected, in_force[1])]
        return rollback.model_copy(update={"rejected": rejected[:_MOST_REJECTED], "ended": False})
    return rollback.model_copy(update={"ended": digests[1] not in rollback.rejected})


def restricted(plan: Plan, estate: EstateRef, spec: Spec, undone: "Undone") -> Plan:
    """What a rollback may do of a plan. Nobody has approved it, so it recreates nothing whose delete needs that."""
    steps, outcomes = [], dict(plan.outcomes)
    for step in plan.steps:
        if step.target is None or step.target.identity.group_kind != order.CRD:
            why = Unapproved.ROLLBACK_OF_A_TAKER if step.target and not undone.may_recreate(step.target) else None
            steps.append(replace(step, unapproved=Unapproved.ROLLBACK if spec.approval == "Manual" else why))
        # Under an older schema the server would drop stored fields. Only the marker is written, so that the CRD's
        # other owner is not its last.
        elif step.action is Action.JOIN and estate not in step.target.estates:
            steps.append(replace(step, declared=marker_only(step.declared)))
        else:
            outcomes[step.declared.identity] = APPLIED
    return replace(plan, steps=tuple(steps), outcomes=outcomes)


@dataclass(frozen=True, slots=True)
class Undone:
    """What the revisions that a rollback undoes have done."""

    since: str  # when the first of them started
    made: Collection[Identity] = ()  # as far as their entries list them
    taken: Collection[Identity] | None = ()  # adopted or joined; None if the entries do not list all of those
    remade: Collection[Identity] = ()
    ever_taken: Collection[Identity] | None = ()  # also by what was undone earlier, if it returns to a rollback

    def created(self, live: Observed) -> bool:
        """What they only took was there before, so deleting it would be no way back."""
        return not self.may_have_taken(live) and (live.identity in self.made or live.created_at >= self.since)

    def may_have_taken(self, live: Observed) -> bool:
        return self.taken is None or live.identity in self.taken

    def may_recreate(self, live: Observed) -> bool:
        """A rollback leaves what was taken as it is, so it is still there at the next."""
        return live.identity in self.remade or (self.ever_taken is not None and live.identity not in self.ever_taken)


def undone(entries: Entries, rollback: Rollback) -> Undone:
    later = [each for each in entries if each.number > rollback.to]
    listed = [change for each in later for change in each.changes or ()]
    made = {each.object.identity for each in listed if each.action == Action.CREATE}
    remade = {each.object.identity for each in listed if each.action == Action.RECREATE}
    origin = rollback.to
    for entry in entries:  # newest first
        origin = entry.rollback_to if entry.number == origin and entry.rollback_to else origin
    return Undone(later[-1].started_at, made, _taken(entries, rollback.to), remade, _taken(entries, origin))


def _taken(entries: Entries, after: int) -> set[Identity] | None:
    later = [each for each in entries if each.number > after]
    taken = [change.object.identity for each in later for change in each.changes or () if change.action in TAKING]
    total = sum((each.totals or {}).get(action, 0) for each in later for action in TAKING)
    return set(taken) if len(taken) == total and len(later) == later[0].number - after else None
