"""Trains a forecaster and its thresholds, on synthetic series or on a user's history."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tocsin.columnar.conversion import to_numpy
from tocsin.config.settings import DetectionSettings, DetectorName
from tocsin.detection.event_detector import EventDetector
from tocsin.detection.ground_truth import DetectionMetrics, OnsetLabel, match_event_labels
from tocsin.detection.offline_detection import OfflineInput
from tocsin.detection.rate_forecaster import FORECASTER_FILE_NAME, RateForecaster, load_forecaster
from tocsin.detection.thresholds import THRESHOLDS_FILE_NAME, DetectorThresholds, load_thresholds
from tocsin.detection.training import lstm_training, threshold_calibration
from tocsin.detection.training.lstm_training import CountSeries, sample_examples, train_forecaster
from tocsin.detection.training.threshold_calibration import calibrate_presets, fit_error_gaussian
from tocsin.errors import TocsinError
from tocsin.model_bundle import ModelBundle
from tocsin.timestamps import MICROS_PER_MINUTE, MINUTES_PER_HOUR, SECONDS_PER_MINUTE

log = logging.getLogger(__name__)

_MIN_EXAMPLES, _MAX_EXAMPLES = 100, 12_000
_MIN_HOURS, _MAX_GAP_MINUTES, _RISE_MINUTES = 12, 48 * MINUTES_PER_HOUR, 10


class ForecasterTrainingResult(NamedTuple):
    """A forecaster and the thresholds that were fitted for it."""

    forecaster: RateForecaster
    thresholds: DetectorThresholds

    def to_model_files(self) -> dict[str, bytes]:
        """Return the content of both files, by their name in a model directory."""
        return {
            FORECASTER_FILE_NAME: self.forecaster.to_bytes(),
            THRESHOLDS_FILE_NAME: self.thresholds.to_bytes(),
        }


def train_on_synthetic_series(seed: int) -> ForecasterTrainingResult:
    """Rebuild the shipped forecaster on series generated from `seed`."""
    examples = lstm_training.generate_synthetic_examples(3000, seed)
    forecaster = train_forecaster(examples, epochs=3, seed=seed)
    validation = lstm_training.generate_synthetic_examples(200, seed + 1)
    thresholds = DetectorThresholds(presets=threshold_calibration.DEFAULT_PRESETS)
    thresholds = fit_error_gaussian(thresholds, forecaster, validation)
    return ForecasterTrainingResult(forecaster, thresholds)


def fine_tune_on_history(
    base: ModelBundle, history: OfflineInput, labels: Sequence[OnsetLabel], seed: int
) -> ForecasterTrainingResult:
    """Fine-tune `base` on `history` with `seed`, and calibrate its presets on any `labels`.

    The last quarter validates the new LSTM. Raises TocsinError if `history` is too short.
    """
    rng, forecaster = np.random.default_rng(seed), load_forecaster(base)
    series = list(_extract_series(base, history, labels))
    max_length = max((len(item.counts) for item in series), default=0)
    count = min(_MAX_EXAMPLES // max(len(series), 1), max_length)
    real = sample_examples((_mask_split(item, 0, 0.75) for item in series), count, rng)
    validation = sample_examples((_mask_split(item, 0.75, 1) for item in series), count // 3, rng)
    if min(len(real.lookbacks), len(validation.lookbacks)) < _MIN_EXAMPLES:
        raise TocsinError(
            f"The history is too short: it needs {_MIN_HOURS} consecutive hours, mostly without an "
            "event, with some first-hand posts. Use the shipped forecaster until then."
        )

    # Synthetic examples are mixed in, to prevent catastrophic forgetting of rare events.
    synthetic = lstm_training.generate_synthetic_examples(len(real.lookbacks) // 80 + 1, seed)
    rates, counts = map(np.concatenate, zip(real[1:], synthetic[1:], strict=True))
    examples = lstm_training.ForecastExamples(real.lookbacks + synthetic.lookbacks, rates, counts)
    fine_tuned = train_forecaster(examples, epochs=2, seed=seed, initial=forecaster)
    before = lstm_training.compute_poisson_deviance(forecaster, validation)
    after = lstm_training.compute_poisson_deviance(fine_tuned, validation)
    message = "Deviance on the last quarter: %.4f before, %.4f after. Kept the %s LSTM."
    log.info(message, before, after, "new" if after < before else "old")
    forecaster = fine_tuned if after < before else forecaster
    thresholds = fit_error_gaussian(load_thresholds(base), forecaster, validation)

    def run_trial(name: DetectorName, candidate: DetectorThresholds) -> DetectionMetrics:
        settings = DetectionSettings(detector=name)
        detector = EventDetector(base, settings, thresholds=candidate, forecaster=forecaster)
        events = detector.process_final_batch(history.rows[name], history.heartbeats).events
        return match_event_labels(events, labels)

    if labels:
        for name in threshold_calibration.THRESHOLD_GRIDS:
            thresholds = calibrate_presets(thresholds, name, partial(run_trial, name))
        metrics = run_trial("sequential", thresholds)
        message = "On this history: %d of %d onsets detected, and %d other alerts."
        log.info(message, metrics.detected_count, len(metrics.onsets), len(metrics.false_alerts))
    return ForecasterTrainingResult(forecaster, thresholds)


def _extract_series(
    model: ModelBundle, history: OfflineInput, labels: Sequence[OnsetLabel]
) -> Iterator[CountSeries]:
    """Yield each topic's counts in each contiguous segment of `history`."""
    rows = history.rows["sequential"]
    result = EventDetector(model).process_final_batch(rows, history.heartbeats)
    covered = np.unique(to_numpy(rows["created_at"]) // MICROS_PER_MINUTE)
    anomalies = [
        *result.context.source_state.outages,
        *((event.started_at.timestamp(), event.alerted_at.timestamp()) for event in result.events),
        *((label.start.timestamp(), (label.end or label.start).timestamp()) for label in labels),
    ]
    by_topic: dict[str, dict[int, float]] = defaultdict(dict)
    for score in result.minute_scores:
        by_topic[score.topic][score.minute] = score.post_count
    for segment in np.split(covered, np.flatnonzero(np.diff(covered) > _MAX_GAP_MINUTES) + 1):
        if not len(segment) or segment[-1] - segment[0] < _MIN_HOURS * MINUTES_PER_HOUR:
            continue
        minutes = np.arange(segment[0], segment[-1] + 1)
        baseline_mask = np.ones(len(minutes), bool)
        for start, end in anomalies:
            last_minute = end // SECONDS_PER_MINUTE + _RISE_MINUTES
            baseline_mask &= (minutes < start // SECONDS_PER_MINUTE) | (minutes > last_minute)
        for _, by_minute in sorted(by_topic.items()):
            counts = np.array([by_minute.get(minute, 0) for minute in minutes.tolist()], float)
            yield CountSeries(counts, counts, baseline_mask)


def _mask_split(series: CountSeries, start: float, stop: float) -> CountSeries:
    """Limit the examples of `series` to the fractions `start` to `stop` of its length."""
    share = np.arange(len(series.baseline_mask)) / len(series.baseline_mask)
    return series._replace(baseline_mask=series.baseline_mask & (start <= share) & (share < stop))
