"""Puts the pruning step's questions to Estates: directly in this process, and through status to other processes."""

import asyncio
import secrets
import time
from contextlib import suppress
from dataclasses import replace

from estate.engine.peers import Peers
from estate.model.estate import Estate
from estate.model.identity import EstateRef
from estate.model.status import Question
from estate.plan.confirmation import HANDOVER_SECONDS, Asks
from estate.plan.peers import NEVER, Answer
from estate.plan.rendered import from_status
from estate.plan.status import MOST_ENTRIES

_PATIENCE = 0.5  # after this an answer wakes the Estate, so that the pass holds no worker


class Asker:
    def __init__(self) -> None:
        self.question: Question | None = None  # for status
        self._asks = Asks()
        self._asked_since = NEVER
        self._heard: dict[tuple[EstateRef, str], float] = {}
        self._took: dict[EstateRef, float] = {}  # to answer `question`
        self._read: dict[EstateRef, tuple[object, float]] = {}  # what each last said, and when we first read that

    def heard(self, sharer: EstateRef, revision: str) -> None:
        self._heard = {each: at for each, at in self._heard.items() if self.has_just_heard(*each)}
        self._heard[sharer, revision] = time.monotonic()

    def has_just_heard(self, sharer: EstateRef, revision: str) -> bool:
        """Each answer wakes us. A revision that waits would otherwise ask for ever."""
        return time.monotonic() < self._heard.get((sharer, revision), NEVER) + HANDOVER_SECONDS

    def awaits(self, other: EstateRef) -> bool:
        return other in self._asks.pending or other in self._asks.standing

    def ask(self, peers: Peers, asks: Asks, *, round_is_open: bool) -> None:
        self._asks, pending, standing = asks, asks.pending, asks.standing
        foreign: dict[EstateRef, float] = {}
        for ref, since in (*pending.items(), *standing.items()):
            if served := peers.served(ref):
                served.ask(since)
            else:
                foreign[ref] = max(since, foreign.get(ref, NEVER))
        if max(foreign.values(), default=NEVER) > self._asked_since or (foreign and not self.question):
            self._took = {}
            self._asked_since, self.question = time.monotonic(), Question(id=secrets.token_hex(8), estates=[])
        if self.question and (foreign or round_is_open):
            self.question = Question(id=self.question.id, estates=list(map(str, foreign))[:MOST_ENTRIES])
        else:
            self.question, self._read = None, {}
        # With thousands to wait for, a pass after each answer would cost more than all the rest.
        waiting = list(pending)
        peers.watch((*standing, *waiting[:3], *waiting[-1:]))

    def answer_of(self, other: Estate) -> Answer:
        """For an Estate of another process. What it said before our latest question is older than that."""
        rendered, now = other.status.rendered, time.monotonic()
        if not self.question or not rendered:
            return from_status(other, 0.0)
        if self.question.id in (rendered.answered or ()):
            answer = from_status(other, self._asked_since, self._took.setdefault(other.ref, now - self._asked_since))
        else:
            answer = from_status(other, 0.0)
        said = (answer, rendered.revision)
        if other.ref not in self._read or self._read[other.ref][0] != said:
            self._read[other.ref] = (said, now)
        return replace(answer, read_at=self._read[other.ref][1])

    async def wait(self, peers: Peers) -> None:
        """Briefly, for the Estates of this process."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                for ref, since in self._asks.pending.items():
                    if served := peers.served(ref):
                        await served.answered(since)
