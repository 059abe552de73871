"""The kinds whose delete needs approval."""

from collections.abc import Collection, Iterator

from estate.model.catalog import Catalog
from estate.model.identity import Identity, Kind
from estate.model.spec import Prune
from estate.model.status import Finding
from estate.plan.scope import kind_matches

PROTECTED_KINDS = (
    *("Namespace", "CustomResourceDefinition.apiextensions.k8s.io", "PersistentVolume", "PersistentVolumeClaim"),
    "Estate.estate.dev",
)


def is_protected(identity: Identity, prune: Prune) -> bool:
    kind = identity.group_kind
    is_listed = kind_matches(kind, PROTECTED_KINDS) or _is_named(kind, prune.protect)
    return is_listed and not kind_matches(kind, prune.unprotect)


def unused_entries(prune: Prune, catalog: Catalog) -> Iterator[Finding]:
    """A misspelt kind would protect nothing, and say nothing."""
    for index, glob in enumerate(prune.protect):
        if not any(_is_named(kind, [glob]) for kind in catalog.preferred):
            message = f"spec.prune.protect[{index}] names no kind that the cluster serves. Write Kind or Kind.group."
            yield Finding(reason="ProtectUnused", message=message)


def _is_named(kind: Kind, globs: Collection[str]) -> bool:
    """People write the plural, as for kubectl."""
    names = (kind.name, f"{kind.name}s", f"{kind.name}es", f"{kind.name[:-1]}ies") if globs else ()
    return any(kind_matches(Kind(kind.group, name), globs) for name in names)
