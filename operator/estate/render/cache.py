"""A bounded cache that threads may share."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

V = TypeVar("V")


class RenderCache(Generic[V]):
    """Drops what was used longest ago once the weights pass the capacity."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._entries: OrderedDict[Hashable, tuple[V, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> V | None:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: Hashable, value: V, weight: int = 1) -> None:
        with self._lock:
            if replaced := self._entries.pop(key, None):
                self._room += replaced[1]
            self._entries[key] = (value, weight)
            self._room -= weight
            while self._room < 0:
                self._room += self._entries.popitem(last=False)[1][1]
