"""Evaluates each detector on the real recordings: detected onsets, lags and false alerts."""

from pathlib import Path
from statistics import mean
from typing import Any, get_args

import pyarrow as pa
import pyarrow.compute as pc

from tocsin.config.settings import DetectionSettings, DetectorName, Sensitivity
from tocsin.demo.detection_chart import save_detection_chart
from tocsin.detection.event import Event
from tocsin.detection.event_detector import EventDetector, detect_events
from tocsin.detection.ground_truth import DetectionMetrics, match_event_labels
from tocsin.detection.input_rows import build_input_rows
from tocsin.detection.thresholds import load_thresholds
from tocsin.detection.training import threshold_calibration as calibration
from tocsin.evaluation.labeled_recordings import Recordings
from tocsin.model_bundle import ModelBundle

type Sweep = dict[float, list[DetectionMetrics]]  # by threshold, the metrics of each recording


def evaluate_detector(
    recordings: Recordings, model: ModelBundle, settings: DetectionSettings, **overrides: Any
) -> list[DetectionMetrics]:
    """Return the metrics of a new detector, given `overrides`, on each of `recordings`."""
    metrics = []
    for _, posts, labels in recordings:
        detector = EventDetector(model, settings, **overrides)
        result = detector.process_final_batch(build_input_rows(posts, settings.detector))
        metrics.append(match_event_labels(result.events, labels))
    return metrics


def summarize_metrics(metrics: list[DetectionMetrics]) -> dict[str, Any]:
    """Return the totals of `metrics`, as one row of results."""
    total = sum(metrics, DetectionMetrics())
    delays = [
        (event.alerted_at - onset.origin).total_seconds()
        for onset, event in total.onsets
        if event and onset.origin
    ]
    return {
        "found": total.detected_count,
        "onsets": len(total.onsets),
        "median_lag_s": total.median_lag_seconds,
        "false": len(total.false_alerts),
        "mean_delay_from_origin_s": round(mean(delays), 1) if delays else None,
        "origins": len(delays),
    }


def compare_detectors(recordings: Recordings, model: ModelBundle) -> pa.Table:
    """Return the results of every detector at every sensitivity, and with held-out thresholds."""
    metrics = {}
    for detector in get_args(DetectorName):
        for sensitivity in get_args(Sensitivity):
            settings = DetectionSettings(detector=detector, sensitivity=sensitivity)
            metrics[detector, sensitivity] = evaluate_detector(recordings, model, settings)
        if detector in calibration.THRESHOLD_GRIDS:
            sweep = sweep_thresholds(recordings, model, detector)
            metrics[detector, "each stream left out"] = cross_validate_threshold(sweep)
    rows = [{"detector": d, "setting": s} | summarize_metrics(m) for (d, s), m in metrics.items()]
    return pa.Table.from_pylist(rows)


def sweep_thresholds(recordings: Recordings, model: ModelBundle, detector: DetectorName) -> Sweep:
    """Return the metrics of each of `recordings` at each threshold in the grid of `detector`."""
    shipped, settings = load_thresholds(model), DetectionSettings(detector=detector)
    sweep = {}
    for value in calibration.THRESHOLD_GRIDS[detector][1]:
        thresholds = calibration.replace_threshold(shipped, detector, value)
        sweep[value] = evaluate_detector(recordings, model, settings, thresholds=thresholds)
    return sweep


def cross_validate_threshold(sweep: Sweep) -> list[DetectionMetrics]:
    """Return each recording's metrics at the threshold that has the best F1 on the others."""
    held_out = []
    for index in range(len(next(iter(sweep.values())))):
        others = {value: row[:index] + row[index + 1 :] for value, row in sweep.items()}
        totals = {value: sum(row, DetectionMetrics()) for value, row in others.items()}
        held_out.append(sweep[calibration.select_best_threshold(totals)][index])
    return held_out


def list_alerts(recordings: Recordings, model: ModelBundle, plot_directory: Path) -> pa.Table:
    """Return the outcome of each onset and alert under the defaults, and chart each recording."""
    rows: list[tuple[object, ...]] = []
    for name, posts, labels in recordings:
        result = detect_events(posts, model)
        save_detection_chart(result.scores, result.events, plot_directory / f"{name}.png", name)
        metrics = match_event_labels(result.events, labels)
        outcomes: dict[Event | None, tuple[str, float | None]]
        outcomes = dict.fromkeys(metrics.false_alerts, ("false", None))
        for (onset, event), lag in zip(metrics.onsets, metrics.lag_seconds, strict=True):
            outcomes[event] = ("found", lag)
            if event is None:
                rows.append((name, onset.start, onset.topic, "missed", None, None))
        for event in result.events:
            outcome = outcomes.get(event, ("unscored", None))
            is_causal = _is_raised_without_lookahead(event, posts, model)
            rows.append((name, event.alerted_at, event.topic, *outcome, is_causal))
    names = ("stream", "at", "topic", "outcome", "lag_s", "survives_cut")
    return pa.Table.from_pylist([dict(zip(names, row, strict=True)) for row in rows])


def _is_raised_without_lookahead(event: Event, posts: pa.Table, model: ModelBundle) -> bool:
    events = detect_events(posts.filter(pc.field("created_at") <= event.alerted_at), model).events
    return (event.id, event.alerted_at) in [(other.id, other.alerted_at) for other in events]
