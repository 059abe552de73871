"""Two shards: the operator without --shard, and blue."""

import asyncio
import json
import math
import os
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from estate.cluster.api import Api
from estate.cluster.connection import Connection
from estate.cluster.credentials import Credentials
from estate.cluster.discovery import Discovery
from estate.cluster.members import Members
from estate.model.identity import EstateRef
from estate.plan.status import MOST_ENTRIES
from tests.harness.admission import in_effect, webhook
from tests.harness.families import Family, child
from tests.harness.folders import Folder
from tests.harness.hooks import Journal, end, pod, runs
from tests.harness.manifests import claim, config_map, config_maps, crd, deployment, manifest, secret, service
from tests.harness.proxy import HANG
from tests.harness.replica import Replica
from tests.harness.site import Estate, Site, discard, text_of
from tests.harness.waiting import eventually

HOME, LABEL, LEASE = "estate-system", "estate.dev/shard", 9
LEASES = {"": "estate-operator", "blue": "estate-operator-shard-blue"}
KEEP, JOIN = config_map("keep"), {"shared": "Join"}


@pytest.fixture(scope="module")
def processes(control_plane, kube, tmp_path_factory):
    for leftover in kube.list("Estate"):
        discard(kube, leftover)
    (token := tmp_path_factory.mktemp("push") / "token").write_text("token")
    flags = ("--lease-duration", str(LEASE), "--webhook-secret-file", token)
    with (
        Replica(control_plane, "--leader-elect", *flags) as plain,
        Replica(control_plane, "--shard=blue", *flags) as blue,
    ):
        yield {"": plain, "blue": blue}
    kube.delete("Lease", LEASES["blue"], HOME)


@pytest.fixture
def shards(processes, kube):
    for name, process in processes.items():
        process.proxy.heal()
        if not process.running:  # its Lease would be waited out
            lease = manifest(
                "coordination.k8s.io/v1", "Lease", LEASES[name], namespace=HOME, spec={"holderIdentity": ""}
            )
            kube.apply(lease, force=True)
            process.launch()
    eventually(lambda: all(each.start().leads for each in processes.values()), 90)
    yield SimpleNamespace(plain=processes[""], blue=processes["blue"])
    print(*(each.log()[-4000:] for each in processes.values()), sep="\n---\n")


@pytest.fixture
def site(kube, shards):
    yield (site := Site(kube))
    site.close()


def in_shard(site, shard, name, objects=None, **spec):
    estate = Estate(site, name)
    estate.spec |= spec | ({"source": {"inline": text_of(objects)}} if objects is not None else {})
    site.apply(manifest("estate.dev/v1alpha1", "Estate", name, labels={LABEL: shard}, spec=estate.spec), "labeller")
    return estate


def relabel(estate, shard):
    estate.site.patch("Estate", estate.name, {"metadata": {"labels": {LABEL: shard or None}}})


def served_by(estate, shard):
    claim = {"lease": f"{HOME}/{LEASES[shard]}"} | ({"shard": shard} if shard else {})
    eventually(lambda: estate.status.get("servedBy") == claim, 60)
    return estate


def versions(site):
    return {
        each["metadata"]["name"]: each["metadata"]["resourceVersion"]
        for each in site.kube.list("ConfigMap", site.namespace, "estate.dev/managed")
    }


def member_writes(process, site, since):
    return [each for each in process.proxy.requests(since) if each.writes and each.user and site.namespace in each.path]


def test_a_parent_hands_its_child_over_and_back_and_no_member_changes(shards, site):
    def shop_with(objects, **labels):
        spec = {"source": {"inline": text_of(objects)}, "prune": {"grace": "0s"}}
        return [manifest("estate.dev/v1alpha1", "Estate", "shop", labels=labels, spec=spec)]

    objects, shop = config_maps(5), Estate(site, "shop")
    parent = site.estate("parent", shop_with(objects), wait=True).ready()
    before, history = versions(site), served_by(shop, "").ready().status["history"]

    parent.declare(shop_with(objects, **{LABEL: "blue"})).ready()
    served_by(shop, "blue").reconcile().ready()
    assert (versions(site), shop.status["history"]) == (before, history)

    since = time.monotonic()
    site.delete("ConfigMap", "map-0")
    eventually(lambda: site.get("ConfigMap", "map-0"))
    assert member_writes(shards.blue, site, since) and not member_writes(shards.plain, site, since)

    # Only a sweep that has taken the members in again finds the orphan.
    parent.declare(shop_with(objects[:4])).ready()
    served_by(shop, "").settled()
    assert site.names("ConfigMap") == {f"map-{number}" for number in range(4)}
    assert not shop.events("AwaitingShard")


def test_a_move_to_a_new_child_waits_for_a_parent_in_another_shard_that_has_not_polled(shards, site, kube, git):
    family = Family(home := Site(kube), site, git)
    giver = family.child("giver", labels={LABEL: "blue"})
    family.start([giver], giver=[config_map("moving"), config_map("dropped")])
    uid = site.uid("ConfigMap", "moving")
    family.commit([giver, family.child("taker")], giver=[], taker=[config_map("moving")])
    served_by(family.estate("giver"), "blue").reconcile().settled()
    assert (site.uid("ConfigMap", "moving"), site.uid("ConfigMap", "dropped")) == (uid, None)
    home.close()


def test_a_taker_is_asked_again_after_its_parent_has_applied_new_variables(shards, site, kube, git):
    family, reads = Family(home := Site(kube), site, git), {"substituteFrom": [{"configMap": "variables"}]}
    children = [family.child("giver", labels={LABEL: "blue"}), family.child("taker", **reads)]
    names, taker = [f"map-{number}" for number in range(4)], [config_map("${NAME}")]
    family.start([*children, config_map("variables", {"NAME": "none"})], giver=map(config_map, names), taker=taker)
    while name := names and names.pop():  # it is a race
        uid = site.uid("ConfigMap", name)
        family.commit([*children, config_map("variables", {"NAME": name})], giver=map(config_map, names), taker=taker)
        family.estate("giver").reconcile().settled(), family.estate("taker").settled()
        assert site.uid("ConfigMap", name) == uid
    home.close()


def test_a_hook_replaces_a_member_on_no_answer_from_before_it_was_held(shards, site, git):
    theirs, bad = Folder(git, "taker"), Folder(git, "bad")
    in_shard(site, "blue", "taker", source=theirs.source, interval="1h").ready(), bad.estate(site).ready()
    estate, uid = site.estate("shop", [KEEP, pod("task")]).ready(), site.uid("Pod", "task")
    bad.commit(broken=True)
    estate.declare([KEEP, config_map("new"), pod("task", ours="PreApply")]).refused("AlreadyExists")
    theirs.commit(pod("task")), bad.commit()
    eventually(lambda: "/taker" in estate.reconcile().condition("Ready")["message"])
    assert site.uid("Pod", "task") == uid


def test_a_hook_that_was_held_asks_a_child_afresh_both_with_and_after_its_parent(shards, site, git):
    theirs, bad = Folder(git, "taker"), Folder(git, "bad")
    in_shard(site, "blue", "parent", [child("taker", theirs.source, {LABEL: "blue"})], wait=True).ready()
    estate, uid = site.estate("shop", [KEEP, pod("task")]).ready(), site.uid("Pod", "task")
    broken = bad.estate(site).ready()
    bad.commit(broken=True)
    estate.declare([KEEP, config_map("new"), pod("task", ours="PreApply")]).refused("AlreadyExists")
    asks = theirs.repository.asks
    broken.declare(policy={"shared": "Refuse"}), estate.reconcile()
    end(site, "task", after=uid)
    assert theirs.repository.asks - asks >= 2


def test_one_approval_does_without_a_parent_that_has_an_unapplied_child_and_whose_shard_is_down(shards, site):
    shop = site.estate("shop", [KEEP, config_map("dropped")]).ready()
    parent = in_shard(site, "blue", "parent", [child("child", {"inline": ""})], wait=True).ready()
    in_shard(site, "blue", "parent", [child("child", {"inline": "# new"})], suspend=True).refused("Suspended")
    eventually(lambda: parent.status["rendered"].get("unappliedScopes"))
    shards.blue.crash()
    shop.declare([KEEP]).holds(Unconfirmed=["dropped"])
    shop.approve()
    eventually(lambda: site.get("ConfigMap", "dropped") is None)


def test_a_hook_asks_more_estates_than_a_question_names(shards, site):
    others = [in_shard(site, "blue", f"other-{number}", []) for number in range(MOST_ENTRIES + 1)]
    estate, uid = site.estate("shop", [KEEP, pod("task")]).ready(), site.uid("Pod", "task")
    assert all(each.ready() for each in others)
    estate.declare([KEEP, config_map("new"), pod("task", ours="PreApply")])
    end(site, "task", after=uid)


def test_a_hook_whose_delete_is_refused_is_not_woken_by_the_answers_that_it_asked_for(shards, site):
    in_shard(site, "blue", "other", []).ready()
    estate = site.estate("shop", [KEEP, pod("task")]).ready()
    refusal = shards.plain.proxy.inject(403, lambda r: r.method == "DELETE" and r.name == "task", times=math.inf)
    estate.declare([KEEP, config_map("new"), pod("task", ours="PreApply")]).refused("HookFailed")
    site.outlast_timeouts()
    assert len(refusal.struck) < 12


def test_the_next_shard_waits_for_a_write_that_is_under_way(shards, site):
    estate = site.estate("shop", [KEEP]).ready()
    slow = shards.plain.proxy.inject(HANG, lambda r: r.writes and r.name == "new")
    estate.declare([KEEP, config_map("new")])
    eventually(lambda: slow.struck)
    since = time.monotonic()
    relabel(estate, "blue")
    in_shard(site, "blue", "witness", []).ready()
    assert "shard" not in estate.status["servedBy"] and not member_writes(shards.blue, site, since)

    shards.plain.proxy.drop_hung()
    served_by(estate, "blue").ready()
    assert site.get("ConfigMap", "new") and not member_writes(shards.plain, site, since)


def test_a_move_a_shared_object_a_dependency_and_a_push_cross_shards(shards, site, git):
    moving, dropped = config_map("moving"), config_map("dropped")
    ours, theirs = (
        Folder(git, "giver", moving, dropped, config_map("shared")),
        Folder(git, "taker", config_map("shared")),
    )
    taker = in_shard(
        site, "blue", "taker", source=theirs.source, interval="1h", policy=JOIN, dependsOn=[{"name": "giver"}]
    )
    taker.refused("DependencyNotReady")
    giver = ours.estate(site, policy=JOIN).ready()
    taker.ready()
    uids = [site.uid("ConfigMap", name) for name in ("moving", "shared")]
    assert site.members_of("ConfigMap", "shared") == {"giver": "owner", "taker": "owner"}

    theirs.commit(moving, config_map("shared"))  # nothing tells the taker of it, but the giver's question
    ours.commit()
    giver.reconcile()
    eventually(lambda: not site.get("ConfigMap", "dropped"), 60)
    eventually(
        lambda: all(site.members_of("ConfigMap", name) == {"taker": "owner"} for name in ("moving", "shared")), 60
    )
    assert [site.uid("ConfigMap", name) for name in ("moving", "shared")] == uids

    theirs.commit(moving, config_map("shared"), config_map("pushed"))
    body = json.dumps({"repository": {"clone_url": theirs.repository.url}}).encode()
    urllib.request.urlopen(urllib.request.Request(f"{shards.plain.url}/hooks/push", body, {"X-Gitlab-Token": "token"}))
    eventually(lambda: site.get("ConfigMap", "pushed"))


def test_the_owner_of_a_namespace_is_held_for_another_shards_member(shards, site, kube):
    site.grant_everything()
    team, name = Site(kube), f"{site.namespace}-tenant"
    site.remove_later("ClusterRole", name)
    owner = manifest("rbac.authorization.k8s.io/v1", "ClusterRole", name)
    estate = site.estate("platform", [KEEP, owner], scope={"clusterResources": True}).ready()
    reference = {
        "apiVersion": owner["apiVersion"],
        "kind": "ClusterRole",
        "name": name,
        "uid": site.uid("ClusterRole", name),
    }
    kube.patch("Namespace", team.namespace, "", {"metadata": {"ownerReferences": [reference]}})
    in_shard(team, "blue", "shop", [config_map("data")]).ready()
    estate.declare([KEEP]).holds(Protected=[name])
    assert f"ConfigMap {team.namespace}/data" in json.dumps(estate.status["plan"])
    team.close()


def test_a_paused_shard_loses_the_estate_and_writes_nothing_when_it_wakes(shards, site):
    estate = in_shard(site, "blue", "shop", [KEEP]).ready()
    shards.blue.signal(signal.SIGSTOP)
    try:
        since = time.monotonic()
        estate.declare([config_map("keep", {"key": "for blue"})])
        relabel(estate, "")
        estate.declare([config_map("keep", {"key": "latest"})])
        served_by(estate, "").ready()
    finally:
        shards.blue.signal(signal.SIGCONT)
    assert shards.blue.exit_status() == 1
    assert not member_writes(shards.blue, site, since)
    assert site.get("ConfigMap", "keep")["data"] == {"key": "latest"}


def test_a_shard_killed_in_a_rollout_loses_nothing_and_runs_no_hook_twice(shards, site, kube, control_plane):
    def cli(*words):
        command = [sys.executable, "-c", "from estate.cli.main import main; main()", *words]
        done = subprocess.run(
            command, env=os.environ | {"KUBECONFIG": str(control_plane.kubeconfig)}, capture_output=True, text=True
        )
        return " ".join(done.stdout.split())

    estate = in_shard(site, "blue", "shop", [KEEP, config_map("old"), config_map("moving")]).ready()
    stays = in_shard(site, "blue", "stays", [], policy={"shared": "Refuse"}).ready()
    lost = in_shard(site, "blu", "lost", [config_map("never")], policy={"shared": "Refuse"})
    uids = [site.uid("ConfigMap", name) for name in ("keep", "moving")]
    journal = Journal(kube, site.namespace, "Pod", "ConfigMap")

    # The server makes the hook, and blue never learns of it.
    killed = shards.blue.proxy.inject(shards.blue.kill, lambda r: r.writes and r.name == "migrate", after=True)
    estate.declare([KEEP, config_map("new"), pod("migrate", ours="PreApply")])
    eventually(lambda: killed.struck)
    shards.blue.crash()
    site.estate("taker", [config_map("moving")], policy=JOIN)
    relabel(estate, "")
    served_by(estate, "")
    eventually(lambda: runs(estate) == [("migrate", "Running")])
    end(site, "migrate")
    estate.settled()
    assert journal.lines() == ["+migrate", "+new", "-old"]
    assert [site.uid("ConfigMap", name) for name in ("keep", "moving")] == uids

    kube.patch("Lease", LEASES["blue"], HOME, {"spec": {"leaseDurationSeconds": 1}})
    assert "the shard blue, which has stopped" in stays.refused("AwaitingShard")
    assert "the shard blu, which has not taken it up" in lost.refused("AwaitingShard")
    assert "AwaitingShard" in cli("status", "stays", "-n", site.namespace)
    assert f"The shard blu does not serve {site.namespace}/lost." in cli("check")
    relabel(stays, "")
    relabel(lost, "")
    stays.ready()
    lost.ready()


def test_a_late_status_write_of_the_last_shard_is_refused(shards, site):
    """Its watch is behind, so it does not know that it has lost the Estate."""
    estate = site.estate("shop", [KEEP]).ready()
    eventually(
        lambda: shards.plain.proxy.stall_watches(
            lambda watch: watch.name == "estates" and "labelSelector" not in watch.query
        )
    )
    blind = shards.plain.proxy.inject(500, lambda r: r.method == "GET" and "/estates" in r.path, times=math.inf)
    try:
        claim, since = {"shard": "red", "lease": "elsewhere/red"}, time.monotonic()
        site.patch("Estate", "shop", {"status": {"servedBy": claim}}, subresource="status")
        site.patch("ConfigMap", "keep", {"data": {"key": "theirs"}})
        eventually(lambda: [r for r in shards.plain.proxy.requests(since) if r.name == "status" and r.status == 422])
        assert estate.status["servedBy"] == claim
    finally:
        blind.lift()
        shards.plain.proxy.expire_watches(matches=lambda watch: watch.stalled)


def test_a_sweep_keeps_only_the_members_that_are_needed(control_plane, site):
    for name in ("one", "two"):
        site.estate(name, [config_map(name), config_map("shared")], policy=JOIN).ready()
    one, two = (EstateRef(site.namespace, name) for name in ("one", "two"))

    async def scenario():
        async with Connection(Credentials(str(control_plane.kubeconfig))) as connection, asyncio.timeout(60):
            needed, listed = {one}, asyncio.Event()
            members = Members(Api(connection), [site.namespace], is_needed=needed.__contains__, on_list=listed.set)
            members.cover(await Discovery(Api(connection)).refresh())
            await members.settled()

            def kept():
                return {identity.name for ref in (one, two) for identity in members.of(ref)}

            assert kept() == {"one", "shared"} and members.lacks(two) and not members.lacks(one)
            needed ^= {one, two}
            members.reconsider(two)
            members.reconsider(one)
            while members.lacks(two):
                listed.clear()
                await listed.wait()
            assert kept() == {"two", "shared"} and members.lacks(one)
            members.close()

    asyncio.run(scenario())


def test_an_owner_is_held_while_a_relabel_has_its_dependents_kind_listed_again(shards, site):
    estate = site.estate("shop", [KEEP, secret("owner", {"a": "b"})], policy={"shared": "Refuse"}).ready()
    other = in_shard(site, "blue", "other", [config_map("other")], policy={"shared": "Refuse"}).ready()
    hang = shards.plain.proxy.inject(HANG, lambda r: r.path == "/api/v1/configmaps" and not r.watches)
    try:
        relabel(other, "")
        eventually(lambda: hang.struck)
        give_to_the_secret(site, "ConfigMap", "keep")
        estate.declare([KEEP]).holds(Protected=["owner"])
    finally:
        shards.plain.proxy.drop_hung()


@pytest.mark.parametrize("how", ["as a contribution", "past the end of its list"])
def test_a_namespace_is_held_for_what_another_shard_declares_in_it(site, kube, how):
    site.grant_everything()
    inner = f"{site.namespace}-inner"
    scope = {"namespaces": [site.namespace, inner], "clusterResources": True}
    objects = [KEEP, manifest("v1", "Namespace", inner)]
    giver = site.estate("giver", objects, scope=scope, prune={"unprotect": ["Namespace"]}).ready()
    kube.create(data := config_map("data", namespace=inner))
    contribution = config_map("data", namespace=inner, annotations={"estate.dev/role": "contributor"})
    objects = [contribution] if how == "as a contribution" else [*config_maps(200), data]
    spec = {"scope": scope, "dependsOn": [{"name": "absent"}], "policy": {"shared": "Refuse"}}
    user = in_shard(site, "blue", "user", objects, **spec)
    user.refused("DependencyNotReady")
    giver.declare([KEEP]).holds(Protected=[inner])
    user.delete()
    giver.reconcile()
    eventually(lambda: site.is_going("Namespace", inner))


@pytest.mark.parametrize(("declared", "left"), [({"replicas": 5}, 5), ({}, 1)])
def test_a_dropped_field_stays_only_if_the_head_of_a_sharer_in_another_shard_has_it(site, git, declared, left):
    theirs = Folder(git, "taker", deployment("web"))
    giver = site.estate("giver", [deployment("web", replicas=5)]).ready()
    in_shard(site, "blue", "taker", source=theirs.source, interval="1h").ready()
    if declared:
        theirs.commit(deployment("web", **declared))
    giver.declare([deployment("web")]).ready()
    assert site.get("Deployment", "web")["spec"]["replicas"] == left
    assert "question" not in giver.status


@contextmanager
def silent(process, plural):
    """The watch on the members of one kind."""
    eventually(
        lambda: process.proxy.stall_watches(lambda r: r.path == f"/api/v1/{plural}" and "labelSelector" in r.query)
    )
    try:
        yield
    finally:
        process.proxy.expire_watches(matches=lambda watch: watch.stalled)


def give_to_the_secret(site, kind, name):
    owner = {"apiVersion": "v1", "kind": "Secret", "name": "owner", "uid": site.uid("Secret", "owner")}
    site.patch(kind, name, {"metadata": {"ownerReferences": [owner]}})


@pytest.mark.parametrize(
    ("kind", "then"), [("ServiceAccount", "stays"), ("LimitRange", "moves"), ("ResourceQuota", "releases it")]
)
def test_an_owner_is_held_for_another_shards_member_that_the_watch_has_not_told_of(shards, site, kind, then):
    site.grant_everything()
    estate = site.estate("shop", [KEEP, secret("owner", {"a": "b"})]).ready()
    with silent(shards.plain, f"{kind.lower()}s"):
        other = in_shard(site, "blue", "other", [manifest("v1", kind, "theirs")], deletionPolicy="Release").ready()
        give_to_the_secret(site, kind, "theirs")
        if then == "moves":
            other.declare(suspend=True).refused("Suspended")
            relabel(other, "")
            served_by(other, "")
        elif then == "releases it":
            other.delete()
        estate.declare([KEEP]).holds(Protected=["owner"])


def test_an_owner_is_held_for_what_was_released_by_an_estate_that_this_shard_never_heard_of(shards, site):
    def publish(*names):
        site.apply(config_map("source", {"all.yaml": text_of([KEEP, *(secret(name, {"a": "b"}) for name in names)])}))

    publish("owner", "control")
    site.grant_everything()
    estate = site.estate("shop", source={"configMap": {"name": "source"}}, policy={"shared": "Refuse"}).ready()
    template = {"spec": {"containers": [{"name": "main", "image": "none"}]}}
    proxy = shards.plain.proxy
    with silent(shards.plain, "podtemplates"):
        eventually(lambda: proxy.stall_watches(lambda w: w.name == "estates" and "labelSelector" not in w.query))
        theirs = manifest("v1", "PodTemplate", "theirs", template=template)
        other = in_shard(site, "blue", "other", [theirs], deletionPolicy="Release").ready()
        give_to_the_secret(site, "PodTemplate", "theirs")
        other.delete()
        publish()
        estate.holds(Protected=["owner"])
    assert site.get("Secret", "control") is None


def test_a_sharer_that_wrongly_believes_it_owns_the_object_still_claims_it(shards, site):
    one = site.estate("one", [KEEP, config_map("shared")]).ready()
    in_shard(site, "blue", "two", [config_map("shared")]).ready().reconcile()
    with silent(shards.blue, "configmaps"):
        site.delete("ConfigMap", "shared")
        uid = eventually(lambda: site.uid("ConfigMap", "shared"))
        one.declare([KEEP])
        eventually(
            lambda: (
                one.status.get("held", [{}])[0].get("reason") == "Claimed"
                or site.members_of("ConfigMap", "shared") == {"two": "owner"}
            )
        )
        assert site.uid("ConfigMap", "shared") == uid


def test_a_poll_that_rests_on_old_variables_answers_no_question(shards, site, git, tmp_path):
    site.apply(config_map("vars", {"NAME": "other"}))
    one = site.estate("one", [KEEP, config_map("moved"), config_map("dropped")]).ready()
    folder, uid = Folder(git, "two", config_map("${NAME}")), site.uid("ConfigMap", "moved")
    two = in_shard(site, "blue", "two", source=folder.source, substituteFrom=[{"configMap": "vars"}]).ready()
    waiting, answer = threading.Event(), threading.Event()

    def judge(request):  # keeps a pass busy, so that the poll comes before the next one takes up the question
        if request["name"] == "keep-two":
            waiting.set()
            answer.wait(60)

    with webhook(site, tmp_path, judge, timeout=30) as server:
        eventually(lambda: in_effect(site, server))
        assert shards.blue.proxy.stall_watches(lambda r: "/configmaps" in r.path and "labelSelector" not in r.query)
        try:
            site.apply(config_map("vars", {"NAME": "moved"}))
            site.delete("ConfigMap", "keep-two")
            assert waiting.wait(30)
            one.declare([KEEP])
            asks = eventually(lambda: one.status.get("question") and folder.repository.asks)
            two.annotate("estate.dev/pushed", "1")
            eventually(lambda: folder.repository.asks > asks)
            answer.set()
            one.settled()
        finally:
            answer.set()
            shards.blue.proxy.expire_watches(matches=lambda watch: watch.stalled)
    assert (site.uid("ConfigMap", "moved"), site.get("ConfigMap", "dropped")) == (uid, None)


def test_a_shard_claims_a_cluster_scoped_object_of_a_kind_that_its_watch_has_not_told_of(shards, site, kube):
    site.grant_everything()
    definition, scope = crd(site.group), {"clusterResources": True}
    definition["spec"]["scope"] = "Cluster"
    kind = definition["spec"]["names"]["kind"]
    moved, dropped = (manifest(f"{site.group}/v1", kind, name) for name in ("moved", "dropped"))
    in_shard(site, "blue", "two", [moved], suspend=True, scope=scope).refused("Suspended")
    shards.blue.proxy.stall_kinds()
    try:
        kube.apply(definition)
        site.remove_later("CustomResourceDefinition", definition["metadata"]["name"])
        one = site.estate("one", [KEEP, moved, dropped], scope=scope).ready()
        one.declare([KEEP]).holds(Claimed=["moved"])
        eventually(lambda: [each["object"]["name"] for each in one.status["held"]] == ["moved"])
    finally:
        shards.blue.proxy.expire_watches(matches=lambda watch: watch.stalled)


def test_a_crd_is_held_for_what_another_shard_may_declare_past_the_end_of_its_list(site):
    site.grant_everything()
    definition, kind = crd(site.group), "CustomResourceDefinition"
    site.remove_later(kind, name := definition["metadata"]["name"])
    spec = {"scope": {"clusterResources": True}, "prune": {"unprotect": [kind]}}
    giver = site.estate("giver", [KEEP, definition], **spec).ready()
    objects = [*config_maps(200), manifest(f"{site.group}/v1", "Widget", "used")]
    spec = {"dependsOn": [{"name": "absent"}], "policy": {"shared": "Refuse"}}
    in_shard(site, "blue", "user", objects, **spec).refused("DependencyNotReady")
    assert "more objects than its status can list" in giver.declare([KEEP]).holds(Protected=[name])[name]


def test_a_revision_that_waits_for_approval_does_not_keep_asking_a_sharer(site, git):
    theirs = Folder(git, "two", config_map("shared", {"k": "v"}))
    one = site.estate("one", [config_map("shared", {"k": "v", "a": "1"})]).ready()
    two = in_shard(site, "blue", "two", source=theirs.source, interval="1h").ready()
    one.declare([config_map("shared", {"k": "v"})], approval="Manual").refused("AwaitingApproval")
    eventually(lambda: not two.status["rendered"].get("answered"))
    versions = [site.version("Estate", name) for name in ("one", "two")]
    site.estate("clock", [deployment("clock", "web:broken")], timeout="2s").until("Healthy", "Failed")
    assert [site.version("Estate", name) for name in ("one", "two")] == versions
    theirs.commit(config_map("shared", {"k": "v", "a": "1"}))
    one.approve()
    one.ready()
    assert site.get("ConfigMap", "shared")["data"] == {"k": "v", "a": "1"}


def test_a_recreate_spares_the_owner_of_another_shards_member_that_the_watch_has_not_told_of(shards, site):
    def owner(value):
        return secret("owner", {"a": value}, immutable=True, annotations={"estate.dev/recreate": "true"})

    estate = site.estate("shop", [owner("1")]).ready()
    with silent(shards.plain, "services"):
        in_shard(site, "blue", "other", [service("theirs")]).ready()
        give_to_the_secret(site, "Service", "theirs")
        assert "immutable" in estate.declare([owner("2")]).refused("ApplyFailed")


def test_claims_are_listed_again_when_the_round_takes_longer(shards, site, git):
    folder = Folder(git, "shop", KEEP, secret("owner", {"a": "b"}))
    estate, inject = folder.estate(site).ready(), shards.plain.proxy.inject
    site.create(claim("data"))
    look = inject(
        429, lambda r: r.path.endswith(f"{site.namespace}/configmaps") and "labelSelector" in r.query, times=3
    )
    slow = inject(429, lambda r: look.struck and r.method == "GET" and r.name == "estates" and not r.watches, times=4)
    folder.commit(KEEP)
    estate.annotate("estate.dev/reconcile", "now")
    eventually(lambda: slow.struck)
    give_to_the_secret(site, "PersistentVolumeClaim", "data")
    estate.holds(Protected=["owner"])


def test_an_owner_is_held_for_a_member_that_another_shard_joined_after_a_shared_list(shards, site):
    moving = manifest("v1", "ServiceAccount", "moving")
    giver = site.estate("giver", [KEEP, secret("owner", {"a": "b"}), moving]).ready()
    other = site.estate("other", [config_map("stays"), config_map("old")], policy={"shared": "Refuse"}).ready()
    give_to_the_secret(site, "ServiceAccount", "moving")
    taker = in_shard(site, "blue", "taker", [moving], suspend=True)
    eventually(lambda: taker.status.get("rendered", {}).get("claims"))
    giver.reconcile()
    with silent(shards.plain, "serviceaccounts"):
        other.declare([config_map("stays")])
        eventually(lambda: not site.get("ConfigMap", "old"))  # the lists for this delete are shared
        taker.declare(suspend=False).ready()
        giver.declare([KEEP]).holds(Protected=["owner"])


def test_a_dropped_field_stays_for_a_sharer_whose_join_the_watch_has_not_told_of(shards, site):
    giver = site.estate("giver", [config_map("shared", {"a": "1", "moved": "1"})]).ready()
    with silent(shards.plain, "configmaps"):
        taker = in_shard(site, "blue", "taker", [config_map("shared", {"moved": "2"})])
        eventually(lambda: taker.status.get("conflicts"))
        taker.declare(suspend=True).refused("Suspended")
        giver.declare([config_map("shared", {"a": "2"})])
        data = eventually(lambda: (found := site.get("ConfigMap", "shared")["data"])["a"] == "2" and found)
    assert data["moved"] == "1"


def test_an_owner_is_held_for_the_first_member_of_a_kind_while_its_estate_is_still_applying(shards, site):
    estate = site.estate("shop", [KEEP, secret("owner", {"a": "b"})]).ready()
    with silent(shards.plain, "serviceaccounts"):
        slow = shards.blue.proxy.inject(HANG, lambda r: r.writes and r.name == "late")
        objects = [manifest("v1", "ServiceAccount", "theirs"), config_map("late")]
        in_shard(site, "blue", "other", objects, policy={"shared": "Refuse"})
        try:
            eventually(lambda: slow.struck)
            give_to_the_secret(site, "ServiceAccount", "theirs")
            estate.declare([KEEP]).holds(Protected=["owner"])
        finally:
            shards.blue.proxy.drop_hung()


def test_a_recreate_spares_the_owner_of_a_member_of_a_kind_and_an_estate_that_no_watch_has_told_of(shards, site):
    def publish(value):
        owner = secret("owner", {"a": value}, immutable=True, annotations={"estate.dev/recreate": "true"})
        site.apply(config_map("source", {"all.yaml": text_of([owner])}))

    publish("1")
    site.grant_everything()
    estate = site.estate("shop", source={"configMap": {"name": "source"}}).ready().reconcile()
    uid, proxy = site.uid("Secret", "owner"), shards.plain.proxy
    eventually(lambda: proxy.stall_watches(lambda w: w.name in ("estates", "customresourcedefinitions", "apiservices")))
    try:
        site.kube.apply(crd(site.group))
        in_shard(site, "blue", "other", [manifest(f"{site.group}/v1", "Widget", "theirs")]).ready()
        give_to_the_secret(site, f"Widget.{site.group}", "theirs")
        publish("2")
        estate.refused("ApplyFailed")
    finally:
        proxy.expire_watches(matches=lambda watch: watch.stalled)
    assert site.uid("Secret", "owner") == uid


def test_a_move_by_variables_waits_for_their_supplier_in_another_shard(shards, site, git):
    family, names = Family(site, site, git), [f"map-{number}" for number in range(3)]

    def commit(name):
        variables = [config_map("variables", {"NAME": name})]
        family.commit([], giver=map(config_map, names), taker=[config_map("${NAME}")], settings=variables)

    commit("none")
    reads = {"substituteFrom": [{"configMap": "variables"}]}
    site.apply(child("giver", family.source("giver"), {LABEL: "blue"}))
    site.apply(child("settings", family.source("settings")))
    site.apply(child("taker", family.source("taker"), **reads))
    giver, settings, taker = (family.estate(name).ready() for name in ("giver", "settings", "taker"))
    assert taker.status["rendered"]["suppliers"] == [f"{site.namespace}/{settings.name}"]
    while names:
        uid = site.uid("ConfigMap", name := names.pop())
        commit(name)
        giver.reconcile().settled()
        assert site.uid("ConfigMap", name) == uid
