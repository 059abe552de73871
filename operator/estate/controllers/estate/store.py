"""The state of each Estate that this process serves, and which news of an Estate wakes which."""

import asyncio
import time
from collections.abc import Iterator
from functools import partial

from estate.controllers.estate import dependencies
from estate.controllers.estate.loader import Loaded
from estate.controllers.estate.services import Services
from estate.controllers.estate.state import EstateState
from estate.controllers.estate.status import Reporter
from estate.controllers.estate.waiters import OpenQuestions, Waiters
from estate.model import marker
from estate.model.estate import Estate
from estate.model.identity import EstateRef
from estate.model.spec import Spec
from estate.model.status import Question
from estate.plan.access import data_of


class Store:
    """It is empty until `start`, so that a standby fetches nothing and takes over from what status says then."""

    def __init__(self, services: Services, reporter: Reporter) -> None:
        self.waiters = Waiters()
        self.questions = OpenQuestions()
        self._services = services
        self._reporter = reporter
        self._states: dict[EstateRef, EstateState] = {}
        self._leaving: dict[EstateRef, EstateState] = {}  # no longer ours, but a pass may be under way
        self._elsewhere: set[EstateRef] = set()  # in our namespaces, and not served here
        self._lacking: set[EstateRef] = set()  # ours, once the sweep has their members
        self._started = False
        self._orphaning: set[str] = set()  # UIDs
        self._heads: dict[str, str] = {}  # the last revision seen of each stream

    def get(self, ref: EstateRef) -> EstateState | None:
        return self._states.get(ref)

    def __iter__(self) -> Iterator[EstateState]:
        return iter(list(self._states.values()))

    def start(self) -> None:
        self._started = True
        for estate in self._services.directory.estates.values():
            self._place(estate)

    def elsewhere(self) -> list[Estate]:
        return [self._services.directory.estates[ref] for ref in self._elsewhere]

    def needs_members(self, ref: EstateRef) -> bool:
        """From the moment that its label names this shard, so that they are there when the Estate is."""
        shard, estate = self._services.shard, self._services.directory.estates.get(ref)
        if estate is None:
            return not shard.name  # it may be about to be seen, and most Estates have no label
        return estate.shard == shard.name or ref in self._states or ref in self._leaving

    def members_arrived(self) -> None:
        for ref in list(self._lacking):
            self._place(self._services.directory.estates[ref])

    async def let_go(self, ref: EstateRef) -> None:
        """Call it while no pass runs. Afterwards this process writes nothing more for an Estate that has left."""
        if (state := self._leaving.get(ref)) and state.notifier:
            await state.notifier.finish()
        if state := self._leaving.pop(ref, None):
            self._close(state)
            self._services.members.reconsider(ref)
            self._place(self._services.directory.estates[ref])  # it may have come back

    async def finish_deliveries(self) -> None:
        await asyncio.gather(*(state.notifier.finish() for state in self if state.notifier))

    def keeps_members(self, estate: Estate) -> bool:
        """It was deleted with `--cascade=orphan`, and its spec does not say so yet."""
        return (
            estate.uid in self._orphaning and isinstance(estate.spec, Spec) and estate.spec.deletion_policy != "Release"
        )

    def changed(self, old: Estate | None, new: Estate | None) -> None:
        if (estate := new or old) is None:
            return
        if new is None:
            self._remove(estate)
        elif new.deleting and "orphan" in new.finalizers:  # the garbage collector may soon remove that
            self._orphaning.add(new.uid)
        if (old is None or old.shard != new.shard) if new else not self.needs_members(estate.ref):
            self._services.members.reconsider(estate.ref)
        if new:
            state = self._states.get(new.ref) or self._leaving.get(new.ref)
            if old and state and self._services.shard.holds(new):  # otherwise its status writes are to fail
                self._update(state, old, new)
            self._place(new)
        if old is None or new is None or _for_others(old) != _for_others(new):
            self._tell_waiters(estate.ref, came_or_went=old is None or new is None)
        if old and not (new and new.spec is old.spec and new.deleting == old.deleting) and data_of(old.ref, old.spec):
            for supplier in (each for each in self if each.has_said_unapplied):  # it may have lost a reader
                self._services.queue.wake(supplier.estate.ref)

    def forget_unused_streams(self) -> None:
        in_use = {state.stream for state in self}
        self._heads = {stream: revision for stream, revision in self._heads.items() if stream in in_use}

    def _place(self, estate: Estate) -> None:
        """Starts or stops serving it."""
        services, shard, ref = self._services, self._services.shard, estate.ref
        ours = services.reaches(ref) and shard.serves(estate)
        self._hear(ref, [] if ours else [estate.status.question, dependencies.question_of(estate)])
        self._elsewhere.discard(ref)
        self._lacking.discard(ref)
        if not self._started or not services.reaches(ref):
            return
        if not ours:
            self._elsewhere.add(ref)
            if ref in self._states:
                self._leaving[ref] = self._states.pop(ref)  # which interrupts its pass
                self._tell_waiters(ref)
            if ref in self._leaving or shard.must_claim(estate) or shard.must_release(estate):
                services.queue.wake(ref)
        elif ref not in self._states and ref not in self._leaving:
            if services.members.lacks(ref):
                self._lacking.add(ref)
            else:
                self._add(estate)

    def _hear(self, asker: EstateRef, questions: list[Question | None]) -> None:
        for asked in self.questions.update(asker, list(filter(None, questions))):
            if asked in self._states:
                self._services.queue.wake(asked)

    def _add(self, estate: Estate) -> None:
        ref = estate.ref
        self._states[ref] = EstateState(
            estate, self._services, self._loaded, partial(self._tell_waiters, ref), partial(self._is_asked, ref)
        )
        self._tell_waiters(ref)  # they ask it directly from now on
        self._services.queue.wake(ref, urgent=estate.deleting or estate.generation != estate.status.observed_generation)

    def _remove(self, estate: Estate) -> None:
        self._orphaning.discard(estate.uid)
        self._elsewhere.discard(estate.ref)
        self._lacking.discard(estate.ref)
        self._hear(estate.ref, [])
        if state := self._states.pop(estate.ref, None) or self._leaving.pop(estate.ref, None):
            if state.notifier:
                state.notifier.outlive()
            self._close(state)

    def _close(self, state: EstateState) -> None:
        state.close()
        self.waiters.set(state.estate.ref, ())
        self._services.queue.clear_timer(state.estate.ref)
        self._reporter.forget(state.estate.ref)

    def _update(self, state: EstateState, old: Estate, new: Estate) -> None:
        state.update(new)
        if new.annotations.get(marker.PUSHED) != old.annotations.get(marker.PUSHED):
            state.source.loader.poll(time.monotonic())
        meddled = not self._reporter.wrote(old, new) or (old.finalizers and new.finalizers != old.finalizers)
        if meddled or (new.generation, new.deleting, new.annotations) != (
            old.generation,
            old.deleting,
            old.annotations,
        ):
            self._services.queue.wake(new.ref)

    def _tell_waiters(self, ref: EstateRef, *, came_or_went: bool = False) -> None:
        members = self._services.members.of(ref).values() if came_or_went else ()
        sharers = {other for member in members for other in member.estates if other != ref and other in self._states}
        for waiter in dict.fromkeys([*self.waiters.of(ref), *sharers]):
            if came_or_went and (state := self._states.get(waiter)):
                state.applied.reopen_conflicts()
            self._services.queue.wake(waiter)

    def _is_asked(self, ref: EstateRef) -> bool:
        return any(state.pruner.asker.awaits(ref) for state in filter(None, map(self.get, self.waiters.of(ref))))

    def _loaded(self, state: EstateState, loaded: Loaded, since: float) -> None:
        estate, stream = state.estate, state.stream
        unchanged = (loaded.revision, estate.generation) == (estate.status.revision, estate.status.observed_generation)
        if not state.source.loader.is_awaited:
            self._services.queue.wake(estate.ref, urgent=not (unchanged and state.source.revision is None))
        if stream and loaded.revision and self._heads.setdefault(stream, loaded.revision) != loaded.revision:
            self._heads[stream] = loaded.revision  # so a commit reaches all its Estates at once, with one fetch
            for other in self:
                if other.stream == stream and other is not state:
                    other.source.loader.poll(since)


def _for_others(estate: Estate) -> tuple[object, ...]:
    status = estate.status
    return estate.generation, estate.deleting, estate.ready, status.rendered, status.revision, status.unfinished_jobs
