"""Where a parent's unapplied children may take objects."""

from dataclasses import replace

import pytest

from estate.model.catalog import Catalog
from estate.model.content import Manifest
from estate.model.estate import Estate
from estate.model.identity import EstateRef, Identity
from estate.model.json import encode
from estate.model.marker import manager_name
from estate.model.observed import Observed
from estate.model.resource import CLUSTER_ROLE_BINDINGS, CONFIG_MAPS, ESTATES, ROLE_BINDINGS
from estate.model.spec import Scope
from estate.model.status import Rendered
from estate.plan import parents
from estate.plan.children import children_of
from estate.plan.desired import prepare
from estate.plan.lineage import ancestors, could_add, generations
from estate.plan.outcome import Record
from estate.plan.repairs import restored_records
from estate.plan.scope import Bounds
from estate.plan.unmarked import known_lineage, unmarked
from estate.plan.written import Written
from tests.harness.manifests import binding, config_map, contribution, manifest, role

ROOT, CHILD = EstateRef("home", "root"), EstateRef("home", "child")
CATALOG = Catalog([CLUSTER_ROLE_BINDINGS, CONFIG_MAPS, ESTATES, ROLE_BINDINGS])
READS = {"substituteFrom": [{"configMap": "variables"}]}
SINCE = "2026-01-01T00:00:00Z"
READY = {"type": "Ready", "status": "False", "message": "", "observedGeneration": 1, "lastTransitionTime": SINCE}
FAILED = {"object": CHILD.identity.reference(ESTATES.api_version), "reason": "", "message": ""}


def child(name="child", **spec):
    return manifest(ESTATES.api_version, "Estate", name, spec={"source": {"inline": ""}, **spec})


def member(declared, lost):
    """Our entry holds each declared field but those that are named in `lost`."""

    def held(value):
        return {f"f:{k}": held(v) if isinstance(v, dict) else {} for k, v in value.items() if k not in lost}

    body = declared.body()
    entry = {"manager": manager_name(ROOT), "operation": "Apply", "fieldsV1": held(body)}
    return Observed.of(body | {"metadata": body["metadata"] | {"managedFields": [entry], "finalizers": []}})


def unapplied(objects, applied=(), live=None, exists=True, readers=(), lost=(), recorded=True, **status):
    desired = prepare([Manifest(encode(each), "") for each in objects], ROOT, Bounds(ROOT, Scope()), CATALOG)
    seen = {i: replace(member(each, ()), version="1") for i, each in desired.objects.items()}
    records = {i: Record(each.payload if i.name in applied else b"old", seen[i]) for i, each in desired.objects.items()}
    members = {i: member(each, lost) for i, each in desired.objects.items() if exists}
    estates = {ref: Estate.of(child() | {"metadata": ref._asdict()}) for ref in readers}
    estates |= {CHILD: Estate.of(live | {"metadata": CHILD._asdict()})} if live else {}
    root = Estate.of(child() | {"metadata": ROOT._asdict(), "status": status})
    if recorded is not True:
        records = restored_records(desired, root.status, owed=False) if recorded == "restored" else {}
    written = Written(root, root.spec, "head", records, members)
    read = {Identity("", "ConfigMap", "home", "variables"): set(readers)}
    return parents.unapplied(ROOT, parents.Head(desired.objects, children_of(desired)), written, estates, read)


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
        ([child(scopes={"namespaces": ["a"]})], [], {"*", ""}),
        ([child() | {"scope": {"namespaces": ["a"]}}], [], {"*", ""}),
        ([child(intervall="1h", scope={"namespaces": ["a"]})], [], {"a"}),
        ([child(**READS), config_map("variables")], ["child"], {"home"}),
        ([child(), config_map("variables")], ["child"], set()),
        ([child(), binding("its", "admin", "home")], ["child"], {"home"}),
        (
            [child(substitute=None, dependsOn=[{"name": "a", "namespace": None}]), binding("its", "admin", "home")],
            ["child"],
            {"home"},
        ),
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


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"timeout": "1h"}, set()),
        ({"substitute": {"A": "1"}}, {"home"}),
        ({"substitutes": {"A": "1"}, "scope": {}}, {"home"}),
        ({"scope": {"namespace": ["a"]}}, {"*", "", "home"}),
    ],
)
def test_only_a_change_to_what_a_child_could_take_counts(change, expected):
    assert scopes([child(**change)], live=child()) == expected


@pytest.mark.parametrize(("applied", "expected"), [(["child"], {CHILD}), (["child", "variables"], set())])
def test_other_readers_of_an_input_are_named_until_it_is_applied(applied, expected):
    """The child's manifest does not name the input. Somebody else has added that."""
    assert unapplied([child(), config_map("variables")], applied, readers=[ROOT, CHILD]).readers == expected


@pytest.mark.parametrize("recorded", [True, "restored", False])
@pytest.mark.parametrize(
    ("lost", "contested"), [([], set()), (["key"], {CHILD}), (["data"], {CHILD}), (["team"], set())]
)
def test_an_input_is_contested_once_our_entry_lacks_a_value(recorded, lost, contested):
    variables, known = config_map("variables", labels={"team": "a"}), {"recorded": recorded, "appliedDigest": "head"}
    assert unapplied([variables], ["variables"], readers=[CHILD], lost=lost, **known) == (set(), contested, set())


@pytest.mark.parametrize(
    ("lost", "expected"),
    [
        ("interval", (set(), set())),
        ("inline", (set(), {CHILD})),
        ("tag", (set(), {CHILD})),
        ("none", (set(), {CHILD})),
        ("shared", ({"home"}, {CHILD})),
    ],
)
def test_a_contested_child_reaches_further_only_if_it_lacks_its_say(lost, expected):
    declared = child(
        interval="1h", policy={"shared": "Join"}, values={"image": {"tag": "1"}, "none": None, "empty": {}}
    )
    assert unapplied([declared], ["child"], live=child(), lost=[lost, "empty"])[:2] == expected


@pytest.mark.parametrize(("lost", "expected"), [("subjects", {"home"}), ("apiGroup", set())])
def test_a_contested_right_counts_as_unapplied(lost, expected):
    """The server lists no field within `roleRef`."""
    assert scopes([child(), binding("its", "admin", "home")], ["child", "its"], live=child(), lost=[lost]) == expected


@pytest.mark.parametrize(
    ("scope", "expected"),
    [({}, {"home"}), ({"namespaces": ["a", "${target.metadata.name}"], "clusterResources": True}, {"a", ""})],
)
def test_a_child_that_for_each_fails_to_make_reaches_as_far_as_its_template_spells_out(scope, expected):
    live = {CHILD: Estate.of(child(scope={"namespaces": ["*"]}) | {"metadata": CHILD._asdict()})}
    head = parents.Head({}, (), [CHILD.identity], [None, config_map("other"), child(scope=scope)])
    assert parents.unapplied(ROOT, head, None, live, {})[:2] == (expected, {CHILD})


@pytest.mark.parametrize(
    ("known", "waits"),
    [
        ({"exists": True}, False),
        ({}, True),
        ({"appliedDigest": "head"}, False),
        ({"appliedDigest": "head", "conditions": [READY | {"reason": "Suspended"}]}, True),
        ({"appliedDigest": "head", "conditions": [READY | {"reason": "ServiceAccountMissing"}]}, True),
        ({"appliedDigest": "head", "conditions": [READY | {"reason": "Progressing"}]}, False),
        ({"appliedDigest": "head", "drifted": [{"reason": "Missing", "message": ""}]}, True),
    ],
)
def test_an_input_that_is_only_made_if_missing_counts_while_it_may_be_missing(known, waits):
    variables = config_map("variables", annotations={"estate.dev/apply": "IfMissing"})
    assert bool(unapplied([variables], readers=[CHILD], **{"exists": False} | known).readers) == waits


def test_a_restored_record_vouches_for_nothing_that_status_does_not():
    """As in the middle of a rollout, or once a write has failed."""
    assert unapplied([config_map("variables")], readers=[CHILD], recorded="restored").readers == {CHILD}


def test_status_does_not_vouch_for_what_has_been_sent_in_another_form_since():
    assert scopes([child()], appliedDigest="head") == {"home"}


def test_many_readers_reach_no_further_than_their_namespace():
    found = unapplied([config_map("variables")], readers=[EstateRef("home", f"reader-{n}") for n in range(201)])
    assert (found.scopes, found.readers) == (set(), {EstateRef("home", "*")})


@pytest.mark.parametrize(
    ("lineage", "expected"),
    [({}, 1), ({"a": "b", "b": "c"}, 3), ({"a": "a"}, 1), ({"a": "bc", "b": "ac", "c": "ab"}, 1)],
)
def test_generations_are_the_longest_line_and_a_circle_is_one(lineage, expected):
    assert generations(set("abc"), "ours", lineage) == expected


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"substitute": {"A": "1"}}, {"a"}),
        ({"scope": {"namespaces": ["b"]}}, {"a", "b"}),
        ({"scope": {"excludeKinds": ["Estate"]}}, {"a"}),
        ({"scope": {"namespaces": "b"}}, {"a", "*", ""}),
    ],
)
def test_a_contribution_reaches_as_far_as_its_target_does_or_would(spec, expected):
    patch = contribution(ESTATES.api_version, "Estate", "child", spec=spec)
    assert scopes([patch], live=child(scope={"namespaces": ["a"]})) == expected


def test_a_contribution_counts_before_its_target_exists_and_until_its_rights_do():
    patch = contribution(ESTATES.api_version, "Estate", "child", spec={"scope": {"namespaces": ["b"]}})
    assert scopes([patch]) == {"b"}
    found = unapplied(
        [patch, binding("its", "admin", "home", "any")], ["child"], live=child(scope={"namespaces": ["*"]})
    )
    assert found == ({"b", "home"}, set(), {CHILD})


def test_a_contribution_of_metadata_holds_nothing():
    label = contribution(ESTATES.api_version, "Estate", "child", labels={"team": "a"})
    assert not any(unapplied([label, binding("its", "admin", "home")], live=child()))


def test_a_change_to_conflicts_counts_since_the_child_may_force_variables():
    forcing = child(conflicts={"force": ["kubectl*"]})
    assert scopes([forcing], live=child()) == {"home"}
    assert unapplied([forcing], ["child"], live=child(), lost=["force"]).contested == {CHILD}


def test_a_key_beside_the_spec_may_be_meant_to_change_it():
    assert scopes([child(scope={}) | {"substitute": {"A": "1"}}], live=child()) == {"home"}


def test_a_child_whose_live_scope_is_wider_counts_where_it_is_asked():
    found = unapplied([child(substitute={"A": "1"})], live=child(scope={"clusterResources": True}))
    assert found == ({"home"}, set(), {CHILD})
    assert not unapplied([child(scope={"namespaces": ["a-*"]})], live=child(scope={"namespaces": ["a-1"]})).readers


@pytest.mark.parametrize(("live", "expected"), [(["*"], {"a", "home"}), (["b"], {"a"})])
def test_a_right_that_is_yet_to_be_granted_counts_where_the_live_scope_would_use_it(live, expected):
    declared = [child(scope={"namespaces": ["a"]}), binding("its", "admin", "home")]
    assert scopes(declared, ["child"], live=child(scope={"namespaces": live})) == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"serviceAccountName": "new"}, {"home", "a"}),
        ({"policy": {"shared": "Join"}}, {"home", "a"}),
        ({"scope": {"kinds": ["Secret"]}}, {"home", "a"}),
        ({"timeout": "1h"}, {"home"}),
    ],
)
def test_a_say_that_is_yet_to_be_given_counts_in_the_live_scope(change, expected):
    live = child(scope={"namespaces": ["a"]}, serviceAccountName="old", policy={"shared": "Refuse"})
    assert scopes([child(**change)], live=live) == expected


def test_a_binding_that_stands_adds_nothing_to_the_reach_of_one_that_does_not():
    declared = [child(), binding("its", "admin", "home"), binding("wide", "view", "home", kind="ClusterRoleBinding")]
    assert scopes(declared, ["child", "wide"], live=child(scope={"namespaces": ["*"]})) == {"home"}


def test_a_tenant_reaches_no_further_by_contesting_a_contribution():
    patch = contribution(ESTATES.api_version, "Estate", "child", spec={"serviceAccountName": "tenant"})
    found = unapplied([patch], ["child"], live=child(scope={"namespaces": ["*"]}), lost=["serviceAccountName"])
    assert found[:2] == (set(), {CHILD})


@pytest.mark.parametrize(
    ("namespace", "rendered", "expected"),
    [
        ("home", {"claims": ["estate.dev/Estate/home/child"]}, "parent"),
        ("operator", {"alsoDeclares": ["estate.dev/Estate/home/child"]}, "parent"),
        ("stranger", {"claims": ["estate.dev/Estate/home/child"]}, None),
        ("home", {"claims": ["/ConfigMap/home/variables"]}, "supplier"),
        ("home", {"claims": ["/ConfigMap/home/other"]}, None),
        ("home", {"claims": ["/ConfigMap/home/other"], "waitingReaders": ["home/child"]}, "supplier"),
    ],
)
def test_status_names_a_parent_or_supplier_whose_marker_is_missing(namespace, rendered, expected):
    other, estates = EstateRef(namespace, "other"), {CHILD: Estate.of(child() | {"metadata": CHILD._asdict()})}
    said = {other: unmarked(Rendered.model_validate({"generation": 1} | rendered))}
    read_by = {Identity("", "ConfigMap", "home", "variables"): [CHILD]}
    found = {CHILD: (other,)}
    assert known_lineage(estates, said, read_by, ["operator"]) == (
        found if expected == "parent" else {},
        found if expected else {},
    )


def test_a_child_that_was_applied_and_has_gone_counts():
    assert scopes([child()], ["child"], exists=False, appliedDigest="head") == {"home"}


def test_status_vouches_for_what_it_does_not_list():
    assert scopes([child()], recorded=False, appliedDigest="head") == set()
    assert scopes([child()], recorded=False, appliedDigest="earlier") == {"home"}
    assert scopes([child()], recorded=False, appliedDigest="head", failed=[FAILED]) == {"home"}


@pytest.mark.parametrize(
    ("kind", "namespace", "name", "reached"),
    [
        ("Secret", "b-1", "x", True),
        ("Secret", "c", "a", False),
        ("Namespace", "", "a", True),
        ("Node", "", "a", False),
        ("Widget", "*", "", True),
    ],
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
