"""Whether a revision may begin: its scope, its dependencies, preflight and approval."""

import time
from dataclasses import replace

from estate.controllers.estate import dependencies
from estate.controllers.estate import pruning as prune
from estate.controllers.estate.applied import Memory
from estate.controllers.estate.context import Pass
from estate.engine.actor import Actor
from estate.engine.apply.rollout import Rollout
from estate.engine.observe import observe, watch_outsider
from estate.engine.peers import Peers
from estate.engine.revision import Revision
from estate.model.problem import Problem, Reason
from estate.plan import approval, leaving, policy
from estate.plan.approval import ProposedChange
from estate.plan.conditions import approval_command, count, short
from estate.plan.masking import mask
from estate.plan.outcome import WAITING, Action, Standing
from estate.plan.report import Note, worst

_WORTH_ANNOUNCING = 20  # fewer changes are over before anyone could read that they had begun


async def admit(this: Pass, latest: Revision) -> Rollout:
    """Makes the revision the current one, or raises the Problem that stops it."""
    memory, actor = this.memory, this.actor
    if memory.current is None and latest.key == this.estate.status.applied_digest:
        memory.restore(latest, this.estate.status)
    new = memory.current is None or memory.current.key != latest.key
    if new and (problem := await dependencies.unmet(actor, this.world.registry)):
        raise problem
    rollout = await plan(actor, this.peers, memory, latest)
    manual = actor.spec.approval == "Manual" and (new or not all(map(memory.is_cleared, rollout.plan.steps)))
    if new or manual:
        await rollout.preflight(compare=manual, first=memory.rejected[1] if memory.rejected[0] == latest.key else ())
        memory.rejected = latest.key, frozenset(rollout.rejected)
        if rollout.rejected:
            objects = latest.desired.objects
            this.report.rejected = [
                Note(i, objects[i].api_version, o.reason, o.message) for i, o in rollout.rejected.items()
            ]
            for identity in rollout.rejected.keys() - actor.members.of(actor.estate).keys():
                watch_outsider(actor, identity)
            raise worst(list(rollout.rejected.values()))
    granted = await _approve(this, latest, rollout) if manual else None
    memory.accept(latest)
    memory.approved |= granted.grants() if granted else {}
    orphans = sum(actor.bounds.covers(orphan.identity) for orphan in rollout.plan.orphans)
    memory.prune_limit = limit if orphans and orphans > (limit := prune.default_limit(actor, memory)) else None
    changes = sum(step.fresh for step in rollout.plan.steps)
    # The spent approval and the limit must outlive a crash half way.
    if granted or (new and changes and (changes > _WORTH_ANNOUNCING or memory.prune_limit)):
        begun = Problem(Reason.RECONCILING, f"Applying {count(changes, 'object')} of {short(latest.name)}.")
        await this.reporter.publish(
            this.tracked, this.estate, replace(this.report, problem=begun, prune_limit=memory.prune_limit)
        )
    return rollout


async def _approve(this: Pass, latest: Revision, rollout: Rollout) -> approval.Proposal | None:
    decided = await prune.decide(this.actor, this.peers, this.memory, latest, rollout.plan.orphans, {})
    going = [each for each in decided if leaving.is_leaving(each)]
    changes = [*writes(rollout), *await prune.changes(this.actor, this.memory, going)]
    proposal = this.approved(latest, changes)
    if this.report.proposal:
        command = approval_command(this.estate.ref, this.report.proposal.digest)
        message = f"{count(len(changes), 'change')} in status.plan. To approve: {command}"
        raise Problem(Reason.AWAITING_APPROVAL, message)
    this.memory.clear(rollout.plan.steps)
    return proposal


async def plan(actor: Actor, peers: Peers, memory: Memory, revision: Revision) -> Rollout:
    seen = await observe(actor, revision.desired)
    made = policy.make(actor.estate, actor.spec.policy, revision.desired, seen, memory.records_for(revision))
    return Rollout(actor, peers, revision.desired, seen, memory.calmed(made, time.monotonic()), revision.expansion.made)


async def plan_repairs(actor: Actor, peers: Peers, memory: Memory, revision: Revision) -> Rollout:
    """For the revision that stays in force while a newer one cannot begin. The present scope binds it too."""
    desired = revision.desired
    if actor.spec.scope != revision.spec.scope:
        desired = replace(desired, objects={i: d for i, d in desired.objects.items() if actor.bounds.covers(i)})
    manual = actor.spec.approval == "Manual"
    if manual:  # a change of policy awaits approval like any other
        approved = {"policy": revision.spec.policy, "conflicts": revision.spec.conflicts}
        actor = replace(actor, spec=actor.spec.model_copy(update=approved))
    seen = await observe(actor, desired)
    made = policy.make(actor.estate, actor.spec.policy, desired, seen, memory.records)
    waiting = {step.declared.identity: WAITING for step in made.steps if manual and not memory.is_cleared(step)}
    steps = tuple(step for step in made.steps if step.declared.identity not in waiting)
    made = replace(made, steps=steps, outcomes={**made.outcomes, **waiting})
    return Rollout(actor, peers, desired, seen, memory.calmed(made, time.monotonic()), revision.expansion.made)


def writes(rollout: Rollout) -> list[ProposedChange]:
    """What the rollout would change, by its dry runs. What could not be judged yet counts as a change."""
    found = []
    for step in rollout.plan.steps:
        declared = step.declared
        preview = rollout.previews.get(declared.identity)
        idle = preview and preview.action is Action.UPDATE and not preview.differences
        if step.fresh and not (idle and preview and preview.outcome.standing is Standing.APPLIED):
            fields = (
                tuple(mask(each.field, declared.manifest.secrets) for each in preview.differences) if preview else ()
            )
            action, uid = preview.action if preview else step.action, step.target.uid if step.target else ""
            found.append(ProposedChange(declared.identity, declared.api_version, action, uid, declared.payload, fields))
    return found
