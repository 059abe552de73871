"""Child processes that cannot outlive their parent."""

import http.client
import os
import random
import signal
import socket
import ssl
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from estate.sandbox.errors import SandboxError

# The guard reads a pipe that only we hold open, so it wakes however we end, SIGKILL included.
_GUARD = "read _; kill -s KILL 0"
# The sweeper reads one that only the guard holds open, so it wakes when the group is killed and writes no more.
_SWEEPER = 'read _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }'
# Below the kernel's range for outgoing connections, one of which could take a port while its server restarts.
PORTS = range(15000, 32000)
_START_SECONDS = 120
_given: deque[int] = deque(maxlen=500)


def free_port() -> int:
    """Not one that was given before: its server may be starting, or stopped for a while."""
    while True:
        port = random.SystemRandom().choice(PORTS)
        with socket.socket() as trial, suppress(OSError):
            trial.bind(("127.0.0.1", port))
            if port not in _given:
                _given.append(port)
                return port


def probe(
    port: int, path: str, tls: ssl.SSLContext | None = None, headers: Mapping[str, str] | None = None
) -> bytes | None:
    """The body of a 200 from loopback, or None. Unlike urllib, it pays no heed to proxy settings."""
    connection = (
        http.client.HTTPSConnection("127.0.0.1", port, timeout=5, context=tls)
        if tls
        else http.client.HTTPConnection("127.0.0.1", port, timeout=5)
    )
    try:
        with closing(connection):
            connection.request("GET", path, headers=headers or {})
            response = connection.getresponse()
            return response.read() if response.status == 200 else None
    except (OSError, http.client.HTTPException):
        return None


@dataclass(frozen=True, slots=True)
class Child:
    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def check(self) -> None:
        if (code := self.process.poll()) is not None:
            raise SandboxError(f"{self.name} exited with status {code}. Its log ends:\n{self._tail()}")

    def wait_until(self, ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise SandboxError(f"{self.name} was not ready in {_START_SECONDS} s. Its log ends:\n{self._tail()}")
            time.sleep(0.1)

    def stop(self, grace: float = 0) -> None:
        if grace:
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(grace)
        self.process.kill()
        self.process.wait()

    def _tail(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-15:])


class Family:
    """A context manager: a process group and a private folder, both gone when it ends or when this process does.

    The terminal's Ctrl-C does not reach the group, so the parent can stop its children in order.
    """

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="estate-"))
        self._children: list[Child] = []
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD], stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0
        )
        self._sweeper = subprocess.Popen(
            ["/bin/sh", "-c", _SWEEPER, "estate-sweeper", self.folder],
            stdin=self._guard.stdout,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        return self

    def __exit__(self, *_: object) -> None:
        os.killpg(self._guard.pid, signal.SIGKILL)
        self._guard.communicate()
        for child in self._children:
            child.process.wait()
        self._sweeper.wait()

    def start(self, name: str, command: Sequence[str | Path], environment: Mapping[str, str] | None = None) -> Child:
        log = self.folder / f"{name}.log"
        try:
            process = self._spawn(command, environment, log)
        except OSError as error:
            raise SandboxError(f"cannot start {command[0]}: {error.strerror}") from error
        self._children.append(Child(name, process, log))
        return self._children[-1]

    def _spawn(
        self, command: Sequence[str | Path], environment: Mapping[str, str] | None, log: Path
    ) -> subprocess.Popen[bytes]:
        with log.open("ab") as output:
            return subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                process_group=self._guard.pid,
            )
