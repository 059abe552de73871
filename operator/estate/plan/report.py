"""What a pass found out, before it is cut down to a status."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from estate.model.identity import Identity
from estate.model.problem import Problem, Reason
from estate.model.status import Finding, Rollback, Unswept
from estate.plan.approval import Proposal
from estate.plan.masking import one_line
from estate.plan.outcome import Outcome, Standing


@dataclass(frozen=True, slots=True, order=True)
class Note:
    """Something to say about one object."""

    identity: Identity
    api_version: str
    reason: str
    message: str

    def finding(self) -> Finding:
        reference = self.identity.reference(self.api_version)
        return Finding.model_validate({"object": reference, "reason": self.reason, "message": one_line(self.message)})


@dataclass(frozen=True, slots=True)
class Blocker:
    """A hook or a member that a rollout waits for."""

    note: Note
    blame: Reason
    permanent: bool = False
    is_hook: bool = False


@dataclass(frozen=True, slots=True)
class Halt:
    """Where a rollout stands still."""

    position: str
    blockers: Sequence[Blocker]
    later: Collection[Identity] = ()  # the members whose wave has not come

    @property
    def worst(self) -> Blocker:
        return min(self.blockers, key=lambda each: (not each.permanent, each.blame is Reason.ROLLING_OUT, each.note))


@dataclass
class Findings:
    """How the revision that is being enforced stands in the cluster."""

    revision: str | None = None
    digest: str | None = None
    render_digest: str | None = None
    declared: int = 0
    outcomes: Mapping[Identity, Outcome] = field(default_factory=dict)  # the notable ones; the rest are applied
    api_versions: Mapping[Identity, str] = field(default_factory=dict)  # of those
    held: Sequence[Note] = ()  # orphans and strays
    stuck: Sequence[Note] = ()  # orphans whose leaving the server refused
    strays: Sequence[Note] = ()
    unhealthy: Sequence[Note] = ()
    unfinished_jobs: Sequence[Note] = ()
    addresses: Sequence[Note] = ()
    target_failures: Sequence[Finding] = ()
    warnings: Sequence[Finding] = ()
    unswept: Sequence[Unswept] = ()
    halt: Halt | None = None
    shared: int = 0
    skipped_files: int = 0
    prune_limit: int | None = None

    def notes(self, standing: Standing) -> list[Note]:
        return [
            Note(identity, self.api_versions[identity], outcome.reason, outcome.message)
            for identity, outcome in self.outcomes.items()
            if outcome.standing is standing
        ]

    def all_held(self) -> list[Note]:
        return [*self.held, *self.notes(Standing.HELD)]

    def conflicts_by_manager(self) -> Counter[str]:
        return Counter(dispute.holder.manager for outcome in self.outcomes.values() for dispute in outcome.conflicts)


@dataclass
class Report:
    problem: Problem | None = None  # why the latest revision is not the one being enforced
    rejected: Sequence[Note] = ()  # its objects that failed preflight
    attempted: str | None = None
    declared: int | None = None  # how many objects it has
    findings: Findings | None = None  # None when nothing was looked at, so that the last findings stand
    proposal: Proposal | None = None
    prune_limit: int | None = None
    rollback: Rollback | None = None  # while one holds

    @property
    def is_loading(self) -> bool:
        """A rollback does not wait for the source."""
        return self.problem is not None and self.problem.reason is Reason.RECONCILING and not self.rollback

    @property
    def is_at_rest(self) -> bool:
        """All is applied and healthy, and nothing waits."""
        if (found := self.findings) is None or self.problem or self.rollback or self.proposal:
            return False
        open_matters = found.halt, found.held, found.stuck, found.unhealthy, found.unfinished_jobs, found.unswept
        unapplied = any(each.standing is not Standing.APPLIED for each in found.outcomes.values())
        return not (any(open_matters) or found.target_failures or unapplied)

    @property
    def will_retry(self) -> bool:
        """Whether something failed that may go well another time."""
        found = self.findings or Findings()
        failed = any(o.standing is Standing.FAILED and not o.permanent for o in found.outcomes.values())
        blockers = found.halt.blockers if found.halt else ()
        failed |= any(not each.permanent and each.blame is not Reason.ROLLING_OUT for each in blockers)
        return failed or bool(found.stuck) or (self.problem is not None and is_passing(self.problem))


def is_passing(problem: Problem) -> bool:
    waits_for_an_event = (
        Reason.AWAITING_APPROVAL,
        Reason.FROZEN,
        Reason.ROLLING_OUT,
        Reason.SUSPENDED,
        Reason.RECONCILING,
        Reason.DELETING,
    )
    return not problem.permanent and problem.reason not in waits_for_an_event


def worst(failures: Sequence[Outcome]) -> Problem:
    """One Problem for several failed objects: the first one's words, and how many more there are."""
    first = min(failures, key=lambda outcome: (not outcome.permanent, outcome.message))
    more = f" {len(failures) - 1} more in status.failed." if len(failures) > 1 else ""
    return Problem(first.blame, first.message + more, all(outcome.permanent for outcome in failures))
