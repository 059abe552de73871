"""Deleting an Estate makes every member an orphan. It needs no source and no approval."""

import time
from dataclasses import replace

from estate.cluster.api import Api
from estate.cluster.members import Members
from estate.controllers.estate import delete_hooks, findings
from estate.controllers.estate.context import Pass
from estate.controllers.estate.status import Reporter
from estate.engine import coverage
from estate.engine.apply.marks import mark_kept
from estate.engine.prune.facts import Gatherer
from estate.model.estate import Estate
from estate.model.identity import Identity
from estate.model.json import dig
from estate.model.phase import Operation, Phase
from estate.model.problem import Problem, Reason
from estate.model.resource import CRDS, ESTATES, NAMESPACES
from estate.model.wording import counted, listing
from estate.plan.leaving import Departure
from estate.plan.outcome import Action
from estate.plan.prune_facts import Deleting
from estate.plan.report import Findings, Report
from estate.plan.subject import Subject

_WHILE_TROUBLED = 2.0


async def finalize(this: Pass) -> Report | None:
    """None once the Estate may go. Raises Problem while a hook is awaited."""
    subject, client = this.subject, this.client
    if await this.state.account.problem(subject.account):
        tell_what_is_left(this.reporter, client.members, this.estate, "its account is gone")
        return None
    releasing = await _releases(this.peers.directory.api, subject) or not await _mark_kept(this)
    with_hooks = None if releasing else await delete_hooks.declared(this)
    await delete_hooks.run(this, with_hooks, Phase.PRE_DELETE)
    cause = Deleting(releasing, hooks_first=bool(with_hooks) and not this.state.rollout.is_for(Operation.DELETE))
    members = [member for member in client.members.of(subject.ref).values() if member.role(subject.ref)]
    expired: dict[Identity, str] = {}

    def done(departure: Departure, action: Action) -> None:
        this.actions.append((action, departure.identity))
        if (hold := departure.instead_of) and not hold.lasting:
            expired[departure.identity] = hold.message

    try:
        decision = await this.state.pruner.run(Gatherer(subject, client, this.peers, cause, members), done)
    finally:
        _tell_what_expired(this, expired)
    if decision.awaits_hooks:
        await delete_hooks.begin(this)
        return await finalize(this)
    unlisted = bool(coverage.unlisted_kinds(subject, client, even_briefly=True))
    progress = this.state.deletion.progress(subject, decision, time.monotonic(), releasing=releasing, unlisted=unlisted)
    found = Findings(unswept=coverage.unswept(subject, client, even_briefly=True))
    if progress.left_because:
        if not progress.remaining:
            await delete_hooks.run(this, with_hooks, Phase.POST_DELETE)
        tell_what_is_left(this.reporter, client.members, this.estate, progress.left_because)
        if kinds := listing([each.kind for each in found.unswept]):
            message = f"Members of these kinds may be left: {kinds}"
            this.reporter.event(this.estate, "SweepIncomplete", message, warning=True)
        return None
    findings.add_pruning(this, found, replace(decision, departures=progress.remaining))
    this.wake_at([time.monotonic() + _WHILE_TROUBLED] * progress.troubled)
    waiting = f"Waiting for {counted(len(progress.remaining), 'member')}; see the Pruned condition."
    advice = "Set spec.deletionPolicy: Release to stop waiting."
    return Report(Problem(Reason.DELETING, f"{waiting} {advice}"), findings=found)


async def _mark_kept(this: Pass) -> bool:
    """A manifest may say to keep a member in a revision that is still waiting. False if the server refuses a mark."""
    marked = this.state.source.marked(this.client.members.of(this.subject.ref))
    if refused := await mark_kept(this.subject, this.client, marked):
        message = f"Every member is released, because {refused[0].identity} could not be marked to be kept."
        this.reporter.event(this.estate, "MarkFailed", message, warning=True)
    return not refused


async def _releases(api: Api, subject: Subject) -> bool:
    if subject.spec.deletion_policy == "Release" or subject.spec.suspend:
        return True
    # Deleting a namespace, or uninstalling the operator, deletes Estates as a side effect. Nobody means their members.
    whole = [
        await api.find(CRDS, "", ESTATES.crd_name),
        await api.find(NAMESPACES, "", subject.ref.namespace),
    ]
    return any(found is None or dig(found, "metadata", "deletionTimestamp") for found in whole)


def _tell_what_expired(this: Pass, expired: dict[Identity, str]) -> None:
    if expired:
        first = min(expired)
        message = f"The wait has run out, so these are released: {listing(sorted(expired))}. {first}: {expired[first]}."
        this.reporter.event(this.estate, "Unconfirmed", message, warning=True)


def tell_what_is_left(reporter: Reporter, members: Members, estate: Estate, cause: str) -> None:
    left = sorted(m.identity for m in members.of(estate.ref).values() if m.role(estate.ref) and m.deleted_at is None)
    if left:
        message = (
            f"The Estate goes and leaves {counted(len(left), 'object')} behind: {listing(left)}. The cause: {cause}"
        )
        reporter.event(estate, "LeftBehind", message, warning=True)
