"""Runs the right kind of pass for an Estate, and publishes what came of it."""

import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial

import structlog

from estate.cluster.errors import ApiError
from estate.controllers.estate import partial_pass, rollbacks
from estate.controllers.estate.context import Pass
from estate.controllers.estate.finalizer import finalize, tell_what_is_left
from estate.controllers.estate.notifier import Notifier
from estate.controllers.estate.reconcile import reconcile, render
from estate.controllers.estate.services import Services
from estate.controllers.estate.sharers import SharersElsewhere
from estate.controllers.estate.state import EstateState
from estate.controllers.estate.status import Reporter
from estate.controllers.estate.store import Store
from estate.engine.client import MemberClient
from estate.engine.peers import Peers
from estate.engine.rights import Rights
from estate.engine.workers import Stale, Workers
from estate.model import marker
from estate.model.estate import Estate
from estate.model.identity import EstateRef, Identity
from estate.model.problem import Problem, Reason
from estate.model.resource import ESTATES
from estate.model.spec import Spec
from estate.plan import access
from estate.plan.report import Report
from estate.telemetry.metrics import Metrics

_log = structlog.get_logger()
_TOO_LARGE = (
    "The Estate is too large for the server to store its status. "
    "Move spec.source.inline to another kind of source, or spec.values to valuesFrom."
)


class EstateController:
    def __init__(self, services: Services, store: Store, reporter: Reporter, metrics: Metrics) -> None:
        self._services = services
        self._store = store
        self._reporter = reporter
        self._metrics = metrics

    async def work(self, ref: EstateRef, only: Collection[Identity] | None = None) -> None:
        """`only` are the members that have changed, if nothing else has."""
        if (state := self._store.get(ref)) is None:
            return
        structlog.contextvars.bind_contextvars(estate=str(ref))
        started, result = time.monotonic(), "error"
        try:
            if await self._run_partly(state, only):
                result = "partial"
            else:
                report = await self._run(state)
                failed = report.will_retry or (report.problem and report.problem.permanent)
                result = "failure" if failed and not state.estate.deleting else "success"
            state.schedule.finished()
        except Stale as stale:
            result = "replanned"
            await self._start_over(state, str(stale))
        except ApiError as error:
            if error.is_too_large and not state.schedule.replans:
                self._reporter.event(state.estate, "TooLarge", _TOO_LARGE, warning=True)
            await self._start_over(state, error.message, server_failed=error.code not in (404, 409))
        finally:
            self._metrics.duration.labels(result).observe(time.monotonic() - started)
            if self._store.get(ref) is not state:  # it went during the pass
                self._metrics.forget(ref)
                state.close()

    async def _run_partly(self, state: EstateState, only: Collection[Identity] | None) -> bool:
        """Tries a partial pass. False if a whole one is needed."""
        estate = state.estate
        if not state.schedule.take_rest() or only is None or not isinstance(estate.spec, Spec):
            return False
        if state.has_said_unapplied:
            return False
        this = self._new_pass(state, estate, estate.spec)
        try:
            if not await partial_pass.is_enough(this, only):
                return False
        finally:
            self._reporter.acted(estate, this.actions, [])
        self._skip_own_writes(this)
        state.schedule.rest()
        return True

    def _skip_own_writes(self, this: Pass) -> None:
        """The sweep tells of them like of any change. But the answer to a write has said all that a pass could read."""
        ref, applied = this.estate.ref, this.state.applied
        written = filter(None, map(self._services.members.of(ref).get, (identity for _, identity in this.actions)))
        self._services.queue.withdraw(ref, (live.identity for live in written if applied.has_seen(live)))

    async def _run(self, state: EstateState) -> Report:
        estate = state.estate
        state.follow_receivers(partial(self._new_notifier, state))
        if estate.deleting:
            return await self._delete(state)
        if isinstance(estate.spec, Problem):
            return await self._stand_still(state, estate, estate.spec)
        if not estate.spec.suspend and marker.FINALIZER not in estate.finalizers:
            await self._reporter.set_finalizer(estate, True)
        this = self._new_pass(state, estate, estate.spec)
        no_account = await state.account.problem(this.subject.account)
        if estate.spec.suspend:
            state.suspend()
            suspended = Problem(Reason.SUSPENDED, "Set spec.suspend: false to go on.")
            return await self._stand_still(state, estate, suspended, this, no_account)
        if no_account:
            return await self._stand_still(state, estate, no_account, this, no_account)
        return await self._reconcile(this)

    async def _reconcile(self, this: Pass) -> Report:
        state, estate, spec = this.state, this.estate, this.subject.spec
        state.follow(spec, self._store.questions.put_to(estate), active=True)
        requested = state.schedule.take_request(estate.annotations.get(marker.RECONCILE))
        if requested:
            state.rollout.retry()
        if requested or estate.status.observed_generation != estate.generation:
            state.applied.end_backoff()
        if state.schedule.take_full_apply() | requested:
            state.applied.check_again(write=requested)
            state.source.loader.reload()
            state.pruner.retry_now()
            state.snapshots.retry_now()
        try:
            report = await reconcile(this)
        finally:
            self._reporter.acted(estate, this.actions, this.removed_hooks)
        at_rest = report.is_at_rest
        # A pass that writes reads no health again, so what has moved meanwhile is left to a whole one.
        is_behind = this.actions and state.health.is_behind(this.client.members.of(estate.ref))
        is_done = at_rest and not spec.for_each and not is_behind
        if is_done:
            self._skip_own_writes(this)
        # A status costs the server as much as four applies. In a burst, the other Estates' changes come first.
        is_news = not report.is_loading or estate.status.observed_generation != estate.generation
        is_awaited = state.notifier or self._store.waiters.of(estate.ref) or self._store.questions.put_to(estate)
        can_wait = is_news and not is_awaited and self._services.queue.has_backlog()
        cause = "loading" if report.is_loading else "written" if at_rest and this.actions else None
        if not state.schedule.put_off_status(cause if can_wait else None) and is_news:
            await self._reporter.publish(state, estate, report)
            if is_done:
                state.schedule.rest()
            await rollbacks.remove_request(this)
            await state.snapshots.trim()
        self._listen(this)
        current = state.applied.revision
        state.schedule.after_pass(spec, retry=report.will_retry or (current is not None and current.expansion.retry))
        return report

    async def _stand_still(
        self,
        state: EstateState,
        estate: Estate,
        problem: Problem,
        this: Pass | None = None,
        no_account: Problem | None = None,
    ) -> Report:
        """It writes to no member, but still tells other Estates what it declares."""
        state.pruner.pause()
        state.listener.keep(set())
        questions = self._store.questions.put_to(estate)
        if this is None or (no_account and access.needs_account_to_render(estate.ref, this.subject.spec)):
            state.cannot_follow(estate.spec, questions, (no_account or problem).reason)
        else:
            state.follow(this.subject.spec, questions, active=False)
            await rollbacks.recall(this)
            await render(this)
        await self._reporter.publish(state, estate, report := Report(problem))
        return report

    async def _delete(self, state: EstateState) -> Report:
        if state.applied.revision or not state.rollout.has_delete_hooks:
            state.source.loader.stop()
        if state.schedule.take_request(state.estate.annotations.get(marker.RECONCILE)):
            state.rollout.retry()
        if self._store.keeps_members(state.estate):  # in the spec, the wish outlives this process
            patch = {"metadata": {"uid": state.estate.uid}, "spec": {"deletionPolicy": "Release"}}
            self._services.directory.seen(await self._services.api.patch(ESTATES, *state.estate.ref, patch))
        estate = state.estate
        if marker.FINALIZER not in estate.finalizers:
            return Report()
        if isinstance(estate.spec, Spec):
            this = self._new_pass(state, estate, estate.spec)
            try:
                report = await finalize(this)
            except Problem as problem:  # a hook is awaited
                report = Report(problem)
                state.schedule.retry_if(report.will_retry, estate.spec)
            finally:
                self._reporter.acted(estate, this.actions, this.removed_hooks)
            if report:
                await self._reporter.publish(state, estate, report)
                self._listen(this)
                return report
        else:
            tell_what_is_left(self._reporter, self._services.members, estate, "its spec cannot be read")
        await self._reporter.set_finalizer(state.estate, False)
        return Report()

    def _new_pass(self, state: EstateState, estate: Estate, spec: Spec) -> Pass:
        services, ref = self._services, estate.ref

        def interrupted() -> bool:
            now = state.estate
            changed = now.generation != estate.generation and (now.deleting or now.suspended)
            return changed or self._store.get(ref) is not state

        subject = services.subject(estate, spec)
        workers = Workers(interrupted, lambda: services.queue.has_just_begun(ref))
        client = MemberClient(services.account(ref, spec), services.discovery, services.members, workers)
        rights = Rights(services.api, services.discovery, services.namespaces)
        peers = Peers(
            subject, services.directory, rights, self._store.get, SharersElsewhere(state, self._reporter).answered
        )
        return Pass(estate, subject, state, client, peers, self._reporter, services)

    def _new_notifier(self, state: EstateState) -> Notifier:
        save = partial(self._reporter.save_notifications, state)
        return Notifier(lambda: state.estate, self._services, self._metrics, save)

    def _listen(self, this: Pass) -> None:
        this.state.health.related.end_pass()
        # What changed between our reads and these first listeners would otherwise be missed.
        if this.state.listener.keep(this.client.interests) | self._store.waiters.set(
            this.estate.ref, this.peers.watched
        ):
            this.state.schedule.wake(0.05)

    async def _start_over(self, state: EstateState, cause: str, *, server_failed: bool = False) -> None:
        estate, troubled = state.estate, state.schedule.replan(server_failed=server_failed)
        (_log.warning if troubled else _log.debug)("the pass starts over", cause=cause)
        with suppress(ApiError):  # the line above has said it
            await self._services.directory.read_again(estate)
            if troubled and state.schedule.replans > 2:
                problem = Problem(Reason.APPLY_FAILED, f"The pass could not finish: {cause}. It is tried again.")
                await self._reporter.publish(state, estate, Report(problem))
