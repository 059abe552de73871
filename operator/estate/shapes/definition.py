"""From a model to its ClusterDuckType, and the ClusterDuckTypes of the built-in ducks."""

from collections.abc import Iterable, Mapping
from functools import cache

from pydantic import ValidationError

from estate.model.duck_type import DuckTypeSpec
from estate.model.json import Json
from estate.model.resource import DUCK_TYPES
from estate.shapes.base import Duck
from estate.shapes.builtin import Addressable, Artifact, Conditions, PodSpecable, Scalable
from estate.shapes.schema import Node, ShapeError

GROUP = "duck.estate.dev"


def define(
    duck: type[Duck], group: str, *, plural: str = "", version: str = "v1", refs: Iterable[tuple[str, str]] = ()
) -> DuckTypeSpec:
    """CRDs opt in by the label <group>/<name>=true. `refs` are pairs of an API version and a kind."""
    singular = duck.__name__.lower()
    shape = {
        "name": version,
        "schema": {"openAPIV3Schema": Node.of(duck).to_json()},
        "subresources": duck.subresources,
        "refs": [{"apiVersion": api_version, "kind": kind} for api_version, kind in refs],
    }
    names = {"name": duck.__name__, "plural": plural or singular.removesuffix("s") + "s", "singular": singular}
    selector = {"labelSelector": f"{group}/{singular}=true"}
    return read_spec({"group": group, "names": names, "selectors": [selector], "versions": [shape]})


def read_spec(spec: object) -> DuckTypeSpec:
    """Raises ShapeError."""
    try:
        return DuckTypeSpec.model_validate(spec)
    except ValidationError as error:
        first = error.errors()[0]
        raise ShapeError(f"{'.'.join(['spec', *map(str, first['loc'])])}: {first['msg']}") from error


def manifest_of(spec: DuckTypeSpec) -> Json:
    return {
        "apiVersion": DUCK_TYPES.api_version,
        "kind": DUCK_TYPES.kind,
        "metadata": {"name": spec.full_name},
        "spec": spec.model_dump(by_alias=True, exclude_defaults=True),
    }


@cache
def built_in_types() -> Mapping[str, DuckTypeSpec]:
    """By name. They are kept, since each change of a CRD asks for them."""
    replicated = [("apps/v1", "Deployment"), ("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet")]
    workloads = [*replicated, ("apps/v1", "DaemonSet"), ("batch/v1", "Job")]
    specs = (
        define(Conditions, GROUP, refs=workloads),
        define(PodSpecable, GROUP, refs=workloads),
        define(Scalable, GROUP, refs=replicated),
        define(Addressable, GROUP),
        define(Artifact, GROUP),
    )
    return {spec.full_name: spec for spec in specs}
