"""A watch can stall unnoticed. So before a delete, the members that have an owner are looked for on the server."""

import asyncio
import time
from collections.abc import Callable
from contextvars import Context

from estate.cluster.api import Api, Selection
from estate.cluster.errors import ApiError
from estate.model.json import Json
from estate.model.observed import implied_owner
from estate.model.resource import Resource

LIST_SECONDS = 10.0
_SHARED_FOR = 2.0  # as long as a source's answer counts. One commit can make a thousand Estates ask.


class OwnedMembers:
    def __init__(self, api: Api, selector: str, found: Callable[[Json], object]) -> None:
        self._api = api
        self._selector = selector
        self._found = found
        self._lists: dict[tuple[Resource, str], tuple[float, asyncio.Task[set[str] | ApiError]]] = {}

    async def look(self, resource: Resource, namespace: str, since: float) -> set[str]:
        """The UIDs of all that have the label, by a list that began no earlier than `since`. Raises ApiError."""
        now = time.monotonic()
        while self._lists and self._lists[oldest := next(iter(self._lists))][0] < now - _SHARED_FOR:
            del self._lists[oldest]
        if (key := (resource, namespace)) not in self._lists or self._lists[key][0] < since:
            self._lists.pop(key, None)
            self._lists[key] = now, asyncio.create_task(self._list(*key), context=Context())
        if isinstance(found := await asyncio.shield(self._lists[key][1]), ApiError):
            raise found.with_traceback(None)
        return found

    async def _list(self, resource: Resource, namespace: str) -> set[str] | ApiError:
        """The error is returned, since nobody may be left to wait for it."""
        pages = self._api.pages(resource, Selection(namespace, self._selector, metadata_only=True))
        uids: set[str] = set()
        try:
            while page := await asyncio.wait_for(anext(pages, None), LIST_SECONDS):
                for body in page["items"]:
                    uids.add(body["metadata"].get("uid", ""))
                    if body["metadata"].get("ownerReferences") or implied_owner(body):
                        self._found(body)
        except ApiError as error:
            return error
        except TimeoutError:
            return ApiError(0, "the list took too long")
        return uids
