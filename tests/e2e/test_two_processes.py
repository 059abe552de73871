"""Estates that different processes serve give each other the same answers as those of one process."""

import secrets
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

from tests.harness.folders import Folder
from tests.harness.hooks import annotated
from tests.harness.manifests import binding, config_map, crd, job, manifest, priority_class, role, rule
from tests.harness.namespaced import PRIORITY_CLASS_SCOPE as SCOPE
from tests.harness.namespaced import WRITE_PRIORITY_CLASSES, namespaced, with_priority_classes
from tests.harness.site import Site, discard, roles, text_of
from tests.harness.waiting import eventually

KEEP = config_map("keep")
KIND = "PriorityClass"


@pytest.fixture(scope="module")
def cluster(control_plane, kube):
    """Each process serves a team that may write PriorityClasses, and a stranger that may not."""
    sites = {name: Site(kube) for name in ("ours", "beside_ours", "theirs", "beside_theirs", "unserved")}
    with ExitStack() as stack:
        for site in sites.values():
            stack.callback(site.close)
        processes = {}
        for name in ("ours", "theirs"):
            sites[name].grant(WRITE_PRIORITY_CLASSES)
            served = [sites[name], sites[f"beside_{name}"]]
            replica = namespaced(control_plane, served, cluster_rules=with_priority_classes)
            processes[name] = stack.enter_context(replica).launch()
        yield SimpleNamespace(**sites, sites=sites, processes=processes)


@pytest.fixture(autouse=True)
def clean(cluster, kube):
    for process in cluster.processes.values():
        process.start()
    yield
    for process in cluster.processes.values():
        print(process.log()[-3000:])  # pytest shows it for a test that failed
    for site in cluster.sites.values():
        for estate in kube.list("Estate", site.namespace):
            discard(kube, estate)
        for name in site.names("ConfigMap"):
            site.delete("ConfigMap", name)


@pytest.fixture
def classes(kube):
    """The names of two PriorityClasses that no other test knows."""
    names = [f"{word}-{secrets.token_hex(4)}" for word in ("moving", "dropped")]
    yield names
    for name in names:
        kube.delete(KIND, name)


@contextmanager
def down(process):
    process.crash()
    yield
    process.start()


def giver_of(site, names, **spec):
    return site.estate("giver", [KEEP, *map(priority_class, names)], scope=SCOPE, **spec).ready()


def assert_moved(site, classes, uid):
    moving, dropped = classes
    assert (site.uid(KIND, moving), site.get(KIND, dropped)) == (uid, None)
    assert roles(site.get(KIND, moving)) == {"taker": "owner"}


@pytest.mark.parametrize("first", ["giver", "taker"])
def test_an_object_moves_whichever_estate_hears_of_it_first(cluster, git, classes, first):
    folder = Folder(git, "taker")
    taker, giver = folder.estate(cluster.theirs, scope=SCOPE).ready(), giver_of(cluster.ours, classes)
    uid = cluster.ours.uid(KIND, classes[0])
    folder.commit(priority_class(classes[0]))
    if first == "taker":
        taker.reconcile()
    giver.declare([KEEP]).settled()
    assert_moved(cluster.ours, classes, uid)


def test_a_namespace_whose_owner_the_process_may_not_read_holds_nothing(cluster, kube, namespace, classes):
    role = kube.get("ClusterRole", "view")
    owner = {"apiVersion": role["apiVersion"], "kind": "ClusterRole", "name": "view", "uid": role["metadata"]["uid"]}
    kube.patch("Namespace", namespace, None, {"metadata": {"ownerReferences": [owner]}}, "tenant-controller")
    giver_of(cluster.ours, classes).declare([KEEP]).settled()
    assert kube.get(KIND, classes[0]) is None


def test_an_owner_is_held_for_what_the_process_may_list_in_another_namespace(cluster, kube, classes):
    ours, theirs, name = cluster.ours, cluster.theirs, f"{cluster.ours.namespace}-maps"
    kube.apply(role(name, rule("", "configmaps", "list"), kind="ClusterRole"))
    kube.apply(binding(name, name, "estate-system", ours.namespace, kind="ClusterRoleBinding"))
    giver = giver_of(ours, classes)
    theirs.estate("shop", [config_map("data")]).ready()
    for owner, owned in zip(classes, [("Estate", "shop"), ("ConfigMap", "data")], strict=True):
        reference = {"apiVersion": "scheduling.k8s.io/v1", "kind": KIND, "name": owner, "uid": ours.uid(KIND, owner)}
        theirs.patch(*owned, {"metadata": {"ownerReferences": [reference]}})
    giver.declare([KEEP]).holds(Protected=classes)
    kube.delete("ClusterRoleBinding", name)
    theirs.patch("Estate", "shop", {"metadata": {"ownerReferences": None}})


@pytest.mark.parametrize("state", ["Suspended", "DependencyNotReady"])
def test_an_estate_of_another_process_claims_what_it_has_not_joined(cluster, git, classes, state):
    folder, (moving, dropped) = Folder(git, "taker"), classes
    taker, giver = folder.estate(cluster.theirs, scope=SCOPE).ready(), giver_of(cluster.ours, classes)
    uid = cluster.ours.uid(KIND, moving)
    taker.declare(suspend=state == "Suspended", dependsOn=[{"name": "absent"}]).refused(state)
    folder.commit(priority_class(moving))
    assert f"{cluster.theirs.namespace}/taker" in giver.declare([KEEP]).holds(Claimed=[moving])[moving]
    eventually(lambda: cluster.ours.get(KIND, dropped) is None)
    taker.declare(suspend=False, dependsOn=[]).ready(), giver.settled()
    assert_moved(cluster.ours, classes, uid)


def test_orphans_wait_past_the_timeout_while_the_other_process_is_down(cluster, git, classes):
    folder = Folder(git, "taker")
    folder.estate(cluster.theirs, scope=SCOPE).ready()
    giver = giver_of(cluster.ours, classes, timeout="1s")
    uid = cluster.ours.uid(KIND, classes[0])
    with down(cluster.processes["theirs"]):
        folder.commit(priority_class(classes[0]))
        assert f"{cluster.theirs.namespace}/taker" in giver.declare([KEEP]).holds(Unconfirmed=classes)[classes[0]]
        cluster.ours.outlast_timeouts()
        giver.reconcile().holds(Unconfirmed=classes)
    giver.settled()
    assert_moved(cluster.ours, classes, uid)


def test_orphans_wait_for_a_source_that_the_other_process_cannot_reach(cluster, git, classes):
    folder = Folder(git, "taker")
    folder.estate(cluster.theirs, scope=SCOPE).ready()
    giver = giver_of(cluster.ours, classes)
    uid = cluster.ours.uid(KIND, classes[0])
    git.down = True
    folder.commit(priority_class(classes[0]))
    giver.declare([KEEP]).holds(Unconfirmed=classes)
    git.down = False
    giver.settled()
    assert_moved(cluster.ours, classes, uid)


def test_a_claim_is_seen_among_more_declared_objects_than_status_can_list(cluster, classes):
    giver = giver_of(cluster.ours, classes)
    uid = cluster.ours.uid(KIND, classes[0])
    many = [priority_class(f"a-{classes[1]}-{number}") for number in range(1500)]
    taker = cluster.theirs.estate(
        "taker", [*many, priority_class(classes[0])], scope=SCOPE, dependsOn=[{"name": "absent"}]
    )
    taker.refused("DependencyNotReady")
    giver.declare([KEEP])
    eventually(lambda: giver.condition("Pruned")["reason"] in ("Claimed", "Unconfirmed"))
    assert cluster.ours.uid(KIND, classes[0]) == uid
    taker.declare([priority_class(classes[0])], dependsOn=[]).ready(), giver.settled()
    assert_moved(cluster.ours, classes, uid)


@pytest.mark.parametrize("where", ["beside_ours", "beside_theirs", "unserved"])
def test_a_stranger_delays_nothing_until_it_has_the_right_to_write_the_object(cluster, git, classes, where):
    stranger, folder = cluster.sites[where], Folder(git, "silent")
    git.down = True
    silent = folder.estate(stranger, scope=SCOPE)
    eager = stranger.estate("eager", map(priority_class, classes), scope=SCOPE)
    if where != "unserved":
        silent.refused("SourceUnavailable"), eager.until("Ready", "False")
    giver = giver_of(cluster.ours, classes)
    giver.declare([KEEP, priority_class(classes[0])]).settled()
    assert cluster.ours.get(KIND, classes[1]) is None

    discard(stranger.kube, eager.get())
    stranger.grant(WRITE_PRIORITY_CLASSES)
    assert f"{stranger.namespace}/silent" in giver.declare([KEEP]).holds(Unconfirmed=[classes[0]])[classes[0]]


def test_contested_values_stay_for_a_sharer_of_another_process(cluster, classes):
    def declared(value):
        return priority_class(classes[0], annotations={f"example.com/key-{number}": value for number in range(30)})

    def values():
        annotations = cluster.ours.get(KIND, classes[0])["metadata"].get("annotations", {})
        return [annotations.get(key) for key in declared("")["metadata"]["annotations"]]

    leaver = cluster.ours.estate("leaver", [KEEP, declared("old")], scope=SCOPE).ready()
    stayer = cluster.theirs.estate("stayer", [declared("new")], scope=SCOPE)
    stayer.refused("Conflict")
    with down(cluster.processes["theirs"]):  # or it would fill in what vanished before that is seen
        leaver.declare([KEEP]).reconcile()
        assert values() == ["old"] * 30
    leaver.settled(), stayer.ready()
    assert values() == ["new"] * 30


def test_an_install_that_may_not_list_estates_prunes_as_before_and_warns(cluster, control_plane, kube, git, classes):
    def without_the_right(shipped):
        narrowed = [each | {"verbs": ["get"]} if each["resources"] == ["estates"] else each for each in shipped]
        return with_priority_classes(narrowed)

    def warnings():
        return [each["reason"] for each in giver.status.get("warnings", ())]

    Folder(git, "taker").estate(cluster.theirs, scope=SCOPE).ready()
    git.down = True
    site = cluster.sites["narrow"] = Site(kube)
    site.grant(WRITE_PRIORITY_CLASSES)
    with namespaced(control_plane, [site], "--log-format=json", cluster_rules=without_the_right) as process:
        process.start()
        giver = giver_of(site, classes, prune={"grace": "1h"})
        assert warnings() == ["PeersUnknown"]
        giver.declare([KEEP]).holds(Grace=classes)
        logged = [line.lower() for line in process.log().splitlines() if '"level": "warning"' in line]
        assert [line for line in logged if "list" in line and "estates" in line]
        giver.declare(prune={"grace": "0s"}).settled()
        assert [site.get(KIND, name) for name in classes] == [None, None]


def test_a_field_keeps_its_value_for_a_waiting_sharer_of_another_process(cluster, classes):
    plain = priority_class(classes[0])
    plain.pop("description", None)
    full = plain | {"description": "moved"}
    giver = cluster.ours.estate("giver", [KEEP, full], scope=SCOPE).ready()
    taker = cluster.theirs.estate("taker", [plain], scope=SCOPE).ready()
    taker.declare([full], dependsOn=[{"name": "absent"}]).refused("DependencyNotReady")
    giver.declare([KEEP]).settled()
    assert cluster.ours.get(KIND, classes[0]).get("description") == "moved"


def test_a_crd_stays_while_another_estate_declares_an_object_of_it_that_is_being_deleted(control_plane, kube):
    ours, theirs = Site(kube), Site(kube)
    definition, kind = crd(ours.group), f"Widget.{ours.group}"
    see = rule("apiextensions.k8s.io", "customresourcedefinitions", "get", "list", "watch")
    with ExitStack() as stack:
        for site in (ours, theirs):
            stack.callback(site.close)
            site.grant_everything()
            replica = namespaced(control_plane, [site], cluster_rules=lambda shipped: [*shipped, see])
            stack.enter_context(replica).launch().start()
            stack.callback(lambda replica=replica: print(replica.log()[-3000:]))
        settings = {"scope": {"clusterResources": True}, "prune": {"unprotect": ["CustomResourceDefinition"]}}
        giver = ours.estate("giver", [KEEP, definition], **settings).ready()
        user = theirs.estate("user", [manifest(f"{ours.group}/v1", "Widget", "used")]).ready()
        theirs.patch(kind, "used", {"metadata": {"finalizers": ["example.com/slow"]}})
        theirs.delete(kind, "used")
        eventually(lambda: user.status.get("held"))

        giver.declare([KEEP])

        eventually(lambda: {held["reason"] for held in giver.status.get("held", ())} - {"Grace"})
        assert not ours.is_going("CustomResourceDefinition", definition["metadata"]["name"]), giver.status["held"]


def test_a_field_keeps_its_value_for_a_suspended_sharer_whose_path_has_changed(cluster, git, classes):
    plain = priority_class(classes[0])
    full = plain | {"description": "moved"}
    repository = git.repository("taker")
    repository.commit({"old/all.yaml": text_of([plain]), "new/all.yaml": text_of([full])})
    source = {"git": {"url": repository.url}}
    giver = cluster.ours.estate("giver", [KEEP, full], scope=SCOPE).ready()
    taker = cluster.theirs.estate("taker", source=source | {"path": "old"}, scope=SCOPE, interval="1h").ready()
    taker.declare(suspend=True).refused("Suspended")
    taker.declare(source=source | {"path": "new"}).refused("Suspended")
    giver.declare([KEEP]).settled()
    assert cluster.ours.get(KIND, classes[0]).get("description") == "moved"


def test_a_field_keeps_its_value_for_a_sharer_whose_apply_failed_behind_another_failure(cluster, classes):
    plain = priority_class(classes[0])
    giver = cluster.ours.estate("giver", [KEEP, plain | {"description": "moved"}], scope=SCOPE).ready()
    cluster.theirs.create(config_map("foreign"))
    taker = cluster.theirs.estate("taker", [config_map("foreign"), plain], scope=SCOPE, validation="None")
    taker.refused("AlreadyExists")
    typo = priority_class(classes[0], labels={"bad": "not valid!"}) | {"description": "moved"}
    taker.declare([config_map("foreign"), typo]).refused("AlreadyExists")
    giver.declare([KEEP]).settled()
    assert cluster.ours.get(KIND, classes[0]).get("description") == "moved"


def allow_dependants(cluster):
    cluster.theirs.apply(role("dependants", rule("estate.dev", "estates", "get")))
    cluster.theirs.apply(binding("dependants", "dependants", cluster.ours.namespace, role_kind="Role"))


def test_a_dependency_in_another_process_fetches_the_commit_that_its_dependant_waits_for(cluster, git):
    ours, theirs, repository = cluster.ours, cluster.theirs, git.repository()
    allow_dependants(cluster)
    repository.commit({"all.yaml": text_of([KEEP])})
    spec = {"source": {"git": {"url": repository.url}}, "interval": "1h"}
    base = theirs.estate("base", **spec).ready()
    app = ours.estate("app", dependsOn=[{"name": "base", "namespace": theirs.namespace}], **spec).ready()
    commit = repository.commit({"all.yaml": text_of([KEEP, config_map("new")])})
    app.reconcile()
    eventually(lambda: ours.get("ConfigMap", "new"))
    assert commit in base.status["revision"]


def test_an_unchanged_estate_passes_on_the_wait_for_a_migration_in_another_process(cluster, git):
    ours, theirs, repository = cluster.ours, cluster.theirs, git.repository()
    allow_dependants(cluster)

    def commit(version, *first):
        folders = {"base": [KEEP, *first], "mid": [KEEP], "app": [config_map("app", {"version": version})]}
        return repository.commit({f"{name}/all.yaml": text_of(objects) for name, objects in folders.items()})

    def link(site, name, *after):
        source = {"git": {"url": repository.url}, "path": name}
        return site.estate(name, source=source, interval="1h", dependsOn=list(after)).ready()

    commit("1")
    base, mid = link(theirs, "base"), link(ours, "mid", {"name": "base", "namespace": theirs.namespace})
    app, stuck = link(ours, "app", {"name": "mid"}), commit("2", job("migrate", "task:broken"))
    app.reconcile()
    eventually(lambda: stuck in base.status["revision"] and "complete the Job" in mid.condition("Ready")["message"])
    app.reconcile().refused("DependencyNotReady")
    assert ours.get("ConfigMap", "app")["data"] == {"version": "1"}
    commit("3")
    app.reconcile()
    eventually(lambda: ours.get("ConfigMap", "app")["data"] == {"version": "3"})


def test_a_dependency_on_another_ref_is_waited_for_until_its_process_has_fetched(cluster, git):
    ours, theirs, repository = cluster.ours, cluster.theirs, git.repository()
    allow_dependants(cluster)
    repository.commit({"all.yaml": text_of([KEEP])})
    repository.commit({"all.yaml": text_of([config_map("old")])}, branch="stable")
    base = theirs.estate("base", source={"git": {"url": repository.url, "ref": {"branch": "stable"}}}, interval="1s")
    after = [{"name": base.ready().name, "namespace": theirs.namespace}]
    app = ours.estate("app", source={"git": {"url": repository.url}}, interval="1h", dependsOn=after).ready()
    app.declare(approval="Manual").ready()
    with down(cluster.processes["theirs"]):
        stable = repository.commit({"all.yaml": text_of([config_map("schema")])}, branch="stable")
        repository.commit({"all.yaml": text_of([KEEP, config_map("new")])})
        app.reconcile().refused("DependencyNotReady")
        ours.outlast_timeouts()
        assert "to fetch its ref" in app.reconcile().refused("DependencyNotReady")
        base.declare(interval="1h")
    app.refused("AwaitingApproval")
    assert stable in base.status["revision"]

    eventually(lambda: "answered" not in base.status["rendered"])
    with down(cluster.processes["theirs"]):  # one answer is enough
        app.approve()
        eventually(lambda: ours.get("ConfigMap", "new"))


def test_an_object_that_is_applied_if_missing_keeps_its_content_in_a_move(cluster, classes):
    seed = priority_class(classes[0]) | {"value": 0, "description": "precious"}
    giver = cluster.ours.estate("giver", [KEEP, seed], scope=SCOPE).ready()
    cluster.theirs.estate("taker", [annotated(seed, apply="IfMissing")], scope=SCOPE).ready()
    giver.declare([KEEP]).settled()
    assert cluster.ours.get(KIND, classes[0])["description"] == "precious"


def test_what_an_estate_of_another_process_never_applies_is_released(cluster, classes):
    giver, (never, dropped) = giver_of(cluster.ours, classes), classes
    declared = priority_class(never)
    declared["metadata"]["annotations"] = {"estate.dev/apply": "Never"}
    cluster.theirs.estate("taker", [KEEP, declared], scope=SCOPE).ready()
    giver.declare([KEEP]).settled()
    assert (roles(cluster.ours.get(KIND, never)), cluster.ours.get(KIND, dropped)) == ({}, None)
