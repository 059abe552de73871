"""The hooks around an Estate's deletion. They start only once a member is really about to be deleted."""

from estate.controllers.estate import hook_runs, revisions, signers
from estate.controllers.estate.context import Pass
from estate.controllers.estate.reconcile import render
from estate.model.phase import Operation, Phase
from estate.model.problem import Problem, Reason
from estate.plan import waves
from estate.plan.conditions import halted
from estate.plan.desired import Desired
from estate.plan.report import Halt
from estate.plan.waves import Position

_WAYS_OUT = "Set spec.hooks: Skip to delete the members without it, or spec.deletionPolicy: Release to keep them."


async def declared(this: Pass) -> Desired | None:
    """The revision in force, if it has such hooks. Raises Problem."""
    state, spec = this.state, this.subject.spec
    if not state.rollout.has_delete_hooks or spec.hooks == "Skip":
        return None
    if distrust := await signers.why_not_enforce(this):
        raise Problem(Reason.HOOK_FAILED, f"A delete hook must run. {distrust} {_WAYS_OUT}")
    await revisions.restore(this)
    if state.applied.revision is None:  # there is no snapshot
        state.follow(spec, {}, active=True)
        latest, head = await render(this), state.history.head
        if latest is None or (
            spec.approval == "Manual" and not (head and head.content_digest == latest.digests.content)
        ):
            cause = this.report.problem or "The source has a revision that is not approved."
            message = f"A delete hook must run, and no snapshot has it. {cause} {_WAYS_OUT}"
            raise Problem(Reason.DELETING if this.report.is_loading else Reason.HOOK_FAILED, message)
        state.applied.accept(latest)
    return state.applied.revision.desired.within(this.subject.bounds) if state.applied.revision else None


async def begin(this: Pass) -> None:
    """Raises Problem while a hook of the last revision is at work."""
    if hook := await hook_runs.at_work(this):
        raise Problem(Reason.DELETING, f"The delete hooks wait until {hook}, of the last revision, has ended.")
    await hook_runs.give_up(this)
    this.state.rollout.begin(Operation.DELETE, Position(Phase.PRE_DELETE, 0))


async def run(this: Pass, desired: Desired | None, phase: Phase) -> None:
    """Raises Problem until they have all succeeded."""
    state = this.state.rollout
    if not state.is_for(Operation.DELETE) or (state.position and state.position.rank > Position(phase, 0).rank):
        return
    state.reach(Position(phase, 0))
    chosen = waves.of(desired, this.subject.spec, Operation.DELETE, [phase]) if desired else []
    if blockers := await hook_runs.run_all(this, chosen, desired.objects if desired else ()):
        state.wait([each.note for each in blockers])
        problem = halted(this.estate.ref, Halt(phase, blockers))
        if problem.reason is Reason.ROLLING_OUT:
            raise Problem(Reason.DELETING, problem.message)
        advice = _WAYS_OUT if phase is Phase.PRE_DELETE else "Set spec.hooks: Skip to end the deletion without it."
        raise Problem(problem.reason, f"{problem.message.rstrip('.')}. {advice}", problem.permanent)
    if phase is Phase.PRE_DELETE:
        state.reach(Position(Phase.DELETE, 0))
        await this.reporter.checkpoint(this.state)
        this.state.pruner.restart_deletion()
