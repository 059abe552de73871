"""An Estate's latest revision, and how far it can be relied on."""

import asyncio
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from estate.controllers.estate.loader import Loaded, Loader
from estate.engine.client import MemberClient
from estate.engine.revision import Revision, revise
from estate.engine.targets import DuckKinds
from estate.model.content import Commit
from estate.model.identity import Identity
from estate.model.problem import Problem, Reason
from estate.model.spec import Spec
from estate.plan.access import reads_data
from estate.plan.peers import ALWAYS, NEVER, Answer, Unknown
from estate.plan.subject import Subject
from estate.sources.polling import is_pinned


@dataclass(frozen=True, slots=True)
class _Attempt:
    """A pass's attempt to make a revision."""

    spec: Spec | Problem | None = None
    loaded: Loaded | None = None  # None if the source could not even be tried
    failure: str | None = None
    started: float = NEVER


def _rests_on_a_pin(spec: Spec) -> bool:
    return is_pinned(spec.source) and not reads_data(spec) and not spec.for_each


class LatestRevision:
    def __init__(self, loader: Loader, ducks: DuckKinds, on_change: Callable[[], None]) -> None:
        """`on_change` is called when the answer may have changed."""
        self.loader = loader
        self.revision: Revision | None = None  # the last that rendered, whether or not it was applied
        self.is_head = False  # the last fetch that succeeded gave `revision`
        self._dropped_marks: set[Identity] = set()  # what `marked` needs of earlier revisions
        self._ducks = ducks
        self._on_change = on_change
        self._attempt, self._attempts = _Attempt(), 0
        self._changed = asyncio.Event()

    @property
    def changes(self) -> int:
        """It grows whenever the answer may have changed."""
        return self._attempts + self.loader.changes

    @property
    def name(self) -> str | None:
        return self._attempt.loaded.revision if self._attempt.loaded else None

    @property
    def commit(self) -> Commit | None:
        return self._attempt.loaded.commit if self._attempt.loaded else None

    def is_constant(self, spec: Spec) -> bool:
        return spec.source.inline is not None and _rests_on_a_pin(spec) and not self.loader.has_remotes

    def signers_of(self, revision: Revision) -> tuple[str, ...]:
        """None are known of any but the latest."""
        loaded = self._attempt.loaded
        return loaded.signers if loaded and revision is self.revision and not self._attempt.failure else ()

    def marked(self, among: Collection[Identity]) -> set[Identity]:
        """Those whose latest manifest says to keep them. It may never have been applied, or have been rolled back."""
        head = self.revision and self.revision.desired
        return self._dropped_marks.intersection(among) | (head.marked(among) if head else set())

    async def render(self, subject: Subject, client: MemberClient, current: Revision | None) -> Revision:
        """Raises Problem."""
        if (loaded := await self.loader.latest()) is None:
            raise Problem(Reason.RECONCILING, "Fetching and rendering the source.")
        started, last = time.monotonic(), self.revision
        if self._attempt.started < self.loader.asked_since:  # a watch can stall
            if last and None in last.desired.namespaced.values():  # it has guessed identities
                await client.discovery.refresh(self.loader.asked_since)
            if any(entry.create for entry in subject.spec.for_each):
                await self._ducks.refresh(self.loader.asked_since)
        try:
            if isinstance(loaded.rendering, Problem):
                raise loaded.rendering.with_traceback(None)
            rendering = loaded.rendering
            revision = await revise(subject, client, self._ducks, loaded.revision or "", rendering, last or current)
        except Problem as problem:
            self.is_head &= loaded.revision is None and problem.reason is not Reason.UNVERIFIED
            self._record(_Attempt(subject.spec, loaded, problem.reason, started))
            raise
        if last and last.key != revision.key:
            members, named = client.members.of(subject.ref), revision.desired.named
            before = (*last.desired.objects, *(each for each in last.desired.spared if each in members))
            dropped = last.desired.marked(each for each in before if each not in named)
            self._dropped_marks = dropped | {each for each in self._dropped_marks if each not in named}
        self.revision, self.is_head = revision, True
        same = last and (last.key, last.expansion.may_make) == (revision.key, revision.expansion.may_make)
        self._record(_Attempt(subject.spec, loaded, None, started), news=not same)
        return revision

    def cannot_render(self, spec: Spec | Problem, reason: Reason) -> None:
        self.loader.stop()
        self._record(_Attempt(spec, None, reason, time.monotonic()))

    def answer(self, spec: Spec | Problem) -> Answer:
        attempt, revision = self._attempt, self.revision
        failure, current = attempt.failure, attempt.spec is spec and attempt.loaded is self.loader.result
        if not isinstance(spec, Spec) or attempt.loaded is None:
            return Answer(ALWAYS if current else NEVER, doubt=Unknown(failure) if failure else None)
        if revision and self.is_head and revision.spec is spec and _rests_on_a_pin(spec):
            # Its server need not be up, unless that kept us from asking the remotes or the cluster.
            asks_cluster = failure and (self.loader.rests_on_lookups or not attempt.loaded.last_fits)
            asks_others = revision.rendering.has_remotes or asks_cluster
            failure = failure if attempt.loaded.revision or asks_others else None
        as_of = min(self.loader.as_of, attempt.started) if spec.for_each else self.loader.as_of
        as_of = NEVER if self.loader.pending or not current else ALWAYS if self.is_constant(spec) else as_of
        # What it last declared still holds objects while its source is broken, unless that is another source now.
        owns = revision.owns if revision and (not failure or revision.spec.source == spec.source) else frozenset()
        if failure or revision is None:
            return Answer(as_of, owns, Unknown(failure or Reason.RECONCILING))
        return Answer(as_of, owns, None, revision.key if as_of > NEVER else None, self.loader.took)

    def ask(self, spec: Spec, since: float) -> bool:
        """True if the question is new."""
        new = since > self.loader.asked_since
        self.loader.ask(spec, since)
        return new

    def announce(self) -> None:
        self._changed.set()
        self._on_change()

    async def changed(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    def _record(self, attempt: _Attempt, *, news: bool = False) -> None:
        old, self._attempt, self._attempts = self._attempt, attempt, self._attempts + 1
        same = old.spec is attempt.spec and old.loaded is attempt.loaded and old.failure == attempt.failure
        if news or not same or old.started < self.loader.asked_since:
            self.announce()
