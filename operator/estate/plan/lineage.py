"""Which Estates could change others, or add one beside them. parents.py tells whether they are about to."""

from collections.abc import Callable, Collection, Iterable, Mapping
from collections.abc import Set as AbstractSet

from estate.model.identity import EstateRef

Lineage = Mapping[EstateRef, Collection[EstateRef]]  # the parents and suppliers of each Estate that has any


def could_add(
    estates: Collection[EstateRef],
    namespaces: Collection[str],
    trusted: Collection[str],
    lineage: Lineage,
    able_in: Callable[[str], Iterable[EstateRef]],
) -> set[EstateRef]:
    """Those that could put a new Estate beside these or their parents, or into the `namespaces`.

    `able_in` gives those whose scope allows that. Only one that lives among them counts, so no stranger does.
    """
    found: set[EstateRef] = set()
    while lineage:
        family = [*estates, *found]
        homes = {ref.namespace for ref in (*family, *ancestors(family, lineage))}
        able = {ref for each in homes.union(namespaces) for ref in able_in(each)}
        if not (more := {ref for ref in able - found if ref.namespace in homes or ref.namespace in trusted}):
            break
        found |= more
    return found


def ancestors(estates: Iterable[EstateRef], lineage: Lineage) -> set[EstateRef]:
    found, level = set[EstateRef](), estates
    while level := _parents_of(level, lineage) - found:
        found |= level
    return found


def generations(estates: AbstractSet[EstateRef], ours: EstateRef, lineage: Lineage) -> int:
    """The longest line of parents among these. We have applied our own children already."""
    level, seen = estates - {ours}, list[AbstractSet[EstateRef]]()
    while level and level not in seen:  # Estates that supply each other are one generation
        seen.append(level)
        level = {each for ref in level for each in lineage.get(ref, ()) if each != ref and each in estates}
    return len(seen)


def _parents_of(estates: Iterable[EstateRef], lineage: Lineage) -> set[EstateRef]:
    return set[EstateRef]().union(*filter(None, map(lineage.get, estates)))
