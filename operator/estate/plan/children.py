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
_BESIDE_SPEC = {"apiVersion", "kind", "metadata", "status"}
_TOP_LEVEL = {*_BESIDE_SPEC, "spec"}
_IN_SPEC = {each.alias for each in Spec.model_fields.values()}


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
    """A contribution of mere metadata makes no child."""
    objects = desired.objects if order.ESTATE in desired.namespaced else {}
    rbac: dict[access.SubjectName, list[Identity]] = defaultdict(list)
    for binding in (each for identity, each in objects.items() if access.is_binding(identity)):
        for name in access.subjects_of(binding.body()):
            rbac[name] += (each for each in (binding.identity, *binding.needs) if each.group == order.RBAC)

    def child(declared: Declared) -> ChildEstate:
        ref, body = EstateRef(*declared.identity[2:]), without_nulls(declared.body())
        raw, is_sound = body.get("spec", {}), body.keys() <= _TOP_LEVEL
        spec = _strictly(Spec, raw) if is_sound and declared.role is Role.OWNER else None
        if spec:
            accounts, inputs = [spec.service_account_name], list(access.inputs_of(ref, spec))
        else:  # it may act as any account beside it
            accounts, inputs = ["", *(name for _, namespace, name in rbac if namespace == ref.namespace)], []
        names = {name for account in accounts for name in access.names_of(ref.namespace, account)}
        granting = (each for name in sorted(names) for each in rbac.get(name, ()))
        needs = (each for each in dict.fromkeys((*inputs, *granting)) if each.kind != "ServiceAccount")
        return ChildEstate(declared, spec, _scope_of(raw, is_sound), [objects[i] for i in needs if i in objects])

    estates = (each for identity, each in objects.items() if identity.group_kind == order.ESTATE)
    return [child(each) for each in estates if each.role is Role.OWNER or each.body().keys() - _BESIDE_SPEC]


def _scope_of(spec: object, is_sound: bool) -> Scope | None:
    """If it has none, a key that the server would refuse may be meant for it."""
    if not isinstance(spec, dict) or ("scope" not in spec and not (is_sound and spec.keys() <= _IN_SPEC)):
        return None
    return _strictly(Scope, spec.get("scope", {}))


def _strictly(model: type[M], raw: object) -> M | None:
    """The server refuses a misspelt key. Ignoring it would make the manifest look like no change."""
    try:
        return model.model_validate(raw, extra="forbid")
    except ValidationError:
        return None
