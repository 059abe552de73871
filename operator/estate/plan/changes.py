"""What a revision changes, for its history entry. It names objects and fields, never values."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import orjson

from estate.model.identity import Identity
from estate.model.observed import Observed
from estate.model.status import PlannedChange, Status
from estate.model.wording import listing
from estate.plan.approval import ProposedChange
from estate.plan.desired import Desired
from estate.plan.difference import differences
from estate.plan.masking import mask, one_line
from estate.plan.outcome import Action, Record

DROP = "Drop"  # how the orphan leaves, and whether it does, is for the guards
MOST_LISTED, MOST_FIELDS = 20, 8
_ORDER = (Action.ADOPT, Action.JOIN, DROP, Action.RECREATE, Action.UPDATE, Action.CONTRIBUTE, Action.CREATE)


def dropped(orphans: Iterable[Observed], before: Desired | None, status: Status) -> list[Observed]:
    """The orphans that are new with this revision."""
    if before:
        return [each for each in orphans if each.identity in before.objects]
    earlier = {each.object.identity for each in (*status.held, *status.failed) if each.object}
    return [each for each in orphans if each.identity not in earlier]


def listed(
    writes: Sequence[ProposedChange],
    drops: Sequence[Observed],
    records: Mapping[Identity, Record],
    versions: Sequence[Desired],
) -> tuple[list[PlannedChange], dict[str, int]]:
    """The first changes, and how many there are of each action. `versions` tell which values are secret."""
    every: list[tuple[str, ProposedChange | Observed]] = [(DROP, each) for each in drops]
    every += ((each.action.value, each) for each in writes)
    every.sort(key=lambda pair: (_ORDER.index(pair[0]), pair[1].identity))
    first = [
        PlannedChange.model_validate(
            {
                "object": each.identity.reference(each.api_version),
                "action": action,
                "fields": _fields(each, records, versions) if isinstance(each, ProposedChange) else None,
            }
        )
        for action, each in every[:MOST_LISTED]
    ]
    return first, dict(Counter(action for action, _ in every))


def _fields(write: ProposedChange, records: Mapping[Identity, Record], versions: Sequence[Desired]) -> list[str] | None:
    """By the dry run if there was one, or else by what was last sent."""
    identity, names = write.identity, write.fields
    if not names and write.action is Action.UPDATE and identity in records:
        before, after = orjson.loads(records[identity].payload), orjson.loads(write.payload)
        names = tuple(each.field for each in differences(before, after))
    secrets = {s for each in versions if identity in each.objects for s in each.objects[identity].manifest.secrets}
    more = [f"and {len(names) - MOST_FIELDS} more"] if len(names) > MOST_FIELDS else []
    return [one_line(mask(name, secrets), 160) for name in names[:MOST_FIELDS]] + more or None


def describe(changes: Sequence[PlannedChange], totals: Mapping[str, int], most: int) -> str:
    """As in "update Deployment shop/web (.spec.replicas), and 3 more"."""
    shown = [
        f"{each.action.lower()} {each.object.identity}" + (f" ({listing(each.fields, 3)})" if each.fields else "")
        for each in changes[:most]
    ]
    more = sum(totals.values()) - len(shown)
    return "; ".join(shown + [f"and {more} more"] * bool(more)) or "no change"
