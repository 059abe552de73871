"""`estate run` as a child process, with no more rights than deploy/ gives it."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Self

from estate.model.identity import OPERATOR_NAMESPACE
from estate.sandbox.control_plane import ControlPlane
from estate.sandbox.errors import SandboxError
from estate.sandbox.processes import Family, free_port, probe
from estate.sandbox.programs import RENDERERS

# -P keeps the working folder off the import path.
ESTATE = (sys.executable, "-P", "-c", "from estate.cli.main import main; main(prog_name='estate')")


class Operator:
    """A context manager that is entered once the operator is ready. `plane` must be installed.

    `url` is the root of /metrics and the probes. `notes` says which renderers could not be had.
    """

    _family = Family

    def __init__(
        self,
        plane: ControlPlane,
        flags: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
        renderers: Sequence[str] = RENDERERS,
    ) -> None:
        self._plane = plane
        self._flags = flags
        self._renderers = renderers
        self._environment = environment or {}
        self.notes: list[str] = []

    def __enter__(self) -> Self:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        kubeconfig = self._plane.kubeconfig_for(OPERATOR_NAMESPACE, "estate-operator")
        with ExitStack() as stack:
            family = stack.enter_context(self._family())
            self.bin = self._plane.programs.link(["kubectl"], family.folder / "bin")
            for name in self._renderers:
                try:
                    self._plane.programs.link([name], self.bin)
                except SandboxError as error:  # plain manifests need none of them
                    self.notes.append(f"Going on without {name}: {error}")
            self.path = f"{self.bin}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
            environment = {
                **os.environ,
                "PATH": self.path,
                "TMPDIR": str(family.folder),  # the kubeconfig loader removes its files only on a clean exit
                "ESTATE_CACHE_DIR": str(family.folder / "cache"),
                **self._environment,
            }
            command = [*ESTATE, "run", "--kubeconfig", str(kubeconfig), "--listen", f"127.0.0.1:{port}", *self._flags]
            self.child = family.start("operator", command, environment)
            self.log = self.child.log
            self.child.wait_until(lambda: probe(port, "/readyz") is not None)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            self.child.stop(grace=5)
