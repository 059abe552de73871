"""Lists the Estates, to mend what a watch has missed.

Kopf says neither when its first list is complete, nor what was deleted while its watch was down.
"""

from collections.abc import Callable

import structlog

from estate.cluster.api import Selection
from estate.controllers.estate.services import Services
from estate.model.identity import EstateRef
from estate.model.json import Json
from estate.model.resource import ESTATES

_log = structlog.get_logger()


async def relist(world: Services, seen: Callable[[Json], None], gone: Callable[[EstateRef, str], None]) -> None:
    unlisted = {ref: tracked.estate for ref, tracked in world.registry.tracked.items()}
    whole = not unlisted
    places = list(world.namespaces or [""])
    if ESTATES.group_kind not in world.discovery.catalog.preferred:
        _log.error("the Estate CRD is not installed; run: estate install")
        places = []
    for namespace in places:
        async for page in world.api.pages(ESTATES, Selection(namespace, metadata_only=not whole)):
            for item in page["items"]:
                ref = EstateRef(item["metadata"]["namespace"], item["metadata"]["name"])
                unlisted.pop(ref, None)
                if world.registry.is_news(item["metadata"]) and (
                    body := item if whole else await world.api.get(ESTATES, *ref)
                ):
                    seen(body)
    for ref, estate in unlisted.items():
        gone(ref, estate.uid)
