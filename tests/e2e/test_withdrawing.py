"""A sharer that leaves takes its own fields, and none that another Estate is waiting for."""

import pytest

from tests.harness.admission import policy
from tests.harness.folders import Folder
from tests.harness.hooks import annotated
from tests.harness.manifests import config_map, contribution, deployment, manifest, secret
from tests.harness.site import text_of
from tests.harness.waiting import eventually

KEEP = config_map("keep")


def test_a_withdrawal_that_a_policy_refuses_is_tried_again(site):
    leaver = site.estate("leaver", [KEEP, config_map("shared", {"leaver": "1"})]).ready()
    site.estate("stayer", [config_map("shared", {"stayer": "1"})]).ready()
    with policy(site, "ConfigMap", "shared", "UPDATE", "has(object.data) && 'leaver' in object.data"):
        leaver.declare([KEEP]).reconcile()
        assert site.members_of("ConfigMap", "shared") == {"leaver": "owner", "stayer": "owner"}
        assert "refused by a policy" in leaver.until("Pruned", "PruneFailed")["failed"][0]["message"]
    leaver.settled()
    assert site.get("ConfigMap", "shared")["data"] == {"stayer": "1"}
    assert site.members_of("ConfigMap", "shared") == {"stayer": "owner"}


@pytest.mark.parametrize(
    ("objects", "fields", "dropped"),
    [(1, 3, "objects"), (1, 30, "objects"), (1, 30, "fields"), (60, 1, "objects")],
)
def test_contested_values_stay_for_a_sharer_that_was_suspended_across_a_restart(
    site, operator, objects, fields, dropped
):
    def declared(value, **more):
        data = {f"key-{number}": value for number in range(fields)}
        return [config_map(f"map-{number}", data | more) for number in range(objects)]

    def live():
        found = {each["metadata"]["name"]: each.get("data", {}) for each in site.kube.list("ConfigMap", site.namespace)}
        return [config_map(f"map-{number}", found[f"map-{number}"]) for number in range(objects)]

    leaver = site.estate("leaver", [KEEP, *declared("old", own="x")], prune={"limit": 100}).ready()
    stayer = site.estate("stayer", declared("new"))
    assert stayer.until("Ready", "Conflict")["summary"]["conflicts"] == objects
    stayer.declare(suspend=True).refused("Suspended")
    with operator.down():
        pass
    leaver.declare([KEEP, *([config_map("map-0", {"own": "x"})] if dropped == "fields" else [])]).settled()
    for body in live():
        assert body["data"].items() >= declared("old")[0]["data"].items()
    if (objects, fields) == (1, 3):  # where all is known, what nobody else wants does go
        assert live() == declared("old")
    stayer.declare(suspend=False).ready()
    eventually(lambda: all(body["data"].items() >= declared("new")[0]["data"].items() for body in live()))


@pytest.mark.parametrize(("dropped", "gate"), [("field", "dependency"), ("object", "approval")])
def test_a_field_keeps_its_value_while_the_sharers_revision_that_declares_it_waits(site, history, dropped, gate):
    giver = site.estate("giver", [KEEP, deployment("web", replicas=5)]).ready()
    taker = site.estate("taker", [deployment("web")]).ready()
    states = history(site.get("Deployment", "web"))
    if gate == "approval":
        taker.declare([deployment("web", replicas=6), config_map("new")], approval="Manual").refused("AwaitingApproval")
    else:
        taker.declare([deployment("web", replicas=6)], dependsOn=[{"name": "absent"}]).refused("DependencyNotReady")
    giver.declare([KEEP, *([deployment("web")] if dropped == "field" else [])]).settled()
    taker.reconcile()
    assert "estate-kept" in site.managers("Deployment", "web")
    taker.declare(approval="Automatic", dependsOn=[]).ready()
    assert {state["spec"]["replicas"] for state in states()} == {5, 6}
    assert "estate-kept" not in site.managers("Deployment", "web")
    assert not taker.events("Forced")


def test_a_kept_field_that_is_taken_with_the_same_value_can_be_dropped_later(site):
    giver = site.estate("giver", [KEEP, config_map("shared", {"moved": "1"})]).ready()
    taker = site.estate("taker", [config_map("shared", {"own": "1"})]).ready()
    both = config_map("shared", {"moved": "1", "own": "1"})
    taker.declare([both], dependsOn=[{"name": "absent"}]).refused("DependencyNotReady")
    giver.declare([KEEP]).settled()
    taker.declare(dependsOn=[]).ready().declare([config_map("shared", {"own": "1"})]).ready()
    assert site.get("ConfigMap", "shared")["data"] == {"own": "1"}


def test_a_withdrawal_waits_while_a_sharer_cannot_render(site):
    both = config_map("shared", {"moved": "1", "own": "1"})
    giver = site.estate("giver", [KEEP, config_map("shared", {"moved": "1", "dropped": "1"})]).ready()
    taker = site.estate("taker", [config_map("shared", {"own": "1"})]).ready()
    taker.declare(text_of([both]) + "---\n{typo: [\n").refused("InvalidManifest")
    giver.declare([KEEP]).holds(Unconfirmed=["shared"])
    assert site.get("ConfigMap", "shared")["data"].keys() == {"moved", "dropped", "own"}
    taker.declare([both]).ready(), giver.settled()
    assert site.get("ConfigMap", "shared")["data"] == both["data"]


def test_a_shared_object_that_moves_to_a_waiting_estate_keeps_its_values(site):
    giver = site.estate("giver", [KEEP, deployment("web", replicas=5)]).ready()
    site.estate("sharer", [deployment("web")]).ready()
    taker = site.estate("taker", [deployment("web", replicas=5)], dependsOn=[{"name": "absent"}])
    taker.refused("DependencyNotReady")
    giver.declare([KEEP]).settled()
    assert site.get("Deployment", "web")["spec"]["replicas"] == 5
    taker.declare(dependsOn=[]).ready()
    assert "estate-kept" not in site.managers("Deployment", "web")


def test_released_values_outlive_the_sharers_last_field_beside_them(site):
    giver = site.estate("giver", [KEEP, config_map("shared", {"moved": "1"})], policy={"orphans": "Release"}).ready()
    sharer = site.estate("sharer", [config_map("shared", {"own": "1"})]).ready()
    giver.declare([KEEP]).settled()
    sharer.declare([{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "shared"}}]).ready()
    assert site.get("ConfigMap", "shared").get("data") == {"moved": "1"}


@pytest.mark.parametrize(("suspended", "declared"), [(False, True), (True, True), (True, False)])
def test_a_dropped_field_keeps_its_value_if_the_head_of_a_sharer_declares_it(site, git, suspended, declared):
    giver = site.estate("giver", [KEEP, config_map("shared", {"moved": "1", "a": "1"})]).ready()
    folder = Folder(git, "taker", config_map("shared", {"b": "1"}))
    taker = folder.estate(site).ready()
    if suspended:
        taker.declare(suspend=True).refused("Suspended")
    folder.commit(config_map("shared", {"b": "1", "moved" if declared else "other": "1"}))
    giver.declare([KEEP, config_map("shared", {"a": "1"})]).settled()
    assert ("moved" in site.get("ConfigMap", "shared")["data"]) is declared


def test_a_withdrawal_keeps_all_fields_for_a_sharer_that_does_not_answer(site, git):
    theirs = Folder(git, "sharer", config_map("shared", {"theirs": "1"}))
    theirs.estate(site).ready()
    giver = site.estate("giver", [KEEP, config_map("shared", {"moving": "1"})]).ready()
    with theirs.repository.stalled():
        giver.declare([KEEP]).settled()
        assert "moving" in site.get("ConfigMap", "shared")["data"]


def test_an_if_missing_object_keeps_its_values_when_its_manifest_names_others(site):
    first, later = (annotated(config_map("seed", {key: key}), apply="IfMissing") for key in ("token", "api-token"))
    giver = site.estate("giver", [KEEP, first]).ready().declare([KEEP, later]).ready()
    site.estate("taker", [later]).ready()
    giver.declare([KEEP]).settled()
    assert site.get("ConfigMap", "seed")["data"] == {"token": "token"}


def containers(site):
    return {
        each["name"]: each.get("env")
        for each in site.get("Deployment", "web")["spec"]["template"]["spec"]["containers"]
    }


def web(**main):
    body = deployment("web", container=main)
    body["spec"]["template"]["spec"]["containers"].append({"name": "proxy", "image": "proxy:1"})
    return body


@pytest.mark.parametrize("contributes", ["before", "after"])
def test_a_released_container_outlives_a_contribution_to_it(site, contributes):
    owner = site.estate("owner", [web()], deletionPolicy="Release").ready()
    traced = {"template": {"spec": {"containers": [{"name": "main", "env": [{"name": "TRACE", "value": "1"}]}]}}}
    tracer = site.estate("tracer", [KEEP]).ready()
    if contributes == "after":
        owner.delete()
    tracer.declare([KEEP, contribution("apps/v1", "Deployment", "web", spec=traced)]).ready()
    if contributes == "before":
        owner.delete()
    tracer.reconcile().declare([KEEP]).settled()
    assert containers(site) == {"main": None, "proxy": None}


def test_a_released_container_outlives_a_contributor_that_had_lost_its_label(site):
    owner = site.estate("owner", [KEEP, web()]).ready()
    traced = {"template": {"spec": {"containers": [{"name": "main", "env": [{"name": "TRACE", "value": "1"}]}]}}}
    tracer = site.estate("tracer", [KEEP, contribution("apps/v1", "Deployment", "web", spec=traced)]).ready()
    tracer.declare(suspend=True).refused("Suspended")
    site.patch("Deployment", "web", {"metadata": {"labels": None}})
    eventually(lambda: site.members_of("Deployment", "web") == {"owner": "owner"})
    owner.declare([KEEP]).settled()
    tracer.declare(suspend=False).ready().declare([KEEP]).settled()
    assert containers(site) == {"main": None, "proxy": None}


def test_an_owner_drops_its_container_with_what_was_released_in_it(site):
    giver = site.estate("giver", [web(env=[{"name": "A", "value": "1"}])], deletionPolicy="Release").ready()
    stayer, rest = site.estate("stayer", [web()]).ready(), web()
    giver.delete()
    del rest["spec"]["template"]["spec"]["containers"][0]
    stayer.declare([rest]).ready()
    assert containers(site) == {"proxy": None}


def test_released_values_outlive_a_later_contribution_beside_them(site):
    owner = site.estate("owner", [config_map("shared")], deletionPolicy="Release").ready()
    site.patch("ConfigMap", "shared", {"metadata": {"annotations": {"note": "by hand"}}})
    owner.delete()
    site.estate("guest", [contribution("v1", "ConfigMap", "shared", data={"own": "1"})]).ready().delete()
    assert site.get("ConfigMap", "shared").get("data") == {"key": "value"}


def test_what_is_made_only_if_missing_keeps_its_values_while_its_last_owner_holds_it(site):
    seed = annotated(config_map("seed"), apply="IfMissing")
    first = site.estate("first", [KEEP, seed]).ready()
    site.estate("second", [seed]).ready().declare([]).holds(EmptySource=["seed"])
    first.declare([KEEP]).settled()
    assert site.get("ConfigMap", "seed").get("data") == {"key": "value"}


@pytest.mark.parametrize("contributes", ["before", "after"])
def test_released_values_outlive_a_contributor_that_repeats_them(site, contributes):
    owner = site.estate("owner", [config_map("shared")], deletionPolicy="Release").ready()
    site.patch("ConfigMap", "shared", {"metadata": {"annotations": {"note": "by hand"}}})
    if contributes == "after":
        owner.delete()
    guest = site.estate("guest", [contribution("v1", "ConfigMap", "shared", data={"key": "value", "own": "1"})]).ready()
    if contributes == "before":
        owner.delete()
    guest.reconcile().delete()
    assert site.get("ConfigMap", "shared").get("data") == {"key": "value"}


def test_a_contributor_that_holds_nothing_keeps_no_dropped_field(site):
    owner = site.estate("owner", [config_map("shared", {"key": "owner", "dropped": "1"})]).ready()
    site.estate("guest", [contribution("v1", "ConfigMap", "shared", data={"key": "guest"})]).until("Conflicted", "True")
    owner.declare([config_map("shared", {"key": "owner"})]).ready()
    assert site.get("ConfigMap", "shared")["data"] == {"key": "owner"}


def test_a_contributor_can_drop_the_keep_mark_that_was_set_for_it(site):
    def guest(**annotations):
        return contribution("v1", "ConfigMap", "shared", annotations, data={"own": "1"})

    site.apply(config_map("shared"))
    estate = site.estate("guest", [guest()]).ready()
    site.patch("ConfigMap", "shared", {"metadata": {"annotations": {"estate.dev/prune": "disabled"}}}, "estate-kept")
    estate.declare([guest(**{"estate.dev/prune": "disabled"})]).ready().declare([guest()]).ready()
    assert "estate.dev/prune" not in site.get("ConfigMap", "shared")["metadata"]["annotations"]


def test_a_contributor_that_becomes_an_owner_if_missing_changes_no_value(site):
    site.estate("owner", [config_map("shared")]).ready()
    guest = site.estate("guest", [contribution("v1", "ConfigMap", "shared", data={"own": "1"})]).ready()
    guest.declare([annotated(config_map("shared", {"key": "value", "own": "1"}), apply="IfMissing")]).ready()
    assert site.members_of("ConfigMap", "shared") == {"owner": "owner", "guest": "owner"}
    assert site.get("ConfigMap", "shared")["data"] == {"key": "value", "own": "1"}


def test_a_contribution_leaves_the_mark_that_was_set_when_the_same_estate_released_the_object(site):
    site.apply(config_map("shared"))
    mark = {"metadata": {"annotations": {"estate.dev/prune": "disabled"}}}
    site.patch("ConfigMap", "shared", mark, f"estate:{site.namespace}/shop")
    site.estate("shop", [contribution("v1", "ConfigMap", "shared", data={"own": "1"})]).ready().delete()
    assert site.get("ConfigMap", "shared")["metadata"]["annotations"] == mark["metadata"]["annotations"]


@pytest.mark.parametrize("way", ["withdraws", "drops its key", "adopts, and drops its key"])
def test_what_string_data_has_written_outlives_our_last_key_beside_it(site, way):
    def ours(**data):
        body = secret("login", data)
        return body if "adopts" in way else annotated(body, role="contributor")

    site.apply(secret("login", {"password": "p"}), "kubectl")
    estate = site.estate("shop", [KEEP, ours(own="1")], policy={"existing": "Adopt"}).ready()
    estate.declare([KEEP, *[ours()] * (way != "withdraws")]).settled()
    assert site.get("Secret", "login").get("data") == {"password": "cA=="}


def test_an_owner_if_missing_turns_into_a_contributor_like_any_other(site):
    seed = annotated(config_map("seed"), apply="IfMissing")
    estate = site.estate("shop", [seed]).ready()
    estate.declare([annotated(config_map("seed"), apply="IfMissing", role="contributor")]).refused("TargetMissing")
    site.estate("other", [seed]).ready()
    eventually(lambda: site.members_of("ConfigMap", "seed") == {"shop": "contributor", "other": "owner"})
    assert site.get("ConfigMap", "seed")["data"] == {"key": "value"}


@pytest.mark.parametrize("data", [{}, None, {"user": "dQ=="}], ids=["empty", "null", "repeated"])
def test_what_string_data_has_written_outlives_any_contribution_to_data(site, data):
    site.apply(secret("login", {"password": "p", "user": "u"}), "kubectl")
    site.estate("shop", [contribution("v1", "Secret", "login", data=data)]).ready().delete()
    assert site.get("Secret", "login").get("data") == {"password": "cA==", "user": "dQ=="}


def test_a_key_that_nobody_holds_outlives_the_last_key_of_a_sole_owner(site):
    bare = manifest("v1", "Secret", "login")
    estate = site.estate("shop", [secret("login", {"own": "1"})]).ready()
    site.apply(secret("login", {"password": "p"}), "kubectl"), site.apply(bare, "kubectl")
    estate.reconcile().declare([bare]).ready()
    assert site.get("Secret", "login").get("data") == {"password": "cA=="}
