"""Work is in proportion to what changed. Times are in bench/; the counts behind them are held here."""

import asyncio
import random
import threading
from collections import Counter

import pytest

from estate.cluster.connection import IN_FLIGHT
from estate.manager import workqueue
from estate.model.identity import EstateRef
from estate.plan.dry_runs import WORTH_SAVING, is_well_formed
from tests.harness.admission import in_effect, webhook
from tests.harness.fixtures import module_operator
from tests.harness.manifests import binding, config_map, config_maps, deployment, manifest, role
from tests.harness.site import text_of
from tests.harness.waiting import eventually

VERBS = ("get", "list", "dry-run", "apply", "patch", "delete")


@pytest.fixture(scope="module")
def operator(control_plane, kube):
    """Its own periodic look at the cluster is put off, so that every request has a cause in the test."""
    with module_operator(control_plane, kube, "--watch-timeout", "3600") as running:
        yield running


@pytest.fixture
def spent(operator, site):
    """Each call gives the requests since the last, once a marker Estate shows that the operator has got that far."""
    marker, last = site.estate("marker", []).ready(), Counter()

    def since():
        nonlocal last
        marker.reconcile()
        now = Counter({verb: operator.metric("estate_api_requests_total", verb=verb) or 0 for verb in VERBS})
        used, last = now - last, now
        return dict(used - Counter(patch=1))  # the marker's status

    eventually(lambda: since() == {} == since())  # start-up is over
    return since


@pytest.mark.parametrize("validation", ["Preflight", "None"])
def test_a_first_apply_takes_one_request_an_object_and_one_more_for_preflight(site, spent, validation):
    site.estate("shop", config_maps(200), validation=validation).ready()
    used = spent()
    assert (used["apply"], used.get("dry-run", 0)) == (200, 200 if validation == "Preflight" else 0)
    assert used.get("get", 0) + used["list"] + used["patch"] <= 15


def test_estates_with_one_account_look_it_up_once_and_all_notice_when_it_goes(site, spent):
    site.apply(manifest("v1", "ServiceAccount", "common"))
    first = site.estate("first", [], serviceAccountName="common").ready()
    assert spent()["list"] == 1
    second = site.estate("second", [], serviceAccountName="common").ready()
    assert "list" not in spent()
    first.delete()
    site.delete("ServiceAccount", "common")
    second.refused("ServiceAccountMissing")
    site.estate("third", [], serviceAccountName="common").refused("ServiceAccountMissing")


def test_one_dry_run_stands_for_many_plain_new_objects_unless_one_could_be_refused_alone(site, spent, tmp_path):
    objects = config_maps(WORTH_SAVING + 1)
    estate = site.estate("shop", [*objects, config_map("odd", {"no spaces": ""})])
    assert "odd" in estate.refused("ApplyFailed")

    with webhook(site, tmp_path, lambda request: "not that one" if request["name"] == "map-77" else None) as server:
        eventually(lambda: in_effect(site, server))
        assert "not that one" in estate.declare(objects).refused("ApplyFailed")
        site.apply(manifest("v1", "ServiceAccount", "narrow"))
        rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "create"]}
        site.apply(role("narrow", rule, rule | {"verbs": ["patch"], "resourceNames": ["map-0"]}))
        site.apply(binding("narrow", "narrow", site.namespace, "narrow", role_kind="Role"))
        estate.declare([]).settled()
    estate.declare(objects, serviceAccountName="narrow").refused("Forbidden")
    assert site.names("ConfigMap") == set()

    estate.declare([], serviceAccountName="estate").settled()
    spent()
    estate.declare(config_maps(len(objects), "other")).ready()
    used = spent()
    assert (used["apply"], used["dry-run"]) == (len(objects), 1)


def test_the_server_accepts_whatever_counts_as_well_formed(site):
    names = ["a", "a.b-c", "0", "a" * 253, "a" * 254, "A", "a_b", "a.", "-a", "a..b", "a\n", "é"]
    keys = [*names, "a" * 63, "a" * 64, ".", "..", "..a", ".a", "", "a b", "a.b/c", "A/c", "a/b/c", "/a", "a/"]
    values = [*keys, "YQ==", "YQ", "YQ==\n", "\x00", "\u2028", 1, True, None, ["a"]]
    pick, passed = random.Random(1).choice, Counter()
    for _ in range(3000):
        entries = {pick(keys): pick(values)}
        more = pick([{"data": entries}, {"labels": entries}, {"annotations": entries}, {"unknown": 1}, {}])
        more |= pick([{}, {}, {"type": pick(["Opaque", "kubernetes.io/tls"])}, {"immutable": pick(values)}])
        body = manifest("v1", kind := pick(["ConfigMap", "Secret", "ServiceAccount"]), pick(names), **more)
        if is_well_formed(body):
            query, path = {"dryRun": "All", "fieldValidation": "Strict"}, site.kube.path(kind, "", site.namespace)
            passed[kind] += bool(site.kube.request("POST", path, body, query=query))
    assert len(passed) == 3
    assert min(passed.values()) > 30


def test_a_refusal_that_the_sample_did_not_show_stops_the_rest(site):
    site.apply(manifest("v1", "ResourceQuota", "few", spec={"hard": {"count/configmaps": "5"}}))
    eventually(lambda: site.get("ResourceQuota", "few").get("status", {}).get("used"))
    estate = site.estate("shop", [*config_maps(WORTH_SAVING + 1), deployment("web", replicas=0)])
    assert "exceeded quota" in estate.refused("ApplyFailed")
    assert site.names("ConfigMap")
    assert site.get("Deployment", "web") is None


def test_one_change_or_one_repair_among_many_touches_that_object_alone(site, spent, operator):
    def passes():
        return operator.metric("estate_reconcile_duration_seconds_count", result="partial") or 0

    objects = config_maps(200)
    estate = site.estate("shop", objects).ready()
    spent()
    estate.declare([config_map("map-0", {"key": "other"}), *objects[1:]]).ready()
    # Status is written twice if the render is slow enough to be announced.
    assert spent() in [{"dry-run": 1, "apply": 1, "patch": patches} for patches in (1, 2)]
    before = passes()
    site.delete("ConfigMap", "map-7")
    eventually(lambda: site.get("ConfigMap", "map-7"))
    assert spent() == {"get": 1, "apply": 1}
    assert passes() - before <= 1  # none for the repair's own write


def test_a_repair_at_rest_looks_at_no_other_member_unless_status_must_change(site, spent, operator):
    def passes():
        spent()
        return operator.metric("estate_reconcile_duration_seconds_count", result="partial") or 0

    estate = site.estate("shop", [*config_maps(3), deployment("web", replicas=0)]).ready()
    estate.until("Healthy", "True")
    before = passes()
    site.delete("ConfigMap", "map-1")
    eventually(lambda: site.get("ConfigMap", "map-1"))
    assert passes() > before
    site.patch("Deployment", "web", {"spec": {"replicas": 1}}, manager="autoscaler", subresource="scale")
    estate.until("Healthy", "False")
    site.patch("Deployment", "web", {"spec": {"replicas": 0}}, manager="autoscaler", subresource="scale")
    estate.until("Healthy", "True")
    site.patch("ConfigMap", "map-2", {"data": {"key": "edited"}})
    estate.until("Conflicted", "True")


def test_health_that_changes_just_before_a_pass_that_writes_is_reported(site, tmp_path):
    estate = site.estate("shop", [config_map("slow"), config_map("other"), deployment("web", replicas=0)]).ready()
    estate.until("Healthy", "True")
    waiting, answer = threading.Event(), threading.Event()

    def judge(request):
        if request["name"] == "slow":
            waiting.set()
            answer.wait(60)

    with webhook(site, tmp_path, judge, timeout=30) as server:
        try:
            eventually(lambda: in_effect(site, server))
            site.delete("ConfigMap", "slow")
            assert waiting.wait(30)
            site.patch("Deployment", "web", {"spec": {"replicas": 1}}, manager="autoscaler", subresource="scale")
            site.delete("ConfigMap", "other")
            estate.annotate("estate.dev/note", "asks for a whole pass")
            site.estate("witness", []).ready()
        finally:
            answer.set()
    estate.until("Healthy", "False")


def test_the_answer_is_published_though_a_load_outlasts_the_pass_and_brings_no_news(site, git, from_git, tmp_path):
    site.apply(config_map("vars"))
    estate, repository = from_git(
        site, {"a.yaml": text_of([config_map("one")])}, substituteFrom=[{"configMap": "vars"}]
    )
    estate.ready()
    waiting, answer = threading.Event(), threading.Event()

    def judge(request):
        if request["name"] == "one" and not request["dryRun"]:
            waiting.set()
            answer.wait(60)

    with webhook(site, tmp_path, judge, timeout=30) as server:
        eventually(lambda: in_effect(site, server))
        commit = repository.commit({"a.yaml": text_of([config_map("one", {"key": "other"})])})
        estate.declare(interval="1h")
        assert waiting.wait(30)
        with repository.stalled():
            asked = len(git.requests)
            site.patch("ConfigMap", "vars", {"metadata": {"labels": {"no": "news"}}})
            eventually(lambda: len(git.requests) > asked)
            answer.set()
            eventually(lambda: estate.status["revision"].endswith(commit))
    eventually(lambda: estate.status["rendered"]["revision"].endswith(commit))


def test_dropping_a_field_that_simply_goes_costs_no_more_than_any_change(site, spent):
    estate = site.estate("shop", [config_map("one", {"a": "1", "b": "2"})]).ready()
    spent()
    estate.declare([config_map("one", {"a": "1", "c": "3"})]).ready()
    used = spent()  # any way but the plain one takes further dry runs
    assert (used["dry-run"], used["apply"]) == (1, 1)


def test_other_peoples_objects_and_their_edits_to_fields_of_their_own_cost_no_request(site, spent):
    site.estate("shop", config_maps(20)).ready()
    spent()
    for each in config_maps(100, "foreign"):
        site.create(each)
    site.patch("ConfigMap", "map-3", {"data": {"theirs": "1"}})
    assert spent() == {}


def test_estates_that_share_an_object_come_and_go_with_a_few_requests_each(site, spent):
    sharers = [
        site.estate(f"e{n}", [config_map("shared"), config_map(f"of-{n}")], dependsOn=[{"name": "gate"}])
        for n in range(20)
    ]
    sharers[-1].refused("DependencyNotReady")
    spent()
    site.estate("gate", [])  # so that all start together, however slowly this test could create them
    for each in sharers:
        each.ready()
    used = spent()
    assert len(site.members_of("ConfigMap", "shared")) == len(sharers)
    assert used["get"] + used["dry-run"] + used["apply"] <= 16 * len(sharers), used
    site.kube.request(
        "DELETE", site.kube.path("Estate", namespace=site.namespace), query={"fieldSelector": "metadata.name!=marker"}
    )
    eventually(lambda: site.names("Estate") == {"marker"})
    used = spent()
    assert site.names("ConfigMap") == set()
    assert used["get"] + used["apply"] <= 5 * len(sharers), used


def test_a_chain_of_dependencies_across_namespaces_takes_a_few_requests_a_link(new_site, spent):
    sites = [new_site(), new_site()]
    for each in sites:
        each.grant({"apiGroups": ["estate.dev"], "resources": ["estates"], "verbs": ["get"]})
    spent()
    chain = [
        sites[n % 2].estate(f"e{n}", [], dependsOn=[{"name": f"e{n - 1}", "namespace": sites[(n - 1) % 2].namespace}])
        for n in range(1, 21)
    ]
    chain[-1].refused("DependencyNotReady")
    sites[0].estate("e0", [])
    chain[-1].ready(90)
    assert spent()["get"] <= 4 * len(chain)


def test_a_change_is_handled_ahead_of_the_catching_up():
    async def scenario():
        order, release = [], asyncio.Event()

        async def work(estate, _):
            order.append(estate.name)
            await release.wait()

        queue = workqueue.Queue(work)
        for number in range(100):
            queue.wake(EstateRef("a", str(number)), urgent=False)
        queue.start()
        queue.wake(EstateRef("a", "99"))
        queue.wake(EstateRef("a", "0"))  # it is running, so it must wait for itself
        await asyncio.sleep(0)
        assert order == ["0", "1", "2", "3", "99"]
        release.set()
        while len(order) < 101:
            await asyncio.sleep(0)
        assert Counter(order).most_common(2) == [("0", 2), ("1", 1)]

    asyncio.run(scenario())


def test_a_backlog_slows_the_background_passes_of_its_own_namespace_alone():
    async def scenario():
        started = Counter()

        async def work(estate, _):
            started[estate.namespace, estate.name.partition("-")[0]] += 1
            await asyncio.Event().wait()

        queue = workqueue.Queue(work)
        for number in range(100):
            queue.wake(EstateRef("busy", f"change-{number}"))
            queue.wake(EstateRef("busy", f"retry-{number}"), urgent=False)
            queue.wake(EstateRef("quiet", f"retry-{number}"), urgent=False)
        queue.start()
        await asyncio.sleep(0)
        assert started == {("busy", "change"): 28, ("busy", "retry"): 1, ("quiet", "retry"): 3}
        await queue.stop()

    asyncio.run(scenario())


@pytest.mark.parametrize(("other", "then"), [(None, []), ("theirs", [{"theirs"}]), ("whole", [None])])
def test_a_pass_withdraws_only_what_it_has_seen(other, then):
    async def scenario():
        estate, passes = EstateRef("a", "shop"), []

        async def work(_, only):
            passes.append(only)
            if len(passes) == 1:
                queue.wake_for(estate, "ours")
                if other:
                    queue.wake(estate) if other == "whole" else queue.wake_for(estate, other)
                queue.withdraw(estate, ["ours"])

        queue = workqueue.Queue(work)
        queue.wake(estate)
        queue.start()
        while queue.longest_pass():
            await asyncio.sleep(0)
        assert passes == [None, *then]

    asyncio.run(scenario())


def test_a_namespace_whose_webhook_does_not_answer_holds_up_no_other(new_site, tmp_path):
    slow, other, answer = new_site(), new_site(), threading.Event()
    estate, waiting = other.estate("shop", [config_map("one")]).ready(), []

    def judge(request):
        if request["name"] != "probe":
            waiting.append(request["name"])
            answer.wait(60)

    with webhook(slow, tmp_path, judge, timeout=30) as server:
        try:
            eventually(lambda: in_effect(slow, server))
            for number in range(34):
                slow.estate(f"slow-{number}", config_maps(3, f"of-{number}"))
            eventually(lambda: len(waiting) >= IN_FLIGHT - 8)
            other.delete("ConfigMap", "one")
            eventually(lambda: other.get("ConfigMap", "one"))
            estate.declare([config_map("one"), config_map("two")]).ready()
            assert len(waiting) <= IN_FLIGHT  # none of them has ended and made room
        finally:
            answer.set()
