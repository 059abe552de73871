"""An Estate may declare the variables or values that it is rendered with. Applying those gives another render."""

import base64
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from estate.model.identity import EstateRef, Identity
from estate.model.json import Json
from estate.model.marker import MANAGER_PREFIX, Role, manager_name
from estate.model.observed import Observed, version_number
from estate.model.spec import Spec
from estate.plan import access, conflicts, entries
from estate.plan.annotations import ApplyMode
from estate.plan.conflicts import Resolution
from estate.plan.desired import Declared, Desired
from estate.plan.outcome import Action, Record, Standing
from estate.plan.peers import INPUTS_NOT_APPLIED, INPUTS_NOT_PRUNED, Unknown
from estate.plan.policy import is_settled
from estate.plan.scope import Bounds

CAUSES = frozenset({INPUTS_NOT_APPLIED.cause, INPUTS_NOT_PRUNED.cause})
_SECTIONS = ("data", "binaryData")


class _Key(NamedTuple):
    section: str
    name: str
    is_declared: bool


class _Input(NamedTuple):
    identity: Identity
    key: str | None  # None stands for every key
    is_optional: bool


def _inputs(estate: EstateRef, spec: Spec) -> Iterator[_Input]:
    for refs, default in ((spec.values_from, "values.yaml"), (spec.substitute_from, None)):
        yield from (_Input(access.object_of(estate, ref), ref.key or default, ref.optional) for ref in refs)


def objects_read(estate: EstateRef, spec: Spec) -> set[Identity]:
    return {each.identity for each in _inputs(estate, spec)}


def excused(estate: EstateRef, spec: Spec, orphan: Identity, verb: Action, *, sharer_reads: bool) -> frozenset[str]:
    """The doubts that cannot hold this change to variables or values, since they may end only after it.

    No render follows the delete of a required input, so that waits like any other. A release that leaves other
    owners counts as a withdrawal.
    """
    uses = [each for each in _inputs(estate, spec) if each.identity == orphan]
    if verb is Action.WITHDRAW:
        return CAUSES if uses or sharer_reads else frozenset()
    renders_again = uses and (verb is Action.RELEASE or all(each.is_optional for each in uses))
    return frozenset([INPUTS_NOT_PRUNED.cause] if renders_again else ())


def doubt(
    estate: EstateRef, spec: Spec, desired: Desired, read: Mapping[Identity, Json], records: Mapping[Identity, Record]
) -> Unknown | None:
    """Whether applying or pruning it may change what it was rendered with. `read` lacks what did not exist."""
    for identity, key, _ in _inputs(estate, spec):
        declared, live = desired.objects.get(identity), read.get(identity)
        if declared and not _is_applied(estate, spec, declared, live, records.get(identity)):
            differing = (each for each in _differing_keys(declared, live) if key in (each.name, None))
            if not all(_stays(estate, spec, declared, each, live) for each in differing):
                return INPUTS_NOT_APPLIED
    dropped = (Observed.of(live) for identity, live in read.items() if identity not in desired.named)
    orphans = (each for each in dropped if each.role(estate) and Bounds(estate, spec.scope).covers(each.identity))
    may_go = spec.policy.orphans == "Delete" and not all(each.prune_disabled for each in orphans)
    return INPUTS_NOT_PRUNED if may_go else None


def _is_applied(estate: EstateRef, spec: Spec, declared: Declared, live: Json | None, record: Record | None) -> bool:
    """Then its values stay, whatever a webhook has made of them."""
    if live is None:
        return declared.role is Role.CONTRIBUTOR
    if declared.timing.mode is ApplyMode.IF_MISSING:
        return True
    if not (record and record.seen and record.payload == declared.payload):
        return False
    now = Observed.of(live)
    was_read_after = version_number(now.version) >= version_number(record.seen.version)  # a value leaves no other trace
    was_written = record.outcome.standing is Standing.APPLIED and not record.outcome.conflicts
    return was_written and was_read_after and is_settled(record, now, estate, spec.policy)


def _differing_keys(declared: Declared, live: Json | None) -> Iterator[_Key]:
    for section in _SECTIONS:
        encoded = section == "binaryData" or declared.identity.kind == "Secret"
        wanted, found = (_contents(each.get(section), encoded) for each in (declared.body(), live or {}))
        names = (name for name in wanted.keys() | found.keys() if wanted.get(name) != found.get(name))
        yield from (_Key(section, name, name in wanted) for name in names)


def _stays(estate: EstateRef, spec: Spec, declared: Declared, key: _Key, live: Json | None) -> bool:
    """Only another's value that would not be forced. An adoption takes more than that."""
    if live is None:
        return False
    target, path = Observed.of(live), (f"f:{key.section}", f"f:{key.name}")
    holders = [holder for holder, paths in entries.held_fields(live).items() if path in paths]
    would_own = declared.role is Role.OWNER and target.role(estate) is not Role.OWNER
    if (would_own and spec.policy.existing == "Adopt") or manager_name(estate) in (each.manager for each in holders):
        return False
    if not key.is_declared:
        return True
    if not holders or any(each.manager.startswith(MANAGER_PREFIX) for each in holders):
        return False  # another Estate may be about to let go
    return conflicts.rules_for(spec.conflicts, estate, target, ()).resolution("", holders) is not Resolution.FORCE


def _contents(section: object, encoded: bool) -> dict[str, object]:
    """What the server would refuse counts as empty."""
    if not isinstance(section, dict):
        return {}
    try:
        return {key: base64.b64decode(text or "") if encoded else text or "" for key, text in section.items()}
    except (TypeError, ValueError):
        return {}
