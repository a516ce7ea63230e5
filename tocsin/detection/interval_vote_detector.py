"""Algorithm 1 of Nguyen et al.: a vote among the last intervals whose count was unlikely.

The paper specifies no interval, window, share or end of a burst. Two of its flaws are fixed: a
drop is not a candidate, and the forecast predates the window, so it has not adapted to the burst.
"""

from math import ceil, exp, pi, sqrt

from tocsin.detection import topic_series
from tocsin.detection.input_rows import PostFeatures
from tocsin.detection.thresholds import DetectorThresholds
from tocsin.detection.topic_series import Burst, BurstDecision, TopicSeries, WeightedObservation

_INTERVAL_SECONDS, _WINDOW_INTERVALS = 15, 4
_WINDOW_SECONDS = _WINDOW_INTERVALS * _INTERVAL_SECONDS
_VOTE_THRESHOLD = 0.5 * _WINDOW_INTERVALS


def compute_scaled_error(count: float, forecast: float) -> float:
    """Return the absolute error of `forecast` for `count`, comparable across low and high rates."""
    return abs(count - forecast) / _compute_error_scale(forecast)


def compute_error_density(count: float, forecast: float, thresholds: DetectorThresholds) -> float:
    """Return the density of the error of `forecast` for `count`, by the `thresholds` Gaussian."""
    error = compute_scaled_error(count, forecast)
    z_score = (error - thresholds.error_mean) / thresholds.error_deviation
    return exp(-(z_score**2) / 2) / (thresholds.error_deviation * sqrt(2 * pi))


class IntervalVoteDetector(topic_series.BurstDetector):
    """The vote on informative posts. An interval includes its end, which is the alert time."""

    def count_post(self, series: TopicSeries, post: PostFeatures) -> WeightedObservation:
        series.interval_counts.add(ceil(post.timestamp / _INTERVAL_SECONDS), 1)
        return self.context.record_observation(series, post, 1)

    def detect_burst(self, series: TopicSeries, now: float, min_start: float) -> BurstDecision:
        last = ceil(now / _INTERVAL_SECONDS)
        end = last * _INTERVAL_SECONDS
        intervals = range(last - _WINDOW_INTERVALS + 1, last + 1)
        counts = [series.interval_counts.sum_range(index, index + 1) for index in intervals]
        observations = series.get_observations(end - _WINDOW_SECONDS, now)
        forecast = observations[0].short_term_rate * _INTERVAL_SECONDS if observations else 0
        # Without a history, the forecast error is meaningless.
        if self.context.source_state.get_history_seconds(now) <= 2 * _WINDOW_SECONDS:
            return False, None
        thresholds, tau = self.context.thresholds, self.context.preset.tau
        baseline = forecast + thresholds.error_mean * _compute_error_scale(forecast)
        votes = [
            count > baseline and compute_error_density(count, forecast, thresholds) < tau
            for count in counts
        ]
        if sum(votes) <= _VOTE_THRESHOLD or now < min_start:
            return votes[-1], None
        start, strength = max(end - _WINDOW_SECONDS, min_start), sum(votes) / _VOTE_THRESHOLD
        return votes[-1], Burst(start, end, sum(counts), forecast * _WINDOW_INTERVALS, strength)


def _compute_error_scale(forecast: float) -> float:
    return 1 + forecast / 2
