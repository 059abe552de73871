"""Carries out one orphan's verb. Each write names the UID and version that it rests on."""

from estate.cluster.errors import ApiError
from estate.engine import failures
from estate.engine.actor import Actor, Stale
from estate.engine.apply import handover
from estate.engine.apply.kept_fields import KeptFields
from estate.model import marker
from estate.model.identity import Identity
from estate.model.json import Json
from estate.model.observed import Observed
from estate.model.resource import Resource
from estate.plan import entries
from estate.plan.leaving import Departure
from estate.plan.outcome import Action


async def depart(actor: Actor, departure: Departure, kept_fields: KeptFields | None = None) -> Action:
    """Returns what was done. Raises Stale or ApiError. A withdrawal needs the kept_fields."""
    orphan = departure.orphan.live
    resource = actor.resource_of(orphan.identity)
    try:
        if departure.verb is Action.DELETE:
            await _delete(actor, resource, orphan)
            return Action.DELETE
        live = await handover.read_again(actor, resource, orphan)
        others = await actor.existing([orphan]) - {actor.estate}
        if departure.verb is Action.WITHDRAW and kept_fields:
            kept = await kept_fields.kept(live, entries.held_fields(live).get(actor.ours, set()))
            rest = entries.let_go(handover.convertible_entries(actor, live), actor.ours, kept)
            live = await handover.rewrite(actor, resource, live, rest)
            if await _withdraw(actor, resource, live):
                return Action.WITHDRAW
        await _release(actor, resource, live, last=not others)
    except ApiError as error:
        if error.code != 404 and not failures.is_stale(error):
            raise
        await _look_again(actor, resource, orphan)
        raise Stale(f"{orphan.identity} has changed") from error
    return Action.RELEASE


async def _delete(actor: Actor, resource: Resource, orphan: Observed) -> None:
    identity = orphan.identity
    answer = await actor.account.delete(
        resource, identity.namespace, identity.name, uid=orphan.uid, version=orphan.version
    )
    if answer.get("kind") == "Status":
        actor.members.forget(orphan)
    else:
        await _look_again(actor, resource, orphan)  # it may be waiting for a finalizer


async def _look_again(actor: Actor, resource: Resource, orphan: Observed) -> None:
    live = await actor.account.get(resource, orphan.identity.namespace, orphan.identity.name, metadata_only=True)
    if live is None or actor.members.record(live).uid != orphan.uid:
        actor.members.forget(orphan)


async def _withdraw(actor: Actor, resource: Resource, live: Json) -> bool:
    """False if what would remain is invalid."""
    identity = Identity.of(live)
    metadata = {key: live["metadata"][key] for key in ("name", "uid", "resourceVersion")}
    nothing = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
    try:
        after = await actor.account.apply(
            resource, identity.namespace, identity.name, nothing, manager=actor.ours.manager
        )
    except ApiError as error:
        if error.code == 422 and not failures.is_stale(error):
            return False
        raise
    actor.members.record(after)
    return True


async def _release(actor: Actor, resource: Resource, live: Json, *, last: bool) -> None:
    labels = [marker.label_key(actor.estate), *([marker.MANAGED] if last else [])]
    annotations = [marker.provenance_key(actor.estate), *([marker.OBJECT, marker.MADE_FOR] if last else [])]
    unmarked = {"labels": dict.fromkeys(labels), "annotations": dict.fromkeys(annotations)}
    rest = entries.released(entries.entries_of(live), actor.ours)
    actor.members.record(await handover.rewrite(actor, resource, live, rest, unmarked))
