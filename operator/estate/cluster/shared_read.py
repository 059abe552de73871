"""A read of the cluster that many may need at once."""

import asyncio
import time
from collections.abc import Awaitable, Callable


class SharedRead:
    def __init__(self, look: Callable[[], Awaitable[None]]) -> None:
        self._look = look
        self._lock = asyncio.Lock()
        self._started = 0.0

    async def __call__(self, since: float | None = None) -> None:
        """Returns after a look that began no earlier than `since`, or this call. Those that wait together share one."""
        called = time.monotonic() if since is None else since
        async with self._lock:
            if self._started < called:
                started = time.monotonic()
                await self._look()
                self._started = started
