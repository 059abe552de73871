"""Helm's hooks. An Estate has a desired state and no install, upgrade or delete to hook into.

An install hook often makes something that the chart cannot work without, so it becomes an ordinary member.
Every other hook is dropped: applied now, it would run at the wrong moment.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from estate.model.content import Manifest, Notice
from estate.model.json import Json, dig
from estate.model.wording import listing
from estate.render.errors import printable
from estate.render.reader import compact

_HOOK = "helm.sh/hook"
_INSTALL = {"pre-install", "post-install", "crd-install"}


def settle(manifests: Iterable[Manifest]) -> tuple[list[Manifest], list[Notice]]:
    kept, applied, dropped = [], [], []
    for manifest in manifests:
        body = manifest.body() if _HOOK.encode() in manifest.json else {}
        if (annotation := dig(body, "metadata", "annotations", _HOOK)) is None:
            kept.append(manifest)
            continue
        events = {event.strip().lower() for event in annotation.split(",")}
        described = f"{body['kind']} in {manifest.origin} ({printable(', '.join(sorted(events))[:120])})"
        if events & _INSTALL:
            applied.append(described)
            kept.append(replace(manifest, json=compact(_as_member(body))))
        else:
            dropped.append(described)
    return kept, list(_notices(applied, dropped))


def _as_member(body: Json) -> Json:
    if (body["apiVersion"], body["kind"]) in (("batch/v1", "Job"), ("v1", "Pod")):
        body["metadata"]["annotations"].setdefault("estate.dev/recreate", "true")
        if isinstance(body.get("spec"), dict):
            body["spec"].pop("ttlSecondsAfterFinished", None)  # a Job that went would be put back, and run again
    return body


def _notices(applied: list[str], dropped: list[str]) -> Iterator[Notice]:
    if names := listing(sorted(applied), separator="; "):
        yield Notice("HooksApplied", f"Install hooks are applied with the other objects, and stay: {names}.")
    if names := listing(sorted(dropped), separator="; "):
        yield Notice("HooksDropped", f"Only install hooks are applied. These never run: {names}.")
