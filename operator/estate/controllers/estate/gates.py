"""Whether a revision may start: its dependencies, preflight and approval."""

from dataclasses import replace

from estate.controllers.estate import dependencies
from estate.controllers.estate.context import Pass
from estate.engine import planner
from estate.engine.apply.rollout import Rollout
from estate.engine.prune.facts import Gatherer, enforced
from estate.engine.revision import Revision
from estate.model.problem import Problem, Reason
from estate.plan import leaving, repairs
from estate.plan.approval import Proposal
from estate.plan.conditions import approval_command, count, short
from estate.plan.report import Note, worst

_WORTH_ANNOUNCING = 20  # fewer changes are over before anyone could read that they had begun


async def start(this: Pass, latest: Revision) -> Rollout:
    """Puts the revision in force, or raises the Problem that stops it."""
    subject, applied, pruner = this.subject, this.state.applied, this.state.pruner
    applied.restore(latest, this.estate.status)
    new = applied.is_new(latest)
    if new and (problem := await dependencies.unmet(subject, this.client.account, this.peers)):
        raise problem
    rollout = await planner.plan(
        subject, this.client, this.peers, latest, applied.records_for(latest), applied.returns()
    )
    cleared = all(repairs.is_cleared(step, applied.cleared) for step in rollout.plan.steps)
    manual = subject.spec.approval == "Manual" and (new or not cleared)
    if new or manual:
        await _preflight(this, latest, rollout, compare=manual)
    granted = await _approval(this, latest, rollout) if manual else None
    applied.accept(latest)
    members = this.client.members.of(subject.ref).values()
    declared = {each.uid for each in members if each.identity in latest.desired.objects} if new else ()
    orphans = len(subject.in_scope(rollout.plan.orphans))
    pruner.accept(declared, orphans, len(subject.in_scope(members)) if orphans else 0)
    if granted:
        pruner.grant(granted)
    changes = sum(step.fresh for step in rollout.plan.steps)
    # The spent approval and the limit must outlive a crash half way.
    if granted or (new and changes and (changes > _WORTH_ANNOUNCING or pruner.limit)):
        begun = Problem(Reason.RECONCILING, f"Applying {count(changes, 'object')} of {short(latest.name)}.")
        await this.reporter.publish(
            this.state, this.estate, replace(this.report, problem=begun, prune_limit=pruner.limit)
        )
    return rollout


async def _preflight(this: Pass, latest: Revision, rollout: Rollout, *, compare: bool) -> None:
    await rollout.preflight(compare=compare, first=this.state.applied.rejected_of(latest))
    this.state.applied.reject(latest, rollout.rejected)
    if rollout.rejected:
        objects = latest.desired.objects
        this.report.rejected = [
            Note(i, objects[i].api_version, o.reason, o.message) for i, o in rollout.rejected.items()
        ]
        for identity in rollout.rejected.keys() - this.client.members.of(this.subject.ref).keys():
            this.client.watch_object(identity)
        raise worst(list(rollout.rejected.values()))


async def _approval(this: Pass, latest: Revision, rollout: Rollout) -> Proposal | None:
    orphans, declared = rollout.plan.orphans, latest.desired.objects
    gatherer = Gatherer(this.subject, this.client, this.peers, enforced(latest, {}), orphans, declared)
    leavers = [change for each, change in await this.state.pruner.forecast(gatherer) if leaving.is_leaving(each)]
    changes = [*rollout.changes(), *leavers]
    granted = this.approved(latest, changes)
    if this.report.proposal:
        command = approval_command(this.estate.ref, this.report.proposal.digest)
        message = f"{count(len(changes), 'change')} in status.plan. To approve: {command}"
        raise Problem(Reason.AWAITING_APPROVAL, message)
    this.state.applied.clear(rollout.plan.steps)
    return granted
