"""Which volume a claim gets. The real controller does the binding, and no volume has storage behind it."""

from collections.abc import Iterable
from decimal import Decimal

from kubernetes.utils import parse_quantity

from estate.model.json import Json, dig

PROVISIONER = "sandbox.estate.dev"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"  # tells the real controller that deleting is not its job


def needs_volume(claim: Json, volumes: Iterable[Json]) -> bool:
    """A claim that names or selects a volume, or has one reserved, is left to the real controller."""
    metadata, spec = claim["metadata"], claim["spec"]
    if "deletionTimestamp" in metadata or spec.get("volumeName") or spec.get("selector"):
        return False
    return not any(
        (reference.get("namespace"), reference.get("name")) == (metadata["namespace"], metadata["name"])
        and reference.get("uid") in (None, metadata["uid"])
        for reference in (volume["spec"].get("claimRef", {}) for volume in volumes)
    )


def best_free_volume(claim: Json, volumes: Iterable[Json]) -> Json | None:
    wanted = claim["spec"]
    fitting = [
        volume
        for volume in volumes
        if "claimRef" not in volume["spec"]
        and "deletionTimestamp" not in volume["metadata"]
        and volume["spec"].get("storageClassName", "") == wanted.get("storageClassName", "")
        and volume["spec"]["volumeMode"] == wanted["volumeMode"]
        and set(volume["spec"]["accessModes"]) >= set(wanted["accessModes"])
        and _capacity(volume) >= parse_quantity(wanted["resources"]["requests"]["storage"])
    ]
    return min(fitting, key=_capacity, default=None)


def reservation(claim: Json, volume: Json) -> Json:
    """A merge patch. The annotation lets the real controller free the volume, if it has picked another one."""
    annotations = {"pv.kubernetes.io/bound-by-controller": "yes"}
    metadata = {"resourceVersion": volume["metadata"]["resourceVersion"], "annotations": annotations}
    return {"metadata": metadata, "spec": {"claimRef": _reference(claim)}}


def new_volume(claim: Json, storage_class: Json) -> Json:
    name, wanted = f"pvc-{claim['metadata']['uid']}", claim["spec"]
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "annotations": {_PROVISIONED_BY: PROVISIONER}},
        "spec": {
            "claimRef": _reference(claim),
            "capacity": {"storage": wanted["resources"]["requests"]["storage"]},
            "accessModes": wanted["accessModes"],
            "volumeMode": wanted["volumeMode"],
            "storageClassName": wanted.get("storageClassName", ""),
            "persistentVolumeReclaimPolicy": storage_class.get("reclaimPolicy", "Delete"),
            # Not hostPath: the real controller can delete such a path on this machine.
            "csi": {"driver": PROVISIONER, "volumeHandle": name},
        },
    }


def is_reclaimable(volume: Json) -> bool:
    return (
        dig(volume, "metadata", "annotations", _PROVISIONED_BY) == PROVISIONER
        and dig(volume, "status", "phase") == "Released"
        and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        and "deletionTimestamp" not in volume["metadata"]
    )


def _reference(claim: Json) -> Json:
    identity = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **identity}


def _capacity(volume: Json) -> Decimal:
    return Decimal(parse_quantity(volume["spec"]["capacity"]["storage"]))
