"""The digest that an approval names."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from estate.model.identity import Identity
from estate.model.json import digest
from estate.model.wording import listing
from estate.plan import order
from estate.plan.leaving import Departure, Grant
from estate.plan.outcome import Action
from estate.plan.peers import ANY

_LEAVING = (Action.DELETE, Action.WITHDRAW, Action.RELEASE)


@dataclass(frozen=True, slots=True)
class ProposedChange:
    identity: Identity
    api_version: str
    action: Action
    uid: str = ""
    payload: bytes = b""
    fields: tuple[str, ...] = ()
    takes: tuple[str, ...] = ()  # for the reader; no part of the digest
    waives: frozenset[str] = frozenset()  # the evidence that this change lacks
    phase: str = ""  # of a hook
    replaces: tuple[str, ...] = ()  # the fields that get new made-up values


@dataclass(frozen=True, slots=True)
class Proposal:
    digest: str
    changes: tuple[ProposedChange, ...]

    def grants(self) -> dict[str, Grant]:
        return {each.uid: Grant(each.action, each.waives) for each in self.changes if each.action in _LEAVING}


def change_of(departure: Departure, takes: tuple[str, ...] = ()) -> ProposedChange:
    live, waives = departure.orphan.live, departure.hold.waives if departure.hold else frozenset()
    waives = waives | departure.waivers if departure.waivers else waives
    if departure.given_up:  # first and apart, so that no long list of harmless objects hides one
        named = ["whatever another Estate declares in it" if ANY in each else str(each) for each in departure.given_up]
        takes = (f"what would otherwise stay: {listing(named, 20)}", *takes)
    if others := sorted(set(departure.owns).difference(departure.given_up)):
        takes += (f"what it owns: {listing(others, 5)}",)
    if departure.verb is Action.DELETE and departure.identity.group_kind == order.ESTATE:
        takes += ("its members, unless it releases them",)
    if departure.unlisted:
        takes += (f"whatever it owns of kinds that could not be listed: {listing(departure.unlisted, 5)}",)
    return ProposedChange(live.identity, live.api_version, departure.verb, live.uid, takes=takes, waives=waives)


def propose(estate_uid: str, revision: str, spent: str | None, changes: Iterable[ProposedChange]) -> Proposal | None:
    """`spent` is the digest that last ran. It goes into the next, so that an old annotation never matches again."""
    ordered = sorted(changes, key=lambda c: (c.action is not Action.DELETE, c.action not in _LEAVING, c.identity))
    waived = {waives: [digest(sorted(waives))] if waives else [] for waives in {c.waives for c in ordered}}
    covered = [
        [*c.identity, c.action, c.uid, hashlib.sha256(c.payload).hexdigest(), c.fields, *waived[c.waives]]
        for c in ordered
    ]
    return Proposal(digest([estate_uid, revision, spent, covered]), tuple(ordered)) if ordered else None
