"""The health and addresses of an Estate's members. An object is read again only when its watch says it moved."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from estate.cluster.api import Selection
from estate.cluster.errors import ApiError
from estate.engine.client import MemberClient
from estate.model import marker
from estate.model.identity import Identity
from estate.model.json import Json
from estate.model.observed import Observed
from estate.model.resource import Resource
from estate.model.schema import seconds
from estate.plan.desired import Declared
from estate.plan.health import Health, State, assess
from estate.plan.masking import mask
from estate.plan.order import is_custom
from estate.plan.report import Note
from estate.plan.subject import Subject
from estate.shapes.builtin import address_of

_WORTH_A_LIST = 25


@dataclass(frozen=True, slots=True)
class _Assessment:
    version: str
    spec: tuple[str, int]  # UID and generation: a new one gets the whole timeout
    health: Health
    since: float
    address: str | None


class HealthTracker:
    def __init__(self, failed_since: float | None = None) -> None:
        """`failed_since` is from status, so that a restart does not turn Failed back into Progressing."""
        self._known: dict[Identity, _Assessment] = {}
        self._failed_since = failed_since

    def record(self, body: Json, now: float, *, changed: bool = False) -> None:
        identity, metadata = Identity.of(body), body["metadata"]
        if "status" not in body and not is_custom(identity.group):
            return
        spec, last = (metadata.get("uid", ""), metadata.get("generation", 0)), self._known.get(identity)
        if last and last.spec == spec and last.health.state is not State.CURRENT:
            now = last.since
        elif last is None and not changed:
            now = self._failed_since or now
        self._known[identity] = _Assessment(metadata["resourceVersion"], spec, assess(body), now, address_of(body))

    async def refresh(
        self, subject: Subject, client: MemberClient, members: Mapping[Identity, Observed], now: float, *, moved: bool
    ) -> None:
        """Without `moved`, only members that were never read."""
        self._known = {identity: known for identity, known in self._known.items() if identity in members}
        due: dict[tuple[Resource, str], set[str]] = defaultdict(set)
        for identity, member in members.items():
            known = self._known.get(identity)
            if known is None or (moved and known.version != member.version):
                resource = client.discovery.catalog.preferred.get(identity.group_kind)
                if resource and (known or "status" in resource.subresources or is_custom(identity.group)):
                    due[resource, identity.namespace].add(identity.name)

        async def list_all(place: tuple[Resource, str]) -> None:
            with suppress(ApiError):
                async for page in client.account.pages(place[0], Selection(place[1], marker.label_key(subject.ref))):
                    for body in page["items"]:
                        self.record(body, now)
                del due[place]

        async def get_one(item: tuple[Resource, str, str]) -> None:
            with suppress(ApiError):  # the last reading stands
                if body := await client.account.get(*item):
                    self.record(body, now)

        await client.workers.each([place for place, names in due.items() if len(names) >= _WORTH_A_LIST], list_all)
        await client.workers.each([(*place, name) for place, names in due.items() for name in names], get_one)
        self._failed_since = None

    def unhealthy(
        self, declared: Mapping[Identity, Declared], timeout: str, now: float
    ) -> tuple[list[Note], list[float]]:
        """Also the moments at which a Progressing one will count as Failed."""
        notes, deadlines, patience = [], [], seconds(timeout)
        for identity, known in self._of(declared):
            state, message = known.health.state, mask(known.health.message, declared[identity].manifest.secrets)
            if state is State.PROGRESSING and now >= known.since + patience:
                state, message = State.FAILED, f"still not healthy after {timeout}: {message}"
            elif state is State.PROGRESSING:
                deadlines.append(known.since + patience)
            if state is not State.CURRENT:
                notes.append(Note(identity, declared[identity].api_version, state.value, message.rstrip(".")))
        return notes, deadlines

    def addresses(self, declared: Mapping[Identity, Declared]) -> list[Note]:
        return [
            Note(identity, declared[identity].api_version, "", mask(known.address, declared[identity].manifest.secrets))
            for identity, known in self._of(declared)
            if known.address
        ]

    def _of(self, declared: Collection[Identity]) -> list[tuple[Identity, _Assessment]]:
        return [(identity, known) for identity, known in self._known.items() if identity in declared]
