"""How the revision in force stands once its applies are done."""

import time

from estate.controllers.estate.context import Pass
from estate.engine.apply.rollout import Rollout
from estate.engine.observe import watch_outsider
from estate.engine.prune import strays as surroundings
from estate.engine.revision import Revision
from estate.model.status import Finding
from estate.plan.report import Findings


async def take_stock(this: Pass, current: Revision, rollout: Rollout) -> Findings:
    actor, declared, vitals = this.actor, current.desired.objects, this.memory.vitals
    members = {i: member for i, member in actor.members.of(actor.estate).items() if i in declared}
    for identity in declared.keys() - members.keys():
        watch_outsider(actor, identity)
    # After writes, status comes first. What has moved meanwhile has already asked for another pass.
    await vitals.refresh(actor, members, time.time(), moved=not this.actions)
    unhealthy, deadlines = vitals.unhealthy(declared, actor.spec.timeout, time.time())
    this.deadlines += deadlines
    sharing = [member for member in members.values() if len(member.estates) > 1]
    others = await actor.existing(sharing) - {actor.estate}
    notices = [Finding(reason=notice.reason, message=notice.message) for notice in current.rendering.notices]
    return Findings(
        revision=current.name,
        digest=current.key,
        render_digest=current.rendering.key,
        outcomes=rollout.outcomes,
        api_versions={identity: each.api_version for identity, each in declared.items()},
        unhealthy=unhealthy,
        addresses=vitals.addresses(declared),
        target_failures=current.expansion.failures,
        warnings=notices + await surroundings.helm_warnings(actor, members.values()),
        unswept=surroundings.unswept(actor),
        shared=sum(not others.isdisjoint(member.estates) for member in sharing),
        skipped_files=len(current.rendering.skipped),
        prune_limit=this.memory.prune_limit,
    )
