"""An Estate answers with its present spec, inputs and rights. Its parent's head may change those, or add an Estate."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from estate.model.estate import Estate, read_spec
from estate.model.identity import EstateRef, Identity
from estate.model.marker import Role
from estate.model.spec import RENDERED_FROM, Spec
from estate.model.status import Status
from estate.plan import access, order
from estate.plan.desired import Declared, Desired
from estate.plan.outcome import Record
from estate.plan.scope import NAMESPACE, Bounds

_MOST_SCOPES = 200
_CLUSTER = ""
_EVERYWHERE = frozenset(["*", _CLUSTER])
_DECIDING = (*RENDERED_FROM, "service_account_name", "scope", "policy", "for_each")


class ChildEstate(NamedTuple):
    """An Estate among a revision's objects."""

    declared: Declared
    spec: Spec | None  # None if it cannot be read
    needs: Sequence[Declared]  # those of its inputs and of its account's RBAC that the revision declares
    scope: Collection[str]  # globs of namespaces


def children_of(desired: Desired) -> list[ChildEstate]:
    objects = desired.objects if order.ESTATE in desired.namespaced else {}
    rbac: dict[access.SubjectName, list[Identity]] = defaultdict(list)
    for binding in (each for identity, each in objects.items() if access.is_binding(identity)):
        for name in access.subjects_of(binding.body()):
            rbac[name] += (each for each in (binding.identity, *binding.needs) if each.group == order.RBAC)

    def child(declared: Declared) -> ChildEstate:
        if not isinstance(spec := read_spec(declared.body().get("spec")), Spec):
            return ChildEstate(declared, None, (), _EVERYWHERE)
        ref = EstateRef(*declared.identity[2:])
        granting = (each for name in access.names_of(ref.namespace, spec.service_account_name) for each in rbac[name])
        needs = [objects[each] for each in (*access.inputs_of(ref, spec), *granting) if each in objects]
        scope = [*Bounds(ref, spec.scope).namespaces, *[_CLUSTER] * spec.scope.cluster_resources]
        return ChildEstate(declared, spec, needs, scope)

    return [child(each) for i, each in objects.items() if i.group_kind == order.ESTATE and each.role is Role.OWNER]


def unapplied_scopes(
    children: Iterable[ChildEstate],
    key: str,
    records: Mapping[Identity, Record],
    status: Status,
    estates: Mapping[EstateRef, Estate],
) -> frozenset[str]:
    """Where those may take objects that the revision `key` has yet to make or change."""
    listed = {each.object.identity for each in (*status.failed, *status.held) if each.object}
    listed.update(each.object.identity for each in status.conflicts)
    if status.applied_digest == key and not listed:
        return frozenset()

    def is_applied(part: Declared) -> bool:
        if (record := records.get(part.identity)) and record.payload == part.payload:
            return not record.outcome.conflicts
        return status.applied_digest == key and part.identity not in listed

    def stands(child: ChildEstate) -> bool:
        live = estates.get(EstateRef(*child.declared.identity[2:]))
        in_place = is_applied(child.declared) or (live is not None and _takes_the_same(child.spec, live.spec))
        return in_place and all(map(is_applied, child.needs))

    scopes = frozenset(glob for child in children if not stands(child) for glob in child.scope)
    return scopes if len(scopes) <= _MOST_SCOPES else _EVERYWHERE


def _takes_the_same(one: object, other: object) -> bool:
    both = isinstance(one, Spec) and isinstance(other, Spec)
    return both and all(getattr(one, name) == getattr(other, name) for name in _DECIDING)


def reach(scopes: Collection[str], objects: Collection[Identity]) -> bool:
    places = {each.namespace for each in objects} | {each.name for each in objects if each.group_kind == NAMESPACE}
    return any(fnmatchcase(place, glob) if place else glob == _CLUSTER for place in places for glob in scopes)


def ancestors(
    estates: Iterable[EstateRef], parents_of: Callable[[EstateRef], Iterable[EstateRef]]
) -> Iterator[EstateRef]:
    seen, left = set(), list(estates)
    while left:
        for parent in parents_of(left.pop()):
            if parent not in seen:
                seen.add(parent)
                left.append(parent)
                yield parent
