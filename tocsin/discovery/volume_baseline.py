"""Estimates baselines: that of the total volume, and the share of it that would match a story.

Posts that were collected by keyword are nearly all about an event once it happens. No term's share
need then rise much, so only a spike of the volume reveals it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tocsin.discovery.bag_of_words import Float64Array, Int64Array
from tocsin.discovery.term_bursts import MIN_BURST_LIFT, PostTimeline, compute_log_ratio
from tocsin.timestamps import SECONDS_PER_DAY, SECONDS_PER_HOUR

SPIKE_FACTOR = 4.0  # a volume above this multiple of the baseline is an event, not a daily cycle
SEASONAL_PERIOD_SECONDS = (SECONDS_PER_DAY, 7 * SECONDS_PER_DAY)
_MIN_HISTORY, _MAX_HISTORY = 6, 24  # the nonempty intervals that determine the baseline
_MIN_VOLUME = 10
_DOUBLING_SECONDS = 2 * SECONDS_PER_HOUR  # the baseline may double this fast, as in the morning
_RATE_FACTOR = 4.0  # a story lasts while its rate is closer to this multiple of the baseline
_MIN_ONSET_SHARE = 0.2  # and it starts no earlier than it reaches this share of its early rate


def find_volume_spikes(timeline: PostTimeline) -> Iterator[tuple[Int64Array, float]]:
    """Yield the rows of each spike in `timeline`, and the baseline volume of its time range."""
    volume, offsets, seconds = timeline.volume, timeline.interval_offsets, timeline.timestamps
    nonempty, stop = np.flatnonzero(volume), 0
    for index, start in enumerate(nonempty.tolist()):
        if index < _MIN_HISTORY or start < stop:
            continue
        baseline = np.quantile(volume[nonempty[max(index - _MAX_HISTORY, 0) : index]], 0.75)
        if volume[start] < max(SPIKE_FACTOR * baseline, _MIN_VOLUME):
            continue
        ages = seconds[offsets[start:-1]] - seconds[offsets[start]]
        floor = SPIKE_FACTOR / 2 * baseline * 2 ** np.minimum(ages / _DOUBLING_SECONDS, 60)
        high = np.append(volume[start:] >= floor, [False, False])
        stop = start + int(np.argmin(high[:-1] | high[1:]))  # one low interval does not end it
        # The onset is in this interval or the previous one, where the rate first exceeds the floor.
        onset = slice(offsets[nonempty[index - 1]], offsets[start + 1])
        elapsed = (seconds[onset] - seconds[onset.start]) / timeline.interval_seconds
        excess = timeline.post_weights[onset].cumsum() - floor[0] * elapsed
        rows = np.arange(onset.start + np.argmin(excess), offsets[stop])
        if not _is_periodic(timeline, rows):
            yield rows, float(baseline * (stop - start))


def _is_periodic(timeline: PostTimeline, rows: Int64Array) -> bool:
    """Return whether the same hours a day or a week away have half as many posts as `rows`."""
    bounds = timeline.timestamps[rows[[0, -1]]]
    shifts = np.outer([-1, 1], SEASONAL_PERIOD_SECONDS).ravel()
    shifts = shifts[abs(shifts) > 2 * (bounds[1] - bounds[0])]
    counts = np.diff(timeline.timestamps.searchsorted(bounds + shifts[:, None]))
    return bool(2 * counts.max(initial=0) >= len(rows))


class BaselineRate(NamedTuple):
    """The expectation for a time range without the story. A volume is a sum of post weights."""

    match_share: float  # the share of the volume that matches the story
    volume: float  # of the time range
    reference_volume: float  # from which the share is estimated
    cumulative_volume: Float64Array  # before each interval, with spikes clipped

    def compute_log_likelihood_ratio(self, count: float) -> float:
        """Return the log-likelihood ratio that `count` matches are above the baseline."""
        if count < MIN_BURST_LIFT * self.match_share * self.volume:
            return 0.0
        share = self.volume / (self.volume + self.reference_volume)
        return compute_log_ratio(count, count + self.match_share * self.reference_volume, share)


def estimate_baseline_rate(
    timeline: PostTimeline, matches: Int64Array, start: int, stop: int
) -> BaselineRate:
    """Return the baseline of the rows `matches` in the intervals `start` to `stop` of `timeline`.

    The share is that of other times, or of the same hours of other days or weeks if that is higher.
    """
    offsets, timestamps = timeline.interval_offsets, timeline.timestamps
    others = np.delete(timeline.volume, slice(start, stop))
    max_volume = SPIKE_FACTOR * np.median(others[others > 0]) if others.any() else np.inf
    volume = np.minimum(timeline.volume, max_volume)
    cumulative = np.append(0, volume.cumsum())
    matched = np.append(0, timeline.post_weights[matches].cumsum())

    def sum_volumes_before(rows: Int64Array) -> Float64Array:
        """Return the matching volume and the total volume before each of `rows`."""
        return np.array([matched[matches.searchsorted(rows)], np.interp(rows, offsets, cumulative)])

    width, length = stop - start, len(volume)
    edges = np.unique(np.clip(np.arange(start % width - width, length + width, width), 0, length))
    counts, volumes = np.diff(sum_volumes_before(offsets[edges]))[:, edges[:-1] != start]
    # The story's aftermath and other events use the same terms, so the top quarter is trimmed.
    lowest = np.argsort((counts + 1) / (volumes + 2))[: max(3 * len(counts) // 4, 1)]
    reference_volume, story_volume = volumes[lowest].sum() + 2, volume[start:stop].sum()
    shares = [(counts[lowest].sum() + 1) / reference_volume]

    start_time, end_time = timestamps[[offsets[start], offsets[stop] - 1]]
    for period in SEASONAL_PERIOD_SECONDS:
        shifts = period * np.array([-4, -3, -2, -1, 1, 2, 3, 4])
        shifts = shifts[abs(shifts) > end_time - start_time]
        starts = timestamps.searchsorted(start_time + shifts)
        stops = timestamps.searchsorted(end_time + shifts, "right")
        counts, volumes = sum_volumes_before(stops) - sum_volumes_before(starts)
        if (covered := volumes > story_volume / 4).any():
            shares.append(np.median(counts[covered] / volumes[covered]))
    share = float(max(shares))
    return BaselineRate(share, float(story_volume), float(reference_volume), cumulative)


def trim_to_burst(timeline: PostTimeline, rows: Int64Array, baseline: BaselineRate) -> Int64Array:
    """Return `rows` of `timeline` without the `baseline` matches before and after the burst."""
    observed, seconds = timeline.post_weights[rows].cumsum(), timeline.timestamps[rows]
    volumes = np.interp(rows, timeline.interval_offsets, baseline.cumulative_volume)
    ratios = observed * np.log(_RATE_FACTOR) - (_RATE_FACTOR - 1) * (baseline.match_share * volumes)
    early, middle = len(rows) // 10, len(rows) // 2
    early_rate = (observed[middle] - observed[early]) / max(seconds[middle] - seconds[early], 1)
    excess = observed - _MIN_ONSET_SHARE * early_rate * (seconds - seconds[0])
    start = max(np.argmin(ratios[: early + 1]), np.argmin(excess[: early + 1]))
    return rows[start : middle + np.argmax(ratios[middle:]) + 1]
