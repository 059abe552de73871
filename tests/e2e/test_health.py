"""Health, `wait` and `dependsOn`. There is no kubelet, so the tests write the statuses that one would."""

from estate.plan.health import State, assess
from tests.harness.manifests import binding, config_map, crd, deployment, manifest, role, rule, secret
from tests.harness.site import text_of
from tests.harness.waiting import eventually


def widget(site):
    site.grant_everything()
    site.kube.apply(crd(site.group))
    return manifest(f"{site.group}/v1", "Widget", "one")


def report(site, **status):
    site.patch(f"Widget.{site.group}", "one", {"status": status}, "widget-controller")


def test_without_wait_an_estate_is_ready_while_a_member_is_progressing(site):
    estate = site.estate("shop", [deployment("web")]).ready()
    assert [each["object"]["name"] for each in estate.until("Healthy", "Progressing")["unhealthy"]] == ["web"]
    assert assess(estate.get()).state is State.CURRENT


def test_with_wait_ready_follows_a_deployments_pods(site):
    estate = site.estate("shop", [deployment("web")], wait=True)
    estate.refused("Unhealthy")
    assert assess(estate.get()).state is State.PROGRESSING
    [pod] = eventually(lambda: site.names("Pod"))
    running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    site.patch("Pod", pod, {"status": running}, subresource="status")
    estate.ready().until("Healthy", "True")
    assert estate.condition("Reconciling") is estate.condition("Stalled") is None


def test_progressing_becomes_failed_after_the_timeout(site):
    estate = site.estate("shop", [deployment("web")], wait=True, timeout="1s")
    assert "after 1s" in estate.until("Healthy", "Failed")["unhealthy"][0]["message"]
    assert assess(estate.get()).state is State.FAILED


def test_a_kind_that_nobody_registered_is_judged_by_its_conditions_and_shows_its_address(site):
    estate = site.estate("shop", [widget(site)], wait=True).ready()
    report(site, conditions=[{"type": "Ready", "status": "False", "message": "warming up"}])
    assert "warming up" in estate.refused("Unhealthy")
    report(site, conditions=[{"type": "Ready", "status": "True"}], address={"url": "http://one.example.com"})
    [address] = estate.ready().status["addresses"]
    assert (address["object"]["name"], address["url"]) == ("one", "http://one.example.com")


def says(estate, words):
    return eventually(lambda: words in (message := estate.refused("Unhealthy")) and message)


def container_is(site, state, **more):
    [pod] = eventually(lambda: site.names("Pod"))
    container = {"name": "main", "image": "web:1", "imageID": "", "ready": False, "restartCount": 0, "state": state}
    site.patch("Pod", pod, {"status": {"containerStatuses": [container | more]}}, subresource="status")


def test_a_kind_that_reports_available_and_healthy_is_not_ready_while_they_are_false(site):
    estate = site.estate("shop", [widget(site)], wait=True).ready()
    report(site, conditions=[{"type": name, "status": "False"} for name in ("Available", "Healthy")])
    assert "Available is False" in estate.refused("Unhealthy")
    report(site, conditions=[{"type": name, "status": "True"} for name in ("Available", "Healthy")])
    estate.ready()


def test_a_pods_cause_is_followed_though_its_workload_stands_still_and_restarts_write_no_status(site):
    web = deployment("web")
    web["spec"]["template"]["spec"]["volumes"] = [{"name": "settings", "configMap": {"name": "settings"}}]
    estate = site.estate("shop", [web], wait=True)
    container_is(site, {"waiting": {"reason": "ContainerCreating"}})
    says(estate, "it mounts the ConfigMap settings, which does not exist")
    standing, crashed = site.version("Deployment", "web"), {"terminated": {"exitCode": 3, "reason": "Error"}}
    container_is(site, {"waiting": {"reason": "CrashLoopBackOff"}}, lastState=crashed, restartCount=2)
    says(estate, "container main keeps crashing (CrashLoopBackOff), with exit code 3")
    assert site.version("Deployment", "web") == standing

    witness = site.estate("witness", [], health={"objects": [{"kind": "Pod", "name": site.names("Pod").pop()}]})
    says(witness, "exit code 3")
    written = site.version("Estate", "shop")
    container_is(site, {"running": {}}, lastState=crashed, restartCount=3)
    container_is(site, crashed, lastState=crashed, restartCount=4)
    witness.declare(timeout="3s").until("Healthy", "Failed")  # by now both have looked again
    assert site.version("Estate", "shop") == written


def test_an_account_that_may_not_list_pods_gets_the_workloads_own_words(site):
    site.apply(manifest("v1", "ServiceAccount", "narrow"))
    site.apply(role("narrow", rule("apps", "deployments", "*")))
    site.apply(binding("narrow", "narrow", site.namespace, "narrow", role_kind="Role"))
    estate = site.estate("shop", [deployment("web")], wait=True, serviceAccountName="narrow")
    container_is(site, {"waiting": {"reason": "ErrImagePull"}})
    says(estate, "pods are available")
    assert estate.reconcile().refused("Unhealthy").endswith("0 of 1 pods are available.")
    assert "warnings" not in estate.status


def test_a_rule_judges_its_kind_and_a_change_of_the_rule_counts_at_once(site):
    phases = {"apiVersion": f"{site.group}/v1", "kind": "Widget", "failed": "status.phase == 'Broken'"}
    health = {"rules": [phases | {"current": "status.phase == 'Up'"}]}
    estate = site.estate("shop", [widget(site)], wait=True, health=health)
    says(estate, "there is no field status")
    report(site, phase="Broken")
    assert "rules[0].failed is true" in estate.until("Healthy", "Failed")["unhealthy"][0]["message"]
    report(site, phase="Up", conditions=[{"type": "Ready", "status": "False"}])
    estate.ready()
    estate.declare(health={"rules": [phases | {"current": "status.phase == 'Done'"}]})
    says(estate, "rules[0].current is false")
    estate.declare(health={"rules": []})
    says(estate, "Ready is False")


def test_a_rule_that_does_not_compile_stops_the_revision_and_an_error_shows_no_secret(site):
    def health(current):
        return {"rules": [{"apiVersion": "v1", "kind": "Secret", "current": current}]}

    estate = site.estate("shop", [secret("db", {"password": "hunter2"})], wait=True, health=health("data.a =="))
    assert "spec.health.rules[0].current does not compile: line 1" in estate.refused("InvalidSpec")
    assert site.names("Secret") == set()
    estate.declare(health=health("data[string(base64.decode(data.password))] == ''"))
    says(estate, "cannot be evaluated")
    assert "hunter2" not in str(estate.status)


def test_objects_are_all_that_ready_waits_for_members_or_not(site):
    named = [{"apiVersion": "v1", "kind": "ConfigMap", "name": name} for name in ("ours", "theirs")]
    estate = site.estate("shop", [config_map("ours"), deployment("web")], health={"objects": named}, interval="1h")
    assert estate.refused("Unhealthy") == f"ConfigMap {site.namespace}/theirs: it does not exist."
    site.create(config_map("theirs"))
    estate.ready()
    estate.declare(health={"objects": [{"kind": "Deployment", "name": "web"}]})
    says(estate, f"Deployment {site.namespace}/web")
    estate.declare(health={"objects": [{"kind": "ConfigMap", "name": "kube-root-ca.crt", "namespace": "default"}]})
    says(estate, "Grant that to the account")


def test_an_ignored_member_does_not_count(site):
    estate = site.estate("shop", [deployment("web"), deployment("canary")], wait=True)
    estate.declare(health={"ignore": [{"kind": "Deployment", "name": "can*"}]})
    assert [each["object"]["name"] for each in estate.until("Ready", "Unhealthy")["unhealthy"]] == ["web"]
    estate.declare(health={"ignore": [{"kind": "Deployment"}]}).ready()


def test_an_estate_that_declares_itself_waits_only_for_its_other_members(site, git):
    repository = git.repository()
    spec = {"source": {"git": {"url": repository.url}}, "wait": True, "policy": {"existing": "Adopt"}}
    itself = manifest("estate.dev/v1alpha1", "Estate", "root", spec=spec)
    repository.commit({"all.yaml": text_of([itself, deployment("web")])})
    estate = site.estate("root", **spec)
    assert [each["object"]["name"] for each in estate.until("Ready", "Unhealthy")["unhealthy"]] == ["web"]
    repository.commit({"all.yaml": text_of([itself])})
    estate.reconcile().ready()
    assert site.members_of("Estate", "root") == {"root": "owner"}


def test_a_dependant_waits_and_is_woken_by_an_event(site):
    app = site.estate("app", [config_map("app")], dependsOn=[{"name": "base"}], interval="1h")
    assert "does not exist" in app.refused("DependencyNotReady")
    base = site.estate("base", [deployment("base")], wait=True)
    base.refused("Unhealthy")
    app.reconcile().refused("DependencyNotReady")
    assert site.names("ConfigMap") == set()
    base.declare(wait=False)
    app.ready()


def test_a_cycle_is_reported_by_name(site):
    estates = [
        site.estate(name, [config_map(name)], dependsOn=[{"name": needed}]) for name, needed in ("ab", "bc", "ca")
    ]
    cycle = " -> ".join(f"{site.namespace}/{name}" for name in "abca")
    eventually(lambda: cycle in estates[0].refused("DependencyNotReady"))
    estates[2].declare(dependsOn=[])
    estates[0].ready()


def test_a_dependency_in_another_namespace_needs_the_right_to_read_it(site, new_site):
    other = new_site()
    other.estate("base", [config_map("base")]).ready()
    app = site.estate("app", [config_map("app")], dependsOn=[{"name": "base", "namespace": other.namespace}])
    assert "dependsOn" in app.refused("Forbidden")
    site.grant_everything()
    app.ready()


def test_a_rule_for_a_kind_that_is_not_served_gets_a_warning(site):
    rules = [{"apiVersion": f"{site.group}/v1", "kind": kind, "current": "true"} for kind in ("Widget", "widget")]
    [warning] = site.estate("shop", [widget(site)], health={"rules": rules}).ready().status["warnings"]
    assert ("rules[1]" in warning["message"], "Write Widget." in warning["message"]) == (True, True)
