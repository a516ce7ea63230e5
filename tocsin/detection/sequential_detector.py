"""The default detector: a likelihood ratio of first-hand authors against the forecast.

At each post it maximizes the ratio over every possible start of a burst, as Poisson-FOCuS does
(Ward et al.). Each start is tested against the forecast made at that start, so the forecaster
cannot absorb a slow rise. The baseline rate is gamma-distributed around the forecast, since a
high-volume stream is overdispersed relative to Poisson counts.
"""

from itertools import islice
from math import inf, log

from msgspec.structs import replace

from tocsin.detection import topic_series
from tocsin.detection.input_rows import PostFeatures
from tocsin.detection.rate_forecaster import SUDDEN_BURST_SECONDS
from tocsin.detection.topic_series import Burst, BurstDecision, TopicSeries, WeightedObservation
from tocsin.timestamps import SECONDS_PER_HOUR, SECONDS_PER_MINUTE

_MAX_CACHE_ENTRIES, _OBSERVATIONS_PER_SKIPPED_TEST = 2048, 64
_MIN_OBSERVATION_WEIGHT = 0.12
# The threshold rises with this power of a series' relative rate. Above the cap, the gamma suffices.
_RATE_EXPONENT, _MAX_RELATIVE_RATE = 0.5, 50
_PRIOR_WEIGHT, _PRIOR_COUNT = 0.62, 10
_VARIANCE_OBSERVATIONS, _VARIANCE_SECONDS = 60, 12 * SECONDS_PER_HOUR
_MIN_MEAN_WEIGHT = 0.75  # of the smallest set of authors that can raise an alert
_MIN_WINDOW_SECONDS = 15  # posts closer together than this are no more significant


def compute_log_likelihood_ratio(observed: float, expected: float, dispersion: float) -> float:
    """Return the evidence that `observed` exceeds a gamma of mean `expected`, shape `dispersion`.

    >>> round(compute_log_likelihood_ratio(4, 0.05, 4), 1), compute_log_likelihood_ratio(4, 5, 4)
    (12.1, 0.0)
    """
    if observed <= expected:
        return 0.0
    correction = (observed + dispersion) * log((observed + dispersion) / (expected + dispersion))
    return observed * log(observed / expected) - correction


class SequentialDetector(topic_series.BurstDetector):
    """A sequential generalized likelihood-ratio test on weighted counts of authors."""

    def count_post(self, series: TopicSeries, post: PostFeatures) -> WeightedObservation | None:
        """Count the author of `post` once per lookback window, weighted by its original shingles.

        Headlines and lyrics share shingles with earlier long posts. The shingles of short posts
        are not stored, because independent witnesses all write the same few words.
        """
        now, window = post.timestamp, self.context.get_topic_windows(series.topic).rise_seconds
        shingles = post.shingles
        copied = sum(abs(now - series.recent_shingles.get(key, inf)) <= window for key in shingles)
        post_weight = post.weight * (1 - copied / len(shingles)) if copied else post.weight
        if post.is_long:
            _update_lru_cache(series.recent_shingles, shingles, now)
        counted_at, counted_weight = series.recent_authors.get(post.author_hash, (inf, 0))
        weight = post_weight - counted_weight if abs(now - counted_at) <= window else post_weight
        if weight < _MIN_OBSERVATION_WEIGHT:
            return None
        _update_lru_cache(series.recent_authors, [post.author_hash], (now, post_weight))
        # The observation is stored in the checkpoint, which does not need its shingles.
        return self.context.record_observation(series, replace(post, shingles=[]), weight)

    def detect_burst(self, series: TopicSeries, now: float, min_start: float) -> BurstDecision:
        thresholds, source = self.context.thresholds, self.context.source_state
        windows, preset = self.context.get_topic_windows(series.topic), self.context.preset
        # The horizon of a forecast is limited by the length of its history.
        max_window = max(SUDDEN_BURST_SECONDS, source.get_history_seconds(now) / 2)
        observations = series.get_observations(now - min(windows.rise_seconds, max_window), now)
        # Among hundreds of posts, one more changes little and the test is most expensive.
        series.skipped_test_count += 1
        if series.skipped_test_count <= len(observations) // _OBSERVATIONS_PER_SKIPPED_TEST:
            return False, None
        series.skipped_test_count = 0

        false_positive_rate = thresholds.stray_share * source.estimate_surge_rate(now)
        resolution, min_authors = source.resolution_seconds, preset.authors
        observed = variance_ratio = 0.0
        is_candidate, best = False, None
        for count, first in enumerate(reversed(observations), 1):
            observed += first.weight
            start = first.post.timestamp
            if false_positive_rate and now - start <= SUDDEN_BURST_SECONDS:
                first.short_term_rate = max(first.short_term_rate, false_positive_rate)
                first.long_term_rate = max(first.long_term_rate, false_positive_rate)
            long_seconds = max(now - start - SUDDEN_BURST_SECONDS, 0)
            short_seconds = max(now - start - long_seconds + resolution, _MIN_WINDOW_SECONDS)
            expected = first.short_term_rate * short_seconds + first.long_term_rate * long_seconds
            if count < min_authors or observed < max(2 * expected, _MIN_MEAN_WEIGHT * min_authors):
                continue
            # Multiple-testing correction: a high rate means more tests a day, a long window fewer.
            relative_rate = first.short_term_rate * SECONDS_PER_MINUTE / thresholds.floor
            test_count = min(relative_rate, _MAX_RELATIVE_RATE) ** _RATE_EXPONENT
            test_count /= 1 + long_seconds / SUDDEN_BURST_SECONDS
            variance_ratio = variance_ratio or _estimate_variance_ratio(series, now)
            ratio = compute_log_likelihood_ratio(observed, expected, thresholds.dispersion)
            ratio = ratio / variance_ratio - log(test_count)
            strength = ratio / (preset.log_ratio + windows.caution)
            if strength < 1:
                continue
            is_candidate = True
            if start >= min_start and (best is None or strength > best.strength):
                authors = {item.post.author_hash for item in observations[-count:]}
                if len(authors) >= min_authors:
                    best = Burst(start, now, observed, expected, strength)
        return is_candidate, best


def _estimate_variance_ratio(series: TopicSeries, now: float) -> float:
    """Return the variance of the count before `now`, relative to the prior one for its mean.

    Random clusters of high-weight posts resemble an event, and those of low-weight posts do not.
    """
    earlier = series.get_observations(now - _VARIANCE_SECONDS, now - SUDDEN_BURST_SECONDS)
    weights = [_PRIOR_WEIGHT] * _PRIOR_COUNT
    weights += [observation.weight for observation in earlier[-_VARIANCE_OBSERVATIONS:]]
    return sum(weight * weight for weight in weights) / sum(weights) / _PRIOR_WEIGHT


def _update_lru_cache[Value](cache: dict[int, Value], keys: list[int], value: Value) -> None:
    """Store `value` under `keys`. A full `cache` evicts its least recently written quarter."""
    for key in keys:
        cache.pop(key, None)
        cache[key] = value
    if len(cache) > _MAX_CACHE_ENTRIES:
        for key in list(islice(cache, _MAX_CACHE_ENTRIES // 4)):
            del cache[key]
