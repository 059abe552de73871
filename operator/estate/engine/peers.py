"""What the other Estates have to say about our orphans. This is what lets an object move without being deleted."""

import asyncio
import time
from collections.abc import Collection, Iterable, Iterator

from estate.cluster.api import account_user
from estate.controllers.estate.state import Registry, Tracked
from estate.engine.actor import Actor
from estate.model import fields
from estate.model.fields import MISSING, Path
from estate.model.identity import EstateRef, Identity
from estate.model.json import Json
from estate.model.marker import Role
from estate.model.resource import Resource
from estate.model.schema import seconds
from estate.model.spec import Spec
from estate.plan.desired import Declared
from estate.plan.scope import Bounds


class Peers:
    def __init__(self, actor: Actor, registry: Registry) -> None:
        self._actor = actor
        self._registry = registry
        self._rights: dict[tuple[str, Resource, str], bool] = {}

    async def claims(self, orphans: Collection[Identity]) -> dict[Identity, EstateRef]:
        """Those that another Estate declares, has in scope, may write and would join."""
        claims = {}
        for peer, spec in self._active():
            wanted = {i: declared for i, declared in declarations(peer, orphans) if declared.role is Role.OWNER}
            if wanted and spec.policy.shared == "Join":
                bounds = Bounds(peer.estate.ref, spec.scope)
                for identity in wanted:
                    if bounds.covers(identity) and await self._may_write(peer, spec, identity):
                        claims[identity] = peer.estate.ref
        return claims

    async def awaited(self, orphans: Collection[Identity], revision: str | None) -> dict[Identity, EstateRef]:
        """Those that an Estate which is behind with its rendering might yet declare.

        Without a revision we are being deleted, and wait only for Estates that are at work right now.
        """
        awaited = {}
        us = self._registry.tracked.get(self._actor.estate)
        ours = us.repository if us else None
        for peer, spec in self._active():
            ref, offered = peer.estate.ref, peer.offered
            unknown = offered is None or offered.spec.source != spec.source or peer.about_to_render
            behind = (offered is None or offered.name != revision) and ours and peer.repository == ours
            if revision is None:
                unknown, behind = peer.about_to_render, False
            if not (unknown or behind):
                continue
            bounds = Bounds(ref, spec.scope)
            for identity in orphans:
                concerned = identity not in awaited and (behind or bounds.covers(identity))
                if concerned and await self._has_a_say(peer, spec, identity):
                    awaited[identity] = ref
        return awaited

    async def have_looked(self, orphans: Collection[Identity], since: float) -> bool:
        """Has the Estates that poll another source, and could take one of these, ask it. False while one has not."""
        us, asked = self._registry.tracked.get(self._actor.estate), []
        for peer, spec in self._active():
            in_step = us and us.loader.running and us.repository == peer.repository  # `awaited` sees to those
            if spec.source.remote and peer.loader.running and not in_step:
                bounds = Bounds(peer.estate.ref, spec.scope)
                for identity in filter(bounds.covers, orphans):
                    if await self._has_a_say(peer, spec, identity):
                        asked.append(peer)
                        break
        self._actor.asked_about.update(dict.fromkeys((peer.estate.ref for peer in asked), True))
        confirmed = await asyncio.gather(*(peer.loader.confirms(since) for peer in asked))
        overdue = time.monotonic() - since > seconds(self._actor.spec.timeout)
        return overdue or (all(confirmed) and not any(peer.about_to_render for peer in asked))

    def objects_of(self, other: EstateRef) -> Iterable[Declared]:
        peer = self._registry.tracked.get(other)
        return peer.offered.desired.objects.values() if peer and peer.offered else ()

    async def declared(self, objects: Collection[Identity]) -> set[Identity]:
        return {
            identity
            for peer, spec in self._active()
            for identity, _ in declarations(peer, objects)
            if await self._has_a_say(peer, spec, identity)
        }

    async def wanted(self, other: EstateRef, live: Json, paths: set[Path]) -> set[Path]:
        """Those of the paths that the other Estate declares."""
        identity, peer = Identity.of(live), self._registry.tracked.get(other)
        bodies = [declared.body() for _, declared in declarations(peer, [identity])] if peer else []
        if bodies:
            return {path for path in paths if any(fields.lookup(body, path) is not MISSING for body in bodies)}
        if peer and (peer.offered or peer.estate.deleting):
            return set()
        # We have not seen its manifests, but its status names what it stood back from.
        conflicts = (peer.estate.status if peer else await self._registry.status_of(other)).conflicts
        named = {
            f for c in conflicts if (c.object.kind, c.object.name) == (identity.kind, identity.name) for f in c.fields
        }
        return {path for path in paths if fields.display(path) in named}

    def _active(self) -> Iterator[tuple[Tracked, Spec]]:
        for peer in self._registry.others(self._actor.estate):
            if isinstance(peer.estate.spec, Spec) and not peer.estate.deleting:
                yield peer, peer.estate.spec

    async def _has_a_say(self, peer: Tracked, spec: Spec, identity: Identity) -> bool:
        """A stranger who could never take the object must not be able to delay us."""
        trusted = peer.estate.ref.namespace in (self._actor.estate.namespace, self._actor.operator_namespace)
        return trusted or await self._may_write(peer, spec, identity)

    async def _may_write(self, peer: Tracked, spec: Spec, identity: Identity) -> bool:
        user, resource = (
            account_user(peer.estate.ref.namespace, spec.service_account_name),
            self._actor.resource_of(identity),
        )
        account, key = self._registry.api.acting_as(user), (user, resource, identity.namespace)
        if key not in self._rights:
            self._rights[key] = await account.may("patch", resource, identity.namespace)
        by_name = peer.offered is not None and identity in peer.offered.desired.objects
        return self._rights[key] or (
            by_name and await account.may("patch", resource, identity.namespace, identity.name)
        )


def declarations(peer: Tracked, identities: Collection[Identity]) -> Iterator[tuple[Identity, Declared]]:
    """From the revision that it enforces, and from the one that it would like to."""
    for revision in filter(None, (peer.memory.current, peer.offered)):
        objects = revision.desired.objects
        yield from ((identity, objects[identity]) for identity in objects.keys() & identities)
