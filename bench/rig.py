"""A fresh control plane with what a measurement needs around it."""

import asyncio
import base64
import json
import os
import tempfile
import time
import urllib.request
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from pathlib import Path

from bench.workload import NAMESPACE
from estate.cluster.api import Api, Selection
from estate.cluster.connection import Connection
from estate.cluster.credentials import Credentials
from estate.cluster.discovery import Discovery
from estate.cluster.watch import Changed, Listed, follow
from estate.model.resource import ESTATES, SECRETS
from estate.sandbox.control_plane import ControlPlane
from tests.harness.fixtures import RunningOperator
from tests.harness.git_server import GitServer
from tests.harness.manifests import manifest

HOME = "estate-system"
_TOKEN = "bench-token"


@asynccontextmanager
async def fresh(*, operator=False):
    async with AsyncExitStack() as stack:
        rig = Rig()
        rig.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        rig.plane = stack.enter_context(ControlPlane())
        rig.plane.install()
        rig.plane.kubectl("create", "namespace", NAMESPACE)
        rig.api = Api(await stack.enter_async_context(Connection(Credentials(str(rig.plane.kubeconfig)))))
        rig.catalog = await Discovery(rig.api).refresh()
        if operator:
            rig.repository = stack.enter_context(GitServer(rig.folder / "git")).repository()
            (rig.folder / "token").write_text(_TOKEN)
            flags = "--log-level", "info", "--webhook-secret-file", str(rig.folder / "token")
            rig.operator = RunningOperator(rig.plane, *flags).start()
            stack.callback(rig.operator.stop)
        await quiet_machine()
        yield rig


async def quiet_machine(patience=60):
    """Start-up, and what the controllers still do about the last step, must not be timed."""

    def busy_ticks():
        ticks = [int(field) for field in Path("/proc/stat").read_text().split()[1:9]]
        return sum(ticks) - ticks[3] - ticks[4]

    for _ in range(patience * 2):
        before = busy_ticks()
        await asyncio.sleep(0.5)
        if busy_ticks() - before < 0.15 * os.sysconf("SC_CLK_TCK"):
            return


class Stopwatch:
    def __enter__(self):
        self._started = time.perf_counter()
        return self

    def __exit__(self, *_):
        self.seconds = time.perf_counter() - self._started


def is_ready(estate, commit=""):
    status = estate.get("status", {})
    ready = any((c["type"], c["status"]) == ("Ready", "True") for c in status.get("conditions", ()))
    return ready and status["observedGeneration"] == estate["metadata"]["generation"] and commit in status["revision"]


class Rig:
    def write(self, files, name="manifests"):
        for path, text in files.items():
            (self.folder / name / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name / path).write_text(text)
        return self.folder / name

    def kubectl_apply(self, path):
        with Stopwatch() as watch:
            self.plane.kubectl("apply", "--server-side", "-n", NAMESPACE, "-R", "-f", path)
        return watch.seconds

    async def apply_all(self, bodies, namespace=NAMESPACE, at_once=12):
        waiting = iter(bodies)

        async def worker():
            for body in waiting:
                resource = self.catalog.find(body["apiVersion"], body["kind"])
                await self.api.apply(resource, namespace, body["metadata"]["name"], body, manager="bench")

        await asyncio.gather(*(worker() for _ in range(at_once)))

    def estate(self, name, path=".", **spec):
        source = {"git": {"url": self.repository.url}, "path": path}
        scope = {"namespaces": [NAMESPACE], "defaultNamespace": NAMESPACE}
        return manifest("estate.dev/v1alpha1", "Estate", name, spec={"source": source, "scope": scope, **spec})

    async def until(self, resource, namespace, name, check):
        """Watches one object, so that waiting costs the server nothing."""
        async with (
            asyncio.timeout(900),
            aclosing(follow(self.api, resource, Selection(namespace, fields=f"metadata.name={name}"))) as events,
        ):
            async for event in events:
                found = event.items if isinstance(event, Listed) else [event.body] if isinstance(event, Changed) else []
                if any(map(check, found)):
                    return

    async def until_ready(self, name, commit=""):
        await self.until(ESTATES, HOME, name, lambda estate: is_ready(estate, commit))

    async def time_to_ready(self, estate):
        with Stopwatch() as watch:
            await self.apply_all([estate], HOME)
            await self.until_ready(estate["metadata"]["name"])
        return watch.seconds

    async def push(self):
        body = json.dumps({"repository": {"clone_url": self.repository.url}}).encode()
        request = urllib.request.Request(f"{self.operator.process.url}/hooks/push", body, {"X-Gitlab-Token": _TOKEN})
        await asyncio.to_thread(urllib.request.urlopen, request)

    async def snapshot_kilobytes(self):
        """Of the newest one. etcd holds a Secret's bytes as they are, and the rest is counted as JSON."""
        found = await self.api.list(SECRETS, Selection(HOME, "estate.dev/snapshot-of"))
        newest = max(found, key=lambda each: int(each["metadata"]["resourceVersion"]))
        return (sum(len(base64.b64decode(v)) for v in newest.pop("data").values()) + len(json.dumps(newest))) / 1000

    def requests(self, *verbs):
        counts = [
            self.operator.metric("estate_api_requests_total", **({"verb": verb} if verb else {}))
            for verb in verbs or [""]
        ]
        return sum(count or 0 for count in counts)

    def writes(self):
        return self.requests("apply", "patch", "create", "delete")

    def megabytes(self, field="VmRSS"):
        lines = Path(f"/proc/{self.operator.process.child.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6

    def cpu_seconds(self):
        return _cpu_seconds(self.operator.process.child)

    def cpu_by_program(self):
        return {name: _cpu_seconds(child) for name, child in self.plane.running.items()} | {
            "operator": self.cpu_seconds()
        }


def _cpu_seconds(child):
    """Its own, and that of the programs that it ran."""
    fields = Path(f"/proc/{child.process.pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
