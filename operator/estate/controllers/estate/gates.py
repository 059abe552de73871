"""Whether a revision may start: its dependencies, windows, preflight and approval."""

import time
from collections.abc import Collection
from dataclasses import replace

from estate.controllers.estate import dependencies, hook_runs, revisions
from estate.controllers.estate.context import Pass
from estate.engine import ordering, planner
from estate.engine.apply.execution import Execution
from estate.engine.ordering import Ordering
from estate.engine.prune.facts import Gatherer, enforced
from estate.engine.revision import Revision
from estate.engine.workers import Stale
from estate.model import marker
from estate.model.problem import Problem, Reason
from estate.model.wording import counted, short_revision
from estate.plan import leaving, repairs, takeovers, waves, windows
from estate.plan.approval import Proposal
from estate.plan.conditions import annotate_command, approval_command
from estate.plan.report import Note, worst

_WORTH_ANNOUNCING = 20  # fewer changes are over before anyone could read that they had begun


class CommitWaits(Exception):
    """Only the commit is new. The revision in force is still the latest, and nothing of it is held up."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


async def start(this: Pass, latest: Revision) -> Execution:
    """Puts the revision in force, or raises CommitWaits or the Problem that stops it."""
    subject, state, applied, status = this.subject, this.state, this.state.applied, this.estate.status
    resumed = state.rollout.open is not None and state.history.has(latest)
    if applied.revision is None and (resumed or latest.key == status.applied_digest):
        name = status.revision if latest.key == status.applied_digest else state.history.entries[0].revision
        applied.restore(replace(latest, name=name or latest.name), status)
    if resumed and subject.spec.approval == "Manual":
        applied.clear_rollout()
    after_rollback = state.history.rollback is not None  # even a revert then changes what the rollback left alone
    new = applied.is_new(latest) or after_rollback
    if faults := windows.faults(subject.spec.windows):
        raise Problem(Reason.INVALID_SPEC, faults[0], permanent=True)
    await state.health.rules.check(subject.spec.health)
    same_commit = latest.name == (applied.revision.name if applied.revision else status.revision)
    # A commit that changes nothing here waits too: Ready at a commit tells a dependant that all before it are.
    if (new or not same_commit) and (problem := await dependencies.unmet(this, latest.name, changes=new)):
        if new or applied.revision is None:
            raise problem
        applied.accept(replace(applied.revision, expansion=latest.expansion))  # the key leaves out what it holds
        raise CommitWaits(problem)
    execution = await planner.plan(
        subject, this.client, this.peers, latest, applied.records_for(latest), applied.paused()
    )
    loader = state.source.loader
    if latest.rendering.chart and takeovers.needs_a_render(execution.plan, looks_up_again=loader.rests_on_lookups):
        loader.render_again()
        raise Stale("an object to take over has got other values since the render")
    order = None
    if after_rollback or (new and not state.history.has(latest) and not revisions.continues(this, latest)):
        order = await revisions.ordering_of(this, latest, execution)
        await _windows(this, latest, execution, order)
        if not revisions.continues(this, latest) and (hook := await hook_runs.at_work(this)):
            raise Problem(
                Reason.ROLLING_OUT,
                f"{short_revision(latest.name)} waits until {hook}, of the last revision, has ended.",
            )
    elif state.rollout.open:
        execution.follow(waves.of(execution.desired, subject.spec, state.rollout.open.operation))
    manual = subject.spec.approval == "Manual" and (new or not await _is_cleared(execution, applied.cleared))
    if new or manual:
        await _preflight(this, latest, execution, order, compare=manual)
    granted = await _approval(this, latest, execution, order) if manual else None
    if subject.spec.approval == "Manual":
        execution.limit_to(applied.cleared)
    commit = None if same_commit and status.history else state.source.commit
    await revisions.put_in_force(this, latest, execution, order, commit, anew=after_rollback)
    state.history.set_rollback(None)
    if granted:
        state.pruner.grant(granted)
    changes, limit = sum(step.fresh for step in execution.plan.steps), state.pruner.limit
    # The spent approval and the limit must outlive a crash half way.
    if granted or (new and changes and (changes > _WORTH_ANNOUNCING or limit)):
        await revisions.keep_snapshots(this)
        begun = Problem(Reason.RECONCILING, f"Applying {counted(changes, 'object')} of {short_revision(latest.name)}.")
        await this.reporter.publish(state, this.estate, replace(this.report, problem=begun, prune_limit=limit))
    return execution


async def _is_cleared(execution: Execution, cleared: Collection[repairs.ApprovalKey]) -> bool:
    """An approved update may since have turned out to be a recreate."""
    steps = execution.plan.steps
    if not all(repairs.is_cleared(step, cleared) for step in steps):
        return False
    await execution.find_recreates(step for step in steps if repairs.as_cleared(step, cleared).unapproved)
    return not execution.recreates()


async def _windows(this: Pass, latest: Revision, execution: Execution, order: Ordering | None) -> None:
    freeze, token = windows.freeze(this.subject.spec.windows, time.time()), latest.digests.content[-12:]
    if freeze is None or this.estate.annotations.get(marker.UNFREEZE, "").strip() == token:
        return
    if changes := sum((await revisions.changes_of(this, latest, execution, order))[1].values()):
        this.wake_at_dates([freeze.until])
        command = annotate_command(this.estate.ref, marker.UNFREEZE, token)
        message = f"{short_revision(latest.name)} waits {freeze.words}, because {freeze.cause}."
        raise Problem(Reason.FROZEN, f"{message} To start its {counted(changes, 'change')} now: {command}")


async def _preflight(
    this: Pass, latest: Revision, execution: Execution, order: Ordering | None, *, compare: bool
) -> None:
    await execution.preflight(compare=compare, first=this.state.applied.rejected_of(latest))
    this.state.applied.reject(latest, execution.rejected)
    rejected = [(latest.desired.objects[identity], outcome) for identity, outcome in execution.rejected.items()]
    if order and not rejected:
        rejected = await ordering.obstacles(this.subject, this.client, this.peers, order, execution)
    if rejected:
        this.report.rejected = [Note(each.identity, each.api_version, o.reason, o.message) for each, o in rejected]
        for identity in {each.identity for each, _ in rejected} - this.client.members.of(this.subject.ref).keys():
            this.client.watch_object(identity)
        raise worst([outcome for _, outcome in rejected])


async def _approval(this: Pass, latest: Revision, execution: Execution, order: Ordering | None) -> Proposal | None:
    orphans, declared = execution.plan.orphans, latest.desired.named
    gatherer = Gatherer(this.subject, this.client, this.peers, enforced(latest, {}), orphans, declared)
    leavers = [change for each, change in await this.state.pruner.forecast(gatherer) if leaving.is_leaving(each)]
    changes = [*execution.changes(), *leavers, *(order.runs() if order else ())]
    changes += ordering.dormant(latest, order, this.state.with_progress(this.estate.status))
    granted = this.approved(latest, changes)
    if this.report.proposal:
        command = approval_command(this.estate.ref, this.report.proposal.digest)
        message = f"{counted(len(changes), 'change')} in status.plan. To approve: {command}"
        raise Problem(Reason.AWAITING_APPROVAL, message)
    this.state.applied.clear(execution.plan.steps, execution.recreates())
    return granted
