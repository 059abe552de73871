"""The fixtures that every area shares. Each xdist worker has a control plane of its own."""

import gc
import os
import secrets
from collections import Counter
from pathlib import Path

import pytest

from estate.sandbox import processes
from tests.harness.kube import Kube
from tests.harness.planes import Planes

pytest_plugins = ["tests.harness.fixtures"]
# The control plane then spends memory instead of processor time, which is what the suite lacks.
os.environ.setdefault("GOGC", "300")
# Each worker has ports of its own, so that none takes one whose server is still starting.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
processes.PORTS = processes.PORTS[_WORKER % 16 :: 16]
_FEW_BUT_LONG = {
    *("test_stateful", "test_stateful_pruning", "test_argo_cd_cut_over", "test_tutorial", "test_upgrade"),
    *("test_command", "test_restarts", "test_ordinary_edits", "test_like_helm", "test_open_files", "test_proxy"),
}


def pytest_collection_modifyitems(items):
    """Long files start first, so that no worker is left with one at the end. Most are long by their number of tests."""
    sizes = Counter(item.path for item in items)
    items.sort(key=lambda item: (item.path.stem not in _FEW_BUT_LONG, -sizes[item.path]))


def pytest_collection_finish():
    gc.freeze()  # so that no collection walks through the imported code and the tests again
    gc.set_threshold(10_000)


@pytest.fixture(scope="session")
def planes():
    with Planes() as each:
        yield each


@pytest.fixture(scope="module")
def control_plane(planes):
    """A real control plane with deploy/ applied. No operator runs on it, and other modules may have used it."""
    return planes.take()


@pytest.fixture(scope="module")
def kube(control_plane):
    """A client with an administrator's rights."""
    return Kube(control_plane.kubeconfig)


@pytest.fixture
def namespace(kube):
    """The name of a fresh namespace. It stays afterwards, because deleting one costs more than most tests do."""
    name = f"test-{secrets.token_hex(4)}"
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    return name


@pytest.fixture(scope="session")
def corpus():
    """Real projects' manifests, kept beside the checkout."""
    path = Path(__file__).resolve().parents[2] / "shared" / "corpus"
    if not path.is_dir():
        pytest.skip(f"the corpus of real manifests is not at {path}")
    return path
