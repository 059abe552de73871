"""etcd, kube-apiserver and kube-controller-manager on loopback. Without a `Kubelet`, pods stay Pending."""

import base64
import os
import secrets
import ssl
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, Self

import orjson
import yaml

from estate import bundle
from estate.model.json import Json, dig
from estate.model.resource import DUCK_TYPES, ESTATES, Resource
from estate.sandbox.errors import SandboxError
from estate.sandbox.keys import write_keys
from estate.sandbox.processes import Child, Family, free_port, probe
from estate.sandbox.programs import Programs

Component = Literal["etcd", "kube-apiserver", "kube-controller-manager"]
COMPONENTS: tuple[Component, ...] = ("etcd", "kube-apiserver", "kube-controller-manager")
_CLUSTER_ROLES = "/apis/rbac.authorization.k8s.io/v1/clusterroles"


class ControlPlane:
    """A context manager. `kubeconfig` is an administrator's, and `folder` holds the logs until the end."""

    def __init__(self, programs: Programs | None = None, *, apiserver_flags: Sequence[str] = ()) -> None:
        self.programs = programs or Programs.from_environment()
        self._apiserver_flags = apiserver_flags
        self.running: dict[Component, Child] = {}

    def __enter__(self) -> Self:
        for name in (*COMPONENTS, "kubectl"):
            self.programs.find(name)
        with ExitStack() as stack:
            self._family = stack.enter_context(Family())
            self.folder = self._family.folder
            self._configure()
            for name in COMPONENTS:
                self.start(name)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def kubectl(self, *args: str | Path, input: str | None = None) -> str:
        """Runs kubectl as the administrator and returns its output. Raises SandboxError with its complaint."""
        done = subprocess.run(
            [self.programs.find("kubectl"), *args],
            input=input or "",
            capture_output=True,
            encoding="utf-8",
            env={**os.environ, "KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self.folder / "kubectl")},
        )
        if done.returncode:
            raise SandboxError(f"kubectl {' '.join(map(str, args))}: {done.stderr.strip() or done.stdout.strip()}")
        return done.stdout

    def read(self, path: str) -> Json | None:
        """One JSON document of the API, or None if it cannot be had."""
        document: Json | None = orjson.loads(self._get(path) or b"null")
        return document

    def install(self) -> None:
        """Applies deploy/ as a user would, and waits until Estates are served and namespace admins may make them."""
        self.kubectl("apply", "--server-side", "-k", bundle.deploy())
        self.running["kube-apiserver"].wait_until(lambda: self._serves(ESTATES) and self._serves(DUCK_TYPES))
        self.running["kube-controller-manager"].wait_until(lambda: self._admin_role_covers("estates"))

    def kubeconfig_for(self, namespace: str, account: str) -> Path:
        """A kubeconfig with a token, good for a year, of a ServiceAccount that exists."""
        token = self.kubectl("create", "token", f"--namespace={namespace}", "--duration=8760h", account)
        return self._write_kubeconfig(f"{namespace}_{account}", token.strip(), namespace)

    def start(self, name: Component) -> None:
        child = self.running[name] = self._family.start(name, [self.programs.find(name), *self._flags[name]])
        child.wait_until(lambda: self._ready(name))

    def stop(self, name: Component) -> None:
        """Stops it as a crash would. Its data stays."""
        if name == "etcd":  # before 3.4.21 it answers a write before it logs it; a health check waits for that
            probe(self._etcd_port, "/health")
        self.running.pop(name).stop()

    def restart(self, name: Component) -> None:
        self.stop(name)
        self.start(name)

    def check(self) -> None:
        """Raises SandboxError if a component has exited."""
        for child in self.running.values():
            child.check()

    def _ready(self, name: Component) -> bool:
        if name == "etcd":
            listening = probe(self._etcd_port, "/version")
            return bool(listening) and ("kube-apiserver" not in self.running or self._ready("kube-apiserver"))
        if name == "kube-apiserver":
            return bool(self._get("/readyz"))
        # The controller manager has no port here. It is ready when the work that callers rely on is done.
        return bool(self._get("/api/v1/namespaces/default/serviceaccounts/default")) and self._admin_role_covers("pods")

    def _serves(self, resource: Resource) -> bool:
        return f'"{resource.plural}"'.encode() in (self._get(f"/apis/{resource.api_version}") or b"")

    def _admin_role_covers(self, resource: str) -> bool:
        rules: list[Json] = dig(self.read(f"{_CLUSTER_ROLES}/admin"), "rules") or []
        return any(resource in rule["resources"] and "create" in rule["verbs"] for rule in rules)

    def _get(self, path: str) -> bytes | None:
        return probe(self._port, path, self._tls, {"Authorization": f"Bearer {self._token}"})

    def _configure(self) -> None:
        self._port, self._etcd_port = free_port(), free_port()
        self.server = f"https://127.0.0.1:{self._port}"
        self._keys = keys = write_keys(self.folder)
        self._tls = ssl.create_default_context(cafile=keys.certificate)
        self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self._token, controller_token = secrets.token_hex(16), secrets.token_hex(16)
        tokens = self.folder / "tokens.csv"
        tokens.write_text(
            f"{self._token},admin,admin,system:masters\n{controller_token},system:kube-controller-manager,controllers\n"
        )
        self.kubeconfig = self._write_kubeconfig("admin", self._token, "default")
        etcd, peer = f"http://127.0.0.1:{self._etcd_port}", f"http://127.0.0.1:{free_port()}"
        self._flags: dict[Component, list[str]] = {
            "etcd": [
                f"--data-dir={self.folder / 'etcd'}",
                f"--listen-client-urls={etcd}",
                f"--advertise-client-urls={etcd}",
                f"--listen-peer-urls={peer}",
                f"--initial-advertise-peer-urls={peer}",
                f"--initial-cluster=default={peer}",
                "--unsafe-no-fsync",  # the data does not outlive the machine anyway
                f"--quota-backend-bytes={8 << 30}",
            ],
            "kube-apiserver": [
                f"--etcd-servers={etcd}",
                "--bind-address=127.0.0.1",
                f"--secure-port={self._port}",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",  # Endpoints may not hold a loopback address
                f"--tls-cert-file={keys.certificate}",
                f"--tls-private-key-file={keys.serving}",
                f"--token-auth-file={tokens}",
                "--authorization-mode=RBAC",
                "--service-account-issuer=https://kubernetes.default.svc",
                f"--service-account-key-file={keys.accounts}",
                f"--service-account-signing-key-file={keys.accounts}",
                "--service-cluster-ip-range=10.96.0.0/16",
                # Otherwise it dials the cluster IP of a webhook's Service, an address outside this machine.
                "--enable-aggregator-routing",
                "--allow-privileged",
                *self._apiserver_flags,
            ],
            "kube-controller-manager": [
                f"--kubeconfig={self._write_kubeconfig('controllers', controller_token, 'default')}",
                "--use-service-account-credentials",  # as in a real cluster; an admin would pass every policy
                f"--service-account-private-key-file={keys.accounts}",
                f"--root-ca-file={keys.certificate}",
                f"--flex-volume-plugin-dir={self.folder / 'volume-plugins'}",  # it makes this folder
                "--secure-port=0",
                "--leader-elect=false",
                "--kube-api-qps=500",
                "--kube-api-burst=1000",
            ],
        }

    def _write_kubeconfig(self, user: str, token: str, namespace: str) -> Path:
        authority = base64.b64encode(self._keys.certificate.read_bytes()).decode()
        name = "estate-sandbox"
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": {"server": self.server, "certificate-authority-data": authority}}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": user, "namespace": namespace}}],
            "current-context": name,
        }
        path, draft = self.folder / f"{user}.kubeconfig", self.folder / f"{secrets.token_hex(8)}.draft"
        draft.touch(0o600)
        draft.write_text(yaml.safe_dump(config))
        return draft.replace(path)  # a running process may be reading the one before
