"""One-pass clustering by compression distance, C(xy) / (C(x) + C(y)), in fixed memory.

Kumar, Liu, Mehta and Subramaniam, "Exploring a Scalable Solution to Identifying Events in Noisy
Twitter Streams", 2015. The compressor here encodes terms. Alone, a term costs the bits of its
baseline share of the stream. After a cluster, it may instead reference that cluster's dictionary,
at the bits of the share that the cluster supplies. So a language or a constant topic saves nothing.

All dictionaries are one set-associative table keyed by term, which is also the index of
candidates: a post reads a fixed number of entries per term, however many clusters there are.

The clock ticks once per post, so that the daily cycle changes no rate. In a spike it is
rate-limited, or the terms of an event that fills the stream would seem to have a baseline rate.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from tocsin.discovery.bag_of_words import BagOfWords, Float64Array, Int32Array, Int64Array
from tocsin.discovery.term_extraction import MAX_TERMS_PER_TEXT
from tocsin.discovery.term_frequency import TermFrequencies, count_post_terms, get_term_frequency
from tocsin.text.tokenizer import WordHashes
from tocsin.timestamps import MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE

MAX_IDLE_MICROS = 6 * MICROS_PER_HOUR  # of a cluster, on a low-volume stream
_SLOTS, _BUCKETS, _WAYS = 1 << 14, 1 << 16, 8
# The clock's token bucket: its refill rate as a multiple of the mean rate, and its capacity.
_MAX_RATE_FACTOR, _MAX_CREDIT = 3, 60
_MAX_GAP_MICROS = 10 * MICROS_PER_MINUTE  # the rest of a longer gap is an outage
# These hyperparameters were chosen on the tuning streams.
_MAX_DISTANCE = 0.997  # a post farther than this from every cluster starts a new one
_MIN_GAIN = 4.0  # a reference to a dictionary costs log2 of this, in bits
_DISCOUNT = 0.7  # subtracted from a term's count in a cluster, since one use is mostly chance
_PRIOR_GAP_TICKS = 300.0  # between a cluster's posts, until its own rate is known
_EXPIRY_GAPS, _MIN_IDLE_TICKS = 20.0, 300.0  # 20 mean gaps: odds of e^-20 in a Poisson process

_CLOCK = np.dtype([(name, "f8") for name in ("now", "timestamp", "credit", "ticks", "elapsed")])
_CLUSTER = np.dtype(
    [("label", "i8"), ("posts", "i8"), ("last_at", "i8"), ("start", "f8"), ("expiry", "f8")]
)
_ENTRY = np.dtype([("label", "i8"), ("tag", "u4"), ("count", "f4"), ("baseline", "f4")], align=True)


class _ClusterTable(NamedTuple):
    clusters: NDArray[Any]  # a cluster is in the slot `label % _SLOTS` until it is evicted
    entries: NDArray[Any]  # of all dictionaries, in buckets by term
    last_label: Int64Array  # one element


class CompressionClusterer:
    """Assigns posts, in timestamp order, to clusters. The labels do not depend on the batching."""

    def __init__(self) -> None:
        clusters, entries = np.zeros(_SLOTS, _CLUSTER), np.zeros((_BUCKETS, _WAYS), _ENTRY)
        self._table = _ClusterTable(clusters, entries, np.zeros(1, np.int64))
        self._clock = np.zeros(1, _CLOCK)
        self._post_count = 0
        self.term_frequencies = TermFrequencies.create_empty()

    def assign_clusters(
        self, bags: BagOfWords, timestamps: Int64Array
    ) -> tuple[Int64Array, Float64Array]:
        """Return the label, which is never reused, and the position of `bags` at `timestamps`.

        A position is a row of two numbers: the clock, and the count of all earlier posts.
        """
        start_tick, positions = self._clock["now"][0], np.empty((2, len(timestamps)))
        _advance_clock(self._clock, timestamps, positions[0])
        posts = bags.row_offsets, bags.term_ids, bags.term_hashes, timestamps, positions[0]
        labels = _assign_labels(self._table, self.term_frequencies, posts, start_tick)
        positions[1] = np.arange(self._post_count, self._post_count + len(timestamps))
        self._post_count += len(timestamps)
        return labels, positions.T


@njit(cache=True, nogil=True)
def _advance_clock(clocks: NDArray[Any], timestamps: Int64Array, ticks: Float64Array) -> None:
    clock = clocks[0]
    for post, timestamp in enumerate(timestamps):
        gap = max(timestamp - clock.timestamp, 0.0) if clock.now else 0.0
        # A large step backward is accepted, or one wrong date would stop the clock.
        if not clock.timestamp - _MAX_GAP_MICROS < timestamp < clock.timestamp:
            clock.timestamp = timestamp
        tick = 1.0
        if clock.ticks > _MAX_CREDIT and clock.elapsed:
            refill = _MAX_RATE_FACTOR * gap * clock.ticks / clock.elapsed
            clock.credit = min(clock.credit, _MAX_CREDIT) + refill
            tick = min(clock.credit, 1.0)
            clock.credit -= tick
        else:
            clock.credit = _MAX_CREDIT
        clock.now += tick
        clock.ticks += tick
        clock.elapsed += min(gap, _MAX_GAP_MICROS)
        if clock.elapsed > 2 * MICROS_PER_DAY:
            clock.ticks, clock.elapsed = clock.ticks / 2, clock.elapsed / 2
        ticks[post] = clock.now


@njit(cache=True, nogil=True)
def _assign_labels(
    table: _ClusterTable,
    frequencies: TermFrequencies,
    posts: tuple[Int64Array, Int32Array, WordHashes, Int64Array, Float64Array],
    previous_tick: float,
) -> Int64Array:
    offsets, term_ids, term_hashes, timestamps, ticks = posts
    labels = np.empty(len(timestamps), np.int64)
    buffer, baselines = np.empty(MAX_TERMS_PER_TEXT, np.uint64), np.empty(MAX_TERMS_PER_TEXT)
    savings, candidates = np.zeros(_SLOTS), np.empty(MAX_TERMS_PER_TEXT * _WAYS + 1, np.int64)
    for post, now in enumerate(ticks):
        keys, bits = buffer[: offsets[post + 1] - offsets[post]], 1.0
        for index in range(len(keys)):
            keys[index] = key = term_hashes[term_ids[offsets[post] + index]]
            baselines[index] = get_term_frequency(frequencies, key)
            bits -= np.log2(baselines[index])
        nearest, min_distance, timestamp = -1, _MAX_DISTANCE, timestamps[post]
        for slot in candidates[: _find_candidates(table, keys, now, savings, candidates)]:
            # A cluster counts as one post of this length, so a duplicate's distance is about 0.5.
            distance = (2 * bits - savings[slot]) / (2 * bits)
            is_active = timestamp < table.clusters[slot].last_at + MAX_IDLE_MICROS
            if distance < min_distance and is_active:
                nearest, min_distance = slot, distance
            savings[slot] = 0
        cluster = table.clusters[nearest if nearest >= 0 else _allocate_cluster(table, now)]
        cluster.posts += 1
        cluster.last_at = timestamp
        mean_gap = (now - cluster.start + _PRIOR_GAP_TICKS) / cluster.posts
        cluster.expiry = now + max(_EXPIRY_GAPS * mean_gap, _MIN_IDLE_TICKS)
        labels[post] = cluster.label
        for index, key in enumerate(keys):
            _insert_term(table, key, cluster.label, baselines[index], now)
        count_post_terms(frequencies, keys, timestamp, now - previous_tick)
        previous_tick = now
    return labels


@njit(cache=True, forceinline=True)
def _find_candidates(
    table: _ClusterTable, keys: WordHashes, now: float, savings: Float64Array, slots: Int64Array
) -> int:
    """Sum each cluster's `savings` on `keys`, list those with any in `slots`, and count them."""
    count = 0
    for key in keys:
        bucket, tag = _get_bucket_and_tag(key)
        for way in range(_WAYS):
            entry = table.entries[bucket, way]
            gain = _compute_gain(table, entry, now) if entry.tag == tag else 0.0
            if gain > _MIN_GAIN:
                slots[count] = slot = entry.label % _SLOTS
                count += savings[slot] == 0
                savings[slot] += np.log2(gain / _MIN_GAIN)
    return count


@njit(cache=True, forceinline=True)
def _get_bucket_and_tag(key: np.uint64) -> tuple[np.int64, np.uint32]:
    return np.int64(key >> np.uint64(48)) % _BUCKETS, np.uint32(key >> np.uint64(16))


@njit(cache=True, forceinline=True)
def _compute_gain(table: _ClusterTable, entry: Any, now: float) -> float:
    """Return the rate of `entry` in its cluster over its baseline, or 0 if the cluster expired."""
    cluster = table.clusters[entry.label % _SLOTS]
    if cluster.label != entry.label or cluster.expiry <= now:
        return 0.0
    return float((entry.count - _DISCOUNT) / (now - cluster.start + 1) / entry.baseline)


@njit(cache=True, forceinline=True)
def _insert_term(table: _ClusterTable, key: np.uint64, label: int, rate: float, now: float) -> None:
    """Count `key` in the dictionary of `label`. A new entry evicts the least valuable one."""
    bucket, tag = _get_bucket_and_tag(key)
    for way in range(_WAYS):
        if table.entries[bucket, way].label == label and table.entries[bucket, way].tag == tag:
            table.entries[bucket, way].count += 1
            return
    evicted_way, min_value = 0, np.inf
    for way in range(_WAYS):
        entry = table.entries[bucket, way]
        value = _compute_gain(table, entry, now) * entry.count
        if value < min_value:
            evicted_way, min_value = way, value
    # The baseline is frozen at the current `rate`, or a burst would soon become its own baseline.
    entry = table.entries[bucket, evicted_way]
    entry.label, entry.tag, entry.count, entry.baseline = label, tag, 1, rate


@njit(cache=True)
def _allocate_cluster(table: _ClusterTable, now: float) -> int:
    """Start a cluster in one of the next slots: the first that has expired, else the smallest."""
    clusters, new_label = table.clusters, table.last_label[0] + 1
    for label in range(new_label, new_label + _WAYS):
        if clusters[label % _SLOTS].expiry <= now:
            new_label = label
            break
        if clusters[label % _SLOTS].posts < clusters[new_label % _SLOTS].posts:
            new_label = label
    table.last_label[0] = new_label
    cluster = clusters[new_label % _SLOTS]
    cluster.label, cluster.posts, cluster.start = new_label, 0, now
    return int(new_label % _SLOTS)
