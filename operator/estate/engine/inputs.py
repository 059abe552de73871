"""Reads the ConfigMaps, Secrets and artifacts that a spec names, as the Estate's account, and listens to each."""

import base64
from collections.abc import Callable, Collection, Mapping

from estate.cluster.api import Api
from estate.cluster.discovery import Discovery
from estate.cluster.errors import ApiError
from estate.cluster.triggers import Interest
from estate.model.identity import Identity
from estate.model.json import Json
from estate.model.problem import Missing, Problem, Reason
from estate.model.resource import CONFIG_MAPS, SECRETS, Resource


class AccountInputs:
    def __init__(
        self, account: Api, namespace: str, discovery: Discovery, listen: Callable[[Interest], None] = lambda _: None
    ) -> None:
        """What is read is kept, so make a new one when a trigger fires."""
        self._account = account
        self._namespace = namespace
        self._discovery = discovery
        self._listen = listen
        self._kept: dict[Interest, Json] = {}
        self.interests: set[Interest] = set()

    async def config_map(self, name: str) -> Mapping[str, bytes]:
        body = await self._read(CONFIG_MAPS, name)
        return {key: text.encode() for key, text in (body.get("data") or {}).items()} | _decoded(body, "binaryData")

    async def secret(self, name: str) -> Mapping[str, bytes]:
        return _decoded(await self._read(SECRETS, name), "data")

    async def object(self, api_version: str, kind: str, name: str) -> Json:
        resource = self._discovery.catalog.find(api_version, kind)
        if resource is None:
            message = f"The cluster does not serve {kind} in {api_version}. Install its CRD, or correct spec.source."
            raise Problem(Reason.SOURCE_UNAVAILABLE, message)
        return await self._read(resource, name)

    def bodies(self, objects: Collection[Identity]) -> dict[Identity, Json]:
        """Of those that were read, and exist."""
        kept = ((Identity(*at.resource.group_kind, at.namespace, at.name), body) for at, body in self._kept.items())
        return {identity: body for identity, body in kept if identity in objects}

    async def _read(self, resource: Resource, name: str) -> Json:
        interest = Interest(resource, self._namespace if resource.namespaced else "", name)
        if interest in self._kept:
            return self._kept[interest]
        self.interests.add(interest)
        self._listen(interest)
        what = f"{resource.kind} {self._namespace}/{name}"
        try:
            body = await self._account.get(resource, self._namespace, name)
        except ApiError as error:
            if error.code == 403:
                raise Problem(Reason.FORBIDDEN, f"Cannot read {what}: {error}. Grant that to the account.") from error
            raise Problem(Reason.SOURCE_UNAVAILABLE, f"Cannot read {what}: {error}.") from error
        if body is None:
            raise Missing(Reason.SOURCE_UNAVAILABLE, f"{what} does not exist. Create it, or correct the spec.")
        self._kept[interest] = body
        return body


def _decoded(body: Json, field: str) -> dict[str, bytes]:
    return {key: base64.b64decode(value or "") for key, value in (body.get(field) or {}).items()}
