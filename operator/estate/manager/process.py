"""The operator's life: start, stand by, lead, stop."""

import asyncio
import gc
import secrets
import signal
import socket
from contextlib import AsyncExitStack, suppress

import structlog
from aiohttp import web

from estate.cluster import open_files
from estate.cluster.api import Api
from estate.cluster.connection import Connection
from estate.cluster.credentials import Credentials, CredentialsError
from estate.cluster.errors import ApiError
from estate.cluster.watch_session import watch_session
from estate.manager import server
from estate.manager.leader_election import LeaderElection
from estate.manager.manager import Manager
from estate.manager.settings import CannotGoOn, Settings
from estate.model.resource import DUCK_TYPES, ESTATES
from estate.render.renderer import Renderer
from estate.sources import memory
from estate.sources.capacity import Capacity
from estate.sources.fetcher import Fetcher
from estate.tasks import stop_tasks, until_one_ends
from estate.telemetry import logs
from estate.telemetry.metrics import Metrics

_log = structlog.get_logger()
_TRIES_FOR_THE_SECOND_CRD = 4


class Process:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._stack = AsyncExitStack()
        self.failure: str | None = None  # why it stopped by itself

    async def start(self, *, watches_everywhere: bool) -> None:
        """`watches_everywhere` is about Kopf's watch. Raises CannotGoOn."""
        logs.configure(self._settings.log_format, self._settings.log_level)
        open_files.raise_limit()
        memory.tune_allocator()
        try:
            api = await self._start_parts()
            await self.manager.synced.wait()
            if not watches_everywhere and not self._settings.namespaces:
                raise CannotGoOn("Kopf watches only some namespaces. Name the same ones in ESTATE_NAMESPACE")
            if watches_everywhere and not self.manager.estates.complete:
                raise CannotGoOn("Estates may not be listed everywhere. Give `kopf run` each namespace with -n")
            if not await _until_served(api):
                late = self.manager.follow(DUCK_TYPES, self.manager.duck_types.seen)
                self._stack.push_async_callback(stop_tasks, asyncio.create_task(late))
        except BaseException:  # after a failed start, Kopf runs no cleanup handler
            await self.stop()
            raise

    async def stop(self) -> None:
        await self._stack.aclose()
        _log.info("stopped")

    async def _start_parts(self) -> Api:
        try:
            credentials = Credentials(self._settings.kubeconfig, self._settings.context)
        except CredentialsError as error:
            raise CannotGoOn(str(error)) from error
        settings, metrics, enter = self._settings.placed(credentials), Metrics(), self._stack.enter_async_context
        gc.freeze()  # so that no collection walks through the imported code again
        gc.set_threshold(10_000)  # most of a pass's objects have gone by then, so few grow old
        loop = asyncio.get_running_loop()
        metrics.tasks.set_function(lambda: len(asyncio.all_tasks(loop)))
        self.server, self.session = credentials.server, await enter(watch_session(credentials))
        # The Lease has a connection of its own, so that a renewal never queues behind applies.
        ungated = Api(await enter(Connection(credentials, observe=metrics.request)))
        lease = _election(ungated, settings) if settings.leader_elect else None
        may_write = lease.held if lease else lambda: True
        api = Api(await enter(Connection(credentials, observe=metrics.request, may_write=may_write)))
        fetcher = await enter(
            Fetcher(settings.cache_dir, settings.allowed_sources, capacity=Capacity(settings.memory_limit))
        )
        self.manager = Manager(api, settings, fetcher, await enter(Renderer(fetcher)), metrics)
        application = server.application(self.manager, metrics, settings, ungated)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, settings.host or None, settings.port).start()
        except OSError as error:
            raise CannotGoOn(f"cannot listen: {error.strerror}. Choose another address with --listen") from error
        shard = {"shard": settings.shard} if settings.shard else {}
        _log.info("started", server=credentials.server, listen=f"{settings.host}:{settings.port}", **shard)
        self._stack.push_async_callback(stop_tasks, asyncio.create_task(self._run(lease)))
        return api

    async def _run(self, lease: LeaderElection | None) -> None:
        parts = (self.manager.watch(), _lead(self.manager, lease), _return_memory())
        try:
            await until_one_ends([asyncio.create_task(part) for part in parts])
            self.failure = "the lease could not be renewed, so another replica takes over"
        except Exception as error:
            _log.exception("the operator cannot go on")
            self.failure = f"the operator failed with {type(error).__name__}"
        signal.raise_signal(signal.SIGTERM)  # the one way to stop `kopf run` from inside


async def _lead(manager: Manager, lease: LeaderElection | None) -> None:
    """Returns only when the Lease is lost."""
    if lease is None:
        return await manager.lead()
    await manager.synced.wait()  # the Lease goes to a process that can use it at once
    await lease.acquire()
    try:
        return await until_one_ends([asyncio.create_task(lease.keep()), asyncio.create_task(manager.lead())])
    finally:
        await lease.release()


async def _until_served(api: Api) -> bool:
    """Kopf reads this document once, after startup, and watches what it names. False if that lacks duck types."""
    tries_left = _TRIES_FOR_THE_SECOND_CRD
    while tries_left:
        with suppress(ApiError):
            document = await api.read(f"/apis/{ESTATES.api_version}", verb="discovery")
            served = {each["name"] for each in document["resources"]}
            if served >= {ESTATES.plural, DUCK_TYPES.plural}:
                return True
            tries_left -= ESTATES.plural in served
        await asyncio.sleep(0.5)
    _log.error("the ClusterDuckType CRD is not installed; run: estate install")
    return False


async def _return_memory() -> None:
    while True:
        await asyncio.sleep(30)
        memory.give_back()


def _election(api: Api, settings: Settings) -> LeaderElection:
    identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
    return LeaderElection(api, settings.operator_namespace, settings.lease_name, identity, settings.lease_seconds)
