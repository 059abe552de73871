"""Lists in which two items have one key, as two `env` entries of one name.

The server stores such lists for built-in kinds, but refuses them in an apply, so they are written by a create or an
update. In a field set, all items of such a key are one value.
"""

import copy
from collections.abc import Collection, Iterable
from typing import Any

from estate.model import fields
from estate.model.fields import MISSING, Path
from estate.model.identity import Identity
from estate.model.json import Json, dig
from estate.plan import entries
from estate.plan.order import is_custom
from estate.plan.outcome import Holder

# No object has this. A create takes every field that it writes from the entries that it is sent, and drops empty ones.
_PLACEHOLDER: Path = ("f:metadata", "f:annotations", "f:estate.dev/being-created")


def positions(items: Any, step: str) -> list[int]:
    """Of all the items that have this key."""
    return [n for n, item in enumerate(items) if fields.slot([item], step) == 0] if isinstance(items, list) else []


def repeats(items: Any, step: str) -> bool:
    return len(positions(items, step)) > 1


def is_repeated(body: Json, path: Path) -> bool:
    """Whether the path leads into a list item whose key another has too."""
    return any(repeats(fields.lookup(body, path[:n]), step) for n, step in enumerate(path))


def with_live_items(body: Json, paths: Iterable[Path], live: Json) -> Json:
    """The manifest with the items of `live`, wherever a path leads to a key that either of them repeats."""
    result = copy.deepcopy(body)
    for place, step in {(path[:n], step) for path in paths for n, step in enumerate(path)}:
        items, stored = fields.lookup(result, place), fields.lookup(live, place)
        ours, theirs = positions(items, step), [copy.deepcopy(stored[n]) for n in positions(stored, step)]
        if max(len(ours), len(theirs)) > 1:
            for rank, position in reversed(list(enumerate(ours))):
                items[position : position + 1] = theirs[rank : None if position == ours[-1] else rank + 1]
    return result


def for_create(body: Json, ours: Holder) -> Json:
    """With an Apply entry, so that the object is a member even if the operator stops right after creating it."""
    managed = entries.claim([], ours, body["apiVersion"], [_PLACEHOLDER])
    return {**body, "metadata": {**body["metadata"], "managedFields": managed}}


def entries_as_applied(written: Json, ours: Holder, body: Json, left_out: Collection[Path]) -> list[Json]:
    """As after an apply of `body`: we hold what it declares, also where another manager has the same value."""
    held = {path for paths in entries.held_fields(written).values() for path in paths}
    declared = (path for path in held.difference(left_out) if fields.lookup(body, path) not in (MISSING, None, []))
    others = entries.without(entries.take_updates(entries.entries_of(written), ours), ours)
    return entries.claim(others, ours, body["apiVersion"], declared)


def drop_empty_protocols(body: Json, identity: Identity) -> None:
    """The server stores TCP for one, so the port would not be found again by its key. Changes `body`."""
    pod = pod_spec(body, identity)
    for container in (*_maps(dig(pod, "initContainers")), *_maps(dig(pod, "containers"))):
        for port in _maps(container.get("ports")):
            if port.get("protocol", MISSING) in ("", None):
                del port["protocol"]


def pod_spec(body: Json, identity: Identity) -> Json | None:
    """Of a built-in kind. In a custom one, a repeated key is either allowed or refused in any write."""
    if is_custom(identity.group):
        return None
    holder = body if identity.kind == "PodTemplate" else dig(body, "spec", "jobTemplate", "spec") or body.get("spec")
    pod = holder if identity.kind == "Pod" else dig(holder, "template", "spec")
    return pod if isinstance(pod, dict) else None


def _maps(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
