"""All that this process keeps about one Estate. Each part is changed only by its own methods."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from estate.controllers.estate import earlier_renders
from estate.controllers.estate.account import AccountCheck
from estate.controllers.estate.applied import Applied
from estate.controllers.estate.approvals import Approvals
from estate.controllers.estate.history import History
from estate.controllers.estate.loader import Loaded, Loader
from estate.controllers.estate.member_check import MemberCheck
from estate.controllers.estate.notifier import Notifier
from estate.controllers.estate.rollout_state import RolloutState
from estate.controllers.estate.schedule import Schedule
from estate.controllers.estate.services import Services
from estate.controllers.estate.snapshots import Snapshots
from estate.controllers.estate.source import LatestRevision
from estate.controllers.estate.waiters import DependencyWaits
from estate.engine.chart_release import ChartRelease
from estate.engine.client import MemberClient
from estate.engine.health import HealthTracker
from estate.engine.health_rules import RuleSet
from estate.engine.prune.pruner import Pruner
from estate.engine.related import Related
from estate.model.estate import Estate
from estate.model.observed import Observed
from estate.model.problem import Problem, Reason
from estate.model.spec import Spec
from estate.model.status import Rendered, Status
from estate.plan import own_inputs, parents, peers
from estate.plan.deletion import Deletion
from estate.plan.desired import Desired
from estate.plan.for_each_targets import any_output
from estate.plan.kind_change import KindChange
from estate.plan.rendered import to_status
from estate.plan.written import Written, is_held_alike
from estate.sources.polling import stream_of


class EstateState:
    def __init__(
        self,
        estate: Estate,
        services: Services,
        on_load: Callable[["EstateState", Loaded, float], None],
        on_answer: Callable[[], None],
        is_asked: Callable[[], bool],
    ) -> None:
        """`is_asked` tells whether an Estate of this process waits for this one's answer."""
        ref, status, wake = estate.ref, estate.status, partial(services.queue.wake, estate.ref)
        self.estate = estate
        self.stream = _stream(estate)
        self._services = services
        self._is_asked = is_asked
        self._spec_seen_at = time.monotonic()
        self._idle = False
        self._answer: tuple[object, object, int, peers.Answer] = None, None, 0, peers.Answer()  # with what it rests on
        self._unapplied: tuple[object, parents.Unapplied] = None, parents.Unapplied()  # likewise
        self._questions: dict[str, float] = {}  # from other processes: when each was first seen
        self._member_check = MemberCheck(ref, services)
        loader = Loader(ref, services, self._release, self._may_poll, partial(on_load, self), self._answered)
        failed = (c.last_transition_time for c in status.conditions if (c.type, c.reason) == ("Healthy", "Failed"))
        self.source = LatestRevision(loader, services.ducks, on_answer)
        self.applied = Applied()
        self.history = History(status)
        self.rollout = RolloutState(status)
        self.snapshots = Snapshots(estate, services.snapshots, self.history)
        failed_since = next((datetime.fromisoformat(since).timestamp() for since in failed), None)
        related = Related(services.triggers, partial(wake, urgent=False))
        self.health = HealthTracker(RuleSet(services.cel), related, failed_since)
        self.dependency_waits = DependencyWaits()
        self.pruner = Pruner(status.prune_limit)
        self.approvals = Approvals(status.last_handled_approval)
        self.schedule = Schedule(wake, status.last_handled_reconcile)
        self.deletion = Deletion()
        self.account = AccountCheck(services.api, services.triggers, services.accounts, lambda: wake(urgent=False))
        self.listener = services.triggers.listener(lambda: wake(0.05))  # for objects that are not members
        self.notifier: Notifier | None = None

    def update(self, estate: Estate) -> None:
        if estate.generation != self.estate.generation:
            self._spec_seen_at, self.stream = time.monotonic(), _stream(estate)
        self.estate = estate

    def follow(self, spec: Spec, questions: dict[str, float], *, active: bool) -> None:
        """An Estate that is not active loads its source only while another Estate asks."""
        resumed, self._idle, self._questions = active and self._idle, not active, questions
        if resumed:
            self.source.loader.reload()
        self.source.loader.follow(spec, self._spec_seen_at)
        if questions:
            self.source.ask(spec, max(questions.values()))

    def cannot_follow(self, spec: Spec | Problem, questions: dict[str, float], reason: Reason) -> None:
        self.source.cannot_render(spec, reason)
        self._idle, self._questions = True, questions

    def follow_receivers(self, make: Callable[[], Notifier]) -> None:
        """An Estate that has never had a receiver gets no notifier."""
        spec = self.estate.spec
        if self.notifier or self.estate.status.notifications or (isinstance(spec, Spec) and spec.notify):
            self.notifier = self.notifier or make()
            self.notifier.follow()

    def suspend(self) -> None:
        self.applied = self.applied.suspended(rolled_back=self.history.rollback is not None)
        self.health.forget()
        self.history.pause()

    def close(self) -> None:
        self.source.loader.close()
        self.account.close()
        if self.notifier:
            self.notifier.close()
        self.health.forget()
        self.listener.keep(set())

    def answer(self) -> peers.Answer:
        """For other Estates. It is kept, since a thousand may ask in each of their steps."""
        estate, enforced, changes, answer = self._answer
        stands = estate is self.estate and enforced is self.applied.enforced and changes == self.source.changes
        if not stands or answer.doubt in (peers.INPUTS_NOT_APPLIED, peers.SNAPSHOT_UNREAD):  # these end by themselves
            self._answer = self.estate, self.applied.enforced, self.source.changes, (answer := self._new_answer())
        return replace(answer, unapplied=found) if any(found := self._unapplied_now()) else answer

    @property
    def has_said_unapplied(self) -> bool:
        """A repair may end that, and only a whole pass would tell those who wait."""
        return any(self._unapplied[1])

    def member_changed(self, old: Observed | None, new: Observed | None) -> None:
        if self._unapplied[0] and not (old and new and is_held_alike(old, new)):
            self._unapplied = None, self._unapplied[1]

    def _unapplied_now(self) -> parents.Unapplied:
        """It is kept, since each child asks its parent."""
        latest, estate, applied, directory = self.source.revision, self.estate, self.applied, self._services.directory
        concerns_others = latest and (latest.children or latest.expansion.kept or directory.readers)
        if latest is None or not (concerns_others or self.has_said_unapplied):
            return parents.Unapplied()
        basis = estate.version, self.source.changes, applied, applied.changes, directory.changes
        if self._unapplied[0] != basis:
            templates, members = [each.create for each in latest.spec.for_each], self._services.members.of(estate.ref)
            head = parents.Head(latest.desired.objects, latest.children, latest.expansion.kept, templates)
            written = Written(estate, latest.spec, latest.key, applied.last_sent, members)
            found = parents.unapplied(estate.ref, head, written, directory.estates, directory.readers)
            if self.has_said_unapplied and found != self._unapplied[1]:
                self.source.announce()
            self._unapplied = basis, found
        return self._unapplied[1]

    def head_answer(self) -> peers.Answer:
        """What the source's head declares, whatever is in force."""
        answer, latest, read = self.source.answer(self.estate.spec), self.source.revision, self.source.loader.read
        if answer.doubt or not (latest and answer.revision):
            return answer
        records = self.applied.records_for(latest, read)
        return replace(answer, doubt=own_inputs.doubt(self.estate.ref, latest.spec, latest.desired, read, records))

    def _new_answer(self) -> peers.Answer:
        """It also declares what the revision in force does, since it would put that back."""
        answer, latest, enforced = self.head_answer(), self.source.revision, self.applied.enforced
        if enforced is None and self.history.returned_to and not answer.doubt:
            answer = replace(answer, doubt=peers.SNAPSHOT_UNREAD)
        may_own = latest.expansion.may_make if latest else frozenset()
        if enforced and self.history.rollback:  # a question makes only the head look for its targets
            may_own |= any_output(enforced.spec.for_each)
        if may_own:
            answer = replace(answer, may_own=may_own)
        if enforced and enforced.owns is not answer.owns:
            answer = replace(answer, owns=answer.owns | enforced.owns)
        if suppliers := self.source.loader.suppliers:
            answer = replace(answer, suppliers=suppliers)
        if spares := [each.spared for each in self.declarations() if each.spared]:
            answer = replace(answer, spares=frozenset().union(*spares))
        return answer

    def declarations(self) -> Sequence[Desired]:
        return [each.desired for each in (self.applied.enforced, self.source.revision) if each]

    def is_concerned_by(self, change: KindChange) -> bool:
        """It goes by memory and not by status, which a pass that is under way has yet to write."""
        estate, latest, loaded = self.estate, self.source.revision, self.source.loader.result
        if not isinstance(estate.spec, Spec):
            return False
        rendered = loaded.rendering if loaded and not isinstance(loaded.rendering, Problem) else None
        if rendered and not (latest and latest.rendering is rendered and latest.spec is estate.spec):
            return True  # which kinds it declares is not known yet
        members = self._services.members.of(estate.ref)
        return estate.deleting or change.concerns(estate.ref, estate.spec, self.declarations(), members)

    def ask(self, since: float) -> None:
        spec = self.estate.spec
        if isinstance(spec, Spec) and self.source.ask(spec, since) and spec.for_each:
            self.schedule.wake()  # only a pass looks for targets

    async def answered(self, since: float) -> None:
        while self.answer().as_of < since:
            await self.source.changed()

    async def check_members(self) -> None:
        """Call it before `rendered` is published."""
        await self._member_check.check(max(self._questions.values(), default=peers.NEVER))

    def rendered(self) -> Rendered | None:
        """The answer, for status. None while there is none for the present spec."""
        if (answer := self.answer()).as_of == peers.NEVER or self.estate.deleting:
            return None
        answered = [name for name, seen_at in self._questions.items() if seen_at <= answer.as_of]
        members = self._member_check.members
        return to_status(answer, self.estate, members, self.source.name, answered, self.declarations())

    def with_progress(self, status: Status) -> Status:
        """The history and the rollout are ahead of status until that is written."""
        progress = self.history.for_status() | self.rollout.for_status()
        return status.model_copy(update=progress | {"served_by": self._services.shard.claim})

    def waiting_digests(self) -> list[str] | None:
        """Status remembers them until this process has rendered."""
        if (latest := self.source.revision) is None:
            return self.estate.status.waiting_digests
        return None if self.history.has(latest) else list(latest.digests)

    def _release(self, spec: Spec) -> ChartRelease:
        services, estate, current = self._services, self.estate, self.applied.revision
        subject = services.subject(estate, spec)
        client = MemberClient(services.account(estate.ref, spec), services.discovery, services.members)
        status = earlier_renders.as_in_force(self.with_progress(estate.status), current)
        recall = partial(earlier_renders.recall, status, current, self.snapshots, spec)
        return ChartRelease(subject, client, status, recall, self.account.missing)

    def _may_poll(self) -> bool:
        spec = self.estate.spec
        return (
            not self._idle
            or bool(self._questions)
            or (isinstance(spec, Spec) and self.source.is_constant(spec))
            or self._is_asked()
        )

    def _answered(self) -> None:
        self.source.announce()
        if self._questions or (isinstance(self.estate.spec, Spec) and self.estate.spec.for_each):
            self.schedule.wake()


def _stream(estate: Estate) -> str | None:
    return stream_of(estate.ref, estate.spec.source) if isinstance(estate.spec, Spec) else None
