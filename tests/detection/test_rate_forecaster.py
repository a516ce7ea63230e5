import numpy as np
import pytest

from tocsin.detection.rate_forecaster import (
    FORECASTER_FILE_NAME,
    compute_lookback_counts,
    load_forecaster,
    normalize_lookbacks,
)
from tocsin.detection.sparse_counts import SparseCounts
from tocsin.detection.training.lstm_training import (
    build_lstm,
    compute_poisson_deviance,
    generate_synthetic_examples,
)
from tocsin.errors import TocsinError
from tocsin.evaluation.forecaster_ablation import MovingAverageForecaster
from tocsin.model_bundle import load_model, save_model
from tocsin.timestamps import MINUTES_PER_DAY


@pytest.fixture(scope="module")
def forecaster():
    return load_forecaster(load_model())


def make_constant_counts(rate, minutes):
    return SparseCounts(list(range(minutes)), [rate] * minutes)


@pytest.mark.slow
def test_the_numpy_lstm_matches_keras(forecaster):
    extremes = [
        compute_lookback_counts(make_constant_counts(rate, MINUTES_PER_DAY), MINUTES_PER_DAY, 0)
        for rate in (0, 1e6)
    ]
    inputs, _ = normalize_lookbacks(generate_synthetic_examples(5, seed=9).lookbacks + extremes)
    keras = np.asarray(build_lstm(forecaster)(inputs))
    assert keras.std() > 0.1
    np.testing.assert_allclose(
        np.exp(forecaster.predict_log_ratios(inputs)), np.exp(keras), atol=1e-3
    )
    np.testing.assert_allclose(forecaster.predict_log_ratios(inputs[:1]), keras[:1], atol=1e-4)


def test_the_lstm_beats_a_moving_average_on_unseen_series(forecaster):
    unseen = generate_synthetic_examples(30, seed=77)
    assert compute_poisson_deviance(forecaster, unseen) < 0.8 * compute_poisson_deviance(
        MovingAverageForecaster([]), unseen
    )


@pytest.mark.parametrize("rate", [1, 30, 5000])
@pytest.mark.parametrize("minutes", [5, 2 * MINUTES_PER_DAY])
def test_a_constant_rate_is_forecast_at_any_scale_from_the_first_minutes(forecaster, rate, minutes):
    forecast, _ = forecaster.predict_cached(
        compute_lookback_counts(make_constant_counts(rate, minutes), minutes, 0)
    )
    assert forecast == pytest.approx(rate, rel=0.3)


def test_zero_counts_lower_the_forecast_but_an_outage_does_not(forecaster):
    history = make_constant_counts(30, 120)
    assert forecaster.predict_cached(compute_lookback_counts(history, 140, 0, [(120, 140)]))[0] > 20
    assert forecaster.predict_cached(compute_lookback_counts(history, 140, 0))[0] < 5


def test_a_corrupt_forecaster_error_names_the_file(tmp_path):
    with pytest.raises(TocsinError, match=r"forecaster\.npz: the forecaster is damaged"):
        load_forecaster(save_model(tmp_path, load_model(), {FORECASTER_FILE_NAME: b"PK\x03\x04"}))
