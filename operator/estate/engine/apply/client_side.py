"""Gets past what server-side apply trips over: merges the manifest here, and writes the result as an update.

Each candidate is tried by a dry run. The write names the UID and resourceVersion that it was merged from.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from estate.cluster.errors import ApiError
from estate.engine import failures
from estate.engine.apply import as_applied, handover
from estate.engine.client import MemberClient
from estate.model import fields
from estate.model.fields import MISSING, Path
from estate.model.identity import Identity
from estate.model.json import Json
from estate.model.resource import Resource
from estate.model.spec import Conflicts
from estate.plan import entries, merge, obstacles
from estate.plan.conflicts import Claims, Resolution, Rules
from estate.plan.difference import differences
from estate.plan.order import is_custom
from estate.plan.outcome import Holder
from estate.plan.repeated_items import is_repeated, with_live_items

_TAGS = ("labels", "annotations")
_HELD = {"causes": [{"reason": "FieldManagerConflict"}]}  # how the server marks a conflict over fields


@dataclass(frozen=True, slots=True)
class Update:
    """One that the server has accepted in a dry run."""

    state: Json  # what to write
    after: Json  # what the server made of it
    body: Json  # the manifest, without what cannot stand beside others' fields
    edits: Mapping[Path, Any]  # what was set or removed after the merge
    contested: Claims  # fields that we declare, and that others hold with another value
    rivals: Claims  # others' fields that we do not declare, and that rule out some that we do

    @property
    def claims(self) -> Claims:
        return self.contested | self.rivals


@dataclass(frozen=True, slots=True)
class ClientSide:
    client: MemberClient
    resource: Resource
    ours: Holder
    rules: Rules
    live: Json
    managed: list[Json]  # the entries that the object should have
    alone: bool = False  # no apply can follow the update, because the manifest repeats a key

    async def attempt(self, body: Json, edits: Mapping[Path, Any]) -> Update | None:
        """`edits` are set after the merge. None if it would take from someone else. Raises the server's refusal."""
        state = merge.merged(self.live, body, self.managed, self.ours)
        contested = obstacles.contested(self.live, state, self.managed, self.ours)
        if self.alone:  # a path finds only the first item of a key, so the dry run must tell about these
            contested = {p: who for p, who in contested.items() if not is_repeated(state, p)}
        forced = [path for path in contested if self._is_forced(path, contested)]
        for path in contested.keys() - forced:
            fields.replace(state, path, fields.lookup(self.live, path))
        for path, value in edits.items():
            fields.put(state, path, value)
        after = await self._put(state, dry_run=True)
        taken = obstacles.taken_from_others(self.managed, after, self.ours, [*forced, *edits])
        if taken and not self.alone:
            return None
        if kept := self.rules.left_out(taken):
            return await self._leaving_items(body, edits, {path: taken[path] for path in kept})
        return Update(state, after, body, edits, contested | taken, obstacles.holders(edits, self.managed, self.ours))

    async def past(self, body: Json) -> Update | None:
        """With as few of the undeclared fields removed as it takes. Raises the refusal if they are not the cause."""
        try:
            return await self.attempt(body, {})
        except ApiError as error:
            if not failures.is_invalid(error):
                raise
            undeclared = merge.undeclared(merge.merged(self.live, body, self.managed, self.ours), body, self.managed)
            held = obstacles.holders(undeclared, self.managed, self.ours)
            for group in obstacles.suspects(undeclared, [cause.field for cause in error.causes], held):
                # Others' fields come first, so they are the first to be spared.
                update = await _fewest(
                    sorted(group, key=lambda path: path not in held), lambda p: self._without(body, p)
                )
                if update and all(self._is_forced(path, update.rivals) for path in update.rivals):
                    return update
                if update:
                    return await self._beside(update)
            raise

    async def after_refusal(self, body: Json, error: ApiError) -> Update:
        """`error` is what the server said to an apply. Raises the refusal that describes the manifest best."""
        managed = self.managed
        if failures.fits_no_old_schema(error) and is_custom(self.resource.group):
            managed = entries.in_one_version(managed, self.resource.api_version)
        try:
            update = await replace(self, managed=managed).past(body)
        except ApiError as second:
            if not any(cause.field == "patch" for cause in second.causes):
                raise second from None
            # It could not be decoded, and the message quotes the whole object before it says why.
            raise ApiError(400, second.message.rpartition('": ')[2]) if self.alone else error from None
        if update is None:
            raise error
        return update

    async def write(self, update: Update) -> Json | None:
        """None, with nothing sent, if nothing would change."""
        idle = not differences(self.live, update.after) and entries.entries_of(update.state) == self.managed
        if self.alone:  # no apply will write the marker
            idle &= all(self.live["metadata"].get(k) == update.after["metadata"].get(k) for k in _TAGS)
        return None if idle else await self._put(update.state, dry_run=False)

    async def record(self, written: Json, body: Json, claims: Claims) -> Json:
        """In place of the apply that cannot follow."""
        left_out = self.rules.left_out(claims)
        return await as_applied.record(self.client.account, self.resource, self.ours, written, body, left_out)

    async def taking_over(self, written: Json, body: Json) -> "ClientSide":
        """Moves what the update wrote to our Apply entry. Returns the same for the object as it is then."""
        # If the stored object did not fit its schema, the server has dropped every entry.
        taken = entries.take_updates(entries.entries_of(written) or self.managed, self.ours)
        # It is also credited with the defaults, and an apply that dropped those could leave null in place of their map.
        undeclared = {p for p in entries.held_in(taken).get(self.ours, ()) if fields.lookup(body, p) is MISSING}
        taken = entries.let_go(taken, self.ours, undeclared)
        live = await handover.rewrite(self.client, self.ours, self.resource, written, taken)
        return replace(self, live=live, managed=entries.entries_of(live))

    async def _beside(self, clash: Update) -> Update:
        """The rivals stay, and the fewest of our fields give way. Failing that, the object stays as it is."""

        kept = {path: who for path, who in clash.rivals.items() if not self._is_forced(path, clash.rivals)}
        body = obstacles.keeping_ours(clash.body, kept, self.live, self.managed, self.ours)

        async def leaving_out(paths: Collection[Path]) -> Update | None:
            return await self._without(obstacles.giving_way(body, paths, self.live), ())

        ours = obstacles.changes_beside(clash.rivals, clash.state, self.live, self.managed)
        if update := await _fewest(ours, leaving_out):
            return replace(update, rivals=kept)
        raise RuledOut(kept)

    async def _leaving_items(self, body: Json, edits: Mapping[Path, Any], kept: Claims) -> Update:
        """The rest is written, and we let go of the contested items. Otherwise two sharers could never change them."""
        rest = with_live_items(body, kept, self.live)
        try:
            update = await self.attempt(rest, edits) if rest != body else None
        except ApiError as error:
            if not failures.is_invalid(error):
                raise
            update = None
        if update is None:
            raise RuledOut(kept)
        return replace(update, body=body, contested=update.contested | kept)

    async def _without(self, body: Json, paths: Collection[Path]) -> Update | None:
        try:
            return await self.attempt(body, dict.fromkeys(paths, MISSING))
        except ApiError as error:
            if not failures.is_refusal(error):
                raise
            return None

    def _is_forced(self, path: Path, claims: Claims) -> bool:
        return self.rules.resolution(fields.display(path), claims[path]) is Resolution.FORCE

    async def _put(self, state: Json, *, dry_run: bool) -> Json:
        """As a patch, which needs no other right than an apply does."""
        place, patch = Identity.of(self.live)[2:], [{"op": "replace", "path": "", "value": state}]
        return await self.client.account.patch(
            self.resource, *place, patch, kind="json", manager=self.ours.manager, dry_run=dry_run
        )


class RuledOut(Exception):
    """Others' fields make the manifest invalid, and leaving out the fields beside them does not help."""

    def __init__(self, rivals: Claims) -> None:
        super().__init__()
        self.rivals = rivals


async def write_unforced(
    client: MemberClient, resource: Resource, ours: Holder, live: Json, body: Json, error: ApiError
) -> Json:
    """Stands in for a plain apply that `error` refused for its repeated keys. As in that, any conflict fails it."""
    managed = entries.take_updates(entries.entries_of(live), ours)
    client_side = ClientSide(client, resource, ours, Rules(Conflicts(), {}), live, managed, alone=True)
    try:
        update = await client_side.after_refusal(body, error)
        if kept := client_side.rules.left_out(update.claims):
            raise RuledOut({path: update.claims[path] for path in kept})
    except RuledOut as clash:
        path = min(clash.rivals)
        raise ApiError(
            409, f"{min(clash.rivals[path]).manager} holds {fields.display(path)}", "Conflict", _HELD
        ) from None
    return await client_side.record(await client_side.write(update) or live, body, update.claims)


async def _fewest(paths: list[Path], attempt: Callable[[Collection[Path]], Awaitable[Update | None]]) -> Update | None:
    """If the attempt succeeds with all of them, each is spared in turn."""
    best = await attempt(paths) if paths else None
    for path in list(paths) if best else ():
        rest = [each for each in paths if each != path]
        if rest and (smaller := await attempt(rest)):
            best, paths = smaller, rest
    return best
