"""The `helm` source: a packaged chart, from a chart repository or a registry."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import yaml
from yarl import URL

from estate.model.content import FetchedSource
from estate.sources import oci, urls
from estate.sources.cache import MEMORY
from estate.sources.context import Context
from estate.sources.downloads import DIGEST, download
from estate.sources.limits import MIB, size
from estate.sources.problems import TooLarge, printable, refused, unavailable
from estate.sources.versions import highest, is_exact
from estate.sources.web import Web, expect_ok, if_changed, may_hear

_DEPTH = 64
_KEPT = 64 * MIB
_Place = tuple[str | int | None, ...]


@dataclass(frozen=True, slots=True)
class _Package:
    url: str
    digest: str


@dataclass(frozen=True, slots=True)
class _Index:
    charts: Mapping[str, Mapping[str, _Package]]  # by name, then by version
    etag: str | None
    digest: str
    weight: int

    def intact(self) -> bool:
        return True


async def fetch_from_registry(context: Context, repository: URL, wanted: str) -> FetchedSource:
    tag = wanted.replace("+", "_") if is_exact(wanted) else await oci.highest_tag(context, repository, wanted)
    digest = await oci.digest_of(context, repository, tag)
    tree = await oci.pull(context, repository, digest)
    if "Chart.yaml" not in tree.paths():
        raise refused(f"the tag {tag} is not a Helm chart; use an oci source")
    return FetchedSource(tag.replace("_", "+"), digest, tree)


async def fetch_from_repository(context: Context, repository: URL, chart: str, wanted: str) -> FetchedSource:
    address = (repository.with_user(None) / "index.yaml").with_query(repository.query)
    index = await context.latest(("index", str(address)), lambda before: _index(context, address, before))
    if not (packages := index.charts.get(chart)):
        raise unavailable(f"the repository has no chart named {printable(chart)}")
    version = wanted if wanted in packages else await context.workspace.run(lambda: highest(packages, wanted))
    if version is None:
        newest = printable(", ".join(list(packages)[:5]))
        raise unavailable(f"the chart has no version that matches {printable(wanted)}; it has {newest}")
    url = urls.parse(packages[version].url, "https", "http", base=address)
    at_home = may_hear(address, url)
    if at_home and not url.query:
        url = url.with_query(repository.query)
    digest = f"sha256:{packages[version].digest.lower().removeprefix('sha256:')}"
    login = context.credentials.authorization if at_home else None
    found = await download(context, url, login, digest if DIGEST.fullmatch(digest) else None, None, oci.finish_chart)
    return FetchedSource(printable(version), f"{found.digest}/chart", found.tree)


async def _index(context: Context, url: URL, before: _Index | None) -> _Index:
    async with Web(context) as web, context.workspace.scratch() as scratch:
        headers = if_changed(before.etag if before else None)
        async with web.request(url, context.credentials.authorization, headers) as response:
            if before and response.status == HTTPStatus.NOT_MODIFIED:
                return before
            expect_ok(response, "index.yaml")
            digest = await web.save(response, scratch / "index")
        etag = response.headers.get("ETag")
        if before and before.digest == digest:
            return _Index(before.charts, etag, digest, before.weight)
        charts, kept = await context.workspace.run(lambda: _read_index(scratch / "index"))
        return _Index(charts, etag, digest, MEMORY * kept)


def _read_index(path: Path) -> tuple[dict[str, dict[str, _Package]], int]:
    """An index can be tens of megabytes. It is streamed, and only three fields of each entry are kept."""
    entries: dict[tuple[str, int], dict[str, str]] = {}
    kept = 0
    try:
        with path.open("rb") as file:
            for place, value in _scalars(yaml.parse(file, yaml.CSafeLoader)):
                match place:
                    case ("entries", str(chart), int(number), "version" | "digest" as field) | (
                        "entries", str(chart), int(number), "urls" as field, 0
                    ):  # fmt: skip
                        entries.setdefault((chart, number), {})[field] = value
                        if (kept := kept + 80 + len(value)) > _KEPT:
                            raise TooLarge("the list of charts", size(_KEPT))
    except yaml.YAMLError:
        raise unavailable("its index.yaml is not valid YAML; check that this is a chart repository") from None
    charts: dict[str, dict[str, _Package]] = {}
    for (chart, _), entry in entries.items():
        if "version" in entry and "urls" in entry:
            charts.setdefault(chart, {}).setdefault(entry["version"], _Package(entry["urls"], entry.get("digest", "")))
    return charts, kept


def _scalars(events: Iterator[yaml.Event]) -> Iterator[tuple[_Place, str]]:
    """Each scalar value with the keys and positions that lead to it."""
    place: list[str | int | None] = []  # None: in a mapping, before a key
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            place.append(None if isinstance(event, yaml.MappingStartEvent) else 0)
            if len(place) > _DEPTH:
                raise TooLarge("the nesting of index.yaml", f"{_DEPTH} levels")
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            place.pop()
        if not place:
            continue
        value = event.value if isinstance(event, yaml.ScalarEvent) else None
        if (last := place[-1]) is None:
            place[-1] = value or ""
            continue
        if value is not None:
            yield tuple(place), value
        place[-1] = last + 1 if isinstance(last, int) else None
