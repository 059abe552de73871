"""`estate rollback`. No connection stays open during the prompt."""

from estate.cli import session
from estate.cli.options import NO, Failure, Where
from estate.cli.output.history import show_rollback
from estate.cli.output.status import show_brief
from estate.cli.output.terminal import agrees, say
from estate.cli.session import Session
from estate.model import marker
from estate.model.estate import Estate
from estate.model.status import HistoryEntry
from estate.plan.rollback import last_healthy, requested
from estate.views.history import rollback_plan


def rollback(where: Where, name: str, to: int | None, yes: bool, patience: float) -> int:
    estate, target = session.run(where, lambda opened: _target(opened, name, to))
    entries = estate.status.history
    show_rollback(estate.ref, entries, target, rollback_plan(entries, target))
    if not yes and not agrees("Roll back?", "roll back"):
        say("Not rolled back.")
        return NO
    session.run(where, lambda opened: _ask(opened, estate, str(target.number), patience))
    return 0


async def _target(opened: Session, name: str, to: int | None) -> tuple[Estate, HistoryEntry]:
    estate = await opened.estate(name)
    entries = estate.status.history
    if estate.suspended:
        raise Failure(
            f"the Estate {estate.ref} is suspended, so it writes nothing. First: {opened.command('resume', name)}"
        )
    target = last_healthy(entries) if to is None else requested(entries, str(to))
    if isinstance(target, HistoryEntry):
        return estate, target
    raise Failure(
        f"{estate.ref} cannot be rolled back. {target} To choose one for --to: {opened.command('history', name)}"
    )


async def _ask(opened: Session, shown: Estate, value: str, patience: float) -> None:
    estate = await opened.estate(shown.ref.name)
    if estate.uid != shown.uid or [e.number for e in estate.status.history] != [e.number for e in shown.status.history]:
        raise Failure("another revision has started since the plan was shown, and nothing was done. Run this again.")
    if estate.status.rollback_request:  # the operator acts on a value once
        await opened.change(estate, annotations={marker.ROLLBACK: None})
        await opened.wait(estate.ref, lambda now: now.status.rollback_request is None, patience or 10)
    await opened.change(estate, annotations={marker.ROLLBACK: value})
    if not patience:
        return say(f"Asked the Estate {estate.ref} to roll back.")

    def refusal(now: Estate) -> str | None:
        return now.status.rollback_request.refusal if now.status.rollback_request else None

    estate = await opened.wait(
        estate.ref, lambda now: now.annotations.get(marker.ROLLBACK) != value or bool(refusal(now)), patience
    )
    if refused := refusal(estate):
        await opened.change(estate, annotations={marker.ROLLBACK: None})
        raise Failure(refused)
    return show_brief(opened, estate)
