"""`--namespace`, with no rights but those of deploy/namespaced and a RoleBinding in the namespace served."""

import math

import pytest

from tests.harness.drill import all_drills
from tests.harness.manifests import config_map, crd, deployment, manifest, rule
from tests.harness.namespaced import namespaced
from tests.harness.site import Site
from tests.harness.waiting import eventually


@pytest.fixture(scope="module")
def home(kube):
    site = Site(kube)
    yield site
    site.close()


@pytest.fixture(scope="module")
def operator(control_plane, home):
    with namespaced(control_plane, [home], "--leader-elect", "--lease-duration", "6") as replica:
        yield replica.start()


def test_every_kind_of_change_works_with_roles_alone(operator, home):
    drills = all_drills(home)
    for drill in drills:
        drill.change()
    for drill in drills:
        drill.converges()
    estate = home.estate("shop", [deployment("web")]).settled()
    assert eventually(lambda: estate.events("Applied"))
    estate.delete()
    assert home.get("Deployment", "web") is None
    refused = [request for request in operator.proxy.requests() if request.status == 403]
    assert not [request for request in refused if request.method != "GET" or "/namespaces/" in request.path]


def test_a_refused_list_in_a_served_namespace_is_not_taken_for_empty(operator, home):
    home.grant(rule("apiextensions.k8s.io", "customresourcedefinitions", "*"), rule(home.group, "widgets", "list"))
    objects = [config_map("refused-stays"), config_map("refused-owner"), crd(home.group)]
    definition = objects[-1]["metadata"]["name"]
    prune = {"unprotect": ["CustomResourceDefinition.apiextensions.k8s.io"]}
    estate = home.estate("refused", objects, scope={"clusterResources": True}, prune=prune).ready()
    refusal = operator.proxy.inject(403, lambda request: request.name == "persistentvolumeclaims", times=math.inf)
    try:
        held = estate.declare([config_map("refused-stays")]).holds(Protected=["refused-owner", definition])
    finally:
        refusal.lift()
    assert all("cannot be listed: PersistentVolumeClaim" in message for message in held.values())
    estate.reconcile()
    eventually(lambda: not (home.get("ConfigMap", "refused-owner") or home.get("CustomResourceDefinition", definition)))
    estate.delete()


def test_the_plan_names_a_member_of_a_crd_that_an_orphan_owns(control_plane, kube, site):
    site.grant_everything()
    definition, name = kube.apply(crd(site.group))["metadata"]["name"], f"{site.namespace}-provider"
    site.remove_later("CustomResourceDefinition", definition), site.remove_later("ClusterRole", name)
    roles = rule("rbac.authorization.k8s.io", "clusterroles", "list", "watch")
    with namespaced(control_plane, [site], cluster_rules=lambda rules: [*rules, roles]) as replica:
        replica.start()
        owner = manifest("rbac.authorization.k8s.io/v1", "ClusterRole", name)
        estate = site.estate("platform", [config_map("keep"), owner], scope={"clusterResources": True}).ready()
        reference = {"apiVersion": owner["apiVersion"], "kind": "ClusterRole", "name": name}
        reference["uid"] = site.uid("ClusterRole", name)
        site.patch("CustomResourceDefinition", definition, {"metadata": {"ownerReferences": [reference]}})
        site.estate("shop", [manifest(f"{site.group}/v1", "Widget", "data")]).ready()
        estate.declare([config_map("keep")]).holds(Protected=[name])
        assert f"{site.namespace}/data" in str(estate.status["plan"])


def test_a_crd_waits_for_the_handover_of_a_member_that_its_account_cannot_list(control_plane, site, new_site):
    site.grant(rule("apiextensions.k8s.io", "customresourcedefinitions", "*"))
    (team := new_site()).grant_everything()
    name, keep, widget = f"widgets.{site.group}", config_map("keep"), manifest(f"{site.group}/v1", "Widget", "data")
    site.remove_later("CustomResourceDefinition", name)
    with namespaced(control_plane, [site, team]) as replica:
        replica.start()
        platform = site.estate("platform", [keep, crd(site.group)], scope={"clusterResources": True}).ready()
        giver = team.estate("giver", [keep, widget]).ready()
        team.estate("taker", [widget], suspend=True)
        giver.declare([keep]).holds(Claimed=["data"])
        assert f"Widget {team.namespace}/data" in platform.declare([keep]).holds(Claimed=[name])[name]


def test_another_namespace_is_left_alone(operator, home, site):
    unserved = site.estate("shop", [config_map("one")])
    scope = {"namespaces": ["*"]}
    reaching = home.estate("reaching", [config_map("two", namespace=site.namespace)], scope=scope)
    assert f"--namespace {site.namespace}" in reaching.refused("OutOfScope")
    assert site.names("ConfigMap") == set()
    assert "finalizers" not in unserved.get()["metadata"]


@pytest.mark.parametrize("exists", [True, False])
def test_an_estate_that_this_process_does_not_serve_still_counts_as_an_owner(operator, home, site, exists):
    name = site.namespace
    estate = home.estate(name, [config_map(f"{name}-stays"), config_map(name)]).ready()
    if exists:
        site.estate("far", [config_map(name, namespace=home.namespace)])
    labels = {f"{site.namespace}.member.estate.dev/far": "owner", "estate.dev/managed": "true"}
    annotations = {"estate.dev/object": f"/ConfigMap/{home.namespace}/{name}"}
    home.apply(config_map(name, labels=labels, annotations=annotations), f"estate:{site.namespace}/far")
    estate.declare([config_map(f"{name}-stays")]).settled()
    assert (home.get("ConfigMap", name) and home.members_of("ConfigMap", name)) == (
        {"far": "owner"} if exists else None
    )
