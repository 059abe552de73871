"""What leaves, and what must not."""

import pytest

from tests.harness.admission import in_effect, webhook
from tests.harness.manifests import (
    config_map,
    config_maps,
    crd,
    deployment,
    manifest,
    rule,
    secret,
    service,
    stateful_set,
)
from tests.harness.site import text_of
from tests.harness.waiting import eventually

WIDE = {"clusterResources": True}
KEEP = config_map("keep")
BLOCK = {"metadata": {"finalizers": ["example.com/backup"]}}
UNBLOCK = {"metadata": {"finalizers": None}}


def test_an_orphan_is_deleted_after_its_grace_unless_it_is_declared_again(site):
    estate = site.estate("shop", [KEEP, config_map("old")], prune={"grace": "1h"}).ready()
    uid = site.uid("ConfigMap", "old")
    assert estate.declare([KEEP]).held("Grace") == {"old"}
    estate.declare([KEEP, config_map("old")]).settled()
    assert site.uid("ConfigMap", "old") == uid
    estate.declare([KEEP], prune={"grace": "500ms"}).settled()
    assert site.names("ConfigMap") == {"keep"}
    assert eventually(lambda: estate.events("Deleted")) == [f"Deleted: ConfigMap {site.namespace}/old"]


def test_the_source_is_asked_again_before_a_delete_so_a_revert_within_the_grace_saves_the_object(site, git):
    repository = git.repository()
    both = {"all.yaml": text_of([KEEP, config_map("old")])}
    repository.commit(both)
    estate = site.estate("shop", source={"git": {"url": repository.url}}, interval="1h", prune={"grace": "1h"}).ready()
    uid = site.uid("ConfigMap", "old")
    repository.commit({"all.yaml": text_of([KEEP])})
    assert estate.reconcile().held("Grace") == {"old"}
    repository.commit(both | {"README.md": "reverted"})
    estate.declare(prune={"grace": "0s"}).settled()
    assert site.uid("ConfigMap", "old") == uid


@pytest.mark.parametrize(
    "files",
    [{"README.md": "nothing"}, {"a.yaml": "# all gone\n---\n"}, {"a.yaml": "apiVersion: v1\nkind: List\nitems: []\n"}],
)
def test_an_empty_source_is_held(site, files):
    site.apply(config_map("manifests", {"a.yaml": text_of([config_map("one")])}))
    estate = site.estate("shop", source={"configMap": {"name": "manifests"}}).ready()
    site.apply(config_map("manifests", files))
    assert estate.held("EmptySource") == {"one"}
    assert site.get("ConfigMap", "one")
    estate.declare(prune={"allowEmpty": True}).settled()
    assert site.get("ConfigMap", "one") is None


def test_a_missing_path_a_failed_fetch_or_one_broken_file_writes_and_deletes_nothing(site, git):
    repository = git.repository()
    files = {f"apps/{number}.yaml": text_of([config_map(f"map-{number}")]) for number in range(50)}
    repository.commit(files)
    source = {"git": {"url": repository.url}, "path": "apps"}
    estate = site.estate("shop", source=source, prune={"allowEmpty": True, "limit": 100}).ready()

    def versions():
        return {
            each["metadata"]["name"]: each["metadata"]["resourceVersion"]
            for each in site.kube.list("ConfigMap", site.namespace, "estate.dev/managed")
        }

    before = versions()
    repository.commit({"elsewhere/a.yaml": text_of([KEEP])})
    assert "apps" in estate.reconcile().refused("SourceUnavailable")
    files["apps/7.yaml"] = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n name: b\n"
    files["apps/8.yaml"] = text_of([config_map("map-8", {"key": "changed"})])
    del files["apps/9.yaml"]
    repository.commit(files)
    assert "apps/7.yaml:5" in estate.reconcile().refused("InvalidManifest")
    git.down = True
    estate.reconcile().refused("SourceUnavailable")
    assert versions() == before
    git.down = False
    repository.commit(files | {"apps/7.yaml": ""})
    estate.reconcile().settled()
    assert before.keys() - versions().keys() == {"map-7", "map-9"}


def test_when_fifty_become_two_approval_covers_exactly_the_set_that_it_names(site):
    objects = config_maps(50)
    estate = site.estate("shop", objects).ready()
    two = [config_map("map-0", {"key": "new"}), objects[1]]
    assert len(estate.declare(two).held("OverLimit")) == 48
    assert site.get("ConfigMap", "map-0")["data"] == {"key": "new"}
    lapsed = estate.status["plan"]["digest"]
    assert len(estate.declare(two[:1]).held("OverLimit")) == 49
    estate.annotate("estate.dev/approve", lapsed)
    assert len(estate.reconcile().held("OverLimit")) == 49
    assert len(site.names("ConfigMap")) == 50
    estate.approve()
    assert "plan" not in estate.settled().status
    assert site.names("ConfigMap") == {"map-0"}


def test_replacing_every_member_is_over_the_limit_and_stays_so_after_a_restart(site, operator):
    estate = site.estate("shop", config_maps(12, "old")).ready()
    assert len(estate.declare(config_maps(30, "new")).held("OverLimit")) == 12
    with operator.down():
        pass
    assert len(estate.reconcile().held("OverLimit")) == 12
    estate.declare(prune={"limit": 12}).settled()
    assert len(site.names("ConfigMap")) == 30


def test_copies_of_the_marker_are_not_orphans(site):
    declared_endpoints = manifest("v1", "Endpoints", "external", subsets=[{"addresses": [{"ip": "192.0.2.1"}]}])
    site.grant_everything()
    objects = [service("web"), stateful_set("db"), secret("login", {"password": "sesame"})]
    estate = site.estate("shop", [*objects, declared_endpoints]).ready()
    endpoints = eventually(lambda: site.get("Endpoints", "web"))
    assert endpoints["metadata"]["labels"]["estate.dev/managed"] == "true"
    original = site.get("Secret", "login")["metadata"]
    marks = {key: original[key] for key in ("labels", "annotations", "managedFields")}
    site.create({**site.get("Secret", "login"), "metadata": {"name": "clone"}})
    site.patch("Secret", "clone", {"metadata": marks})
    assert estate.manager in site.managers("Secret", "clone")
    eventually(lambda: site.get("PersistentVolumeClaim", "data-db-0"))
    site.patch("PersistentVolumeClaim", "data-db-0", {"metadata": {"labels": original["labels"]}})
    copies = [("Endpoints", "web"), ("Secret", "clone"), ("PersistentVolumeClaim", "data-db-0")]
    uids = [site.uid(*each) for each in copies]
    estate.declare(objects, prune={"unprotect": ["PersistentVolumeClaim"]}).settled().reconcile().settled()
    assert [site.uid(*each) for each in copies] == uids
    assert site.get("Endpoints", "external") is None


def test_members_of_a_kind_that_the_account_cannot_list_still_hold_their_crd(site, new_site):
    site.grant(rule("apiextensions.k8s.io", "customresourcedefinitions", "*"))
    (team := new_site()).grant_everything()
    name, widget = f"widgets.{site.group}", manifest(f"{site.group}/v1", "Widget", "data")
    platform = site.estate("platform", [KEEP, crd(site.group)], scope=WIDE).ready()
    giver = team.estate("giver", [KEEP, widget]).ready()
    taker = team.estate("taker", [widget], suspend=True)
    giver.declare([KEEP]).holds(Claimed=["data"])
    platform.declare([KEEP]).holds(Claimed=[name])
    giver.declare(policy={"orphans": "Report"}).holds(Policy=["data"]), taker.delete()
    platform.reconcile().holds(Protected=[name])
    assert platform.status["plan"]["changes"][0]["takes"][0].endswith(f"stay: Widget {team.namespace}/data")
    platform.approve()
    eventually(lambda: site.get("CustomResourceDefinition", name) is None)


def test_a_dropped_crd_is_held_and_the_plan_names_what_would_go_with_it(site):
    site.grant_everything()
    estate = site.estate("shop", [KEEP, crd(site.group)], scope=WIDE).ready()
    site.create(manifest(f"{site.group}/v1", "Widget", "theirs"))
    assert estate.declare([KEEP]).held("Protected") == {f"widgets.{site.group}"}
    [change] = estate.status["plan"]["changes"]
    assert (change["action"], change["takes"]) == ("Delete", [f"Widget: {site.namespace}/theirs"])
    assert site.get(f"Widget.{site.group}", "theirs")
    estate.approve()
    eventually(lambda: site.get("CustomResourceDefinition", f"widgets.{site.group}") is None)


def test_a_namespace_that_still_holds_a_declared_object_is_held_even_when_unprotected(site):
    site.grant_everything()
    other = f"{site.namespace}-other"
    inside = config_map("inside", namespace=other)
    settings = {"scope": {"namespaces": [other]}, "prune": {"unprotect": ["Namespace"]}}
    estate = site.estate("shop", [manifest("v1", "Namespace", other), inside], **settings).ready()
    assert estate.declare([inside]).held("Protected") == {other}
    assert any(line.startswith("ConfigMap: inside") for line in estate.status["plan"]["changes"][0]["takes"])


def test_a_plan_that_is_over_the_limit_names_first_what_would_otherwise_stay(site):
    site.grant_everything()
    other = f"{site.namespace}-other"
    scope, ours = {"namespaces": [other, site.namespace]}, [config_map(f"app-{n}", namespace=other) for n in range(12)]
    estate = site.estate("shop", [manifest("v1", "Namespace", other), KEEP, *ours], scope=scope).ready()
    site.estate("theirs", [config_map("ledger", namespace=other)], scope=scope).ready()
    assert other in estate.declare([KEEP]).held("OverLimit")
    (change,) = (each for each in estate.status["plan"]["changes"] if each["object"]["kind"] == "Namespace")
    assert change["takes"][0] == f"what would otherwise stay: ConfigMap {other}/ledger"


def test_a_custom_kind_that_is_called_event_counts_among_a_namespaces_contents(site):
    site.grant_everything()
    site.remove_later("CustomResourceDefinition", site.kube.apply(crd(site.group, "Event"))["metadata"]["name"])
    other = f"{site.namespace}-other"
    settings = {"scope": {"namespaces": [other, site.namespace]}, "prune": {"unprotect": ["Namespace"]}}
    estate = site.estate("shop", [manifest("v1", "Namespace", other), KEEP], **settings).ready()
    kept = manifest(f"{site.group}/v1", "Event", "data", namespace=other, annotations={"estate.dev/prune": "disabled"})
    eventually(lambda: site.kube.create(kept))
    assert "data, which is to stay" in estate.declare([KEEP]).holds(Protected=[other])[other]


def test_a_change_of_api_version_alone_keeps_the_object(site):
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 3}
    estate = site.estate("shop", [manifest("autoscaling/v1", "HorizontalPodAutoscaler", "web", spec=spec)]).ready()
    uid = site.uid("HorizontalPodAutoscaler", "web")
    estate.declare([manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec=spec)]).settled()
    assert site.uid("HorizontalPodAutoscaler", "web") == uid


def test_a_dead_api_service_or_conversion_webhook_is_unswept_and_holds_nothing_back(site, namespace):
    site.grant_everything()
    estate = site.estate("shop", [KEEP, config_map("old")]).settled()
    dead = f"dead.{site.group}"
    spec = {"group": dead, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100}
    spec |= {"service": {"namespace": site.namespace, "name": "nobody"}, "insecureSkipTLSVerify": True}
    site.kube.apply(manifest("apiregistration.k8s.io/v1", "APIService", f"v1.{dead}", spec=spec))
    site.remove_later("APIService", f"v1.{dead}")
    site.kube.apply(crd(site.group))
    site.create(manifest(f"{site.group}/v1", "Widget", "stored-as-v1", namespace=namespace))  # no orphan can own it
    nowhere = {"conversionReviewVersions": ["v1"], "clientConfig": {"service": spec["service"]}}
    site.kube.apply(crd(site.group, versions=("v1", "v2"), conversion={"strategy": "Webhook", "webhook": nowhere}))
    try:
        eventually(
            lambda: (
                [each["kind"] for each in estate.status.get("unswept", ())] == [f"*.{dead}", f"Widget.{site.group}"]
            ),
            60,
        )
        estate.declare([KEEP, config_map("new")]).ready()
        eventually(lambda: site.names("ConfigMap") == {"keep", "new"})
        estate.until("Pruned", "SweepIncomplete")
    finally:
        site.kube.apply(crd(site.group))
        site.delete("APIService", f"v1.{dead}")
    estate.settled()


def test_a_delete_that_is_denied_for_a_while_happens_in_the_end(site, tmp_path):
    estate = site.estate("shop", [KEEP, config_map("old")]).ready()
    with webhook(site, tmp_path, lambda request: "not now" if request["name"] == "old" else None, ["DELETE"]) as server:
        eventually(lambda: in_effect(site, server))
        status = estate.declare([KEEP]).until("Pruned", "PruneFailed")
        assert "not now" in status["failed"][0]["message"]
    estate.settled()
    assert site.names("ConfigMap") == {"keep"}


def test_the_last_of_a_kind_is_pruned_though_it_was_dropped_while_down_and_status_was_wiped(site, operator):
    estate = site.estate("shop", [KEEP, service("web")]).ready()
    with operator.down():
        estate.declare([KEEP])
        site.patch("Estate", "shop", {"status": None}, subresource="status")
    estate.settled()
    assert site.get("Service", "web") is None


def test_a_member_that_gained_an_owner_is_held_until_the_reference_goes(site):
    estate = site.estate("shop", [KEEP, config_map("taken")]).ready()
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "keep", "uid": site.uid("ConfigMap", "keep")}
    site.patch("ConfigMap", "taken", {"metadata": {"ownerReferences": [owner]}})
    assert estate.declare([KEEP]).held("Owned") == {"taken"}
    assert site.get("ConfigMap", "taken")
    site.patch("ConfigMap", "taken", {"metadata": {"ownerReferences": None}})
    eventually(lambda: site.get("ConfigMap", "taken") is None)


def test_an_owner_that_the_manifest_declared_holds_nothing(site):
    parent = site.create(config_map("parent"))["metadata"]
    child = config_map("child")
    child["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "ConfigMap", "name": "parent", "uid": parent["uid"], "controller": True}
    ]
    site.estate("shop", [KEEP, child]).ready().reconcile().ready().declare([KEEP]).settled()
    assert site.get("ConfigMap", "child") is None


def test_a_declared_object_that_a_controller_owns_is_skipped(site):
    estate = site.estate("shop", [KEEP, config_map("taken")]).ready()
    owner = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "name": "keep",
        "uid": site.uid("ConfigMap", "keep"),
        "controller": True,
    }
    site.patch("ConfigMap", "taken", {"metadata": {"ownerReferences": [owner]}})
    assert "ConfigMap keep controls it" in estate.declare([KEEP, config_map("taken", {"key": "new"})]).refused("Owned")
    assert site.get("ConfigMap", "taken")["data"] == {"key": "value"}


def test_a_finalizer_gets_one_delete_and_the_object_is_made_again_once_it_has_gone(site, operator):
    estate = site.estate("shop", [KEEP, config_map("slow")]).ready()
    site.patch("ConfigMap", "slow", BLOCK)
    estate.reconcile()
    uid, deletes = site.uid("ConfigMap", "slow"), operator.metric("estate_api_requests_total", verb="delete") or 0
    assert estate.declare([KEEP]).held("FinalizerBlocked") == {"slow"}
    assert "example.com/backup" in estate.reconcile().status["held"][0]["message"]
    assert operator.metric("estate_api_requests_total", verb="delete") == deletes + 1
    estate.declare([KEEP, config_map("slow")]).refused("Terminating")
    site.patch("ConfigMap", "slow", UNBLOCK)
    estate.settled()
    assert site.uid("ConfigMap", "slow") not in (None, uid)


def test_a_custom_resource_goes_before_its_controller_however_long_that_takes(site):
    site.grant_everything()
    widget = manifest(f"{site.group}/v1", "Widget", "one")
    widget["metadata"] |= BLOCK["metadata"]
    settings = {"scope": WIDE, "timeout": "1s", "prune": {"unprotect": ["CustomResourceDefinition"]}}
    estate = site.estate("shop", [KEEP, crd(site.group), deployment("controller"), widget], **settings).ready()
    estate.declare([KEEP])
    assert estate.held("Ordered") == {"controller", f"widgets.{site.group}"}
    site.outlast_timeouts()
    assert estate.reconcile().held("Ordered") == {"controller", f"widgets.{site.group}"}
    assert "deletionTimestamp" in site.get(f"Widget.{site.group}", "one")["metadata"]
    assert site.get("Deployment", "controller")
    site.patch(f"Widget.{site.group}", "one", UNBLOCK)
    estate.settled()
    assert site.get("Deployment", "controller") is site.get("CustomResourceDefinition", f"widgets.{site.group}") is None


def test_a_generated_config_map_exists_before_the_one_that_it_replaces_goes(site, history):
    def revision(name):
        return [config_map(name), deployment("web", container={"envFrom": [{"configMapRef": {"name": name}}]})]

    estate = site.estate("shop", revision("settings-a1")).ready()
    old = history(site.get("ConfigMap", "settings-a1"))
    estate.declare(revision("settings-b2")).settled()
    assert site.names("ConfigMap") == {"settings-b2"}
    assert int(site.version("ConfigMap", "settings-b2")) < int(old()[-1]["metadata"]["resourceVersion"])


def test_an_orphan_stays_while_a_contested_field_still_names_it(site):
    def revision(name):
        return [config_map(name), deployment("web", container={"envFrom": [{"configMapRef": {"name": name}}]})]

    estate = site.estate("shop", revision("settings-a1")).ready()
    site.apply(revision("settings-a1")[1], manager="pinner")
    assert estate.declare(revision("settings-b2")).held("ApplyIncomplete") == {"settings-a1"}
    site.apply(manifest("apps/v1", "Deployment", "web"), manager="pinner")
    estate.settled()
    assert site.names("ConfigMap") == {"settings-b2"}


def test_an_estate_that_another_applied_is_protected(site):
    child = manifest(
        "estate.dev/v1alpha1", "Estate", "child", spec={"source": {"inline": text_of([config_map("grandchild")])}}
    )
    estate = site.estate("parent", [KEEP, child]).ready()
    eventually(lambda: site.get("ConfigMap", "grandchild"))
    assert estate.declare([KEEP]).held("Protected") == {"child"}
    estate.approve()
    estate.settled()
    assert site.names("ConfigMap") == {"keep"}


@pytest.mark.parametrize("validation", ["Preflight", "None"])
def test_the_old_name_survives_while_the_new_one_fails(site, validation):
    estate = site.estate("shop", [deployment("web")], validation=validation).ready()
    uid = site.uid("Deployment", "web")
    estate.declare([deployment("web-2", replicas=-1)]).refused("ApplyFailed")
    estate.reconcile()
    assert site.uid("Deployment", "web") == uid
    estate.declare([deployment("web-2")]).settled()
    assert site.names("Deployment") == {"web-2"}


@pytest.mark.parametrize("verb", ["Delete", "Withdraw"])
def test_an_approval_is_spent(site, verb):
    if verb == "Withdraw":  # then not even the UID differs the second time
        site.estate("other", [config_map("one")]).ready()
    estate = site.estate("shop", [config_map("one")]).ready()
    assert estate.declare([]).held("EmptySource") == {"one"}
    assert estate.status["plan"]["changes"][0]["action"] == verb
    spent = estate.approve()
    estate.settled().declare([config_map("one")]).ready()
    assert estate.declare([]).reconcile().held("EmptySource") == {"one"}
    assert estate.status["plan"]["digest"] != spent
    assert "shop" in site.members_of("ConfigMap", "one")


def test_orphans_may_be_reported_or_released(site):
    estate = site.estate("shop", [KEEP, config_map("old")], policy={"orphans": "Report"}).ready()
    assert estate.declare([KEEP]).held("Policy") == {"old"}
    estate.declare(policy={"orphans": "Release"}).settled()
    old = site.get("ConfigMap", "old")
    assert old["data"] == {"key": "value"}
    assert old["metadata"].keys().isdisjoint({"labels", "annotations"})
    assert site.managers("ConfigMap", "old") == {"released"}


def test_prune_disabled_releases_whether_the_manifest_or_the_live_object_says_it(site):
    disabled = {"estate.dev/prune": "disabled"}
    estate = site.estate(
        "shop", [KEEP, config_map("by-manifest", annotations=disabled), config_map("by-hand"), config_map("plain")]
    )
    estate.ready()
    site.patch("ConfigMap", "by-hand", {"metadata": {"annotations": disabled}})
    estate.declare([KEEP]).settled()
    assert site.names("ConfigMap") == {"keep", "by-manifest", "by-hand"}
    assert site.members_of("ConfigMap", "by-manifest") == site.members_of("ConfigMap", "by-hand") == {}


def test_members_that_a_narrowed_scope_leaves_outside_are_left_alone(site):
    estate = site.estate("shop", [KEEP, service("web")]).ready()
    assert estate.declare([KEEP], scope={"kinds": ["ConfigMap"]}).held("OutOfScope") == {"web"}
    assert site.members_of("Service", "web") == {"shop": "owner"}
    estate.declare(scope={}).settled()
    assert site.get("Service", "web") is None


def test_prune_disabled_survives_its_unprotected_crd(site):
    site.grant_everything()
    widget = manifest(f"{site.group}/v1", "Widget", "precious", annotations={"estate.dev/prune": "disabled"})
    spec = {"scope": {"clusterResources": True}, "prune": {"unprotect": ["CustomResourceDefinition"]}}
    estate = site.estate("a", [KEEP, crd(site.group), widget], **spec).ready()
    estate.declare([KEEP]).reconcile()
    assert estate.reconcile().held("Protected") == {f"widgets.{site.group}"}
    assert site.members_of(f"Widget.{site.group}", "precious") == {}


def test_the_limit_outlives_a_scope_that_hides_the_orphans(site):
    estate = site.estate("shop", [secret(f"old-{n}", {"a": "b"}) for n in range(12)]).ready()
    assert len(estate.declare(config_maps(30)).held("OverLimit")) == 12
    assert len(estate.declare(scope={"excludeKinds": ["Secret"]}).held("OutOfScope")) == 12
    assert len(estate.declare(scope={"excludeKinds": []}).held("OverLimit")) == 12


def test_a_kind_is_protected_by_its_plural_too_and_a_typo_is_named(site):
    estate = site.estate("shop", [KEEP, config_map("old")], prune={"protect": ["configmaps", "Secert"]}).ready()
    estate.declare([KEEP]).holds(Protected=["old"])
    [warning] = estate.status["warnings"]
    assert (warning["reason"], warning["message"].split()[0]) == ("ProtectUnused", "spec.prune.protect[1]")
