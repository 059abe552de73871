"""Keeps the values that a chart made up, such as passwords, for as long as its inputs stay the same."""

import base64
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

from estate.cluster.errors import ApiError
from estate.engine.client import MemberClient
from estate.model import fields
from estate.model.content import Rendering
from estate.model.identity import Identity
from estate.model.json import Json, encode
from estate.model.status import Status
from estate.plan.desired import Declared
from estate.plan.subject import Subject

Recall = Callable[[Rendering], Awaitable[Rendering | None]]


async def kept(
    subject: Subject,
    client: MemberClient,
    rendering: Rendering,
    status: Status,
    earlier: Iterable[Rendering] = (),
    recall: Recall | None = None,
) -> Rendering:
    """An earlier rendering of the same inputs has them, or a snapshot. Without either, the members do."""
    if not rendering.volatile:
        return rendering
    if same := next((each for each in earlier if each.key == rendering.key), None):
        return same
    if recall and (stored := await recall(rendering)):
        return stored
    return await _read_back(subject, client, rendering) if rendering.key == status.render_digest else rendering


def left_out(declared: Declared, rendering: Rendering) -> bytes:
    """The payload without those values."""
    if not (paths := rendering.volatile.get((declared.identity.kind, declared.identity.name))):
        return declared.payload
    body = declared.body()
    for path in paths:
        fields.replace(body, _as_stored(path), None)
    return encode(body)


async def _read_back(subject: Subject, client: MemberClient, rendering: Rendering) -> Rendering:
    manifests, members = list(rendering.manifests), client.members.of(subject.ref)

    async def recover(index: int) -> None:
        body = manifests[index].body()
        identity = Identity.of(body)
        places = (identity._replace(namespace=n) for n in (identity.namespace or subject.bounds.default_namespace, ""))
        paths = rendering.volatile.get((identity.kind, identity.name))
        if paths and (member := next((place for place in places if place in members), None)):
            live = await _read(client, body["apiVersion"], member)
            for path in paths:
                if (value := fields.lookup(live, _as_stored(path))) is not fields.MISSING:
                    text = base64.b64decode(value).decode(errors="replace") if path != _as_stored(path) else value
                    fields.replace(body, path, text)
            manifests[index] = replace(manifests[index], json=encode(body))

    await client.workers.each(range(len(manifests)), recover)
    return replace(rendering, manifests=tuple(manifests))


async def _read(client: MemberClient, api_version: str, member: Identity) -> Json | None:
    resource = client.discovery.catalog.find(api_version, member.kind)
    try:
        return await client.account.get(resource, member.namespace, member.name) if resource else None
    except ApiError as error:
        if error.code != 403:
            raise
        return None


def _as_stored(path: fields.Path) -> fields.Path:
    return ("f:data", *path[1:]) if path[0] == "f:stringData" else path
