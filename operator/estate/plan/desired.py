"""Turns manifests into exactly what will be sent: placed in a namespace, cleaned and marked."""

import base64
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import orjson

from estate.model import marker
from estate.model.catalog import Catalog
from estate.model.content import Manifest
from estate.model.identity import EstateRef, Identity, Kind, group_of
from estate.model.json import Json, dig, encode
from estate.model.marker import Role
from estate.model.observed import is_kept
from estate.model.problem import Problem, Reason
from estate.model.spec import Spec
from estate.plan import repeated_items
from estate.plan.annotations import ApplyMode, BadAnnotation, Hook, Timing, timing_of
from estate.plan.entries import LAST_APPLIED
from estate.plan.order import CRD, RBAC
from estate.plan.scope import Bounds
from estate.shapes.builtin import template_metadata

MOST_HOOKS = 200  # status names each that has run
_LONGEST_NAME = 1024  # status repeats it. Most kinds allow 253 characters, but RBAC sets no limit.
_SET_BY_THE_SERVER = (
    *("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"),
    *("deletionTimestamp", "deletionGracePeriodSeconds"),
)
_LEFT_BY_OTHERS = (LAST_APPLIED, "deployment.kubernetes.io/revision", marker.HOOK_RUN)
_POD_NEEDS = {
    "serviceAccountName": Kind("", "ServiceAccount"),
    "priorityClassName": Kind("scheduling.k8s.io", "PriorityClass"),
    "runtimeClassName": Kind("node.k8s.io", "RuntimeClass"),
}


@dataclass(frozen=True, slots=True)
class Declared:
    identity: Identity
    api_version: str
    role: Role
    payload: bytes
    manifest: Manifest
    recreate: bool
    replicas: bool  # it sets spec.replicas
    needs: tuple[Identity, ...]  # what the server wants to exist before it will judge this object
    timing: Timing
    steady: bytes | None = None  # of a hook with made-up values: what stands for its payload in every render

    @property
    def hook(self) -> Hook:
        assert self.timing.hook, "a member is no hook"
        return self.timing.hook

    def body(self) -> Json:
        body: Json = orjson.loads(self.payload)
        return body

    def would_unmark(self, newer: "Declared") -> bool:
        """Whether applying it would overwrite the mark that keeps the newer one."""
        says = marker.PRUNE.encode() in self.payload and not is_kept(self.body()["metadata"])
        return says and is_kept(newer.body()["metadata"])

    def __str__(self) -> str:
        return f"{self.manifest.origin}: {self.identity}"


@dataclass(frozen=True, slots=True)
class Desired:
    objects: Mapping[Identity, Declared]
    definitions: Mapping[Kind, Identity]  # kinds whose CRD is among the objects
    namespaced: Mapping[Kind, bool | None]  # what the identities rest on; None for a kind that nobody knows yet
    default_namespace: str
    hooks: Sequence[Declared] = ()
    spared: frozenset[Identity] = frozenset()  # hooks and what is never applied: not members, but no orphans either
    is_ordered: bool = False  # it has hooks, or more than one wave

    @property
    def named(self) -> Collection[Identity]:
        return self.objects.keys() | self.spared if self.spared else self.objects

    def marked(self, among: Iterable[Identity]) -> set[Identity]:
        """Those that it says to keep, or declares as no members."""
        objects = self.objects
        return {i for i in among if (is_kept(objects[i].body()["metadata"]) if i in objects else i in self.spared)}

    def to_mark(self, unapplied: Iterable[Identity]) -> set[Identity]:
        """What gets no apply, or not yet, and must be kept."""
        once = (i for i, each in self.objects.items() if each.timing.mode is ApplyMode.IF_MISSING)
        return self.marked((*once, *unapplied, *self.spared.difference(self.objects)))

    def fits(self, catalog: Catalog, bounds: Bounds) -> bool:
        """Whether preparing the same manifests again would give the same identities."""
        return self.default_namespace == bounds.default_namespace and all(
            kind not in catalog.preferred or catalog.preferred[kind].namespaced == namespaced
            for kind, namespaced in self.namespaced.items()
        )

    def within(self, bounds: Bounds) -> "Desired":
        objects = {identity: declared for identity, declared in self.objects.items() if bounds.covers(identity)}
        return replace(self, objects=objects, hooks=[each for each in self.hooks if bounds.covers(each.identity)])

    def is_placed(self, identity: Identity) -> bool:
        """False while it is unknown whether the kind is namespaced, so that the identity is a guess."""
        return self.namespaced[identity.group_kind] is not None


def prepare(
    manifests: Sequence[Manifest], estate: EstateRef, bounds: Bounds, catalog: Catalog, previous: Desired | None = None
) -> Desired:
    """Raises Problem. Manifests that `previous` has are not worked on again."""
    definitions, known = _definitions(manifests)
    known |= {kind: resource.namespaced for kind, resource in catalog.preferred.items()}
    reusable: dict[bytes, Declared] = {}
    if previous and previous.default_namespace == bounds.default_namespace:
        same = {kind for kind, namespaced in previous.namespaced.items() if known.get(kind) == namespaced}
        reusable = {old.manifest.json: old for old in previous.objects.values() if old.identity[:2] in same}
    objects: dict[Identity, Declared] = {}
    others: dict[bytes, Declared] = {}
    for manifest in manifests:
        declared = reusable.get(manifest.json) or _declare(manifest, estate, bounds.default_namespace, known)
        if declared.manifest is not manifest and declared.manifest != manifest:
            declared = replace(declared, manifest=manifest)
        if declared.timing.hook or declared.timing.mode is ApplyMode.NEVER:
            others.setdefault(declared.payload, declared)
        elif (twin := objects.setdefault(declared.identity, declared)).payload != declared.payload:
            raise _declared_twice(declared, twin)
    hooks, spared = _hooks(others.values()), frozenset(each.identity for each in others.values())
    kinds = map(Kind._make, dict.fromkeys(identity[:2] for identity in (*objects, *spared)))
    namespaced = {kind: known.get(kind) for kind in kinds}
    definitions = {kind: identity for kind, identity in definitions.items() if identity in objects}
    is_ordered = bool(hooks) or len({each.timing.wave for each in objects.values()}) > 1
    return Desired(objects, definitions, namespaced, bounds.default_namespace, hooks, spared, is_ordered)


def _hooks(others: Iterable[Declared]) -> list[Declared]:
    """Helm's take turns, so they may share a name. Others that start together may not."""
    hooks = [each for each in others if each.timing.hook]
    if len(hooks) > MOST_HOOKS:
        raise _invalid(hooks[MOST_HOOKS], f"passes the limit of {MOST_HOOKS} hooks. Split the Estate")
    together: dict[object, Declared] = {}
    for each in (each for each in hooks if not (each.hook.is_helms or each.hook.generated)):
        for moment in each.hook.moments:
            if (twin := together.setdefault((each.identity, each.timing.wave, moment), each)) is not each:
                raise _declared_twice(each, twin)
    return hooks


def _declared_twice(declared: Declared, twin: Declared) -> Problem:
    return _invalid(declared, f"is also declared, differently, at {twin.manifest.origin}. Keep one of them")


def check_scope(desired: Desired, bounds: Bounds, spec: Spec) -> Problem | None:
    outside = [
        f"{declared} is out of scope: {objection}."
        for declared in (*desired.objects.values(), *(desired.hooks if spec.hooks == "Run" else ()))
        if (objection := bounds.objection(declared.identity)) and desired.is_placed(declared.identity)
    ]
    more = f" So are {len(outside) - 1} more." if len(outside) > 1 else ""
    return Problem(Reason.OUT_OF_SCOPE, outside[0] + more, permanent=True) if outside else None


def defined_kinds(manifests: Sequence[Manifest]) -> dict[Kind, bool]:
    """The kinds of the CRDs among them, and whether each is namespaced."""
    return _definitions(manifests)[1]


def _definitions(manifests: Sequence[Manifest]) -> tuple[dict[Kind, Identity], dict[Kind, bool]]:
    definitions, namespaced = {}, {}
    for manifest in manifests:
        if b'"kind":"CustomResourceDefinition"' not in manifest.json:
            continue
        body = manifest.body()
        group, name = dig(body, "spec", "group"), dig(body, "spec", "names", "kind")
        if Identity.of(body).group_kind == CRD and isinstance(group, str) and isinstance(name, str):
            definitions[Kind(group, name)] = Identity(*CRD, "", body["metadata"]["name"])
            namespaced[Kind(group, name)] = dig(body, "spec", "scope") != "Cluster"
    return definitions, namespaced


def _declare(manifest: Manifest, estate: EstateRef, default_namespace: str, known: Mapping[Kind, bool]) -> Declared:
    body = manifest.body()
    metadata = body["metadata"]
    _check_lengths(manifest, body)
    _check_metadata(manifest, metadata)
    namespace = metadata.pop("namespace", None) or default_namespace
    if known.get(Kind(group_of(body["apiVersion"]), body["kind"]), True):
        metadata["namespace"] = namespace
    identity = Identity.of(body)
    place = f"{manifest.origin}: {identity}"
    role = _role(place, metadata)
    try:
        timing = timing_of(metadata)
    except BadAnnotation as error:
        raise _invalid(place, error.complaint(manifest.secrets)) from None
    if timing.hook and role is Role.CONTRIBUTOR:
        raise _invalid(place, f"is a hook, so it cannot be a contribution. Remove {marker.ROLE}")
    _clean(body, identity, place)
    _unmark(body, estate, place)
    if not timing.hook:
        _mark(body, identity, estate, role)
    elif not metadata["labels"]:
        del metadata["labels"]  # applied, an empty map would be a claim of its own
    return Declared(
        identity=identity,
        api_version=body["apiVersion"],
        role=role,
        payload=encode(body),
        manifest=manifest,
        recreate=str(metadata["annotations"].get(marker.RECREATE)).lower() == "true",
        replicas=dig(body, "spec", "replicas") is not None,
        needs=tuple(_needs(body, identity)),
        timing=timing,
    )


def _invalid(place: object, complaint: str) -> Problem:
    return Problem(Reason.INVALID_MANIFEST, f"{place} {complaint}.", permanent=True)


def _check_lengths(manifest: Manifest, body: Json) -> None:
    for field in ("apiVersion", "kind", "metadata.name", "metadata.namespace"):
        if isinstance(text := dig(body, *field.split(".")), str) and len(text) > _LONGEST_NAME:
            complaint = f"{field} has {len(text)} characters, and the limit is {_LONGEST_NAME}. Shorten it"
            raise _invalid(f"{manifest.origin}:", complaint)


def _check_metadata(manifest: Manifest, metadata: Json) -> None:
    namespace = metadata.get("namespace") or ""
    if not isinstance(namespace, str) or "/" in namespace or namespace in (".", ".."):
        raise _invalid(f"{manifest.origin}:", "metadata.namespace is not the name of a namespace. Quote it if it is")
    for section in ("labels", "annotations"):
        metadata[section] = metadata.get(section) or {}
        if not isinstance(metadata[section], dict):
            raise _invalid(f"{manifest.origin}:", f"metadata.{section} must be a map of strings")


def _role(place: str, metadata: Json) -> Role:
    """A misspelt instruction is refused: read as absent, it could end in a delete."""
    annotations = metadata["annotations"]
    if str(annotations.get(marker.PRUNE, "disabled")).lower() not in ("disabled", "enabled"):
        raise _invalid(place, f'has an unknown value for {marker.PRUNE}. Write "disabled", or remove it')
    role = annotations.pop(marker.ROLE, Role.OWNER)  # it speaks of us, not of the object
    if role not in (Role.OWNER, Role.CONTRIBUTOR):
        raise _invalid(place, f'has an unknown value for {marker.ROLE}. Write "contributor", or remove it')
    return Role(role)


def _clean(body: Json, identity: Identity, place: str) -> None:
    metadata = body["metadata"]
    exported = "uid" in metadata or "resourceVersion" in metadata
    if exported:
        metadata.pop("ownerReferences", None)  # where the owner does not exist, the object would be collected at once
    if exported or not body.get("status"):
        body.pop("status", None)
    for field in _SET_BY_THE_SERVER:
        metadata.pop(field, None)
    for key in _LEFT_BY_OTHERS:
        metadata["annotations"].pop(key, None)
    for template in template_metadata(body):
        if template.get("creationTimestamp") is None:
            template.pop("creationTimestamp", None)
    if identity.group_kind == ("", "Secret") and "stringData" in body:
        _fold_string_data(body, place)
    if identity.group_kind == (RBAC, "ClusterRole") and body.get("aggregationRule"):
        body.pop("rules", None)  # they are the aggregation controller's
    repeated_items.drop_empty_protocols(body, identity)


def _fold_string_data(secret: Json, place: str) -> None:
    """The server tracks no owner for what `stringData` writes, so a removed key would stay."""
    texts, data = secret.pop("stringData") or {}, secret.get("data") or {}
    if not isinstance(texts, dict) or not isinstance(data, dict):
        raise _invalid(place, "needs data and stringData to be maps")
    for key, text in texts.items():
        if not isinstance(text, str | None):
            raise _invalid(place, f"has a value for stringData.{key} that is not a string. Quote it")
        data[key] = base64.b64encode((text or "").encode()).decode()
    if data:
        secret["data"] = data


def _unmark(body: Json, estate: EstateRef, place: str) -> None:
    for template in template_metadata(body):
        sections = [section for name in ("labels", "annotations") if isinstance(section := template.get(name), dict)]
        if found := [key for section in sections for key in section if marker.is_marker_key(key)]:
            raise _invalid(place, f"has {found[0]} in a template, from where it would be copied. Remove it there")
    metadata = body["metadata"]
    provenance = marker.provenance_key(estate)
    metadata["labels"] = {key: value for key, value in metadata["labels"].items() if not marker.is_marker_key(key)}
    metadata["annotations"] = {
        key: value
        for key, value in metadata["annotations"].items()
        if key == provenance or not marker.is_marker_key(key)
    }


def _mark(body: Json, identity: Identity, estate: EstateRef, role: Role) -> None:
    metadata = body["metadata"]
    labels = metadata["labels"]
    if identity.group_kind == ("batch", "Job") and isinstance(body.get("spec"), dict):
        body["spec"].pop("ttlSecondsAfterFinished", None)  # what is deleted is put back, so it would run for ever
    if not labels and role is Role.OWNER and identity.group_kind in (("batch", "Job"), ("", "ReplicationController")):
        # Without labels of their own these inherit their template's, which the marker would prevent.
        inherited = dig(body, "spec", "template", "metadata", "labels")
        labels = dict(inherited) if isinstance(inherited, dict) else {}
    metadata["labels"] = {**labels, marker.label_key(estate): role.value, marker.MANAGED: "true"}
    metadata["annotations"][marker.OBJECT] = marker.identity_annotation(identity)


def _needs(body: Json, identity: Identity) -> Iterator[Identity]:
    if identity.namespace:
        yield Identity("", "Namespace", "", identity.namespace)
    role_kind, role_name = dig(body, "roleRef", "kind"), dig(body, "roleRef", "name")
    if identity.group == RBAC and isinstance(role_kind, str) and isinstance(role_name, str):
        yield Identity(RBAC, role_kind, identity.namespace if role_kind == "Role" else "", role_name)
    if identity.group_kind == ("", "Pod"):
        for field, kind in _POD_NEEDS.items():
            if isinstance(name := dig(body, "spec", field), str):
                yield Identity(*kind, "" if kind.group else identity.namespace, name)
