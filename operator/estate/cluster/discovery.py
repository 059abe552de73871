"""Keeps a Catalog of what the cluster serves."""

import asyncio
from collections.abc import Callable

from estate.cluster.api import Api
from estate.cluster.errors import ApiError
from estate.cluster.shared_read import SharedRead
from estate.model.catalog import Catalog

AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class Discovery:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._shared_read = SharedRead(self._read)
        self.catalog = Catalog()  # replaced, never changed, and only when it differs
        self.version = ""
        self.listeners: list[Callable[[Catalog], None]] = []

    @property
    def idle_applies_write(self) -> bool:
        """On Kubernetes 1.30 an apply that changes nothing can move the resourceVersion, even with one applier."""
        return self.version.startswith("v1.30.")

    async def refresh(self, since: float | None = None) -> Catalog:
        await self._shared_read(since)
        return self.catalog

    async def _read(self) -> None:
        core, groups, version = await asyncio.gather(
            *(self._api.read(path, AGGREGATED, "discovery") for path in ("/api", "/apis")),
            self._api.read("/version", verb="discovery"),
        )
        if "items" not in core or "items" not in groups:
            raise ApiError(0, "the API server has no aggregated discovery; Kubernetes 1.30 or later is needed")
        self.version = version["gitVersion"]
        catalog = Catalog.from_discovery([*core["items"], *groups["items"]])
        if catalog != self.catalog:
            self.catalog = catalog
            for listener in self.listeners:
                listener(catalog)
