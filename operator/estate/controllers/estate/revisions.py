"""Puts a revision in force, from the source or from a snapshot, and keeps its history entry current."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from estate.cluster.errors import ApiError
from estate.controllers.estate import hook_runs
from estate.controllers.estate.context import Pass
from estate.engine import coverage, ordering, planner
from estate.engine.apply.execution import Execution
from estate.engine.ordering import Ordering
from estate.engine.revision import Revision, revise
from estate.model.content import Commit, Rendering
from estate.model.observed import Observed
from estate.model.problem import Problem
from estate.model.spec import Spec
from estate.model.status import HistoryEntry, PlannedChange
from estate.model.wording import listing
from estate.plan import changes, made_up, repairs, rollouts, waves
from estate.plan.outcome import Action
from estate.plan.rollback import Undone
from estate.plan.status import timestamp


async def restore(this: Pass) -> None:
    """A new process goes on from the snapshot of the revision in force."""
    state, status, head = this.state, this.estate.status, this.state.history.head
    if state.applied.revision or not head:
        return
    try:
        revision = await from_snapshot(this, head)
    except ApiError as error:
        state.snapshots.failed(error)
        return
    except Problem:  # a newer release may refuse what an older one rendered
        return
    state.applied.recall(None)
    if revision:
        name = status.revision if revision.key == status.applied_digest else None  # a commit that took no entry
        state.applied.restore(replace(revision, name=name or revision.name), status)
        await _restore_earlier(this, revision)


async def _restore_earlier(this: Pass, current: Revision) -> None:
    state, position = this.state, this.state.rollout.position
    before = next(iter(state.history.entries[1:]), None)
    if state.rollout.open and position and before and before.outcome == "Healthy":
        every = waves.of(current.desired, this.subject.spec, state.rollout.open.operation)
        with suppress(ApiError, Problem):
            if found := await from_snapshot(this, before):
                later = waves.after(every, position)
                state.applied.restore_earlier({i: each for i, each in found.desired.objects.items() if i in later})


async def from_snapshot(this: Pass, entry: HistoryEntry) -> Revision | None:
    """Raises ApiError or Problem."""
    found = await this.state.snapshots.read(entry.snapshot, this.subject.spec) if entry.snapshot else None
    return await as_declared_then(this, entry.revision, found.rendering, found.spec) if found else None


async def as_declared_then(this: Pass, name: str, rendering: Rendering, spec: Spec) -> Revision:
    services, current = this.services, this.state.applied.revision
    subject = services.subject(this.estate, spec)
    return await revise(subject, this.client, services.ducks, name, rendering, current)


async def plan_earlier(this: Pass, revision: Revision, undone: Undone | None = None) -> Execution:
    """For a revision that is not the source's latest. A rollback writes what it can, and needs no approval."""
    applied, spec = this.state.applied, this.subject.spec
    subject = replace(this.subject, spec=repairs.as_approved(spec, revision.spec))
    if this.state.rollout.open and spec.approval == "Manual":
        applied.clear_rollout()
    cleared = applied.cleared if spec.approval == "Manual" and not undone else None
    records, paused = applied.records_for(revision), applied.paused()
    return await planner.plan(subject, this.client, this.peers, revision, records, paused, cleared, undone=undone)


async def plan_repairs(this: Pass, revision: Revision) -> Execution:
    """It changes nothing that was not sent in just that form before."""
    applied = this.state.applied
    records = applied.records_for(revision)
    return await planner.plan(this.subject, this.client, this.peers, revision, records, applied.paused(), cleared=())


async def ordering_of(
    this: Pass, revision: Revision, execution: Execution, *, returning: bool = False
) -> Ordering | None:
    applied, status = this.state.applied, this.state.with_progress(this.estate.status)
    before, records = applied.revision.desired if applied.revision else None, applied.records_for(revision)
    return await ordering.find(this.subject, revision, execution, status, before, records, returning=returning)


async def changes_of(
    this: Pass, revision: Revision, execution: Execution, order: Ordering | None
) -> tuple[list[PlannedChange], dict[str, int]]:
    applied = this.state.applied
    records, before = applied.records_for(revision), applied.revision.desired if applied.revision else None
    await execution.compare([Action.UPDATE], unless=records)
    await execution.find_recreates(each for each in execution.due() if each.declared.identity not in execution.previews)
    drops = changes.dropped(execution.plan.orphans, before, this.estate.status)
    if undone := this.state.history.undone:  # the rollback spared these, so it is this revision that drops them
        listed = {each.uid for each in drops}
        drops += (each for each in execution.plan.orphans if each.uid not in listed and undone.may_have_taken(each))
    declared = changes.newly_declared(execution.plan, revision.desired, before, this.estate.status)
    writes = [*execution.changes(), *(order.runs() if order else ())]
    return changes.listed(writes, drops, declared, records, [revision.desired, *filter(None, [before])])


async def put_in_force(
    this: Pass,
    revision: Revision,
    execution: Execution,
    order: Ordering | None = None,
    commit: Commit | None = None,
    rollback_to: int | None = None,
    *,
    anew: bool = False,
) -> None:
    """Its entry is not published yet. `anew` says that it may change things though the newest entry has its digests."""
    state = this.state
    if anew or not state.history.has(revision):
        goes_on = not rollback_to and continues(this, revision)
        listed, totals = ([], {}) if goes_on and not anew else await changes_of(this, revision, execution, order)
        head, unfinished = state.history.head, state.rollout.open or this.estate.status.failed
        if not goes_on:
            await _begin_rollout(this, revision, order if totals else None)
        digests = {"input_digest": revision.digests.inputs, "content_digest": revision.digests.content}
        # The revert of what was never applied changes nothing, but must not pass for the same revision.
        reverts = head and unfinished and not goes_on and head.content_digest != revision.digests.content
        if head and not totals and not rollback_to and not reverts:
            signers = head.signers if head.content_digest == revision.digests.content else None
            state.history.amend(**digests, snapshot=None, signers=signers)
        else:
            entry = {
                "number": head.number + 1 if head else 1,
                "revision": revision.name,
                "started_at": timestamp(time.time()),
                "outcome": "Progressing",
                "rollback_to": rollback_to,
                "changes": listed or None,
                "totals": totals or None,
            }
            state.history.add(HistoryEntry.model_validate(entry | digests | (commit._asdict() if commit else {})))
            _warn_of_new_values(this, revision, order)
    elif (before := state.applied.revision) and _has_other_values(revision.rendering, before.rendering):
        state.history.amend(snapshot=None)
    state.history.signed_by(state.source.signers_of(revision))
    _tell_pruner(this, revision, execution.plan.orphans)
    state.applied.accept(revision)
    state.rollout.accept(revision)


def _has_other_values(new: Rendering, old: Rendering) -> bool:
    """The digests of an entry leave made-up values out, but its snapshot must have the ones in force."""
    return bool(new.volatile) and new.manifests != old.manifests


def continues(this: Pass, revision: Revision) -> bool:
    return rollouts.continues(this.state.with_progress(this.estate.status), revision.digests)


async def _begin_rollout(this: Pass, revision: Revision, order: Ordering | None) -> None:
    """In the place of the open one. A hook of that one that is a member now stays, unless it must run again."""
    state = this.state.rollout
    await hook_runs.give_up(this, revision.desired.objects)
    owes_hooks = rollouts.owes_hooks(state.open)
    state.end()
    if order and order.takes_turns:
        state.begin(order.operation, order.waves[0].position, takes_over=owes_hooks)


def _warn_of_new_values(this: Pass, revision: Revision, order: Ordering | None) -> None:
    before = this.state.applied.revision
    running = (each for wave in order.waves for each in wave.hooks) if order else ()
    for declared in (*revision.desired.objects.values(), *running):
        if declared.manifest.replaces and not (before and before.rendering.key == revision.rendering.key):
            message = f"{declared.identity}: {made_up.warning(declared.manifest.replaces)}"
            this.reporter.event(this.estate, "ValueReplaced", message, warning=True)


def _tell_pruner(this: Pass, revision: Revision, found: Sequence[Observed]) -> None:
    subject, applied, pruner = this.subject, this.state.applied, this.state.pruner
    members, new = this.client.members.of(subject.ref).values(), applied.is_new(revision)
    may_return = members if new and pruner.has_orphans else ()
    declared = {each.uid for each in may_return if each.identity in revision.desired.objects}
    before = applied.revision.desired.objects.keys() if new and applied.revision else set()
    dropped, orphans = before - revision.desired.objects.keys(), len(subject.in_scope(found))
    if applied.revision and applied.revision.digests != revision.digests:
        pruner.ask_again()
    if not (dropped or found or pruner.limit):
        return pruner.accept(declared, 0, 0, hidden=False)
    unswept = bool(coverage.unswept(subject, this.client, even_briefly=True))
    hidden = unswept or orphans < sum(subject.believes(each.identity) for each in found)
    counts = max(orphans, len(dropped) * unswept), max(len(subject.in_scope(members)), len(before) * unswept)
    return pruner.accept(declared, *counts, hidden=hidden)


async def keep_snapshots(this: Pass) -> None:
    snapshots = this.state.snapshots
    await snapshots.keep(this.state.applied.revision, this.subject.spec)
    this.wake_at([snapshots.retry_at])
    if lost := snapshots.take_lost():
        message = f"The snapshot of revision {listing(sorted(lost))} is lost or damaged, and is not used."
        this.reporter.event(this.estate, "SnapshotLost", message, warning=True)
