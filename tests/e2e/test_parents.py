"""A parent's head may add or change an Estate that would take an orphan. Until it is applied, the orphan is held."""

from contextlib import nullcontext, suppress

import pytest

from estate.model.identity import EstateRef
from estate.model.marker import label_key
from tests.harness.admission import policy
from tests.harness.families import Family, child
from tests.harness.folders import Folder
from tests.harness.hooks import pod
from tests.harness.kube import KubeError
from tests.harness.manifests import config_map, deployment, secret
from tests.harness.site import Estate, text_of
from tests.harness.waiting import eventually

MOVING, DROPPED = config_map("moving"), config_map("dropped")
WAITS = {"dependsOn": [{"name": "absent"}]}
READS = {"substituteFrom": [{"configMap": "variables"}]}


@pytest.fixture
def family(site, new_site, git):
    return Family(new_site(), site, git)


@pytest.mark.parametrize("stop", [WAITS, {"suspend": True}, {"approval": "Manual"}], ids=min)
@pytest.mark.parametrize("change", ["new child", "new path", "new variable"])
def test_a_move_waits_for_the_parent_that_has_yet_to_apply_the_taker(site, family, stop, change):
    def taker(name):
        reads = {"substituteFrom": [{"configMap": "variables"}]}
        variables = config_map("variables", {"NAME": name if change == "new variable" else "moving"})
        path = "idle" if (change, name) == ("new path", "other") else "taker"
        return [] if (change, name) == ("new child", "other") else [variables, family.child("taker", path, **reads)]

    giver, folders = family.child("giver"), {"idle": [], "taker": [config_map("${NAME}")]}
    parent = family.start([giver, *taker("other")], giver=[MOVING, DROPPED], **folders)
    uid = site.uid("ConfigMap", "moving")
    parent.declare(**stop)
    family.commit([giver, *taker("moving")], giver=[], **folders)

    messages = family.estate("giver").reconcile().holds(Unconfirmed=["moving", "dropped"])
    assert f"{family.home.namespace}/parent (ChildNotApplied)" in messages["moving"]

    parent.declare(dependsOn=[], suspend=False, approval="Automatic")
    family.estate("giver").settled()
    assert (site.uid("ConfigMap", "moving"), site.members_of("ConfigMap", "moving")) == (uid, {"taker": "owner"})
    assert site.get("ConfigMap", "dropped") is None


def test_a_child_whose_files_move_to_its_new_path_prunes_none_of_them(site, family):
    parent = family.start([family.child("shop")], shop=[MOVING])
    uid = site.uid("ConfigMap", "moving")
    parent.declare(**WAITS)
    family.commit([family.child("shop", "new")], shop=[], new=[MOVING])
    family.estate("shop").reconcile().holds(Unconfirmed=["moving"])
    parent.declare(dependsOn=[]).ready()
    eventually(lambda: site.names("ConfigMap") == {"keep-new", "moving"})
    assert site.uid("ConfigMap", "moving") == uid


def test_a_parent_that_the_commit_has_broken_holds_the_orphan_until_it_is_approved(site, family):
    family.start([family.child("shop")], shop=[DROPPED])
    family.commit([family.child("shop"), {"kind": "Estate"}], shop=[])
    shop = family.estate("shop").reconcile()
    assert "/parent (InvalidManifest)" in shop.holds(Unconfirmed=["dropped"])["dropped"]
    shop.approve()
    shop.settled()
    assert site.get("ConfigMap", "dropped") is None


@pytest.mark.parametrize("stop", [WAITS, {"suspend": True}], ids=min)
def test_a_waiting_parent_holds_nothing_that_its_changes_cannot_reach(site, family, stop):
    variables, reads = config_map("variables"), {"substituteFrom": [{"configMap": "variables"}]}
    family.start([variables, family.child("shop", **reads)], shop=[DROPPED]).declare(**stop)
    elsewhere = child("elsewhere", {"inline": ""}, scope={"namespaces": ["elsewhere"]})
    family.commit([variables, family.child("shop", timeout="1h", **reads), config_map("other"), elsewhere], shop=[])
    family.estate("shop").reconcile().settled()
    assert site.get("ConfigMap", "dropped") is None


def test_a_parent_in_another_repository_is_asked_too_also_after_a_restart(site, family, git, operator):
    family.commit([], giver=[MOVING])
    fleet = Folder(git, "parent", family.child("giver"))
    parent, uid = fleet.estate(family.home, wait=True).ready(), site.uid("ConfigMap", "moving")
    parent.declare(suspend=True).refused("Suspended")
    fleet.commit(family.child("giver"), family.child("taker"))
    family.commit([], giver=[], taker=[MOVING])
    family.estate("giver").reconcile().holds(Unconfirmed=["moving"])
    with operator.down():
        pass
    family.estate("giver").reconcile().holds(Unconfirmed=["moving"])
    parent.declare(suspend=False)
    family.estate("giver").settled()
    assert site.uid("ConfigMap", "moving") == uid


def test_a_move_waits_for_a_grandparent_that_has_yet_to_change_the_parent(site, family):
    def middle(path):
        return child("middle", family.source(path), wait=True)

    giver = family.child("giver")
    root, uid = family.start([middle("v1")], v1=[giver], giver=[MOVING]), site.uid("ConfigMap", "moving")
    root.declare(**WAITS)
    family.commit([middle("v2")], v1=[giver], v2=[giver, family.child("taker")], giver=[], taker=[MOVING])
    family.estate("giver").reconcile().holds(Unconfirmed=["moving"])
    root.declare(dependsOn=[])
    family.estate("giver").settled()
    assert site.uid("ConfigMap", "moving") == uid


@pytest.mark.parametrize("stop", [WAITS, {"approval": "Manual"}, {"source": {"inline": "kind: typo"}}], ids=min)
def test_a_move_waits_for_a_new_parent_in_between(site, family, stop):
    def commit(**spec):
        middle = child("middle", **{"source": family.source("middle")} | spec)
        family.commit([giver, middle], middle=[family.child("taker")], giver=[], taker=[MOVING])

    giver = family.child("giver")
    root, uid = family.start([giver], giver=[MOVING, DROPPED]), site.uid("ConfigMap", "moving")
    commit(**stop)
    root.reconcile()
    family.estate("giver").reconcile()
    eventually(lambda: "/middle (" in family.estate("giver").holds(Unconfirmed=["moving", "dropped"])["moving"])
    commit()
    root.reconcile()
    family.estate("giver").settled()
    assert (site.uid("ConfigMap", "moving"), site.get("ConfigMap", "dropped")) == (uid, None)


def test_a_move_waits_for_the_parent_of_another_family(site, family):
    idle = child("idle", {"inline": ""}, scope={"namespaces": ["elsewhere"]})
    family.commit([], giver=[MOVING], platform=[idle])
    platform = family.home.estate("platform", source=family.source("platform"), interval="1h").ready()
    giver = family.home.estate("giver", **family.child("giver")["spec"]).ready()
    uid = site.uid("ConfigMap", "moving")
    platform.declare(suspend=True)
    family.commit([], giver=[], platform=[idle, family.child("taker")], taker=[MOVING])
    assert "/platform (ChildNotApplied)" in giver.reconcile().holds(Unconfirmed=["moving"])["moving"]
    platform.declare(suspend=False)
    giver.settled()
    assert site.uid("ConfigMap", "moving") == uid


@pytest.mark.parametrize("stop", ["awaits approval", "is suspended", "is contested"])
@pytest.mark.parametrize("holder", ["parent", "settings"])
def test_a_move_waits_for_variables_that_a_grandparent_or_a_sibling_declares(site, family, holder, stop):
    def tree(name):
        variables = {holder: [config_map("variables", {"NAME": name})]}
        middle = [family.child("giver"), family.child("taker", substituteFrom=[{"configMap": "variables"}])]
        return {
            "of_parent": [child("middle", family.source("middle"), wait=True), *variables.get("parent", ())],
            "middle": [*middle, child("settings", family.source("settings"), scope={"excludeKinds": ["Estate"]})],
            "settings": variables.get("settings", []),
            "taker": [config_map("${NAME}")],
        }

    family.start(**tree("other"), giver=[MOVING, DROPPED])
    uid, giver = site.uid("ConfigMap", "moving"), family.estate("giver")
    if stop == "is contested":
        family.home.patch("ConfigMap", "variables", {"data": {"NAME": "by-hand"}})
    else:
        family.home.patch("Estate", holder, {"spec": {"suspend": True} if "susp" in stop else {"approval": "Manual"}})
    family.commit(**tree("moving"), giver=[])
    cause = "ChildContested" if stop == "is contested" else "SharedInputNotApplied"
    giver.reconcile()
    eventually(lambda: f"/{holder} ({cause})" in giver.holds(Unconfirmed=["moving", "dropped"])["moving"])
    go_on = {"suspend": False, "approval": "Automatic", "conflicts": {"force": ["kubectl*"]}}
    family.home.patch("Estate", holder, {"spec": go_on})
    giver.settled()
    assert (site.uid("ConfigMap", "moving"), site.get("ConfigMap", "dropped")) == (uid, None)


def test_a_contested_input_still_holds_after_a_restart_while_it_cannot_be_written(site, operator):
    settings = site.estate("settings", [config_map("variables", {"NAME": "none"})]).ready()
    site.estate("taker", [config_map("${NAME}")], **READS).ready()
    giver = site.estate("giver", [DROPPED, MOVING]).ready()
    site.patch("ConfigMap", "variables", {"data": {"NAME": "by-hand"}})
    settings.declare([config_map("variables", {"NAME": "moving"})]).until("Conflicted", "True")
    with policy(site, "ConfigMap", "variables", "UPDATE"):
        with operator.down():
            pass
        settings.refused("ApplyFailed")
        assert "SharedInputNotApplied" in giver.declare([DROPPED]).holds(Unconfirmed=["moving"])["moving"]


def test_a_conflict_ends_its_hold_when_the_input_is_only_made_if_missing(site):
    settings = site.estate("settings", [config_map("variables")]).ready()
    shop = site.estate("shop", [MOVING, DROPPED], **READS).ready()
    site.patch("ConfigMap", "variables", {"data": {"key": "by-hand"}})
    settings.until("Conflicted", "True")
    shop.declare([MOVING]).holds(Unconfirmed=["dropped"])
    settings.declare([config_map("variables", annotations={"estate.dev/apply": "IfMissing"})])
    eventually(lambda: site.get("ConfigMap", "dropped") is None)


def test_an_estate_that_is_deleted_does_not_wait_for_its_contested_variables(site):
    settings = site.estate("settings", [config_map("variables")]).ready()
    shop = site.estate("shop", [DROPPED], **READS).ready()
    site.patch("ConfigMap", "variables", {"data": {"key": "by-hand"}})
    settings.until("Conflicted", "True")
    shop.delete()
    assert site.get("ConfigMap", "dropped") is None


@pytest.mark.parametrize("makes", ["variables", "the taker"])
def test_a_move_waits_for_a_for_each_that_fails_to_make_the_taker_or_its_variables(site, makes):
    def entries(name, placeholder="${target.metadata.name}"):
        variables = config_map("variables", {"NAME": name}, labels={"app": placeholder})
        taker = child("taker", {"inline": text_of([config_map(name)])}, {"app": placeholder})
        return [{"duck": "podspecables.duck.estate.dev", "create": variables if makes == "variables" else taker}]

    site.apply(deployment("web"))
    maker = site.estate("maker", [], forEach=entries("other")).ready()
    if makes == "variables":
        site.estate("taker", [config_map("${NAME}")], **READS).ready()
    giver, uid = site.estate("giver", [DROPPED, MOVING]).ready(), site.uid("ConfigMap", "moving")
    maker.declare(forEach=entries("moving", "${target.metadata.typo}")).holds(TargetUnknown=[makes.split()[-1]])
    giver.declare([DROPPED]).holds(Unconfirmed=["moving"])
    maker.declare(forEach=entries("moving"))
    giver.settled()
    assert site.uid("ConfigMap", "moving") == uid


def test_variables_whose_drift_is_only_reported_are_not_applied(site):
    settings = site.estate("settings", [config_map("variables", {"NAME": "other"})], policy={"drift": "Report"}).ready()
    site.estate("taker", [config_map("${NAME:=fallback}")], **READS).ready()
    giver, uid = site.estate("giver", [DROPPED, MOVING]).ready(), site.uid("ConfigMap", "moving")
    site.patch("ConfigMap", "variables", {"data": {"NAME": "by-hand"}})
    settings.declare([config_map("variables", {"NAME": "moving"})]).until("Conflicted", "True")
    site.patch("ConfigMap", "variables", {"data": {"NAME": None}})
    settings.refused("Drifted")
    giver.declare([DROPPED]).holds(Unconfirmed=["moving"])
    settings.reconcile()
    giver.settled()
    assert site.uid("ConfigMap", "moving") == uid


@pytest.mark.parametrize("then", [{}, {"suspend": True}], ids=["as it is", "suspended"])
def test_variables_whose_repair_is_refused_hold_what_they_would_move(site, then):
    variables = config_map("variables", {"NAME": "moving"})
    settings = site.estate("settings", [variables], conflicts={"force": ["kubectl*"]}).ready()
    giver, uid = site.estate("giver", [DROPPED, MOVING]).ready(), site.uid("ConfigMap", "moving")
    with policy(site, "ConfigMap", "variables", "UPDATE", allowed="has(object.data) && object.data.NAME == 'by-hand'"):
        site.patch("ConfigMap", "variables", {"data": {"NAME": "by-hand"}})
        settings.refused("ApplyFailed")
        settings.declare(**then).refused("Suspended" if then else "ApplyFailed")
        site.estate("taker", [config_map("${NAME}")], **READS).ready()
        giver.declare([DROPPED]).holds(Unconfirmed=["moving"])
    settings.declare(suspend=False)
    eventually(lambda: settings.reconcile() and site.get("ConfigMap", "variables")["data"] == variables["data"])
    giver.settled()
    assert site.uid("ConfigMap", "moving") == uid


def test_variables_whose_repair_awaits_approval_hold_what_they_would_move(site):
    spec = {"approval": "Manual", "policy": {"existing": "Adopt"}, "conflicts": {"force": ["kubectl*"]}}
    settings = site.estate("settings", [config_map("variables", {"NAME": "moving"})], **spec)
    settings.approve()
    settings.ready()
    giver, path = (
        site.estate("giver", [DROPPED, MOVING]).ready(),
        site.kube.path("ConfigMap", "variables", site.namespace),
    )
    site.kube.request("PUT", path, config_map("variables", {"NAME": "by-hand"}), query={"fieldManager": "kubectl"})
    settings.refused("AwaitingApproval")
    site.estate("taker", [config_map("${NAME}")], **READS).ready()
    assert "ChildContested" in giver.declare([DROPPED]).holds(Unconfirmed=["moving"])["moving"]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("edited", ["variables", "the taker"])
def test_a_move_waits_for_a_suspended_parent_to_undo_a_hand_edit(site, operator, edited, restart):
    source = {"inline": text_of([config_map("${NAME}${END}")])}
    declared = [config_map("variables", {"NAME": "mov"}), child("taker", source, substitute={"END": "ing"}, **READS)]
    parent = site.estate("parent", declared, conflicts={"force": ["kubectl*"]}, wait=True).ready()
    giver, uid = site.estate("giver", [DROPPED, MOVING]).ready(), site.uid("ConfigMap", "moving")
    parent.declare(suspend=True).refused("Suspended")
    with operator.down() if restart else nullcontext():
        if edited == "variables":
            site.patch("ConfigMap", "variables", {"data": {"NAME": "other"}})
        else:
            site.patch("Estate", "taker", {"spec": {"substitute": {"END": "ed"}}})
    eventually(lambda: site.members_of("ConfigMap", "moving") == {"giver": "owner"})
    assert "ChildContested" in giver.declare([DROPPED]).holds(Unconfirmed=["moving"])["moving"]
    parent.declare(suspend=False)
    giver.settled()
    assert (site.uid("ConfigMap", "moving"), site.members_of("ConfigMap", "moving")) == (uid, {"taker": "owner"})


@pytest.mark.parametrize("team", ["a", "contested"])
def test_a_field_that_the_parent_yields_holds_nothing(site, team):
    parent = site.estate(
        "parent", [config_map("variables", labels={"team": "a"})], conflicts={"yield": ["bot"]}
    ).ready()
    shop = site.estate("shop", [MOVING, DROPPED], **READS).ready()
    site.patch("ConfigMap", "variables", {"data": {"key": "other"}}, "bot")
    site.patch("ConfigMap", "variables", {"metadata": {"labels": {"team": team}}})
    shop.declare([MOVING]).settled()
    assert site.get("ConfigMap", "dropped") is None
    assert "contestedChildren" not in parent.status["rendered"]


def test_a_field_is_yielded_if_one_of_its_holders_matches(site):
    parent = site.estate("parent", [config_map("variables")], conflicts={"yield": ["bot"]}).ready()
    shop = site.estate("shop", [MOVING, DROPPED], **READS).ready()
    for holder in ("bot", "another"):
        site.apply(config_map("variables", {"key": "other"}), holder, force=True)
    eventually(lambda: len(parent.reconcile().status.get("yielded", [])) == 2)
    shop.declare([MOVING]).settled()
    assert site.get("ConfigMap", "dropped") is None


def test_a_field_counts_once_the_parents_head_no_longer_yields_it(site):
    parent = site.estate("parent", [config_map("variables")], conflicts={"yield": ["kubectl*"]}).ready()
    shop = site.estate("shop", [MOVING, DROPPED], **READS).ready()
    site.patch("ConfigMap", "variables", {"data": {"key": "by-hand"}})
    eventually(lambda: parent.status.get("yielded"))
    parent.declare(conflicts={"yield": [], "force": ["kubectl*"]}, **WAITS).refused("DependencyNotReady")
    shop.declare([MOVING]).holds(Unconfirmed=["dropped"])


def test_a_null_that_stands_as_declared_holds_nothing_after_a_restart(site, operator):
    declared = [
        config_map("variables", {"BLANK": None}),
        child("shop", {"inline": ""}, values={"gone": None}, substitute=None, **READS),
    ]
    parent, giver = site.estate("parent", declared, wait=True).ready(), site.estate("giver", [MOVING, DROPPED]).ready()
    parent.declare(suspend=True).refused("Suspended")
    with operator.down():
        giver.declare([MOVING])
    eventually(lambda: site.get("ConfigMap", "dropped") is None)


@pytest.mark.parametrize("stop", [{"suspend": True}, {"policy": {"drift": "Report"}}], ids=min)
def test_an_edit_through_string_data_counts_though_it_takes_no_field(site, stop):
    parent = site.estate("parent", [secret("variables", {"NAME": "moving"})], **stop | {"suspend": False}).ready()
    giver, uid = site.estate("giver", [DROPPED, MOVING]).ready(), site.uid("ConfigMap", "moving")
    parent.declare(**stop)
    eventually(lambda: parent.status["observedGeneration"] == parent.get()["metadata"]["generation"])
    site.apply(secret("variables", {"NAME": "other"}), "kubectl")
    site.estate("taker", [config_map("${NAME}")], substituteFrom=[{"secret": "variables"}]).ready()
    giver.declare([DROPPED]).holds(Unconfirmed=["moving"])
    parent.declare(suspend=False, policy={"drift": "Correct"})
    giver.settled()
    assert site.uid("ConfigMap", "moving") == uid


def replace_by_hand(site, body):
    path = site.kube.path(body["kind"], body["metadata"]["name"], site.namespace)

    def replaced():
        metadata = body["metadata"] | {"resourceVersion": site.version(body["kind"], body["metadata"]["name"])}
        with suppress(KubeError):  # its status was written meanwhile
            return site.kube.request("PUT", path, body | {"metadata": metadata}, query={"fieldManager": "kubectl"})

    eventually(replaced)


def test_a_supplier_counts_after_its_marker_was_replaced(site, family):
    def commit(name, giver):
        variables = config_map("variables", {"NAME": name})
        family.commit([], giver=giver, taker=[config_map("${NAME}")], settings=[variables])

    home = family.home
    commit("other", [MOVING])
    settings = home.estate("settings", source=family.source("settings"), interval="1h").ready()
    giver = home.estate("giver", **family.child("giver")["spec"]).ready()
    uid = site.uid("ConfigMap", "moving")
    replace_by_hand(home, config_map("variables", {"NAME": "by-hand"}))
    settings.until("Ready", "False")
    home.estate("taker", **family.child("taker", **READS)["spec"]).ready()
    commit("moving", [])
    assert "/settings (" in giver.reconcile().holds(Unconfirmed=["moving"])["moving"]
    settings.declare(policy={"existing": "Adopt"}, conflicts={"force": ["kubectl*"]})
    giver.settled()
    assert site.uid("ConfigMap", "moving") == uid


def test_a_parent_counts_after_its_marker_was_replaced(site, family):
    parent = family.start([family.child("shop")], shop=[MOVING]).declare(suspend=True)
    parent.refused("Suspended")
    replace_by_hand(family.home, family.child("shop", timeout="9m"))
    eventually(lambda: parent.status["rendered"].get("claims"))
    family.commit([family.child("shop", "new")], shop=[], new=[MOVING])
    assert "/parent (ChildNotApplied)" in family.estate("shop").reconcile().holds(Unconfirmed=["moving"])["moving"]


@pytest.mark.parametrize("reader", ["stops reading", "goes"])
def test_contested_variables_hold_nothing_once_they_have_no_reader(site, reader):
    parent = site.estate("parent", [config_map("variables")], interval="1h").ready()
    other = site.estate("other", [], **READS).ready()
    shop = site.estate("shop", [MOVING, DROPPED], interval="1h").ready()
    site.patch("ConfigMap", "variables", {"data": {"key": "by-hand"}})
    parent.until("Conflicted", "True")
    shop.declare([MOVING]).holds(Unconfirmed=["dropped"])
    other.delete() if reader == "goes" else other.declare(substituteFrom=[])
    eventually(lambda: site.get("ConfigMap", "dropped") is None)


def test_a_label_that_was_copied_with_the_variables_makes_no_supplier(site, new_site):
    stranger = new_site()
    theirs = stranger.estate("theirs", [config_map("variables")]).ready()
    site.apply(config_map("variables", labels=stranger.get("ConfigMap", "variables")["metadata"]["labels"]))
    shop = site.estate("shop", [MOVING, DROPPED], **READS).ready()
    theirs.declare("kind: typo").refused("InvalidManifest")
    shop.declare([MOVING]).settled()
    assert site.get("ConfigMap", "dropped") is None


def test_a_broken_estate_that_could_add_no_child_here_delays_nothing(site, new_site, family):
    broken, stranger = {"inline": "kind: typo"}, new_site()
    narrow = child("narrow", broken, scope={"excludeKinds": ["Estate"]})
    family.start([family.child("shop")], shop=[DROPPED])
    alone = family.home.estate("alone", source=broken)
    labels = {label_key(EstateRef(family.home.namespace, "alone")): "owner"}
    stranger.apply(child("nosy", broken, labels, scope={"namespaces": [family.home.namespace]}))
    for each in (alone, Estate(stranger, "nosy")):
        each.refused("InvalidManifest")
    family.commit([family.child("shop"), narrow], shop=[])
    family.estate("shop").reconcile().settled()
    assert site.get("ConfigMap", "dropped") is None


def test_a_child_whose_new_path_is_contested_is_not_applied(site, family):
    parent = family.start([family.child("shop")], shop=[MOVING], pinned=[MOVING])
    family.home.patch("Estate", "shop", {"spec": {"source": {"path": "pinned"}}})
    family.commit([family.child("shop", "new")], pinned=[], new=[MOVING])
    parent.reconcile().until("Conflicted", "True")
    assert "ChildContested" in family.estate("shop").reconcile().holds(Unconfirmed=["moving"])["moving"]


def test_a_parent_keeps_what_it_moves_to_a_child_whose_new_source_is_contested(site):
    parent = site.estate("parent", [child("shop", {"inline": ""}), MOVING], wait=True).ready()
    site.patch("Estate", "shop", {"spec": {"source": {"inline": "# by hand"}}})
    uid = site.uid("ConfigMap", "moving")
    parent.declare([child("shop", {"inline": text_of([MOVING])})]).holds(Unconfirmed=["moving"])
    parent.declare(conflicts={"force": ["kubectl*"]}).settled()
    assert site.uid("ConfigMap", "moving") == uid


def test_a_parent_does_not_release_what_it_moves_to_a_child_that_it_could_not_make(site):
    parent = site.estate("parent", [DROPPED, MOVING], policy={"orphans": "Release"}, validation="None").ready()
    source = {"inline": text_of([MOVING])}
    parent.declare([DROPPED, child("shop", source, interval="soon")]).holds(Unconfirmed=["moving"])
    parent.declare([DROPPED, child("shop", source)]).settled()
    assert site.members_of("ConfigMap", "moving") == {"shop": "owner"}


def test_a_member_that_becomes_a_hook_is_not_replaced_before_a_new_child_could_claim_it(site):
    parent, uid = site.estate("parent", [pod("task")]).ready(), site.uid("Pod", "task")
    parent.declare([pod("task", ours="PreApply"), child("shop", {"inline": text_of([pod("task")])})])
    assert "ChildNotApplied" in parent.refused("AlreadyExists")
    assert site.uid("Pod", "task") == uid


def test_a_child_gets_the_object_that_its_parents_approved_plan_lists_as_a_delete(site):
    parent = site.estate("parent", [DROPPED, MOVING]).ready()
    uid = site.uid("ConfigMap", "moving")
    parent.declare([child("shop", {"inline": text_of([MOVING])})], approval="Manual").refused("AwaitingApproval")
    parent.approve()
    eventually(lambda: site.members_of("ConfigMap", "moving").get("shop") and not site.get("ConfigMap", "dropped"))
    assert site.uid("ConfigMap", "moving") == uid


def test_a_child_whose_wider_scope_is_contested_holds_what_it_would_take(site, family):
    def taker(*namespaces):
        return child("taker", family.source("taker"), scope={"namespaces": [family.home.namespace, *namespaces]})

    parent = family.start([family.child("giver"), taker()], giver=[MOVING], taker=[])
    family.home.patch("Estate", "taker", {"spec": {"scope": {"namespaces": [family.home.namespace, "by-hand"]}}})
    family.commit([family.child("giver"), taker(site.namespace)], giver=[], taker=[site.placed(MOVING)])
    parent.reconcile().until("Conflicted", "True")
    family.estate("giver").reconcile().holds(Unconfirmed=["moving"])


def test_a_contested_field_that_decides_nothing_holds_nothing(site):
    parent = site.estate("parent", [child("shop", {"inline": ""}), DROPPED], wait=True).ready()
    site.patch("Estate", "shop", {"spec": {"interval": "5m", "policy": {"orphans": "Report"}}})
    parent.until("Conflicted", "True")
    parent.declare([child("shop", {"inline": ""})]).until("Pruned", "True")
    assert site.get("ConfigMap", "dropped") is None


@pytest.mark.parametrize("source_is_down", [True, False])
def test_to_approve_a_contested_child_is_not_to_do_without_the_source(site, git, source_is_down):
    ours = Folder(git, "parent", shop := child("shop", {"inline": ""}), DROPPED)
    parent = ours.estate(site, wait=True).ready()
    site.patch("Estate", "shop", {"spec": {"source": {"inline": "# by hand"}}})
    parent.until("Conflicted", "True")
    ours.commit(shop)
    assert "ChildContested" in parent.reconcile().holds(Unconfirmed=["dropped"])["dropped"]
    digest, ours.repository.down = parent.status["plan"]["digest"], source_is_down
    parent.reconcile().annotate("estate.dev/approve", digest)
    if source_is_down:
        parent.reconcile().holds(Unconfirmed=["dropped"])
    eventually(lambda: bool(site.get("ConfigMap", "dropped")) == source_is_down)


def test_the_last_sharer_waits_for_the_child_of_a_parent_that_has_withdrawn(site):
    parent, other = (site.estate(name, [config_map(name), MOVING], validation="None").ready() for name in "ab")
    parent.declare([config_map("a"), child("shop", {"inline": text_of([MOVING])}, interval="soon")])
    eventually(lambda: site.members_of("ConfigMap", "moving") == {"b": "owner"})
    other.declare([config_map("b")]).holds(Unconfirmed=["moving"])


def test_a_contested_child_that_could_not_take_the_orphan_delays_nothing(site, family):
    wide = child("tenant", {"inline": ""}, scope={"namespaces": ["*"]}, policy={"shared": "Refuse"})
    parent = family.start([family.child("shop"), wide], shop=[DROPPED])
    family.home.patch("Estate", "tenant", {"spec": {"source": {"inline": "# by hand"}}})
    assert parent.until("Conflicted", "True")["rendered"]["contestedChildren"] == [f"{family.home.namespace}/tenant"]
    family.commit([family.child("shop"), wide], shop=[])
    family.estate("shop").reconcile().settled()
    assert site.get("ConfigMap", "dropped") is None


@pytest.mark.parametrize("edit", [{"metadata": {"labels": {"team": "b"}}}, {"data": {"key": "other"}}], ids=min)
def test_of_a_childs_variables_only_contested_values_count(site, family, edit):
    reads = {"substituteFrom": [{"configMap": "variables"}]}
    declared = [config_map("variables", labels={"team": "a"}), family.child("shop", **reads)]
    parent = family.start(declared, shop=[DROPPED])
    family.home.patch("ConfigMap", "variables", edit)
    parent.until("Conflicted", "True")
    family.commit(declared, shop=[])
    family.estate("shop").reconcile().until("Pruned", "Unconfirmed" if "data" in edit else "True")
    assert bool(site.get("ConfigMap", "dropped")) == ("data" in edit)


def test_a_child_that_is_deleted_does_not_wait_for_its_own_change(site, family):
    parent = family.start([family.child("shop")], shop=[DROPPED]).declare(**WAITS)
    family.commit([family.child("shop", "new")], shop=[DROPPED], new=[])
    parent.reconcile()
    family.estate("shop").delete(wait=False)
    assert "dropped" in eventually(lambda: family.estate("shop").events("Deleted"))[0]


@pytest.mark.parametrize("way", ["is released", "becomes a hook"])
def test_other_ways_to_leave_wait_for_the_parent_too(site, family, way):
    task, giver = pod("task"), family.child("giver", policy={"orphans": "Release"})
    family.start([giver], giver=[]).declare(**WAITS)
    family.commit([giver], giver=[task])
    family.estate("giver").reconcile()
    hook = [config_map("new"), pod("task", ours="PreApply")] * (way == "becomes a hook")
    family.commit([giver, family.child("taker")], giver=hook, taker=[task])
    estate = family.estate("giver").reconcile()
    assert "ChildNotApplied" in (
        estate.refused("AlreadyExists") if hook else estate.holds(Unconfirmed=["task"])["task"]
    )
    assert site.members_of("Pod", "task") == {"giver": "owner"}


def test_the_parent_of_an_estate_that_could_not_take_the_orphan_delays_nothing(site, new_site):
    stranger = new_site()
    spec = {"scope": {"namespaces": [site.namespace]}}
    parent = stranger.estate("parent", [child("nosy", {"inline": ""}, **spec)]).ready()
    Estate(stranger, "nosy").ready()
    parent.declare([child("nosy", {"inline": "# new"}, **spec)], **WAITS).refused("DependencyNotReady")
    assert parent.status["rendered"]["unappliedScopes"] == [site.namespace]
    site.estate("shop", [MOVING, DROPPED]).ready().declare([MOVING]).settled()
    assert site.get("ConfigMap", "dropped") is None
