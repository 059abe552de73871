"""A parent's head may add or change an Estate that would take an orphan. Until it is applied, the orphan is held."""

import pytest

from tests.harness.families import Family, child
from tests.harness.manifests import config_map
from tests.harness.site import Estate
from tests.harness.waiting import eventually

MOVING, DROPPED = config_map("moving"), config_map("dropped")
WAITS = {"dependsOn": [{"name": "absent"}]}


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


@pytest.mark.parametrize("waiting", [config_map("other"), child("elsewhere", {"inline": ""})], ids=lambda b: b["kind"])
def test_a_waiting_parent_holds_nothing_that_its_changes_cannot_reach(site, family, waiting):
    family.start([family.child("shop")], shop=[DROPPED]).declare(**WAITS)
    family.commit([family.child("shop"), waiting], shop=[])
    family.estate("shop").reconcile().settled()
    assert site.get("ConfigMap", "dropped") is None


def test_a_parent_with_another_source_is_not_asked_but_what_it_is_known_to_change_counts(site, family):
    family.commit([], shop=[MOVING, DROPPED])
    parent = family.home.estate("parent", [family.child("shop")], wait=True).ready()
    parent.declare("a: [").refused("InvalidManifest")
    family.commit([], shop=[MOVING])
    family.estate("shop").reconcile().settled()
    assert site.get("ConfigMap", "dropped") is None

    parent.declare([family.child("shop"), family.child("taker")], **WAITS).refused("DependencyNotReady")
    family.commit([], shop=[], taker=[MOVING])
    family.estate("shop").reconcile().holds(Unconfirmed=["moving"])


def test_the_parent_of_an_estate_that_could_not_take_the_orphan_delays_nothing(site, new_site):
    stranger = new_site()
    spec = {"scope": {"namespaces": [site.namespace]}}
    parent = stranger.estate("parent", [child("nosy", {"inline": ""}, **spec)]).ready()
    Estate(stranger, "nosy").ready()
    parent.declare([child("nosy", {"inline": "# new"}, **spec)], **WAITS).refused("DependencyNotReady")
    assert parent.status["rendered"]["unappliedScopes"] == [site.namespace]
    site.estate("shop", [MOVING, DROPPED]).ready().declare([MOVING]).settled()
    assert site.get("ConfigMap", "dropped") is None
