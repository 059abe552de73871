"""A watch can stall unnoticed. So before a delete, the members that have an owner are looked for on the server."""

import asyncio
import time
from collections.abc import Callable
from contextvars import Context
from typing import NamedTuple

from estate.cluster.api import Api, Selection
from estate.cluster.errors import ApiError
from estate.model.json import Json
from estate.model.observed import implied_owner
from estate.model.resource import Resource

LIST_SECONDS = 10.0
_SHARED_FOR = 2.0  # as long as a source's answer counts. One commit can make a thousand Estates ask.


class Look(NamedTuple):
    code: int  # 0 if no answer came
    uids: set[str]  # of all that still have the label, with an owner or not


class OwnedMembers:
    def __init__(self, api: Api, selector: str, found: Callable[[Json], object]) -> None:
        self._api = api
        self._selector = selector
        self._found = found
        self._lists: dict[tuple[Resource, str], tuple[float, asyncio.Task[Look]]] = {}

    async def look(self, resource: Resource, namespace: str, since: float) -> Look:
        """By a list that began no earlier than `since`."""
        now = time.monotonic()
        self._lists = {key: (at, task) for key, (at, task) in self._lists.items() if now < at + _SHARED_FOR}
        if (key := (resource, namespace)) not in self._lists or self._lists[key][0] < since:
            self._lists[key] = now, asyncio.create_task(self._list(*key), context=Context())
        return await asyncio.shield(self._lists[key][1])

    async def _list(self, resource: Resource, namespace: str) -> Look:
        pages = self._api.pages(resource, Selection(namespace, self._selector, metadata_only=True))
        uids: set[str] = set()
        try:
            while page := await asyncio.wait_for(anext(pages, None), LIST_SECONDS):
                for body in page["items"]:
                    uids.add(body["metadata"].get("uid", ""))
                    if body["metadata"].get("ownerReferences") or implied_owner(body):
                        self._found(body)
        except (ApiError, TimeoutError) as error:
            return Look(error.code if isinstance(error, ApiError) else 0, uids)
        return Look(200, uids)
