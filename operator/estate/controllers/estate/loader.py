"""Fetches and renders an Estate's source beside its passes, so that a slow source delays no repair."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import structlog

from estate.cluster.errors import ApiError
from estate.controllers.estate.services import Services
from estate.engine.chart_release import ChartRelease
from estate.engine.inputs import AccountInputs
from estate.model.content import ChartInputs, Commit, Rendering
from estate.model.identity import EstateRef, Identity
from estate.model.json import Json
from estate.model.observed import Observed
from estate.model.problem import Problem, Reason
from estate.model.schema import seconds
from estate.model.spec import RENDERED_FROM, Spec
from estate.plan import backoff, own_inputs
from estate.plan.access import data_of
from estate.plan.peers import NEVER
from estate.render.job import Target
from estate.sources.fetcher import Access
from estate.sources.polling import is_pinned
from estate.sources.problems import Unverified

_log = structlog.get_logger()
_PATIENCE = 0.5
_LONG_AGO = 0.0  # the `as_of` of a result that nobody has asked for
_TIMER_ERROR = 0.002  # the event loop may call back this much early


@dataclass(frozen=True, slots=True)
class Loaded:
    revision: str | None  # None when the fetch failed
    rendering: Rendering | Problem
    commit: Commit | None = None
    signers: tuple[str, ...] = ()
    last_fits: bool = False  # after a failure: the last rendering still fits the cluster's version and APIs

    def summary(self) -> tuple[object, ...]:
        if isinstance(self.rendering, Problem):
            return self.revision, self.rendering.message, self.last_fits
        return self.revision, self.rendering.key, self.rendering.chart, self.rendering.premises, self.signers


class Loader:
    """Times are by the monotonic clock. `since` means that no answer older than that will do.

    `poll` and `ask` raise `_since`, from which the next load starts. Only a load for an ask trusts no watch, and
    reads the inputs and the cluster's kinds again. So only such a load moves `as_of`.
    """

    def __init__(
        self,
        ref: EstateRef,
        services: Services,
        release: Callable[[Spec], ChartRelease],
        may_poll: Callable[[], bool],
        on_news: Callable[[Loaded, float], None],
        on_answer: Callable[[], None],
    ) -> None:
        """While `may_poll` is false it loads only for `ask`. `on_answer` follows each such load."""
        self._ref = ref
        self._services = services
        self._release = release
        self._may_poll = may_poll
        self._on_news = on_news
        self._on_answer = on_answer
        self._listener = services.triggers.listener(self.reload)
        self._task: asyncio.Task[None] | None = None
        self._basis: object = None
        self._again = asyncio.Event()
        self._finished = asyncio.Event()
        self._inputs: AccountInputs | None = None
        self._rendering: Rendering | None = None
        self._handed_out: Rendering | None = None
        self._outdated: Rendering | None = None
        self._since = self._polled = NEVER  # `_polled` leaves asks out
        self._loaded = self._needed = NEVER  # a result is known to be out of date if it was loaded before `_needed`
        self._turn = NEVER  # when the last ask is served
        self.asked_since = NEVER  # the same for all whom one round asks, unlike `_turn`
        self._asked_at: float | None = None  # of the first ask that is not answered yet
        self._wanted_back = False
        self.is_awaited = False  # by a pass, which will act on the result
        self.as_of, self.took = NEVER, 0.0
        self.result: Loaded | None = None
        self.read: dict[Identity, Json] = {}  # the variables and values that `result` rests on
        self.suppliers: frozenset[EstateRef] = frozenset()  # the other Estates that apply what it reads
        self.changes = 0  # counts those of `result`, `read`, `suppliers`, `as_of` and `pending`

    @property
    def pending(self) -> bool:
        return self.result is None or self._loaded < self._needed

    @property
    def is_wanted(self) -> bool:
        return self._may_poll() or self._is_asked

    @property
    def _is_asked(self) -> bool:
        return self.as_of < self._turn

    @property
    def has_remotes(self) -> bool:
        return bool(self._rendering and self._rendering.has_remotes)

    @property
    def rests_on_lookups(self) -> bool:
        last = self._rendering
        return bool(last and last.chart and self._release(self._spec).rests_on_lookups(last))

    def follow(self, spec: Spec, since: float) -> None:
        self._spec = spec
        settings = (spec.service_account_name, spec.scope.default_namespace, spec.interval)
        if (basis := [*(getattr(spec, name) for name in RENDERED_FROM), *settings]) != self._basis:
            self._cancel()
            self._basis, self._needed = basis, since
            self.poll(since)
            self._task = asyncio.create_task(self._run())

    def stop(self) -> None:
        self._cancel()
        self._listener.keep(set())

    def close(self) -> None:
        """The Estate has gone, or is another process's."""
        self.stop()
        self._rendering = self._handed_out = self._outdated = None
        self._services.renderer.forget(self._ref)

    def poll(self, since: float) -> None:
        """The source may have changed."""
        self._since, self._polled = max(self._since, since), max(self._polled, since)
        self._again.set()

    def reload(self) -> None:
        """Something that the render rests on has changed."""
        self._inputs, self._needed = None, time.monotonic()
        self.changes += 1
        self.poll(self._needed)

    def render_again(self) -> None:
        """The last rendering will not do, though its inputs are the same."""
        self._outdated = self._rendering
        self.reload()

    def ask(self, spec: Spec, since: float) -> None:
        """Like `poll`, but paced, and without a request to a source that cannot change."""
        self.asked_since = max(self.asked_since, since)
        if (since > self._turn or self._needed > self._turn) and (since > self.as_of or self.pending):
            now = time.monotonic()
            self._asked_at = self._asked_at or now
            self._turn = self._services.pacer.turn(self._ref, spec.source, max(since, self._needed), now)
            asyncio.get_running_loop().call_later(max(self._turn - now, 0) + _TIMER_ERROR, self._serve, self._turn)

    def _serve(self, turn: float) -> None:
        self._since = max(self._since, turn)
        self._again.set()

    def want_back(self) -> None:
        """If a load is due, `on_news` tells when it has ended, even if its result is the same."""
        self._wanted_back |= self.pending

    async def latest(self) -> Loaded | None:
        """None while the load is slow. `on_news` then tells when it has ended."""
        loaded = await self._result()
        if loaded and isinstance(rendering := loaded.rendering, Rendering) and rendering.chart:
            # A new result is taken at its word, or a chart that looks up a busy object would never be applied.
            waited, self._handed_out = rendering is self._handed_out, rendering
            if not await self._release(self._spec).stands(rendering, ask=waited):
                self.reload()
                return await self._result()
        return loaded

    async def _result(self) -> Loaded | None:
        self.is_awaited = True
        try:
            async with asyncio.timeout(_PATIENCE if self.is_wanted and not self._wanted_back else 0):
                while self.pending:
                    self._finished.clear()
                    await self._finished.wait()
        except TimeoutError:
            pass
        finally:
            self.is_awaited = False
        self.want_back()
        return None if self.pending else self.result

    def _cancel(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = self._basis = self._inputs = self.result = None
        self._wanted_back, self.as_of = False, NEVER
        self.changes += 1

    async def _run(self) -> None:
        failures = 0
        while True:
            self._again.clear()
            if self.is_wanted:
                rendering = (await self._load_and_tell()).rendering
                may_pass = isinstance(rendering, Problem) and not rendering.permanent
                gave_no_answer = self._is_asked and self._loaded >= self._turn
                failures = failures + 1 if may_pass or gave_no_answer else 0
            ended, interval = time.monotonic(), seconds(self._spec.interval)
            failed = self.result and isinstance(self.result.rendering, Problem)  # perhaps in a remote base
            polled = interval if self._spec.source.remote or self.has_remotes or failed else None
            try:
                async with asyncio.timeout(backoff.pause(failures, interval) if failures else polled):
                    await self._again.wait()
            except TimeoutError:
                self.poll(ended)  # what another Estate has fetched since then is as good

    async def _load_and_tell(self) -> Loaded:
        spec, since, services, started = self._spec, self._since, self._services, time.monotonic()
        account = services.account(self._ref, spec)
        asked = self._is_asked
        inputs = None if asked else self._inputs
        inputs = inputs or AccountInputs(account, self._ref.namespace, services.discovery, self._listener.add)
        self._inputs = inputs
        answers = asked and await self._read_kinds()
        result = await self._load(spec, Access(inputs, self._ref.namespace == services.operator_namespace, since))
        self._listener.keep(inputs.interests)
        read, self.read = self.read, inputs.bodies(own_inputs.objects_read(self._ref, spec))
        marked = (Observed.of(body).estates for body in inputs.bodies(data_of(self._ref, spec)).values())
        self.suppliers = frozenset().union(*marked) - {self._ref}
        if not spec.source.remote:
            self._inputs = None  # nothing polls, so nothing would read them again
        if isinstance(result.rendering, Rendering):
            self._rendering = result.rendering
        news = self.result is None or self.result.summary() != result.summary()
        if news:
            self.result = result
        self._loaded, self.as_of = since, since if answers else max(self.as_of, _LONG_AGO)
        self.took = time.monotonic() - (self._asked_at or started)
        self._asked_at = time.monotonic() if self._is_asked else None
        self.changes += 1
        self._finished.set()
        if news or self._wanted_back or read != self.read:  # who holds a key is part of the answer
            self._wanted_back = False
            self._on_news(result, since)
        if asked:
            self._on_answer()
        return result

    async def _stands(self, spec: Spec, last: Rendering) -> bool:
        return not last.chart or (last is not self._outdated and await self._release(spec).stands(last))

    async def _render_chart(self, spec: Spec, last: Rendering | None, chart: ChartInputs) -> Rendering:
        return await self._release(spec).render(chart, last, taking_over=last is not None and last is self._outdated)

    async def _read_kinds(self) -> bool:
        """A failure is not the source's. The load goes on, is no answer, and is tried again."""
        try:
            await self._services.discovery.refresh(self.asked_since)
        except ApiError as error:
            _log.warning("the cluster's kinds could not be read", error=str(error))
            return False
        return True

    async def _load(self, spec: Spec, access: Access) -> Loaded:
        services, revision, commit, last, fits = self._services, None, None, self._rendering, False
        try:
            target = Target(self._ref, services.discovery.version, services.discovery.catalog)
            fits = last is not None and services.renderer.fits(last, target)
            fetching = replace(access, not_before=self._polled) if is_pinned(spec.source) else access
            fetched = await services.fetcher.fetch(spec.source, fetching)
            revision, commit = fetched.revision, fetched.commit
            previous = last if last and await self._stands(spec, last) else None
            render_chart = partial(self._render_chart, spec, last)
            rendering = await services.renderer.render(fetched, spec, target, access, previous, render_chart)
            return Loaded(revision, rendering, fetched.commit, fetched.signers)
        except Unverified as problem:
            return Loaded(revision or problem.revision, problem.bare(), commit or problem.commit)
        except Problem as problem:
            return Loaded(revision, problem.bare(), commit, last_fits=fits)
        except Exception as error:
            _log.exception("a source could not be loaded")
            message = f"Loading the source failed with {type(error).__name__}. The operator's log has more."
            return Loaded(revision, Problem(Reason.SOURCE_UNAVAILABLE, message))
