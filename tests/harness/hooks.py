"""Hooks and workloads that end when the test says so, and a record of what was made and deleted."""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.harness.manifests import manifest, pod_template
from tests.harness.waiting import eventually

OURS, HELM, ARGO = "estate.dev/hook", "helm.sh/hook", "argocd.argoproj.io/hook"


def annotated(obj, **annotations):
    keys = {
        "role": "estate.dev/role",
        "ours": OURS,
        "helm": HELM,
        "argo": ARGO,
        "wave": "estate.dev/wave",
        "apply": "estate.dev/apply",
        "weight": f"{HELM}-weight",
        "helm_policy": f"{HELM}-delete-policy",
        "argo_policy": f"{ARGO}-delete-policy",
    }
    more = {keys[key]: str(value) for key, value in annotations.items()}
    return obj | {"metadata": obj["metadata"] | {"annotations": obj["metadata"].get("annotations", {}) | more}}


def pod(name, image="task:1", **annotations):
    """Without the simulated kubelet it stays Pending."""
    spec = pod_template(name, image)["spec"] | {"restartPolicy": "Never"}
    return annotated(manifest("v1", "Pod", name, spec=spec), **annotations)


def generated(obj):
    metadata = {key: value for key, value in obj["metadata"].items() if key != "name"}
    return obj | {"metadata": metadata | {"generateName": obj["metadata"]["name"]}}


def end(site, name, phase="Succeeded", after=None):
    """Waits for a pod that is not the one with the UID `after`, and sets its phase. Returns its UID."""
    uid = eventually(lambda: (found := site.uid("Pod", name)) != after and found)
    site.patch("Pod", name, {"status": {"phase": phase}}, subresource="status")
    return uid


def runs(estate):
    return [(each["object"]["name"], each["state"]) for each in estate.status.get("rollout", {}).get("hooks", ())]


class Journal:
    """What is made and deleted from now on. One etcd numbers the writes of all kinds, so they can be put in order."""

    def __init__(self, kube, namespace, *kinds):
        self._kube = kube
        paths = [kube.path(kind, namespace=namespace) for kind in kinds]
        self._since = {p: kube.request("GET", p, query={"limit": 1})["metadata"]["resourceVersion"] for p in paths}

    def changes(self):
        """Each object with "+" or "-"."""
        with ThreadPoolExecutor(len(self._since)) as threads:
            found = [event for events in threads.map(self._watch, self._since) for event in events]
        found.sort(key=lambda event: int(event["object"]["metadata"]["resourceVersion"]))
        signs = {"ADDED": "+", "DELETED": "-"}
        return [(signs[each["type"]], each["object"]) for each in found if each["type"] in signs]

    def lines(self):
        """As in "+migrate"."""
        named = ((sign, body["metadata"]["name"]) for sign, body in self.changes())
        return [sign + name for sign, name in named if name not in ("default", "kube-root-ca.crt")]

    def _watch(self, path):
        query = f"watch=true&timeoutSeconds=1&resourceVersion={self._since[path]}"

        def read():
            """A busy server may spend the whole second on opening the watch."""
            lines = self._kube.text(f"{path}?{query}").splitlines()
            events = [json.loads(line) for line in lines if line.startswith('{"type"')]
            assert not [each for each in events if each["type"] == "ERROR"]
            return (events,)

        return eventually(read)[0]
