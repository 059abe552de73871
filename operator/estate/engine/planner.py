"""Observes the cluster and plans a revision, for the controller and for `estate plan` alike."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from estate.engine import takeovers
from estate.engine.apply.execution import Execution
from estate.engine.client import MemberClient
from estate.engine.observe import observe
from estate.engine.peers import Peers
from estate.engine.revision import Revision
from estate.model.identity import Identity
from estate.plan import backoff, policy, repairs, rollback
from estate.plan.outcome import Outcome, Record
from estate.plan.subject import Subject


async def plan(
    subject: Subject,
    client: MemberClient,
    peers: Peers,
    revision: Revision,
    records: Mapping[Identity, Record],
    paused: Mapping[backoff.Repair, Outcome],
    cleared: Collection[repairs.ApprovalKey] | None = None,
    *,
    undone: rollback.Undone | None = None,
    only: Collection[Identity] | None = None,
) -> Execution:
    """For `paused` and `cleared`, see `repairs.held_back`. `undone` is for a rollback.

    With `only`, no other member is looked at, so no orphan is found.
    """
    desired = revision.desired
    if only is not None:
        desired = replace(desired, objects={identity: desired.objects[identity] for identity in only})
    if subject.spec.scope != revision.spec.scope:  # the present scope also binds an earlier revision
        desired = desired.within(subject.bounds)
    seen = await observe(subject, client, peers, desired, with_orphans=only is None)
    made = repairs.held_back(policy.make(subject.ref, subject.spec.policy, desired, seen, records), paused, cleared)
    made = await takeovers.guarded(subject, client, made, revision.rendering)
    if undone:
        made = rollback.restricted(made, subject.ref, subject.spec, undone)
        return Execution(subject, client, peers, desired, seen, made, desired.objects)
    execution = Execution(subject, client, peers, desired, seen, made, revision.expansion.made)
    if cleared is not None:
        execution.limit_to(cleared)
    return execution
