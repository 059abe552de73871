"""The pass: fetch, render, observe, plan, apply, prune, report. It is the same for every kind of event."""

import time
from dataclasses import replace
from functools import partial

from estate.controllers.estate import findings, gates
from estate.controllers.estate.context import Pass
from estate.engine import planner
from estate.engine.apply.applier import Result
from estate.engine.apply.rollout import Rollout
from estate.engine.prune.facts import Gatherer, enforced
from estate.engine.prune.strays import find_strays
from estate.engine.revision import Revision
from estate.model.problem import Problem
from estate.plan import repairs
from estate.plan.policy import Step
from estate.plan.report import Findings, Report


async def reconcile(this: Pass) -> Report:
    """Raises Stale, or ApiError when the server cannot be reached."""
    report, applied, rollout = this.report, this.state.applied, None
    try:
        rollout = await gates.start(this, await render(this))
    except Problem as problem:
        report.problem = problem  # nothing of that revision is written; the one before stays in force
    if (current := applied.revision) is None:
        return report
    rollout = rollout or await _plan_repairs(this, current)
    applied.sending(rollout.plan.steps)
    await rollout.run(partial(_applied, this))
    if not report.is_loading:
        report.findings = await findings.of_applies(this, current, rollout)
        await _prune(this, current, rollout, report.findings)
    return report


async def render(this: Pass) -> Revision:
    """Raises Problem."""
    try:
        latest = await this.state.source.render(this.subject, this.client, this.estate.status)
    finally:
        this.report.attempted = this.state.source.name
    this.report.declared = len(latest.desired.objects)
    if latest.objection:
        raise latest.objection.with_traceback(None)
    return latest


async def _plan_repairs(this: Pass, current: Revision) -> Rollout:
    """For the revision that stays in force while a newer one cannot start."""
    applied, spec = this.state.applied, this.subject.spec
    subject = replace(this.subject, spec=repairs.as_approved(spec, current.spec))
    cleared = applied.cleared if spec.approval == "Manual" else None
    records = applied.records_for(current)
    return await planner.plan(subject, this.client, this.peers, current, records, applied.returns(), cleared)


def _applied(this: Pass, step: Step, result: Result) -> None:
    this.state.applied.sent(step, result, this.client.members.record(result.body) if result.body else step.target)
    if result.body:
        this.state.health.record(result.body, time.time(), changed=result.changed)
    if result.changed:
        this.actions.append((result.action, step.declared.identity))
    for dispute in result.forced:
        message = f"{step.declared.identity}: took {', '.join(dispute.fields)} from {dispute.holder.manager}"
        this.reporter.event(this.estate, "Forced", message, warning=True)


async def _prune(this: Pass, current: Revision, rollout: Rollout, found: Findings) -> None:
    subject, state, declared = this.subject, this.state, current.desired.objects
    strays, unlisted = await find_strays(subject, this.client, this.peers, declared)
    going = [*rollout.plan.orphans, *(strays if subject.spec.policy.strays == "Delete" else ())]
    # A fetch that fails says nothing of a newer revision. The source then cannot confirm, which holds as well.
    fetch_failed = state.source.name is None and state.source.is_head and state.source.revision is current
    cause = enforced(current, rollout.outcomes, superseded=this.report.problem is not None and not fetch_failed)
    decision = await state.pruner.run(
        Gatherer(subject, this.client, this.peers, cause, going, declared),
        done=lambda departure, action: this.actions.append((action, departure.identity)),
        source=lambda: state.source.answer(state.estate.spec),
        approve=partial(this.approved, current),
    )
    findings.add_pruning(this, found, decision, strays, unlisted)
