"""One pass per Estate at a time, in fair turns. What has just changed does not wait for the catching up."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Iterable

import structlog

from estate.fair_slots import on_behalf_of
from estate.model.identity import EstateRef, Identity
from estate.plan.fairness import FairQueue
from estate.tasks import stop_tasks

_log = structlog.get_logger()
_AT_ONCE = 28
_BACKGROUND_AT_ONCE = 4
_SHORT_PASS = 0.25


class Queue:
    """A whole pass asks anew for every later pass that it needs, so only an Estate's earliest timer is kept."""

    def __init__(self, work: Callable[[EstateRef, Collection[Identity] | None], Awaitable[None]]) -> None:
        """`work` is told which members have changed, if nothing else has woken the Estate."""
        self._work = work
        self.started = False
        self._urgent: FairQueue[None] = FairQueue(_AT_ONCE, spare=_AT_ONCE)
        self._background: FairQueue[None] = FairQueue(_BACKGROUND_AT_ONCE, spare=_BACKGROUND_AT_ONCE)
        self._again: dict[EstateRef, bool] = {}  # woken during their pass, and whether urgently
        self._causes: dict[EstateRef, set[Identity] | None] = {}  # the changed members; None for a whole pass
        self._gathering: set[EstateRef] = set()  # waiting for more members to change
        self._timers: dict[EstateRef, tuple[float, asyncio.TimerHandle]] = {}
        self._running: dict[EstateRef, tuple[asyncio.Task[None], float]] = {}
        self._in_background: set[EstateRef] = set()

    def wake(self, estate: EstateRef, after: float = 0.0, *, urgent: bool = True) -> None:
        if after > 0:
            self._set_timer(estate, after, urgent)
        else:
            self._causes[estate] = None
            self._add(estate, urgent)

    def wake_for(self, estate: EstateRef, member: Identity, after: float = 0.0) -> None:
        """Asks for a partial pass. What changes within `after` seconds shares it."""
        if (members := self._causes.setdefault(estate, set())) is not None:
            members.add(member)
        if after <= 0:
            self._add(estate, True)
        elif estate not in self._gathering:
            self._gathering.add(estate)
            asyncio.get_running_loop().call_later(after, self._gathered, estate)

    def withdraw(self, estate: EstateRef, members: Iterable[Identity]) -> None:
        """The pass that is under way has seen these as they are now, so they need no other."""
        if changed := self._causes.get(estate):
            changed.difference_update(members)
            if not changed:
                del self._causes[estate]
                self._again.pop(estate, None)

    def _gathered(self, estate: EstateRef) -> None:
        self._gathering.discard(estate)
        self._add(estate, True)

    def has_backlog(self) -> bool:
        """Whether an urgent pass waits for its turn."""
        return bool(self._urgent.namespaces)

    def _add(self, estate: EstateRef, urgent: bool) -> None:
        if estate not in self._causes:  # a pass has taken them meanwhile
            return
        if estate in self._running:
            self._again[estate] = urgent or self._again.get(estate, False)
        elif urgent:
            self._background.discard(estate, None)
            self._urgent.add(estate, None)
        elif not self._urgent.has(estate, None):
            self._background.add(estate, None)
        self._dispatch()

    def start(self) -> None:
        self.started = True
        self._dispatch()

    async def stop(self) -> None:
        self.started = False
        await stop_tasks(*(task for task, _ in self._running.values()))

    def longest_pass(self) -> float:
        return max((time.monotonic() - started for _, started in self._running.values()), default=0.0)

    def has_just_begun(self, besides: EstateRef) -> bool:
        """Whether another Estate's urgent pass is under way, and may still turn out to be a short one."""
        recently = time.monotonic() - _SHORT_PASS
        urgent = (
            started
            for estate, (_, started) in self._running.items()
            if estate not in self._in_background and estate != besides
        )
        return any(started > recently for started in urgent)

    def clear_timer(self, estate: EstateRef) -> None:
        if timer := self._timers.pop(estate, None):
            timer[1].cancel()

    def _set_timer(self, estate: EstateRef, after: float, urgent: bool) -> None:
        due = time.monotonic() + after
        if estate not in self._timers or due < self._timers[estate][0]:
            self.clear_timer(estate)
            self._timers[estate] = due, asyncio.get_running_loop().call_later(after, self._on_timer, estate, urgent)

    def _on_timer(self, estate: EstateRef, urgent: bool) -> None:
        del self._timers[estate]
        self.wake(estate, urgent=urgent)

    def _dispatch(self) -> None:
        if self.started:
            self._start_from(self._urgent)
            self._start_from(self._background, only_one=self._urgent.namespaces)  # their changes come first

    def _start_from(self, queue: FairQueue[None], only_one: Collection[str] = ()) -> None:
        for estate, _ in iter(lambda: queue.take(only_one), None):
            if (only := self._causes.pop(estate)) is None:
                self.clear_timer(estate)
            self._in_background.update([estate] if queue is self._background else ())
            self._running[estate] = asyncio.create_task(self._run(estate, only, queue)), time.monotonic()

    async def _run(self, estate: EstateRef, only: set[Identity] | None, queue: FairQueue[None]) -> None:
        on_behalf_of.set(estate)
        try:
            await self._work(estate, only)
        except Exception:  # one Estate's fault must not stop the others
            _log.exception("a pass broke off", estate=str(estate))
            self.wake(estate, 10, urgent=False)
        finally:
            del self._running[estate]
            self._in_background.discard(estate)
            queue.done(estate)
            if estate in self._again:
                self._add(estate, self._again.pop(estate))
            self._dispatch()
