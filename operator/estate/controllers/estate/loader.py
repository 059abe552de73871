"""Fetches and renders an Estate's source beside its passes, so that a slow source delays no repair."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

import structlog

from estate.cluster.triggers import Listener
from estate.engine.inputs import AccountInputs
from estate.model.content import Rendering
from estate.model.problem import Problem, Reason
from estate.model.schema import seconds
from estate.model.spec import Spec
from estate.render.renderer import Renderer, Target
from estate.sources.fetcher import Access, Fetcher

_log = structlog.get_logger()
_PATIENCE = 0.5
_LOADED_FROM = ("source", "values", "values_from", "release", "substitute", "substitute_from", "decryption")


@dataclass(frozen=True, slots=True)
class Loaded:
    revision: str | None  # None when the fetch failed
    rendering: Rendering | Problem

    def summary(self) -> tuple[str | None, str]:
        return self.revision, self.rendering.key if isinstance(self.rendering, Rendering) else self.rendering.message


Load = Callable[[Spec, AccountInputs, float, Rendering | None], Awaitable[Loaded]]


async def load(
    fetcher: Fetcher, renderer: Renderer, spec: Spec, target: Target, access: Access, last: Rendering | None = None
) -> Loaded:
    revision = None
    try:
        snapshot = await fetcher.fetch(spec.source, access)
        revision = snapshot.revision
        return Loaded(revision, await renderer.render(snapshot, spec, target, access, last))
    except Problem as problem:
        return Loaded(revision, Problem(*problem.args))  # without its traceback, which holds the whole source


def backoff(failures: int, spec: Spec) -> float:
    return min(2.0 ** min(failures - 1, 20), seconds(spec.interval))


class Loader:
    """Times are by the monotonic clock. `since` means that no answer older than that will do."""

    def __init__(
        self,
        load: Load,
        new_inputs: Callable[[Spec, Listener], AccountInputs],
        new_listener: Callable[[Callable[[], None]], Listener],
        on_news: Callable[[Loaded, float], None],
    ) -> None:
        self._load = load
        self._new_inputs = new_inputs
        self._listener = new_listener(self.reload)
        self._on_news = on_news
        self._task: asyncio.Task[None] | None = None
        self._basis: object = None
        self._again = asyncio.Event()
        self._finished = asyncio.Event()
        self._inputs: AccountInputs | None = None
        self._rendering: Rendering | None = None
        self._since = 0.0
        self._needed = 0.0  # a result older than this is known to be out of date
        self._as_of = -1.0
        self._wanted_back = False
        self.result: Loaded | None = None

    @property
    def pending(self) -> bool:
        return self.result is None or self._as_of < self._needed

    @property
    def running(self) -> bool:
        return self._task is not None

    def is_ahead_of(self, digested: Loaded | None) -> bool:
        return self.running and (self.pending or self.result is not digested)

    def follow(self, spec: Spec, since: float) -> None:
        self._spec = spec
        basis = [
            *(getattr(spec, name) for name in _LOADED_FROM),
            spec.service_account_name,
            spec.scope.default_namespace,
        ]
        if (basis, spec.interval) != self._basis:
            self._cancel()
            self._basis, self._since, self._needed = (basis, spec.interval), since, since
            self._task = asyncio.create_task(self._run())

    def stop(self) -> None:
        self._cancel()
        self._listener.keep(set())

    def poll(self, since: float) -> None:
        """The source may have moved."""
        self._since = max(self._since, since)
        self._again.set()

    def reload(self) -> None:
        """Something that the render rests on has changed."""
        self._inputs, self._needed = None, time.monotonic()
        self.poll(self._needed)

    async def latest(self) -> Loaded | None:
        """None while the load is slow. `on_news` then tells when it has ended."""
        return self.result if await self._wait(lambda: not self.pending) else None

    async def confirms(self, since: float) -> bool:
        """Whether the source, asked no earlier than `since`, still gives the present result."""
        result = self.result
        if self._as_of < since and self._spec.source.inline is None:
            if self._since < since:
                self._inputs = None
                self.poll(since)
            if not await self._wait(lambda: self._as_of >= since):
                return False
        return self.result is result and not self.pending

    async def _wait(self, done: Callable[[], bool]) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(0 if self._wanted_back else _PATIENCE):
                while not done():
                    self._finished.clear()
                    await self._finished.wait()
        self._wanted_back = self._wanted_back or not done()
        return done()

    def _cancel(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = self._basis = self._inputs = self.result = None
        self._wanted_back = False

    async def _run(self) -> None:
        failures = 0
        while True:
            self._again.clear()
            result = await self._once()
            passing = isinstance(result.rendering, Problem) and not result.rendering.permanent
            failures = failures + 1 if passing else 0
            ended = time.monotonic()
            polled = seconds(self._spec.interval) if self._spec.source.remote else None
            try:
                await asyncio.wait_for(self._again.wait(), backoff(failures, self._spec) if passing else polled)
            except TimeoutError:
                self._since = ended  # what another Estate has asked since then is as good

    async def _once(self) -> Loaded:
        spec, since = self._spec, self._since
        inputs = self._inputs = self._inputs or self._new_inputs(spec, self._listener)
        try:
            result = await self._load(spec, inputs, since, self._rendering)
        except Exception as error:
            _log.exception("a source could not be loaded")
            message = f"Loading the source broke off with {type(error).__name__}. The operator's log has more."
            result = Loaded(None, Problem(Reason.SOURCE_UNAVAILABLE, message))
        self._listener.keep(inputs.interests)
        if not spec.source.remote:
            self._inputs = None  # nothing polls, so nothing would read them again
        if isinstance(result.rendering, Rendering):
            self._rendering = result.rendering
        news = self.result is None or self.result.summary() != result.summary()
        if news:
            self.result = result
        self._as_of = since
        self._finished.set()
        if news or self._wanted_back:
            self._wanted_back = False
            self._on_news(result, since)
        return result
