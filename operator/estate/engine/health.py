"""The health and addresses of an Estate's members. An object is read again only when its watch says it moved."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

from estate.cluster.api import Selection
from estate.cluster.errors import ApiError
from estate.engine.cel import CelUnavailable
from estate.engine.client import MemberClient
from estate.engine.health_rules import RuleSet
from estate.engine.related import Related
from estate.model import marker
from estate.model.health import HealthSettings
from estate.model.identity import EstateRef, Identity, Kind
from estate.model.json import Json
from estate.model.observed import Observed
from estate.model.resource import Resource
from estate.model.schema import seconds
from estate.plan.desired import Declared
from estate.plan.health import SUSPENDED, Health, State, assess
from estate.plan.health_settings import Rule, awaited, is_ignored
from estate.plan.hooks import JOB
from estate.plan.masking import mask
from estate.plan.order import is_custom
from estate.plan.pods import Workload, workload_of
from estate.plan.report import Note
from estate.plan.subject import Subject
from estate.plan.volume_claims import PendingClaim, pending_claim
from estate.shapes.builtin import address_of

_WORTH_A_LIST = 25
_MOST_EXPLAINED = 10  # workloads whose pods are read
_RETRY_SECONDS = 5.0
_UNJUDGED = Health(State.PROGRESSING, "it has yet to be read for spec.health.rules")


@dataclass(frozen=True, slots=True)
class _Assessment:
    version: str
    spec: tuple[str, int]  # UID and generation: a new one gets the whole timeout
    own: Health  # by the object alone
    health: Health
    since: float
    address: str | None = None
    rule: Rule | None = None  # that gave `own`
    about: Workload | PendingClaim | None = None  # where more can be learnt


class HealthTracker:
    def __init__(self, rules: RuleSet, related: Related, failed_since: float | None = None) -> None:
        """`failed_since` is from status, so that a restart does not turn Failed back into Progressing."""
        self.rules = rules
        self.related = related
        self._settings = HealthSettings()
        self._is_ignored = partial(is_ignored, self._settings)
        self._known: dict[Identity, _Assessment] = {}
        self._outsiders: dict[Identity, _Assessment] = {}  # awaited, and no members
        self._failed_since = failed_since

    def forget(self) -> None:
        self._known, self._outsiders, self._failed_since = {}, {}, None
        self.related.close()

    def record(self, body: Json, now: float, *, changed: bool = False) -> None:
        """For the answer to a write. A rule cannot run here, so `refresh` reads such an object again."""
        identity, last = Identity.of(body), self._known.get(Identity.of(body))
        if last and last.version == body["metadata"]["resourceVersion"]:
            return
        if (rule := self.rules.of(identity)) or "status" in body or is_custom(identity.group):
            own = _UNJUDGED if rule else assess(body)
            self._known[identity] = _assessed(body, own, None, last, now if last or changed else self._began(now))

    async def refresh(
        self, subject: Subject, client: MemberClient, members: Mapping[Identity, Observed], now: float, *, moved: bool
    ) -> None:
        """Without `moved`, only members that were never judged. What is known of other members is kept."""
        self._follow(subject)
        every = client.members.of(subject.ref)
        for identity in set(self._known).difference(every):
            del self._known[identity]
        await self.read(client, subject.ref, members, now, moved=moved)
        await self._refine(subject, client, self._known, members, now)
        self._failed_since = self._failed_since if self._settings.objects else None

    def is_behind(self, members: Mapping[Identity, Observed]) -> bool:
        """Whether one has changed since it was judged."""
        return any((live := members.get(i)) and live.version != known.version for i, known in self._known.items())

    def readings(self, among: Collection[Identity]) -> dict[Identity, object] | None:
        """All that status could say of them. None unless each is Current."""
        found = {identity: known for identity in among if (known := self._known.get(identity))}
        if any(known.health.state is not State.CURRENT for known in found.values()):
            return None
        return {identity: (known.health, known.address) for identity, known in found.items()}

    async def read(
        self,
        client: MemberClient,
        estate: EstateRef,
        members: Mapping[Identity, Observed],
        now: float,
        *,
        moved: bool = True,
    ) -> None:
        """Each object by itself, without its pods."""
        due: dict[tuple[Resource, str], set[str]] = defaultdict(set)
        kinds = client.discovery.catalog.preferred
        judged = cache(partial(self._is_judged, kinds))
        for identity, member in members.items():
            if not judged(identity.group, identity.kind) and identity not in self._known:
                continue
            known, rule = self._known.get(identity), self.rules.of(identity)
            if (
                known is None
                or known.rule != rule
                or known.own is _UNJUDGED
                or (moved and known.version != member.version)
            ):
                if resource := kinds.get(identity.group_kind):
                    due[resource, identity.namespace].add(identity.name)
                # If the read fails, what was found without this rule must not stand.
                if rule and (known is None or known.rule != rule):
                    known = known or _Assessment("", ("", 0), _UNJUDGED, _UNJUDGED, self._began(now))
                    self._known[identity] = replace(_with(known, _UNJUDGED, now), own=_UNJUDGED, about=None)

        async def list_all(place: tuple[Resource, str]) -> None:
            with suppress(ApiError, CelUnavailable):
                async for page in client.account.pages(place[0], Selection(place[1], marker.label_key(estate))):
                    await self._take(self._known, page["items"], now)
                del due[place]

        async def get_one(item: tuple[Resource, str, str]) -> None:
            with suppress(ApiError, CelUnavailable):  # the last reading stands
                if body := await client.account.get(*item):
                    await self._take(self._known, [body], now)

        await client.workers.each([place for place, names in due.items() if len(names) >= _WORTH_A_LIST], list_all)
        await client.workers.each([(*place, name) for place, names in due.items() for name in names], get_one)

    def unhealthy(
        self, declared: Mapping[Identity, Declared], timeout: str, now: float
    ) -> tuple[list[Note], list[float]]:
        """Also the moments at which to look again, as when a Progressing one will count as Failed."""
        found = [(identity, declared[identity].api_version, known) for identity, known in self._unwell(declared)]
        return self._notes(found, declared, timeout, now)

    def unfinished_jobs(self, declared: Mapping[Identity, Declared], timeout: str, now: float) -> list[Note]:
        """Whatever `spec.health.objects` names."""
        jobs = ((i, known) for i, known in self._known.items() if i[:2] == JOB)
        return [
            Note(i, "batch/v1", "Suspended" if known.own == SUSPENDED else _timed(known, timeout, now).state.value, "")
            for i, known in jobs
            if i in declared and known.health != Health(State.CURRENT) and not self._is_ignored(i)
        ]

    async def awaited(
        self, subject: Subject, client: MemberClient, declared: Mapping[Identity, Declared], now: float
    ) -> tuple[list[Note], list[float]]:
        """Like `unhealthy`, but for what Ready waits for: `spec.health.objects`, if there are any. After `refresh`."""
        spec, members = subject.spec, client.members.of(subject.ref)
        named = awaited(spec.health, subject.bounds.default_namespace, client.discovery.catalog)
        outsiders = [identity for identity in named if identity not in members or identity not in declared]
        self._outsiders = {identity: known for identity, known in self._outsiders.items() if identity in outsiders}
        if not named:
            return self.unhealthy(declared, spec.timeout, now)
        await client.workers.each(outsiders, lambda identity: self._read_outsider(client, identity, now))
        await self._refine(subject, client, self._outsiders, outsiders, now)
        self._failed_since = None
        found = [(i, named[i], known) for i in named if (known := self._outsiders.get(i) or self._known.get(i))]
        notes, deadlines = self._notes(found, declared, spec.timeout, now)
        # No watch tells of a right that is granted, or of a namespace that this process does not serve.
        return notes, deadlines + [now + seconds(spec.interval)] * bool(outsiders)

    async def health_of(self, subject: Subject, client: MemberClient, body: Json) -> Health:
        """For any live object. `ignore` and `timeout` do not count, and the message is not masked."""
        self._follow(subject)
        try:
            [own] = await self._judge([body])
        except CelUnavailable as error:
            return Health(State.PROGRESSING, str(error))
        about = _about(body, own, self.rules.of(Identity.of(body)))
        return await self.related.refine(client, about, own) if about else own

    def addresses(self, declared: Mapping[Identity, Declared]) -> list[Note]:
        return [
            Note(identity, declared[identity].api_version, "", mask(known.address, declared[identity].manifest.secrets))
            for identity, known in self._known.items()
            if known.address and identity in declared
        ]

    def _is_judged(self, kinds: Mapping[Kind, Resource], group: str, kind: str) -> bool:
        """An object of any other kind is healthy as soon as it exists."""
        resource, rule = kinds.get(Kind(group, kind)), self.rules.of(Identity(group, kind, "", ""))
        return bool(rule or is_custom(group) or (resource and "status" in resource.subresources))

    def _follow(self, subject: Subject) -> None:
        self._settings = subject.spec.health
        self._is_ignored = partial(is_ignored, self._settings, itself=subject.ref.identity)
        self.rules.follow(self._settings)

    def _began(self, now: float) -> float:
        """When the trouble of an object that this process sees for the first time began."""
        return self._failed_since or now

    async def _judge(self, bodies: Sequence[Json]) -> list[Health]:
        """They are of one kind."""
        rule = self.rules.of(Identity.of(bodies[0])) if bodies else None
        return await self.rules.judge(rule, bodies) if rule else [assess(body) for body in bodies]

    async def _take(self, into: dict[Identity, _Assessment], bodies: Sequence[Json], now: float) -> None:
        for body, own in zip(bodies, await self._judge(bodies), strict=True):
            last = into.get(identity := Identity.of(body))
            into[identity] = _assessed(body, own, self.rules.of(identity), last, now if last else self._began(now))

    async def _read_outsider(self, client: MemberClient, identity: Identity, now: float) -> None:
        client.watch_object(identity)
        last, resource = self._outsiders.get(identity), client.discovery.catalog.preferred.get(identity.group_kind)
        try:
            if resource and (body := await client.account.get(resource, identity.namespace, identity.name)):
                return await self._take(self._outsiders, [body], now)
            cause = "it does not exist" if resource else f"the cluster has no kind {identity.group_kind}"
        except (ApiError, CelUnavailable) as error:
            forbidden = isinstance(error, ApiError) and error.code == 403
            if last and not forbidden:
                return None
            cause = f"spec.health.objects: {error}. Grant that to the account" if forbidden else "it could not be read"
        health = Health(State.PROGRESSING, cause)
        since = _with(last, health, now).since if last else self._began(now)
        self._outsiders[identity] = _Assessment("", ("", 0), health, health, since)
        return None

    async def _refine(
        self,
        subject: Subject,
        client: MemberClient,
        among: dict[Identity, _Assessment],
        wanted: Collection[Identity],
        now: float,
    ) -> None:
        """Every pending claim, and the workloads that status names first."""
        spec = subject.spec
        named = awaited(spec.health, subject.bounds.default_namespace, client.discovery.catalog)
        doubtful = [i for i, known in among.items() if known.about and i in wanted and not self._is_ignored(i)]
        doubtful.sort(key=lambda i: (i not in named, _timed(among[i], spec.timeout, now).state is not State.FAILED, i))
        unexplained = set([i for i in doubtful if isinstance(among[i].about, Workload)][_MOST_EXPLAINED:])
        for identity in doubtful:
            known = among[identity]
            about = None if identity in unexplained else known.about
            health = await self.related.refine(client, about, known.own) if about else known.own
            among[identity] = _with(known, health, now)

    def _notes(
        self,
        found: Sequence[tuple[Identity, str, _Assessment]],
        declared: Mapping[Identity, Declared],
        timeout: str,
        now: float,
    ) -> tuple[list[Note], list[float]]:
        notes, deadlines = [], []
        for identity, api_version, known in found:
            if known.health.state is State.CURRENT or self._is_ignored(identity):
                continue
            health = _timed(known, timeout, now)
            message = mask(health.message, declared[identity].manifest.secrets if identity in declared else ())
            notes.append(Note(identity, api_version, health.state.value, message.rstrip(".")))
            deadlines += [known.since + seconds(timeout)] * (health.state is State.PROGRESSING)
            deadlines += [now + _RETRY_SECONDS] * (known.own is _UNJUDGED)
        return notes, deadlines

    def _unwell(self, declared: Collection[Identity]) -> list[tuple[Identity, _Assessment]]:
        well = State.CURRENT
        return [(i, known) for i, known in self._known.items() if known.health.state is not well and i in declared]


def _assessed(body: Json, own: Health, rule: Rule | None, last: _Assessment | None, now: float) -> _Assessment:
    metadata = body["metadata"]
    spec = metadata.get("uid", ""), metadata.get("generation", 0)
    goes_on = last and (last.spec == spec or not last.version) and last.health.state is not State.CURRENT
    since, about = last.since if last and goes_on else now, None if own is _UNJUDGED else _about(body, own, rule)
    return _Assessment(metadata["resourceVersion"], spec, own, own, since, address_of(body), rule, about)


def _about(body: Json, own: Health, rule: Rule | None) -> Workload | PendingClaim | None:
    if own.state is State.CURRENT:
        return None
    return workload_of(body) or (None if rule else pending_claim(body))


def _with(known: _Assessment, health: Health, now: float) -> _Assessment:
    return replace(known, health=health, since=now if known.health.state is State.CURRENT else known.since)


def _timed(known: _Assessment, timeout: str, now: float) -> Health:
    if known.health.state is State.PROGRESSING and now >= known.since + seconds(timeout):
        return Health(State.FAILED, f"still not healthy after {timeout}: {known.health.message}")
    return known.health
