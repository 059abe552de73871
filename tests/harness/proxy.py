"""A proxy on loopback in front of the real API server. It records every request, and injects faults.

with Proxy(plane) as proxy:
    fault = proxy.inject(500, lambda request: request.writes, after=True)
    ...
    assert fault.struck
"""

import asyncio
import base64
import json
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp
import uvloop
import yaml
from aiohttp import web
from yarl import URL

from estate.sandbox.processes import free_port
from tests.harness.waiting import eventually

DROP = "drop"  # the connection is closed without an answer
HANG = "hang"  # no answer comes for as long as the client waits
_FORWARDED = ("Accept", "Authorization", "Content-Type", "Impersonate-User", "User-Agent")
_PASSED_BACK = ("Content-Type", "Retry-After")
_REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    410: "Expired",
    429: "TooManyRequests",
    500: "InternalError",
    503: "ServiceUnavailable",
    504: "Timeout",
}


@dataclass(eq=False)
class Request:
    method: str
    path: str
    query: dict
    user: str | None  # whom it impersonates
    dry_run: bool
    at: float = field(default_factory=time.monotonic)
    status: int | None = None  # the real server's; None if it was never asked
    abandoned: bool = False  # the client stopped waiting
    stalled: bool = False  # this and the rest are for watches
    swallowed: int = 0
    expired: bool = False

    @property
    def watches(self):
        return self.query.get("watch") == "true"

    @property
    def writes(self):
        return self.method != "GET" and not self.dry_run and not self.path.endswith("accessreviews")

    @property
    def name(self):
        return self.path.rpartition("/")[2]


@dataclass(eq=False)
class Fault:
    effect: int | str | Callable
    matches: Callable
    after: bool
    skip: int
    times: float
    struck: list = field(default_factory=list)

    def takes(self, request):
        if len(self.struck) >= self.times or not self.matches(request):
            return False
        self.skip -= 1
        if self.skip < 0:
            self.struck.append(request)
        return self.skip < 0

    def lift(self):
        self.times = 0


class Proxy:
    """A context manager. It speaks plain HTTP to its clients."""

    def __init__(self, plane):
        self._server = plane.server
        authority = yaml.safe_load(plane.kubeconfig.read_text())["clusters"][0]["cluster"]["certificate-authority-data"]
        self._tls = ssl.create_default_context(cadata=base64.b64decode(authority).decode())
        self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self._requests = deque(maxlen=100_000)
        self._faults = []
        self._watches = {}  # each open one, and the event that ends it
        self._outdated = {}
        self._unhang = asyncio.Event()

    def __enter__(self):
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._call(self._open())
        return self

    def __exit__(self, *_):
        self._call(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def requests(self, since=0.0):
        """`since` is by time.monotonic()."""
        return [request for request in self._requests.copy() if request.at >= since]

    def inject(self, effect, matches=lambda request: True, *, after=False, skip=0, times=1):
        """`effect` is a status code, DROP, HANG, or a function to call before a DROP.

        With `after`, the real server acts on the request first. The first `skip` matches pass.
        """
        fault = Fault(effect, matches, after, skip, times)
        self._faults = [*(each for each in self._faults if len(each.struck) < each.times), fault]
        return fault

    def heal(self):
        self._faults = []

    def drop_hung(self):
        """Closes the connections that HANG has left waiting."""
        self._loop.call_soon_threadsafe(self._unhang.set)
        self._loop.call_soon_threadsafe(self._unhang.clear)

    def watches(self):
        return list(self._watches.copy())

    def stall_watches(self, matches=lambda request: True):
        """The open ones stay open and say no more, as behind a load balancer that has lost them. Returns them."""
        stalled = [watch for watch in self.watches() if matches(watch)]
        for watch in stalled:
            watch.stalled = True
        return stalled

    def stall_kinds(self):
        """The operator learns of no new kind by itself. It first ends the reads that follow the last change."""
        assert self.stall_watches(lambda request: request.name in ("customresourcedefinitions", "apiservices"))
        eventually(lambda: all(each.path != "/apis" for each in self.requests(time.monotonic() - 3.5)))

    def expire_watches(self, code=410, matches=lambda request: True):
        """Ends the open ones. An attempt to resume one gets an error event: by default, that its version is too old."""
        for watch, end in self._watches.copy().items():
            if matches(watch):
                self._outdated[_subject(watch)] = code
                self._loop.call_soon_threadsafe(end.set)

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _open(self):
        connector = aiohttp.TCPConnector(limit=0, ssl=self._tls)
        self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(total=None))
        server = web.Server(self._serve, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()

    async def _close(self):
        await self._runner.cleanup()
        await self._session.close()

    async def _serve(self, incoming):
        body = await incoming.content.read()
        dry_run = "dryRun" in incoming.query or (incoming.method == "DELETE" and b'"dryRun"' in body)
        request = Request(
            incoming.method, incoming.path, dict(incoming.query), incoming.headers.get("Impersonate-User"), dry_run
        )
        self._requests.append(request)
        if request.watches and _subject(request) in self._outdated:
            request.expired, code = True, self._outdated.pop(_subject(request))
            return web.json_response(text=json.dumps({"type": "ERROR", "object": _status(code)}) + "\n")
        fault = next((fault for fault in self._faults if fault.takes(request)), None)
        try:
            if fault is None or fault.after:
                async with self._forward(incoming, body) as answer:
                    request.status = answer.status
                    headers = {key: answer.headers[key] for key in _PASSED_BACK if key in answer.headers}
                    if request.watches and answer.status == 200 and fault is None:
                        return await self._relay(incoming, request, answer, headers)
                    payload = b"" if request.watches and fault else await answer.read()
                if fault is None:
                    return web.Response(status=answer.status, body=payload, headers=headers)
            return await self._strike(fault.effect, incoming)
        except (aiohttp.ClientError, OSError):  # the real server is down
            return await self._strike(DROP, incoming)
        except asyncio.CancelledError:
            request.abandoned = True
            raise

    def _forward(self, incoming, body):
        url = URL(self._server + incoming.raw_path, encoded=True)
        headers = {key: incoming.headers[key] for key in _FORWARDED if key in incoming.headers}
        return self._session.request(incoming.method, url, data=body or None, headers=headers)

    async def _relay(self, incoming, watch, answer, headers):
        outgoing = web.StreamResponse(headers=headers)
        await outgoing.prepare(incoming)

        async def copy():
            partial = b""
            with suppress(aiohttp.ClientError, OSError):
                async for chunk in answer.content.iter_any():
                    events, newline, partial = (partial + chunk).rpartition(b"\n")
                    if watch.stalled:
                        watch.swallowed += len(events)
                    elif events:
                        await outgoing.write(events + newline)
            if not watch.stalled:
                end.set()

        end = self._watches[watch] = asyncio.Event()
        copying = asyncio.create_task(copy())
        try:
            await end.wait()
        finally:
            copying.cancel()
            del self._watches[watch]
        return outgoing

    async def _strike(self, effect, incoming):
        if isinstance(effect, int):
            headers = {"Retry-After": "1"} if effect == 429 else {}
            return web.json_response(_status(effect), status=effect, headers=headers)
        if effect == HANG:
            await self._unhang.wait()
        if callable(effect):
            effect()
        if incoming.transport:
            incoming.transport.abort()
        return web.Response()


def _subject(watch):
    return watch.path, watch.query.get("labelSelector"), watch.query.get("fieldSelector")


def _status(code):
    return {"kind": "Status", "status": "Failure", "code": code, "reason": _REASONS[code], "message": "injected fault"}
