"""Orphans that are needed by something which the Estate cannot see in its own scope, or with its own rights."""

import pytest

from tests.harness.folders import Folder
from tests.harness.manifests import binding, config_map, crd, deployment, manifest, role, rule
from tests.harness.site import text_of
from tests.harness.waiting import eventually

KEEP = config_map("keep")


def plain_child(**spec):
    spec = {"serviceAccountName": "child-account", "source": {"inline": text_of([config_map("of-child")])}, **spec}
    return manifest("estate.dev/v1alpha1", "Estate", "child", spec=spec)


def test_a_held_child_keeps_a_cluster_role_that_is_bound_in_another_namespace(site, new_site):
    site.grant(rule("rbac.authorization.k8s.io", "clusterroles", "*"), rule("estate.dev", "estates", "*"))
    target, name = new_site(), f"{site.namespace}-child"
    target.apply(binding("parent", "admin", site.namespace))
    site.remove_later("ClusterRole", name)
    scope = {"namespaces": [site.namespace, target.namespace], "clusterResources": True}
    kept = {"estate.dev/prune": "disabled"}
    objects = [
        KEEP,
        manifest("v1", "ServiceAccount", "child-account"),
        role(name, rule("", "configmaps", "*"), kind="ClusterRole"),
        binding("child", name, site.namespace, "child-account", namespace=target.namespace, annotations=kept),
        plain_child(scope={"namespaces": [target.namespace], "defaultNamespace": target.namespace}),
    ]
    parent = site.estate("parent", objects, scope=scope).ready()
    eventually(lambda: target.get("ConfigMap", "of-child"))
    parent.declare([KEEP]).holds(Protected=["child"], Ordered=["child-account"])
    eventually(lambda: target.members_of("RoleBinding", "child") == {})
    parent.reconcile().reconcile()
    parent.holds(Ordered=[name])
    parent.approve()
    eventually(lambda: site.is_going("ClusterRole", name))


def test_an_estate_never_deletes_a_cluster_role_that_grants_its_account_in_another_namespace(site, new_site):
    site.grant(rule("rbac.authorization.k8s.io", "clusterroles", "*"))
    target, name = new_site(), f"{site.namespace}-own"
    target.apply(binding("parent", "admin", site.namespace))
    site.remove_later("ClusterRole", name)
    target.apply(binding("deployer", name, site.namespace))
    scope = {"namespaces": [site.namespace, target.namespace], "clusterResources": True}
    roles = [role(each, rule("", "configmaps", "*"), kind="ClusterRole") for each in (name, f"{name}-unbound")]
    site.estate("shop", roles, scope=scope).ready().delete()
    assert site.get("ClusterRole", name) and not site.get("ClusterRole", f"{name}-unbound")


def test_a_controller_stays_while_its_custom_resource_is_held_out_of_scope(site):
    site.grant_everything()
    site.kube.apply(crd(site.group))
    site.remove_later("CustomResourceDefinition", f"widgets.{site.group}")
    widget = manifest(f"{site.group}/v1", "Widget", "database")
    estate = site.estate("shop", [KEEP, deployment("controller"), widget]).ready()
    estate.declare([KEEP], scope={"excludeKinds": ["Widget"]}).holds(OutOfScope=["database"])
    estate.reconcile().holds(Ordered=["controller"])
    estate.declare(scope={}).settled()
    assert site.is_going("Deployment", "controller")


def test_a_child_keeps_its_account_when_a_second_parent_lets_it_go_too(site):
    site.grant_everything()
    needed = [
        manifest("v1", "ServiceAccount", "child-account"),
        binding("child", "admin", site.namespace, "child-account"),
    ]
    first = site.estate("first", [KEEP, *needed, plain_child()]).ready()
    second = site.estate("second", [config_map("keep-second"), plain_child()]).ready()
    first.declare([KEEP]).holds(Ordered=["child-account", "child"])
    second.delete()
    assert not site.is_going("Estate", "child")
    first.reconcile()
    assert site.get("ServiceAccount", "child-account") and site.get("RoleBinding", "child"), first.events("Deleted")


def test_a_deleted_estate_releases_the_controller_of_a_custom_resource_that_is_out_of_scope(site):
    site.grant_everything()
    site.kube.apply(crd(site.group))
    site.remove_later("CustomResourceDefinition", f"widgets.{site.group}")
    widget = manifest(f"{site.group}/v1", "Widget", "database")
    estate = site.estate("shop", [deployment("controller"), widget]).ready()
    estate.declare([deployment("controller")], scope={"excludeKinds": ["Widget"]}).holds(OutOfScope=["database"])
    estate.delete()
    assert site.get("Deployment", "controller"), estate.events("Deleted")


@pytest.mark.parametrize("kind", ["CustomResourceDefinition", "Namespace"])
def test_a_container_stays_for_an_object_that_another_estate_has_yet_to_create(site, git, kind):
    site.grant_everything()
    inner = f"{site.namespace}-inner"
    container, content = crd(site.group), manifest(f"{site.group}/v1", "Widget", "data")
    if kind == "Namespace":
        container, content = manifest("v1", "Namespace", inner), config_map("data", namespace=inner)
    name, scope = container["metadata"]["name"], {"namespaces": [site.namespace, inner]}
    giver = site.estate(
        "giver", [KEEP, container], scope=scope | {"clusterResources": True}, prune={"unprotect": [kind]}
    )
    theirs = Folder(git, "taker")
    taker = theirs.estate(site, scope=scope | {"kinds": [content["kind"], "ConfigMap"]}, dependsOn=[{"name": "absent"}])
    giver.ready(), taker.refused("DependencyNotReady")
    theirs.commit(content)
    assert "/data" in giver.declare([KEEP]).holds(Protected=[name])[name]
    theirs.commit()
    taker.reconcile(), giver.reconcile()
    eventually(lambda: site.is_going(kind, name))


@pytest.mark.parametrize("kind", ["CustomResourceDefinition", "Namespace"])
@pytest.mark.parametrize("may_write", [True, False])
def test_an_estate_of_another_namespace_is_asked_about_a_container_if_it_may_write_in_it(
    site, new_site, git, kind, may_write
):
    site.grant_everything()
    other, inner = new_site(), f"{site.namespace}-inner"
    container, content = crd(site.group), manifest(f"{site.group}/v1", "Widget", "data")
    if kind == "Namespace":
        container, content = manifest("v1", "Namespace", inner), manifest("v1", "Service", "data", namespace=inner)
    if may_write:
        other.grant(rule(site.group, "widgets", "*"), rule("", "services", "*"))
    name, wide = container["metadata"]["name"], {"clusterResources": True}
    giver = site.estate("giver", [KEEP, container], scope=wide, prune={"unprotect": [kind]}).ready()
    theirs = Folder(git, "taker")
    taker = theirs.estate(other, scope={"namespaces": [other.namespace, inner]}, dependsOn=[{"name": "absent"}])
    taker.refused("DependencyNotReady")
    theirs.commit(content)
    giver.declare([KEEP])
    if may_write:
        assert "/data" in giver.holds(Protected=[name])[name]
    else:
        eventually(lambda: site.is_going(kind, name))


def test_a_deleted_estate_keeps_a_claimed_member_that_its_narrowed_scope_left_outside(site):
    moving = config_map("moving")
    giver = site.estate("giver", [moving], timeout="1h").ready()
    site.estate("taker", [moving], suspend=True).refused("Suspended")
    giver.declare([manifest("v1", "Secret", "keep")], scope={"kinds": ["Secret"]}).holds(OutOfScope=["moving"])

    giver.delete(wait=False)

    giver.holds(Claimed=["moving"])
    assert site.members_of("ConfigMap", "moving") == {"giver": "owner"}


@pytest.mark.parametrize("shared", ["Join", "Refuse"])
def test_a_namespace_stays_for_an_object_that_a_waiting_estate_declares(site, shared):
    site.grant_everything()
    other = f"{site.namespace}-other"
    scope = {"namespaces": [site.namespace, other]}
    giver = site.estate(
        "giver", [KEEP, manifest("v1", "Namespace", other)], scope=scope, prune={"unprotect": ["Namespace"]}
    ).ready()
    inside = config_map("inside", namespace=other)
    site.estate("user", [inside], scope=scope, policy={"shared": shared}, dependsOn=[{"name": "absent"}]).refused(
        "DependencyNotReady"
    )
    giver.declare([KEEP])
    eventually(lambda: site.is_going("Namespace", other) or giver.condition("Pruned")["reason"] == "Protected")
    assert not site.is_going("Namespace", other)


def test_a_crd_stays_for_the_head_of_an_estate_that_reaches_its_namespace_by_a_glob(new_site, git):
    site, team, target = new_site(), new_site(), new_site()
    site.grant_everything()
    definition = crd(site.group)
    spec = {"scope": {"clusterResources": True}, "prune": {"unprotect": ["CustomResourceDefinition"]}}
    giver = site.estate("giver", [KEEP, definition], **spec).ready()
    target.apply(role("widgets", rule(site.group, "widgets", "*")))
    target.apply(binding("widgets", "widgets", team.namespace, role_kind="Role"))
    theirs = Folder(git, "user")
    theirs.estate(team, scope={"namespaces": [team.namespace, target.namespace[:-1] + "*"]}).ready()
    theirs.commit(manifest(f"{site.group}/v1", "Widget", "wanted", namespace=target.namespace))
    giver.declare([KEEP]).holds(Protected=[definition["metadata"]["name"]])
