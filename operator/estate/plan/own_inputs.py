"""An Estate may declare the variables or values that it is rendered with. Applying those gives another render."""

import base64
from collections.abc import Iterator, Mapping

from estate.model.identity import EstateRef, Identity
from estate.model.json import Json
from estate.model.marker import Role, manager_name
from estate.model.spec import Spec
from estate.plan import entries
from estate.plan.annotations import ApplyMode
from estate.plan.desired import Declared, Desired
from estate.plan.outcome import Holder

_SECTIONS = ("data", "binaryData")


def keys_read(estate: EstateRef, spec: Spec) -> Iterator[tuple[Identity, str | None]]:
    """None stands for every key."""
    for refs, default in ((spec.values_from, "values.yaml"), (spec.substitute_from, None)):
        for ref in refs:
            kind, name = ("Secret", ref.secret) if ref.secret else ("ConfigMap", ref.config_map or "")
            yield Identity("", kind, estate.namespace, name), ref.key or default


def are_unapplied(estate: EstateRef, spec: Spec, desired: Desired, read: Mapping[Identity, Json]) -> bool:
    """Whether applying it would change a key that it was rendered with. `read` lacks what did not exist."""
    ours = Holder(manager_name(estate), "Apply")
    return any(
        key in (changed, None)
        for identity, key in keys_read(estate, spec)
        if identity in desired.objects
        for changed in _changed_keys(desired.objects[identity], read.get(identity), ours)
    )


def _changed_keys(declared: Declared, live: Json | None, ours: Holder) -> Iterator[str]:
    """A value that only others hold is left out: as drift or a conflict, it may stay for ever."""
    if declared.timing.mode is ApplyMode.IF_MISSING if live else declared.role is Role.CONTRIBUTOR:
        return
    body, held = declared.body(), entries.held_fields(live).get(ours, set()) if live else set()
    for section in _SECTIONS:
        encoded = section == "binaryData" or declared.identity.kind == "Secret"
        wanted, found = (_contents(each.get(section), encoded) for each in (body, live or {}))
        for key in wanted.keys() | found.keys():
            if wanted.get(key) != found.get(key) and (key not in found or (f"f:{section}", f"f:{key}") in held):
                yield key


def _contents(section: object, encoded: bool) -> dict[str, object]:
    """What the server would refuse counts as empty."""
    if not isinstance(section, dict):
        return {}
    try:
        return {key: base64.b64decode(text or "") if encoded else text or "" for key, text in section.items()}
    except (TypeError, ValueError):
        return {}
