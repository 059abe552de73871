"""The conditions of an Estate. Each message says what is wrong, where, and what to do."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from estate.model import marker
from estate.model.identity import EstateRef
from estate.model.problem import Problem, Reason
from estate.model.status import Rollback
from estate.model.wording import counted, short_revision
from estate.plan.health import State
from estate.plan.leaving import NEEDS_APPROVAL
from estate.plan.outcome import Standing
from estate.plan.report import Findings, Halt, Report, worst

WELL = {"Ready": "True", "Conflicted": "False", "Pruned": "True", "Healthy": "True"}
_AT_A_STANDSTILL = (Reason.CONFLICT, Reason.DRIFTED, Reason.AWAITING_APPROVAL, Reason.FROZEN, Reason.SUSPENDED)


class ConditionValue(NamedTuple):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str


def verdicts(estate: EstateRef, report: Report, wait: bool) -> Iterator[ConditionValue]:
    found = report.findings
    problem = report.problem or (_obstacle(estate, found, wait) if found else None)
    if report.rollback:
        problem = _rolled_back(estate, report.rollback, problem)
    if problem:
        undecided = problem.reason in (Reason.RECONCILING, Reason.SUSPENDED)
        yield ConditionValue("Ready", "Unknown" if undecided else "False", problem.reason.value, problem.message)
        if problem.reason not in _AT_A_STANDSTILL:
            yield ConditionValue(
                "Stalled" if problem.permanent else "Reconciling", "True", problem.reason.value, problem.message
            )
    elif found:
        yield ConditionValue(
            "Ready",
            "True",
            "Applied",
            f"Applied {counted(found.declared, 'object')} at {short_revision(found.revision or '')}.",
        )
    if found:
        yield _conflicted(found)
        yield _pruned(estate, found, report)
        yield _healthy(found)


def approval_command(estate: EstateRef, digest: str) -> str:
    return annotate_command(estate, marker.APPROVE, digest)


def annotate_command(estate: EstateRef, key: str, value: str) -> str:
    return f"kubectl -n {estate.namespace} annotate estate {estate.name} --overwrite {key}={value}"


def _more(total: int, field: str) -> str:
    return f" {total - 1} more in status.{field}." if total > 1 else ""


def _rolled_back(estate: EstateRef, rollback: Rollback, besides: Problem | None) -> Problem:
    passing = besides and besides.reason in (Reason.RECONCILING, Reason.UNHEALTHY) and not besides.permanent
    also = f" Also: {besides.message.rstrip('.')}." if besides and not passing else ""
    if besides and besides.reason is Reason.HOOK_FAILED:
        also += " To go back without hooks, set spec.hooks: Skip."
    unfinished = besides and besides.reason in (Reason.ROLLING_OUT, Reason.HOOK_FAILED)
    message = (
        f"Revision {rollback.from_} {'is being' if unfinished else 'was'} rolled back to {rollback.to}: "
        f"{rollback.cause}.{also} "
        f"Push a fix, or try the source again: estate resume {estate.name} -n {estate.namespace}"
    )
    return Problem(Reason.ROLLED_BACK, message, permanent=True)


def halted(estate: EstateRef, halt: Halt) -> Problem:
    first = halt.worst
    note, more = first.note, _more(len(halt.blockers), "rollout")
    about = "" if str(note.identity) in note.message else f"{note.identity}: "
    if first.blame is Reason.ROLLING_OUT:
        return Problem(first.blame, f"The rollout waits at {halt.position}. {about}{note.message}.{more}")
    again = f" Push a fix, or run it again: estate reconcile {estate.name} -n {estate.namespace}"
    advice = again if first.is_hook and note.reason == State.FAILED else ""
    message = f"The rollout has stopped at {halt.position}. {about}{note.message}.{more}{advice}"
    return Problem(first.blame, message, first.permanent)


def _obstacle(estate: EstateRef, found: Findings, wait: bool) -> Problem | None:
    if found.halt and found.halt.worst.blame is not Reason.ROLLING_OUT:
        return halted(estate, found.halt)
    if failures := [outcome for outcome in found.outcomes.values() if outcome.standing is Standing.FAILED]:
        return worst(failures)
    if found.target_failures:
        finding = found.target_failures[0]
        about = f"{finding.object.kind} {finding.object.name}: " if finding.object else ""
        blame = Reason(finding.reason) if finding.reason in set(Reason) else Reason.APPLY_FAILED
        return Problem(blame, about + finding.message + _more(len(found.target_failures), "failed"))
    if held := found.notes(Standing.HELD):
        first = min(held)
        blame = found.outcomes[first.identity].blame
        return Problem(blame, f"{first.identity}: {first.message}.{_more(len(held), 'held')}")
    if found.halt:
        return halted(estate, found.halt)
    if (conflicted := _conflicted(found)).status == "True":
        return Problem(Reason.CONFLICT, conflicted.message)
    if drifted := found.notes(Standing.DRIFTED):
        advice = f"Set a new value for the annotation {marker.RECONCILE} to correct it."
        first = min(drifted)
        return Problem(Reason.DRIFTED, f"{first.identity}: {first.message}. {advice}{_more(len(drifted), 'drifted')}")
    if wait and (healthy := _healthy(found)).status != "True":
        return Problem(Reason.UNHEALTHY, healthy.message, permanent=healthy.reason == State.FAILED)
    return None


def _conflicted(found: Findings) -> ConditionValue:
    contested = [identity for identity, outcome in found.outcomes.items() if outcome.conflicts]
    if not contested:
        return ConditionValue("Conflicted", "False", "NoConflict", "No field is contested.")
    identity = min(contested)
    first = found.outcomes[identity].conflicts[0]
    who = f"the Estate {first.estate}" if first.estate else first.holder.manager
    what = first.fields[0] + (f" and {counted(len(first.fields) - 1, 'more field')}" if len(first.fields) > 1 else "")
    advice = "Declare the same value, or drop the field from one of the two."
    if not first.estate:
        advice = "Declare the same value, or add that manager to spec.conflicts.force or spec.conflicts.yield."
    total = sum(len(found.outcomes[identity].conflicts) for identity in contested)
    return ConditionValue(
        "Conflicted", "True", "FieldConflict", f"{identity}: {who} holds {what}. {advice}{_more(total, 'conflicts')}"
    )


def _pruned(estate: EstateRef, found: Findings, report: Report) -> ConditionValue:
    if held := found.all_held():
        reason, _ = min(Counter(note.reason for note in held).items(), key=lambda pair: (-pair[1], pair[0]))
        first = min(note for note in held if note.reason == reason)
        message = f"{first.identity}: {first.message}.{_more(len(held), 'held')}"
        if report.proposal and reason in NEEDS_APPROVAL:
            message += f" To approve: {approval_command(estate, report.proposal.digest)}"
        return ConditionValue("Pruned", "False", reason, message)
    if found.stuck:
        return ConditionValue(
            "Pruned", "False", "PruneFailed", min(found.stuck).message + _more(len(found.stuck), "failed")
        )
    if found.unswept:
        kind = found.unswept[0]
        advice = "Mend that API, or add the kind to spec.scope.excludeKinds."
        message = f"{kind.kind} may hide orphans: {kind.message}. {advice}{_more(len(found.unswept), 'unswept')}"
        return ConditionValue("Pruned", "False", "SweepIncomplete", message)
    return ConditionValue("Pruned", "True", "NoOrphans", "Every member is declared.")


def _healthy(found: Findings) -> ConditionValue:
    if not found.unhealthy and (absent := found.notes(Standing.FAILED)):
        return ConditionValue("Healthy", "Unknown", "NotApplied", f"{min(absent).identity} is not applied.")
    if not found.unhealthy and found.halt:
        return ConditionValue("Healthy", "Unknown", "NotApplied", "The rollout has not ended.")
    if not found.unhealthy:
        return ConditionValue("Healthy", "True", State.CURRENT.value, "Every object that counts is Current.")
    first = min(found.unhealthy, key=lambda note: (note.reason != State.FAILED, note))
    return ConditionValue(
        "Healthy",
        "False",
        first.reason,
        f"{first.identity}: {first.message}.{_more(len(found.unhealthy), 'unhealthy')}",
    )
