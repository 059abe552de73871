"""What to do about each part of an Estate's status. A sentence may end in a command, after a colon."""

from collections.abc import Iterator

from estate.client.session import Session
from estate.model import marker
from estate.model.estate import Estate
from estate.model.identity import group_of
from estate.model.status import ObjectRef
from estate.plan.hooks import SUCCEEDED, is_task

NOT_JUDGED = "The operator has not judged this spec yet. If that lasts, check that it runs and serves this namespace."
_RELEASABLE = ("OutOfScope", "Policy", "Owned", "Protected")


def argument(ref: ObjectRef) -> str:
    """As kubectl takes it."""
    group = group_of(ref.api_version)
    return f"{ref.kind.lower()}{f'.{group}' if '.' in group else ''}/{ref.name}"


def on_conflicts(session: Session, estate: Estate) -> Iterator[str]:
    contests = estate.status.conflicts
    if any(each.estate for each in contests):
        yield "An Estate is never forced. Declare the same value in both, or drop the field from one."
    if not all(each.estate for each in contests):
        yield (
            "Declare the live value, or add the manager to spec.conflicts.force to take the field back, "
            "or to spec.conflicts.yield to leave it."
        )
    for first in (each.object for each in contests[:1]):
        yield f"To see every holder: {session.command('who', argument(first), namespace=first.namespace)}"


def on_failed(session: Session, estate: Estate) -> Iterator[str]:
    if estate.status.failed:
        yield f"To try a corrected folder first: {session.command('plan', estate.ref.name, '--path', 'DIR')}"


def on_held(session: Session, estate: Estate) -> Iterator[str]:
    if loose := next((each.object for each in estate.status.held if each.reason in _RELEASABLE), None):
        place = ["--object-namespace", loose.namespace] if loose.namespace not in (None, estate.ref.namespace) else []
        command = session.command("release", estate.ref.name, argument(loose), *map(str, place))
        yield f"To keep an object, and have the Estate forget it: {command}"


def on_drifted(session: Session, estate: Estate) -> Iterator[str]:
    if estate.status.drifted:
        yield f"To correct it: {session.command('reconcile', estate.ref.name)}"


def on_unhealthy(session: Session, estate: Estate) -> Iterator[str]:
    if sick := next((each.object for each in estate.status.unhealthy if each.object), None):
        yield f"To see why: {_kubectl(session, 'describe', sick)}"


def on_unswept(estate: Estate) -> Iterator[str]:
    if estate.status.unswept:
        yield "Orphans may hide there. Mend the API, or add the kind to spec.scope.excludeKinds."


def on_rollout(session: Session, estate: Estate) -> Iterator[str]:
    hooks = (estate.status.rollout and estate.status.rollout.hooks) or ()
    if task := next((each.object for each in hooks if each.state != SUCCEEDED and not each.removed), None):
        yield f"To see more: {_kubectl(session, 'logs' if is_task(task.identity) else 'describe', task)}"


def on_approval(estate: Estate) -> Iterator[str]:
    known = (None, estate.status.last_handled_approval, estate.status.plan and estate.status.plan.digest)
    if estate.annotations.get(marker.APPROVE) not in known:
        yield f"The digest in {marker.APPROVE} is not this plan's, so it approves nothing."


def _kubectl(session: Session, verb: str, ref: ObjectRef) -> str:
    return session.command(verb, argument(ref), namespace=ref.namespace, program="kubectl")
