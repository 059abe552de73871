"""Asks sharers that other processes serve for their head, before a field that they may want is dropped."""

import asyncio

from estate.controllers.estate.state import EstateState
from estate.controllers.estate.status import Reporter
from estate.engine.peers import Peers
from estate.model.identity import EstateRef
from estate.plan.confirmation import Asks
from estate.plan.peers import NEVER

_POLL_SECONDS = 0.05  # of the directory, so it takes no request


class SharersElsewhere:
    """For one pass. Its pruning step then takes the question over, or withdraws it."""

    def __init__(self, state: EstateState, reporter: Reporter) -> None:
        self._state = state
        self._reporter = reporter
        self._asks = Asks()
        self._writing = asyncio.Lock()

    async def answered(self, peers: Peers, other: EstateRef, since: float, may_reuse: bool) -> None:
        asker, latest = self._state.pruner.asker, self._state.source.revision
        key = f"{latest and latest.key} {self._state.approvals.spent}"  # an approved write asks anew
        if may_reuse and asker.has_just_heard(other, key):
            return
        async with self._writing:
            if self._asks.pending.get(other, NEVER) < since:
                self._asks.pending[other] = since
                await self._put(peers, wakes=may_reuse)
        while (estate := peers.directory.estates.get(other)) and asker.answer_of(estate).as_of < since:
            await asyncio.sleep(_POLL_SECONDS)
        asker.heard(other, key)
        async with self._writing:
            self._asks.pending.pop(other, None)
            named = asker.question.estates if asker.question else ()
            if self._asks.pending and not any(str(ref) in named for ref in self._asks.pending):  # it names only so many
                await self._put(peers, wakes=may_reuse)

    async def _put(self, peers: Peers, *, wakes: bool) -> None:
        """The answer to a question that each pass puts anew must not call for another pass."""
        watched = set(peers.watched)
        self._state.pruner.asker.ask(peers, self._asks, round_is_open=True)
        peers.watched = peers.watched if wakes else watched
        await self._reporter.put_question(self._state)
