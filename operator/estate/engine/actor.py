"""One Estate at work for the length of a pass, as its own account."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from estate.cluster.api import Api
from estate.cluster.discovery import Discovery
from estate.cluster.members import Members
from estate.cluster.triggers import Interest
from estate.model.identity import EstateRef, Identity
from estate.model.marker import manager_name
from estate.model.observed import Observed
from estate.model.resource import Resource
from estate.model.spec import Spec
from estate.plan.outcome import Holder
from estate.plan.scope import Bounds

T = TypeVar("T")
AT_ONCE = 8  # well under the connection's bound, so that a large Estate leaves room for the others
_WHILE_GIVING_WAY = 1
_BULK = 100


class Stale(Exception):
    """The cluster has moved since the plan was made. Plan again."""


@dataclass
class Actor:
    estate: EstateRef
    spec: Spec
    bounds: Bounds
    account: Api
    discovery: Discovery
    members: Members
    exists: Callable[[EstateRef], Awaitable[bool]]
    operator_namespace: str
    interrupted: Callable[[], bool] = lambda: False
    others_are_waiting: Callable[[], bool] = lambda: False
    interests: set[Interest] = field(default_factory=set)  # non-members whose change calls for another pass
    asked_about: dict[EstateRef, bool] = field(default_factory=dict)  # likewise Estates, and whether they exist

    @property
    def ours(self) -> Holder:
        return Holder(manager_name(self.estate), "Apply")

    @property
    def service_account(self) -> Identity:
        return Identity("", "ServiceAccount", self.estate.namespace, self.spec.service_account_name)

    def members_in_scope(self) -> list[Observed]:
        """Anyone can forge a member in their own namespace. One outside the scope is listed, and counts for nothing."""
        return [member for identity, member in self.members.of(self.estate).items() if self.bounds.covers(identity)]

    def resource_of(self, identity: Identity) -> Resource:
        if resource := self.discovery.catalog.preferred.get(identity.group_kind):
            return resource
        raise Stale(f"{identity.group_kind} is no longer served")

    async def existing(self, objects: Iterable[Observed]) -> set[EstateRef]:
        """Of the Estates that applied these objects, the ones that exist now."""
        named = {estate for observed in objects for estate in observed.estates}
        for estate in named - self.asked_about.keys() - {self.estate}:
            self.asked_about[estate] = await self.exists(estate)
        return {estate for estate in named if self.asked_about.get(estate, True)}

    async def each(self, items: Iterable[T], work: Callable[[T], Awaitable[None]]) -> None:
        """Concurrently. After an error nothing new starts, and what is under way ends before it is raised."""
        waiting = list(items)[::-1]
        errors: list[Exception] = []

        async def worker(number: int) -> None:
            while waiting and not errors:
                if number >= _WHILE_GIVING_WAY and len(waiting) > _BULK and self.others_are_waiting():
                    await asyncio.sleep(0.01)  # a busy server answers a small Estate's repair slowly
                    continue
                try:
                    if self.interrupted():
                        raise Stale("the Estate was suspended or deleted")
                    await work(waiting.pop())
                except Exception as error:
                    errors.append(error)

        await asyncio.gather(*(worker(number) for number in range(min(AT_ONCE, len(waiting)))))
        if errors:
            raise errors[0]
