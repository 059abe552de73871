"""What a render takes from the spec, and from the ConfigMaps and Secrets that the spec names."""

import hashlib
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce

from estate.model.content import Inputs
from estate.model.identity import EstateRef
from estate.model.json import Json, dig, digest
from estate.model.problem import Problem, Reason
from estate.model.source import DataRef
from estate.model.spec import Spec
from estate.render import documents
from estate.render.errors import invalid
from estate.render.limits import Budget
from estate.render.secrecy import leaves
from estate.sources.problems import unavailable

_AGE_KEY = re.compile(r"AGE-SECRET-KEY-[-A-Z0-9]+")  # not AGE-PLUGIN-, for which sops would start a program


@dataclass(frozen=True, repr=False)
class DataKey:
    """One key of a ConfigMap or Secret."""

    place: str
    key: str
    content: bytes
    secret: bool


@dataclass(frozen=True, repr=False)
class RenderSettings:
    spec: Spec
    release: str
    namespace: str
    value_files: tuple[DataKey, ...] = ()
    variable_entries: tuple[DataKey, ...] = ()
    age_keys: str | None = None
    salts: tuple[str, ...] = ()

    @cached_property
    def digest(self) -> str:
        """It ends up in status. The UIDs of the Secrets keep a reader from testing guesses of their values."""
        entries = [
            [[entry.key, hashlib.sha256(entry.content).hexdigest()] for entry in group]
            for group in (self.value_files, self.variable_entries)
        ]
        own: list[object] = [
            documents.dump(self.spec.values).decode(),
            self.spec.substitute,
            self.spec.release.namespace,
        ]
        source = self.spec.source
        own += [posixpath.normpath(source.path), source.inline is None, source.config_map is None]
        return digest([own, entries, self.age_keys, self.salts])

    def values(self, budget: Budget) -> tuple[Json, set[str]]:
        """A chart's values, and the secrets among them."""
        layers, secrets = [], set[str]()
        for entry in self.value_files:
            for layer in documents.load(entry.place, entry.content, budget):
                if not isinstance(layer, dict):
                    raise invalid(entry.place, "values must be a mapping, as in a values.yaml.")
                layers.append(layer)
                secrets.update(leaves(layer) if entry.secret else ())
        return reduce(_merge, [*layers, self.spec.values]), secrets

    def variables(self) -> tuple[dict[str, str], set[str]]:
        """What to substitute, and the names whose values are secret."""
        entries = {entry.key: entry for entry in self.variable_entries if entry.key not in self.spec.substitute}
        texts = {name: entry.content.decode(errors="surrogateescape") for name, entry in entries.items()}
        return texts | self.spec.substitute, {name for name, entry in entries.items() if entry.secret}


async def read_settings(spec: Spec, estate: EstateRef, inputs: Inputs) -> RenderSettings:
    value_files = [entry for ref in spec.values_from for entry in await _entries(ref, ref.key or "values.yaml", inputs)]
    variables = [entry for ref in spec.substitute_from for entry in await _entries(ref, ref.key, inputs)]
    secrets = sorted({ref.secret for ref in (*spec.values_from, *spec.substitute_from) if ref.secret})
    salts = [str(dig(await inputs.object("v1", "Secret", name), "metadata", "uid")) for name in secrets]
    age_keys = None
    if spec.decryption:
        name = spec.decryption.secret_ref.name
        age_keys = _age_keys(name, await inputs.secret(name))
    namespace = spec.release.namespace or spec.scope.default_namespace or estate.namespace
    release = spec.release.name or estate.name
    return RenderSettings(spec, release, namespace, tuple(value_files), tuple(variables), age_keys, tuple(salts))


async def _entries(ref: DataRef, key: str | None, inputs: Inputs) -> list[DataKey]:
    if ref.secret:
        holder, data = f"Secret {ref.secret}", await inputs.secret(ref.secret)
    elif ref.config_map:
        holder, data = f"ConfigMap {ref.config_map}", await inputs.config_map(ref.config_map)
    else:
        message = "An entry of valuesFrom or substituteFrom names nothing. Set configMap or secret."
        raise Problem(Reason.INVALID_SPEC, message, permanent=True)
    if key and key not in data:
        raise unavailable(f"{holder} has no key {key}. Add it, or name another in `key`.")
    return [
        DataKey(f"{holder}, key {name}", name, data[name], bool(ref.secret))
        for name in ([key] if key else sorted(data))
    ]


def _age_keys(name: str, data: Mapping[str, bytes]) -> str:
    files = (documents.normalize(f"Secret {name}", data[key]) for key in sorted(data) if key.endswith(".agekey"))
    keys = [key for file in files for key in _AGE_KEY.findall(file.decode(errors="replace"))]
    if not keys:
        raise unavailable(
            f"Secret {name} holds no age identity. Put age-keygen's output under a key ending in .agekey."
        )
    return "\n".join(keys)


def _merge(under: Json, over: Json) -> Json:
    """As Helm merges values files. A null stays, because it removes the chart's own default."""
    return under | {
        key: _merge(under[key], value) if isinstance(value, dict) and isinstance(under.get(key), dict) else value
        for key, value in over.items()
    }
