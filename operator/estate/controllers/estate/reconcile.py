"""The whole pass: fetch, render, observe, plan, apply, prune, report. partial_pass.py has the short one."""

import time
from dataclasses import replace
from functools import partial

from estate.controllers.estate import findings, gates, revisions, rollbacks, signers, waves
from estate.controllers.estate.context import Pass
from estate.engine.apply.execution import Execution
from estate.engine.apply.marks import mark_kept, mark_output
from estate.engine.apply.result import Result
from estate.engine.prune.facts import Gatherer, enforced
from estate.engine.prune.strays import find_strays
from estate.engine.revision import Revision
from estate.model.problem import Problem
from estate.plan import rollback
from estate.plan.order import ESTATE
from estate.plan.outcome import notable
from estate.plan.policy import Step
from estate.plan.report import Findings, Report
from estate.plan.strays import to_delete


async def reconcile(this: Pass) -> Report:
    """Raises Stale, or ApiError when the server cannot be reached."""
    await revisions.restore(this)
    latest, execution, waiting = await render(this), None, None
    rollbacks.recognise(this)
    await rollbacks.on_request(this)
    if latest and not this.state.history.holding:
        try:
            execution = await gates.start(this, latest)
        except gates.CommitWaits as waits:
            waiting = waits.problem
        except Problem as problem:
            this.report.problem = problem  # nothing of that revision is written; the one before stays in force
    execution = await _enforce(this, execution)
    if (
        execution
        and this.report.findings
        and not await waves.on_failure(this, execution)
        and await rollbacks.on_failure(this)
    ):
        await _enforce(this, None)
    this.report.problem = this.report.problem or waiting
    return this.report


async def render(this: Pass) -> Revision | None:
    """The source's latest revision. If there is none to apply, the report says why."""
    report, state = this.report, this.state
    try:
        latest = await state.source.render(this.subject, this.client, state.applied.revision)
        report.declared, report.problem = len(latest.desired.objects), latest.objection
    except Problem as problem:
        report.problem = problem
    report.attempted = state.source.name
    return None if report.problem else latest


async def _enforce(this: Pass, execution: Execution | None) -> Execution | None:
    report, applied = this.report, this.state.applied
    report.rollback = this.state.history.holding
    await revisions.keep_snapshots(this)
    this.state.history.distrusted(distrust := None if execution else await signers.why_not_enforce(this))
    if distrust:
        this.state.pruner.pause()
        return None
    if applied.revision is None or (report.is_loading and not applied.has_sent):
        return None  # a snapshot may be out of date, so the source has the first word
    if execution is None and this.state.history.rollback:
        execution = await rollbacks.plan(this, applied.revision)
    execution = execution or await revisions.plan_earlier(this, applied.revision)
    halt = await waves.apply(this, applied.revision, execution, partial(record_apply, this))
    if not report.is_loading:
        report.findings = replace(await findings.of_applies(this, applied.revision, execution), halt=halt)
        this.wake_at_dates(this.state.history.judge(report.findings, this.subject.spec, time.time()))
        await _prune(this, applied.revision, execution, report.findings)
    return execution


def record_apply(this: Pass, step: Step, result: Result) -> None:
    seen = this.client.members.record(result.body) if result.body else step.target
    this.state.applied.sent(step, result, seen, this.subject.holder.manager)
    if result.body and step.declared.identity.group_kind == ESTATE:
        this.services.directory.seen(result.body)  # others must know of the child once we say that it is applied
    if result.body:
        this.state.health.record(result.body, time.time(), changed=result.changed)
    if result.changed:
        this.actions.append((result.action, step.declared.identity))
        for text in result.warnings:
            this.reporter.event(this.estate, "ServerWarning", f"{step.declared.identity}: {text}", warning=True)
    for dispute in result.forced:
        message = f"{step.declared.identity}: took {', '.join(dispute.fields)} from {dispute.holder.manager}"
        this.reporter.event(this.estate, "Forced", message, warning=True)


async def _prune(this: Pass, current: Revision, execution: Execution, found: Findings) -> None:
    subject, state, declared, held = this.subject, this.state, current.desired.named, this.report.rollback
    strays, unlisted = await find_strays(subject, this.client, this.peers, declared)
    going = [*execution.plan.orphans, *to_delete(subject.spec, strays)]
    # A fetch that fails says nothing of a newer revision. The source then cannot confirm, which holds as well.
    fetch_failed = state.source.name is None and state.source.is_head and state.source.revision is current
    outcomes = notable(execution.outcomes)
    unmarked = await mark_kept(subject, this.client, state.source.marked([e.identity for e in execution.plan.orphans]))
    cause = replace(
        enforced(current, outcomes),
        superseded=bool(unmarked) or (this.report.problem is not None and not fetch_failed and not held),
        rolling_out=found.halt is not None,
        unproven=rollback.is_unproven(state.history.entries, subject.spec),
        undone=state.history.undone if held else None,
    )
    decision = await state.pruner.run(
        Gatherer(subject, this.client, this.peers, cause, going, declared),
        done=lambda departure, action: this.actions.append((action, departure.identity)),
        source=partial(rollbacks.source_answer, this, current),
        approve=partial(this.approved, current),
    )
    findings.add_pruning(this, found, decision, strays, unlisted)
    unapplied = (identity for identity, outcome in outcomes.items() if outcome.is_unapplied)
    unmarked += await mark_kept(subject, this.client, execution.desired.to_mark(unapplied))
    unmarked += await mark_output(subject, this.client, execution.desired.objects.values())
    found.stuck = [*found.stuck, *unmarked]
