"""Runs the hooks of a wave once. A result is in status before anything is done that could hide it."""

import time
from collections.abc import Collection, Sequence
from datetime import datetime

from estate.cluster.errors import ApiError, UnlessForbidden
from estate.controllers.estate.context import Pass
from estate.engine import failures
from estate.engine.apply.execution import Execution
from estate.engine.apply.hooks import HookRunner, UnknownDependents
from estate.engine.workers import Stale
from estate.model.identity import Identity
from estate.model.json import Json
from estate.model.phase import Operation, Phase
from estate.model.problem import Reason
from estate.model.schema import seconds
from estate.model.status import HookRun
from estate.plan import hooks
from estate.plan.desired import Declared
from estate.plan.masking import mask, one_line, secrets_of
from estate.plan.outcome import APPLIED, Action, Outcome
from estate.plan.report import Blocker, Note
from estate.plan.status import timestamp
from estate.plan.waves import Wave


async def run(this: Pass, wave: Wave, members: Collection[Identity] = ()) -> list[Blocker]:
    """Returns the hooks that have not succeeded."""
    blockers: list[Blocker] = []
    for declared in wave.hooks:
        if blockers and declared.hook.is_helms:
            break
        if this.client.workers.interrupted():
            raise Stale("the Estate has changed")
        blockers += filter(None, [await _advance(this, declared, wave.position.phase, members)])
    return blockers


async def run_all(this: Pass, waves: Sequence[Wave], members: Collection[Identity]) -> list[Blocker]:
    """For a phase that applies no member."""
    blockers: list[Blocker] = []
    for wave in waves:
        blockers = blockers or await run(this, wave, members)
    if not blockers or has_failed(this, waves[0].position.phase):
        await clean_up(this, [each for wave in waves for each in records_of(this, wave)])
    return blockers


def records_of(this: Pass, wave: Wave, *, only_helms: bool = False) -> list[HookRun]:
    return _records(this, [each for each in wave.hooks if each.hook.is_helms or not only_helms], wave.position.phase)


def _records(this: Pass, among: Sequence[Declared], phase: Phase) -> list[HookRun]:
    ids = {each for declared in among for each in hooks.ids_of(declared, phase)}
    return [each for each in this.state.rollout.runs if each.id in ids or each.exact_id in ids]


def has_failed(this: Pass, phase: Phase) -> bool:
    return any((each.phase, each.state) == (phase, hooks.FAILED) for each in this.state.rollout.runs)


async def clean_up(this: Pass, records: Sequence[HookRun], *, stop: bool = False) -> None:
    """Follows the delete policies. With `stop`, hooks that still run are deleted too."""
    runner = _runner(this)
    for record in reversed(records):
        running = record.state == hooks.RUNNING
        removing = stop if running else record.state in (record.deleted_when or ())
        if record.removed or not (removing or (record.ttl is not None and (stop or not running))):
            continue
        await this.reporter.checkpoint(this.state)
        try:
            if not removing:
                await runner.set_ttl(record)
            elif await runner.remove(record):
                this.removed_hooks.append(record.object.identity)
        except UnknownDependents as doubt:
            this.reporter.event(this.estate, "HookLeft", f"{doubt}. Check that, and delete it by hand.", warning=True)
        except ApiError as error:
            if failures.is_stale(error) or error.code not in range(400, 429):
                raise
            message = f"{record.object.identity} stays, because the server answered {error.code}. Delete it by hand."
            if error.code != 404:
                this.reporter.event(this.estate, "HookLeft", message, warning=True)
        this.state.rollout.record(record.model_copy(update={"removed": removing or None, "ttl": None}))


async def give_up(this: Pass, members: Collection[Identity] = ()) -> None:
    """Cleans up after the open rollout. A hook may have ended since it was last looked at, and is then not stopped."""
    state = this.state.rollout
    for record in [each for each in state.runs if each.state == hooks.RUNNING]:
        with UnlessForbidden():
            if live := await _runner(this).read(record):
                health = await this.state.health.health_of(this.subject, this.client, live)
                state.record(record.model_copy(update={"state": hooks.state_of(live, health)}))
    await clean_up(this, hooks.left_behind(state.runs, members), stop=True)


async def remove_ttls(this: Pass, execution: Execution) -> None:
    """Of hooks' Jobs that are now declared as members. One that went before its apply came would run again."""
    live, manager = execution.seen.live, this.subject.holder.manager
    jobs = [live[i] for i in execution.desired.objects if i.kind == "Job" and i in live]
    for job in (each for each in jobs if hooks.has_our_ttl(each, manager)):
        await _runner(this).remove_ttl(job)


async def at_work(this: Pass) -> Identity | None:
    """A hook that should not be stopped yet."""
    for record in this.state.rollout.runs:
        running = record.state == hooks.RUNNING and time.time() < _deadline(this, record)
        if running and await _runner(this).is_at_work(record):
            this.client.watch_object(record.object.identity)
            this.wake_at_dates([_deadline(this, record)])
            return record.object.identity
    return None


async def _advance(this: Pass, declared: Declared, phase: Phase, members: Collection[Identity]) -> Blocker | None:
    state, record = this.state.rollout, next(iter(_records(this, [declared], phase)), None)
    if record is None and state.open:
        await this.reporter.checkpoint(this.state)
        token = hooks.run_of(state.open, hooks.id_of(declared, phase))
        started, identity = await _runner(this).start(declared, token, members), hooks.identity_of(declared, token)
        if isinstance(started, Outcome):
            return _not_started(this, declared, identity, started)
        identity = identity._replace(name=started["metadata"]["name"])
        this.actions.append((Action.RUN, identity))
        record = hooks.record_of(declared, identity, phase, token, timestamp(time.time()))
        state.record(record := await _judged(this, declared, record, started))
    elif record and record.state == hooks.RUNNING:
        this.client.watch_object(record.object.identity)
        state.record(record := await _judged(this, declared, record, await _runner(this).read(record)))
    return None if record is None or record.state == hooks.SUCCEEDED else _blocker(this, record)


async def _judged(this: Pass, declared: Declared, record: HookRun, live: Json | None) -> HookRun:
    if live is None:
        gone = "it was deleted before it had ended, or another Estate has adopted it"
        return record.model_copy(update={"state": hooks.FAILED, "message": gone})
    health = await this.state.health.health_of(this.subject, this.client, live)
    state = hooks.state_of(live, health, is_helms=declared.hook.is_helms)
    said = one_line(mask(health.message, secrets_of(declared)).rstrip("."), 400) or "it has not ended"
    return record.model_copy(update={"state": state, "message": None if state == hooks.SUCCEEDED else said})


def _not_started(this: Pass, declared: Declared, identity: Identity, outcome: Outcome) -> Blocker | None:
    if outcome.reason == failures.NAMESPACE_MISSING and this.state.rollout.is_for(Operation.DELETE):
        this.reporter.event(this.estate, "HookSkipped", f"{identity}: its namespace has gone.", warning=True)
        return None
    if outcome.blame is Reason.ROLLING_OUT:
        this.wake_at([time.monotonic() + seconds(this.subject.spec.timeout)])
    note = Note(identity, declared.api_version, outcome.reason, outcome.message.rstrip("."))
    blame = Reason.HOOK_FAILED if outcome.blame is Reason.APPLY_FAILED else outcome.blame
    return None if outcome is APPLIED else Blocker(note, blame, outcome.permanent, is_hook=True)


def _blocker(this: Pass, record: HookRun) -> Blocker:
    about, message = (record.object.identity, record.object.api_version), record.message or ""
    if record.state == hooks.FAILED:
        return Blocker(Note(*about, record.state, message), Reason.HOOK_FAILED, True, is_hook=True)
    if time.time() < (deadline := _deadline(this, record)):
        this.wake_at_dates([deadline])
        return Blocker(Note(*about, record.state, message), Reason.ROLLING_OUT, is_hook=True)
    late = f"it has not ended after {this.subject.spec.timeout}: {message}"  # the rollout goes on if it does
    return Blocker(Note(*about, "TimedOut", late), Reason.HOOK_FAILED, True, is_hook=True)


def _deadline(this: Pass, record: HookRun) -> float:
    """One second is added, because the timestamp is rounded down."""
    return datetime.fromisoformat(record.started_at).timestamp() + 1 + seconds(this.subject.spec.timeout)


def _runner(this: Pass) -> HookRunner:
    undone = None if this.estate.deleting else this.state.history.undone
    return HookRunner(this.subject, this.client, this.peers, undone)
