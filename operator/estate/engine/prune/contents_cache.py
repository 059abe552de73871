"""Keeps the contents of an Estate's orphaned Namespaces and CRDs, which take many requests to list."""

import time
from collections.abc import Collection, Sequence

from estate.engine.prune.contents import list_contents
from estate.engine.prune.facts import Gatherer
from estate.model.identity import Identity
from estate.model.observed import Observed
from estate.plan import order
from estate.plan.cascade import Contents
from estate.plan.protection import is_protected
from estate.plan.prune_facts import Enforced

_SHOWN_FOR = 60.0
_MOST_SHOWN = 20


class ContentsCache:
    def __init__(self) -> None:
        self._by_uid: dict[str, Contents] = {}

    async def refresh(
        self, gatherer: Gatherer, found: Sequence[Observed], approved: Collection[str], since: float
    ) -> dict[Identity, Contents]:
        """One that could be deleted is listed no earlier than `since`. One that awaits approval is only shown."""
        subject, listed = gatherer.subject, {}
        containers = subject.in_scope(c for c in found if order.is_container(c.identity) and c.deleted_at is None)
        for number, live in enumerate(sorted(containers, key=lambda each: each.identity)):
            if live.uid in approved or not is_protected(live.identity, subject.spec.prune):
                oldest = since
            elif number < _MOST_SHOWN and isinstance(gatherer.cause, Enforced):
                oldest = time.monotonic() - _SHOWN_FOR
            else:
                continue
            known = self._by_uid.get(live.uid)
            if known is None or known.as_of < oldest:
                known = await list_contents(gatherer.client, gatherer.peers, live.identity, gatherer.declared)
            listed[live.identity] = self._by_uid[live.uid] = known
        self._by_uid = {live.uid: listed[live.identity] for live in containers if live.identity in listed}
        return listed

    def summary(self, container: Observed) -> tuple[str, ...]:
        return self._by_uid[container.uid].summary(container.identity) if container.uid in self._by_uid else ()

    def forget(self, deleted: Collection[str] | None) -> None:
        """The objects with these UIDs. With None, everything: a release or withdrawal changes what is to stay."""
        self._by_uid = {} if deleted is None else {uid: each.without(deleted) for uid, each in self._by_uid.items()}
