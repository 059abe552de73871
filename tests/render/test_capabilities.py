"""An API whose server is down is not known to be absent."""

import pytest

from estate.model.catalog import Catalog
from estate.render.capabilities import CapabilityUse

API = "metrics.example.com/v1"


@pytest.mark.parametrize(
    ("template", "values", "stops"),
    [
        (f'.Capabilities.APIVersions.Has "{API}"', "", True),
        (".Capabilities.APIVersions.Has .Values.api", f"api: {API}", True),
        (f'has "{API}" .Capabilities.APIVersions', "", True),
        (".Capabilities.APIVersions.Has .Values.api", "apiGroups: [metrics.example.com]", False),
        ('.Capabilities.APIVersions.Has "other.example.com/v1"', f"apiVersion: {API}", False),
    ],
)
def test_a_chart_that_may_ask_about_it_is_not_rendered(template, values, stops):
    use = CapabilityUse.of([values.encode(), template.encode()])
    assert use.unanswerable(Catalog((), stale=frozenset({"metrics.example.com"}))) == [API] * stops
