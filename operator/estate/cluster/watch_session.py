"""A session for Kopf's watches. Kopf exits on some errors, so this turns them into ones that it retries."""

import asyncio
import re
from collections.abc import AsyncIterator
from typing import Any, cast

import aiohttp

from estate.cluster.credentials import Credentials

_ERROR_EVENT = re.compile(rb'\{\s*"type":\s*"ERROR"')
_EXPIRED = b'{"type": "ERROR", "object": {"code": 410}}\n'
_WHILE_NOT_SERVED = 2.0


def watch_session(credentials: Credentials) -> aiohttp.ClientSession:
    async def send(request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        request.server_hostname = credentials.server_name
        request.headers.update(await credentials.headers())
        response = await handler(request)
        if response.status == 401:
            credentials.expire()
            response.close()
            raise aiohttp.ClientConnectionError("the API server refused our credentials")
        if response.status == 404:
            response.close()
            await asyncio.sleep(_WHILE_NOT_SERVED)
            raise aiohttp.ClientConnectionError("the API server does not serve this kind; run: estate install")
        if response.status == 200 and "watch" in request.url.query:
            response.content = cast(aiohttp.StreamReader, _WatchStream(response.content))
        return response

    connector = aiohttp.TCPConnector(limit=0, ssl=credentials.tls)
    return aiohttp.ClientSession(connector=connector, middlewares=[send], proxy=credentials.proxy)


class _WatchStream:
    """Any error event becomes "expired", after which Kopf lists again."""

    def __init__(self, content: aiohttp.StreamReader) -> None:
        self._content = content

    def __getattr__(self, name: str) -> Any:
        return getattr(self._content, name)

    async def iter_chunked(self, size: int) -> AsyncIterator[bytes]:
        partial = b""
        async for chunk in self._content.iter_chunked(size):
            *lines, partial = (partial + chunk).split(b"\n")
            for line in lines:
                yield _EXPIRED if _ERROR_EVENT.match(line) else line + b"\n"
