"""The lists in which dependents are looked for. A kind that could not be listed is noted, and never taken for empty."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress

from estate.cluster.api import Selection
from estate.cluster.errors import ApiError
from estate.cluster.owned_members import LIST_SECONDS
from estate.engine.client import MemberClient
from estate.model.observed import Observed
from estate.model.resource import CRDS, NAMESPACES, Resource

_FEW_PLACES = 4  # with more, one list of the whole cluster is cheaper


class Listings:
    """For one pass. A place is a namespace, or "" for everywhere."""

    def __init__(self, client: MemberClient, *, as_user: bool) -> None:
        self._client = client
        self._as_user = as_user
        self._listed: dict[tuple[Resource, str, str], list[Observed]] = {}
        self._failed: set[tuple[str, str]] = set()  # kinds and places

    def forget(self) -> None:
        """Failures stay until the next pass, so that a kind which fails on and off cannot keep this one going."""
        self._listed = {}

    def unlisted(self, place: str) -> list[str]:
        """For "", those that failed anywhere."""
        return sorted({kind for kind, where in self._failed if place in ("", where)})

    async def objects(self, resource: Resource, place: str, labels: str = "") -> list[Observed]:
        members, found = self._client.members, list[Observed]()

        async def list_in(served: Resource, namespace: str) -> None:
            async with asyncio.timeout(LIST_SECONDS):
                bodies = await members.api.list(served, Selection(namespace, labels, metadata_only=True))
            # The sweep keeps the members among them, for a time when their kind is not served.
            found.extend(map(members.record if labels else Observed.of, bodies))

        if (key := (resource, place, labels)) not in self._listed:
            await self._try(resource, place, list_in)
            self._listed[key] = found  # only now, or a caller beside us would read it as empty
        return self._listed[key]

    async def update_sweep(self, kinds: Collection[Resource], places: Collection[str], since: float) -> set[str]:
        """Tells it of the members there that have an owner. Returns the UIDs of all members, released or not."""
        owned, workers, uids, left = self._client.members.owned, self._client.workers, set[str](), set(kinds)

        async def list_in(served: Resource, namespace: str) -> None:
            uids.update(await owned.look(served, namespace, since))

        async def list_everywhere(kind: Resource) -> None:
            with suppress(ApiError):  # a list in one namespace may still succeed
                await list_in(kind, "")
                left.remove(kind)

        await workers.each(kinds if len(places) > _FEW_PLACES else (), list_everywhere)
        wanted = ((kind, at) for kind in left for at in places if kind.namespaced or not at)
        await workers.each(wanted, lambda where: self._try(*where, list_in))
        return uids

    async def is_out_of_sight(self, code: int, namespace: str) -> bool:
        """Only a user, or an operator outside its --namespace, is meant to be refused. Otherwise that is a fault."""
        members = self._client.members
        if code != 403 or self._as_user:
            return code == 403
        if namespace not in members.namespaces:
            return bool(members.namespaces)
        try:  # one that does not exist has no binding for the operator, and nothing to lose
            return await members.api.find(NAMESPACES, "", namespace) is None
        except ApiError:
            return False

    async def is_unserved(self, group: str) -> bool:
        """Whether it may store objects of a kind that is not in the catalog."""
        catalog = self._client.discovery.catalog
        if group in catalog.stale:
            return True
        served = {each.crd_name for each in catalog.preferred.values() if each.group == group}
        defined = {each.identity.name for each in await self.objects(CRDS, "")}
        return (CRDS.kind, "") in self._failed or any(name.partition(".")[2] == group for name in defined - served)

    async def _try(self, resource: Resource, place: str, list_in: Callable[[Resource, str], Awaitable[None]]) -> None:
        """An operator with --namespace that is refused everywhere tries its own namespaces."""
        left = [(resource, place)]
        while left:
            tried, namespace = left.pop()
            try:
                await list_in(tried, namespace)
            except (ApiError, TimeoutError) as error:
                code = error.code if isinstance(error, ApiError) else 0
                if await self.is_out_of_sight(code, namespace):
                    if tried.namespaced and not namespace:
                        left += ((tried, each) for each in self._client.members.namespaces)
                elif code != 404 or (served := await self._as_served_now(tried)) == tried:
                    self._failed.add((resource.kind, place))
                elif served:
                    left.append((served, namespace))

    async def _as_served_now(self, resource: Resource) -> Resource | None:
        """After a 404. The watch on CRDs may have stalled while the kind moved to another version."""
        return (await self._client.discovery.refresh()).preferred.get(resource.group_kind)
