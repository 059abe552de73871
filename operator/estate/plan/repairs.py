"""What earlier passes mean for this one: which records still count, and which steps must wait."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from estate.model.identity import EstateRef, Identity
from estate.model.observed import Observed
from estate.model.spec import Spec
from estate.model.status import Status
from estate.plan import backoff
from estate.plan.desired import Declared, Desired
from estate.plan.order import comes_with_its_namespace
from estate.plan.outcome import APPLIED, WAITING, Action, Outcome, Record, Standing
from estate.plan.policy import Plan, Step, Unapproved, fingerprint, only_sharers_differ
from estate.plan.recreate import REPAIR_REFUSED

ApprovalKey = tuple[bytes, Action, str | None]


def restored_records(desired: Desired, status: Status, *, owed: bool) -> dict[Identity, Record]:
    """Status says that these objects were applied, bar what it lists, so whatever differs from them is drift."""
    applied_before = {each.object.identity for each in status.failed if each.object and each.reason == REPAIR_REFUSED}
    unapplied = status.unapplied() - applied_before
    if status.rollback:  # it has left them as they were
        unapplied.update(desired.definitions.values())
    return {i: Record(each.payload, None, owed=owed) for i, each in desired.objects.items() if i not in unapplied}


def carried_over(records: Mapping[Identity, Record], old: Spec, new: Spec) -> Mapping[Identity, Record]:
    """The records that still count under a new revision."""
    if old.conflicts != new.conflicts:
        records = {i: r for i, r in records.items() if not (r.outcome.conflicts or r.outcome.yielded)}
    if new.policy.drift == "Report":  # a new revision is applied whole
        records = {i: replace(r, seen=None, owed=True) for i, r in records.items()}
    drifted = {i for i, r in records.items() if r.outcome is not APPLIED and r.outcome.standing is Standing.DRIFTED}
    return {i: r for i, r in records.items() if i not in drifted} if drifted else records


def as_approved(present: Spec, approved: Spec) -> Spec:
    """Under `approval: Manual`, a change of policy awaits approval like any other."""
    if present.approval != "Manual":
        return present
    return present.model_copy(update={"policy": approved.policy, "conflicts": approved.conflicts})


def terms(step: Step) -> ApprovalKey:
    """What an approval of the step covers."""
    if step.action in (Action.CREATE, Action.JOIN) and comes_with_its_namespace(step.declared.identity):
        return any_update(step.declared)  # Kubernetes may make it a moment before we do
    return step.declared.payload, step.action, step.target.uid if step.target else None


def after_recreate(approved: Iterable[Declared]) -> list[ApprovalKey]:
    """A recreate may have to wait for a finalizer, and then a later pass or process creates the object."""
    return [(each.payload, Action.CREATE, None) for each in approved if each.recreate]


def recreate_terms(step: Step) -> ApprovalKey:
    return step.declared.payload, Action.RECREATE, step.target.uid if step.target else None


def as_cleared(step: Step, cleared: Collection[ApprovalKey]) -> Step:
    """An approved update deletes nothing. Not every plan can tell beforehand that it would have to."""
    if step.may_recreate and recreate_terms(step) not in cleared:
        return replace(step, unapproved=Unapproved.PLANNED_AS_UPDATE)
    return step


def is_cleared(step: Step, cleared: Collection[ApprovalKey]) -> bool:
    return not step.fresh or terms(step) in cleared or any_update(step.declared, step.action) in cleared


def any_update(declared: Declared, action: Action = Action.UPDATE) -> ApprovalKey:
    """While a rollout waits, a hook may make or delete the object. Taking it from somebody else is another matter."""
    return declared.payload, Action.UPDATE if action is Action.CREATE else action, None


def patience(old: Observed | None, new: Observed | None, estate: EstateRef, members: int) -> float:
    """How many seconds a member's change may wait for others, so that they share a pass."""
    if not (old and new and only_sharers_differ(old, new, estate)):
        return 0
    if old.estates != new.estates:  # if each of many sharers looked at each join, that would take the square
        return min(len(new.estates) / 20, 30)
    return 0.02 + members / 10_000 if fingerprint(old, estate) == fingerprint(new, estate) else 0  # mostly status


def concerns_it_alone(old: Observed | None, new: Observed | None) -> bool:
    """Whether a member's change can affect no more than its own fields and health."""
    if old and new:
        return new.stands_as(old) and new.helm_release == old.helm_release
    return all(len(each.estates) == 1 and not each.helm_release for each in (old, new) if each)


def held_back(plan: Plan, paused: Mapping[backoff.Repair, Outcome], cleared: Collection[ApprovalKey] | None) -> Plan:
    """`paused` are the repairs that must wait, and why. `cleared` is None without approval."""
    outcomes: dict[Identity, Outcome] = {}
    for step in plan.steps:
        identity = step.declared.identity
        if cleared is not None and not is_cleared(step, cleared):
            outcomes[identity] = WAITING
        elif backoff.may_wait(step) and (why := paused.get(backoff.repair_of(step))):
            outcomes[identity] = why
    return without(plan, outcomes)


def without(plan: Plan, outcomes: Mapping[Identity, Outcome]) -> Plan:
    """These objects get an outcome in the place of their step."""
    steps = tuple(step for step in plan.steps if step.declared.identity not in outcomes)
    return replace(plan, steps=steps, outcomes={**plan.outcomes, **outcomes}) if outcomes else plan
