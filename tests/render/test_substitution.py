import pytest


@pytest.mark.parametrize("value", ["no", "004", "1e3", "null", "", 'a: "b"\n- c', r"\1 ${OTHER}"])
def test_a_substituted_value_stays_the_exact_string(bench, value):
    text = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  bare: ${V}\n  inside: x-${V}-y"
    (body,) = bench.bodies({"a.yaml": text}, substitute={"V": value, "OTHER": "no second round"})
    assert body["data"] == {"bare": value, "inside": f"x-{value}-y"}


def test_a_script_keeps_its_own_variables(bench, config_map):
    script = 'echo ${X} $V $$ $${X} ${X:-d} ${V%.*} ${#V} "${@}" ${'
    (body,) = bench.bodies({"a.yaml": config_map("a", **{"${V}": script})}, substitute={"V": "1"})
    assert body["data"] == {"${V}": script}


def test_a_known_name_can_be_escaped_or_given_a_default(bench, config_map):
    (body,) = bench.bodies({"a.yaml": config_map("a", a="$${V} ${V:=d} ${E:-d}")}, substitute={"V": "1", "E": ""})
    assert body["data"]["a"] == "${V} 1 d"


def test_later_sources_win_and_only_a_secrets_values_are_marked(bench, config_map):
    bench.config_maps["vars"] = {"A": "map", "B": "map", "C": "map"}
    bench.secrets["vars"] = {"B": "hunter2", "C": "overridden", "UNUSED": b"\xff"}
    files = {"a.yaml": config_map("a", all="${A} ${B} ${C}"), "b.yaml": config_map("b", a="${A}")}
    first, second = bench.render(
        files, substitute={"C": "spec"}, substituteFrom=[{"configMap": "vars"}, {"secret": "vars"}]
    ).manifests
    assert first.body()["data"]["all"] == "map hunter2 spec"
    assert (first.secrets, second.secrets) == ({"hunter2"}, set())


def test_a_value_that_spoils_a_name_is_refused_without_being_quoted(bench, config_map):
    bench.secrets["vars"] = {"NAME": "../hunter2"}
    message = bench.refusal({"a.yaml": config_map("${NAME}")}, substituteFrom=[{"secret": "vars"}])
    assert message.startswith("a.yaml:1: after substitution, metadata.name")
    assert "hunter2" not in message


def test_a_missing_key_or_a_binary_value_is_named(bench, config_map):
    bench.secrets["vars"] = {"A": b"\xff"}
    files = {"a.yaml": config_map("a", a="${A}")}
    assert "Secret vars has no key B" in bench.problem(files, substituteFrom=[{"secret": "vars", "key": "B"}]).message
    assert "${A} is not UTF-8" in bench.refusal(files, substituteFrom=[{"secret": "vars"}])


def test_an_object_can_opt_out_as_it_does_in_flux(bench):
    metadata = "{name: a, annotations: {kustomize.toolkit.fluxcd.io/substitute: disabled}}"
    text = f"apiVersion: v1\nkind: ConfigMap\nmetadata: {metadata}\ndata:\n  a: ${{V}}"
    assert bench.bodies({"a.yaml": text}, substitute={"V": "1"})[0]["data"] == {"a": "${V}"}
