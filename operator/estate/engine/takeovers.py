"""Compares a chart's rendering with the objects that it has yet to adopt or join. All of it raises ApiError."""

from functools import partial

from estate.engine import random_values
from estate.engine.client import MemberClient
from estate.engine.workers import computed
from estate.model.content import Rendering
from estate.model.identity import Identity
from estate.model.observed import Observed
from estate.plan import made_up, takeovers
from estate.plan.policy import Plan
from estate.plan.subject import Subject


async def guarded(subject: Subject, client: MemberClient, plan: Plan, rendering: Rendering) -> Plan:
    if not (steps := takeovers.at_stake(plan, rendering)):
        return plan
    outdated = await has_outdated_lookup(subject, client, rendering) or await with_values(subject, client, rendering)
    return takeovers.guarded(plan, steps, outdated=bool(outdated))


async def with_values(subject: Subject, client: MemberClient, rendering: Rendering) -> Rendering | None:
    """With their present passwords in the place of made-up ones. None if it has those."""
    live = await random_values.live_objects(subject, client, rendering) if rendering.wholly_random else {}
    foreign = {index for index, body in live.items() if takeovers.is_to_be_taken(subject, Observed.of(body))}
    return await computed(partial(made_up.taken_over, rendering, live, foreign), heavy=True) if foreign else None


async def has_outdated_lookup(subject: Subject, client: MemberClient, rendering: Rendering) -> bool:
    """Whether one of them is a Secret that has changed since the chart read it."""
    read, members = rendering.premises.secrets, client.members.of(subject.ref)
    for body in (each.body() for each in rendering.manifests if read and b'"kind":"Secret"' in each.json):
        identity = Identity.of(body)
        identity = identity._replace(namespace=identity.namespace or subject.bounds.default_namespace)
        if identity in read and identity not in members:
            live = await random_values.read_live(subject, client, body)
            changed = live if live and takeovers.undoes_a_change(body, live, read[identity]) else None
            if changed and takeovers.is_to_be_taken(subject, Observed.of(changed)):
                return True
    return False
