"""One pass's way to the cluster that the members are in. Estates are read by another client: see peers.py."""

from dataclasses import dataclass, field

from estate.cluster.api import Api, Selection
from estate.cluster.discovery import Discovery
from estate.cluster.errors import UnlessForbidden
from estate.cluster.members import Members
from estate.cluster.triggers import Interest
from estate.engine.workers import Stale, Workers
from estate.model.identity import Identity
from estate.model.json import Json
from estate.model.resource import Resource


@dataclass(frozen=True, slots=True)
class MemberClient:
    account: Api
    discovery: Discovery
    members: Members
    workers: Workers = field(default_factory=Workers)
    interests: set[Interest] = field(default_factory=set)  # non-members whose change calls for another pass

    def resource_of(self, identity: Identity) -> Resource:
        if resource := self.discovery.catalog.preferred.get(identity.group_kind):
            return resource
        raise Stale(f"{identity.group_kind} is no longer served")

    async def list_with_either_right(self, resource: Resource, selection: Selection) -> list[Json] | None:
        """As the account, or else as the operator, so nothing of the result may be shown. None if neither may."""
        for api in (self.account, self.members.api):
            with UnlessForbidden():
                return await api.list(resource, selection)
        return None

    def watch(self, resource: Resource, namespace: str = "", name: str = "") -> None:
        self.interests.add(Interest(resource, namespace, name))

    def watch_object(self, identity: Identity) -> None:
        """The sweep does not see an object that is missing or somebody else's."""
        if resource := self.discovery.catalog.preferred.get(identity.group_kind):
            self.watch(resource, identity.namespace, identity.name)
