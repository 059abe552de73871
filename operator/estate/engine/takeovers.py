"""Compares a chart's rendering with the objects that it has yet to adopt or join. All of it raises ApiError."""

from dataclasses import replace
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
    held = {}
    if await with_values(subject, client, rendering):
        held = {identity: takeovers.other_values(step) for identity, step in steps.items()}
    for identity in steps.keys() & rendering.premises.secrets.keys():
        body = steps[identity].declared.body()
        live = await random_values.read_live(subject, client, body)
        if live and takeovers.undoes_a_change(body, live, rendering.premises.secrets[identity]):
            held.setdefault(identity, takeovers.outdated_lookup(steps[identity]))
    return takeovers.guarded(plan, steps, held)


async def with_values(subject: Subject, client: MemberClient, rendering: Rendering) -> Rendering | None:
    """With their present passwords in the place of made-up ones. None if it has those."""
    live = await random_values.live_objects(subject, client, rendering) if rendering.wholly_random else {}
    foreign = {index for index, body in live.items() if takeovers.is_to_be_taken(subject, Observed.of(body))}
    taken = await computed(partial(made_up.taken_over, rendering, live, foreign), heavy=True) if foreign else None
    lenders = frozenset(Identity.of(live[index]) for index in foreign)
    return taken and replace(taken, premises=replace(taken.premises, lenders=lenders))
