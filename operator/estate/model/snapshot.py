"""A revision's render, as it is stored. It is a cache: ownership never rests on it."""

import gzip
import hashlib
import zlib
from dataclasses import dataclass
from itertools import pairwise

import orjson

from estate.model.chart import ChartRender
from estate.model.content import Manifest, Notice, Premises, Rendering
from estate.model.identity import Identity
from estate.model.json import encode
from estate.model.spec import Spec

LARGEST = 1 << 20  # compressed; a Secret holds no more
LARGEST_UNPACKED = 32 << 20  # of the manifests. Packing and unpacking take several times that much memory.
_FORMAT = 2
_RUN = 1024  # manifests, on average
_TERMS = ("scope", "policy", "conflicts", "depends_on", "for_each")  # the parts of the spec that decide what is written


@dataclass(frozen=True, slots=True)
class Snapshot:
    rendering: Rendering
    spec: Spec


Runs = dict[tuple[Manifest, ...], bytes]  # consecutive manifests, and the same compressed


def pack(estate_uid: str, snapshot: Snapshot, before: Runs) -> tuple[bytes, Runs]:
    """Joined gzip streams read as one. So a large render is compressed in runs, and those `before` are used again."""
    rendering = snapshot.rendering
    document = {
        "format": _FORMAT,
        "estate": estate_uid,
        "spec": snapshot.spec.model_dump(include=set(_TERMS), by_alias=True),
        "key": rendering.key,
        "skipped": rendering.skipped,
        "notices": [[each.reason, each.message] for each in rendering.notices],
        "volatile": [[index, sorted(paths.items())] for index, paths in rendering.volatile.items()],
        "hasRemotes": rendering.has_remotes,
        "chart": rendering.chart and rendering.chart.model_dump(by_alias=True),
    }
    if rendering.chart:  # for the objects that it has yet to take over
        document["whollyRandom"] = sorted(rendering.wholly_random)
        document["secretsRead"] = [[list(each), data] for each, data in rendering.premises.secrets.items()]
    first, *rest = _in_runs(rendering.manifests)
    start = encode(document)[:-1] + b',"manifests":[' + _items(first)
    if not rest:
        return _compressed(start + b"]}"), {}
    runs = [(run, before.get(run) or _compressed(b"," + _items(run))) for run in rest]
    return b"".join([_compressed(start), *(packed for _, packed in runs), _compressed(b"]}")]), dict(runs)


def _in_runs(manifests: tuple[Manifest, ...]) -> list[tuple[Manifest, ...]]:
    """A manifest's content decides whether it starts a run, so that an added one moves no other's start."""
    later = enumerate(manifests[_RUN:], _RUN)
    starts = [0, *(index for index, each in later if zlib.crc32(each.json) % _RUN == 0)]
    return [manifests[start:end] for start, end in pairwise([*starts, len(manifests)])]


def _items(run: tuple[Manifest, ...]) -> bytes:
    return encode([(each.json.decode(), each.origin, sorted(each.secrets)) for each in run])[1:-1]


def _compressed(text: bytes) -> bytes:
    return gzip.compress(text, 6, mtime=0)


def checksum(packed: bytes) -> str:
    return "sha256:" + hashlib.sha256(packed).hexdigest()


def unpack(estate_uid: str, packed: bytes, present: Spec) -> Snapshot | None:
    """For bytes whose checksum is right. None if they are another Estate's, or in another format."""
    document = orjson.loads(gzip.decompress(packed))
    if (document["format"], document["estate"]) != (_FORMAT, estate_uid):
        return None
    then = Spec.model_validate({**document["spec"], "source": {}})
    rendering = Rendering(
        document["key"],
        tuple(Manifest(text.encode(), origin, frozenset(secrets)) for text, origin, secrets in document["manifests"]),
        tuple(document["skipped"]),
        tuple(Notice(*each) for each in document["notices"]),
        {index: {tuple(path): derivation for path, derivation in paths} for index, paths in document["volatile"]},
        document["hasRemotes"],
        ChartRender.model_validate(document["chart"]) if document.get("chart") else None,
        Premises(secrets={Identity(*each): data for each, data in document.get("secretsRead", ())}),
        wholly_random=frozenset(document.get("whollyRandom", ())),
    )
    return Snapshot(rendering, present.model_copy(update={name: getattr(then, name) for name in _TERMS}))
