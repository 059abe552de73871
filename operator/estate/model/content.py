"""What passes from a source to the renderer, and from the renderer to the plan."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import orjson

from estate.model.catalog import Catalog
from estate.model.chart import ChartRender
from estate.model.fields import Path
from estate.model.identity import Identity
from estate.model.json import Json
from estate.model.resource import Resource

Derivation = str  # of a value that a chart makes up: a digest of its place and its real part
# By the index of the manifest: the values that come out differently each time that the same inputs are rendered.
Volatile = Mapping[int, Mapping[Path, Derivation]]


class Tree(Protocol):
    """Regular files by relative POSIX path. Nothing in it leads outside it. Calls may block."""

    def paths(self) -> Sequence[str]:
        """Every file, sorted."""

    def read(self, path: str) -> bytes:
        """Raises KeyError for a path that is not listed."""


class Commit(NamedTuple):
    author: str
    subject: str


@dataclass(frozen=True, slots=True)
class FetchedSource:
    revision: str  # as status shows it, e.g. main@sha1:4f2a…
    digest: str  # equal digests mean equal trees
    tree: Tree
    commit: Commit | None = None
    signers: tuple[str, ...] = ()  # the fingerprints of the trusted keys that have signed it


class Inputs(Protocol):
    """Objects in the Estate's namespace that its spec names, read as its account. Raises Missing or Problem."""

    async def config_map(self, name: str) -> Mapping[str, bytes]: ...

    async def secret(self, name: str) -> Mapping[str, bytes]: ...

    async def object(self, api_version: str, kind: str, name: str) -> Json: ...


class Lookup(NamedTuple):
    resource: Resource
    namespace: str  # empty for all
    name: str  # empty for a list


class Lookups(Protocol):
    """The cluster, as a chart's `lookup` may read it. Raises Problem."""

    answers: dict[Lookup, str]

    async def kinds(self, api_version: str) -> Sequence[Resource]: ...

    async def read(self, lookup: Lookup) -> bytes | None:
        """JSON, or None for an object that does not exist."""

    def secrets(self) -> Iterable[str]:
        """The values that were read."""


@dataclass(frozen=True, slots=True)
class Manifest:
    """One object, with a string `apiVersion`, `kind` and `metadata.name`.

    It is kept encoded: small, cheap to compare, and safe from YAML aliases that share one Python value.
    """

    json: bytes  # from `estate.model.json.encode`
    origin: str  # "apps/web.yaml:12"
    secrets: frozenset[str] = frozenset()  # decrypted or Secret-borne values in it, to be masked wherever it is quoted
    replaces: tuple[str, ...] = ()  # the fields of a live Secret that it overwrites with made-up values

    def body(self) -> Json:
        """A fresh copy."""
        body: Json = orjson.loads(self.json)
        return body


@dataclass(frozen=True, slots=True)
class Notice:
    """Something a user should know that stops nothing."""

    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class Premises:
    """How things stood when a chart was rendered."""

    after: tuple[str | None, ...] = (None,)  # the key and the output digests of the rendering in force
    installed: bool = False
    answers: Mapping[Lookup, str] = field(default_factory=dict)
    not_found: Collection[str] = ()  # the ids of the lookups that found nothing
    hidden: Collection[str] = ()  # those of them that were not made, since they found nothing the time before
    foreign: frozenset[int] | None = None  # of new made-up values: the manifests whose objects existed, and not as ours
    secrets: Mapping[Identity, str] = field(default_factory=dict)  # a digest of the data of each that it read by name
    lenders: frozenset[Identity] = frozenset()  # the objects, not ours then, whose values replaced earlier ones


@dataclass(frozen=True, slots=True)
class Rendering:
    key: str  # a digest of the inputs, the same after a restart
    manifests: tuple[Manifest, ...]
    skipped: tuple[str, ...] = ()  # files that are plainly no manifests
    notices: tuple[Notice, ...] = ()
    volatile: Volatile = field(default_factory=dict)
    has_remotes: bool = False  # it holds files that the source only points to
    chart: ChartRender | None = None
    premises: Premises = Premises()
    wholly_random: frozenset[Derivation] = frozenset()  # those of `volatile` that have no real part
    twins: Mapping[int, Manifest] = field(default_factory=dict)  # the manifests of `volatile`, from a second render


@dataclass(frozen=True, slots=True)
class ChartInputs:
    """A chart with its values, ready to be rendered."""

    key: str  # that of its renderings
    files_digest: str  # of the same, but for the cluster's version and APIs
    digest: str  # of the templates and the values alone
    release: str  # namespace/name
    tells_upgrades: bool  # its templates may tell an upgrade from an install
    catalog: Catalog
    build: Callable[[bool, Lookups | None, Catalog], Awaitable[Rendering]]  # the first argument is .Release.IsUpgrade
