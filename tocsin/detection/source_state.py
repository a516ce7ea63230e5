"""Tracks the watermark, the outages and the volume of the source of posts."""

import time
from datetime import datetime
from statistics import median_low
from typing import NamedTuple

from msgspec import Struct, field

from tocsin.detection.input_rows import SAMPLE_WEIGHT, PostFeatures
from tocsin.detection.sparse_counts import SparseCounts
from tocsin.timestamps import MINUTES_PER_HOUR, SECONDS_PER_DAY, SECONDS_PER_MINUTE

MIN_OUTAGE_SECONDS = 60
_WATERMARK_POSTS, _MAX_OUTAGES, _MIN_WHOLE_MINUTE_STREAK = 5, 64, 3


class Heartbeat(NamedTuple):
    """A `timestamp` at which the collector of `source` was running."""

    timestamp: datetime
    source: str | None = None


class SourceState(Struct):
    """The time that the source has covered. All timestamps are seconds since the Unix epoch."""

    history_start: float | None = field(default=None, name="since")
    last_heartbeat: float | None = field(default=None, name="heartbeat")
    model_swapped_at: float | None = field(default=None, name="swapped_at")
    recent_post_times: list[float] = field(default=[], name="arrivals")
    outages: list[tuple[float, float]] = []
    volume: SparseCounts = field(default_factory=SparseCounts)
    heartbeat_by_source: dict[str, float] = field(default={}, name="sources")  # of the last day
    whole_minute_streak: int = field(default=0, name="on_the_minute")  # counted posts at second 0

    @property
    def watermark(self) -> float | None:
        """The last heartbeat, or the median timestamp of the last five posts if that is later."""
        if len(self.recent_post_times) < _WATERMARK_POSTS:
            return self.last_heartbeat
        median = median_low(self.recent_post_times)
        return median if self.last_heartbeat is None else max(median, self.last_heartbeat)

    @property
    def resolution_seconds(self) -> int:
        """The resolution of the posts' timestamps: a minute if their seconds were truncated."""
        return SECONDS_PER_MINUTE if self.whole_minute_streak >= _MIN_WHOLE_MINUTE_STREAK else 1

    def record_post(self, post: PostFeatures) -> None:
        """Update the watermark, the history start and the volume with `post`."""
        self.recent_post_times = [*self.recent_post_times[1 - _WATERMARK_POSTS :], post.timestamp]
        if post.topic is not None:
            has_seconds = post.timestamp % SECONDS_PER_MINUTE
            self.whole_minute_streak = 0 if has_seconds else self.whole_minute_streak + 1
        elif post.weight:
            self.volume.add(int(post.timestamp // SECONDS_PER_MINUTE), post.weight)
        if self.history_start is None or post.timestamp < self.history_start:
            self.history_start = post.timestamp

    def record_heartbeat(self, now: float, source: str | None = None) -> None:
        """Record a heartbeat of `source` at `now`. A gap in any one source is an outage."""
        if not is_plausible_timestamp(now):
            return
        by_source = self.heartbeat_by_source
        previous = by_source.get(source or "", self.last_heartbeat)
        if previous is not None and now - previous > MIN_OUTAGE_SECONDS:
            self.outages = [*self.outages[1 - _MAX_OUTAGES :], (previous, now)]
        if self.last_heartbeat is None or now > self.last_heartbeat:
            self.last_heartbeat = now
            self.history_start = now if self.history_start is None else min(self.history_start, now)
        if source:
            by_source[source] = max(now, by_source.get(source, now))
        # After a day, the posts of a retired collector have left the forecaster's lookback.
        cutoff = self.last_heartbeat - SECONDS_PER_DAY
        self.heartbeat_by_source = {name: last for name, last in by_source.items() if last > cutoff}

    def get_history_seconds(self, now: float) -> float:
        """Return the length of the history before `now`."""
        return 0 if self.history_start is None else max(now - self.history_start, 0)

    def list_outage_ranges(self, start: int, stop: int) -> list[tuple[int, int]]:
        """Return the disjoint ranges of minutes from `start` to `stop` that overlap an outage."""
        outages, now = self.outages, stop * SECONDS_PER_MINUTE
        oldest_heartbeat = min(self.heartbeat_by_source.values(), default=self.last_heartbeat)
        if oldest_heartbeat is not None and now - oldest_heartbeat > MIN_OUTAGE_SECONDS:
            outages = [*outages, (oldest_heartbeat, now)]
        ranges = []
        for outage_start, outage_end in sorted(outages):
            range_start = max(int(outage_start // SECONDS_PER_MINUTE), start)
            range_stop = min(int(outage_end // SECONDS_PER_MINUTE) + 1, stop)
            if range_start < range_stop:
                ranges.append((range_start, range_stop))
                start = range_stop
        return ranges

    def estimate_surge_rate(self, now: float) -> float:
        """Return the posts per second at `now` if they far exceed the last hour's, else 0.

        That happens at a cold start, or when a second source or a later file begins: the history
        does not yet show how many of those posts the filter misclassifies as first-hand.
        """
        minute, sum_volume = int(now // SECONDS_PER_MINUTE), self.volume.sum_range
        start, elapsed = minute, now % SECONDS_PER_MINUTE
        if (history_seconds := self.get_history_seconds(now)) < SECONDS_PER_MINUTE:
            start, elapsed = minute - 1, history_seconds
        # SAMPLE_WEIGHT is subtracted because a single sampled post is no evidence.
        rate = (sum_volume(start, minute + 1) - SAMPLE_WEIGHT) / (elapsed + self.resolution_seconds)
        rate = max(rate, (sum_volume(minute - 1, minute) - SAMPLE_WEIGHT) / SECONDS_PER_MINUTE)
        hour_volume = sum_volume(minute - MINUTES_PER_HOUR, minute)
        baseline = hour_volume / (MINUTES_PER_HOUR * SECONDS_PER_MINUTE)
        return rate if rate > 3 * baseline + SAMPLE_WEIGHT / SECONDS_PER_MINUTE else 0


def is_plausible_timestamp(timestamp: float) -> bool:
    """Return whether `timestamp` is less than a day ahead of the wall clock."""
    return timestamp < time.time() + SECONDS_PER_DAY
