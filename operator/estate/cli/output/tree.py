"""An Estate's members, by namespace."""

from itertools import groupby

from estate.cli.output.status import state
from estate.cli.output.terminal import Cell, Styled, line, note, structured, table
from estate.model.estate import Estate
from estate.model.wording import listing
from estate.plan.health import State
from estate.views.members import Member, MemberList

_COLOURS = {State.CURRENT: "green", State.PROGRESSING: "yellow", State.FAILED: "red"}


def show(estate: Estate, found: MemberList, output: str | None) -> None:
    if output:
        structured([each.model_dump(by_alias=True, exclude_none=True) for each in found.members], output)
    else:
        line(Styled(f"Estate {estate.ref}: ", "bold"), state(estate))
        table(_rows(found.members) or [["└─ no members"]])
    if found.unlisted:
        note(f"members may be missing, because you could not list {listing(found.unlisted, 5)}.")


def _rows(members: list[Member]) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    places = [(place, list(group)) for place, group in groupby(members, lambda each: each.object.namespace)]
    for place, group in places:
        last = place == places[-1][0]
        rows.append([f"{'└─' if last else '├─'} {f'namespace {place}' if place else 'cluster-wide'}", "", "", ""])
        for each in group:
            remarks = [
                *(["contested"] if each.contested else []),
                *([f"held: {each.held}"] if each.held else []),
                *([f"shared with {', '.join(each.sharers)}"] if each.sharers else []),
            ]
            branch = f"{'  ' if last else '│ '} {'└─' if each is group[-1] else '├─'}"
            rows.append(
                [
                    f"{branch} {each.object.kind}/{each.object.name}",
                    each.role,
                    Styled(each.health, _COLOURS[each.health]),
                    Styled("; ".join(remarks), "yellow" if each.contested or each.held else None),
                ]
            )
    return rows
