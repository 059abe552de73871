"""Gathers the facts that the pruning step asks for."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from estate.engine.client import MemberClient
from estate.engine.peers import Peers
from estate.engine.prune.lifelines import lifelines
from estate.engine.revision import Revision
from estate.model import marker
from estate.model.estate import Estate
from estate.model.identity import Identity
from estate.model.observed import Observed
from estate.model.spec import Spec
from estate.plan import access
from estate.plan.outcome import Outcome
from estate.plan.peers import NEVER
from estate.plan.prune_facts import Deleting, Enforced, Facts
from estate.plan.subject import Subject


def enforced(revision: Revision, outcomes: Mapping[Identity, Outcome], *, superseded: bool = False) -> Enforced:
    return Enforced(
        revision.key,
        empty=not revision.rendering.manifests,
        incomplete=any(each.is_unapplied and i not in revision.expansion.made for i, each in outcomes.items()),
        superseded=superseded,
        kept=revision.expansion.kept,
        mentions={name: identity for identity, outcome in outcomes.items() for name in outcome.mentions},
    )


class Gatherer:
    """For one pass. `found` are the orphans and the strays to delete."""

    def __init__(
        self,
        subject: Subject,
        client: MemberClient,
        peers: Peers,
        cause: Enforced | Deleting,
        found: Sequence[Observed],
        declared: Collection[Identity] = (),
    ) -> None:
        self.subject, self.client, self.peers, self.declared = subject, client, peers, declared
        self.cause = cause
        self._found = found
        self._members = len(subject.in_scope(client.members.of(subject.ref).values())) if found else 0
        self._lifelines: dict[Identity, set[Identity]] = {}

    def remaining(self, done: Collection[str]) -> list[Observed]:
        """As they are now. One whose UID is in `done` remains only while it is being deleted."""
        ref, members = self.subject.ref, self.client.members.of(self.subject.ref)
        now = (members.get(then.identity) if then.role(ref) else then for then in self._found)
        return [
            live
            for then, live in zip(self._found, now, strict=True)
            if live and bool(live.role(ref)) == bool(then.role(ref)) and (live.uid not in done or live.deleted_at)
        ]

    async def facts(self, found: Sequence[Observed], as_of: Callable[[Estate], float], *, asking: bool) -> Facts:
        """Until a round is open, only the rights of Estates that claim an orphan are worth a request."""
        subject, peers = self.subject, self.peers
        in_scope, listed_at = subject.in_scope(found), peers.directory.listed_at
        children = dict(self._children(in_scope))
        accounts = {subject.account, *(i for needs in children.values() for i in needs if i.kind == "ServiceAccount")}
        if unknown := accounts - self._lifelines.keys():
            self._lifelines |= await lifelines(subject, self.client, [live.identity for live in in_scope], unknown)
        return Facts(
            subject,
            self.cause,
            found,
            members=self._members,
            existing=await peers.sharers(in_scope),
            peers=await peers.concerned(in_scope, as_of, claimers_only=not asking),
            listed_at=listed_at if asking else NEVER,
            lifelines=self._lifelines[subject.account],
            children={
                child: {each for need in needs for each in self._lifelines.get(need, [need])}
                for child, needs in children.items()
            },
        )

    def _children(self, orphans: Iterable[Observed]) -> Iterable[tuple[Identity, list[Identity]]]:
        identities = {live.identity for live in orphans}
        for other in self.peers.others():
            released = other.annotations.get(marker.RELEASED_BY) == str(self.subject.ref)
            child = other.ref.identity in identities or (released and other.ref.identity not in self.declared)
            if child and isinstance(other.spec, Spec):
                self.peers.watch([other.ref])
                yield other.ref.identity, list(access.inputs_of(other.ref, other.spec))
