import pytest

from estate.model import marker
from estate.model.identity import EstateRef
from estate.model.observed import Observed
from tests.harness.observed import SHOP, marked


@pytest.mark.parametrize(
    ("change", "role"),
    [
        ({}, "owner"),
        ({"labels": {}}, None),
        ({"labels": {marker.label_key(SHOP): "anything"}}, None),
        ({"annotations": {}}, None),
        ({"name": "a-copy"}, None),
        ({"namespace": "restored"}, None),
        ({"managedFields": []}, None),
        ({"managedFields": [{"manager": "estate:team-a/shop", "operation": "Update"}]}, None),
        ({"managedFields": [{"manager": "estate:team-a/shop", "operation": "Apply", "subresource": "status"}]}, None),
    ],
)
def test_membership_takes_the_label_the_apply_entry_and_the_annotation(change, role):
    body = marked()
    body["metadata"] |= change
    assert Observed.of(body).role(SHOP) == role


def test_long_names_that_differ_only_at_the_end_get_managers_that_differ():
    one, two = (EstateRef("n" * 63, "e" * 62 + last) for last in "12")
    assert len({marker.manager_name(one), marker.manager_name(two)}) == 2
    assert len(marker.manager_name(one)) == 128
    assert marker.estate_of_manager(marker.manager_name(one)) is None
    assert Observed.of(marked(estates=[one])).estates == {one: "owner"}


@pytest.mark.parametrize(
    ("section", "key", "value", "kept"),
    [
        ("annotations", "estate.dev/prune", "disabled", True),
        ("annotations", "estate.dev/prune", "enabled", False),
        ("labels", "kustomize.toolkit.fluxcd.io/prune", "disabled", True),
        ("annotations", "argocd.argoproj.io/sync-options", "Validate=false, Prune=false", True),
        ("annotations", "argocd.argoproj.io/sync-options", "Validate=false", False),
        ("annotations", "helm.sh/resource-policy", "keep", True),
    ],
)
def test_what_any_tool_was_told_to_keep_is_kept(section, key, value, kept):
    body = marked()
    body["metadata"][section][key] = value
    assert Observed.of(body).prune_disabled is kept
