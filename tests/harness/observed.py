"""Objects as the server would show them, for tests of pure code."""

from estate.model import marker
from estate.model.identity import EstateRef, Identity, Kind
from estate.model.observed import Observed

SHOP, OTHER = EstateRef("team-a", "shop"), EstateRef("team-b", "other")


def entry_of(estate):
    held = {"f:metadata": {"f:labels": {f"f:{marker.label_key(estate)}": {}}}}
    return {"manager": marker.manager_name(estate), "operation": "Apply", "fieldsV1": held}


def marked(kind="ConfigMap", name="one", role="owner", estates=(SHOP,)):
    kind = Kind.parse(kind)
    identity = Identity(*kind, "" if kind.name == "Namespace" else "team-a", name)
    metadata = {
        "name": name,
        "namespace": identity.namespace,
        "uid": f"uid-{name}",
        "resourceVersion": "7",
        "labels": {marker.label_key(estate): role for estate in estates},
        "annotations": {marker.OBJECT: marker.identity_annotation(identity)},
        "managedFields": list(map(entry_of, estates)),
    }
    return {"apiVersion": f"{kind.group}/v1".lstrip("/"), "kind": kind.name, "metadata": metadata}


def member(*arguments, **options):
    return Observed.of(marked(*arguments, **options))
