"""An Estate as it stood at one version."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from pydantic import ValidationError

from estate.model import marker
from estate.model.identity import EstateRef
from estate.model.json import Json, dig
from estate.model.problem import Problem, Reason
from estate.model.spec import Spec
from estate.model.status import Status

_FREE_FORM = "values", "create", "contribute"


@dataclass(frozen=True, slots=True)
class Estate:
    ref: EstateRef
    uid: str
    version: str
    generation: int
    deleting: bool
    finalizers: tuple[str, ...]
    annotations: Mapping[str, str]  # only those under estate.dev
    parents: tuple[EstateRef, ...]  # those whose label it carries
    spec: Spec | Problem  # a Problem when the installed CRD let through what this release cannot read
    account: str  # spec.serviceAccountName, known even then
    status: Status
    shard: str = ""  # the one that its label names
    has_owners: bool = False

    @classmethod
    def of(cls, body: Json, earlier: "Estate | None" = None) -> Self:
        metadata = body["metadata"]
        uid, generation = metadata.get("uid", ""), metadata.get("generation", 0)
        same_spec = earlier and (earlier.uid, earlier.generation) == (uid, generation)
        return cls(
            ref=EstateRef(metadata["namespace"], metadata["name"]),
            uid=uid,
            version=metadata.get("resourceVersion", ""),
            generation=generation,
            deleting="deletionTimestamp" in metadata,
            finalizers=tuple(metadata.get("finalizers") or ()),
            annotations={k: v for k, v in (metadata.get("annotations") or {}).items() if k.startswith("estate.dev/")},
            parents=tuple(marker.estates_in_labels(metadata)),
            spec=earlier.spec if earlier and same_spec else read_spec(body.get("spec")),
            account=str(dig(body, "spec", "serviceAccountName") or "estate"),
            status=_status(body.get("status")),
            shard=str(dig(metadata, "labels", marker.SHARD) or ""),
            has_owners=bool(metadata.get("ownerReferences")),
        )

    @property
    def suspended(self) -> bool:
        return isinstance(self.spec, Spec) and self.spec.suspend

    @property
    def ready(self) -> bool:
        current = (c for c in self.status.conditions if c.observed_generation == self.generation)
        return not self.deleting and any((c.type, c.status) == ("Ready", "True") for c in current)


def read_spec(raw: object) -> Spec | Problem:
    try:
        return Spec.model_validate(raw)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, ("spec", *first["loc"])))
        message = f"{place}: {first['msg']}. Correct it, and install the CRD that belongs to this release."
        return Problem(Reason.INVALID_SPEC, message, permanent=True)


def without_nulls(body: Json) -> Json:
    """Of an Estate's manifest, as the server would store it."""

    def stored(value: object) -> object:
        if isinstance(value, list):
            return list(map(stored, value))
        return without_nulls(value) if isinstance(value, dict) else value

    return {key: value if key in _FREE_FORM else stored(value) for key, value in body.items() if value is not None}


def _status(raw: object) -> Status:
    try:
        return Status.model_validate(raw or {})
    except ValidationError:
        return Status()  # it can be made again from the cluster
