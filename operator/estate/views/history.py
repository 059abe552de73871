"""What Estates' histories say: what changed in a span of time, and what a rollback would undo."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from estate.model.estate import Estate
from estate.model.identity import EstateRef, Identity
from estate.model.status import HistoryEntry, ObjectRef, PlannedChange
from estate.plan import order
from estate.plan.changes import DECLARE, DROP
from estate.plan.outcome import Action


@dataclass(frozen=True)
class Undo:
    object: ObjectRef
    action: str  # Restore, Update, Recreate, Delete, Withdraw or Keep
    fields: Sequence[str] = ()
    remark: str = ""


@dataclass(frozen=True)
class RollbackPlan:
    undos: Sequence[Undo]
    complete: bool  # false if the history does not list every change


def between(
    estates: Iterable[Estate], since: datetime | None, until: datetime | None
) -> list[tuple[EstateRef, HistoryEntry]]:
    """Newest first."""
    found = [(estate.ref, entry) for estate in estates for entry in estate.status.history]
    found.sort(key=lambda pair: (pair[1].started_at, pair[1].number), reverse=True)
    times = (datetime.fromisoformat(entry.started_at) for _, entry in found)
    return [pair for pair, at in zip(found, times, strict=True) if (since or at) <= at <= (until or at)]


def summary_of(entry: HistoryEntry) -> str:
    if entry.rollback_to:
        return f"rollback to {entry.rollback_to}"
    if entry.author:
        return f"{entry.subject or ''} ({entry.author})"
    first, more = next(iter(entry.changes or ()), None), sum((entry.totals or {}).values()) - 1
    return f"{first.action.lower()} {first.object.identity}{f' and {more} more' if more else ''}" if first else "-"


def rollback_plan(entries: Sequence[HistoryEntry], target: HistoryEntry) -> RollbackPlan:
    """From status alone, since a snapshot holds Secrets and only the operator may read it."""
    by_number, number, complete = {each.number: each for each in entries}, entries[0].number, True
    since: dict[Identity, list[PlannedChange]] = defaultdict(list)  # newest first
    while number > target.number:
        entry = by_number.get(number)
        if entry and entry.rollback_to and entry.rollback_to >= target.number:
            number = entry.rollback_to  # what lies between was undone already
            continue
        for change in (entry and entry.changes) or ():
            if change.action != Action.RUN:  # nothing undoes a hook
                since[change.object.identity].append(change)
        complete &= entry is not None and len(entry.changes or ()) == sum((entry.totals or {}).values())
        number -= 1
    return RollbackPlan(list(filter(None, (_undo(changes) for _, changes in sorted(since.items())))), complete)


def _undo(changes: Sequence[PlannedChange]) -> Undo | None:
    ref, first, dropped = changes[0].object, changes[-1].action, changes[0].action == DROP
    if first in (DECLARE, Action.CREATE, Action.ADOPT, Action.JOIN, Action.CONTRIBUTE):
        if dropped:
            return None
        if first in (Action.ADOPT, DECLARE):
            return Undo(ref, "Keep", remark="if it was there before, deleting it needs approval")
        return Undo(ref, "Delete" if first == Action.CREATE else "Withdraw", remark="unless a guard holds it")
    if dropped:
        return Undo(ref, "Restore", remark="it is made anew if it has gone")
    if ref.identity.group_kind == order.CRD:
        return Undo(ref, "Keep", remark="a CRD is never taken back to an older schema")
    fields = list(dict.fromkeys(field for each in changes for field in each.fields or ()))
    if any(each.action == Action.RECREATE for each in changes):
        return Undo(ref, "Recreate", fields, "if the older manifest asks for that, and no guard stops it")
    return Undo(ref, "Update", fields)
