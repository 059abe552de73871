"""Applies one object. Most take one request; updater.py has the rest."""

from dataclasses import dataclass, replace

import orjson

from estate.cluster import server_warnings
from estate.cluster.errors import ApiError, UnlessForbidden
from estate.engine import failures
from estate.engine.apply import handover
from estate.engine.apply.kept_fields import KeptFields
from estate.engine.apply.result import Result
from estate.engine.apply.sender import Sender
from estate.engine.apply.updater import Updater
from estate.engine.client import MemberClient
from estate.engine.peers import Peers
from estate.model.observed import ManagerEntry, Observed
from estate.model.problem import Reason
from estate.model.resource import Resource
from estate.plan import dropped, entries
from estate.plan.masking import is_secret, one_line, quote_server, secrets_of, values_of
from estate.plan.outcome import APPLIED, Action, failure
from estate.plan.policy import Step
from estate.plan.subject import Subject


@dataclass(frozen=True, slots=True)
class Applier:
    subject: Subject
    client: MemberClient
    peers: Peers
    step: Step
    resource: Resource
    kept_fields: KeptFields
    dry_run: bool = False
    compare: bool = False  # a dry run that also tells what would change

    async def run(self, *, known_plain: bool = False) -> Result:
        """`known_plain` is from the result of a dry run. Raises Stale, and ApiError when the server does not answer."""
        try:
            with server_warnings.collecting() as said:
                result = await (self._update(self.step.target, known_plain) if self.step.target else self._create())
        except ApiError as error:
            if error.code == 0:
                raise
            return Result(failures.explain(error, self.step.declared, await self._live_values()), self.step.action)
        return self._marked(replace(result, warnings=self._masked(said)) if said else result)

    def _masked(self, warnings: list[str]) -> tuple[str, ...]:
        """Admission may quote the values that a Secret had before the write, which can no longer be read."""
        if self.step.target and is_secret(self.step.declared):
            return ("it is about a Secret, so its text is left out; `kubectl apply --dry-run=server` shows it",)
        if any(map(server_warnings.is_cut, warnings)) and secrets_of(self.step.declared):
            return ("it may end within a secret value, so its text is left out",)
        return tuple(one_line(quote_server(text, self.step.declared)) for text in dict.fromkeys(warnings))

    async def _live_values(self) -> set[str]:
        """Admission may quote the Secret as it is now, which has other values than our manifest."""
        if self.step.target is None or not is_secret(self.step.declared):
            return set()
        with UnlessForbidden():
            return values_of(await self.client.account.get(self.resource, *self.step.target.identity[2:]) or {})
        return set()

    async def _create(self) -> Result:
        return Result(APPLIED, Action.CREATE, await self._sender.create(self.step.declared.body()), changed=True)

    async def _update(self, target: Observed, known_plain: bool) -> Result:
        if not self.compare and (ours := self._plain_entry(target)):
            try:
                if result := await self._update_plain(target, ours, known_plain):
                    return result
            except ApiError as error:
                if error.code not in (404, 409, 422, 500):
                    raise
        return await Updater(
            self.subject, self.client, self.peers, self.step, target, self._sender, self.kept_fields, self.compare
        ).run()

    def _plain_entry(self, target: Observed) -> ManagerEntry | None:
        """With two appliers even an idle apply can move the resourceVersion, so a shared object is never plain."""
        ours = target.entry(self.subject.holder.manager)
        if self.step.action is not Action.UPDATE or ours is None or (ours.replicas and not self.step.declared.replicas):
            return None
        if ours.pending or target.role(self.subject.ref) is None:
            return None
        if not self.step.fresh and self.client.discovery.idle_applies_write:
            return None
        others = [entry for entry in target.entries if entry is not ours]
        to_take = any(entry.manager in (entries.KEPT.manager, ours.manager) for entry in others)
        return None if to_take or self.step.contested or any(entry.is_apply for entry in others) else ours

    async def _update_plain(self, target: Observed, ours: ManagerEntry, known_plain: bool) -> Result | None:
        """None, with nothing written, if a field that the manifest has dropped may not go by itself."""
        body, after = self.step.declared.body(), None
        gone = dropped.of(orjson.loads(ours.fields), body) if self.step.fresh else set()
        if any(path[:1] in entries.CONTENTS and not body.get(path[0][2:]) for path in gone):
            return None  # keys that nobody holds would go with our last
        # A sharer that the watch has not told of may want what is dropped.
        as_seen = {"uid": target.uid} | ({"resourceVersion": target.version} if gone else {})
        if gone and not known_plain:
            after = await self._sender.apply(body, as_seen, dry_run=True)
            remains = dropped.remaining(gone, after, entries.entries_of(after), self.subject.holder)
            if remains or dropped.lost_parents(gone, body, after):
                return None
        if after is None or not self.dry_run:
            after = await self._sender.apply(body, as_seen)
        return Result(
            APPLIED, self.step.action, after, after["metadata"]["resourceVersion"] != target.version, plain=True
        )

    @property
    def _sender(self) -> Sender:
        identity, manager = self.step.declared.identity, self.subject.holder.manager
        return Sender(self.client.account, self.resource, identity, manager, self.dry_run)

    def _marked(self, result: Result) -> Result:
        """Without the marker an object could never be pruned, so that is no success."""
        if result.body is None or result.outcome.conflicts or handover.has_marker(result.body, self.subject.ref):
            return result
        message = f"{self.step.declared}: admission removes the Estate's marker. Exempt the estate.dev keys there."
        return Result(failure(Reason.APPLY_FAILED, message, reason="MarkerRemoved"), result.action)
