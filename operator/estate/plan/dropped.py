"""Fields that a manifest has dropped, and that an apply would not remove as it should."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from estate.model import fields, marker
from estate.model.fields import MISSING, Path
from estate.model.identity import Identity
from estate.model.json import Json
from estate.model.problem import Reason
from estate.plan import merge
from estate.plan.desired import Declared
from estate.plan.entries import CONTENTS, KEPT, held_in
from estate.plan.masking import mask_field
from estate.plan.order import is_custom
from estate.plan.outcome import Holder, Outcome, failure

FIELD_REMAINS = "FieldRemains"
_NOTHING: tuple[Any, ...] = (MISSING, None, "", {}, [])
_ALLOCATED = ("f:nodePort", "f:healthCheckNodePort", "f:clusterIP", "f:clusterIPs")


def of(held: Json, body: Json) -> list[Path]:
    """The values in our field set that the manifest lacks, and what it clears with null or, if built in, with ""."""
    if is_custom(Identity.of(body).group):
        found = {path for path in fields.leaves(held) if fields.lookup(body, path) is MISSING}
        found.update(null for null in _nulls(body, ()) if any(fields.within(at, [null]) for at in fields.leaves(held)))
    else:
        found = {path for path in fields.leaves(held) if fields.lookup(body, path) in (MISSING, None, "")}
        found.update(_nulls(body, ()))
    return sorted(path for path in found if path[0] not in ("f:metadata", "f:status"))


def _nulls(value: Json, path: Path) -> Iterator[Path]:
    """An apply of null leaves the defaults in a map where they are."""
    for key, child in value.items():
        if child is None:
            yield (*path, f"f:{key}")
        elif isinstance(child, dict):
            yield from _nulls(child, (*path, f"f:{key}"))


def remaining(
    dropped: Iterable[Path], after: Json, managed: list[Json], ours: Holder, live: Json | None = None
) -> list[Path]:
    """Those that have a value after the apply, though nobody else holds them: a map, or what `live` has."""
    values = {path: value for path in dropped if (value := fields.lookup(after, path)) not in _NOTHING}
    theirs = [path for who, paths in held_in(managed).items() if who != ours for path in paths] if values else []
    return [
        path
        for path, value in values.items()
        if (live is None or isinstance(value, dict) or fields.lookup(live, path) == value)
        and not _is_allocated(after, path, value)
        and not (path in CONTENTS and not is_custom(Identity.of(after).group))  # no default fills these
        and not any(fields.within(other, [path]) for other in theirs)
    ]


def _is_allocated(body: Json, path: Path, value: Any) -> bool:
    """A Service that names no port or address asks for any, and the one that it has will do."""
    return (
        Identity.of(body).group_kind == ("", "Service") and path[-1] in _ALLOCATED and value not in ("None", ["None"])
    )


def as_probe(body: Json, name: str, live: Json, managed: list[Json], ours: Holder) -> Json:
    """A second object with the same fields of all managers. It cannot have the ports and addresses of the first."""
    theirs = {path for who, paths in held_in(managed).items() if who not in (ours, KEPT) for path in paths}
    content = {path for path in theirs if path[0] not in ("f:metadata", "f:status")}
    probe = merge.merged({**merge.part(live, content, managed), "metadata": {}}, body, managed, ours)
    del probe["metadata"]["managedFields"]
    probe["metadata"]["name"] = name
    for section in ("labels", "annotations"):  # the fence would refuse a marker that names another object
        probe["metadata"][section] = {k: v for k, v in body["metadata"][section].items() if not marker.is_marker_key(k)}
    if isinstance(spec := probe.get("spec"), dict) and isinstance(ports := spec.get("ports") or [], list):
        for part in (part for part in (spec, *ports) if isinstance(part, dict)):
            for key in [key for key, value in part.items() if _is_allocated(body, (f"f:{key}",), value)]:
                del part[key]
    return probe


def lost_parents(dropped: Iterable[Path], body: Json, after: Json) -> set[Path]:
    """Where an apply removes the last child of a map or a list, the server puts null, even if `{}` is declared."""
    kinds = (dict, list) if is_custom(Identity.of(body).group) else dict  # a built-in kind stores no empty list
    parents = {path[:length] for path in dropped for length in range(1, len(path))}
    return {
        p for p in parents if fields.lookup(after, p) in (None, MISSING) and isinstance(fields.lookup(body, p), kinds)
    }


def replacements(
    remains: Collection[Path], live: Json, managed: list[Json], body: Json, new: Json | None
) -> dict[Path, Any]:
    """What to write in place of these and of their aliases. Empty if they are just defaults.

    `new` is the manifest as a new object would have it, if that is known. A custom kind's value there may be made up
    by a webhook, so it is never written.
    """

    custom = is_custom(Identity.of(live).group)

    def is_default(path: Path) -> bool:
        value = MISSING if new is None else fields.lookup(new, path)
        filled = _has_fields(value) or (custom and fields.lookup(body, path) is None and value is not MISSING)
        return filled or (new is not None and value == fields.lookup(live, path))

    roots = [path for path in remains if not is_default(path)]
    aliases = {path: [each for each in _aliases(path, live, managed, body) if not is_default(each)] for path in roots}
    source = {} if new is None or custom else new
    return {
        each: fields.lookup(source, each)
        for path in roots
        if new is not None or aliases[path]
        for each in (path, *aliases[path])
    }


def _has_fields(value: Any) -> bool:
    """What the server fills in for each new object differs between them, as a Job's labels or a pod's volumes do."""
    return any(isinstance(each, dict) and each for each in (value if isinstance(value, list) else [value]))


def _aliases(path: Path, live: Json, managed: list[Json], body: Json) -> list[Path]:
    """The server refills a field from an older or newer name for it: `serviceAccountName` from `serviceAccount`."""
    value, parent = fields.lookup(live, path), fields.lookup(live, path[:-1])
    if not isinstance(value, str) or not isinstance(parent, dict):
        return []
    held = {each for who, paths in held_in(managed).items() if who != KEPT for each in paths}
    alike = ((*path[:-1], f"f:{key}") for key, other in parent.items() if other in (value, [value]))
    return [each for each in alike if each not in held and fields.lookup(body, each) is MISSING]


def reported(declared: Declared, remains: Iterable[Path]) -> Outcome:
    named = ", ".join(mask_field(fields.display(path), declared) for path in remains)
    message = (
        f"{declared}: {named} is no longer declared, but the server keeps its value. The rest is applied. "
        "Declare it again, or have the object made anew with estate.dev/recreate."
    )
    return failure(Reason.APPLY_FAILED, message, reason=FIELD_REMAINS, permanent=True)
