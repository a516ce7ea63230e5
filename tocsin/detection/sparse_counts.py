"""A sparse, bounded series of counts: intervals without posts take no memory."""

from bisect import bisect_left

import msgspec

_MAX_INTERVALS = 1700  # a day of minutes, plus a margin


class SparseCounts(msgspec.Struct, array_like=True):
    """The sorted integer `intervals`, such as minutes, that have nonzero `counts`."""

    intervals: list[int] = []
    counts: list[float] = []

    def add(self, interval: int, count: float) -> None:
        """Add `count` to `interval`, in any order of intervals."""
        index = bisect_left(self.intervals, interval)
        if index < len(self.intervals) and self.intervals[index] == interval:
            self.counts[index] += count
            return
        self.intervals.insert(index, interval)
        self.counts.insert(index, count)
        if len(self.intervals) > _MAX_INTERVALS:
            evicted = choose_eviction_index(index, _MAX_INTERVALS)
            del self.intervals[evicted], self.counts[evicted]

    def sum_range(self, start: float, stop: float) -> float:
        """Return the total count from `start` (inclusive) to `stop` (exclusive)."""
        start_index = bisect_left(self.intervals, start)
        return sum(self.counts[start_index : bisect_left(self.intervals, stop, start_index)])


def choose_eviction_index(inserted_index: int, length: int) -> int:
    """Return the end of a full list of `length` entries that is farther from `inserted_index`.

    Always evicting the oldest entry would let posts with a wrong date fill the list.
    """
    return 0 if inserted_index > length // 2 else -1
