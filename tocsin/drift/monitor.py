"""Runs the ensemble over a warehouse's last weeks, to detect that the filter is outdated."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tocsin.columnar.conversion import filter_rows, to_numpy, to_string_array
from tocsin.drift.ensemble import ClassifierEnsemble
from tocsin.drift.ensemble_member import compute_balanced_accuracy
from tocsin.drift.feature_extraction import DriftFeatureExtractor
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.model_bundle import ModelBundle
from tocsin.timestamps import MICROS_PER_DAY, TimeRange

MICROS_PER_WEEK = 7 * MICROS_PER_DAY
MIN_POSTS_PER_WEEK, _MAX_SAMPLE_SIZE = 200, 5000
_METRICS_SCHEMA = pa.schema(
    {"topic": pa.string(), "until": pa.timestamp("us", "UTC")}
    | dict.fromkeys(("posts", "labels", "members"), pa.int64())
    | dict.fromkeys(("divergence", "filter_accuracy", "pool_accuracy"), pa.float32())
    | dict.fromkeys(("accuracy_fell", "drifted"), pa.bool_())
)
# The topic is named `hazard`, because a label file's `topic` column would itself be a label.
_REQUESTS_SCHEMA = pa.schema(dict.fromkeys(("post_key", "hazard", "related", "text"), pa.string()))


class DriftReport(NamedTuple):
    """The metrics of each week, and the posts of the last week that are most useful to label."""

    weekly_metrics: pa.Table
    label_requests: pa.Table


def measure_weekly_drift(
    model: ModelBundle,
    mentions: Mapping[str, pa.Table],
    related_by_key: Mapping[str, bool],
    time_range: TimeRange,
    request_count: int,
) -> DriftReport:
    """Test each week of `time_range` in which a topic's `mentions` have enough distinct texts.

    The first such week has no row: it trains the ensemble, on the predictions of `model` and the
    labels `related_by_key`. Each topic gets up to `request_count` label requests.
    """
    rows, requests = [], []
    for topic, posts in mentions.items():
        ensemble = extractor = None
        for until, sample in _sample_weeks(posts, related_by_key, time_range):
            texts, keys = to_string_array(list(sample)), list(sample.values())
            extractor = extractor or DriftFeatureExtractor(model, texts)
            window = extractor(texts)
            predicted = to_numpy(load_classifier(model).score_texts(texts)["related"]) >= 0.5
            labeled = np.flatnonzero([key in related_by_key for key in keys])
            labels = np.array([related_by_key[keys[index]] for index in labeled], bool)
            if ensemble is None:
                predicted[labeled] = labels
                ensemble = ClassifierEnsemble(window, predicted)
            else:
                result = ensemble.update_from_window(window, labeled, labels)
                filter_accuracy = None
                if result.accuracy is not None:
                    filter_accuracy = compute_balanced_accuracy(predicted[labeled], labels)
                row: list[Any] = [topic, until, len(keys), len(labeled), len(ensemble.members)]
                row += [result.divergence, filter_accuracy, result.accuracy]
                row += [result.recall_dropped, result.drifted]
                rows.append(dict(zip(_METRICS_SCHEMA.names, row, strict=True)))
            if request_count and until == time_range.last:
                unlabeled = np.delete(np.arange(len(keys)), labeled)
                selected = ensemble.select_posts_to_label(window[unlabeled], request_count)
                requests += [
                    {"post_key": keys[index], "hazard": topic, "text": texts[index].as_py()}
                    for index in unlabeled[selected]
                ]
    metrics = pa.Table.from_pylist(rows, _METRICS_SCHEMA)
    return DriftReport(metrics, pa.Table.from_pylist(requests, _REQUESTS_SCHEMA))


def _sample_weeks(
    posts: pa.Table, related_by_key: Mapping[str, bool], time_range: TimeRange
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each week's end, and the keys by text of its labeled posts and a sample of the rest."""
    times = to_numpy(posts["created_at"])
    for until in range(time_range.first + MICROS_PER_WEEK, time_range.last + 1, MICROS_PER_WEEK):
        week = filter_rows(posts, TimeRange(until - MICROS_PER_WEEK + 1, until).contains(times))
        # A key is a hash, so the lowest keys are a uniform sample.
        pairs = sorted(zip(week["post_key"].to_pylist(), week["text"].to_pylist(), strict=True))
        labeled = [(key, text) for key, text in pairs if key in related_by_key]
        sample = {text: key for key, text in pairs[:_MAX_SAMPLE_SIZE] + labeled[:_MAX_SAMPLE_SIZE]}
        if len(sample) >= MIN_POSTS_PER_WEEK:
            yield until, sample
