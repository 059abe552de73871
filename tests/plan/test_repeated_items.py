"""Lists in which two items have one key. tests/e2e/test_merging.py gives them to the server."""

import copy

import pytest

from estate.cluster.errors import ApiError
from estate.engine.failures import only_repeats_keys
from estate.model.identity import Identity
from estate.plan import entries, merge, repeated_items
from estate.plan.outcome import Holder
from tests.harness.manifests import deployment, job, manifest

OURS, UPDATER, THEIRS = Holder("estate:a/b", "Apply"), Holder("estate:a/b", "Update"), Holder("other", "Update")
HEADING = "failed to create typed patch object (a/web; apps/v1, Kind=Deployment): "
REPEAT, TYPO = '.spec.env: duplicate entries for key [name="A"]', ".spec.evn: field not declared in schema"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (HEADING + REPEAT, True),
        (f"{HEADING}errors:\n  {REPEAT}\n  {REPEAT}", True),
        (f"{HEADING}errors:\n  {REPEAT}\n  {TYPO}", False),
        (HEADING + TYPO, False),
        (HEADING.replace("patch", "live") + REPEAT, False),
    ],
)
def test_a_manifest_is_written_another_way_only_if_repeats_are_its_only_fault(message, expected):
    assert only_repeats_keys(ApiError(500, message)) is expected


@pytest.mark.parametrize(
    ("ports", "expected"),
    [([{}, {"protocol": "TCP"}], True), ([{}, {"protocol": "UDP"}], False), ([{}, {"containerPort": 81}], False)],
)
def test_a_key_is_repeated_also_where_part_of_it_is_a_default(ports, expected):
    body = {"ports": [{"containerPort": 80} | each for each in ports]}
    assert (
        repeated_items.is_repeated(body, ("f:ports", 'k:{"containerPort":80,"protocol":"TCP"}', "f:name")) is expected
    )


def test_after_an_update_we_hold_what_an_apply_would():
    def paths(text):
        return {(f"f:{name}",) for name in text.split()}

    before = {
        OURS: paths("same dropped empty"),
        UPDATER: paths("new default"),
        THEIRS: paths("shared contested null theirs"),
    }
    managed = [entry for who, held in before.items() for entry in entries.claim([], who, "v1", held)]
    body = {"apiVersion": "v1", "null": None, "empty": []}
    body |= dict.fromkeys(("same", "new", "shared", "contested"), 0)
    after = repeated_items.entries_as_applied({"metadata": {"managedFields": managed}}, OURS, body, paths("contested"))
    assert entries.held_in(after) == {OURS: paths("same new shared"), THEIRS: before[THEIRS]}


def env(text):
    return {"metadata": {}, "env": [{"name": name, "value": value} for name, value in text.split()]}


def item(name):
    return "f:env", f'k:{{"name":"{name}"}}'


@pytest.mark.parametrize(
    ("live", "declared", "expected"),
    [
        ("A1 A2 Z0", "A1 A2", "A1 A2 Z0"),
        ("A1 Z0 A2", "A3 A4", "A3 Z0 A4"),
        ("A1 A2 Z0 A3", "A1 A2 A3", "A1 A2 Z0 A3"),
        ("A1 Z0", "A1 A2", "A1 A2 Z0"),
        ("A1 A2 Z0", "A3", "A3 Z0"),
    ],
)
def test_anothers_item_keeps_its_place_among_repeated_ones(live, declared, expected):
    managed = entries.claim(entries.claim([], OURS, "v1", [item("A")]), THEIRS, "v1", [item("Z")])
    assert merge.merged(env(live), env(declared), managed, OURS)["env"] == env(expected)["env"]


@pytest.mark.parametrize(
    ("live", "declared", "expected"),
    [
        ("A1 B0 A2", "A3 B1 A4", "A1 B1 A2"),
        ("A1 A2", "A3 B1", "A1 A2 B1"),
        ("A1", "A3 B1 A4", "A1 B1"),
        ("A1", "A3", "A3"),
    ],
)
def test_contested_items_of_a_repeated_key_give_way_together(live, declared, expected):
    assert repeated_items.with_live_items(env(declared), [(*item("A"), "f:value")], env(live)) == env(expected)


def is_changed(body):
    repeated_items.drop_empty_protocols(after := copy.deepcopy(body), Identity.of(body))
    return after != body


def test_an_empty_protocol_is_dropped_only_in_built_in_kinds():
    web = deployment("web", container={"ports": [{"containerPort": 80, "protocol": ""}]})
    cron = manifest("batch/v1", "CronJob", "a", spec={"jobTemplate": job("a") | {"spec": web["spec"]}})
    template = manifest("v1", "PodTemplate", "a", template=web["spec"]["template"])
    bodies = (web, cron, template, web | {"apiVersion": "example.com/v1"})
    assert [is_changed(each) for each in bodies] == [True, True, True, False]


@pytest.mark.parametrize("items", [None, "text", [None, None], [{"protocol": []}]])
def test_what_is_malformed_is_left_for_the_server_to_name(items):
    assert not is_changed(
        manifest("v1", "Pod", "web", spec={"initContainers": items, "containers": [{"ports": items}]})
    )
