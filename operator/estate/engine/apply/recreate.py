"""`estate.dev/recreate`: the one case in which a declared object is deleted."""

import re

from estate.cluster.errors import ApiError
from estate.engine.actor import Actor, Stale
from estate.engine.prune.facts import lifelines
from estate.model.marker import Role
from estate.model.observed import Observed
from estate.model.resource import Resource
from estate.plan.leaving import is_protected
from estate.plan.policy import Step

# The server has no common reason for an immutable field. Words that are missed here only mean no recreation.
_IMMUTABLE = re.compile(r"immutable|(may not|cannot|can't) (be )?(change|update|modif)|updates? to .*forbidden", re.I)


async def is_due(actor: Actor, resource: Resource, step: Step, target: Observed, refusal: ApiError) -> bool:
    declared, identity = step.declared, target.identity
    asked = declared.recreate and step.fresh and declared.role is Role.OWNER and _IMMUTABLE.search(refusal.message)
    kept = (
        target.prune_disabled or target.foreign_owners(actor.ours.manager) or is_protected(identity, actor.spec.prune)
    )
    if not asked or kept or target.role(actor.estate) is not Role.OWNER:
        return False
    if await actor.existing([target]) != {actor.estate} or identity in await lifelines(
        actor, [identity], [actor.service_account]
    ):
        return False
    try:
        await actor.account.create(resource, identity.namespace, declared.body(), dry_run=True)
    except ApiError as error:
        return error.reason == "AlreadyExists"  # storage is the last to be asked, so the replacement is valid
    return True


async def make_room(actor: Actor, resource: Resource, target: Observed, version: str) -> None:
    place = target.identity.namespace, target.identity.name
    await actor.account.delete(resource, *place, uid=target.uid, version=version)
    if remains := await actor.account.get(resource, *place, metadata_only=True):
        actor.members.record(remains)
        raise Stale(f"{target.identity} has not gone yet")
    actor.members.forget(target)
