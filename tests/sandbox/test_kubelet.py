"""Simulated pods and volumes, under the real controllers."""

import pytest

from estate.sandbox.control_plane import ControlPlane
from estate.sandbox.errors import SandboxError
from estate.sandbox.kubelet import Kubelet
from estate.sandbox.node import NODE
from tests.harness.kube import Kube, KubeError
from tests.harness.manifests import (
    claim,
    claim_spec,
    config_map,
    deployment,
    job,
    manifest,
    pod_template,
    service,
    stateful_set,
)
from tests.harness.programs import PROGRAMS
from tests.harness.site import Site
from tests.harness.waiting import eventually

pytestmark = pytest.mark.usefixtures("kubelet")


@pytest.fixture
def team(kube):
    """A site without an operator."""
    site = Site(kube)
    eventually(lambda: site.get("ServiceAccount", "default"))  # a bare pod is refused before that
    yield site
    site.close()


@pytest.fixture
def kubectl(control_plane, team):
    return lambda command: control_plane.kubectl(f"--namespace={team.namespace}", *command.split())


def pod(name, image="web:1", **spec):
    template = pod_template(name, image)
    return manifest("v1", "Pod", name, labels={"app": name}, spec=template["spec"] | spec)


def mounting(name):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]


def storage_class(team, **fields):
    team.kube.create(manifest("storage.k8s.io/v1", "StorageClass", team.namespace, provisioner="a.test/b", **fields))
    team.remove_later("StorageClass", team.namespace)
    return team.namespace


def volume(team, class_name):
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "2Gi"}, "storageClassName": class_name}
    spec["csi"] = {"driver": "a.test", "volumeHandle": "one"}
    team.kube.create(manifest("v1", "PersistentVolume", team.namespace, spec=spec))
    team.remove_later("PersistentVolume", team.namespace)
    eventually(lambda: team.get("PersistentVolume", team.namespace)["status"]["phase"] == "Available")
    return team.namespace


def bound_volume(team, name):
    eventually(lambda: team.get("PersistentVolumeClaim", name)["status"]["phase"] == "Bound")
    return team.get("PersistentVolumeClaim", name)["spec"]["volumeName"]


def condition(body, name):
    return next((each for each in body["status"].get("conditions", ()) if each["type"] == name), {})


def is_ready(body):
    return condition(body, "Ready").get("status") == "True"


def states(body):
    """Each container's state, or the reason for it."""
    statuses = body["status"].get("initContainerStatuses", []) + body["status"].get("containerStatuses", [])
    return {each["name"]: about.get("reason", state) for each in statuses for state, about in each["state"].items()}


def whole_pass(team):
    """Waits for a new claim and its pod. After that, what has not happened to older objects was not going to."""
    team.create(claim("marker"))
    team.create(pod("marker", volumes=mounting("marker")))
    eventually(lambda: is_ready(team.get("Pod", "marker")))


def test_a_rolling_update_completes_and_the_old_pods_go(team, kubectl):
    team.apply(deployment("web", replicas=3))
    kubectl("rollout status deployment/web --timeout=30s")
    old = team.names("Pod")
    team.apply(deployment("web", "web:2", replicas=3))
    kubectl("rollout status deployment/web --timeout=30s")
    eventually(lambda: not old & team.names("Pod"))
    assert len(old) == len(team.names("Pod")) == 3


def test_a_stateful_set_gets_its_claims_and_keeps_them_through_an_update(team, kubectl):
    for image in ("db:1", "db:2"):
        database = stateful_set("db", image=image)
        database["spec"]["replicas"] = 2
        team.apply(database)
        kubectl("rollout status statefulset/db --timeout=30s")
        assert team.get("Pod", "db-0")["status"]["containerStatuses"][0]["image"] == image
    assert bound_volume(team, "data-db-0") != bound_volume(team, "data-db-1")


def test_a_daemon_set_for_linux_gets_one_pod(team, kubectl):
    template = pod_template("agent")
    template["spec"]["nodeSelector"] = {"kubernetes.io/os": "linux"}
    spec = {"selector": {"matchLabels": {"app": "agent"}}, "template": template}
    team.apply(manifest("apps/v1", "DaemonSet", "agent", spec=spec))
    kubectl("rollout status daemonset/agent --timeout=30s")
    assert team.get("DaemonSet", "agent")["status"]["numberReady"] == 1


def test_a_job_completes_even_with_a_sidecar(team, kubectl):
    task = job("task")
    task["spec"]["completions"] = 2
    task["spec"]["template"]["spec"]["initContainers"] = [{"name": "proxy", "image": "a:1", "restartPolicy": "Always"}]
    team.apply(task)
    kubectl("wait --for=condition=Complete job/task --timeout=30s")
    finished = [states(each) for each in team.kube.list("Pod", team.namespace)]
    assert finished == [{"proxy": "Completed", "main": "Completed"}] * 2


def test_a_job_with_a_broken_image_fails_at_its_deadline(team, kubectl):
    task = job("task", "task:broken")
    task["spec"]["activeDeadlineSeconds"] = 1
    team.apply(task)
    kubectl("wait --for=condition=Failed job/task --timeout=30s")
    eventually(lambda: not team.names("Pod"))


def test_a_pod_runs_after_its_init_containers_and_goes_when_deleted(team, kubectl):
    init = [{"name": "setup", "image": "a:1"}, {"name": "proxy", "image": "a:1", "restartPolicy": "Always"}]
    team.create(pod("web", initContainers=init))
    kubectl("wait --for=condition=Ready pod/web --timeout=30s")
    assert states(team.get("Pod", "web")) == {"setup": "Completed", "proxy": "running", "main": "running"}
    kubectl("delete pod/web --timeout=20s")
    assert team.get("Pod", "web") is None


def test_only_the_tag_broken_keeps_a_container_waiting(team):
    images = {"tag": "web:broken", "digest": f"web:broken@sha256:{'0' * 64}", "name": "broken", "part": "a:unbroken"}
    team.create(pod("web", containers=[{"name": name, "image": image} for name, image in images.items()]))
    found = eventually(lambda: states(team.get("Pod", "web")))
    assert found == {"tag": "ImagePullBackOff", "digest": "ImagePullBackOff", "name": "running", "part": "running"}
    body = team.get("Pod", "web")
    assert (body["status"]["phase"], is_ready(body)) == ("Pending", False)
    assert '"web:broken": ErrImagePull' in body["status"]["containerStatuses"][0]["state"]["waiting"]["message"]


def test_a_pod_follows_its_image_from_broken_to_working_and_back(team, kubectl):
    team.create(pod("web", initContainers=[{"name": "setup", "image": "a:broken"}]))
    assert eventually(lambda: states(team.get("Pod", "web"))) == {
        "setup": "ImagePullBackOff",
        "main": "PodInitializing",
    }
    kubectl("set image pod/web setup=a:1")
    eventually(lambda: is_ready(team.get("Pod", "web")))
    assert states(team.get("Pod", "web")) == {"setup": "Completed", "main": "running"}
    kubectl("set image pod/web main=web:broken")
    eventually(lambda: states(team.get("Pod", "web")) == {"setup": "Completed", "main": "ImagePullBackOff"})
    assert not is_ready(team.get("Pod", "web"))


def test_a_pod_waits_for_its_scheduling_gate_its_claim_and_its_readiness_gate(team):
    gates = {"schedulingGates": [{"name": "a.test/go"}], "readinessGates": [{"conditionType": "a.test/up"}]}
    team.create(pod("web", volumes=mounting("data"), **gates))
    team.patch("Pod", "web", {"spec": {"schedulingGates": None}})
    eventually(lambda: "not bound: data" in condition(team.get("Pod", "web"), "PodScheduled").get("message", ""))
    team.create(claim("data"))
    eventually(lambda: condition(team.get("Pod", "web"), "Ready").get("reason") == "ReadinessGatesNotReady")
    passed = {"status": {"conditions": [{"type": "a.test/up", "status": "True"}]}}
    team.patch("Pod", "web", passed, type="strategic", subresource="status")
    eventually(lambda: is_ready(team.get("Pod", "web")))


def test_a_pod_gets_its_ephemeral_volume(team):
    team.create(pod("web", volumes=[{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}}]))
    eventually(lambda: is_ready(team.get("Pod", "web")))
    assert team.get("PersistentVolumeClaim", "web-tmp")["status"]["phase"] == "Bound"


@pytest.mark.parametrize("named", ["no class", "a class", "a missing class"])
def test_a_claim_binds_and_its_volume_goes_with_it(team, kubectl, named):
    names = {"no class": None, "a class": storage_class(team), "a missing class": "missing"}
    team.create(claim("data", storageClassName=names[named]))
    name = bound_volume(team, "data")
    kubectl("delete pvc/data --timeout=30s")
    eventually(lambda: team.get("PersistentVolume", name) is None)


def test_a_class_that_retains_keeps_the_volume(team):
    team.create(claim("data", storageClassName=storage_class(team, reclaimPolicy="Retain")))
    name = bound_volume(team, "data")
    team.delete("PersistentVolumeClaim", "data")
    eventually(lambda: team.get("PersistentVolume", name)["status"]["phase"] == "Released")
    whole_pass(team)
    assert team.get("PersistentVolume", name)
    team.patch("PersistentVolume", name, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
    eventually(lambda: team.get("PersistentVolume", name) is None)


@pytest.mark.parametrize("volume_exists", [False, True])
def test_a_claim_that_waits_for_a_consumer_binds_only_once_a_pod_uses_it(team, volume_exists):
    late = storage_class(team, volumeBindingMode="WaitForFirstConsumer")
    existing = volume(team, late) if volume_exists else None
    uid = team.create(claim("data", storageClassName=late))["metadata"]["uid"]
    whole_pass(team)
    assert team.get("PersistentVolumeClaim", "data")["status"]["phase"] == "Pending"
    team.create(pod("web", volumes=mounting("data")))
    eventually(lambda: is_ready(team.get("Pod", "web")))
    assert bound_volume(team, "data") == (existing or f"pvc-{uid}")


def test_a_claim_that_names_a_volume_is_left_to_the_real_controller(team):
    uid = team.create(claim("data", storageClassName="manual", volumeName=volume(team, "manual")))["metadata"]["uid"]
    assert bound_volume(team, "data") == team.namespace
    whole_pass(team)
    assert team.get("PersistentVolume", f"pvc-{uid}") is None


def test_deleting_a_namespace_finishes(team):
    # The namespace controller looks again only after half of the longest grace period.
    team.create(pod("web", terminationGracePeriodSeconds=1))
    team.create(claim("data"))
    name = bound_volume(team, "data")
    eventually(lambda: is_ready(team.get("Pod", "web")))
    team.delete("Namespace", team.namespace)
    eventually(lambda: team.get("Namespace", team.namespace) is team.get("PersistentVolume", name) is None, 60)


def test_the_api_server_has_no_address_to_dial_for_a_webhook_or_for_logs(control_plane, team, kubectl):
    team.apply(service("hook", 443))
    team.create(pod("hook"))
    eventually(lambda: is_ready(team.get("Pod", "hook")))
    # Checked before any call, so that this test cannot dial out even when it fails.
    assert not {"podIP", "podIPs", "hostIP"} & team.get("Pod", "hook")["status"].keys()
    assert "addresses" not in team.get("Node", NODE)["status"]
    eventually(lambda: team.names("EndpointSlice") and team.names("Endpoints"))
    assert "--enable-aggregator-routing" in control_plane.running["kube-apiserver"].process.args
    hook = {
        "name": "hook.example.com",
        "clientConfig": {"service": {"namespace": team.namespace, "name": "hook"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": team.namespace}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    kind = "ValidatingWebhookConfiguration"
    team.kube.create(manifest("admissionregistration.k8s.io/v1", kind, team.namespace, webhooks=[hook]))
    team.remove_later(kind, team.namespace)

    def refusal():
        try:
            team.create(config_map("probe"))
        except KubeError as error:
            return error.message
        team.delete("ConfigMap", "probe")
        return None

    assert 'no endpoints available for service "hook"' in eventually(refusal)
    with pytest.raises(SandboxError, match="no preferred addresses found"):
        kubectl("logs hook")


def test_the_operators_own_pods_are_never_scheduled(kube):
    def explained():
        found = kube.list("Pod", "estate-system", "app.kubernetes.io/name=estate-operator")
        return found if all(condition(each, "PodScheduled") for each in found) else None

    for each in eventually(explained):
        assert each["status"]["phase"] == "Pending"
        assert "runs beside the cluster" in condition(each, "PodScheduled")["message"]


def test_an_estate_that_waits_is_ready_unless_an_image_is_broken(site):
    others = [stateful_set("db"), job("task"), claim("data")]
    estate = site.estate("shop", [deployment("web"), *others], wait=True).ready()
    estate.declare([deployment("web", "web:broken"), *others])
    eventually(lambda: {"main": "ImagePullBackOff"} in map(states, site.kube.list("Pod", site.namespace)))
    estate.reconcile().refused("Unhealthy")
    assert [each["object"]["name"] for each in estate.status["unhealthy"]] == ["web"]
    estate.declare([deployment("web", "web:2"), *others]).ready()


def test_it_survives_a_restart_of_the_api_server_and_removes_its_node_at_the_end():
    with ControlPlane(PROGRAMS) as plane:
        kube = Kube(plane.kubeconfig)
        with Kubelet(plane) as kubelet:
            beat = condition(kube.get("Node", NODE), "Ready")["lastHeartbeatTime"]
            plane.restart("kube-apiserver")
            kube.create(pod("web") | {"metadata": {"name": "web", "namespace": "default"}})
            eventually(lambda: is_ready(kube.get("Pod", "web", "default")))
            eventually(lambda: condition(kube.get("Node", NODE), "Ready")["lastHeartbeatTime"] > beat)
            kubelet.check()
        assert kube.list("Node") == []
