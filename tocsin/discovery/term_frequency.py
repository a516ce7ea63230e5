"""A stream's term counts, in total and by hour of the day, in fixed memory."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from tocsin.discovery.bag_of_words import Float64Array, Int64Array
from tocsin.text.normalization import HASH_MULTIPLIER
from tocsin.text.tokenizer import WordHashes
from tocsin.timestamps import HOURS_PER_DAY, MICROS_PER_HOUR

_SLOT_BITS = 22
_HALVING_POST_COUNT = 1 << 23  # decays old counts, and keeps all within float32's precision
_PSEUDOCOUNT = 0.5


class TermFrequencies(NamedTuple):
    """Counts by the hash of a term. A collision only makes two terms look more frequent."""

    total_counts: NDArray[np.float32]
    hourly_counts: NDArray[np.float32]
    post_totals: Float64Array  # in the clusterer's clock ticks, and in posts
    day_counts: NDArray[np.float32]  # for each hour of the day: the days on which it had posts
    last_day_by_hour: Int64Array  # and the last of those days

    @classmethod
    def create_empty(cls) -> TermFrequencies:
        """Return the counts of an empty stream."""
        total, hourly = (np.zeros(1 << _SLOT_BITS, np.float32) for _ in range(2))
        day_counts = np.zeros(HOURS_PER_DAY, np.float32)
        return cls(total, hourly, np.zeros(2), day_counts, np.full(HOURS_PER_DAY, -1))


@njit(cache=True, forceinline=True)
def get_term_frequency(table: TermFrequencies, key: np.uint64) -> float:
    """Return the smoothed share of the posts in `table` that contain the term `key`."""
    count = min(table.total_counts[_get_slot(key, HOURS_PER_DAY)], table.post_totals[0])
    return float((count + _PSEUDOCOUNT) / (table.post_totals[0] + 1))


@njit(cache=True, forceinline=True)
def count_post_terms(table: TermFrequencies, keys: WordHashes, micros: int, tick: float) -> None:
    """Add to `table` a post with the terms `keys`, dated `micros`, that took `tick` clock ticks."""
    day, hour = divmod(micros // MICROS_PER_HOUR, HOURS_PER_DAY)
    table.day_counts[hour] += table.last_day_by_hour[hour] != day
    table.last_day_by_hour[hour] = day
    for key in keys:
        table.total_counts[_get_slot(key, HOURS_PER_DAY)] += 1
        table.hourly_counts[_get_slot(key, hour)] += 1
    table.post_totals[0] += tick
    table.post_totals[1] += 1
    if table.post_totals[1] >= _HALVING_POST_COUNT:
        table.total_counts[:] /= 2
        table.hourly_counts[:] /= 2
        table.post_totals[:] /= 2
        table.day_counts[:] /= 2


@njit(cache=True)
def get_term_counts(
    table: TermFrequencies, keys: WordHashes, hours: Int64Array
) -> tuple[Float64Array, Float64Array]:
    """Return the count in `table` of each of `keys`: in total, and in `hours` of the day."""
    total, hourly = np.zeros(len(keys)), np.zeros(len(keys))
    for index, key in enumerate(keys):
        total[index] = table.total_counts[_get_slot(key, HOURS_PER_DAY)]
        for hour in hours:
            hourly[index] += table.hourly_counts[_get_slot(key, hour)]
    return total, np.minimum(hourly, total)


@njit(cache=True, forceinline=True)
def _get_slot(key: np.uint64, hour: int) -> np.uint64:
    return (key + np.uint64(hour)) * HASH_MULTIPLIER >> np.uint64(64 - _SLOT_BITS)
