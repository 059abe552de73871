"""Starts `estate run` by a fork of a process that has imported it, since imports are most of a start's cost.

The tutorial, the upgrade, `kopf run`, the sandbox and the image are tested with a new interpreter.
"""

import multiprocessing.connection
import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress

from estate.sandbox.operator import ESTATE, Operator
from estate.sandbox.processes import Family
from tests.harness.waiting import eventually

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload([__name__, "estate.cli.main", "estate.cli.actions.run", "kubernetes.config"])


class ForkingFamily(Family):
    def _spawn(self, command, environment, log):
        if tuple(command[: len(ESTATE)]) != ESTATE:
            return super()._spawn(command, environment, log)
        log.touch()
        arguments = list(map(str, command[len(ESTATE) :]))
        return _Fork(arguments, dict(environment or os.environ), log, self._guard.pid)


class ForkedOperator(Operator):
    _family = ForkingFamily


class _Fork:
    """As much of a Popen as the tests use."""

    def __init__(self, arguments, environment, log, group):
        self._process = _SERVER.Process(target=_run, args=(arguments, environment, log, group), daemon=True)
        self._process.start()
        self._lock = threading.Lock()  # the status comes through a pipe, and can be read only once
        self.pid = self._process.pid
        with suppress(ProcessLookupError):  # until it is in the group, the family's end would miss it
            eventually(lambda: os.getpgid(self.pid) == group)

    def poll(self):
        with self._lock:
            return self._process.exitcode

    def wait(self, timeout=None):
        if self.poll() is None and not multiprocessing.connection.wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired("estate run", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(arguments, environment, log, group):
    from estate.cli.main import main

    os.setpgid(0, group)
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(output, stream.fileno())
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None  # it follows the new TMPDIR
    main(arguments, prog_name="estate")
