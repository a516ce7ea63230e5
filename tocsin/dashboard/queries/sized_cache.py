"""An LRU cache that is bounded in bytes, with a mode in which a miss raises an exception."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from threading import Condition
from typing import Any, cast

from cachetools import LRUCache, cached

_ENTRY_OVERHEAD_BYTES = 4096
# In a thread that sets it, a `SizedCache` raises CacheMissError instead of computing a value.
RAISE_ON_MISS = ContextVar("raise_on_miss", default=False)


class CacheMissError(Exception):
    """A value was not cached, and `RAISE_ON_MISS` is set."""


class SizedCache:
    """Holds values whose `nbytes` total at most `max_bytes`. Concurrent misses compute once."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes, self._condition = max_bytes, Condition()
        self._cache: LRUCache[Hashable, Any] = LRUCache(max_bytes, get_entry_bytes)
        memoize = cached(self._cache, key=lambda key, _: key, condition=self._condition)
        self._get_or_compute = memoize(lambda _, compute: compute())

    def get_or_compute[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return the value of `key`, calling `compute` on a miss. See `RAISE_ON_MISS`."""
        if RAISE_ON_MISS.get() and key not in self._cache:
            raise CacheMissError
        return cast("Value", self._get_or_compute(key, compute))

    def evict(self, key: Hashable) -> None:
        """Remove `key`, if it is cached."""
        with self._condition:
            self._cache.pop(key, None)


def get_entry_bytes(value: Any) -> int:
    """Return the size of `value` as a cache entry."""
    return int(value.nbytes) + _ENTRY_OVERHEAD_BYTES
