"""Measures the contribution of the LSTM by replacing it with a moving average."""

from pathlib import Path
from typing import override

import numpy as np
import pyarrow as pa

from tocsin.config.settings import DetectionSettings
from tocsin.detection.rate_forecaster import HORIZON_MINUTES, RateForecaster, load_forecaster
from tocsin.detection.training import lstm_training
from tocsin.detection.training.lstm_training import CountSeries, compute_poisson_deviance
from tocsin.evaluation import unfiltered_stream_benchmark as unfiltered
from tocsin.evaluation.detector_benchmark import evaluate_detector, summarize_metrics
from tocsin.evaluation.labeled_recordings import load_scored_recordings
from tocsin.evaluation.nab_benchmark import read_nab_series
from tocsin.model_bundle import ModelBundle

_TEST_SEED = 1_000_003


class MovingAverageForecaster(RateForecaster):
    """Forecasts the network's input level: the last hour's mean, shrunk toward the day's."""

    @override
    def predict_log_ratios(self, inputs: np.ndarray) -> np.ndarray:
        return np.zeros((len(inputs), len(HORIZON_MINUTES)), np.float32)


def compare_forecasters(data_directory: Path, model: ModelBundle) -> pa.Table:
    """Return each forecaster's deviance on synthetic series and NAB's tweets, and its alerts."""
    synthetic = lstm_training.generate_synthetic_examples(100, _TEST_SEED)
    minutes = (series.counts_per_minute for series in read_nab_series(data_directory, "realTweets"))
    tweets = (CountSeries(counts, counts, np.ones(len(counts), bool)) for counts in minutes)
    real = lstm_training.sample_examples(tweets, 400, np.random.default_rng(0))
    recordings = load_scored_recordings(data_directory, model)
    background = unfiltered.score_background_posts(data_directory, model)
    week, settings = unfiltered.generate_background_week(background, seed=0), DetectionSettings()
    lstm, rows = load_forecaster(model), []
    for name, forecaster in (("LSTM", lstm), ("average", MovingAverageForecaster([]))):
        metrics = evaluate_detector(recordings, model, settings, forecaster=forecaster)
        row = {
            "forecast": name,
            "deviance_generated": round(compute_poisson_deviance(forecaster, synthetic), 3),
            "deviance_tweets": round(compute_poisson_deviance(forecaster, real), 3),
            **summarize_metrics(metrics),
            "false_in_week": unfiltered.count_alerts(week, model, settings, forecaster=forecaster),
        }
        rows.append(row)
    return pa.Table.from_pylist(rows).drop_columns(["mean_delay_from_origin_s", "origins"])
