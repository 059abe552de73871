"""An Estate keeps its manifests applied."""

import base64
import json

import pytest

from tests.harness.manifests import binding, config_map, config_maps, crd, deployment, job, manifest, secret, service
from tests.harness.site import Site, text_of
from tests.harness.waiting import eventually

WIDE = {"clusterResources": True}


def test_members_carry_the_marker_and_the_estates_own_manager(site, control_plane):
    estate = site.estate("shop", [config_map("settings"), deployment("web")])
    control_plane.kubectl("wait", "-n", site.namespace, "--for=condition=Ready", "estate/shop", "--timeout=30s")
    web = site.get("Deployment", "web")
    assert web["metadata"]["labels"] == {
        f"{site.namespace}.member.estate.dev/shop": "owner",
        "estate.dev/managed": "true",
    }
    assert web["metadata"]["annotations"]["estate.dev/object"] == f"apps/Deployment/{site.namespace}/web"
    assert web["spec"]["template"]["metadata"]["labels"] == {"app": "web"}
    assert site.managers("ConfigMap", "settings") == {estate.manager} == {estate.status["fieldManager"]}
    assert estate.status["summary"]["applied"] == estate.status["summary"]["declared"] == 2
    assert "True" in control_plane.kubectl("get", "estates", "-n", site.namespace)
    assert eventually(lambda: estate.events("Applied"))


def test_the_longest_names_still_make_a_field_manager(kube, operator):
    site = Site(kube, "n" * 63)
    estate = site.estate("e" * 63, [config_map("one"), config_map("two")]).ready()
    assert len(estate.status["fieldManager"]) == 128
    estate.declare([config_map("one")]).settled().delete()
    assert site.names("ConfigMap") == set()


def test_what_is_deleted_comes_back(site):
    site.estate("shop", [config_map("settings", {"a": "1", "b": "2"})]).ready()
    first = site.uid("ConfigMap", "settings")
    site.delete("ConfigMap", "settings")
    eventually(lambda: site.uid("ConfigMap", "settings") not in (None, first))
    site.patch("ConfigMap", "settings", {"data": {"b": None}})
    eventually(lambda: site.get("ConfigMap", "settings")["data"] == {"a": "1", "b": "2"})


@pytest.mark.parametrize("label", ["estate.dev/managed", "{}.member.estate.dev/shop"])
def test_a_member_that_lost_a_label_gets_it_back(site, label):
    label = label.format(site.namespace)
    site.estate("shop", [config_map("settings")]).ready()
    uid = site.uid("ConfigMap", "settings")
    site.patch("ConfigMap", "settings", {"metadata": {"labels": {label: None}}})
    eventually(lambda: label in site.get("ConfigMap", "settings")["metadata"]["labels"])
    assert site.uid("ConfigMap", "settings") == uid


def test_a_change_to_the_sources_config_map_is_seen_at_once(site):
    site.apply(config_map("manifests", {"a.yaml": text_of([config_map("one")])}))
    site.estate("shop", source={"configMap": {"name": "manifests"}}, interval="1h").ready()
    site.apply(config_map("manifests", {"b.yaml": text_of([config_map("two")])}))
    eventually(lambda: site.names("ConfigMap") == {"manifests", "two"})


def test_a_commit_is_found_on_the_interval_or_on_request(site, git):
    repository = git.repository()
    repository.commit({"a.yaml": text_of([config_map("one")])})
    estate = site.estate("shop", source={"git": {"url": repository.url}}, interval="1h").ready()
    commit = repository.commit({"a.yaml": text_of([config_map("two")])})
    assert estate.reconcile().status["revision"] == f"main@sha1:{commit}"
    estate.declare(interval="1s").ready()
    repository.commit({"a.yaml": text_of([config_map("three")])})
    eventually(lambda: site.names("ConfigMap") == {"three"})


def test_a_suspended_estate_writes_nothing_until_it_resumes(site, operator):
    estate = site.estate("shop", [config_map("one")]).ready()
    estate.declare(suspend=True).refused("Suspended")
    site.delete("ConfigMap", "one")
    estate.declare([config_map("one"), config_map("two")]).refused("Suspended")
    assert site.names("ConfigMap") == set()
    assert operator.metric("estate_suspended", estate_namespace=site.namespace) == 1
    estate.declare(suspend=False).ready()
    assert site.names("ConfigMap") == {"one", "two"}


def test_a_missing_account_is_told_with_commands_that_work(site, control_plane):
    estate = site.estate("shop", [config_map("one")], serviceAccountName="deployer")
    message = estate.refused("ServiceAccountMissing")
    assert estate.condition("Stalled")["status"] == "True"
    assert site.names("ConfigMap") == set()
    for command in message.partition("with: ")[2].split(" && "):
        control_plane.kubectl(*command.split()[1:])
    estate.ready()


def test_what_the_account_may_not_do_stops_the_revision_until_it_is_granted(site):
    objects = [config_map("one"), manifest("scheduling.k8s.io/v1", "PriorityClass", site.namespace, value=1)]
    estate = site.estate("shop", objects, scope=WIDE)
    assert f"system:serviceaccount:{site.namespace}:estate" in estate.refused("Forbidden")
    assert site.names("ConfigMap") == set()
    site.grant_everything()
    estate.ready()


def test_an_object_out_of_scope_refuses_the_revision(site):
    site.grant_everything()
    estate = site.estate("shop", [config_map("one"), config_map("two", namespace="default")])
    message = estate.refused("OutOfScope")
    assert ":4: ConfigMap default/two" in message
    assert "spec.scope.namespaces" in message
    assert site.names("ConfigMap") == set()


def test_a_rejected_object_stops_its_revision_while_the_last_one_stays_in_force(site):
    estate = site.estate("shop", [config_map("one"), config_map("old")]).ready()
    good = estate.status["revision"]
    estate.declare([config_map("one", {"key": "new"}), deployment("web", replicas=-1)])
    assert ":4: Deployment" in estate.refused("ApplyFailed")
    status = estate.status
    assert [(each["object"]["name"], each["reason"]) for each in status["failed"]] == [("web", "Invalid")]
    assert status["revision"] == good != status["attemptedRevision"]
    site.delete("ConfigMap", "one")
    assert eventually(lambda: site.get("ConfigMap", "one"))["data"] == {"key": "value"}
    estate.reconcile()
    assert site.names("ConfigMap") == {"one", "old"}


def test_without_preflight_the_rest_is_applied(site):
    estate = site.estate("shop", [config_map("one"), deployment("web", replicas=-1)], validation="None")
    estate.refused("ApplyFailed")
    assert site.names("ConfigMap") == {"one"}


def test_what_could_not_be_judged_before_its_namespace_is_checked_before_the_rest_is_written(site):
    site.grant_everything()
    other = f"{site.namespace}-new"
    objects = [manifest("v1", "Namespace", other), config_map("one"), deployment("web", replicas=-1)]
    site.estate("shop", objects, scope={"namespaces": [other], "defaultNamespace": other}).refused("ApplyFailed")
    assert site.kube.get("Namespace", other)
    assert site.kube.get("ConfigMap", "one", other) is None


def test_an_object_that_is_nobodys_is_refused_alone_until_it_goes(site):
    site.create(config_map("taken", {"key": "theirs"}))
    estate = site.estate("shop", [config_map("taken"), config_map("free")])
    assert "existing: Adopt" in estate.refused("AlreadyExists")
    assert site.get("ConfigMap", "taken")["data"] == {"key": "theirs"}
    assert site.members_of("ConfigMap", "taken") == {}
    assert site.get("ConfigMap", "free")
    site.delete("ConfigMap", "taken")
    estate.ready()


def test_a_namespace_that_already_matches_counts_as_applied_and_is_not_owned(site):
    estate = site.estate("shop", [manifest("v1", "Namespace", site.namespace), config_map("one")]).ready()
    assert site.members_of("Namespace", site.namespace) == {}
    estate.declare([manifest("v1", "Namespace", site.namespace, labels={"team": "a"})]).refused("AlreadyExists")


def test_a_kind_that_is_not_served_yet_holds_nothing_back(site):
    site.grant_everything()
    estate = site.estate("shop", [manifest(f"{site.group}/v1", "Widget", "one"), config_map("one")], interval="1h")
    assert "does not serve" in estate.refused("ApplyFailed")
    assert site.get("ConfigMap", "one")
    site.kube.apply(crd(site.group))
    estate.ready()


def test_a_custom_resource_before_its_crd_and_namespace_takes_one_pass(site, operator):
    site.grant_everything()
    other = f"{site.namespace}-new"
    objects = [
        manifest(f"{site.group}/v1", "Widget", "one", namespace=other),
        crd(site.group),
        manifest("v1", "Namespace", other),
    ]
    estate = site.estate("shop", objects, scope={**WIDE, "namespaces": [other]}).ready()
    assert site.kube.get(f"Widget.{site.group}", "one", other)
    assert eventually(lambda: estate.events("Applied"))
    assert not estate.events("ApplyFailed")


def test_a_binding_and_a_pod_wait_for_the_role_and_account_of_their_revision(site):
    rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]
    pod = {"serviceAccountName": "worker", "containers": [{"name": "main", "image": "web:1"}]}
    objects = [
        manifest("v1", "Pod", "worker", spec=pod),
        binding("worker", "reader", site.namespace, "worker", role_kind="Role"),
        manifest("rbac.authorization.k8s.io/v1", "Role", "reader", rules=rules),
        manifest("v1", "ServiceAccount", "worker"),
    ]
    estate = site.estate("shop", objects).ready()
    assert eventually(lambda: estate.events("Applied"))
    assert not estate.events("ApplyFailed") + estate.events("Forbidden")


def test_a_key_that_leaves_string_data_leaves_data(site):
    estate = site.estate("shop", [secret("login", {"user": "ann", "password": "sesame"})]).ready()
    estate.declare([secret("login", {"user": "ann"})]).ready()
    assert site.get("Secret", "login")["data"] == {"user": base64.b64encode(b"ann").decode()}


def test_the_rules_of_an_aggregated_cluster_role_are_never_emptied(site):
    site.grant_everything()
    rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]
    role = "rbac.authorization.k8s.io/v1", "ClusterRole"
    part = manifest(*role, f"{site.namespace}-part", labels={"part-of": site.namespace}, rules=rules)
    selectors = {"clusterRoleSelectors": [{"matchLabels": {"part-of": site.namespace}}]}
    whole = manifest(*role, site.namespace, aggregationRule=selectors, rules=[])
    estate = site.estate("shop", [part, whole], scope=WIDE, conflicts={"force": ["*"]}).ready()
    eventually(lambda: site.get("ClusterRole", site.namespace)["rules"] == rules)
    version = site.version("ClusterRole", site.namespace)
    estate.reconcile().ready()
    assert site.version("ClusterRole", site.namespace) == version


@pytest.mark.parametrize(
    ("bad", "key"),
    [
        (deployment("web", container={"ports": [{"containerPort": 80, "name": "http"}] * 2}), "http"),
        (
            manifest("v1", "Service", "web", spec={"ports": [{"name": "a", "port": 53}, {"name": "b", "port": 53}]}),
            "53",
        ),
    ],
)
def test_a_duplicate_key_that_no_write_takes_is_an_error_that_names_the_file_and_the_key(site, bad, key):
    site.apply(config_map("manifests", {"web.yaml": text_of([bad])}))
    estate = site.estate("shop", source={"configMap": {"name": "manifests"}})
    message = estate.refused("ApplyFailed")
    assert message.startswith("web.yaml:2: ")
    assert key in message.partition("Duplicate value")[2]
    assert estate.condition("Stalled")


def test_one_port_under_two_protocols_works(site):
    ports = [{"name": "tcp", "port": 53}, {"name": "udp", "port": 53, "protocol": "UDP"}]
    site.estate("shop", [manifest("v1", "Service", "dns", spec={"ports": ports})]).ready()
    assert [port["protocol"] for port in site.get("Service", "dns")["spec"]["ports"]] == ["TCP", "UDP"]


def test_a_deployment_changes_to_the_recreate_strategy(site):
    web = deployment("web")
    estate = site.estate("shop", [web]).ready()
    uid = site.uid("Deployment", "web")
    web["spec"]["strategy"] = {"type": "Recreate"}
    estate.declare([web]).ready()
    assert site.get("Deployment", "web")["spec"]["strategy"] == {"type": "Recreate"}
    assert site.uid("Deployment", "web") == uid


def test_an_entry_in_a_version_that_is_no_longer_served_converges(site):
    site.grant_everything()
    site.kube.apply(crd(site.group, versions=("v1", "v1beta1")))
    estate = site.estate("shop", [manifest(f"{site.group}/v1beta1", "Widget", "one", spec={"a": 1, "b": 2})]).ready()
    site.kube.apply(crd(site.group, versions=("v1",)))
    eventually(lambda: "v1beta1" not in json.dumps(site.kube.request("GET", f"/apis/{site.group}")))
    estate.declare([manifest(f"{site.group}/v1", "Widget", "one", spec={"a": 3})]).ready()
    assert site.kube.request("GET", f"/apis/{site.group}/v1/namespaces/{site.namespace}/widgets/one")["spec"] == {
        "a": 3
    }


def test_the_output_of_kubectl_get_applies(site, new_site, control_plane):
    elsewhere = new_site()
    elsewhere.estate("first", [deployment("web"), config_map("settings")]).ready()
    wanted = ["deployment/web", "configmap/settings"]
    exported = control_plane.kubectl("get", "-n", elsewhere.namespace, *wanted, "-oyaml", "--show-managed-fields")
    estate = site.estate("shop", exported.replace(f"namespace: {elsewhere.namespace}", f"namespace: {site.namespace}"))
    estate.ready().reconcile().ready()
    assert site.members_of("Deployment", "web") == {"shop": "owner"}
    assert site.uid("Deployment", "web") != elsewhere.uid("Deployment", "web")


def test_a_job_without_labels_still_gets_its_templates(site):
    site.estate("shop", [job("task")]).ready()
    assert site.get("Job", "task")["metadata"]["labels"]["app"] == "task"


def test_text_that_yaml_would_fold_or_refuse_arrives_whole(site):
    data = {"odd": "a\x85b\u2028c\x7fd\ufeff \U0001f600"}
    site.estate("shop", [config_map("text", data), service("web")]).ready()
    assert site.get("ConfigMap", "text")["data"] == data


def test_a_restart_moves_nothing(site, operator):
    estate = site.estate("shop", [config_map("one"), service("web")]).settled()
    watched = [("Estate", "shop"), ("ConfigMap", "one"), ("Service", "web")]
    before = [site.version(*each) for each in watched]
    with operator.down():
        pass
    eventually(lambda: operator.metric("estate_last_success_timestamp_seconds", estate_namespace=site.namespace))
    assert [site.version(*each) for each in watched] == before
    assert estate.condition("Ready")["status"] == "True"


def test_an_estates_series_go_when_it_does(site, operator):
    estate = site.estate("shop", config_maps(3)).ready()
    ours = {"estate_namespace": site.namespace, "estate": "shop"}
    eventually(lambda: operator.metric("estate_condition", type="Ready", status="True", **ours) == 1)
    assert operator.metric("estate_objects", state="applied", **ours) == 3
    assert operator.metric("estate_actions_total", action="create", **ours) == 3
    assert operator.metric("estate_reconcile_duration_seconds_count", result="success")
    estate.delete()
    eventually(lambda: site.namespace not in operator.get("/metrics"))
    assert operator.get("/healthz") == operator.get("/readyz") == "ok\n"
    assert all("event" in json.loads(line) for line in operator.log().splitlines())


def test_a_revision_may_raise_the_quota_that_it_needs(site):
    site.grant_everything()

    def quota(n):
        return manifest("v1", "ResourceQuota", "quota", spec={"hard": {"services": str(n)}})

    estate = site.estate("a", [quota(0)]).ready()
    eventually(lambda: site.get("ResourceQuota", "quota").get("status", {}).get("used"), 10)
    estate.declare([quota(1), service("web")]).ready()
    assert site.get("Service", "web")


def test_an_object_that_is_collected_as_fast_as_it_is_made_is_reported_and_not_chased(site, operator):
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "parent", "uid": "11111111-1111-1111-1111-111111111111"}
    written, exported = config_map("written"), config_map("exported")
    written["metadata"] |= {"ownerReferences": [owner]}
    exported["metadata"] |= {"ownerReferences": [owner], "uid": "x", "resourceVersion": "5"}
    estate = site.estate("shop", [written, exported])
    assert "as fast as" in estate.refused("ApplyFailed")
    assert [each["object"]["name"] for each in estate.status["failed"]] == ["written"]
    assert operator.metric("estate_actions_total", action="create", estate_namespace=site.namespace) <= 14


def test_a_job_gets_no_ttl_which_would_make_it_run_for_ever(site):
    task = job("migrate")
    task["spec"]["ttlSecondsAfterFinished"] = 1
    site.estate("shop", [task]).ready()
    assert "ttlSecondsAfterFinished" not in site.get("Job", "migrate")["spec"]


def test_the_mode_flux_takes_effect_as_soon_as_it_is_set(site):
    estate = site.estate("shop", [config_map("a", {"size": "${SIZE:=small}"})], substitute={"OTHER": "1"})
    assert [each["reason"] for each in estate.ready().status["warnings"]] == ["UnsetVariables"]
    assert "warnings" not in estate.declare(substituteMode="Flux").ready().status
    assert site.get("ConfigMap", "a")["data"] == {"size": "small"}
