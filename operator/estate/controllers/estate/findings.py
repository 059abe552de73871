"""How the revision in force stands in the cluster, for status."""

import time
from collections.abc import Sequence

from estate.controllers.estate import sharers_secrets
from estate.controllers.estate.context import Pass
from estate.engine import coverage
from estate.engine.apply.execution import Execution
from estate.engine.helm_releases import helm_warnings
from estate.engine.revision import Revision
from estate.model import marker
from estate.model.observed import Observed
from estate.model.status import Finding, Unswept
from estate.plan.health_settings import unused_rules
from estate.plan.outcome import notable
from estate.plan.protection import unused_entries
from estate.plan.pruning import Decision
from estate.plan.report import Findings, Note

PEERS_UNKNOWN = (
    "The operator may not list all Estates, or may not create SubjectAccessReviews. An object that is moving to "
    "another process's Estate can then be deleted or held. Apply this release's ClusterRole estate-operator."
)
_STRAY = f"it is neither declared nor any Estate's; declare it, or annotate it {marker.PRUNE}=disabled to keep it"


async def of_applies(this: Pass, current: Revision, execution: Execution) -> Findings:
    subject, client, declared, health = this.subject, this.client, current.desired.objects, this.state.health
    members = dict(client.members.of(subject.ref))
    for identity in set(members).symmetric_difference(declared):
        if members.pop(identity, None) is None:
            client.watch_object(identity)
    # After writes, status comes first. What has changed meanwhile has already asked for another pass.
    await health.refresh(subject, client, members, time.time(), moved=not this.actions)
    unhealthy, deadlines = await health.awaited(subject, client, declared, time.time())
    this.wake_at_dates(deadlines)
    this.wake_at(this.state.applied.backoff_deadlines())
    sharing = [member for member in members.values() if len(member.estates) > 1]
    others = await this.peers.sharers(sharing, news=False)
    notices = [Finding(reason=notice.reason, message=notice.message) for notice in current.rendering.notices]
    notices += unused_rules(subject.spec.health, client.discovery.catalog)
    notices += unused_entries(subject.spec.prune, client.discovery.catalog)
    outcomes = notable(execution.outcomes) | this.state.applied.doubted(execution.outcomes)
    return Findings(
        revision=current.name,
        digest=current.key,
        render_digest=current.rendering.key,
        declared=len(execution.outcomes),
        outcomes=outcomes,
        api_versions={identity: declared[identity].api_version for identity in outcomes},
        unhealthy=sharers_secrets.masked(this, unhealthy),
        unfinished_jobs=health.unfinished_jobs(declared, subject.spec.timeout, time.time()),
        addresses=sharers_secrets.masked(this, health.addresses(declared)),
        target_failures=current.expansion.failures,
        warnings=notices + await helm_warnings(subject.ref, client, members.values()),
        unswept=coverage.unswept(subject, client),
        shared=sum(not others.isdisjoint(member.estates) for member in sharing),
        skipped_files=len(current.rendering.skipped),
        prune_limit=this.state.pruner.limit,
    )


def add_pruning(
    this: Pass, found: Findings, decision: Decision, strays: Sequence[Observed] = (), unlisted: Sequence[Unswept] = ()
) -> None:
    held, stuck = [], []
    for each in decision.departures:
        about = each.identity, each.orphan.live.api_version
        if refusal := decision.refusal(each):
            reason = "Forbidden" if refusal.forbidden else f"{refusal.verb}Failed"
            stuck.append(Note(*about, reason, f"{refusal.cause} It is tried again."))
        elif each.hold:
            held.append(Note(*about, each.hold.reason, each.hold.message))
    this.wake_at(each.hold.until for each in decision.departures if each.hold)
    gone = {identity for _, identity in this.actions}
    found.held, found.stuck, found.unswept = held, stuck, [*found.unswept, *unlisted]
    found.strays = [Note(s.identity, s.api_version, "Stray", _STRAY) for s in strays if s.identity not in gone]
    if not this.peers.directory.complete or this.peers.rights_unknown:
        found.warnings = [*found.warnings, Finding(reason="PeersUnknown", message=PEERS_UNKNOWN)]
