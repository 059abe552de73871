"""Everything that is written about an Estate: its status and finalizer, its Events and its metrics."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from estate.cluster.api import Api
from estate.controllers.estate.state import Tracked
from estate.model import marker
from estate.model.estate import Estate
from estate.model.identity import Identity
from estate.model.json import Json
from estate.model.problem import Reason
from estate.model.resource import ESTATES
from estate.model.spec import Spec
from estate.plan import status
from estate.plan.outcome import Action, Standing
from estate.plan.report import Report
from estate.telemetry.events import Events, listing, transitions
from estate.telemetry.metrics import Metrics

_TOLD = {
    Action.DELETE: "Deleted",
    Action.WITHDRAW: "Withdrew",
    Action.RELEASE: "Released",
    Action.ADOPT: "Adopted",
    Action.JOIN: "Joined",
    Action.RECREATE: "Recreated",
}


class Reporter:
    def __init__(self, api: Api, events: Events, metrics: Metrics, seen: Callable[[Json], None]) -> None:
        """`seen` is given each Estate as our writes leave it."""
        self._api = api
        self._events = events
        self._metrics = metrics
        self._seen = seen

    def event(self, estate: Estate, reason: str, message: str, *, warning: bool = False) -> None:
        self._events.emit(estate.ref, estate.uid, reason, message, warning=warning)

    def acted(self, estate: Estate, actions: Iterable[tuple[Action, Identity]]) -> None:
        by_action = defaultdict(list)
        for action, identity in actions:
            by_action[action].append(identity)
        for action, identities in by_action.items():
            self._metrics.of(estate.ref).actions[action] += len(identities)
            if action in _TOLD:
                self.event(estate, _TOLD[action], f"{_TOLD[action]}: {listing(sorted(identities))}")

    async def set_finalizer(self, estate: Estate, present: bool) -> None:
        finalizers = [name for name in estate.finalizers if name != marker.FINALIZER] + [marker.FINALIZER] * present
        patch = {"metadata": {"finalizers": finalizers, "resourceVersion": estate.version}}
        body = await self._api.patch(ESTATES, *estate.ref, patch)
        if present or finalizers:  # otherwise the Estate has gone
            self._seen(body)

    async def publish(self, tracked: Tracked, estate: Estate, report: Report) -> None:
        """`estate` is the version that the pass worked from."""
        old, wait = tracked.estate.status, isinstance(estate.spec, Spec) and estate.spec.wait
        new = status.build(old, report, estate=estate.ref, generation=estate.generation, wait=wait, now=time.time())
        unfinished = report.problem is not None and report.problem.reason in (Reason.RECONCILING, Reason.SUSPENDED)
        handled = old.last_handled_reconcile if unfinished else tracked.handled_reconcile
        new = new.model_copy(
            update={"last_handled_reconcile": handled, "last_handled_approval": tracked.memory.spent_approval}
        )
        self._measure(estate, report)
        if (document := status.as_json(new)) != status.as_json(old):
            tracked.writing = new
            patch = [
                {"op": "test", "path": "/metadata/uid", "value": estate.uid},
                {"op": "add", "path": "/status", "value": document},
            ]
            self._seen(await self._api.patch(ESTATES, *estate.ref, patch, kind="json", subresource="status"))
            for reason, message, warning in transitions(old, new):
                self.event(estate, reason, message, warning=warning)
        self._metrics.of(estate.ref).status = new

    def _measure(self, estate: Estate, report: Report) -> None:
        reading = self._metrics.of(estate.ref)
        reading.suspended = estate.suspended
        if found := report.findings:
            reading.conflicts = found.conflicts_by_manager()
            reading.held = Counter(note.reason for note in found.all_held())
            if not (report.problem or found.stuck or found.notes(Standing.FAILED)):
                reading.last_success = time.time()
