"""A hook's object that is later declared as a member."""

import pytest

from tests.harness.hooks import annotated
from tests.harness.manifests import config_map, deployment, job
from tests.harness.rollback import RECREATE
from tests.harness.waiting import eventually

pytestmark = pytest.mark.usefixtures("kubelet")
REST, TTL = config_map("rest"), "ttlSecondsAfterFinished"
STUCK = deployment("web", "web:broken")


def task(image="task:1", ttl=3600, **annotations):
    made = job("task", image, annotations=RECREATE)
    return annotated(made | {"spec": made["spec"] | {TTL: ttl}}, **annotations)


def after_the_hook(site):
    estate = site.estate("shop", [REST, task(ours="PreApply")]).ready()
    eventually(lambda: TTL in site.get("Job", "task")["spec"])
    return estate, site.uid("Job", "task")


@pytest.mark.parametrize("how", [{}, {"apply": "IfMissing"}, {"wave": 1}])
def test_its_job_loses_its_ttl_whether_or_not_it_is_applied(site, how):
    estate, uid = after_the_hook(site)
    estate.declare([REST, STUCK, task(**how)])
    eventually(lambda: TTL not in site.get("Job", "task")["spec"])
    estate.declare([REST, task(**how)]).settled()
    assert site.uid("Job", "task") == uid


@pytest.mark.parametrize("policy", [{}, {"argo_policy": "HookSucceeded"}])
def test_its_job_outlives_the_rollout_that_is_given_up(site, policy):
    estate = site.estate("shop", [STUCK, task(ttl=0, argo="PreSync", **policy), annotated(REST, wave=1)])
    eventually(lambda: site.get("Deployment", "web"))
    uid = site.uid("Job", "task")
    estate.declare([task(ttl=0, wave=2), annotated(REST, wave=1)]).settled()
    assert uid and site.uid("Job", "task") == uid


def test_its_job_is_recreated_for_a_change(site):
    estate, uid = after_the_hook(site)
    estate.declare([REST, task("task:2")]).ready()
    assert site.uid("Job", "task") != uid


def test_another_estate_that_adopts_it_is_its_only_owner(site):
    old, uid = after_the_hook(site)
    new = site.estate("new", [config_map("new"), task()], policy={"existing": "Adopt"}).ready()
    old.declare([REST]).settled()
    assert (site.uid("Job", "task"), TTL in site.get("Job", "task")["spec"]) == (uid, False)
    new.declare([config_map("new")]).settled()
    assert site.get("Job", "task") is None


def test_an_adoption_that_fails_recreates_nothing(site):
    _, uid = after_the_hook(site)
    new = site.estate("new", [task("task:2")], policy={"existing": "Adopt"}, validation="None")
    new.refused("ApplyFailed")
    new.reconcile().reconcile().refused("ApplyFailed")
    assert site.uid("Job", "task") == uid
