"""Takes the open rollout as far as it can go now. While it waits it holds no worker: a watch asks for the next pass."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from estate.controllers.estate import hook_runs, revisions, sharers_secrets
from estate.controllers.estate.context import Pass
from estate.engine.apply.execution import Execution
from estate.engine.apply.result import Result
from estate.engine.revision import Revision
from estate.model.identity import Identity
from estate.model.phase import Operation, Phase
from estate.model.problem import Reason
from estate.plan import hooks, order, waves
from estate.plan.health import State
from estate.plan.policy import Step
from estate.plan.report import Blocker, Halt, Note
from estate.plan.waves import Wave

Done = Callable[[Step, Result], None]


async def apply(this: Pass, current: Revision, execution: Execution, done: Done) -> Halt | None:
    """Without an open rollout, all is applied at once. Returns where the rollout stands still."""
    state, spec = this.state.rollout, this.subject.spec
    await hook_runs.remove_ttls(this, execution)
    if state.open is None or (start := state.position) is None:
        await _send(this, execution, (), done)
        return None
    operation = state.open.operation
    every = waves.of(execution.desired, spec, operation)
    on_failure = bool(waves.of(execution.desired, spec, operation, [Phase.ON_FAILURE]))
    changing = {step.declared.identity for step in execution.plan.steps if step.fresh}
    for number, wave in enumerate(every):
        passed = wave.position.rank < start.rank  # only a retry leaves it a hook to run
        if passed and wave.position.phase is not start.phase:
            continue
        position, rest = start if passed else wave.position, every[number + 1 :]
        state.reach(position)
        later = waves.after(every, position)
        await _send(this, execution, later, done)
        reached = execution.desired.objects.keys() - later - current.expansion.made
        blockers = [] if passed else _unapplied(execution, reached, operation)
        blockers = blockers or await hook_runs.run(this, wave, execution.desired.objects)
        last = not rest and on_failure and spec.waits  # its hooks must learn whether the revision fails
        if not blockers and not passed and (last or waves.awaits_health(wave, rest, spec, changing)):
            blockers = await _unhealthy(this, execution, reached, operation)
        phase_ends = not blockers and bool(rest) and rest[0].position.phase is not position.phase
        await _end_phase(this, every[: number + 1], whole=phase_ends)
        if blockers:
            await _repair_earlier(this, current, later, blockers, done)
            state.wait([each.note for each in blockers])
            return Halt(str(position), blockers, later)
    await _send(this, execution, (), done)
    await hook_runs.clean_up(this, state.runs)
    state.end()
    state.accept(current)
    return None


async def on_failure(this: Pass, execution: Execution) -> bool:
    """Runs the hooks for a revision that has failed. Returns whether one is still to be waited for."""
    state, head = this.state.rollout, this.state.history.head
    if state.open is None or head is None or head.outcome != "Failed":
        return False
    chosen = waves.of(execution.desired, this.subject.spec, state.open.operation, [Phase.ON_FAILURE])
    blockers = await hook_runs.run_all(this, chosen, execution.desired.objects)
    return any(each.blame is Reason.ROLLING_OUT for each in blockers)


async def _send(this: Pass, execution: Execution, later: Collection[Identity], done: Done) -> None:
    def sent(step: Step, result: Result) -> None:
        if result.changed and step.fresh and order.is_custom(step.declared.identity.group):
            this.state.rollout.wrote_custom_resource()
        done(step, result)

    steps = execution.due(later)
    this.state.history.sending(steps)
    if steps or this.state.history.has_just_begun:
        await this.reporter.checkpoint(this.state)
    this.state.applied.sending(steps)
    await execution.run(sent, later)


def _unapplied(execution: Execution, reached: Collection[Identity], operation: Operation) -> list[Blocker]:
    """A rollback writes what it can."""
    objects = execution.desired.objects
    return [
        Blocker(Note(i, objects[i].api_version, "NotApplied", "it is not applied"), Reason.ROLLING_OUT)
        for i in (reached if operation is not Operation.ROLLBACK else ())
        if execution.outcomes[i].is_unapplied
    ]


async def _unhealthy(
    this: Pass, execution: Execution, reached: Collection[Identity], operation: Operation
) -> list[Blocker]:
    subject, client, health, objects = this.subject, this.client, this.state.health, execution.desired.objects
    members = {i: member for i, member in client.members.of(subject.ref).items() if i in objects}
    await health.refresh(subject, client, members, time.time(), moved=True)
    notes, deadlines = health.unhealthy({i: objects[i] for i in reached}, subject.spec.timeout, time.time())
    notes = sharers_secrets.masked(this, notes)
    this.wake_at_dates(deadlines)
    if operation is Operation.ROLLBACK:
        notes = [each for each in notes if each.reason != State.FAILED]
    if not notes and time.monotonic() < this.state.rollout.settles_at:
        this.wake_at([this.state.rollout.settles_at])
        custom = [i for i in reached if order.is_custom(i.group)]
        notes = [
            Note(i, objects[i].api_version, State.PROGRESSING, "it was only just applied") for i in sorted(custom)[:1]
        ]
    failed = State.FAILED
    return [
        Blocker(n, Reason.UNHEALTHY if n.reason == failed else Reason.ROLLING_OUT, n.reason == failed) for n in notes
    ]


async def _end_phase(this: Pass, so_far: Sequence[Wave], *, whole: bool) -> None:
    """Helm follows its delete policies after each phase, and Argo CD at the end. Both do after a failure."""
    failed = hook_runs.has_failed(this, so_far[-1].position.phase)
    if failed or whole:
        helms = [record for wave in so_far for record in hook_runs.records_of(this, wave, only_helms=True)]
        others = [each for each in this.state.rollout.runs if each.state == hooks.FAILED and each not in helms]
        await hook_runs.clean_up(this, [*helms, *others])


async def _repair_earlier(
    this: Pass, current: Revision, later: Collection[Identity], blockers: Sequence[Blocker], done: Done
) -> None:
    """A changed member that waits is kept as it was. A hook may remove or stop it, to make way for the new one."""
    earlier, runs = this.state.applied.earlier(later), this.state.rollout.runs
    earlier = {i: each for i, each in earlier.items() if not each.would_unmark(current.desired.objects[i])}
    running = any(each.state == hooks.RUNNING and each.phase is not Phase.ON_FAILURE for each in runs)
    if earlier and not running and (not runs or any(each.permanent for each in blockers)):
        revision = replace(current, desired=replace(current.desired, objects=earlier))
        await (await revisions.plan_repairs(this, revision)).run(done)
