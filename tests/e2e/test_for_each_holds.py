"""What stays while forEach cannot do what it is asked to."""

import pytest

from tests.harness.manifests import binding, config_map, contribution, deployment, manifest
from tests.harness.rollback import ask
from tests.harness.site import text_of
from tests.harness.waiting import eventually

KEEP, NAME = config_map("keep"), "${target.metadata.name}"
MADE = config_map(f"{NAME}-made")
OF_TIER = config_map(f"{NAME}-made", {"key": "${target.metadata.labels.tier}"})


def entry(**verb):
    return {"duck": "podspecables.duck.estate.dev", "selector": {"matchLabels": {"team": "a"}}, **verb}


def service(port):
    return entry(create=manifest("v1", "Service", NAME, spec={"ports": [{"port": port}]}))


def delay(seconds):
    return entry(contribute={"spec": {"minReadySeconds": seconds}})


@pytest.fixture(autouse=True)
def target(site):
    site.apply(deployment("web", labels={"team": "a", "tier": "value"}))


@pytest.mark.parametrize(("refused", "sound"), [(service(-1), service(80)), (delay(-1), delay(1))])
def test_earlier_output_stays_while_the_server_refuses_what_its_target_gets_now(site, refused, sound):
    estate = site.estate(objects=[KEEP], forEach=[entry(create=MADE)])
    eventually(lambda: site.get("ConfigMap", "web-made"))
    messages = estate.declare(forEach=[refused]).holds(TargetUnknown=["web-made"])
    assert "may be in use until the output to" in messages["web-made"]
    estate.declare(forEach=[sound]).settled()
    assert site.names("ConfigMap") == {"keep"}


def test_an_entry_whose_output_the_source_still_contributes_to_holds_the_givers_delete(site):
    giver = site.estate("giver", [KEEP, config_map("web-made")]).ready()
    uid, own = site.uid("ConfigMap", "web-made"), config_map("other")
    taker = site.estate("taker", [own, contribution("v1", "ConfigMap", "web-made", data={"extra": "1"})]).ready()
    taker.declare(forEach=[entry(create=MADE)]).refused("InvalidManifest")
    giver.declare([KEEP]).holds(Unconfirmed=["web-made"])
    taker.declare([own]).settled(), giver.settled()
    assert site.uid("ConfigMap", "web-made") == uid


def test_a_failing_entry_that_a_rollback_has_restored_holds_the_delete_of_another_estate(site):
    first = site.estate("first", [KEEP], forEach=[entry(create=OF_TIER)]).settled()
    uid = eventually(lambda: site.uid("ConfigMap", "web-made"))
    second = site.estate("second", [config_map("other"), config_map("web-made")]).settled()
    first.declare(forEach=[]).settled()
    site.patch("Deployment", "web", {"metadata": {"labels": {"tier": None}}})
    ask(first, 1)
    eventually(lambda: first.status.get("failed"))
    second.declare([config_map("other")]).holds(Unconfirmed=["web-made"])
    assert site.uid("ConfigMap", "web-made") == uid
    first.declare([config_map("fix")])
    second.settled()
    assert site.get("ConfigMap", "web-made") is None


def test_a_target_that_has_gone_holds_nothing_though_its_estate_awaits_approval(site):
    site.patch("Deployment", "web", {"metadata": {"labels": {"tier": None}}})
    giver = site.estate("giver", [KEEP, config_map("api-made")]).ready()
    taker = site.estate("taker", [config_map("other")], forEach=[entry(create=OF_TIER)])
    taker.refused("InvalidManifest")
    taker.declare([config_map("other", {"key": "new"})], approval="Manual").refused("AwaitingApproval")
    giver.declare([KEEP]).holds(Unconfirmed=["api-made"])
    site.delete("Deployment", "web")
    giver.settled()
    assert site.get("ConfigMap", "api-made") is None


def test_output_is_held_for_a_target_that_fails_while_a_commit_waits_for_a_dependency(site, git):
    repository, files = git.repository(), {"first/a.yaml": text_of([config_map("first")]), "a/a.yaml": text_of([KEEP])}
    repository.commit(files)
    first = site.estate("first", source={"git": {"url": repository.url}, "path": "first"}).ready()
    spec = {"dependsOn": [{"name": "first"}], "forEach": [entry(create=OF_TIER)], "prune": {"grace": "1h"}}
    estate = site.estate(source={"git": {"url": repository.url}, "path": "a"}, **spec).ready()
    site.patch("Deployment", "web", {"metadata": {"labels": {"team": None, "tier": None}}})
    estate.holds(Grace=["web-made"])
    first.declare(suspend=True).refused("Suspended")
    repository.commit(files | {"README.md": "Nothing that is applied."})
    estate.reconcile().refused("DependencyNotReady")
    site.patch("Deployment", "web", {"metadata": {"labels": {"team": "a"}}})
    assert "metadata.labels.tier" in estate.holds(TargetUnknown=["web-made"])["web-made"]


@pytest.mark.parametrize("stop", ["is suspended", "has no account"])
def test_an_estate_that_stands_still_holds_what_its_rollback_could_make_of_a_new_target(site, stop):
    site.apply(manifest("v1", "ServiceAccount", "taker"))
    site.apply(binding("taker", "admin", site.namespace, "taker"))
    giver = site.estate("giver", [KEEP, config_map("api-made"), config_map("dropped")]).settled()
    uid = site.uid("ConfigMap", "api-made")
    taker = site.estate("taker", [config_map("other")], forEach=[entry(create=MADE)], serviceAccountName="taker")
    taker.settled()
    ask(taker.declare(forEach=[]).settled(), 1).refused("RolledBack")
    if stop == "is suspended":
        taker.declare(suspend=True).refused("Suspended")
    else:
        site.delete("ServiceAccount", "taker")
        eventually(lambda: taker.condition("Ready")["reason"] != "RolledBack")
    site.apply(deployment("api", labels={"team": "a"}))
    giver.declare([KEEP]).holds(Unconfirmed=["api-made"])
    eventually(lambda: site.get("ConfigMap", "dropped") is None)
    site.apply(manifest("v1", "ServiceAccount", "taker"))
    taker.declare(suspend=False), giver.settled()
    assert site.uid("ConfigMap", "api-made") == uid
