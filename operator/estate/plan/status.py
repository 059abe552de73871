"""A report becomes a status: sorted and capped, and equal to the last one when nothing has changed."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime

from estate.model.identity import EstateRef
from estate.model.json import Json
from estate.model.marker import manager_name
from estate.model.status import Condition, Contest, Finding, MemberAddress, PendingPlan, Status, Summary
from estate.model.wording import short_revision
from estate.plan.approval import Proposal
from estate.plan.changes import planned
from estate.plan.conditions import verdicts
from estate.plan.masking import first_lines, one_line
from estate.plan.outcome import Dispute, Outcome, Standing
from estate.plan.recreate import REPAIR_REFUSED
from estate.plan.report import Findings, Note, Report

MOST_ENTRIES = 50
MOST_CHANGES = 200
MOST_FIELDS = 20
CONDITION_TYPES = ("Ready", "Conflicted", "Pruned", "Healthy", "Reconciling", "Stalled")


def build(old: Status, report: Report, *, estate: EstateRef, generation: int, wait: bool, now: float) -> Status:
    stamp = timestamp(now)
    changes: Json = {
        "observed_generation": generation,
        "field_manager": manager_name(estate),
        "attempted_revision": report.attempted or old.attempted_revision,
        "conditions": _conditions(old, report, estate, generation, wait, stamp),
        "plan": _pending(report.proposal) if report.proposal else None,
    }
    if report.findings:
        changes |= _findings(old, report.findings, report.rejected, stamp)
    else:
        summary = old.summary or Summary()
        declared = summary.declared if old.revision else report.declared or 0
        refused = [each for each in old.failed if each.reason == REPAIR_REFUSED]  # those were applied
        failed = len(refused) + len(report.rejected)
        changes["summary"] = summary.model_copy(update={"failed": failed, "declared": declared})
        changes["failed"] = [*capped(report.rejected), *refused][:MOST_ENTRIES]
        changes["applied_digest"] = old.applied_digest if old.failed == refused else None
        changes["prune_limit"] = report.prune_limit or old.prune_limit
    return old.model_copy(update=changes)


def timestamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def as_json(status: Status) -> Json:
    return {key: value for key, value in status.model_dump(by_alias=True, exclude_none=True).items() if value != []}


def _conditions(
    old: Status, report: Report, estate: EstateRef, generation: int, wait: bool, now: str
) -> list[Condition]:
    before = {condition.type: condition for condition in old.conditions}
    after = {name: condition for name, condition in before.items() if name not in ("Reconciling", "Stalled")}
    for verdict in verdicts(estate, report, wait):
        last = before.get(verdict.type)
        after[verdict.type] = Condition(
            type=verdict.type,
            status=verdict.status,
            reason=verdict.reason,
            message=one_line(verdict.message, 1600),
            observed_generation=generation,
            last_transition_time=last.last_transition_time if last and last.status == verdict.status else now,
        )
    return [after[name] for name in CONDITION_TYPES if name in after]


def _findings(old: Status, found: Findings, rejected: Sequence[Note], now: str) -> Json:
    outcomes = found.outcomes.values()
    held, drifted = found.all_held(), found.notes(Standing.DRIFTED)
    failed = list({note.identity: note for note in (*found.notes(Standing.FAILED), *found.stuck, *rejected)}.values())
    # After a restart the digest vouches for every object that these two lists do not name.
    waiting = any(outcome.standing is Standing.WAITING for outcome in outcomes)
    told_in_full = (
        not waiting and len(failed) <= MOST_ENTRIES and (len(held) <= MOST_ENTRIES or len(held) == len(found.held))
    )
    return {
        "revision": found.revision or old.revision,
        "short_revision": short_revision(found.revision) if found.revision else old.short_revision,
        "applied_digest": found.digest if told_in_full else None,
        "render_digest": found.render_digest,
        "prune_limit": found.prune_limit,
        "summary": Summary(
            declared=found.declared,
            applied=found.declared - sum(outcome.standing is not Standing.APPLIED for outcome in outcomes),
            shared=found.shared,
            conflicts=sum(len(outcome.conflicts) for outcome in outcomes),
            held=len(held),
            failed=len(failed) + len(found.target_failures),
            unhealthy=len(found.unhealthy),
            drifted=len(drifted),
            strays=len(found.strays),
            yielded=sum(len(outcome.yielded) for outcome in outcomes),
            skipped_files=found.skipped_files,
        ),
        "conflicts": _contests(found, lambda outcome: outcome.conflicts, old.conflicts, now),
        "yielded": _contests(found, lambda outcome: outcome.yielded, old.yielded, now),
        "held": capped(held),
        "failed": [*capped(failed), *found.target_failures][:MOST_ENTRIES],
        "drifted": capped(drifted),
        "strays": capped(found.strays),
        "unhealthy": capped(found.unhealthy),
        "unfinished_jobs": capped(found.unfinished_jobs),
        "warnings": list(found.warnings[:MOST_ENTRIES]),
        "unswept": list(found.unswept[:MOST_ENTRIES]),
        "addresses": [MemberAddress(object=f.object, url=f.message) for f in capped(found.addresses) if f.object],
    }


def capped(notes: Iterable[Note]) -> list[Finding]:
    return [note.finding() for note in heapq.nsmallest(MOST_ENTRIES, notes)]


def _contests(
    found: Findings, pick: Callable[[Outcome], Sequence[Dispute]], old: list[Contest], now: str
) -> list[Contest]:
    since = {(contest.object, contest.manager): contest.since for contest in old}
    pairs = ((identity, dispute) for identity, outcome in found.outcomes.items() for dispute in pick(outcome))
    contests = [
        Contest.model_validate(
            {
                "object": identity.reference(found.api_versions[identity]),
                "manager": one_line(dispute.holder.manager),
                "operation": dispute.holder.operation,
                "subresource": dispute.holder.subresource or None,
                "estate": str(dispute.estate) if dispute.estate else None,
                "fields": first_lines(dispute.fields, MOST_FIELDS, 200),
                "since": now,
            }
        )
        for identity, dispute in heapq.nsmallest(MOST_ENTRIES, pairs, key=lambda pair: (pair[0], pair[1].holder))
    ]
    return [new.model_copy(update={"since": since.get((new.object, new.manager), now)}) for new in contests]


def _pending(proposal: Proposal) -> PendingPlan:
    changes = [
        planned(each.action.value, each, first_lines(each.fields, MOST_FIELDS, 200), each.takes)
        for each in proposal.changes[:MOST_CHANGES]
    ]
    return PendingPlan(digest=proposal.digest, total=len(proposal.changes), changes=changes)
