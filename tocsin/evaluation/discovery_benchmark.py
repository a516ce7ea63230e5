"""Evaluates the discovery methods and their baselines on the same synthetic streams.

A story matches an event if more than half of its posts belong to that event. Each event is
credited once, so a second story about it counts as wrong.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from tqdm import tqdm

from tocsin.discovery import image_cooccurrence_method as ice
from tocsin.discovery.corpus import Corpus
from tocsin.discovery.method_registry import find_stories
from tocsin.discovery.story import Story, StoryWithRows
from tocsin.evaluation import lsh_story_baseline
from tocsin.evaluation import synthetic_discovery_streams as streams

_PRECISION_TOP_K = 5
_BASELINES: dict[str, Callable[[Corpus], list[StoryWithRows]]] = {
    "lsh": lsh_story_baseline.discover_stories,
    # Identical images form a single cluster, which leaves the grouping to co-occurrence.
    "no-images": lambda corpus: ice.discover_stories(corpus, lambda x: np.ones_like(x[:, :1])),
}


class DiscoveryMetrics(NamedTuple):
    """The verdicts on the stories of one stream, in rank order."""

    verdicts: list[str]  # event, repeat, spam, habit, everyday or mixed
    majority_origins: list[str]  # the origin of most of each story's posts
    event_count: int  # in the stream
    coverage: list[float]  # for each detected event, the fraction of its posts in its story


class DiscoveryTrial(NamedTuple):
    """The result of one method on one stream."""

    method: str
    seed: int
    stories: list[Story]
    metrics: DiscoveryMetrics
    cpu_seconds: float


def run_trials(data_directory: Path, methods: Sequence[str], tuning: bool) -> list[DiscoveryTrial]:
    """Run `methods` on a stream for each test or `tuning` seed, and on one without events."""
    sources = streams.read_source_texts(data_directory, tuning)
    seeds = streams.TUNING_SEEDS if tuning else streams.TEST_SEEDS
    trials = []
    for seed in tqdm([*seeds, seeds[-1] + 1], unit=" streams", disable=None):
        event_count = streams.EVENT_COUNT if seed in seeds else 0
        posts, origins = streams.generate_synthetic_stream(sources, seed, event_count)
        for method in dict.fromkeys(methods):
            start = time.process_time()
            corpus, baseline = Corpus.from_table(posts), _BASELINES.get(method)
            results = baseline(corpus) if baseline else find_stories(corpus, method)
            seconds = time.process_time() - start
            metrics = evaluate_stories(origins, [rows for _, rows in results])
            trials.append(DiscoveryTrial(method, seed, [s for s, _ in results], metrics, seconds))
    return trials


def evaluate_stories(origins: NDArray[np.str_], story_rows: Sequence[Any]) -> DiscoveryMetrics:
    """Return a verdict on each story, from the `origins` of its posts at `story_rows`."""
    sizes = Counter(origins.tolist())
    metrics = DiscoveryMetrics([], [], sum(origin.startswith("event:") for origin in sizes), [])
    for rows in story_rows:
        [(origin, count)] = Counter(origins[rows].tolist()).most_common(1)
        subject = origin if 2 * count > len(rows) else "mixed"
        verdict = subject.partition(":")[0]
        if verdict == "event" and subject in metrics.majority_origins:
            verdict = "repeat"
        elif verdict == "event":
            metrics.coverage.append(count / sizes[origin])
        metrics.verdicts.append(verdict)
        metrics.majority_origins.append(subject)
    return metrics


def summarize_verdicts(metrics: Sequence[DiscoveryMetrics]) -> dict[str, float]:
    """Return the totals of `metrics`. Empty ranks among the top five count as wrong."""
    verdicts = Counter(verdict for stream in metrics for verdict in stream.verdicts)
    hit_count, story_count = verdicts["event"], verdicts.total()
    event_count = sum(stream.event_count for stream in metrics)
    top_hit_count = sum(stream.verdicts[:_PRECISION_TOP_K].count("event") for stream in metrics)
    coverage = [fraction for stream in metrics for fraction in stream.coverage]
    return {
        "precision_at_5": round(top_hit_count / (_PRECISION_TOP_K * len(metrics)), 3),
        "precision": round(hit_count / max(story_count, 1), 3),
        "recall": round(hit_count / max(event_count, 1), 3),
        "f1": round(2 * hit_count / max(story_count + event_count, 1), 3),
        "coverage": round(float(np.mean(coverage or [0])), 3),
        "stories": story_count,
        "repeats": verdicts["repeat"],
        "spam": verdicts["spam"],
        "other": story_count - hit_count - verdicts["repeat"] - verdicts["spam"],
    }


def tabulate_method_metrics(trials: Sequence[DiscoveryTrial]) -> pa.Table:
    """Return each method's metrics, its stories on the stream without events, and its CPU time."""
    rows = []
    for method in dict.fromkeys(trial.method for trial in trials):
        runs = [trial for trial in trials if trial.method == method]
        row: dict[str, Any] = {"method": method}
        row |= summarize_verdicts([run.metrics for run in runs if run.metrics.event_count])
        row["without_events"] = sum(len(run.stories) for run in runs if not run.metrics.event_count)
        row["cpu_seconds"] = round(float(np.median([run.cpu_seconds for run in runs])), 1)
        rows.append(row)
    return pa.Table.from_pylist(rows)


def tabulate_story_verdicts(trials: Sequence[DiscoveryTrial]) -> pa.Table:
    """Return every story of `trials` with its verdict."""
    rows = []
    for method, seed, stories, (verdicts, subjects, _, _), _ in trials:
        for story, verdict, subject in zip(stories, verdicts, subjects, strict=True):
            row = {"method": method, "seed": seed, "verdict": verdict, "subject": subject}
            rows.append(row | {"posts": story.posts, "keywords": " ".join(story.keywords)})
    return pa.Table.from_pylist(rows)
