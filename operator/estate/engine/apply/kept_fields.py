"""Which of the fields that we give up must keep their value, because somebody is about to take them over.

Dropped by its only manager, a field would vanish until then, and `replicas` would fall to 1.
"""

from collections.abc import Collection, Iterable

from estate.cluster.api import Selection
from estate.cluster.errors import UnlessForbidden
from estate.engine.client import MemberClient
from estate.engine.peers import Peers
from estate.model import marker
from estate.model.fields import REPLICAS, Path
from estate.model.identity import EstateRef, Identity, group_of
from estate.model.json import Json, dig
from estate.model.observed import Observed
from estate.model.resource import AUTOSCALERS
from estate.plan import entries
from estate.plan.desired import Declared
from estate.plan.outcome import Holder
from estate.plan.subject import Subject
from estate.shapes.builtin import is_scalable


class KeptFields:
    def __init__(self, subject: Subject, client: MemberClient, peers: Peers, declared: Iterable[Declared] = ()) -> None:
        self._subject = subject
        self._client = client
        self._peers = peers
        self._declared = declared
        self._scalers: dict[str, list[Json] | None] = {}

    async def handed_over(
        self,
        live: Json,
        managed: list[Json],
        dropped: set[Path],
        claimers: Iterable[EstateRef] = (),
        unanswered: Collection[EstateRef] | None = None,
        *,
        keep_all: bool = False,
    ) -> list[Json]:
        """The entries `managed`, once those of `dropped` that must stay are no longer ours.

        `claimers` may yet join. A sharer that is `unanswered` may want any field; with None, they are asked now.
        """
        ours, observed, held = self._subject.holder, Observed.of(live), entries.held_fields(live)
        others = {*claimers, *await self._peers.sharers([observed])}
        beside = entries.unheld(live, managed, entries.left_without_a_holder(managed, ours, dropped))
        dropped = {path for path in dropped if not entries.is_marker(path)}
        wanted = set(dropped) if keep_all else dropped & entries.as_string_data(managed, ours)
        for other in others:
            at_stake = dropped - held.get(Holder(marker.manager_name(other), "Apply"), set())
            if at_stake:
                known = await self._peers.is_current(other) if unanswered is None else other not in unanswered
                wanted |= await self._peers.wanted(other, live, at_stake) if known else at_stake
        version = next((entry["apiVersion"] for entry in managed if entries.holder_of(entry) == ours), "")
        autoscaled = REPLICAS in dropped and await self._is_autoscaled(observed.identity, others)
        around = entries.enclosing(wanted) & held.get(ours, set()) if keep_all else set()
        return entries.let_go(
            entries.keep(managed, version, wanted | around | beside),
            ours,
            wanted | ({REPLICAS} if autoscaled else set()),
        )

    async def _is_autoscaled(self, identity: Identity, others: Iterable[EstateRef]) -> bool:
        """By an autoscaler that exists, or that we or a sharer declare."""
        namespace = identity.namespace
        if not is_scalable(self._client.resource_of(identity)):
            return False
        if namespace not in self._scalers:
            self._scalers[namespace] = await self._list(namespace)
        if (live := self._scalers[namespace]) is None:
            return True  # leaving the replicas as they are is the safe guess
        declared = (*self._declared, *(each for other in others for each in self._peers.objects_of(other)))
        planned = [d.body() for d in declared if d.identity.namespace == namespace and b'"scaleTargetRef"' in d.payload]
        return any(_target(scaler, namespace) == identity for scaler in (*live, *planned))

    async def _list(self, namespace: str) -> list[Json] | None:
        with UnlessForbidden():
            return await self._client.account.list(AUTOSCALERS, Selection(namespace))
        return None


def _target(scaler: Json, namespace: str) -> Identity:
    api_version, kind, name = (dig(scaler, "spec", "scaleTargetRef", key) for key in ("apiVersion", "kind", "name"))
    return Identity(group_of(str(api_version or "apps/v1")), str(kind or "Deployment"), namespace, str(name))
