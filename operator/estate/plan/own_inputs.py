"""An Estate may declare the variables or values that it is rendered with. Applying those gives another render."""

import base64
from collections.abc import Collection, Iterator, Mapping

from estate.model.identity import EstateRef, Identity
from estate.model.json import Json
from estate.model.marker import Role, manager_name
from estate.model.observed import Observed
from estate.model.spec import Spec
from estate.plan import conflicts, entries
from estate.plan.annotations import ApplyMode
from estate.plan.desired import Declared, Desired
from estate.plan.outcome import Holder
from estate.plan.peers import Unknown

NOT_APPLIED, NOT_PRUNED = Unknown("InputsNotApplied"), Unknown("InputsNotPruned")
_SECTIONS = ("data", "binaryData")


def keys_read(estate: EstateRef, spec: Spec, *, only_optional: bool = False) -> Iterator[tuple[Identity, str | None]]:
    """None stands for every key."""
    for refs, default in ((spec.values_from, "values.yaml"), (spec.substitute_from, None)):
        for ref in (each for each in refs if each.optional or not only_optional):
            kind, name = ("Secret", ref.secret) if ref.secret else ("ConfigMap", ref.config_map or "")
            yield Identity("", kind, estate.namespace, name), ref.key or default


def optional(estate: EstateRef, spec: Spec) -> set[Identity]:
    """Its answer may wait for their delete, so that must not wait for such an answer."""
    return {identity for identity, _ in keys_read(estate, spec, only_optional=True)}


def doubt(
    estate: EstateRef, spec: Spec, desired: Desired, read: Mapping[Identity, Json], applied: Collection[Identity]
) -> Unknown | None:
    """Whether applying or pruning it would change a key that it was rendered with.

    `read` lacks what did not exist. The `applied` ones are as this revision left them, whatever a webhook made of that.
    """

    def changes(identity: Identity, key: str | None) -> bool:
        changed = _changed_keys(estate, spec, desired.objects.get(identity), read.get(identity))
        return identity not in applied and any(key in (each, None) for each in changed)

    if any(i in desired.objects and changes(i, key) for i, key in keys_read(estate, spec)):
        return NOT_APPLIED
    droppable = keys_read(estate, spec, only_optional=True) if spec.policy.orphans == "Delete" else ()
    return NOT_PRUNED if any(i not in desired.objects and changes(i, key) for i, key in droppable) else None


def _changed_keys(estate: EstateRef, spec: Spec, declared: Declared | None, live: Json | None) -> Iterator[str]:
    """A value that only others hold is left out, unless it would be forced: as a conflict, it may stay for ever."""
    if declared and (declared.timing.mode is ApplyMode.IF_MISSING if live else declared.role is Role.CONTRIBUTOR):
        return
    body, held = declared.body() if declared else {}, entries.held_fields(live) if live else {}
    ours = Holder(manager_name(estate), "Apply")
    for section in _SECTIONS:
        encoded = section == "binaryData" or (body or live or {}).get("kind") == "Secret"
        wanted, found = (_contents(each.get(section), encoded) for each in (body, live or {}))
        for key in (key for key in wanted.keys() | found.keys() if wanted.get(key) != found.get(key)):
            holders = [holder for holder, paths in held.items() if (f"f:{section}", f"f:{key}") in paths]
            if ours in holders or (key in wanted and (live is None or _is_forced(estate, spec, live, holders))):
                yield key


def _is_forced(estate: EstateRef, spec: Spec, live: Json, holders: list[Holder]) -> bool:
    """Also if nobody holds it."""
    target = Observed.of(live)
    rules = conflicts.rules_for(spec.conflicts, estate, target, target.estates)
    return rules.resolution("", holders) is conflicts.Resolution.FORCE


def _contents(section: object, encoded: bool) -> dict[str, object]:
    """What the server would refuse counts as empty."""
    if not isinstance(section, dict):
        return {}
    try:
        return {key: base64.b64decode(text or "") if encoded else text or "" for key, text in section.items()}
    except (TypeError, ValueError):
        return {}
