"""An Estate answers with its present spec and inputs. Its parent's head may change those, or add another Estate."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from estate.model.estate import Estate
from estate.model.identity import EstateRef, Identity
from estate.model.marker import Role
from estate.model.spec import Spec
from estate.model.status import Status
from estate.plan import access, order
from estate.plan.desired import Declared, Desired
from estate.plan.outcome import Record
from estate.plan.scope import NAMESPACE, Bounds

_MOST_SCOPES = 200
_EVERYWHERE, _CLUSTER = "*", ""


class Child(NamedTuple):
    """An Estate among a revision's objects."""

    parts: Sequence[Declared]  # itself, and those of its inputs that the revision declares
    scope: Sequence[str]  # globs of namespaces


def children_of(desired: Desired) -> list[Child]:
    objects, found = desired.objects, []
    for each in objects.values() if order.ESTATE in desired.namespaced else ():
        if each.identity.group_kind == order.ESTATE and each.role is Role.OWNER:
            child = Estate.of(each.body())
            if isinstance(spec := child.spec, Spec):
                inputs = (objects[i] for i in access.inputs_of(child.ref, spec) if i in objects)
                scope = [*Bounds(child.ref, spec.scope).namespaces, *[_CLUSTER] * spec.scope.cluster_resources]
                found.append(Child([each, *inputs], scope))
            else:
                found.append(Child([each], [_EVERYWHERE]))
    return found


def unapplied_scopes(
    children: Iterable[Child], key: str, records: Mapping[Identity, Record], status: Status
) -> frozenset[str]:
    """Where those may take objects that the revision `key` has yet to make or change."""
    listed = {each.object.identity for each in (*status.failed, *status.held) if each.object}

    def is_applied(part: Declared) -> bool:
        record = records.get(part.identity)
        vouched_for = status.applied_digest == key and part.identity not in listed
        return vouched_for or (record is not None and record.payload == part.payload)

    scopes = frozenset(glob for child in children if not all(map(is_applied, child.parts)) for glob in child.scope)
    return scopes if len(scopes) <= _MOST_SCOPES else frozenset([_EVERYWHERE])


def reach(scopes: Collection[str], objects: Collection[Identity]) -> bool:
    places = {each.namespace for each in objects} | {each.name for each in objects if each.group_kind == NAMESPACE}
    return any(fnmatchcase(place, glob) for place in places for glob in scopes)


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
