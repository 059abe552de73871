"""Everything that is written about an Estate: its status and finalizer, its Events and its metrics."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable

from estate.controllers.estate.state import EstateState
from estate.engine.directory import Directory
from estate.model import marker
from estate.model.estate import Estate
from estate.model.identity import EstateRef, Identity
from estate.model.json import Json
from estate.model.problem import Reason
from estate.model.resource import ESTATES
from estate.model.spec import Spec
from estate.model.status import Status
from estate.model.wording import listing
from estate.plan import history, notices, status
from estate.plan.outcome import Action, Standing
from estate.plan.report import Report
from estate.telemetry.events import Events, transitions
from estate.telemetry.metrics import Metrics

_EVENT_REASONS = {
    Action.DELETE: "Deleted",
    Action.WITHDRAW: "Withdrew",
    Action.RELEASE: "Released",
    Action.ADOPT: "Adopted",
    Action.JOIN: "Joined",
    Action.RECREATE: "Recreated",
    Action.RUN: "HookStarted",
}
_OF_HISTORY = ("NoSnapshot", "RollbackRefused", "RollbackImpossible", "SignerRemoved")


class Reporter:
    def __init__(self, directory: Directory, events: Events, metrics: Metrics) -> None:
        self._directory = directory
        self._events = events
        self._metrics = metrics
        self._writing: dict[EstateRef, Json] = {}

    def wrote(self, old: Estate, new: Estate) -> bool:
        """Whether the status is as we left it."""
        found = status.as_json(new.status)
        return found == self._writing.get(new.ref) or found == status.as_json(old.status)

    def forget(self, ref: EstateRef) -> None:
        self._metrics.forget(ref)

    def event(self, estate: Estate, reason: str, message: str, *, warning: bool = False) -> None:
        self._events.emit(estate.ref, estate.uid, reason, message, warning=warning)

    def acted(self, estate: Estate, actions: Iterable[tuple[Action, Identity]], removed_hooks: list[Identity]) -> None:
        by_action = defaultdict(list)
        for action, identity in actions:
            by_action[action].append(identity)
        for action, identities in by_action.items():
            self._metrics.of(estate.ref).actions[action] += len(identities)
            if action in _EVENT_REASONS:
                self.event(
                    estate,
                    _EVENT_REASONS[action],
                    f"{_EVENT_REASONS[action].removeprefix('Hook')}: {listing(sorted(identities))}",
                )
        if removed_hooks:
            self.event(estate, "HookRemoved", f"Removed: {listing(removed_hooks)}")

    async def set_finalizer(self, estate: Estate, present: bool) -> None:
        finalizers = [name for name in estate.finalizers if name != marker.FINALIZER] + [marker.FINALIZER] * present
        patch = {"metadata": {"finalizers": finalizers, "resourceVersion": estate.version}}
        body = await self._directory.api.patch(ESTATES, *estate.ref, patch)
        if present or finalizers:  # otherwise the Estate has gone
            self._directory.seen(body)

    async def publish(self, state: EstateState, estate: Estate, report: Report) -> None:
        """`estate` is the version that the pass worked from."""
        await state.check_members()
        state.source.loader.want_back()  # while a load is due, `rendered` stays as it was
        old, wait = state.estate.status, isinstance(estate.spec, Spec) and estate.spec.waits
        new = status.build(old, report, estate=estate.ref, generation=estate.generation, wait=wait, now=time.time())
        unfinished = report.problem is not None and report.problem.reason in (Reason.RECONCILING, Reason.SUSPENDED)
        warnings = [*filter(None, [state.snapshots.warning]), *state.history.warnings(estate.spec)]
        kept = {
            "last_handled_reconcile": old.last_handled_reconcile if unfinished else state.schedule.handled_request,
            "last_handled_approval": state.approvals.spent,
            "rendered": state.rendered() or old.rendered,
            "waiting_digests": state.waiting_digests(),
            "question": state.pruner.asker.question,
            "warnings": warnings + [each for each in new.warnings if each.reason not in _OF_HISTORY],
        }
        self._measure(estate, report)
        if state.notifier:
            notice = notices.of(estate, state.with_progress(new), report, state.source.commit, time.time())
            state.notifier.observe(notice)
        await self._write(state, new.model_copy(update=kept))

    async def checkpoint(self, state: EstateState) -> None:
        """A new history entry, or a rollout's progress, comes before the next write, so that no crash hides it."""
        old = state.estate.status
        if not state.history.is_published or state.rollout.open != old.rollout:
            await self._write(state, old.model_copy(update={"prune_limit": state.pruner.limit}))

    async def put_question(self, state: EstateState) -> None:
        await self._write(state, state.estate.status.model_copy(update={"question": state.pruner.asker.question}))

    async def save_notifications(self, state: EstateState) -> None:
        """Beside the passes. It must not undo a write that we have not seen yet, so it names the version."""
        if notifier := state.notifier:
            async with notifier.recording():
                await self._patch(state, notifier.for_status(state.estate.status), state.estate.version)

    async def _write(self, state: EstateState, new: Status) -> None:
        estate, starts = state.estate, state.history.has_just_begun
        new = state.with_progress(new)
        if current := state.applied.revision:
            new = new.model_copy(update={"chart": current.rendering.chart})
        if starts and new.history[0].totals:  # the revision before is no longer whole
            new = new.model_copy(update={"applied_digest": None})
        if notifier := state.notifier:
            async with notifier.recording():
                await self._patch(state, notifier.for_status(new))
        else:
            await self._patch(state, new)
        state.history.published(state.estate.status)
        if starts:
            self.event(estate, "Revision", history.announcement(new.history[0]))

    async def _patch(self, state: EstateState, new: Status, version: str | None = None) -> None:
        estate, old = state.estate, state.estate.status
        if (document := status.as_json(new)) != (before := status.as_json(old)):
            patch = [
                {"op": "test", "path": "/metadata/uid", "value": estate.uid},
                {"op": "test", "path": "/status/servedBy", "value": before.get("servedBy")},  # still ours
                *([{"op": "test", "path": "/metadata/resourceVersion", "value": version}] if version else ()),
                {"op": "add", "path": "/status", "value": document},
            ]
            self._writing[estate.ref] = document
            try:
                api = self._directory.api
                self._directory.seen(await api.patch(ESTATES, *estate.ref, patch, kind="json", subresource="status"))
            finally:
                del self._writing[estate.ref]
            for reason, message, warning in transitions(old, new):
                self.event(estate, reason, message, warning=warning)
        self._metrics.of(estate.ref).status = state.estate.status  # the same, and not a second copy

    def _measure(self, estate: Estate, report: Report) -> None:
        reading = self._metrics.of(estate.ref)
        reading.suspended = estate.suspended
        if found := report.findings:
            reading.conflicts = found.conflicts_by_manager()
            reading.held = Counter(note.reason for note in found.all_held())
            failed = report.problem and report.problem.reason is not Reason.FROZEN
            if not (failed or found.stuck or found.notes(Standing.FAILED)):
                reading.last_success = time.time()
