"""What a pass would do, worked out by the operator's own planner from outside the operator. It writes nothing."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from estate.cluster.errors import ApiError
from estate.engine import coverage, ordering, planner, targets
from estate.engine.apply.result import Result
from estate.engine.client import MemberClient
from estate.engine.ordering import Ordering
from estate.engine.peers import Peers
from estate.engine.prune.facts import Gatherer, enforced
from estate.engine.prune.pruner import Pruner
from estate.engine.prune.strays import find_strays
from estate.engine.revision import Revision, revise
from estate.model.content import Rendering
from estate.model.estate import Estate
from estate.model.identity import Identity
from estate.model.spec import Spec
from estate.model.status import Status, Unswept
from estate.plan.approval import ProposedChange
from estate.plan.desired import Declared
from estate.plan.leaving import Departure
from estate.plan.outcome import Outcome
from estate.plan.peers import ALWAYS, NEVER, Answer
from estate.plan.rendered import from_status
from estate.plan.strays import to_delete
from estate.plan.subject import Subject
from estate.sources.polling import stream_of


@dataclass(frozen=True)
class Preview:
    revision: Revision
    writes: Sequence[ProposedChange]
    results: Mapping[Identity, Result]  # of the dry runs. Their differences are not masked.
    outcomes: Mapping[Identity, Outcome]  # of every declared object that could be judged
    departures: Sequence[tuple[Departure, ProposedChange]]
    unswept: Sequence[Unswept]
    peers_unknown: bool  # the user may not list all Estates, or see what their accounts may write
    order: Ordering | None  # None if it is applied at once
    dormant_hooks: Sequence[ProposedChange]
    failed_hooks: Sequence[tuple[Declared, Outcome]]


async def preview(
    subject: Subject,
    client: MemberClient,
    peers: Peers,
    ducks: targets.DuckKinds,
    status: Status,
    name: str,
    rendering: Rendering,
    progress: Callable[[str], None],
    *,
    fetched: bool,
) -> Preview:
    """`fetched` is false for a local folder. Raises Problem, Stale or ApiError."""
    stream = stream_of(subject.ref, subject.spec.source) if fetched else None

    def answer_of(other: Estate) -> Answer:
        """Nobody is asked, so status counts as current, unless it is behind the revision that was just fetched."""
        in_step = stream and isinstance(other.spec, Spec) and stream_of(other.ref, other.spec.source) == stream
        rendered = other.status.rendered
        return from_status(other, NEVER if in_step and rendered and rendered.revision != name else ALWAYS)

    progress("Looking for members")
    client.members.cover(client.discovery.catalog)
    try:
        await client.members.settled()
        latest = await revise(subject, client, ducks, name, rendering, None)
        if latest.objection:
            raise latest.objection
        progress(f"Trying {len(latest.desired.objects)} objects")
        execution = await planner.plan(subject, client, peers, latest, {}, {})
        order = await ordering.find(subject, latest, execution, status)
        await execution.preflight(compare=True)
        stopped = await ordering.obstacles(subject, client, peers, order, execution) if order else []
        outcomes = {
            **execution.outcomes,
            **{identity: result.outcome for identity, result in execution.previews.items()},
        }
        if execution.plan.orphans:
            with suppress(ApiError):
                await peers.directory.refresh()
        strays, unlisted = await find_strays(subject, client, peers, latest.desired.named)
        going = [*execution.plan.orphans, *to_delete(subject.spec, strays)]
        gatherer = Gatherer(subject, client, peers, enforced(latest, outcomes), going, latest.desired.named)
        departures = await Pruner(status.prune_limit).forecast(gatherer, answer_of)
        unknown = peers.directory.listed_at == NEVER or not peers.directory.complete or peers.rights_unknown
        unswept = coverage.unswept(subject, client, even_briefly=True) + unlisted
        unknown, failed = bool(going) and unknown, [pair for pair in stopped if pair[0].timing.hook]
        return Preview(
            latest,
            execution.changes(),
            execution.previews,
            outcomes,
            departures,
            unswept,
            unknown,
            order,
            ordering.dormant(latest, order, status),
            failed,
        )
    finally:
        client.members.close()
