"""Checks an Estate's manifest without a server."""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from typing import Any

from pydantic import ValidationError

from estate.cli.input_files import read_manifests
from estate.cli.options import Failure
from estate.engine import cel_program
from estate.model.crd import structural_schema
from estate.model.estate import without_nulls
from estate.model.identity import API_VERSION
from estate.model.json import Json
from estate.model.schema import seconds
from estate.model.source import SOURCE_TYPES
from estate.model.spec import Spec
from estate.plan import health_settings, windows
from estate.plan.scope import is_glob
from estate.render import target_path
from estate.render.errors import Flaw


def read_estate(path: str, name: str | None = None) -> Json:
    found = [each for each in read_manifests(path, "Estate") if name in (None, each.body()["metadata"]["name"])]
    if not found:
        raise Failure(f"{path} holds no Estate {name}.")
    if len(found) > 1:
        raise Failure(f"{path} holds {len(found)} Estates. Give one at a time.")
    body = found[0].body()
    if complaints := faults(body):
        raise Failure("\n".join(f"{found[0].origin}: {each}" for each in complaints))
    return without_nulls(body)


def faults(body: Json) -> list[str]:
    body = without_nulls(body)
    found = [] if body["apiVersion"] == API_VERSION else [f"apiVersion must be {API_VERSION}."]
    if len(body["metadata"]["name"]) > 63:
        found.append("metadata.name may have at most 63 characters.")
    whole: Json = {"properties": {"apiVersion": {}, "kind": {}, "metadata": {}, "status": {}, "spec": _schema()}}
    found += _unknown(body, whole, "")
    try:
        found += _broken_rules(Spec.model_validate(body.get("spec"), strict=False))
    except ValidationError as error:
        found += [f"{'.'.join(map(str, ('spec', *each['loc'])))}: {each['msg']}." for each in error.errors()]
    return found


@cache
def _schema() -> Json:
    return structural_schema(Spec)


def _unknown(value: Any, schema: Json, place: str) -> Iterator[str]:
    if isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            yield from _unknown(item, schema["items"], f"{place}[{index}]")
    elif isinstance(value, dict) and (known := schema.get("properties")):
        for key, child in value.items():
            path = f"{place}.{key}".lstrip(".")
            if key in known:
                yield from _unknown(child, known[key], path)
            else:
                near = get_close_matches(key, known, 1)
                yield f"{path} is no field of an Estate." + (f" Did you mean {near[0]}?" if near else "")
    elif schema.get("type") in ("boolean", "integer") and not isinstance(value, int):  # pydantic would convert it
        yield f"{place} must be {'true or false' if schema['type'] == 'boolean' else 'a number'}, without quotes."


def _broken_rules(spec: Spec) -> Iterator[str]:
    """Most of the CRD's CEL rules, which only a server runs, and the rules that only the operator checks."""
    source = spec.source.model_dump(by_alias=True)
    if sum(source[name] is not None for name in SOURCE_TYPES) != 1:
        yield f"spec.source: set exactly one of {', '.join(SOURCE_TYPES)}."
    if spec.source.verify_fault:
        yield f"spec.source: {spec.source.verify_fault}."
    for name in ("git", "oci"):
        if source[name] and sum(value is not None for value in source[name]["ref"].values()) > 1:
            yield f"spec.source.{name}.ref: set one of {', '.join(source[name]['ref'])}."
    if any((ref.config_map is None) == (ref.secret is None) for ref in (*spec.values_from, *spec.substitute_from)):
        yield "spec.valuesFrom, spec.substituteFrom: set one of configMap and secret in each entry."
    if any((entry.contribute is None) == (entry.create is None) for entry in spec.for_each):
        yield "spec.forEach: set one of contribute and create in each entry."
    globs = any(map(is_glob, spec.scope.namespaces))
    if spec.policy.strays != "Ignore" and (globs or not spec.scope.kinds):
        yield "spec.policy.strays needs scope.kinds, and scope.namespaces without globs."
    if spec.rollback == "OnFailure" and not spec.history.limit:
        yield "spec.rollback: OnFailure needs a history.limit of at least 1."
    if not (source["git"] or source["artifact"]) and any(each.sets_commit_status for each in spec.notify):
        yield "spec.notify: a commit status needs source.git or source.artifact."
    if len({each.key for each in spec.notify}) < len(spec.notify):
        yield "spec.notify: name each pair of type and secretRef once."
    for index, ref in enumerate(spec.values_from):
        try:
            target_path.steps(ref.target_path or "any")
        except Flaw as flaw:
            yield f"spec.valuesFrom[{index}]: {flaw.message}"
    yield from windows.faults(spec.windows)
    yield from health_settings.repeated_rules(spec.health)
    for rule in health_settings.rules_of(spec.health).values():
        causes = ((field, cel_program.fault(text)) for field, text in rule.expressions)
        yield from (health_settings.does_not_compile(rule, field, cause) for field, cause in causes if cause)
    yield from (
        f"spec.{name} must be at least 1s." for name in ("interval", "timeout") if seconds(getattr(spec, name)) < 1
    )
