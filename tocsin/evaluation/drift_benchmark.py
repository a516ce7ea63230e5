"""Evaluates the ensemble prequentially on LITMUS's posts, and the weak events that it raises."""

from copy import deepcopy
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from tocsin.columnar.conversion import filter_rows, from_numpy, to_numpy, to_string_array
from tocsin.datasets.local_files import find_dataset_files
from tocsin.detection.event import WEAK_EVENT_SEPARATION_KM, Event
from tocsin.detection.event_detector import detect_events
from tocsin.drift.ensemble import DEFAULT_ENSEMBLE_CONFIG, ClassifierEnsemble
from tocsin.drift.ensemble_member import BoolArray, compute_balanced_accuracy
from tocsin.drift.feature_extraction import DriftFeatureExtractor
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.filtering.cnn_weights import Floats
from tocsin.model_bundle import ModelBundle
from tocsin.places.distance import compute_distance_km
from tocsin.posts import parse_dataframe, read_string_table
from tocsin.text.near_duplicates import compute_repost_key

_WINDOW_SIZE = 200
_LABEL_BUDGET_FRACTION = 0.05
TEST_START_MONTH = np.datetime64("2018-09")  # The hyperparameters were tuned on earlier posts.
LabelingStrategy = Literal["frozen", "random", "chosen", "all"]
_STRATEGIES = get_args(LabelingStrategy)
type StrategyProbabilities = dict[LabelingStrategy, list[Floats]]  # one array for each seed
_GRID: dict[str, tuple[Any, ...]] = {
    "trust": (0.1, DEFAULT_ENSEMBLE_CONFIG.trust, 0.5, 1),
    "ridge": (0.1, 1),
    "divergence": (0.1, np.inf),
}


class LabeledPeriod(NamedTuple):
    """Labelled posts in time order, without duplicates."""

    features: Floats
    labels: BoolArray
    times: NDArray[np.datetime64]
    posts: pa.Table

    def filter_posts(self, mask: BoolArray) -> LabeledPeriod:
        """Return the posts for which `mask` is true."""
        posts = filter_rows(self.posts, mask)
        return LabeledPeriod(self.features[mask], self.labels[mask], self.times[mask], posts)


def load_periods(data_directory: Path, model: ModelBundle) -> tuple[LabeledPeriod, LabeledPeriod]:
    """Return the training posts of 2013-14, and the test posts of 2018-19 that repeat none."""
    paths = (find_dataset_files(data_directory, f"drift/{name}_*")[0] for name in ("train", "test"))
    train, test = (read_string_table(path).sort_by("time") for path in paths)
    texts = train["text"].to_pylist() + test["text"].to_pylist()
    is_new = ~pd.Index(map(compute_repost_key, texts)).duplicated()
    train, test = filter_rows(train, is_new[: len(train)]), filter_rows(test, is_new[len(train) :])
    extract_features = DriftFeatureExtractor(model, train["text"].combine_chunks())

    def build_period(rows: pa.Table) -> LabeledPeriod:
        posts = parse_dataframe(rows.select(["id", "time", "text"])).posts
        labels = np.array(rows["label"].to_pylist()) == "1"
        times = to_numpy(posts["created_at"]).astype("M8[us]")
        return LabeledPeriod(extract_features(rows["text"].combine_chunks()), labels, times, posts)

    return build_period(train), build_period(test)


def predict_prequentially(
    initial: ClassifierEnsemble, stream: LabeledPeriod, strategy: LabelingStrategy, seed: int = 0
) -> Floats:
    """Return each post's probability from a copy of `initial`, before it trains on that window.

    `strategy` selects the labels of `stream`. `seed` draws them and the windows' boundaries.
    """
    ensemble, rng = deepcopy(initial), np.random.default_rng(seed)
    if strategy == "frozen":
        return ensemble.predict_probabilities(stream.features)
    post_count = len(stream.labels)
    boundaries = range(rng.integers(_WINDOW_SIZE // 2, _WINDOW_SIZE), post_count - 1, _WINDOW_SIZE)
    probabilities = np.empty(post_count, np.float32)
    for window in np.split(np.arange(post_count), boundaries):
        features, budget = stream.features[window], int(_LABEL_BUDGET_FRACTION * len(window))
        probabilities[window] = ensemble.predict_probabilities(features)
        if strategy == "chosen":
            labeled = ensemble.select_posts_to_label(features, budget)
        else:
            labeled = rng.permutation(len(window))[: budget if strategy == "random" else None]
        ensemble.update_from_window(features, labeled, stream.labels[window][labeled])
    return probabilities


def run_labeling_strategies(
    initial: ClassifierEnsemble, stream: LabeledPeriod, seed_count: int
) -> StrategyProbabilities:
    """Return the probabilities for `stream` under each strategy, for `seed_count` seeds."""
    results = {}
    for strategy in _STRATEGIES:
        seeds = range(1 if strategy == "frozen" else seed_count)
        results[strategy] = [predict_prequentially(initial, stream, strategy, s) for s in seeds]
    return results


def tabulate_accuracy_by_month(stream: LabeledPeriod, results: StrategyProbabilities) -> pa.Table:
    """Return the balanced accuracy of `results` in each month, in the test months, and in all."""
    months = stream.times.astype("M8[M]")
    masks = {str(month): months == month for month in np.unique(months)}
    totals = {f"from {TEST_START_MONTH}": months >= TEST_START_MONTH, "all": ~np.isnat(months)}
    rows = [
        {"months": name, **_summarize_accuracy(stream.labels[mask], mask, results, name in totals)}
        for name, mask in (masks | totals).items()
        if 0 < stream.labels[mask].sum() < mask.sum()
    ]
    return pa.Table.from_pylist(rows)


def _summarize_accuracy(
    labels: BoolArray, mask: BoolArray, results: StrategyProbabilities, include_gap: bool
) -> dict[str, Any]:
    """Return the mean and deviation over the seeds, and the closed fraction of the gap to `all`."""
    means = {}
    row: dict[str, Any] = {"posts": len(labels), "unrelated": int((~labels).sum())}
    for strategy, runs in results.items():
        accuracies = np.array([compute_balanced_accuracy(run[mask] >= 0.5, labels) for run in runs])
        means[strategy] = accuracies.mean()
        row[strategy] = round(accuracies.mean(), 3)
        if strategy != "frozen":
            row[f"{strategy}_sd"] = round(accuracies.std(), 3)
    gap = means["all"] - means["frozen"]
    for strategy in ("random", "chosen"):
        gain = means[strategy] - means["frozen"]
        row[f"gap_closed_{strategy}"] = round(gain / gap, 2) if include_gap and gap > 0 else None
    return row


def sweep_hyperparameters(train: LabeledPeriod, test: LabeledPeriod, seed_count: int) -> pa.Table:
    """Vary one hyperparameter at a time, on the months of `test` before TEST_START_MONTH."""
    stream, rows = test.filter_posts(test.times < TEST_START_MONTH), []
    for name, values in _GRID.items():
        for value in values:
            config = DEFAULT_ENSEMBLE_CONFIG._replace(**{name: value})
            initial = ClassifierEnsemble(train.features, train.labels, config)
            results = run_labeling_strategies(initial, stream, seed_count)
            overall = tabulate_accuracy_by_month(stream, results).to_pylist()[-1]
            rows.append({"setting": f"{name}={value}"} | {key: overall[key] for key in _STRATEGIES})
    return pa.Table.from_pylist(rows)


def evaluate_weak_signal_events(
    model: ModelBundle, stream: LabeledPeriod, results: StrategyProbabilities
) -> pa.Table:
    """Count the events in the test months of `stream`, as the mean over the seeds of `results`.

    The true labels give the `real` events, which are `found` by one of the same time and place. An
    event is `false` if neither post that raised it is labelled relevant.
    """
    is_test = stream.times >= TEST_START_MONTH
    _, labels, _, posts = stream.filter_posts(is_test)
    relevant_keys = set(posts["post_key"].filter(from_numpy(labels)).to_pylist())
    real = _detect_weak_events(model, _add_scores(posts, labels))
    scored_runs = {"filter": [load_classifier(model).classify_posts(posts)]}
    for strategy, runs in results.items():
        scored_runs[strategy] = [_add_scores(posts, run[is_test] >= 0.5) for run in runs]
    rows = []
    for name, tables in scored_runs.items():
        counts = []
        for events in (_detect_weak_events(model, scored) for scored in tables):
            found = sum(any(_is_same_event(truth, event) for event in events) for truth in real)
            false = sum(relevant_keys.isdisjoint(p.post_key for p in e.first_posts) for e in events)
            counts.append((len(real), len(events), found, false))
        names = ("scored_by", "real", "raised", "found", "false")
        rows.append(dict(zip(names, (name, *np.mean(counts, axis=0).round(1)), strict=True)))
    return pa.Table.from_pylist(rows)


def _add_scores(posts: pa.Table, is_relevant: np.ndarray) -> pa.Table:
    """Score the relevant posts as informative. None is first-hand, so there is no burst."""
    posts = posts.append_column("topic", to_string_array(["landslide"] * len(posts)))
    posts = posts.append_column("informative", from_numpy(is_relevant.astype(np.float32)))
    return posts.append_column("firsthand", from_numpy(np.zeros(len(posts), np.float32)))


def _detect_weak_events(model: ModelBundle, scored: pa.Table) -> list[Event]:
    return [event for event in detect_events(scored, model).events if event.weak]


def _is_same_event(one: Event, other: Event) -> bool:
    if one.lat is None or one.lon is None or other.lat is None or other.lon is None:
        return False
    max_km = WEAK_EVENT_SEPARATION_KM + max(one.radius_km or 0, other.radius_km or 0)
    overlaps = one.started_at <= other.last_post_at and other.started_at <= one.last_post_at
    return overlaps and compute_distance_km(one.lat, one.lon, other.lat, other.lon) <= max_km
