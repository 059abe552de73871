"""Pruning reads only the live object, so a member that gets no apply is told here that it must be kept."""

from collections.abc import Iterable

from estate.cluster.errors import ApiError
from estate.engine.client import MemberClient
from estate.model import marker
from estate.model.identity import Identity
from estate.plan.entries import KEPT
from estate.plan.report import Note
from estate.plan.subject import Subject


async def mark_kept(subject: Subject, client: MemberClient, objects: Iterable[Identity]) -> list[Note]:
    """Returns those that the server refused. An apply that declares the mark takes it over, as any kept field."""
    refused, members = [], filter(None, map(client.members.of(subject.ref).get, objects))
    for live in subject.in_scope([each for each in members if not (each.prune_disabled or each.is_hook)]):
        identity, patch = live.identity, marker.keeping(live.uid)
        try:
            resource = client.resource_of(identity)
            client.members.record(await client.account.patch(resource, *identity[2:], patch, manager=KEPT.manager))
        except ApiError as error:
            if error.code in (0, 404, 409):
                raise
            message = f"{identity}: the server answered {error.code} when it was marked {marker.PRUNE}=disabled."
            refused.append(Note(identity, live.api_version, "MarkFailed", f"{message} It is tried again."))
    return refused
