"""Finds an Estate's members by their marker."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pydantic import Field, SkipValidation

from estate.cluster.api import Api, Selection
from estate.cluster.discovery import Discovery
from estate.cluster.errors import ApiError
from estate.model import marker
from estate.model.estate import Estate
from estate.model.identity import EstateRef, Identity
from estate.model.json import Json
from estate.model.observed import Observed
from estate.model.resource import Resource
from estate.model.schema import Model
from estate.model.source import Source
from estate.model.spec import Scope, Spec
from estate.model.status import ObjectRef
from estate.plan.health import State, assess
from estate.plan.health_settings import awaited, is_ignored, rule_for, rules_of
from estate.plan.pods import Workload, workload_of
from estate.plan.scope import Bounds, is_glob
from estate.plan.volume_claims import pending_claim
from estate.views.estates import look_up
from estate.views.objects import may_give_secrets
from estate.views.pods import Pod, pods_of

_MOST_WORKLOADS = 20


class Member(Model):
    object: ObjectRef
    role: str
    health: State
    sharers: list[str]
    contested: bool
    held: str | None
    message: str = Field("", exclude=True)  # why it is not Current, in the operator's masked words
    writers: SkipValidation[tuple[EstateRef, ...]] = Field((), exclude=True)  # its Estates, existing or not
    wave: int | None = Field(None, exclude=True)
    workload: SkipValidation[Workload | None] = Field(None, exclude=True)


@dataclass(frozen=True)
class MemberList:
    members: list[Member]
    unlisted: list[str]  # kinds that the user could not list, if members seem to be missing
    pods: Mapping[Identity, Sequence[Pod]] = field(default_factory=dict)
    wary: bool = False  # the pods give only their reasons


async def members_of(api: Api, discovery: Discovery, estate: Estate, earlier: MemberList | None = None) -> MemberList:
    """With an `earlier` list, only its kinds are listed."""
    catalog = discovery.catalog if earlier else await discovery.refresh()
    kinds = {each.object.identity.group_kind for each in earlier.members} if earlier else catalog.preferred.keys()
    bodies, unlisted = await _labelled(api, (each for kind, each in catalog.preferred.items() if kind in kinds), estate)
    unlisted.update(earlier.unlisted if earlier else ())
    seen = [(observed, body) for body in bodies if (observed := Observed.of(body)).role(estate.ref)]
    existing = await look_up(api, (ref for observed, _ in seen for ref in observed.estates))
    status = estate.status
    held = {each.object.identity: each.reason for each in status.held if each.object}
    contested = {each.object.identity for each in status.conflicts}
    health = _health(estate, discovery)
    messages = {each.object.identity: each.message for each in status.unhealthy if each.object}
    members = [
        Member(
            object=ObjectRef.of(observed.identity, observed.api_version),
            role=str(observed.role(estate.ref)),
            health=health(body),
            sharers=[str(ref) for ref in sorted(observed.estates) if ref in existing and ref != estate.ref],
            contested=observed.identity in contested,
            held=held.get(observed.identity),
            message=messages.get(observed.identity, ""),
            writers=tuple(observed.estates),
            wave=observed.wave,
            workload=workload_of(body),
        )
        for observed, body in sorted(seen, key=lambda pair: (pair[0].identity.namespace, *pair[0].identity[1:]))
    ]
    # Few users may list every kind, so that is reported only when status counts more members.
    incomplete = not status.summary or len(members) < status.summary.applied + status.summary.held
    return MemberList(members, sorted(unlisted) if incomplete else [])


async def with_pods(api: Api, found: MemberList) -> MemberList:
    """Of the first workloads that are not Current."""
    members = [each for each in found.members if each.workload and each.health is not State.CURRENT][:_MOST_WORKLOADS]
    if not (unwell := [each.workload for each in members if each.workload]):
        return found
    wary = await may_give_secrets(api, {ref for each in members for ref in each.writers})
    pods = await asyncio.gather(*(pods_of(api, each, wary=wary) for each in unwell))
    return replace(found, pods={each.identity: its for each, its in zip(unwell, pods, strict=True)}, wary=wary)


def _health(estate: Estate, discovery: Discovery) -> Callable[[Json], State]:
    """Only the operator keeps time, runs rules and looks at a claim's class, so its word comes first."""
    status, spec = estate.status, estate.spec if isinstance(estate.spec, Spec) else Spec(source=Source())
    reported = {each.object.identity: State(each.reason) for each in status.unhealthy if each.object}
    complete = status.summary is not None and status.summary.unhealthy == len(reported)
    rules = rules_of(spec.health)
    named = awaited(spec.health, Bounds(estate.ref, spec.scope).default_namespace, discovery.catalog)

    def health(body: Json) -> State:
        identity = Identity.of(body)
        counts = (not named or identity in named) and not is_ignored(spec.health, identity, estate.ref.identity)
        if counts and (rule_for(rules, identity) or pending_claim(body)):
            return reported.get(identity, State.CURRENT if complete else assess(body).state)
        return State.FAILED if reported.get(identity) is State.FAILED else assess(body).state

    return health


async def _labelled(api: Api, served: Iterable[Resource], estate: Estate) -> tuple[list[Json], set[str]]:
    bounds = Bounds(estate.ref, estate.spec.scope if isinstance(estate.spec, Spec) else Scope())
    places = {estate.ref.namespace, *(name for name in bounds.namespaces if not is_glob(name))}
    bodies: list[Json] = []
    unlisted: set[str] = set()

    async def collect(resource: Resource, namespace: str = "") -> None:
        selection = Selection(namespace, marker.label_key(estate.ref), metadata_only=resource.kind == "Secret")
        try:
            bodies.extend(await api.list(resource, selection))
        except ApiError as error:
            if error.code == 0:
                raise
            narrow = error.code == 403 and resource.namespaced and not namespace
            if bounds.covers_kind(resource) and (bounds.has_globs or not narrow):
                unlisted.add(resource.kind)
            for place in places if narrow else ():
                await collect(resource, place)

    await asyncio.gather(*(collect(resource) for resource in served if {"list", "patch"} <= resource.verbs))
    return bodies, unlisted
