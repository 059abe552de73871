"""Deletes an object so that it can be created again, if plan/recreate.py allows that."""

from estate.cluster.api import Selection
from estate.cluster.errors import ApiError, UnlessForbidden
from estate.engine.client import MemberClient
from estate.engine.failures import NotRecreated, RepairRefused
from estate.engine.peers import Peers
from estate.engine.prune.contents import list_contents
from estate.engine.prune.dependents import Dependents
from estate.engine.prune.lifelines import lifelines
from estate.engine.workers import Stale
from estate.model.json import Json
from estate.model.observed import Observed
from estate.model.resource import SERVICES, Resource
from estate.model.wording import listing
from estate.plan import order, recreate
from estate.plan.policy import Step
from estate.plan.subject import Subject


async def is_due(
    subject: Subject, client: MemberClient, peers: Peers, resource: Resource, step: Step, live: Json, refusal: ApiError
) -> bool:
    """`refusal` is what the server said to the update. Raises NotRecreated."""
    if step.target is None or not recreate.is_wanted(subject, step, step.target, refusal.complaints):
        return False
    if not step.fresh:
        raise RepairRefused.of(refusal, recreate.ONLY_A_REPAIR)
    try:
        await client.account.create(resource, step.target.identity.namespace, step.declared.body(), dry_run=True)
    except ApiError as error:
        if error.reason != "AlreadyExists":  # storage is the last to be asked, so then the replacement is valid
            return False
    why = recreate.why_kept(subject, step, step.target) or await _why_unsafe(subject, client, peers, step.target)
    if why := why or await _why_unavailable(client, step, live) or recreate.why_unapproved(step):
        raise NotRecreated.of(refusal, why)
    return True


async def _why_unsafe(subject: Subject, client: MemberClient, peers: Peers, target: Observed) -> str | None:
    identity, finder = target.identity, Dependents(subject, client, peers)
    why: str | None = "nothing is known of it"
    async for dependents in finder.until_prompt(target):
        unknown = finder.unknown(identity, dependents)
        if unknown and all(each.unread for each in dependents):
            raise ApiError(503, f"it is not recreated while {listing(unknown, 3)} cannot be read, which it may own")
        vital = (await lifelines(subject, client, [identity], [subject.account]))[subject.account]
        contents = await list_contents(client, peers, identity) if order.is_container(identity) else None
        why = recreate.why_unsafe(identity, await peers.sharers([target]), vital, contents, dependents)
    return why


async def _why_unavailable(client: MemberClient, step: Step, live: Json) -> str | None:
    """Few accounts may list every Service, so the operator's own right is used. Nothing of them is shown."""
    if not (addresses := recreate.new_addresses(step.declared.body(), live)):
        return None
    services = None
    with UnlessForbidden():
        services = await client.members.api.list(SERVICES, Selection())
    return recreate.why_unavailable(addresses, services)


async def delete(client: MemberClient, resource: Resource, target: Observed, version: str) -> None:
    place = target.identity.namespace, target.identity.name
    await client.account.delete(resource, *place, uid=target.uid, version=version)
    if remains := await client.account.get(resource, *place, metadata_only=True):
        client.members.record(remains)
        raise Stale(f"{target.identity} has not gone yet")
    client.members.forget(target)
