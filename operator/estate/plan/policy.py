"""What to do about each declared object: create, update, adopt, join or contribute, or why not."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto

import orjson

from estate.model import marker
from estate.model.catalog import Catalog
from estate.model.identity import EstateRef, Identity
from estate.model.json import encode
from estate.model.marker import Role
from estate.model.observed import Observed, Owner, tags_of
from estate.model.problem import Reason
from estate.model.spec import Policy
from estate.plan.annotations import ApplyMode, timing_of
from estate.plan.desired import Declared, Desired
from estate.plan.order import comes_with_its_namespace
from estate.plan.outcome import APPLIED, LAST_OWNER, Action, Outcome, Record, Standing, failure


class Unapproved(Enum):
    """Why a step may not delete its object to create it again."""

    PLANNED_AS_UPDATE = auto()
    ROLLBACK = auto()  # under `approval: Manual`
    ROLLBACK_OF_A_TAKER = auto()  # the revisions that it undoes may only have adopted or joined the object


@dataclass(frozen=True, slots=True)
class Step:
    declared: Declared
    action: Action
    target: Observed | None
    fresh: bool  # this content was never applied, so it is a change and not a repair
    report_only: bool = False
    contested: bool = False  # its last apply left a field to another manager
    again: bool = False  # this content was applied before, even if it must now be adopted or joined anew
    unapproved: Unapproved | None = None
    exact: bool = False  # it rests on the target's content, so it holds for no other version

    @property
    def may_recreate(self) -> bool:
        """Only the server can tell whether it has to."""
        return self.declared.recreate and self.fresh and self.target is not None


@dataclass(frozen=True, slots=True)
class Observation:
    live: Mapping[Identity, Observed]  # our members, and whatever else is declared and exists
    unreadable: Mapping[Identity, Outcome]
    estates: Collection[EstateRef]  # the other Estates that exist, of those named on the live objects
    catalog: Catalog


@dataclass(frozen=True, slots=True)
class Plan:
    steps: tuple[Step, ...]
    outcomes: Mapping[Identity, Outcome]  # of the declared objects that get no step
    orphans: tuple[Observed, ...]


def make(
    estate: EstateRef, policy: Policy, desired: Desired, seen: Observation, records: Mapping[Identity, Record]
) -> Plan:
    steps, outcomes = [], {}
    for identity, declared in desired.objects.items():
        target, record = seen.live.get(identity), records.get(identity)
        last_sent = record.payload if record else None
        if record and record.payload != declared.payload:
            record = None
        if record and target and is_settled(record, target, estate, policy):
            outcomes[identity] = record.outcome
            continue
        obstacle = seen.unreadable.get(identity) or _unserved(declared, desired, seen.catalog)
        decision = obstacle or decide(estate, policy, declared, target, seen.estates, last_sent)
        if target and declared.timing.mode is ApplyMode.IF_MISSING and target.deleted_at is None and not obstacle:
            # Only a change of role takes a write. Without it, the wrong Estate would delete the object.
            steps_back = declared.role is Role.CONTRIBUTOR and target.estates.get(estate) is Role.OWNER
            declared, decision = (
                (marker_only(declared), decision) if decision is Action.JOIN or steps_back else (declared, APPLIED)
            )
        if isinstance(decision, Outcome):
            outcomes[identity] = decision
        else:
            report_only = policy.drift == "Report" and record is not None and not record.owed
            contested = record is not None and bool(record.outcome.conflicts or record.outcome.yielded)
            fresh = record is None or (decision in (Action.ADOPT, Action.JOIN) and not report_only)
            steps.append(Step(declared, decision, target, fresh, report_only, contested, again=record is not None))
    undeclared = sorted(set(seen.live).difference(desired.objects, desired.spared))
    orphans = (seen.live[identity] for identity in undeclared if seen.live[identity].role(estate))
    return Plan(tuple(steps), outcomes, tuple(orphans))


def decide(
    estate: EstateRef,
    policy: Policy,
    declared: Declared,
    target: Observed | None,
    estates: Collection[EstateRef],
    last_sent: bytes | None = None,
) -> Action | Outcome:
    """An entry that has lost its label may be a contributor's, so by itself it makes nobody an owner."""
    contributing = declared.role is Role.CONTRIBUTOR
    if target is None:
        return _target_missing(declared) if contributing else Action.CREATE
    if target.deleted_at is not None:
        reason, message = termination(target)
        return Outcome(Standing.HELD, reason, f"{message}; it is applied again once it has gone", Reason.TERMINATING)
    if contributing and target.estates.get(estate) is Role.OWNER and not proven_owners(target, estate, estates):
        advice = "has no other owner, so a contribution would remove its other fields. Add an owner, or release it"
        return failure(Reason.TARGET_MISSING, f"{declared} {advice}.", reason=LAST_OWNER)
    if contributing:
        return Action.UPDATE if estate in target.estates else Action.CONTRIBUTE
    if owner := _foreign_controller(estate, declared, target):
        advice = "declare that owner reference too" if owner.is_from_a_manifest else "declare that instead"
        message = f"{owner.kind} {owner.name} controls it; {advice}, or set {marker.ROLE}: contributor"
        return Outcome(Standing.HELD, "Owned", message, Reason.OWNED)
    role = target.estates.get(estate, Role.CONTRIBUTOR)
    if role is Role.OWNER or (role is None and last_sent and _made_an_owner(last_sent, estate)):
        return Action.UPDATE
    if others := proven_owners(target, estate, estates):
        advice = f"belongs to the Estate {others[0]}. Set spec.policy.shared: Join to share it"
        return Action.JOIN if policy.shared == "Join" else _refuse(declared, target, advice)
    if role is None and ran_as_a_hook(target, estate):
        return Action.UPDATE
    if comes_with_its_namespace(declared.identity) and policy.existing != "Adopt":
        return Action.JOIN
    advice = "exists and belongs to no Estate. Set spec.policy.existing: Adopt to take it over"
    return Action.ADOPT if policy.existing == "Adopt" else _refuse(declared, target, advice)


def _foreign_controller(estate: EstateRef, declared: Declared, target: Observed) -> Owner | None:
    controllers = (each for each in target.foreign_owners(marker.manager_name(estate)) if each.controller)
    return next((e for e in controllers if not (e.is_from_a_manifest and e.uid.encode() in declared.payload)), None)


def ran_as_a_hook(target: Observed, estate: EstateRef) -> bool:
    """An adoption that has failed leaves another Estate's mark in our entry."""
    entry = target.entry(marker.manager_name(estate))
    return entry is not None and not entry.pending and f'"f:{marker.HOOK_RUN}"' in entry.fields


def _made_an_owner(payload: bytes, estate: EstateRef) -> bool:
    """What is applied only if it is missing counts as applied though it may never have been sent."""
    metadata = orjson.loads(payload)["metadata"]
    is_sent = timing_of(metadata).mode is not ApplyMode.IF_MISSING
    return is_sent and metadata["labels"].get(marker.label_key(estate)) == Role.OWNER


def proven_owners(target: Observed, estate: EstateRef, estates: Collection[EstateRef]) -> list[EstateRef]:
    return [each for each in other_owners(target, estate, estates) if target.estates[each] is Role.OWNER]


def other_owners(target: Observed, estate: EstateRef, estates: Collection[EstateRef]) -> list[EstateRef]:
    """One that lost its label counts, since it is about to put it back."""
    return sorted(
        other
        for other, role in target.estates.items()
        if other != estate and other in estates and role is not Role.CONTRIBUTOR
    )


def still_applies(step: Step, now: Observed, estate: EstateRef, policy: Policy, estates: Collection[EstateRef]) -> bool:
    """Whether the step is right though other Estates have joined or left the object since it was planned."""
    same = step.target is not None and only_sharers_differ(step.target, now, estate)
    last_sent = step.declared.payload if step.action is Action.UPDATE else None
    return same and decide(estate, policy, step.declared, now, estates, last_sent) is step.action


def may_still_leave(then: Observed, now: Observed, estate: EstateRef, estates: Collection[EstateRef]) -> bool:
    """Whether a withdrawal or release is right though others have left first. One that has joined was not asked."""
    fewer = now.estates.items() <= then.estates.items()
    return fewer and only_sharers_differ(then, now, estate) and bool(proven_owners(now, estate, estates))


def only_sharers_differ(then: Observed, now: Observed, estate: EstateRef) -> bool:
    same_part = (estate in then.estates, then.role(estate)) == (estate in now.estates, now.role(estate))
    return same_part and replace(now, estates=then.estates).stands_as(then)


def termination(target: Observed) -> tuple[str, str]:
    if target.finalizers:
        return "FinalizerBlocked", f"it is being deleted, waiting for {', '.join(target.finalizers)}"
    return "Terminating", "it is being deleted"


def marker_only(declared: Declared) -> Declared:
    body = declared.body()
    metadata = {key: body["metadata"][key] for key in ("name", "namespace") if key in body["metadata"]}
    for section in ("labels", "annotations"):
        metadata[section] = {
            key: value for key, value in body["metadata"][section].items() if marker.is_marker_key(key)
        }
    return replace(
        declared, payload=encode({"apiVersion": body["apiVersion"], "kind": body["kind"], "metadata": metadata})
    )


def is_settled(record: Record, now: Observed, estate: EstateRef, policy: Policy) -> bool:
    """It need not be sent again. `now` must be no older than the record."""
    then, outcome = record.seen, record.outcome
    if then is None or (outcome.standing is Standing.DRIFTED and policy.drift == "Correct"):
        return False
    if then.version == now.version and then.uid == now.uid:
        return True
    if outcome.conflicts or outcome.standing is Standing.DRIFTED:
        return False  # the other side may have come round to our value, which metadata does not show
    if outcome.yielded and holders(then) != holders(now):
        return False
    return fingerprint(then, estate) == fingerprint(now, estate)


def holders(observed: Observed) -> set[object]:
    """Who holds which fields, status aside."""
    return {entry for entry in observed.entries if entry.subresource != "status"}


def fingerprint(observed: Observed, estate: EstateRef) -> tuple[object, ...]:
    """Changes with nearly every edit or removal of our fields, and not with status, as resourceVersion would."""
    entry = observed.entry(marker.manager_name(estate))
    content = observed.version if observed.has_untracked_values else observed.generation
    return observed.uid, entry, content, observed.deleted_at, observed.owners


def _unserved(declared: Declared, desired: Desired, catalog: Catalog) -> Outcome | None:
    identity = declared.identity
    served = catalog.find(declared.api_version, identity.kind) or identity.group_kind in desired.definitions
    return None if served and desired.is_placed(identity) else unserved(declared, catalog)


def unserved(declared: Declared, catalog: Catalog) -> Outcome:
    other = catalog.preferred.get(declared.identity.group_kind)
    advice = f"Use {other.api_version}" if other else "Install its CRD, or check the spelling"
    if declared.identity.group in catalog.stale:
        advice = "Its APIService is down"
    message = f"{declared}: the cluster does not serve this kind in {declared.api_version}. {advice}."
    return failure(Reason.APPLY_FAILED, message, reason="KindNotServed")


def _target_missing(declared: Declared) -> Outcome:
    message = f"{declared} does not exist. A contributor never creates its target; it is applied once that is there."
    return failure(Reason.TARGET_MISSING, message)


def _refuse(declared: Declared, target: Observed, advice: str) -> Outcome:
    if target.tags is not None and tags_of(declared.body()["metadata"]) <= target.tags:
        return APPLIED  # a Namespace that already matches, which stays somebody else's
    return failure(Reason.ALREADY_EXISTS, f"{declared} {advice}.", permanent=True)
