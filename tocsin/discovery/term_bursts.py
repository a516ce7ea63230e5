"""Builds each term's count series, and finds the ranges of intervals in which it bursts."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from tocsin.discovery.bag_of_words import BoolArray, Float64Array, Int32Array, Int64Array
from tocsin.discovery.corpus import Corpus
from tocsin.timestamps import SECONDS_PER_HOUR

MIN_BURST_LIFT = 2.0  # a burst has at least this multiple of the baseline count
_MIN_INTERVALS, _MAX_INTERVALS = 240, 960
_MIN_LOG_RATIO, _MIN_BURST_VOLUME, _MAX_BURSTS_PER_TERM = 8.0, 3.0, 32


class PostTimeline(NamedTuple):
    """Sorted posts, divided into intervals. A volume is a sum of post weights."""

    timestamps: Float64Array  # of each post, in seconds
    interval_indices: Int64Array  # of each post
    interval_seconds: float
    interval_offsets: Int64Array  # the first row of each interval, and then the row count
    post_weights: Float64Array
    volume: Float64Array  # of each interval

    def sum_weights_by_interval(self, rows: Int64Array | Int32Array) -> Float64Array:
        """Return the volume of `rows` in each interval."""
        return sum_by_group(self.interval_indices[rows], self.post_weights[rows], len(self.volume))


class TermBursts(NamedTuple):
    """Parallel arrays with one item for each burst of a term."""

    term_ids: Int64Array
    starts: Int64Array  # the first interval
    stops: Int64Array  # the interval after the last
    lifts: Float64Array  # the term's share of the volume, over its share outside its bursts
    series: NDArray[np.float32]  # the term's share in each interval, without its other bursts


def assign_intervals(seconds: Float64Array) -> tuple[Int64Array, float]:
    """Return the interval of each of `seconds`, and the width: 1/240, or 1 h for 10 to 40 days."""
    # Gaps are capped, or outliers that are years away would squeeze the rest into one interval.
    # Many outliers inflate the first cap, so it is re-estimated from the capped timestamps.
    gaps = np.diff(seconds, prepend=seconds[0])
    elapsed, previous_cap = seconds, np.inf
    while (cap := _estimate_max_gap(elapsed)) < previous_cap / 2:
        elapsed, previous_cap = np.minimum(gaps, cap).cumsum(), cap
    count = np.clip(elapsed[-1] // SECONDS_PER_HOUR, _MIN_INTERVALS, _MAX_INTERVALS)
    width = float(max(elapsed[-1] / count, 1))
    return np.minimum(elapsed // width, count - 1).astype(np.int64), width


def _estimate_max_gap(seconds: Float64Array) -> float:
    start, end = np.quantile(seconds, [0.02, 0.98], method="nearest")
    return float(max((end - start) / 24, 1))


def find_bursts(corpus: Corpus, timeline: PostTimeline) -> TermBursts:
    """Return the bursts of all terms of `corpus` in the intervals of `timeline`."""
    bursts = []
    for term in np.flatnonzero(corpus.document_frequencies >= _MIN_BURST_VOLUME).tolist():
        counts = timeline.sum_weights_by_interval(corpus.get_rows_with_term(term))
        if counts.sum() < _MIN_BURST_VOLUME:
            continue
        baseline_mask, windows = np.ones(len(counts), bool), list[slice]()
        while len(windows) < _MAX_BURSTS_PER_TERM:
            start, stop = _find_top_burst(counts, timeline.volume, baseline_mask)
            if not stop:
                break
            windows.append(slice(start, stop))
            baseline_mask[start:stop] = False
        if not windows:
            continue
        baseline = (counts[baseline_mask].sum() + 1) / (timeline.volume[baseline_mask].sum() + 1)
        shares = normalize_by_volume(counts, timeline.volume)
        for window in windows:
            series = np.where(baseline_mask, shares, baseline).astype(np.float32)
            series[window] = shares[window]
            lift = counts[window].sum() / timeline.volume[window].sum() / baseline
            bursts.append((term, window.start, window.stop, lift, series))
    return TermBursts(*(np.array([burst[field] for burst in bursts]) for field in range(5)))


def sum_by_group(groups: Int64Array, weights: NDArray[Any], min_length: int = 0) -> Float64Array:
    """Return the sum of `weights` for each index in `groups`, padded to `min_length`."""
    return np.bincount(groups, weights, min_length).astype(np.float64, copy=False)


def normalize_by_volume(counts: Float64Array, volume: Float64Array) -> Float64Array:
    """Return `counts` as shares of `volume`, which removes the daily cycle."""
    # The volume has a floor, since a share of three posts is mostly noise.
    return np.asarray(counts / np.maximum(volume, np.median(volume[volume > 0])))


def compute_burstiness(series: Float64Array) -> float:
    """Return Goh and Barabási's (σ − μ) / (σ + μ) of `series`: −1 if constant, near 1 if spiky."""
    return float((series.std() - series.mean()) / (series.std() + series.mean()))


@njit(cache=True)
def compute_log_ratio(count: float, total: float, share: float) -> float:
    """Return the binomial log-likelihood ratio that `count` of `total` exceeds the rate `share`."""
    if count <= share * total:
        return 0.0
    remainder = total - count
    outside = remainder * np.log(remainder / (total * (1 - share))) if remainder > 0 else 0.0
    return float(count * np.log(count / (total * share)) + outside)


@njit(cache=True)
def _find_top_burst(counts: Float64Array, volume: Float64Array, mask: BoolArray) -> tuple[int, int]:
    """Return the most significant range of intervals in `mask`, or (0, 0) if none is significant.

    Both the term's count and its share must rise. The share alone also rises when other terms
    decline, and the count alone when the total volume rises.
    """
    sums = np.zeros((len(counts) + 1, 3))
    for index in range(len(counts)):
        sums[index + 1, 0] = sums[index, 0] + mask[index] * counts[index]
        sums[index + 1, 1] = sums[index, 1] + mask[index] * volume[index]
        sums[index + 1, 2] = sums[index, 2] + mask[index]
    total, total_volume, length = sums[-1, 0], sums[-1, 1], sums[-1, 2]
    best_ratio, best_range = _MIN_LOG_RATIO, (0, 0)
    width = 1
    while width <= 0.8 * length:
        for start in range(len(counts) - width + 1):
            count = sums[start + width, 0] - sums[start, 0]
            if count < _MIN_BURST_VOLUME or sums[start + width, 2] - sums[start, 2] < width:
                continue
            inside = sums[start + width, 1] - sums[start, 1]
            if count * (total_volume - inside) <= MIN_BURST_LIFT * (total - count) * inside:
                continue
            share_ratio = compute_log_ratio(count, total, inside / total_volume)
            ratio = min(share_ratio, compute_log_ratio(count, total, width / length))
            if ratio > best_ratio:
                best_ratio, best_range = ratio, (start, start + width)
        width += 1 + width // 4
    return best_range
