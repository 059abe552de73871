"""The parts of the process that all passes share."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Protocol

from estate.cluster.api import Api, account_user
from estate.cluster.discovery import Discovery
from estate.cluster.members import Members
from estate.cluster.snapshots import SnapshotStore
from estate.cluster.triggers import Triggers
from estate.controllers.ducktype import DuckTypes
from estate.engine.cel import CelProcess
from estate.engine.directory import Directory
from estate.model.estate import Estate
from estate.model.identity import EstateRef, Identity
from estate.model.spec import Spec
from estate.plan.shards import Shard
from estate.plan.subject import Subject
from estate.render.renderer import Renderer
from estate.sources.fetcher import Fetcher
from estate.sources.polling import Pacer


class Scheduler(Protocol):
    def wake(self, estate: EstateRef, after: float = 0.0, *, urgent: bool = True) -> None: ...

    def clear_timer(self, estate: EstateRef) -> None: ...

    def has_just_begun(self, besides: EstateRef) -> bool: ...

    def withdraw(self, estate: EstateRef, members: Iterable[Identity]) -> None: ...

    def has_backlog(self) -> bool: ...


@dataclass(frozen=True)
class Services:
    api: Api  # as the operator
    discovery: Discovery
    members: Members
    triggers: Triggers
    directory: Directory
    snapshots: SnapshotStore
    ducks: DuckTypes
    fetcher: Fetcher
    renderer: Renderer
    pacer: Pacer
    cel: CelProcess
    queue: Scheduler
    operator_namespace: str
    namespaces: tuple[str, ...]  # those that this process serves; empty for all
    shard: Shard
    accounts: set[Identity] = field(default_factory=set)  # see AccountCheck

    def reaches(self, estate: EstateRef) -> bool:
        """Whether it is in our namespaces, whatever its shard."""
        return not self.namespaces or estate.namespace in self.namespaces

    def account(self, estate: EstateRef, spec: Spec) -> Api:
        return self.api.acting_as(account_user(estate.namespace, spec.service_account_name))

    def subject(self, estate: Estate, spec: Spec) -> Subject:
        return Subject.of(estate, spec, self.operator_namespace, self.namespaces)
