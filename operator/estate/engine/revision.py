"""A rendered source, made ready to plan with."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from estate.engine import random_values, targets
from estate.engine.client import MemberClient
from estate.engine.workers import computed
from estate.model.content import Rendering
from estate.model.identity import Identity
from estate.model.json import Json, digest
from estate.model.marker import Role
from estate.model.problem import Problem
from estate.model.spec import Spec
from estate.plan.children import ChildEstate, children_of
from estate.plan.desired import Desired, check_scope, prepare
from estate.plan.for_each import Expansion
from estate.plan.subject import Subject

_WORTH_A_THREAD = 100


class Digests(NamedTuple):
    """As a history entry has them. forEach's targets move neither."""

    inputs: str
    content: str  # what it declares, made-up values aside


@dataclass(frozen=True, slots=True)
class Revision:
    name: str
    spec: Spec
    rendering: Rendering
    expansion: Expansion
    desired: Desired
    basis: str  # a digest of the source, and of the parts of the spec that decide what is written
    key: str  # the same, and the objects' content
    digests: Digests
    objection: Problem | None  # it declares something out of scope
    owns: frozenset[Identity]  # what it declares as an owner
    hooks_digest: str | None
    children: Sequence[ChildEstate]


async def revise(
    subject: Subject,
    client: MemberClient,
    ducks: targets.DuckKinds,
    name: str,
    rendering: Rendering,
    last: Revision | None,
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
    basis, for_each = _basis(rendering.key, spec), _for_each(spec)
    key = digest([basis, content := _hash(each.payload for each in (*desired.objects.values(), *desired.hooks))])
    if for_each or rendering.volatile:
        own = await _prepared(subject, client, Expansion(rendering.manifests), desired) if for_each else desired
        content = _hash(random_values.left_out((*own.objects.values(), *own.hooks), rendering))
    source = rendering.chart.files_digest if rendering.chart else rendering.key  # the cluster's APIs are no input
    digests = Digests(input_digest(source, spec), digest([content, for_each]))
    if rendering.volatile:
        desired = replace(desired, hooks=list(random_values.steadied(desired.hooks, rendering)))
    owns = frozenset(identity for identity, declared in desired.objects.items() if declared.role is Role.OWNER)
    objection = check_scope(desired, subject.bounds, spec)
    hooks = _hash(random_values.left_out(desired.hooks, rendering)) if desired.hooks else None
    hooks, children = hooks and f"sha256:{hooks}", children_of(desired)
    return Revision(name, spec, rendering, expansion, desired, basis, key, digests, objection, owns, hooks, children)


def input_digest(source: str, spec: Spec) -> str:
    return digest([_basis(source, spec), _for_each(spec)])


def _basis(source: str, spec: Spec) -> str:
    deciding = spec.model_dump(include={"scope", "conflicts", "depends_on"})
    return digest([source, deciding, spec.policy.drift, spec.policy.existing, spec.policy.shared])


def _for_each(spec: Spec) -> list[Json]:
    return [entry.model_dump(exclude_defaults=True) for entry in spec.for_each]


def _hash(payloads: Iterable[bytes]) -> str:
    hashed = hashlib.sha256()
    for payload in sorted(payloads):
        hashed.update(payload)
    return hashed.hexdigest()


async def _prepared(subject: Subject, client: MemberClient, expansion: Expansion, last: Desired | None) -> Desired:
    catalog = client.discovery.catalog
    work = partial(prepare, expansion.manifests, subject.ref, subject.bounds, catalog, last)
    desired = await computed(work, heavy=len(expansion.manifests) > _WORTH_A_THREAD)
    kinds = {(d.api_version, i.kind) for i, d in desired.objects.items() if i.group_kind not in desired.definitions}
    if kinds <= catalog.versions.keys() or await client.discovery.refresh() is catalog:
        return desired
    return await _prepared(subject, client, expansion, desired)  # a CRD was installed a moment ago
