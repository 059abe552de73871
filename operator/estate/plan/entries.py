"""Reads and rewrites `managedFields`: how fields change hands without changing value."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import orjson

from estate.model import fields, marker
from estate.model.fields import MISSING, Path
from estate.model.identity import EstateRef
from estate.model.json import Json, dig
from estate.model.marker import RELEASED, Role
from estate.model.observed import HELM_RELEASE_NAME, HELM_RELEASE_NAMESPACE
from estate.plan.outcome import Holder

MIGRATE = "estate-migrate"  # it writes Estates and accounts, which a parent later declares
KEPT = Holder(marker.KEPT, "Update")
# The tools that an adoption replaces. Hand edits (kubectl-edit, kubectl-patch) are not among them.
ABSORBED = frozenset(
    {
        *("kubectl", "kubectl-client-side-apply", "kubectl-create", "kubectl-last-applied"),
        *("before-first-apply", RELEASED, MIGRATE),
        *("helm-controller", "kustomize-controller", "argocd-controller", "argocd-application-controller"),
    }
)
# Helm's library names its manager after the program that it runs in.
_HELM_PROGRAM = re.compile(
    r"helm(?:[-_.]?(?:v?[0-9]|linux|darwin|windows)[-\w.]*)?(?:\.exe)?|terraform-provider-helm(?:[_.].*)?",
    re.IGNORECASE,
)
_HELM_MARKS = {
    ("f:metadata", "f:labels", "f:app.kubernetes.io/managed-by"),
    ("f:metadata", "f:annotations", f"f:{HELM_RELEASE_NAME}"),
}
PENDING: Path = "f:metadata", "f:annotations", f"f:{marker.PENDING}"
PENDING_KEPT: Path = "f:metadata", "f:annotations", f"f:{marker.PENDING_KEPT}"
DATA: Path = ("f:data",)
CONTENTS = DATA, ("f:binaryData",)  # of a ConfigMap or Secret
_STRING_MAPS = *CONTENTS, ("f:metadata", "f:labels"), ("f:metadata", "f:annotations")
_NO_MANIFEST = ("before-first-apply", "kubectl-create")  # these hold whatever the object had
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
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


def absorbed_managers(entries: Iterable[Json]) -> set[str]:
    signs = _is_helms, _never_applied, _is_a_hooks
    old = (each for each in entries if holder_of(each).manager in ABSORBED or any(sign(each) for sign in signs))
    return {holder_of(entry).manager for entry in old}


def _is_a_hooks(entry: Json) -> bool:
    """The object is no member of the Estate that ran it, so that one would never withdraw from it."""
    paths, is_an_estates = _paths(entry), holder_of(entry).manager.startswith(marker.MANAGER_PREFIX)
    return is_an_estates and _annotation(marker.HOOK_RUN) in paths and not any(map(is_member_label, paths))


def _never_applied(entry: Json) -> bool:
    """An Estate's adoption has failed, and left the old tool's fields in this entry."""
    return {path for path in _paths(entry) if is_marker(path)} - {PENDING_KEPT} == {PENDING}


def _is_helms(entry: Json) -> bool:
    """Only the program that installed a release holds its marks, and a chart's CRDs have none, so names count too."""
    manager = holder_of(entry).manager
    if _HELM_PROGRAM.fullmatch(manager):
        return True
    # A person may add the marks by hand, so that Helm takes an object over, and an Estate may declare them.
    return not manager.startswith(("kubectl", marker.MANAGER_PREFIX, KEPT.manager)) and _paths(entry) >= _HELM_MARKS


def is_absorbed(holder: Holder, managers: Collection[str]) -> bool:
    return holder.manager in managers and not holder.subresource


def held_fields(body: Json) -> dict[Holder, set[Path]]:
    return held_in(entries_of(body))


def held_in(entries: Iterable[Json]) -> dict[Holder, set[Path]]:
    held: dict[Holder, set[Path]] = defaultdict(set)
    for entry in entries:
        held[holder_of(entry)] |= _paths(entry)
    return dict(held)


def field_set(held: Mapping[Holder, set[Path]]) -> Json:
    """What they hold together."""
    return fields.from_paths({path for paths in held.values() for path in paths})


def our_leaves(body: Json, ours: Holder) -> set[Path]:
    entry = next((entry for entry in entries_of(body) if holder_of(entry) == ours), {})
    return fields.leaves(entry.get("fieldsV1") or {})


def holds_only_its_marker(body: Json, estate: EstateRef) -> bool:
    """As does an Estate that has joined an object which it applies only if it is missing."""
    held = our_leaves(body, Holder(marker.manager_name(estate), "Apply"))
    return bool(held) and all(map(is_marker, held))


def absorb(entries: list[Json], ours: Holder, live: Json) -> list[Json]:
    """Makes the old tool's fields ours, so that our next apply removes those that we do not declare.

    The entry of a restored backup also covers what controllers had filled in, so its fields are kept instead.
    """
    managers = absorbed_managers(entries)
    old = [entry for entry in entries if is_absorbed(holder_of(entry), managers) and holder_of(entry) != ours]
    if not old:
        return entries
    # Paths mean something in one API version only.
    version = next((entry for entry in entries if holder_of(entry) == ours), old[0])["apiVersion"]
    exported, rest, gained, restored = _is_applied_export(live), [], set(), set()
    for entry in entries:
        if entry in old and entry["apiVersion"] == version:
            left = {path for path in _paths(entry) if fields.within(path, _NEVER_ABSORBED)}
            gained |= _paths(entry) - left
            if (
                exported
                or entry["manager"] in _NO_MANIFEST
                or _paths(entry) & {_annotation(marker.OBJECT), PENDING_KEPT}
            ):
                restored |= _paths(entry) - left - {_annotation(LAST_APPLIED), PENDING, PENDING_KEPT}
            if entry["manager"] == RELEASED:  # an Estate declared these, so the next one may take and drop them
                restored, left = restored | left, set()
            rest += _holding(entry, left)
        else:
            rest.append(entry)
    return claim(keep(rest, version, restored), ours, version, gained - restored)


def _annotation(key: str) -> Path:
    return "f:metadata", "f:annotations", f"f:{key}"


def _is_applied_export(live: Json) -> bool:
    try:
        applied = orjson.loads(dig(live, "metadata", "annotations", LAST_APPLIED) or "{}")
    except orjson.JSONDecodeError:
        return False
    return any(dig(applied, "metadata", key) for key in ("uid", "resourceVersion", "creationTimestamp"))


def keep(entries: list[Json], api_version: str, paths: Collection[Path]) -> list[Json]:
    """A field that nobody holds goes when the last held field beside it does, so these get a manager of their own."""
    alike = [entry for entry in entries if holder_of(entry) == KEPT and entry["apiVersion"] == api_version]
    return [e for e in entries if e not in alike] + claim(alike, KEPT, api_version, paths) if paths else entries


def unheld(live: Json, entries: list[Json], maps: Iterable[Path]) -> set[Path]:
    """The keys that nobody holds, such as what `stringData` or admission has written. They go with their map."""
    held = {path for entry in entries for path in _paths(entry)}
    found = ((at, values) for at in maps if isinstance(values := fields.lookup(live, at), dict))
    keys = {(*at, f"f:{key}") for at, values in found for key, value in values.items() if isinstance(value, str)}
    return {path for path in keys - held if not is_marker(path)}


def as_string_data(entries: list[Json], ours: Holder) -> set[Path]:
    """The keys of `data` that others have applied as `stringData`. The server does not count them as theirs."""
    theirs = (path for who, paths in held_in(entries).items() if who != ours for path in paths)
    return {(*DATA, *path[1:]) for path in theirs if path[0] == "f:stringData" and path[1:]}


def left_without_a_holder(entries: list[Json], ours: Holder, dropped: Collection[Path]) -> list[Path]:
    """Of the maps of strings. In any other, what nobody holds is a default."""
    staying = {path for who, paths in held_in(entries).items() for path in paths if who != ours or path not in dropped}
    return [
        at for at in _STRING_MAPS if any(at in (p, p[:-1]) for p in dropped) and not any(p[:-1] == at for p in staying)
    ]


def flagged(entries: list[Json], before: list[Json], ours: Holder, *flags: Path) -> list[Json]:
    """If we have gained fields, the apply may yet fail. They must then pass neither for ours nor for a membership."""
    gained = held_in(entries).get(ours, set()) - held_in(before).get(ours, set())
    return claim(entries, ours, "", flags) if gained else entries


def take_kept(entries: list[Json], ours: Holder, declared: Json, role: Role, *, has_owner: bool) -> list[Json]:
    """A kept field goes to the first Estate that declares it.

    A contributor leaves what other kept fields are in, and the values that a last owner has released.
    """
    version = next((entry["apiVersion"] for entry in entries if holder_of(entry) == ours), declared["apiVersion"])
    for entry in (entry for entry in entries if holder_of(entry) == KEPT and entry["apiVersion"] == version):
        taken = {path for path in _paths(entry) if fields.lookup(declared, path) is not MISSING}
        if role is Role.CONTRIBUTOR:
            taken = taken - enclosing(_paths(entry) - taken) if has_owner else taken & {_annotation(marker.PRUNE)}
        if taken:
            rest = [each for each in entries if each is not entry] + _holding(entry, _paths(entry) - taken)
            return claim(rest, ours, version, taken)
    return entries


def enclosing(paths: Iterable[Path]) -> set[Path]:
    """The maps and list items that they are in, with the items' keys. All in one goes with its last holder."""
    above = {path[:length] for path in paths for length in range(1, len(path))}
    items = (each for each in above if each[-1].startswith("k:"))
    return above | {(*item, f"f:{key}") for item in items for key in orjson.loads(item[-1][2:])}


def claim(entries: list[Json], ours: Holder, api_version: str, paths: Iterable[Path]) -> list[Json]:
    blank = {"manager": ours.manager, "operation": ours.operation, "apiVersion": api_version, "fieldsType": "FieldsV1"}
    entry = next((entry for entry in entries if holder_of(entry) == ours), blank)
    return without(entries, ours) + _holding(entry, _paths(entry) | set(paths))


def is_marker(path: Path) -> bool:
    return len(path) == 3 and path[0] == "f:metadata" and marker.is_marker_key(path[2][2:])


def is_member_label(path: Path) -> bool:
    return is_marker(path) and path[1] == "f:labels" and marker.estate_of_key(path[2][2:]) is not None


def let_go(entries: list[Json], ours: Holder, paths: Collection[Path]) -> list[Json]:
    """The values stay, and our next apply no longer removes them."""
    changed = []
    for entry in entries:
        dropped = _paths(entry) & set(paths) if holder_of(entry) == ours else None
        changed += _holding(entry, _paths(entry) - dropped) if dropped else [entry]
    return changed


def without(entries: list[Json], ours: Holder) -> list[Json]:
    return [entry for entry in entries if holder_of(entry) != ours]


def released(entries: list[Json], ours: Holder, sharers: Mapping[EstateRef, Role | None]) -> list[Json]:
    """On an object with no entry the server stops noting who writes what, so the last one stays under another name."""
    rest, held = without(entries, ours), held_in(entries)
    roles = {Holder(marker.manager_name(ref), "Apply"): role for ref, role in sharers.items()}
    lasting = {who: paths for who, paths in held.items() if who != ours and roles.get(who, Role.OWNER) is Role.OWNER}
    theirs = {path for paths in lasting.values() for path in paths}
    of_owners = {path for who, paths in lasting.items() if who in roles for path in paths}
    for entry in entries if rest else ():
        if holder_of(entry) == ours:
            alone = {path for path in _paths(entry) - theirs if not is_marker(path)}
            around = enclosing(alone | held.get(KEPT, set())) & _paths(entry)
            rest = keep(rest, entry["apiVersion"], alone | (around - of_owners))
    return rest or [{**entry, "manager": RELEASED, "operation": "Update"} for entry in entries]


def still_watched(entries: list[Json], api_version: str) -> list[Json]:
    """The marks by which the sweep finds it get a manager of their own, so that no sharer takes them along."""
    holder, marks = Holder(RELEASED, "Update"), [("f:metadata", "f:labels", f"f:{marker.MANAGED}")]
    return claim(entries, holder, api_version, [*marks, _annotation(marker.OBJECT)])


def in_served_versions(entries: list[Json], served: Collection[str], fallback: str) -> list[Json]:
    """An entry in a version that the server can no longer convert to makes it forget, or refuse, what we held."""
    return [entry if entry.get("apiVersion") in served else {**entry, "apiVersion": fallback} for entry in entries]


def in_one_version(entries: list[Json], api_version: str) -> list[Json]:
    """For versions that the server converts by changing only `apiVersion`, so that a path means the same in all."""
    last = {holder_of(entry): entry for entry in entries}
    held = held_in(entries)
    return [each for who, entry in last.items() for each in _holding({**entry, "apiVersion": api_version}, held[who])]


def take_updates(entries: list[Json], ours: Holder) -> list[Json]:
    """What we wrote by an update counts as another manager's, and no apply of ours would remove it."""
    updater = Holder(ours.manager, "Update")
    for entry in [entry for entry in entries if holder_of(entry) == updater]:
        version = next((each["apiVersion"] for each in entries if holder_of(each) == ours), entry["apiVersion"])
        entries = claim(entries, ours, version, _paths(entry) if entry["apiVersion"] == version else ())
    return without(entries, updater)


def _paths(entry: Json) -> set[Path]:
    return set(fields.paths(entry.get("fieldsV1") or {}))


def _holding(entry: Json, paths: set[Path]) -> list[Json]:
    return [{**entry, "fieldsV1": fields.from_paths(paths)}] if paths else []
