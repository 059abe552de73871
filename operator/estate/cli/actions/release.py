"""`estate release`."""

from estate.cli.options import Failure
from estate.cli.output.terminal import note, say
from estate.client.session import MANAGER, Session
from estate.cluster.members import Members
from estate.engine.client import MemberClient
from estate.engine.peers import Peers
from estate.engine.prune.actions import Leaver
from estate.engine.workers import Stale
from estate.model import marker
from estate.model.estate import Estate
from estate.model.observed import Observed
from estate.model.problem import Problem
from estate.model.spec import Spec
from estate.plan.leaving import Departure, Orphan
from estate.plan.outcome import Action
from estate.plan.subject import Subject
from estate.views.estates import ready_of


async def release(session: Session, name: str, kind: str, object_name: str, namespace: str | None, now: bool) -> None:
    estate = await session.estate(name)
    if isinstance(spec := estate.spec, Problem):
        raise spec
    namespace = namespace or spec.scope.default_namespace or estate.ref.namespace
    resource, body = await session.object(kind, object_name, namespace)
    live = Observed.of(body)
    if estate.ref not in live.estates:
        raise Failure(f"{live.identity} is no member of {estate.ref}. To list them: {session.command('tree', name)}")
    if live.deleted_at is not None:
        raise Failure(f"{live.identity} is already being deleted, which cannot be undone.")
    if (orphan := _is_held_orphan(estate, live)) or now:
        await _release_now(session, estate, spec, live)
        say(f"Released {live.identity}. It stays as it is, and the Estate {estate.ref} has forgotten it.")
        if not orphan:
            note(
                "if the source still declares it, the Estate will report AlreadyExists, or take it back where its "
                "policy lets it adopt, join or contribute."
            )
        return
    await session.api.patch(resource, namespace, object_name, marker.keeping(live.uid), manager=MANAGER)
    say(
        f"{live.identity} is not released yet: the Estate {estate.ref} does not list it as an orphan, so the source "
        f"probably still declares it. It is now annotated {marker.PRUNE}=disabled, and no Estate will delete it. "
        "Take it out of the source, and it is released with its values."
    )


def _is_held_orphan(estate: Estate, live: Observed) -> bool:
    """A declared object is held too while another controller has it."""
    controlled = any(owner.controller for owner in live.foreign_owners(marker.manager_name(estate.ref)))
    ready = ready_of(estate)
    if ready is None or (controlled and ready.status != "True"):
        return False
    return any(each.object and each.object.identity == live.identity for each in estate.status.held)


async def _release_now(session: Session, estate: Estate, spec: Spec, live: Observed) -> None:
    """The operator's own release, with the user's rights."""
    subject = Subject.of(estate, spec, operator_namespace="")
    client = MemberClient(session.api, session.discovery, Members(session.api))
    # As no member, it would no longer hold its Namespace or CRD, which any Estate may have unprotected.
    leaver = Leaver(subject, client, Peers.of_user(subject, session.api, session.discovery), mark_kept=True)
    try:
        await leaver.leave(Departure(Orphan(live, 0), Action.RELEASE, None))
    except Stale as stale:
        raise Failure(f"{stale} meanwhile, so it was left alone. Look at it, and try again.") from stale
