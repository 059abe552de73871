"""Updates an object that others also write, or that one apply would not get right: reads, rehearses, then sends."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

from estate.cluster.errors import ApiError
from estate.engine import failures
from estate.engine.apply import dropped_fields, handover, recreate
from estate.engine.apply.client_side import ClientSide, RuledOut, Update
from estate.engine.apply.dropped_fields import Removal
from estate.engine.apply.kept_fields import KeptFields
from estate.engine.apply.rehearsal import rehearse
from estate.engine.apply.result import Result
from estate.engine.apply.sender import Sender
from estate.engine.apply.turns import turn_at
from estate.engine.client import MemberClient
from estate.engine.peers import Peers
from estate.engine.workers import Stale
from estate.model import fields
from estate.model.fields import Path
from estate.model.json import Json
from estate.model.observed import Observed
from estate.model.precondition import unchanged
from estate.model.problem import Reason
from estate.plan import conflicts, dropped, entries, obstacles
from estate.plan.conflicts import Claims, Resolution, Rules
from estate.plan.difference import differences
from estate.plan.masking import mask, secrets_of
from estate.plan.outcome import APPLIED, Action, Dispute, Holder, failure
from estate.plan.policy import Step, still_applies
from estate.plan.subject import Subject

_ATTEMPTS = 5


@dataclass(frozen=True, slots=True)
class _Rehearsed:
    body: Json  # what to send, once the contested fields are left out
    after: Json  # what that would give, if they were forced
    claims: Claims


@dataclass(frozen=True, slots=True)
class Updater:
    subject: Subject
    client: MemberClient
    peers: Peers
    step: Step
    target: Observed
    sender: Sender
    kept_fields: KeptFields
    compare: bool
    _written: list[Result] = field(default_factory=list)  # the updates before the apply, also of a stale attempt

    async def run(self) -> Result:
        """Raises Stale or ApiError."""
        async with turn_at(self.target.identity):
            return await self._run()

    async def _run(self) -> Result:
        for _ in range(_ATTEMPTS):
            try:
                live, now = await handover.read_again(self.client, self.sender.resource, self.target)
                result = await (await self._as_of(now))._attempt(live)
            except ApiError as error:
                if not failures.is_stale(error):
                    raise
            else:
                forced = (*(dispute for each in self._written for dispute in each.forced), *result.forced)
                return replace(result, changed=result.changed or bool(self._written), forced=forced)
        raise Stale(f"{self.target.identity} keeps changing")

    async def _as_of(self, now: Observed) -> Self:
        """If each join made all other joiners plan again, requests would grow with the square of their number."""
        if self.step.exact and not self.sender.dry_run and now.version != self.target.version:
            raise Stale(f"{now.identity} has changed")
        if now.stands_as(self.target):
            return self
        subject = self.subject
        if not still_applies(
            self.step, now, subject.ref, subject.spec.policy, await self.peers.sharers([now], news=False)
        ):
            raise Stale(f"{now.identity} has changed")
        return replace(self, step=replace(self.step, target=now), target=now)

    async def _attempt(self, live: Json) -> Result:
        target, version = self.target, _version(live)
        if not entries.entries_of(live):
            # At the first apply the server invents a manager that holds everything. A dry run shows us its entry.
            nothing = {
                "apiVersion": live["apiVersion"],
                "kind": live["kind"],
                "metadata": {"name": target.identity.name},
            }
            live = await self.sender.apply(nothing, unchanged(live), dry_run=True)
        if self.sender.dry_run and handover.convertible_entries(self.client, live) != entries.entries_of(live):
            return self._unrehearsed(self.step.action, live)
        planned = await handover.before_apply(self.client, self.subject.holder, self.step, live, self.kept_fields)
        if not self.sender.dry_run:
            live = await handover.rewrite(self.client, self.subject.holder, self.sender.resource, live, planned)
            planned = entries.entries_of(live)
        sharers = await self.peers.sharers([target], news=False)
        rules = conflicts.rules_for(self.subject.spec.conflicts, self.subject.ref, target, sharers)
        try:
            result = await self._carry_out(
                ClientSide(self.client, self.sender.resource, self.subject.holder, rules, live, planned)
            )
        except RuledOut as clash:
            named = {fields.display(path): holders for path, holders in clash.rivals.items()}
            advice = ", which rules out this manifest. Remove that field, or force it"
            return self._refused(rules, named, advice)
        return replace(result, changed=True) if result.body and _version(result.body) != version else result

    async def _carry_out(self, client_side: ClientSide) -> Result:
        """By an apply, with an update before it where that alone would fail, or would leave a dropped field."""
        live, declared = client_side.live, self.step.declared
        try:
            try:
                rehearsed, update = await self._rehearse(client_side, declared.body()), None
            except ApiError as error:
                client_side = replace(client_side, alone=failures.only_repeats_keys(error))
                update = await self._find_way(client_side, error)
                rehearsed = _Rehearsed(update.body, update.after, update.claims)
        except ApiError as error:
            if failures.is_invalid(error) and (recreated := await self._recreate_invalid(client_side, error)):
                return recreated
            raise
        removal = Removal(update)
        if self.step.fresh:
            removal = await dropped_fields.remove(client_side, declared.body(), rehearsed.after, update)
        with suppress(failures.NotRecreated):  # the rest is applied, and what remains is reported
            if removal.remains and removal.refusal and (recreated := await self._recreate(live, removal.refusal)):
                return recreated
        if self.sender.dry_run and removal.update:
            result = self._result(client_side.rules, live, removal.update.after, removal.update.claims)
        elif removal.update:
            result = await self._update_and_send(client_side, removal.update, removal.remains)
        elif removal.remains:
            body = obstacles.giving_way(declared.body(), removal.remains, live)
            result = await self._send(client_side, await self._rehearse(client_side, body), {})
        else:
            result = await self._send(client_side, rehearsed, {})
        if removal.remains:  # they were applied again and stay ours, so that any later pass finds them too
            remains = dropped.reported(declared, removal.remains)
            return replace(result, outcome=replace(remains, conflicts=result.outcome.conflicts))
        return result

    async def _update_and_send(self, client_side: ClientSide, update: Update, remains: Sequence[Path]) -> Result:
        rules, before = client_side.rules, client_side.live
        body = obstacles.giving_way(update.body, remains, before)
        if written := await client_side.write(update):
            self._written.append(self._result(rules, before, written, update.claims))
        if client_side.alone:
            after = await client_side.record(written or before, body, update.claims)
            return replace(self._result(rules, before, after, update.claims), forced=())  # `_written` has those
        if written:
            client_side = await client_side.taking_over(written, update.body)
        rehearsed = await self._rehearse(client_side, body)
        return await self._send(
            client_side, rehearsed, {path: update.rivals[path] for path in rules.left_out(update.rivals)}
        )

    async def _find_way(self, client_side: ClientSide, error: ApiError) -> Update:
        """`error` is what the server said to the apply. It is raised if an update would do no better."""
        # A dry run cannot hand fields over first, so the server has judged something that we would never send.
        misjudged = client_side.managed != entries.entries_of(client_side.live) and failures.is_refusal(error)
        if not (client_side.alone or misjudged or failures.may_come_of_the_merge(error)):
            raise error
        return await client_side.after_refusal(self.step.declared.body(), error)

    async def _rehearse(self, client_side: ClientSide, body: Json) -> _Rehearsed:
        adopting = self.step.action is Action.ADOPT
        after, claims = await rehearse(self.sender, body, client_side.live, client_side.rules, adopting=adopting)
        return _Rehearsed(body, await self._as_it_would_be(client_side, after), claims)

    async def _send(self, client_side: ClientSide, rehearsed: _Rehearsed, rivals: Claims) -> Result:
        """Applies all but the fields that stay with others. `rivals` are reported with those."""
        live, rules, body = client_side.live, client_side.rules, rehearsed.body
        result = self._result(rules, live, rehearsed.after, rehearsed.claims | rivals)
        left_out = rules.left_out(rehearsed.claims)
        for path in left_out:
            fields.remove(body, path)
        idle = not self.step.fresh and not result.forced
        if idle and conflicts.is_in_place(live, rehearsed.after, self.subject.holder, left_out):
            return Result(result.outcome, self.step.action, live)
        if self.sender.dry_run and not left_out:
            return result
        force = bool(result.forced) or (self.step.action is Action.ADOPT and self.sender.dry_run)
        try:
            after = await self.sender.apply(body, unchanged(live), force=force)
        except ApiError as error:
            # The holder wrote a version in which the field has another path, so we cannot leave it out.
            if not (named := conflicts.named_by_server(failures.field_conflicts(error))):
                raise
            if any(rules.resolution(name, holders) is not Resolution.FORCE for name, holders in named.items()):
                advice = " in another API version. Declare the object in that version, or force it"
                return self._refused(rules, named, advice, result.outcome.conflicts)
            after = await self.sender.apply(body, unchanged(live), force=True)
            also = (each for each in self._masked(rules.disputes(named, Resolution.FORCE)) if each not in result.forced)
            result = replace(result, forced=(*result.forced, *also))
        after = await self._as_it_would_be(client_side, after)
        return replace(result, body=after, differences=tuple(differences(live, after)) if self.compare else ())

    def _result(self, rules: Rules, live: Json, after: Json, claims: Claims) -> Result:
        named = {fields.display(path): holders for path, holders in claims.items()}
        outcome = replace(
            APPLIED,
            conflicts=self._masked(rules.disputes(named, Resolution.REPORT)),
            yielded=self._masked(rules.disputes(named, Resolution.YIELD)),
            mentions=conflicts.strings_at(live, rules.left_out(claims) if live["kind"] != "Secret" else ()),
        )
        forced = self._masked(rules.disputes(named, Resolution.FORCE))
        found = tuple(differences(live, after)) if self.compare else ()
        return Result(outcome, self.step.action, after, forced=forced, differences=found)

    def _refused(
        self, rules: Rules, named: dict[str, set[Holder]], advice: str, besides: tuple[Dispute, ...] = ()
    ) -> Result:
        """A conflict that fails the object as a whole."""
        disputes = self._masked(rules.disputes(named, Resolution.REPORT) + rules.disputes(named, Resolution.YIELD))
        message = f"{self.step.declared}: {disputes[0].holder.manager} holds {disputes[0].fields[0]}{advice}."
        refused = failure(Reason.CONFLICT, message, permanent=True)
        return Result(replace(refused, conflicts=besides + disputes), self.step.action)

    async def _recreate_invalid(self, client_side: ClientSide, error: ApiError) -> Result | None:
        """The refusal may also come of a dropped field that the server has put back, and that cannot change."""
        if not self.step.declared.recreate:
            return None
        if recreated := await self._recreate(client_side.live, error):
            return recreated
        refusal = (await dropped_fields.remove(client_side, self.step.declared.body(), client_side.live, None)).refusal
        return await self._recreate(client_side.live, refusal) if refusal else None

    async def _recreate(self, live: Json, refusal: ApiError) -> Result | None:
        """None if that is not asked for, or would not help."""
        if not failures.is_invalid(refusal):
            return None
        resource, declared = self.sender.resource, self.step.declared
        if not await recreate.is_due(self.subject, self.client, self.peers, resource, self.step, live, refusal):
            return None
        if self.sender.dry_run:
            return self._unrehearsed(Action.RECREATE, live)
        await recreate.delete(self.client, resource, self.target, _version(live))
        try:
            return Result(APPLIED, Action.RECREATE, await self.sender.create(declared.body()), changed=True)
        except ApiError as error:
            if error.code == 0:
                raise
            return Result(failures.explain(error, declared), Action.DELETE, changed=True)  # so that an Event tells

    def _unrehearsed(self, action: Action, live: Json) -> Result:
        """Where a write must come first, the server cannot show the result. The declared values stand in for it."""
        found = differences(live, self.step.declared.body()) if self.compare else ()
        return Result(APPLIED, action, differences=tuple(each for each in found if each.after is not fields.MISSING))

    async def _as_it_would_be(self, client_side: ClientSide, after: Json) -> Json:
        if not self.sender.dry_run:
            return after
        live, planned = client_side.live, client_side.managed
        return await handover.as_it_would_be(
            self.client, self.subject.holder, self.sender.resource, live, after, planned
        )

    def _masked(self, disputes: tuple[Dispute, ...]) -> tuple[Dispute, ...]:
        """A path quotes the keys of list items, and those may come from a Secret."""
        secrets = self.step.declared.manifest.secrets and secrets_of(self.step.declared)
        return tuple(replace(d, fields=tuple(mask(name, secrets) for name in d.fields)) for d in disputes)


def _version(live: Json) -> str:
    return str(live["metadata"]["resourceVersion"])
