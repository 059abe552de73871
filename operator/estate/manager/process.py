"""The operator's life: start, stand by, lead, stop."""

import asyncio
import ctypes
import gc
import secrets
import signal
import socket
from contextlib import AsyncExitStack

import structlog
from aiohttp import web

from estate.cluster.api import Api
from estate.cluster.connection import Connection
from estate.cluster.credentials import Credentials
from estate.handlers import run_kopf
from estate.manager import server
from estate.manager.leader_election import LeaderElection
from estate.manager.manager import Manager
from estate.manager.settings import Settings
from estate.manager.tasks import until_one_ends
from estate.model.json import digest
from estate.render.renderer import Renderer
from estate.sources.fetcher import Fetcher
from estate.telemetry.metrics import Metrics

_log = structlog.get_logger()


class CannotGoOn(Exception):
    pass


async def run(credentials: Credentials, settings: Settings) -> None:
    """Returns on SIGINT or SIGTERM. Raises CannotGoOn."""
    metrics, stopping = Metrics(), asyncio.Event()

    def catch_signals() -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)

    catch_signals()
    gc.freeze()  # so that no collection walks through the imported code again
    async with AsyncExitStack() as stack:
        # The lease has a connection of its own, so that a renewal never queues behind applies.
        ungated = Api(await stack.enter_async_context(Connection(credentials, observe=metrics.request)))
        lease = _lease(ungated, settings) if settings.leader_elect else None
        may_write = lease.held if lease else lambda: True
        api = Api(
            await stack.enter_async_context(Connection(credentials, observe=metrics.request, may_write=may_write))
        )
        fetcher = await stack.enter_async_context(Fetcher(settings.cache_dir, settings.allowed_sources))
        engine = Manager(api, settings, fetcher, await stack.enter_async_context(Renderer(fetcher)), metrics)
        runner = web.AppRunner(
            server.application(engine, metrics, settings, ungated), access_log=None, shutdown_timeout=1
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, settings.host, settings.port).start()
        except OSError as error:
            raise CannotGoOn(f"cannot listen: {error.strerror}. Choose another address with --listen") from error
        _log.info("started", server=credentials.server, listen=f"{settings.host}:{settings.port}")
        parts = (
            stopping.wait(),
            engine.watch(),
            run_kopf(engine, credentials, settings, catch_signals),
            _lead(engine, lease),
            _return_memory(),
        )
        await until_one_ends([asyncio.create_task(part) for part in parts])
    _log.info("stopped")


async def _lead(engine: Manager, lease: LeaderElection | None) -> None:
    if lease is None:
        await engine.lead()
        return
    await engine.synced.wait()  # the lease goes to a process that can use it at once
    await lease.acquire()
    try:
        await until_one_ends([asyncio.create_task(lease.keep()), asyncio.create_task(engine.lead())])
    finally:
        await lease.release()
    raise CannotGoOn("the lease could not be renewed, so another replica takes over")


async def _return_memory() -> None:
    """glibc keeps what a burst of work has freed, unless it is asked."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)
    while True:
        await asyncio.sleep(30)
        trim(0)


def _lease(api: Api, settings: Settings) -> LeaderElection:
    """Processes that serve different namespaces do not contend."""
    name = "estate-operator" + (f"-{digest(sorted(settings.namespaces))[-8:]}" if settings.namespaces else "")
    identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
    return LeaderElection(api, settings.operator_namespace, name, identity, settings.lease_seconds)
