"""Taking objects over, in place, from the tool that made them."""

import json
import subprocess

import pytest

from tests.harness.admission import policy
from tests.harness.manifests import config_map, contribution, deployment, service
from tests.harness.programs import program
from tests.harness.site import text_of
from tests.harness.waiting import eventually

ADOPT = {"existing": "Adopt"}


def objects(*variables, **labels):
    env = [{"name": name, "value": "1"} for name in variables]
    return [deployment("web", replicas=2, container={"env": env}, labels=labels), service("web")]


def by_kubectl(site, control_plane, tmp_path, wanted):
    control_plane.kubectl("apply", "-n", site.namespace, "-f", "-", input=text_of(wanted))


def by_kubectl_server_side(site, control_plane, tmp_path, wanted):
    control_plane.kubectl("apply", "--server-side", "-n", site.namespace, "-f", "-", input=text_of(wanted))


def by_helm(site, control_plane, tmp_path, wanted):
    (tmp_path / "chart/templates").mkdir(parents=True)
    (tmp_path / "chart/Chart.yaml").write_text("{apiVersion: v2, name: web, version: 1.0.0}")
    for each in wanted:
        (tmp_path / f"chart/templates/{each['kind']}.yaml").write_text(json.dumps(each, indent=1))
    where = ["--kubeconfig", control_plane.kubeconfig, "-n", site.namespace]
    subprocess.run(
        [program("helm"), "install", "web", tmp_path / "chart", *where], check=True, env={"HOME": str(tmp_path)}
    )


def by_flux(site, control_plane, tmp_path, wanted):
    for each in wanted:
        labels = {**each["metadata"].get("labels", {}), "kustomize.toolkit.fluxcd.io/name": "apps"}
        site.apply({**each, "metadata": {**each["metadata"], "labels": labels}}, "kustomize-controller")


def by_argo_cd(site, control_plane, tmp_path, wanted):
    for each in wanted:
        annotations = {"argocd.argoproj.io/tracking-id": "apps:web"}
        site.create({**each, "metadata": {**each["metadata"], "annotations": annotations}}, "argocd-controller")


@pytest.mark.parametrize("install", [by_kubectl, by_kubectl_server_side, by_helm, by_flux, by_argo_cd])
def test_adoption_keeps_the_object_rolls_nothing_out_and_lets_a_field_be_removed(
    site, control_plane, tmp_path, install
):
    install(site, control_plane, tmp_path, objects("A", "B", tier="gold"))
    site.patch("Deployment", "web", {"metadata": {"labels": {"audited": "yes"}}}, "auditor")
    before, address = site.get("Deployment", "web"), site.get("Service", "web")["spec"]["clusterIP"]
    estate = site.estate("shop", objects("A", "B", tier="gold"), policy=ADOPT).ready()
    after = site.get("Deployment", "web")
    assert (after["metadata"]["uid"], after["spec"]) == (before["metadata"]["uid"], before["spec"])
    assert site.get("Service", "web")["spec"]["clusterIP"] == address
    assert not any(mark in json.dumps(after) for mark in ("fluxcd", "argoproj", "last-applied"))
    estate.declare(objects("A")).ready()
    web = site.get("Deployment", "web")
    assert [each["name"] for each in web["spec"]["template"]["spec"]["containers"][0]["env"]] == ["A"]
    assert {"tier", "audited"} & web["metadata"]["labels"].keys() == {"audited"}


def test_helm_is_absorbed_whatever_program_it_ran_in(site, control_plane, tmp_path):
    by_helm(site, control_plane, tmp_path, objects("A", "B")[:1])
    # Today's helm fixes its name. Older ones, and programs that embed it, write the same entries under their own.
    written = site.get("Deployment", "web")["metadata"]["managedFields"]
    renamed = [each | {"manager": "deployer"} if each["manager"] == "helm" else each for each in written]
    site.patch("Deployment", "web", {"metadata": {"managedFields": renamed}})
    site.patch("Deployment", "web", {"spec": {"replicas": 3}}, "helm3.exe")
    assert {"deployer", "helm3.exe"} <= set(site.managers("Deployment", "web"))

    site.estate("shop", objects("A")[:1], policy=ADOPT).ready()

    spec = site.get("Deployment", "web")["spec"]
    assert (spec["replicas"], [each["name"] for each in spec["template"]["spec"]["containers"][0]["env"]]) == (2, ["A"])


def test_a_live_helm_release_is_warned_of_until_the_advice_is_followed(site, control_plane, tmp_path):
    by_helm(site, control_plane, tmp_path, objects("A"))
    estate = site.estate("shop", objects("A"), policy=ADOPT).ready()
    warnings = estate.status["warnings"]
    assert [(each["reason"], each["object"]["kind"]) for each in warnings] == [
        ("HelmRelease", "Service"),
        ("HelmRelease", "Deployment"),
    ]
    assert eventually(lambda: estate.events("HelmRelease"))
    control_plane.kubectl(*warnings[0]["message"].partition("with: kubectl ")[2].split())
    eventually(lambda: not estate.status.get("warnings"))


def test_the_plan_for_an_adoption_shows_the_leftovers_that_would_go_and_not_the_defaults(site, control_plane, tmp_path):
    by_kubectl(site, control_plane, tmp_path, objects("A", "B")[:1])
    version = eventually(lambda: (web := site.get("Deployment", "web"))["status"].get("replicas") == 2 and web)[
        "metadata"
    ]["generation"]
    estate = site.estate("shop", objects("A")[:1], policy=ADOPT, approval="Manual")
    [change] = estate.until("Ready", "AwaitingApproval")["plan"]["changes"]
    assert change["action"] == "Adopt"
    assert [field for field in change["fields"] if "last-applied" not in field] == [
        f'.spec.template.spec.containers[name="main"].env[name="B"].{key}' for key in ("name", "value")
    ]
    assert site.get("Deployment", "web")["metadata"]["generation"] == version
    assert estate.manager not in site.managers("Deployment", "web")


def test_what_others_wrote_after_a_release_survives_adoption(site):
    site.estate("a", [config_map("conf")], deletionPolicy="Release").ready().delete()
    site.patch("ConfigMap", "conf", {"data": {"token": "precious"}}, manager="some-controller")
    site.estate("b", [config_map("conf")], policy={"existing": "Adopt"}).ready()
    assert site.get("ConfigMap", "conf")["data"] == {"key": "value", "token": "precious"}


def test_deleting_what_could_not_be_adopted_wakes_the_estate(site):
    site.create(config_map("conf", {"key": "old"}, immutable=True), "kubectl-create")
    estate = site.estate("a", [config_map("conf")], policy={"existing": "Adopt"})
    estate.refused("ApplyFailed")
    site.delete("ConfigMap", "conf")
    estate.ready()
    assert site.get("ConfigMap", "conf")["data"] == {"key": "value"}


def test_an_object_that_never_had_a_manager_is_adopted(site):
    site.create(config_map("conf", {"key": "old"}))
    site.patch("ConfigMap", "conf", {"metadata": {"managedFields": [{}]}})
    site.estate("a", [config_map("conf")], policy=ADOPT).ready()
    assert site.get("ConfigMap", "conf")["data"] == {"key": "value"}


WHOLE = config_map("theirs", {"key": "value", "own": "1", "new": "1"})
PART = contribution("v1", "ConfigMap", "theirs", data={"own": "1"})


def fail_to_adopt(site, before=()):
    """The fields change hands, and then the apply is refused."""
    site.apply(config_map("theirs", {"key": "value", "old": "1"}), "kubectl")
    estate = site.estate("shop", [config_map("keep"), *before], policy=ADOPT, validation="None").ready()
    with policy(site, "ConfigMap", "theirs", "UPDATE", "has(object.data) && !('new' in object.data)"):
        estate.declare([config_map("keep"), WHOLE]).refused("ApplyFailed")
        assert "kubectl" not in site.managers("ConfigMap", "theirs")
        estate.declare(suspend=True).refused("Suspended")
    return estate


@pytest.mark.parametrize("name", ["shop", "other"])
def test_a_failed_adoption_makes_no_member_and_does_not_stop_the_next(site, name):
    fail_to_adopt(site).declare([config_map("keep")], suspend=False).settled()
    estate = site.estate(name, [config_map("keep"), WHOLE], policy={"existing": "Refuse"})
    estate.refused("AlreadyExists")
    estate.declare(policy=ADOPT).ready()
    assert site.get("ConfigMap", "theirs")["data"] == WHOLE["data"]
    assert site.managers("ConfigMap", "theirs") == {f"estate:{site.namespace}/{name}"}


@pytest.mark.parametrize(("before", "after"), [([], [PART]), ([PART], [PART]), ([PART], [])])
def test_a_failed_adoption_gives_a_contributor_none_of_the_old_tools_values(site, before, after):
    estate = fail_to_adopt(site, before)
    estate.declare([config_map("keep"), *after], suspend=False).settled().declare([config_map("keep")]).settled()
    assert site.get("ConfigMap", "theirs")["data"].items() >= {"key": "value", "old": "1"}.items()


@pytest.mark.parametrize("then", ["dropped", "corrected"])
def test_a_failed_adoption_of_a_restored_member_loses_nothing(site, then):
    estate = site.estate("shop", [config_map("keep"), config_map("theirs")], policy=ADOPT, validation="None").ready()
    marks = {key: site.get("ConfigMap", "theirs")["metadata"][key] for key in ("labels", "annotations")}
    estate.declare([config_map("keep")]).settled()
    site.apply(config_map("theirs", {"key": "restored"}, **marks), "kubectl-create")
    with policy(site, "ConfigMap", "theirs", "UPDATE", "has(object.data) && !('new' in object.data)"):
        estate.declare([config_map("keep"), WHOLE]).refused("ApplyFailed")
        estate.declare([config_map("keep"), *[config_map("theirs", {"own": "1"})] * (then == "corrected")]).settled()
    assert site.get("ConfigMap", "theirs")["data"]["key"] == "restored"
