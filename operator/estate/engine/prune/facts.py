"""Gathers the facts that the verbs and guards ask for."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from estate.cluster.api import Selection
from estate.cluster.errors import ApiError
from estate.engine.actor import Actor
from estate.engine.peers import Peers
from estate.engine.revision import Revision
from estate.model.identity import Identity
from estate.model.json import Json
from estate.model.observed import Observed
from estate.model.resource import CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS, Resource
from estate.plan import access, leaving
from estate.plan.leaving import Orphan
from estate.plan.order import CRD, RBAC, Stage, stage
from estate.plan.outcome import Outcome
from estate.plan.policy import other_owners
from estate.plan.scope import NAMESPACE
from estate.telemetry.events import listing


async def examine(
    actor: Actor, peers: Peers, found: Sequence[Observed], since: Mapping[str, float], revision: str | None
) -> list[Orphan]:
    in_scope = [live for live in found if actor.bounds.covers(live.identity)]
    identities = {live.identity for live in in_scope}
    existing, vital = await actor.existing(in_scope), await lifelines(actor, identities, [actor.service_account])
    precious = {identity: await _precious(actor, identity) for identity in identities}
    # In this order: an Estate that renders in between is then in one of the two.
    awaited, claims = await peers.awaited(identities, revision), await peers.claims(identities)
    actor.asked_about.update(dict.fromkeys((*awaited.values(), *claims.values()), True))
    return [
        Orphan(
            live,
            since[live.uid],
            stray=live.role(actor.estate) is None,
            other_owners=other_owners(live, actor.estate, existing),
            lifeline=live.identity in vital,
            claimed_by=claims.get(live.identity),
            awaited=awaited.get(live.identity),
            shelters=precious.get(live.identity),
        )
        for live in found
    ]


def in_revision(
    actor: Actor, orphans: Sequence[Orphan], revision: Revision, outcomes: Mapping[Identity, Outcome]
) -> list[Orphan]:
    """Adds what only matters while the Estate has a source."""
    mentions = {name: identity for identity, outcome in outcomes.items() for name in outcome.mentions}
    return [
        replace(
            orphan,
            kept=revision.expansion.kept.get(identity := orphan.live.identity),
            mentioned_by=mentions.get(identity.name),
            shelters=orphan.shelters or _sheltered(actor, identity, revision.desired.objects),
        )
        for orphan in orphans
    ]


async def lifelines(actor: Actor, candidates: Collection[Identity], accounts: Collection[Identity]) -> set[Identity]:
    """The accounts, and the RBAC among the candidates that grants them."""
    places = {identity.namespace for identity in candidates if identity.group == RBAC}
    bindings: list[Json] = []
    if "" in places:  # a ClusterRole can be bound anywhere
        places |= {actor.estate.namespace}
        bindings += await _bindings(actor, CLUSTER_ROLE_BINDINGS, "")
    for namespace in places:
        bindings += await _bindings(actor, ROLE_BINDINGS, namespace)
    return {*accounts, *(identity for account in accounts for identity in access.granting(bindings, account))}


async def _bindings(actor: Actor, resource: Resource, namespace: str) -> list[Json]:
    try:
        return await actor.account.list(resource, Selection(namespace))
    except ApiError as error:
        if error.code != 403:
            raise
    found = []
    for identity in list(actor.members.of(actor.estate)):
        if identity.group_kind == resource.group_kind and namespace in ("", identity.namespace):
            try:
                found.append(await actor.account.get(resource, identity.namespace, identity.name))
            except ApiError as error:
                if error.code != 403:
                    raise
    return list(filter(None, found))


def _defined_by(actor: Actor, crd: Identity) -> Resource | None:
    served = actor.discovery.catalog.preferred.values()
    return next((resource for resource in served if f"{resource.plural}.{resource.group}" == crd.name), None)


def _sheltered(actor: Actor, container: Identity, staying: Collection[Identity]) -> Identity | None:
    if container.group_kind == NAMESPACE:
        return min((identity for identity in staying if identity.namespace == container.name), default=None)
    if container.group_kind == CRD and (resource := _defined_by(actor, container)):
        return min((identity for identity in staying if identity.group_kind == resource.group_kind), default=None)
    return None


async def _precious(actor: Actor, container: Identity) -> Identity | None:
    """Unprotecting Namespaces or CRDs gives up strangers' objects in them, but not those that are marked to stay."""
    if stage(container) is not Stage.DEFINITIONS or leaving.is_protected(container, actor.spec.prune):
        return None
    inside, _ = await _inside(actor, container)
    others = await actor.existing(inside) - {actor.estate}
    return min(
        (
            live.identity
            for live in inside
            if live.prune_disabled
            or others & live.estates.keys()
            or leaving.is_protected(live.identity, actor.spec.prune)
        ),
        default=None,
    )


async def contents(actor: Actor, container: Identity) -> tuple[str, ...]:
    """What deleting a Namespace or a CRD would take with it."""
    inside, unseen = await _inside(actor, container)
    names = defaultdict(list)
    for identity in sorted(live.identity for live in inside):
        elsewhere = identity.namespace and container.group_kind == CRD
        names[identity.kind].append(f"{identity.namespace}/{identity.name}" if elsewhere else identity.name)
    lines = sorted(f"{kind}: {listing(found, 5)}" for kind, found in names.items())
    return (*lines[:30], *([f"could not be listed: {listing(sorted(unseen), 5)}"] if unseen else []))


async def _inside(actor: Actor, container: Identity) -> tuple[list[Observed], list[str]]:
    """As far as the account can see, and the kinds that it cannot."""
    if container.group_kind == NAMESPACE:
        served = actor.discovery.catalog.preferred.values()
        resources = [r for r in served if r.namespaced and {"list", "delete"} <= r.verbs and r.kind != "Event"]
    else:
        resources = list(filter(None, [_defined_by(actor, container)]))
    selection = Selection(container.name if container.group_kind == NAMESPACE else "", metadata_only=True)
    found: list[Observed] = []
    unseen = []

    async def look(resource: Resource) -> None:
        try:
            found.extend(map(Observed.of, await actor.account.list(resource, selection)))
        except ApiError:
            unseen.append(resource.kind)

    await actor.each(resources, look)
    return found, unseen
