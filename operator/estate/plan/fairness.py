"""Whose turn it is: the namespace that has the least under way, and within it the Estate that has the least."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from typing import Generic, TypeVar

from estate.model.identity import EstateRef

T = TypeVar("T", bound=Hashable)
K = TypeVar("K", str, EstateRef)


class FairQueue(Generic[T]):
    """Hands out `limit` places. What nobody else wants may all go to one Estate.

    Work cannot be taken back once it has begun. So a namespace that has less than its share does not wait for
    one that has more: it gets one of the `spare` places.
    """

    def __init__(self, limit: int, spare: int = 0) -> None:
        self._limit, self._spare = limit, spare
        self._waiting: dict[str, dict[EstateRef, dict[T, None]]] = {}  # each level in the order of its turn
        self._taken: Counter[str | EstateRef] = Counter()
        self._namespaces = 0  # that have a place
        self.in_use = 0

    def add(self, estate: EstateRef, item: T) -> None:
        self._waiting.setdefault(estate.namespace, {}).setdefault(estate, {})[item] = None

    @property
    def namespaces(self) -> Collection[str]:
        """Those that wait."""
        return self._waiting.keys()

    def has(self, estate: EstateRef, item: T) -> bool:
        return item in self._waiting.get(estate.namespace, {}).get(estate, ())

    def discard(self, estate: EstateRef, item: T) -> None:
        if self.has(estate, item):
            estates = self._waiting[estate.namespace]
            del estates[estate][item]
            if not estates[estate]:
                del estates[estate]
            if not estates:
                del self._waiting[estate.namespace]

    def take(self, only_one: Collection[str] = ()) -> tuple[EstateRef, T] | None:
        """The next to start, if any may. It has a place until `done`. The namespaces in `only_one` get no second."""
        if not self._waiting or self.in_use >= self._limit + self._spare:
            return None
        namespace = self._least(each for each in self._waiting if each not in only_one or each not in self._taken)
        if namespace is None:
            return None
        has = self._taken[namespace]
        if self.in_use >= self._limit and has >= max(1, self._limit // (self._namespaces + (not has))):
            return None
        estates = self._waiting[namespace] = self._waiting.pop(namespace)
        estate = self._least(estates)
        assert estate, "a namespace waits only while one of its Estates does"
        estates[estate] = estates.pop(estate)
        item = next(iter(estates[estate]))
        self.discard(estate, item)
        self._count(estate, 1)
        return estate, item

    def done(self, estate: EstateRef) -> None:
        self._count(estate, -1)

    def _least(self, keys: Iterable[K]) -> K | None:
        """Few have a place, so this ends early however many wait."""
        busy = []
        for key in keys:
            if key not in self._taken:
                return key
            busy.append(key)
        return min(busy, key=self._taken.__getitem__, default=None)

    def _count(self, estate: EstateRef, change: int) -> None:
        self.in_use += change
        self._namespaces -= estate.namespace in self._taken
        for key in (estate.namespace, estate):
            self._taken[key] += change
            if not self._taken[key]:
                del self._taken[key]
        self._namespaces += estate.namespace in self._taken
