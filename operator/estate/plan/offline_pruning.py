"""The pruning step, told what manifests declare in place of what a cluster holds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from estate.model import marker
from estate.model.identity import OPERATOR_NAMESPACE, EstateRef, Identity, Kind
from estate.model.json import dig
from estate.model.marker import Role
from estate.model.observed import Observed
from estate.model.spec import Spec
from estate.plan import access, order, pruning
from estate.plan.cascade import Contents
from estate.plan.desired import Declared, Desired
from estate.plan.leaving import Departure
from estate.plan.peers import ALWAYS, Answer, Survey
from estate.plan.prune_facts import Deleting, Enforced, Facts
from estate.plan.prune_state import PruneState
from estate.plan.scope import NAMESPACE, Bounds
from estate.plan.subject import Subject

_REVISION = "head"


class Declaration(NamedTuple):
    spec: Spec
    desired: Desired


Declarations = Mapping[EstateRef, Declaration]


def forecast(ref: EstateRef, before: Declarations, after: Declarations) -> Sequence[Departure]:
    """How its orphans stand once all others have applied `after`. An Estate that is not in `after` is being deleted."""
    members, spec = before[ref].desired.objects, (after.get(ref) or before[ref]).spec
    named = after[ref].desired.named if ref in after else ()
    found = [_observed(each, ref, _sharers(i, ref, before, after)) for i, each in members.items() if i not in named]
    if not found:
        return ()
    subject = Subject(ref, "", spec, Bounds(ref, spec.scope), OPERATOR_NAMESPACE)
    cause: Enforced | Deleting = Deleting(releasing=spec.deletion_policy == "Release" or spec.suspend)
    if ref in after:
        cause = Enforced(_REVISION, empty=not after[ref].desired.objects)
    orphans = {live.identity for live in found}
    children = [child for child in before if child.identity in orphans and child != ref]
    facts = Facts(
        subject,
        cause,
        found,
        members=len(members),
        source=Answer(ALWAYS, revision=_REVISION),
        peers=_sparing(subject, orphans, after),
        listed_at=ALWAYS,
        existing=after.keys(),
        lifelines=_with_grants([subject.account], before),
        children={c.identity: _with_grants(access.needs_of(c, before[c].spec), before) for c in children},
        parents={c.identity: [r for r, each in after.items() if c.identity in each.desired.objects] for c in children},
        contents={i: _contents(i, found, before[ref].desired, after) for i in orphans if order.is_container(i)},
    )
    return pruning.forecast(PruneState(deleting_since=0.0), facts, 0.0)


def _sharers(identity: Identity, ref: EstateRef, before: Declarations, after: Declarations) -> list[EstateRef]:
    def owns(other: EstateRef) -> bool:
        declared = after[other].desired.objects.get(identity)
        joins = after[other].spec.policy.shared == "Join"
        has_joined = other in before and identity in before[other].desired.objects
        return declared is not None and declared.role is Role.OWNER and (joins or has_joined)

    return [other for other in after if other != ref and owns(other)]


def _sparing(subject: Subject, orphans: set[Identity], after: Declarations) -> Survey:
    """The rights of an Estate that is not trusted are unknown, and the worse case is to be shown."""
    joiners = {i: [ref for ref, each in after.items() if _spares(ref, each, i)] for i in orphans}
    refs = set().union(*joiners.values()) - {subject.ref}
    return Survey(joiners, {ref: Answer(ALWAYS, spares=after[ref].desired.spared) for ref in refs})


def _spares(ref: EstateRef, declaration: Declaration, identity: Identity) -> bool:
    joins = identity in declaration.desired.spared and declaration.spec.policy.shared == "Join"
    return joins and Bounds(ref, declaration.spec.scope).covers(identity)


def _observed(declared: Declared, ref: EstateRef, sharers: Iterable[EstateRef]) -> Observed:
    body = declared.body()
    body["metadata"].pop("ownerReferences", None)  # they are the Estate's own, so they hold nothing
    body["metadata"]["uid"] = marker.identity_annotation(declared.identity)
    return replace(Observed.of(body), estates={ref: declared.role, **dict.fromkeys(sharers, Role.OWNER)})


def _with_grants(needs: Iterable[Identity], declarations: Declarations) -> set[Identity]:
    """Each ServiceAccount among them brings the bindings and roles that grant it."""
    found = set(needs)
    objects = (declared for each in declarations.values() for declared in each.desired.objects.values())
    bodies = (each.body() for each in objects if access.is_binding(each.identity))
    bindings = [body for body in bodies if all(isinstance(dig(body, "roleRef", key), str) for key in ("kind", "name"))]
    return found.union(*(access.granting(bindings, each) for each in found if each.kind == "ServiceAccount"))


def _contents(container: Identity, orphans: Sequence[Observed], old: Desired, after: Declarations) -> Contents:
    kinds: set[Kind] = {kind for kind, definition in old.definitions.items() if definition == container}

    def is_inside(identity: Identity) -> bool:
        is_namespace = container.group_kind == NAMESPACE
        return identity.namespace == container.name if is_namespace else identity.group_kind in kinds

    declared = [identity for each in after.values() for identity in each.desired.named if is_inside(identity)]
    return Contents(ALWAYS, [live for live in orphans if is_inside(live.identity)], declared=declared)
