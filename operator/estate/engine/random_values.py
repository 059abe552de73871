"""Keeps what a chart made up, such as a password, across a restart: the live objects are the record of it."""

from dataclasses import replace

from estate.cluster.errors import ApiError
from estate.engine.client import MemberClient
from estate.model import fields
from estate.model.content import Rendering
from estate.model.identity import Identity
from estate.model.json import encode
from estate.plan.desired import Desired
from estate.plan.subject import Subject


async def as_applied(subject: Subject, client: MemberClient, desired: Desired, rendering: Rendering) -> Desired:
    """For a rendering of the very inputs that were applied before."""
    objects = dict(desired.objects)

    async def recover(identity: Identity) -> None:
        declared = objects[identity]
        resource = client.discovery.catalog.find(declared.api_version, identity.kind)
        try:
            live = await client.account.get(resource, identity.namespace, identity.name) if resource else None
        except ApiError as error:
            if error.code != 403:
                raise
            return
        body = declared.body()
        for path in rendering.volatile[identity.kind, identity.name]:
            path = ("f:data", *path[1:]) if path[0] == "f:stringData" else path
            if (value := fields.lookup(live, path)) is not fields.MISSING:
                fields.replace(body, path, value)
        objects[identity] = replace(declared, payload=encode(body))

    members = client.members.of(subject.ref)
    await client.workers.each([i for i in objects if (i.kind, i.name) in rendering.volatile and i in members], recover)
    return replace(desired, objects=objects)
