"""Reads and rewrites `managedFields`: how fields change hands without changing value."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import orjson

from estate.model import fields, marker
from estate.model.fields import MISSING, Path
from estate.model.json import Json, dig
from estate.model.observed import HELM_RELEASE_NAME, HELM_RELEASE_NAMESPACE, Observed
from estate.plan.outcome import Holder

RELEASED = "released"
# The tools that an adoption replaces. Hand edits (kubectl-edit, kubectl-patch) are not among them.
ABSORBED = frozenset(
    {
        *(
            "kubectl",
            "kubectl-client-side-apply",
            "kubectl-create",
            "kubectl-last-applied",
            "before-first-apply",
            RELEASED,
        ),
        *("helm", "helm-controller", "kustomize-controller", "argocd-controller", "argocd-application-controller"),
    }
)
_NO_MANIFEST = ("before-first-apply", "kubectl-create")  # these hold whatever the object had
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_NEVER_ABSORBED = (
    ("f:metadata", "f:finalizers"),
    ("f:metadata", "f:ownerReferences"),
    # These tell us which Helm release could still delete the object.
    *(("f:metadata", "f:annotations", f"f:{key}") for key in (HELM_RELEASE_NAME, HELM_RELEASE_NAMESPACE)),
)


def entries_of(body: Json) -> list[Json]:
    return list(body["metadata"].get("managedFields") or ())


def holder_of(entry: Json) -> Holder:
    return Holder(entry.get("manager", ""), entry.get("operation", ""), entry.get("subresource", ""))


def is_absorbed(holder: Holder) -> bool:
    return holder.manager in ABSORBED and not holder.subresource


def held_fields(body: Json) -> dict[Holder, set[Path]]:
    held: dict[Holder, set[Path]] = defaultdict(set)
    for entry in entries_of(body):
        held[holder_of(entry)] |= _paths(entry)
    return dict(held)


def our_leaves(body: Json, ours: Holder) -> set[Path]:
    entry = next((entry for entry in entries_of(body) if holder_of(entry) == ours), {})
    return fields.leaves(entry.get("fieldsV1") or {})


def absorb(entries: list[Json], ours: Holder, live: Json, declared: Json) -> list[Json]:
    """Makes the old tool's fields ours, so that our next apply removes those that we do not declare.

    A restored backup is the exception. Its entry also covers what controllers had filled in, so it keeps the rest.
    """
    old = [entry for entry in entries if is_absorbed(holder_of(entry))]
    if not old:
        return entries
    restored = _is_restored(live)
    # Paths mean something in one API version only.
    version = next((entry for entry in entries if holder_of(entry) == ours), old[0])["apiVersion"]
    rest, gained = [], set()
    for entry in entries:
        if entry in old and entry["apiVersion"] == version:
            left = {path for path in _paths(entry) if fields.within(path, _NEVER_ABSORBED)}
            if restored or entry["manager"] in _NO_MANIFEST:
                left |= {path for path in _paths(entry) if fields.lookup(declared, path) is MISSING}
            gained |= _paths(entry) - left
            rest += _holding(entry, left)
        else:
            rest.append(entry)
    return claim(rest, ours, version, gained)


def _is_restored(live: Json) -> bool:
    """It has our marker without the entry that comes with it, or `kubectl apply` was given an export."""
    annotations = live["metadata"].get("annotations") or {}
    if marker.OBJECT in annotations and not Observed.of(live).estates:
        return True
    try:
        applied = orjson.loads(annotations.get(_LAST_APPLIED, "{}"))
    except orjson.JSONDecodeError:
        return False
    return any(dig(applied, "metadata", key) for key in ("uid", "resourceVersion", "creationTimestamp"))


def claim(entries: list[Json], ours: Holder, api_version: str, paths: Iterable[Path]) -> list[Json]:
    blank = {"manager": ours.manager, "operation": ours.operation, "apiVersion": api_version, "fieldsType": "FieldsV1"}
    entry = next((entry for entry in entries if holder_of(entry) == ours), blank)
    return without(entries, ours) + _holding(entry, _paths(entry) | set(paths))


def share(entries: list[Json], ours: Holder, heir: Holder, paths: Collection[Path]) -> list[Json]:
    """A field that nobody holds would go with its parent. One that the heir does not want goes at its next apply."""
    versions = {holder_of(entry): entry["apiVersion"] for entry in entries}
    if not paths or heir not in versions or versions[heir] != versions.get(ours):
        return entries  # paths mean something in one API version only
    return claim(entries, heir, versions[heir], paths)


def is_marker(path: Path) -> bool:
    return len(path) == 3 and path[0] == "f:metadata" and marker.is_marker_key(path[2][2:])


def let_go(entries: list[Json], ours: Holder, paths: Collection[Path]) -> list[Json]:
    """The values stay, and our next apply no longer removes them."""
    changed = []
    for entry in entries:
        dropped = _paths(entry) & set(paths) if holder_of(entry) == ours else None
        changed += _holding(entry, _paths(entry) - dropped) if dropped else [entry]
    return changed


def without(entries: list[Json], ours: Holder) -> list[Json]:
    return [entry for entry in entries if holder_of(entry) != ours]


def released(entries: list[Json], ours: Holder) -> list[Json]:
    """On an object with no entry the server stops noting who writes what, so the last one stays under another name."""
    return without(entries, ours) or [{**entry, "manager": RELEASED, "operation": "Update"} for entry in entries]


def in_served_versions(entries: list[Json], served: Collection[str], fallback: str) -> list[Json]:
    """An entry in a version that the server can no longer convert to makes it forget, or refuse, what we held."""
    return [entry if entry.get("apiVersion") in served else {**entry, "apiVersion": fallback} for entry in entries]


def leftovers(live: Json, body: Json, forbidden: Iterable[str]) -> set[Path] | None:
    """The fields behind a 422, if all are defaults that nobody holds, as `rollingUpdate` under `type: Recreate`."""
    held = {path for paths in held_fields(live).values() for path in paths}
    found: set[Path] = set()
    for field in forbidden:
        root = tuple(f"f:{name}" for name in field.split("."))
        value = fields.lookup(live, root)
        if value is MISSING or fields.lookup(body, root) is not MISSING or any(fields.within(p, [root]) for p in held):
            return None
        found |= set(_paths_in(value, root))
    return found or None


def _paths_in(value: Any, path: Path) -> Iterator[Path]:
    yield path
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _paths_in(child, (*path, f"f:{key}"))


def _paths(entry: Json) -> set[Path]:
    return set(fields.paths(entry.get("fieldsV1") or {}))


def _holding(entry: Json, paths: set[Path]) -> list[Json]:
    return [{**entry, "fieldsV1": fields.from_paths(paths)}] if paths else []
