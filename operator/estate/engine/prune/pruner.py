"""Sees departures out in order: a wave that must be gone holds back the later ones."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from estate.cluster.errors import ApiError
from estate.engine.actor import Actor
from estate.engine.apply.kept_fields import KeptFields
from estate.engine.peers import Peers
from estate.engine.prune.actions import depart
from estate.model.identity import Identity
from estate.model.observed import Observed
from estate.model.schema import seconds
from estate.plan import order
from estate.plan.leaving import Departure, Hold
from estate.plan.outcome import Action
from estate.plan.policy import termination
from estate.plan.report import Note


@dataclass
class Pruned:
    done: list[tuple[Action, Identity]] = field(default_factory=list)
    held: list[Departure] = field(default_factory=list)
    stuck: list[Note] = field(default_factory=list)

    def held_notes(self) -> list[Note]:
        return [_note(each.orphan.live, each.hold.reason, each.hold.message) for each in self.held if each.hold]

    def deadlines(self) -> list[float]:
        return [each.hold.until for each in self.held if each.hold and each.hold.until]


async def carry_out(actor: Actor, peers: Peers, departures: Sequence[Departure], pruned: Pruned) -> None:
    """Raises Stale. `pruned` holds what was done until then."""
    patience, kept_fields = seconds(actor.spec.timeout), KeptFields(actor, peers)
    awaited: list[tuple[float, Identity]] = []  # until when the later waves wait for it

    async def see_out(departure: Departure) -> None:
        live = departure.orphan.live
        failed = False
        if departure.hold is None:
            try:
                pruned.done.append((await depart(actor, departure, kept_fields), live.identity))
            except ApiError as error:
                if error.code == 0:
                    raise
                failed = True
                pruned.stuck.append(_refusal(departure, error))
            remains = actor.members.of(actor.estate).get(live.identity)
            if not failed and remains and remains.deleted_at is not None:
                live, departure = remains, replace(departure, hold=Hold(*termination(remains)))
        if departure.hold:
            pruned.held.append(departure)
        on_its_way = failed or live.deleted_at is not None or (departure.hold and departure.hold.reason == "Grace")
        ours_to_delete = departure.verb is Action.DELETE and actor.bounds.covers(live.identity)
        if on_its_way and ours_to_delete and order.wave(live.identity) < order.AWAITED_WAVES:
            start = live.deleted_at or departure.orphan.since + seconds(actor.spec.prune.grace)
            awaited.append((start + patience, live.identity))

    for wave in order.batches(departures, lambda each: order.wave(each.orphan.live.identity)):
        until, first = max(awaited, default=(0.0, None))
        if until > time.time():
            turn = Hold("Ordered", f"it leaves when {first} has gone, or after {actor.spec.timeout}", until)
            wave = [each if each.hold or each.verb is Action.RELEASE else replace(each, hold=turn) for each in wave]
        await actor.each(wave, see_out)


def _refusal(departure: Departure, error: ApiError) -> Note:
    live = departure.orphan.live
    forbidden = error.code == 403
    # What admission says of a Secret may quote it, and we have no manifest to tell its values by.
    cause = (
        f"the server answered {error.code}"
        if live.identity.kind == "Secret" and " cannot " not in error.message
        else error.message
    )
    message = f"{live.identity}: cannot {departure.verb.lower()} it: {cause.rstrip('.')}. It is tried again."
    return _note(live, "Forbidden" if forbidden else f"{departure.verb}Failed", message)


def _note(live: Observed, reason: str, message: str) -> Note:
    return Note(live.identity, live.api_version, reason, message)
