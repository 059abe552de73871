"""`estate who`: an object's managedFields, read together with what its Estates say is contested."""

from collections.abc import Iterator, Mapping

from estate.cli.actions.tree import identity_of, look_up
from estate.cli.output import status as overview
from estate.cli.output.terminal import Styled, line, note, say, structured
from estate.cli.session import Session
from estate.model import fields, marker
from estate.model.estate import Estate
from estate.model.identity import EstateRef
from estate.model.json import Json
from estate.model.observed import Observed
from estate.model.schema import Model
from estate.model.status import Contest
from estate.plan import entries
from estate.plan.conditions import count
from estate.plan.outcome import Holder

_FIELDS_SHOWN = 20

Estates = Mapping[EstateRef, Estate | None]


class HeldField(Model):
    path: str
    also_held_by: list[str]
    contested_by: list[str]
    yielded_by: list[str]


class FieldManager(Model):
    manager: str
    operation: str
    subresource: str | None
    time: str | None
    estate: str | None
    role: str | None
    fields: list[HeldField]


async def who(session: Session, kind: str, name: str, everything: bool, output: str | None) -> None:
    _, body = await session.object(kind, name, session.namespace)
    observed = Observed.of(body)
    estates = await look_up(session, observed.estates)
    managers = sorted(
        _managers(body, observed, estates, everything or bool(output)),
        key=lambda each: (each.estate is None, each.subresource == "status", each.manager),
    )
    if output:
        found = [each.model_dump(by_alias=True, exclude_none=True) for each in managers]
        structured({"object": observed.reference(), "managers": found}, output)
    else:
        line(Styled(str(observed.identity), "bold"), "" if estates else ", a member of no Estate")
        for each in managers:
            _show(each, everything)
        if not managers:
            line("No manager holds a field of it.")
    for ref, estate in estates.items():
        if estate is None:
            note(f"you may not read the Estate {ref}, so the fields that it contests are not marked.")
        elif estate.status.summary and estate.status.summary.conflicts > len(estate.status.conflicts):
            note(f"the Estate {ref} has more conflicts than its status lists, so some may not be marked.")


def _managers(body: Json, observed: Observed, estates: Estates, markers: bool) -> Iterator[FieldManager]:
    held = entries.held_fields(body)
    times = {entries.holder_of(entry): entry.get("time") for entry in entries.entries_of(body)}
    refs = {Holder(marker.manager_name(ref), "Apply"): ref for ref in estates}
    conflicts = [(ref, c) for ref, estate in estates.items() if estate for c in estate.status.conflicts]
    yields = [(ref, c) for ref, estate in estates.items() if estate for c in estate.status.yielded]

    def against(holder: Holder, path: str, contests: list[tuple[EstateRef, Contest]]) -> list[str]:
        return [
            str(ref)
            for ref, each in contests
            if each.manager == holder.manager and path in each.fields and identity_of(each.object) == observed.identity
        ]

    for holder, paths in held.items():
        leaves, listed = fields.leaves(fields.from_paths(paths)), []
        for path in sorted(paths):
            shown = fields.display(path)
            field = HeldField(
                path=shown,
                also_held_by=sorted({o.manager for o in held if o.manager != holder.manager and path in held[o]}),
                contested_by=against(holder, shown, conflicts),
                yielded_by=against(holder, shown, yields),
            )
            if field.contested_by or (path in leaves and (markers or not _is_marker(path))):
                listed.append(field)
        ref = refs.get(holder)
        yield FieldManager(
            manager=holder.manager,
            operation=holder.operation,
            subresource=holder.subresource or None,
            time=times[holder],
            estate=str(ref) if ref else None,
            role=observed.estates[ref] if ref else None,
            fields=listed,
        )


def _is_marker(path: fields.Path) -> bool:
    return len(path) == 3 and path[0] == "f:metadata" and marker.is_marker_key(path[2][2:])


def _show(manager: FieldManager, everything: bool) -> None:
    how = manager.operation + (f" of {manager.subresource}" if manager.subresource else "")
    if manager.estate:
        how = manager.role or "its label is lost"
    elif marker.estate_of_manager(manager.manager) and manager.operation == "Apply":
        how += ", left by an Estate that no longer has this object"
    name = f"Estate {manager.estate}" if manager.estate else manager.manager
    line()
    line(
        Styled(name, "cyan"),
        Styled(f"  {how}" + (f", {overview.age(manager.time)} ago" if manager.time else ""), "dim"),
    )
    room = len(manager.fields) if everything else 0 if manager.subresource == "status" else _FIELDS_SHOWN
    shown = [each for rank, each in enumerate(manager.fields) if rank < room or each.contested_by or each.yielded_by]
    for each in shown:
        sharers = f"  also {', '.join(each.also_held_by)}" if each.also_held_by else ""
        text = Styled(f"! {each.path}", "red") if each.contested_by else f"  {each.path}"
        line(text, Styled(sharers, "dim"))
        for estate in each.contested_by:
            say(f"contested: the Estate {estate} declares another value", 4, "red")
        for estate in each.yielded_by:
            say(f"yielded by the Estate {estate}", 4, "dim")
    if hidden := len(manager.fields) - len(shown):
        line(Styled(f"  {count(hidden, 'more field' if shown else 'field')}; see --all", "dim"))
