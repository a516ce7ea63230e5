"""Evaluates the forecaster and the likelihood ratio on the Numenta Anomaly Benchmark (NAB).

The scoring rule is the standard profile of Lavin and Ahmad (2015).
Its series count all tweets that name a company. Bursts are routine there, and only exceptional
ones are labelled, so a burst's ratio is divided by the highest earlier ratio of its series.
"""

import json
from math import tanh
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from matplotlib.figure import Figure

from tocsin.datasets.local_files import find_dataset_files
from tocsin.demo.detection_chart import BLUE, RED, YELLOW
from tocsin.detection.rate_forecaster import RateForecaster, compute_lookback_counts
from tocsin.detection.sequential_detector import compute_log_likelihood_ratio
from tocsin.detection.sparse_counts import SparseCounts

_MINUTES_PER_ROW = 5
_POISSON_DISPERSION = 1e6  # so large that the gamma mixture reduces to a Poisson distribution
_MAX_BURST_ROWS, _WARM_UP_ROWS, _COOLDOWN_ROWS = 12, 24, 144
_MIN_FORECAST = 0.15
_THRESHOLDS = np.arange(10, 151, 5) / 100
_FALSE_POSITIVE_WEIGHT = 0.11
AnomalyWindow = tuple[int, int]  # the first and the last row


class NabSeries(NamedTuple):
    """One series and its labelled anomalies."""

    name: str
    values: np.ndarray
    windows: list[AnomalyWindow]

    @property
    def counts_per_minute(self) -> np.ndarray:
        """The counts, distributed evenly over each row's minutes."""
        return np.repeat(self.values / _MINUTES_PER_ROW, _MINUTES_PER_ROW)


def read_nab_series(data_directory: Path, group: str) -> list[NabSeries]:
    """Return the series of a `group`, such as realTweets, in `data_directory`."""
    label_path = find_dataset_files(data_directory, "nab/labels/combined_windows.json")[0]
    labels, series = json.loads(label_path.read_bytes()), []
    for path in find_dataset_files(data_directory, f"nab/data/{group}/*.csv"):
        frame = pd.read_csv(path, parse_dates=["timestamp"])
        times = map(pd.to_datetime, labels[f"{group}/{path.name}"])
        windows = [(int(a), int(b)) for a, b in map(frame["timestamp"].searchsorted, times)]
        series.append(NabSeries(path.stem, frame["value"].to_numpy(float), windows))
    return series


def compute_novelty_scores(series: NabSeries, forecaster: RateForecaster) -> np.ndarray:
    """Return the strongest burst at each row of `series`, relative to the strongest before it."""
    minutes, row_count = series.counts_per_minute, len(series.values)
    history = SparseCounts(list(range(len(minutes))), minutes.tolist())
    starts = range(0, len(minutes), _MINUTES_PER_ROW)
    lookbacks = [compute_lookback_counts(history, start, history_start=0) for start in starts]
    forecasts = (_MINUTES_PER_ROW * forecaster.predict_rates(lookbacks)[:, 0]).clip(_MIN_FORECAST)
    totals, ratios = np.cumsum([0, *series.values]), np.zeros(row_count)
    for length in range(1, _MAX_BURST_ROWS + 1):
        observed = totals[length:] - totals[:-length]
        expected = length * forecasts[: row_count - length + 1]
        pairs = zip(observed.tolist(), expected.tolist(), strict=True)
        burst_ratios = [compute_log_likelihood_ratio(*pair, _POISSON_DISPERSION) for pair in pairs]
        ratios[length - 1 :] = np.maximum(ratios[length - 1 :], burst_ratios)
    ratios[:_WARM_UP_ROWS] = 0
    return np.asarray(ratios / np.maximum.accumulate([1, *ratios[:-1]]))


def find_detection_rows(scores: np.ndarray, threshold: float) -> list[int]:
    """Return the rows whose `scores` exceed `threshold`, with a cooldown of twelve hours."""
    rows: list[int] = []
    for row in np.flatnonzero(scores > threshold).tolist():
        if not rows or row - rows[-1] > _COOLDOWN_ROWS:
            rows.append(row)
    return rows


def evaluate_on_nab(data_directory: Path, forecaster: RateForecaster, plot_path: Path) -> pa.Table:
    """Return the score of `forecaster` on realTweets for each way to choose the threshold."""
    tweets = read_nab_series(data_directory, "realTweets")
    others = read_nab_series(data_directory, "realKnownCause")
    novelty = [compute_novelty_scores(series, forecaster) for series in tweets]
    raw_scores = np.array(list(map(_score_thresholds, tweets, novelty, strict=True)))
    total = raw_scores.sum(axis=0)
    other_scores = [_score_thresholds(s, compute_novelty_scores(s, forecaster)) for s in others]
    best, other_best = total.argmax(), np.sum(other_scores, axis=0).argmax()
    window_count = sum(len(select_windows(s.windows, len(s.values))) for s in tweets)
    detections = [find_detection_rows(scores, _THRESHOLDS[best]) for scores in novelty]
    _plot_detections(tweets, detections, plot_path)
    choices = [
        ("all ten series, as NAB does", _THRESHOLDS[best], total[best]),
        ("the other nine series", None, sum(row[(total - row).argmax()] for row in raw_scores)),
        ("realKnownCause", _THRESHOLDS[other_best], total[other_best]),
    ]
    names, thresholds, totals = zip(*choices, strict=True)
    scores = [round(normalize_score(score, window_count), 1) for score in totals]
    return pa.table({"chosen_on": list(names), "threshold": list(thresholds), "score": scores})


def _score_thresholds(series: NabSeries, novelty: np.ndarray) -> list[float]:
    detections = (find_detection_rows(novelty, threshold) for threshold in _THRESHOLDS)
    return [compute_raw_score(rows, series.windows, len(novelty)) for rows in detections]


def _plot_detections(group: list[NabSeries], detections: list[list[int]], path: Path) -> None:
    figure = Figure(figsize=(10, 1.2 * len(group)), layout="constrained")
    for index, (series, rows) in enumerate(zip(group, detections, strict=True), 1):
        panel = figure.add_subplot(len(group), 1, index, ylabel=series.name.split("_")[-1])
        panel.plot(series.values, color=BLUE, linewidth=0.5)
        panel.plot(rows, series.values[rows], "x", color=RED)
        for window in series.windows:
            panel.axvspan(*window, color=YELLOW, alpha=0.3)
    figure.suptitle("Tweets in five minutes, labelled windows (shaded) and detections (crosses)")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)


def count_probation_rows(row_count: int) -> int:
    """Return how many of the first of `row_count` rows are for training, and are not scored."""
    return min(int(0.15 * row_count), 750)


def select_windows(windows: list[AnomalyWindow], row_count: int) -> list[AnomalyWindow]:
    """Return the `windows` that end after the probation of a series of `row_count` rows."""
    return sorted(window for window in windows if window[1] >= count_probation_rows(row_count))


def compute_raw_score(detections: list[int], windows: list[AnomalyWindow], row_count: int) -> float:
    """Score one series: up to 1 for the first of `detections` in each of `windows`, or -1.

    A detection outside the windows costs 0.11, or less if it closely follows one.
    """
    best, score = dict.fromkeys(select_windows(windows, row_count), -1.0), 0.0
    for row in (row for row in detections if row >= count_probation_rows(row_count)):
        window = max((window for window in windows if window[0] <= row), default=None)
        if window is None:
            score -= _FALSE_POSITIVE_WEIGHT
            continue
        first, last = window
        if row <= last:
            earliness = _compute_sigmoid((row - last - 1) / (last - first + 1))
            best[window] = max(best[window], earliness / _compute_sigmoid(-1))
        else:
            score += _FALSE_POSITIVE_WEIGHT * _compute_sigmoid((row - last) / max(last - first, 1))
    return score + sum(best.values())


def normalize_score(raw_score: float, window_count: int) -> float:
    """Scale `raw_score` on `window_count` windows to 0 for no detections and 100 for perfect."""
    return 100 * (raw_score + window_count) / (2 * window_count)


def _compute_sigmoid(position: float) -> float:
    return -1 if position > 3 else -tanh(2.5 * position)
