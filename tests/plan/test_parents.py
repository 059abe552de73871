"""Where a parent's unapplied children may take objects."""

import pytest

from estate.model.catalog import Catalog
from estate.model.content import Manifest
from estate.model.estate import Estate
from estate.model.identity import EstateRef, Identity
from estate.model.json import encode
from estate.model.resource import CONFIG_MAPS, ESTATES, ROLE_BINDINGS
from estate.model.spec import Scope
from estate.model.status import Status
from estate.plan import parents
from estate.plan.desired import prepare
from estate.plan.lineage import ancestors, could_add, generations
from estate.plan.outcome import Record
from estate.plan.repairs import restored_records
from estate.plan.scope import Bounds
from tests.harness.manifests import binding, config_map, contribution, manifest, role

ROOT, CHILD = EstateRef("home", "root"), EstateRef("home", "child")
CATALOG = Catalog([CONFIG_MAPS, ESTATES, ROLE_BINDINGS])
READS = {"substituteFrom": [{"configMap": "variables"}]}
SINCE = "2026-01-01T00:00:00Z"
FAILED = {"object": {"apiVersion": ESTATES.api_version, "kind": "Estate", "namespace": "home", "name": "child"}}


def child(name="child", **spec):
    return manifest(ESTATES.api_version, "Estate", name, spec={"source": {"inline": ""}, **spec})


def unapplied(objects, applied=(), live=None, exists=True, readers=(), memory=None, **status):
    desired = prepare([Manifest(encode(each), "") for each in objects], ROOT, Bounds(ROOT, Scope()), CATALOG)
    records = {i: Record(each.payload if i.name in applied else b"old", None) for i, each in desired.objects.items()}
    if memory:
        records = restored_records(desired, Status.model_validate(status), owed=False) if memory == "restored" else {}
    members = desired.objects if exists else ()
    estates = {CHILD: Estate.of(live | {"metadata": CHILD._asdict()})} if live else {}
    read = {Identity("", "ConfigMap", "home", "variables"): set(readers)}
    among = parents.unsettled(ROOT, desired, parents.children_of(desired), records, estates, read)
    return parents.unapplied(among, "head", records, Status.model_validate(status), estates, members, read)


def scopes(*given, **more):
    return unapplied(*given, **more).scopes


@pytest.mark.parametrize(
    ("objects", "applied", "expected"),
    [
        ([child()], [], {"home"}),
        ([child()], ["child"], set()),
        ([child(scope={"namespaces": ["a", "b-*"], "clusterResources": True})], [], {"a", "b-*", ""}),
        ([child(interval="1 minute", scope={"namespaces": ["a"]})], [], {"a"}),
        ([child(scope="typo")], [], {"*", ""}),
        ([child(**READS), config_map("variables")], ["child"], {"home"}),
        ([child(), config_map("variables")], ["child"], set()),
        ([child(), binding("its", "admin", "home")], ["child"], {"home"}),
        ([child(), binding("its", "role", "home", role_kind="Role"), role("role")], ["child", "its"], {"home"}),
        ([child(), binding("other", "admin", "home", "other")], ["child"], set()),
        ([child() | {"metadata": {"name": "child", "finalizers": 5}}], [], {"home"}),
        ([contribution(ESTATES.api_version, "Estate", "child", spec={"suspend": True})], [], set()),
        ([child(f"c{n}", scope={"namespaces": [f"n{n}"]}) for n in range(201)], [], {"*", ""}),
    ],
)
def test_a_child_counts_until_it_and_its_inputs_are_applied(objects, applied, expected):
    assert scopes(objects, applied) == expected


@pytest.mark.parametrize(("applied", "expected"), [(["child", "variables"], set()), (["child"], {"home"})])
def test_a_child_that_exists_is_settled_only_with_its_inputs(applied, expected):
    assert scopes([child(**READS), config_map("variables")], applied, live=child(**READS)) == expected


@pytest.mark.parametrize(("change", "expected"), [({"timeout": "1h"}, set()), ({"substitute": {"A": "1"}}, {"home"})])
def test_only_a_change_to_what_a_child_could_take_counts(change, expected):
    assert scopes([child(**change)], live=child()) == expected


@pytest.mark.parametrize(("applied", "expected"), [(["child"], {CHILD}), (["child", "variables"], set())])
def test_other_readers_of_an_input_are_named_until_it_is_applied(applied, expected):
    """The child's manifest does not name the input. Somebody else has added that."""
    assert unapplied([child(), config_map("variables")], applied, readers=[ROOT, CHILD]).readers == expected


@pytest.mark.parametrize("memory", ["restored", "none"])
@pytest.mark.parametrize(
    ("listed", "total", "contested"),
    [("variables", 1, True), ("earlier", 1, False), ("earlier", 2, True), ("with-a-later-name", 2, False)],
)
def test_a_new_process_knows_of_conflicts_from_status_also_where_that_was_cut_short(memory, listed, total, contested):
    about = {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "home", "name": listed}
    conflict = {"object": about, "manager": "m", "operation": "Update", "fields": [".data.key"], "since": SINCE}
    status = {"appliedDigest": "head", "conflicts": [conflict], "summary": {"conflicts": total}}
    found = unapplied([config_map("variables")], readers=[CHILD], memory=memory, **status)
    assert found.contested == ({CHILD} if contested else set())


@pytest.mark.parametrize(("listed", "total", "held"), [("variables", 1, True), ("other", 1, False), ("other", 2, True)])
def test_a_new_process_knows_of_drift_from_status_also_where_that_was_cut_short(listed, total, held):
    about = {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "home", "name": listed}
    status = {"drifted": [{"object": about, "reason": "", "message": ""}], "summary": {"drifted": total}}
    found = unapplied([config_map("variables")], readers=[CHILD], memory="none", appliedDigest="head", **status)
    assert found.contested == ({CHILD} if held else set())


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"interval": "1h"}, (set(), set())),
        ({"source": {"inline": "# by hand"}}, (set(), {CHILD})),
        ({"policy": {"shared": "Refuse"}}, ({"home"}, {CHILD})),
    ],
)
def test_a_child_that_has_drifted_reaches_as_far_as_if_it_were_contested(edit, expected):
    drifted = [FAILED | {"reason": "", "message": ""}]
    assert (
        unapplied([child()], live=child(**edit), memory="none", appliedDigest="head", drifted=drifted)[:2] == expected
    )


@pytest.mark.parametrize(
    ("scope", "expected"),
    [({}, {"home"}), ({"namespaces": ["a", "${target.metadata.name}"], "clusterResources": True}, {"a", ""})],
)
def test_a_child_that_for_each_fails_to_make_reaches_as_far_as_its_template_spells_out(scope, expected):
    live = {CHILD: Estate.of(child(scope={"namespaces": ["*"]}) | {"metadata": CHILD._asdict()})}
    among = parents.Unsettled(unmade=[CHILD.identity], templates=[None, config_map("other"), child(scope=scope)])
    assert parents.unapplied(among, "head", {}, Status(), live, (), {})[:2] == (expected, {CHILD})


@pytest.mark.parametrize("exists", [True, False])
def test_an_input_that_is_only_made_if_missing_counts_while_it_is_missing(exists):
    about = {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "home", "name": "variables"}
    status = {"appliedDigest": "head", "drifted": [{"object": about, "reason": "Missing", "message": ""}]}
    variables = config_map("variables", annotations={"estate.dev/apply": "IfMissing"})
    found = unapplied([variables], exists=exists, readers=[CHILD], memory="none", **status)
    assert found.contested == (set() if exists else {CHILD})


def test_a_restored_record_vouches_for_nothing_that_status_does_not():
    """As in the middle of a rollout, or once a write has failed."""
    desired = prepare([Manifest(encode(config_map("variables")), "")], ROOT, Bounds(ROOT, Scope()), CATALOG)
    records, readers = (
        restored_records(desired, Status(), owed=False),
        dict.fromkeys(desired.objects, frozenset([CHILD])),
    )
    among = parents.unsettled(ROOT, desired, (), records, (), readers)
    assert parents.unapplied(among, "head", records, Status(), {}, desired.objects, readers).readers == {CHILD}


def test_many_readers_reach_no_further_than_their_namespace():
    found = unapplied([config_map("variables")], readers=[EstateRef("home", f"reader-{n}") for n in range(201)])
    assert (found.scopes, found.readers) == (set(), {EstateRef("home", "*")})


@pytest.mark.parametrize(
    ("lineage", "expected"),
    [({}, 1), ({"a": "b", "b": "c"}, 3), ({"a": "a"}, 1), ({"a": "bc", "b": "ac", "c": "ab"}, 1)],
)
def test_generations_are_the_longest_line_and_a_circle_is_one(lineage, expected):
    assert generations(set("abc"), "ours", lineage) == expected


def test_a_contribution_reaches_as_far_as_its_target():
    patch = contribution(ESTATES.api_version, "Estate", "child", spec={"substitute": {"A": "1"}})
    assert scopes([patch], live=child(scope={"namespaces": ["a"]})) == {"a"}


def test_a_child_that_was_applied_and_has_gone_counts():
    assert scopes([child()], ["child"], exists=False, appliedDigest="head") == {"home"}


def test_status_vouches_for_what_it_does_not_list():
    assert scopes([child()], appliedDigest="head") == set()
    assert scopes([child()], appliedDigest="earlier") == {"home"}
    assert scopes([child()], appliedDigest="head", failed=[FAILED | {"reason": "", "message": ""}]) == {"home"}


@pytest.mark.parametrize(
    ("kind", "namespace", "name", "reached"),
    [("Secret", "b-1", "x", True), ("Secret", "c", "a", False), ("Namespace", "", "a", True), ("Node", "", "a", False)],
)
def test_a_scope_reaches_its_namespaces_and_what_is_in_them(kind, namespace, name, reached):
    assert parents.reach({"a", "b-*"}, parents.namespaces_of([Identity("", kind, namespace, name)])) is reached


def test_every_namespace_is_not_the_cluster():
    assert [parents.reach({glob}, parents.namespaces_of([Identity("", "Node", "", "a")])) for glob in ("*", "")] == [
        False,
        True,
    ]


def test_ancestors_end_at_an_estate_that_is_its_own_parent():
    lineage = {"child": ["team"], "team": ["root"], "root": ["root"], "other": ["stranger"]}
    assert ancestors(["child"], lineage) == {"team", "root"}


@pytest.mark.parametrize(
    ("able", "expected"),
    [
        ({"shop": ["shop/sibling"], "objects": ["home/uncle"]}, {"shop/sibling", "home/uncle"}),
        ({"home": ["operator/admin"]}, {"operator/admin"}),
        ({"shop": ["tenant/stranger"], "home": ["tenant/stranger"]}, set()),
        ({"tenant": ["home/uncle"]}, set()),
        ({"home": ["home/adopted"], "far": ["far/next"]}, {"home/adopted", "far/next"}),
    ],
)
def test_only_those_that_live_among_us_could_add_an_estate(able, expected):
    def refs(*names):
        return [EstateRef(*name.split("/")) for name in names]

    [ours, adopted] = refs("shop/ours", "home/adopted")
    lineage = {ours: [ROOT], adopted: refs("far/root")}
    found = could_add([ours], ["objects"], ["operator"], lineage, lambda each: refs(*able.get(each, ())))
    assert set(map(str, found)) == expected
