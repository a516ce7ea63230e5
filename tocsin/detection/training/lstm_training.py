"""Trains the paper's stacked LSTM in Keras, on the baseline periods of real or synthetic series."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tocsin.detection import rate_forecaster
from tocsin.detection.rate_forecaster import HORIZON_MINUTES, LSTM_UNITS, RateForecaster
from tocsin.detection.sparse_counts import SparseCounts
from tocsin.timestamps import MINUTES_PER_DAY

_MINUTE_COUNT = 5 * MINUTES_PER_DAY // 2
if TYPE_CHECKING:
    from tocsin.runtime.tensorflow_loader import keras

_BATCH_SIZE = 128


class CountSeries(NamedTuple):
    """A series with one value per minute."""

    counts: NDArray[np.float64]
    targets: NDArray[np.float64]  # the true rate if it is known, else the counts
    baseline_mask: NDArray[np.bool_]  # false where an event is rising


def generate_count_series(rng: np.random.Generator) -> CountSeries:
    """Draw from `rng` an overdispersed series with a daily cycle, drift and decaying events."""
    minutes = np.arange(_MINUTE_COUNT)
    phase = 2 * np.pi * (minutes / MINUTES_PER_DAY + rng.random())
    cycle = rng.uniform(0, 1.1) * np.sin(phase) + rng.uniform(0, 0.4) * np.sin(2 * phase + 1)
    drift = sum(_generate_drift(rng, decay_minutes) for decay_minutes in (3, 30, 600))
    level = 10 ** rng.triangular(-3.2, -1.3, 3)
    rate = level * np.exp(cycle + drift)
    baseline_mask = np.ones(_MINUTE_COUNT, bool)
    for start in rng.integers(_MINUTE_COUNT, size=rng.poisson(1.5)):
        age, rise = minutes[start:] - start, 10 ** rng.triangular(-0.5, 0, 2.2)
        decay_time = np.maximum(age - rise, 0) / (rise * rng.uniform(1, 4))
        decay = (1 + decay_time) ** -rng.uniform(0.8, 2.5)
        height = (level + 0.3) * 10 ** rng.uniform(0.3, 2.3)
        rate[start:] += height * np.minimum((age + 1) / rise, 1) * decay
        baseline_mask[max(start - 3, 0) : start + int(rise) + 1] = False
    shape = 10 ** rng.uniform(0.5, 2)
    counts = rng.poisson(rate * rng.gamma(shape, 1 / shape, _MINUTE_COUNT))
    return CountSeries(counts.astype(float), rate, baseline_mask)


def _generate_drift(rng: np.random.Generator, decay_minutes: int) -> NDArray[np.float64]:
    kernel = np.exp(-np.arange(4 * decay_minutes) / decay_minutes)
    noise = rng.normal(0, 0.5 * rng.random() ** 2, _MINUTE_COUNT + len(kernel) - 1)
    return np.convolve(noise, kernel / np.linalg.norm(kernel), "valid")


class ForecastExamples(NamedTuple):
    """Histories, each with the mean rates and the count that followed it."""

    lookbacks: list[rate_forecaster.LookbackCounts]
    target_rates: rate_forecaster.Float32Array
    next_counts: rate_forecaster.Float32Array


def sample_examples(
    all_series: Iterable[CountSeries], count: int, rng: np.random.Generator
) -> ForecastExamples:
    """Draw `count` baseline minutes per series with `rng`, some with a cold start or an outage."""
    lookbacks, rates, next_counts = [], [], []
    for counts, targets, baseline_mask in all_series:
        nonzero = np.flatnonzero(counts)
        history = SparseCounts(nonzero.tolist(), counts[nonzero].tolist())
        rises = np.cumsum([0, *~baseline_mask])
        usable = np.flatnonzero(rises[HORIZON_MINUTES[-1] :] == rises[: -HORIZON_MINUTES[-1]])
        usable = usable[usable > 0]
        if not len(usable):
            continue
        # A forecast matters just after a post, so those minutes are oversampled.
        activity = np.convolve(counts, np.ones(5))[usable - 1] / (counts.mean() + 0.02)
        weights = 1 + np.sqrt(activity)
        for now in rng.choice(usable, count, p=weights / weights.sum()).tolist():
            start = max(now - MINUTES_PER_DAY ** rng.random(), 0) if rng.random() < 0.3 else 0
            gap_stop = now - int(30 ** rng.random()) + 1
            gap_start = max(gap_stop - int(MINUTES_PER_DAY ** rng.random()), int(start) + 1)
            gaps = [(gap_start, gap_stop)] if rng.random() < 0.1 else []
            lookbacks.append(rate_forecaster.compute_lookback_counts(history, now, start, gaps))
            rates.append([targets[now : now + horizon].mean() for horizon in HORIZON_MINUTES])
            next_counts.append(counts[now])
    return ForecastExamples(lookbacks, np.array(rates, "f4"), np.array(next_counts, "f4"))


def generate_synthetic_examples(series_count: int, seed: int) -> ForecastExamples:
    """Return 40 examples from each of `series_count` series generated from `seed`."""
    rng = np.random.default_rng(seed)
    return sample_examples((generate_count_series(rng) for _ in range(series_count)), 40, rng)


def build_lstm(initial: RateForecaster | None = None) -> keras.Model:
    """Return the paper's network (dropout 0.2, linear output), with the weights of `initial`."""
    from tocsin.runtime.tensorflow_loader import keras

    layers = [keras.Input((len(rate_forecaster.LOOKBACKS), rate_forecaster.INPUT_CHANNELS))]
    for units in LSTM_UNITS:
        lstm = keras.layers.LSTM(units, return_sequences=units != LSTM_UNITS[-1], unroll=True)
        layers += [lstm, keras.layers.Dropout(0.2)]
    model = keras.Sequential([*layers, keras.layers.Dense(len(HORIZON_MINUTES))])
    if initial:
        model.set_weights(initial.weights)
    return model


def train_forecaster(
    examples: ForecastExamples, epochs: int, seed: int, initial: RateForecaster | None = None
) -> RateForecaster:
    """Fit `examples` for `epochs` with a Poisson loss, from `initial` or from a random `seed`."""
    from tocsin.runtime.tensorflow_loader import keras

    # isort: split
    from tqdm.keras import TqdmCallback

    keras.utils.set_random_seed(seed)
    inputs, level = rate_forecaster.normalize_lookbacks(examples.lookbacks)
    model = build_lstm(initial)
    step_count = epochs * -(-len(inputs) // _BATCH_SIZE)
    schedule = keras.optimizers.schedules.CosineDecay(3e-4 if initial else 4e-3, step_count)
    optimizer = keras.optimizers.Adam(schedule, global_clipnorm=1.0)
    model.compile(optimizer, lambda ratio, log_ratio: keras.ops.exp(log_ratio) - ratio * log_ratio)
    # The loss is relative to the level, so that high-volume series do not dominate it.
    targets = examples.target_rates / level[:, None]
    progress = TqdmCallback(verbose=0, desc="forecaster", disable=None)
    model.fit(inputs, targets, _BATCH_SIZE, epochs, verbose=0, callbacks=[progress])
    return RateForecaster([array.astype(np.float16) for array in model.get_weights()])


def compute_poisson_deviance(forecaster: RateForecaster, examples: ForecastExamples) -> float:
    """Return the mean Poisson deviance of `forecaster` on `examples`, relative to their levels."""
    _, level = rate_forecaster.normalize_lookbacks(examples.lookbacks)
    forecasts = np.maximum(forecaster.predict_rates(examples.lookbacks), 1e-6)
    targets = examples.target_rates
    deviances = targets * np.log(np.maximum(targets, 1e-6) / forecasts) - targets + forecasts
    return float(2 * (deviances / level[:, None]).mean())
