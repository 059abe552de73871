"""One run of a hook: what is sent, what becomes of an object in its way, and how it has ended."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from enum import Enum, auto

from estate.model import marker
from estate.model.identity import EstateRef, Identity
from estate.model.json import Json, dig, digest
from estate.model.observed import Observed, is_kept
from estate.model.phase import Phase
from estate.model.problem import Reason
from estate.model.resource import CLAIMS
from estate.model.status import HookRun, ObjectRef, RolloutStatus
from estate.plan import order
from estate.plan.desired import Declared
from estate.plan.health import Health, State
from estate.plan.outcome import Outcome, failure
from estate.plan.peers import CHILD_NOT_APPLIED, NEVER, READER_WAITS, Asked, Unknown
from estate.plan.protection import is_protected
from estate.plan.rollback import Undone
from estate.plan.subject import Subject
from estate.shapes.builtin import conditions_of

RUNNING, SUCCEEDED, FAILED = "Running", "Succeeded", "Failed"
JOB, POD = ("batch", "Job"), ("", "Pod")
_WORKFLOW = ("argoproj.io", "Workflow")
_PREFIX, _SUFFIX = 58, 5  # as the server makes names
_ADVICE = {
    CHILD_NOT_APPLIED: "Apply its child in an earlier commit",
    READER_WAITS: "Change the variables or values in an earlier commit",
}


class Way(Enum):
    """To run a hook whose name is taken."""

    REPLACE = auto()
    UPDATE = auto()
    LEAVE = auto()  # the same object is declared as a member, and is there


def id_of(declared: Declared, phase: Phase) -> str:
    return _id(declared.steady or declared.payload, phase)


def ids_of(declared: Declared, phase: Phase) -> set[str]:
    """A record with either is this hook's: a value that one render made up, the next may find with `lookup`."""
    return {id_of(declared, phase), _id(declared.payload, phase)}


def _id(text: bytes, phase: Phase) -> str:
    return hashlib.sha256(phase.encode() + text).hexdigest()[:12]


def run_of(rollout: RolloutStatus, hook_id: str) -> str:
    """A new process works out the same, and so finds an object that status does not name yet."""
    return digest([rollout.id, rollout.retries or 0, hook_id])[-16:]


def identity_of(declared: Declared, run: str) -> Identity:
    identity = declared.identity
    return identity._replace(name=identity.name[:_PREFIX] + run[:_SUFFIX]) if declared.hook.generated else identity


def body_of(declared: Declared, run: str) -> tuple[Json, int | None]:
    """Also the Job's time to live. That is set once its result is in status, or the Job could go with it unseen."""
    body = declared.body()
    body["metadata"]["name"] = identity_of(declared, run).name
    body["metadata"]["annotations"][marker.HOOK_RUN] = run
    ttl = dig(body, "spec", "ttlSecondsAfterFinished")
    if declared.identity.group_kind == JOB and type(ttl) is int:
        return body, body["spec"].pop("ttlSecondsAfterFinished")
    return body, None


def record_of(declared: Declared, identity: Identity, phase: Phase, run: str, now: str) -> HookRun:
    return HookRun(
        object=ObjectRef.of(identity, declared.api_version),
        phase=phase,
        state=RUNNING,
        started_at=now,
        id=id_of(declared, phase),
        exact_id=_id(declared.payload, phase) if declared.steady else None,
        run=run,
        deleted_when=list(declared.hook.deleted_when) or None,
        ttl=body_of(declared, run)[1],
    )


def left_behind(runs: Iterable[HookRun], members: Collection[Identity]) -> list[HookRun]:
    """Those to clean up when a revision with these members replaces their rollout."""
    return [
        each.model_copy(update={"ttl": None}) if each.object.identity in members else each
        for each in runs
        if each.object.identity not in members or (is_task(each.object.identity) and each.state != SUCCEEDED)
    ]


def has_our_ttl(live: Observed, manager: str) -> bool:
    updates = (each for each in live.entries if (each.manager, each.operation) == (manager, "Update"))
    return live.identity.group_kind == JOB and any('"f:ttlSecondsAfterFinished"' in each.fields for each in updates)


def run_on(live: Json) -> str | None:
    return str(run) if (run := dig(live, "metadata", "annotations", marker.HOOK_RUN)) else None


def still_a_member(body: Json, estate: EstateRef) -> Json:
    """A member that has become a hook keeps its marker, so no delete policy takes it past the guards."""
    metadata = body["metadata"]
    metadata["labels"] = metadata.get("labels", {}) | {marker.label_key(estate): "owner", marker.MANAGED: "true"}
    metadata["annotations"][marker.OBJECT] = marker.identity_annotation(Identity.of(body))
    return body


def is_task(identity: Identity) -> bool:
    """It runs when it is made."""
    return identity.group_kind in (JOB, POD, _WORKFLOW)


def way(
    subject: Subject,
    declared: Declared,
    live: Json,
    others: Collection[EstateRef],
    member: bool,
    owned: Sequence[Identity] = (),
) -> Way | Outcome:
    """`member` says that the revision also declares the object as one. `owned` would be deleted with it."""
    seen, identity = Observed.of(live), declared.identity
    seen = replace(seen, prune_disabled=seen.prune_disabled or is_kept(declared.body()["metadata"]))
    role = seen.role(subject.ref)
    adopting = subject.spec.policy.existing == "Adopt"
    if member and (role or not seen.is_hook):
        return Way.LEAVE
    only_a_hook = run_on(live) is not None and not any(seen.estates.values())
    if (others and not only_a_hook) or role is marker.Role.CONTRIBUTOR:
        owner = f"the Estate {min(others)}" if others else "somebody else"
        return failure(Reason.ALREADY_EXISTS, f"{declared} belongs to {owner}. Rename the hook.", permanent=True)
    deletes = (is_task(identity) or (declared.hook.replaces and not role)) and may_delete(subject, seen)
    ours = bool(role) or (run_on(live) is not None and subject.ref in seen.estates)
    if not ours and not (adopting and seen.is_hook):
        advice = "Set spec.policy.existing: Adopt to replace it" if seen.is_hook else "Delete it, or rename the hook"
        message = f"{declared} exists, and is no hook of this Estate. {advice}."
        return failure(Reason.ALREADY_EXISTS, message, permanent=True)
    if is_task(identity) and not deletes:
        message = f"{declared} cannot run again, because the last one is protected or has an owner. Delete that one."
        return failure(Reason.ALREADY_EXISTS, message, permanent=True)
    if deletes and owned and runs_only_if_new(identity):
        message = f"{declared} cannot run again, because deleting the last one would delete {owned[0]}."
        advice = "Use generateName. Or, if that may go, delete the last one by hand."
        return failure(Reason.ALREADY_EXISTS, f"{message} {advice}", permanent=True)
    return Way.REPLACE if deletes and not owned else Way.UPDATE


def unapproved(subject: Subject, declared: Declared, live: Observed, undone: Undone | None) -> Outcome | None:
    """For a member that a rollback's hook would replace. Its delete needs approval where pruning it would."""
    if not (undone and live.role(subject.ref)) or (subject.spec.approval != "Manual" and undone.created(live)):
        return None
    message = f"{declared} is still a member, and a rollback may not delete it without approval."
    return failure(Reason.ALREADY_EXISTS, f"{message} If it may go, delete it by hand.")


def wanted_elsewhere(declared: Declared, asked: Asked) -> Outcome | None:
    """For a member that has become a hook."""
    for ref, answer in sorted(asked.answers.items()):
        if declared.identity in answer.owns or declared.identity in answer.spares:
            return failure(Reason.ALREADY_EXISTS, f"{declared} is declared by the Estate {ref}. Rename the hook.")
        doubt = answer.doubt or (Unknown("no answer yet") if answer.as_of == NEVER else asked.children.get(ref))
        if doubt:
            message = f"{declared} is still a member, and the Estate {ref} ({doubt.cause}) may want it."
            advice = _ADVICE.get(doubt, "See to that Estate")
            return failure(Reason.ALREADY_EXISTS, f"{message} {advice}, or delete the object by hand.")
    return None


def doubt_about(identity: Identity, unknown: Collection[str]) -> str | None:
    """Why it may own more than is known. A Job or Pod may be what mends a broken kind, so it waits only for claims."""
    causes = [each for each in unknown if each == CLAIMS.kind or identity.group_kind not in (JOB, POD)]
    return f"{identity} is not deleted while {causes[0]} cannot be read, which it may own" if causes else None


def runs_only_if_new(identity: Identity) -> bool:
    """An update may not run it."""
    return is_task(identity) or order.is_custom(identity.group)


def may_delete(subject: Subject, live: Observed) -> bool:
    """No delete policy overrides what guards a member. A task that is kept could never run again."""
    identity, manager = live.identity, subject.holder.manager
    kept = live.prune_disabled and not is_task(identity)
    guarded = order.is_container(identity) or is_protected(identity, subject.spec.prune) or identity == subject.account
    return not (kept or guarded or live.foreign_owners(manager))


def state_of(live: Json, health: Health, *, is_helms: bool = False) -> str:
    kind = Identity.of(live).group_kind
    if kind == JOB:
        return _state_of_job(live)
    if kind == POD:
        return str(phase) if (phase := dig(live, "status", "phase")) in (SUCCEEDED, FAILED) else RUNNING
    if is_helms:
        return SUCCEEDED
    return {State.CURRENT: SUCCEEDED, State.FAILED: FAILED}.get(health.state, RUNNING)


def _state_of_job(live: Json) -> str:
    reached = {name for name, condition in conditions_of(live).items() if condition.status == "True"}
    return FAILED if "Failed" in reached else SUCCEEDED if "Complete" in reached else RUNNING


def pod_selector(live: Json) -> str | None:
    """Of a Job that has pods at the moment."""
    labels = dig(live, "spec", "selector", "matchLabels") if Identity.of(live).group_kind == JOB else None
    return ",".join(map("=".join, labels.items())) if labels and dig(live, "status", "active") else None


def is_at_work(live: Json, pods: Sequence[Json] | None = ()) -> bool:
    """Whether stopping it could cut a migration in half. A pod that never started has done nothing.

    `pods` are a Job's, or None if they are unknown. One that is ending is not ready, and not yet counted as succeeded.
    """
    status = live.get("status") or {}
    if Identity.of(live).group_kind != JOB:
        return bool(status.get("ready")) or (status.get("phase") not in (SUCCEEDED, FAILED) and _has_started(live))
    counted = status.get("ready") or status.get("succeeded") or dig(status, "uncountedTerminatedPods", "succeeded")
    started = pods is None or any(map(_has_started, pods))
    return _state_of_job(live) == RUNNING and bool(counted or started)


def _has_started(pod: Json) -> bool:
    """It is Pending while its init containers run."""
    phase, inits = dig(pod, "status", "phase"), dig(pod, "status", "initContainerStatuses") or ()
    states = (each.get("state") or {} for each in inits)
    initializing = any("running" in each or dig(each, "terminated", "exitCode") == 0 for each in states)
    return phase in (RUNNING, SUCCEEDED) or (phase == "Pending" and initializing)
