"""`estate approve`. No connection stays open during the prompt."""

from collections import Counter

from estate.cli import session
from estate.cli.options import NO, Failure
from estate.cli.output.plan_text import change_line
from estate.cli.output.status import show_brief
from estate.cli.output.terminal import Styled, agrees, line, say
from estate.client import steering
from estate.client.session import Session
from estate.client.where import Where
from estate.model.estate import Estate
from estate.model.status import PendingPlan
from estate.model.wording import counted, short_revision
from estate.plan import made_up
from estate.views.estates import is_judged
from estate.views.wording import tally


def approve(where: Where, name: str, yes: bool, digest: str | None, patience: float) -> int:
    estate, plan_command = session.run(where, lambda opened: _current(opened, name, patience))
    plan = estate.status.plan
    if digest and (plan is None or plan.digest != digest):
        raise Failure(f"that digest does not await approval; {plan.digest if plan else 'nothing'} does.")
    if plan is None:
        say(f"Nothing of the Estate {estate.ref} awaits approval.")
        return 0
    _show(estate, plan, plan_command)
    unseen = plan.total - len(plan.changes)
    if yes and unseen and not digest:
        raise Failure("--yes does not approve changes that it cannot show. Review them, and add --digest.")
    question = f"Approve all {plan.total}, {unseen} of them not shown?" if unseen else "Approve?"
    if not yes and not agrees(question, "approve"):
        say("Not approved.")
        return NO
    session.run(where, lambda opened: _grant(opened, name, plan.digest, patience))
    return 0


async def _current(opened: Session, name: str, patience: float) -> tuple[Estate, str]:
    estate = await opened.estate(name)
    steering.refuse_if_suspended(opened, estate)
    if patience:
        estate = await opened.wait(estate.ref, is_judged, patience)
    return estate, opened.command("plan", name)


def _show(estate: Estate, plan: PendingPlan, plan_command: str) -> None:
    revision = short_revision(estate.status.attempted_revision or "")
    line(Styled(f"Estate {estate.ref} awaits approval", "bold"), f" at {revision}")
    line()
    held = {each.object: each for each in estate.status.held}
    for change in plan.changes:
        line(change_line(change))
        if (finding := held.get(change.object)) and (change.takes or finding.reason in ("Unconfirmed", "Ordered")):
            say(f"held, {finding.reason}: {finding.message}", 4, "yellow", hang=2)
        for field in change.fields or ():
            line("    ", field)
        if change.replaces:
            say(made_up.warning(change.replaces), 4, "red", hang=2)
        for taken in change.takes or ():
            say(f"takes with it {taken}", 4, "red", hang=2)
    line()
    say(f"{tally(Counter(change.action for change in plan.changes))}.")
    if unseen := plan.total - len(plan.changes):
        say(
            f"Status lists only these {len(plan.changes)} of {plan.total} changes, deletes first. "
            f"The approval also covers {unseen} that are not shown. To see them all: {plan_command}",
            colour="yellow",
        )
    elif any(change.fields for change in plan.changes):
        say(f"To see the values: {plan_command}")
    line(Styled(f"Digest {plan.digest}", "dim"))


async def _grant(opened: Session, name: str, digest: str, patience: float) -> None:
    estate = await steering.approve(opened, name, digest, patience)
    say("Approved.", colour="green")
    for reason, number in Counter(each.reason for each in estate.status.held if patience).items():
        why = "until the grace is over and the sources have answered" if reason == "Grace" else f"as {reason}"
        say(f"{counted(number, 'object')} still held, {why}.")
    if patience:
        show_brief(opened, estate)
