"""An operator that runs with `--namespace`, and has the roles of deploy/namespaced."""

import os
import tempfile
from pathlib import Path

import yaml

from estate import bundle
from tests.harness.manifests import binding, manifest, role, rule
from tests.harness.replica import Replica

# Two such processes can contend only for cluster-scoped objects, and each must be granted the kind to see them.
SEE_PRIORITY_CLASSES = rule("scheduling.k8s.io", "priorityclasses", "list", "watch")
WRITE_PRIORITY_CLASSES = rule("scheduling.k8s.io", "priorityclasses", "*")
PRIORITY_CLASS_SCOPE = {"clusterResources": True, "kinds": ["ConfigMap", "PriorityClass.scheduling.k8s.io"]}


def namespaced(plane, sites, *flags, cluster_rules=lambda shipped: shipped):
    """A Replica that serves the sites. Its roles go under other names, since the wide install is there too."""
    kube, name = sites[0].kube, sites[0].namespace
    shipped, account = _shipped_rules(plane), ("estate-system", name)
    kube.apply(role(f"{name}-operator", *cluster_rules(shipped["estate-operator"]), kind="ClusterRole"))
    kube.apply(role(f"{name}-operator-namespace", *shipped["estate-operator-namespace"], kind="ClusterRole"))
    kube.apply(manifest("v1", "ServiceAccount", name, namespace="estate-system"))
    kube.apply(binding(f"{name}-operator", f"{name}-operator", *account, kind="ClusterRoleBinding"))
    for each in ("lease", "snapshots"):
        bound = binding(f"{name}-{each}", f"estate-operator-{each}", *account, role_kind="Role", namespace=account[0])
        kube.apply(bound)
    for site in sites:
        site.apply(binding("estate-operator", f"{name}-operator-namespace", *account))
    return Replica(plane, *(f"--namespace={site.namespace}" for site in sites), *flags, account=account)


def with_priority_classes(shipped):
    return [*shipped, SEE_PRIORITY_CLASSES]


def _shipped_rules(plane):
    with tempfile.TemporaryDirectory() as folder:
        deploy = os.path.relpath(bundle.deploy(), Path(folder).resolve())
        Path(folder, "kustomization.yaml").write_text(f"resources: [{deploy}]\ncomponents: [{deploy}/namespaced]\n")
        built = yaml.safe_load_all(plane.kubectl("kustomize", folder))
    return {each["metadata"]["name"]: each.get("rules") for each in built if each["kind"] == "ClusterRole"}
