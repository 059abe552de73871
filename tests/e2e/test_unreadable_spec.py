"""An Estate that the installed CRD allows and this release cannot read."""

from contextlib import suppress

import pytest

from tests.harness.kube import KubeError
from tests.harness.manifests import config_map
from tests.harness.waiting import eventually

KEEP = config_map("keep")


@pytest.fixture
def newer_crd(kube):
    """The Estate CRD of a later release, which allows one more `deletionPolicy`."""
    name = "estates.estate.dev"
    original, changed = (kube.get("CustomResourceDefinition", name)["spec"]["versions"] for _ in range(2))
    changed[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["deletionPolicy"]["enum"].append(
        "Later"
    )
    kube.patch("CustomResourceDefinition", name, "", {"spec": {"versions": changed}})
    yield
    kube.patch("CustomResourceDefinition", name, "", {"spec": {"versions": original}})


def make_unreadable(estate):
    def accepted():
        with suppress(KubeError):
            return estate.declare(deletionPolicy="Later")

    eventually(accepted).refused("InvalidSpec")


@pytest.mark.parametrize("where", ["same-namespace", "other-namespace"])
def test_a_claimed_object_stays_when_the_spec_of_its_taker_becomes_unreadable(site, new_site, newer_crd, where):
    other = site if where == "same-namespace" else new_site()
    other.grant_everything()
    moving = config_map("moving", namespace=site.namespace)
    giver = site.estate("giver", [KEEP, moving]).ready()
    uid = site.uid("ConfigMap", "moving")
    taker = other.estate("taker", [moving], scope={"namespaces": [site.namespace]}, suspend=True)
    taker.refused("Suspended")
    giver.declare([KEEP]).holds(Claimed=["moving"])
    make_unreadable(taker)
    giver.reconcile()
    assert "InvalidSpec" in giver.holds(Unconfirmed=["moving"])["moving"]
    assert site.uid("ConfigMap", "moving") == uid
    taker.declare([], deletionPolicy="Delete")
    eventually(lambda: site.is_going("ConfigMap", "moving"))


def test_a_deleted_estate_with_an_unreadable_spec_names_what_it_leaves_behind(site, newer_crd):
    estate = site.estate("shop", [KEEP]).ready()
    make_unreadable(estate)
    estate.delete()
    assert site.members_of("ConfigMap", "keep") == {"shop": "owner"}
    eventually(lambda: estate.events("LeftBehind"))


def test_the_source_of_an_estate_whose_spec_cannot_be_read_is_no_stray(site, newer_crd):
    site.apply(config_map("files", {"all.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: one}}"}))
    site.create(config_map("junk"))
    reader = site.estate("reader", source={"configMap": {"name": "files"}}).ready()
    sweeper = site.estate("sweeper", [config_map("keep")], scope={"kinds": ["ConfigMap"]}, policy={"strays": "Delete"})
    assert sweeper.held("AwaitingApproval") == {"junk"}
    make_unreadable(reader)
    assert not sweeper.reconcile().planned()
