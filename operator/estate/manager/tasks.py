"""Tasks that make no sense without each other."""

import asyncio
from collections.abc import Collection
from typing import Any


async def until_one_ends(tasks: "Collection[asyncio.Task[Any]]") -> None:
    """Then stops the others, and raises what that one raised."""
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        if not task.cancelled():
            task.result()
