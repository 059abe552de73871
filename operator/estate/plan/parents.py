"""An Estate answers with its present spec, inputs and rights. Another's head may change those, or add an Estate."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from fnmatch import fnmatchcase
from typing import NamedTuple

from pydantic import ValidationError

from estate.model.estate import Estate, read_spec
from estate.model.identity import EstateRef, Identity
from estate.model.json import dig
from estate.model.marker import Role
from estate.model.spec import RENDERED_FROM, Scope, Spec
from estate.model.status import Status
from estate.plan import access, order, repairs
from estate.plan.annotations import ApplyMode
from estate.plan.desired import Declared, Desired
from estate.plan.outcome import Record, Standing
from estate.plan.scope import NAMESPACE, Bounds

_MOST_LISTED = 200
_CLUSTER = ""
_EVERYWHERE = frozenset(["*", _CLUSTER])
_DECIDING = (*RENDERED_FROM, "service_account_name", "scope", "policy", "for_each")
_DECIDING_PATHS = tuple(f".spec.{Spec.model_fields[name].alias}" for name in _DECIDING)
_SAY_PATHS = ".spec.scope", ".spec.policy.shared", ".spec.serviceAccountName"  # whether it could take an object


class ChildEstate(NamedTuple):
    """An Estate among a revision's objects."""

    declared: Declared
    spec: Spec | None  # None for a contribution, and if it cannot be read
    scope: Scope | None  # also if only the rest cannot be read
    needs: Sequence[Declared]  # those of its inputs and of its account's RBAC that the revision declares

    @property
    def ref(self) -> EstateRef:
        return EstateRef(*self.declared.identity[2:])


class SharedInput(NamedTuple):
    """An object of a revision that other Estates read."""

    declared: Declared
    readers: AbstractSet[EstateRef]


class Unsettled(NamedTuple):
    children: Sequence[ChildEstate] = ()
    inputs: Sequence[SharedInput] = ()
    unmade: Collection[Identity] = ()  # members that forEach could not make again, so that any change is unknown
    templates: Sequence[object] = ()  # that it makes them from


class Unapplied(NamedTuple):
    """The children, and inputs of others, that do not stand as an Estate's head declares them."""

    scopes: AbstractSet[str] = frozenset()  # of those that it has yet to write or empower, as globs of namespaces
    contested: AbstractSet[EstateRef] = frozenset()  # anyone can contest their own, so these reach no further
    readers: AbstractSet[EstateRef] = frozenset()  # of inputs that it has yet to write


def children_of(desired: Desired) -> list[ChildEstate]:
    objects = desired.objects if order.ESTATE in desired.namespaced else {}
    rbac: dict[access.SubjectName, list[Identity]] = defaultdict(list)
    for binding in (each for identity, each in objects.items() if access.is_binding(identity)):
        for name in access.subjects_of(binding.body()):
            rbac[name] += (each for each in (binding.identity, *binding.needs) if each.group == order.RBAC)

    def child(declared: Declared) -> ChildEstate:
        if declared.role is not Role.OWNER:
            return ChildEstate(declared, None, None, ())
        if not isinstance(spec := read_spec(raw := declared.body().get("spec")), Spec):
            return ChildEstate(declared, None, _read_scope(raw), ())
        ref = EstateRef(*declared.identity[2:])
        granting = (each for name in access.names_of(ref.namespace, spec.service_account_name) for each in rbac[name])
        needs = (*(each for each in access.inputs_of(ref, spec) if each.kind != "ServiceAccount"), *granting)
        return ChildEstate(declared, spec, spec.scope, [objects[each] for each in needs if each in objects])

    return [child(each) for identity, each in objects.items() if identity.group_kind == order.ESTATE]


def _read_scope(spec: object) -> Scope | None:
    try:
        return Scope.model_validate(spec.get("scope") or {}) if isinstance(spec, dict) else None
    except ValidationError:
        return None


def unsettled(
    ours: EstateRef,
    desired: Desired,
    children: Sequence[ChildEstate],
    records: Mapping[Identity, Record],
    estates: Collection[EstateRef],
    readers: Mapping[Identity, AbstractSet[EstateRef]],
) -> Unsettled:
    """What `unapplied` must look at. The rest exists, and was sent as declared without a conflict."""

    def stands(part: Declared) -> bool:
        record = _own_record(records, part)
        if record is None or record.payload != part.payload:
            return False
        return not (record.outcome.conflicts or _is_unrepaired(record))

    read = (desired.objects[each] for each in desired.objects.keys() & readers.keys())
    return Unsettled(
        [each for each in children if each.ref not in estates or not all(map(stands, (each.declared, *each.needs)))],
        [
            SharedInput(each, others)
            for each in read
            if not stands(each) and (others := readers[each.identity] - {ours})
        ],
    )


def unapplied(
    among: Unsettled,
    key: str,
    records: Mapping[Identity, Record],
    status: Status,
    estates: Mapping[EstateRef, Estate],
    members: Collection[Identity],
    read_by: Mapping[Identity, AbstractSet[EstateRef]],
) -> Unapplied:
    """For the revision `key`. An Estate that is being deleted is left out, since it will take nothing more."""
    unsent, outcome_of, has_drifted = status.unapplied(), repairs.outcomes_in(status), _drifted_in(status)

    def is_in_place(part: Declared) -> bool:
        return part.timing.mode is ApplyMode.IF_MISSING and part.identity in members

    def is_sent(part: Declared) -> bool:
        recorded = (record := _own_record(records, part)) is not None and record.payload == part.payload
        return is_in_place(part) or recorded or (status.applied_digest == key and part.identity not in unsent)

    def contested_fields(part: Declared) -> list[str]:
        if is_in_place(part):
            return []  # it is not written again, so an old conflict would never end
        outcome = record.outcome if (record := _own_record(records, part)) else outcome_of(part.identity)
        found = [field for each in outcome.conflicts for field in each.fields]
        if _is_unrepaired(record) if record else has_drifted(part.identity):
            found += _differing(part, estates)
        if part.identity.group_kind == order.ESTATE:
            return [field for field in found if _may_be_in(field, _DECIDING_PATHS)]
        return [field for field in found if not field.startswith(".metadata.")]

    def readers_of(inputs: Iterable[SharedInput]) -> set[EstateRef]:
        return {ref for each in inputs for ref in each.readers if not (ref in estates and estates[ref].deleting)}

    scopes, contested = set[str](), set[EstateRef]()
    for child in among.children:
        ref, parts = child.ref, [child.declared, *child.needs]
        live = estates.get(ref)
        if live is None and child.declared.identity not in members:  # it may have been applied, and then deleted
            scopes.update(_scope(child, live))
        if (live and live.deleting) or all(is_sent(each) and not contested_fields(each) for each in parts):
            continue
        parts = parts[1:] if live and _takes_the_same(child.spec, live.spec) else parts
        fields = [(each.identity.group, field) for each in parts for field in contested_fields(each)]
        lacks_a_say = any(
            group == order.RBAC or (group == order.ESTATE.group and _may_be_in(field, _SAY_PATHS))
            for group, field in fields
        )
        if not all(map(is_sent, parts)) or (lacks_a_say and not (child.spec and child.spec.policy.shared != "Join")):
            scopes.update(_scope(child, live))
        if fields:
            contested.add(ref)
    readers = readers_of(each for each in among.inputs if not is_sent(each.declared))
    contested |= readers_of(each for each in among.inputs if contested_fields(each.declared))
    for identity in among.unmade:
        readers.update(ref for ref in read_by.get(identity, ()) if not estates[ref].deleting)
        if identity.group_kind == order.ESTATE:
            contested.add(EstateRef(*identity[2:]))
            scopes.update(glob for each in among.templates for glob in _template_scope(each, identity.namespace))
    found = Unapplied(scopes, _shortened(contested), _shortened(readers))
    return found if max(map(len, found)) <= _MOST_LISTED else Unapplied(_EVERYWHERE)


def _own_record(records: Mapping[Identity, Record], part: Declared) -> Record | None:
    """A restored one would outlast a write that fails, so status speaks for it."""
    record = records.get(part.identity)
    return None if record is None or record.restored else record


def _is_unrepaired(record: Record) -> bool:
    return record.unrepaired or record.outcome.standing is Standing.DRIFTED


def _drifted_in(status: Status) -> Callable[[Identity], bool]:
    """If the sorted list was cut short, those after its end may have."""
    listed = {each.object.identity for each in status.drifted if each.object}
    is_cut = status.summary and status.summary.drifted > len(status.drifted)
    end = max(listed, default=None) if is_cut else None
    return lambda identity: identity in listed or (end is not None and identity > end)


def _differing(part: Declared, estates: Mapping[EstateRef, Estate]) -> list[str]:
    """Only of an Estate do we know the live values."""
    live = estates.get(EstateRef(*part.identity[2:])) if part.identity.group_kind == order.ESTATE else None
    if not (live and isinstance(live.spec, Spec) and isinstance(spec := read_spec(part.body().get("spec")), Spec)):
        return ["any"]
    deciding = zip(_DECIDING, _DECIDING_PATHS, strict=True)
    found = [path for name, path in deciding if getattr(spec, name) != getattr(live.spec, name)]
    return found + [".spec.policy.shared"] * (spec.policy.shared != live.spec.policy.shared)


def _may_be_in(field: str, paths: tuple[str, ...]) -> bool:
    """Where status had no room for the fields, words stand in their place."""
    return field.startswith(paths) or not field.startswith(".")


def all_beside(estate: EstateRef) -> EstateRef:
    """Stands for every Estate of its namespace."""
    return estate._replace(name="*")


def _shortened(estates: set[EstateRef]) -> set[EstateRef]:
    """A tenant decides how many read an input, and must not reach beyond its namespace by that."""
    return estates if len(estates) <= _MOST_LISTED else set(map(all_beside, estates))


def _scope(child: ChildEstate, live: Estate | None) -> Collection[str]:
    if child.declared.role is not Role.OWNER and live is None:
        return ()  # a contribution creates nothing
    present = live.spec.scope if live and isinstance(live.spec, Spec) else None
    if (scope := child.scope if child.declared.role is Role.OWNER else present) is None:
        return _EVERYWHERE
    return [*Bounds(child.ref, scope).namespaces, *[_CLUSTER] * scope.cluster_resources]


def _template_scope(template: object, namespace: str) -> list[str]:
    """As far as it is spelled out. A tenant decides what a placeholder stands for, and the live scope."""
    if dig(template, "kind") != order.ESTATE.name:
        return []
    scope = dig(template, "spec", "scope")
    named = found if isinstance(found := dig(scope, "namespaces"), list) and found else [namespace]
    literal = [each for each in named if isinstance(each, str) and "${" not in each]
    return literal + [_CLUSTER] * (dig(scope, "clusterResources") is True)


def _takes_the_same(one: object, other: object) -> bool:
    both = isinstance(one, Spec) and isinstance(other, Spec)
    return both and all(getattr(one, name) == getattr(other, name) for name in _DECIDING)


def namespaces_of(objects: Collection[Identity]) -> set[str]:
    """A Namespace counts as being in itself. "" stands for the cluster."""
    return {each.namespace for each in objects} | {each.name for each in objects if each.group_kind == NAMESPACE}


def reach(scopes: Collection[str], namespaces: Collection[str]) -> bool:
    return any(fnmatchcase(each, glob) if each else glob == _CLUSTER for each in namespaces for glob in scopes)
