"""What a rollback may delete, and what it keeps others from deleting."""

import pytest

from tests.harness.folders import Folder
from tests.harness.hooks import annotated
from tests.harness.manifests import claim, config_map, crd, job
from tests.harness.rollback import ALWAYS_DENY, RECREATE, ask, live_value, stored, value
from tests.harness.waiting import eventually

pytestmark = pytest.mark.usefixtures("kubelet")


def test_a_rollback_does_not_delete_what_the_bad_revision_only_adopted(site):
    uid = site.create(config_map("legacy"))["metadata"]["uid"]
    estate = site.estate("shop", [value(1)], policy={"existing": "Adopt"}).ready()
    ask(estate.declare([value(2), config_map("legacy"), config_map("added")]).ready(), 1)
    eventually(lambda: site.get("ConfigMap", "added") is None)
    assert "existed before" in estate.reconcile().holds(AwaitingApproval=["legacy"])["legacy"]
    assert site.uid("ConfigMap", "legacy") == uid


@pytest.mark.parametrize("fixed", [True, False])
def test_a_rollback_asks_for_a_fix_before_it_deletes(site, git, fixed):
    folder = Folder(git, "shop", value(1))
    estate = folder.estate(site).ready()
    folder.commit(value(2), config_map("added"))
    uid = estate.reconcile().ready() and site.uid("ConfigMap", "added")
    if fixed:
        folder.commit(value(3), config_map("added"))
    ask(estate, 1).until("Ready", "True" if fixed else "RolledBack")
    estate.until("Pruned", "True")
    assert (live_value(site), site.uid("ConfigMap", "added")) == ((3, uid) if fixed else (1, None))


def test_a_crd_keeps_its_newer_schema(site):
    site.grant_everything()
    old, new = crd(site.group), crd(site.group, versions=("v1", "v2"))
    estate = site.estate("shop", [old, value(1)], scope={"clusterResources": True}).ready()
    ask(estate.declare([new, value(2)]).ready(), 1).reconcile().refused("RolledBack")
    versions = site.kube.get("CustomResourceDefinition", old["metadata"]["name"])["spec"]["versions"]
    assert (live_value(site), len(versions)) == (1, 2)
    estate.declare([old, value(1)], windows=[ALWAYS_DENY]).refused("Frozen")  # a revert does take it back
    [change] = estate.declare(windows=[]).ready().status["history"][0]["changes"]
    assert change["object"]["kind"] == "CustomResourceDefinition"


def test_a_rollback_joins_a_crd_that_it_shared_and_leaves_its_schema(site):
    site.grant_everything()
    kind, old, new = "CustomResourceDefinition", crd(site.group), crd(site.group, versions=("v1", "v2"))
    new["spec"]["names"]["shortNames"] = ["wd"]
    name, spec = old["metadata"]["name"], {"scope": {"clusterResources": True}, "prune": {"unprotect": [kind]}}
    site.remove_later(kind, name)
    shop = site.estate("shop", [old, value(1)], **spec).ready()
    other = site.estate("other", [old, config_map("other")], **spec).ready()
    shop.declare([value(2)]).settled()
    other.declare([new, config_map("other")]).ready()
    before = site.get(kind, name)
    ask(shop, 1).refused("RolledBack")
    other.declare([config_map("other")]).settled()
    shop.reconcile()
    after = site.get(kind, name)
    assert site.members_of(kind, name) == {"shop": "owner"}
    assert (after["metadata"]["uid"], after["spec"]) == (before["metadata"]["uid"], before["spec"])
    shop.declare([old, value(3)]).ready()
    assert len(site.get(kind, name)["spec"]["versions"]) == 1


def suspended_in_a_rollback(site, *, fix_waits=False):
    """Its source does not declare `moving`, but the revision that it returned to does. Another Estate has that now."""
    shop = site.estate("shop", [config_map("moving"), value(1)]).ready().declare([value(2)]).settled()
    ask(shop, 1).refused("RolledBack")
    if fix_waits:
        shop.declare([value(3)], windows=[ALWAYS_DENY]).refused("Frozen")
    shop.declare(suspend=True).refused("Suspended")
    site.delete("ConfigMap", "moving")
    return shop, site.estate("other", [config_map("moving"), config_map("dropped"), config_map("other")]).ready()


@pytest.mark.parametrize("fix_waits", [False, True])
@pytest.mark.parametrize("restart", [False, True])
def test_a_suspended_estate_still_claims_what_its_rollback_declares(site, operator, restart, fix_waits):
    shop, other = suspended_in_a_rollback(site, fix_waits=fix_waits)
    uid = site.uid("ConfigMap", "moving")
    if restart:
        with operator.down():
            pass
    other.declare([config_map("other")])
    eventually(lambda: site.get("ConfigMap", "dropped") is None)
    other.holds(Claimed=["moving"])
    shop.declare(suspend=False)
    other.settled()
    assert (site.uid("ConfigMap", "moving"), site.members_of("ConfigMap", "moving")) == (uid, {"shop": "owner"})


def test_an_unread_snapshot_holds_deletes_until_it_can_be_read(site, kube, operator):
    _, other = suspended_in_a_rollback(site)
    place = "RoleBinding", "estate-operator-snapshots", "estate-system"
    binding = kube.get(*place)
    try:
        with operator.down():
            kube.delete(*place)
        other.declare([config_map("other")]).holds(Unconfirmed=["dropped", "moving"])
        eventually(lambda: "Let the operator read snapshots" in other.status["held"][0]["message"])
    finally:
        kube.create(binding | {"metadata": {"name": place[1], "namespace": place[2]}})
    other.holds(Claimed=["moving"])
    assert site.get("ConfigMap", "dropped") is None


def test_a_rollback_whose_snapshot_is_lost_claims_nothing_once_it_is_resumed(site, kube):
    shop, other = suspended_in_a_rollback(site)
    other.declare([config_map("other")]).holds(Claimed=["moving"])
    kube.delete("Secret", stored(shop, 1)["metadata"]["name"], "estate-system")
    shop.declare(suspend=False)
    other.settled()
    assert site.get("ConfigMap", "moving") is None


@pytest.mark.parametrize(
    ("approval", "adopted", "stays"), [("Manual", False, True), ("Automatic", True, True), ("Automatic", False, False)]
)
def test_a_rollbacks_hook_replaces_no_member_whose_delete_needs_approval(site, approval, adopted, stays):
    hook = annotated(job("task"), argo="PreSync", argo_policy="HookSucceeded")
    estate = site.estate("shop", [value(1), hook], policy={"existing": "Adopt"}).ready()
    eventually(lambda: site.get("Job", "task") is None)
    if adopted:
        site.create(job("task"))
    estate.declare([value(2), job("task")]).ready().declare(approval=approval).ready()
    uid = site.uid("Job", "task")
    ask(estate, 1)
    if stays:
        eventually(lambda: "may not delete it without approval" in str(estate.status))
        assert site.uid("Job", "task") == uid
        site.delete("Job", "task")
    eventually(lambda: live_value(site) == 1)
    assert site.uid("Job", "task") != uid


def immutable(number):
    return value(number) | {"immutable": True, "metadata": {"name": "settings", "annotations": RECREATE}}


@pytest.mark.parametrize("joined", [True, False])
def test_a_rollback_does_not_recreate_what_the_bad_revision_only_joined(site, joined):
    estate = site.estate("shop", [config_map("rest"), immutable(1)]).ready().declare([config_map("rest")]).settled()
    other = site.estate("other", [config_map("other"), *[immutable(2)] * joined]).ready()
    estate.declare([config_map("rest"), immutable(2)]).ready()
    other.declare([config_map("other")]).settled()
    ask(estate, 1).refused("RolledBack")
    assert live_value(site) == (2 if joined else 1)
    assert ("Recreate" in estate.status["history"][0]["totals"]) != joined
    assert ("existed before" in str(estate.status.get("failed"))) == joined
    estate.declare([config_map("rest", {"a": "1"}), immutable(2)]).ready()
    ask(estate, 4).refused("RolledBack")  # to the first rollback
    assert live_value(site) == (2 if joined else 1)


def test_a_rollback_advises_no_delete_that_would_take_a_claim_along(site):
    estate = (
        site.estate("shop", [immutable(1)]).ready().declare([immutable(2)]).ready().declare(approval="Manual").ready()
    )
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "settings", "uid": site.uid("ConfigMap", "settings")}
    site.create(claim("data") | {"metadata": {"name": "data", "ownerReferences": [owner]}})
    ask(estate, 1).refused("RolledBack")
    assert "that would delete PersistentVolumeClaim" in estate.status["failed"][0]["message"]


@pytest.mark.parametrize("approval", ["Manual", "Automatic"])
def test_a_rollback_recreates_nothing_where_deletes_need_approval(site, approval):
    estate = (
        site.estate("shop", [immutable(1)]).ready().declare([immutable(2)]).ready().declare(approval=approval).ready()
    )
    ask(estate, 1).refused("RolledBack")
    assert live_value(site) == (2 if approval == "Manual" else 1)
    if approval == "Manual":
        assert "delete it by hand" in estate.status["failed"][0]["message"]
        site.delete("ConfigMap", "settings")
        eventually(lambda: site.get("ConfigMap", "settings") and live_value(site) == 1)


def test_a_rollback_that_a_waiting_fix_has_ended_deletes_nothing_after_a_restart(site, git, operator):
    folder = Folder(git, "shop", value(1))
    estate = folder.estate(site, prune={"grace": "1h"}).ready()
    folder.commit(value(2), config_map("added"))
    ask(estate.reconcile().ready().declare(windows=[ALWAYS_DENY]), 1).holds(Grace=["added"])
    folder.commit(value(3), config_map("added"))
    estate.reconcile().refused("Frozen")
    with operator.down():
        folder.repository.down = True
        estate.declare(prune={"grace": "0s"})
    estate.reconcile().refused("SourceUnavailable")
    estate.holds(ApplyIncomplete=["added"])


def test_a_rollback_does_not_delete_what_was_adopted_long_after_its_revision_began(site):
    estate = site.estate("shop", [value(1)], policy={"existing": "Adopt"}).ready().declare([value(2)]).ready()
    owner = site.create(config_map("owner"))["metadata"]
    legacy = config_map("legacy")
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["uid"], "controller": True}
    site.create(legacy | {"metadata": {"name": "legacy", "ownerReferences": [reference]}})
    estate.declare([value(3), legacy]).refused("Owned")
    site.patch("ConfigMap", "legacy", {"metadata": {"ownerReferences": None}})
    assert estate.ready().status["history"][0]["totals"]["Adopt"] == 1
    ask(estate, 1).reconcile().holds(AwaitingApproval=["legacy"])


def test_a_revert_that_would_drop_what_a_rollback_spared_waits_for_its_window(site):
    site.create(config_map("legacy"))
    estate = site.estate("shop", [value(1)], policy={"existing": "Adopt"}).ready()
    estate.declare([value(2), config_map("legacy")]).ready().declare(windows=[ALWAYS_DENY])
    ask(estate, 1).holds(AwaitingApproval=["legacy"])
    estate.declare([value(1)]).refused("Frozen")
    estate.reconcile().holds(ApplyIncomplete=["legacy"])
    estate.declare(windows=[]).settled()
    assert site.get("ConfigMap", "legacy") is None


def test_the_revision_after_a_rollback_does_not_drop_an_old_orphan_again(site):
    estate = site.estate("shop", [value(1), claim("data")]).ready()
    estate.declare([value(1)]).holds(Protected=["data"])
    site.outlast_timeouts()  # stamps have whole seconds
    ask(estate.declare([value(2)]).ready(), 2).refused("RolledBack")

    changes = estate.declare([value(3)]).ready().status["history"][0]["changes"]

    assert [(each["action"], each["object"]["name"]) for each in changes] == [("Update", "settings")]
