"""Decides about an Estate's orphans and strays, and lets go those that no guard holds."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from estate.controllers.estate.applied import Memory
from estate.controllers.estate.context import Pass
from estate.engine.actor import Actor, Stale
from estate.engine.apply.rollout import Rollout
from estate.engine.peers import Peers
from estate.engine.prune import facts as orphans
from estate.engine.prune import pruner as waves
from estate.engine.prune import strays as surroundings
from estate.engine.revision import Revision
from estate.model import marker
from estate.model.identity import Identity
from estate.model.observed import Observed
from estate.plan import approval, leaving, order
from estate.plan.leaving import Departure, Hold, Situation
from estate.plan.outcome import Action, Outcome
from estate.plan.report import Findings, Note

_CONTENTS_KEPT_FOR = 60.0
_MOST_CONTAINERS_OPENED = 20


async def prune(this: Pass, current: Revision, rollout: Rollout, found: Findings) -> None:
    actor, memory, now = this.actor, this.memory, time.time()
    strays, unlisted = await surroundings.find_strays(actor, this.world.registry, current.desired.objects)
    found.unswept = [*found.unswept, *unlisted]
    going = [*rollout.plan.orphans, *(strays if actor.spec.policy.strays == "Delete" else ())]
    memory.orphaned = {live.uid: memory.orphaned.get(live.uid, now) for live in going}
    memory.approved = {uid: verb for uid, verb in memory.approved.items() if uid in memory.orphaned}
    departures = await _departures(this, current, going, rollout)
    waiting = [each for each in departures if each.hold and each.hold.reason in leaving.NEEDS_APPROVAL]
    if waiting and (granted := this.approved(current, await changes(actor, memory, waiting))):
        memory.approved |= granted.grants()
        departures = await _departures(this, current, going, rollout)
    free = (each.orphan.live.uid for each in departures if each.hold is None)
    moment = time.monotonic()
    memory.free_since = {uid: memory.free_since.get(uid, moment) for uid in free}
    if memory.free_since and await _still_undeclared(
        this, [each.orphan.live.identity for each in departures if not each.hold]
    ):
        departures = await _departures(this, current, going, rollout)  # with what the other Estates say by now
    elif memory.free_since:
        again = Hold("Grace", "the sources are being asked once more", time.time() + 5)
        departures = [replace(each, hold=each.hold or again) for each in departures]
    pruned = waves.Pruned()
    try:
        await waves.carry_out(actor, this.peers, departures, pruned)
    finally:
        this.actions += pruned.done
    this.deadlines += pruned.deadlines()
    gone = {identity for _, identity in pruned.done}
    found.held, found.stuck = pruned.held_notes(), pruned.stuck
    advice = f"it is neither declared nor any Estate's; declare it, or annotate it {marker.PRUNE}=disabled to keep it"
    found.strays = [Note(s.identity, s.api_version, "Stray", advice) for s in strays if s.identity not in gone]


async def _departures(this: Pass, current: Revision, going: list[Observed], rollout: Rollout) -> list[Departure]:
    superseded = this.report.problem is not None
    return await decide(this.actor, this.peers, this.memory, current, going, rollout.outcomes, superseded=superseded)


async def _still_undeclared(this: Pass, going: list[Identity]) -> bool:
    """A watch can lag and a source is only polled, so both are asked again just before anything leaves."""
    since = max(this.memory.free_since.values())
    if not await this.tracked.loader.confirms(since):
        return False
    await this.world.registry.refresh()
    now = this.world.registry.tracked.get(this.estate.ref)
    if now is not this.tracked or now.estate.generation != this.estate.generation:
        raise Stale("the Estate has changed")
    return await this.peers.have_looked(going, since)


def situation(actor: Actor, verb: str) -> Situation:
    return Situation(actor.estate, actor.spec, actor.bounds, actor.operator_namespace, time.time(), verb)


def default_limit(actor: Actor, memory: Memory) -> int:
    """It is remembered while it is exceeded: new members must not raise it until what it holds slips through."""
    return memory.prune_limit or leaving.default_limit(len(actor.members_in_scope()))


async def decide(
    actor: Actor,
    peers: Peers,
    memory: Memory,
    revision: Revision,
    found: Sequence[Observed],
    outcomes: Mapping[Identity, Outcome],
    *,
    superseded: bool = False,
) -> list[Departure]:
    """`found` are the orphans and the strays to delete."""
    if not found:
        return []
    at, prune = situation(actor, actor.spec.policy.orphans), actor.spec.prune
    since = {live.uid: memory.orphaned.get(live.uid, at.now) for live in found}
    examined = orphans.in_revision(
        actor, await orphans.examine(actor, peers, found, since, revision.name), revision, outcomes
    )
    unapplied = (identity for identity, outcome in outcomes.items() if outcome.is_unapplied)
    at = replace(
        at,
        limit=default_limit(actor, memory) if prune.limit is None else prune.limit,
        empty_source=not revision.rendering.manifests,
        incomplete=any(identity not in revision.expansion.made for identity in unapplied),
        superseded=superseded,
        approved=memory.approved if memory.current and memory.current.key == revision.key else {},
    )
    return leaving.departures(examined, at)


async def changes(actor: Actor, memory: Memory, departures: Sequence[Departure]) -> list[approval.ProposedChange]:
    """The departures as a plan shows them."""
    now = time.monotonic()
    memory.contents = {uid: kept for uid, kept in memory.contents.items() if now - kept[0] < _CONTENTS_KEPT_FOR}
    deleted = (each.orphan.live for each in departures if each.verb is Action.DELETE)
    containers = [live for live in deleted if order.stage(live.identity) is order.Stage.DEFINITIONS]
    for live in sorted(containers, key=lambda live: live.identity)[:_MOST_CONTAINERS_OPENED]:
        if live.uid not in memory.contents:
            memory.contents[live.uid] = now, await orphans.contents(actor, live.identity)
    return [approval.change_of(each, memory.contents.get(each.orphan.live.uid, (0, ()))[1]) for each in departures]
