"""A fetched source and a spec become manifests: when a render runs, with how much memory, and what is kept of it."""

import asyncio
import heapq
import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from estate.fair_slots import FairSlots
from estate.model.content import FetchedSource, Rendering
from estate.model.identity import EstateRef
from estate.model.spec import Spec
from estate.render import limits, remotes
from estate.render.cache import RenderCache
from estate.render.costly_failure import CostlyFailure
from estate.render.documents import memory_of_values
from estate.render.errors import invalid
from estate.render.job import Job, SharedResources, Target
from estate.render.read_tracker import Unfetched
from estate.render.reader import ParsedSource, Reader
from estate.render.recipes import Gathered, RenderChart, build, gather
from estate.render.remotes import Remote
from estate.render.settings import RenderSettings, read_settings
from estate.sources.capacity import NoMemory, Outgrown, allowance
from estate.sources.fetcher import Access, Fetcher

_AT_ONCE = 4
_OBJECT_MEMORY = 10_000  # what the operator keeps for a member, beside its JSON as rendered and as sent
_LARGE_OBJECT = 100_000
_JSON_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"')  # its commas and braces are no values
_IN_FLIGHT, _COPIES_IN_FLIGHT = 8, 8  # the objects that a pass sends at once; measured, with the answer and TLS


@dataclass(slots=True)
class _LastRender:
    """What an Estate's last render has shown."""

    gathered: Gathered | None = None
    memory: int = 0  # the reservation that was enough; 0 for a small render
    failure: CostlyFailure | None = None


@dataclass(slots=True)
class _RenderRequest:
    fetched: FetchedSource
    settings: RenderSettings
    target: Target
    previous: Rendering | None
    render_chart: RenderChart | None
    record: _LastRender
    remotes: dict[Remote, tuple[str, FetchedSource]] = field(default_factory=dict)  # each with the place that names it

    @property
    def question(self) -> Hashable:
        return self.fetched.digest, self.settings.digest, self.settings.release, self.settings.namespace

    @property
    def gathered(self) -> Gathered | None:
        known = self.record.gathered
        return known if known and known.question == self.question else None

    @property
    def inputs(self) -> Hashable:
        """As far as they are known."""
        return known.key(self.target) if (known := self.gathered) else self.question


class Renderer:
    """Use it as an async context manager. Rendering raises Problem."""

    def __init__(self, fetcher: Fetcher) -> None:
        self._fetcher, self._capacity = fetcher, fetcher.capacity
        self._shared = SharedResources()
        self._slots, self._small_slots = FairSlots(_AT_ONCE, spare=_AT_ONCE), FairSlots(_AT_ONCE, spare=_AT_ONCE)
        self._records: dict[EstateRef, _LastRender] = {}
        self._parsed: RenderCache[ParsedSource] = RenderCache(min(32 * limits.MIB, self._capacity.limit // 32))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._shared.threads.shutdown(wait=False, cancel_futures=True)

    async def render(
        self,
        fetched: FetchedSource,
        spec: Spec,
        target: Target,
        access: Access,
        previous: Rendering | None = None,
        render_chart: RenderChart | None = None,
    ) -> Rendering:
        """Returns `previous` itself when nothing that it was made from has changed.

        Without `render_chart`, a chart is rendered as an install, and without a cluster.
        """
        settings = await read_settings(spec, target.estate, access.inputs)
        record = self._records.setdefault(target.estate, _LastRender())
        request = _RenderRequest(fetched, settings, target, previous, render_chart, record)
        known = request.gathered
        is_same = previous is not None and known is not None and known.key(target) == previous.key
        if (is_same or record.failure) and await self._remotes_stand(request, access):
            if previous and is_same:
                return previous
            self._repeat_failure(request)
        try:
            return await self._with_remotes(request, access)
        except (limits.OutOfTime, limits.OutOfMemory, NoMemory) as problem:
            record.failure = CostlyFailure.after(record.failure, problem, request.inputs, self._capacity.kept)
            record.memory = 0
            raise

    def fits(self, rendering: Rendering, target: Target) -> bool:
        """Whether the cluster still has the version and the APIs that the Estate's last render asked for."""
        record = self._records.get(target.estate)
        return bool(record and record.gathered and record.gathered.key(target) == rendering.key)

    def forget(self, estate: EstateRef) -> None:
        """Its renderings are no longer kept."""
        self._records.pop(estate, None)
        self._parsed.discard(estate)
        self._capacity.release(estate)

    def _repeat_failure(self, request: _RenderRequest) -> None:
        if (failure := request.record.failure) and failure.stands(request.inputs, self._capacity.kept):
            raise failure.problem.bare()

    async def _remotes_stand(self, request: _RenderRequest, access: Access) -> bool:
        for remote, place, before in known.remotes if (known := request.gathered) else ():
            if (await self._fetch(request, remote, place, access)).digest != before:
                return False
        return True

    async def _fetch(self, request: _RenderRequest, remote: Remote, place: str, access: Access) -> FetchedSource:
        return await remotes.fetch(self._fetcher, remote, place, request.settings.spec.source, access)

    async def _with_remotes(self, request: _RenderRequest, access: Access) -> Rendering:
        """A render holds no turn and no memory while it waits for a remote."""
        while True:
            try:
                return await self._in_turn(request)
            except Unfetched as wanted:
                remote, place = wanted.remote, wanted.place
            if len(request.remotes) == limits.REMOTES:
                raise invalid(place, f"the source passes the limit of {limits.REMOTES} remotes. Copy some into it.")
            request.remotes[remote] = place, await self._fetch(request, remote, place, access)

    async def _in_turn(self, request: _RenderRequest) -> Rendering:
        record = request.record
        if not record.memory:
            with suppress(Outgrown):
                async with self._small_slots.slot():
                    await asyncio.sleep(0)  # or a thousand of them would stop the event loop
                    return await self._attempt(request, limits.Budget(limits.SMALL_MEMORY, small=True))

        async def reserved() -> Rendering:
            record.memory = allowance.get()
            return await self._attempt(request, limits.Budget(record.memory))

        memory = max(record.memory, limits.MEMORY, self._capacity.limit // 8)
        timed_out = bool(record.failure and record.failure.timed_out)
        return await self._capacity.run(self._slots, memory, reserved, timed_out=timed_out)

    async def _attempt(self, request: _RenderRequest, budget: limits.Budget) -> Rendering:
        estate, record, previous = request.target.estate, request.record, request.previous

        def niceness() -> int:
            failure = record.failure
            return self._capacity.niceness(bool(failure and failure.timed_out and failure.inputs == request.inputs))

        job = Job(self._shared, request.target, request.settings, budget, Reader(self._parsed.get(estate)), niceness)
        try:
            recipe, gathered = await job.work(partial(gather, job, request.question, request.fetched, request.remotes))
            record.gathered = gathered
            if previous and previous.key == gathered.key(job.target):
                record.failure = None
                return previous
            self._repeat_failure(request)
            rendering = await build(job, recipe, gathered, request.render_chart)
            total, allocated, sending = await job.work(partial(_memory_of, rendering))
        finally:
            budget.cancel()
        del recipe  # the source's files, which must not count as memory in use
        if self._records.get(estate) is record:  # it may have been forgotten meanwhile
            self._capacity.keep(estate, total, allocated, sending)
            self._parsed.put(estate, job.reader.parsed, job.reader.weight)
        record.failure = None
        return rendering


def _memory_of(rendering: Rendering) -> tuple[int, int, int]:
    """What it takes once it is applied, what it takes now, and what sending it takes besides."""
    texts = [each.json for each in (*rendering.manifests, *rendering.twins.values())]
    size, large = sum(map(len, texts)), (each for each in texts if len(each) > _LARGE_OBJECT)
    in_flight = (_COPIES_IN_FLIGHT * len(each) + memory_of_values(_JSON_STRING.sub(b"", each)) for each in large)
    return 2 * size + _OBJECT_MEMORY * len(texts), size, sum(heapq.nlargest(_IN_FLIGHT, in_flight))
