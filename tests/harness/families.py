"""A parent and its children, on folders of one repository. No Estate learns of a commit by itself."""

from tests.harness.manifests import binding, config_map, manifest
from tests.harness.site import Estate, text_of
from tests.harness.waiting import eventually


def child(name, source, labels=None, **spec):
    spec = {"source": source, "interval": "1h", "prune": {"grace": "0s"}} | spec
    return manifest("estate.dev/v1alpha1", "Estate", name, labels=labels, spec=spec)


class Family:
    """They live in `home`. The children's objects are in `site`, which the parent's scope does not cover."""

    def __init__(self, home, site, git):
        self.home, self._repository = home, git.repository("family")
        self._scope = {"namespaces": [site.namespace], "defaultNamespace": site.namespace}
        site.apply(binding("family", "admin", home.namespace))
        attributes = {"verb": "patch", "resource": "configmaps", "namespace": site.namespace}
        path, review = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", {"resourceAttributes": attributes}
        eventually(lambda: home.account.request("POST", path, {"spec": review})["status"]["allowed"])

    def source(self, path):
        return {"git": {"url": self._repository.url}, "path": path}

    def child(self, name, path=None, **more):
        return child(name, self.source(path or name), scope=self._scope, **more)

    def commit(self, of_parent, **folders):
        """Each folder also gets the ConfigMap `keep-FOLDER`, so that it is never empty."""
        every = {"parent": of_parent} | folders
        self._repository.commit({f"{n}/all.yaml": text_of([config_map(f"keep-{n}"), *o]) for n, o in every.items()})

    def start(self, of_parent, **folders):
        """Returns the parent, once all are Ready."""
        self.commit(of_parent, **folders)
        return self.home.estate("parent", source=self.source("parent"), interval="1h", wait=True).ready()

    def estate(self, name):
        return Estate(self.home, name)
