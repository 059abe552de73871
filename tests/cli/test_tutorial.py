"""The two ways in for a newcomer, each on a control plane of its own."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from estate.cli.main import main
from estate.sandbox.control_plane import ControlPlane
from estate.sandbox.operator import Operator
from tests.harness.programs import program
from tests.harness.waiting import eventually

ROOT = Path(__file__).resolve().parents[2]
ONLY_LOOKS = ("estate get", "estate status", "estate tree", "estate who", "kubectl get")


def steps():
    for block in re.findall(r"```console\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, _, output = step.partition("\n")
            yield command, output.strip()


def follow(command, expected):
    if command.startswith("estate "):
        result = CliRunner().invoke(main, shlex.split(command)[1:], input="y\n")
        code, output = result.exit_code, result.output
    else:
        done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        code, output = done.returncode, done.stdout
    assert code == (1 if command.startswith("estate plan") else 0), f"{command}\n{output}"
    assert re.search(".*".join(map(re.escape, expected.split("…"))), output, re.DOTALL), f"{command}\n{output}"
    return True


def test_the_tutorial_goes_as_written_from_an_empty_cluster(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{program('kubectl').parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("KUBECACHEDIR", str(tmp_path / "cache"))
    monkeypatch.setenv("COLUMNS", "80")
    install, *rest = steps()
    with ControlPlane() as plane:
        monkeypatch.setenv("KUBECONFIG", str(plane.kubeconfig))
        assert "run `estate install`" in " ".join(CliRunner().invoke(main, ["get"]).stderr.split())
        follow(*install)
        with Operator(plane):
            for command, expected in rest:  # a reader is slower than the operator, and this test is not
                eventually(lambda: follow(command, expected), 20 if command.startswith(ONLY_LOOKS) else 0)  # noqa: B023
        plane.kubectl("scale", "-n", "estate-system", "deployment/estate-operator", "--replicas=1")
        refused = CliRunner().invoke(main, ["install", "--replicas", "0"])
        assert (refused.exit_code, "--force-conflicts" in refused.stderr) == (2, True)
        forced = CliRunner().invoke(main, ["install", "--replicas", "0", "--force-conflicts"])
        assert re.findall(r"(\S+) (?:configured|created)", forced.stdout) == ["estate-system/estate-operator"]
        plane.kubectl("apply", "-f", ROOT / "deploy/namespaced/namespace-role.yaml")
        assert "would grant" in " ".join(CliRunner().invoke(main, ["install", "--replicas", "0"]).stderr.split())


def test_the_demo_takes_no_input_and_leaves_nothing_behind(tmp_path):
    done = subprocess.run(
        [Path(sys.executable).with_name("estate"), "demo"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        env={**os.environ, "TMPDIR": str(tmp_path), "KUBECONFIG": "absent"},
    )
    assert done.returncode == 0, done.stdout + done.stderr
    shown = ("held by kubectl", "5          web:2", "also estate:default/shop", "Approved.", "estate_conflicts{")
    assert [words for words in shown if words not in done.stdout] == []
    assert "simulated" in done.stdout
    assert "Progressing" not in done.stdout
    assert not list(tmp_path.iterdir())
