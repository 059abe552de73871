"""What a pass would do, worked out by the operator's own planner from outside the operator. It writes nothing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from estate.cluster.api import Api, Selection
from estate.cluster.discovery import Discovery
from estate.cluster.members import Members
from estate.controllers.ducktype import DuckTypes
from estate.controllers.estate import gates as admission
from estate.controllers.estate import pruning as prune
from estate.controllers.estate.applied import Memory
from estate.controllers.estate.services import Services
from estate.controllers.estate.state import Registry
from estate.engine import targets
from estate.engine.apply.applier import Result
from estate.engine.peers import Peers
from estate.engine.prune import strays as surroundings
from estate.engine.revision import Revision, revise
from estate.model.content import Rendering
from estate.model.estate import Estate
from estate.model.identity import Identity
from estate.model.resource import DUCK_TYPES
from estate.model.spec import Spec
from estate.model.status import Unswept
from estate.plan.approval import ProposedChange
from estate.plan.leaving import Departure
from estate.plan.outcome import Outcome
from estate.plan.scope import Bounds


@dataclass(frozen=True)
class Preview:
    revision: Revision
    writes: Sequence[ProposedChange]
    results: Mapping[Identity, Result]  # of the dry runs. Their differences are not masked.
    outcomes: Mapping[Identity, Outcome]  # of every declared object that could be judged
    departures: Sequence[
        tuple[Departure, ProposedChange]
    ]  # what other Estates declare is unknown here, so none is Claimed
    unswept: Sequence[Unswept]


async def preview(
    api: Api,
    account: Api,
    discovery: Discovery,
    estate: Estate,
    spec: Spec,
    revision: str,
    rendering: Rendering,
    operator_namespace: str,
    progress: Callable[[str], None] = lambda _: None,
) -> Preview:
    """`api` finds members, and `account` reads and rehearses. Raises Problem, Stale or ApiError."""
    bounds = Bounds(estate.ref, spec.scope)
    members = Members(api, () if bounds.has_globs else bounds.namespaces)
    ducks = DuckTypes(api, discovery, lambda: None, manage=False)
    world = Services(api, discovery, members, Registry(api), ducks, operator_namespace)
    actor, memory = replace(world.actor(estate.ref, spec), account=account), Memory(estate.status.prune_limit)
    peers = Peers(actor, world.registry)
    progress("Looking for members")
    members.cover(discovery.catalog)
    try:
        await members.settled()
        for body in await api.list(DUCK_TYPES, Selection()) if spec.for_each else ():
            ducks.seen(body, False)
        found = actor.members_in_scope()
        expansion = await targets.expand(
            account, estate.ref, spec, ducks, discovery.catalog, rendering.manifests, found, lambda *_: None
        )
        latest = await revise(actor, revision, rendering, expansion, None, estate.status)
        if latest.objection:
            raise latest.objection
        progress(f"Trying {len(latest.desired.objects)} objects")
        rollout = await admission.plan(actor, peers, memory, latest)
        await rollout.preflight(compare=True)
        outcomes = {**rollout.outcomes, **{identity: result.outcome for identity, result in rollout.previews.items()}}
        strays, unlisted = await surroundings.find_strays(actor, world.registry, latest.desired.objects)
        going = [*rollout.plan.orphans, *(strays if spec.policy.strays == "Delete" else ())]
        departures = await prune.decide(actor, peers, memory, latest, going, outcomes)
        changes = await prune.changes(actor, memory, departures)
        unswept = surroundings.unswept(actor, even_briefly=True) + unlisted
        return Preview(
            latest,
            admission.writes(rollout),
            rollout.previews,
            outcomes,
            list(zip(departures, changes, strict=True)),
            unswept,
        )
    finally:
        members.close()
