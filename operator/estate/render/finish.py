"""The last steps for every manifest, whatever made it: substitution, Helm's keep policy, no ciphertext."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from estate.model.content import Manifest
from estate.model.json import dig
from estate.render import limits, objects
from estate.render.errors import Flaw, NeedsDecryption, invalid
from estate.render.limits import Budget
from estate.render.reader import compact
from estate.render.settings import RenderSettings

_REFERENCE = re.compile(r"\$(?P<escape>\$?)\{(?P<name>[-\w.]+)(?::[-=](?P<default>[^{}]*))?\}", re.ASCII)
_CIPHERTEXT = re.compile(rb'(?<!\\)"ENC\[AES256_GCM,data:')
_AS_TYPED = b'"kustomize.toolkit.fluxcd.io/substitute":"disabled"'
_KEEP = "helm.sh/resource-policy"


def finish(manifests: Iterable[Manifest], settings: RenderSettings, budget: Budget) -> tuple[Manifest, ...]:
    variables, secret_names = settings.variables()
    finished = []
    for manifest in manifests:
        budget.pause()
        if b'"ENC[' in manifest.json and _CIPHERTEXT.search(manifest.json):
            advice = "Keep it in a file of its own, with its `sops` section, and set spec.decryption."
            raise invalid(manifest.origin, f"a value is still encrypted. {advice}", NeedsDecryption)
        if variables and b"${" in manifest.json and _AS_TYPED not in manifest.json:
            manifest = _substitute(manifest, variables, secret_names, budget)
        if _KEEP.encode() in manifest.json:
            manifest = _keep(manifest)
        finished.append(manifest)
    return tuple(finished)


def _substitute(manifest: Manifest, variables: dict[str, str], secret_names: set[str], budget: Budget) -> Manifest:
    used = set()
    added = 0

    def value_of(reference: re.Match[str]) -> str:
        nonlocal added
        name = reference["name"]
        if name not in variables:
            return reference[0]
        if reference["escape"]:
            return reference[0][1:]
        if name not in used and re.search("[\ud800-\udfff]", variables[name]):
            raise Flaw(f"the value of ${{{name}}} is not UTF-8 text. Store it as text.")
        used.add(name)
        added += len(variables[name])
        if added > limits.DOCUMENT_BYTES:
            raise Flaw(f"substitution passes the limit of {limits.DOCUMENT_BYTES // limits.MIB} MiB. Substitute less.")
        return variables[name] or reference["default"] or ""

    def walk(value: Any) -> Any:
        if isinstance(value, dict):
            budget.pause()
            return {key: walk(child) for key, child in value.items()}
        if isinstance(value, list):
            return [walk(child) for child in value]
        return _REFERENCE.sub(value_of, value) if isinstance(value, str) and "${" in value else value

    try:
        body = walk(manifest.body())
        objects.check(body)
    except Flaw as flaw:
        raise invalid(manifest.origin, f"after substitution, {flaw.message}") from None
    budget.count_made(manifest.origin, added, objects=0)
    secrets = {variables[name] for name in used & secret_names} - {""}
    return Manifest(compact(body), manifest.origin, manifest.secrets | secrets if secrets else manifest.secrets)


def _keep(manifest: Manifest) -> Manifest:
    body = manifest.body()
    if (dig(body, "metadata", "annotations", _KEEP) or "").strip().lower() != "keep":
        return manifest
    body["metadata"]["annotations"]["estate.dev/prune"] = "disabled"
    return replace(manifest, json=compact(body))
