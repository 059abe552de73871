"""`approval: Manual`."""

import json
from contextlib import nullcontext

import pytest

from tests.harness.manifests import config_map, crd, deployment, manifest, secret
from tests.harness.waiting import eventually


def waiting(estate):
    changes = estate.until("Ready", "AwaitingApproval")["plan"]["changes"]
    return {each["object"]["name"]: (each["action"], *each.get("fields", ())) for each in changes}


def approved(site, objects, **spec):
    estate = site.estate("shop", objects, approval="Manual", **spec)
    waiting(estate)
    estate.approve()
    return estate.ready()


def test_nothing_is_written_until_the_digest_is_approved_and_the_plan_shows_no_secret(site):
    estate = site.estate(
        "shop", [config_map("one"), config_map("old"), secret("login", {"password": "sesame-1"})], approval="Manual"
    )
    assert waiting(estate) == dict.fromkeys(["one", "old", "login"], ("Create",))
    estate.annotate("estate.dev/approve", "sha256:" + "0" * 64)
    estate.reconcile()
    assert site.names("ConfigMap") == set()
    estate.approve()
    estate.ready().declare([config_map("one"), secret("login", {"password": "sesame-2"}), config_map("new")])
    assert waiting(estate) == {"old": ("Delete",), "login": ("Update", ".data.password"), "new": ("Create",)}
    assert not any(text in json.dumps(estate.status) for text in ("sesame", "c2VzYW1l"))
    assert site.names("ConfigMap") == {"one", "old"}
    estate.approve()
    estate.settled()
    assert site.names("ConfigMap") == {"one", "new"}


def test_an_approval_does_not_cover_other_values_or_another_target(site):
    estate = approved(site, [config_map("one")])
    waiting(estate.declare([config_map("one", {"key": "reviewed"})]))
    reviewed = estate.status["plan"]["digest"]
    waiting(estate.declare([config_map("one", {"key": "slipped in"})]))
    estate.annotate("estate.dev/approve", reviewed)
    assert site.get("ConfigMap", "one")["data"] == {"key": "value"} and waiting(estate.reconcile())
    estate.annotate("estate.dev/approve", None)
    waiting(estate.declare([config_map("one", {"key": "reviewed"})]))
    assert estate.status["plan"]["digest"] == reviewed
    site.delete("ConfigMap", "one")
    assert eventually(lambda: site.get("ConfigMap", "one"))["data"] == {"key": "value"}  # drift is still corrected
    eventually(lambda: estate.status["plan"]["digest"] != reviewed)


def test_a_plan_is_validated_by_the_server_before_it_is_offered(site):
    estate = site.estate("shop", [deployment("web", replicas=-1)], approval="Manual", validation="None")
    estate.refused("ApplyFailed")
    assert "plan" not in estate.status


def test_a_revision_that_changes_nothing_needs_no_approval_and_a_restart_needs_none(site, operator):
    estate = approved(site, [config_map("one")])
    estate.declare("# a comment\n" + estate.spec["source"]["inline"]).ready()
    with operator.down():
        site.delete("ConfigMap", "one")
    eventually(lambda: site.get("ConfigMap", "one"))
    assert "plan" not in estate.reconcile().ready().status


def test_forcing_awaits_approval_too(site):
    estate = approved(site, [config_map("one")])
    site.patch("ConfigMap", "one", {"data": {"key": "by hand"}})
    estate.refused("Conflict")
    assert waiting(estate.declare(conflicts={"force": ["kubectl*"]})) == {"one": ("Update", ".data.key")}
    assert site.get("ConfigMap", "one")["data"] == {"key": "by hand"}
    estate.approve()
    estate.ready()
    assert site.get("ConfigMap", "one")["data"] == {"key": "value"}


def test_an_object_that_no_plan_listed_is_not_created_later_without_one(site):
    site.create(config_map("taken"))
    estate = site.estate("shop", [config_map("taken"), config_map("free")], approval="Manual")
    assert waiting(estate) == {"free": ("Create",)}
    estate.approve()
    estate.refused("AlreadyExists")
    site.delete("ConfigMap", "taken")
    assert waiting(estate) == {"taken": ("Create",)}
    assert site.get("ConfigMap", "taken") is None


def test_under_manual_a_change_of_drift_policy_needs_approval(site):
    estate = site.estate(
        "a", [config_map("conf")], policy={"drift": "Report"}, conflicts={"force": ["kubectl*"]}
    ).ready()
    estate.declare(approval="Manual").ready()
    site.patch("ConfigMap", "conf", {"data": {"key": "hotfix"}})
    estate.refused("Drifted")
    assert waiting(estate.declare(policy={"drift": "Correct"})) == {"conf": ("Update", ".data.key")}
    assert site.get("ConfigMap", "conf")["data"] == {"key": "hotfix"}


def test_an_approved_create_is_no_approval_to_adopt(site):
    estate = site.estate("a", [config_map("conf")], approval="Manual", policy={"existing": "Adopt"})
    estate.approve(), estate.ready()
    theirs = site.placed(config_map("conf", {"key": "theirs"}))
    theirs["metadata"]["managedFields"] = [{}]
    site.kube.request("PUT", site.kube.path("ConfigMap", "conf", site.namespace), theirs)
    assert waiting(estate) == {"conf": ("Adopt", ".data.key")}
    assert site.get("ConfigMap", "conf")["data"] == {"key": "theirs"}


@pytest.mark.parametrize("restart", [False, True])
def test_an_approved_recreate_that_waits_for_a_finalizer_needs_no_second_approval(site, operator, restart):
    def frozen(value):
        return [config_map("one", {"a": value}, immutable=True, annotations={"estate.dev/recreate": "true"})]

    estate = site.estate("shop", frozen("1")).ready()
    site.patch("ConfigMap", "one", {"metadata": {"finalizers": ["example.com/slow"]}})
    estate.declare(frozen("2"), approval="Manual").approve()
    eventually(lambda: site.is_going("ConfigMap", "one"))
    estate.look()
    with operator.down() if restart else nullcontext():
        site.patch("ConfigMap", "one", {"metadata": {"finalizers": None}})
    eventually(lambda: (site.get("ConfigMap", "one") or {}).get("data") == {"a": "2"})


def widget_crd(site, *fields):
    rule = {"x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "it is immutable"}]}
    properties = {name: {"type": "string", "maxLength": 9} | rule for name in fields}
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}}
    definition = crd(site.group)
    definition["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": schema}
    return definition


def with_a_widget(site):
    """Returns the Estate, and a function that makes a manifest of the widget."""

    def widget(wave=0, **spec):
        annotations = {"estate.dev/recreate": "true", "estate.dev/wave": str(wave)}
        return manifest(f"{site.group}/v1", "Widget", "db", annotations=annotations, spec=spec)

    site.grant_everything()
    definition = widget_crd(site, "engine")
    site.remove_later("CustomResourceDefinition", definition["metadata"]["name"])
    return approved(site, [definition, widget(engine="a")], scope={"clusterResources": True}), widget


def test_a_plan_lists_a_recreate_though_the_objects_crd_changes_too(site):
    estate, widget = with_a_widget(site)
    estate.declare([widget_crd(site, "engine", "size"), widget(engine="b")])
    assert waiting(estate)["db"][0] == "Recreate"
    estate.approve(), estate.ready()
    assert site.get(f"Widget.{site.group}", "db")["spec"] == {"engine": "b"}


@pytest.mark.parametrize("wave", [0, 1])
def test_an_approved_update_that_turns_out_to_be_a_recreate_is_asked_for_again(site, wave):
    estate, widget = with_a_widget(site)
    uid = site.uid(f"Widget.{site.group}", "db")
    estate.declare([widget_crd(site, "engine", "size"), widget(wave, engine="b", size="1")])
    assert waiting(estate)["db"] == ("Update",)  # under the old schema the server does not get as far as the rule
    estate.approve()
    eventually(lambda: waiting(estate)["db"][0] == "Recreate")
    assert site.uid(f"Widget.{site.group}", "db") == uid
    estate.approve(), estate.ready()
    assert site.get(f"Widget.{site.group}", "db")["spec"] == {"engine": "b", "size": "1"}
