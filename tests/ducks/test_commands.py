import json
import subprocess

import pytest
import yaml
from click.testing import CliRunner

from estate.cli.commands.ducks import ducks
from tests.harness.ducks import ADDRESS, NUMBER, crd, duck_type, fields, install, new_group
from tests.harness.programs import program

LIAR = fields(status=fields(address=fields(url=NUMBER)))


def run(*arguments, input=None):
    return CliRunner().invoke(ducks, list(map(str, arguments)), input=input, catch_exceptions=False)


def verdicts(result):
    return {row["kind"]: row["reasons"] for row in json.loads(result.stdout)}


def test_generate_goes_from_a_manifest_to_python_and_back(tmp_path):
    definition = duck_type("example.com", fields(status=ADDRESS))
    (tmp_path / "type.yaml").write_text(yaml.safe_dump(definition), encoding="utf-16", newline="\r\n")
    (tmp_path / "things.py").write_text(run("generate", tmp_path / "type.yaml").stdout)
    del definition["spec"]["versions"][0]["refs"]
    assert yaml.safe_load(run("generate", f"{tmp_path}/things.py:Thing", "--group", "example.com").stdout) == definition


def test_of_the_crds_that_flux_installs_its_sources_are_artifacts():
    exported = subprocess.run([program("flux"), "install", "--export"], capture_output=True, text=True, check=True)
    result = run("check", "artifact", "-f", "-", "-o", "json", input=exported.stdout)
    found = verdicts(result)
    assert (found["GitRepository"], found["OCIRepository"], result.exit_code) == ([], [], 1)
    assert found["Kustomization"] == ["status.artifact.url is missing: there is no status.artifact"]


@pytest.mark.parametrize(
    ("arguments", "input", "words"),
    [
        (["generate", "absent.yaml"], None, "cannot read absent.yaml"),
        (["generate", "-"], "a: [", "-:"),
        (["generate", "-"], json.dumps(duck_type("example.com", {}) | {"spec": {}}), "spec.group"),
        (["generate", "-"], json.dumps(duck_type("example.com", fields(a=1))), "properties.a"),
        (["generate", "addressable", "--version", "v9"], None, "only v1"),
        (["generate", "estate.ducks:Addressable"], None, "--group"),
        (["generate", "estate.ducks:Addressable", "--group", "No Group"], None, "spec.group"),
        (["check", "json:loads"], None, "no subclass of estate.ducks.Duck"),
        (["check", "absent_module:Duck"], None, "cannot import absent_module"),
        (["check", "addressable", "-f", "-"], json.dumps(duck_type("example.com", {})), "holds no CustomResource"),
        (["check", "addressable", "-f", "-"], json.dumps(crd("a.io", "A", {}) | {"spec": {}}), "as.a.io is malformed"),
        (["list", "--kubeconfig", "absent"], None, "cannot read credentials"),
    ],
)
def test_bad_input_is_named(arguments, input, words):
    result = run(*arguments, input=input)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr


def test_list_and_check_show_members_and_reasons_without_an_operator(control_plane, kube):
    group, cluster = new_group(), ("--kubeconfig", control_plane.kubeconfig)
    name = f"things.{group}"
    kube.apply(duck_type(group, fields(status=ADDRESS)))
    for kind, schema in (("Honest", fields(status=ADDRESS)), ("Liar", LIAR)):
        install(kube, crd(group, kind, schema, labels={f"{group}/thing": "true"}))

    listed = run("list", *cluster)
    ours = [line.split(None, 4)[2::2] for line in listed.stdout.splitlines() if line.startswith(name)]
    assert ours == [["Honest", "conforms"], ["Liar", "rejected: status.address.url is an integer, not a string"]]
    assert [listed.exit_code, run("check", name, *cluster).exit_code] == [0, 1]
    assert run("check", name, f"honests.{group}", *cluster).exit_code == 0
    assert verdicts(run("check", "estate.ducks:Scalable", "deploy", "DaemonSet.apps", "-o", "json", *cluster)) == {
        "Deployment": [],
        "DaemonSet": ["it has no scale subresource"],
    }
    assert "serves no kind ghosts" in run("check", name, "ghosts", *cluster).stderr
    kube.delete("ClusterDuckType", name)
