"""An Estate answers with its present spec, inputs and rights. Another's head may change those, or add an Estate."""

from collections.abc import Collection, Mapping, Sequence
from collections.abc import Set as AbstractSet
from fnmatch import fnmatchcase
from typing import NamedTuple

from estate.model import fields
from estate.model.estate import Estate
from estate.model.identity import EstateRef, Identity
from estate.model.json import dig
from estate.model.marker import Role
from estate.model.spec import RENDERED_FROM, Scope, Spec
from estate.plan import order
from estate.plan.access import is_binding
from estate.plan.annotations import ApplyMode
from estate.plan.children import ChildEstate
from estate.plan.desired import Declared
from estate.plan.scope import NAMESPACE, Bounds
from estate.plan.written import Written

_MOST_LISTED = 200
_CLUSTER = ""
_EVERYWHERE = frozenset(["*", _CLUSTER])
_DECIDING = (*RENDERED_FROM, "service_account_name", "scope", "policy", "conflicts", "for_each")
_DECIDING_PATHS = [("f:spec", f"f:{Spec.model_fields[name].alias}") for name in _DECIDING]
# These decide whether it could take an object.
_SAY_PATHS = ("f:spec", "f:scope"), ("f:spec", "f:policy", "f:shared"), ("f:spec", "f:serviceAccountName")


class Head(NamedTuple):
    """An Estate's latest revision."""

    objects: Mapping[Identity, Declared]
    children: Sequence[ChildEstate]
    unmade: Collection[Identity] = ()  # members that forEach could not make again, so that any change is unknown
    templates: Sequence[object] = ()  # that it makes them from


class Unapplied(NamedTuple):
    """The children, and inputs of others, that do not stand as an Estate's head declares them."""

    scopes: AbstractSet[str] = frozenset()  # of those that it has yet to write or empower, as globs of namespaces
    contested: AbstractSet[EstateRef] = frozenset()  # anyone can contest their own, so these reach no further
    readers: AbstractSet[EstateRef] = frozenset()  # of inputs that it has yet to write, and children beyond `scopes`


def unapplied(
    ours: EstateRef,
    head: Head,
    written: Written,
    estates: Mapping[EstateRef, Estate],
    read_by: Mapping[Identity, AbstractSet[EstateRef]],
) -> Unapplied:
    """An Estate that is being deleted is left out, since it will take nothing more."""
    scopes, contested, waiting = set[str](), set[EstateRef](), set[EstateRef]()
    for child in head.children:
        live = estates.get(child.ref)
        if not (live and live.deleting):
            found = _judge(child, live, written)
            scopes |= found.scopes
            contested |= found.contested
            waiting |= found.readers
    for identity in (head.objects.keys() & read_by.keys()).union(head.unmade):
        readers = {ref for ref in read_by.get(identity, ()) if not estates[ref].deleting}
        if identity in head.unmade:
            waiting |= readers
        elif not written.is_sent(head.objects[identity]):
            waiting |= readers - {ours}  # own_inputs.py speaks for that one
        elif written.lost_fields(head.objects[identity]):
            contested |= readers - {ours}
    for identity in (each for each in head.unmade if each.group_kind == order.ESTATE):
        contested.add(EstateRef(*identity[2:]))
        scopes.update(glob for each in head.templates for glob in _template_scope(each, identity.namespace))
    found = Unapplied(scopes, _shortened(contested), _shortened(waiting))
    return found if max(map(len, found)) <= _MOST_LISTED else Unapplied(_EVERYWHERE)


def _judge(child: ChildEstate, live: Estate | None, written: Written) -> Unapplied:
    own, parts = child.declared, [child.declared, *child.needs]
    if live and (written.stands(own) or _changes_nothing(child, live)):
        parts.remove(own)
    sent = [each for each in parts if written.is_sent(each)]
    lost = [(each, path) for each in sent for path in written.lost_fields(each)]
    lost = [(each, path) for each, path in lost if each is not own or fields.within(path, _DECIDING_PATHS)]
    lacks_a_say = any(each.identity.group == order.RBAC or fields.within(path, _SAY_PATHS) for each, path in lost)
    would_join = not child.spec or child.spec.policy.shared == "Join"
    is_due = len(sent) < len(parts) or (live is None and not written.is_member(own))
    contested = {child.ref} if lost else set()
    if not (is_due or (lacks_a_say and would_join)):
        return Unapplied(contested=contested)
    present = _globs(child.ref, live.spec.scope if isinstance(live.spec, Spec) else None) if live else ()
    reached = {*(_globs(child.ref, child.scope) if own.role is Role.OWNER else _added_globs(child.scope))}
    # A tenant may decide the rest of the live scope. That counts where we give it a say, and where it is asked.
    if live and not written.is_sent(own) and _may_gain_a_say(child.spec, live.spec):
        reached.update(present)
    rights = {each.identity for each in child.needs if each.identity.group == order.RBAC and not written.stands(each)}
    for binding in (each for each in child.needs if is_binding(each.identity)):
        if not rights.isdisjoint((binding.identity, *binding.needs)):
            namespace = binding.identity.namespace
            reached.update([namespace] * reach(present, [namespace]) if namespace else present)
    is_wider = not all(each in reached or (each != "*" and reach(reached, [each])) for each in present)
    return Unapplied(reached, contested, {child.ref} if is_wider else set())


def _may_gain_a_say(declared: Spec | None, live: object) -> bool:
    """By a field that the manifest sets. A tenant may have set the others."""
    if not (declared and isinstance(live, Spec)):
        return True
    says = (
        (declared, live, {"service_account_name"}),
        (declared.policy, live.policy, {"shared"}),
        (declared.scope, live.scope, {"kinds", "exclude_kinds"}),
    )
    return any(getattr(new, n) != getattr(old, n) for new, old, names in says for n in names & new.model_fields_set)


def _changes_nothing(child: ChildEstate, live: Estate) -> bool:
    """That could make it take an object."""
    is_same = child.spec and all(getattr(child.spec, name) == getattr(live.spec, name, None) for name in _DECIDING)
    return bool(is_same) or child.declared.timing.mode is ApplyMode.IF_MISSING


def all_beside(estate: EstateRef) -> EstateRef:
    """Stands for every Estate of its namespace."""
    return estate._replace(name="*")


def _shortened(estates: set[EstateRef]) -> set[EstateRef]:
    """A tenant decides how many read an input, and must not reach beyond its namespace by that."""
    return estates if len(estates) <= _MOST_LISTED else set(map(all_beside, estates))


def _globs(estate: EstateRef, scope: Scope | None) -> Collection[str]:
    return [*Bounds(estate, scope).namespaces, *[_CLUSTER] * scope.cluster_resources] if scope else _EVERYWHERE


def _added_globs(scope: Scope | None) -> Collection[str]:
    return [*scope.namespaces, *[_CLUSTER] * scope.cluster_resources] if scope else _EVERYWHERE


def _template_scope(template: object, namespace: str) -> list[str]:
    """As far as it is spelled out. A tenant decides what a placeholder stands for, and the live scope."""
    if dig(template, "kind") != order.ESTATE.name:
        return []
    scope = dig(template, "spec", "scope")
    named = found if isinstance(found := dig(scope, "namespaces"), list) and found else [namespace]
    literal = [each for each in named if isinstance(each, str) and "${" not in each]
    return literal + [_CLUSTER] * (dig(scope, "clusterResources") is True)


def namespaces_of(objects: Collection[Identity]) -> set[str]:
    """A Namespace counts as being in itself. "" stands for the cluster."""
    return {each.namespace for each in objects} | {each.name for each in objects if each.group_kind == NAMESPACE}


def reach(scopes: Collection[str], namespaces: Collection[str]) -> bool:
    """The objects of a CRD are in the namespace `*`, which stands for all."""
    if "*" in namespaces and any(scopes):
        return True
    return any(fnmatchcase(each, glob) if each else glob == _CLUSTER for each in namespaces for glob in scopes)
