"""Wires the parts together, keeps the caches current, and says which events wake which Estates."""

import asyncio
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

import structlog

from estate.cluster.api import Api, Selection
from estate.cluster.discovery import Discovery
from estate.cluster.errors import ApiError
from estate.cluster.members import Members
from estate.cluster.open_files import most_watches
from estate.cluster.snapshots import SnapshotStore
from estate.cluster.triggers import Interest, Triggers
from estate.cluster.watch import Changed, Listed, follow
from estate.controllers.ducktype import DuckTypes
from estate.controllers.estate.controller import EstateController
from estate.controllers.estate.findings import PEERS_UNKNOWN
from estate.controllers.estate.handovers import Handovers
from estate.controllers.estate.services import Services
from estate.controllers.estate.status import Reporter
from estate.controllers.estate.store import Store
from estate.engine.cel import CelProcess
from estate.engine.directory import Directory
from estate.manager.settings import Settings
from estate.manager.workqueue import Queue
from estate.model.catalog import Catalog
from estate.model.estate import Estate
from estate.model.identity import EstateRef, Identity
from estate.model.json import Json
from estate.model.observed import Observed
from estate.model.resource import API_SERVICES, CRDS, DUCK_TYPES, ESTATES, EVENTS, Resource
from estate.model.spec import Spec
from estate.plan import repairs
from estate.plan.kind_change import KindChange
from estate.plan.peers import NEVER
from estate.plan.shards import Shard
from estate.render.renderer import Renderer
from estate.sources.fetcher import Fetcher
from estate.sources.polling import Pacer
from estate.sources.push import repository_of
from estate.telemetry.events import Events
from estate.telemetry.metrics import Metrics

_log = structlog.get_logger()
_DISCOVERY_LAG = (0.5, 3.0)  # seconds between the reads that follow a change of a CRD
_LONGEST_PASS = 1800.0


class Manager:
    def __init__(self, api: Api, settings: Settings, fetcher: Fetcher, renderer: Renderer, metrics: Metrics) -> None:
        served, watch_seconds = settings.namespaces, settings.watch_seconds
        self._api = api
        self._settings = settings
        self._metrics = metrics
        self.queue: Queue = Queue(self._work)
        self.estates: Directory = Directory(api, served, self._estate_changed)
        self._discovery, self._catalog = Discovery(api), Catalog()
        self._members = Members(
            api,
            served,
            self._member_changed,
            self._coverage_changed,
            watch_seconds,
            most_watches(),
            is_needed=lambda ref: self._store.needs_members(ref),
            on_list=lambda: self._store.members_arrived(),
        )
        self._triggers = Triggers(api, served, watch_seconds)
        self._snapshots = SnapshotStore(api, settings.operator_namespace, partial(self.queue.wake, urgent=False))
        self._estate_went = asyncio.Event()
        self.duck_types = DuckTypes(api, self._discovery, self._ducks_changed, manage=not (served or settings.shard))
        lease = f"{settings.operator_namespace}/{settings.lease_name}" if settings.leader_elect else None
        self._services = Services(
            api=api,
            discovery=self._discovery,
            members=self._members,
            triggers=self._triggers,
            directory=self.estates,
            snapshots=self._snapshots,
            ducks=self.duck_types,
            fetcher=fetcher,
            renderer=renderer,
            pacer=Pacer(),
            cel=CelProcess(),
            queue=self.queue,
            operator_namespace=settings.operator_namespace,
            namespaces=served,
            shard=Shard(settings.shard, lease),
        )
        self._events = Events(self._send_event)
        reporter = Reporter(self.estates, self._events, metrics)
        self._store: Store = Store(self._services, reporter)
        self._controller = EstateController(self._services, self._store, reporter, metrics)
        self._handovers = Handovers(self._services, self._store, reporter, metrics, settings.lease_seconds)
        self._discovery.listeners.append(self._catalog_changed)
        self._kinds_changed = asyncio.Event()
        self._last_contact, self._in_contact, self._knew_all = time.monotonic(), False, True
        self.synced = asyncio.Event()

    async def watch(self) -> None:
        """Keeps the caches current, also while standing by. Never returns."""
        self._triggers.listener(self._kinds_changed.set).keep({Interest(CRDS), Interest(API_SERVICES)})
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._follow_kinds())
                tasks.create_task(self._snapshots.watch(self._settings.watch_seconds))
                if self._settings.namespaces:  # other processes' Estates ask and answer through their status
                    tasks.create_task(self.follow(ESTATES, self.estates.seen))
                while True:
                    await self._resync()
                    await asyncio.sleep(self._settings.watch_seconds / 2 if self._in_contact else 1)
        finally:
            self._members.close()
            self._triggers.close()

    async def lead(self) -> None:
        """Runs passes. Never returns."""
        await self.synced.wait()
        while not await self._resync():  # the last status, or a new label, may not have reached us
            await asyncio.sleep(1)
        self._store.start()
        self._metrics.leader.set(1)
        self.queue.start()
        try:
            await asyncio.gather(
                self._events.run(), self.duck_types.run(), self._collect_snapshots(), self._handovers.run()
            )
        finally:
            await self.queue.stop()
            await self._store.finish_deliveries()
            for state in self._store:
                state.close()
            await self._services.cel.close()

    async def follow(self, resource: Resource, seen: Callable[[Json, bool], None]) -> None:
        """For what Kopf does not watch. Never returns."""
        async for event in follow(self._api, resource, Selection(), seconds=self._settings.watch_seconds):
            if isinstance(event, Changed):
                seen(event.body, event.deleted)
            for body in event.items if isinstance(event, Listed) else ():
                seen(body, False)

    def pushed(self, repositories: set[str]) -> dict[EstateRef, bool]:
        """The Estates of these repositories, and whether this process serves each, and so polls it."""
        now, found = time.monotonic(), {}
        for ref, estate in self.estates.estates.items():
            ours = self._services.reaches(ref)
            if ours and isinstance(estate.spec, Spec) and repository_of(estate.spec.source) in repositories:
                found[ref] = (state := self._store.get(ref)) is not None
                if state:
                    state.source.loader.poll(now)
        return found

    def liveness_problem(self) -> str | None:
        if (silence := time.monotonic() - self._last_contact) > 2.5 * self._settings.watch_seconds:
            return f"no answer from the API server for {silence:.0f}s"
        return "a pass has not ended in half an hour" if self.queue.longest_pass() > _LONGEST_PASS else None

    def readiness_problem(self) -> str | None:
        if not self.synced.is_set():
            return "the watches have not synced"
        return None if self._in_contact else "the API server does not answer"

    async def _work(self, ref: EstateRef, only: Collection[Identity] | None) -> None:
        if (state := self._store.get(ref)) is None:
            return await self._handovers.work(ref)
        if state.estate.deleting:
            await self._members.watching()  # or it would warn of every kind that is not watched yet
        return await self._controller.work(ref, only)

    async def _resync(self) -> bool:
        """Kopf says neither when its first list is complete, nor what was deleted while its watch was down."""
        try:
            catalog = await self._discovery.refresh()
            await self.estates.refresh()
            if not self.synced.is_set() and DUCK_TYPES.group_kind in catalog.preferred:
                for body in await self._api.list(DUCK_TYPES, Selection()):
                    self.duck_types.seen(body, False)
        except ApiError as error:
            _log.warning("cannot list the cluster's kinds and Estates", cause=error.message)
            self._in_contact = False
            return False
        if ESTATES.group_kind not in catalog.preferred:
            _log.error("the Estate CRD is not installed; run: estate install")
        if self._knew_all != self.estates.complete:
            self._knew_all = self.estates.complete
            self._wake_all()
            if not self._knew_all:
                _log.warning(PEERS_UNKNOWN, reason="PeersUnknown")
        self._in_contact, self._last_contact = True, time.monotonic()
        self._store.forget_unused_streams()
        if not self.synced.is_set():
            self._members.cover(self._catalog, starting=True)  # only now is it known whose members to keep
            await self._members.settled()
            self.synced.set()
        return True

    async def _follow_kinds(self) -> None:
        """A CRD reaches discovery a little after its own last change, so each change is followed by a few reads."""
        pauses: list[float] = []
        while True:
            with suppress(TimeoutError):
                # Not wait_for, which in Python 3.11 loses a cancellation that comes together with the event.
                async with asyncio.timeout(pauses.pop(0) if pauses else None):
                    await self._kinds_changed.wait()
            if self._kinds_changed.is_set():
                await asyncio.sleep(0.05)  # they come in bursts
                self._kinds_changed.clear()
                pauses = list(_DISCOVERY_LAG)
            with suppress(ApiError):
                await self._discovery.refresh()
            self.duck_types.crds_changed()

    async def _collect_snapshots(self) -> None:
        """An owner reference cannot cross namespaces, so the garbage collector would not remove them."""
        while True:
            self._estate_went.clear()
            await self._snapshots.collect([estate.uid for estate in self.estates.estates.values()])
            with suppress(TimeoutError):
                async with asyncio.timeout(self._settings.watch_seconds / 2):
                    await self._estate_went.wait()

    def _estate_changed(self, old: Estate | None, new: Estate | None) -> None:
        self._store.changed(old, new)
        if new is None:
            self._estate_went.set()

    def _member_changed(self, old: Observed | None, new: Observed | None) -> None:
        for state in filter(None, map(self._store.get, {ref for each in (old, new) if each for ref in each.estates})):
            state.member_changed(old, new)
            ref = state.estate.ref
            after = repairs.patience(old, new, ref, len(self._members.of(ref)))
            if repairs.concerns_it_alone(old, new) and (member := old or new):
                self.queue.wake_for(ref, member.identity, after)
            else:
                self.queue.wake(ref, after)

    def _catalog_changed(self, catalog: Catalog) -> None:
        change, self._catalog = KindChange.between(self._catalog, catalog), catalog
        if self.estates.listed_at > NEVER:
            self._members.cover(catalog, starting=not self.synced.is_set())
        self._wake_concerned(change)

    def _coverage_changed(self, resource: Resource) -> None:
        self._wake_concerned(KindChange(unswept=(resource,)))

    def _wake_concerned(self, change: KindChange) -> None:
        for state in self._store:
            if state.is_concerned_by(change):
                self.queue.wake(state.estate.ref, urgent=False)

    def _ducks_changed(self) -> None:
        for state in self._store:
            if isinstance(state.estate.spec, Spec) and state.estate.spec.for_each:
                self.queue.wake(state.estate.ref)

    def _wake_all(self) -> None:
        for state in self._store:
            self.queue.wake(state.estate.ref, urgent=False)

    async def _send_event(self, namespace: str, event: Json) -> None:
        try:
            await self._api.create(EVENTS, namespace, event)
        except ApiError as error:  # a namespace that is being deleted takes none
            _log.debug("an Event was lost", cause=error.message)
