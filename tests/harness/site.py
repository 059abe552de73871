"""A team's namespace with its account, and handles on the Estates in it."""

import json
import secrets
from contextlib import suppress

from tests.harness.kube import KubeError
from tests.harness.manifests import binding, deployment, manifest, role
from tests.harness.waiting import eventually


def text_of(objects):
    """One object to a line, after a separator: the nth is at line 2n."""
    return "".join(f"---\n{json.dumps(each)}\n" for each in objects)


def roles(body):
    """The Estates whose label the object carries, by name, with their roles."""
    labels = body["metadata"].get("labels", {})
    return {key.partition("/")[2]: part for key, part in labels.items() if ".member.estate.dev/" in key}


def discard(kube, estate):
    """Takes an Estate away from the operator at once, and leaves its members."""
    place = estate["metadata"]["name"], estate["metadata"]["namespace"]
    with suppress(KubeError):
        kube.patch("Estate", *place, {"spec": {"suspend": True}, "metadata": {"finalizers": None}})
        kube.delete("Estate", *place)


class Site:
    """Its account `estate` is `admin` of the namespace and no more, until `grant_everything`."""

    def __init__(self, kube, namespace=None):
        self.kube = kube
        self.namespace = namespace or f"test-{secrets.token_hex(4)}"
        self.group = f"{self.namespace}.example.com"  # for CRDs that no other test knows
        self.account = kube.acting_as(f"system:serviceaccount:{self.namespace}:estate")
        self._cluster_wide = []
        kube.apply(manifest("v1", "Namespace", self.namespace))
        self.apply(manifest("v1", "ServiceAccount", "estate"))
        self.apply(binding("estate", "admin", self.namespace))
        eventually(lambda: self.may("patch", "configmaps"))

    def may(self, verb, resource, group=""):
        attributes = {"verb": verb, "group": group, "resource": resource, "namespace": self.namespace}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return self.account.request("POST", path, {"spec": {"resourceAttributes": attributes}})["status"]["allowed"]

    def grant_everything(self):
        self.kube.apply(binding(self.namespace, "cluster-admin", self.namespace, kind="ClusterRoleBinding"))
        self.remove_later("ClusterRoleBinding", self.namespace)
        eventually(lambda: self.may("escalate", "clusterroles", "rbac.authorization.k8s.io"))

    def grant(self, *rules):
        """Cluster-wide."""
        name = f"{self.namespace}-{secrets.token_hex(2)}"
        self.kube.apply(role(name, *rules, kind="ClusterRole"))
        self.kube.apply(binding(name, name, self.namespace, kind="ClusterRoleBinding"))
        self.remove_later("ClusterRoleBinding", name)
        [verb, *_], [resource], [group] = (rules[0][key] for key in ("verbs", "resources", "apiGroups"))
        eventually(lambda: self.may(verb, resource, group))

    def remove_later(self, kind, name):
        """For a cluster-scoped object that would disturb other tests."""
        self._cluster_wide.append((kind, name))

    def estate(self, name="shop", objects=None, **spec):
        """Orphans get no grace, unless `prune` says so."""
        estate = Estate(self, name)
        estate.declare(objects, **spec)
        return estate

    def placed(self, obj):
        return {**obj, "metadata": {"namespace": self.namespace, **obj["metadata"]}}

    def apply(self, obj, manager="test", force=False):
        return self.kube.apply(self.placed(obj), manager, force)

    def create(self, obj, manager="test"):
        return self.kube.create(self.placed(obj), manager)

    def get(self, kind, name):
        return self.kube.get(kind, name, self.namespace)

    def uid(self, kind, name):
        return (self.get(kind, name) or {"metadata": {}})["metadata"].get("uid")

    def is_going(self, kind, name):
        """Whether it is being deleted, or has gone."""
        body = self.get(kind, name)
        return body is None or "deletionTimestamp" in body["metadata"]

    def version(self, kind, name):
        return self.get(kind, name)["metadata"]["resourceVersion"]

    def names(self, kind):
        found = {each["metadata"]["name"] for each in self.kube.list(kind, self.namespace)}
        return found - {"kube-root-ca.crt"}

    def patch(self, kind, name, body, manager="kubectl-edit", **options):
        return self.kube.patch(kind, name, self.namespace, body, manager, **options)

    def delete(self, kind, name):
        return self.kube.delete(kind, name, self.namespace)

    def managers(self, kind, name):
        return {entry["manager"] for entry in self.get(kind, name)["metadata"].get("managedFields", ())}

    def members_of(self, kind, name):
        return roles(self.get(kind, name))

    def outlast_timeouts(self):
        """Returns once the operator has seen a `timeout` of 2s pass, and so any of 1s that had begun before."""
        witness = self.estate(
            "witness", [deployment("witness", "web:broken")], timeout="2s", policy={"shared": "Refuse"}
        )
        witness.until("Healthy", "Failed")
        witness.delete()

    def close(self):
        with suppress(KubeError):
            for estate in self.kube.list("Estate", self.namespace):
                discard(self.kube, estate)
        for kind, name in self._cluster_wide:
            self.kube.delete(kind, name)


class Estate:
    def __init__(self, site, name):
        self.site = site
        self.name = name
        self.manager = f"estate:{site.namespace}/{name}"
        self.spec = {"prune": {"grace": "0s"}}

    def declare(self, objects=None, **spec):
        """Replaces the inline source if objects are given, and the named fields of the spec."""
        if "prune" in spec:
            spec["prune"] = {"grace": "0s", **spec["prune"]}
        self.spec |= spec
        if objects is not None:
            self.spec["source"] = {"inline": objects if isinstance(objects, str) else text_of(objects)}
        self.site.apply(manifest("estate.dev/v1alpha1", "Estate", self.name, spec=self.spec), force=True)
        return self

    def get(self):
        return self.site.get("Estate", self.name)

    @property
    def status(self):
        return self.get().get("status", {})

    def condition(self, type):
        return next((each for each in self.status.get("conditions", ()) if each["type"] == type), None)

    def until(self, type, state, timeout=30):
        """Waits until the condition, at the present generation, has this status or reason. Returns the status."""
        __tracebackhide__ = True

        def reached():
            body = self.get()
            status = body.get("status", {})
            current = [
                c for c in status.get("conditions", ()) if c["observedGeneration"] == body["metadata"]["generation"]
            ]
            seen = any(c["type"] == type and state in (c["status"], c["reason"]) for c in current)
            assert seen, json.dumps(status)[:3000]
            return status

        return eventually(reached, timeout)

    def ready(self, timeout=30):
        self.until("Ready", "True", timeout)
        return self

    def settled(self):
        """Ready, with nothing left to prune."""
        self.ready().until("Pruned", "True")
        return self

    def refused(self, reason, timeout=30):
        """Waits until Ready has this reason, and returns its message."""
        conditions = self.until("Ready", reason, timeout)["conditions"]
        return next(each["message"] for each in conditions if each["type"] == "Ready")

    def held(self, reason):
        """Waits until something is held for this reason, and returns the names of those listed."""
        return {each["object"]["name"] for each in self.until("Pruned", reason)["held"] if each["reason"] == reason}

    def holds(self, **reasons):
        """Waits until the objects named are held, as in `holds(Claimed=["web"])`. Returns the messages by name."""
        __tracebackhide__ = True
        wanted = {name: reason for reason, names in reasons.items() for name in names}

        def reached():
            body = self.get()
            assert body, "the Estate has gone"
            status = body.get("status", {})
            judged = [each["observedGeneration"] for each in status.get("conditions", ()) if each["type"] == "Pruned"]
            assert judged == [body["metadata"]["generation"]], json.dumps(status)[:3000]
            held = {each["object"]["name"]: each for each in status.get("held", ())}
            assert {name: held[name]["reason"] for name in wanted if name in held} == wanted, json.dumps(status)[:3000]
            return {name: each["message"] for name, each in held.items()}

        return eventually(reached)

    def planned(self):
        """The names of the objects that await approval."""
        return {each["object"]["name"] for each in self.status.get("plan", {}).get("changes", ())}

    def annotate(self, key, value):
        self.site.patch("Estate", self.name, {"metadata": {"annotations": {key: value}}})

    def reconcile(self, timeout=30):
        """Forces a whole pass and waits for its end. After it, what has not happened was not going to."""
        token = secrets.token_hex(4)
        self.annotate("estate.dev/reconcile", token)
        eventually(lambda: self.status.get("lastHandledReconcile") == token, timeout)
        return self

    def look(self):
        """Waits for the end of a pass that, unlike `reconcile`, forces nothing."""
        self.declare(timeout=f"{600 + self.get()['metadata']['generation']}s")
        generation = self.get()["metadata"]["generation"]
        eventually(lambda: (self.condition("Pruned") or {}).get("observedGeneration") == generation)
        return self

    def approve(self):
        digest = eventually(lambda: self.status.get("plan"))["digest"]
        self.annotate("estate.dev/approve", digest)
        eventually(lambda: self.status.get("lastHandledApproval") == digest)
        return digest

    def events(self, reason=None):
        events = self.site.kube.list("Event.", self.site.namespace)
        ours = [each for each in events if each["involvedObject"].get("name") == self.name]
        return [each["message"] for each in ours if reason in (None, each["reason"])]

    def delete(self, wait=True, timeout=30):
        self.site.delete("Estate", self.name)
        if wait:
            eventually(lambda: self.get() is None, timeout)
