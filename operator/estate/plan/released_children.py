"""A child Estate that its parent has let go still needs its account and inputs, so it is marked."""

from collections.abc import Mapping

from estate.model import marker
from estate.model.estate import Estate
from estate.model.json import Json, dig, digest
from estate.plan.subject import Subject


def released_by(parent: Subject, child: Json) -> str:
    """The child's estate.dev/released-by once this parent has let it go. Earlier parents stay in it."""
    earlier = _marks(dig(child, "metadata", "annotations") or {})
    return ", ".join(dict.fromkeys([*earlier, _mark(parent, child["metadata"]["uid"])]))


def is_child(subject: Subject, other: Estate, is_member: bool) -> bool:
    if is_member:
        return subject.believes(other.ref.identity)
    marks, trusted = _marks(other.annotations), other.ref.namespace in subject.trusted_namespaces
    # After a restore from a backup the UIDs differ.
    return _mark(subject, other.uid) in marks or (trusted and any(m.split()[0] == str(subject.ref) for m in marks))


def _mark(parent: Subject, child_uid: str) -> str:
    """Only someone who can read the parent's UID could forge it."""
    return f"{parent.ref} {digest([parent.uid, child_uid])[-16:]}"


def _marks(annotations: Mapping[str, str]) -> list[str]:
    return [mark for each in annotations.get(marker.RELEASED_BY, "").split(",") if (mark := each.strip())]
