"""An orphan leaves only when our source, and every Estate that could take it, has said that it does not declare it."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.harness.admission import in_effect, policy, webhook
from tests.harness.folders import Folder
from tests.harness.manifests import claim, config_map, contribution, crd, deployment, manifest
from tests.harness.site import text_of
from tests.harness.waiting import eventually
from tests.harness.web_server import WebServer, tar_gz

KEEP, MOVING = config_map("keep"), config_map("moving")
CLOSED = [{"name": "absent"}]  # as dependsOn: the Estate renders, and applies nothing


@contextmanager
def suspended(estate, folder, objects):
    estate.declare(suspend=True).refused("Suspended")
    folder.commit(*objects)
    yield
    estate.declare(suspend=False)


@contextmanager
def without_account(estate, folder, objects):
    estate.declare(serviceAccountName="absent").refused("ServiceAccountMissing")
    folder.commit(*objects)
    yield
    estate.declare(serviceAccountName="estate")


@contextmanager
def broken_file(estate, folder, objects):
    folder.commit(*objects, broken=True)
    yield
    folder.commit(*objects)
    estate.reconcile()


@contextmanager
def source_down(estate, folder, objects):
    folder.repository.down = True
    folder.commit(*objects)
    yield
    folder.repository.down = False


@contextmanager
def source_slow(estate, folder, objects):
    with folder.repository.stalled():
        folder.commit(*objects)
        yield


@pytest.fixture
def theirs(git):
    return Folder(git, "taker")


@pytest.fixture
def taker(site, theirs):
    return theirs.estate(site).ready()


@pytest.mark.parametrize("trouble", [suspended, without_account])
def test_an_estate_that_cannot_apply_still_claims_what_it_declares(site, theirs, taker, trouble):
    giver = site.estate("giver", [KEEP, MOVING, config_map("dropped")], timeout="1s").ready()
    uid = site.uid("ConfigMap", "moving")
    with trouble(taker, theirs, [MOVING]):
        assert f"{site.namespace}/taker" in giver.declare([KEEP]).holds(Claimed=["moving"])["moving"]
        eventually(lambda: site.get("ConfigMap", "dropped") is None)
        site.outlast_timeouts()
        giver.reconcile().holds(Claimed=["moving"])
        assert giver.planned() == set()
    taker.ready(), giver.settled()
    assert (site.uid("ConfigMap", "moving"), site.members_of("ConfigMap", "moving")) == (uid, {"taker": "owner"})


@pytest.mark.parametrize("trouble", [broken_file, source_down, source_slow])
def test_orphans_wait_past_the_timeout_for_an_estate_that_cannot_answer(site, theirs, taker, trouble):
    giver = site.estate("giver", [KEEP, MOVING, config_map("dropped")], timeout="1s").ready()
    uid = site.uid("ConfigMap", "moving")
    with trouble(taker, theirs, [MOVING]):
        assert f"{site.namespace}/taker" in giver.declare([KEEP]).holds(Unconfirmed=["moving", "dropped"])["moving"]
        site.outlast_timeouts()
        giver.reconcile().holds(Unconfirmed=["moving", "dropped"])
    taker.ready(), giver.settled()
    assert (site.uid("ConfigMap", "moving"), site.members_of("ConfigMap", "moving")) == (uid, {"taker": "owner"})
    assert site.get("ConfigMap", "dropped") is None


@pytest.mark.parametrize("trouble", [broken_file, source_down, source_slow])
def test_orphans_wait_past_the_timeout_for_our_own_source(site, git, trouble):
    ours = Folder(git, "shop", config_map("reverted"), config_map("dropped"))
    estate = ours.estate(site, prune={"grace": "1h"}, timeout="1s").ready()
    uid = site.uid("ConfigMap", "reverted")
    ours.commit()
    estate.reconcile().holds(Grace=["reverted", "dropped"])
    with trouble(estate, ours, [config_map("reverted")]):
        # A broken file is an answer too: a newer revision, which is refused.
        reasons = {"Unconfirmed", "ApplyIncomplete"} if trouble is broken_file else {"Unconfirmed"}
        estate.declare(prune={"grace": "0s"})
        eventually(lambda: estate.condition("Pruned")["reason"] in reasons)
        site.outlast_timeouts()
        assert site.names("ConfigMap") == {"keep-shop", "reverted", "dropped"}
    estate.settled()
    assert (site.uid("ConfigMap", "reverted"), site.get("ConfigMap", "dropped")) == (uid, None)


@pytest.mark.parametrize("reverted", [True, False])
def test_a_refused_delete_asks_the_source_again_before_it_is_retried(site, git, reverted):
    ours = Folder(git, "shop", MOVING)
    estate = ours.estate(site).ready()
    uid = site.uid("ConfigMap", "moving")
    with policy(site, "ConfigMap", "moving", "DELETE"):
        ours.commit()
        estate.reconcile().until("Pruned", "PruneFailed")
        if reverted:
            ours.commit(MOVING)
    estate.settled()
    assert site.uid("ConfigMap", "moving") == (uid if reverted else None)


def test_a_refused_delete_asks_the_other_estates_again_before_it_is_retried(site, theirs, taker):
    giver = site.estate("giver", [KEEP, MOVING]).ready()
    uid = site.uid("ConfigMap", "moving")
    with policy(site, "ConfigMap", "moving", "DELETE"):
        giver.declare([KEEP]).until("Pruned", "PruneFailed")
        theirs.commit(MOVING)
    giver.settled()
    assert site.uid("ConfigMap", "moving") == uid


@pytest.mark.parametrize("trouble", ["suspended", "source down"])
def test_a_deleted_estate_waits_for_its_successor(site, git, trouble):
    folder = Folder(git, "shop", MOVING, config_map("dropped"))
    first = folder.estate(site, "first", timeout="1h").ready()
    uids = {name: site.uid("ConfigMap", name) for name in ("keep-shop", "moving")}
    folder.commit(MOVING)
    folder.repository.down = trouble == "source down"
    second = folder.estate(site, "second", suspend=trouble == "suspended")
    second.refused("Suspended" if trouble == "suspended" else "SourceUnavailable")
    first.delete(wait=False)
    messages = first.holds(**{"Claimed" if trouble == "suspended" else "Unconfirmed": uids})
    assert f"{site.namespace}/second" in messages["moving"]
    folder.repository.down = False
    second.declare(suspend=False).ready()
    eventually(lambda: first.get() is None)
    assert {name: site.uid("ConfigMap", name) for name in site.names("ConfigMap")} == uids
    assert site.members_of("ConfigMap", "moving") == {"second": "owner"}


def test_at_its_timeout_a_deleted_estate_releases_what_is_unconfirmed_and_warns(site, theirs, taker):
    estate = site.estate("shop", [MOVING], timeout="3s").ready()
    with source_down(taker, theirs, []):
        estate.delete()
    assert site.names("ConfigMap") == {"keep-taker", "moving"}
    assert site.members_of("ConfigMap", "moving") == {}
    assert "moving" in eventually(lambda: estate.events("Unconfirmed"))[0]
    events = site.kube.list("Event.", site.namespace)
    assert {each["type"] for each in events if each["reason"] == "Unconfirmed"} == {"Warning"}

    taker.reconcile().ready()
    site.estate("other", [config_map("confirmed")]).ready().delete()
    assert site.get("ConfigMap", "confirmed") is None


def test_an_estate_that_releases_does_not_wait_for_its_timeout(site, theirs, taker):
    estate = site.estate("shop", [MOVING], timeout="1h", deletionPolicy="Release").ready()
    with source_down(taker, theirs, []):
        estate.delete()
    assert site.members_of("ConfigMap", "moving") == {}


def test_an_unconfirmed_delete_can_be_approved(site, theirs, taker):
    giver = site.estate("giver", [KEEP, MOVING]).ready()
    with source_down(taker, theirs, []):
        assert "approve" in giver.declare([KEEP]).holds(Unconfirmed=["moving"])["moving"].lower()
        assert giver.planned() == {"moving"}
        giver.approve()
        giver.settled()
        assert site.get("ConfigMap", "moving") is None


def approved_within_grace(site):
    estate = site.estate("giver", [KEEP, claim("data")], prune={"grace": "1h"}).ready()
    estate.declare([KEEP]).holds(Protected=["data"])
    estate.approve()
    estate.holds(Grace=["data"])
    return estate


def test_the_approval_of_a_protected_delete_does_not_waive_the_evidence(site, theirs, taker):
    giver = approved_within_grace(site)
    with source_down(taker, theirs, []):
        giver.declare(prune={"grace": "0s"}).holds(Unconfirmed=["data"])
        giver.reconcile().holds(Unconfirmed=["data"])
        giver.approve()
        giver.settled()
        assert site.get("PersistentVolumeClaim", "data") is None


def test_no_approval_waives_a_claim(site, theirs, taker):
    giver = approved_within_grace(site)
    uid = site.uid("PersistentVolumeClaim", "data")
    with suspended(taker, theirs, [claim("data")]):
        giver.declare(prune={"grace": "0s"}).holds(Claimed=["data"])
        assert giver.planned() == set()
    taker.ready(), giver.settled()
    assert site.uid("PersistentVolumeClaim", "data") == uid


@pytest.mark.parametrize("patch", [{"conflicts": {"force": ["kubectl*"]}}, {"interval": "5m"}], ids=lambda p: min(p))
def test_an_approved_delete_stays_approved_when_the_spec_is_patched(site, patch):
    estate = approved_within_grace(site)
    estate.declare(**patch).reconcile().holds(Grace=["data"])
    assert estate.planned() == set()
    estate.declare(prune={"grace": "0s"}).settled()
    assert site.get("PersistentVolumeClaim", "data") is None


def test_an_approval_lapses_when_the_object_is_declared_again(site):
    estate = approved_within_grace(site)
    estate.declare([KEEP, claim("data")]).settled()
    estate.declare([KEEP], prune={"grace": "0s"}).reconcile().holds(Protected=["data"])
    assert "deletionTimestamp" not in site.get("PersistentVolumeClaim", "data")["metadata"]


def test_a_pinned_commit_need_not_be_asked_again(site, git, theirs):
    ours = Folder(git, "giver", MOVING, config_map("later"))
    first, second, third = ours.head, ours.commit(config_map("later")), ours.commit()

    def pinned(folder, commit):
        return {"git": {"url": folder.repository.url, "ref": {"commit": commit}}}

    taker = theirs.estate(site, source=pinned(theirs, theirs.head)).ready()
    giver = ours.estate(site, source=pinned(ours, first), prune={"grace": "1h"}).ready()
    giver.declare(source=pinned(ours, second)).holds(Grace=["moving"])
    git.down = True
    giver.declare(prune={"grace": "0s"}).settled()
    assert site.get("ConfigMap", "moving") is None

    git.down = False
    taker.declare(source=theirs.source).ready()
    theirs.repository.down = True
    giver.declare(source=pinned(ours, third)).holds(Unconfirmed=["later"])


@pytest.mark.parametrize("version", ["1.2.0", "1.x"])
def test_an_exact_chart_version_need_not_be_asked_again_but_a_range_must(site, version):
    files = {"Chart.yaml": "{apiVersion: v2, name: web, version: 1.2.0}", "templates/a.yaml": json.dumps(KEEP)}
    with WebServer() as web:
        url = web.put("/web.tgz", tar_gz({f"web/{name}": text for name, text in files.items()}))
        web.put("/index.yaml", json.dumps({"entries": {"web": [{"version": "1.2.0", "urls": [url]}]}}))
        helm = {"repository": web.url, "chart": "web", "version": version}
        site.estate("chart", source={"helm": helm}, interval="1h").ready()
        giver = site.estate("giver", [config_map("stays"), MOVING]).ready()
        for path in list(web.routes):
            web.route(path, lambda handler: handler.reply(503))
        giver.declare([config_map("stays")])
        if version == "1.x":
            giver.holds(Unconfirmed=["moving"])
        else:
            giver.settled()
        assert bool(site.get("ConfigMap", "moving")) == (version == "1.x")


def test_thirty_estates_of_one_repository_share_their_asks(site, git):
    repository, names = git.repository(), [f"app-{number}" for number in range(30)]
    repository.commit({f"{name}/all.yaml": text_of([config_map(name)]) for name in names})
    source = {"git": {"url": repository.url}}
    for estate in [site.estate(name, source=source | {"path": name}, interval="1h") for name in names]:
        estate.ready()
    giver = site.estate("giver", [KEEP, MOVING]).ready()
    before = repository.asks
    giver.declare([KEEP]).settled()
    assert site.get("ConfigMap", "moving") is None
    assert 1 <= repository.asks - before <= 5


def test_a_suspended_estate_fetches_only_when_it_is_asked_and_then_writes_nothing(site, git):
    folder = Folder(git, "paused", config_map("edited"), config_map("drifted"), config_map("dropped"))
    paused = folder.estate(site, interval="1s", policy={"shared": "Refuse"}, scope={"kinds": ["ConfigMap"]}).ready()
    giver = site.estate("giver", [KEEP, config_map("first"), config_map("second")]).ready()
    paused.declare(suspend=True).refused("Suspended")
    site.delete("ConfigMap", "drifted")
    site.outlast_timeouts()  # a fetch that was under way has ended
    folder.commit(config_map("edited", {"key": "new"}), config_map("drifted"), config_map("added"))
    requests = len(git.requests)
    versions = {name: site.version("ConfigMap", name) for name in site.names("ConfigMap") - {"first", "second"}}

    giver.declare([KEEP, config_map("second")]).settled()  # an Estate that would not join is not asked
    paused.declare(policy={"shared": "Join"}).refused("Suspended")
    site.outlast_timeouts()
    assert len(git.requests) == requests

    fetches = folder.repository.fetches
    giver.declare([KEEP]).settled()
    assert folder.repository.fetches == fetches + 1
    paused.refused("Suspended")
    assert {name: site.version("ConfigMap", name) for name in site.names("ConfigMap")} == versions


@pytest.mark.parametrize("state", ["DependencyNotReady", "Suspended"])
def test_the_plan_command_shows_what_another_estate_claims(site, control_plane, tmp_path, state):
    site.estate("giver", [KEEP, MOVING, config_map("dropped")]).ready()
    taker = site.estate("taker", [config_map("keep-taker"), MOVING], dependsOn=CLOSED)
    taker.refused("DependencyNotReady")
    taker.declare(suspend=state == "Suspended").refused(state)
    (tmp_path / "all.yaml").write_text(text_of([KEEP]))
    command = [Path(sys.executable).with_name("estate"), "-n", site.namespace, "plan", "giver", "--path", tmp_path]
    environment = os.environ | {"KUBECONFIG": str(control_plane.kubeconfig)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    _, *parts = re.split(r"^- delete ConfigMap \S+/(\S+)", done.stdout.partition("2 to delete")[0], flags=re.M)
    blocks = {name: " ".join(text.split()) for name, text in zip(parts[::2], parts[1::2], strict=True)}
    assert blocks.keys() == {"moving", "dropped"}, done.stdout + done.stderr
    assert "held, Claimed:" in blocks["moving"]
    assert f"{site.namespace}/taker" in blocks["moving"]
    assert "held," not in blocks["dropped"]


def test_a_revert_made_while_a_slow_estate_holds_the_orphan_saves_it(site, git):
    ours, theirs = Folder(git, "giver", MOVING, config_map("dropped")), Folder(git, "slow")
    theirs.estate(site).ready()
    giver, uid = ours.estate(site).ready(), site.uid("ConfigMap", "moving")
    ours.commit()
    with theirs.repository.stalled():
        giver.reconcile().holds(Unconfirmed=["moving", "dropped"])
        ours.commit(MOVING)
    eventually(lambda: site.is_going("ConfigMap", "dropped"))
    assert site.uid("ConfigMap", "moving") == uid


def test_an_approval_does_not_delete_what_has_been_claimed_since(site, git):
    theirs = Folder(git, "taker")
    theirs.estate(site, interval="1s").ready().declare(suspend=True).refused("Suspended")
    giver = site.estate("giver", [KEEP, MOVING]).ready()
    with policy(site, "ConfigMap", "moving", "DELETE"):
        theirs.repository.down = True
        giver.declare([KEEP]).holds(Unconfirmed=["moving"])
        giver.approve()
        eventually(lambda: giver.events("PruneFailed"))
        theirs.commit(MOVING)
        theirs.repository.down = False
        giver.holds(Claimed=["moving"])
    theirs.repository.down = True
    eventually(lambda: site.get("Estate", "taker")["status"]["rendered"].get("failure"))
    giver.reconcile().holds(Claimed=["moving"])
    theirs.commit()
    theirs.repository.down = False
    eventually(lambda: site.is_going("ConfigMap", "moving"))


def test_a_suspended_estate_answers_again_after_its_input_changes(site, git):
    site.apply(config_map("files", {"all.yaml": text_of([config_map("one")])}))
    paused = site.estate("paused", source={"configMap": {"name": "files"}}, scope={"kinds": ["ConfigMap"]}).ready()
    paused.declare(suspend=True).refused("Suspended")
    theirs = Folder(git, "broken")
    theirs.estate(site, interval="1s", scope={"kinds": ["ConfigMap"]}).ready()
    giver = site.estate("giver", [KEEP, MOVING], scope={"kinds": ["ConfigMap"]}).ready()
    theirs.repository.down = True
    giver.declare([KEEP]).holds(Unconfirmed=["moving"])
    site.outlast_timeouts()
    site.apply(config_map("files", {"all.yaml": text_of([config_map("two")])}))
    giver.look()
    theirs.repository.down = False
    eventually(lambda: site.is_going("ConfigMap", "moving"))


def test_an_estate_that_declares_its_own_variables_answers_once_it_has_applied_them(site, git):
    def commit(name):
        theirs.commit(config_map("vars", {"NAME": name}), config_map("${NAME}"))

    theirs = Folder(git, "taker", config_map("vars", {"NAME": "other"}))
    taker = theirs.estate(site, substituteFrom=[{"configMap": "vars", "optional": True}]).ready()
    commit("other")
    taker.reconcile().declare(suspend=True).refused("Suspended")
    own, reads = config_map("own"), [{"configMap": "own", "optional": True}]
    giver = site.estate("giver", [KEEP, own, MOVING, config_map("dropped")], substituteFrom=reads).ready()
    giver.declare(substituteFrom=[*reads, {"configMap": "dropped"}]).ready()
    uid = site.uid("ConfigMap", "moving")
    commit("moving")
    giver.declare([KEEP, own])
    eventually(lambda: "InputsNotApplied" in giver.holds(Unconfirmed=["moving", "dropped"])["moving"])
    giver.declare(substituteFrom=reads)
    taker.declare(suspend=False), giver.settled()
    assert (site.uid("ConfigMap", "moving"), site.get("ConfigMap", "dropped")) == (uid, None)
    theirs.commit(MOVING), giver.declare([KEEP])  # neither waits for the other to drop its variables
    eventually(lambda: not {"vars", "own"} & set(site.names("ConfigMap")))


def test_variables_that_a_webhook_rewrites_count_as_applied(site, tmp_path):
    def resolve(request):
        return [{"op": "replace", "path": "/data/KEY", "value": "plain"}] if request["name"] == "vars" else None

    with webhook(site, tmp_path, resolve) as server:
        eventually(lambda: in_effect(site, server))
        own = [config_map("vars", {"KEY": "vault:key"}), config_map("stays")]
        reader = site.estate("reader", [*own, MOVING], substituteFrom=[{"configMap": "vars", "optional": True}]).ready()
        giver = site.estate("giver", [KEEP, config_map("dropped")]).ready()
        site.patch("ConfigMap", "vars", {"metadata": {"annotations": {"backup": "done"}}})
        giver.declare([KEEP]).settled(), reader.declare(own).settled()
        assert site.names("ConfigMap") == {"keep", "vars", "stays"}
        assert site.get("ConfigMap", "vars")["data"] == {"KEY": "plain"}


def test_optional_variables_wait_for_an_estate_that_has_yet_to_apply_its_own(site, git):
    theirs = Folder(git, "taker", config_map("vars", {"NAME": "other"}))
    taker = theirs.estate(site, substituteFrom=[{"configMap": "vars", "optional": True}]).ready()
    taker.declare(suspend=True).refused("Suspended")
    giver = site.estate("giver", [KEEP, MOVING], substituteFrom=[{"configMap": "moving", "optional": True}]).ready()
    uid = site.uid("ConfigMap", "moving")
    theirs.commit(config_map("vars", {"NAME": "moving"}), config_map("${NAME}"))
    assert "InputsNotApplied" in giver.declare([KEEP]).holds(Unconfirmed=["moving"])["moving"]
    taker.declare(suspend=False), giver.settled()
    assert site.uid("ConfigMap", "moving") == uid


@pytest.mark.parametrize("orphans", ["Delete", "Release"])
def test_two_estates_each_take_over_the_variables_that_they_read(site, orphans):
    def variables(name, value):
        return [config_map(f"keep-{name}-{value}"), config_map(name, {"KEY": value})]

    one, two = site.estate("one", variables("b", "old")).ready(), site.estate("two", variables("a", "old")).ready()
    one.declare(substituteFrom=[{"configMap": "a"}]).ready(), two.declare(substituteFrom=[{"configMap": "b"}]).ready()
    one.declare(variables("a", "new"), prune={"grace": "1h"}), two.declare(variables("b", "new"), prune={"grace": "1h"})
    one.holds(Grace=["b", "keep-b-old"]), two.holds(Grace=["a", "keep-a-old"])
    for each in (one, two):
        each.declare(prune={"grace": "0s"}, policy={"orphans": orphans})
    one.settled(), two.settled()
    assert [site.members_of("ConfigMap", name) for name in "ab"] == [{"one": "owner"}, {"two": "owner"}]


def test_a_revert_that_hands_required_variables_back_holds_what_they_had_replaced(site):
    objects, spec = [KEEP, config_map("${NAME}")], {"substituteFrom": [{"configMap": "vars"}]}
    platform = site.estate("platform", [config_map("stays"), config_map("vars", {"NAME": "old"})]).ready()
    shop, uid = site.estate("shop", objects, prune={"grace": "1h"}, **spec).ready(), site.uid("ConfigMap", "old")
    shop.declare([*objects, config_map("vars", {"NAME": "new"})])
    platform.declare([config_map("stays")]).settled(), shop.holds(Grace=["old"])
    platform.declare([config_map("stays"), config_map("vars", {"NAME": "old"})], suspend=True).refused("Suspended")
    shop.declare(objects, prune={"grace": "0s"}).holds(Unconfirmed=["old"], Claimed=["vars"])
    assert site.uid("ConfigMap", "old") == uid


def test_an_object_moves_with_the_variables_that_come_to_name_it(site, git):
    site.grant_everything()
    site.remove_later("CustomResourceDefinition", site.kube.apply(crd(site.group))["metadata"]["name"])
    dropped = [config_map("dropped"), manifest(f"{site.group}/v1", "Widget", "first")]  # the variables leave after it
    giver = site.estate("giver", [KEEP, config_map("vars", {"NAME": "other", "STALE": "x"}), MOVING, *dropped]).ready()
    theirs, uid = Folder(git, "taker"), site.uid("ConfigMap", "moving")
    theirs.estate(site, substituteFrom=[{"configMap": "vars"}]).ready()
    theirs.commit(config_map("vars", {"NAME": "moving"}), config_map("${NAME}"))
    giver.declare([KEEP]).settled()
    assert (site.uid("ConfigMap", "moving"), site.get("ConfigMap", "dropped")) == (uid, None)
    assert site.get("ConfigMap", "vars")["data"] == {"NAME": "moving"}


@pytest.mark.parametrize("optional", [True, False])
def test_a_child_goes_before_the_variables_that_it_and_its_parent_read(site, git, optional):
    reads = {"substituteFrom": [{"configMap": "vars", "optional": optional}], "substituteMode": "Flux"}
    spec = {
        "source": Folder(git, "child", config_map("data-${ENV:=dev}")).source,
        "substitute": {"OTHER": "set"},
        **reads,
    }
    spec |= {"deletionPolicy": "Release", "prune": {"grace": "0s"}}
    objects = [KEEP, config_map("vars", {"ENV": "prod"})]
    parent = site.estate("parent", objects, prune={"unprotect": ["Estate"]}).ready()
    parent.declare([*objects, manifest("estate.dev/v1alpha1", "Estate", "child", spec=spec)], **reads).ready()
    eventually(lambda: site.get("ConfigMap", "data-prod"))
    parent.declare([KEEP]).holds(Unconfirmed=["child"], Ordered=["vars"])
    parent.approve() if optional else parent.declare(substituteFrom=[])
    eventually(lambda: site.names("Estate") == {"parent"} and site.get("ConfigMap", "vars") is None)
    assert site.names("ConfigMap") == {"keep", "keep-child", "data-prod"}


def test_dropped_variables_do_not_wait_for_a_custom_resource_whose_owner_waits_for_them(site):
    site.grant_everything()
    site.kube.apply(definition := crd(site.group))
    site.remove_later("CustomResourceDefinition", definition["metadata"]["name"])
    objects = [KEEP, config_map("vars"), deployment("owner"), manifest(f"{site.group}/v1", "Widget", "owned")]
    estate = site.estate("shop", objects, substituteFrom=[{"configMap": "vars", "optional": True}], wait=False).ready()
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "owner", "uid": site.uid("Deployment", "owner")}
    site.patch(f"Widget.{site.group}", "owned", {"metadata": {"ownerReferences": [owner]}})
    estate.declare([KEEP])
    eventually(lambda: site.names("ConfigMap") == {"keep"} and not site.names("Deployment"))


def test_a_revert_that_drops_the_estates_own_variables_saves_what_they_had_replaced(site):
    site.grant_everything()
    site.kube.apply(definition := crd(site.group))
    site.remove_later("CustomResourceDefinition", definition["metadata"]["name"])
    named, kind = manifest(f"{site.group}/v1", "Widget", "${NAME:=old}"), f"Widget.{site.group}"
    spec = {"substituteFrom": [{"configMap": "vars", "optional": True}], "substitute": {"OTHER": "set"}}
    estate = site.estate("shop", [named], substituteMode="Flux", wait=False, prune={"grace": "1h"}, **spec).ready()
    uid = site.uid(kind, "old")
    estate.declare([named, config_map("vars", {"NAME": "new"})]).holds(Grace=["old"])
    estate.declare([named], prune={"grace": "0s"})
    eventually(lambda: set(site.names(kind)) == {"old"})
    assert (site.uid(kind, "old"), site.get("ConfigMap", "vars")) == (uid, None)


def test_a_revert_that_drops_variables_which_a_person_filled_in_saves_what_they_had_replaced(site):
    objects = [KEEP, config_map("${NAME:=old}")]
    spec = {"substituteFrom": [{"configMap": "vars", "optional": True}], "substitute": {"OTHER": "set"}}
    estate = site.estate("shop", objects, substituteMode="Flux", prune={"grace": "1h"}, **spec).ready()
    uid = site.uid("ConfigMap", "old")
    estate.declare([*objects, config_map("vars", {})]).ready()
    site.patch("ConfigMap", "vars", {"data": {"NAME": "new"}})
    estate.holds(Grace=["old"]), estate.declare(objects, prune={"grace": "0s"})
    eventually(lambda: site.names("ConfigMap") == {"keep", "old"})
    assert site.uid("ConfigMap", "old") == uid


def test_a_revert_that_withdraws_a_variable_saves_what_it_had_replaced(site):
    site.create(config_map("vars", {"OTHER": "set"}))
    objects, spec = [KEEP, config_map("${NAME:=old}")], {"substituteFrom": [{"configMap": "vars"}]}
    estate = site.estate("shop", objects, substituteMode="Flux", prune={"grace": "1h"}, **spec).ready()
    uid = site.uid("ConfigMap", "old")
    estate.declare([*objects, contribution("v1", "ConfigMap", "vars", data={"NAME": "new"})]).holds(Grace=["old"])
    estate.declare(objects, prune={"grace": "0s"})
    eventually(lambda: site.names("ConfigMap") == {"keep", "old", "vars"})
    assert site.uid("ConfigMap", "old") == uid


def test_an_estate_that_would_adopt_its_variables_answers_once_it_has(site, git):
    site.create(config_map("vars", {"NAME": "other"}), "kubectl-client-side-apply")
    giver, uid = site.estate("giver", [KEEP, MOVING, config_map("dropped")]).ready(), site.uid("ConfigMap", "moving")
    theirs = Folder(git, "taker", config_map("vars", {"NAME": "moving"}), config_map("${NAME}"))
    spec = {"policy": {"existing": "Adopt"}, "substituteFrom": [{"configMap": "vars"}], "dependsOn": CLOSED}
    taker = theirs.estate(site, **spec)
    message = giver.declare([KEEP]).holds(Unconfirmed=["moving", "dropped"])["moving"]
    assert "(InputsNotApplied) may declare it. Settle the variables or values" in message
    taker.declare(dependsOn=[]), giver.settled()
    assert (site.uid("ConfigMap", "moving"), site.get("ConfigMap", "dropped")) == (uid, None)


def test_a_revert_that_brings_a_target_back_saves_what_for_each_made_of_it(site, git):
    def commit(*labelled):
        ours.commit(*(deployment(name, labels={"on": str(name in labelled)}) for name in ("back", "gone")))

    made = manifest("v1", "ConfigMap", "${target.metadata.name}")
    entry = {"duck": "podspecables.duck.estate.dev", "selector": {"matchLabels": {"on": "True"}}, "create": made}
    ours = Folder(git, "shop")
    commit("back", "gone")
    estate = ours.estate(site, forEach=[entry], wait=False, prune={"grace": "1h"})
    uid = eventually(lambda: site.uid("ConfigMap", "gone") and site.uid("ConfigMap", "back"))
    commit()
    estate.reconcile().holds(Grace=["back", "gone"])
    commit("back")
    estate.declare(prune={"grace": "0s"}).settled()
    assert (site.uid("ConfigMap", "back"), site.get("ConfigMap", "gone")) == (uid, None)


def test_an_exact_chart_version_that_is_down_does_not_answer_for_its_dependencies(site):
    def publish(server, name, version, objects, **chart):
        chart = {"apiVersion": "v2", "name": name, "version": version, **chart}
        files = {f"{name}/Chart.yaml": json.dumps(chart), f"{name}/templates/a.yaml": text_of(objects)}
        entry = {"version": version, "urls": [server.put(f"/{version}.tgz", tar_gz(files))]}
        server.put("/index.yaml", json.dumps({"entries": {name: [entry]}}))

    with WebServer() as web, WebServer() as library:
        dependencies = [{"name": "part", "version": "1.x", "repository": library.url}]
        publish(library, "part", "1.0.0", [config_map("of-part")])
        publish(web, "web", "1.2.0", [KEEP], dependencies=dependencies)
        helm = {"helm": {"repository": web.url, "chart": "web", "version": "1.2.0"}}
        taker = site.estate("taker", source=helm, interval="1s").ready()
        giver, uid = site.estate("giver", [config_map("stays"), MOVING]).ready(), site.uid("ConfigMap", "moving")
        web.route("/index.yaml", lambda handler: handler.reply(503))
        taker.refused("SourceUnavailable")
        publish(library, "part", "1.1.0", [config_map("of-part"), MOVING])

        giver.declare([config_map("stays")]).holds(Unconfirmed=["moving"])

        publish(web, "web", "1.2.0", [KEEP], dependencies=dependencies)
        taker.ready(), giver.settled()
        assert site.uid("ConfigMap", "moving") == uid


def test_an_exact_chart_version_that_is_down_does_not_answer_once_an_api_that_it_asks_for_has_come(site):
    gated = f'{{{{ if .Capabilities.APIVersions.Has "{site.group}/v1" }}}}\n{json.dumps(MOVING)}\n{{{{ end }}}}'
    files = {"web/Chart.yaml": "{apiVersion: v2, name: web, version: 1.2.0}", "web/templates/a.yaml": text_of([KEEP])}
    with WebServer() as web:
        url = web.put("/web.tgz", tar_gz(files | {"web/templates/b.yaml": gated}))
        web.put("/index.yaml", index := json.dumps({"entries": {"web": [{"version": "1.2.0", "urls": [url]}]}}))
        helm = {"helm": {"repository": web.url, "chart": "web", "version": "1.2.0"}}
        taker = site.estate("taker", source=helm, interval="1s").ready()
        giver = site.estate("giver", [config_map("stays"), MOVING, config_map("dropped")]).ready()
        uid = site.uid("ConfigMap", "moving")
        web.route("/index.yaml", lambda handler: handler.reply(503))
        taker.refused("SourceUnavailable")
        giver.declare([config_map("stays"), MOVING]).settled()
        site.kube.apply(definition := crd(site.group))
        site.remove_later("CustomResourceDefinition", definition["metadata"]["name"])
        eventually(lambda: site.group in str(site.kube.request("GET", "/apis")))
        giver.declare([config_map("stays")]).holds(Unconfirmed=["moving"])
        web.put("/index.yaml", index)
        taker.ready(), giver.settled()
        assert (site.uid("ConfigMap", "moving"), site.get("ConfigMap", "dropped")) == (uid, None)


def test_for_each_output_stays_while_the_pinned_source_of_an_estate_that_would_make_it_is_down(site):
    def made_for(team):
        made = manifest("v1", "ConfigMap", "${target.metadata.name}-made")
        return [{"duck": "podspecables.duck.estate.dev", "selector": {"matchLabels": {"team": team}}, "create": made}]

    files = {"web/Chart.yaml": "{apiVersion: v2, name: web, version: 1.2.0}", "web/templates/a.yaml": text_of([KEEP])}
    site.apply(deployment("web", labels={"team": "a"}))
    with WebServer() as web:
        index = json.dumps({"entries": {"web": [{"version": "1.2.0", "urls": [web.put("/web.tgz", tar_gz(files))]}]}})
        web.put("/index.yaml", index)
        helm = {"helm": {"repository": web.url, "chart": "web", "version": "1.2.0"}}
        taker = site.estate("taker", source=helm, interval="1s", forEach=made_for("b")).ready()
        giver = site.estate("giver", [config_map("stays")], forEach=made_for("a")).ready()
        uid = eventually(lambda: site.uid("ConfigMap", "web-made"))
        web.route("/index.yaml", lambda handler: handler.reply(503))
        taker.refused("SourceUnavailable")
        site.apply(deployment("web", labels={"team": "b"}))
        giver.holds(Unconfirmed=["web-made"])
        web.put("/index.yaml", index)
        taker.ready(), giver.settled()
        assert site.uid("ConfigMap", "web-made") == uid


def test_an_estate_that_was_slow_once_is_asked_again_after_the_orphan_was_held_for_another(site, git):
    ours, theirs = Folder(git, "giver", MOVING, config_map("dropped")), Folder(git, "taker")
    theirs.estate(site).ready()
    giver, uid = ours.estate(site).ready(), site.uid("ConfigMap", "moving")
    ours.commit()
    with ExitStack() as later:
        with theirs.repository.stalled():
            giver.reconcile().holds(Unconfirmed=["moving", "dropped"])
            site.outlast_timeouts()
            later.enter_context(ours.repository.stalled())
        eventually(lambda: "the source has not confirmed" in giver.holds(Unconfirmed=["moving"])["moving"])
        theirs.commit(MOVING)  # its source is healthy, and the orphan is still held
    eventually(lambda: site.is_going("ConfigMap", "dropped"))
    giver.settled()
    assert site.uid("ConfigMap", "moving") == uid


def test_an_estate_that_was_slow_once_is_asked_again_after_a_slower_one_of_the_same_round(site, git):
    early, late = Folder(git, "early"), Folder(git, "late")
    early.estate(site).ready(), late.estate(site).ready()
    giver = site.estate("giver", [KEEP, MOVING]).ready()
    uid = site.uid("ConfigMap", "moving")
    with late.repository.stalled():
        with early.repository.stalled():
            giver.declare([KEEP]).holds(Unconfirmed=["moving"])
            site.outlast_timeouts()
        eventually(lambda: "/early" not in giver.holds(Unconfirmed=["moving"])["moving"])
        early.commit(MOVING)
        assert "/late" in giver.holds(Unconfirmed=["moving"])["moving"]
    giver.settled()
    assert site.uid("ConfigMap", "moving") == uid


def test_a_waiver_from_one_outage_does_not_cover_the_next(site, git):
    theirs = Folder(git, "taker")
    taker = theirs.estate(site).ready()
    spec = {"suspend": True, "policy": {"shared": "Refuse"}, "source": theirs.source}
    child = {"apiVersion": taker.get()["apiVersion"], "kind": "Estate", "spec": spec}
    child["metadata"] = {"name": "child", "finalizers": ["example.com/slow"]}
    giver = site.estate("giver", [KEEP, MOVING, child], prune={"unprotect": ["Estate"]})
    uid = eventually(lambda: site.uid("ConfigMap", "moving"))
    eventually(lambda: site.get("Estate", "child"))

    theirs.repository.down = True
    giver.declare([KEEP]).holds(Unconfirmed=["child", "moving"])
    giver.approve()
    eventually(lambda: site.get("Estate", "child")["metadata"].get("deletionTimestamp"))
    eventually(lambda: any(each["reason"] == "Ordered" for each in giver.get()["status"]["held"]))

    theirs.repository.down = False
    theirs.commit(config_map("mended"))
    taker.reconcile()
    eventually(lambda: site.get("ConfigMap", "mended"))

    theirs.commit(MOVING, broken=True)
    taker.reconcile()
    assert site.uid("ConfigMap", "moving") == uid
    site.patch("Estate", "child", {"metadata": {"finalizers": None}})
    giver.holds(Unconfirmed=["moving"])
    assert site.uid("ConfigMap", "moving") == uid


def test_a_remote_component_of_an_inline_source_is_asked_and_polled(site, git):
    def component(*objects):
        head = "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, resources: [all.yaml]}"
        return {"extra/kustomization.yaml": head, "extra/all.yaml": text_of([config_map("extra"), *objects])}

    (remote := git.repository("remote")).commit(component())
    giver = site.estate("giver", [KEEP, config_map("moving"), config_map("gone")]).ready()
    kustomize = {"components": [f"{remote.url}//extra?ref=main"]}
    taker = site.estate("taker", [config_map("own")], kustomize=kustomize, interval="1h").ready()
    uid = site.uid("ConfigMap", "moving")
    remote.commit(component(config_map("moving")))
    giver.declare([KEEP]).settled()
    assert (site.uid("ConfigMap", "moving"), site.uid("ConfigMap", "gone")) == (uid, None)

    taker.declare(interval="1s").ready()
    remote.commit(component(config_map("moving"), config_map("new")))
    eventually(lambda: site.get("ConfigMap", "new"))


def test_what_another_estate_declares_as_never_applied_or_as_a_hook_is_released(site):
    giver = site.estate("giver", [KEEP, *map(config_map, ("never", "hook", "gone"))]).ready()
    never, hook = {"estate.dev/apply": "Never"}, {"helm.sh/hook": "pre-delete"}
    site.estate("taker", [KEEP, config_map("never", annotations=never), config_map("hook", annotations=hook)]).ready()
    giver.declare([KEEP]).settled()
    assert site.names("ConfigMap") == {"keep", "never", "hook"}
    assert not site.members_of("ConfigMap", "never")
