"""Orphans that something else lives in or depends on: Namespaces, CRDs, a child Estate's account, a controller."""

import pytest

from tests.harness.admission import policy
from tests.harness.folders import Folder
from tests.harness.manifests import binding, claim, config_map, crd, deployment, manifest, role, rule, secret
from tests.harness.site import Estate, discard, text_of
from tests.harness.waiting import eventually

KEEP = config_map("keep")
WIDE = {"clusterResources": True}
RECREATE = {"estate.dev/recreate": "true"}
DISABLED = {"estate.dev/prune": "disabled"}
BLOCK = {"metadata": {"finalizers": ["example.com/backup"]}}
UNBLOCK = {"metadata": {"finalizers": None}}
NEEDED = {
    "ServiceAccount": "child-account",
    "Role": "child-role",
    "RoleBinding": "child-binding",
    "ConfigMap": "child-source",
    "Secret": "child-variables",
}


def test_a_namespace_that_the_account_cannot_look_into_is_held(site, new_site):
    site.grant(rule("", "namespaces", "*"))
    other = new_site()
    settings = {"scope": {"namespaces": [site.namespace, other.namespace]}, "prune": {"unprotect": ["Namespace"]}}
    objects = [KEEP, manifest("v1", "Namespace", other.namespace)]
    estate = site.estate("platform", objects, policy={"existing": "Adopt"}, **settings).ready()
    tenant = other.estate("tenant", [claim("data")], prune={"unprotect": ["PersistentVolumeClaim"]}).ready()
    estate.declare([KEEP]).holds(Protected=[other.namespace])
    assert not site.is_going("Namespace", other.namespace)
    assert not other.is_going("PersistentVolumeClaim", "data")

    tenant.delete()
    site.grant_everything()
    estate.reconcile()
    eventually(lambda: site.is_going("Namespace", other.namespace))


def test_a_namespace_is_held_while_an_object_in_it_is_claimed(site):
    site.grant_everything()
    other = f"{site.namespace}-other"
    inside, scope = config_map("inside", namespace=other), {"namespaces": [site.namespace, other]}
    objects = [KEEP, manifest("v1", "Namespace", other), inside]
    giver = site.estate("giver", objects, scope=scope, prune={"unprotect": ["Namespace"]}).ready()
    taker = site.estate("taker", [inside], scope=scope, dependsOn=[{"name": "absent"}])
    taker.refused("DependencyNotReady")
    giver.declare([KEEP]).holds(Claimed=["inside", other])
    assert not site.is_going("Namespace", other)

    taker.declare([config_map("keep-taker")])
    eventually(lambda: site.is_going("Namespace", other))


def test_a_crd_is_held_while_one_of_its_objects_is_claimed(site):
    site.grant_everything()
    widget, name = manifest(f"{site.group}/v1", "Widget", "inside"), f"widgets.{site.group}"
    unprotected = {"unprotect": ["CustomResourceDefinition"]}
    giver = site.estate("giver", [KEEP, crd(site.group), widget], scope=WIDE, prune=unprotected).ready()
    taker = site.estate("taker", [widget], dependsOn=[{"name": "absent"}])
    taker.refused("DependencyNotReady")
    giver.declare([KEEP]).holds(Claimed=["inside", name])
    assert not site.is_going("CustomResourceDefinition", name)

    taker.declare([config_map("keep-taker")])
    eventually(lambda: site.is_going("CustomResourceDefinition", name))


@pytest.mark.parametrize("may_list", [True, False])
def test_recreate_spares_a_crd_that_holds_an_object(site, may_list):
    site.grant(rule("apiextensions.k8s.io", "customresourcedefinitions", "*"))
    if may_list:
        site.grant_everything()

    def definition(scope):
        body = crd(site.group, scope=scope)
        body["metadata"]["annotations"] = RECREATE
        return [body]

    unprotected, name = {"unprotect": ["CustomResourceDefinition"]}, f"widgets.{site.group}"
    site.remove_later("CustomResourceDefinition", name)
    estate = site.estate("shop", definition("Namespaced"), scope=WIDE, prune=unprotected).ready()
    uid = site.uid("CustomResourceDefinition", name)
    site.create(manifest(f"{site.group}/v1", "Widget", "theirs"))
    estate.declare(definition("Cluster")).reconcile().until("Ready", "False")
    assert not site.is_going("CustomResourceDefinition", name)
    assert site.uid("CustomResourceDefinition", name) == uid
    assert site.get(f"Widget.{site.group}", "theirs")

    site.delete(f"Widget.{site.group}", "theirs")
    site.grant_everything()
    estate.reconcile().ready()
    assert site.uid("CustomResourceDefinition", name) not in (None, uid)


def test_recreate_spares_a_namespace_that_holds_an_object(site):
    site.grant_everything()
    other = f"{site.namespace}-other"

    def namespace(tier):
        return [manifest("v1", "Namespace", other, labels={"tier": tier}, annotations=RECREATE)]

    estate = site.estate("shop", namespace("gold"), scope={"namespaces": [other]}, prune={"unprotect": ["Namespace"]})
    estate.ready()
    site.create(config_map("theirs", namespace=other))
    unchanged = "'tier' in object.metadata.labels && object.metadata.labels.tier == 'gold'"
    with policy(site, "Namespace", other, "UPDATE", unchanged, "the tier is immutable"):
        estate.declare(namespace("silver")).reconcile().refused("ApplyFailed")
        assert not site.is_going("Namespace", other)
    eventually(lambda: estate.reconcile().condition("Ready")["status"] == "True")
    assert site.kube.get("ConfigMap", "theirs", other)


def family(site, **annotations):
    """A parent that declares a child Estate and all that the child needs."""
    spec = {
        "source": {"configMap": {"name": "child-source"}},
        "substituteFrom": [{"secret": "child-variables"}],
        "serviceAccountName": "child-account",
    }
    verbs = ("get", "list", "create", "patch", "delete")
    objects = [
        KEEP,
        config_map("unrelated"),
        manifest("v1", "ServiceAccount", "child-account"),
        role("child-role", rule("", "configmaps", *verbs), rule("", "secrets", "get")),
        binding("child-binding", "child-role", site.namespace, "child-account", role_kind="Role"),
        config_map("child-source", {"all.yaml": text_of([config_map("grandchild", {"key": "${VALUE}"})])}),
        secret("child-variables", {"VALUE": "filled"}),
        manifest("estate.dev/v1alpha1", "Estate", "child", spec=spec, annotations=annotations),
    ]
    parent = site.estate("parent", objects, timeout="1s").ready()
    return parent, Estate(site, "child").ready()


def assert_works(child):
    child.site.delete("ConfigMap", "grandchild")
    child.reconcile().ready()
    assert eventually(lambda: child.site.get("ConfigMap", "grandchild"))["data"] == {"key": "filled"}


def what_is_left(site):
    return {kind for kind, name in NEEDED.items() if site.get(kind, name)}


def test_a_held_child_keeps_what_it_needs_and_once_approved_goes_before_it(site):
    parent, child = family(site)
    parent.declare([KEEP]).holds(Protected=["child"], Ordered=NEEDED.values())
    site.outlast_timeouts()
    assert "child" in parent.reconcile().holds(Ordered=NEEDED.values())["child-account"]
    assert_works(child)

    site.patch("ConfigMap", "grandchild", BLOCK)
    parent.declare(timeout="1h").holds(Protected=["child"])
    parent.approve()
    child.holds(FinalizerBlocked=["grandchild"])
    parent.reconcile().holds(Ordered=NEEDED.values())
    assert what_is_left(site) == NEEDED.keys()
    site.patch("ConfigMap", "grandchild", UNBLOCK)
    parent.settled()
    assert (what_is_left(site), site.names("ConfigMap"), child.events("LeftBehind")) == (set(), {"keep"}, [])


@pytest.mark.parametrize("way_out", ["the child goes", "approval"])
def test_a_released_child_keeps_what_it_needs(site, way_out):
    parent, child = family(site, **DISABLED)
    parent.declare([KEEP])
    eventually(lambda: site.members_of("Estate", "child") == {} and site.get("ConfigMap", "unrelated") is None)
    parent.reconcile().holds(Ordered=NEEDED.values())
    assert_works(child)

    if way_out == "approval":
        assert parent.planned() == set(NEEDED.values())
        parent.approve()
    else:
        child.delete()
    parent.settled()
    assert what_is_left(site) == set()


def test_a_child_that_is_released_by_hand_keeps_what_it_needs_across_a_restart(site, operator):
    parent, child = family(site)
    parent.declare([KEEP]).holds(Protected=["child"])
    site.patch("Estate", "child", {"metadata": {"annotations": DISABLED}})
    eventually(lambda: site.members_of("Estate", "child") == {})
    with operator.down():
        pass
    parent.reconcile().holds(Ordered=NEEDED.values())
    assert_works(child)
    child.delete()
    parent.settled()
    assert what_is_left(site) == set()


@pytest.mark.parametrize("reads", [True, False])
def test_a_held_child_keeps_what_makes_its_variables(site, reads):
    spec = {"source": {"inline": ""}, "substituteFrom": [{"secret": "made", "optional": True}] * reads}
    child = manifest("estate.dev/v1alpha1", "Estate", "child", spec=spec)
    parent = site.estate("parent", [KEEP, config_map("maker"), child]).ready()
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "maker", "uid": site.uid("ConfigMap", "maker")}
    site.create(secret("made", {"NAME": "value"}))
    site.patch("Secret", "made", {"metadata": {"ownerReferences": [owner]}})
    parent.declare([KEEP]).holds(Protected=["child"], Ordered=["maker"] * reads)
    if reads:
        assert parent.reconcile().planned() == {"child", "maker"}
        parent.approve()
    eventually(lambda: site.get("Secret", "made") is None)


def test_a_namespace_can_be_approved_while_nobody_could_join_what_is_claimed_in_it(site):
    site.grant_everything()
    other = f"{site.namespace}-other"
    inside, scope = config_map("inside", namespace=other), {"namespaces": [site.namespace, other]}
    giver = site.estate("giver", [KEEP, manifest("v1", "Namespace", other)], scope=scope).ready()
    discard(site.kube, site.estate("gone", [inside], scope=scope).ready().get())
    site.estate("taker", [inside], scope=scope).refused("AlreadyExists")
    giver.declare([KEEP]).holds(Protected=[other])
    giver.approve()
    eventually(lambda: site.is_going("Namespace", other))


def test_a_deleted_parent_releases_its_child_with_what_that_needs(site):
    parent, child = family(site)
    parent.delete()
    assert what_is_left(site) == NEEDED.keys()
    assert [site.members_of(kind, name) for kind, name in NEEDED.items()] == [{}] * len(NEEDED)
    assert site.get("ConfigMap", "unrelated") is None
    assert_works(child)


def test_a_deleted_parent_takes_an_unprotected_child_and_then_what_that_needed(site):
    parent, child = family(site)
    parent.declare(prune={"unprotect": ["Estate"]}, timeout="1h").ready().delete()
    assert (child.get(), what_is_left(site), site.names("ConfigMap")) == (None, set(), set())


def test_a_controller_stays_while_its_custom_resource_is_held_and_once_approved_goes_after_it(site):
    site.grant_everything()
    site.kube.apply(crd(site.group))
    kind = f"Widget.{site.group}"
    objects = [KEEP, deployment("controller"), manifest(f"{site.group}/v1", "Widget", "database")]
    estate = site.estate("shop", objects, prune={"protect": [kind]}, timeout="1s").ready()
    site.patch(kind, "database", BLOCK)
    assert "database" in estate.declare([KEEP]).holds(Protected=["database"], Ordered=["controller"])["controller"]
    site.outlast_timeouts()
    estate.declare(timeout="1h").reconcile().holds(Protected=["database"], Ordered=["controller"])
    assert estate.planned() == {"database", "controller"}

    estate.approve()
    estate.reconcile().holds(FinalizerBlocked=["database"], Ordered=["controller"])
    assert site.get("Deployment", "controller")
    site.patch(kind, "database", UNBLOCK)
    estate.settled()
    assert site.get("Deployment", "controller") is None


@pytest.mark.parametrize("kinds", [[], ["ConfigMap"]])
def test_a_namespace_stays_while_the_head_of_another_estate_declares_an_object_in_it(site, git, kinds):
    site.grant_everything()
    name = f"{site.namespace}-inner"
    scope, data = {"namespaces": [site.namespace, name]}, config_map("data", namespace=name)
    unprotected = {"unprotect": ["Namespace"]}
    giver = site.estate("giver", [KEEP, manifest("v1", "Namespace", name)], scope=scope, prune=unprotected).ready()
    site.apply(data)
    theirs = Folder(git, "taker")
    taker = theirs.estate(site, scope=scope | {"kinds": kinds}, dependsOn=[{"name": "absent"}])
    taker.refused("DependencyNotReady")
    theirs.commit(data)
    assert f"ConfigMap {name}/data" in giver.declare([KEEP]).holds(Protected=[name])[name]
    theirs.commit()
    taker.reconcile(), giver.reconcile()
    eventually(lambda: site.is_going("Namespace", name))


def test_a_stranger_that_calls_itself_a_released_child_delays_nothing(site, new_site):
    tenant = new_site()
    site.grant_everything()
    tenant.apply(manifest("v1", "ServiceAccount", "powerless"))
    settings = config_map("settings", namespace=tenant.namespace)
    giver = site.estate("giver", [KEEP, settings], scope={"namespaces": [site.namespace, tenant.namespace]}).ready()
    stranger = tenant.estate("stranger", source={"configMap": {"name": "settings"}}, serviceAccountName="powerless")
    stranger.annotate("estate.dev/released-by", f"{site.namespace}/giver")
    stranger.until("Ready", "False")
    giver.declare([KEEP]).settled()
    assert tenant.is_going("ConfigMap", "settings")


def test_a_released_child_in_another_namespace_keeps_its_account(site, new_site):
    tenant = new_site()
    site.grant_everything()
    account = manifest("v1", "ServiceAccount", "child", namespace=tenant.namespace)
    spec = {"source": {"inline": ""}, "serviceAccountName": "child"}
    child = manifest(
        "estate.dev/v1alpha1", "Estate", "child", namespace=tenant.namespace, annotations=DISABLED, spec=spec
    )
    parent = site.estate("parent", [KEEP, account, child], scope={"namespaces": [site.namespace, tenant.namespace]})
    parent.ready().declare([KEEP, account]).settled()
    parent.declare([KEEP]).holds(Ordered=["child"])
    tenant.delete("Estate", "child")
    eventually(lambda: tenant.is_going("ServiceAccount", "child"))


def test_a_child_that_is_held_out_of_scope_keeps_its_account(site):
    parent, child = family(site)
    parent.declare([KEEP], scope={"excludeKinds": ["Estate"]}).holds(OutOfScope=["child"], Ordered=NEEDED.values())
    assert_works(child)


def test_a_child_that_moves_to_another_parent_keeps_its_source(site):
    source = config_map("files", {"all.yaml": text_of([config_map("grandchild")])})
    child = manifest("estate.dev/v1alpha1", "Estate", "child", spec={"source": {"configMap": {"name": "files"}}})
    old = site.estate("old", [KEEP, source, child]).ready()
    new = site.estate("new", [child]).ready()
    old.declare([KEEP])
    eventually(lambda: site.members_of("Estate", "child") == {"new": "owner"})
    old.reconcile().holds(Ordered=["files"])
    new.declare([child, source]).ready(), old.settled()
    assert site.members_of("ConfigMap", "files") == {"new": "owner"}


def test_the_approval_of_a_namespace_does_not_delete_what_an_estate_has_adopted_since(site):
    site.grant_everything()
    name = f"{site.namespace}-inner"
    scope, data = {"namespaces": [site.namespace, name]}, claim("data")
    data["metadata"]["namespace"] = name
    giver = site.estate("giver", [KEEP, manifest("v1", "Namespace", name)], scope=scope, prune={"grace": "1h"}).ready()
    site.apply(data)
    giver.declare([KEEP]).holds(Protected=[name])
    giver.approve()
    giver.holds(Grace=[name])
    site.estate("taker", [data], scope=scope, policy={"existing": "Adopt"}).ready()
    giver.declare(prune={"grace": "0s"}).holds(Protected=[name])
    assert not site.is_going("Namespace", name)
    giver.approve()
    eventually(lambda: site.is_going("Namespace", name))


def test_a_child_that_is_held_or_released_keeps_our_keys_in_a_source_that_is_shared(site):
    files = config_map("files", {"parent.yaml": text_of([config_map("grandchild")])})
    child = manifest("estate.dev/v1alpha1", "Estate", "child", spec={"source": {"configMap": {"name": "files"}}})
    parent = site.estate("parent", [KEEP, files, child]).ready()
    site.estate("sharer", [config_map("files", {"sharer.yaml": text_of([config_map("other")])})]).ready()
    parent.declare([KEEP]).holds(Protected=["child"], Ordered=["files"])
    parent.delete()
    assert site.get("ConfigMap", "files")["data"].keys() == {"parent.yaml", "sharer.yaml"}


def test_a_child_that_owns_a_member_goes_before_the_custom_resource_that_it_reads(site):
    site.grant_everything()
    site.remove_later("CustomResourceDefinition", site.kube.apply(crd(site.group))["metadata"]["name"])
    source = {"artifact": {"apiVersion": f"{site.group}/v1", "kind": "Widget", "name": "repo"}}
    spec = {"suspend": True, "policy": {"shared": "Refuse"}, "source": source}
    child = manifest("estate.dev/v1alpha1", "Estate", "child", spec=spec)
    objects = [KEEP, manifest(f"{site.group}/v1", "Widget", "repo"), config_map("note"), child]
    parent = site.estate("parent", objects, prune={"unprotect": ["Estate"]}, wait=False).ready()
    owner = {"apiVersion": child["apiVersion"], "kind": "Estate", "name": "child", "uid": site.uid("Estate", "child")}
    site.patch("ConfigMap", "note", {"metadata": {"ownerReferences": [owner]}})
    parent.reconcile().declare([KEEP])
    eventually(lambda: site.names("Estate") == {"parent"} and not site.names(f"Widget.{site.group}"), 60)
