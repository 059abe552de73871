"""`estate.dev/recreate`: the one case in which a declared object is deleted."""

import re
from collections.abc import Collection, Iterable, Sequence

from estate.model import marker
from estate.model.identity import EstateRef, Identity
from estate.model.json import Json, dig
from estate.model.marker import Role
from estate.model.observed import Observed, is_kept
from estate.model.resource import SERVICES
from estate.plan import order
from estate.plan.cascade import Contents, Dependent
from estate.plan.policy import Step, Unapproved, ran_as_a_hook
from estate.plan.protection import is_protected
from estate.plan.subject import Subject

# The server has no common reason for an immutable field. Words that are missed here only mean no recreation.
_IMMUTABLE = re.compile(
    r"\bimmutable\b|(may not|cannot|can't) (be )?(change|update|modif)|updates? to .*forbidden", re.I
)
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"|failed rule: .*', re.S)
REPAIR_REFUSED = "RepairRefused"
ONLY_A_REPAIR = "this manifest was applied before, bar any contested fields. Change it in any way to have that done"
_BY_HAND = "If the object may go, delete it by hand"
_UNAPPROVED = {
    Unapproved.PLANNED_AS_UPDATE: "no approval covers that yet. Approve the plan that lists it as Recreate",
    Unapproved.ROLLBACK: f"approval is Manual, and a rollback has none. {_BY_HAND}",
    Unapproved.ROLLBACK_OF_A_TAKER: f"it may have existed before the revision that is rolled back. {_BY_HAND}",
}


def is_immutable(complaints: Iterable[str]) -> bool:
    """Names, values and rules may have those words too, and the server quotes them."""
    return any(_IMMUTABLE.search(_QUOTED.sub("", each)) for each in complaints)


def is_wanted(subject: Subject, step: Step, target: Observed, complaints: Iterable[str]) -> bool:
    """`complaints` are what the server said to the update."""
    declared = step.declared
    asked = declared.recreate and declared.role is Role.OWNER and is_immutable(complaints)
    return asked and (target.role(subject.ref) is Role.OWNER or ran_as_a_hook(target, subject.ref))


def why_kept(subject: Subject, step: Step, target: Observed) -> str | None:
    if is_kept(step.declared.body()["metadata"]):
        return "its manifest says to keep it"
    if target.prune_disabled:
        advice = "If it may go, remove that. If a manifest had it, drop it in a commit of its own first"
        return f"the live object has {marker.PRUNE}: disabled, or the like. {advice}"
    if owners := target.foreign_owners(subject.holder.manager):
        return f"{owners[0].kind} {owners[0].name} owns it"
    return "its kind is protected" if is_protected(target.identity, subject.spec.prune) else None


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


def new_addresses(declared: Json, live: Json) -> set[str]:
    """A Service's dry run does not show whether these are free."""
    return _addresses(declared) - _addresses(live) if Identity.of(live).group_kind == SERVICES.group_kind else set()


def why_unavailable(addresses: set[str], services: Sequence[Json] | None) -> str | None:
    """`services` are all of the cluster's, or None if they could not be listed."""
    if services is None:
        return f"Services cannot be listed, so {min(addresses)} may be taken. If it is free, delete this one by hand"
    taken = addresses & {each for service in services for each in _addresses(service)}
    return f"another Service has the address {min(taken)}. Free that first" if taken else None


def _addresses(service: Json) -> set[str]:
    named = dig(service, "spec", "clusterIP"), *(dig(service, "spec", "clusterIPs") or ())
    return {str(each).lower() for each in named if each and each != "None"}


def why_unapproved(step: Step) -> str | None:
    """Its advice is sound only once nothing else keeps the object."""
    return _UNAPPROVED[step.unapproved] if step.unapproved else None
