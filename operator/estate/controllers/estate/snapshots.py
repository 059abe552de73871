"""One Estate's snapshots. They are a cache, so a failure to keep one stops no pass: it becomes a warning."""

import math
import time
from contextlib import suppress
from functools import partial

from estate.cluster.errors import ApiError
from estate.cluster.snapshots import SnapshotStore
from estate.controllers.estate.history import History
from estate.engine.revision import Revision
from estate.engine.workers import computed
from estate.model import snapshot
from estate.model.estate import Estate
from estate.model.snapshot import Snapshot
from estate.model.spec import Spec
from estate.model.status import Finding
from estate.plan import backoff
from estate.plan.masking import one_line

_LONGEST_PAUSE = 600.0
_WORTH_A_THREAD = 20_000  # bytes
_WITHOUT = "Without it there is no rollback to this revision, and a restart repairs nothing while the source is down."


class Snapshots:
    def __init__(self, estate: Estate, store: SnapshotStore, history: History) -> None:
        self._ref, self._uid = estate.ref, estate.uid
        self._store = store
        self._history = history
        self._failures, self._failed_for = 0, ("", "")
        self.warning: Finding | None = None
        self.retry_at: float | None = None  # by the monotonic clock
        self._lost: list[int] = []
        self._runs: snapshot.Runs = {}

    def retry_now(self) -> None:
        self.retry_at = None

    async def read(self, digest: str, present: Spec) -> Snapshot | None:
        """None if it is lost, damaged or not ours. Raises ApiError."""
        found = None
        if packed := await self._store.read(self._uid, digest):
            work = partial(snapshot.unpack, self._uid, packed, present)
            found = await computed(work, heavy=10 * len(packed) > _WORTH_A_THREAD)
        if found is None:
            self._lose(digest)
        return found

    async def keep(self, current: Revision | None, spec: Spec) -> None:
        """Notices lost ones, and stores that of the revision in force if it has none."""
        history = self._history
        history.retain(spec)
        if self.warning or not spec.history.limit:
            self._runs = {}  # they would keep an old render in memory
        if self.retry_at and time.monotonic() < self.retry_at and (not current or current.digests == self._failed_for):
            return
        try:
            for digest in {each.snapshot for each in history.entries if each.snapshot}:
                if not await self._store.exists(self._uid, digest):
                    self._lose(digest)
            self.warning = self.retry_at = None
            if spec.history.limit and history.head and not history.head.snapshot:
                await self._write(current)
                history.retain(spec)
            self._failures = 0
        except ApiError as error:
            self.failed(error, current)

    def failed(self, error: ApiError, current: Revision | None = None) -> None:
        namespace, self._failures = self._store.namespace, self._failures + 1
        if error.code == 403 and " cannot " in error.message:
            cause = (
                f"The operator may not get, create and delete Secrets in {namespace}. Apply this release's Role and "
                "RoleBinding estate-operator-snapshots, or set spec.history.limit: 0."
            )
        else:  # admission may quote the Secret
            cause = f"The server answered {error.code} for a snapshot in {namespace}. Check its quotas and policies."
        self._warn(cause, current, backoff.pause(self._failures + 1, _LONGEST_PAUSE))

    def take_lost(self) -> list[int]:
        lost, self._lost = self._lost, []
        return lost

    async def trim(self) -> None:
        """Call it once status no longer names the others."""
        with suppress(ApiError):
            await self._store.keep_only(self._uid, [each.snapshot for each in self._history.entries if each.snapshot])

    async def _write(self, current: Revision | None) -> None:
        if current is None:
            message = "The revision in force has no snapshot, so drift is not repaired until the source gives it again."
            self.warning = Finding(reason="NoSnapshot", message=message)
            return
        if (size := sum(len(each.json) for each in current.rendering.manifests)) > snapshot.LARGEST_UNPACKED:
            limit = snapshot.LARGEST_UNPACKED >> 20
            cause = f"The objects take {size >> 20} MiB, and the limit for a snapshot is {limit}. Split the Estate."
            self._warn(cause, current, math.inf)
            return
        work = partial(snapshot.pack, self._uid, Snapshot(current.rendering, current.spec), self._runs)
        packed, self._runs = await computed(work, heavy=size > _WORTH_A_THREAD)
        if len(packed) > snapshot.LARGEST:
            cause = (
                f"The snapshot takes {len(packed) / snapshot.LARGEST:.1f} MiB, and the limit is 1. Split the Estate."
            )
            self._warn(cause, current, math.inf)
        else:
            self._history.amend(snapshot=await self._store.write(self._ref, self._uid, packed))

    def _warn(self, cause: str, current: Revision | None, pause: float) -> None:
        self.warning = Finding(reason="NoSnapshot", message=one_line(f"{cause} {_WITHOUT}"))
        self.retry_at, self._failed_for = time.monotonic() + pause, current.digests if current else ("", "")

    def _lose(self, digest: str) -> None:
        self._lost += (each.number for each in self._history.entries if each.snapshot == digest)
        self._history.lose(digest)
