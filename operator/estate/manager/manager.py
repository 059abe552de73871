"""Wires the parts together, and says which events wake which Estates."""

import asyncio
import time
from contextlib import suppress
from datetime import datetime
from functools import partial

import structlog

from estate.cluster.api import Api, Selection
from estate.cluster.discovery import Discovery
from estate.cluster.errors import ApiError
from estate.cluster.members import Members
from estate.cluster.shared_read import SharedRead
from estate.cluster.triggers import Interest, Listener, Triggers
from estate.controllers.ducktype import DuckTypes
from estate.controllers.estate.applied import Memory
from estate.controllers.estate.controller import EstateController
from estate.controllers.estate.loader import Loaded, Loader, load
from estate.controllers.estate.services import Services
from estate.controllers.estate.state import Registry, Tracked
from estate.controllers.estate.status import Reporter
from estate.engine.health import HealthTracker
from estate.engine.inputs import AccountInputs
from estate.manager.relist import relist
from estate.manager.settings import Settings
from estate.manager.workqueue import Queue
from estate.model.catalog import Catalog
from estate.model.content import Rendering
from estate.model.estate import Estate
from estate.model.identity import EstateRef
from estate.model.json import Json
from estate.model.observed import Observed
from estate.model.resource import API_SERVICES, CRDS, DUCK_TYPES, EVENTS
from estate.model.spec import Spec
from estate.plan import status
from estate.plan.policy import fingerprint
from estate.render.renderer import Renderer, Target
from estate.sources.fetcher import Access, Fetcher
from estate.sources.push import repository_of
from estate.telemetry.events import Events
from estate.telemetry.metrics import Metrics

_log = structlog.get_logger()
PUSHED = "estate.dev/pushed"
_DISCOVERY_LAG = (0.5, 3.0)


class Manager:
    def __init__(self, api: Api, settings: Settings, fetcher: Fetcher, renderer: Renderer, metrics: Metrics) -> None:
        self._settings = settings
        self._fetcher = fetcher
        self._renderer = renderer
        self._metrics = metrics
        self._triggers = Triggers(api, settings.namespaces, settings.watch_seconds)
        self._kinds_changed = asyncio.Event()
        self._announced: dict[str, str] = {}
        self.queue: Queue = Queue(lambda ref: self._scheduler.work(ref))
        discovery = Discovery(api)
        members = Members(api, settings.namespaces, self._member_changed, self._wake_all, settings.watch_seconds)
        ducks = DuckTypes(api, discovery, self._ducks_changed, manage=not settings.namespaces)
        registry = Registry(
            api, self.queue.wake, SharedRead(lambda: relist(self.world, self.estate_seen, self.estate_gone))
        )
        self.world = Services(
            api, discovery, members, registry, ducks, settings.operator_namespace, settings.namespaces
        )
        self._events = Events(self._send_event)
        reporter = Reporter(api, self._events, metrics, self.estate_seen)
        self._scheduler = EstateController(
            self.world, reporter, self.queue, metrics, self.estate_seen, self.estate_gone
        )
        discovery.listeners.append(self._catalog_changed)
        loop = asyncio.get_running_loop()
        metrics.tasks.set_function(lambda: len(asyncio.all_tasks(loop)))
        self.synced = asyncio.Event()
        self.last_contact = time.monotonic()
        self.in_contact = False

    async def watch(self) -> None:
        """Keeps the caches current, also while standing by. Never returns."""
        self._triggers.listener(self._kinds_changed.set).keep({Interest(CRDS), Interest(API_SERVICES)})
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._follow_kinds())
                while True:
                    await self._look_around()
                    await asyncio.sleep(self._settings.watch_seconds / 2 if self.in_contact else 1)
        finally:
            self.world.members.close()
            self._triggers.close()

    async def lead(self) -> None:
        """Runs passes. Never returns."""
        await self.synced.wait()
        await self._look_around()  # the last leader's final words may not have reached us
        for tracked in self.world.registry.tracked.values():
            self._recall(tracked)
        self._metrics.leader.set(1)
        self.queue.start()
        try:
            await asyncio.gather(self._events.run(), self.world.ducks.run())
        finally:
            await self.queue.stop()
            for tracked in self.world.registry.tracked.values():
                tracked.loader.stop()

    def estate_seen(self, body: Json) -> None:
        registry, metadata = self.world.registry, body["metadata"]
        ref = EstateRef(metadata["namespace"], metadata["name"])
        tracked = registry.tracked.get(ref)
        if not registry.is_news(metadata):
            return
        if tracked is None or tracked.estate.uid != metadata["uid"]:
            self._track(Estate.of(body))
            return
        old, new = tracked.estate, Estate.of(body, tracked.estate)
        tracked.update(new)
        if new.annotations.get(PUSHED) != old.annotations.get(PUSHED):
            tracked.loader.poll(time.monotonic())
        expected = (status.as_json(each) for each in (old.status, tracked.writing) if each)
        meddled = status.as_json(new.status) not in expected or (old.finalizers and new.finalizers != old.finalizers)
        if meddled or (new.generation, new.deleting, new.annotations) != (
            old.generation,
            old.deleting,
            old.annotations,
        ):
            self.queue.wake(ref, urgent=self.queue.started or new.generation != new.status.observed_generation)
        if (new.generation, new.ready) != (old.generation, old.ready):
            registry.changed(ref)

    def estate_gone(self, ref: EstateRef, uid: str) -> None:
        registry = self.world.registry
        if (tracked := registry.tracked.get(ref)) and tracked.estate.uid == uid:
            del registry.tracked[ref]
            tracked.close()
            registry.listen(ref, ())
            registry.changed(ref, came_or_went=True)
            self.queue.clear_timer(ref)
            self._metrics.forget(ref)

    def pushed(self, repositories: set[str]) -> list[Tracked]:
        """Polls the Estates of these repositories, and returns them."""
        now, everyone = time.monotonic(), self.world.registry.tracked.values()
        found = [
            t
            for t in everyone
            if isinstance(spec := t.estate.spec, Spec) and repository_of(spec.source) in repositories
        ]
        for tracked in found:
            tracked.loader.poll(now)
        return found

    async def _look_around(self) -> None:
        world = self.world
        try:
            catalog = await world.discovery.refresh()
            await world.registry.refresh()
            if not self.synced.is_set() and DUCK_TYPES.group_kind in catalog.preferred:
                for body in await world.api.list(DUCK_TYPES, Selection()):
                    world.ducks.seen(body, False)
        except ApiError as error:
            _log.warning("cannot list the cluster's kinds and Estates", cause=error.message)
            self.in_contact = False
            return
        self.in_contact, self.last_contact = True, time.monotonic()
        in_use = {tracked.repository for tracked in world.registry.tracked.values()}
        self._announced = {key: revision for key, revision in self._announced.items() if key in in_use}
        if not self.synced.is_set():
            await world.members.settled()
            self.synced.set()

    async def _follow_kinds(self) -> None:
        """A CRD reaches discovery a little after its own last change, so each change is followed by a few looks."""
        pauses: list[float] = []
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._kinds_changed.wait(), pauses.pop(0) if pauses else None)
            if self._kinds_changed.is_set():
                await asyncio.sleep(0.05)  # they come in bursts
                self._kinds_changed.clear()
                pauses = list(_DISCOVERY_LAG)
            with suppress(ApiError):
                await self.world.discovery.refresh()
            self.world.ducks.crds_changed()

    def _track(self, estate: Estate) -> None:
        ref, registry = estate.ref, self.world.registry
        if replaced := registry.tracked.get(ref):
            self.estate_gone(ref, replaced.estate.uid)
        loader = Loader(
            partial(self._load, ref), partial(self._inputs, ref), self._triggers.listener, partial(self._loaded, ref)
        )

        def account_changed() -> None:
            tracked.known_account = None
            self.queue.wake(ref, urgent=False)

        listener = self._triggers.listener(lambda: self.queue.wake(ref, 0.05))
        tracked = registry.tracked[ref] = Tracked(estate, loader, listener, self._triggers.listener(account_changed))
        self._recall(tracked)
        registry.changed(ref, came_or_went=True)
        self.queue.wake(ref, urgent=estate.deleting or estate.generation != estate.status.observed_generation)

    def _recall(self, tracked: Tracked) -> None:
        """What status has kept for the next process."""
        kept = tracked.estate.status
        unwell = (c.last_transition_time for c in kept.conditions if (c.type, c.reason) == ("Healthy", "Failed"))
        vitals = HealthTracker(next((datetime.fromisoformat(since).timestamp() for since in unwell), None))
        tracked.memory = Memory(kept.prune_limit, kept.last_handled_approval, vitals=vitals)
        tracked.handled_reconcile = kept.last_handled_reconcile
        tracked.spec_seen_at = time.monotonic()

    def _inputs(self, ref: EstateRef, spec: Spec, listener: Listener) -> AccountInputs:
        return AccountInputs(self.world.account(ref, spec), ref.namespace, self.world.discovery, listener.add)

    async def _load(
        self, ref: EstateRef, spec: Spec, inputs: AccountInputs, since: float, last: Rendering | None
    ) -> Loaded:
        access = Access(inputs, ref.namespace == self._settings.operator_namespace, since)
        target = Target(ref, self.world.discovery.version, self.world.discovery.catalog)
        return await load(self._fetcher, self._renderer, spec, target, access, last)

    def _loaded(self, ref: EstateRef, loaded: Loaded, since: float) -> None:
        if (tracked := self.world.registry.tracked.get(ref)) is None:
            return
        estate, key = tracked.estate, tracked.repository
        catching_up = (loaded.revision, estate.generation) == (
            estate.status.revision,
            estate.status.observed_generation,
        )
        self.queue.wake(ref, urgent=not (catching_up and tracked.offered is None))
        self.world.registry.changed(ref)
        if key and loaded.revision and self._announced.setdefault(key, loaded.revision) != loaded.revision:
            self._announced[key] = loaded.revision  # so a commit reaches all its Estates at once, with one fetch
            for peer in self.world.registry.others(ref):
                if peer.repository == key:
                    peer.loader.poll(since)

    def _member_changed(self, old: Observed | None, new: Observed | None) -> None:
        for ref in {ref for state in (old, new) if state for ref in state.estates} & self.world.registry.tracked.keys():
            if old and new and new.stands_as(old) and fingerprint(old, ref) == fingerprint(new, ref):
                # Mostly status. A large Estate takes these in batches, because each pass looks at all its members.
                self.queue.wake(ref, 0.02 + len(self.world.members.of(ref)) / 10_000)
            else:
                self.queue.wake(ref, urgent=self.synced.is_set())

    def _catalog_changed(self, catalog: Catalog) -> None:
        self.world.members.cover(catalog)
        self._wake_all()

    def _ducks_changed(self) -> None:
        for ref, tracked in self.world.registry.tracked.items():
            if isinstance(tracked.estate.spec, Spec) and tracked.estate.spec.for_each:
                self.queue.wake(ref)

    def _wake_all(self) -> None:
        for ref in self.world.registry.tracked:
            self.queue.wake(ref, urgent=False)

    async def _send_event(self, namespace: str, event: Json) -> None:
        try:
            await self.world.api.create(EVENTS, namespace, event)
        except ApiError as error:  # a namespace that is being deleted takes none
            _log.debug("an Event was lost", cause=error.message)
