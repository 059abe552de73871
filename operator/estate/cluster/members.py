"""The sweep, kept current: one label-selected, metadata-only watch for each kind that the cluster serves.

A selector cannot say "of this shard's Estates", so every process hears of every member, and keeps only its own.
"""

import asyncio
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field
from functools import partial

from estate.cluster.api import Api, Selection
from estate.cluster.errors import ApiError
from estate.cluster.owned_members import OwnedMembers
from estate.cluster.watch import WATCH_SECONDS, Broken, Changed, Listed, follow
from estate.model import marker
from estate.model.catalog import Catalog
from estate.model.identity import EstateRef, Identity, Kind
from estate.model.json import Json
from estate.model.observed import Observed, version_number
from estate.model.resource import Resource

SELECTOR = f"{marker.MANAGED}=true"
# A kind is reported only when it stays unlisted, so that a restart of the API server does not touch every status.
_FIRST_LIST_PATIENCE = 10.0
_BROKEN_PATIENCE = 3.0
_LISTS_FIRST, _BETWEEN_WATCHES = 2.0, 0.01
_WATCH_PATIENCE = 5.0
_NO_SOCKET = "no socket is left to watch it; raise the operator's hard limit on open files (ulimit -Hn)"


def can_be_swept(resource: Resource) -> bool:
    return resource.verbs >= {"list", "patch"}


@dataclass
class _Sweep:
    """One kind, in one namespace or in all."""

    resource: Resource
    objects: dict[Identity, Observed] = field(default_factory=dict)
    ahead: dict[Identity, int] = field(default_factory=dict)  # learnt from a response before the watch got there
    # Dependents that gave 404, until the watch confirms it. So does every object of a kind that is no longer served.
    missing: dict[Identity, Observed] = field(default_factory=dict)
    left_out: set[EstateRef] = field(default_factory=set)  # Estates that have members which are not in `objects`
    listing: set[EstateRef] | None = field(default_factory=set)  # while a list is due: `left_out` from before it
    position: int = 0
    trouble: str | None = "it has not been listed yet"
    unwatched: str | None = None  # why its last watch did not open. A list alone is soon out of date.
    put_off: bool = False  # its first watch waits for its turn
    behind: bool = True  # it has no watch until its next list has ended
    answered: bool = False
    reported: bool = False
    task: "asyncio.Task[None] | None" = None
    alarm: asyncio.TimerHandle | None = None


class Members:
    def __init__(
        self,
        api: Api,
        namespaces: Collection[str] = (),
        on_change: Callable[[Observed | None, Observed | None], None] = lambda old, new: None,
        on_coverage: Callable[[Resource], None] = lambda resource: None,
        watch_seconds: int = WATCH_SECONDS,
        most_watches: int = 1 << 30,
        is_needed: Callable[[EstateRef], bool] = lambda estate: True,
        on_list: Callable[[], None] = lambda: None,
    ) -> None:
        """Call `reconsider` when `is_needed` changes. `on_list` is called when `lacks` may have."""
        self._is_needed = is_needed
        self._on_list = on_list
        self.api = api
        self.namespaces = namespaces
        self._on_change = on_change
        self._on_coverage = on_coverage
        self._watch_seconds = watch_seconds
        self._sockets = asyncio.Semaphore(most_watches)
        self._sweeps: dict[tuple[Kind, str], _Sweep] = {}
        self._by_estate: dict[EstateRef, dict[Identity, Observed]] = {}
        self._dependents: dict[Identity, Observed] = {}
        self._unserved: dict[Identity, Observed] = {}  # the dependents that a kind had when it left the catalog
        self.owned = OwnedMembers(api, SELECTOR, self.record)
        self._progress = asyncio.Event()
        self._next_watch = asyncio.Lock()
        self._watches_due: float | None = None  # set once somebody waits for them

    def of(self, estate: EstateRef) -> Mapping[Identity, Observed]:
        """What carries the common label and the Estate's Apply entry. A live view: copy it before awaiting."""
        return self._by_estate.get(estate, {})

    def lacks(self, estate: EstateRef) -> bool:
        """Whether some of its members are still to be listed again, other than in kinds that are `unswept`."""
        return any(
            (estate in sweep.left_out or estate in (sweep.listing or ())) and not sweep.reported
            for sweep in self._sweeps.values()
        )

    def reconsider(self, estate: EstateRef) -> None:
        if not self._is_needed(estate):
            for identity, live in list(self.of(estate).items()):
                if not self._keeps(live) and (sweep := self._sweep_of(identity)):
                    self._put(sweep, identity, live)
            return
        for (_, namespace), sweep in self._sweeps.items():
            if estate in sweep.left_out and sweep.listing is None and sweep.task:
                sweep.task.cancel()
                self._start(sweep, namespace)

    def get(self, identity: Identity) -> Observed | None:
        return sweep.objects.get(identity) if (sweep := self._sweep_of(identity)) else None

    def dependents(self) -> list[Observed]:
        return list(self._dependents.values())

    def unserved_dependents(self) -> list[Observed]:
        """They may still be stored, as when a CRD serves no version for a while."""
        return list(self._unserved.values())

    def unswept(self, *, even_briefly: bool = False) -> Iterator[tuple[Resource, str, str]]:
        """The kind, the namespace if the watch has one, and the cause."""
        for (_, namespace), sweep in self._sweeps.items():
            if sweep.trouble and (sweep.reported or even_briefly):
                yield sweep.resource, namespace, sweep.trouble
            elif sweep.put_off and even_briefly:
                yield sweep.resource, namespace, "it is not watched yet"
            elif sweep.behind and even_briefly:
                yield sweep.resource, namespace, "it is being listed again"

    async def settled(self) -> None:
        """Returns when every kind has been listed, has failed to be, or is overdue."""
        while not all(sweep.answered or sweep.reported for sweep in self._sweeps.values()):
            self._progress.clear()
            await self._progress.wait()

    async def watching(self) -> None:
        """Opens the watches that were put off, and waits a little for them."""
        self._watches_due = self._watches_due or asyncio.get_running_loop().time() + _WATCH_PATIENCE
        with suppress(TimeoutError):
            async with asyncio.timeout_at(self._watches_due):
                while any(sweep.put_off and not sweep.trouble for sweep in self._sweeps.values()):
                    self._progress.clear()
                    await self._progress.wait()

    def cover(self, catalog: Catalog, *, starting: bool = False) -> None:
        """While `starting`, the lists come first: each watch takes a connection, and so a TLS handshake."""
        wanted = {
            (kind, namespace): resource
            for kind, resource in catalog.preferred.items()
            if can_be_swept(resource)
            for namespace in (resource.namespaced and self.namespaces) or [""]
        }
        for key in self._sweeps.keys() - wanted.keys():
            gone = self._sweeps.pop(key)
            self._stop(gone)
            self._unserved |= gone.missing | {i: live for i, live in gone.objects.items() if live.is_dependent}
            for identity in list(gone.objects):
                self._put(gone, identity, None)
        self._unserved = {i: live for i, live in self._unserved.items() if i.group_kind not in catalog.preferred}
        for key, resource in wanted.items():
            sweep = self._sweeps.setdefault(key, _Sweep(resource))
            if sweep.task is None or sweep.resource != resource:
                self._stop(sweep)
                sweep.resource, sweep.put_off = resource, starting and "watch" in resource.verbs
                self._start(sweep, key[1])
                self._set_trouble(sweep, "it has not been listed yet", _FIRST_LIST_PATIENCE)
        self._progress.set()
        self._on_list()

    def close(self) -> None:
        for sweep in self._sweeps.values():
            self._stop(sweep)

    def record(self, body: Json) -> Observed:
        """Takes in a response, so that the next plan does not depend on how far the watch has come."""
        metadata = body["metadata"]
        identity, version = Identity.of(body), metadata.get("resourceVersion", "")
        sweep = self._sweep_of(identity)
        known = sweep.objects.get(identity) if sweep else None
        if known and known.version == version:
            return known
        observed, number = Observed.of(body), version_number(version)
        if sweep and (not number or number > max(sweep.position, sweep.ahead.get(identity, 0))):
            labelled = (metadata.get("labels") or {}).get(marker.MANAGED) == "true"
            if labelled or known:
                sweep.ahead[identity] = number
                self._put(sweep, identity, observed if labelled else None)
        return observed

    def forget(self, gone: Observed) -> None:
        sweep = self._sweep_of(gone.identity)
        if sweep and (known := sweep.objects.get(gone.identity)) and known.uid == gone.uid:
            self._put(sweep, gone.identity, None)
            if known.is_dependent:
                sweep.missing[gone.identity] = known

    def _sweep_of(self, identity: Identity) -> _Sweep | None:
        return self._sweeps.get((identity.group_kind, identity.namespace if self.namespaces else ""))

    def _keeps(self, live: Observed) -> bool:
        """Any Estate's delete can take a dependent along."""
        return any(map(self._is_needed, live.estates)) or live.is_dependent

    def _start(self, sweep: _Sweep, namespace: str) -> None:
        sweep.listing, sweep.behind = sweep.listing or set(), True
        sweep.task = asyncio.create_task(self._follow_in_turn(sweep, namespace), context=Context())  # not the pass's

    async def _follow_in_turn(self, sweep: _Sweep, namespace: str) -> None:
        if self._sockets.locked():
            self._failed(sweep, _NO_SOCKET)
        async with self._sockets:
            while True:
                await self._follow(sweep, namespace)

    async def _follow(self, sweep: _Sweep, namespace: str) -> None:
        """Returns if an Estate came to be needed while the list went by."""
        listed: set[Identity] = set()
        selection = Selection(namespace, SELECTOR, metadata_only=True)
        sweep.unwatched, on_watch = None, partial(self._watch_answered, sweep)
        on_gap, seconds = partial(setattr, sweep, "behind", True), self._watch_seconds
        async for event in follow(
            self.api, sweep.resource, selection, seconds=seconds, on_watch=on_watch, on_gap=on_gap
        ):
            match event:
                case Changed(body, deleted):
                    sweep.position = version_number(body["metadata"]["resourceVersion"])
                    self._learn(sweep, Identity.of(body), None if deleted else body)
                case Listed(items, version, first, last):
                    sweep.position = version_number(version)
                    if first:
                        listed, sweep.listing, sweep.left_out = set(), sweep.left_out | (sweep.listing or set()), set()
                    for body in items:
                        listed.add(identity := Identity.of(body))
                        self._learn(sweep, identity, body)
                    if last:
                        for identity in {*sweep.objects, *sweep.ahead, *sweep.missing} - listed:
                            self._learn(sweep, identity, None)
                        again = any(map(self._is_needed, sweep.left_out))
                        listed, sweep.listing, sweep.answered = set(), set() if again else None, True
                        sweep.behind = again
                        self._set_trouble(sweep, sweep.unwatched, _BROKEN_PATIENCE)
                        self._on_list()
                        if again:
                            return
                        await self._turn_to_watch(sweep)
                case Broken(error):
                    self._failed(sweep, error.message)

    async def _turn_to_watch(self, sweep: _Sweep) -> None:
        """A kind that has members does not wait. A watch starts where the list ended, so a late one misses nothing."""
        if sweep.put_off and not sweep.objects:
            latest = asyncio.get_running_loop().time() + _LISTS_FIRST  # one slow list must not keep all from watching
            async with self._next_watch:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(latest):
                        await self.settled()
                await asyncio.sleep(0 if self._watches_due else _BETWEEN_WATCHES)

    def _watch_answered(self, sweep: _Sweep, error: ApiError | None) -> None:
        sweep.put_off = False
        sweep.unwatched = f"it cannot be watched: {error.message}" if error else None
        self._set_trouble(sweep, sweep.unwatched, _BROKEN_PATIENCE)

    def _failed(self, sweep: _Sweep, cause: str) -> None:
        if not sweep.answered:
            sweep.answered = True
            self._set_trouble(sweep, None)  # restarts the alarm with the shorter patience
        self._set_trouble(sweep, cause, _BROKEN_PATIENCE)

    def _learn(self, sweep: _Sweep, identity: Identity, body: Json | None) -> None:
        if sweep.ahead.get(identity, 0) > sweep.position:
            return
        sweep.ahead.pop(identity, None)
        sweep.missing.pop(identity, None)
        known = sweep.objects.get(identity)
        if (known.version if known else None) != (body["metadata"].get("resourceVersion", "") if body else None):
            self._put(sweep, identity, Observed.of(body) if body else None)

    def _put(self, sweep: _Sweep, identity: Identity, new: Observed | None) -> None:
        if new and not self._keeps(new):
            sweep.left_out.update(new.estates)
            new = None
        old = sweep.objects.pop(identity, None)
        self._dependents.pop(identity, None)
        for estate in old.estates if old else ():
            del self._by_estate[estate][identity]
            if not self._by_estate[estate]:
                del self._by_estate[estate]
        if new:
            sweep.objects[identity] = new
            if new.is_dependent:
                self._dependents[identity] = new
            for estate in new.estates:
                self._by_estate.setdefault(estate, {})[identity] = new
        self._on_change(old, new)

    def _set_trouble(self, sweep: _Sweep, trouble: str | None, patience: float = 0) -> None:
        if not sweep.reported or not trouble:  # once reported, the words stay, so that status does
            sweep.trouble = trouble
        if trouble and not sweep.alarm:
            sweep.alarm = asyncio.get_running_loop().call_later(patience, self._report, sweep, True)
        elif not trouble and sweep.alarm:
            sweep.alarm.cancel()
            sweep.alarm = None
            self._report(sweep, False)
        self._progress.set()

    def _report(self, sweep: _Sweep, reported: bool) -> None:
        if sweep.reported != reported:
            sweep.reported = reported
            self._progress.set()
            self._on_coverage(sweep.resource)
            self._on_list()

    def _stop(self, sweep: _Sweep) -> None:
        if sweep.task:
            sweep.task.cancel()
        if sweep.alarm:
            sweep.alarm.cancel()
        sweep.alarm = None
        self._report(sweep, False)
