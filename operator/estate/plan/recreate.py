"""`estate.dev/recreate`: the one case in which a declared object is deleted."""

import re
from collections.abc import Collection, Sequence

from estate.model.identity import EstateRef, Identity
from estate.model.marker import Role
from estate.model.observed import Observed, is_kept
from estate.plan import order
from estate.plan.cascade import Contents, Dependent
from estate.plan.policy import Step
from estate.plan.protection import is_protected
from estate.plan.subject import Subject

# The server has no common reason for an immutable field. Words that are missed here only mean no recreation.
_IMMUTABLE = re.compile(r"immutable|(may not|cannot|can't) (be )?(change|update|modif)|updates? to .*forbidden", re.I)


def is_immutable(refusal: str) -> bool:
    return bool(_IMMUTABLE.search(refusal))


def is_wanted(subject: Subject, step: Step, target: Observed, refusal: str) -> bool:
    """`refusal` is what the server said to the update."""
    declared = step.declared
    asked = declared.recreate and step.fresh and declared.role is Role.OWNER and is_immutable(refusal)
    kept = (
        target.prune_disabled or is_kept(declared.body()["metadata"]) or target.foreign_owners(subject.holder.manager)
    )
    ours = target.role(subject.ref) is Role.OWNER
    return asked and ours and not kept and not is_protected(target.identity, subject.spec.prune)


def why_unsafe(
    target: Identity,
    sharers: Collection[EstateRef],
    lifelines: Collection[Identity],
    contents: Contents | None,
    dependents: Sequence[Dependent],
) -> str | None:
    """The contents of a Namespace or CRD would not come back with it, nor would the members and claims that it owns."""
    if sharers or order.comes_with_its_namespace(target):
        return "others use it too"
    if dependents:
        return f"that would delete {dependents[0].live.identity}. If that may go, drop or delete it first"
    if order.is_container(target) and (contents is None or contents.objects or contents.unlisted):
        return "it is not known to be empty"
    return "the Estate's own rights rest on it" if target in lifelines else None


def why_unapproved(step: Step) -> str | None:
    """Its advice is sound only once `why_unsafe` has found nothing."""
    advice = "If the object may go, delete it by hand"
    return None if step.may_delete else f"approval is Manual, and a rollback has none. {advice}"
