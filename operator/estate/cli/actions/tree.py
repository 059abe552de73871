"""`estate tree`: finds an Estate's members by their marker, with the user's rights."""

import asyncio
from collections.abc import Iterable
from itertools import groupby

from estate.cli.output import status as overview
from estate.cli.output.terminal import Cell, Styled, line, note, progress, structured, table
from estate.cli.session import Session
from estate.cluster.api import Selection
from estate.cluster.errors import ApiError
from estate.model import marker
from estate.model.estate import Estate
from estate.model.identity import EstateRef, Identity, group_of
from estate.model.json import Json
from estate.model.observed import Observed
from estate.model.resource import ESTATES, Resource
from estate.model.schema import Model
from estate.model.spec import Scope, Spec
from estate.model.status import ObjectRef
from estate.model.wording import listing
from estate.plan.health import State, assess
from estate.plan.scope import Bounds

_COLOURS = {State.CURRENT: "green", State.PROGRESSING: "yellow", State.FAILED: "red"}


class Member(Model):
    object: ObjectRef
    role: str
    health: State
    sharers: list[str]
    contested: bool
    held: str | None


def identity_of(ref: ObjectRef) -> Identity:
    return Identity(group_of(ref.api_version), ref.kind, ref.namespace or "", ref.name)


async def look_up(session: Session, refs: Iterable[EstateRef]) -> dict[EstateRef, Estate | None]:
    """Those that are gone are left out. None stands for one that the user may not read."""
    found: dict[EstateRef, Estate | None] = {}
    for ref in sorted(set(refs)):
        try:
            if body := await session.api.get(ESTATES, *ref):
                found[ref] = Estate.of(body)
        except ApiError as error:
            if error.code != 403:
                raise
            found[ref] = None
    return found


async def tree(session: Session, name: str, output: str | None) -> None:
    estate = await session.estate(name)
    with progress("Looking for members"):
        bodies, unlisted = await _labelled(session, estate)
        seen = [(observed, body) for body in bodies if (observed := Observed.of(body)).role(estate.ref)]
        existing = await look_up(session, (ref for observed, _ in seen for ref in observed.estates))
    status = estate.status
    held = {identity_of(each.object): each.reason for each in status.held if each.object}
    contested = {identity_of(each.object) for each in status.conflicts}
    overdue = {identity_of(each.object) for each in status.unhealthy if each.object and each.reason == State.FAILED}
    members = [
        Member(
            object=ObjectRef.model_validate(observed.reference()),
            role=str(observed.role(estate.ref)),
            health=State.FAILED if observed.identity in overdue else assess(body).state,
            sharers=[str(ref) for ref in sorted(observed.estates) if ref in existing and ref != estate.ref],
            contested=observed.identity in contested,
            held=held.get(observed.identity),
        )
        for observed, body in sorted(seen, key=lambda pair: (pair[0].identity.namespace, *pair[0].identity[1:]))
    ]
    if output:
        structured([each.model_dump(by_alias=True, exclude_none=True) for each in members], output)
    else:
        line(Styled(f"Estate {estate.ref}: ", "bold"), overview.state(estate))
        table(_rows(members) or [["└─ no members"]])
    # Few users may list every kind, so that is worth a word only when something seems to be missing.
    if unlisted and (not status.summary or len(members) < status.summary.applied + status.summary.held):
        note(f"members may be missing, because you could not list {listing(sorted(unlisted), 5)}.")


async def _labelled(session: Session, estate: Estate) -> tuple[list[Json], set[str]]:
    bounds = Bounds(estate.ref, estate.spec.scope if isinstance(estate.spec, Spec) else Scope())
    places = {estate.ref.namespace, *(name for name in bounds.namespaces if "*" not in name and "?" not in name)}
    bodies: list[Json] = []
    unlisted: set[str] = set()

    async def look(resource: Resource, namespace: str = "") -> None:
        selection = Selection(namespace, marker.label_key(estate.ref), metadata_only=resource.kind == "Secret")
        try:
            bodies.extend(await session.api.list(resource, selection))
        except ApiError as error:
            if error.code == 0:
                raise
            narrow = error.code == 403 and resource.namespaced and not namespace
            if bounds.covers_kind(resource) and (bounds.has_globs or not narrow):
                unlisted.add(resource.kind)
            for place in places if narrow else ():
                await look(resource, place)

    served = (await session.discovery.refresh()).preferred.values()
    await asyncio.gather(*(look(resource) for resource in served if {"list", "patch"} <= resource.verbs))
    return bodies, unlisted


def _rows(members: list[Member]) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    places = [(place, list(group)) for place, group in groupby(members, lambda each: each.object.namespace)]
    for place, group in places:
        last = place == places[-1][0]
        rows.append([f"{'└─' if last else '├─'} {f'namespace {place}' if place else 'cluster-wide'}", "", "", ""])
        for each in group:
            remarks = [
                *(["contested"] if each.contested else []),
                *([f"held: {each.held}"] if each.held else []),
                *([f"shared with {', '.join(each.sharers)}"] if each.sharers else []),
            ]
            branch = f"{'  ' if last else '│ '} {'└─' if each is group[-1] else '├─'}"
            rows.append(
                [
                    f"{branch} {each.object.kind}/{each.object.name}",
                    each.role,
                    Styled(each.health, _COLOURS[each.health]),
                    Styled("; ".join(remarks), "yellow" if each.contested or each.held else None),
                ]
            )
    return rows
