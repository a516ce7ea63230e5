"""Evaluates false alerts on synthetic weeks of everyday posts, with a daily cycle and memes.

Each distinct text is scored once. A week is then sampled as detector input rows: the posts that
pass the filter, and the volume sample of the rest.
"""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator

from tocsin.config.settings import DetectionSettings, Sensitivity
from tocsin.demo.detection_chart import save_detection_chart
from tocsin.detection.event_detector import EventDetector
from tocsin.detection.ground_truth import OnsetLabel, match_event_labels
from tocsin.detection.input_rows import INPUT_SCHEMA, SAMPLE_WEIGHT, build_input_rows
from tocsin.evaluation.labeled_recordings import Recordings
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.filtering.training.public_datasets import load_background_posts
from tocsin.model_bundle import ModelBundle
from tocsin.posts.schema import TIMESTAMP_TYPE
from tocsin.timestamps import HOURS_PER_DAY, MICROS_PER_SECOND, SECONDS_PER_DAY

_START_TIME = datetime(2024, 1, 1, tzinfo=UTC)
_WEEK_SECONDS = 7 * SECONDS_PER_DAY
_POSTS_PER_SECOND = 50
_DAILY_AMPLITUDE = 0.6  # The peak is four times the trough.
_MEME_COUNT = 2 * HOURS_PER_DAY * 7
_ONSET_DURATION, _UNSCORED_DURATION = timedelta(minutes=10), timedelta(minutes=15)


class BackgroundPosts(NamedTuple):
    """The held-out everyday posts, and the detector input rows of those that have a topic."""

    scored_posts: pa.Table
    topic_rows: pa.Table


def score_background_posts(data_directory: Path, model: ModelBundle) -> BackgroundPosts:
    """Score the held-out everyday posts in `data_directory` with `model`."""
    posts = load_background_posts(data_directory, held_out=True)
    keys = pa.array(map(str, range(len(posts))))
    times = pa.array([_START_TIME] * len(posts), TIMESTAMP_TYPE)
    for name in ("post_key", "id", "author", "created_at", "received_at"):
        posts = posts.append_column(name, times if name.endswith("_at") else keys)
    scored = load_classifier(model).classify_posts(posts)
    return BackgroundPosts(scored, build_input_rows(scored).filter(pc.field("topic").is_valid()))


def tabulate_false_firsthand_rates(background: BackgroundPosts) -> pa.Table:
    """Return the `background` posts per million with a topic and `firsthand` of 0.5 or more."""
    posts, rows = background.scored_posts.to_pandas(), []
    is_flagged = (posts["firsthand"] >= 0.5) & posts["topic"].notna()
    for lang, flags in [("all", is_flagged), *is_flagged.groupby(posts["lang"])]:
        row = {"lang": lang, "posts": len(flags), "firsthand": int(flags.sum())}
        rows.append(row | {"per_million": round(flags.mean() * 1e6)})
    return pa.Table.from_pylist(rows)


def generate_background_week(background: BackgroundPosts, seed: int) -> pa.Table:
    """Return a week of detector input. Each post has a new author, and only memes repeat texts."""
    rng, topic_rows = np.random.default_rng(seed), background.topic_rows
    text_count = len(background.scored_posts)
    times = _sample_arrival_seconds(rng, len(topic_rows) / text_count)
    indices = rng.integers(max(len(topic_rows), 1), size=len(times))
    # The texts are a thousandth of the week, so one that is drawn again represents a similar one.
    parts = [_build_rows(rng, times, topic_rows.take(indices), is_distinct=True)]
    sampled_times = [_sample_arrival_seconds(rng, 1 / SAMPLE_WEIGHT)]
    for meme in rng.integers(text_count, size=_MEME_COUNT):
        post_count, decay_seconds = int(10 ** rng.uniform(2, 4)), 10 ** rng.uniform(1.5, 3.5)
        times = rng.uniform(0, _WEEK_SECONDS) + rng.gamma(2, decay_seconds, post_count)
        if meme < len(topic_rows):
            parts.append(_build_rows(rng, times, topic_rows.take([meme] * post_count)))
        else:
            sampled_times.append(times[rng.random(post_count) < 1 / SAMPLE_WEIGHT])
    times = np.concatenate(sampled_times)
    volume_row = {"weight": SAMPLE_WEIGHT, "phrases": [], "long": False}
    volume = pa.Table.from_pylist([volume_row], INPUT_SCHEMA).take(np.zeros(len(times), int))
    return pa.concat_tables([*parts, _build_rows(rng, times, volume)])


def shift_posts(posts: pa.Table, shift: timedelta) -> pa.Table:
    """Return `posts` with `shift` added to `created_at`."""
    index = posts.column_names.index("created_at")
    return posts.set_column(index, "created_at", pc.add(posts["created_at"], shift))


def distribute_onsets_over_week(recordings: Recordings) -> tuple[pa.Table, list[OnsetLabel]]:
    """Return the first ten minutes of each onset of `recordings`, evenly spaced, and labels."""
    onsets = [(r.scored_posts, x) for r in recordings for x in r.labels if x.kind == "onset"]
    parts, labels, time = [], [], pc.field("created_at")
    for index, (posts, onset) in enumerate(onsets):
        start = _START_TIME + timedelta(seconds=int(_WEEK_SECONDS * (index + 0.5) / len(onsets)))
        in_onset = (time >= onset.start) & (time < onset.start + _ONSET_DURATION)
        parts.append(shift_posts(build_input_rows(posts).filter(in_onset), start - onset.start))
        labels.append(OnsetLabel("onset", start, topic=onset.topic))
        labels.append(OnsetLabel("unscored", start, start + _UNSCORED_DURATION))
    return pa.concat_tables(parts), labels


def count_alerts(
    rows: pa.Table, model: ModelBundle, settings: DetectionSettings, **overrides: Any
) -> int:
    """Return how many events a new detector, given `overrides`, raises on the input `rows`."""
    return len(EventDetector(model, settings, **overrides).process_final_batch(rows).events)


def evaluate_unfiltered_weeks(
    background: BackgroundPosts, recordings: Recordings, model: ModelBundle, count: int, plot: Path
) -> pa.Table:
    """Return each sensitivity's false alerts in `count` weeks, and the onsets found in another."""
    weeks = [generate_background_week(background, seed) for seed in range(count)]
    onset_rows, labels = distribute_onsets_over_week(recordings)
    mixed_week = pa.concat_tables([generate_background_week(background, count), onset_rows])
    rows = []
    for sensitivity in get_args(Sensitivity):
        settings = DetectionSettings(sensitivity=sensitivity)
        false_counts = [count_alerts(week, model, settings) for week in weeks]
        result = EventDetector(model, settings).process_final_batch(mixed_week)
        metrics = match_event_labels(result.events, labels)
        if settings == DetectionSettings():
            save_detection_chart(result.scores, result.events, plot)
        row = {"sensitivity": sensitivity, "false_in_each_week": false_counts}
        row |= {"found": metrics.detected_count, "onsets": len(metrics.onsets)}
        rows.append(row | {"median_lag_s": metrics.median_lag_seconds})
    return pa.Table.from_pylist(rows)


def _sample_arrival_seconds(rng: Generator, fraction: float) -> np.ndarray:
    """Sample `fraction` of the week's arrivals, by thinning a Poisson process at the peak rate."""
    peak_count = _POSTS_PER_SECOND * (1 + _DAILY_AMPLITUDE) * fraction * _WEEK_SECONDS
    times = rng.uniform(0, _WEEK_SECONDS, rng.poisson(peak_count))
    rates = 1 + _DAILY_AMPLITUDE * np.sin(2 * np.pi * times / SECONDS_PER_DAY)
    return np.asarray(times[rng.random(len(times)) < rates / (1 + _DAILY_AMPLITUDE)])


def _build_rows(
    rng: Generator, seconds: np.ndarray, templates: pa.Table, is_distinct: bool = False
) -> pa.Table:
    authors = rng.integers(2**62, size=len(seconds))
    keys = pa.array(authors).cast(pa.string())
    micros = ((_START_TIME.timestamp() + seconds) * MICROS_PER_SECOND).astype(np.int64)
    columns = {name: templates[name] for name in INPUT_SCHEMA.names}
    columns |= {"post_key": keys, "id": keys, "author": authors}
    columns["created_at"] = pa.array(micros, TIMESTAMP_TYPE)
    columns["received_at"] = pa.nulls(len(seconds), TIMESTAMP_TYPE)
    if is_distinct:
        columns["long"] = np.zeros(len(seconds), bool)
    return pa.table(columns, INPUT_SCHEMA)
