"""The Estates among a revision's objects, and what else of the revision each of them needs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import ValidationError

from estate.model.estate import read_spec, without_nulls
from estate.model.identity import EstateRef, Identity
from estate.model.marker import Role
from estate.model.spec import Scope, Spec
from estate.plan import access, order
from estate.plan.desired import Declared, Desired


class ChildEstate(NamedTuple):
    """An Estate among a revision's objects."""

    declared: Declared
    spec: Spec | None  # None for a contribution, and if it cannot be read
    scope: Scope | None  # also if only the rest cannot be read
    needs: Sequence[Declared]  # those of its inputs and of its account's RBAC that the revision declares

    @property
    def ref(self) -> EstateRef:
        return EstateRef(*self.declared.identity[2:])


def children_of(desired: Desired) -> list[ChildEstate]:
    objects = desired.objects if order.ESTATE in desired.namespaced else {}
    rbac: dict[access.SubjectName, list[Identity]] = defaultdict(list)
    for binding in (each for identity, each in objects.items() if access.is_binding(identity)):
        for name in access.subjects_of(binding.body()):
            rbac[name] += (each for each in (binding.identity, *binding.needs) if each.group == order.RBAC)

    def child(declared: Declared) -> ChildEstate:
        raw = without_nulls(declared.body()).get("spec")
        if declared.role is not Role.OWNER or not isinstance(spec := read_spec(raw), Spec):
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
