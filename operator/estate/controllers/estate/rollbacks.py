"""Starts a rollback, on request or on failure, and tells whether one holds."""

from contextlib import suppress
from dataclasses import replace

from estate.cluster.errors import ApiError
from estate.controllers.estate import revisions, signers
from estate.controllers.estate.context import Pass
from estate.engine.apply.execution import Execution
from estate.engine.revision import Revision
from estate.model import marker
from estate.model.content import Commit
from estate.model.problem import Problem
from estate.model.resource import ESTATES
from estate.model.status import HistoryEntry, RollbackRequest
from estate.plan import access, entries, rollback
from estate.plan.masking import one_line
from estate.plan.peers import NEVER, Answer

_ANNOTATION = ("f:metadata", "f:annotations", f"f:{marker.ROLLBACK}")


async def recall(this: Pass) -> None:
    """An Estate that stands still restores nothing. But others must know what it will put back when it goes on."""
    applied, entry = this.state.applied, this.state.history.returned_to
    if entry and applied.enforced is None:
        with suppress(ApiError, Problem):  # its answer then has a doubt
            applied.recall(await revisions.from_snapshot(this, entry))
        this.state.schedule.retry_if(applied.enforced is None, this.subject.spec)


def recognise(this: Pass) -> None:
    """Compares the source's latest revision with what was rolled back."""
    past, latest = this.state.history, this.state.source.revision
    if past.rollback and past.head and latest:
        past.set_rollback(rollback.having_seen(past.rollback, past.entries, latest.name, latest.digests))


def source_answer(this: Pass, current: Revision) -> Answer:
    """A rollback needs no source. It is asked all the same, since a fix may have been pushed."""
    answer = this.state.head_answer()
    if not this.state.history.holding:
        return answer
    return replace(answer, doubt=None, revision=current.key if answer.as_of > NEVER else None)


async def on_request(this: Pass) -> None:
    """Acts once on the annotation estate.dev/rollback. Raises ApiError."""
    past, value = this.state.history, this.estate.annotations.get(marker.ROLLBACK)
    if value is None:
        return past.answer(None)
    if past.request and past.request.value == value[:64]:
        return None
    declared = await _is_declared(this)
    refusal = None if declared and value[:64] == past.declared_request else await _follow(this, value.strip())
    refusal = refusal and one_line(f"{marker.ROLLBACK}: {refusal}")
    return past.answer(RollbackRequest(value=value[:64], refusal=refusal), declared=declared)


async def _follow(this: Pass, request: str) -> str | None:
    """Returns why it cannot."""
    past = this.state.history
    if request == rollback.RESUME:
        past.set_rollback(past.rollback and past.rollback.model_copy(update={"resumed": True, "ended": True}))
        return None
    target = rollback.requested(past.entries, request)
    return target if isinstance(target, str) else await _start(this, target, "it was asked for", by_hand=True)


async def on_failure(this: Pass) -> bool:
    """Whether it has begun one. Raises ApiError."""
    past = this.state.history
    if not rollback.is_due(past.entries, this.subject.spec):
        return False
    target = rollback.last_healthy(past.entries)
    obstacle = target if isinstance(target, str) else await _start(this, target, past.entries[0].message or "it failed")
    past.cannot_return(obstacle)
    return obstacle is None


async def plan(this: Pass, current: Revision) -> Execution:
    """For the revision that was returned to, which goes on following its forEach targets."""
    if current.spec.for_each:
        with suppress(Problem):  # the last targets then stand
            current = await revisions.as_declared_then(this, current.name, current.rendering, current.spec)
    execution = await revisions.plan_earlier(this, current, this.state.history.undone)
    await revisions.put_in_force(this, current, execution)
    return execution


async def remove_request(this: Pass) -> None:
    """So that the same can be asked again. One that a manifest declares would only come back, so it stays."""
    past, estate = this.state.history, this.state.estate
    value = estate.annotations.get(marker.ROLLBACK)
    if past.request is None or past.request.refusal or value != past.request.value:
        return
    if value != past.declared_request or not await _is_declared(this):
        metadata = {"resourceVersion": estate.version, "annotations": {marker.ROLLBACK: None}}
        this.services.directory.seen(await this.services.api.patch(ESTATES, *estate.ref, {"metadata": metadata}))
        past.answer(None)


async def _is_declared(this: Pass) -> bool:
    body = await this.services.api.get(ESTATES, *this.estate.ref, metadata_only=True)
    held = entries.held_fields(body) if body else {}
    return any(holder.operation == "Apply" and _ANNOTATION in paths for holder, paths in held.items())


async def _start(this: Pass, target: HistoryEntry, cause: str, *, by_hand: bool = False) -> str | None:
    """Returns why it cannot. By hand, a revision that is waiting is given up too."""
    past = this.state.history
    if refusal := await signers.why_not_return(this, target):
        return refusal
    try:
        revision = await revisions.from_snapshot(this, target)
    except Problem as problem:
        return f"Revision {target.number} can no longer be used. {problem}"
    except ApiError as error:
        if error.code != 403:
            raise
        this.state.snapshots.failed(error, this.state.applied.revision)
        return f"The operator may not read the snapshot of revision {target.number}."
    if revision is None:
        return f"The snapshot of revision {target.number} is lost or damaged."
    waiting = (by_hand and this.state.waiting_digests()) or ()
    begun = rollback.begun(past.entries, target, past.rollback, cause, waiting, _given_up(this, revision, by_hand))
    execution = await revisions.plan_earlier(this, revision, rollback.undone(past.entries, begun))
    order = await revisions.ordering_of(this, revision, execution, returning=True)
    commit = Commit(target.author, target.subject or "") if target.author else None
    await revisions.put_in_force(this, revision, execution, order, commit, target.number, anew=True)
    past.amend(snapshot=target.snapshot, signers=target.signers)
    past.set_rollback(begun)
    recognise(this)
    return None


def _given_up(this: Pass, returned_to: Revision, by_hand: bool) -> str | None:
    """An Estate may declare its own variables. Putting those back makes the same commit render something new."""
    if returned_to.desired.objects.keys().isdisjoint(access.inputs_of(this.subject.ref, this.subject.spec)):
        return None
    state, status, earlier = this.state, this.estate.status, this.state.history.rollback
    if by_hand:
        return state.source.name or status.attempted_revision or (earlier.rejected_revision if earlier else None)
    return state.applied.revision.name if state.applied.revision else status.revision
