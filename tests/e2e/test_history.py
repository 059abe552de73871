"""History entries, snapshots and windows."""

import base64
import json
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from tests.harness.folders import Folder
from tests.harness.kube import KubeError
from tests.harness.manifests import config_map, config_maps, deployment, secret
from tests.harness.rollback import ALWAYS_DENY, outcomes, snapshots, stored
from tests.harness.site import text_of
from tests.harness.waiting import eventually


def value(number):
    return config_map("settings", {"key": str(number)})


def changes(entry):
    return [(each["action"], each["object"]["name"], *each.get("fields", ())) for each in entry.get("changes", ())]


def warning(estate, reason):
    return next((each["message"] for each in estate.status.get("warnings", ()) if each["reason"] == reason), None)


def test_an_entry_names_the_commit_and_what_it_changed_before_health_is_known(site, git, operator):
    same = config_maps(3)
    folder = Folder(
        git, "shop", deployment("web"), secret("login", {"password": "first-sesame"}), config_map("old"), *same
    )
    estate = folder.estate(site, wait=True)
    estate.refused("Unhealthy")
    folder.commit(deployment("web", "web:2"), secret("login", {"password": "second-sesame"}), config_map("new"), *same)
    entry = estate.reconcile().status["history"][0]
    assert outcomes(estate) == [(2, "Progressing"), (1, "Superseded")]
    assert (entry["revision"], entry["author"], entry["subject"]) == (f"main@sha1:{folder.head}", "Test", "Change")
    assert changes(entry) == [
        ("Drop", "old"),
        ("Update", "login", ".data.password"),
        ("Update", "web", '.spec.template.spec.containers[name="main"].image'),
        ("Create", "new"),
    ]
    [event] = eventually(lambda: [each for each in estate.events("Revision") if folder.head[:8] in each])
    assert 'by Test, "Change": drop ConfigMap' in event and "(.data.password)" in event
    assert json.dumps(event)[1:-1] in operator.log()
    assert operator.metric("estate_revision_info", estate_namespace=site.namespace, revision=entry["revision"]) == 1
    told = json.dumps([estate.status, estate.events()]) + operator.log()
    assert "sesame" not in told and base64.b64encode(b"second-sesame").decode() not in told


def test_a_commit_that_changes_nothing_takes_no_entry_and_a_spec_change_names_no_author(site, git):
    repository, greeting = git.repository(), config_map("settings", {"key": "${WORD}"})
    repository.commit({"all.yaml": text_of([greeting])})
    estate = site.estate("shop", source={"git": {"url": repository.url}}, substitute={"WORD": "one"}).ready()
    head = repository.commit({"moved.yaml": "# a comment\n" + text_of([greeting])})
    assert head in estate.reconcile().status["revision"] and len(outcomes(estate)) == 1
    newest = estate.declare(substitute={"WORD": "two"}).ready().status["history"][0]
    assert (newest["number"], "author" in newest) == (2, False)


def test_entries_changes_and_snapshots_are_capped_and_go_with_the_estate(site):
    estate = site.estate("shop", config_maps(25), history={"limit": 3}).ready()
    first = estate.status["history"][0]
    assert (len(first["changes"]), first["totals"]) == (20, {"Create": 25})
    for number in range(11):
        estate.declare([*config_maps(25), value(number)]).ready()
    kept = [(each["number"], "snapshot" in each) for each in estate.status["history"]]
    assert kept == [(number, number > 9) for number in range(12, 2, -1)]
    eventually(lambda: len(snapshots(estate)) == 3)
    with pytest.raises(KubeError, match="403"):
        site.account.get("Secret", stored(estate, 12)["metadata"]["name"], "estate-system")
    estate.declare([*config_maps(25), value(11)], history={"limit": 1}).ready()
    eventually(lambda: len(snapshots(estate)) == 1)  # the last healthy one stays only until this one is healthy
    uid = estate.get()["metadata"]["uid"]
    estate.delete()
    eventually(lambda: not snapshots(estate, uid))


def test_a_new_process_repairs_from_the_snapshot_and_prunes_nothing(site, git, operator):
    folders = {
        name: Folder(git, name, config_map(name), config_map(f"{name}-old")) for name in ("down", "broken", "none")
    }
    estates = {}
    for name, folder in folders.items():
        spec = {"history": {"limit": 0 if name == "none" else 5}, "policy": {"shared": "Refuse"}}
        estate = estates[name] = folder.estate(site, prune={"grace": "1h"}, **spec).ready()
        folder.commit(config_map(name))
        estate.reconcile().holds(Grace=[f"{name}-old"])
    gone = site.estate("gone", [config_map("gone")]).ready()
    uid = gone.get()["metadata"]["uid"]
    with operator.down():
        folders["down"].repository.down = folders["none"].repository.down = True
        folders["broken"].commit(broken=True)
        for name, estate in estates.items():
            site.delete("ConfigMap", name)
            estate.declare(prune={"grace": "0s"})
        site.patch("Estate", "gone", {"metadata": {"finalizers": None}})
        gone.delete()
    for name, estate in estates.items():
        estate.reconcile().refused("InvalidManifest" if name == "broken" else "SourceUnavailable")
        assert bool(site.get("ConfigMap", name)) is (name != "none")
        assert site.get("ConfigMap", f"{name}-old")
    eventually(lambda: not snapshots(gone, uid))
    folders["none"].repository.down = False
    folders["none"].commit(config_map("none"), config_map("keep-more"))
    assert changes(estates["none"].reconcile().status["history"][0]) == [("Create", "keep-more"), ("Create", "none")]


def test_a_charts_random_values_survive_a_restart_without_snapshots(site, git, operator):
    template = '{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: "{{ randAlpha 12 }}"}}'
    repository = git.repository()
    repository.commit({"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}", "templates/db.yaml": template})
    estate = site.estate("shop", source={"git": {"url": repository.url}}, history={"limit": 0}).ready()
    with operator.down():
        before = site.get("Secret", "db")
    estate.reconcile().ready()
    assert site.get("Secret", "db") == before and not snapshots(estate)


@pytest.mark.parametrize("harm", ["lost", "damaged", "another's"])
def test_a_snapshot_that_is_not_right_is_never_applied(site, kube, operator, harm):
    other = site.estate("other", [config_map("theirs")]).ready()
    estate = site.estate("shop", [value(1)]).ready().declare([value(2)]).ready()
    ours, theirs = stored(estate, 1), stored(other, 1)
    name = ours["metadata"]["name"]
    with operator.down():
        kube.delete("Secret", name, "estate-system")
        if harm == "another's":  # even with a status that vouches for it
            digest = other.status["history"][0]["snapshot"]
            patch = [{"op": "replace", "path": "/status/history/1/snapshot", "value": digest}]
            site.patch("Estate", "shop", patch, type="json", subresource="status")
            name = name[:-16] + digest[7:23]
        if harm != "lost":
            metadata = {key: ours["metadata"][key] for key in ("namespace", "labels", "annotations")} | {"name": name}
            data = theirs["data"] if harm == "another's" else {k: v[:-8] for k, v in ours["data"].items()}
            kube.create(ours | {"metadata": metadata, "data": data})
        estate.annotate("estate.dev/rollback", "1")
    assert "revision 1 is lost or damaged" in eventually(lambda: warning(estate, "RollbackRefused"))
    assert site.get("ConfigMap", "settings")["data"] == {"key": "2"}
    assert site.members_of("ConfigMap", "theirs") == {"other": "owner"}
    assert "snapshot" not in estate.ready().status["history"][1]


def test_the_snapshot_of_the_revision_in_force_is_stored_again_when_it_is_lost(site, kube):
    estate = site.estate("shop", [value(1)]).ready()
    before = stored(estate, 1)["metadata"]
    kube.delete("Secret", before["name"], "estate-system")
    eventually(lambda: estate.events("SnapshotLost") and snapshots(estate))
    assert stored(estate, 1)["metadata"]["uid"] != before["uid"]


def test_a_revision_that_is_too_large_for_a_snapshot_is_applied_with_a_warning(site, git):
    noise = (base64.b64encode(Random(number).randbytes(400_000)).decode() for number in range(3))
    folder = Folder(git, "shop", *(config_map(f"large-{n}", {"key": text}) for n, text in enumerate(noise)))
    estate = folder.estate(site).ready()
    assert "the limit is 1" in warning(estate, "NoSnapshot") and not snapshots(estate)
    folder.commit()
    assert warning(estate.reconcile(), "NoSnapshot") is None and len(snapshots(estate)) == 1


def test_a_new_revision_waits_for_its_window_while_repairs_and_rollbacks_go_on(site):
    estate = site.estate("shop", [value(1)]).ready().declare([value(2)]).ready().declare(windows=[ALWAYS_DENY]).ready()
    estate.declare("# changes nothing\n" + text_of([value(2)])).ready()
    message = estate.declare([value(3)]).refused("Frozen")
    assert "at least until" in message and "spec.windows[0]" in message
    site.delete("ConfigMap", "settings")
    assert eventually(lambda: site.get("ConfigMap", "settings"))["data"] == {"key": "2"}
    estate.annotate("estate.dev/rollback", "1")
    estate.refused("RolledBack")
    assert site.get("ConfigMap", "settings")["data"] == {"key": "1"}
    estate.annotate(*estate.declare([value(4)]).refused("Frozen").split()[-1].split("="))
    estate.ready().declare([value(5)]).refused("Frozen")
    assert site.get("ConfigMap", "settings")["data"] == {"key": "4"}


def test_a_revision_starts_by_itself_when_its_window_ends(site):
    opened = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(minutes=5)
    length = int((datetime.now(UTC) - opened).total_seconds()) + 6
    window = {"kind": "Deny", "schedule": f"{opened.minute} {opened.hour} * * *", "duration": f"{length}s"}
    estate = site.estate("shop", [value(1)], windows=[window]).ready()
    assert datetime.fromisoformat(estate.status["history"][0]["startedAt"]) >= opened + timedelta(seconds=length)


@pytest.mark.parametrize("fault", [{"schedule": "0 25 * * *"}, {"timeZone": "Europe/Berln"}])
def test_a_bad_window_is_named_and_stops_no_repair(site, fault):
    [(field, text)] = fault.items()
    estate = site.estate("shop", [value(1)]).ready().declare(windows=[ALWAYS_DENY, ALWAYS_DENY | fault])
    assert estate.refused("InvalidSpec").startswith(f"spec.windows[1].{field}: '{text}'")
    site.delete("ConfigMap", "settings")
    eventually(lambda: site.get("ConfigMap", "settings"))


def test_a_secrets_old_value_is_masked_as_a_list_key_without_a_snapshot(site, operator):
    site.apply(secret("vault", {"NAME": "OLD_SESAME"}))
    web = deployment("web", container={"env": [{"name": "${NAME}", "value": "a"}]})
    estate = site.estate("shop", [web], substituteFrom=[{"secret": "vault"}], history={"limit": 0}).ready()
    with operator.down():
        site.apply(secret("vault", {"NAME": "NEW_SESAME"}))

    eventually(lambda: len(outcomes(estate)) == 2)

    [change] = estate.status["history"][0]["changes"]
    assert {field.partition(".env")[2] for field in change["fields"]} == {'[name="***"].name', '[name="***"].value'}
