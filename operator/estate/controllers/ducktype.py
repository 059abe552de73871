"""Installs the built-in ClusterDuckTypes, keeps the status of all of them right, and knows their kinds."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import structlog
from pydantic import ValidationError

from estate.cluster.api import Api, Selection
from estate.cluster.discovery import Discovery
from estate.cluster.errors import ApiError, UnlessForbidden
from estate.cluster.shared_read import SharedRead
from estate.cluster.watch import Changed, Listed, follow
from estate.ducks.survey import Surveyor, named
from estate.model.duck_type import DuckTypeSpec, DuckTypeStatus
from estate.model.json import Json
from estate.model.resource import DUCK_TYPES, Resource
from estate.plan.status import timestamp
from estate.shapes.definition import built_in_types, manifest_of, read_spec
from estate.shapes.membership import Fault, Membership, one_version_each, status_of
from estate.shapes.schema import ShapeError

MANAGER = "estate-duck-types"
CLUSTER_ROLES = Resource("rbac.authorization.k8s.io", "v1", "ClusterRole", "clusterroles", False)
_GATHER = 0.2  # CRDs come in bursts
_LONGEST_PAUSE = 60.0

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class _Seen:
    uid: str
    generation: int
    version: str
    spec: DuckTypeSpec | Fault
    status: DuckTypeStatus

    @property
    def role(self) -> str | None:
        return self.spec.role.name if isinstance(self.spec, DuckTypeSpec) and self.spec.role else None


class DuckTypes:
    """`api` is the operator's own. Without `manage`, nothing is written and statuses are only read."""

    def __init__(self, api: Api, discovery: Discovery, on_change: Callable[[], None], manage: bool = True) -> None:
        self.api = api
        self._discovery = discovery
        self._on_change = on_change
        self._manage = manage
        self._surveyor = Surveyor(api, discovery)
        self._seen: dict[str, _Seen] = {}
        self._kinds: dict[str, tuple[Resource, ...]] = {}
        self._ahead: dict[str, set[Resource]] = {}  # kinds that `refresh` found, and the status seen last lacks
        self._shared_read = SharedRead(self._look)
        self._installed: dict[str, tuple[str, int]] = {}  # the UID and generation that our last apply left
        self._written: dict[str, str] = {}  # the resourceVersion that our last status write left
        self._due = asyncio.Event()
        self._has_role = asyncio.Event()
        discovery.listeners.append(lambda _: self._resolve())

    def kinds(self, name: str) -> Sequence[Resource] | None:
        """One version of each kind. None when there is no such duck type, or it has no status yet."""
        return self._kinds.get(name)

    async def refresh(self, since: float) -> None:
        """Adds the kinds that no status has told of yet. Raises ApiError."""
        await self._shared_read(since)

    async def _look(self) -> None:
        known = self._kinds
        with UnlessForbidden():  # an operator that is limited to namespaces has only the statuses to go by
            found = {
                each["metadata"]["name"]: _read(each).spec for each in await self.api.list(DUCK_TYPES, Selection())
            }
            specs = {name: spec for name, spec in found.items() if isinstance(spec, DuckTypeSpec)}
            for name, membership in (await self._surveyor.survey(specs)).items():
                served = set(one_version_each(membership.resources(), self._discovery.catalog))
                self._ahead[name] = served - (set(known.get(name, ())) - self._ahead.get(name, set()))
            self._resolve()

    def seen(self, body: Json, deleted: bool) -> None:
        name = body["metadata"]["name"]
        self._ahead.pop(name, None)
        if deleted:
            for record in (self._seen, self._installed, self._written):
                record.pop(name, None)
        else:
            self._seen[name] = _read(body)
            if self._seen[name].role:
                self._has_role.set()
        if deleted or body["metadata"]["resourceVersion"] != self._written.get(name):
            self._due.set()
        self._resolve()

    def crds_changed(self) -> None:
        self._due.set()

    async def run(self) -> None:
        """Never returns."""
        async with asyncio.TaskGroup() as tasks:
            if self._manage:
                tasks.create_task(self._watch_roles())
            pause = _GATHER
            while True:
                self._due.clear()
                try:
                    done = await (self._reconcile() if self._manage else self._catch_up())
                except ApiError as error:
                    log.warning("duck types could not be brought up to date", error=error.message)
                    done = False
                except Exception:  # a fault here must not stop the Estates
                    log.exception("duck types could not be brought up to date")
                    done = False
                pause = _GATHER if done else min(2 * pause, _LONGEST_PAUSE)
                with suppress(TimeoutError):
                    async with asyncio.timeout(None if done else pause):
                        await self._due.wait()
                await asyncio.sleep(_GATHER)

    async def _catch_up(self) -> bool:
        """Another operator's status may name a kind before our discovery does."""
        await self._discovery.refresh()
        return True

    async def _reconcile(self) -> bool:
        """False when it must be tried again though nothing changes."""
        done = await self._install()
        seen = dict(self._seen)
        specs = {name: each.spec for name, each in seen.items() if isinstance(each.spec, DuckTypeSpec)}
        memberships = await self._surveyor.survey(specs) if specs else {}
        for name, each in seen.items():
            membership = Membership({}, (each.spec,)) if isinstance(each.spec, Fault) else memberships[name]
            try:
                await self._report(name, each, membership)
            except ApiError as error:
                done = False
                if error.code not in (404, 409):  # these only mean that an event is on its way
                    log.warning("the status of a duck type was not written", duck_type=name, error=error.message)
            done &= membership.settled
        return done

    async def _install(self) -> bool:
        """Applies each built-in type at the start, and when it is edited or deleted. What others added stays."""
        done = True
        for name, spec in built_in_types().items():
            seen = self._seen.get(name)
            if name in self._installed and (not seen or (seen.uid, seen.generation) == self._installed[name]):
                continue
            try:
                body = await self.api.apply(DUCK_TYPES, "", name, manifest_of(spec), manager=MANAGER, force=True)
            except ApiError as error:
                log.warning("a built-in duck type was not installed", duck_type=name, error=error.message)
                done = False
            else:
                self._installed[name] = (body["metadata"]["uid"], body["metadata"]["generation"])
        return done

    async def _report(self, name: str, seen: _Seen, membership: Membership) -> None:
        rules, faults = None, list(membership.faults)
        if isinstance(seen.spec, DuckTypeSpec) and name != seen.spec.full_name:
            faults.append(Fault("InvalidName", f"metadata.name must be <plural>.<group>: {seen.spec.full_name}"))
        if seen.role:
            roles = await self.api.list(CLUSTER_ROLES, named(seen.role))
            rules = [rule for role in roles for rule in role.get("rules") or ()]
            if not roles:
                faults.append(Fault("RoleMissing", f"spec.role: there is no ClusterRole {seen.role}"))
        now = timestamp(time.time())
        status = status_of(replace(membership, faults=tuple(faults)), rules, seen.generation, seen.status, now)
        if status != seen.status:
            patch = [
                {"op": "replace", "path": "/metadata/resourceVersion", "value": seen.version},
                {"op": "add", "path": "/status", "value": status.model_dump(by_alias=True, exclude_none=True)},
            ]
            body = await self.api.patch(DUCK_TYPES, "", name, patch, kind="json", manager=MANAGER, subresource="status")
            self._written[name] = body["metadata"]["resourceVersion"]

    async def _watch_roles(self) -> None:
        await self._has_role.wait()
        async for event in follow(self.api, CLUSTER_ROLES, Selection(metadata_only=True), changes_only=True):
            roles = {each.role for each in self._seen.values()}
            if isinstance(event, Listed) or (isinstance(event, Changed) and event.body["metadata"]["name"] in roles):
                self._due.set()

    def _resolve(self) -> None:
        catalog, kinds = self._discovery.catalog, {}
        for name, seen in self._seen.items():
            if seen.status.observed_generation >= 0:
                listed = (duck for ducks in seen.status.ducks.values() for duck in ducks)
                ahead = self._ahead.get(name, ())
                served = [catalog.find(each.api_version, each.kind) for each in listed]
                served += (catalog.find(each.api_version, each.kind) for each in ahead)
                kinds[name] = one_version_each(filter(None, served), catalog)
        if kinds != self._kinds:
            self._kinds = kinds
            self._on_change()


def _read(body: Json) -> _Seen:
    spec: DuckTypeSpec | Fault
    try:
        spec = read_spec(body.get("spec"))
    except ShapeError as error:
        spec = Fault("InvalidSpec", str(error))
    try:
        status = DuckTypeStatus.model_validate(body.get("status") or {})
    except ValidationError:
        status = DuckTypeStatus()
    metadata = body["metadata"]
    return _Seen(metadata["uid"], metadata["generation"], metadata["resourceVersion"], spec, status)
