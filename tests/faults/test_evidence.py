"""What a delete rests on goes missing, or changes, while the pass runs."""

import math
import threading
import time
from contextlib import contextmanager

import pytest

from tests.harness.admission import in_effect, webhook
from tests.harness.folders import Folder
from tests.harness.hooks import annotated
from tests.harness.manifests import binding, claim, config_map, config_maps, crd, deployment, manifest, secret
from tests.harness.proxy import DROP
from tests.harness.site import discard, roles, text_of
from tests.harness.waiting import eventually

KEEP = config_map("keep")
CRD = "CustomResourceDefinition"


def fail_lists(proxy, ending, code=503):
    return proxy.inject(code, lambda r: r.method == "GET" and not r.watches and r.path.endswith(ending), times=math.inf)


@pytest.mark.parametrize("reverted", [True, False])
def test_a_revert_that_is_loaded_during_the_pass_stops_its_delete(proxy, site, git, tmp_path, reverted):
    folder = Folder(git, "shop", config_map("slow"), config_map("old"))
    estate = folder.estate(site, interval="1s").ready()
    uid, changed = site.uid("ConfigMap", "old"), config_map("slow", {"key": "changed"})
    reached, proceed = threading.Event(), threading.Event()

    def hold_up(request):
        if request["name"] == "slow" and not request["dryRun"]:
            reached.set()
            proceed.wait(30)

    with webhook(site, tmp_path, hold_up) as server:
        eventually(lambda: in_effect(site, server))
        folder.commit(changed)
        eventually(reached.is_set)
        if reverted:
            fetches = folder.repository.fetches
            folder.commit(changed, config_map("old"))
            eventually(lambda: folder.repository.fetches > fetches)
            asks = folder.repository.asks
            eventually(lambda: folder.repository.asks > asks)  # the next poll, so the revert has been rendered
        proceed.set()
        eventually(lambda: folder.head in estate.status["revision"])
        estate.settled()
    assert site.uid("ConfigMap", "old") == (uid if reverted else None)


def test_an_ask_that_cannot_read_the_kinds_is_no_answer_and_is_tried_again(proxy, site):
    site.estate("other", source={"configMap": {"name": "files"}}), site.apply(config_map("files", {"a.yaml": ""}))
    estate = site.estate("shop", [KEEP, config_map("old")]).ready()
    fault = fail_lists(proxy, "/apis")
    estate.declare([KEEP]).holds(Unconfirmed=["old"])
    fault.lift()
    estate.settled()
    assert site.get("ConfigMap", "old") is None


def test_a_namespace_is_held_while_its_claims_cannot_be_listed(proxy, site):
    site.grant_everything()
    other = f"{site.namespace}-other"
    scope, data = {"namespaces": [site.namespace, other]}, claim("data")
    data["metadata"]["namespace"] = other
    objects = [KEEP, manifest("v1", "Namespace", other)]
    estate = site.estate("platform", objects, scope=scope, prune={"unprotect": ["Namespace"]}).ready()
    tenant = site.estate("tenant", [data], scope=scope, prune={"unprotect": ["PersistentVolumeClaim"]}).ready()
    claims = f"/namespaces/{other}/persistentvolumeclaims"
    fault = proxy.inject(503, lambda r: r.user and r.path.endswith(claims), times=math.inf)
    estate.declare([KEEP]).holds(Protected=[other])
    tenant.delete()
    estate.reconcile().holds(Protected=[other])
    assert fault.struck
    assert not site.is_going("Namespace", other)
    fault.lift()
    estate.reconcile()
    eventually(lambda: site.is_going("Namespace", other))


def test_a_crd_is_held_while_its_objects_cannot_be_listed(proxy, site):
    site.grant_everything()
    name, settings = f"widgets.{site.group}", {"scope": {"clusterResources": True}, "prune": {"unprotect": [CRD]}}
    estate = site.estate("shop", [KEEP, crd(site.group)], **settings).settled()
    fault = fail_lists(proxy, f"{site.group}/v1/widgets")
    estate.declare([KEEP]).holds(Protected=[name])
    assert not site.is_going(CRD, name)
    fault.lift()
    estate.reconcile()
    eventually(lambda: site.is_going(CRD, name))


def test_recreate_spares_a_crd_whose_objects_cannot_be_listed(proxy, site):
    def definition(scope):
        body = crd(site.group, scope=scope)
        body["metadata"]["annotations"] = {"estate.dev/recreate": "true"}
        return [body]

    site.grant_everything()
    name, settings = f"widgets.{site.group}", {"scope": {"clusterResources": True}, "prune": {"unprotect": [CRD]}}
    site.remove_later(CRD, name)
    estate = site.estate("shop", definition("Namespaced"), **settings).settled()
    uid, fault = site.uid(CRD, name), fail_lists(proxy, f"{site.group}/v1/widgets")
    estate.declare(definition("Cluster")).until("Ready", "False")
    eventually(lambda: fault.struck)
    assert (site.uid(CRD, name), site.is_going(CRD, name)) == (uid, False)
    fault.lift()
    estate.reconcile().ready()
    assert site.uid(CRD, name) not in (None, uid)


def test_a_deleted_estate_keeps_the_namespace_of_a_released_member_that_it_cannot_list(proxy, site):
    site.grant_everything()
    other = f"{site.namespace}-other"
    scope = {"namespaces": [site.namespace, other]}
    objects = [manifest("v1", "Namespace", other), config_map("precious", namespace=other)]
    estate = site.estate("shop", objects, scope=scope, prune={"unprotect": ["Namespace"]}).ready()
    estate.declare(objects[:1], scope=scope | {"excludeKinds": ["ConfigMap"]}).holds(OutOfScope=["precious"])
    fault = fail_lists(proxy, f"/namespaces/{other}/configmaps")
    estate.delete(wait=False)
    eventually(lambda: not roles(site.kube.get("ConfigMap", "precious", other)))
    fault.lift()
    eventually(lambda: estate.get() is None or site.is_going("Namespace", other))
    assert not site.is_going("Namespace", other)


def test_an_orphan_is_held_while_the_owner_of_a_member_cannot_be_read(proxy, site):
    estate = site.estate("shop", [config_map("child"), config_map("old")]).ready()
    owner = site.create(secret("between", {"a": "b"}))["metadata"]
    reference = {"apiVersion": "v1", "kind": "Secret", "name": "between", "uid": owner["uid"]}
    site.patch("ConfigMap", "child", {"metadata": {"ownerReferences": [reference]}})
    fault = fail_lists(proxy, f"/namespaces/{site.namespace}/secrets")
    held = estate.reconcile().declare([config_map("child")]).holds(Protected=["old"])
    assert "between, which could not be read" in held["old"]
    for plural, why in (("secrets", "could not be read"), ("configmaps", "cannot be listed"), ("claims", "Claim")):
        refusal = fail_lists(proxy, plural, 403)
        fault.lift()
        assert why in estate.look().holds(Protected=["old"])["old"]
        fault = refusal
    fault.lift()
    estate.reconcile().settled()
    assert site.names("ConfigMap") == {"child"}


def test_a_cluster_scoped_orphan_is_held_while_an_owner_outside_its_scope_cannot_be_read(proxy, site, new_site):
    site.grant_everything()
    team, tenant = new_site(), manifest("rbac.authorization.k8s.io/v1", "ClusterRole", site.namespace)
    estate = site.estate("platform", [KEEP, tenant], scope={"clusterResources": True}).ready()
    owner = team.create(secret("between", {"a": "b"}))["metadata"]
    data = claim("data")
    data["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "Secret", "name": "between", "uid": owner["uid"]}
    ]
    team.create(data)
    fault = fail_lists(proxy, f"/namespaces/{team.namespace}/secrets")
    assert "could not be read" in estate.declare([KEEP]).holds(Protected=[site.namespace])[site.namespace]
    fault.lift()
    estate.reconcile().settled()


@pytest.mark.parametrize(("failing", "why"), [("/api/v1/secrets", "which it owns"), ("/secrets", "cannot be listed")])
def test_an_owner_stays_held_after_a_restart_at_which_its_dependent_is_not_swept(proxy, operator, site, failing, why):
    child = secret("child", {"a": "b"}, annotations={"estate.dev/prune": "disabled"})
    estate = site.estate("shop", [KEEP, config_map("owner"), child]).ready()
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": site.uid("ConfigMap", "owner")}
    site.patch("Secret", "child", {"metadata": {"ownerReferences": [reference]}})
    estate.reconcile().declare([KEEP]).holds(Protected=["owner"])
    assert site.members_of("Secret", "child") == {}
    operator.crash()
    fault = fail_lists(proxy, failing)
    operator.start()
    eventually(lambda: estate.status.get("unswept"))
    assert why in estate.look().status["held"][0]["message"]
    fault.lift()
    eventually(lambda: not estate.status.get("unswept"))
    assert site.get("ConfigMap", "owner")


@pytest.mark.parametrize("changed_while_down", [False, True])
def test_the_limit_outlives_a_restart_at_which_the_orphans_cannot_be_listed(proxy, operator, site, changed_while_down):
    estate = site.estate("shop", [secret(f"old-{n}", {"a": "b"}) for n in range(12)]).ready()
    if not changed_while_down:
        assert len(estate.declare(config_maps(30)).held("OverLimit")) == 12
    operator.crash()
    estate.declare(config_maps(30))
    fault = fail_lists(proxy, "/v1/secrets")
    operator.start()
    estate.reconcile(90)
    fault.lift()
    assert len(estate.held("OverLimit")) == 12


def test_a_delete_that_the_server_is_too_busy_for_needs_new_evidence(proxy, site, git):
    folder = Folder(git, "shop", config_map("old"), config_map("gone"))
    estate = folder.estate(site, interval="1h").ready()
    uid, busy = site.uid("ConfigMap", "old"), proxy.inject(429, lambda r: r.method == "DELETE", times=math.inf)
    folder.commit()
    estate.annotate("estate.dev/reconcile", "now")
    eventually(lambda: len(busy.struck) == 2)
    folder.commit(config_map("old"))
    busy.lift()
    eventually(lambda: folder.head in estate.status["revision"])
    estate.settled()
    assert (site.uid("ConfigMap", "old"), site.uid("ConfigMap", "gone")) == (uid, None)


@contextmanager
def in_a_long_prune(site, folder, start):
    """`start` begins a prune of ConfigMaps named map-N, and more. The body runs during its first deletes."""
    reached, proceed = threading.Event(), threading.Event()

    def hold_up(request):
        if request["name"].startswith("map-"):
            reached.set()
            proceed.wait(28)

    def is_called():
        site.apply(config_map("probe"))
        site.delete("ConfigMap", "probe")
        return server.requests

    with webhook(site, folder, hold_up, operations=("DELETE",), timeout=30) as server:
        eventually(is_called)
        start()
        eventually(reached.is_set)
        yield
        site.outlast_timeouts()
        site.outlast_timeouts()  # so that the round has aged
        proceed.set()
        eventually(lambda: not any(name.startswith("map-") for name in site.names("ConfigMap")))


def test_a_long_prune_heeds_a_new_claim_a_new_right_and_an_owner_that_is_back(proxy, site, new_site, kube, tmp_path):
    team, wanted = new_site(), ["new-claim", "new-right", "owned"]
    owner = site.estate("owner", [config_map("owned")], policy={"shared": "Refuse"}).ready()
    giver = site.estate("giver", [KEEP, *config_maps(9), *map(config_map, wanted)], prune={"limit": 20}).ready()
    discard(kube, owner.get())
    theirs, scope = [config_map("new-right", namespace=site.namespace)], {"namespaces": [site.namespace]}
    team.estate("stranger", theirs, scope=scope, suspend=True).refused("Suspended")
    uids = [site.uid("ConfigMap", name) for name in wanted]
    with in_a_long_prune(site, tmp_path, lambda: giver.declare([KEEP])):
        site.apply(binding("stranger", "admin", team.namespace))
        site.estate("taker", [config_map("new-claim")], approval="Manual").refused("AwaitingApproval")
        owner.declare().ready()
    giver.holds(Claimed=["new-claim", "new-right"])
    eventually(lambda: site.members_of("ConfigMap", "owned") == {"owner": "owner"})
    assert [site.uid("ConfigMap", name) for name in wanted] == uids


def test_a_long_prune_spares_a_stray_that_has_become_a_source(proxy, site, tmp_path):
    for each in (*config_maps(9), config_map("source", {"all.yaml": text_of([config_map("made")])})):
        site.create(each)
    scope = {"kinds": ["ConfigMap"], "namespaces": [site.namespace]}
    sweeper = site.estate("sweeper", [KEEP], scope=scope, policy={"strays": "Delete"}).ready()
    digest = eventually(lambda: sweeper.status.get("plan"))["digest"]
    with in_a_long_prune(site, tmp_path, lambda: sweeper.annotate("estate.dev/approve", digest)):
        site.estate("reader", source={"configMap": {"name": "source"}}).ready()
    sweeper.reconcile()
    assert site.get("ConfigMap", "source")


def test_a_revision_that_gives_a_taker_its_right_hands_the_object_over(proxy, site, new_site):
    team, giver = new_site(), site.estate("giver", [KEEP, config_map("moving")]).ready()
    uid, theirs = site.uid("ConfigMap", "moving"), [config_map("moving", namespace=site.namespace)]
    taker = team.estate("taker", theirs, scope={"namespaces": [site.namespace]})
    taker.until("Ready", "False")
    giver.declare([KEEP, binding("taker", "admin", team.namespace)], approval="Manual").approve()
    eventually(lambda: site.get("RoleBinding", "taker"))
    taker.reconcile().ready()
    assert site.uid("ConfigMap", "moving") == uid


def test_a_namespace_is_listed_again_after_a_slow_look_for_dependents(proxy, site, kube):
    site.grant_everything()
    inner = f"{site.namespace}-inner"
    spec = {"scope": {"namespaces": [site.namespace, inner]}, "prune": {"unprotect": ["Namespace"]}}
    estate = site.estate("shop", [KEEP, manifest("v1", "Namespace", inner)], **spec).ready()
    slow = proxy.inject(429, lambda r: r.path == "/api/v1/configmaps" and not r.watches, times=5)
    estate.declare([KEEP])
    eventually(lambda: slow.struck)
    kube.create(claim("data") | {"metadata": {"name": "data", "namespace": inner}})
    assert "data" in estate.holds(Protected=[inner])[inner]
    assert not site.is_going("Namespace", inner)


@pytest.mark.parametrize("claims", [False, True])
def test_slow_reviews_of_rights_serve_one_more_round_and_age_no_other(proxy, site, new_site, git, claims):
    slow, team, tries = new_site(), new_site(), []
    old = [manifest("v1", kind, "old") for kind in ("Secret", "ServiceAccount")]
    giver = site.estate("giver", [KEEP, *old, config_map("moving")]).ready()
    wanted, scope = [site.placed(each) for each in old * claims], {"namespaces": [site.namespace]}
    slow.estate("stranger", wanted, scope=scope, suspend=True).refused("Suspended")
    folder, moving = Folder(git, "taker"), config_map("moving", namespace=site.namespace)
    if not claims:
        folder.commit(moving)
    taker = folder.estate(team, scope={"namespaces": [site.namespace, team.namespace]}, approval="Manual")
    taker.until("Ready", "False")
    eventually(lambda: taker.status.get("rendered", {}).get("revision"))
    folder.commit(moving)  # with `claims`, only an ask can find it

    def is_refused(request):
        """Twice before each answer."""
        is_review = request.path.endswith("selfsubjectaccessreviews") and slow.namespace in (request.user or "")
        tries.extend([request] * is_review)
        return is_review and len(tries) % 3

    proxy.inject(429, is_refused, times=math.inf)
    giver.declare([KEEP])
    eventually(lambda: len(tries) >= 2)
    site.apply(binding("taker", "admin", team.namespace))
    eventually(lambda: site.get("Secret", "old") is None)
    assert len(tries) <= 18  # two reviews for each kind
    giver.holds(Claimed=["moving"])


def test_an_answer_that_comes_between_the_lists_of_two_namespaces_counts_for_the_first(proxy, site, kube, git):
    site.grant_everything()
    first, second = inner = [f"{site.namespace}-{each}" for each in "ab"]
    scope, namespaces = {"namespaces": [site.namespace, *inner]}, [manifest("v1", "Namespace", each) for each in inner]
    giver = site.estate("giver", [KEEP, *namespaces], scope=scope, prune={"unprotect": ["Namespace"]}).ready()
    kube.create(config_map("wanted", namespace=first))
    (folder := Folder(git, "peer")).estate(site, scope=scope).ready()
    folder.commit(config_map("wanted", namespace=first, annotations={"estate.dev/apply": "Never"}))
    # The first list precedes the round.
    slow = proxy.inject(429, lambda r: r.path == f"/api/v1/namespaces/{second}/limitranges" and not r.watches, skip=1)
    with folder.repository.stalled():
        giver.declare([KEEP])
        eventually(lambda: slow.struck)
    eventually(lambda: site.is_going("Namespace", second))
    giver.holds(Protected=[first])
    assert not site.is_going("Namespace", first)


def test_an_owner_is_held_for_a_claim_that_it_was_given_while_earlier_deletes_ran(proxy, site, tmp_path):
    first = config_map("map-0", annotations={"estate.dev/wave": "1"})
    estate = site.estate("shop", [KEEP, first, secret("owner", {"a": "b"})]).ready()
    owner = {"apiVersion": "v1", "kind": "Secret", "name": "owner", "uid": site.uid("Secret", "owner")}
    site.create(claim("data"))
    with in_a_long_prune(site, tmp_path, lambda: estate.declare([KEEP])):
        site.patch("PersistentVolumeClaim", "data", {"metadata": {"ownerReferences": [owner]}})
    estate.holds(Protected=["owner"])


def test_a_dropped_field_stays_for_a_sharer_whose_new_spec_the_watch_has_not_told_of(proxy, site):
    def publish(data):
        site.apply(config_map("source", {"all.yaml": text_of([config_map("shared", data)])}))

    publish({"a": "1", "moved": "1"})
    site.estate("giver", source={"configMap": {"name": "source"}}).ready()
    taker = site.estate("taker", [config_map("shared", {"b": "1"})]).ready().reconcile()
    eventually(lambda: proxy.stall_watches(lambda watch: watch.name == "estates"))
    try:
        taker.declare([config_map("shared", {"b": "1", "moved": "1"})], approval="Manual")
        publish({"a": "2"})
        data = eventually(lambda: (found := site.get("ConfigMap", "shared")["data"])["a"] == "2" and found)
    finally:
        proxy.expire_watches()
    assert data["moved"] == "1"


def give_to_the_secret(site, kind, name):
    owner = {"apiVersion": "v1", "kind": "Secret", "name": "owner", "uid": site.uid("Secret", "owner")}
    site.patch(kind, name, {"metadata": {"ownerReferences": [owner]}})
    return owner["uid"]


def give_a_claim_to_the_secret(site):
    site.create(claim("data"))
    return give_to_the_secret(site, "PersistentVolumeClaim", "data")


def test_the_owner_of_an_estate_is_held_beside_a_cluster_scoped_orphan_while_estates_cannot_be_listed(proxy, site):
    def follows_the_claims(request):
        """The round lists the Estates too, and that list succeeds."""
        reads = [each.name for each in proxy.requests(began) if each.method == "GET" and not each.watches]
        return request.name == "estates" and reads[-2:] == ["persistentvolumeclaims", "estates"]

    site.grant_everything()
    tenant = manifest("rbac.authorization.k8s.io/v1", "ClusterRole", f"{site.namespace}-tenant")
    estate = site.estate("shop", [KEEP, secret("owner", {"a": "b"}), tenant], scope={"clusterResources": True}).ready()
    site.estate("theirs", [config_map("data")]).ready()
    give_to_the_secret(site, "Estate", "theirs")
    estate.reconcile()
    began = time.monotonic()
    fault = proxy.inject(503, follows_the_claims, times=math.inf)
    estate.declare([KEEP]).holds(Protected=["owner"])
    assert fault.struck


def test_an_owner_in_between_is_read_again_if_it_was_released_while_the_watch_stalled(proxy, site):
    estate = site.estate("shop", [KEEP, secret("owner", {"a": "b"})]).ready()
    other = site.estate("other", [manifest("v1", "ServiceAccount", "middle")]).ready()
    other.declare(suspend=True).refused("Suspended")
    middle = {"apiVersion": "v1", "kind": "ServiceAccount", "name": "middle"}
    middle["uid"] = site.uid("ServiceAccount", "middle")
    site.create(claim("data") | {"metadata": {"name": "data", "ownerReferences": [middle]}})
    eventually(lambda: proxy.stall_watches(lambda watch: watch.path == "/api/v1/serviceaccounts"))
    try:
        site.patch("ServiceAccount", "middle", {"metadata": {"labels": None}})
        give_to_the_secret(site, "ServiceAccount", "middle")
        assert "data, which it owns" in estate.declare([KEEP]).holds(Protected=["owner"])["owner"]
    finally:
        proxy.expire_watches(matches=lambda watch: watch.stalled)


def test_an_owner_is_held_for_the_first_member_of_a_kind_whose_write_got_no_answer_while_the_watch_stalled(proxy, site):
    site.grant_everything()
    estate = site.estate("shop", [KEEP, secret("owner", {"a": "b"})]).ready()
    eventually(lambda: proxy.stall_watches(lambda watch: watch.path == "/api/v1/limitranges"))
    try:
        lost = proxy.inject(DROP, lambda r: r.writes and "limitranges" in r.path, after=True)
        proxy.inject(503, lambda r: lost.struck and r.user and "limitranges" in r.path, times=math.inf)
        site.estate("other", [manifest("v1", "LimitRange", "theirs")])
        eventually(lambda: site.get("LimitRange", "theirs"))
        give_to_the_secret(site, "LimitRange", "theirs")
        assert "theirs, which it owns" in estate.declare([KEEP]).holds(Protected=["owner"])["owner"]
    finally:
        proxy.expire_watches(matches=lambda watch: watch.stalled)


@pytest.mark.parametrize("swept", [True, False])
def test_an_owner_is_held_for_a_member_whose_version_was_replaced_while_the_watches_stalled(proxy, site, kube, swept):
    site.grant_everything()
    definition = crd(site.group, versions=("v1", "v2"))
    old, new = definition["spec"]["versions"]
    new["served"] = False
    if not swept:
        fail_lists(proxy, f"{site.group}/v1/widgets")
    site.remove_later(CRD, kube.apply(definition)["metadata"]["name"])
    estate = site.estate("shop", [KEEP, secret("owner", {"a": "b"})]).ready()
    theirs = manifest(f"{site.group}/v1", "Widget", "theirs")
    if swept:
        site.estate("other", [theirs]).ready()
        eventually(lambda: proxy.stall_watches(lambda watch: site.group in watch.path))
    else:  # as if released before this process started
        marks = {"estate.dev/object": f"{site.group}/Widget/{site.namespace}/theirs"}
        theirs["metadata"] |= {"labels": {"estate.dev/managed": "true"}, "annotations": marks}
        eventually(lambda: site.create(theirs))
    proxy.stall_watches(lambda watch: watch.name in ("customresourcedefinitions", "apiservices"))
    try:
        # Discovery is read a few more times after a change. This Estate stays, or its delete's lists would be shared.
        site.estate("clock", [deployment("clock", "web:broken")], timeout="4s").until("Healthy", "Failed")
        give_to_the_secret(site, f"Widget.{site.group}", "theirs")
        old["served"], new["served"] = False, True
        kube.apply(definition)
        eventually(lambda: kube.request("GET", f"/apis/{site.group}")["preferredVersion"]["version"] == "v2")
        estate.declare([KEEP]).holds(Protected=["owner"])
    finally:
        proxy.expire_watches(matches=lambda watch: watch.stalled)


def test_an_owner_stays_held_for_a_member_that_was_listed_but_never_swept_before_its_kind_went(proxy, site, kube):
    site.grant_everything()
    definition = crd(site.group)
    fail_lists(proxy, f"{site.group}/v1/widgets")
    site.remove_later(CRD, kube.apply(definition)["metadata"]["name"])
    estate = site.estate("shop", [KEEP, secret("owner", {"a": "b"})]).ready()
    other = site.estate("other", [manifest(f"{site.group}/v1", "Widget", "theirs")])
    eventually(lambda: other.status.get("summary", {}).get("applied"))
    other.declare(suspend=True).refused("Suspended")
    give_to_the_secret(site, f"Widget.{site.group}", "theirs")
    estate.declare([KEEP]).holds(Protected=["owner"])
    definition["spec"]["versions"][0]["served"] = False
    kube.apply(definition)
    eventually(lambda: "does not serve" in other.declare(suspend=False).refused("ApplyFailed"))
    estate.reconcile().holds(Protected=["owner"])


def test_a_hook_is_updated_and_not_replaced_while_claims_cannot_be_listed(proxy, site):
    hook = annotated(secret("owner", {"a": "b"}), helm="pre-install,pre-upgrade")
    estate = site.estate("shop", [config_map("app", {"v": "1"}), hook]).ready()
    uid = give_a_claim_to_the_secret(site)
    fail_lists(proxy, f"{site.namespace}/persistentvolumeclaims")
    estate.declare([config_map("app", {"v": "2"}), hook]).ready()
    assert site.uid("Secret", "owner") == uid


@pytest.mark.parametrize("guard", [{"approval": "Manual"}, {"prune": {"limit": 1}}])
def test_a_plan_that_waits_for_another_reason_names_the_kinds_that_an_approval_would_give_up(proxy, site, guard):
    estate = site.estate("shop", [config_map("keep"), config_map("old"), secret("owner", {"a": "b"})]).ready()
    give_a_claim_to_the_secret(site)
    fail_lists(proxy, f"{site.namespace}/persistentvolumeclaims")
    estate.declare([config_map("keep")], **guard)
    changes = eventually(lambda: estate.status.get("plan"))["changes"]
    unknown = "whatever it owns of kinds that could not be listed: PersistentVolumeClaim"
    assert {each["object"]["name"]: each["takes"] for each in changes} == {"old": [unknown], "owner": [unknown]}


def test_a_hook_that_stays_because_a_kind_cannot_be_listed_is_reported(proxy, site):
    fail_lists(proxy, f"{site.namespace}/podtemplates")
    hook = annotated(secret("bootstrap", {"a": "b"}), helm="pre-install", helm_policy="hook-succeeded")
    estate = site.estate("shop", [config_map("app"), hook]).ready()
    assert "while PodTemplate cannot be read" in str(eventually(lambda: estate.events("HookLeft")))
    assert site.get("Secret", "bootstrap")


def test_a_prune_in_many_namespaces_lists_each_kind_once_and_not_in_each(proxy, site):
    site.grant_everything()
    names = [f"{site.namespace}-{number}" for number in range(8)]
    for name in names:
        site.kube.create(manifest("v1", "Namespace", name)), site.remove_later("Namespace", name)
    objects, scope = [config_map("one", namespace=name) for name in names], {"namespaces": [site.namespace, *names]}
    estate, since = site.estate("shop", [config_map("keep"), *objects], scope=scope).ready(), time.monotonic()
    estate.declare([config_map("keep")]).settled()
    assert {each.path for each in proxy.requests(since) if each.name == "podtemplates"} == {"/api/v1/podtemplates"}


def test_a_recreate_goes_on_once_an_owner_that_could_not_be_read_can_be(proxy, site):
    def frozen(value):
        return [secret("owner", {"a": value}, immutable=True, annotations={"estate.dev/recreate": "true"})]

    estate, uid = site.estate("shop", frozen("1")).ready(), site.uid("Secret", "owner")
    site.create(config_map("unrelated")), site.create(claim("data"))
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "unrelated", "uid": site.uid("ConfigMap", "unrelated")}
    site.patch("PersistentVolumeClaim", "data", {"metadata": {"ownerReferences": [owner]}})
    fault = proxy.inject(503, lambda r: not r.watches and "unrelated" in str(r.query), times=math.inf)
    estate.declare(frozen("2"))
    eventually(lambda: "unrelated cannot be read" in str(estate.status))
    fault.lift()
    assert estate.ready() and site.uid("Secret", "owner") != uid


def test_a_recreate_looks_for_dependents_again_if_that_was_slow(proxy, site):
    def owner(value):
        return [secret("owner", {"a": value}, immutable=True, annotations={"estate.dev/recreate": "true"})]

    def is_last_look(request):
        """It comes after the list of claims. Preflight looks too, before the revision is in the history."""
        return request.query.get("fieldSelector") == "metadata.name=unknown" and len(estate.status["history"]) > 1

    estate, scratch = site.estate("shop", owner("1")).ready(), claim("scratch")
    site.create(config_map("unknown"))
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "unknown", "uid": site.uid("ConfigMap", "unknown")}
    site.create(scratch | {"metadata": {"name": "scratch", "ownerReferences": [reference]}})
    slow = proxy.inject(429, is_last_look, times=5)
    estate.declare(owner("2"))
    eventually(lambda: slow.struck)
    uid = give_a_claim_to_the_secret(site)
    estate.refused("ApplyFailed")
    assert site.uid("Secret", "owner") == uid
