import random

import pytest

from estate.model import snapshot
from estate.model.content import Manifest, Rendering
from estate.model.json import encode
from estate.model.spec import Spec

SPEC = Spec.model_validate({"source": {}})


def manifest(number, value=""):
    body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": f"map-{number}"}, "data": {'é"': value}}
    return Manifest(encode(body), "all.yaml", frozenset([value] if value else ()))


def pack(manifests, before):
    return snapshot.pack("uid", snapshot.Snapshot(Rendering("key", tuple(manifests)), SPEC), before)


@pytest.mark.parametrize("count", [0, 1, 1024, 8000])
def test_a_snapshot_is_the_same_whatever_was_packed_before_it(count):
    chance, manifests, runs = random.Random(count), list(map(manifest, range(count))), {}
    for number in range(6):
        packed, runs = pack(manifests, runs)
        assert packed == pack(manifests, {})[0]
        assert snapshot.unpack("uid", packed, SPEC).rendering.manifests == tuple(manifests)
        start = chance.randint(0, len(manifests))
        manifests[start : start + chance.randint(0, 2)] = [manifest(number, "secret")] * chance.randint(0, 2)


def test_an_added_manifest_has_only_its_own_run_compressed_again():
    manifests = list(map(manifest, range(8000)))
    _, before = pack(manifests, {})
    _, after = pack([*manifests[:5000], manifest(0, "new"), *manifests[5000:]], before)
    assert len(before) > 3
    assert sum(packed is not before.get(run) for run, packed in after.items()) == 1
