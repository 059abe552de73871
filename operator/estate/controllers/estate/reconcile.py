"""The pass: fetch, render, observe, plan, act, report. It is the same for every kind of event."""

import time
from functools import partial

from estate.cluster.triggers import Interest
from estate.controllers.estate import gates as admission
from estate.controllers.estate.context import Pass
from estate.controllers.estate.findings import take_stock
from estate.controllers.estate.loader import Loaded
from estate.controllers.estate.pruning import prune
from estate.engine import targets
from estate.engine.apply.applier import Result
from estate.engine.revision import Revision, revise
from estate.model.problem import Problem, Reason
from estate.plan.outcome import Action, Record, Standing
from estate.plan.policy import Step
from estate.plan.report import Report


async def reconcile(this: Pass) -> Report:
    """Raises Stale, or ApiError when the server cannot be reached."""
    report, rollout = this.report, None
    try:
        rollout = await admission.admit(this, await _fetch_and_render(this))
    except Problem as problem:
        report.problem = problem  # nothing of that revision is written; the one before stays in force
    current = this.memory.current
    if current is None:
        return report
    rollout = rollout or await admission.plan_repairs(this.actor, this.peers, this.memory, current)
    this.memory.sending(rollout.plan.steps)
    await rollout.run(partial(_applied, this))
    if not report.is_loading:
        report.findings = await take_stock(this, current, rollout)
        await prune(this, current, rollout, report.findings)
    return report


async def _fetch_and_render(this: Pass) -> Revision:
    tracked = this.tracked
    tracked.loader.follow(this.actor.spec, tracked.spec_seen_at)
    loaded = await tracked.loader.latest()
    if loaded is None:
        raise Problem(Reason.RECONCILING, "Fetching and rendering the source.")
    this.report.attempted = loaded.revision
    try:
        latest = tracked.offered = await _revision(this, loaded)
    finally:
        if tracked.digested is not loaded:  # other Estates may be waiting to hear what we declare
            tracked.digested = loaded
            this.world.registry.changed(this.estate.ref)
    this.report.declared = len(latest.desired.objects)
    if latest.objection:
        raise latest.objection.with_traceback(None)
    return latest


async def _revision(this: Pass, loaded: Loaded) -> Revision:
    actor = this.actor
    if isinstance(loaded.rendering, Problem):
        raise loaded.rendering.with_traceback(None)
    expansion = await targets.expand(
        actor.account,
        actor.estate,
        actor.spec,
        this.world.ducks,
        actor.discovery.catalog,
        loaded.rendering.manifests,
        actor.members_in_scope() if actor.spec.for_each else [],
        lambda *interest: actor.interests.add(Interest(*interest)),
    )
    return await revise(
        actor, loaded.revision or "", loaded.rendering, expansion, this.tracked.offered, this.estate.status
    )


def _applied(this: Pass, step: Step, result: Result) -> None:
    identity, outcome = step.declared.identity, result.outcome
    seen = this.actor.members.record(result.body) if result.body else step.target
    if outcome.standing in (Standing.APPLIED, Standing.DRIFTED):
        this.memory.records[identity] = Record(step.declared.payload, seen, outcome)
    if result.body:
        this.memory.vitals.note(result.body, time.time(), changed=result.changed)
    if result.changed:
        this.actions.append((result.action, identity))
    if result.changed and result.action is Action.CREATE and not step.fresh:
        this.memory.put_back.setdefault(identity, []).append(time.monotonic())
    for dispute in result.forced:
        message = f"{identity}: took {', '.join(dispute.fields)} from {dispute.holder.manager}"
        this.reporter.event(this.estate, "Forced", message, warning=True)
