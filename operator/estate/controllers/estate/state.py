"""The Estates that this process serves, and who is waiting for whom."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator
from dataclasses import dataclass, field

from estate.cluster.api import Api
from estate.cluster.errors import ApiError
from estate.cluster.triggers import Listener
from estate.controllers.estate.applied import Memory
from estate.controllers.estate.loader import Loaded, Loader
from estate.engine.revision import Revision
from estate.model.estate import Estate
from estate.model.identity import EstateRef
from estate.model.json import Json
from estate.model.observed import version_number
from estate.model.problem import Problem
from estate.model.resource import ESTATES
from estate.model.source import Source
from estate.model.spec import Spec
from estate.model.status import Status


@dataclass
class Tracked:
    estate: Estate
    loader: Loader
    listener: Listener  # for objects that are not members
    account_listener: Listener
    memory: Memory = field(default_factory=Memory)
    handled_reconcile: str | None = None
    spec_seen_at: float = 0.0
    offered: Revision | None = None  # the latest that rendered, whether or not it was applied
    digested: Loaded | None = None  # the load that `offered` is up to date with
    judged: Spec | Problem | None = None  # the last spec that a pass came to a verdict on
    known_account: str | None = None  # it exists, until its trigger says otherwise
    writing: Status | None = None
    next_full_apply: float = 0.0
    failures: int = 0
    replans: int = 0
    deleting_since: float | None = None
    refused_since: float | None = None  # while it is being deleted
    keep_members: bool = False
    repository: str | None = None  # equal for Estates that move through the same revisions

    def __post_init__(self) -> None:
        self.update(self.estate, anew=True)

    def update(self, estate: Estate, *, anew: bool = False) -> None:
        if anew or estate.generation != self.estate.generation:
            self.spec_seen_at = time.monotonic()
            self.repository = _repository(estate.ref, estate.spec.source) if isinstance(estate.spec, Spec) else None
        # `kubectl delete --cascade=orphan`. The garbage collector soon removes this finalizer.
        self.keep_members |= estate.deleting and "orphan" in estate.finalizers
        self.estate = estate

    @property
    def about_to_render(self) -> bool:
        return self.judged is not self.estate.spec or self.loader.is_ahead_of(self.digested)

    def close(self) -> None:
        self.loader.stop()
        self.listener.keep(set())
        self.account_listener.keep(set())


def _repository(estate: EstateRef, source: Source) -> str | None:
    if source.inline is not None:
        return None
    ignored = {name: {"secret_ref"} for name in ("git", "oci", "http", "helm")}
    return ("" if source.remote else estate.namespace) + source.model_dump_json(exclude={"path": True, **ignored})


class Registry:
    def __init__(
        self,
        api: Api,
        wake: Callable[[EstateRef], None] = lambda _: None,
        refresh: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0),
    ) -> None:
        """`refresh` brings `tracked` up to date with the server."""
        self.refresh = refresh
        self.api = api
        self.tracked: dict[EstateRef, Tracked] = {}
        self._wake = wake
        self._waiting_for: dict[EstateRef, Collection[EstateRef]] = {}
        self._waiters: dict[EstateRef, set[EstateRef]] = defaultdict(set)

    def is_news(self, metadata: Json) -> bool:
        tracked = self.tracked.get(EstateRef(metadata["namespace"], metadata["name"]))
        return tracked is None or version_number(metadata["resourceVersion"]) > version_number(tracked.estate.version)

    def others(self, estate: EstateRef) -> Iterator[Tracked]:
        return (tracked for ref, tracked in list(self.tracked.items()) if ref != estate)

    async def exists(self, estate: EstateRef) -> bool:
        """Only the server can say no: another process may serve it, or our watch may be behind."""
        try:
            return estate in self.tracked or bool(await self.api.get(ESTATES, *estate, metadata_only=True))
        except ApiError as error:
            if error.code == 403:
                return True
            raise

    async def status_of(self, estate: EstateRef) -> Status:
        """Of an Estate that another process serves."""
        try:
            body = await self.api.get(ESTATES, *estate)
        except ApiError as error:
            if error.code != 403:
                raise
            body = None
        return Estate.of(body).status if body else Status()

    def listen(self, estate: EstateRef, others: Collection[EstateRef]) -> bool:
        """True if it did not yet listen to all of these."""
        before = self._waiting_for.pop(estate, ())
        for other in before:
            self._waiters[other].discard(estate)
            if not self._waiters[other]:
                del self._waiters[other]
        for other in others:
            self._waiting_for[estate] = others
            self._waiters[other].add(estate)
        return any(other not in before for other in others)

    def changed(self, estate: EstateRef, *, came_or_went: bool = False) -> None:
        for waiter in list(self._waiters.get(estate, ())):
            if came_or_went and waiter in self.tracked:
                self.tracked[waiter].memory.reopen_disputes()
            self._wake(waiter)
