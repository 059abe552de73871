"""Deletes, withdraws or releases one orphan. Each write names the UID and version that it rests on."""

from collections.abc import Collection

from estate.cluster.errors import ApiError
from estate.engine import failures
from estate.engine.apply import handover
from estate.engine.apply.kept_fields import KeptFields
from estate.engine.apply.turns import turn_at
from estate.engine.client import MemberClient
from estate.engine.peers import Peers
from estate.engine.workers import Stale
from estate.model import marker
from estate.model.identity import EstateRef, Identity
from estate.model.json import Json
from estate.model.observed import Observed
from estate.model.resource import Resource
from estate.plan import entries, order, released_children
from estate.plan.leaving import Departure
from estate.plan.outcome import Action
from estate.plan.policy import may_still_leave
from estate.plan.prune_state import Refusal
from estate.plan.subject import Subject


class Leaver:
    def __init__(self, subject: Subject, client: MemberClient, peers: Peers, *, mark_kept: bool = False) -> None:
        self._subject = subject
        self._client = client
        self._peers = peers
        self._kept = {marker.PRUNE: "disabled"} if mark_kept else {}
        self._kept_fields = KeptFields(subject, client, peers)

    async def leave(self, departure: Departure) -> Action:
        """Returns what was done. Raises Stale or ApiError."""
        orphan, verb = departure.orphan.live, departure.verb
        resource = self._client.resource_of(orphan.identity)
        try:
            if verb is Action.DELETE:
                await self._delete(resource, orphan)
                return Action.DELETE
            async with turn_at(orphan.identity):
                return await self._step_back(resource, departure)
        except ApiError as error:
            if error.code != 404 and not failures.is_stale(error):
                raise
            await self._refresh(resource, orphan)
            raise Stale(f"{orphan.identity} has changed") from error

    async def _step_back(self, resource: Resource, departure: Departure) -> Action:
        then = departure.orphan.live
        live, now = await handover.read_again(self._client, resource, then)
        sharers = await self._peers.sharers([now])
        if not (now.stands_as(then) or may_still_leave(then, now, self._subject.ref, sharers)):
            raise Stale(f"{then.identity} has changed")
        if departure.verb is Action.WITHDRAW:
            live = await self._let_go(resource, live, departure)
            if await self._withdraw(resource, live):
                return Action.WITHDRAW
        await self._release(resource, live, sharers)
        return Action.RELEASE

    async def _delete(self, resource: Resource, orphan: Observed) -> None:
        place = orphan.identity.namespace, orphan.identity.name
        answer = await self._client.account.delete(resource, *place, uid=orphan.uid, version=orphan.version)
        if answer.get("kind") == "Status":
            self._client.members.forget(orphan)
        else:
            await self._refresh(resource, orphan)  # it may be waiting for a finalizer

    async def _refresh(self, resource: Resource, orphan: Observed) -> None:
        identity, members = orphan.identity, self._client.members
        live = await self._client.account.get(resource, identity.namespace, identity.name, metadata_only=True)
        if live is None or members.record(live).uid != orphan.uid:
            members.forget(orphan)

    async def _let_go(self, resource: Resource, live: Json, departure: Departure) -> Json:
        """Of the fields that must keep their value when ours go."""
        ours = self._subject.holder
        managed = entries.take_updates(handover.convertible_entries(self._client, live), ours)
        held = entries.held_fields(live).get(ours, set()) | entries.held_in(managed).get(ours, set())
        rest = await self._kept_fields.handed_over(
            live, managed, held, departure.orphan.claimed_by, departure.unanswered, keep_all=entries.PENDING in held
        )
        is_owner = Observed.of(live).role(self._subject.ref) is marker.Role.OWNER
        return await self._rewrite(
            resource, live, rest, {"annotations": self._mark(resource, live)} if is_owner else {}
        )

    async def _withdraw(self, resource: Resource, live: Json) -> bool:
        """False if what would remain is invalid. A policy's refusal also comes as 422, but may be lifted."""
        identity = Identity.of(live)
        metadata = {key: live["metadata"][key] for key in ("name", "uid", "resourceVersion")}
        nothing = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
        try:
            after = await self._client.account.apply(
                resource, identity.namespace, identity.name, nothing, manager=self._subject.holder.manager
            )
        except ApiError as error:
            if failures.is_invalid(error):
                return False
            raise
        self._client.members.record(after)
        return True

    async def _release(self, resource: Resource, live: Json, sharers: Collection[EstateRef]) -> None:
        ref, ours, now, last = self._subject.ref, self._subject.holder, Observed.of(live), not sharers
        watched = now.is_dependent  # it goes on holding its owner
        labels = [marker.label_key(ref), *[marker.MANAGED] * (last and not watched)]
        annotations = [marker.provenance_key(ref), *[marker.MADE_FOR] * last, *[marker.OBJECT] * (last and not watched)]
        marks = dict.fromkeys(annotations) | self._mark(resource, live) | self._kept
        rest = entries.released(entries.entries_of(live), ours, {e: r for e, r in now.estates.items() if e in sharers})
        rest = entries.still_watched(rest, resource.api_version) if watched else rest
        await self._rewrite(resource, live, rest, {"labels": dict.fromkeys(labels), "annotations": marks})

    def _mark(self, resource: Resource, live: Json) -> Json:
        """A child Estate goes on needing its account after it has stopped being our member."""
        if resource.group_kind != order.ESTATE:
            return {}
        return {marker.RELEASED_BY: released_children.released_by(self._subject, live)}

    async def _rewrite(self, resource: Resource, live: Json, managed: list[Json], metadata: Json) -> Json:
        """The next step must not depend on how far the watches have come."""
        also = {section: changes for section, changes in metadata.items() if changes}
        after = await handover.rewrite(self._client, self._subject.holder, resource, live, managed, also)
        self._client.members.record(after)
        if resource.group_kind == order.ESTATE:
            self._peers.directory.seen(after)
        return after


def refusal(departure: Departure, error: ApiError) -> Refusal:
    # What admission says of a Secret may quote it, and we have no manifest to tell its values by.
    may_quote = departure.identity.kind == "Secret" and " cannot " not in error.message
    said = f"the server answered {error.code}" if may_quote else error.message.rstrip(".")
    return Refusal(
        departure.verb, error.code == 403, f"{departure.identity}: cannot {departure.verb.lower()} it: {said}."
    )
