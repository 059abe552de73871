"""The parts that all passes share."""

from dataclasses import dataclass

from estate.cluster.api import Api, account_user
from estate.cluster.discovery import Discovery
from estate.cluster.members import Members
from estate.controllers.ducktype import DuckTypes
from estate.controllers.estate.state import Registry
from estate.engine.actor import Actor
from estate.model.identity import EstateRef
from estate.model.spec import Spec
from estate.plan.scope import Bounds


@dataclass(frozen=True)
class Services:
    api: Api  # as the operator
    discovery: Discovery
    members: Members
    registry: Registry
    ducks: DuckTypes
    operator_namespace: str
    namespaces: tuple[str, ...] = ()

    def account(self, estate: EstateRef, spec: Spec) -> Api:
        return self.api.acting_as(account_user(estate.namespace, spec.service_account_name))

    def actor(self, estate: EstateRef, spec: Spec) -> Actor:
        bounds = Bounds(estate, spec.scope, self.namespaces)
        account = self.account(estate, spec)
        return Actor(
            estate, spec, bounds, account, self.discovery, self.members, self.registry.exists, self.operator_namespace
        )
