"""A long, seeded mix of faults under constant change, on a real control plane.

Each round sets a fault, makes changes, lifts the fault, waits for convergence and checks the invariants.
"""

import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import click

from estate.sandbox.control_plane import ControlPlane
from estate.sandbox.processes import Family
from tests.harness.git_server import GitServer
from tests.harness.kube import Kube
from tests.harness.manifests import crd
from tests.harness.replica import Replica
from tests.harness.site import Site
from tests.harness.waiting import eventually
from tests.soak.faults import Faults
from tests.soak.fleet import Fleet
from tests.soak.gauges import trends
from tests.soak.rollbacks import Rollbacks
from tests.soak.rollouts import Rollouts

_PATIENCE = 180
_CHANGES_A_ROUND = 4


class Soak:
    def __init__(self, stack, seed):
        self._chance = chance = random.Random(seed)
        plane = stack.enter_context(ControlPlane())
        plane.install()
        kube = Kube(plane.kubeconfig)
        git = stack.enter_context(GitServer(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        self.operator = stack.enter_context(Replica(plane, "--watch-timeout", "15", family=Family)).start()
        self._faults = Faults(plane, kube, self.operator, chance)
        self._fleets = [Fleet(_site(kube), chance, repository) for repository in (None, git.repository())]
        self._rollbacks = Rollbacks(_site(kube), chance, git.repository("rollbacks"))
        self._fleets += [self._rollbacks, Rollouts(_site(kube), git.repository("rollouts"))]
        self._checked = 0.0
        self._process = None
        self._readings = []  # of the latest process
        self._struck = Counter()
        self._slowest = (0.0, "")
        self.rounds = 0
        self.fault = "the start"

    def run(self, seconds):
        """Kills end after the first third, so that one process lives long enough to show a leak."""
        began = time.monotonic()
        self._settle()
        while (spent := time.monotonic() - began) < seconds:
            self.rounds += 1
            self.fault, fault = self._faults.choose(may_kill=spent < seconds / 3)
            next(fault)
            for _ in range(_CHANGES_A_ROUND):
                for fleet in self._fleets:
                    fleet.change()
                time.sleep(self._chance.uniform(0, 0.6))
            try:
                next(fault)
            except StopIteration as end:
                self._struck[self.fault] += end.value
            self._settle()

    def summary(self):
        """Returns whether anything leaks."""
        print(f"{self.rounds} rounds, {sum(fleet.changes for fleet in self._fleets)} changes")
        print(f"{self._rollbacks.rollbacks} rollbacks")
        print("faults that struck:", ", ".join(f"{name} {count}" for name, count in self._struck.most_common()))
        print("slowest convergence: {:.1f} s, after {}".format(*self._slowest))
        print(f"the last process, over {len(self._readings)} rounds:")
        found = list(trends(self._readings))
        for name, early, late, peak, leaks in found:
            print(f"  {name:12} early {early:4.0f}   late {late:4.0f}   peak {peak:4.0f}{'   LEAKS' * leaks}")
        return any(leaks for *_, leaks in found)

    def _settle(self):
        began = time.monotonic()
        eventually(lambda: all(fleet.has_converged() for fleet in self._fleets), _PATIENCE)
        self._slowest = max(self._slowest, (time.monotonic() - began, self.fault))
        requests, self._checked = self.operator.proxy.requests(self._checked), time.monotonic()
        for fleet in self._fleets:
            fleet.check(requests)
        assert self.operator.running, "the operator has exited"
        if self._process is not self.operator.child:
            self._process, self._readings = self.operator.child, []
        self._readings.append(self.operator.metrics())


def _site(kube):
    site = Site(kube)
    site.grant_everything()
    kube.apply(crd(site.group))
    eventually(lambda: site.group in str(kube.request("GET", "/apis")))
    return site


@click.command(help=__doc__)
@click.option("--minutes", type=click.FloatRange(0, min_open=True), default=30, show_default=True)
@click.option("--seed", type=int, default=1, show_default=True, help="It fixes the choices, but not the timing.")
def main(minutes, seed):
    print(f"Soaking for {minutes:g} minutes with seed {seed}", flush=True)
    with ExitStack() as stack:
        soak = Soak(stack, seed)
        try:
            soak.run(minutes * 60)
            assert not soak.operator.tracebacks(), "the operator logged a traceback"
        except AssertionError as error:
            soak.summary()
            with tempfile.NamedTemporaryFile("w", prefix="estate-soak-", suffix=".log", delete=False) as kept:
                kept.write(soak.operator.log())
            sys.exit(f"FAILED in round {soak.rounds} ({soak.fault}): {error}\nThe operator's log is in {kept.name}")
        if soak.summary():
            sys.exit("FAILED: the operator leaks")
    print("Every round converged, and every invariant held.")


if __name__ == "__main__":
    main()
