"""Watches that expire, fall behind, or lose their kind."""

import time

import pytest

from tests.harness.drill import all_drills
from tests.harness.manifests import config_map, crd, manifest
from tests.harness.site import text_of
from tests.harness.waiting import eventually


def stall(proxy, plural):
    return eventually(lambda: proxy.stall_watches(lambda watch: watch.name == plural))


def test_what_happened_while_watches_expired_is_caught_up(proxy, site):
    drills = all_drills(site)
    site.estate("shop", [config_map("deleted")]).ready()
    doomed = site.estate("doomed", [config_map("doomed")]).ready()
    proxy.stall_watches()
    for drill in drills:
        drill.change()
    site.delete("ConfigMap", "deleted")
    doomed.delete(wait=False)
    later, began = site.estate("later", [config_map("later")]), time.monotonic()
    proxy.expire_watches()
    for drill in drills:
        drill.converges()
    later.ready()
    eventually(lambda: site.get("ConfigMap", "deleted") and not site.get("ConfigMap", "doomed") and not doomed.get())
    eventually(lambda: {"configmaps", "estates"} <= {watch.name for watch in proxy.requests(began) if watch.expired})


def test_an_error_in_the_watch_on_estates_does_not_end_the_process(operator, proxy, site):
    process, began = operator.child, time.monotonic()
    eventually(lambda: any(watch.name == "estates" for watch in proxy.watches()))
    proxy.expire_watches(503)
    eventually(lambda: any(watch.expired and watch.name == "estates" for watch in proxy.requests(began)))
    site.estate("shop", [config_map("one")]).ready()
    assert operator.running and operator.child is process


@pytest.mark.parametrize("code", [400, 410])
def test_a_refused_watch_on_estates_is_opened_again(operator, proxy, site, code):
    process = operator.child
    eventually(lambda: any(watch.name == "estates" for watch in proxy.watches()))
    fault = proxy.inject(code, lambda r: r.watches and r.name == "estates" and "labelSelector" not in r.query)
    proxy.expire_watches()
    eventually(lambda: fault.struck)
    site.estate("shop", [config_map("one")]).ready()
    assert operator.running and operator.child is process


def test_an_orphan_that_changed_unseen_is_not_deleted_on_old_knowledge(proxy, site):
    estate = site.estate("shop", [config_map(name) for name in ("stays", "replaced", "kept", "plain")]).ready()
    watches = stall(proxy, "configmaps")
    site.delete("ConfigMap", "replaced")
    theirs = site.create(config_map("replaced"))["metadata"]["uid"]
    site.patch("ConfigMap", "kept", {"metadata": {"annotations": {"estate.dev/prune": "disabled"}}})
    estate.declare([config_map("stays")]).settled()
    assert any(watch.swallowed for watch in watches)
    assert site.names("ConfigMap") == {"stays", "replaced", "kept"}
    assert site.uid("ConfigMap", "replaced") == theirs
    proxy.expire_watches()


def test_a_move_keeps_the_uid_though_the_watch_on_estates_has_stalled(proxy, site):
    def publish(*names):
        site.apply(config_map("source", {"all.yaml": text_of([config_map(name) for name in names])}))

    publish("stays", "moves", "goes")
    site.estate("giver", source={"configMap": {"name": "source"}}).ready()
    uid = site.uid("ConfigMap", "moves")
    watches = stall(proxy, "estates")
    try:
        taker = site.estate("taker", [config_map("moves")])
        publish("stays")
        eventually(lambda: not site.get("ConfigMap", "goes"))
        assert any(watch.swallowed for watch in watches)
    finally:
        proxy.expire_watches()
    taker.ready()
    eventually(lambda: site.members_of("ConfigMap", "moves") == {"taker": "owner"})
    assert site.uid("ConfigMap", "moves") == uid


def test_a_crd_removed_under_its_watch_is_reported_and_followed_again(proxy, site):
    def watched():
        return any(site.group in watch.path for watch in proxy.watches())

    def widgets():
        path = f"/apis/{site.group}/v1/namespaces/{site.namespace}/widgets"
        return {each["metadata"]["name"] for each in site.kube.request("GET", path)["items"]}

    site.grant_everything()
    definition = site.kube.apply(crd(site.group))["metadata"]["name"]
    site.remove_later("CustomResourceDefinition", definition)
    one, two = (manifest(f"{site.group}/v1", "Widget", name) for name in ("one", "two"))
    estate = site.estate("shop", [config_map("stays"), one, two]).ready()
    uid = site.uid("ConfigMap", "stays")
    eventually(watched)

    site.kube.delete("CustomResourceDefinition", definition)
    eventually(lambda: "does not serve" in estate.refused("ApplyFailed") and not watched())
    assert not estate.status.get("unswept")

    site.kube.apply(crd(site.group))
    estate.ready()
    assert widgets() == {"one", "two"}
    estate.declare([config_map("stays"), one]).settled()
    assert widgets() == {"one"}
    assert site.uid("ConfigMap", "stays") == uid
