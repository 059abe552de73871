"""Parents and suppliers whose marker is missing, as after `kubectl replace`. Their status tells of them."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from estate.model.estate import Estate
from estate.model.identity import EstateRef, Identity
from estate.model.status import Rendered
from estate.plan.lineage import Lineage
from estate.plan.order import ESTATE
from estate.plan.rendered import estates_in, identities_in

_DATA = ("", "ConfigMap"), ("", "Secret")


class Unmarked(NamedTuple):
    """What an Estate declares for others and does not own."""

    children: Collection[EstateRef]
    data: Collection[Identity]  # which others may read
    waiting: Collection[EstateRef]  # it knows of these, also where its other lists are cut short


def unmarked(rendered: Rendered) -> Unmarked:
    declared = identities_in(rendered.claims) | identities_in(rendered.also_declares)
    return Unmarked(
        [EstateRef(*each[2:]) for each in declared if each.group_kind == ESTATE],
        [each for each in declared if each.group_kind in _DATA],
        estates_in(rendered.contested_children) | estates_in(rendered.waiting_readers),
    )


def known_lineage(
    estates: Mapping[EstateRef, Estate],
    without_marker: Mapping[EstateRef, Unmarked],
    read_by: Mapping[Identity, Collection[EstateRef]],
    trusted: Collection[str],
) -> tuple[Lineage, dict[EstateRef, Collection[EstateRef]]]:
    """The parents of each Estate; and those with the suppliers that no answer will name. Anyone can claim a child."""
    of_child = {ref: estate.parents for ref, estate in estates.items() if estate.parents}
    of_reader: dict[EstateRef, tuple[EstateRef, ...]] = {}
    for ref, (children, data, waiting) in without_marker.items():
        readers = {*waiting, *(reader for each in data for reader in read_by.get(each, ()))}
        for found, others in ((of_child, children), (of_reader, readers)):
            for other in others:
                if other != ref and other in estates and ref.namespace in (other.namespace, *trusted):
                    found[other] = (*found.get(other, ()), ref)
    return of_child, {**of_child, **{ref: (*of_child.get(ref, ()), *each) for ref, each in of_reader.items()}}
