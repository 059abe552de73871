"""Kopf watches the project's own resources and hands each event to the engine.

Only `on.event` is used: Kopf's other handlers keep state in annotations and add a finalizer of their own.
"""

import asyncio
from collections.abc import Callable
from typing import Any, cast

import aiohttp
import kopf
import structlog

from estate.cluster.credentials import Credentials
from estate.manager.manager import Manager
from estate.manager.settings import Settings
from estate.manager.tasks import until_one_ends
from estate.model.identity import EstateRef
from estate.model.json import Json
from estate.model.resource import DUCK_TYPES, ESTATES

_log = structlog.get_logger()


async def run_kopf(engine: Manager, credentials: Credentials, settings: Settings, started: Callable[[], None]) -> None:
    """Never returns. Kopf stops when a watch fails for good, and is then started again.

    `started` is called after each start, which replaces the process's signal handlers.
    """
    rescan = asyncio.Event()
    kinds = (ESTATES.group_kind, DUCK_TYPES.group_kind)
    served: list[bool] = []

    def catalog_changed(_: object) -> None:
        if served != [kind in engine.world.discovery.catalog.preferred for kind in kinds]:
            rescan.set()

    engine.world.discovery.listeners.append(catalog_changed)
    await engine.synced.wait()
    while True:
        rescan.clear()
        served = [kind in engine.world.discovery.catalog.preferred for kind in kinds]
        async with _session(credentials) as session:
            tasks = await kopf.spawn_tasks(
                registry=_registry(engine, credentials, session),
                settings=_settings(settings),
                standalone=True,  # Kopf's peering takes a minute to fail over; a Lease does that job
                clusterwide=not settings.namespaces,
                namespaces=settings.namespaces,
            )
            started()
            try:
                await until_one_ends([*tasks, asyncio.create_task(rescan.wait())])
            except Exception as error:
                _log.warning("the watch on Estates stopped, and is started again", cause=repr(error))
        if not rescan.is_set():
            await asyncio.sleep(1)


def _registry(engine: Manager, credentials: Credentials, session: aiohttp.ClientSession) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        return kopf.AiohttpSession(server=credentials.server, aiohttp_session=session)

    @kopf.on.event(ESTATES.group, ESTATES.version, ESTATES.plural, registry=registry)
    async def estate_event(event: kopf.RawEvent, **_: Any) -> None:
        body = cast(Json, event["object"])
        if event["type"] == "DELETED":
            engine.estate_gone(
                EstateRef(body["metadata"]["namespace"], body["metadata"]["name"]), body["metadata"]["uid"]
            )
        else:
            engine.estate_seen(body)

    @kopf.on.event(DUCK_TYPES.group, DUCK_TYPES.version, DUCK_TYPES.plural, registry=registry)
    async def duck_type_event(event: kopf.RawEvent, **_: Any) -> None:
        engine.world.ducks.seen(cast(Json, event["object"]), event["type"] == "DELETED")

    return registry


def _settings(ours: Settings) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.process.ultimate_exiting_timeout = None
    settings.posting.enabled = False
    settings.scanning.disabled = True  # it would hold every CRD whole; the engine says when ours come or go
    settings.networking.connect_timeout = 10
    settings.networking.request_timeout = 60
    settings.networking.error_backoffs = [1.0] * 30
    settings.watching.server_timeout = ours.watch_seconds
    settings.watching.client_timeout = ours.watch_seconds + 5
    settings.watching.reconnect_backoff = 0.5
    settings.queueing.idle_timeout = 1.0
    settings.queueing.exit_timeout = 0.2
    return settings


def _session(credentials: Credentials) -> aiohttp.ClientSession:
    """Kopf's own logins copy the token once and ignore exec plugins."""

    async def authenticate(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        request.server_hostname = credentials.server_name
        request.headers.update(await credentials.headers())
        response = await send(request)
        if response.status == 401:
            credentials.expire()
            response.close()
            raise aiohttp.ClientConnectionError("the API server refused our credentials")  # Kopf retries these
        return response

    connector = aiohttp.TCPConnector(limit=0, ssl=credentials.tls)
    return aiohttp.ClientSession(connector=connector, middlewares=[authenticate], proxy=credentials.proxy)
