"""Looks for the targets of `forEach`, as the Estate's account, and hands them to the pure expansion."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Protocol

from estate.cluster.api import Api, Selection
from estate.cluster.errors import ApiError, UnlessForbidden
from estate.ducks.survey import named
from estate.engine import failures
from estate.model import marker
from estate.model.catalog import Catalog
from estate.model.content import Manifest
from estate.model.identity import EstateRef, Identity, Kind
from estate.model.json import Json
from estate.model.observed import Observed
from estate.model.problem import Problem, Reason
from estate.model.resource import CRDS, NAMESPACES, SECRETS, Resource
from estate.model.spec import ForEach, Spec
from estate.plan.desired import prepare
from estate.plan.for_each import Expander, Expansion
from estate.plan.for_each_targets import Found, Gap, is_target
from estate.plan.masking import quote_server
from estate.plan.provenance import Past
from estate.plan.scope import Bounds
from estate.shapes import selector

MOST_TARGETS = 10_000  # of one entry, in one kind

Watch = Callable[[Resource, str, str], None]


class DuckKinds(Protocol):
    api: Api  # with the operator's own rights

    def kinds(self, name: str) -> Sequence[Resource] | None: ...

    async def refresh(self, since: float) -> None: ...


async def expand(
    account: Api,
    estate: EstateRef,
    spec: Spec,
    ducks: DuckKinds,
    catalog: Catalog,
    declared: Sequence[Manifest],
    members: Iterable[Observed],
    watch: Watch,
) -> Expansion:
    """Raises nothing. `watch` is called before each look, and must wake on any change, those of status included."""
    if not spec.for_each:
        return Expansion(tuple(declared))
    past, bounds = Past.of(estate, members), Bounds(estate, spec.scope)
    search = _Search(account, ducks, catalog, bounds, past, watch)
    await asyncio.gather(*(search.entry(index, entry) for index, entry in enumerate(spec.for_each)))
    found = sorted(search.found, key=lambda each: (each.entry, each.resource.group_kind))
    gaps = sorted(search.gaps, key=lambda gap: (gap.entry, gap.message))

    async def attempt(refused: Mapping[Identity, str]) -> tuple[Expansion, list[Manifest]]:
        expander = Expander(estate, spec, catalog, past, gaps, refused)
        return await asyncio.to_thread(expander.expand, declared, found), expander.untried

    expansion, untried = await attempt({})
    objections = await asyncio.gather(*(_objection(account, estate, bounds, catalog, each) for each in untried))
    if refused := dict(filter(None, objections)):
        expansion, _ = await attempt(refused)
    return expansion


async def _objection(
    account: Api, estate: EstateRef, bounds: Bounds, catalog: Catalog, manifest: Manifest
) -> tuple[Identity, str] | None:
    """A bad contribution to a declared object would fail preflight, and so stop the whole revision."""
    try:
        [(identity, declared)] = prepare([manifest], estate, bounds, catalog).objects.items()
    except (Problem, ValueError):
        return None  # the declared part is at fault, and is refused in its own name, or it is no member
    resource = catalog.versions[declared.api_version, identity.kind]
    try:
        try:
            place, manager = identity[2:], marker.manager_name(estate)
            await account.apply(resource, *place, declared.payload, manager=manager, force=True, dry_run=True)
        except ApiError as error:
            if not failures.only_repeats_keys(error):
                raise
            if declared.role is marker.Role.OWNER:  # a create is validated before it finds that the object exists
                with UnlessForbidden():
                    await account.create(resource, identity.namespace, declared.body(), dry_run=True)
    except ApiError as error:
        if error.code in (400, 403, 422, 500):
            return identity, f"the server refuses the object with it: {quote_server(error.message, declared)}"
    return None


class _TooMany(Exception):
    pass


@dataclass(slots=True)
class _Search:
    account: Api
    ducks: DuckKinds
    catalog: Catalog
    bounds: Bounds
    past: Past
    watch: Watch
    found: list[Found] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)

    async def entry(self, index: int, entry: ForEach) -> None:
        try:
            selector.render(entry.selector)
        except selector.SelectorError as error:
            self.gaps.append(Gap(index, f"the selector is invalid: {error}.", Reason.INVALID_SPEC))
            return
        if (kinds := self.ducks.kinds(entry.duck)) is None:
            message = f"the ClusterDuckType {entry.duck} does not exist, or has no status yet. "
            message += "Use a full name from `estate ducks list`."
            self.gaps.append(Gap(index, message, Reason.DEPENDENCY_NOT_READY))
            return
        sources = (source for each in self.past.output.values() for source in each.sources)
        earlier = {source.target.group_kind: source.plural for source in sources if source.duck == entry.duck}
        current = {resource.group_kind for resource in kinds}
        await asyncio.gather(
            *(self._kind(index, entry, resource) for resource in kinds),
            *(self._departed(index, entry, kind, earlier[kind]) for kind in earlier.keys() - current),
        )

    async def _departed(self, index: int, entry: ForEach, kind: Kind, plural: str) -> None:
        if resource := self.catalog.preferred.get(kind):
            return await self._kind(index, entry, resource, departed=True)
        crd = f"{plural}.{kind.group}"
        self.watch(CRDS, "", crd)
        try:  # a CRD that serves no version still has its objects
            remains = kind.group in self.catalog.stale or await self.ducks.api.list(
                CRDS, named(crd, metadata_only=True)
            )
        except ApiError as error:
            if error.code != 403:  # an operator that is limited to namespaces has only discovery to go by
                self.gaps.append(Gap(index, f"cannot look for {crd}: {error}.", Reason.SOURCE_UNAVAILABLE, kind))
        else:
            if remains:
                self.gaps.append(
                    Gap(index, f"{kind} is not served at present, but its objects may remain.", None, kind)
                )
        return None

    async def _kind(self, index: int, entry: ForEach, resource: Resource, departed: bool = False) -> None:
        if resource.group_kind == SECRETS.group_kind or not self.bounds.covers_kind(resource):
            return
        kind, labels = resource.group_kind, selector.render(entry.selector)
        everywhere = self.bounds.has_globs or not resource.namespaced
        places = [""] if everywhere else sorted(set(self.bounds.namespaces))
        for namespace in places:
            self.watch(resource, namespace, "")
        targets: list[Json] = []
        while places:
            namespace = places.pop()
            try:
                await self._collect(entry, resource, Selection(namespace, labels), targets)
            except ApiError as error:
                if error.code == 403 and resource.namespaced and not namespace:
                    places = await self._namespaces()  # the account's rights may be given namespace by namespace
                    if places:
                        continue
                self.gaps.append(_gap(index, kind, namespace, error, nameless=everywhere))
            except _TooMany:
                message = f"more than {MOST_TARGETS:,} objects of {kind} match. Narrow the selector."
                self.gaps.append(Gap(index, message, Reason.INVALID_SPEC, kind))
                return
        self.found.append(Found(index, resource, targets, departed))

    async def _collect(self, entry: ForEach, resource: Resource, selection: Selection, targets: list[Json]) -> None:
        async for page in self.account.pages(resource, selection):
            for body in page["items"]:
                if is_target(entry, body, self.bounds):
                    body["metadata"].pop("managedFields", None)
                    targets.append(body)
            if len(targets) > MOST_TARGETS:
                raise _TooMany

    async def _namespaces(self) -> list[str]:
        """Those that the scope's globs match. Empty where they cannot be listed."""
        try:
            namespaces = await self.ducks.api.list(NAMESPACES, Selection(metadata_only=True))
        except ApiError:
            return []
        names = (each["metadata"]["name"] for each in namespaces)
        return [name for name in names if any(fnmatchcase(name, glob) for glob in self.bounds.namespaces)]


def _gap(index: int, kind: Kind, namespace: str, error: ApiError, *, nameless: bool) -> Gap:
    """The name of a namespace that a glob matched is not the account's to know."""
    where = "everywhere in the scope" if nameless else f"in {namespace}"
    if error.code == 403:
        message = f"the account may not list {kind} {where}. Grant it that, or add it to spec.scope.excludeKinds."
        return Gap(index, message, Reason.FORBIDDEN, kind, namespace)
    cause = f"HTTP {error.code}" if nameless and namespace and error.code else error.message
    return Gap(index, f"cannot list {kind} {where}: {cause}.", Reason.SOURCE_UNAVAILABLE, kind, namespace)
