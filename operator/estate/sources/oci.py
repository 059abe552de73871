"""The `oci` source: artifacts as flux, oras and helm push them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from yarl import URL

from estate.model.content import FetchedSource
from estate.model.source import OciRef
from estate.sources.archives import add_file, unpack
from estate.sources.cache import MEMORY
from estate.sources.context import Context
from estate.sources.problems import printable, refused, unavailable
from estate.sources.registry import Descriptor, Registry
from estate.sources.tree import PackedTree, Packer
from estate.sources.versions import highest
from estate.sources.web import Web

_CHART = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
_TITLE = "org.opencontainers.image.title"
_FOLDER = "io.deis.oras.content.unpack"


@dataclass(frozen=True, slots=True)
class _Names:
    names: Sequence[str]

    @property
    def weight(self) -> int:
        return MEMORY * 80 * len(self.names)

    def intact(self) -> bool:
        return True


async def fetch_oci(context: Context, repository: URL, ref: OciRef) -> FetchedSource:
    if ref.digest:
        return FetchedSource(ref.digest, ref.digest, await pull(context, repository, ref.digest))
    tag = await highest_tag(context, repository, ref.semver) if ref.semver else ref.tag or "latest"
    digest = await digest_of(context, repository, tag)
    return FetchedSource(f"{tag}@{digest}", digest, await pull(context, repository, digest))


async def highest_tag(context: Context, repository: URL, wanted: str) -> str:
    async def ask(_: object) -> _Names:
        async with Web(context) as web:
            return _Names(await Registry(context, web, repository).tags())

    tags = await context.latest(("tags", repository), ask)
    # A tag cannot hold a plus, so Helm writes an underscore.
    version = await context.workspace.run(lambda: highest((tag.replace("_", "+") for tag in tags.names), wanted))
    if version is None:
        raise unavailable(f"the repository has no tag in the range {printable(wanted)}")
    return version.replace("+", "_")


async def digest_of(context: Context, repository: URL, tag: str) -> str:
    async def ask(_: object) -> _Names:
        async with Web(context) as web:
            return _Names([await Registry(context, web, repository).digest_of(tag)])

    if not re.fullmatch(r"\w[\w.-]{0,127}", tag, re.ASCII):
        raise refused(f'"{printable(tag)}" is not a valid tag')
    return (await context.latest(("tag", repository, tag), ask)).names[0]


async def pull(context: Context, repository: URL, digest: str) -> PackedTree:
    async def ask() -> PackedTree:
        run = context.workspace.run
        async with Web(context) as web, context.workspace.scratch() as scratch, context.packing() as packer:
            registry = Registry(context, web, repository)
            layers = await _layers(registry, digest)
            chart = [layer for layer in layers if layer.media_type == _CHART]
            for number, layer in enumerate(chart or layers):
                await registry.save_blob(layer.digest, blob := scratch / str(number))
                await run(partial(_add_layer, layer, blob, packer, alone=len(layers) == 1))
            return await run(lambda: finish_chart(packer) if chart else packer.finish())

    return await context.lasting(("artifact", repository, digest), ask)


def finish_chart(packer: Packer) -> PackedTree:
    """A packaged chart is one folder, named after the chart."""
    roots = [name for name in ("", *packer.layout.top_level()) if packer.layout.get(f"{name or '.'}/Chart.yaml")]
    if not roots or (roots[0] and len(roots) > 1):
        raise refused("the archive is not one Helm chart: it needs a single folder with a Chart.yaml")
    # Packaging has applied it. helm would apply it to a folder again, and this time to the dependencies too.
    return packer.finish(roots[0], without=".helmignore")


async def _layers(registry: Registry, digest: str) -> list[Descriptor]:
    manifest = await registry.manifest(digest)
    if manifest.manifests:
        if len(manifest.manifests) > 1:
            raise refused("it is an index of several manifests; choose one with ref.digest")
        manifest = await registry.manifest(manifest.manifests[0].digest)
    if not manifest.layers:
        raise refused("the artifact has no layers")
    return manifest.layers


def _add_layer(layer: Descriptor, blob: Path, packer: Packer, alone: bool) -> None:
    """oras calls a plain file a tar too, so the media type alone does not tell."""
    notes = layer.annotations or {}
    title = notes.get(_TITLE)
    packed = layer.media_type.endswith("gzip") or notes.get(_FOLDER) == "true"
    if title and not packed and not (alone and title.endswith((".tar", ".tar.gz", ".tgz", ".zip"))):
        add_file(blob, packer, title)
    else:
        unpack(blob, packer, "manifest.yaml" if alone and not title else None)
