"""Hooks. No kubelet runs here, so a pod ends when a test says so."""

import pytest

from tests.harness.folders import Folder
from tests.harness.hooks import Journal, annotated, end, generated, pod, runs
from tests.harness.manifests import claim, config_map, crd, deployment, job, manifest
from tests.harness.rollback import outcomes
from tests.harness.site import text_of
from tests.harness.waiting import eventually


def app(value="1", **more):
    return config_map("app", {"key": value}, **more)


def value(site):
    return (site.get("ConfigMap", "app") or {"data": {}})["data"].get("key")


def mark(name, **annotations):
    """A hook that succeeds as soon as it is made."""
    return annotated(config_map(name), **annotations)


def is_running(estate, name):
    eventually(lambda: (name, "Running") in runs(estate))


@pytest.mark.parametrize("annotation", [{"ours": "PreApply"}, {"argo": "PreSync"}, {"helm": "pre-install,pre-upgrade"}])
def test_a_migration_is_waited_for_and_runs_once_for_each_change(site, annotation):
    hook = pod("migrate", **annotation)
    estate = site.estate("shop", [app(), hook])
    assert "waits at PreApply. Pod" in estate.refused("RollingOut")
    assert value(site) is None
    first = end(site, "migrate")
    assert estate.ready().status["summary"]["declared"] == 1

    estate.declare([app("2"), hook]).refused("RollingOut")
    assert value(site) == "1"
    end(site, "migrate", after=first)

    assert (value(estate.ready().site), site.members_of("Pod", "migrate")) == ("2", {})
    assert estate.status["history"][0]["totals"] == {"Update": 1, "Run": 1}


def test_no_hook_runs_for_a_repair_a_restart_or_a_commit_that_changes_nothing(site, operator, git):
    folder = Folder(git, "shop", app(), hook := mark("hook", ours="PostApply"))
    estate = folder.estate(site).ready()
    uid = site.uid("ConfigMap", "hook")

    site.delete("ConfigMap", "app")
    eventually(lambda: value(site))
    with operator.down():
        site.delete("ConfigMap", "app")
        folder.commit(hook, app())
    eventually(lambda: folder.head in estate.status["revision"] and value(site))
    estate.declare(policy={"existing": "Adopt"}).reconcile().ready()
    assert site.uid("ConfigMap", "hook") == uid

    folder.commit(app(), hook | {"data": {"only": "the hook"}})
    eventually(lambda: estate.reconcile() and site.uid("ConfigMap", "hook") not in (uid, None))


@pytest.mark.parametrize(("live", "expected"), [("1", set()), ("0", {"upgrade"})])
def test_an_adoption_runs_hooks_only_if_it_changes_something_and_then_as_an_upgrade(site, live, expected):
    marks = {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": {"meta.helm.sh/release-name": "shop"}}
    site.create(app(live, **marks), "helm")
    objects = [app(), config_map("more")][: 1 + len(expected)]
    estate = site.estate("shop", [*objects, mark("install", helm="pre-install"), mark("upgrade", helm="pre-upgrade")])
    estate.refused("AlreadyExists")
    assert site.names("ConfigMap") == {"app"}

    estate.declare(policy={"existing": "Adopt"}).ready()

    assert site.names("ConfigMap") - {"app", "more"} == expected


def test_each_hook_runs_at_its_time_or_never(site):
    journal = Journal(site.kube, site.namespace, "ConfigMap")
    hooks = [
        *(mark("post-delete", argo="PostDelete"), mark("pre-delete", helm="pre-delete"), mark("skip", argo="Skip")),
        *(mark("fail", argo="SyncFail"), mark("post", argo="PostSync"), mark("sync", argo="Sync", wave=1)),
        *(mark("upgrade", helm="post-upgrade"), mark("rollback", helm="pre-rollback")),
    ]
    estate = site.estate("shop", [app(), *hooks]).ready()
    estate.declare([app("2"), *hooks]).ready()
    estate.annotate("estate.dev/rollback", "1")
    eventually(lambda: outcomes(estate)[0] == (3, "Healthy"))
    estate.delete()

    made = [line[1:] for line in journal.lines() if line[0] == "+" or line == "-app"]
    assert made == [
        *("app", "sync", "post"),
        *("sync", "post", "upgrade"),
        *("rollback", "sync", "post"),
        *("pre-delete", "app", "post-delete"),
    ]


def test_one_account_serves_two_phases_and_a_hook_may_have_a_generated_name(site):
    account = manifest("v1", "ServiceAccount", "helper")
    twice = [annotated(account, helm=each, helm_policy="hook-succeeded") for each in ("pre-install", "post-install")]
    hooks = [*twice, generated(mark("schema-", argo="PreSync"))]
    journal = Journal(site.kube, site.namespace, "ServiceAccount")
    estate = site.estate("shop", [app(), *hooks]).ready()
    estate.declare([app("2"), *hooks]).ready()

    assert journal.lines() == ["+helper", "-helper"] * 2
    assert len([name for name in site.names("ConfigMap") if name.startswith("schema-")]) == 2


def test_a_failed_hook_stops_the_revision_until_it_is_asked_to_run_again(site):
    account = annotated(manifest("v1", "ServiceAccount", "helper"), helm="pre-upgrade", helm_policy="hook-succeeded")
    hooks = [account, pod("backup", helm="pre-upgrade", weight=1), pod("migrate", helm="pre-upgrade", weight=2)]
    estate = site.estate("shop", [app(), config_map("dropped")]).ready()
    estate.declare([app("2"), *hooks, mark("alarm", ours="OnFailure")])
    backup, failed = end(site, "backup"), end(site, "migrate", "Failed")

    assert "estate reconcile shop" in estate.refused("HookFailed")
    assert (estate.condition("Stalled")["status"], outcomes(estate)[0]) == ("True", (2, "Failed"))
    assert (site.names("ConfigMap"), site.get("ServiceAccount", "helper")) == ({"app", "dropped", "alarm"}, None)
    site.delete("ConfigMap", "app")
    eventually(lambda: value(site) == "1")
    assert estate.look() and site.uid("Pod", "migrate") == failed

    estate.reconcile()
    assert site.get("ServiceAccount", "helper")
    end(site, "migrate", after=failed)
    assert (value(estate.settled().site), site.uid("Pod", "backup")) == ("2", backup)


def test_a_hook_that_ends_late_lets_the_rollout_go_on(site):
    estate = site.estate("shop", [app(), pod("migrate", ours="PreApply")], timeout="1s")
    assert "has not ended after 1s" in estate.refused("HookFailed")

    end(site, "migrate")

    assert outcomes(estate.ready()) == [(1, "Healthy")]


def test_a_hook_that_is_deleted_while_it_runs_has_failed_and_is_not_made_again(site):
    estate = site.estate("shop", [app(), pod("migrate", ours="PreApply")])
    is_running(estate, "migrate")

    site.delete("Pod", "migrate")

    assert "deleted before it had ended" in estate.refused("HookFailed")
    assert (estate.look().site.names("Pod"), value(site)) == (set(), None)


def test_a_failed_hook_is_rolled_back_after_the_hooks_for_a_failure(site):
    estate = site.estate("shop", [app()], rollback="OnFailure").ready()
    estate.declare([app("2"), pod("smoke", ours="PostApply"), pod("alarm", argo="SyncFail")])
    end(site, "smoke", "Failed")
    is_running(estate, "alarm")
    assert value(site) == "2"

    end(site, "alarm")

    assert "Pod" in estate.refused("RolledBack")
    eventually(lambda: value(site) == "1")


def test_a_newer_revision_waits_for_a_hook_at_work_and_stops_one_that_never_started(site):
    estate = site.estate("shop", [app(), generated(pod("stuck-", "task:broken", ours="PreApply"))])
    eventually(lambda: runs(estate))
    estate.declare([app("2"), hook := pod("migrate", ours="PreApply")])
    first = end(site, "migrate", "Running")
    assert site.names("Pod") == {"migrate"}

    assert "of the last revision" in estate.declare([app("3"), hook]).refused("RollingOut")
    assert site.uid("Pod", "migrate") == first
    end(site, "migrate")
    end(site, "migrate", after=first)
    assert value(estate.ready().site) == "3"


def test_an_install_stays_one_until_its_hooks_have_run(site):
    estate = site.estate("shop", [app(), pod("seed", "task:wrong", helm="post-install")])
    failed = end(site, "seed", "Failed")
    estate.refused("HookFailed")

    estate.declare([app(), pod("seed", helm="post-install")])
    end(site, "seed", after=failed)
    estate.ready()


def test_a_hook_may_make_way_for_a_change_that_preflight_would_refuse(site):
    estate = site.estate("shop", [app(immutable=True)]).ready()
    estate.declare([app("2", immutable=True)]).refused("ApplyFailed")

    is_running(estate.declare([app("2", immutable=True), pod("clear", helm="pre-upgrade")]), "clear")
    site.delete("ConfigMap", "app")
    assert value(estate.look().site) is None
    end(site, "clear")

    assert value(estate.ready().site) == "2"


def test_an_invalid_hook_stops_the_revision_before_its_first_write(site):
    estate = site.estate("shop", [app(), mark("Not_A_Name", ours="PostApply")])

    assert "Not_A_Name" in estate.refused("ApplyFailed")
    assert value(site) is None


def test_a_jobs_time_to_live_starts_only_once_its_result_is_known(site, operator):
    hook = annotated(job("migrate"), ours="PreApply")
    hook["spec"]["ttlSecondsAfterFinished"] = 0
    journal = Journal(site.kube, site.namespace, "Job")
    is_running(estate := site.estate("shop", [app(), hook]), "migrate")

    with operator.down():
        end(site, eventually(lambda: site.names("Pod")).pop())
        eventually(lambda: site.get("Job", "migrate")["status"].get("completionTime"))

    estate.ready()
    eventually(lambda: not site.get("Job", "migrate"))
    assert journal.lines() == ["+migrate", "-migrate"]


def test_an_approval_covers_the_hooks_and_outlives_a_restart(site, operator):
    hooks = [pod("migrate", ours="PreApply"), mark("farewell", ours="PreDelete")]
    estate = site.estate("shop", [app(), *hooks], approval="Manual")
    estate.refused("AwaitingApproval")
    planned = {each["object"]["name"]: each.get("phase") for each in estate.status["plan"]["changes"]}
    assert (planned, site.names("Pod")) == ({"app": None, "migrate": "PreApply", "farewell": "PreDelete"}, set())

    estate.approve()
    is_running(estate, "migrate")
    with operator.down():
        end(site, "migrate")
    estate.ready()

    estate.declare([app(), hooks[0], mark("other", ours="PreDelete")]).refused("AwaitingApproval")


def test_a_hook_replaces_only_what_is_known_to_be_a_hook(site):
    site.create(config_map("hook", {"key": "somebody's"}))
    estate = site.estate("shop", [app(), mark("hook", helm="pre-install")], policy={"existing": "Adopt"})
    assert "is no hook of this Estate" in estate.refused("AlreadyExists")

    site.patch("ConfigMap", "hook", {"metadata": {"annotations": {"helm.sh/hook": "pre-install"}}})
    estate.ready()
    assert site.get("ConfigMap", "hook")["data"] == {"key": "value"}

    other = site.estate("other", [config_map("more"), mark("hook", helm="pre-install")])
    assert "existing: Adopt" in other.refused("AlreadyExists")
    other.declare(policy={"existing": "Adopt"}).ready()
    taking_a_member = [config_map("more"), mark("app", helm="pre-upgrade")]
    assert "belongs to the Estate" in other.declare(taking_a_member).refused("AlreadyExists")


def test_no_delete_policy_deletes_a_claim_or_a_member(site):
    policy = {"helm": "pre-install,pre-upgrade", "helm_policy": "before-hook-creation,hook-succeeded"}
    hooks = [annotated(each, **policy) for each in (claim("data"), config_map("also-a-member"), config_map("plain"))]
    estate = site.estate("shop", [app(), config_map("also-a-member"), *hooks]).ready()
    journal = Journal(site.kube, site.namespace, "ConfigMap", "PersistentVolumeClaim")

    estate.declare([app("2"), config_map("also-a-member"), *hooks]).ready()

    assert journal.lines() == ["+plain", "-plain"]
    assert not site.is_going("PersistentVolumeClaim", "data")


def test_a_hook_out_of_scope_refuses_the_revision_unless_hooks_are_skipped(site):
    hook = annotated(config_map("hook", namespace="default"), ours="PreApply")
    estate = site.estate("shop", [app(), hook, mark("here", ours="PostApply")])
    estate.refused("OutOfScope")

    estate.declare(hooks="Skip").ready()

    assert site.names("ConfigMap") == {"app"}


@pytest.mark.parametrize("limit", [5, 0])
def test_members_stay_until_the_delete_hook_has_succeeded_also_in_a_new_process(site, operator, limit):
    objects = [app(), pod("backup", ours="PreDelete"), pod("sweep", ours="PostDelete")]
    estate = site.estate("shop", objects, history={"limit": limit}).ready()
    with operator.down():
        estate.delete(wait=False)

    failed = end(site, "backup", "Failed")
    assert "spec.hooks: Skip" in estate.refused("HookFailed")
    assert value(site) == "1"
    estate.annotate("estate.dev/reconcile", "again")
    end(site, "backup", after=failed)
    is_running(estate, "sweep")
    assert value(site) is None
    end(site, "sweep")
    eventually(lambda: estate.get() is None)


@pytest.mark.parametrize(("way_out", "left"), [({"deletionPolicy": "Release"}, "1"), ({"hooks": "Skip"}, None)])
def test_a_delete_hook_that_never_ends_blocks_no_way_out(site, way_out, left):
    estate = site.estate("shop", [app(), pod("backup", ours="PreDelete"), mark("after", ours="PostDelete")]).ready()
    estate.delete(wait=False)
    is_running(estate, "backup")

    site.patch("Estate", "shop", {"spec": way_out})

    eventually(lambda: estate.get() is None)
    assert (value(site), site.get("ConfigMap", "after")) == (left, None)


@pytest.mark.parametrize("how", ["release", "handover", "delete"])
def test_delete_hooks_run_only_when_something_is_deleted(site, how):
    source = text_of([app(), mark("before", ours="PreDelete"), mark("after", helm="post-delete")])
    estate = site.estate("shop", source, deletionPolicy="Release" if how == "release" else "Delete").ready()
    if how == "handover":
        site.estate("successor", source).ready()

    estate.delete()

    assert site.names("ConfigMap") == ({"before", "after"} if how == "delete" else {"app"})


@pytest.mark.parametrize("other", ["declares it", "is broken", "does not"])
def test_a_task_that_becomes_a_hook_is_replaced_only_once_no_other_estate_may_take_it(site, git, other):
    theirs = Folder(git, "taker")
    taker = theirs.estate(site).ready().declare(suspend=True)
    estate, uid = site.estate("shop", [app(), pod("task")]).ready(), site.uid("Pod", "task")
    theirs.commit(*[pod("task")] * (other == "declares it"), broken=other == "is broken")

    estate.declare([app("2"), pod("task", ours="PreApply")])

    if other != "does not":
        assert f"{site.namespace}/taker" in estate.refused("AlreadyExists")
        assert site.uid("Pod", "task") == uid
        taker.delete()
        estate.reconcile()
    end(site, "task", after=uid)
    assert value(estate.ready().site) == "2"


def test_a_member_that_becomes_a_hook_is_never_deleted_for_it(site):
    site.grant_everything()
    definition, database = crd(site.group), manifest(f"{site.group}/v1", "Widget", "database")
    site.remove_later("CustomResourceDefinition", definition["metadata"]["name"])
    estate = site.estate("shop", [app(), definition, database], scope={"clusterResources": True}).ready()
    uid, hook = (
        site.uid(f"Widget.{site.group}", "database"),
        annotated(database, argo="PreSync", argo_policy="HookSucceeded"),
    )

    for number in "23":
        estate.declare([app(number), definition, hook]).ready()
    estate.declare([app(), definition]).settled()

    assert site.uid(f"Widget.{site.group}", "database") == uid


@pytest.mark.parametrize("how", [{"apply": "Never"}, {"helm": "pre-install"}])
def test_a_move_of_a_source_with_a_spared_member_deletes_nothing_and_runs_no_hook(site, how):
    source = [app(), mark("frozen", **how), mark("uninstall", helm="pre-delete")]
    old = site.estate("old", [app(), config_map("frozen")]).ready().declare(source).settled()
    site.estate("new", source).ready()

    old.delete()

    assert site.names("ConfigMap") == {"app", "frozen"}


@pytest.mark.parametrize(("shared", "seeds"), [(deployment("web"), 1), (app(), 2)])
def test_joining_a_workload_is_no_install_but_sharing_a_setting_is(site, shared, seeds):
    hook = generated(mark("seed-", helm="post-install"))
    site.estate("old", [shared, hook]).ready()

    site.estate("new", [shared, config_map("more"), hook]).ready()

    assert len([name for name in site.names("ConfigMap") if name.startswith("seed-")]) == seeds


def test_a_slow_migration_keeps_the_old_member_out_of_its_way(site):
    estate = site.estate("shop", [app()], timeout="1s").ready()
    estate.declare([app("2"), pod("migrate", ours="PreApply")]).refused("HookFailed")

    site.delete("ConfigMap", "app")

    assert (runs(estate.reconcile()), value(site)) == ([("migrate", "Running")], None)


def test_a_revert_during_a_rollback_does_not_skip_its_hooks(site):
    first = [app(), pod("down", helm="pre-rollback"), mark("after", helm="post-rollback")]
    estate = site.estate("shop", first).ready().declare([app("2")]).ready()
    estate.annotate("estate.dev/rollback", "1")
    is_running(estate, "down")

    estate.declare(first).refused("RollingOut")
    end(site, "down")

    assert estate.ready().site.get("ConfigMap", "after")


@pytest.mark.parametrize("spec", [{"hooks": "Skip"}, {"policy": {"existing": "Adopt"}}])
def test_a_plan_lists_the_hooks_that_could_run_only_later(site, spec):
    if "policy" in spec:
        site.create(app())
    hooks = [mark("wipe", ours="PreDelete"), mark("down", helm="pre-rollback")]
    estate = site.estate("shop", [app(), *hooks], approval="Manual", **spec)

    estate.refused("AwaitingApproval")

    phases = {each["object"]["name"]: each.get("phase") for each in estate.status["plan"]["changes"]}
    assert phases == {"app": None, "wipe": "PreDelete", "down": "PreApply of rollback"}


def test_a_finalizer_on_the_last_run_is_named(site):
    estate = site.estate("shop", [app(), hook := mark("migrate", argo="PreSync")], timeout="1s").ready()
    site.patch("ConfigMap", "migrate", {"metadata": {"finalizers": ["example.com/hook"]}})

    assert "example.com/hook" in estate.declare([app("2"), hook]).refused("HookFailed")
    site.patch("ConfigMap", "migrate", {"metadata": {"finalizers": None}})
    estate.ready()


def test_a_migration_runs_once_though_a_cluster_scoped_kind_arrives_during_the_rollout(site):
    site.grant_everything()
    late = annotated(manifest(f"{site.group}/v1", "Widget", "one"), wave=1)
    objects = [app(), late, generated(mark("migrate-", argo="PreSync"))]
    estate = site.estate("shop", objects, scope={"clusterResources": True})
    eventually(lambda: value(site))

    site.remove_later("CustomResourceDefinition", f"widgets.{site.group}")
    site.kube.apply(crd(site.group, scope="Cluster"))
    estate.ready()

    assert len([name for name in site.names("ConfigMap") if name.startswith("migrate-")]) == 1


def test_a_new_template_of_for_each_runs_the_hooks_and_a_new_target_does_not(site):
    def entries(text):
        made = config_map("${target.metadata.name}-made", {"key": text})
        return [{"duck": "podspecables.duck.estate.dev", "selector": {"matchLabels": {"logs": "ship"}}, "create": made}]

    site.grant_everything()
    estate = site.estate("shop", [app(), mark("hook", ours="PreApply")], forEach=entries("1")).ready()
    uid = site.uid("ConfigMap", "hook")
    site.create(deployment("target", labels={"logs": "ship"}))
    eventually(lambda: site.get("ConfigMap", "target-made"))
    assert site.uid("ConfigMap", "hook") == uid

    estate.declare(forEach=entries("2")).ready()

    assert site.uid("ConfigMap", "hook") != uid


def test_delete_hooks_wait_for_a_migration_at_work(site):
    estate = site.estate("shop", [app()]).ready()
    estate.declare([app("2"), pod("migrate", ours="PreApply"), pod("backup", ours="PreDelete")])
    end(site, "migrate", "Running")

    estate.delete(wait=False)
    eventually(lambda: "of the last revision" in estate.refused("Deleting"))
    assert site.names("Pod") == {"migrate"}
    end(site, "migrate")

    is_running(estate, "backup")


def test_a_hook_that_hangs_gives_its_pods_cause(site):
    estate = site.estate("shop", [annotated(job("migrate"), ours="PreApply")])
    unscheduled = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no node has room"}

    site.patch(
        "Pod",
        eventually(lambda: site.names("Pod")).pop(),
        {"status": {"conditions": [unscheduled]}},
        subresource="status",
    )

    eventually(lambda: "no node has room" in estate.refused("RollingOut"))


@pytest.mark.parametrize("is_a_member", [False, True])
def test_a_delete_policy_never_takes_an_object_that_was_no_hook(site, is_a_member):
    site.create(config_map("settings", {"token": "precious"}))
    hook = annotated(config_map("settings", {"mode": "migrate"}), helm="pre-install", helm_policy="hook-succeeded")
    estate = site.estate(
        "shop", [hook, config_map("settings" if is_a_member else "other")], policy={"existing": "Adopt"}
    )
    estate.settled() if is_a_member else estate.refused("AlreadyExists")
    assert site.get("ConfigMap", "settings")["data"]["token"] == "precious"


@pytest.mark.parametrize("phase", ["PreDelete", "PostDelete"])
def test_a_kept_member_stands_in_for_a_delete_hook_of_its_name(site, phase):
    member = config_map("settings", {"token": "precious"}, annotations={"estate.dev/prune": "disabled"})
    hook = annotated(config_map("settings", {"mode": "cleanup"}), ours=phase)
    site.estate("shop", [config_map("other"), member, hook]).ready().delete()
    assert site.get("ConfigMap", "settings")["data"] == {"token": "precious"}


@pytest.mark.parametrize("becomes_a_hook", [True, False])
def test_a_job_that_has_become_a_hook_that_never_ran_is_released(site, becomes_a_hook):
    task = annotated(job("task"), helm="pre-install") if becomes_a_hook else job("task")
    estate = site.estate("shop", [app(), job("task")]).ready().declare([app("2"), task]).ready()
    estate.declare([app("3")]).settled()
    assert bool(site.get("Job", "task")) == becomes_a_hook
