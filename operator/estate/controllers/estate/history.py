"""An Estate's history and its rollback. A new process reads both from status."""

from collections.abc import Iterable, Mapping, Sequence

from estate.engine.revision import Revision
from estate.model.identity import Identity
from estate.model.json import Json
from estate.model.problem import Problem
from estate.model.schema import seconds
from estate.model.spec import Spec
from estate.model.status import Finding, HistoryEntry, Rollback, RollbackRequest, Status
from estate.plan import changes, history, rollback
from estate.plan.masking import one_line
from estate.plan.policy import Step
from estate.plan.report import Findings
from estate.plan.rollback import Undone

_MOST_SIGNERS = 8


class History:
    def __init__(self, status: Status) -> None:
        self.entries: Sequence[HistoryEntry] = status.history
        self.rollback = status.rollback  # set while the revision in force is one that was returned to
        self.request = status.rollback_request
        self.declared_request = status.declared_rollback
        self._obstacle: str | None = None  # to a rollback that is due
        self._distrust: str | None = None  # why the revision in force is not enforced
        self._published = self.head
        self._troubled: Mapping[Identity, float] | None = None if status.history else {}  # since when; None if unknown
        self._inherited: Mapping[Identity, float] | None = None  # the same, before the revision in force

    @property
    def head(self) -> HistoryEntry | None:
        return self.entries[0] if self.entries else None

    @property
    def holding(self) -> Rollback | None:
        return self.rollback if self.rollback and not self.rollback.ended else None

    @property
    def returned_to(self) -> HistoryEntry | None:
        """The entry of a rollback in force, unless its snapshot is lost. One that has ended may hold again."""
        return self.head if self.rollback and self.head and self.head.snapshot else None

    @property
    def undone(self) -> Undone | None:
        """By the rollback in force."""
        return rollback.undone(self.entries, self.rollback) if self.rollback else None

    @property
    def has_just_begun(self) -> bool:
        return self.head is not None and self.head.number != (self._published and self._published.number)

    @property
    def is_published(self) -> bool:
        """Whether status has the newest entry, as far as a rollback after a crash would need it."""
        head, known = (each and (each.number, each.totals, each.snapshot) for each in (self.head, self._published))
        return self.head is None or head == known

    def has(self, revision: Revision) -> bool:
        """Whether the newest entry is this revision's."""
        return self.head is not None and self.head.digests == revision.digests

    def add(self, entry: HistoryEntry) -> None:
        self.entries, self._inherited = history.added(self.entries, entry), self._troubled
        self._troubled, self._obstacle = None, None

    def amend(self, **fields: object) -> None:
        self.entries = [self.entries[0].model_copy(update=fields), *self.entries[1:]]

    def signed_by(self, signers: Sequence[str]) -> None:
        """Later commits with the same content add theirs, so it outlasts the key of any one of them."""
        if self.head and not set(signers) <= set(known := self.head.signers or []):
            self.amend(signers=list(dict.fromkeys([*known, *signers]))[-_MOST_SIGNERS:])

    def distrusted(self, cause: str | None) -> None:
        self._distrust = cause

    def sending(self, steps: Iterable[Step]) -> None:
        if self.head:
            self.entries = [changes.with_late(self.head, steps), *self.entries[1:]]

    def lose(self, snapshot: str) -> None:
        self.entries = [e.model_copy(update={"snapshot": None}) if e.snapshot == snapshot else e for e in self.entries]

    def retain(self, spec: Spec) -> None:
        self.entries = history.retained(self.entries, spec)

    def judge(self, found: Findings, spec: Spec, now: float) -> list[float]:
        """Returns when to look again."""
        if not self.entries:  # an older release applied the revision in force
            return []
        troubles, patience = history.troubles(found), seconds(spec.timeout)
        # Health has a timer too, but an autoscaler starts that afresh with each change.
        since = self._troubled = {each.identity: (self._troubled or {}).get(each.identity, now) for each in troubles}
        troubles = [each._replace(failed=each.failed or now >= since[each.identity] + patience) for each in troubles]
        trial_ends = history.trial_ends(self.entries[0], spec)
        head = history.judged(self.entries[0], troubles, self._inherited, on_trial=now < trial_ends)
        self.entries = [head, *self.entries[1:]]
        self.retain(spec)  # once it is healthy, the snapshot before it may no longer be needed
        return [at for at in (trial_ends, *(each + patience for each in since.values())) if troubles and at > now]

    def pause(self) -> None:
        self._troubled = self._inherited = None

    def cannot_return(self, cause: str | None) -> None:
        self._obstacle = cause

    def set_rollback(self, state: Rollback | None) -> None:
        self.rollback = state

    def answer(self, request: RollbackRequest | None, *, declared: bool = False) -> None:
        self.request = request
        self.declared_request = request.value if request and declared else self.declared_request

    def for_status(self) -> Json:
        return {
            "history": list(self.entries),
            "rollback": self.rollback,
            "rollback_request": self.request,
            "declared_rollback": self.declared_request,
        }

    def published(self, read: Status) -> None:
        if read.history == self.entries:
            self.entries = read.history  # one copy in memory, not two
        self._published = self.head

    def warnings(self, spec: Spec | Problem) -> list[Finding]:
        found = []
        if self.request and self.request.refusal:
            found.append(Finding(reason="RollbackRefused", message=self.request.refusal))
        if isinstance(spec, Spec) and rollback.is_due(self.entries, spec) and self._obstacle:
            message = f"Revision {self.entries[0].number} has failed, and stays. {self._obstacle}"
            found.append(Finding(reason="RollbackImpossible", message=one_line(message)))
        if self._distrust:
            advice = "Nothing of it is applied or repaired. Publish a revision that a trusted key has signed."
            found.append(Finding(reason="SignerRemoved", message=f"{self._distrust} {advice}"))
        return found
