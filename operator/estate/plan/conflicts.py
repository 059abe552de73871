"""Who holds the fields that an apply would change, and what becomes of each such field."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import Any

from estate.model import fields, marker
from estate.model.estate import Estate
from estate.model.fields import MISSING, Path
from estate.model.identity import EstateRef, Identity
from estate.model.json import Json
from estate.model.observed import Observed
from estate.model.problem import Reason
from estate.model.spec import Conflicts
from estate.plan.entries import KEPT, held_fields, holds_only_its_marker, our_leaves
from estate.plan.outcome import Dispute, Holder
from estate.plan.repeated_items import is_repeated

_BY_HAND = ("kubectl*", "k9s", "oc", "before-first-apply")
_CAUSE = re.compile(r'conflict with "(.*?)"(?: with subresource "(.*?)")?( using \S+)?(?: at \S+)?$')
_HAS_APPLIED = (
    *("Applied", Reason.CONFLICT, Reason.DRIFTED, Reason.UNHEALTHY),
    *(Reason.ALREADY_EXISTS, Reason.TARGET_MISSING, Reason.TERMINATING, Reason.OWNED),
)

Claims = dict[Path, set[Holder]]


class Resolution(Enum):
    REPORT = auto()
    YIELD = auto()
    FORCE = auto()


@dataclass(frozen=True, slots=True)
class Rules:
    spec: Conflicts
    estates: Mapping[str, EstateRef]  # the other Estates that exist, by field manager

    def resolution(self, field: str, holders: Collection[Holder]) -> Resolution:
        """First match wins."""
        if field.startswith(".metadata.labels.") and marker.is_marker_key(field.removeprefix(".metadata.labels.")):
            return Resolution.FORCE  # a restored label could otherwise make a contributor an owner
        if any(holder.manager in self.estates for holder in holders):
            return Resolution.REPORT
        if any(_matches(holder, self.spec.yield_) or _is_expected(field, holder) for holder in holders):
            return Resolution.YIELD
        if all(holder == KEPT or _matches(holder, self.spec.force) for holder in holders):
            return Resolution.FORCE
        return Resolution.REPORT

    def left_out(self, claims: Claims) -> list[Path]:
        return [
            p for p, holders in claims.items() if self.resolution(fields.display(p), holders) is not Resolution.FORCE
        ]

    def disputes(self, claims: Mapping[str, set[Holder]], resolution: Resolution) -> tuple[Dispute, ...]:
        by_holder = defaultdict(list)
        for field, holders in sorted(claims.items()):
            if self.resolution(field, holders) is resolution:
                for holder in holders:
                    by_holder[holder].append(field)
        return tuple(Dispute(h, self.estates.get(h.manager), tuple(held)) for h, held in sorted(by_holder.items()))


def rules_for(spec: Conflicts, estate: EstateRef, target: Observed, existing: Collection[EstateRef]) -> Rules:
    others = (other for other in target.estates if other != estate and other in existing)
    return Rules(spec, {marker.manager_name(other): other for other in others})


def _matches(holder: Holder, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(holder.manager, glob) for glob in globs)


def _is_expected(field: str, holder: Holder) -> bool:
    """An autoscaler or a CA injector. They go by many names, so they are known by what they write."""
    if holder.manager == "admissionsenforcer":  # AKS keeps every webhook out of its own namespaces
        return field.endswith(".namespaceSelector")
    return (holder.subresource == "scale" or field.endswith(".caBundle")) and not _matches(holder, _BY_HAND)


def taken(live: Json, forced: Json, ours: Holder) -> Claims:
    """What a forced apply would take from others, read from the result of its dry run."""
    after = held_fields(forced)
    declared = after.get(ours, set())
    claims: Claims = defaultdict(set)
    for holder, before in held_fields(live).items():
        if holder != ours:
            for path in (before - after.get(holder, set())) & declared:
                claims[path].add(holder)
    return dict(claims)


def respell(body: Json, claims: Claims, live: Json, forced: Json) -> Claims:
    """Writes values that only look different, as 1000m and 1, the way they are stored. Returns the real conflicts."""
    real = {}
    for path, holders in claims.items():
        stored = fields.lookup(live, path)
        if stored != fields.lookup(forced, path) or is_repeated(live, path):  # a path finds only the first item
            real[path] = holders
        elif stored is MISSING or fields.lookup(body, path) in ({}, None):
            fields.remove(body, path)
        else:
            fields.replace(body, path, stored)
    return real


def named_by_server(causes: Iterable[tuple[str, str]]) -> dict[str, set[Holder]]:
    """From the field and message of each cause of a 409."""
    claims = defaultdict(set)
    for field, message in causes:
        if match := _CAUSE.match(message):
            claims[field].add(Holder(match[1], "Update" if match[3] else "Apply", match[2] or ""))
    return dict(claims)


def located(named: Mapping[str, set[Holder]], live: Json) -> Claims:
    """The server's paths cannot be parsed, so the holders' own paths are written out and compared."""
    claims: Claims = defaultdict(set)
    for holder, held in held_fields(live).items():
        for path in held:
            if holder in named.get(fields.display(path), ()):
                claims[path].add(holder)
    return dict(claims)


def strings_at(live: Json, paths: Iterable[Path]) -> frozenset[str]:
    return frozenset(text for path in paths for text in _strings(fields.lookup(live, path)))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str) and len(value) <= 253:  # the longest name
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def is_in_place(live: Json, forced: Json, ours: Holder, left_out: Collection[Path]) -> bool:
    """Whether we already hold every field that we would send, and with the same value."""
    wanted = our_leaves(forced, ours) - set(left_out)
    same = (fields.lookup(live, path) == fields.lookup(forced, path) for path in wanted)
    return wanted == our_leaves(live, ours) and all(same)


def wanted_by_status(estate: Estate, live: Json, paths: set[Path]) -> set[Path]:
    """Those of the paths that another Estate stood back from. If its status does not tell, it may want any."""
    other, identity = estate.status, Identity.of(live)
    head = other.rendered.revision if other.rendered else other.attempted_revision
    ready = (c.reason for c in other.conditions if (c.type, c.observed_generation) == ("Ready", estate.generation))
    if head != other.revision or next(ready, None) not in _HAS_APPLIED or estate.ref not in Observed.of(live).estates:
        return paths
    if holds_only_its_marker(live, estate.ref) and Observed.of(live).role(estate.ref) is not marker.Role.CONTRIBUTOR:
        return paths  # it applies the object only if it is missing, so it contests nothing
    unapplied = (each.object.identity for each in (*other.failed, *other.held, *other.drifted) if each.object)
    if (
        not other.applied_digest
        or identity in unapplied
        or (other.summary and other.summary.drifted > len(other.drifted))
    ):
        return paths
    named = {field for contest in other.conflicts if contest.object.identity == identity for field in contest.fields}
    held = {fields.display(path) for paths in held_fields(live).values() for path in paths}
    if named - held or (other.summary and other.summary.conflicts > len(other.conflicts)):
        return paths
    return {path for path in paths if fields.display(path) in named}
