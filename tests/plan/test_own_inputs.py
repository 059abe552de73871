"""Whether applying a revision would change what it was rendered with."""

import pytest

from estate.model.catalog import Catalog
from estate.model.content import Manifest
from estate.model.identity import EstateRef, Identity
from estate.model.json import encode
from estate.model.spec import Spec
from estate.plan.desired import prepare
from estate.plan.own_inputs import NOT_APPLIED, NOT_PRUNED, doubt
from estate.plan.scope import Bounds

SHOP, OURS = EstateRef("team", "shop"), "estate:team/shop"
MAP, SECRET = {"configMap": "vars"}, {"secret": "vars"}
OPTIONAL = MAP | {"optional": True}


@pytest.mark.parametrize(
    ("ref", "notes", "declared", "live", "manager", "expected"),
    [
        (MAP, {}, {"A": "1"}, {"A": "1"}, OURS, None),
        (MAP, {}, {"A": "2"}, {"A": "1"}, OURS, NOT_APPLIED),
        (MAP, {}, {"A": "1", "B": "1"}, {"A": "1"}, OURS, NOT_APPLIED),
        (MAP, {}, {}, {"A": "1"}, OURS, NOT_APPLIED),
        (MAP, {}, {"A": "1"}, None, OURS, NOT_APPLIED),
        (MAP, {}, {"A": "2"}, {"A": "1", "B": "1"}, "kubectl-edit", None),
        (MAP, {}, {"A": "2"}, {"A": "1"}, "forced", NOT_APPLIED),
        (MAP, {}, {"A": "2"}, {"A": "1"}, "estate-kept", NOT_APPLIED),
        (MAP, {}, {}, {"A": "1"}, "forced", None),
        (OPTIONAL, {}, None, {"A": "1"}, OURS, NOT_PRUNED),
        (MAP, {}, None, {"A": "1"}, OURS, None),
        (OPTIONAL, {}, None, {"A": "1"}, "forced", None),
        (OPTIONAL, {}, None, None, OURS, None),
        (MAP | {"key": "B"}, {}, {"A": "2"}, {"A": "1"}, OURS, None),
        (MAP, {"estate.dev/apply": "IfMissing"}, {"A": "2"}, {"A": "1"}, OURS, None),
        (MAP, {"estate.dev/role": "contributor"}, {"A": "1"}, None, OURS, None),
        (SECRET, {}, {"A": "MQ==\n"}, {"A": "MQ=="}, OURS, None),
        (SECRET, {}, {"A": "Mg=="}, {"A": "MQ=="}, OURS, NOT_APPLIED),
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
    assert doubt(SHOP, spec, desired, read, applied=()) is expected
    assert doubt(SHOP, spec, desired, read, applied=set(desired.objects)) is (None if manifests else expected)
