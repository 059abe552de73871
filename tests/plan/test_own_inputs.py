"""Whether applying a revision would change what it was rendered with."""

import pytest

from estate.model.catalog import Catalog
from estate.model.content import Manifest
from estate.model.identity import EstateRef, Identity
from estate.model.json import encode
from estate.model.spec import Spec
from estate.plan.desired import prepare
from estate.plan.own_inputs import are_unapplied
from estate.plan.scope import Bounds

SHOP, OURS = EstateRef("team", "shop"), "estate:team/shop"
MAP, SECRET = {"configMap": "vars"}, {"secret": "vars"}
OPTIONAL = MAP | {"optional": True}


@pytest.mark.parametrize(
    ("ref", "notes", "declared", "live", "manager", "expected"),
    [
        (MAP, {}, {"A": "1"}, {"A": "1"}, OURS, False),
        (MAP, {}, {"A": "2"}, {"A": "1"}, OURS, True),
        (MAP, {}, {"A": "1", "B": "1"}, {"A": "1"}, OURS, True),
        (MAP, {}, {}, {"A": "1"}, OURS, True),
        (MAP, {}, {"A": "1"}, None, OURS, True),
        (MAP, {}, {"A": "2"}, {"A": "1", "B": "1"}, "kubectl-edit", False),
        (MAP, {}, {"A": "2"}, {"A": "1"}, "forced", True),
        (MAP, {}, {"A": "2"}, {"A": "1"}, "estate-kept", True),
        (MAP, {}, {}, {"A": "1"}, "forced", False),
        (OPTIONAL, {}, None, {"A": "1"}, OURS, True),
        (MAP, {}, None, {"A": "1"}, OURS, False),
        (OPTIONAL, {}, None, {"A": "1"}, "forced", False),
        (OPTIONAL, {}, None, None, OURS, False),
        (MAP | {"key": "B"}, {}, {"A": "2"}, {"A": "1"}, OURS, False),
        (MAP, {"estate.dev/apply": "IfMissing"}, {"A": "2"}, {"A": "1"}, OURS, False),
        (MAP, {"estate.dev/role": "contributor"}, {"A": "1"}, None, OURS, False),
        (SECRET, {}, {"A": "MQ==\n"}, {"A": "MQ=="}, OURS, False),
        (SECRET, {}, {"A": "Mg=="}, {"A": "MQ=="}, OURS, True),
    ],
)
def test_only_a_change_that_an_apply_would_make_counts(ref, notes, declared, live, manager, expected):
    spec = Spec.model_validate({"source": {"inline": ""}, "substituteFrom": [ref], "conflicts": {"force": ["forced"]}})
    kind = "Secret" if "secret" in ref else "ConfigMap"
    body = {"apiVersion": "v1", "kind": kind, "metadata": {"name": "vars", "annotations": notes}, "data": declared}
    manifests = [] if declared is None else [Manifest(encode(body), "all.yaml")]
    desired = prepare(manifests, SHOP, Bounds(SHOP, spec.scope), Catalog())
    operation = "Update" if manager == "estate-kept" else "Apply"
    entry = {"manager": manager, "operation": operation, "fieldsV1": {"f:data": {f"f:{key}": {} for key in live or ()}}}
    found = body | {"metadata": {"name": "vars", "managedFields": [entry]}, "data": live}
    read = {Identity("", kind, "team", "vars"): found} if live else {}
    assert are_unapplied(SHOP, spec, desired, read) is expected
