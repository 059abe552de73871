"""Takes the pure pruning step over and over: puts its questions, carries out its actions, and keeps its state."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from estate.cluster.errors import ApiError
from estate.engine.prune import actions
from estate.engine.prune.asker import Asker
from estate.engine.prune.contents_cache import ContentsCache
from estate.engine.prune.facts import Gatherer
from estate.engine.workers import Stale
from estate.model.estate import Estate
from estate.plan import approval, pruning
from estate.plan.approval import Proposal, ProposedChange
from estate.plan.confirmation import PROMPT_SECONDS
from estate.plan.leaving import Departure
from estate.plan.outcome import Action
from estate.plan.peers import ALWAYS, NEVER, Answer
from estate.plan.prune_facts import Enforced, Facts
from estate.plan.prune_state import PruneState, Refusal
from estate.plan.pruning import Decision
from estate.plan.rendered import from_status


class Pruner:
    """For one Estate, across its passes."""

    def __init__(self, limit: int | None = None) -> None:
        self._state = PruneState(limit=limit)
        self._contents = ContentsCache()
        self.asker = Asker()

    @property
    def limit(self) -> int | None:
        return self._state.limit

    @property
    def has_orphans(self) -> bool:
        return bool(self._state.tracks or self._state.grants)

    def accept(self, declared: Collection[str], orphans: int, members: int, *, hidden: bool) -> None:
        self._state = self._state.accepting(declared, orphans, members, hidden=hidden)

    def ask_again(self) -> None:
        self._state = self._state.without_rounds()

    def grant(self, proposal: Proposal) -> None:
        self._state = self._state.granting(proposal.grants())

    def retry_now(self) -> None:
        self._state, self._contents = self._state.without_delays(time.monotonic()), ContentsCache()

    def pause(self) -> None:
        """Approvals stay. Everything else would be out of date afterwards."""
        self._state, self._contents, self.asker = self._state.restarted(), ContentsCache(), Asker()

    def restart_deletion(self) -> None:
        """The time that its hooks took does not count towards `timeout`."""
        self._state = replace(self._state, deleting_since=None)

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
        began = fresh_since = time.monotonic()
        waited_for = acted_at = NEVER
        while True:
            facts = await self._gather(
                gatherer, finished, fresh_since, self.asker.answer_of, self._state.has_open_round
            )
            if gatherer.client.workers.interrupted():
                raise Stale("the Estate has changed")
            facts = replace(facts, source=source(), began=began, acted_at=acted_at, refusals=refusals)
            decision = pruning.step(self._state, facts, time.monotonic())
            deletes = {each.identity: each.orphan.since for each in decision.actions if each.verb is Action.DELETE}
            if await gatherer.dependents.look_before(set(deletes), max([facts.peers.read_at, *deletes.values()])):
                continue
            before, self._state, refusals = self._state, decision.state, {}
            self.asker.ask(gatherer.peers, decision.questions, round_is_open=self._state.has_open_round)
            if decision.actions:
                refusals, unsent = await self._act(gatherer, decision.actions, finished, done, source)
                self._state = self._state.after_batch(unsent, before)
                acted_at = time.monotonic()
                gatherer.dependents.expire()
            elif decision.questions.since > NEVER:
                fresh_since = max(fresh_since, decision.questions.since)
                await gatherer.renew(decision.questions.since)
            elif (since := max(decision.questions.pending.values(), default=NEVER)) > waited_for:
                waited_for = since
                await self.asker.wait(gatherer.peers)
                acted_at = time.monotonic()
            elif decision.to_approve and (granted := approve(self._changes(decision.to_approve))):
                self.grant(granted)
            else:
                return decision

    async def forecast(
        self, gatherer: Gatherer, answer_of: Callable[[Estate], Answer] = lambda other: from_status(other, ALWAYS)
    ) -> list[tuple[Departure, ProposedChange]]:
        """For a revision that is not applied yet. It changes no state, and asks nobody."""
        facts = await self._gather(gatherer, (), time.monotonic(), answer_of, asking=True)
        own = Answer(ALWAYS, revision=facts.cause.key if isinstance(facts.cause, Enforced) else None)
        departures = pruning.forecast(PruneState(limit=self.limit), replace(facts, source=own), time.monotonic())
        return list(zip(departures, self._changes(departures), strict=True))

    async def _gather(
        self,
        gatherer: Gatherer,
        finished: Collection[str],
        fresh_since: float,
        answer_of: Callable[[Estate], Answer],
        asking: bool,
    ) -> Facts:
        found = gatherer.remaining(finished)
        contents = await self._contents.refresh(gatherer, found, self._state.grants, fresh_since)
        if not found:
            return Facts(gatherer.subject, gatherer.cause, ())
        return await gatherer.facts(found, contents, answer_of, asking=asking)

    def _changes(self, departures: Sequence[Departure]) -> list[ProposedChange]:
        return [
            approval.change_of(each, self._contents.summary(each.orphan.live) if each.verb is Action.DELETE else ())
            for each in departures
        ]

    async def _act(
        self,
        gatherer: Gatherer,
        batch: Sequence[Departure],
        finished: set[str],
        done: Callable[[Departure, Action], None],
        source: Callable[[], Answer],
    ) -> tuple[dict[str, Refusal], set[str]]:
        """Also returns the UIDs whose turn came too late. A claim may have become known meanwhile."""
        refusals, unsent = {}, set()
        planned, deadline = source().revision, time.monotonic() + PROMPT_SECONDS
        leaver = actions.Leaver(gatherer.subject, gatherer.client, gatherer.peers)

        async def carry_out(departure: Departure) -> None:
            live = departure.orphan.live
            if source().revision != planned:
                raise Stale("the source has changed")
            if time.monotonic() > deadline:
                unsent.add(live.uid)
                return
            try:
                done(departure, await leaver.leave(departure))
                finished.add(live.uid)
            except ApiError as error:
                if error.code == 0:
                    raise
                refusals[live.uid] = actions.refusal(departure, error)

        await gatherer.client.workers.each(batch, carry_out)
        self._contents.forget(finished if all(each.verb is Action.DELETE for each in batch) else None)
        return refusals, unsent
