"""The Estates among a revision's objects, and what else of the revision each of them needs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from pydantic import ValidationError

from estate.model.estate import without_nulls
from estate.model.identity import EstateRef, Identity
from estate.model.marker import Role
from estate.model.spec import Scope, Spec
from estate.plan import access, order
from estate.plan.desired import Declared, Desired

M = TypeVar("M", Spec, Scope)


class ChildEstate(NamedTuple):
    """An Estate among a revision's objects."""

    declared: Declared
    spec: Spec | None  # None for a contribution, and if it cannot be read
    scope: Scope | None  # None only if that part cannot be read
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
        ref, raw = EstateRef(*declared.identity[2:]), without_nulls(declared.body()).get("spec") or {}
        scope = _strictly(Scope, raw.get("scope", {})) if isinstance(raw, dict) else None
        spec = _strictly(Spec, raw) if declared.role is Role.OWNER else None
        if spec:
            accounts, inputs = [spec.service_account_name], list(access.inputs_of(ref, spec))
        else:  # it may act as any account beside it
            accounts, inputs = ["", *(name for _, namespace, name in rbac if namespace == ref.namespace)], []
        granting = [
            i for account in accounts for name in access.names_of(ref.namespace, account) for i in rbac.get(name, ())
        ]
        needs = dict.fromkeys(
            each for each in (*inputs, *granting) if each in objects and each.kind != "ServiceAccount"
        )
        return ChildEstate(declared, spec, scope, [objects[each] for each in needs])

    return [child(each) for identity, each in objects.items() if identity.group_kind == order.ESTATE]


def _strictly(model: type[M], raw: object) -> M | None:
    """The server refuses a misspelt key. Ignoring it would make the manifest look like no change."""
    try:
        return model.model_validate(raw, extra="forbid")
    except ValidationError:
        return None
