"""Gathers the facts that the pruning step asks for."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from estate.engine.client import MemberClient
from estate.engine.peers import Peers
from estate.engine.prune.dependents import Dependents
from estate.engine.prune.lifelines import lifelines
from estate.engine.prune.strays import strays_among
from estate.engine.revision import Revision
from estate.model import marker
from estate.model.estate import Estate
from estate.model.identity import EstateRef, Identity
from estate.model.observed import Observed
from estate.plan import access, order
from estate.plan.cascade import Contents
from estate.plan.for_each_holds import awaiting
from estate.plan.outcome import Outcome
from estate.plan.peers import NEVER, Answer
from estate.plan.prune_facts import Deleting, Enforced, Facts
from estate.plan.released_children import is_child
from estate.plan.subject import Subject


def enforced(revision: Revision, outcomes: Mapping[Identity, Outcome]) -> Enforced:
    unapplied = {identity for identity, each in outcomes.items() if each.may_need_orphans}
    return Enforced(
        revision.key,
        empty=revision.desired.objects.keys() <= revision.expansion.made,
        incomplete=not unapplied <= revision.expansion.made,
        kept={**awaiting(revision.expansion.successors, unapplied), **revision.expansion.kept},
        mentions={name: identity for identity, outcome in outcomes.items() for name in outcome.mentions},
    )


@dataclass
class Gatherer:
    """For one pass."""

    subject: Subject
    client: MemberClient
    peers: Peers
    cause: Enforced | Deleting
    _found: Sequence[Observed]  # the orphans, and the strays to delete
    declared: Collection[Identity] = ()

    def __post_init__(self) -> None:
        members = self.client.members.of(self.subject.ref).values()
        self._members = len(self.subject.in_scope(members)) if self._found else 0
        self.dependents = Dependents(self.subject, self.client, self.peers)
        self._forget(also_slow=True)  # the pass's own applies may have given someone a right

    @property
    def listed_at(self) -> float:
        """Nothing that is known of other Estates is older."""
        return min(self.peers.directory.listed_at, self._kept_since)

    async def renew(self, since: float) -> None:
        """A pass can be long, so each round looks everything up again."""
        if self.listed_at >= since:
            return
        await self.peers.refresh(since)
        self._forget(also_slow=False)
        members = [live for live in self._found if live.role(self.subject.ref)]
        if strays := [live for live in self._found if not live.role(self.subject.ref)]:
            self._found = [*members, *await strays_among(self.subject, self.client, self.peers, strays)]

    def _forget(self, *, also_slow: bool) -> None:
        self._kept_since = time.monotonic()
        self._lifelines: dict[Identity, set[Identity]] = {}
        self.peers.expire(also_slow=also_slow)

    def remaining(self, done: Collection[str]) -> list[Observed]:
        """As they are now. One whose UID is in `done` remains only while it is being deleted."""
        ref, members = self.subject.ref, self.client.members.of(self.subject.ref)
        now = (members.get(then.identity) if then.role(ref) else _stray(then, done) for then in self._found)
        return [
            live
            for then, live in zip(self._found, now, strict=True)
            if live and bool(live.role(ref)) == bool(then.role(ref)) and (live.uid not in done or live.deleted_at)
        ]

    async def facts(
        self,
        found: Sequence[Observed],
        contents: Mapping[Identity, Contents],
        answer_of: Callable[[Estate], Answer],
        *,
        asking: bool,
    ) -> Facts:
        """Until a round is open, only the rights of Estates that claim an orphan are worth a request."""
        subject, peers = self.subject, self.peers
        believed, listed_at = [live for live in found if subject.believes(live.identity)], self.listed_at
        inside, estates = [live for each in contents.values() for live in each.objects], self._children(found)
        children = {other.ref.identity: access.needed_by(other, (live.identity for live in found)) for other in estates}
        places = [each.place for each in contents.values() if each.place]
        accounts = {subject.account, *(i for inputs in children.values() for i in inputs if i.kind == "ServiceAccount")}
        if unknown := accounts - self._lifelines.keys():
            self._lifelines |= await lifelines(subject, self.client, [live.identity for live in believed], unknown)
        strays = {live.identity for live in found if not live.role(subject.ref)} if asking else set()
        removed = {identity: each.objects for identity, each in contents.items()}
        deletes = {live.identity: [live, *removed.get(live.identity, ())] for live in believed}
        dependents = await self.dependents.of(deletes)
        owned = [each.live for its in dependents.values() for each in its]
        survey = await peers.survey([*believed, *inside, *owned], places, strays, answer_of, claimers_only=not asking)
        declared = await peers.declared(strays)  # after the answers, which may have brought news
        contents = {i: await self._with_news(each) for i, each in contents.items()} if asking else contents
        return Facts(
            subject,
            self.cause,
            [live for live in found if live.identity not in declared],
            members=self._members,
            existing=await peers.sharers([*believed, *owned]),
            dependents=dependents,
            unlisted={each: kinds for each in deletes if (kinds := self.dependents.unlisted(each))},
            abandoned=await self.dependents.abandoned(believed),
            peers=survey,
            contents=contents,
            listed_at=listed_at if asking else NEVER,
            lifelines=self._lifelines[subject.account],
            parents={other.ref.identity: other.parents for other in estates},
            children={child: await self._resting_on(inputs, believed) - {child} for child, inputs in children.items()},
        )

    async def _resting_on(self, inputs: Collection[Identity], orphans: Collection[Observed]) -> set[Identity]:
        """A child's inputs, the RBAC of its account, and the orphans that own one, as an ExternalSecret does."""
        granting = {each for need in inputs for each in self._lifelines.get(need, [need])}
        return granting.union(*[await self.dependents.owners_of(need, orphans) for need in granting])

    async def _with_news(self, contents: Contents) -> Contents:
        """An answer may have come since they were listed."""
        declared = await self.peers.declared({live.identity for live in contents.objects}, contents.place)
        return replace(contents, declared={*contents.declared, *declared})

    def _children(self, orphans: Sequence[Observed]) -> list[Estate]:
        named = {EstateRef(*live.identity[2:]) for live in orphans if live.identity.group_kind == order.ESTATE}
        estates = self.peers.directory.estates
        candidates = (each for ref, each in estates.items() if ref in named or marker.RELEASED_BY in each.annotations)
        undeclared = (
            each for each in candidates if each.ref.identity not in self.declared and each.ref != self.subject.ref
        )
        children = [each for each in undeclared if is_child(self.subject, each, each.ref in named)]
        self.peers.watch(each.ref for each in children)
        return children


def _stray(listed: Observed, done: Collection[str]) -> Observed:
    """No cache follows a stray, so one with a finalizer counts as being deleted until the next pass lists it."""
    return replace(listed, deleted_at=time.time()) if listed.uid in done and listed.finalizers else listed
