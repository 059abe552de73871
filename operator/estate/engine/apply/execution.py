"""Runs a plan's applies: preflight, then stage by stage."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

from estate.engine.apply.applier import Applier
from estate.engine.apply.kept_fields import KeptFields
from estate.engine.apply.result import Result
from estate.engine.apply.samples import judged_alike
from estate.engine.client import MemberClient
from estate.engine.failures import KIND_NOT_SERVED
from estate.engine.peers import Peers
from estate.engine.workers import Stale
from estate.model.identity import Identity
from estate.model.problem import Reason
from estate.plan import order, repairs
from estate.plan.approval import ProposedChange
from estate.plan.cures import Cures
from estate.plan.desired import Desired
from estate.plan.dropped import FIELD_REMAINS
from estate.plan.masking import mask_field
from estate.plan.outcome import WAITING, Action, Outcome, Standing
from estate.plan.policy import Observation, Plan, Step, Unapproved, unserved
from estate.plan.subject import Subject
from estate.plan.waves import Wave

_ESTABLISH_SECONDS = 20
_IN_PLACE = (Action.ADOPT, Action.JOIN, Action.UPDATE)


@dataclass
class Execution:
    """A rejection stops every change that is not yet written. It never stops a repair."""

    _subject: Subject
    _client: MemberClient
    _peers: Peers
    desired: Desired
    seen: Observation
    plan: Plan
    _lenient: Collection[Identity] = ()  # a failure of one of these is that object's alone

    def __post_init__(self) -> None:
        self.outcomes = dict(self.plan.outcomes)
        self.rejected: dict[Identity, Outcome] = {}
        self.previews: dict[Identity, Result] = {}
        self._kept_fields = KeptFields(self._subject, self._client, self._peers, self.desired.objects.values())
        self._pending = {step.declared.identity: step for step in self.plan.steps}
        self._written: set[Identity] = set()
        self._checks = self._subject.spec.validation == "Preflight"
        self._unchecked = {identity for identity, step in self._pending.items() if step.fresh}
        self._plain: set[Identity] = set()  # a dry run has shown that one apply is all it takes
        self._sampled: set[Identity] = set()  # another's dry run stands for theirs
        self._stale: Stale | None = None
        self._later: set[Identity] = set()  # not in the first wave
        self._after_hooks: set[Identity] = set()
        for identity, outcome in self.seen.unreadable.items() if self._checks else ():
            if not self._may_be_cured(identity, outcome):
                self._judge(identity, outcome)

    def follow(self, waves: Sequence[Wave]) -> None:
        """What an earlier wave or a hook may cure does not stop the revision. It is checked again in its turn."""
        for number, wave in enumerate(waves[1:], 1):
            self._later.update(wave.members)
            self._after_hooks.update(wave.members if any(each.hooks for each in waves[:number]) else ())

    def due(self, later: Collection[Identity] = ()) -> list[Step]:
        """The steps that `run` would take. A repair waits for no wave."""
        return [step for identity, step in self._pending.items() if not (step.fresh and identity in later)]

    async def preflight(
        self, *, compare: bool = False, first: Collection[Identity] = (), later: Collection[Identity] = ()
    ) -> None:
        """Dry-runs the changes that can be judged now. If one of `first` still fails, the rest are not sent again."""

        async def check(identity: Identity) -> bool:
            result = await self._dry_run(identity, compare=compare)
            if self._may_change(identity, result.outcome):
                self.previews.pop(identity, None)
            elif not self._may_be_cured(identity, result.outcome):
                self._unchecked.discard(identity)
                self._judge(identity, result.outcome)
            return result.outcome.standing is Standing.APPLIED

        async def sample(group: list[Identity]) -> None:
            rest.discard(group[0])
            if await check(group[0]):
                self._sampled.update(group)
                self._unchecked.difference_update(group)

        tried: set[Identity] = set()
        while self._checks or compare:
            ready = {
                i for i in self._unchecked - tried if i not in later and not any(map(self._is_to_come, self._needs(i)))
            }
            await self._client.workers.each(ready.intersection(first), check)
            if self.rejected and (first or not compare):  # a preview wants every answer
                return
            rest = ready.difference(first)
            groups = [] if compare else await judged_alike(self._client, [self._pending[i] for i in rest])
            await self._client.workers.each(groups, sample)
            await self._client.workers.each(rest - self._sampled, check)
            if not (compare and ready):  # only a comparison can show that what others wait for stays as it is
                break
            tried |= ready
        if compare:
            await self.find_recreates(self._pending[i] for i in self._unchecked - tried if i not in later)

    async def find_recreates(self, steps: Iterable[Step]) -> None:
        """Whatever else their dry runs show does not count, since it may be too early to judge them."""

        async def check(step: Step) -> None:
            result = await self._apply(step, dry_run=True, compare=True)
            if result.action is Action.RECREATE:
                self.previews[step.declared.identity] = result

        await self._client.workers.each([step for step in steps if step.may_recreate], check)

    def recreates(self) -> list[Step]:
        """By the dry runs so far."""
        return [self._pending[i] for i, preview in self.previews.items() if preview.action is Action.RECREATE]

    def limit_to(self, cleared: Collection[repairs.ApprovalKey]) -> None:
        """From now on it recreates only what an approval covers."""
        self._pending = {identity: repairs.as_cleared(step, cleared) for identity, step in self._pending.items()}

    async def compare(self, actions: Collection[Action], *, unless: Collection[Identity]) -> None:
        """Finds out what these would change, and judges nothing."""
        updates = (i for i, step in self._pending.items() if step.fresh and step.action in actions)
        unknown = [i for i in updates if i not in unless and i not in self.previews]
        await self._client.workers.each(unknown, partial(self._dry_run, compare=True))

    async def run(self, done: Callable[[Step, Result], None], later: Collection[Identity] = ()) -> None:
        """All but the changes to `later`. Raises Stale after the stage in which an object was not as planned."""

        async def carry_out(step: Step) -> None:
            identity = step.declared.identity
            if self.rejected and step.fresh and identity not in self._lenient:
                self.outcomes[identity] = self.rejected.get(identity, WAITING)
                return
            try:
                result = await (self._inspect(step) if step.report_only else self._apply(step))
            except Stale as stale:
                self._stale = stale
                return
            self.outcomes[identity] = result.outcome
            if identity in self._sampled and not self._may_be_cured(identity, result.outcome):
                self._judge(identity, result.outcome)  # as by admission that no object of the API describes
            if result.changed:
                self._written.add(identity)
            done(step, result)

        self._later.intersection_update(later)
        self.outcomes.update(dict.fromkeys(self._pending, WAITING) if later else {})
        for stage in order.batches(self.due(later), lambda step: order.stage(step.declared.identity)):
            await self.preflight(later=later)
            await self._client.workers.each(stage, carry_out)
            if self._stale:
                raise self._stale
            for step in stage:
                del self._pending[step.declared.identity]
                self._unchecked.discard(step.declared.identity)
            await self._await_definitions({step.declared.identity for step in stage} & self._written)

    def changes(self) -> list[ProposedChange]:
        """What it would change, by its dry runs. What could not be judged yet counts as a change."""
        found = []
        for step in self.plan.steps:
            declared, preview = step.declared, self.previews.get(step.declared.identity)
            idle = preview and preview.action is Action.UPDATE and not preview.differences
            if step.fresh and not (idle and preview and preview.outcome.standing is Standing.APPLIED):
                fields = tuple(mask_field(d.field, declared) for d in (preview.differences if preview else ()))
                action, uid = preview.action if preview else step.action, step.target.uid if step.target else ""
                change = ProposedChange(declared.identity, declared.api_version, action, uid, declared.payload, fields)
                found.append(replace(change, replaces=tuple(f for f in declared.manifest.replaces if f in fields)))
        return found

    async def _dry_run(self, identity: Identity, *, compare: bool) -> Result:
        result = await self._apply(self._pending[identity], dry_run=True, compare=compare)
        if compare:
            self.previews[identity] = replace(result, body=None)
        return result

    async def _apply(self, step: Step, *, dry_run: bool = False, compare: bool = False) -> Result:
        declared, catalog = step.declared, self._client.discovery.catalog
        resource = catalog.find(declared.api_version, declared.identity.kind)
        if resource is None or resource.namespaced != bool(declared.identity.namespace):
            return Result(unserved(declared, catalog), step.action)
        identity = declared.identity
        applier = Applier(self._subject, self._client, self._peers, step, resource, self._kept_fields, dry_run, compare)
        result = await applier.run(known_plain=identity in self._plain)
        if result.plain:
            self._plain.add(identity)
        if result.outcome.permanent and self._is_worth_another_try(identity, result.outcome, dry_run):
            return replace(result, outcome=replace(result.outcome, permanent=False))
        return result

    def _is_worth_another_try(self, identity: Identity, outcome: Outcome, dry_run: bool) -> bool:
        """The server takes a moment to use a new schema. And a cure may be written only after the object."""
        unapproved = self._pending[identity].unapproved is Unapproved.PLANNED_AS_UPDATE
        if unapproved and (outcome.immutable or outcome.reason == FIELD_REMAINS):
            return True  # the next pass asks for approval
        new_schema = bool(self._written.intersection(self._needs(identity, namespace=False)))
        return new_schema or (not dry_run and any(self._cures.of(identity, outcome)))

    async def _inspect(self, step: Step) -> Result:
        """Under `drift: Report`: says what a repair would change."""
        if step.action is not Action.UPDATE:
            return Result(Outcome(Standing.DRIFTED, "Missing", "it was deleted or replaced"), step.action)
        result = await self._apply(step, dry_run=True, compare=True)
        changed = [mask_field(found.field, step.declared) for found in result.differences]
        changed += [field for dispute in result.outcome.conflicts for field in dispute.fields]
        if not changed or result.outcome.standing is Standing.FAILED:
            return Result(result.outcome, step.action)
        message = f"it differs in {', '.join(changed)}"
        return Result(
            replace(result.outcome, standing=Standing.DRIFTED, reason="Changed", message=message), step.action
        )

    def _judge(self, identity: Identity, outcome: Outcome) -> None:
        if outcome.standing is not Standing.FAILED or identity in self._lenient:
            return
        if outcome.reason in (KIND_NOT_SERVED, Reason.CONFLICT, FIELD_REMAINS):
            return
        self.rejected[identity] = outcome

    def _may_change(self, identity: Identity, outcome: Outcome) -> bool:
        """A hook may upgrade a CRD, or delete an object whose field is immutable."""
        curable = identity in self._after_hooks and (outcome.immutable or order.is_custom(identity.group))
        return outcome.standing is Standing.FAILED and identity in self._later and (curable or not outcome.permanent)

    def _may_be_cured(self, identity: Identity, outcome: Outcome) -> bool:
        """By a change that is still to come, but not in a later wave, since that would wait for this object."""
        cures = self._cures.of(identity, outcome) if outcome.standing is Standing.FAILED else ()
        return any(cure in self._pending and (cure not in self._later or identity in self._later) for cure in cures)

    @cached_property
    def _cures(self) -> Cures:
        return Cures(self.plan.steps, self.desired, self._subject.account)

    def _needs(self, identity: Identity, *, namespace: bool = True) -> list[Identity]:
        needs = [need for need in self.desired.objects[identity].needs if namespace or need.kind != "Namespace"]
        definition = self.desired.definitions.get(identity.group_kind)
        return [*needs, definition] if definition else needs

    def _is_to_come(self, need: Identity) -> bool:
        step = self._pending.get(need)
        if step is None or self._keeps_its_content(need):
            return False
        return step.action is Action.CREATE or (step.fresh and need.group != "")

    def _keeps_its_content(self, identity: Identity) -> bool:
        """It exists, and its dry run changed only metadata, as an adoption does."""
        preview = self.previews.get(identity)
        if not preview or preview.action not in _IN_PLACE or preview.outcome.standing is not Standing.APPLIED:
            return False
        return all(each.field.startswith(".metadata.") for each in preview.differences)

    async def _await_definitions(self, written: set[Identity]) -> None:
        """A kind is in discovery once its CRD is established."""
        kinds = {kind for kind, definition in self.desired.definitions.items() if definition in written}
        if not kinds:
            return
        wanted = {(step.declared.api_version, i.kind) for i, step in self._pending.items() if i.group_kind in kinds}
        with suppress(TimeoutError):  # the objects then fail one by one, and say why
            async with asyncio.timeout(_ESTABLISH_SECONDS):
                while wanted - (await self._client.discovery.refresh()).versions.keys():
                    await asyncio.sleep(0.05)
