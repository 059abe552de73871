"""An operator that reaches the API server through a proxy of its own, and that may be killed and started again."""

import json
import signal
import urllib.error
import urllib.request
from contextlib import ExitStack

import yaml
from prometheus_client.parser import text_string_to_metric_families

from estate.sandbox.operator import ESTATE
from estate.sandbox.processes import free_port
from tests.harness.forks import ForkingFamily
from tests.harness.proxy import Proxy


class Replica:
    """A context manager. It has the token of `account`, and its log goes on across restarts."""

    def __init__(self, plane, *flags, account=("estate-system", "estate-operator"), family=ForkingFamily):
        self._new_family = family
        self._plane = plane
        self._flags = flags
        self._account = account
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.child = None

    def __enter__(self):
        with ExitStack() as stack:
            self.proxy = stack.enter_context(Proxy(self._plane))
            self._family = stack.enter_context(self._new_family())
            self.cache = self._family.folder / "cache"
            self._kubeconfig = self._family.folder / "kubeconfig"
            config = yaml.safe_load(self._plane.kubeconfig_for(*self._account).read_text())
            self.use_token(config["users"][0]["user"]["token"])
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, failure, *_):
        with self._cleanup:
            if failure is None:
                assert not self.tracebacks()

    def use_token(self, token):
        config = {
            "clusters": [{"name": "proxy", "cluster": {"server": self.proxy.url}}],
            "users": [{"name": "operator", "user": {"token": token}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "operator"}}],
            "current-context": "proxy",
        }
        draft = self._kubeconfig.with_suffix(".draft")
        draft.write_text(json.dumps(config))
        draft.replace(self._kubeconfig)

    def launch(self, wrapper=()):
        """Does not wait. `wrapper` is a command that runs its arguments."""
        places = ["--kubeconfig", self._kubeconfig, "--cache-dir", self.cache, "--listen", f"127.0.0.1:{self._port}"]
        flags = [*places, "--allow-source", "127.0.0.1", "--log-level", "debug", *self._flags]
        self.child = self._family.start("operator", [*wrapper, *ESTATE, "run", *flags])
        return self

    def start(self):
        """Unless it runs. Returns once it is ready."""
        if not self.running:
            self.launch()
        self.child.wait_until(lambda: self.probe("/readyz") == 200)
        return self

    @property
    def running(self):
        return self.child is not None and self.child.process.poll() is None

    def signal(self, number):
        self.child.process.send_signal(number)

    def kill(self):
        self.signal(signal.SIGKILL)

    def crash(self):
        """Kills it if it runs, and waits until it has gone."""
        if self.child:
            self.child.stop()

    def exit_status(self, timeout=30):
        return self.child.process.wait(timeout)

    def log(self):
        return self.child.log.read_text() if self.child else ""

    def tracebacks(self):
        return [line for line in self.log().splitlines() if "Traceback" in line]

    def probe(self, path):
        """The status code, or None while nothing listens."""
        return self._get(path)[0]

    def metrics(self):
        """The sum of each metric's samples. Empty while nothing listens."""
        sums = {}
        for family in text_string_to_metric_families(self._get("/metrics")[1]):
            for sample in family.samples:
                sums[sample.name] = sums.get(sample.name, 0) + sample.value
        return sums

    @property
    def leads(self):
        return self.metrics().get("estate_leader") == 1

    def _get(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(self.url + path, timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""
        except OSError:
            return None, ""
