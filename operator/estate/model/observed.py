"""What a live object's metadata says about who it belongs to. Kept small: there is one for every member."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from operator import attrgetter
from sys import intern
from typing import NamedTuple, Self

from estate.model import marker
from estate.model.identity import EstateRef, Identity, group_of
from estate.model.json import Json, dig, encode
from estate.model.marker import Role

HELM_RELEASE_NAME = "meta.helm.sh/release-name"
HELM_RELEASE_NAMESPACE = "meta.helm.sh/release-namespace"
HELM_KEEP = "helm.sh/resource-policy"
_STAND_INS = marker.RELEASED, marker.KEPT
_TOKEN_OF = "kubernetes.io/service-account.name"


class ManagerEntry(NamedTuple):
    """One of `managedFields`."""

    manager: str
    operation: str
    subresource: str
    fields_hash: int  # so that two entries are equal only if their field sets are
    replicas: bool  # it holds spec.replicas
    fields: str  # an Estate's field set as JSON, so that it takes no request to tell what a manifest has dropped
    string_data: bool = False  # it holds a Secret's stringData
    pending: bool = False  # it has marker.PENDING
    labelled: bool = False  # it is an Estate's, and holds that one's label

    @property
    def is_apply(self) -> bool:
        return self.operation == "Apply" and not self.subresource


class Owner(NamedTuple):
    """One of `ownerReferences`."""

    group: str
    kind: str
    name: str
    uid: str
    controller: bool
    declared_by: frozenset[str]  # the managers that applied it, or stand in for an Estate that has released it

    @property
    def is_from_a_manifest(self) -> bool:
        """Of an Estate. Another that declares it too may take the object, though it is a controller's reference."""
        return any(each.startswith(marker.MANAGER_PREFIX) or each in _STAND_INS for each in self.declared_by)


@dataclass(frozen=True, slots=True)
class Observed:
    identity: Identity
    api_version: str
    uid: str
    version: str
    generation: int
    deleted_at: float | None
    finalizers: tuple[str, ...]
    owners: tuple[Owner, ...]
    goes_with: Owner | None  # no reference says so, but a controller of Kubernetes deletes it after that one
    entries: tuple[ManagerEntry, ...]
    estates: Mapping[EstateRef, Role | None]  # those that applied it, existing or not; None where the label is lost
    names_itself: bool
    prune_disabled: bool
    is_hook: bool
    made_for: bool
    provenances: tuple[tuple[EstateRef, str], ...]
    created_at: str
    wave: int | None
    helm_release: tuple[str, str] | None  # namespace and name
    tags: frozenset[tuple[str, str, str]] | None  # a Namespace's labels and annotations, which are all its content

    @classmethod
    def of(cls, body: Json) -> Self:
        metadata = body["metadata"]
        identity = Identity(*map(intern, Identity.of(body)))
        annotations = metadata.get("annotations") or {}
        managed_fields = metadata.get("managedFields") or []
        entries = tuple(map(_entry, managed_fields))
        named = annotations.get(marker.OBJECT)
        names_itself = named == marker.identity_annotation(identity)
        deleted = metadata.get("deletionTimestamp")
        release = annotations.get(HELM_RELEASE_NAME)
        return cls(
            identity=identity,
            api_version=intern(body["apiVersion"]),
            uid=metadata.get("uid", ""),
            version=metadata.get("resourceVersion", ""),
            generation=metadata.get("generation", 0),
            deleted_at=datetime.fromisoformat(deleted).timestamp() if deleted else None,
            finalizers=tuple(metadata.get("finalizers") or ()),
            owners=tuple(_owner(reference, managed_fields) for reference in metadata.get("ownerReferences") or ()),
            goes_with=implied_owner(body),
            entries=entries,
            # What names another object is a copy, whatever else it carries.
            estates=_estates(metadata.get("labels") or {}, entries) if names_itself or named is None else {},
            names_itself=names_itself,
            prune_disabled=is_kept(metadata),
            is_hook=any(annotations.get(key, "crd-install") != "crd-install" for key in marker.HOOK_KEYS),
            made_for=marker.MADE_FOR in annotations,
            provenances=tuple(
                (estate, value) for key, value in annotations.items() if (estate := marker.estate_of_key(key))
            ),
            created_at=intern(metadata.get("creationTimestamp") or ""),
            wave=_wave(annotations),
            helm_release=(annotations.get(HELM_RELEASE_NAMESPACE, identity.namespace), release) if release else None,
            tags=tags_of(metadata) if identity.group_kind == ("", "Namespace") else None,
        )

    def role(self, estate: EstateRef) -> Role | None:
        """The proof of membership: the Estate's label, its Apply entry, and an annotation that names this object."""
        return self.estates.get(estate) if self.names_itself else None

    def names_others(self, estate: EstateRef) -> bool:
        return len(self.estates) > (estate in self.estates)

    def entry(self, manager: str) -> ManagerEntry | None:
        return next((entry for entry in self.entries if entry.manager == manager and entry.is_apply), None)

    def provenance(self, estate: EstateRef) -> str | None:
        return dict(self.provenances).get(estate)

    def foreign_owners(self, manager: str) -> list[Owner]:
        return [owner for owner in self.owners if manager not in owner.declared_by]

    @property
    def is_dependent(self) -> bool:
        """An Estate owns it or has released it, and Kubernetes would delete it after an owner."""
        if not ((self.owners or self.goes_with) and self.names_itself and self.deleted_at is None):
            return False
        released = any(entry.manager == marker.RELEASED or entry.pending for entry in self.entries)
        return released or set(self.estates.values()) != {Role.CONTRIBUTOR}

    @property
    def has_untracked_values(self) -> bool:
        """An apply of `stringData` overwrites `data`, and takes no field from its holder."""
        return any(entry.string_data for entry in self.entries)

    def stands_as(self, other: "Observed") -> bool:
        """Whether a decision about who may write or remove one holds for the other."""
        facts = attrgetter("uid", "deleted_at", "owners", "estates", "names_itself", "prune_disabled")
        return bool(facts(self) == facts(other))

    def reference(self) -> Json:
        return self.identity.reference(self.api_version)


def implied_owner(body: Json) -> Owner | None:
    """The Service of Endpoints, or the account of a token. It has no UID, since any object of that name will do."""
    metadata = body["metadata"]
    if body["apiVersion"] == "v1" and body["kind"] == "Endpoints":
        return Owner("", "Service", metadata["name"], "", False, frozenset())
    if body["kind"] == "Secret" and (account := (metadata.get("annotations") or {}).get(_TOKEN_OF)):
        return Owner("", "ServiceAccount", account, "", False, frozenset())
    return None


def version_number(version: str) -> int:
    """Versions of one kind are ordered. Zero stands for one that is not a number, from an aggregated server."""
    return int(version) if version.isdigit() else 0


def tags_of(metadata: Json) -> frozenset[tuple[str, str, str]]:
    return frozenset(
        (section, key, str(value))
        for section in ("labels", "annotations")
        for key, value in (metadata.get(section) or {}).items()
        if not marker.is_marker_key(key)
    )


def is_kept(metadata: Json) -> bool:
    """What Flux, Argo CD or Helm was told to keep is kept too."""
    marks = {**(metadata.get("labels") or {}), **(metadata.get("annotations") or {})}
    argo = str(marks.get("argocd.argoproj.io/sync-options")).lower()
    disabled = (
        str(marks.get(key)).lower() == "disabled" for key in (marker.PRUNE, "kustomize.toolkit.fluxcd.io/prune")
    )
    helm = str(marks.get(HELM_KEEP)).strip().lower() == "keep"
    return any(disabled) or helm or "prune=false" in argo or "delete=false" in argo


def _wave(annotations: Json) -> int | None:
    try:
        return next((int(annotations[key][:32]) for key in marker.WAVE_KEYS if key in annotations), None)
    except ValueError:
        return None


def _entry(raw: Json) -> ManagerEntry:
    fields = raw.get("fieldsV1") or {}
    manager, encoded = intern(raw.get("manager", "")), encode(fields)
    is_an_estates = manager.startswith(marker.MANAGER_PREFIX)
    metadata = fields.get("f:metadata", {}) if is_an_estates else {}
    return ManagerEntry(
        manager,
        intern(raw.get("operation", "")),
        intern(raw.get("subresource", "")),
        hash(encoded),
        "f:replicas" in fields.get("f:spec", ()),
        _shared_text(encoded) if is_an_estates else "{}",
        "f:stringData" in fields,
        f"f:{marker.PENDING}" in metadata.get("f:annotations", ()),
        any(marker.estate_of_key(key[2:]) for key in metadata.get("f:labels", ())),
    )


@lru_cache(maxsize=256)
def _shared_text(encoded: bytes) -> str:
    """Members are often alike, and then need only one copy."""
    return encoded.decode()


def _owner(reference: Json, managed_fields: list[Json]) -> Owner:
    key = "k:" + encode({"uid": reference.get("uid")}).decode()
    appliers = frozenset(
        entry.get("manager", "")
        for entry in managed_fields
        if (entry.get("operation") == "Apply" or entry.get("manager") in _STAND_INS)
        and key in (dig(entry, "fieldsV1", "f:metadata", "f:ownerReferences") or ())
    )
    group = group_of(reference["apiVersion"])
    named = reference["kind"], reference["name"], reference.get("uid", "")
    return Owner(group, *named, bool(reference.get("controller")), appliers)


def _estates(labels: Json, entries: tuple[ManagerEntry, ...]) -> dict[EstateRef, Role | None]:
    appliers = {entry.manager: entry for entry in entries if entry.is_apply}
    applied = (manager for manager, entry in appliers.items() if not entry.pending)
    estates: dict[EstateRef, Role | None] = dict.fromkeys(filter(None, map(marker.estate_of_manager, applied)))
    for key, value in labels.items():
        entry = (estate := marker.estate_of_key(key)) and appliers.get(marker.manager_name(estate))
        if not (estate and entry and entry.labelled):
            continue  # somebody else has written it, as from an export
        if value == Role.CONTRIBUTOR or (value == Role.OWNER and not entry.pending):
            estates[estate] = Role(value)
    return estates
