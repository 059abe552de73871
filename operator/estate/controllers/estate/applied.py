"""What this process has applied for an Estate. A restart loses it, and every object is then sent once more."""

import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from estate.engine.apply.result import Result
from estate.engine.revision import Revision
from estate.model.identity import Identity
from estate.model.observed import Observed
from estate.model.status import Status
from estate.plan import backoff, repairs
from estate.plan.desired import Declared
from estate.plan.outcome import APPLIED, Outcome, Record, Standing
from estate.plan.policy import Step

_RECORDED = Standing.APPLIED, Standing.DRIFTED


class Applied:
    def __init__(self, before_suspension: Mapping[Identity, Record] | None = None) -> None:
        self._before_suspension = before_suspension or {}
        self.revision: Revision | None = None  # the one in force
        self._on_resume: Revision | None = None  # what a rollback returned to, while the Estate stands still
        self.cleared: set[repairs.ApprovalKey] = set()  # the changes that an approval covered
        self._records: dict[Identity, Record] = {}
        self._rejected: tuple[str, frozenset[Identity]] = ("", frozenset())
        self._repeats: dict[backoff.Repair, backoff.Repeats] = {}
        self._earlier: dict[Identity, Declared] = {}  # as they were sent before the revision in force changed them
        self._owes_all = False
        self.has_sent = False
        self.changes = 0  # it grows whenever `last_sent` may have changed

    def restore(self, revision: Revision, status: Status) -> None:
        """An earlier process put this revision in force. Status says whether it applied all of it."""
        self.revision, self.changes = revision, self.changes + 1
        own = (each for i, each in revision.desired.objects.items() if i not in revision.expansion.made)
        self.cleared.update(repairs.after_recreate(own))
        if revision.key == status.applied_digest:
            self._records = repairs.restored_records(revision.desired, status, owed=self._owes_all)

    def suspended(self, *, rolled_back: bool) -> "Applied":
        """What was applied will be out of date when it resumes. Until then other Estates still need to know."""
        after = Applied(self.last_sent)
        after.recall(self.enforced if rolled_back else None)
        return after

    def recall(self, revision: Revision | None) -> None:
        self._on_resume = revision

    @property
    def enforced(self) -> Revision | None:
        """The revision whose objects it would put back."""
        return self.revision or self._on_resume

    @property
    def last_sent(self) -> Mapping[Identity, Record]:
        return self._records if self.revision else self._before_suspension

    def restore_earlier(self, objects: Mapping[Identity, Declared]) -> None:
        """These stand as the revision before declared them, since their wave has not come."""
        self._earlier, self.changes = dict(objects), self.changes + 1
        self._records = {i: Record(each.payload, None) for i, each in objects.items()} | self._records

    def earlier(self, among: Collection[Identity]) -> dict[Identity, Declared]:
        """Those of them that were last sent in another form than the revision in force has."""
        now = self.revision.desired.objects if self.revision else {}
        sent = ((i, each) for i, each in self._earlier.items() if i in among and i in self._records and i in now)
        return {i: each for i, each in sent if self._records[i].payload == each.payload != now[i].payload}

    def is_new(self, revision: Revision) -> bool:
        return self.revision is None or self.revision.key != revision.key

    def records_for(self, revision: Revision, only: Iterable[Identity] | None = None) -> Mapping[Identity, Record]:
        records = self._records if only is None else {i: self._records[i] for i in only if i in self._records}
        if self.revision is None or self.revision.basis == revision.basis:
            return records
        return repairs.carried_over(records, self.revision.spec, revision.spec)

    def accept(self, revision: Revision) -> None:
        if self.is_new(revision):
            before = {**self.revision.desired.objects, **self.earlier(self._records)} if self.revision else {}
            self._records = {i: r for i, r in self.records_for(revision).items() if i in revision.desired.objects}
            self._earlier, self._owes_all = before if revision.desired.is_ordered else {}, False
            self.revision, self.changes = revision, self.changes + 1
            self._earlier = self.earlier(self._records)
        self.revision = revision

    def reject(self, revision: Revision, objects: Iterable[Identity]) -> None:
        self._rejected = revision.key, frozenset(objects)

    def rejected_of(self, revision: Revision) -> frozenset[Identity]:
        """What failed its last preflight."""
        return self._rejected[1] if self._rejected[0] == revision.key else frozenset()

    def clear(self, steps: Iterable[Step], recreates: Iterable[Step]) -> None:
        fresh = [step for step in steps if step.fresh]
        self.cleared = {*map(repairs.terms, fresh), *repairs.after_recreate(step.declared for step in fresh)}
        self.cleared.update(map(repairs.recreate_terms, recreates))

    def clear_rollout(self) -> None:
        """An open rollout was approved when it began."""
        if revision := self.revision:
            own = (each for i, each in revision.desired.objects.items() if i not in revision.expansion.made)
            self.cleared.update(map(repairs.any_update, own))

    def check_again(self, *, write: bool) -> None:
        self._owes_all, self.changes = write and self.revision is None, self.changes + 1
        self._records = {i: replace(r, seen=None, owed=write or r.owed) for i, r in self._records.items()}

    def reopen_conflicts(self) -> None:
        self._records |= {i: replace(r, seen=None) for i, r in self._records.items() if r.outcome.conflicts}

    def sending(self, steps: Iterable[Step]) -> None:
        """A change may land though its answer is lost, so what we knew of the object no longer holds."""
        self.has_sent = True
        for step in steps:
            if step.fresh:
                self._records.pop(step.declared.identity, None)
                self.changes += 1

    def sent(self, step: Step, result: Result, seen: Observed | None, manager: str) -> None:
        identity, outcome = step.declared.identity, APPLIED if result.outcome == APPLIED else result.outcome  # one copy
        if outcome.standing in _RECORDED:
            self._records[identity] = Record(step.declared.payload, seen, outcome)
            self.changes += 1
        if result.changed and backoff.restored(step, seen, manager):
            repair = backoff.repair_of(step)
            self._repeats[repair] = backoff.repeated(self._repeats.get(repair), step, result.forced, time.monotonic())
        elif self._repeats and not step.again:
            self._repeats.pop((identity, True), None)
            self._repeats.pop((identity, False), None)

    def has_seen(self, live: Observed) -> bool:
        seen = (record := self._records.get(live.identity)) and record.seen
        return bool(seen and (seen.uid, seen.version) == (live.uid, live.version))

    def end_backoff(self) -> None:
        self._repeats = {}

    def paused(self) -> dict[backoff.Repair, Outcome]:
        now = time.monotonic()
        self._repeats = {repair: each for repair, each in self._repeats.items() if not each.is_over(now)}
        return {repair: each.outcome for repair, each in self._repeats.items() if now < each.paused_until}

    def doubted(self, among: Collection[Identity]) -> dict[Identity, Outcome]:
        """The objects whose last repair will probably be undone too."""
        now = time.monotonic()
        return {i: each.outcome for (i, _), each in self._repeats.items() if now < each.doubted_until and i in among}

    def backoff_deadlines(self) -> list[float]:
        now = time.monotonic()
        return [at for each in self._repeats.values() for at in (each.doubted_until, each.paused_until) if at > now]
