"""The pure half of the library."""

import tempfile
from pathlib import Path
from typing import Annotated, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from estate import ducks
from estate.cli.actions.duck_inputs import load_model
from estate.ducks import Addressable, Conditions, PodSpecable, Scalable
from estate.model.spec import LabelSelector
from estate.shapes import selector
from estate.shapes.builtin import address_of, artifact_of, template_metadata
from estate.shapes.changes import Disagreement, json_patch, merge
from estate.shapes.definition import built_in_types, read_spec
from estate.shapes.python import python_of
from estate.shapes.schema import Node
from estate.shapes.template import TemplateError, fill
from tests.harness.ducks import ADDRESS, NUMBER, OPEN, TEMPLATE, TEXT, crd, deployment, duck_type, fields

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)


@pytest.mark.parametrize("status", [None, 5, [], {"address": "x"}, {"address": {"url": 5}, "artifact": {"url": []}}])
def test_an_object_of_another_shape_reads_as_nothing(status):
    body = {"spec": status, "status": status}
    assert (address_of(body), artifact_of(body), list(template_metadata(body))) == (None, None, [])


def test_readers_find_addresses_artifacts_and_every_template():
    status = {"address": {"url": "https://a"}, "artifact": {"url": "https://b", "digest": "sha256:0", "size": 1}}
    assert (address_of({"status": status}), artifact_of({"status": status}).digest) == ("https://a", "sha256:0")
    volume = {"ephemeral": {"volumeClaimTemplate": {"metadata": {"n": 3}}}}
    job = {"metadata": {"n": 1}, "spec": {"template": {"metadata": {"n": 2}, "spec": {"volumes": [volume]}}}}
    body = {"metadata": {"n": 0}, "spec": {"jobTemplate": job, "volumeClaimTemplates": [{"metadata": {"n": 4}}]}}
    assert [each["n"] for each in template_metadata(body)] == [1, 2, 3, 4]


def test_a_duck_carries_unknown_fields_and_adds_no_defaults():
    body = deployment("web", "team", ports=[{"containerPort": 80}]) | {"api_version": "not ours", "extra": None}
    assert PodSpecable.from_json(body).to_json() == body


class Tuned(ducks.Shape):
    mode: Literal["Fast", "Safe"] = "Safe"
    ratio: float = 1
    port: int | str | None = None
    tags: Annotated[dict[str, str], ducks.OPTIONAL] = {}


class Tunable(ducks.Duck):
    spec: Tuned = Tuned()


def tuned(**changes):
    return fields(spec=fields(**{"mode": TEXT, "ratio": NUMBER, "port": NUMBER} | changes))


@pytest.mark.parametrize(
    ("duck", "schema", "fault"),
    [
        (Addressable, fields(status=ADDRESS, spec=OPEN), None),
        (
            Addressable,
            fields(status=fields(address=fields(url=NUMBER))),
            "status.address.url is an integer, not a string",
        ),
        (Addressable, fields(status=fields(address=TEXT)), "status.address is a string, not an object"),
        (Addressable, fields(), "status.address.url is missing: there is no status"),
        (Addressable, fields(status=OPEN), "status.address.url is not declared: status may hold anything"),
        (PodSpecable, fields(spec=fields(template=TEMPLATE)), None),
        (PodSpecable, fields(spec=fields(template=OPEN)), None),
        (PodSpecable, fields(spec=OPEN), "is not declared: spec may hold anything"),
        (PodSpecable, fields(spec=fields(template=fields(text=TEXT))), "spec.template.spec.containers is missing"),
        (
            Conditions,
            fields(status=fields(conditions={"type": "array", "items": fields(type=TEXT, status=TEXT)})),
            None,
        ),
        (Conditions, fields(status=fields(conditions={"type": "array", "items": TEXT})), "conditions[] is a string"),
        (Scalable, fields(), "it has no scale subresource"),
        (Tunable, tuned(), None),
        (Tunable, tuned(mode=TEXT | {"enum": ["Fast", "Wild"]}), "spec.mode may be 'Wild'"),
        (Tunable, tuned(mode={"x-kubernetes-int-or-string": True}), "is an integer or string, not a string"),
        (Tunable, tuned(tags={"type": "object", "additionalProperties": NUMBER}), "spec.tags.* is an integer"),
    ],
)
def test_a_provider_can_assert_conformance_and_learns_why_not(duck, schema, fault):
    definition = crd("example.com", "Widget", schema)
    if fault is None:
        assert ducks.assert_conforms(duck, definition) is None
    else:
        with pytest.raises(AssertionError) as failure:
            ducks.assert_conforms(duck, definition)
        assert fault in str(failure.value)


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        (fields(spec={"$ref": "#/x"}), "properties.spec.$ref"),
        (fields(spec="string"), "properties.spec"),
        (fields(spec=TEXT | {"properties": {}}), "only an object"),
    ],
)
def test_a_bad_shape_is_refused_with_its_place(schema, words):
    with pytest.raises(ducks.ShapeError) as refusal:
        Node.parse(schema)
    assert words in str(refusal.value)


def generated(spec):
    with tempfile.TemporaryDirectory() as folder:  # pydantic finds the docstrings of fields in the file
        path = Path(folder, "generated.py")
        path.write_text(python_of(spec, spec.versions[0]), encoding="utf-8")
        duck = load_model(f"{path}:{spec.names.name}")
        return ducks.define(duck, spec.group, plural=spec.names.plural).versions[0]


@pytest.mark.parametrize("spec", [*built_in_types().values(), ducks.define(Tunable, "example.com")])
def test_a_duck_type_survives_the_trip_through_python(spec):
    assert generated(spec) == spec.versions[0].model_copy(update={"refs": []})


AWKWARD = [
    "class",
    "str",
    "list",
    "json",
    "copy",
    "read",
    "model_x",
    "_a",
    "1",
    "a-b",
    "aB",
    "a_b",
    "URL",
    '"\\\n',
    "é",
]
SCHEMAS = st.recursive(
    st.sampled_from([TEXT, NUMBER, TEXT | {"enum": ['"""', "\\"]}, fields(a=TEXT | {"description": '""" \\ """'})]),
    lambda inner: (
        st.dictionaries(st.sampled_from(AWKWARD), inner, min_size=1).map(lambda each: fields(**each))
        | inner.map(lambda each: {"type": "array", "items": each})
    ),
    max_leaves=8,
)


@seeded
@given(SCHEMAS)
def test_any_names_and_texts_in_a_schema_stay_text_in_python(schema):
    spec = read_spec(duck_type("example.com", fields(spec=schema))["spec"])
    assert generated(spec).schema_ == spec.versions[0].schema_


TARGET = {
    "kind": "Widget",
    "metadata": {"name": "w", "labels": {"app": "a", "app.kubernetes.io/name": "n"}, "resourceVersion": "1"},
    "spec": {"ports": [{"port": 80}], "on": False, "text": "${target.kind}", "big": "x" * 600_000},
}


@pytest.mark.parametrize(
    ("template", "filled"),
    [
        ({"a": "${target.spec.ports[0].port}"}, {"a": 80}),
        ({"a": "${target.spec.on}", "b": "${ target.spec.on | string }"}, {"a": False, "b": "false"}),
        ({"a": "${target.spec.ports}"}, {"a": [{"port": 80}]}),
        ({"${target.metadata.name}": ":${target.spec.ports[0].port}"}, {"w": ":80"}),
        ({"kind": "ConfigMap", "data": {"a": "${target.spec.on}"}}, {"kind": "ConfigMap", "data": {"a": "false"}}),
        ({"env": [{"value": "${target.spec.on}"}]}, {"env": [{"value": "false"}]}),
        ({"args": ["${target.spec.ports[0].port}"]}, {"args": ["80"]}),
        ({"a": '${target.metadata.labels["app.kubernetes.io/name"]}'}, {"a": "n"}),
        ({"a": "${target.metadata.labels.app.kubernetes.io/name}"}, {"a": "n"}),
        ({"a": "${target.spec.text}!"}, {"a": "${target.kind}!"}),
        ({"a": "$${target.kind} ${HOME} ${target_dir} $$"}, {"a": "${target.kind} ${HOME} ${target_dir} $$"}),
    ],
)
def test_placeholders_stand_for_the_targets_values(template, filled):
    assert fill(template, TARGET) == filled


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("${target.spec.ports[1].port}", "has no spec.ports[1].port"),
        ("${target.metadata.name.x}", "has no"),
        ("${target}", "is not like"),
        ("${target..a}", "is not like"),
        ("${target.kind", "is not like"),
        ("${target.metadata.resourceVersion}", "never come to rest"),
        ("${target.spec.big}" * 10_000, "limit"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_placeholder_is_named(text, words):
    with pytest.raises(TemplateError) as refusal:
        fill({"a": text}, TARGET)
    assert words in str(refusal.value)


def test_lists_merge_by_their_key_and_others_must_be_equal():
    mounts = [{"name": "v", "mountPath": "/a"}], [{"name": "v", "mountPath": "/b"}]
    ports = [{"port": 53}], [{"port": 53, "protocol": "UDP"}]
    assert [len(merge(*pair)) for pair in (mounts, ports)] == [2, 2]
    for one, other in ((["a"], ["b"]), (1, True), ({}, [])):
        with pytest.raises(Disagreement, match=r"spec\.x"):
            merge({"spec": {"x": one}}, {"spec": {"x": other}})


def test_a_patch_names_only_what_differs():
    assert list(json_patch({"a/b": [1, 2, 3], "c": 1}, {"a/b": [1, 3], "c": True})) == [
        {"op": "remove", "path": "/a~1b/1"},
        {"op": "replace", "path": "/c", "value": True},
    ]


@pytest.mark.parametrize(
    "bad", [{"matchLabels": {"a": "b),c in (d"}}, {"matchExpressions": [{"key": "a", "operator": "In"}]}]
)
def test_a_selector_cannot_be_written_so_as_to_mean_something_else(bad):
    with pytest.raises(selector.SelectorError):
        selector.render(LabelSelector.model_validate(bad))
