"""Whether applying a revision would change what it was rendered with."""

import pytest

from estate.model import marker
from estate.model.catalog import Catalog
from estate.model.content import Manifest
from estate.model.identity import EstateRef, Identity
from estate.model.json import encode
from estate.model.observed import Observed
from estate.model.spec import Spec
from estate.plan.desired import prepare
from estate.plan.outcome import APPLIED, Action, Outcome, Record, Standing
from estate.plan.own_inputs import doubt, excused
from estate.plan.peers import INPUTS_NOT_APPLIED as NOT_APPLIED
from estate.plan.peers import INPUTS_NOT_PRUNED as NOT_PRUNED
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
        (MAP, {}, None, {"A": "1"}, OURS, NOT_PRUNED),
        (MAP, {}, {"A": "2"}, {"A": "1"}, "estate:team/other", NOT_APPLIED),
        (MAP, {}, {}, {"A": "1"}, "estate:team/other", None),
        (OPTIONAL, {"estate.dev/prune": "disabled"}, None, {"A": "1"}, OURS, None),
        (OPTIONAL, {}, None, {"A": "1"}, "kubectl-edit", NOT_PRUNED),
        (OPTIONAL, {"estate.dev/apply": "Never"}, {}, {"A": "1"}, OURS, None),
        (OPTIONAL, {"estate.dev/hook": "PreApply"}, {}, {"A": "1"}, OURS, None),
        (OPTIONAL, {}, None, None, OURS, None),
        (MAP | {"key": "B"}, {}, {"A": "2"}, {"A": "1"}, OURS, None),
        (MAP, {"estate.dev/apply": "IfMissing"}, {"A": "2"}, {"A": "1"}, OURS, None),
        (MAP, {"estate.dev/role": "contributor"}, {"A": "1"}, None, OURS, None),
        (SECRET, {}, {"A": "MQ==\n"}, {"A": "MQ=="}, OURS, None),
        (SECRET, {}, {"A": "Mg=="}, {"A": "MQ=="}, OURS, NOT_APPLIED),
    ],
)
def test_only_a_change_that_an_apply_or_a_prune_would_make_counts(ref, notes, declared, live, manager, expected):
    assert doubt(SHOP, *rendered(ref, notes, declared, live, manager), {}) is expected


@pytest.mark.parametrize(
    ("declared", "expected"), [({"A": "2"}, NOT_APPLIED), ({}, NOT_APPLIED), ({"A": "1"}, None), (None, None)]
)
def test_an_adoption_may_overwrite_any_key(declared, expected):
    found = rendered(OPTIONAL, {}, declared, {"A": "1"}, "helm", is_member=False, policy={"existing": "Adopt"})
    assert doubt(SHOP, *found, {}) is expected


@pytest.mark.parametrize(
    ("refs", "verb", "sharer_reads", "expected"),
    [
        ([OPTIONAL], Action.DELETE, False, [NOT_PRUNED]),
        ([MAP], Action.DELETE, False, []),
        ([OPTIONAL, MAP | {"key": "A"}], Action.DELETE, False, []),
        ([], Action.DELETE, True, []),
        ([MAP], Action.WITHDRAW, False, [NOT_APPLIED, NOT_PRUNED]),
        ([], Action.WITHDRAW, True, [NOT_APPLIED, NOT_PRUNED]),
        ([SECRET], Action.WITHDRAW, False, []),
        ([MAP], Action.RELEASE, False, [NOT_PRUNED]),
        ([], Action.RELEASE, True, []),
    ],
)
def test_a_change_to_variables_does_not_wait_for_the_doubts_that_it_may_end(refs, verb, sharer_reads, expected):
    spec = Spec.model_validate({"source": {"inline": ""}, "substituteFrom": refs})
    found = excused(SHOP, spec, Identity("", "ConfigMap", "team", "vars"), verb, sharer_reads=sharer_reads)
    assert found == {each.cause for each in expected}


def test_a_contribution_adopts_nothing():
    notes, policy = {"estate.dev/role": "contributor"}, {"existing": "Adopt"}
    assert doubt(SHOP, *rendered(MAP, notes, {}, {"A": "1"}, "helm", is_member=False, policy=policy), {}) is None


@pytest.mark.parametrize(
    ("outcome", "payload", "read_at", "expected"),
    [
        (APPLIED, None, "5", None),
        (APPLIED, None, "10", None),
        (APPLIED, None, "4", NOT_APPLIED),
        (APPLIED, b"earlier", "5", NOT_APPLIED),
        (Outcome(Standing.DRIFTED), None, "5", NOT_APPLIED),
    ],
)
def test_what_an_apply_of_the_same_manifest_left_stays(outcome, payload, read_at, expected):
    spec, desired, read = rendered(MAP, {}, {"A": "2"}, {"A": "1"}, OURS, policy={"drift": "Report"})
    ((identity, live),) = read.items()
    record = Record(payload or desired.objects[identity].payload, Observed.of(live), outcome)
    live["metadata"]["resourceVersion"] = read_at
    assert doubt(SHOP, spec, desired, read, {identity: record}) is expected


def rendered(ref, notes, declared, live, manager, is_member=True, **more):
    reads = {"source": {"inline": ""}, "substituteFrom": [ref], "conflicts": {"force": ["forced"]}}
    spec, kind = Spec.model_validate(reads | more), "Secret" if "secret" in ref else "ConfigMap"
    identity = Identity("", kind, "team", "vars")
    body = {"apiVersion": "v1", "kind": kind, "metadata": {"name": "vars", "annotations": notes}, "data": declared}
    manifests = [] if declared is None else [Manifest(encode(body), "all.yaml")]
    operation = "Update" if manager == "estate-kept" else "Apply"
    entry = {"manager": manager, "operation": operation, "fieldsV1": {"f:data": {f"f:{key}": {} for key in live or ()}}}
    metadata = member(identity) if is_member else {"managedFields": []}
    metadata["managedFields"].insert(0, entry)
    metadata["annotations"] = metadata.get("annotations", {}) | (notes if declared is None else {})
    found = body | {"metadata": metadata | {"name": "vars", "namespace": "team", "resourceVersion": "5"}, "data": live}
    return spec, prepare(manifests, SHOP, Bounds(SHOP, spec.scope), Catalog()), {identity: found} if live else {}


def member(identity):
    label = marker.label_key(SHOP)
    entry = {"manager": OURS, "operation": "Apply", "fieldsV1": {"f:metadata": {"f:labels": {f"f:{label}": {}}}}}
    annotations = {marker.OBJECT: marker.identity_annotation(identity)}
    return {"labels": {label: "owner", marker.MANAGED: "true"}, "annotations": annotations, "managedFields": [entry]}
