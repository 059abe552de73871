import base64
from dataclasses import replace

import pytest

from estate.model.catalog import Catalog
from estate.model.content import ChartInputs, Manifest, Rendering
from estate.model.json import encode
from estate.model.resource import Resource
from estate.model.status import Status
from estate.plan import chart_render, made_up, takeovers
from tests.harness.manifests import config_map, manifest, secret

PASSWORD, NAME = ("f:stringData", "f:password"), ("f:metadata", "f:name")
CHART = ChartInputs("key", "files", "templates", "team-a/shop", True, Catalog(), None)


def rendering(password, hook="hook-a", size="small", *, varies=True, host="a"):
    bodies = [secret("db", {"password": password}), secret("copy", {"password": f"db://{password}"})]
    bodies += [config_map("app", {"size": size}), config_map(hook)]
    volatile = {index: {PASSWORD: f"{index} {host}"} for index in (0, 1) if varies} | {3: {NAME: "hook"}}
    return Rendering("key", tuple(Manifest(encode(body), "all.yaml") for body in bodies), volatile=volatile)


def live(password):
    return manifest("v1", "Secret", "db", data={"password": base64.b64encode(password.encode()).decode()})


def reordered(made):
    manifests = [replace(each, origin="other.yaml") for each in reversed(made.manifests)]
    return replace(made, manifests=manifests, volatile={3 - index: paths for index, paths in made.volatile.items()})


@pytest.mark.parametrize(
    ("new", "same"),
    [
        (rendering("new", "hook-b"), True),
        (reordered(rendering("new", "hook-b")), True),
        (rendering("old", "hook-b", varies=False), True),  # lookup has found it
        (rendering("given", varies=False), False),
        (rendering("new", size="large"), False),
        (rendering("new", host="b"), False),
    ],
)
def test_two_renders_are_the_same_when_only_made_up_values_differ(new, same):
    old = rendering("old")
    record = chart_render.record(CHART, old, False, [])
    kept = made_up.taken_from(new, made_up.counterparts(new, old), made_up.changed(new, record.derivations))
    assert chart_render.is_same_output(kept, record) is same
    assert ({each.json for each in kept.manifests} == {each.json for each in old.manifests}) is same


def test_a_value_that_one_live_object_has_is_given_to_a_missing_one_that_quotes_it():
    assert made_up.taken_from(rendering("made up now"), {0: live("old")}).manifests == rendering("old").manifests


@pytest.mark.parametrize(
    ("found", "replaces"),
    [({}, ()), ({0: live("new")}, ()), ({0: secret("db", {})}, ()), ({0: live("old")}, (".data.password",))],
)
def test_only_another_value_in_a_live_secret_counts_as_replaced(found, replaces):
    marked = made_up.with_replacements(rendering("new"), found)
    assert [each.replaces for each in marked.manifests] == [replaces, (), (), ()]


def passwords(made):
    return made and [each.body()["stringData"]["password"] for each in made.manifests[:2]]


@pytest.mark.parametrize(
    ("found", "foreign", "random", "expected"),
    [
        ({0: "their-password"}, {0}, {"0 a"}, ["their-password", "db://their-password"]),
        ({0: "their-password", 1: "db://our-password"}, {0}, {"0 a"}, ["their-password", "db://our-password"]),
        ({0: "our-password"}, {0}, {"0 a"}, None),
        ({0: "their-password"}, set(), {"0 a"}, None),
        ({0: "their-password"}, {0}, set(), None),
    ],
)
def test_only_a_foreign_wholly_random_value_is_taken_over_and_only_once(found, foreign, random, expected):
    made, bodies = replace(rendering("our-password"), wholly_random=random), {i: live(e) for i, e in found.items()}
    taken = made_up.taken_over(made, bodies, foreign)
    assert passwords(taken) == expected
    assert made_up.taken_over(taken or made, bodies, foreign) is None


@pytest.mark.parametrize("form", ["{}", "db://{}"])
@pytest.mark.parametrize(("ours", "after"), [("our-password", "our-password"), ("outdated", "their-password")])
def test_a_copy_that_is_in_use_does_not_follow_a_value_that_is_taken_over(form, ours, after):
    ours, after = form.format(ours), form.format(after)
    made = rendering("our-password")
    copy = Manifest(encode(secret("copy", {"password": form.format("our-password")})), "all.yaml")
    made = replace(made, manifests=(made.manifests[0], copy, *made.manifests[2:]), wholly_random={"0 a"})
    taken = made_up.taken_over(made, {0: live("their-password"), 1: live(ours)}, {0})
    assert passwords(taken) == ["their-password", after]
    assert any("is in use" in each.message for each in taken.notices) == (ours == after)


@pytest.mark.parametrize(
    ("read", "now", "declared", "undoes"),
    [("a", "b", "a", True), ("a", "b", "b", False), ("a", "a", "given", False), ("a", "b", "given", True)],
)
def test_a_looked_up_secret_counts_only_if_it_has_changed_and_would_be_overwritten(read, now, declared, undoes):
    for body in (secret("db", {"password": declared, "new": "key"}), live(declared)):
        assert takeovers.undoes_a_change(body, live(now), takeovers.data_digest(live(read))) == undoes


def recorded(**changes):
    return Status(chart=chart_render.record(CHART, rendering("old"), True, ["id"]).model_copy(update=changes))


@pytest.mark.parametrize(
    ("status", "repeats"),
    [
        (Status(), None),
        (Status(render_digest="other"), None),
        (Status(render_digest="key"), (False, ["*"])),
        (recorded(render_digest="other"), (True, ["id"])),
        (recorded(chart_digest="other"), None),
    ],
)
def test_a_render_is_repeated_while_templates_and_values_stand(status, repeats):
    found = chart_render.to_repeat(CHART, status)
    assert (found and (found.upgrade, found.not_found)) == repeats


def test_a_release_under_a_new_name_is_an_install():
    statuses = (Status(), recorded(), recorded(release="team-a/other"))
    assert [chart_render.is_upgrade(CHART, status, True) for status in statuses] == [True, True, False]


def test_a_render_is_repeated_without_the_api_that_its_own_apiservice_adds():
    service = manifest("apiregistration.k8s.io/v1", "APIService", "v1.a.io", spec={"group": "a.io", "version": "v1"})
    before = chart_render.record(CHART, Rendering("key", (Manifest(encode(service), "all.yaml"),)), False, [])
    later = replace(CHART, catalog=Catalog(Resource(group, "v1", "A", "as", True) for group in ("a.io", "b.io")))
    assert list(chart_render.catalog_then(later, before).versions) == [("b.io/v1", "A")]
