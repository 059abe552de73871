import json

import pytest

from estate.model import marker
from estate.model.catalog import Catalog
from estate.model.content import Manifest
from estate.model.identity import EstateRef, Identity, Kind
from estate.model.json import encode
from estate.model.observed import Observed
from estate.model.problem import Reason
from estate.model.resource import CONFIG_MAPS, NAMESPACES, SECRETS, Resource
from estate.model.spec import Spec
from estate.plan.desired import prepare
from estate.plan.for_each import Expander
from estate.plan.for_each_holds import awaiting
from estate.plan.for_each_targets import Found, Gap, is_target
from estate.plan.provenance import MOST_SOURCES, OutputSource, Past, Provenance, Verb
from estate.plan.scope import Bounds
from tests.harness.ducks import deployment
from tests.harness.observed import entry_of

ESTATE = EstateRef("team", "shop")
DEPLOYMENTS = Resource("apps", "v1", "Deployment", "deployments", True)
CATALOG = Catalog([CONFIG_MAPS, SECRETS, NAMESPACES, DEPLOYMENTS])
WEB, API = (Identity("apps", "Deployment", "team", name) for name in ("web", "api"))
WEB_MAP, API_MAP = (Identity("", "ConfigMap", "team", name) for name in ("web", "api"))


def sidecar(name="shipper", image="${target.metadata.labels.image}", duck="pods"):
    pod = {"spec": {"containers": [{"name": name, "image": image}]}}
    return {"duck": duck, "contribute": {"spec": {"template": pod}}}


def derived(duck="pods", **metadata):
    metadata = {"name": "${target.metadata.name}", **metadata}
    data = {"image": "${target.metadata.labels.image}"}
    return {"duck": duck, "create": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}}


def target(name, image="s:1"):
    return deployment(name, "team", {"image": image} if image else {})


def spec_of(*entries):
    return Spec.model_validate({"source": {"inline": "#"}, "forEach": entries})


def expand(entries, targets, *, after=None, declared=(), gaps=(), departed=()):
    """`after` is an earlier expansion. Only what it left on the objects is carried over, as after a restart."""
    spec = spec_of(*entries)
    members = []
    for each in prepare(after.manifests if after else (), ESTATE, Bounds(ESTATE, spec.scope), CATALOG).objects.values():
        body = each.body()
        body["metadata"]["managedFields"] = [entry_of(ESTATE)]
        members.append(Observed.of(body))
    found = [Found(index, DEPLOYMENTS, targets) for index in range(len(entries))]
    found += [Found(index, DEPLOYMENTS, departed, departed=True) for index in range(len(entries))]
    manifests = [Manifest(encode(body), "app.yaml:1") for body in declared]
    return Expander(ESTATE, spec, CATALOG, Past.of(ESTATE, members), gaps).expand(manifests, found)


def bodies(expansion):
    return {Identity.of(manifest.body()): manifest.body() for manifest in expansion.manifests}


def images(expansion, identity=WEB):
    return [each["image"] for each in bodies(expansion)[identity]["spec"]["template"]["spec"]["containers"]]


def failures(expansion):
    return [(each.object and each.object.name, each.reason) for each in expansion.failures]


def test_each_target_gets_one_contribution_and_its_own_object():
    expansion = expand([sidecar(), sidecar("proxy", "p:1"), derived()], [target("web"), target("api", "s:2")])
    made = bodies(expansion)
    assert expansion.made == made.keys() == {WEB, API, WEB_MAP, API_MAP}
    assert (images(expansion), images(expansion, API), made[API_MAP]["data"]) == (
        ["s:1", "p:1"],
        ["s:2", "p:1"],
        {"image": "s:2"},
    )
    assert made[WEB]["metadata"]["annotations"][marker.ROLE] == "contributor"
    assert [identity for identity, body in made.items() if marker.MADE_FOR in body["metadata"]["annotations"]] == [
        API_MAP,
        WEB_MAP,
    ]


def test_a_failure_is_that_targets_alone_and_keeps_its_output_while_a_vanished_target_does_not():
    entries = [sidecar(), sidecar("proxy", "p:1"), derived()]
    first = expand(entries, [target("web"), target("api")])
    second = expand(entries, [target("web", image=None), target("api")], after=first)
    assert (second.made, second.kept.keys()) == ({API, API_MAP}, {WEB, WEB_MAP})
    assert second.failures[0].message == "spec.forEach[0]: the target has no metadata.labels.image."
    assert expand(entries, [target("api")], after=first).kept == {}


def test_a_target_that_is_not_ready_for_one_entry_still_gets_the_others():
    entries = [sidecar(image="s:1"), derived()]
    first = expand(entries, [target("web", image=None)])
    second = expand(entries, [target("web", image=None)], after=first)
    assert (first.made, second.made, failures(second)) == ({WEB}, {WEB}, [("web", "InvalidManifest")])


@pytest.mark.parametrize(
    ("entries", "gap", "kept"),
    [
        ([derived()], Gap(0, "x", Reason.DEPENDENCY_NOT_READY), True),
        ([derived("misspelt")], Gap(0, "x", Reason.DEPENDENCY_NOT_READY), True),
        ([derived()], Gap(0, "x", Reason.FORBIDDEN, DEPLOYMENTS.group_kind, "team"), True),
        ([derived()], Gap(0, "x", Reason.FORBIDDEN, DEPLOYMENTS.group_kind, "other"), False),
        ([derived()], Gap(0, "x", Reason.FORBIDDEN, Kind("batch", "Job")), True),  # a Job may have that name
        ([derived(), derived("other")], Gap(1, "x", Reason.DEPENDENCY_NOT_READY), True),
        ([sidecar()], Gap(0, "x", Reason.DEPENDENCY_NOT_READY), True),  # that is to replace it
        ([sidecar()], Gap(0, "x", Reason.FORBIDDEN, Kind("batch", "Job")), False),
        ([derived("misspelt", name="new"), derived(name="b")], Gap(0, "x", Reason.DEPENDENCY_NOT_READY), True),
    ],
)
def test_a_failed_look_up_keeps_exactly_the_output_that_it_might_have_found(entries, gap, kept):
    expansion = expand(entries, [], after=expand([derived()], [target("web")]), gaps=[gap])
    assert (WEB_MAP in expansion.kept, failures(expansion)) == (kept, [(None, gap.reason)])


def test_a_kind_that_left_the_duck_type_keeps_its_output_and_gets_no_more():
    first = expand([sidecar(), derived()], [target("web")])
    second = expand([sidecar(), derived()], [], after=first, departed=[target("web"), target("api")])
    assert (second.made, second.kept.keys(), second.failures) == (set(), {WEB, WEB_MAP}, ())


def test_a_declared_target_stays_an_owner_and_keeps_its_contribution_while_the_target_fails():
    first = expand([sidecar()], [target("web")], declared=[target("web")])
    assert (images(first), first.made) == (["app:1", "s:1"], set())
    assert marker.ROLE not in bodies(first)[WEB]["metadata"]["annotations"]
    newer = [deployment("web", "team", image="app:2")]
    second = expand([sidecar()], [target("web", image=None)], declared=newer, after=first)
    third = expand([sidecar()], [target("web", image=None)], declared=newer, after=second)
    assert (images(second), images(third), third.kept) == (["app:2", "s:1"], ["app:2", "s:1"], {})
    assert images(expand([sidecar()], [], declared=newer, after=third)) == ["app:2"]


def test_a_contribution_does_not_keep_alive_what_the_source_dropped():
    first = expand([sidecar()], [target("web")], declared=[target("web")])
    for gaps in ([], [Gap(0, "x", Reason.FORBIDDEN)]):
        second = expand([sidecar()], [target("web")], after=first, gaps=gaps)
        assert (second.manifests, second.kept) == ((), {})


def test_of_two_targets_that_want_one_name_the_one_that_has_it_keeps_it():
    entries = [derived(name="web")]
    first = expand(entries, [target("web")])
    second = expand(entries, [target("api", "s:2"), target("web")], after=first)
    assert (second.manifests, failures(second)) == (first.manifests, [("api", "InvalidManifest")])
    third = expand(entries, [target("api", "s:2"), target("web", image=None)], after=second)
    assert (third.manifests, third.kept.keys()) == ((), {WEB_MAP})
    assert expand(entries, [target("api"), target("web")]).failures == ()


@pytest.mark.parametrize(
    ("entry", "successor"),
    [
        (derived(name="${target.metadata.name}-2"), WEB_MAP._replace(name="web-2")),
        ({"duck": "other", "create": derived()["create"] | {"kind": "Secret"}}, WEB_MAP._replace(kind="Secret")),
        (sidecar(), WEB),
    ],
)
def test_earlier_output_stays_until_what_its_target_gets_now_is_applied(entry, successor):
    targets = [target("web"), target("api")]
    second = expand([entry], targets, after=expand([derived()], targets))
    assert (awaiting(second.successors, {successor}).keys(), awaiting(second.successors, set())) == ({WEB_MAP}, {})


@pytest.mark.parametrize("gaps", [[], [Gap(0, "x", Reason.FORBIDDEN)]])
def test_earlier_output_stays_while_the_contribution_to_its_target_has_to(gaps):
    first = expand([sidecar(duck="other"), derived()], [target("web")])
    entries = [sidecar(duck="other", image="s:1" if gaps else "${target.absent}"), derived(name="new")]
    assert WEB_MAP in expand(entries, [target("web")], after=first, gaps=gaps).kept
    assert expand([sidecar(duck="other"), derived(name="new")], [target("web")], after=first).kept == {}


def test_earlier_output_stays_while_the_first_contribution_to_its_target_fails():
    first = expand([derived()], [target("web"), target("api")])
    assert expand([sidecar()], [target("web", image=None), target("api")], after=first).kept.keys() == {WEB_MAP}


def test_a_misspelt_duck_type_withdraws_nothing_though_another_entry_names_the_right_one():
    first = expand([sidecar(), sidecar("proxy", "p:1")], [target("web")])
    entries, gap = [sidecar("proxy", "p:1"), sidecar(duck="misspelt")], Gap(1, "x", Reason.DEPENDENCY_NOT_READY)
    second = expand(entries, [target("web")], after=first, gaps=[gap])
    assert (second.manifests, second.kept.keys()) == ((), {WEB})


def test_output_with_more_targets_than_its_record_names_stays_for_any_of_them():
    targets = [target(f"w{number:02}") for number in range(MOST_SOURCES + 1)]
    first, entries = expand([derived(name="web")], targets), [derived(name="new"), sidecar()]
    assert WEB_MAP in expand(entries, [*targets[:-1], target("w32", image=None)], after=first).kept
    sound = expand(entries, targets, after=first)
    assert (sound.kept, awaiting(sound.successors, {WEB._replace(name="w32")}).keys()) == ({}, {WEB_MAP})


@pytest.mark.parametrize("remains", [True, False])
def test_shared_output_remembers_that_it_has_served_a_target_that_remains(remains):
    entries, old = [derived(name="${target.metadata.labels.image}")], WEB_MAP._replace(name="old")
    moved = [target("web", "refused")] * remains
    first = expand(entries, [target("web", "old"), target("api", "old")])
    second = expand(entries, [*moved, target("api", "old")], after=first)
    third = expand(entries, [*moved, target("api", "old")], after=second)
    last = expand(entries, [target("web", "refused")], after=third)
    assert third.manifests == second.manifests
    assert (old in awaiting(last.successors, {old._replace(name="refused")})) == remains


def test_a_target_that_wants_the_name_of_held_output_fails_and_keeps_its_own():
    entries = [derived(name="${target.metadata.labels.tier}")]
    web, api = (deployment(name, "team", {"tier": name, "image": "s:1"}) for name in ("web", "api"))
    changed = [deployment("web", "team", {"tier": "web"}), deployment("api", "team", {"tier": "web", "image": "s:1"})]
    second = expand(entries, changed, after=expand(entries, [web, api]))
    assert (second.kept.keys(), {name for name, _ in failures(second)}) == ({WEB_MAP, API_MAP}, {"web", "api"})


def test_output_does_not_wait_for_a_target_that_leaves_with_it():
    first = expand([sidecar(), derived()], [target("web")], declared=[target("web")])
    assert expand([sidecar()], [target("web")], after=first).kept == {}


def test_a_full_record_keeps_a_kind_that_has_left_the_duck_type_while_any_of_its_objects_remains():
    entries, old = [derived(name="web")], [target(name) | {"kind": "Function"} for name in "ab"]
    present = [target(f"w{number}") for number in range(MOST_SOURCES)]
    first = expand(entries, [*present, *old])
    for remaining, kinds in [(old[1:], {"Deployment", "Function"}), ([], {"Deployment"})]:
        [body] = bodies(expand(entries, present, after=first, departed=remaining)).values()
        record = Provenance.parse(body["metadata"]["annotations"][marker.provenance_key(ESTATE)])
        assert {each.target.kind for each in record.sources} == kinds


def test_a_full_record_names_each_kind_of_target():
    targets = [*(WEB._replace(name=f"w{n}") for n in range(MOST_SOURCES)), WEB._replace(kind="StatefulSet")]
    text = Provenance(tuple(OutputSource("pods", Verb.CREATE, each, "") for each in targets)).text()
    kinds = [each.target.kind for each in Provenance.parse(text).sources]
    assert kinds == ["Deployment"] * (MOST_SOURCES - 1) + ["StatefulSet"]


def test_an_entry_may_yet_make_what_the_source_only_contributes_to():
    metadata = {"name": "web", "annotations": {marker.ROLE: "contributor"}}
    declared = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
    assert any(each.matches(WEB_MAP) for each in expand([derived()], [target("web")], declared=[declared]).may_make)


MARKED = {"spec": {"template": {"metadata": {"labels": {marker.MANAGED: "true"}}}}}


@pytest.mark.parametrize(
    ("entries", "reason", "words"),
    [
        ([derived(namespace="other")], "OutOfScope", "other is not in spec.scope.namespaces"),
        ([derived(name="a/b")], "InvalidManifest", "cannot be the name"),
        ([derived(name="taken")], "InvalidManifest", "the source declares"),
        ([derived(labels="text")], "InvalidManifest", "must be a map"),
        ([derived(annotations={marker.ROLE: "contributor"})], "InvalidManifest", "use contribute"),
        ([{"duck": "d", "create": {"apiVersion": "v1", "kind": "ConfigMap"}}], "InvalidManifest", "metadata.name"),
        ([{"duck": "d", "create": derived()["create"] | {"kind": "Ghost"}}], "InvalidManifest", "does not serve"),
        ([{"duck": "d", "create": target("web")}], "InvalidManifest", "is a target itself"),
        ([{"duck": "d", "contribute": {"metadata": {"name": "api"}}}], "InvalidManifest", "cannot set metadata.name"),
        ([{"duck": "d", "contribute": {"metadata": {"annotations": [1]}}}], "InvalidManifest", "must be a map"),
        ([{"duck": "d", "contribute": MARKED}], "InvalidManifest", "in a template"),
        ([{"duck": "d", "contribute": {"a": json.loads("[" * 300 + "]" * 300)}}], "InvalidManifest", "too deep"),
        ([sidecar(), sidecar(image="x")], "InvalidManifest", "containers[name=shipper].image another value"),
    ],
)
def test_bad_output_is_named_and_leaves_the_declared_objects_alone(entries, reason, words):
    declared = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "taken"}}
    expansion = expand(entries, [target("web")], declared=[declared])
    assert (list(bodies(expansion).values()), failures(expansion)) == ([declared], [("web", reason)])
    assert words in expansion.failures[0].message


@pytest.mark.parametrize(
    ("changes", "metadata", "wanted"),
    [
        ({}, {}, True),
        ({}, {"annotations": {}}, False),
        ({}, {"annotations": {"publish": "", marker.MADE_FOR: "x"}}, False),
        ({}, {"namespace": "other"}, False),
        ({"apiVersion": "v1", "kind": "Secret"}, {}, False),
        ({"kind": "ReplicaSet"}, {}, True),
        ({"kind": "ReplicaSet"}, {"ownerReferences": [{"kind": "Deployment"}]}, False),
    ],
)
def test_some_objects_are_never_targets(changes, metadata, wanted):
    spec = spec_of(derived() | {"annotation": "publish"})
    body = target("web") | changes
    body["metadata"] |= {"annotations": {"publish": ""}} | metadata
    assert is_target(spec.for_each[0], body, Bounds(ESTATE, spec.scope)) is wanted


@pytest.mark.parametrize(
    ("entry", "declared", "expected"),
    [
        (derived(), ["web", "api"], {"ConfigMap/team/api"}),
        (derived(name="of-${target.metadata.uid}"), ["api"], {"ConfigMap/team/of-*"}),
        (derived(), [f"app-{number}" for number in range(51)], {"ConfigMap/team/*"}),
        (derived() | {"selector": {"matchLabels": {"image": "other"}}}, ["api"], set()),
        (sidecar(), ["api"], set()),
    ],
)
def test_it_may_make_the_output_of_a_declared_target_that_is_not_applied_yet(entry, declared, expected):
    live = [target("web")] if "web" in declared else []
    expansion = expand([entry], live, declared=[target(name) for name in declared])
    assert (set(map(str, expansion.may_make)), failures(expansion)) == (expected, [])


def test_it_may_make_the_output_of_a_target_that_its_head_changes_or_whose_kind_is_to_come():
    entry = derived(name="${target.metadata.labels.image}")
    widget = target("new", "third") | {"apiVersion": "example.com/v1", "kind": "Widget"}
    live, declared = [target("web", "first"), target("api", "same")], [target("web", "second"), target("api", "same")]
    expansion = expand([entry], live, declared=[*declared, widget])
    assert set(map(str, expansion.may_make)) == {"ConfigMap/team/second", "ConfigMap/team/third"}


WORKER = {"duck": "pods", "create": deployment("${target.metadata.name}-worker", "team", {})}
WEB_WORKER = WEB._replace(name="web-worker")


def test_a_dropped_manifest_stays_while_an_entry_fails_to_make_it_because_it_is_a_target():
    first = expand([], [], declared=[target("web-worker")])
    second = expand([WORKER], [target("web"), target("web-worker")], after=first)
    assert "is a target itself" in second.kept[WEB_WORKER]
    assert any(each.matches(WEB_WORKER) for each in second.may_make)


def test_another_estates_made_for_does_not_end_the_hold_on_a_dropped_manifest():
    metadata = {"name": "web", "annotations": {marker.MADE_FOR: "apps/Deployment/team/web"}}
    first = expand([], [], declared=[{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}])
    assert WEB_MAP in expand([derived()], [], after=first, gaps=[Gap(0, "x", Reason.DEPENDENCY_NOT_READY)]).kept


def test_output_is_no_target_of_its_own_estate_even_without_made_for():
    first = expand([WORKER], [target("web")])
    assert expand([WORKER, sidecar()], [target("web"), target("web-worker")], after=first).made == {WEB, WEB_WORKER}
    assert not expand([WORKER, sidecar()], [target("web-worker")], after=first).made
