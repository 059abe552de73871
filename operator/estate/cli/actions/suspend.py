"""`estate suspend` and `resume`."""

from estate.cli.output import status as overview
from estate.cli.output.terminal import say
from estate.cli.session import Session


async def set_suspended(session: Session, name: str, suspended: bool, patience: float) -> None:
    estate = await session.estate(name)
    if estate.suspended == suspended:
        return say(f"The Estate {estate.ref} is {'already' if suspended else 'not'} suspended.")
    # Null, and not false, so that we keep no hold on a field that a manifest may come to declare.
    estate = await session.change(estate, spec={"suspend": suspended or None})
    if not patience:
        return say(f"Asked the Estate {estate.ref} to {'stop' if suspended else 'go on'}.")
    return overview.verdict(session, await session.wait(estate.ref, overview.is_judged, patience))
