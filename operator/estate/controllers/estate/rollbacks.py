"""Starts a rollback, on request or on failure, and tells whether one holds."""

from collections.abc import Collection
from dataclasses import replace

from estate.cluster.errors import ApiError
from estate.controllers.estate import revisions
from estate.controllers.estate.context import Pass
from estate.engine.apply.rollout import Rollout
from estate.engine.revision import Revision
from estate.model import marker
from estate.model.content import Commit
from estate.model.json import dig
from estate.model.problem import Problem
from estate.model.resource import ESTATES
from estate.model.status import HistoryEntry, Rollback, RollbackRequest
from estate.plan import entries, history, rollback
from estate.plan.peers import NEVER, Answer

_ANNOTATION = ("f:metadata", "f:annotations", f"f:{marker.ROLLBACK}")


def holding(this: Pass) -> Rollback | None:
    """The rollback, unless the source has rendered something different since."""
    state, latest = this.state.history.rollback, this.state.source.revision
    return state if latest is None or rollback.rejects(state, latest.digests) else None


def source_answer(this: Pass, current: Revision) -> Answer:
    """A rollback needs no source. It is asked all the same, since a fix may have been pushed."""
    answer = this.state.source.answer(this.state.estate.spec)
    if not holding(this):
        return answer
    return replace(answer, doubt=None, revision=current.key if answer.as_of > NEVER else None)


async def on_request(this: Pass) -> None:
    """Acts once on the annotation estate.dev/rollback. Raises ApiError."""
    past, value = this.state.history, this.estate.annotations.get(marker.ROLLBACK)
    if value is None:
        return past.answer(None)
    if past.request and past.request.value == value[:64]:
        return None
    refusal = None
    if value.strip() == rollback.RESUME:
        past.set_rollback(past.rollback and past.rollback.model_copy(update={"rejected": []}))
    elif isinstance(target := rollback.requested(past.entries, value.strip()), str):
        refusal = target
    else:
        latest = this.state.source.revision
        refusal = await _start(this, target, "it was asked for", latest.digests if latest else ())
    return past.answer(RollbackRequest(value=value[:64], refusal=refusal and f"{marker.ROLLBACK}: {refusal}"))


async def on_failure(this: Pass) -> bool:
    """Whether it has begun one. Raises ApiError."""
    past = this.state.history
    while rollback.is_due(past.entries, this.subject.spec) and (target := history.last_healthy(past.entries)):
        if await _start(this, target, past.entries[0].message or "it failed") is None:
            return True
        if history.last_healthy(past.entries) is target:
            break
    return False


async def plan(this: Pass, current: Revision) -> Rollout:
    """For the revision that was returned to, which goes on following its forEach targets."""
    if current.spec.for_each:
        current = await revisions.as_declared_then(this, current.name, current.rendering, current.spec)
    rollout = await revisions.plan_earlier(this, current, returning=True)
    await revisions.put_in_force(this, current, rollout)
    return rollout


async def remove_request(this: Pass) -> None:
    """So that the same can be asked again. One that a manifest declares would only come back, so it stays."""
    request, api = this.state.history.request, this.services.api
    if request is None or request.refusal:
        return
    body = await api.get(ESTATES, *this.estate.ref, metadata_only=True)
    if body is None or dig(body, "metadata", "annotations", marker.ROLLBACK) != request.value:
        return
    if not any(h.operation == "Apply" and _ANNOTATION in paths for h, paths in entries.held_fields(body).items()):
        metadata = {"resourceVersion": body["metadata"]["resourceVersion"], "annotations": {marker.ROLLBACK: None}}
        this.services.directory.seen(await api.patch(ESTATES, *this.estate.ref, {"metadata": metadata}))
        this.state.history.answer(None)


async def _start(this: Pass, target: HistoryEntry, cause: str, waiting: Collection[str] = ()) -> str | None:
    """Returns why it cannot."""
    past = this.state.history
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
    begun = rollback.begun(past.entries, target, past.rollback, cause, waiting)
    rollout = await revisions.plan_earlier(this, revision, returning=True)
    commit = Commit(target.author, target.subject or "") if target.author else None
    await revisions.put_in_force(this, revision, rollout, commit, target.number)
    past.amend(snapshot=target.snapshot)
    past.set_rollback(begun)
    return None
