"""Fixtures for tests of the running operator."""

import json
import urllib.request
from contextlib import contextmanager

import pytest
from prometheus_client.parser import text_string_to_metric_families

from estate.sandbox.kubelet import Kubelet
from estate.sandbox.operator import Operator
from tests.harness.forks import ForkedOperator
from tests.harness.git_server import GitServer
from tests.harness.site import Site, discard


class RunningOperator:
    """`estate run` with the token of its own account from deploy/."""

    def __init__(self, plane, *flags, launcher=Operator):
        self._plane, self._launcher = plane, launcher
        self._flags = ["--allow-source", "127.0.0.1", "--log-level", "debug", *flags]
        self.process = None

    def start(self):
        self.process = self._launcher(self._plane, self._flags).__enter__()
        return self

    def stop(self):
        """Fails if the operator met an exception that it did not expect."""
        if process := self.process:
            log, self.process = self.log(), None
            process.__exit__()
            assert not [line for line in log.splitlines() if "Traceback" in line]

    @contextmanager
    def down(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def log(self):
        return self.process.log.read_text()

    def get(self, path):
        with urllib.request.urlopen(self.process.url + path, timeout=10) as response:
            return response.read().decode()

    def metric(self, name, **labels):
        """The sum of the matching samples, or None if there is none."""
        samples = [
            sample for family in text_string_to_metric_families(self.get("/metrics")) for sample in family.samples
        ]
        values = [sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()]
        return sum(values) if values else None


@contextmanager
def module_operator(control_plane, kube, *flags):
    """What other modules left on the shared control plane is cleared first, since it would show in the metrics."""
    for estate in kube.list("Estate"):
        discard(kube, estate)
    for api in kube.list("APIService"):
        if api["spec"].get("service"):
            kube.delete("APIService", api["metadata"]["name"])
    running = RunningOperator(control_plane, *flags, launcher=ForkedOperator).start()
    yield running
    running.stop()


@pytest.fixture(scope="module")
def operator(control_plane, kube):
    with module_operator(control_plane, kube) as running:
        yield running


@pytest.fixture(scope="module")
def kubelet(control_plane):
    """Simulates pods and volumes on the shared control plane, from its first use to the end of the module."""
    with Kubelet(control_plane) as running:
        yield running
        running.check()


@pytest.fixture
def new_site(kube, operator):
    sites, start = [], len(operator.log())

    def make():
        sites.append(Site(kube))
        return sites[-1]

    yield make
    print(operator.log()[start:][-6000:])  # pytest shows it for a test that failed
    for site in sites:
        site.close()


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture
def history(control_plane, kube):
    """Call it with an object to start; call what it returns for every state that the object has had since."""

    def start(obj):
        metadata = obj["metadata"]
        query = f"fieldSelector=metadata.name={metadata['name']}&resourceVersion={metadata['resourceVersion']}"
        url = f"{kube.path(obj['kind'], namespace=metadata['namespace'])}?watch=true&timeoutSeconds=1&{query}"
        return lambda: [
            obj,
            *(json.loads(line)["object"] for line in control_plane.kubectl("get", "--raw", url).splitlines()),
        ]

    return start


@pytest.fixture
def git(tmp_path):
    with GitServer(tmp_path / "git") as server:
        yield server


@pytest.fixture
def from_git(git):
    """Returns the Estate and its repository."""

    def declare(site, files, name="shop", **spec):
        repository = git.repository(f"{site.namespace}-{name}")
        repository.commit(files)
        return site.estate(name, source={"git": {"url": repository.url}}, **spec), repository

    return declare
