"""Where the API server is and who we are to it, by way of the official client's kubeconfig loader."""

import asyncio
import os
import ssl
import time
from pathlib import Path
from typing import Any

from yarl import URL

_REREAD_AFTER = 60.0
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class CredentialsError(Exception):
    pass


class Credentials:
    """Read again every minute and after a 401, so that rotated tokens and exec plugins keep working.

    The loader writes a kubeconfig's certificates to files, in `temp_dir` if one is given.
    """

    def __init__(
        self, kubeconfig: str | None = None, context: str | None = None, *, temp_dir: str | None = None
    ) -> None:
        self._temp_dir = temp_dir
        self._kubeconfig = kubeconfig or os.environ.get("KUBECONFIG")
        self._context = context
        self._lock = asyncio.Lock()
        self.in_cluster = not (self._kubeconfig or context) and "KUBERNETES_SERVICE_HOST" in os.environ
        self.namespace = "default"
        self._identity: dict[str, str] = {}
        self._certificates: list[bytes] | None = None
        self._fresh_until = 0.0
        self._load()

    async def headers(self) -> dict[str, str]:
        if time.monotonic() > self._fresh_until:
            async with self._lock:
                if time.monotonic() > self._fresh_until:
                    try:
                        await asyncio.to_thread(self._load)
                    except CredentialsError:
                        # The file may be half rewritten. What we have may still work.
                        self._fresh_until = time.monotonic() + 1
        return self._headers

    def expire(self) -> None:
        self._fresh_until = 0.0

    def _load(self) -> None:
        from kubernetes import client  # slow to import, and `estate --help` does not need it

        settings = client.Configuration()
        try:
            if self.in_cluster:
                self._load_in_cluster(settings)
            else:
                self._load_kubeconfig(settings)
            token = next((entry["value"] for entry in settings.auth_settings().values() if entry["value"]), None)
            self._load_tls(settings)
        except Exception as error:  # the loader raises anything from ConfigException to TypeError
            place = "the pod's service account" if self.in_cluster else self._kubeconfig or "~/.kube/config"
            # A YAML error quotes the line, which may be the token.
            cause = "it is not valid YAML" if hasattr(error, "problem_mark") else error
            raise CredentialsError(f"cannot read credentials from {place}: {cause}") from error
        self.server: str = settings.host.rstrip("/")
        self.server_name: str | None = settings.tls_server_name or None
        self.proxy: URL | None = URL(settings.proxy) if settings.proxy else None
        self._headers = {**self._identity, **({"Authorization": token} if token else {})}
        self._fresh_until = time.monotonic() + _REREAD_AFTER

    def _load_in_cluster(self, settings: Any) -> None:
        from kubernetes import config

        config.load_incluster_config(client_configuration=settings)
        self.namespace = _POD_NAMESPACE.read_text().strip()

    def _load_kubeconfig(self, settings: Any) -> None:
        from kubernetes.config import kube_config

        merged = kube_config.KubeConfigMerger(self._kubeconfig or "~/.kube/config").config
        if merged is None:
            raise FileNotFoundError("there is no such file. Pass --kubeconfig or set KUBECONFIG")
        loader = kube_config.KubeConfigLoader(
            merged, active_context=self._context, config_base_path=None, temp_file_path=self._temp_dir
        )
        loader.load_and_set(settings)
        context = loader.current_context["context"]
        self.namespace = context.get("namespace") or "default"
        # The loader ignores `as`; without it we would act with more rights than the kubeconfig means.
        user = merged["users"].get_with_name(context["user"], safe=True) if context.get("user") else None
        acting_as = user["user"].safe_get("as") if user and user.safe_get("user") else None
        self._identity = {"Impersonate-User": acting_as} if acting_as else {}

    def _load_tls(self, settings: Any) -> None:
        files = (settings.ssl_ca_cert, settings.cert_file, settings.key_file)
        certificates = [Path(file).read_bytes() for file in files if file]
        if certificates == self._certificates:
            return  # connections are pooled by context, so a new one would drop them all
        tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13 would refuse many clusters' own CAs
        if not settings.verify_ssl:
            tls.check_hostname = False
            tls.verify_mode = ssl.CERT_NONE
        if settings.cert_file:
            tls.load_cert_chain(settings.cert_file, settings.key_file)
        self.tls: ssl.SSLContext = tls
        self._certificates = certificates
