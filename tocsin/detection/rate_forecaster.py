"""The stacked LSTM of Nguyen et al., served in NumPy. It forecasts a series' baseline rate.

The paper's input is one count per step. Here each step is a longer window than the next, so that
eight steps cover a day, and counts are divided by the series' level, so that one network serves
any stream from its first minutes. The outputs are the rate of the next minutes, to test for a
sudden burst, and that of the next hours, to test for a slow rise.
"""

import io
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tocsin.detection.sparse_counts import SparseCounts
from tocsin.model_bundle import ModelBundle, open_model_arrays

FORECASTER_FILE_NAME = "forecaster.npz"
LSTM_UNITS, INPUT_CHANNELS = (64, 256, 100), 3
HORIZON_MINUTES = (3, 120)  # each output is the mean rate over one of these
SUDDEN_BURST_SECONDS = 180  # a longer rise is tested against the long-term output
# The start and stop of each step, in minutes ago. The first is the coming hours, one day earlier.
LOOKBACKS = ((1455, 1320), *pairwise((1440, 240, 60, 20, 8, 3, 1, 0)))
_STEP_MINUTES = np.array([start - stop for start, stop in LOOKBACKS], np.float32)
_LAST_HOUR_STEPS = slice(3, None)
_BATCH_SIZE = 512

Float32Array = NDArray[np.float32]
LookbackCounts = tuple[tuple[float, float], ...]  # each step's count and observed minutes


def compute_lookback_counts(
    history: SparseCounts, minute: int, history_start: float, gaps: Sequence[tuple[int, int]] = ()
) -> LookbackCounts:
    """Sum `history` in each step from `history_start` until `minute`, excluding `gaps`."""
    steps = []
    for start_age, stop_age in LOOKBACKS:
        start, stop = minute - start_age, minute - stop_age
        count, minutes = history.sum_range(start, stop), stop - max(start, history_start)
        for gap_start, gap_stop in gaps:
            gap_start, gap_stop = max(gap_start, start), min(gap_stop, stop)
            if gap_start < gap_stop:
                count -= history.sum_range(gap_start, gap_stop)
                minutes -= gap_stop - gap_start
        # Rounding costs no accuracy, and lets a sparse series hit the prediction cache.
        steps.append((round(2 * count) / 2, round(minutes, 1)) if minutes > 0.05 else (0.0, 0.0))
    return tuple(steps)


def normalize_lookbacks(lookbacks: Sequence[LookbackCounts]) -> tuple[Float32Array, Float32Array]:
    """Return the network's input for each of `lookbacks`, and the level that scales its output."""
    steps = np.array(lookbacks, np.float32).reshape(-1, len(LOOKBACKS), 2)
    counts, minutes = steps.transpose(2, 0, 1)
    mean_rate = counts.sum(axis=1) / minutes.sum(axis=1).clip(min=0.5)
    hour_count = counts[:, _LAST_HOUR_STEPS].sum(axis=1)
    level = (hour_count + 5 * mean_rate + 0.5) / (minutes[:, _LAST_HOUR_STEPS].sum(axis=1) + 5)
    log_ratios = np.log((counts + 0.5) / (minutes * level[:, None] + 0.5))
    return np.stack([log_ratios, np.log1p(counts) / 4, minutes / _STEP_MINUTES], axis=-1), level


class RateForecaster:
    """The LSTM, with `weights` in the order and layout of Keras."""

    def __init__(self, weights: Sequence[Float32Array]) -> None:
        self.weights = [np.asarray(array, np.float32) for array in weights]
        self.predict_cached = lru_cache(maxsize=4096)(self._predict_lookback)

    def _predict_lookback(self, lookback: LookbackCounts) -> list[float]:
        return list(self.predict_rates([lookback])[0].tolist())

    def predict_rates(self, lookbacks: Sequence[LookbackCounts]) -> Float32Array:
        """Return the posts per minute at each horizon after `lookbacks`, or 0 with no history."""
        inputs, level = normalize_lookbacks(lookbacks)
        log_ratios = [np.empty((0, len(HORIZON_MINUTES)), np.float32)]
        for start in range(0, len(inputs), _BATCH_SIZE):
            log_ratios.append(self.predict_log_ratios(inputs[start : start + _BATCH_SIZE]))
        level[~inputs[..., -1].any(axis=1)] = 0
        return np.asarray(level[:, None] * np.exp(np.concatenate(log_ratios)))

    def predict_log_ratios(self, inputs: Float32Array) -> Float32Array:
        """Run the network on `inputs`, shaped (series, steps, `INPUT_CHANNELS`)."""
        sequence = np.ascontiguousarray(inputs.transpose(1, 0, 2))
        for layer, units in enumerate(LSTM_UNITS):
            kernel, recurrent_kernel, bias = self.weights[3 * layer : 3 * layer + 3]
            projected = sequence.reshape(-1, len(kernel)) @ kernel + bias
            projected = projected.reshape(len(sequence), len(inputs), 4 * units)
            sequence = np.empty((len(sequence), len(inputs), units), np.float32)
            cell = np.zeros((len(inputs), units), np.float32)
            for step, logits in enumerate(projected):
                if step:
                    logits += sequence[step - 1] @ recurrent_kernel
                gates = 0.5 + 0.5 * np.tanh(0.5 * logits)
                candidate = np.tanh(logits[:, 2 * units : 3 * units])
                cell = gates[:, units : 2 * units] * cell + gates[:, :units] * candidate
                sequence[step] = gates[:, 3 * units :] * np.tanh(cell)
        return np.asarray(sequence[-1] @ self.weights[-2] + self.weights[-1])

    def to_bytes(self) -> bytes:
        """Return the content of `forecaster.npz`, in half precision."""
        pairs = zip(_get_weight_shapes(), self.weights, strict=True)
        arrays = {name: array.astype(np.float16) for name, array in pairs}
        content = io.BytesIO()
        np.savez(content, allow_pickle=False, **arrays)
        return content.getvalue()


@lru_cache(maxsize=4)
def load_forecaster(model: ModelBundle) -> RateForecaster:
    """Return the forecaster of `model`. Raises TocsinError if its file is corrupt."""
    shapes = _get_weight_shapes()
    with open_model_arrays(model.directory / FORECASTER_FILE_NAME, "forecaster") as arrays:
        forecaster = RateForecaster([arrays[name] for name in shapes])
        for (name, shape), array in zip(shapes.items(), forecaster.weights, strict=True):
            if array.shape != shape:
                raise ValueError(f"{name} has shape {array.shape}, expected {shape}")
            if not np.isfinite(array).all():
                raise ValueError(f"{name} contains NaN or infinity")
    return forecaster


def _get_weight_shapes() -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    for layer, (inputs, units) in enumerate(pairwise((INPUT_CHANNELS, *LSTM_UNITS))):
        shapes[f"lstm{layer}_in"] = (inputs, 4 * units)
        shapes[f"lstm{layer}_back"] = (units, 4 * units)
        shapes[f"lstm{layer}_bias"] = (4 * units,)
    outputs = len(HORIZON_MINUTES)
    return shapes | {"output": (LSTM_UNITS[-1], outputs), "output_bias": (outputs,)}
