"""The Estate that a pass is for."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

from estate.model.estate import Estate
from estate.model.identity import EstateRef, Identity
from estate.model.marker import manager_name
from estate.model.observed import Observed
from estate.model.spec import Spec
from estate.plan.outcome import Holder
from estate.plan.scope import Bounds


@dataclass(frozen=True, slots=True)
class Subject:
    ref: EstateRef
    uid: str
    spec: Spec
    bounds: Bounds
    operator_namespace: str

    @classmethod
    def of(cls, estate: Estate, spec: Spec, operator_namespace: str, served: Collection[str] = ()) -> Self:
        return cls(estate.ref, estate.uid, spec, Bounds(estate.ref, spec.scope, served), operator_namespace)

    @property
    def holder(self) -> Holder:
        return Holder(manager_name(self.ref), "Apply")

    @property
    def account(self) -> Identity:
        return Identity("", "ServiceAccount", self.ref.namespace, self.spec.service_account_name)

    def in_scope(self, members: Iterable[Observed]) -> list[Observed]:
        """Anyone can forge a member in their own namespace. One outside the scope is listed, and counts for nothing."""
        return [member for member in members if self.bounds.covers(member.identity)]

    def believes(self, member: Identity) -> bool:
        """Whether a member may hold back others. Outside the scope's namespaces it could be any tenant's forgery."""
        namespace = member.namespace
        return not namespace or namespace in self.trusted_namespaces or self.bounds.covers_namespace(namespace)

    @property
    def trusted_namespaces(self) -> tuple[str, str]:
        """An Estate in one of these has a say in our deletes, whatever its account may do."""
        return self.ref.namespace, self.operator_namespace
