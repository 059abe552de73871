"""What stays while forEach cannot do what it is asked to."""

import pytest

from tests.harness.manifests import config_map, contribution, deployment, manifest
from tests.harness.rollback import ask
from tests.harness.waiting import eventually

KEEP, NAME = config_map("keep"), "${target.metadata.name}"
MADE = config_map(f"{NAME}-made")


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
    assert "web has output for the same target, and is not applied" in messages["web-made"]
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
    failing = entry(create=config_map(f"{NAME}-made", {"key": "${target.metadata.labels.tier}"}))
    first = site.estate("first", [KEEP], forEach=[failing]).settled()
    uid = eventually(lambda: site.uid("ConfigMap", "web-made"))
    second = site.estate("second", [config_map("other"), config_map("web-made")]).settled()
    first.declare(forEach=[]).settled()
    site.patch("Deployment", "web", {"metadata": {"labels": {"tier": None}}})
    ask(first, 1)
    eventually(lambda: first.status.get("failed"))
    second.declare([config_map("other")]).holds(Unconfirmed=["web-made"])
    assert site.uid("ConfigMap", "web-made") == uid
    site.delete("Deployment", "web")
    second.settled()
    assert site.get("ConfigMap", "web-made") is None
