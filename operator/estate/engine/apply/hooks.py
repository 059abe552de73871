"""Makes, reads and removes the objects of hooks. They carry our field manager, and no member's marker."""

import math
import time
from collections.abc import Collection
from functools import partial

from estate.cluster.api import Selection
from estate.cluster.errors import ApiError
from estate.engine import failures
from estate.engine.apply import hook_evidence
from estate.engine.apply.client_side import write_unforced
from estate.engine.apply.sender import Sender
from estate.engine.client import MemberClient
from estate.engine.peers import Peers
from estate.engine.prune.dependents import Dependents
from estate.engine.workers import Stale
from estate.model.identity import Identity
from estate.model.json import Json, dig
from estate.model.observed import Observed
from estate.model.problem import Reason
from estate.model.resource import PODS, Resource
from estate.model.schema import seconds
from estate.model.status import HookRun
from estate.plan import hooks, order
from estate.plan.desired import Declared
from estate.plan.hooks import Way
from estate.plan.outcome import APPLIED, Outcome, Standing, failure
from estate.plan.policy import termination, unserved
from estate.plan.rollback import Undone
from estate.plan.subject import Subject


class UnknownDependents(Exception):
    """A hook's object stays, since it may own something that could not be read."""


class HookRunner:
    """Every method raises Stale, and ApiError when the server does not answer."""

    def __init__(self, subject: Subject, client: MemberClient, peers: Peers, undone: Undone | None = None) -> None:
        """`undone` is given while a rollback is in force."""
        self._subject = subject
        self._client = client
        self._peers = peers
        self._undone = undone

    async def check(self, declared: Declared, members: Collection[Identity]) -> Outcome | None:
        """Why it could never start, as far as that is known before the rollout."""
        resource = self._client.discovery.catalog.find(declared.api_version, declared.identity.kind)
        if resource is None or order.is_custom(resource.group):  # an earlier wave may bring its schema
            return None
        body, identity = hooks.body_of(declared, "check")[0], hooks.identity_of(declared, "check")
        try:
            live = await self._client.account.get(resource, identity.namespace, identity.name)
            if live and isinstance(way := await self._way(declared, live, members, asking=False), Outcome):
                return way if way.permanent else None
            await self._client.account.create(resource, identity.namespace, body, dry_run=True)
        except ApiError as error:
            outcome = self._explain(error, declared)
            return outcome if outcome.permanent else None
        return None

    async def start(self, declared: Declared, run: str, members: Collection[Identity]) -> Json | Outcome:
        """The object of this run, which may be there already. APPLIED if a member stands in for it."""
        discovery, identity = self._client.discovery, hooks.identity_of(declared, run)
        kind = declared.api_version, identity.kind
        if (resource := discovery.catalog.find(*kind) or (await discovery.refresh()).find(*kind)) is None:
            return unserved(declared, discovery.catalog)
        self._client.watch(resource, identity.namespace, identity.name)
        try:
            live = await self._client.account.get(resource, identity.namespace, identity.name)
            if live and hooks.run_on(live) == run:
                return live
            if not live and declared.steady and (begun := await self._begun(resource, identity.namespace, run)):
                return begun
            if live and "deletionTimestamp" in live["metadata"]:
                return self._going(Observed.of(live))
            way = await self._way(declared, live, members, asking=True) if live else None
            if isinstance(way, Outcome) or way is Way.LEAVE:
                return APPLIED if way is Way.LEAVE else way
            if live and way is Way.REPLACE and (remains := await self._delete(resource, live)):
                return self._going(remains)
            return await self._send(resource, hooks.body_of(declared, run)[0], live if way is Way.UPDATE else None)
        except ApiError as error:
            if failures.is_stale(error):
                raise Stale(f"{identity} has changed") from error
            return self._explain(error, declared)

    async def read(self, record: HookRun) -> Json | None:
        """None once the object of that run has gone. Raises any ApiError."""
        identity = record.object.identity
        resource = self._client.discovery.catalog.preferred.get(identity.group_kind)
        live = await self._client.account.get(resource, identity.namespace, identity.name) if resource else None
        return live if live and hooks.run_on(live) == record.run else None

    async def is_at_work(self, record: HookRun) -> bool:
        if (live := await self.read(record)) is None:
            return False
        if (selector := hooks.pod_selector(live)) is None:
            return hooks.is_at_work(live)
        pods = await self._client.list_with_either_right(PODS, Selection(live["metadata"]["namespace"], selector))
        return hooks.is_at_work(live, pods)

    async def remove(self, record: HookRun) -> bool:
        """Unless it has become anybody's member, or is guarded. Raises any ApiError, and UnknownDependents."""
        if (live := await self.read(record)) is None:
            return False
        seen = Observed.of(live)
        if seen.estates != {self._subject.ref: None} or not hooks.may_delete(self._subject, seen):
            return False
        if not await self._goes_alone(seen):
            return False
        await self._delete(self._client.resource_of(seen.identity), live)
        return True

    async def set_ttl(self, record: HookRun) -> None:
        """Unless the Job would take along what is to stay. Raises as `remove` does."""
        if (live := await self.read(record)) and await self._goes_alone(Observed.of(live)):
            await self._patch_ttl(Observed.of(live), record.ttl)

    async def remove_ttl(self, job: Observed) -> None:
        """If the server refuses, the apply will say why."""
        try:
            await self._patch_ttl(job, None)
        except ApiError as error:
            if error.code != 404 and not failures.is_refusal(error):
                raise

    async def _patch_ttl(self, job: Observed, ttl: int | None) -> None:
        """Under our manager's name, so that it can be told from one that somebody else has set."""
        patch = {"metadata": {"uid": job.uid}, "spec": {"ttlSecondsAfterFinished": ttl}}
        resource, manager = self._client.resource_of(job.identity), self._subject.holder.manager
        await self._client.account.patch(resource, *job.identity[2:], patch, manager=manager)

    async def _begun(self, resource: Resource, namespace: str, run: str) -> Json | None:
        """An earlier process may have made up another name for this run, and crashed before status had it."""
        try:
            listed = await self._client.account.list(resource, Selection(namespace, metadata_only=True))
        except ApiError as error:
            if error.code != 403:
                raise
            return None
        if (name := next((each["metadata"]["name"] for each in listed if hooks.run_on(each) == run), None)) is None:
            return None
        self._client.watch(resource, namespace, name)
        return await self._client.account.get(resource, namespace, name)

    async def _way(
        self, declared: Declared, live: Json, members: Collection[Identity], *, asking: bool
    ) -> Way | Outcome:
        others = await self._peers.sharers([seen := Observed.of(live)])
        estates = self._peers.directory.estates
        if busy := next((ref for ref in others if ref in estates and estates[ref].status.rollout), None):
            message = f"{declared} is in use by the rollout of the Estate {busy}. It is tried again."
            return failure(Reason.ALREADY_EXISTS, message)
        choose = partial(hooks.way, self._subject, declared, live, others, declared.identity in members)
        if (way := choose()) is not Way.REPLACE:
            return way
        must_ask = asking and seen.role(self._subject.ref)
        if must_ask and (wanted := await hook_evidence.objection(self._subject, self._peers, declared, seen)):
            return wanted
        owned, unknown = await self._owned(seen)
        if (way := choose(owned)) is not Way.REPLACE:
            return way
        if not _may_go(Identity.of(live), unknown):
            return Way.UPDATE
        return hooks.unapproved(self._subject, declared, seen, self._undone) or way

    async def _goes_alone(self, live: Observed) -> bool:
        owned, unknown = await self._owned(live)
        if not owned and not _may_go(live.identity, unknown):
            raise UnknownDependents(hooks.doubt_about(live.identity, unknown))
        return not owned

    async def _owned(self, live: Observed) -> tuple[list[Identity], list[str]]:
        """Also the owners and kinds that could not be read."""
        finder = Dependents(self._subject, self._client, self._peers)
        *_, dependents = [each async for each in finder.until_prompt(live)]
        return [each.live.identity for each in dependents if not each.unread], finder.unknown(live.identity, dependents)

    async def _send(self, resource: Resource, body: Json, live: Json | None) -> Json:
        sender = Sender(self._client.account, resource, Identity.of(body), self._subject.holder.manager)
        if not live:
            return await sender.create(body)
        if Observed.of(live).role(self._subject.ref):
            body = hooks.still_a_member(body, self._subject.ref)
        try:
            return await sender.apply(body, {"resourceVersion": live["metadata"]["resourceVersion"]})
        except ApiError as error:
            if not failures.only_repeats_keys(error):
                raise
            return await write_unforced(self._client, resource, self._subject.holder, live, body, error)

    async def _delete(self, resource: Resource, live: Json) -> Observed | None:
        """Returns it if it has not gone yet. A Job stays until its pods have, so that two runs never overlap."""
        seen, account = Observed.of(live), self._client.account
        place, active = seen.identity[2:], bool(dig(live, "status", "active"))
        await account.delete(resource, *place, uid=seen.uid, version=seen.version, foreground=active)
        if remains := await account.get(resource, *place, metadata_only=True):
            return Observed.of(remains)
        self._client.members.forget(seen)
        return None

    def _going(self, live: Observed) -> Outcome:
        reason, message = termination(live)
        late = time.time() > (live.deleted_at or math.inf) + seconds(self._subject.spec.timeout)
        blame = Reason.HOOK_FAILED if late else Reason.ROLLING_OUT
        return Outcome(Standing.WAITING, reason, f"its last run has yet to go: {message}", blame, permanent=late)

    def _explain(self, error: ApiError, declared: Declared) -> Outcome:
        if error.code == 0:
            raise error
        return failures.explain(error, declared)


def _may_go(identity: Identity, unknown: Collection[str]) -> bool:
    """Raises ApiError where keeping the object would skip its next run."""
    doubt = hooks.doubt_about(identity, unknown)
    if doubt and hooks.runs_only_if_new(identity):
        raise ApiError(503, doubt)
    return doubt is None
