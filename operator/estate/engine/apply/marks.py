"""Pruning reads only the live object, so a member that gets no apply is told here what keeps it."""

from collections.abc import Iterable

from estate.cluster.errors import ApiError
from estate.engine.client import MemberClient
from estate.model import marker
from estate.model.identity import Identity
from estate.model.json import Json
from estate.model.observed import Observed
from estate.plan import provenance
from estate.plan.desired import Declared
from estate.plan.entries import KEPT
from estate.plan.report import Note
from estate.plan.subject import Subject


async def mark_kept(subject: Subject, client: MemberClient, objects: Iterable[Identity]) -> list[Note]:
    """Returns those that the server refused. An apply that declares the mark takes it over, as any kept field."""
    refused, members = [], filter(None, map(client.members.of(subject.ref).get, objects))
    for live in subject.in_scope([each for each in members if not (each.prune_disabled or each.is_hook)]):
        refused += await _mark(client, live, marker.keeping(live.uid), KEPT.manager, f"{marker.PRUNE}=disabled")
    return refused


async def mark_output(subject: Subject, client: MemberClient, objects: Iterable[Declared]) -> list[Note]:
    """For what has become or ceased to be the output of forEach. Returns those that the server refused."""
    refused, members = [], client.members.of(subject.ref)
    for declared in objects:
        if (live := members.get(declared.identity)) and (due := provenance.outdated(subject.ref, declared, live)):
            patch = {"metadata": {"uid": live.uid, "annotations": due}}
            refused += await _mark(client, live, patch, subject.holder.manager, "with its targets")
    return refused


async def _mark(client: MemberClient, live: Observed, patch: Json, manager: str, words: str) -> list[Note]:
    identity = live.identity
    try:
        resource = client.resource_of(identity)
        client.members.record(await client.account.patch(resource, *identity[2:], patch, manager=manager))
    except ApiError as error:
        if error.code in (0, 404, 409):
            raise
        message = f"{identity}: the server answered {error.code} when it was marked {words}."
        return [Note(identity, live.api_version, "MarkFailed", f"{message} It is tried again.")]
    return []
