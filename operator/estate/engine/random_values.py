"""Reads the live objects that hold the values that a chart made up."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from estate.cluster.errors import UnlessForbidden
from estate.engine.client import MemberClient
from estate.model import fields
from estate.model.content import Rendering
from estate.model.identity import Identity
from estate.model.json import Json, encode
from estate.plan import made_up, order
from estate.plan.desired import Declared
from estate.plan.hooks import is_task
from estate.plan.subject import Subject


async def live_objects(subject: Subject, client: MemberClient, rendering: Rendering) -> made_up.Bodies:
    """Those that the account may read. Raises ApiError."""
    found: dict[int, Json] = {}

    async def read(entry: tuple[int, Json, object]) -> None:
        if live := await read_live(subject, client, entry[1]):
            found[entry[0]] = live

    await client.workers.each(list(made_up.varying(rendering)), read)
    return found


async def read_live(subject: Subject, client: MemberClient, body: Json, *, metadata_only: bool = False) -> Json | None:
    identity, resource = Identity.of(body), client.discovery.catalog.find(body["apiVersion"], body["kind"])
    if resource is None or not identity.name:
        return None
    namespace = identity.namespace or subject.bounds.default_namespace
    with UnlessForbidden():
        return await client.account.get(resource, namespace, identity.name, metadata_only=metadata_only)
    return None


def left_out(objects: Iterable[Declared], rendering: Rendering) -> Iterator[bytes]:
    """The payloads, with derivations in the place of those values."""
    varying = {rendering.manifests[index].json: paths for index, paths in rendering.volatile.items()}
    for declared in objects:
        if not (paths := varying.get(declared.manifest.json)):
            yield declared.payload
            continue
        body = declared.body()
        for path, derivation in paths.items():
            fields.replace(body, made_up.as_stored(path), derivation)
        yield encode(body)


def steadied(hooks: Sequence[Declared], rendering: Rendering) -> Iterator[Declared]:
    """A new process may make up other values, and must still know which hooks have run. Twins are numbered.

    What cannot run, such as a ConfigMap, is there for other hooks to name. So it is made again under a new name.
    """
    seen = Counter[bytes]()
    for hook, text in zip(hooks, left_out(hooks, rendering), strict=True):
        may_run = is_task(hook.identity) or order.is_custom(hook.identity.group)
        steady = text if may_run else text + hook.identity.name.encode()
        seen[steady] += 1
        yield hook if text == hook.payload else replace(hook, steady=b"%s%d" % (steady, seen[steady]))
