"""What follows a rollout that has not ended. No kubelet runs here, so a pod ends when a test says so."""

import time

import pytest

from tests.harness.admission import policy
from tests.harness.hooks import annotated, end, pod, runs
from tests.harness.manifests import config_map, deployment, job
from tests.harness.rollback import ask, outcomes
from tests.harness.waiting import eventually

MIGRATE, SMOKE = pod("migrate", ours="PreApply"), pod("smoke", ours="PostApply")


def app(value="1"):
    return config_map("app", {"key": value})


def precious(prune=None):
    return config_map("precious", annotations={"estate.dev/prune": prune} if prune else {})


@pytest.mark.parametrize(("before", "then"), [(None, "dropped"), ("enabled", "deleted")])
def test_an_object_is_kept_from_the_revision_that_says_so_though_its_wave_never_comes(site, before, then):
    estate = site.estate("shop", [app(), precious(before)]).ready()
    uid = site.uid("ConfigMap", "precious")
    estate.declare([app(), precious("disabled"), MIGRATE])
    end(site, "migrate", "Failed")
    estate.refused("HookFailed")
    assert site.version("ConfigMap", "precious") == estate.look().look().site.version("ConfigMap", "precious")
    estate.declare([app()]).settled() if then == "dropped" else estate.delete()
    assert site.uid("ConfigMap", "precious") == uid


def test_that_mark_goes_when_the_manifest_drops_it(site):
    estate = site.estate("shop", [app(), precious()]).ready()
    estate.declare([app(), precious("disabled"), MIGRATE]).refused("RollingOut")
    end(site, "migrate")
    estate.ready().declare([app(), precious()]).ready().declare([app()]).settled()
    assert site.get("ConfigMap", "precious") is None


def test_the_grace_starts_when_the_rollout_ends(site):
    estate = site.estate("shop", [app(), precious()], prune={"grace": "2s"}).ready()
    estate.declare([app(), MIGRATE]).refused("RollingOut")
    over = time.monotonic() + 2
    eventually(lambda: time.monotonic() > over)
    end(site, "migrate")
    eventually(lambda: site.get("ConfigMap", "precious") is None)
    assert time.monotonic() > over + 2


def test_a_hook_that_the_next_revision_declares_as_a_member_keeps_its_uid(site):
    database = deployment("db", replicas=1)
    estate = site.estate("shop", [app(), annotated(database, argo="PreSync")])
    eventually(lambda: ("db", "Running") in runs(estate))
    uid = site.uid("Deployment", "db")
    assert estate.declare([app(), database]).ready().site.uid("Deployment", "db") == uid


def test_a_revert_does_not_turn_a_failed_revision_healthy(site):
    estate = site.estate("shop", [app()]).ready().declare([app(), config_map("added"), MIGRATE])
    end(site, "migrate", "Failed")
    estate.refused("HookFailed")
    assert outcomes(estate.declare([app()]).ready()) == [(3, "Healthy"), (2, "Failed"), (1, "Healthy")]


def test_a_revert_to_a_revision_whose_last_hook_failed_runs_the_hooks_again(site):
    estate = site.estate("shop", [app(), MIGRATE, SMOKE])
    migrate, smoke = end(site, "migrate"), end(site, "smoke")
    estate.ready().declare([app("2"), MIGRATE, SMOKE])
    migrate, smoke = end(site, "migrate", after=migrate), end(site, "smoke", "Failed", after=smoke)
    estate.refused("HookFailed")
    estate.declare([app("3"), MIGRATE, SMOKE])
    migrate = end(site, "migrate", "Failed", after=migrate)
    estate.refused("HookFailed")
    estate.declare([app("2"), MIGRATE, SMOKE]).refused("RollingOut")
    end(site, "migrate", after=migrate), end(site, "smoke", after=smoke)
    assert outcomes(estate.ready())[0] == (4, "Healthy")


def test_a_rollback_that_its_hook_stops_says_so_and_names_the_way_on(site):
    estate = site.estate("shop", [app(), MIGRATE])
    last = end(site, "migrate")
    estate.ready().declare([app("bad"), MIGRATE])
    last = end(site, "migrate", after=last)
    ask(estate.ready(), 1)
    end(site, "migrate", "Failed", after=last)
    eventually(lambda: "spec.hooks: Skip" in estate.refused("RolledBack"))
    assert "is being rolled back" in estate.refused("RolledBack")
    assert "was rolled back" in estate.declare(hooks="Skip").look().refused("RolledBack")
    assert site.get("ConfigMap", "app")["data"] == {"key": "1"}


@pytest.mark.parametrize("then", ["dropped", "deleted", "dropped, and then deleted", "unmarked"])
def test_an_object_is_kept_by_a_revision_that_never_starts(site, then):
    estate = site.estate("shop", [app(), precious()]).ready()
    estate.declare([app(), precious("disabled")], dependsOn=[{"name": "absent"}]).refused("DependencyNotReady")
    assert "estate.dev/prune" not in site.get("ConfigMap", "precious")["metadata"]["annotations"]
    if then in ("unmarked", "dropped, and then deleted"):
        estate.declare([app("2"), *[precious()] * (then == "unmarked")]).refused("DependencyNotReady")
    estate.delete() if "deleted" in then else estate.declare([app()], dependsOn=[]).settled()
    assert bool(site.get("ConfigMap", "precious")) is (then != "unmarked")


@pytest.mark.parametrize("dropped", ["before", "after"])
def test_an_object_is_kept_by_a_revision_that_was_rolled_back(site, dropped):
    estate = site.estate("shop", [app(), precious()]).ready()
    estate.declare([app("2"), precious("disabled")]).ready()
    if dropped == "before":
        estate.declare([app("3")], policy={"orphans": "Report"}).holds(Policy=["precious"])
    ask(estate, 1).refused("RolledBack")
    estate.declare([app("4")], policy={"orphans": "Delete"}).settled()
    assert site.get("ConfigMap", "precious")
    assert site.members_of("ConfigMap", "precious") == {}


@pytest.mark.parametrize("then", ["dropped", "deleted"])
def test_an_object_is_kept_by_a_waiting_revision_that_never_applies_it(site, then):
    never = config_map("precious", annotations={"estate.dev/apply": "Never"})
    estate = site.estate("shop", [app(), precious()]).ready()
    estate.declare([app(), never], dependsOn=[{"name": "absent"}]).refused("DependencyNotReady")
    estate.delete() if then == "deleted" else estate.declare([app()], dependsOn=[]).settled()
    assert site.get("ConfigMap", "precious")


def test_a_rollback_keeps_what_the_head_says_to_keep(site):
    estate = site.estate("shop", [app()]).ready().declare([app(), precious()]).ready()
    estate.declare([app(), precious("disabled")], dependsOn=[{"name": "absent"}]).refused("DependencyNotReady")
    ask(estate, 1).refused("RolledBack")
    eventually(lambda: site.get("ConfigMap", "precious") is None or not site.members_of("ConfigMap", "precious"))
    assert site.get("ConfigMap", "precious")


def test_a_deletion_releases_all_if_what_is_to_be_kept_cannot_be_marked(site):
    estate = site.estate("shop", [app(), precious()]).ready()
    estate.declare([app(), precious("disabled")], dependsOn=[{"name": "absent"}]).refused("DependencyNotReady")
    with policy(site, "ConfigMap", "precious", "UPDATE", "!has(object.metadata.annotations)"):
        estate.delete()
    assert site.names("ConfigMap") == {"app", "precious"}
    assert "precious could not be marked" in eventually(lambda: estate.events("MarkFailed"))[0]


@pytest.mark.parametrize("then", ["member", "dropped", "deleted"])
def test_a_hook_that_succeeds_while_it_is_waited_for_is_not_stopped(site, then):
    farewell = annotated(config_map("farewell"), ours="PreDelete")
    estate = site.estate("shop", [app(), farewell]).ready().declare([app("2"), farewell, MIGRATE])
    uid = end(site, "migrate", "Running")
    eventually(lambda: ("migrate", "Running") in runs(estate))
    if then == "deleted":
        estate.delete(wait=False)
    else:
        estate.declare([app("3"), *[pod("migrate")] * (then == "member")])
    eventually(lambda: "has ended" in estate.condition("Ready")["message"])
    end(site, "migrate")
    eventually(lambda: estate.get() is None) if then == "deleted" else estate.ready()
    assert (site.uid("Pod", "migrate"), site.is_going("Pod", "migrate")) == (uid, False)


INIT = {"name": "init", "image": "task:1", "imageID": "", "ready": False, "restartCount": 0, "state": {"running": {}}}


@pytest.mark.parametrize("status", [{"phase": "Running"}, {"initContainerStatuses": [INIT]}])
def test_a_job_is_waited_for_while_its_pod_runs_though_that_is_not_ready(site, status):
    estate = site.estate("shop", [app()]).ready().declare([app("2"), annotated(job("migrate"), ours="PreApply")])
    [name] = eventually(lambda: site.names("Pod"))
    site.patch("Pod", name, {"status": status}, subresource="status")
    eventually(lambda: site.get("Job", "migrate")["status"].get("active"))
    uid = site.uid("Job", "migrate")
    estate.declare([app("3"), job("migrate")])
    eventually(lambda: "of the last revision" in estate.condition("Ready")["message"])
    end(site, name)
    assert estate.ready().site.uid("Job", "migrate") == uid
