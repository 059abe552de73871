"""A rendered source, made ready to plan with."""

import asyncio
import hashlib
from dataclasses import dataclass, replace
from functools import partial

from estate.engine import random_values, targets
from estate.engine.client import MemberClient
from estate.model.content import Rendering
from estate.model.identity import Identity
from estate.model.json import digest
from estate.model.marker import Role
from estate.model.problem import Problem
from estate.model.spec import Spec
from estate.model.status import Status
from estate.plan.desired import Desired, check_scope, prepare
from estate.plan.for_each import Expansion
from estate.plan.subject import Subject

_WORTH_A_THREAD = 100


@dataclass(frozen=True, slots=True)
class Revision:
    name: str
    spec: Spec
    rendering: Rendering
    expansion: Expansion
    desired: Desired
    basis: str  # a digest of the source, and of the parts of the spec that decide what is written
    key: str  # the same, and the objects' content
    objection: Problem | None  # it declares something out of scope
    owns: frozenset[Identity]  # what it declares as an owner


async def revise(
    subject: Subject,
    client: MemberClient,
    ducks: targets.DuckKinds,
    name: str,
    rendering: Rendering,
    last: Revision | None,
    status: Status,
) -> Revision:
    """Raises Problem."""
    spec, catalog = subject.spec, client.discovery.catalog
    members = subject.in_scope(client.members.of(subject.ref).values()) if spec.for_each else []
    expansion = await targets.expand(
        client.account, subject.ref, spec, ducks, catalog, rendering.manifests, members, client.watch
    )
    if (
        last
        and (last.spec is spec and last.rendering is rendering)
        and (not spec.for_each or last.expansion.manifests == expansion.manifests)
        and last.desired.fits(catalog, subject.bounds)
    ):
        return replace(last, name=name, expansion=expansion)
    desired = await _prepared(subject, client, expansion, last.desired if last else None)
    if rendering.volatile and rendering.key == status.render_digest and not (last and last.rendering is rendering):
        desired = await random_values.as_applied(subject, client, desired, rendering)
    deciding = spec.model_dump(include={"scope", "conflicts", "depends_on"})
    basis = digest([rendering.key, deciding, spec.policy.drift, spec.policy.existing, spec.policy.shared])
    content = hashlib.sha256(b"".join(sorted(declared.payload for declared in desired.objects.values())))
    key = digest([basis, content.hexdigest()])
    owns = frozenset(identity for identity, declared in desired.objects.items() if declared.role is Role.OWNER)
    return Revision(name, spec, rendering, expansion, desired, basis, key, check_scope(desired, subject.bounds), owns)


async def _prepared(subject: Subject, client: MemberClient, expansion: Expansion, last: Desired | None) -> Desired:
    catalog = client.discovery.catalog
    work = partial(prepare, expansion.manifests, subject.ref, subject.bounds, catalog, last)
    desired = await asyncio.to_thread(work) if len(expansion.manifests) > _WORTH_A_THREAD else work()
    kinds = {(d.api_version, i.kind) for i, d in desired.objects.items() if i.group_kind not in desired.definitions}
    if kinds <= catalog.versions.keys() or await client.discovery.refresh() is catalog:
        return desired
    return await _prepared(subject, client, expansion, desired)  # a CRD was installed a moment ago
