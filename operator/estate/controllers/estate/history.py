"""An Estate's history and its rollback. A new process reads both from status."""

from collections.abc import Sequence

from estate.engine.revision import Revision
from estate.model.identity import Identity
from estate.model.json import Json
from estate.model.problem import Problem
from estate.model.spec import Spec
from estate.model.status import Finding, HistoryEntry, Rollback, RollbackRequest, Status
from estate.plan import history, rollback


class History:
    def __init__(self, status: Status) -> None:
        self.entries: Sequence[HistoryEntry] = status.history
        self.rollback = status.rollback  # set while the revision in force is one that was returned to
        self.request = status.rollback_request
        self._published = status.history[0].number if status.history else 0
        self._troubled: frozenset[Identity] | None = None if status.history else frozenset()  # at the last look
        self._inherited: frozenset[Identity] | None = None  # the same, before the revision in force

    @property
    def head(self) -> HistoryEntry | None:
        return self.entries[0] if self.entries else None

    @property
    def is_published(self) -> bool:
        return self.head is None or self.head.number == self._published

    def has(self, revision: Revision) -> bool:
        """Whether the newest entry is this revision's."""
        return self.head is not None and (self.head.input_digest, self.head.content_digest) == revision.digests

    def add(self, entry: HistoryEntry) -> None:
        self.entries, self._inherited = history.added(self.entries, entry), self._troubled

    def amend(self, **changes: object) -> None:
        self.entries = [self.entries[0].model_copy(update=changes), *self.entries[1:]]

    def lose(self, snapshot: str) -> None:
        self.entries = [e.model_copy(update={"snapshot": None}) if e.snapshot == snapshot else e for e in self.entries]

    def retain(self, spec: Spec) -> None:
        self.entries = history.retained(self.entries, spec)

    def judge(self, troubles: Sequence[history.Trouble], *, on_trial: bool) -> None:
        self._troubled = frozenset(each.identity for each in troubles)
        head = history.judged(self.entries[0], troubles, self._inherited, on_trial=on_trial)
        self.entries = [head, *self.entries[1:]]

    def set_rollback(self, state: Rollback | None) -> None:
        self.rollback = state

    def answer(self, request: RollbackRequest | None) -> None:
        self.request = request

    def for_status(self) -> Json:
        return {"history": list(self.entries), "rollback": self.rollback, "rollback_request": self.request}

    def published(self, status: Status) -> None:
        self._published = status.history[0].number if status.history else 0

    def warnings(self, spec: Spec | Problem) -> list[Finding]:
        found = []
        if self.request and self.request.refusal:
            found.append(Finding(reason="RollbackRefused", message=self.request.refusal))
        if isinstance(spec, Spec) and rollback.is_due(self.entries, spec) and not history.last_healthy(self.entries):
            message = (
                f"Revision {self.entries[0].number} has failed, and no healthy revision with a snapshot precedes it."
            )
            found.append(Finding(reason="RollbackImpossible", message=message))
        return found
