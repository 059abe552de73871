"""Compares any chart under helm and under an Estate: `python -m tests.compare_chart CHART INSTALL_JSON UPGRADE_JSON`.

Run a chart that you did not write in a network namespace with only loopback, since it may register webhooks.
"""

import json
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from estate.plan.protection import PROTECTED_KINDS
from estate.sandbox.control_plane import ControlPlane
from estate.sandbox.kubelet import Kubelet
from tests.harness.fixtures import RunningOperator
from tests.harness.git_server import GitServer
from tests.harness.kube import Kube
from tests.harness.like_helm import EstateSide, HelmSide, differences
from tests.harness.site import Site

SPEC = {"scope": {"namespaces": ["*"], "clusterResources": True}, "prune": {"limit": 1000}}
PROTECTED = tuple(f"only under estate: {kind.partition('.')[0]} " for kind in PROTECTED_KINDS)
NOT_DECLARED = {"Event", "Endpoints", "EndpointSlice", "ComponentStatus", "Binding", "Lease", "Node"}


def kinds(plane):
    rows = (line.split() for line in plane.kubectl("api-resources", "--verbs=list,watch", "--no-headers").splitlines())
    return [f"{row[-1]}.{row[-3].rpartition('/')[0]}" for row in rows if row[-1] not in NOT_DECLARED]


def run(tool, chart, steps):
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane())
        plane.install()
        stack.enter_context(Kubelet(plane))
        site = Site(Kube(plane.kubeconfig), "charts")
        if tool == "helm":
            side = HelmSide(plane, site, chart, kinds(plane), everywhere=True)
        else:
            site.grant_everything()
            stack.callback(RunningOperator(plane).start().stop)
            git = stack.enter_context(GitServer(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
            side = EstateSide(git, site, chart, kinds(plane), everywhere=True, spec=SPEC)
        return [side.step(values, lambda: kinds(plane)) for values in steps]


def is_made_up(name, path):
    return name.startswith("Secret ") or path.endswith("caBundle") or "checksum" in path


def main(chart, install, upgrade):
    steps = {"install": json.loads(install), "upgrade": json.loads(upgrade), "uninstall": None}
    agree = True
    for name, helms, ours in zip(
        steps, *(run(tool, Path(chart), steps.values()) for tool in ("helm", "estate")), strict=True
    ):
        found = differences(helms, ours, is_made_up)
        kept = [line for line in found if line.startswith(PROTECTED)]
        found = [line for line in found if line not in kept]
        print(f"{len(kept)} of a protected kind are kept; " * bool(kept), end="")
        print(f"{name}: {len(helms[1])} objects, {len(helms[0])} turns, {len(found)} differences", *found, sep="\n  ")
        agree &= not found
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
