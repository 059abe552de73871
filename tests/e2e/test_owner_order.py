"""A controller stays while a custom resource may need it, also where either of them goes with an owner."""

import pytest

from tests.harness.manifests import config_map, crd, deployment, manifest
from tests.harness.waiting import eventually

KEEP, OWNER, CONTROLLER = config_map("keep"), config_map("owner"), deployment("controller", replicas=0)


class Widgets:
    def __init__(self, site):
        self.site, self.kind = site, f"Widget.{site.group}"
        site.grant_everything()
        site.kube.apply(crd(site.group))

    def __call__(self, name):
        return manifest(f"{self.site.group}/v1", "Widget", name)

    def own(self, owner, owned):
        """Both are manifests."""
        name = owner["metadata"]["name"]
        uid = self.site.uid(self._kind(owner), name)
        reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid}
        patch = {"metadata": {"ownerReferences": [reference]}}
        self.site.patch(self._kind(owned), owned["metadata"]["name"], patch, manager="some-controller")

    def collect(self, owner, name):
        """The garbage collector looks for new kinds only every 30 seconds, so this does its work."""
        eventually(lambda: self.site.get(self._kind(owner), owner["metadata"]["name"]) is None)
        self.site.delete(self.kind, name)

    def _kind(self, body):
        return self.kind if body["kind"] == "Widget" else body["kind"]


@pytest.fixture
def widget(site):
    return Widgets(site)


@pytest.mark.parametrize("controller_owns_one", [False, True])
def test_a_controller_waits_while_the_owner_of_a_custom_resource_lacks_an_answer(site, widget, controller_owns_one):
    data, settings = widget("data"), widget("settings")
    estate = site.estate("shop", [KEEP, OWNER, CONTROLLER, data, *[settings] * controller_owns_one]).ready()
    widget.own(OWNER, data)
    if controller_owns_one:
        widget.own(CONTROLLER, settings)
    broken = site.estate("broken", "a: [", scope={"kinds": ["ConfigMap"]})
    broken.until("Ready", "False")
    estate.reconcile().declare([KEEP]).holds(Unconfirmed=["owner"], Ordered=["controller"])
    estate.reconcile()
    assert not site.is_going("Deployment", "controller")

    broken.declare([config_map("other")])
    widget.collect(OWNER, "data")
    eventually(lambda: site.get("Deployment", "controller") is None)


def test_one_approval_of_an_owner_and_a_controller_keeps_their_order(site, widget):
    data = widget("data")
    estate = site.estate("shop", [KEEP, OWNER, CONTROLLER, data], prune={"protect": ["ConfigMap"]}).ready()
    site.patch(widget.kind, "data", {"metadata": {"finalizers": ["example.com/cleanup"]}})
    widget.own(OWNER, data)
    estate.reconcile().declare([KEEP]).holds(Protected=["owner"], Ordered=["controller"])
    estate.approve()
    eventually(lambda: site.get("ConfigMap", "owner") is None)
    site.delete(widget.kind, "data")
    estate.reconcile().holds(FinalizerBlocked=["data"], Ordered=["controller"])

    site.patch(widget.kind, "data", {"metadata": {"finalizers": None}})
    eventually(lambda: site.get("Deployment", "controller") is None)


def test_the_owner_of_a_controller_waits_for_a_custom_resource_whose_owner_is_held(site, widget):
    install, data = widget("install"), widget("data")
    estate = site.estate("shop", [KEEP, OWNER, CONTROLLER, install, data], prune={"protect": ["ConfigMap"]}).ready()
    widget.own(install, CONTROLLER)
    widget.own(OWNER, data)
    estate.reconcile().declare([KEEP]).holds(Protected=["owner"], Ordered=["install"])

    estate.declare([KEEP], prune={"protect": []})
    widget.collect(OWNER, "data")
    eventually(lambda: site.get(widget.kind, "install") is None)


@pytest.mark.parametrize("needed", [True, False])
def test_a_claim_on_one_dependent_does_not_make_a_deleted_estate_delete_a_needed_controller(site, widget, needed):
    moving, data = config_map("moving"), widget("data")
    estate = site.estate("shop", [OWNER, CONTROLLER, moving, *[data] * needed], prune={"protect": ["Widget"]}).ready()
    widget.own(OWNER, CONTROLLER)
    widget.own(OWNER, moving)
    taker = site.estate("taker", [moving], suspend=True)
    taker.refused("Suspended")
    estate.reconcile().delete(wait=False)
    estate.holds(Claimed=["moving"])
    taker.declare([KEEP])
    eventually(lambda: estate.get() is None)
    assert (site.get("ConfigMap", "owner") is not None) == needed


def test_owners_of_each_others_kinds_leave_once_the_answer_comes(site, widget):
    database, route, login = widget("db"), widget("route"), config_map("login")
    estate = site.estate("shop", [KEEP, CONTROLLER, database, route, login]).ready()
    widget.own(database, login)
    widget.own(CONTROLLER, route)
    broken = site.estate("broken", "a: [", scope={"kinds": ["Deployment.apps"]})
    broken.until("Ready", "False")
    estate.reconcile().declare([KEEP]).holds(Unconfirmed=["controller"], Ordered=["db"])

    broken.declare([deployment("other", replicas=0)])
    widget.collect(CONTROLLER, "route")
    eventually(lambda: site.get(widget.kind, "db") is None)
