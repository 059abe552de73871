"""How far the open rollout has come. Status has all of it, so a new process goes on where the last one stopped."""

import secrets
import time
from collections.abc import Sequence

from estate.engine.revision import Revision
from estate.model.json import Json
from estate.model.phase import Operation, Phase
from estate.model.status import HookRun, RolloutStatus, Status
from estate.plan import hooks
from estate.plan.report import Note
from estate.plan.status import capped
from estate.plan.waves import Position

_FIRST_STATUS = 2.0  # seconds that a controller gets to report on a custom resource


class RolloutState:
    def __init__(self, status: Status) -> None:
        self.open = status.rollout
        self.has_delete_hooks = bool(status.delete_hooks)
        self.settles_at = 0.0  # by the monotonic clock
        self._hooks_digest = status.hooks_digest

    @property
    def position(self) -> Position | None:
        return Position(self.open.phase, self.open.wave) if self.open else None

    @property
    def runs(self) -> Sequence[HookRun]:
        return self.open.hooks or () if self.open else ()

    def is_for(self, operation: Operation) -> bool:
        return self.open is not None and self.open.operation == operation

    def accept(self, revision: Revision) -> None:
        moments = (moment for each in revision.desired.hooks for moment in each.hook.moments)
        self.has_delete_hooks = any(operation is Operation.DELETE for _, operation in moments)
        if not self.open:
            self._hooks_digest = revision.hooks_digest

    def begin(self, operation: Operation, first: Position, *, takes_over: bool = False) -> None:
        self.open = RolloutStatus(
            id=secrets.token_hex(8),
            operation=operation,
            phase=first.phase,
            wave=first.wave,
            takes_over=takes_over or None,
        )

    def end(self) -> None:
        self.open = None

    def reach(self, position: Position) -> None:
        if position != self.position:
            self._update(phase=position.phase, wave=position.wave, waiting_for=None)

    def wait(self, notes: Sequence[Note]) -> None:
        self._update(waiting_for=capped(notes) or None)

    def wrote_custom_resource(self) -> None:
        """Without a status it counts as healthy, though its controller has only not seen it yet."""
        self.settles_at = time.monotonic() + _FIRST_STATUS

    def record(self, run: HookRun) -> None:
        known = {each.id: each for each in self.runs}
        self._update(hooks=list((known | {run.id: run}).values()))

    def retry(self) -> None:
        """Failed hooks run again, with what they need if its delete policy has removed that. No other task does."""
        if self.open and (phases := {each.phase for each in self.runs if each.state == hooks.FAILED}):
            needed = {
                e.id for e in self.runs if e.phase in phases and e.removed and not hooks.is_task(e.object.identity)
            }
            again = {each.id for each in self.runs if each.state == hooks.FAILED or each.phase == Phase.ON_FAILURE}
            kept = [each for each in self.runs if each.id not in needed | again]
            self._update(hooks=kept or None, retries=(self.open.retries or 0) + 1)

    def for_status(self) -> Json:
        return {"rollout": self.open, "hooks_digest": self._hooks_digest, "delete_hooks": self.has_delete_hooks or None}

    def _update(self, **fields: object) -> None:
        self.open = self.open and self.open.model_copy(update=fields)
