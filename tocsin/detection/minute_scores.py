"""The `scores` rows: each minute's count against its forecast, as in the paper's Figure 6."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tocsin.columnar.conversion import from_numpy, to_string_array
from tocsin.detection.interval_vote_detector import compute_error_density
from tocsin.detection.topic_series import DetectorContext
from tocsin.posts.schema import TIMESTAMP_TYPE
from tocsin.timestamps import MICROS_PER_MINUTE

MINUTE_SCORES_SCHEMA = pa.schema(
    {"topic": pa.string(), "interval": TIMESTAMP_TYPE}
    | dict.fromkeys(("count", "forecast", "error", "likelihood"), pa.float64())
    | {"candidate": pa.bool_(), "detector": pa.string(), "model_version": pa.string()}
)


class MinuteScore(NamedTuple):
    """A completed minute of one topic's series."""

    topic: str
    minute: int
    post_count: float
    forecast: float
    is_candidate: bool


def minute_scores_to_table(scores: Sequence[MinuteScore], context: DetectorContext) -> pa.Table:
    """Return `scores` with `MINUTE_SCORES_SCHEMA`, labeled with the detector of `context`."""
    counts = np.array([score.post_count for score in scores], float).round(3)
    forecasts = np.array([score.forecast for score in scores], float).round(4)
    pairs = zip(counts.tolist(), forecasts.tolist(), strict=True)
    densities = np.array([compute_error_density(*pair, context.thresholds) for pair in pairs])
    columns = [
        to_string_array([score.topic for score in scores]),
        from_numpy(np.array([score.minute for score in scores], np.int64) * MICROS_PER_MINUTE),
        *map(from_numpy, (counts, forecasts, abs(counts - forecasts), densities)),
        from_numpy(np.array([score.is_candidate for score in scores], bool)),
        to_string_array([context.detector] * len(scores)),
        to_string_array([context.model_version] * len(scores)),
    ]
    return pa.Table.from_arrays(columns, MINUTE_SCORES_SCHEMA.names).cast(MINUTE_SCORES_SCHEMA)
