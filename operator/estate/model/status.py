"""The Estate's status, and every part of it by name. Lists are sorted and capped; `summary` is exact."""

from typing import Annotated, Literal

from pydantic import Field

from estate.model.chart import ChartRender
from estate.model.findings import Contest, Finding, MemberAddress, ObjectRef, Unswept
from estate.model.history import HistoryEntry, PlannedChange, Rollback, RollbackRequest
from estate.model.identity import Identity
from estate.model.outbox import Notification, PastOutcome, ReceiverStatus
from estate.model.peers import Question, Rendered, ServedBy
from estate.model.rollout import HookRun, RolloutStatus
from estate.model.schema import Model, Timestamp, keyed_by

__all__ = [
    "ChartRender",
    "Condition",
    "Contest",
    "Finding",
    "HistoryEntry",
    "HookRun",
    "MemberAddress",
    "Notification",
    "ObjectRef",
    "PastOutcome",
    "PendingPlan",
    "PlannedChange",
    "Question",
    "ReceiverStatus",
    "Rendered",
    "Rollback",
    "RollbackRequest",
    "RolloutStatus",
    "ServedBy",
    "Status",
    "Summary",
    "Timestamp",
    "Unswept",
]


class Condition(Model):
    type: str
    """What the condition is about."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """One word for the cause."""
    message: str
    """What is wrong, where, and what to do about it."""
    observed_generation: int
    """The generation of the spec that it speaks of."""
    last_transition_time: Timestamp
    """When `status` last changed."""


class Summary(Model):
    declared: int = 0
    """Objects in the revision."""
    applied: int = 0
    """Declared objects that are applied, contested fields aside."""
    shared: int = 0
    """Members that another Estate also owns or contributes to."""
    conflicts: int = 0
    """Pairs of an object and a manager that holds a contested field of it."""
    held: int = 0
    """Objects that a guard holds."""
    failed: int = 0
    """Objects that could not be applied, or could not leave."""
    unhealthy: int = 0
    """Members that are Progressing or Failed."""
    drifted: int = 0
    """Objects that differ from the revision, under `drift: Report`."""
    strays: int = 0
    """Objects in scope that are neither declared nor any Estate's."""
    yielded: int = 0
    """Pairs of an object and a manager that is left a field of it."""
    skipped_files: int = 0
    """Files in the source that are plainly no manifests."""


class PendingPlan(Model):
    digest: str
    """Set the annotation estate.dev/approve to this, to let the plan run."""
    total: int
    """How many changes the digest covers."""
    changes: list[PlannedChange]
    """The changes, deletes first."""


class Status(Model):
    observed_generation: int = -1
    """The generation of the spec that this status speaks of."""
    field_manager: str | None = None
    """The name that the Estate applies under."""
    revision: str | None = None
    """The last revision that was applied."""
    short_revision: str | None = None
    """The same with its digest cut short, for `kubectl get`."""
    attempted_revision: str | None = None
    """The last revision that was tried."""
    applied_digest: str | None = None
    """A digest of the source and spec that were last applied. After a restart it tells drift from a new revision."""
    render_digest: str | None = None
    """A digest of what the revision was rendered from. While it stands, values that a chart made up are kept."""
    chart: ChartRender | None = None
    """How the chart of the revision in force was rendered, so that it can be rendered the same way again."""
    prune_limit: int | None = None
    """The default prune.limit as it stood when the present orphans began to leave."""
    last_handled_reconcile: str | None = None
    """The last value of the annotation estate.dev/reconcile that was acted on."""
    last_handled_approval: str | None = None
    """The last digest that was approved and run."""
    summary: Summary | None = None
    """Exact totals."""
    conditions: Annotated[list[Condition], Field(json_schema_extra=keyed_by("type"))] = []
    """Ready, Conflicted, Pruned and Healthy; Reconciling and Stalled while they are true."""
    conflicts: list[Contest] = []
    """Declared fields that someone else holds with another value."""
    yielded: list[Contest] = []
    """Declared fields that are left to the manager that holds them."""
    held: list[Finding] = []
    """Objects that a guard holds."""
    failed: list[Finding] = []
    """Objects that could not be applied, or could not leave."""
    drifted: list[Finding] = []
    """Objects that differ from the revision, under `drift: Report`."""
    strays: list[Finding] = []
    """Objects in scope that are neither declared nor any Estate's."""
    unhealthy: list[Finding] = []
    """Members that are Progressing or Failed."""
    unfinished_jobs: list[Finding] = []
    """Jobs that have not completed. An Estate of the same repository that depends on this one waits for them."""
    warnings: list[Finding] = []
    """Things to know that stop nothing."""
    unswept: list[Unswept] = []
    """Kinds in scope that could not be listed, and so may hide orphans."""
    addresses: list[MemberAddress] = []
    """The addresses that members publish."""
    plan: PendingPlan | None = None
    """What awaits approval."""
    rendered: Rendered | None = None
    """What the Estate declares. Another Estate reads this before it deletes an object that this one could take."""
    question: Question | None = None
    """Asks Estates that another process serves to fetch their sources, because an orphan is about to leave."""
    served_by: ServedBy | None = None
    """The one process that may write the members. Absent for one with neither --shard nor --leader-elect."""
    rollout: RolloutStatus | None = None
    """Present while a revision with waves or hooks, or the Estate's delete hooks, are under way."""
    hooks_digest: str | None = None
    """A digest of the hooks of the last revision that was rolled out whole."""
    delete_hooks: bool | None = None
    """The revision in force has hooks for the Estate's deletion."""
    history: list[HistoryEntry] = []
    """The last ten revisions that changed something, newest first."""
    waiting_digests: list[str] | None = None
    """The input and content digests of the last render, if that is not the revision in force."""
    rollback: Rollback | None = None
    """Present while the revision in force is one that was returned to."""
    rollback_request: RollbackRequest | None = None
    """Present while the annotation estate.dev/rollback is."""
    declared_rollback: str | None = None
    """The last estate.dev/rollback that a manifest declared. It is acted on once, however often it is put back."""
    notifications: list[ReceiverStatus] = []
    """For each receiver of spec.notify, what it was told and what it is still owed."""

    def unapplied(self) -> set[Identity]:
        """The objects that `applied_digest` does not vouch for."""
        return {each.object.identity for each in (*self.failed, *self.held) if each.object}
