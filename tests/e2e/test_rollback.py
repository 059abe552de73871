"""Rollbacks, on failure and on request."""

import itertools

import pytest

from tests.harness.folders import Folder
from tests.harness.manifests import config_map, deployment, job, manifest
from tests.harness.rollback import (
    ALWAYS_DENY,
    RECREATE,
    ROLLBACK,
    BadRelease,
    ask,
    image,
    live_value,
    outcomes,
    stored,
    value,
)
from tests.harness.site import Estate, text_of
from tests.harness.waiting import eventually

pytestmark = pytest.mark.usefixtures("kubelet")


@pytest.mark.parametrize("approval", ["Automatic", "Manual"])
def test_a_bad_commit_is_rolled_back_and_the_next_good_one_ships(site, git, approval):
    release = BadRelease(site, git, approval=approval)
    release.ship()
    assert release.is_rolled_back().startswith("Revision 2 was rolled back to 1: Deployment")
    assert len(release.estate.events("RolledBack")) == 1
    release.fix()


def test_a_rollback_leaves_a_sharers_fields_and_a_contested_one(site, git):
    release = BadRelease(site, git, config_map("shared", {"ours": "1"}))
    site.estate("sharer", [config_map("shared", {"theirs": "1"}), config_map("dropped")]).ready()
    site.patch("Deployment", "web", {"spec": {"replicas": 2}})
    release.estate.refused("Conflict")
    release.ship()
    assert "kubectl-edit holds .spec.replicas" in release.is_rolled_back()
    assert site.get("Deployment", "web")["spec"]["replicas"] == 2
    assert site.get("ConfigMap", "shared")["data"] == {"ours": "1", "theirs": "1"}
    assert site.members_of("ConfigMap", "dropped") == {"shop": "owner", "sharer": "owner"}


def test_a_rollback_holds_across_a_restart_and_an_idle_commit_and_resume_tries_once(site, git, operator):
    release = BadRelease(site, git)
    estate = release.estate
    release.ship(), release.is_rolled_back()
    with operator.down():
        site.delete("ConfigMap", "dropped")
        text = (release.folder.repository.folder / "all.yaml").read_text()
        head = release.folder.repository.commit({"all.yaml": "# a comment\n" + text})
    eventually(lambda: site.get("ConfigMap", "dropped") and head in estate.status["attemptedRevision"])
    estate.reconcile().refused("RolledBack")
    assert (image(site), len(outcomes(estate))) == ("web:1", 3)
    ask(estate.declare(timeout="2s"), "resume")
    eventually(
        lambda: [each[1] for each in outcomes(estate)[1:3]] == ["RolledBack", "Healthy"] and outcomes(estate)[0][0] == 5
    )
    estate.reconcile().refused("RolledBack")
    assert (image(site), len(outcomes(estate))) == ("web:1", 5)


def test_without_the_setting_a_failed_revision_stays_and_its_orphans_leave(site):
    estate = site.estate("shop", [deployment("web"), config_map("dropped")], wait=True).ready()
    estate.declare([deployment("web", "web:broken")], timeout="1s")
    eventually(lambda: outcomes(estate) == [(2, "Failed"), (1, "Healthy")])
    assert "Deployment" in estate.reconcile().status["history"][0]["message"]
    assert (image(site), site.get("ConfigMap", "dropped")) == ("web:broken", None)


def test_an_apply_that_fails_for_good_is_rolled_back_at_once(site):
    site.create(config_map("foreign"))
    estate = site.estate("shop", [value(1)], rollback="OnFailure").ready()
    assert "belongs to no Estate" in estate.declare([value(2), config_map("foreign")]).refused("RolledBack")
    assert (live_value(site), site.members_of("ConfigMap", "foreign")) == (1, {})


def test_a_first_revision_that_fails_stays_and_says_why(site):
    estate = site.estate("shop", [deployment("web", "web:broken")], rollback="OnFailure", timeout="1s")
    eventually(lambda: estate.events("RollbackImpossible"))
    estate.refused("Unhealthy")


def test_a_revision_that_was_healthy_for_its_whole_trial_is_not_rolled_back(site):
    estate = site.estate("shop", [deployment("web"), value(1)], rollback="OnFailure").ready()
    estate.declare([deployment("web"), value(2)]).ready().declare(timeout="1s")
    site.outlast_timeouts()
    site.patch(
        "Deployment", "web", {"spec": {"template": {"spec": {"initContainers": [{"name": "a", "image": "a:broken"}]}}}}
    )
    estate.until("Healthy", "Failed")
    assert (outcomes(estate.reconcile()), live_value(site)) == ([(2, "Healthy"), (1, "Healthy")], 2)


def test_a_rollback_needs_no_source_even_in_a_new_process(site, git, operator):
    folder = Folder(git, "shop", value(1), config_map("dropped"))
    estate = folder.estate(site).ready()
    folder.commit(value(2), config_map("added"))
    estate.reconcile().settled()
    with operator.down():
        folder.repository.down = True
    assert "503" in ask(estate, 1).refused("RolledBack")
    estate.until("Pruned", "True")
    assert (live_value(site), site.names("ConfigMap")) == (1, {"keep-shop", "settings", "dropped"})
    folder.repository.down = False
    assert "503" not in estate.reconcile().refused("RolledBack")
    assert live_value(site) == 1


def test_a_child_is_rolled_back_and_its_parent_does_not_undo_that(site):
    def child(number, **annotations):
        spec = {"source": {"inline": text_of([value(number)])}}
        return manifest("estate.dev/v1alpha1", "Estate", "child", spec=spec, annotations=annotations)

    parent, inner = site.estate("parent", [child(1)]).ready(), Estate(site, "child")
    inner.ready(), parent.declare([child(2)]).ready(), inner.ready()
    ask(inner, 1).refused("RolledBack")
    parent.reconcile().ready(), inner.reconcile()
    assert live_value(site) == 1
    parent.declare([child(3)]).ready(), inner.ready()
    parent.declare([child(3, **{ROLLBACK: "2"})]).ready(), inner.refused("RolledBack")
    inner.annotate(ROLLBACK, "resume")
    eventually(lambda: inner.get()["metadata"]["annotations"].get(ROLLBACK) == "2")  # the parent puts it back
    inner.reconcile().ready()
    assert (live_value(site), len(outcomes(inner))) == (3, 6)  # a declared request is acted on once


def test_an_object_that_cannot_go_back_does_not_stop_the_rest(site):
    estate = site.estate("shop", [value(1), job("task")]).ready()
    again = job("task", "task:2", annotations=RECREATE)
    assert "immutable" in ask(estate.declare([value(2), again]).ready(), 1).refused("RolledBack")
    assert live_value(site) == 1


@pytest.mark.parametrize(
    ("wanted", "words"), [("3", "no revision 3"), ("2", "in force already"), ("last", "'last' is not")]
)
def test_a_bad_request_is_named_and_never_acted_on_later(site, wanted, words):
    estate = site.estate("shop", [value(1)]).ready().declare([value(2)]).ready()
    estate.annotate(ROLLBACK, wanted)
    [message] = eventually(lambda: estate.events("RollbackRefused"))
    assert words in message and "It can return to 1." in message
    estate.declare([value(3)]).ready().declare([value(4)]).ready().reconcile()
    assert live_value(site) == 4
    estate.annotate(ROLLBACK, None)
    eventually(lambda: "warnings" not in estate.status)


def test_on_failure_does_not_pass_over_a_healthy_revision_that_has_no_snapshot(site, kube):
    site.create(config_map("foreign"))
    estate = site.estate("shop", [value(1)]).ready().declare([value(2), config_map("added")]).ready()
    estate.declare([value(3), config_map("added"), config_map("foreign")]).refused("AlreadyExists")
    kube.delete("Secret", stored(estate, 2)["metadata"]["name"], "estate-system")
    estate.declare(rollback="OnFailure")
    assert "revision 2" in eventually(lambda: estate.events("RollbackImpossible"))[0].lower()
    assert (live_value(site), outcomes(estate)[0]) == (3, (3, "Failed"))


def test_a_commit_that_was_waiting_does_not_end_a_rollback_made_while_the_source_is_down(site, git, operator):
    folder = Folder(git, "shop", value(1))
    estate = folder.estate(site).ready()
    folder.commit(value(2))
    estate.reconcile().ready().declare(windows=[ALWAYS_DENY]).ready()
    folder.commit(value(2), config_map("unrelated"))
    estate.reconcile().refused("Frozen")
    with operator.down():
        folder.repository.down = True
    ask(estate, 1).refused("RolledBack")
    folder.repository.commit({"all.yaml": "# a comment\n" + (folder.repository.folder / "all.yaml").read_text()})
    folder.repository.down = False
    estate.declare(windows=[]).reconcile().refused("RolledBack")
    assert live_value(site) == 1


def test_a_rollback_and_a_resume_bring_back_the_passwords_of_their_revisions(site, git, operator):
    data = '{password: "{{ randAlpha 12 }}", version: "{{ .Chart.Version }}"}'
    template = f"{{apiVersion: v1, kind: Secret, metadata: {{name: db}}, stringData: {data}}}"
    repository, passwords = git.repository(), []

    def commit(version):
        repository.commit(
            {"Chart.yaml": f"{{apiVersion: v2, name: shop, version: {version}}}", "templates/db.yaml": template}
        )

    def note():
        passwords.append(site.get("Secret", "db")["data"]["password"])

    commit("1.0.0")
    estate = site.estate("shop", source={"git": {"url": repository.url}}).ready()
    note(), commit("1.0.1"), estate.reconcile().ready()
    note(), ask(estate, 1).refused("RolledBack")
    with operator.down():
        note()
    commit("1.0.1, description: more"), estate.reconcile().refused("RolledBack"), commit("1.0.1")
    estate.reconcile().refused("RolledBack")
    note(), ask(estate, "resume").ready(), note()
    assert [passwords.index(each) for each in passwords] == [0, 1, 0, 0, 1]


def test_an_autoscaler_that_keeps_scaling_does_not_put_off_a_rollback(site):
    estate = site.estate("shop", [deployment("web")], rollback="OnFailure").ready()
    estate.declare([deployment("web", "web:broken")], timeout="3s")
    replicas = itertools.cycle([1, 2])

    def scale_and_look():
        site.patch("Deployment", "web", {"spec": {"replicas": next(replicas)}}, subresource="scale")
        return "rollback" in estate.status

    eventually(scale_and_look)


def test_a_resumed_revision_that_only_added_an_object_is_on_trial_again(site):
    estate = site.estate("shop", [value(1)], rollback="OnFailure", prune={"grace": "1h"}).ready()
    estate.declare([value(1), deployment("web", "web:broken")], timeout="1s").refused("RolledBack")
    ask(estate, "resume")
    eventually(lambda: outcomes(estate)[:2] == [(5, "Healthy"), (4, "RolledBack")])


def test_a_commit_that_changes_its_own_variables_is_rolled_back_once(site):
    def revision(word, image):
        return [
            config_map("variables", {"WORD": word}),
            config_map("text", {"key": "${WORD}"}),
            deployment("web", image),
        ]

    site.create(config_map("variables", {"WORD": "one"}), "kubectl-client-side-apply")
    spec = {"substituteFrom": [{"configMap": "variables"}], "policy": {"existing": "Adopt"}, "rollback": "OnFailure"}
    estate = site.estate("shop", revision("one", "web:1"), **spec).ready()
    estate.declare(revision("two", "web:broken"), timeout="3s").refused("RolledBack")
    estate.reconcile().reconcile().refused("RolledBack")
    assert (outcomes(estate)[0][0], image(site)) == (4, "web:1")


def test_a_rollback_past_a_change_of_its_own_variables_holds(site, git):
    def revision(word, number):
        return [config_map("variables", {"WORD": word}), config_map("text", {"key": "${WORD}"}), value(number)]

    site.create(config_map("variables", {"WORD": "one"}), "kubectl-client-side-apply")
    folder = Folder(git, "shop", *revision("one", 1))
    estate = folder.estate(site, substituteFrom=[{"configMap": "variables"}], policy={"existing": "Adopt"}).ready()
    folder.commit(*revision("two", 2))
    eventually(lambda: outcomes(estate.reconcile())[0][0] == 3)
    folder.commit(*revision("two", 3))
    ask(estate.reconcile(), 1).refused("RolledBack")

    assert (outcomes(estate.reconcile().reconcile())[0][0], live_value(site)) == (5, 1)
    folder.commit(*revision("two", 4))
    eventually(lambda: estate.reconcile() and live_value(site) == 4)


def test_the_variables_of_a_healthy_revision_end_a_rollback(site):
    estate = site.estate("shop", [config_map("settings", {"key": "${N}"})], substitute={"N": "1"}).ready()
    estate.declare(substitute={"N": "2"}).ready().declare(substitute={"N": "3"}).ready()
    ask(estate, 1).refused("RolledBack")

    estate.declare(substitute={"N": "2"}).ready()

    assert live_value(site) == 2
