"""One topic's counted posts, and the context and interface that all burst detectors share."""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

from msgspec import Struct, field

from tocsin.config.settings import DetectorName, Sensitivity
from tocsin.detection import rate_forecaster
from tocsin.detection.input_rows import PostFeatures
from tocsin.detection.rate_forecaster import LOOKBACKS, SUDDEN_BURST_SECONDS, RateForecaster
from tocsin.detection.source_state import SourceState, is_plausible_timestamp
from tocsin.detection.sparse_counts import SparseCounts, choose_eviction_index
from tocsin.detection.thresholds import DetectorThresholds, SensitivityPreset, TopicWindows
from tocsin.timestamps import SECONDS_PER_HOUR, SECONDS_PER_MINUTE

_MAX_OBSERVATIONS, _MAX_FORECAST_AGE_MINUTES, _MIN_BURST_SECONDS = 512, 30, 300
_RATE_WINDOW_SHARE = 2 / 3  # of a topic's `rise_seconds`
_SHORT_TERM_PRIOR, _LONG_TERM_PRIOR, _SWAP_PRIOR = 0.5, 3, 2  # pseudocounts of posts

# Whether a timestamp is a candidate, and the burst that ends there, if any.
type BurstDecision = tuple[bool, Burst | None]


class WeightedObservation(Struct, array_like=True, gc=False):
    """A counted post, with the posts per second that were forecast at its timestamp."""

    post: PostFeatures
    weight: float
    short_term_rate: float = 0  # for the next minutes
    long_term_rate: float = 0  # for the next hours


class RateForecast(Struct, array_like=True, gc=False):
    """The posts per minute expected from `minute` on, in the next minutes and the next hours."""

    minute: int
    short_term_rate: float
    long_term_rate: float

    def is_still_valid(self, counts: SparseCounts, minute: int) -> bool:
        """Return whether `counts` up to `minute` match the forecast, so that it can be reused."""
        if not 0 <= minute - self.minute <= _MAX_FORECAST_AGE_MINUTES:
            return False
        expected = self.short_term_rate * (minute - self.minute)
        return abs(counts.sum_range(self.minute, minute) - expected) <= 1 + sqrt(expected)


class TopicSeries(Struct):
    """A topic's latest observations in order, and its counts by minute and by detector interval."""

    topic: str
    timestamps: list[float] = field(default=[], name="times")
    observations: list[WeightedObservation] = field(default=[], name="witnesses")
    minute_counts: SparseCounts = field(default_factory=SparseCounts, name="minutes")
    interval_counts: SparseCounts = field(default_factory=SparseCounts, name="ticks")
    # By hash: each author's last timestamp and weight, and each shingle's last use in a long post.
    recent_authors: dict[int, tuple[float, float]] = field(default={}, name="authors")
    recent_shingles: dict[int, float] = field(default={}, name="phrases")
    forecast: RateForecast | None = None
    skipped_test_count: int = field(default=0, name="untested")

    def add_observation(self, observation: WeightedObservation) -> WeightedObservation:
        """Insert, count and return `observation`, however late it is."""
        timestamp = observation.post.timestamp
        self.minute_counts.add(int(timestamp // SECONDS_PER_MINUTE), observation.weight)
        index = bisect_right(self.timestamps, timestamp)
        self.timestamps.insert(index, timestamp)
        self.observations.insert(index, observation)
        if len(self.timestamps) > _MAX_OBSERVATIONS:
            is_plausible = is_plausible_timestamp(timestamp)
            evicted = choose_eviction_index(index, _MAX_OBSERVATIONS) if is_plausible else -1
            del self.timestamps[evicted], self.observations[evicted]
        return observation

    def get_observations(self, start: float, end: float) -> list[WeightedObservation]:
        """Return the observations from `start` to `end`, both inclusive."""
        start_index = bisect_left(self.timestamps, start)
        return self.observations[start_index : bisect_right(self.timestamps, end)]

    def compute_rate(self, now: float, window_seconds: float) -> float:
        """Return the count per second in the minute of `now` and the `window_seconds` before it."""
        minute, seconds = divmod(now, SECONDS_PER_MINUTE)
        start = minute - window_seconds / SECONDS_PER_MINUTE
        return self.minute_counts.sum_range(start, minute + 1) / (window_seconds + seconds)


class Burst(NamedTuple):
    """A time range in which the `observed` count is significantly above the `expected` one."""

    start: float
    decided_at: float
    observed: float
    expected: float
    strength: float


@dataclass(frozen=True)
class DetectorContext:
    """The model, the settings and the source state that all series share."""

    forecaster: RateForecaster
    thresholds: DetectorThresholds
    model_version: str
    detector: DetectorName
    sensitivity: Sensitivity
    source_state: SourceState

    @property
    def preset(self) -> SensitivityPreset:
        """The thresholds of the configured sensitivity."""
        return self.thresholds.presets[self.sensitivity]

    def get_topic_windows(self, topic: str) -> TopicWindows:
        """Return the time scales of `topic`."""
        return self.thresholds.paces.get(topic, self.thresholds.pace)

    def compute_recent_rate(self, series: TopicSeries, now: float) -> float:
        """Return the rate of `series` at `now`, over a window that scales with its rise time."""
        rise_seconds = self.get_topic_windows(series.topic).rise_seconds
        return series.compute_rate(now, rise_seconds * _RATE_WINDOW_SHARE)

    def record_observation(
        self, series: TopicSeries, post: PostFeatures, weight: float
    ) -> WeightedObservation:
        """Add `post` to `series` with `weight`, and the rates forecast from the earlier posts."""
        minute, forecast = int(post.timestamp // SECONDS_PER_MINUTE), series.forecast
        if forecast is None or not forecast.is_still_valid(series.minute_counts, minute):
            forecast = series.forecast = self._compute_forecast(series, minute)
        # A few minutes without posts do not prove a low rate, especially in the long term.
        age_seconds = self.source_state.get_history_seconds(post.timestamp) + SECONDS_PER_MINUTE
        short = max(forecast.short_term_rate / SECONDS_PER_MINUTE, _SHORT_TERM_PRIOR / age_seconds)
        long = max(forecast.long_term_rate / SECONDS_PER_MINUTE, _LONG_TERM_PRIOR / age_seconds)
        swapped_at = self.source_state.model_swapped_at
        if swapped_at is not None and 0 <= post.timestamp - swapped_at < SECONDS_PER_HOUR:
            # A new filter may pass more posts than the old one, so its observed rate is a floor.
            count = series.minute_counts.sum_range(swapped_at // SECONDS_PER_MINUTE, minute + 1)
            observed_rate = (count + _SWAP_PRIOR) / (post.timestamp - swapped_at + 0.1)
            short, long = max(short, observed_rate), max(long, observed_rate)
        return series.add_observation(WeightedObservation(post, weight, short, long))

    def _compute_forecast(self, series: TopicSeries, minute: int) -> RateForecast:
        history_seconds = self.source_state.get_history_seconds(minute * SECONDS_PER_MINUTE)
        history_start = minute - history_seconds / SECONDS_PER_MINUTE
        # An outage is missing data: its zeros would lower the forecast and make the reconnect look
        # like a burst. Posts that were recovered from it can only raise the forecast.
        gaps = self.source_state.list_outage_ranges(minute - LOOKBACKS[0][0], minute)
        inputs = series.minute_counts, minute, history_start
        lookbacks = [rate_forecaster.compute_lookback_counts(*inputs, gaps)]
        if any(series.minute_counts.sum_range(*gap) for gap in gaps):
            lookbacks.append(rate_forecaster.compute_lookback_counts(*inputs))
        floors = [self.thresholds.floor, self.thresholds.slow_floor]
        floor = floors[self.get_topic_windows(series.topic).rise_seconds > SUDDEN_BURST_SECONDS]
        rates = floors
        for lookback in lookbacks:
            # The network adds nothing if every step is below the floor.
            if any(count > floor * minutes for count, minutes in lookback):
                rates = list(map(max, rates, self.forecaster.predict_cached(lookback), strict=True))
        return RateForecast(minute, *rates)


@dataclass(frozen=True)
class BurstDetector(ABC):
    """A statistical test for bursts. It stores its state in the series."""

    context: DetectorContext

    @abstractmethod
    def count_post(self, series: TopicSeries, post: PostFeatures) -> WeightedObservation | None:
        """Add `post` to `series` and return its observation, or None if it adds no evidence."""

    @abstractmethod
    def detect_burst(self, series: TopicSeries, now: float, min_start: float) -> BurstDecision:
        """Test `series` for a burst that ends at `now` and starts no earlier than `min_start`."""

    def has_burst_ended(self, series: TopicSeries, now: float, alert: float, peak: float) -> bool:
        """Return whether `now` is well past `alert`, and `series` is down to half its `peak` rate.

        After that, a burst such as an aftershock is a new event.
        """
        rise_seconds = self.context.get_topic_windows(series.topic).rise_seconds
        is_old = now - alert > max(_MIN_BURST_SECONDS, rise_seconds)
        return is_old and self.context.compute_recent_rate(series, now) <= peak / 2
