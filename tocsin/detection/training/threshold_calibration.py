"""Fits the thresholds: the Gaussian of the forecast's errors, and the presets by F-beta."""

from collections.abc import Callable, Mapping

import numpy as np
from msgspec.structs import replace

from tocsin.config.settings import DetectorName, Sensitivity
from tocsin.detection.ground_truth import DetectionMetrics
from tocsin.detection.interval_vote_detector import compute_scaled_error
from tocsin.detection.rate_forecaster import RateForecaster
from tocsin.detection.thresholds import DetectorThresholds, SensitivityPreset
from tocsin.detection.training.lstm_training import ForecastExamples

DEFAULT_PRESETS: dict[Sensitivity, SensitivityPreset] = {
    "low": SensitivityPreset(log_ratio=9, authors=4, tau=1e-4),
    "normal": SensitivityPreset(log_ratio=6, authors=3, tau=0.01),
    "high": SensitivityPreset(log_ratio=4.5, authors=3, tau=0.5),
}
F_BETA_BY_SENSITIVITY: dict[Sensitivity, float] = {"low": 0.5, "normal": 1, "high": 2}
# For each detector: the preset field that is its threshold, and the grid of values to search.
THRESHOLD_GRIDS: dict[DetectorName, tuple[str, tuple[float, ...]]] = {
    "sequential": ("log_ratio", (3, 4, 4.5, 5, 5.5, 6, 6.5, 7, 8, 9, 10, 12, 15, 20)),
    "paper": ("tau", (0.5, 0.1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-9, 1e-12, 1e-18)),
}
_MIN_DEVIATION = 0.2  # the errors of an all-zero history have no variance


def fit_error_gaussian(
    thresholds: DetectorThresholds, forecaster: RateForecaster, examples: ForecastExamples
) -> DetectorThresholds:
    """Return `thresholds` with the Gaussian of the errors of `forecaster` on `examples`."""
    forecasts = np.maximum(forecaster.predict_rates(examples.lookbacks)[:, 0], thresholds.floor)
    pairs = zip(examples.next_counts.tolist(), forecasts.tolist(), strict=True)
    errors = np.array([compute_scaled_error(*pair) for pair in pairs])
    # Winsorize, since a few unpredictable minutes would ruin the fit to all the others.
    errors = np.minimum(errors, np.quantile(errors, 0.99))
    mean, deviation = float(errors.mean()), max(float(errors.std()), _MIN_DEVIATION)
    return replace(thresholds, error_mean=round(mean, 3), error_deviation=round(deviation, 3))


def replace_threshold(
    thresholds: DetectorThresholds,
    detector: DetectorName,
    value: float,
    sensitivity: Sensitivity = "normal",
) -> DetectorThresholds:
    """Return `thresholds` with `value` as the threshold of `detector` at `sensitivity`."""
    preset = replace(thresholds.presets[sensitivity], **{THRESHOLD_GRIDS[detector][0]: value})
    return replace(thresholds, presets=thresholds.presets | {sensitivity: preset})


def select_best_threshold(metrics: Mapping[float, DetectionMetrics], beta: float = 1) -> float:
    """Return the key of `metrics` with the best F-`beta`. Of ties, the median is most robust."""
    scores = {value: result.compute_f_score(beta) for value, result in metrics.items()}
    tied = [value for value, score in scores.items() if score == max(scores.values())]
    return tied[(len(tied) - 1) // 2]


def calibrate_presets(
    thresholds: DetectorThresholds,
    detector: DetectorName,
    run_trial: Callable[[DetectorThresholds], DetectionMetrics],
) -> DetectorThresholds:
    """Return `thresholds` with the presets of `detector` that maximize F-beta in `run_trial`."""
    grid = THRESHOLD_GRIDS[detector][1]
    metrics = {value: run_trial(replace_threshold(thresholds, detector, value)) for value in grid}
    if not any(result.detected_count for result in metrics.values()):
        return thresholds
    best = (select_best_threshold(metrics, beta) for beta in F_BETA_BY_SENSITIVITY.values())
    values = sorted(best, key=grid.index)
    for sensitivity, value in zip(reversed(F_BETA_BY_SENSITIVITY), values, strict=True):
        thresholds = replace_threshold(thresholds, detector, value, sensitivity)
    return thresholds
