"""`spec.windows`: when a new revision may start. Times are seconds since the epoch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from estate.model.schema import seconds
from estate.model.spec import Window

_MOST_STEPS = 1500  # windows that overlap may never leave a gap


@dataclass(frozen=True, slots=True)
class Freeze:
    cause: str
    until: float  # when to look again
    words: str  # the same for people


def faults(windows: Sequence[Window]) -> list[str]:
    found = ((number, _fault(window)) for number, window in enumerate(windows))
    return [f"spec.windows[{number}].{fault}" for number, fault in found if fault]


def freeze(windows: Sequence[Window], now: float) -> Freeze | None:
    """For windows without faults. Deny wins; if there is any Allow, one of those must be open."""
    closed = _closed(windows, now, {})
    return closed and Freeze(closed[0], *_thaw(tuple(windows), *closed[1:]))


@lru_cache(maxsize=256)
def _thaw(windows: tuple[Window, ...], moment: float, zone: str) -> tuple[float, str]:
    known: dict[Window, _Starts] = {}
    for _ in range(_MOST_STEPS // len(windows)):
        if moment == math.inf or (closed := _closed(windows, moment, known)) is None:
            break
        _, moment, zone = closed
    if moment == math.inf:
        return moment, "for good"
    when = f"{datetime.fromtimestamp(moment, ZoneInfo(zone)):%a %Y-%m-%d %H:%M} {zone}"
    return moment, f"at least until {when}" if closed else f"until {when}"


def _closed(windows: Sequence[Window], moment: float, known: dict[Window, "_Starts"]) -> tuple[str, float, str] | None:
    """Why nothing may start then, when that may change, and in whose time zone."""
    for window in windows:
        if window not in known or known[window].next <= moment:
            known[window] = _starts(window, moment // 60 * 60)
    # A duration is time that passes, also across a change of the clocks.
    ends = {window: known[window].last + seconds(window.duration) for window in windows}
    for number, window in enumerate(windows):
        if window.kind == "Deny" and ends[window] > moment:
            return f"spec.windows[{number}] denies it", ends[window], window.time_zone
    allowing = [window for window in windows if window.kind == "Allow"]
    if allowing and not any(ends[window] > moment for window in allowing):
        return "no Allow window is open", *min((known[window].next, window.time_zone) for window in allowing)
    return None


class _Starts(NamedTuple):
    last: float
    next: float


@lru_cache(maxsize=256)
def _starts(window: Window, minute: float) -> _Starts:
    local = datetime.fromtimestamp(minute + 1, ZoneInfo(window.time_zone))
    # When the clocks have gone back, the last start may show a later time than now.
    latest = datetime.fromtimestamp(minute + 7200, local.tzinfo) if local.fold else local
    before = (start.timestamp() for start in CronSim(window.schedule, latest, reverse=True))
    after = (start.timestamp() for start in CronSim(window.schedule, local))
    return _Starts(
        next((at for at in before if at <= minute), -math.inf), next((at for at in after if at > minute), math.inf)
    )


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
