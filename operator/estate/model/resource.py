"""One version of a kind, as the cluster serves it."""

from dataclasses import dataclass
from urllib.parse import quote

from estate.model.identity import GROUP, Kind


@dataclass(frozen=True, slots=True)
class Resource:
    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool
    verbs: frozenset[str] = frozenset()
    subresources: frozenset[str] = frozenset()
    aliases: frozenset[str] = frozenset()  # the singular and short names

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def group_kind(self) -> Kind:
        return Kind(self.group, self.kind)

    @property
    def crd_name(self) -> str:
        """The name of the CRD, if one defines the kind."""
        return f"{self.plural}.{self.group}"

    @property
    def is_event(self) -> bool:
        return self.kind == "Event" and self.group in ("", "events.k8s.io")

    def path(self, namespace: str = "", name: str = "") -> str:
        path = f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"
        if namespace and self.namespaced:
            path += f"/namespaces/{quote(namespace, safe='')}"
        path += f"/{self.plural}"
        return f"{path}/{quote(name, safe='')}" if name else path


ESTATES = Resource(GROUP, "v1alpha1", "Estate", "estates", True)
DUCK_TYPES = Resource(GROUP, "v1alpha1", "ClusterDuckType", "clusterducktypes", False)
CONFIG_MAPS = Resource("", "v1", "ConfigMap", "configmaps", True)
SECRETS = Resource("", "v1", "Secret", "secrets", True)
SERVICE_ACCOUNTS = Resource("", "v1", "ServiceAccount", "serviceaccounts", True)
SERVICES = Resource("", "v1", "Service", "services", True)
PODS = Resource("", "v1", "Pod", "pods", True)
STORAGE_CLASSES = Resource("storage.k8s.io", "v1", "StorageClass", "storageclasses", False)
CLAIMS = Resource("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims", True)
NAMESPACES = Resource("", "v1", "Namespace", "namespaces", False)
EVENTS = Resource("", "v1", "Event", "events", True)
LEASES = Resource("coordination.k8s.io", "v1", "Lease", "leases", True)
AUTOSCALERS = Resource("autoscaling", "v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", True)
ROLE_BINDINGS = Resource("rbac.authorization.k8s.io", "v1", "RoleBinding", "rolebindings", True)
CLUSTER_ROLE_BINDINGS = Resource("rbac.authorization.k8s.io", "v1", "ClusterRoleBinding", "clusterrolebindings", False)
CRDS = Resource("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions", False)
API_SERVICES = Resource("apiregistration.k8s.io", "v1", "APIService", "apiservices", False)
