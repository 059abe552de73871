"""Deleting an Estate makes every member an orphan. It needs no source and no approval."""

import time

from estate.controllers.estate import pruning as prune
from estate.controllers.estate.account import missing_account
from estate.controllers.estate.services import Services
from estate.controllers.estate.state import Tracked
from estate.controllers.estate.status import Reporter
from estate.engine.actor import Actor
from estate.engine.peers import Peers
from estate.engine.prune import facts as orphans
from estate.engine.prune import pruner as waves
from estate.engine.prune import strays as surroundings
from estate.model.estate import Estate
from estate.model.json import dig
from estate.model.problem import Problem, Reason
from estate.model.resource import CRDS, ESTATES, NAMESPACES
from estate.plan import leaving
from estate.plan.conditions import count
from estate.plan.report import Findings, Report
from estate.telemetry.events import listing

GIVE_UP_AFTER = 20.0


async def finalize(
    world: Services, reporter: Reporter, tracked: Tracked, estate: Estate, actor: Actor
) -> Report | None:
    """None once the Estate may go."""
    if await missing_account(world.api, tracked, actor.service_account):
        _tell_what_is_left(reporter, estate, actor, "its account is gone")
        return None
    releasing = await _releases(world, tracked, actor)
    members = [member for member in actor.members.of(actor.estate).values() if member.role(actor.estate)]
    now, memory, peers = time.time(), tracked.memory, Peers(actor, world.registry)
    memory.orphaned = {member.uid: memory.orphaned.get(member.uid, now) for member in members}
    tracked.deleting_since = tracked.deleting_since or time.monotonic()
    if not releasing and not await peers.have_looked([each.identity for each in members], tracked.deleting_since):
        return Report(Problem(Reason.DELETING, "Waiting for other Estates to say whether they declare its members."))
    at = prune.situation(actor, "Release" if releasing else "Delete")
    departures = leaving.final_departures(await orphans.examine(actor, peers, members, memory.orphaned, None), at)
    pruned = waves.Pruned()
    try:
        await waves.carry_out(actor, peers, departures, pruned)
    finally:
        reporter.acted(estate, pruned.done)
    # Outside the scope the account is not expected to have rights, and the member may be forged.
    pruned.stuck = [n for n in pruned.stuck if n.reason != Reason.FORBIDDEN or actor.bounds.covers(n.identity)]
    unswept = surroundings.unswept(actor, even_briefly=True)
    may_recover = any(not each.kind.startswith("*.") for each in unswept)
    refused = bool(pruned.stuck) and (releasing or all(note.reason == Reason.FORBIDDEN for note in pruned.stuck))
    tracked.refused_since = (tracked.refused_since or now) if refused or may_recover else None
    overdue = now - (tracked.refused_since or now) >= GIVE_UP_AFTER
    if refused and overdue:
        _tell_what_is_left(reporter, estate, actor, min(pruned.stuck).message.removesuffix(" It is tried again."))
        return None
    if not pruned.held and not pruned.stuck and (overdue or not may_recover):
        _tell_what_is_left(reporter, estate, actor, "they are out of scope, and its account may not release them")
        if unswept:
            kinds = listing([each.kind for each in unswept])
            reporter.event(estate, "SweepIncomplete", f"Members of these kinds may be left: {kinds}", warning=True)
        return None
    remaining = count(len(pruned.held) + len(pruned.stuck), "member")
    waiting = Problem(
        Reason.DELETING,
        f"Waiting for {remaining}; see the Pruned condition. Set spec.deletionPolicy: Release to stop waiting.",
    )
    return Report(waiting, findings=Findings(held=pruned.held_notes(), stuck=pruned.stuck, unswept=unswept))


async def _releases(world: Services, tracked: Tracked, actor: Actor) -> bool:
    if actor.spec.deletion_policy == "Release" or actor.spec.suspend:
        return True
    # Uninstalling the operator deletes Estates as a side effect. Nobody means their members by that.
    whole = [await world.api.find(CRDS, "", f"{ESTATES.plural}.{ESTATES.group}")]
    if actor.estate.namespace == world.operator_namespace:
        whole.append(await world.api.find(NAMESPACES, "", world.operator_namespace))
    return any(found is None or dig(found, "metadata", "deletionTimestamp") for found in whole)


def _tell_what_is_left(reporter: Reporter, estate: Estate, actor: Actor, cause: str) -> None:
    members = actor.members.of(actor.estate).values()
    if left := sorted(m.identity for m in members if m.role(actor.estate) and m.deleted_at is None):
        message = f"The Estate goes and leaves {count(len(left), 'object')} behind: {listing(left)}. The cause: {cause}"
        reporter.event(estate, "LeftBehind", message, warning=True)
