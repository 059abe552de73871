"""The last steps for every manifest, whatever made it: no ciphertext, substitution, labels, Helm's keep policy."""

import re
from collections.abc import Iterable
from dataclasses import replace

from estate.model import marker
from estate.model.content import Manifest
from estate.model.json import dig, encode
from estate.model.kustomize import KustomizeSettings
from estate.model.observed import HELM_KEEP
from estate.render.errors import NeedsDecryption, invalid
from estate.render.limits import Budget
from estate.render.settings import RenderSettings
from estate.render.substitution import Substitution

_CIPHERTEXT = re.compile(rb'(?<!\\)"ENC\[AES256_GCM,data:')


def finish(
    manifests: Iterable[Manifest], settings: RenderSettings, budget: Budget, substitution: Substitution | None = None
) -> tuple[Manifest, ...]:
    """Pass `substitution` to read its notices afterwards."""
    substitution, common = substitution or Substitution(settings, budget), settings.spec.kustomize
    finished = []
    for manifest in manifests:
        budget.pause()
        if b'"ENC[' in manifest.json and _CIPHERTEXT.search(manifest.json):
            advice = "Keep it in a file of its own, with its `sops` section, and set spec.decryption."
            raise invalid(manifest.origin, f"a value is still encrypted. {advice}", NeedsDecryption)
        manifest = substitution.applied_to(manifest)
        if common and (common.labels or common.annotations):
            manifest = _with_metadata(manifest, common, budget)
        if HELM_KEEP.encode() in manifest.json:
            manifest = _keep(manifest)
        finished.append(manifest)
    return tuple(finished)


def _with_metadata(manifest: Manifest, common: KustomizeSettings, budget: Budget) -> Manifest:
    """As Flux's commonMetadata. kustomize would write to selectors or templates too, and so restart pods."""
    body = manifest.body()
    for section, entries in (("labels", common.labels), ("annotations", common.annotations)):
        if entries:
            body["metadata"][section] = (body["metadata"].get(section) or {}) | entries
    json = encode(body)
    budget.count_made(manifest.origin, len(json) - len(manifest.json), objects=0)
    return replace(manifest, json=json)


def _keep(manifest: Manifest) -> Manifest:
    body = manifest.body()
    if (dig(body, "metadata", "annotations", HELM_KEEP) or "").strip().lower() != "keep":
        return manifest
    body["metadata"]["annotations"][marker.PRUNE] = "disabled"
    return replace(manifest, json=encode(body))
