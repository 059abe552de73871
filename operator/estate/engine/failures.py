"""Tells the server's refusals apart: whose fault each is, whether it will pass, and what to do."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Self

from estate.cluster.errors import ApiError
from estate.model.problem import Reason
from estate.plan.desired import Declared
from estate.plan.masking import quote_server
from estate.plan.order import is_custom
from estate.plan.outcome import Outcome, failure
from estate.plan.recreate import REPAIR_REFUSED, is_immutable

KIND_NOT_SERVED = "KindNotServed"
NAMESPACE_MISSING = "NamespaceMissing"
_MALFORMED = ("failed to create typed patch object", "failed to convert new object")  # these come as 500
_UNCONVERTED = re.compile(r"failed to (convert \w+ object|prune fields)")
_REPEAT = ": duplicate entries for key ["
_ADMISSION = ("admission webhook", "ValidatingAdmissionPolicy")


class NotRecreated(ApiError):
    """The refusal of an update, with why the object is not recreated."""

    @classmethod
    def of(cls, refusal: ApiError, why: str) -> Self:
        message = f"{refusal.message.rstrip('.')}. It is not recreated, because {why}"
        return cls(refusal.code, message, refusal.reason, refusal.details)


class RepairRefused(NotRecreated):
    """It has a reason of its own in status, so that a new process does not take the repair for a change."""


def is_denied_by_policy(error: ApiError) -> bool:
    return any(words in error.message for words in _ADMISSION)


def is_stale(error: ApiError) -> bool:
    """A precondition failed. A UID that differs comes as 422."""
    if error.code == 422:
        return any(cause.field == "metadata.uid" for cause in error.causes)
    return error.code == 409 and not field_conflicts(error) and not is_denied_by_policy(error)


def is_refusal(error: ApiError) -> bool:
    """The server has judged what was sent, so asking again would not help."""
    return error.code in (400, 403, 405, 413, 422) and not is_stale(error)


def is_invalid(error: ApiError) -> bool:
    """The server's own validation refused the object."""
    return error.code == 422 and not is_stale(error) and not is_denied_by_policy(error)


def fits_no_old_schema(error: ApiError) -> bool:
    """The server reads the result in the API version of each entry, and fails on a field that one of them lacks."""
    return error.code == 500 and bool(_UNCONVERTED.search(error.message)) and "webhook" not in error.message


def may_come_of_the_merge(error: ApiError) -> bool:
    """The manifest may be sound, and only its merge with the live object at fault."""
    outdated = error.code == 500 and "failed to create typed live object" in error.message  # its CRD changed a type
    return outdated or fits_no_old_schema(error) or is_invalid(error)


def only_repeats_keys(error: ApiError) -> bool:
    """An apply found no fault but list items with one key. It names several faults one a line, below a heading."""
    first, *faults = error.message.split("\n")
    return error.code == 500 and _MALFORMED[0] in first and all(_REPEAT in each for each in faults or [first])


def refused_nulls(error: ApiError) -> list[str]:
    return [cause.field for cause in error.causes if is_invalid(error) and '"null"' in cause.message]


def field_conflicts(error: ApiError) -> list[tuple[str, str]]:
    return [(cause.field, cause.message) for cause in error.causes if cause.reason == "FieldManagerConflict"]


def explain(error: ApiError, declared: Declared, live_values: Iterable[str] = ()) -> Outcome:
    said = f"{declared}: {quote_server(error.message, declared, live_values).rstrip('.')}."
    if error.lacks_namespace:
        return failure(Reason.APPLY_FAILED, f"{said} Create it, or declare it.", reason=NAMESPACE_MISSING)
    if _kind_is_down(error, declared):
        return failure(Reason.APPLY_FAILED, f"{said} It is tried again.", reason=KIND_NOT_SERVED)
    if is_denied_by_policy(error) and error.code < 500:
        return failure(Reason.APPLY_FAILED, said, reason="Denied")
    if error.code == 403 and (" cannot " in error.message or "not currently held" in error.message):
        return failure(Reason.FORBIDDEN, f"{said} Grant that to the account, or set spec.serviceAccountName.")
    if error.code == 403:  # a quota, pod security, a namespace that is being deleted
        return failure(
            Reason.APPLY_FAILED, f"{said} Change the manifest or that limit; it is tried again.", reason="Denied"
        )
    if error.code in (400, 405, 413, 415, 422) or any(words in error.message for words in _MALFORMED):
        message = said if isinstance(error, NotRecreated) else f"{said} Correct the manifest."
        reason = REPAIR_REFUSED if isinstance(error, RepairRefused) else "Invalid"
        invalid = failure(Reason.APPLY_FAILED, message, reason=reason, permanent=True)
        return replace(invalid, immutable=is_immutable(error.complaints))
    return failure(Reason.APPLY_FAILED, f"{said} It is tried again.", reason="ServerError")


def _kind_is_down(error: ApiError, declared: Declared) -> bool:
    down = error.code in (404, 429, 503) or "conversion webhook" in error.message
    return down and is_custom(declared.identity.group)
