"""`estate demo`. It runs each command that it prints, and waits for each result."""

import os
import shlex
import signal
import time
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass

import click

from estate.cli.options import Failure, finish
from estate.cli.output.terminal import Styled, line, progress, say
from estate.model.identity import API_VERSION
from estate.model.json import Json, dig, encode
from estate.model.resource import ESTATES
from estate.sandbox.control_plane import ControlPlane
from estate.sandbox.errors import SandboxError
from estate.sandbox.kubelet import Kubelet
from estate.sandbox.operator import Operator

_PATIENCE = 60
_METRICS = ("estate_conflicts{", "estate_actions_total{")


def _object(api_version: str, kind: str, name: str, **rest: object) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **rest}


def _deployment(image: str) -> Json:
    labels = {"app": "web"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": image}]}}
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    return _object("apps/v1", "Deployment", "web", spec=spec)


def _service(name: str, port: int) -> Json:
    return _object("v1", "Service", "web", spec={"selector": {"app": "web"}, "ports": [{"name": name, "port": port}]})


_SERVICE = _service("http", 80)
_SETTINGS = _object("v1", "ConfigMap", "settings", data={"currency": "EUR"})
_CLAIM = _object(
    "v1",
    "PersistentVolumeClaim",
    "orders",
    spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
)


@dataclass
class Demo:
    plane: ControlPlane
    kubelet: Kubelet
    operator: Operator
    pause: float
    steps: int = 0

    def apply(self) -> None:
        self.step("Apply", "The Estate shop declares a Deployment, a Service, a ConfigMap and a volume claim.")
        self.plane.kubectl("create", "serviceaccount", "estate")
        self.plane.kubectl("create", "rolebinding", "estate", "--clusterrole=admin", "--serviceaccount=default:estate")
        self.declare("shop", _deployment("web:1"), _SERVICE, _SETTINGS, _CLAIM)
        self.until("shop to be applied", lambda: self.status("shop", "summary", "applied") == 4)
        self.until_healthy()
        self.run("estate tree shop")
        line()
        say("Pods and volumes are simulated here: they become healthy, but no container runs.")

    def repair(self) -> None:
        self.step("A deleted object comes back", "A watch tells the operator at once. It does not poll.")
        self.run("kubectl delete configmap settings")
        self.until("the ConfigMap to come back", lambda: self.exists("configmaps/settings"))
        self.run("kubectl get configmap settings")

    def conflict(self) -> None:
        self.step("A conflict", "Someone scales the Deployment by hand. Estate names them, and overwrites nothing.")
        self.run("kubectl scale deployment web --replicas=5")
        self.until("the conflict", lambda: self.status("shop", "conflicts"))
        self.until_healthy()
        self.run("estate status shop")
        self.end_paragraph()
        say("A contested field blocks nothing else. The source moves to the image web:2.")
        self.declare("shop", _deployment("web:2"), _SERVICE, _SETTINGS, _CLAIM)
        self.until("the new image", lambda: "web:2" in self.plane.kubectl("get", "deployment/web", "-o=wide"))
        self.until_healthy()
        self.run("kubectl get deploy web -o custom-columns=REPLICAS:.spec.replicas,IMAGE:..image")

    def prune(self) -> None:
        self.step("A prune", "The ConfigMap is taken out of the source. It is provably shop's own, so it goes.")
        self.declare("shop", _deployment("web:2"), _SERVICE, _CLAIM)
        self.until("the ConfigMap to go", lambda: not self.exists("configmaps/settings"))
        self.run("estate tree shop")

    def share(self) -> None:
        self.step("Two Estates share a Service", "The Estate metrics declares the same Service, with another port.")
        self.declare("metrics", _service("metrics", 9090))
        self.until("metrics to join", lambda: self.status("metrics", "summary", "shared"))
        self.run("estate who service/web")
        self.end_paragraph()
        say("When one owner leaves, only its own fields go.")
        self.run("kubectl delete estate metrics")
        self.run("kubectl get service web")

    def approve(self) -> None:
        self.step("A held prune", "The volume claim is taken out of the source. Its kind is protected, so it waits.")
        self.declare("shop", _deployment("web:2"), _SERVICE)
        self.until("the delete to be held", lambda: self.status("shop", "plan"))
        self.run("estate get")
        self.run("estate approve shop --yes")
        self.until("the claim to go", lambda: not self.exists("persistentvolumeclaims/orders"))
        line()
        say("The claim is gone. The conflict stays until someone settles it.")

    def rollback(self) -> None:
        self.step("A rollback", "With rollback: OnFailure, the source moves to an image that never starts.")
        self.declare("shop", _deployment("web:broken"), _SERVICE, rollback="OnFailure", timeout="3s")
        self.until("the rollback", lambda: self.status("shop", "rollback"))
        self.declare("shop", _deployment("web:broken"), _SERVICE, rollback="OnFailure")
        self.until_healthy()
        self.run("estate history shop")
        self.run("kubectl get deploy web -o custom-columns=READY:.status.readyReplicas,IMAGE:..image")
        line()
        say("It stays rolled back until the source changes. The next good revision ships by itself.")

    def metrics(self) -> None:
        self.step("Metrics", f"A few of the series at {self.operator.url}/metrics:")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{self.operator.url}/metrics", timeout=10) as response:
            rows = response.read().decode().splitlines()
        line()
        for row in rows:
            if row.startswith(_METRICS) and 'estate="shop"' in row and not row.endswith(" 0.0"):
                line(row.removesuffix(".0"))

    def step(self, title: str, story: str) -> None:
        self.end_paragraph()
        self.steps += 1
        line(Styled(f"{self.steps}. {title}", "bold"))
        say(story)

    def end_paragraph(self) -> None:
        time.sleep(self.pause)
        line()

    def run(self, command: str) -> None:
        time.sleep(self.pause / 2)
        line()
        line(Styled(f"$ {command}", "cyan"))
        program, *arguments = shlex.split(command)
        if program == "kubectl":
            click.echo(self.plane.kubectl(*arguments), nl=False)
        else:
            estate = click.get_current_context().find_root().command
            finish(estate.main(arguments, "estate", standalone_mode=False) or 0)

    def declare(self, name: str, *objects: Json, **spec: str) -> None:
        source = {"inline": "\n---\n".join(encode(each).decode() for each in objects)}
        estate = _object(API_VERSION, "Estate", name, spec={"source": source, "prune": {"grace": "0s"}, **spec})
        self.plane.kubectl("apply", "--server-side", "-f", "-", input=encode(estate).decode())

    def status(self, name: str, *keys: str) -> object:
        return dig(self.plane.read(ESTATES.path("default", name)), "status", *keys)

    def exists(self, path: str) -> bool:
        return self.plane.read(f"/api/v1/namespaces/default/{path}") is not None

    def until_healthy(self) -> None:
        """The Estate's status can be older than a rollout, so the Deployment is asked first."""
        self.plane.kubectl("rollout", "status", "deployment/web", f"--timeout={_PATIENCE}s")
        self.until("shop to be healthy", lambda: not self.status("shop", "unhealthy"))

    def until(self, what: str, reached: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not reached():
            self.plane.check()
            self.kubelet.check()
            self.operator.child.check()
            if time.monotonic() > deadline:
                raise SandboxError(f"waited {_PATIENCE} seconds for {what}, in vain")
            time.sleep(0.1)


def run(pause: float) -> None:
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    say("Starting etcd, the API server, the controller manager and the operator, all on loopback.")
    try:
        with ControlPlane() as plane:
            os.environ["KUBECONFIG"] = str(plane.kubeconfig)  # for the estate commands, which run in this process
            with progress("Installing Estate"):
                plane.install()
            with Kubelet(plane) as kubelet, Operator(plane, renderers=()) as operator:
                demo = Demo(plane, kubelet, operator, pause)
                for step in (
                    demo.apply,
                    demo.repair,
                    demo.conflict,
                    demo.prune,
                    demo.share,
                    demo.approve,
                    demo.rollback,
                    demo.metrics,
                ):
                    step()
    except SandboxError as error:
        raise Failure(str(error)) from error
    line()
    say("That was the tour, and the cluster is gone. For one to try things on: estate sandbox --pods")
