"""Several Estates on one object, contributors, and moves."""

import itertools

import pytest

from tests.harness.manifests import (
    binding,
    claim,
    config_map,
    contribution,
    deployment,
    manifest,
    service,
    stateful_set,
)
from tests.harness.site import text_of
from tests.harness.waiting import eventually

KEEP = {name: config_map(f"keep-{name}") for name in "ab"}


def ports(site):
    return sorted(port["port"] for port in site.get("Service", "web")["spec"]["ports"])


def containers(site):
    return [each["name"] for each in site.get("Deployment", "web")["spec"]["template"]["spec"]["containers"]]


def sidecar():
    pod = {"spec": {"containers": [{"name": "shipper", "image": "shipper:1"}]}}
    return contribution("apps/v1", "Deployment", "web", spec={"template": pod})


def test_sharers_each_own_their_fields_and_the_last_deletes(site):
    a = site.estate("a", [KEEP["a"], service("web", 80, 8080)]).ready()
    b = site.estate("b", [KEEP["b"], service("web", 80, 8081)]).ready()
    uid, version = site.uid("Service", "web"), site.version("Service", "web")
    assert ports(site) == [80, 8080, 8081]
    eventually(lambda: a.status["summary"]["shared"] == b.status["summary"]["shared"] == 1)
    a.reconcile(), b.reconcile(), a.reconcile()
    assert site.version("Service", "web") == version
    a.declare([KEEP["a"]]).settled()
    assert (ports(site), site.uid("Service", "web")) == ([80, 8081], uid)
    assert site.members_of("Service", "web") == {"b": "owner"}
    b.declare([KEEP["b"]]).settled()
    assert site.get("Service", "web") is None


def oddly_spelled(namespace):
    field = {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}
    database = stateful_set(
        "db", resources={"limits": {"cpu": "1000m", "memory": "0.5Gi"}, "requests": {"cpu": 0.5}}, env=[field]
    )
    database["spec"]["volumeClaimTemplates"][0] |= {
        "status": {},
        "metadata": {"name": "data", "creationTimestamp": None},
    }
    database["spec"]["template"]["metadata"]["creationTimestamp"] = None
    database["spec"]["template"]["spec"]["volumes"] = [{"name": "scratch", "emptyDir": {}}]
    database["metadata"]["creationTimestamp"] = None
    people = binding("people", "view", namespace) | {"subjects": [{"kind": "User", "name": "ann"}]}
    policy = manifest(
        "networking.k8s.io/v1", "NetworkPolicy", "web", spec={"podSelector": {}, "ingress": [{"ports": [{"port": 80}]}]}
    )
    return [database | {"status": {}}, people, policy, config_map("empty", {})]


def test_equal_values_are_quiet_and_no_conflict_however_they_are_spelled(site):
    objects = oddly_spelled(site.namespace)

    def versions():
        return [site.version(each["kind"], each["metadata"]["name"]) for each in objects]

    a = site.estate("a", objects).ready()
    eventually(lambda: site.get("StatefulSet", "db")["status"].get("currentReplicas"))
    alone = versions()
    a.reconcile()
    assert versions() == alone
    b = site.estate("b", objects).ready()
    a.reconcile().ready()
    shared = versions()
    for estate in (a, b, a, b):
        estate.reconcile().ready()
    assert versions() == shared
    a.delete()
    database = site.get("StatefulSet", "db")
    assert database["metadata"]["generation"] == 1
    assert database["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] == {
        "cpu": "1",
        "memory": "512Mi",
    }


def test_a_disagreement_names_the_other_estate_is_never_forced_and_ends_when_both_agree(site):
    a = site.estate("a", [config_map("one", {"key": "a"})]).ready()
    b = site.estate("b", [config_map("one", {"key": "b", "own": "b"})], conflicts={"force": ["*"], "yield": ["*"]})
    [conflict] = b.until("Ready", "Conflict")["conflicts"]
    assert (conflict["estate"], conflict["manager"], conflict["operation"]) == (
        f"{site.namespace}/a",
        a.manager,
        "Apply",
    )
    assert site.get("ConfigMap", "one")["data"] == {"key": "a", "own": "b"}
    a.declare([config_map("one", {"key": "b"})]).ready()
    b.ready()
    assert site.get("ConfigMap", "one")["data"] == {"key": "b", "own": "b"}


def test_shared_refuse_leaves_another_estates_object_alone(site):
    site.estate("a", [config_map("one")]).ready()
    b = site.estate("b", [config_map("one")], policy={"shared": "Refuse", "existing": "Adopt"})
    assert f"{site.namespace}/a" in b.refused("AlreadyExists")
    assert site.members_of("ConfigMap", "one") == {"a": "owner"}


def test_what_a_vanished_estate_left_can_be_taken_over(site):
    gone = site.estate("a", [config_map("one", {"key": "a"})]).ready()
    gone.declare(suspend=True).refused("Suspended")
    site.patch("Estate", "a", {"metadata": {"finalizers": None}})
    gone.delete()
    b = site.estate("b", [KEEP["b"], config_map("one", {"key": "b"})])
    b.refused("AlreadyExists")
    [conflict] = b.declare(policy={"existing": "Adopt"}).until("Ready", "Conflict")["conflicts"]
    assert (conflict["manager"], conflict.get("estate")) == (gone.manager, None)
    b.declare(conflicts={"force": [gone.manager]}).ready()
    assert site.get("ConfigMap", "one")["data"] == {"key": "b"}
    b.declare([KEEP["b"]]).settled()
    assert site.get("ConfigMap", "one") is None


def test_a_shared_namespace_and_config_map_outlive_the_first_and_nothing_is_left_unreported(site):
    site.grant_everything()
    other = f"{site.namespace}-shared"
    objects = [manifest("v1", "Namespace", other), *(config_map(f"map-{number}") for number in range(8))]
    a, b, c = (site.estate(name, objects, scope={"namespaces": [site.namespace, other]}).ready() for name in "abc")
    uids = site.uid("Namespace", other), site.uid("ConfigMap", "map-0")
    a.delete()
    assert (site.uid("Namespace", other), site.uid("ConfigMap", "map-0")) == uids
    b.delete(wait=False), c.delete(), b.delete()
    assert site.names("ConfigMap") == set()
    assert site.members_of("Namespace", other) == {}
    assert other in eventually(lambda: b.events("Released") + c.events("Released"))[0]


def test_a_sharer_whose_withdrawal_would_leave_an_invalid_object_releases_instead(site):
    frozen = config_map("frozen", {"a": "1"}, immutable=True)
    a = site.estate("a", [frozen]).ready()
    site.estate("b", [manifest("v1", "ConfigMap", "frozen", labels={"b": "yes"})]).ready()
    a.delete()
    assert site.get("ConfigMap", "frozen")["data"] == {"a": "1"}
    assert site.members_of("ConfigMap", "frozen") == {"b": "owner"}
    assert site.get("ConfigMap", "frozen")["metadata"]["labels"]["estate.dev/managed"] == "true"


def test_a_contributor_adds_its_fields_never_creates_and_comes_back_with_its_target(site):
    estate = site.estate("logs", [KEEP["a"], sidecar()], interval="1h")
    estate.refused("TargetMissing")
    assert site.get("Deployment", "web") is None
    for _ in range(2):
        site.delete("Deployment", "web")
        estate.refused("TargetMissing")
        site.create(deployment("web"))
        estate.ready()
        assert sorted(containers(site)) == ["main", "shipper"]
    assert site.members_of("Deployment", "web") == {"logs": "contributor"}
    estate.declare([KEEP["a"]]).settled()
    assert containers(site) == ["main"]
    assert "estate.dev" not in str(site.get("Deployment", "web")["metadata"])


def test_a_contributor_that_releases_leaves_its_values(site):
    site.create(config_map("theirs"))
    addition = contribution("v1", "ConfigMap", "theirs", labels={"tier": "gold"}, data={"extra": "ours"})
    site.estate("extra", [addition], deletionPolicy="Release").ready().delete()
    theirs = site.get("ConfigMap", "theirs")
    assert (theirs["data"], theirs["metadata"]["labels"]) == ({"key": "value", "extra": "ours"}, {"tier": "gold"})


def test_a_contributor_does_not_keep_its_target_alive_nor_become_its_owner_unasked(site):
    site.create(config_map("theirs"))
    owner = site.estate("a", [deployment("web")]).ready()
    logs = site.estate("logs", [sidecar(), contribution("v1", "ConfigMap", "theirs", data={"extra": "ours"})]).ready()
    owner.delete()
    assert site.get("Deployment", "web") is None
    logs.declare([config_map("theirs")]).refused("AlreadyExists")
    logs.delete()
    assert site.get("ConfigMap", "theirs")["data"] == {"key": "value"}


def test_a_contributor_whose_source_goes_empty_is_held(site):
    site.create(deployment("web"))
    estate = site.estate("logs", [sidecar()]).ready()
    assert estate.declare([]).held("EmptySource") == {"web"}
    assert "shipper" in containers(site)


@pytest.mark.parametrize(("first", "trouble"), list(itertools.product("ab", [None, "broken file", "rejected object"])))
def test_one_commit_moves_a_service_and_a_claim(site, git, first, trouble):
    """The second Estate is kept from seeing the commit by suspending it."""
    repository, moving = git.repository(), [service("web"), claim("data")]
    files = {f"{name}/keep.yaml": text_of([KEEP[name]]) for name in "ab"}
    repository.commit(files | {"a/moving.yaml": text_of(moving)})
    source = {"git": {"url": repository.url}}
    unprotected = {"unprotect": ["PersistentVolumeClaim"]}
    estates = {name: site.estate(name, source=source | {"path": name}, prune=unprotected).ready() for name in "ab"}
    a, b, second = estates["a"], estates["b"], estates["b" if first == "a" else "a"]
    uids = site.uid("Service", "web"), site.uid("PersistentVolumeClaim", "data")
    second.declare(suspend=True).refused("Suspended")
    files["b/moving.yaml"] = text_of(moving)
    bad = {None: "", "broken file": "a: [", "rejected object": text_of([deployment("bad", replicas=-1)])}[trouble]
    repository.commit(files | {"b/bad.yaml": bad})
    estates[first].reconcile()
    second.declare(suspend=False).reconcile()
    if trouble:
        assert a.held("Claimed" if trouble == "rejected object" else "Unconfirmed") == {"web", "data"}
        repository.commit(files)
        b.reconcile()
    b.settled(), a.settled()
    assert (site.uid("Service", "web"), site.uid("PersistentVolumeClaim", "data")) == uids
    assert site.members_of("Service", "web") == site.members_of("PersistentVolumeClaim", "data") == {"b": "owner"}


def test_an_estate_that_would_not_join_claims_nothing(site):
    a = site.estate("a", [KEEP["a"], config_map("one")]).ready()
    b = site.estate("b", [config_map("one")], policy={"shared": "Refuse"})
    b.refused("AlreadyExists")
    uid = site.uid("ConfigMap", "one")
    a.declare([KEEP["a"]]).settled()
    b.ready()
    assert site.uid("ConfigMap", "one") != uid


@pytest.mark.parametrize("order", ["a first", "b first", "at once"])
@pytest.mark.parametrize("change", ["both", "move"])
def test_only_the_old_and_the_new_replicas_are_ever_seen(site, history, operator, change, order):
    five, six = deployment("web", replicas=5), deployment("web", replicas=6)
    a = site.estate("a", [KEEP["a"], five], prune={"grace": "0s" if order != "a first" else "1h"}).ready()
    b = site.estate("b", [KEEP["b"], five] if change == "both" else [KEEP["b"]]).ready()
    states = history(site.get("Deployment", "web"))
    wanted = {a: [KEEP["a"], six] if change == "both" else [KEEP["a"]], b: [KEEP["b"], six]}
    if order == "at once":
        with operator.down():
            a.declare(wanted[a]), b.declare(wanted[b])
    else:
        for estate in (a, b) if order == "a first" else (b, a):
            estate.declare(wanted[estate]).reconcile()
        a.declare(prune={"grace": "0s"})
    a.settled(), b.settled()
    seen = states()
    assert {state["spec"]["replicas"] for state in seen} == {5, 6}
    assert seen[-1]["spec"]["replicas"] == 6
    assert site.uid("Deployment", "web") == seen[0]["metadata"]["uid"]


def test_an_estate_that_is_deleted_as_its_successor_appears_hands_its_members_over(site, operator):
    old = site.estate("old", [config_map("one"), config_map("dropped")]).ready()
    uid = site.uid("ConfigMap", "one")
    with operator.down():
        old.delete(wait=False)
        new = site.estate("new", [config_map("one")])
    old.delete()
    new.ready()
    assert (site.uid("ConfigMap", "one"), site.names("ConfigMap")) == (uid, {"one"})


def test_dropping_a_contested_field_hands_it_over(site, history):
    a = site.estate("a", [deployment("web", replicas=5)]).ready()
    b = site.estate("b", [deployment("web", replicas=5)]).ready()
    states = history(site.get("Deployment", "web"))
    a.declare([deployment("web", replicas=6)]).refused("Conflict")
    b.declare([deployment("web")]).ready()
    a.ready()
    assert {each["spec"]["replicas"] for each in states()} == {5, 6}


def test_dropping_a_contested_image_hands_it_over(site):
    def web(*images):
        body = deployment("web")
        body["spec"]["template"]["spec"]["containers"] += [{"name": "side", "image": image} for image in images]
        return body

    a = site.estate("a", [web("side:1")]).ready()
    b = site.estate("b", [web("side:1")]).ready()
    a.declare([web("side:2")]).refused("Conflict")
    b.declare([web()]).ready()
    a.ready()
    images = [each["image"] for each in site.get("Deployment", "web")["spec"]["template"]["spec"]["containers"]]
    assert "side:2" in images


def test_an_owner_that_becomes_a_contributor_in_a_move_keeps_the_values(site):
    a = site.estate("a", [config_map("conf", {"base": "1", "extra": "2"})]).ready()
    b = site.estate("b", [KEEP["b"]]).ready()
    b.declare([KEEP["b"], config_map("conf", {"base": "1"})], dependsOn=[{"name": "gate"}]).refused(
        "DependencyNotReady"
    )
    a.declare([contribution("v1", "ConfigMap", "conf", data={"extra": "2"})]).refused("TargetMissing")
    b.declare(dependsOn=[]).reconcile()
    a.ready()
    assert site.members_of("ConfigMap", "conf") == {"a": "contributor", "b": "owner"}
    assert (site.get("ConfigMap", "conf")["data"], b.condition("Ready")["reason"]) == (
        {"base": "1", "extra": "2"},
        "Applied",
    )


def test_an_object_with_prune_disabled_can_move(site):
    precious = config_map("conf", annotations={"estate.dev/prune": "disabled"})
    a = site.estate("a", [KEEP["a"], precious]).ready()
    b = site.estate("b", [KEEP["b"]]).ready()
    b.declare([KEEP["b"], precious], dependsOn=[{"name": "gate"}]).refused("DependencyNotReady")
    assert a.declare([KEEP["a"]]).held("Claimed") == {"conf"}
    b.declare(dependsOn=[]).ready(), a.settled()
    assert site.members_of("ConfigMap", "conf") == {"b": "owner"}


def test_a_move_that_leaves_replicas_to_an_autoscaler_keeps_them(site, history):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    scaler = {"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 9}
    a = site.estate("a", [KEEP["a"], deployment("web", replicas=5)]).ready()
    site.estate(
        "b", [deployment("web"), manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec=scaler)]
    ).ready()
    states = history(site.get("Deployment", "web"))
    a.declare([KEEP["a"]]).settled()
    assert {each["spec"]["replicas"] for each in states()} == {5}


def test_a_suspended_neighbour_does_not_delay_deletes(site):
    site.estate("b", [KEEP["b"]]).ready().declare(suspend=True).refused("Suspended")
    a = site.estate("a", [KEEP["a"], config_map("conf")]).ready()
    a.declare([KEEP["a"]]).settled()
    assert site.get("ConfigMap", "conf") is None


def test_a_move_between_two_repositories_keeps_the_uid(site, git):
    old, new = git.repository("old"), git.repository("new")
    old.commit({"all.yaml": text_of([KEEP["a"], service("web")])})
    new.commit({"all.yaml": text_of([KEEP["b"]])})
    a = site.estate("a", source={"git": {"url": old.url}}, interval="1h").ready()
    b = site.estate("b", source={"git": {"url": new.url}}, interval="1h").ready()
    uid = site.uid("Service", "web")
    new.commit({"all.yaml": text_of([KEEP["b"], service("web")])})  # the new one first
    old.commit({"all.yaml": text_of([KEEP["a"]])})
    a.reconcile().settled()  # its poll, or its push, comes first
    b.ready()
    assert site.uid("Service", "web") == uid, a.events("Deleted")


def lose_labels(site, name):
    site.patch("ConfigMap", name, {"metadata": {"labels": None}})


@pytest.mark.parametrize("name", ["guest", "other"])
def test_a_contributor_that_lost_its_label_makes_nobody_an_owner(site, name):
    site.apply(config_map("theirs"))
    guest = site.estate("guest", [contribution("v1", "ConfigMap", "theirs", data={"own": "1"})]).ready()
    guest.declare(suspend=True).refused("Suspended")
    lose_labels(site, "theirs")
    site.estate(name, [config_map("theirs")], suspend=False).refused("AlreadyExists")
    assert site.members_of("ConfigMap", "theirs") == {}


@pytest.mark.parametrize("lost", ["labels", "annotations"])
def test_a_last_owner_that_lost_its_marker_keeps_its_values_as_a_contributor(site, lost):
    estate = site.estate("shop", [config_map("ours", {"key": "value", "own": "1"})]).ready()
    estate.declare([contribution("v1", "ConfigMap", "ours", data={"own": "1"})]).refused("TargetMissing")
    site.patch("ConfigMap", "ours", {"metadata": {lost: None}})
    estate.reconcile()
    assert site.get("ConfigMap", "ours")["data"] == {"key": "value", "own": "1"}


def test_a_restored_label_makes_no_contributor_an_owner(site):
    estate = site.estate("shop", [config_map("keep"), config_map("theirs")]).ready()
    marks = {key: site.get("ConfigMap", "theirs")["metadata"][key] for key in ("labels", "annotations")}
    estate.declare([config_map("keep")]).settled()
    site.create(config_map("theirs", **marks), "restorer")
    estate.declare([contribution("v1", "ConfigMap", "theirs", data={"own": "1"})]).ready().delete()
    assert site.get("ConfigMap", "theirs")["data"] == {"key": "value"}


def relabel(site, kind, name, role):
    [label] = (key for key in site.get(kind, name)["metadata"]["labels"] if key.endswith("/shop"))
    site.patch(kind, name, {"metadata": {"labels": {label: role}}})


@pytest.mark.parametrize("by", ["manifest", "forEach"])
def test_an_export_that_is_applied_over_a_contribution_makes_no_owner(site, by):
    site.apply(deployment("web"))
    part = contribution("apps/v1", "Deployment", "web", labels={"own": "1"})
    entry = {"duck": "podspecables.duck.estate.dev", "contribute": {"metadata": {"labels": {"own": "1"}}}}
    estate = site.estate("shop", [part]) if by == "manifest" else site.estate("shop", [], forEach=[entry])
    relabel(estate.ready().site, "Deployment", "web", "owner")
    estate.reconcile().ready().delete()
    assert site.get("Deployment", "web")


def test_an_export_that_is_applied_over_a_member_makes_no_contributor(site):
    estate = site.estate("shop", [config_map("ours")]).ready()
    relabel(site, "ConfigMap", "ours", "contributor")
    estate.reconcile().ready()
    assert site.members_of("ConfigMap", "ours") == {"shop": "owner"}


def test_a_last_owner_releases_what_an_estate_without_its_label_has_applied(site):
    owner = site.estate("owner", [config_map("keep"), config_map("shared")]).ready()
    guest = site.estate("guest", [contribution("v1", "ConfigMap", "shared", data={"own": "1"})]).ready()
    guest.declare(suspend=True).refused("Suspended")
    lose_labels(site, "shared")
    eventually(lambda: site.members_of("ConfigMap", "shared") == {"owner": "owner"})
    owner.declare([config_map("keep")]).settled()
    assert site.get("ConfigMap", "shared")["data"] == {"key": "value", "own": "1"}


def test_orphans_wait_for_an_object_that_its_last_owner_cannot_turn_into_a_contribution(site):
    estate = site.estate(objects=[config_map("shared"), config_map("used")]).ready()
    estate.declare([contribution("v1", "ConfigMap", "shared", data={"more": "1"})])
    estate.holds(ApplyIncomplete=["used"])
    site.estate("taker", [config_map("shared")]).ready(), estate.settled()
    assert site.get("ConfigMap", "used") is None
