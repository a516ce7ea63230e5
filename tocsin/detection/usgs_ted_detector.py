"""The USGS Tweet Earthquake Dispatch (Earle et al. 2011), the baseline in tocsin's benchmarks.

Every 5 s it divides the last minute's posts by m × the previous hour's posts per minute + b.
"""

from math import ceil

from tocsin.detection import topic_series
from tocsin.detection.input_rows import PostFeatures
from tocsin.detection.topic_series import Burst, BurstDecision, TopicSeries, WeightedObservation
from tocsin.timestamps import SECONDS_PER_MINUTE

_TICK_SECONDS, _SHORT_WINDOW_TICKS, _LONG_WINDOW_TICKS = 5, 12, 720
_COEFFICIENTS = {"high": (2, 5), "normal": (4, 10), "low": (19, 9)}  # m and b, by sensitivity
_RESET_RATIO = 0.25


class TedDetector(topic_series.BurstDetector):
    """The STA/LTA ratio. It rises only with a post, so only the tick after each post is tested."""

    def count_post(self, series: TopicSeries, post: PostFeatures) -> WeightedObservation:
        tick = ceil(post.timestamp / _TICK_SECONDS)
        rate = self._measure_window(series, tick).expected / SECONDS_PER_MINUTE
        series.interval_counts.add(tick, 1)
        return series.add_observation(WeightedObservation(post, 1, rate))

    def has_burst_ended(self, series: TopicSeries, now: float, alert: float, peak: float) -> bool:
        """Return whether the ratio fell to `_RESET_RATIO` at a tick between `alert` and `now`."""
        tick = ceil(now / _TICK_SECONDS) - 1
        is_after_alert = tick * _TICK_SECONDS > alert
        return is_after_alert and self._measure_window(series, tick).strength <= _RESET_RATIO

    def detect_burst(self, series: TopicSeries, now: float, min_start: float) -> BurstDecision:
        burst = self._measure_window(series, ceil(now / _TICK_SECONDS))
        if burst.strength <= 1 or now < min_start:
            return burst.strength > 1, None
        return True, burst._replace(start=max(burst.start, min_start))

    def _measure_window(self, series: TopicSeries, tick: int) -> Burst:
        """Return the minute that ends at `tick`, with the ratio as its strength."""
        m, b = _COEFFICIENTS[self.context.sensitivity]
        start = tick - _SHORT_WINDOW_TICKS
        count = series.interval_counts.sum_range(start + 1, tick + 1)
        # Until there is an hour of history, the mean is over the available minutes.
        history_seconds = self.context.source_state.get_history_seconds(start * _TICK_SECONDS)
        long_minutes = min(history_seconds, _LONG_WINDOW_TICKS * _TICK_SECONDS) / SECONDS_PER_MINUTE
        long_count = series.interval_counts.sum_range(start + 1 - _LONG_WINDOW_TICKS, start + 1)
        mean = long_count / max(long_minutes, 1)
        ratio = count / (m * mean + b)
        return Burst(start * _TICK_SECONDS, tick * _TICK_SECONDS, count, mean, ratio)
