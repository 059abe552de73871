"""The targets of forEach: those that were found, and what it might make of those that it cannot see yet."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from estate.model import marker
from estate.model.catalog import Catalog
from estate.model.content import Manifest
from estate.model.identity import Identity, Kind
from estate.model.json import Json, dig
from estate.model.pattern import ANYTHING, Pattern
from estate.model.problem import Reason
from estate.model.resource import Resource
from estate.model.spec import ForEach
from estate.plan.for_each_output import pattern_of
from estate.plan.scope import Bounds
from estate.shapes import selector
from estate.shapes.template import TemplateError, fill

_MOST_PATTERNS = 50


@dataclass(frozen=True, slots=True)
class Found:
    """The targets of one entry among one kind."""

    entry: int
    resource: Resource
    targets: Sequence[Json]
    departed: bool = False  # the kind has left the duck type, so these only keep their output


@dataclass(frozen=True, slots=True)
class Gap:
    """Where an entry could not look. That never reads as "no targets"."""

    entry: int
    message: str
    reason: Reason | None  # None where it is no failure, and only keeps output
    kind: Kind | None = None  # None for every kind
    namespace: str = ""  # empty for every namespace

    def __str__(self) -> str:
        return f"spec.forEach[{self.entry}]: {self.message}"


def is_target(entry: ForEach, body: Json, bounds: Bounds) -> bool:
    """For an object that the entry's selector matches."""
    identity, metadata = Identity.of(body), body["metadata"]
    annotations = metadata.get("annotations") or {}
    # A Deployment finds its ReplicaSet by an equal template, and would answer each change with a new one.
    copy = identity.group_kind == ("apps", "ReplicaSet") and metadata.get("ownerReferences")
    unfit = copy or identity.group_kind == ("", "Secret") or annotations.keys() & {marker.MADE_FOR, marker.HOOK_RUN}
    return not unfit and (not entry.annotation or entry.annotation in annotations) and bounds.covers(identity)


def awaited_output(
    entries: Sequence[ForEach],
    declared: Sequence[tuple[Manifest, Identity]],
    found: Sequence[Found],
    bounds: Bounds,
    catalog: Catalog,
) -> Iterator[tuple[Pattern, tuple[int, str]]]:
    """What it will make of declared objects, once they are applied, and does not yet: by which entry, and why."""
    for number, entry in enumerate(entries):
        if (create := entry.create) is None:
            continue
        its = [each for each in found if each.entry == number and not each.departed]
        kinds = {each.resource.group_kind for each in its}
        seen = {Identity.of(target): target for each in its for target in each.targets}
        for manifest, identity in declared:
            # A kind that is not served yet may turn out to fit the duck type.
            if identity.group_kind not in kinds and identity.group_kind in catalog.preferred:
                continue
            body = manifest.body()
            body["metadata"]["namespace"] = identity.namespace
            if not _would_be_target(entry, body, bounds):
                continue
            named = _name_for(create, body)
            if identity not in seen or named not in (None, _name_for(create, seen[identity])):
                why = f"spec.forEach[{number}]: its target {identity} is not applied yet"
                yield pattern_of(named or create, identity.namespace), (number, why)


def possible_output(
    entries: Sequence[ForEach], awaited: Mapping[Pattern, tuple[int, str]], unsure: Mapping[tuple[int, str], str]
) -> dict[Pattern, str]:
    """`unsure` is by entry and namespace. The patterns stand in status, so many names or namespaces become any."""
    if len(awaited) > _MOST_PATTERNS:
        unsure, awaited = {**unsure, **{(entry, each.namespace): why for each, (entry, why) in awaited.items()}}, {}
    return {pattern: why for pattern, (_, why) in awaited.items()} | {
        pattern_of(body, namespace if len(unsure) <= _MOST_PATTERNS else ANYTHING): why
        for (entry, namespace), why in unsure.items()
        if (body := entries[entry].create)
    }


def any_output(entries: Sequence[ForEach]) -> frozenset[Pattern]:
    """For entries whose targets nobody follows."""
    return frozenset(pattern_of(entry.create, ANYTHING) for entry in entries if entry.create)


def output_pattern(create: Json, target: Json) -> Pattern:
    """For a target that the entry fails for. It is the exact name, if the target gives that."""
    return pattern_of(_name_for(create, target) or create, Identity.of(target).namespace)


def _would_be_target(entry: ForEach, body: Json, bounds: Bounds) -> bool:
    """For a manifest, which may be malformed."""
    labels, annotations = (body["metadata"].get(name) or {} for name in ("labels", "annotations"))
    is_sound = isinstance(labels, dict) and isinstance(annotations, dict)
    return is_sound and selector.matches(entry.selector, labels) and is_target(entry, body, bounds)


def _name_for(create: Json, target: Json) -> Json | None:
    """The kind, namespace and name of its output. None if they rest on what the target lacks, such as its UID."""
    place = {key: dig(create, "metadata", key) for key in ("namespace", "name")}
    with suppress(TemplateError):
        return dict(fill({"kind": create.get("kind"), "metadata": place}, target))
    return None
