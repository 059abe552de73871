"""Every Estate in the cluster, whichever process serves it."""

import time
from collections.abc import Callable, Collection, Sequence

from estate.cluster.api import Api, Selection
from estate.cluster.errors import ApiError, UnlessForbidden
from estate.cluster.shared_read import SharedRead
from estate.model.estate import Estate
from estate.model.identity import EstateRef, Identity
from estate.model.json import Json
from estate.model.observed import version_number
from estate.model.resource import ESTATES
from estate.plan.access import data_of
from estate.plan.peers import NEVER, would_join
from estate.plan.unmarked import Unmarked, unmarked

_MOST_PLACES = 1000
_LATE_ANSWER_SECONDS = 35.0  # no longer, since a restore of etcd brings the same UID back


class Directory:
    """Watch events keep it current. A watch can lag or miss a delete, so `refresh` lists the Estates as well."""

    def __init__(
        self,
        api: Api,
        fallback: Collection[str] = (),
        on_change: Callable[[Estate | None, Estate | None], None] = lambda old, new: None,
    ) -> None:
        """`fallback` are the namespaces to list if the whole cluster may not be listed."""
        self.api = api
        self.estates: dict[EstateRef, Estate] = {}
        self.listed_at = NEVER
        self.complete = True
        self.readers: dict[Identity, set[EstateRef]] = {}  # of the variables, values and sources in the cluster
        self.unmarked: dict[EstateRef, Unmarked] = {}  # of those that have any
        self.changes = 0  # how often an Estate has come, gone or got another spec
        self.refresh = SharedRead(self._list)
        self._fallback = fallback
        self._on_change = on_change
        self._deleted: dict[str, float] = {}  # when, by UID
        self._joiners: dict[Identity, list[EstateRef]] = {}

    def seen(self, body: Json, deleted: bool = False) -> None:
        metadata = body["metadata"]
        ref = _ref(metadata)
        if deleted:
            while self._deleted and not self._has_just_gone(oldest := next(iter(self._deleted))):
                del self._deleted[oldest]
            self._deleted[metadata["uid"]] = time.monotonic()
            self.gone(ref, metadata["uid"])
        elif self._is_news(metadata) and not self._has_just_gone(metadata["uid"]):
            if (old := self.estates.get(ref)) and old.uid != metadata["uid"]:
                self.gone(ref, old.uid)
                old = None
            new = self.estates[ref] = Estate.of(body, old)
            if old is None or (old.generation, old.deleting) != (new.generation, new.deleting):
                self._reindex(old, new)
            self.unmarked.pop(ref, None)
            if new.status.rendered and any(found := unmarked(new.status.rendered)):
                self.unmarked[ref] = found
            self._on_change(old, new)

    def gone(self, ref: EstateRef, uid: str) -> None:
        if (old := self.estates.get(ref)) and old.uid == uid:
            del self.estates[ref]
            self.unmarked.pop(ref, None)
            self._reindex(old, None)
            self._on_change(old, None)

    def joiners(self, place: Identity) -> Sequence[EstateRef]:
        """The Estates that would join an object there. It is kept, since one commit can make every Estate ask."""
        if place not in self._joiners:
            self._joiners = self._joiners if len(self._joiners) < _MOST_PLACES else {}
            self._joiners[place] = [ref for ref, estate in self.estates.items() if would_join(estate, place)]
        return self._joiners[place]

    async def read_again(self, estate: Estate) -> None:
        if body := await self.api.get(ESTATES, *estate.ref):
            self.seen(body)
        else:
            self.gone(estate.ref, estate.uid)

    async def exists(self, ref: EstateRef) -> bool:
        """Only the server can say no."""
        with UnlessForbidden():
            return ref in self.estates or bool(await self.api.get(ESTATES, *ref, metadata_only=True))
        return True

    async def find(self, ref: EstateRef) -> Estate | None:
        """None also if it may not be read."""
        with UnlessForbidden():
            body = None if ref in self.estates else await self.api.get(ESTATES, *ref)
            return Estate.of(body) if body else self.estates.get(ref)
        return None

    def _reindex(self, old: Estate | None, new: Estate | None) -> None:
        self._joiners, self.changes = {}, self.changes + 1
        if old:
            for identity in set(data_of(old.ref, old.spec)):
                self.readers[identity].discard(old.ref)
                if not self.readers[identity]:
                    del self.readers[identity]
        if new:
            for identity in data_of(new.ref, new.spec):
                self.readers.setdefault(identity, set()).add(new.ref)

    def _has_just_gone(self, uid: str) -> bool:
        """The answer to a write can arrive after the watch has told of the delete."""
        return time.monotonic() < self._deleted.get(uid, NEVER) + _LATE_ANSWER_SECONDS

    def _is_news(self, metadata: Json) -> bool:
        known = self.estates.get(_ref(metadata))
        return known is None or version_number(metadata["resourceVersion"]) > version_number(known.version)

    async def _list(self) -> None:
        started, unlisted = time.monotonic(), dict(self.estates)
        try:
            await self._list_in("", unlisted)
            self.complete = True
        except ApiError as error:
            if error.code != 403 or not self._fallback:
                raise
            self.complete = False
            for namespace in self._fallback:
                await self._list_in(namespace, unlisted)
        for ref, estate in unlisted.items():
            self.gone(ref, estate.uid)
        self.listed_at = started

    async def _list_in(self, namespace: str, unlisted: dict[EstateRef, Estate]) -> None:
        whole = not self.estates
        try:
            async for page in self.api.pages(ESTATES, Selection(namespace, metadata_only=not whole)):
                for item in page["items"]:
                    unlisted.pop(ref := _ref(item["metadata"]), None)
                    if self._is_news(item["metadata"]) and (
                        body := item if whole else await self.api.get(ESTATES, *ref)
                    ):
                        self.seen(body)
        except ApiError as error:
            if error.code != 404:  # without the CRD there are none
                raise


def _ref(metadata: Json) -> EstateRef:
    return EstateRef(metadata["namespace"], metadata["name"])
