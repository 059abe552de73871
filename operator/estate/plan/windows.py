"""`spec.windows`: when a new revision may start. Times are seconds since the epoch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from estate.model.schema import seconds
from estate.model.spec import Window

_MOST_STEPS = 200  # windows that overlap may never leave a gap


@dataclass(frozen=True, slots=True)
class Freeze:
    cause: str
    until: float  # when to look again
    ends: str | None  # the same for people; None if no end was found


def faults(windows: Sequence[Window]) -> list[str]:
    found = ((number, _fault(window)) for number, window in enumerate(windows))
    return [f"spec.windows[{number}].{fault}" for number, fault in found if fault]


def freeze(windows: Sequence[Window], now: float) -> Freeze | None:
    """For windows without faults. Deny wins; if there is any Allow, one of those must be open."""
    if (first := _closed(windows, now)) is None:
        return None
    cause, moment, zone = first
    for _ in range(_MOST_STEPS):
        if moment == math.inf:
            break
        if (later := _closed(windows, moment)) is None:
            return Freeze(cause, moment, f"{datetime.fromtimestamp(moment, ZoneInfo(zone)):%a %Y-%m-%d %H:%M} {zone}")
        _, moment, zone = later
    return Freeze(cause, moment, None)


def _closed(windows: Sequence[Window], moment: float) -> tuple[str, float, str] | None:
    """Why nothing may start then, when that may change, and in whose time zone."""
    for number, window in enumerate(windows):
        if window.kind == "Deny" and (end := _end(window, moment)) > moment:
            return f"spec.windows[{number}] denies it", end, window.time_zone
    allowing = [window for window in windows if window.kind == "Allow"]
    if allowing and not any(_end(window, moment) > moment for window in allowing):
        return "no Allow window is open", *min((_next_start(window, moment), window.time_zone) for window in allowing)
    return None


def _end(window: Window, moment: float) -> float:
    """Of its last opening. The duration is time that passes, also across a change of the clocks."""
    starts = CronSim(window.schedule, datetime.fromtimestamp(int(moment) + 1, ZoneInfo(window.time_zone)), reverse=True)
    return next((start.timestamp() for start in starts if start.timestamp() <= moment), -math.inf) + seconds(
        window.duration
    )


def _next_start(window: Window, moment: float) -> float:
    starts = CronSim(window.schedule, datetime.fromtimestamp(moment, ZoneInfo(window.time_zone)))
    return next((start.timestamp() for start in starts if start.timestamp() > moment), math.inf)


def _fault(window: Window) -> str | None:
    try:
        ZoneInfo(window.time_zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return f"timeZone: {window.time_zone!a} is no time zone. Write a name such as Europe/Berlin."
    try:
        if len(window.schedule.split()) != 5:  # the library would read a sixth as seconds
            raise CronSimError("Wrong number of fields")
        CronSim(window.schedule, datetime.fromtimestamp(0, UTC))
    except CronSimError as error:
        advice = 'Write minute, hour, day of month, month and day of week, such as "0 16 * * FRI"'
        return f"schedule: {window.schedule!a} is no cron schedule ({str(error).lower()}). {advice}."
    return "duration must be at least 1s." if seconds(window.duration) < 1 else None
