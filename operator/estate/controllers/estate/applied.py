"""What this process remembers of an Estate between passes. A restart loses it, and then errs towards waiting."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from estate.engine.health import HealthTracker
from estate.engine.revision import Revision
from estate.model.identity import Identity, group_of
from estate.model.problem import Reason
from estate.model.status import Status
from estate.plan.outcome import Action, Record, Standing, failure
from estate.plan.policy import Plan, Step

MOST_RETURNS_A_MINUTE = 10
_RESTLESS = "is deleted as fast as it is put back. Check its ownerReferences, and what else deletes it."


@dataclass
class Memory:
    prune_limit: int | None = None  # these two are also in status
    spent_approval: str | None = None
    current: Revision | None = None  # the one being enforced
    records: dict[Identity, Record] = field(default_factory=dict)
    rejected: tuple[str, frozenset[Identity]] = ("", frozenset())  # a revision's key, and what failed its preflight
    cleared: set[tuple[object, ...]] = field(default_factory=set)  # the changes that an approval covered
    approved: dict[str, Action] = field(default_factory=dict)  # the departures that one covered, by UID
    orphaned: dict[str, float] = field(default_factory=dict)  # since when, by UID
    free_since: dict[str, float] = field(default_factory=dict)  # since when no guard has held it, by UID
    contents: dict[str, tuple[float, tuple[str, ...]]] = field(default_factory=dict)  # of a Namespace or CRD, by UID
    put_back: dict[Identity, list[float]] = field(default_factory=dict)  # when, in the last minute
    owes_all: bool = False
    vitals: HealthTracker = field(default_factory=HealthTracker)

    def restore(self, revision: Revision, status: Status) -> None:
        """Status says that this revision was applied, bar what it lists, so whatever differs from it is drift."""
        listed = (each.object for each in (*status.failed, *status.held) if each.object)
        unapplied = {Identity(group_of(o.api_version), o.kind, o.namespace or "", o.name) for o in listed}
        applied = ((i, declared) for i, declared in revision.desired.objects.items() if i not in unapplied)
        self.current = revision
        self.records = {identity: Record(declared.payload, None, owed=self.owes_all) for identity, declared in applied}

    def look_again(self, *, write: bool) -> None:
        self.owes_all = write and self.current is None
        self.records = {i: replace(r, seen=None, owed=write or r.owed) for i, r in self.records.items()}

    def reopen_disputes(self) -> None:
        self.records |= {i: replace(r, seen=None) for i, r in self.records.items() if r.outcome.conflicts}

    def records_for(self, revision: Revision) -> Mapping[Identity, Record]:
        """The records as they would be under that revision."""
        current, records = self.current, self.records
        if current is None or current.basis == revision.basis:
            return records
        if current.spec.conflicts != revision.spec.conflicts:
            records = {i: r for i, r in records.items() if not (r.outcome.conflicts or r.outcome.yielded)}
        if revision.spec.policy.drift == "Report":  # a new revision is applied whole
            records = {i: replace(r, seen=None, owed=True) for i, r in records.items()}
        return {i: r for i, r in records.items() if r.outcome.standing is not Standing.DRIFTED}

    def accept(self, revision: Revision) -> None:
        if self.current is None or self.current.key != revision.key:
            self.records = {i: r for i, r in self.records_for(revision).items() if i in revision.desired.objects}
            self.approved, self.free_since, self.owes_all = {}, {}, False
        self.current = revision

    def sending(self, steps: Iterable[Step]) -> None:
        """A change may land though its answer is lost, so what we knew of the object no longer holds."""
        for step in steps:
            if step.fresh:
                self.records.pop(step.declared.identity, None)

    def clear(self, steps: Iterable[Step]) -> None:
        self.cleared = {_terms(step) for step in steps if step.fresh}

    def is_cleared(self, step: Step) -> bool:
        return not step.fresh or _terms(step) in self.cleared

    def calmed(self, plan: Plan, now: float) -> Plan:
        """The plan without the objects that something deletes as fast as we put them back."""
        recent = ((i, [at for at in times if now - at < 60]) for i, times in self.put_back.items())
        self.put_back = {identity: times for identity, times in recent if times}
        restless = {identity for identity, times in self.put_back.items() if len(times) >= MOST_RETURNS_A_MINUTE}
        paused = {
            step.declared.identity: failure(
                Reason.APPLY_FAILED, f"{step.declared} {_RESTLESS}", reason="KeepsDisappearing"
            )
            for step in plan.steps
            if step.declared.identity in restless and step.action is Action.CREATE and not step.fresh
        }
        steps = tuple(step for step in plan.steps if step.declared.identity not in paused)
        return replace(plan, steps=steps, outcomes={**plan.outcomes, **paused}) if paused else plan


def _terms(step: Step) -> tuple[object, ...]:
    return step.declared.payload, step.action, step.target and step.target.uid
