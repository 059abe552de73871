"""`estate suspend` and `resume`."""

from estate.cli.output.status import show_brief
from estate.cli.output.terminal import say
from estate.cli.session import Session
from estate.views.estates import is_judged


async def set_suspended(session: Session, name: str, suspended: bool, patience: float) -> None:
    estate = await session.estate(name)
    if estate.suspended == suspended:
        return say(f"The Estate {estate.ref} is {'already' if suspended else 'not'} suspended.")
    # Null, and not false, so that we do not own a field that a manifest may declare later.
    estate = await session.change(estate, spec={"suspend": suspended or None})
    if not patience:
        return say(f"Asked the Estate {estate.ref} to {'stop' if suspended else 'go on'}.")
    return show_brief(session, await session.wait(estate.ref, is_judged, patience))
