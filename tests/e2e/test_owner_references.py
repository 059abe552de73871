"""The garbage collector deletes what an orphan owns, so that must not take a member past the guards."""

from contextlib import suppress

import pytest

from tests.harness.folders import Folder
from tests.harness.hooks import annotated, end
from tests.harness.kube import KubeError
from tests.harness.manifests import claim, config_map, contribution, crd, job, manifest, rule, secret, stateful_set
from tests.harness.site import text_of
from tests.harness.waiting import eventually

KEEP, OWNER = config_map("keep"), config_map("owner")
KEPT = {"estate.dev/prune": "disabled"}
ESTATE, RBAC = "estate.dev/v1alpha1", "rbac.authorization.k8s.io/v1"
CLAIM = ("PersistentVolumeClaim", "data-db-0")


def reference(site, name="owner", kind="ConfigMap", api_version="v1"):
    return [{"apiVersion": api_version, "kind": kind, "name": name, "uid": site.uid(kind, name)}]


def give(site, kind, name, owners):
    site.patch(kind, name, {"metadata": {"ownerReferences": owners}}, manager="some-controller")
    return site.uid(kind, name)


def owning(site, child, *more, **spec):
    estate = site.estate("shop", [KEEP, OWNER, child, *more], **spec).ready()
    uid = give(site, child["kind"], "child", reference(site))
    return estate.reconcile(), uid


def takes(estate):
    return [line for change in estate.status.get("plan", {}).get("changes", ()) for line in change.get("takes", ())]


def test_an_owner_of_a_declared_member_is_held_until_an_approval_gives_that_up(site):
    estate, uid = owning(site, config_map("child"))
    assert "child, which it owns" in estate.declare([KEEP, config_map("child")]).holds(Protected=["owner"])["owner"]
    estate.approve()
    eventually(lambda: site.uid("ConfigMap", "child") != uid)


@pytest.mark.parametrize("stays", [True, False])
def test_a_plan_names_what_an_owner_takes_with_it(site, stays):
    estate, _ = owning(site, config_map("child"))
    estate.declare([KEEP, *[config_map("child")] * stays], approval="Manual")
    what = "what would otherwise stay" if stays else "what it owns"
    eventually(lambda: takes(estate) == [f"{what}: ConfigMap {site.namespace}/child"])
    estate.approve()
    eventually(lambda: site.get("ConfigMap", "owner") is None)


@pytest.mark.parametrize("giver", ["shop", "third"])
def test_an_owner_waits_for_a_handover_and_offers_no_approval(site, giver):
    estate, child = site.estate("shop", [KEEP, OWNER]).ready(), config_map("child")
    taker = site.estate("taker", [config_map("child")], suspend=True)
    child["metadata"]["ownerReferences"] = reference(site)
    if giver == "shop":
        estate.declare([KEEP, OWNER, child]).ready()
    else:
        site.estate(giver, [config_map("stays"), child]).ready().declare([config_map("stays")]).holds(Claimed=["child"])
    uid, held = site.uid("ConfigMap", "child"), ["owner", "child"] if giver == "shop" else ["owner"]
    assert "taker has joined that" in estate.declare([KEEP]).holds(Claimed=held)["owner"]
    assert "plan" not in estate.status
    taker.declare(suspend=False)
    eventually(lambda: site.members_of("ConfigMap", "child") == {"taker": "owner"})
    estate.reconcile().settled()
    assert (site.uid("ConfigMap", "child"), site.get("ConfigMap", "owner")) == (uid, None)


def test_a_suspended_estate_is_asked_until_it_no_longer_claims_what_an_orphan_owns(site, git):
    estate, _ = owning(site, config_map("child"))
    theirs = Folder(git, "taker", config_map("child"))
    theirs.estate(site, suspend=True, interval="1s")
    estate.declare([KEEP]).holds(Claimed=["owner"], Owned=["child"])
    theirs.commit()
    eventually(lambda: site.get("ConfigMap", "owner") is None)


def test_an_approval_does_not_give_up_a_new_claim_of_the_same_name(site):
    estate = site.estate("shop", [KEEP, OWNER]).ready()
    site.create(claim("data")), give(site, "PersistentVolumeClaim", "data", reference(site))
    broken = site.estate("broken", "{ not yaml")
    broken.until("Ready", "False")
    estate.declare([KEEP]).holds(Protected=["owner"])
    estate.approve()
    estate.holds(Unconfirmed=["owner"])
    site.delete("PersistentVolumeClaim", "data")
    eventually(lambda: site.get("PersistentVolumeClaim", "data") is None)
    site.create(claim("data")), give(site, "PersistentVolumeClaim", "data", reference(site))
    broken.declare([config_map("mended")]).ready()
    estate.reconcile().holds(Protected=["owner"])


def test_an_approval_does_not_give_up_a_claim_that_is_declared_again_after_it(site):
    estate, _ = owning(site, claim("child"))
    broken = site.estate("broken", "{ not yaml")
    broken.until("Ready", "False")
    estate.declare([KEEP]).holds(Protected=["owner"], Owned=["child"])
    estate.approve()
    estate.holds(Unconfirmed=["owner"], Owned=["child"])
    estate.declare([KEEP, claim("child")]).look()
    broken.declare([config_map("mended")]).ready()
    estate.holds(Protected=["owner"])


def test_the_owner_of_an_estate_that_is_no_member_is_held(site):
    estate, theirs = site.estate("shop", [KEEP, OWNER]).ready(), site.estate("theirs", [config_map("data")]).ready()
    give(site, "Estate", theirs.name, reference(site))
    assert "theirs, which it owns" in estate.declare([KEEP]).holds(Protected=["owner"])["owner"]
    site.patch("Estate", theirs.name, {"metadata": {"ownerReferences": None}})
    estate.reconcile()
    eventually(lambda: site.get("ConfigMap", "owner") is None)
    assert site.get("ConfigMap", "data")


def test_a_released_member_goes_on_holding_its_owner(site):
    storage = site.estate("storage", [config_map("other"), config_map("child", annotations=KEPT)]).ready()
    estate = site.estate("shop", [KEEP, OWNER]).ready()
    give(site, "ConfigMap", "child", reference(site))
    storage.reconcile().declare([config_map("other")]).settled()
    assert site.members_of("ConfigMap", "child") == {}
    estate.declare([KEEP]).holds(Protected=["owner"])
    site.patch("ConfigMap", "child", {"metadata": {"labels": {"estate.dev/managed": None}}})
    estate.reconcile().settled()
    eventually(lambda: site.get("ConfigMap", "child") is None)


@pytest.mark.parametrize("between", ["orphan", "no member"])
def test_an_owner_is_held_for_a_member_further_down(site, between):
    middle = config_map("middle")
    estate = site.estate("shop", [KEEP, OWNER, claim("data"), *[middle] * (between == "orphan")]).ready()
    site.apply(middle)
    give(site, "ConfigMap", "middle", reference(site))
    give(site, CLAIM[0], "data", reference(site, "middle"))
    also = {"Owned": ["middle"]} if between == "orphan" else {}
    held = estate.reconcile().declare([KEEP, claim("data")]).holds(Protected=["owner"], **also)
    assert "data, which it owns" in held["owner"]


@pytest.mark.parametrize("listable", [True, False])
def test_a_definition_is_held_for_what_its_objects_own(site, listable):
    site.grant_everything() if listable else site.grant(rule("apiextensions.k8s.io", "customresourcedefinitions", "*"))
    group = f"{site.namespace}.example.com"
    scope, prune = {"clusterResources": True}, {"unprotect": ["CustomResourceDefinition.apiextensions.k8s.io"]}
    estate = site.estate("shop", [claim("data"), crd(group, "Store")], scope=scope, prune=prune).ready()
    store = eventually(lambda: site.create(manifest(f"{group}/v1", "Store", "main")))
    owner = {key: store[key] for key in ("apiVersion", "kind")} | {"name": "main", "uid": store["metadata"]["uid"]}
    give(site, CLAIM[0], "data", [owner])
    held = estate.reconcile().declare([claim("data")]).holds(Protected=[f"stores.{group}"])
    assert ("data, which it owns" if listable else "could not list") in held[f"stores.{group}"]
    assert f"what would otherwise stay: PersistentVolumeClaim {site.namespace}/data" in takes(estate)


def test_an_owner_is_held_with_a_dependent_that_is_out_of_scope(site):
    estate, _ = owning(site, secret("child", {"a": "b"}))
    estate.declare([KEEP], scope={"excludeKinds": ["Secret"]}).holds(OutOfScope=["child"], Protected=["owner"])


def test_an_owner_waits_for_an_estate_that_could_take_its_dependent(site):
    estate, _ = owning(site, secret("child", {"a": "b"}))
    taker = site.estate("taker", "{ not yaml", scope={"kinds": ["Secret"]})
    taker.until("Ready", "False")
    estate.declare([KEEP]).holds(Unconfirmed=["owner"], Owned=["child"])
    taker.declare([secret("other", {"a": "b"})]).ready()
    eventually(lambda: site.get("Secret", "child") is None)


@pytest.mark.parametrize(("child", "left"), [(config_map("child"), set()), (claim("child"), {"owner"})])
def test_a_deleted_estate_deletes_an_owner_unless_that_would_take_a_protected_member(site, child, left):
    owning(site, child)[0].delete()
    assert site.names("ConfigMap") - {"child"} == left


def test_a_released_member_holds_its_owner_beside_a_contributor_and_after_it(site):
    estate, _ = owning(site, config_map("child", annotations=KEPT))
    backup = site.estate("backup", [config_map("other"), contribution("v1", "ConfigMap", "child", data={"a": "b"})])
    backup.ready()
    estate.declare([KEEP]).holds(Protected=["owner"])
    backup.declare([config_map("other")]).settled()
    estate.reconcile().holds(Protected=["owner"])


@pytest.mark.parametrize("owned", [(CLAIM[0], "data"), ("Namespace", None)])
def test_a_cluster_scoped_owner_is_held_for_a_member_outside_its_scope(site, new_site, owned):
    site.grant_everything()
    tenant = manifest(RBAC, "ClusterRole", name := f"{site.namespace}-tenant")
    estate, team = site.estate("platform", [KEEP, tenant], scope={"clusterResources": True}).ready(), new_site()
    theirs = team.estate("shop", [claim("data")]).ready()
    give(team, owned[0], owned[1] or team.namespace, reference(site, name, "ClusterRole", RBAC))
    theirs.reconcile()
    assert "which it owns" in estate.declare([KEEP]).holds(Protected=[name])[name]


@pytest.mark.parametrize("home", ["Namespace", "CustomResourceDefinition"])
def test_the_owner_of_a_namespace_or_definition_is_held_and_a_later_member_needs_a_new_approval(site, new_site, home):
    site.grant_everything()
    team, definition = new_site(), site.kube.apply(crd(site.group))["metadata"]["name"]
    team.grant_everything()
    tenant = manifest(RBAC, "ClusterRole", name := f"{site.namespace}-tenant")
    estate = site.estate("platform", [KEEP, tenant], scope={"clusterResources": True}).ready()
    give(site, home, team.namespace if home == "Namespace" else definition, reference(site, name, "ClusterRole", RBAC))
    estate.declare([KEEP]).holds(Protected=[name])
    before = estate.status["plan"]["digest"]
    team.estate("shop", [manifest(f"{site.group}/v1", "Widget", "data")]).ready()
    assert estate.reconcile().status["plan"]["digest"] != before
    assert f"Widget {team.namespace}/data" in takes(estate)[0]
    estate.delete()
    assert site.get("ClusterRole", name)
    site.remove_later("ClusterRole", name)


def test_followers_of_an_owner_that_stays_do_not_count_towards_the_limit(site):
    estate, _ = owning(site, config_map("child"), config_map("old"), prune={"limit": 1})
    site.apply(config_map("top"))
    give(site, "ConfigMap", "owner", reference(site, "top"))
    estate.reconcile().declare([KEEP]).holds(Owned=["owner", "child"])
    eventually(lambda: site.get("ConfigMap", "old") is None)


def test_a_deleted_estate_does_not_wait_for_an_owner_of_an_uninstalled_kind(site):
    estate = site.estate("shop", [config_map("child")]).ready()
    uid = give(
        site, "ConfigMap", "child", [{"apiVersion": "gone.example.com/v1", "kind": "A", "name": "a", "uid": "1"}]
    )
    estate.reconcile().delete()
    assert site.uid("ConfigMap", "child") == uid


def test_orphans_that_go_with_their_owner_count_towards_the_limit(site):
    owning(site, config_map("child"), prune={"limit": 1})[0].declare([KEEP]).holds(OverLimit=["owner"], Owned=["child"])


def test_a_deleted_estate_does_not_wait_for_an_owner_that_it_shares(site):
    site.grant_everything()
    site.kube.apply(crd(site.group))
    estate = site.estate("shop", [OWNER, manifest(f"{site.group}/v1", "Widget", "child")]).ready()
    site.estate("other", [OWNER]).ready()
    uid = give(site, f"Widget.{site.group}", "child", reference(site))
    estate.reconcile().delete()
    assert site.uid(f"Widget.{site.group}", "child") == uid


def test_an_owner_is_held_with_the_account_of_a_held_child(site):
    site.grant_everything()
    spec = {"serviceAccountName": "child", "suspend": True, "source": {"inline": text_of([KEEP])}}
    estate, _ = owning(site, manifest("v1", "ServiceAccount", "child"), manifest(ESTATE, "Estate", "kid", spec=spec))
    estate.declare([KEEP]).holds(Protected=["kid", "owner"], Owned=["child"])


@pytest.mark.parametrize("leaving", ["dropped", "deleted"])
def test_a_custom_resource_follows_its_owner_and_then_the_rest_leaves(site, leaving):
    site.grant_everything()
    site.kube.apply(crd(site.group))
    estate = site.estate("shop", [KEEP, OWNER, config_map("rest"), manifest(f"{site.group}/v1", "Widget", "child")])
    estate.ready()
    site.apply(config_map("middle"))
    give(site, "ConfigMap", "middle", reference(site))
    give(site, f"Widget.{site.group}", "child", reference(site, "middle"))
    estate.reconcile()
    estate.declare([KEEP]) if leaving == "dropped" else estate.delete(wait=False)
    eventually(lambda: site.get("ConfigMap", "owner") is None)
    with suppress(KubeError):  # the garbage collector looks for new kinds only every 30 seconds
        site.delete(f"Widget.{site.group}", "child")
    eventually(lambda: site.get("ConfigMap", "rest") is None)


@pytest.mark.parametrize("cause", ["it owns a claim", "its manifest is marked"])
def test_a_hook_is_not_deleted_to_run_again(site, cause):
    hook = annotated(OWNER, ours="PreApply")
    estate, uid = site.estate("shop", [hook, config_map("other")]).ready(), site.uid("ConfigMap", "owner")
    if cause == "it owns a claim":
        site.create(claim("data"))
        give(site, CLAIM[0], "data", reference(site))
    else:
        hook["metadata"]["annotations"] |= KEPT
    run = site.get("ConfigMap", "owner")["metadata"]["annotations"]
    estate.declare([hook, config_map("other"), KEEP]).ready()
    assert site.get("ConfigMap", "owner")["metadata"]["annotations"] != run
    assert site.uid("ConfigMap", "owner") == uid


def test_a_hook_that_owns_a_member_gets_no_time_to_live(site):
    hook = annotated(job("migrate"), ours="PostApply")
    hook["spec"]["ttlSecondsAfterFinished"] = 600
    estate = site.estate("shop", [KEEP, hook])
    pod = eventually(lambda: site.names("Pod")).pop()
    give(site, "ConfigMap", "keep", reference(site, "migrate", "Job", "batch/v1"))
    end(site, pod)
    estate.ready().reconcile()
    assert "ttlSecondsAfterFinished" not in site.get("Job", "migrate")["spec"]


def test_an_ordinary_orphan_goes_with_its_owner(site):
    owning(site, config_map("child"))[0].declare([KEEP]).settled()
    assert site.names("ConfigMap") == {"keep"}


def test_a_reference_that_a_manifest_declares_holds_its_owner_too(site):
    estate, child = site.estate("shop", [KEEP, OWNER]).ready(), config_map("child")
    child["metadata"]["ownerReferences"] = reference(site)
    site.estate("other", [child]).ready()
    estate.declare([KEEP]).holds(Protected=["owner"])


@pytest.mark.parametrize("part", ["contributes", "shares", "moves", "is kept"])
def test_a_reference_that_only_the_leaving_estate_declared_takes_nothing_along(site, part):
    estate = site.estate("shop", [KEEP, OWNER]).ready()
    marks = {"contributes": {"estate.dev/role": "contributor"}, "is kept": KEPT}.get(part)
    child = config_map("child", annotations=marks)
    child["metadata"]["ownerReferences"] = reference(site)
    if part != "is kept":
        other = site.estate("other", [config_map("child")], suspend=part == "moves")
        other.until("Ready", "Unknown" if part == "moves" else "True")
    estate.declare([KEEP, OWNER, child]).ready()
    uid = site.uid("ConfigMap", "child")
    estate.declare([KEEP])
    if part == "is kept":
        estate.holds(Protected=["owner"])
        return
    if part == "moves":
        estate.holds(Claimed=["owner", "child"])
        other.declare(suspend=False)
    eventually(lambda: site.get("ConfigMap", "owner") is None)
    metadata = site.get("ConfigMap", "child")["metadata"]
    assert (metadata["uid"], metadata.get("ownerReferences")) == (uid, None)


def test_an_owner_is_held_for_what_a_controller_or_a_loose_reference_would_take(site):
    site.grant_everything()
    site.kube.apply(crd(site.group, "Workflow"))
    token = manifest("v1", "Secret", "token", annotations={"kubernetes.io/service-account.name": "bot"})
    staying = [KEEP, manifest("v1", "Endpoints", "db"), token | {"type": "kubernetes.io/service-account-token"}]
    leaving = [OWNER, manifest("v1", "Service", "db", spec={"ports": [{"port": 80}]})]
    leaving += [manifest("v1", "ServiceAccount", "bot"), manifest(f"{site.group}/v1", "Workflow", "no-task")]
    estate = site.estate("shop", [*staying, *leaving]).ready()
    site.create(config_map("middle"))
    give(site, "ConfigMap", "middle", reference(site))
    task = site.get(f"Workflow.{site.group}", "no-task")
    of_task = {"apiVersion": task["apiVersion"], "kind": "Workflow", "name": "no-task", "uid": task["metadata"]["uid"]}
    for name, owner in (("loose", reference(site, "middle")[0] | {"kind": "configmap"}), ("data", of_task)):
        site.create(claim(name))
        give(site, CLAIM[0], name, [owner])
    estate.declare(staying).holds(Protected=["owner", "db", "bot", "no-task"])


def test_an_owner_stays_held_while_the_kind_of_what_it_owns_is_not_served(site):
    site.grant_everything()
    definition, kind = crd(site.group), f"Widget.{site.group}"
    name, rbac = site.kube.apply(definition)["metadata"]["name"], f"{site.namespace}-tenant"
    site.remove_later("CustomResourceDefinition", name)
    leaving = [OWNER, config_map("above"), manifest(RBAC, "ClusterRole", rbac)]
    estate = site.estate("shop", [KEEP, *leaving], scope={"clusterResources": True}).ready()
    other = site.estate("other", [manifest(f"{site.group}/v1", "Widget", "member"), claim("data")]).ready()
    give(site, kind, "member", reference(site))
    middle = site.create(manifest(f"{site.group}/v1", "Widget", "middle"))
    give(site, kind, "middle", reference(site, "above"))
    of_middle = {"apiVersion": middle["apiVersion"], "kind": "Widget", "name": "middle"}
    uid = give(site, CLAIM[0], "data", [of_middle | {"uid": middle["metadata"]["uid"]}])
    give(site, "CustomResourceDefinition", name, reference(site, rbac, "ClusterRole", RBAC))
    estate.declare([KEEP]).holds(Protected=["owner", "above", rbac])
    assert sum(f"PersistentVolumeClaim {site.namespace}/data" in line for line in takes(estate)) == 2

    definition["spec"]["versions"][0]["served"] = False
    site.kube.apply(definition)
    other.until("Ready", "False")
    held = estate.reconcile().holds(Protected=["owner", rbac])
    # Now and then the garbage collector reads the 404 as an owner that has gone, and deletes the claim itself.
    assert "above" in held or site.is_going(CLAIM[0], "data") or site.uid(CLAIM[0], "data") != uid
    assert f"Widget {site.namespace}/member" in str(takes(estate))


def database(**more):
    body = stateful_set("db")
    body["metadata"]["annotations"] = {"estate.dev/recreate": "true"}
    body["spec"] |= {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}, **more}
    return body


@pytest.mark.parametrize("storage", ["shop", "storage"])
def test_a_claim_outlives_a_recreate_a_drop_and_the_estate_of_its_stateful_set(site, storage):
    ours = [claim(CLAIM[1])] if storage == "shop" else []
    if not ours:
        site.estate(storage, [claim(CLAIM[1])]).ready()
    estate = site.estate("shop", [KEEP, *ours, database()])
    eventually(lambda: (site.get(*CLAIM) or {}).get("metadata", {}).get("ownerReferences"))
    uid = site.uid("StatefulSet", "db")
    estate.reconcile().declare([KEEP, *ours, database(serviceName="other")])
    eventually(lambda: "updates to statefulset spec" in str(estate.status.get("failed")))
    estate.declare([KEEP]).holds(Protected=["db"])
    estate.delete()
    assert (site.uid("StatefulSet", "db"), site.get(*CLAIM)["metadata"].get("deletionTimestamp")) == (uid, None)


def test_a_recreate_takes_the_claims_that_a_set_has_made_only_if_those_are_unprotected(site):
    estate = site.estate("shop", [database()]).ready()
    eventually(lambda: (site.get(*CLAIM) or {}).get("metadata", {}).get("ownerReferences"))
    uid = site.uid("StatefulSet", "db")
    assert "updates to statefulset spec" in estate.declare([database(serviceName="other")]).refused("ApplyFailed")
    estate.declare(prune={"unprotect": [CLAIM[0]]}).ready()
    assert site.uid("StatefulSet", "db") != uid


@pytest.mark.parametrize("wanted", ["protected", "marked", None])
def test_a_claim_that_a_set_has_made_holds_it_unless_claims_are_unprotected(site, wanted):
    prune = {} if wanted == "protected" else {"unprotect": [CLAIM[0]]}
    estate = site.estate("shop", [KEEP, database()], prune=prune).ready()
    eventually(lambda: (site.get(*CLAIM) or {}).get("metadata", {}).get("ownerReferences"))
    site.patch(*CLAIM, {"metadata": {"annotations": KEPT if wanted == "marked" else {}}})
    estate.declare([KEEP]).holds(Protected=["db"]) if wanted else estate.declare([KEEP]).settled()
    assert bool(site.get("StatefulSet", "db")) is bool(wanted)


def test_a_cluster_scoped_owner_of_a_claim_is_not_recreated(site):
    def priority(value):
        kind = "scheduling.k8s.io/v1", "PriorityClass"
        return [manifest(*kind, site.namespace, annotations={"estate.dev/recreate": "true"}, value=value)]

    site.grant_everything()
    site.remove_later("PriorityClass", site.namespace)
    estate = site.estate("shop", priority(1), scope={"clusterResources": True}).ready()
    site.create(claim("data"))
    give(site, CLAIM[0], "data", reference(site, site.namespace, "PriorityClass", "scheduling.k8s.io/v1"))
    message = estate.declare(priority(2)).refused("ApplyFailed")
    assert "may not be changed" in message
    assert f"It is not recreated, because that would delete {CLAIM[0]} {site.namespace}/data" in message


def test_a_custom_hook_that_owns_a_claim_fails_rather_than_being_skipped(site):
    site.grant_everything()
    site.kube.apply(crd(site.group))
    hook = annotated(manifest(f"{site.group}/v1", "Widget", "run"), ours="PreApply")
    estate = site.estate("shop", [hook, KEEP]).ready()
    site.create(claim("data"))
    owners = reference(site, "run", f"Widget.{site.group}", hook["apiVersion"])
    give(site, CLAIM[0], "data", [owners[0] | {"kind": "Widget"}])
    estate.declare([hook, KEEP, config_map("more")]).until("Ready", "False")
    eventually(lambda: "cannot run again" in estate.condition("Ready")["message"])


def test_an_approval_does_not_give_up_a_claim_that_another_estate_then_declares(site):
    estate = site.estate("shop", [KEEP, database()]).ready()
    eventually(lambda: (site.get(*CLAIM) or {}).get("metadata", {}).get("ownerReferences"))
    storage = site.estate("storage", "{ not yaml", scope={"kinds": [CLAIM[0]]})
    storage.until("Ready", "False")
    estate.declare([KEEP]).holds(Protected=["db"])
    estate.approve()
    estate.holds(Unconfirmed=["db"])
    storage.declare([claim(CLAIM[1])]).until("Ready", "False")
    estate.holds(Protected=["db"])


@pytest.mark.parametrize("leaving", ["dropped", "deleted"])
def test_an_owner_waits_with_a_member_that_a_held_owner_may_need_whatever_their_names(site, leaving):
    site.grant_everything()
    site.kube.apply(crd(site.group))
    kind, version = f"Widget.{site.group}", f"{site.group}/v1"
    widgets = [manifest(version, "Widget", name) for name in ("a", "db", "z")]
    estate = site.estate("shop", [KEEP, config_map("of-a"), config_map("of-z"), *widgets]).ready()
    site.create(claim("data"))
    for owner, owned in {"db": (CLAIM[0], "data"), "a": ("ConfigMap", "of-a"), "z": ("ConfigMap", "of-z")}.items():
        give(site, *owned, [reference(site, owner, kind, version)[0] | {"kind": "Widget"}])
    estate.reconcile()
    if leaving == "deleted":
        estate.delete()
        assert site.names(kind) == {"a", "db", "z"}
        return
    estate.declare([KEEP]).holds(Protected=["a", "db", "z"])
    estate.reconcile().approve()
    eventually(lambda: not site.names(kind))


@pytest.mark.parametrize("way", ["joins", "adopts"])
def test_an_object_moves_with_the_controller_reference_that_both_estates_declare(site, way):
    keep, owner, moving = map(config_map, ("keep", "owner", "moving"))
    giver = site.estate("giver", [keep, owner], deletionPolicy="Release").ready()
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "controller": True}
    moving["metadata"]["ownerReferences"] = [reference | {"uid": site.uid("ConfigMap", "owner")}]
    giver.declare([keep, owner, moving]).ready()
    taker = site.estate("taker", [moving], dependsOn=[{"name": "absent"}], policy={"existing": "Adopt"})
    taker.refused("DependencyNotReady")
    if way == "joins":
        giver.declare([keep]).holds(Claimed=["owner", "moving"])
    else:
        giver.delete()
    taker.declare(dependsOn=[]).ready()
    eventually(lambda: site.members_of("ConfigMap", "moving") == {"taker": "owner"})
    taker.declare([config_map("moving")]).ready()
    assert "ownerReferences" not in site.get("ConfigMap", "moving")["metadata"]
