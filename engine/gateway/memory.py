"""A cache that is bounded by size, and costs a hit no bookkeeping."""

from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Memory(Generic[T]):
    """Holds two generations, of half the limit each. What neither has asked for is forgotten."""

    def __init__(self, limit_bytes: int) -> None:
        self._generation_bytes = limit_bytes // 2
        self._recent: dict[Hashable, tuple[T, int]] = {}
        self._older: dict[Hashable, tuple[T, int]] = {}
        self._recent_bytes = 0

    def get(self, key: Hashable) -> T | None:
        if kept := self._recent.get(key):
            return kept[0]
        return self.put(key, *kept) if (kept := self._older.get(key)) else None

    def put(self, key: Hashable, value: T, size_bytes: int) -> T:
        if self._recent_bytes + size_bytes > self._generation_bytes:
            self._older, self._recent, self._recent_bytes = self._recent, {}, 0
        self._recent[key] = value, size_bytes
        self._recent_bytes += size_bytes
        return value
