"""Takes the pure pruning step over and over: puts its questions, carries out its actions, and keeps its state."""

import asyncio
import secrets
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from estate.cluster.errors import ApiError
from estate.engine.peers import Peers
from estate.engine.prune import actions
from estate.engine.prune.contents import list_contents
from estate.engine.prune.facts import Gatherer
from estate.engine.workers import Stale
from estate.model.estate import Estate
from estate.model.identity import EstateRef, Identity
from estate.model.observed import Observed
from estate.model.status import Question
from estate.plan import approval, leaving, order, pruning
from estate.plan.approval import Proposal, ProposedChange
from estate.plan.confirmation import Asks
from estate.plan.leaving import Departure
from estate.plan.needs import Contents
from estate.plan.outcome import Action
from estate.plan.peers import ALWAYS, NEVER, Answer
from estate.plan.peers import from_status as published
from estate.plan.prune_facts import Enforced, Facts
from estate.plan.prune_state import PruneState, Refusal
from estate.plan.pruning import Decision
from estate.plan.status import MOST_ENTRIES

_PATIENCE = 0.5  # after this an answer wakes the Estate, so that the pass holds no worker
_CONTENTS_SHOWN_FOR = 60.0
_MOST_CONTAINERS_SHOWN = 20


class Pruner:
    """For one Estate, across its passes."""

    def __init__(self, limit: int | None = None) -> None:
        self._state = PruneState(limit=limit)
        self._contents: dict[str, Contents] = {}  # by UID
        self._questions = Asks()
        self._asked_since = NEVER
        self._took: dict[EstateRef, float] = {}  # to answer `question`
        self.question: Question | None = None  # for Estates that another process serves

    @property
    def limit(self) -> int | None:
        return self._state.limit

    def awaits(self, other: EstateRef) -> bool:
        return other in self._questions.pending or other in self._questions.standing

    def accept(self, declared: Collection[str], orphans: int, members: int) -> None:
        self._state = self._state.accepting(declared, orphans, members)

    def grant(self, proposal: Proposal) -> None:
        self._state = self._state.granting(proposal.grants())

    def retry_now(self) -> None:
        self._state, self._contents = self._state.without_delays(time.monotonic()), {}

    def pause(self) -> None:
        """Approvals stay. Everything else would be out of date afterwards."""
        self._state, self._contents, self._questions, self.question = self._state.restarted(), {}, Asks(), None

    async def run(
        self,
        gatherer: Gatherer,
        done: Callable[[Departure, Action], None],
        source: Callable[[], Answer] = Answer,
        approve: Callable[[list[ProposedChange]], Proposal | None] = lambda _: None,
    ) -> Decision:
        """Until nothing more can be done now. Raises Stale or ApiError."""
        finished: set[str] = set()
        refusals: dict[str, Refusal] = {}
        fresh_since, waited_for = time.monotonic(), NEVER
        while True:
            facts = await self._gather(gatherer, finished, fresh_since, self._answer_of, self._state.has_open_round)
            if gatherer.client.workers.interrupted():
                raise Stale("the Estate has changed")
            decision = pruning.step(self._state, replace(facts, source=source(), refusals=refusals), time.monotonic())
            self._state, self._questions, refusals = decision.state, decision.questions, {}
            self._ask(gatherer.peers)
            if decision.actions:
                refusals = await self._act(gatherer, decision.actions, finished, done, source)
            elif decision.questions.since > NEVER:
                fresh_since = max(fresh_since, decision.questions.since)
                if gatherer.peers.directory.listed_at < decision.questions.since:
                    await gatherer.peers.directory.refresh()
            elif (since := max(decision.questions.pending.values(), default=NEVER)) > waited_for:
                waited_for = since
                await self._wait(gatherer.peers)
            elif decision.to_approve and (granted := approve(self._changes(decision.to_approve))):
                self.grant(granted)
            else:
                return decision

    async def forecast(
        self, gatherer: Gatherer, from_status: Callable[[Estate], Answer] = lambda other: published(other, ALWAYS)
    ) -> list[tuple[Departure, ProposedChange]]:
        """For a revision that is not applied yet. It changes no state, and asks nobody."""
        facts = await self._gather(gatherer, (), time.monotonic(), from_status, asking=True)
        own = Answer(ALWAYS, revision=facts.cause.key if isinstance(facts.cause, Enforced) else None)
        departures = pruning.forecast(PruneState(limit=self.limit), replace(facts, source=own), time.monotonic())
        return list(zip(departures, self._changes(departures), strict=True))

    async def _gather(
        self,
        gatherer: Gatherer,
        finished: Collection[str],
        fresh_since: float,
        from_status: Callable[[Estate], Answer],
        asking: bool,
    ) -> Facts:
        found = gatherer.remaining(finished)
        if not found:
            self._contents = {}
            return Facts(gatherer.subject, gatherer.cause, ())
        contents = await self._open_containers(gatherer, found, fresh_since)
        return await gatherer.facts(found, contents, from_status, asking=asking)

    async def _open_containers(
        self, gatherer: Gatherer, found: Sequence[Observed], fresh_since: float
    ) -> dict[Identity, Contents]:
        """One that could be deleted is listed in every pass. One that awaits approval is listed for the plan."""
        subject, opened = gatherer.subject, {}
        containers = subject.in_scope(c for c in found if order.is_container(c.identity) and c.deleted_at is None)
        for number, live in enumerate(sorted(containers, key=lambda each: each.identity)):
            if live.uid in self._state.grants or not leaving.is_protected(live.identity, subject.spec.prune):
                oldest = fresh_since
            elif number < _MOST_CONTAINERS_SHOWN and isinstance(gatherer.cause, Enforced):
                oldest = time.monotonic() - _CONTENTS_SHOWN_FOR
            else:
                continue
            known = self._contents.get(live.uid)
            if known is None or known.as_of < oldest:
                known = await list_contents(gatherer.client, gatherer.peers, live.identity, gatherer.declared)
            opened[live.identity] = self._contents[live.uid] = known
        self._contents = {live.uid: opened[live.identity] for live in containers if live.identity in opened}
        return opened

    def _changes(self, departures: Sequence[Departure]) -> list[ProposedChange]:
        def takes(departure: Departure) -> tuple[str, ...]:
            contents = self._contents.get(departure.orphan.live.uid)
            return contents.summary(departure.identity) if contents and departure.verb is Action.DELETE else ()

        return [approval.change_of(each, takes(each)) for each in departures]

    def _ask(self, peers: Peers) -> None:
        pending, standing = self._questions.pending, self._questions.standing
        foreign: dict[EstateRef, float] = {}
        for ref, since in (*pending.items(), *standing.items()):
            if served := peers.served(ref):
                served.ask(since)
            else:
                foreign[ref] = max(since, foreign.get(ref, NEVER))
        if (since := max(foreign.values(), default=NEVER)) > self._asked_since or (foreign and not self.question):
            self._took = {}
            self._asked_since, self.question = time.monotonic(), Question(id=secrets.token_hex(8), estates=[])
        if self.question and (foreign or self._state.has_open_round):
            self.question = Question(id=self.question.id, estates=list(map(str, foreign))[:MOST_ENTRIES])
        else:
            self.question = None
        # With thousands to wait for, a pass after each answer would cost more than all the rest.
        waiting = list(pending)
        peers.watch((*standing, *waiting[:3], *waiting[-1:]))

    def _answer_of(self, other: Estate) -> Answer:
        """For an Estate of another process. What it said before our latest question is older than that."""
        if self.question and other.status.rendered and self.question.id in (other.status.rendered.answered or ()):
            return published(
                other, self._asked_since, self._took.setdefault(other.ref, time.monotonic() - self._asked_since)
            )
        return published(other, 0.0)

    async def _wait(self, peers: Peers) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                for ref, since in self._questions.pending.items():
                    if served := peers.served(ref):
                        await served.answered(since)

    async def _act(
        self,
        gatherer: Gatherer,
        batch: Sequence[Departure],
        finished: set[str],
        done: Callable[[Departure, Action], None],
        source: Callable[[], Answer],
    ) -> dict[str, Refusal]:
        refusals, planned = {}, source().revision
        leaver = actions.Leaver(gatherer.subject, gatherer.client, gatherer.peers)

        async def carry_out(departure: Departure) -> None:
            live = departure.orphan.live
            if source().revision != planned:
                raise Stale("the source has changed")
            try:
                done(departure, await leaver.leave(live, departure.verb, departure.orphan.claimed_by))
                finished.add(live.uid)
            except ApiError as error:
                if error.code == 0:
                    raise
                refusals[live.uid] = actions.refusal(departure, error)

        await gatherer.client.workers.each(batch, carry_out)
        if all(each.verb is Action.DELETE for each in batch):
            self._contents = {uid: each.without(finished) for uid, each in self._contents.items()}
        else:
            self._contents = {}
        return refusals
