"""A stand-in for a kubelet, in a thread of this process. Pods are simulated: no container ever runs."""

import asyncio
import threading
import traceback
from contextlib import ExitStack, suppress
from typing import Self

from estate.cluster.api import Api
from estate.cluster.connection import Connection
from estate.cluster.credentials import Credentials
from estate.model.json import dig
from estate.sandbox.control_plane import ControlPlane
from estate.sandbox.errors import SandboxError
from estate.sandbox.node import NODE, NODES, SimulatedNode


class Kubelet:
    """A context manager that is entered once its Node takes pods. `log` lists the requests that failed."""

    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self._crash = ""

    def __enter__(self) -> Self:
        self.log = self._plane.folder / "kubelet.log"
        self.log.touch()
        with ExitStack() as stack:
            loop = asyncio.new_event_loop()
            stack.callback(loop.close)
            task = loop.create_task(self._run())
            thread = threading.Thread(target=loop.run_until_complete, args=[task], name="kubelet", daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(lambda: loop.call_soon_threadsafe(task.cancel))
            self._plane.running["kube-controller-manager"].wait_until(self._takes_pods)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def check(self) -> None:
        """Raises SandboxError if the simulation has crashed."""
        if self._crash:
            raise SandboxError(f"the simulated kubelet crashed:\n{self._crash}")

    def _takes_pods(self) -> bool:
        """A new Node is tainted until the controller manager sees it Ready. Until then a DaemonSet wants no pods."""
        self.check()
        node = self._plane.read(NODES.path(name=NODE))
        return bool(dig(node, "status", "conditions")) and not dig(node, "spec", "taints")

    async def _run(self) -> None:
        try:
            # The plane's folder is removed even after SIGKILL.
            credentials = Credentials(str(self._plane.kubeconfig), temp_dir=str(self._plane.folder))
            with suppress(asyncio.CancelledError), self.log.open("a", buffering=1) as log:
                async with Connection(credentials) as connection:
                    await SimulatedNode(Api(connection), lambda text: log.write(f"{text}\n")).run()
        except Exception:
            self._crash = traceback.format_exc()
