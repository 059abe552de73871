"""`estate reconcile`."""

from datetime import UTC, datetime

from estate.cli.options import NO, Failure
from estate.cli.output.status import show_brief
from estate.cli.output.terminal import say
from estate.cli.session import Session
from estate.model import marker
from estate.model.estate import Estate


async def reconcile(session: Session, name: str, patience: float) -> int:
    estate = await session.estate(name)
    if estate.suspended:
        raise Failure(f"the Estate {estate.ref} is suspended. To go on: {session.command('resume', name)}")
    token, before = datetime.now(UTC).isoformat(), estate.status.last_handled_reconcile
    await session.change(estate, annotations={marker.RECONCILE: token})
    if not patience:
        say(f"Asked the Estate {estate.ref} to reconcile.")
        return 0

    def is_handled(now: Estate) -> bool:  # a later request by someone else counts too
        handled = now.status.last_handled_reconcile
        return handled == token or (handled != before and handled == now.annotations.get(marker.RECONCILE))

    estate = await session.wait(estate.ref, is_handled, patience)
    show_brief(session, estate)
    return 0 if estate.ready else NO
