"""Runs the right kind of pass for an Estate, publishes what came of it, and says when the next is due."""

import random
import time
from collections.abc import Callable

import structlog

from estate.cluster.errors import ApiError
from estate.controllers.estate.account import missing_account
from estate.controllers.estate.applied import Memory
from estate.controllers.estate.context import Pass
from estate.controllers.estate.finalizer import finalize
from estate.controllers.estate.loader import backoff
from estate.controllers.estate.reconcile import reconcile
from estate.controllers.estate.services import Services
from estate.controllers.estate.state import Tracked
from estate.controllers.estate.status import Reporter
from estate.engine.actor import Actor, Stale
from estate.manager.workqueue import Queue
from estate.model import marker
from estate.model.estate import Estate
from estate.model.identity import EstateRef
from estate.model.json import Json
from estate.model.problem import Problem, Reason
from estate.model.resource import ESTATES
from estate.model.spec import Spec
from estate.plan.report import Report
from estate.telemetry.metrics import Metrics

_log = structlog.get_logger()
FULL_APPLY_SECONDS = 3600
_QUIET_REPLANS = 8
_WHILE_DELETING = 5.0


class EstateController:
    def __init__(
        self,
        world: Services,
        reporter: Reporter,
        queue: Queue,
        metrics: Metrics,
        seen: Callable[[Json], None],
        gone: Callable[[EstateRef, str], None],
    ) -> None:
        self._world = world
        self._reporter = reporter
        self._queue = queue
        self._metrics = metrics
        self._seen = seen
        self._gone = gone

    async def work(self, ref: EstateRef) -> None:
        tracked = self._world.registry.tracked.get(ref)
        if tracked is None:
            return
        structlog.contextvars.bind_contextvars(estate=str(ref))
        started, result = time.monotonic(), "error"
        try:
            result = await self._attempt(tracked)
            tracked.replans = 0
        except Stale as stale:
            result = "replanned"
            await self._start_over(tracked, str(stale))
        except ApiError as error:
            await self._start_over(tracked, error.message, server_failed=error.code not in (404, 409))
        finally:
            self._metrics.duration.labels(result).observe(time.monotonic() - started)
            if self._world.registry.tracked.get(ref) is not tracked:  # it went while we worked
                self._metrics.forget(ref)
                tracked.close()

    async def _attempt(self, tracked: Tracked) -> str:
        estate = tracked.estate
        if estate.deleting:
            return await self._delete(tracked)
        if isinstance(estate.spec, Problem):
            return await self._stand_still(tracked, estate, estate.spec)
        if estate.spec.suspend:
            tracked.memory = Memory(tracked.memory.prune_limit, tracked.memory.spent_approval)  # it will be out of date
            return await self._stand_still(
                tracked, estate, Problem(Reason.SUSPENDED, "Set spec.suspend: false to go on.")
            )
        if marker.FINALIZER not in estate.finalizers:
            await self._reporter.set_finalizer(estate, True)
        actor = self._world.actor(estate.ref, estate.spec)
        actor.interrupted = lambda: tracked.estate.deleting or tracked.estate.suspended
        actor.others_are_waiting = lambda: self._queue.has_just_begun(estate.ref)
        if problem := await missing_account(self._world.api, tracked, actor.service_account):
            return await self._stand_still(tracked, estate, problem)
        self._take_requests(tracked, estate)
        this = Pass(self._world, self._reporter, tracked, estate, actor)
        try:
            report = await reconcile(this)
        finally:
            self._reporter.acted(estate, this.actions)
        if not report.is_loading or estate.status.observed_generation != estate.generation:
            await self._reporter.publish(tracked, estate, report)
        if not report.is_loading:
            self._judged(tracked, estate)
        self._schedule(tracked, actor, report, this.deadlines)
        return "failure" if report.will_retry or (report.problem and report.problem.permanent) else "success"

    def _take_requests(self, tracked: Tracked, estate: Estate) -> None:
        token, now = estate.annotations.get(marker.RECONCILE), time.monotonic()
        asked = token is not None and token != tracked.handled_reconcile
        if asked or 0 < tracked.next_full_apply <= now:
            tracked.handled_reconcile = token or tracked.handled_reconcile
            tracked.memory.look_again(write=asked)
            tracked.loader.reload()
        if tracked.next_full_apply <= now:
            tracked.next_full_apply = now + FULL_APPLY_SECONDS * random.uniform(0.75, 1.25)

    def _schedule(self, tracked: Tracked, actor: Actor, report: Report, deadlines: list[float]) -> None:
        ref, current = actor.estate, tracked.memory.current
        # What changed between our look and these first listeners would otherwise be missed.
        if tracked.listener.keep(actor.interests) | self._world.registry.listen(ref, set(actor.asked_about)):
            self._queue.wake(ref, 0.05)
        retry = report.will_retry or (current is not None and current.expansion.retry)
        tracked.failures = tracked.failures + 1 if retry else 0
        if retry:
            self._queue.wake(ref, backoff(tracked.failures, actor.spec), urgent=False)
        if deadlines:
            self._queue.wake(ref, max(min(deadlines) - time.time(), 0) + 0.01)
        self._queue.wake(ref, tracked.next_full_apply - time.monotonic() + 0.01, urgent=False)

    def _judged(self, tracked: Tracked, estate: Estate) -> None:
        if tracked.judged is not estate.spec:
            tracked.judged = estate.spec
            self._world.registry.changed(estate.ref)

    async def _stand_still(self, tracked: Tracked, estate: Estate, problem: Problem) -> str:
        tracked.loader.stop()
        tracked.listener.keep(set())
        self._judged(tracked, estate)
        await self._reporter.publish(tracked, estate, Report(problem))
        return "success" if problem.reason is Reason.SUSPENDED else "failure"

    async def _delete(self, tracked: Tracked) -> str:
        tracked.loader.stop()
        if tracked.keep_members:  # in the spec, the wish outlives this process
            self._seen(
                await self._world.api.patch(ESTATES, *tracked.estate.ref, {"spec": {"deletionPolicy": "Release"}})
            )
            tracked.keep_members = False
        # The watch may be behind a switch to Release, or behind a successor.
        await self._world.registry.refresh()
        estate = tracked.estate
        if marker.FINALIZER not in estate.finalizers or self._world.registry.tracked.get(estate.ref) is not tracked:
            return "success"
        if isinstance(estate.spec, Spec):
            actor = self._world.actor(estate.ref, estate.spec)
            actor.interrupted = lambda: tracked.estate.generation != estate.generation
            if report := await finalize(self._world, self._reporter, tracked, estate, actor):
                await self._reporter.publish(tracked, estate, report)
                self._world.registry.listen(estate.ref, set(actor.asked_about))
                tracked.failures += 1  # events end most waits; the timer is for refusals and time-outs
                self._queue.wake(estate.ref, min(tracked.failures, _WHILE_DELETING), urgent=False)
                return "success"
        await self._reporter.set_finalizer(tracked.estate, False)
        return "success"

    async def _read_again(self, tracked: Tracked) -> None:
        if body := await self._world.api.get(ESTATES, *tracked.estate.ref):
            self._seen(body)
        else:
            self._gone(tracked.estate.ref, tracked.estate.uid)

    async def _start_over(self, tracked: Tracked, cause: str, *, server_failed: bool = False) -> None:
        """A plan that went stale is ordinary. It is told only when it keeps happening, or the server failed."""
        tracked.replans += 1
        estate = tracked.estate
        troubled = server_failed or tracked.replans > _QUIET_REPLANS
        pause = min(2.0 ** min(tracked.replans - 1, 5), 30) if troubled else 0.02 * tracked.replans
        self._queue.wake(estate.ref, pause, urgent=not troubled)
        (_log.warning if troubled else _log.debug)("the pass starts over", cause=cause)
        try:
            await self._read_again(tracked)
            if troubled and tracked.replans > 2:
                problem = Problem(Reason.APPLY_FAILED, f"The pass could not finish: {cause}. It is tried again.")
                await self._reporter.publish(tracked, estate, Report(problem))
        except ApiError:
            return  # the warning above has said it
