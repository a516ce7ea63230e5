from collections import Counter

import numpy as np
import pytest

from tocsin.evaluation import discovery_benchmark
from tocsin.evaluation.discovery_benchmark import evaluate_stories, summarize_verdicts
from tocsin.evaluation.synthetic_discovery_streams import (
    TEST_SEEDS,
    TUNING_SEEDS,
    generate_synthetic_stream,
    read_source_texts,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def sources(data):
    return read_source_texts(data, tuning=False)


def test_only_the_first_story_that_is_mostly_about_an_event_is_right():
    origins = np.repeat(["event:a", "event:b", "event:c", "spam:ring", "everyday"], 4)
    stories = [[0, 1, 16], [2, 3], [12, 13], [4, 5, 16, 17], [16, 17, 18], [8, 9, 10, 11]]
    metrics = evaluate_stories(origins, stories)
    assert metrics.verdicts == ["event", "repeat", "spam", "mixed", "everyday", "event"]
    assert summarize_verdicts([metrics]) == {
        "precision_at_5": 0.2,
        "precision": 0.333,
        "recall": 0.667,
        "f1": 0.444,
        "coverage": 0.75,
        "stories": 6,
        "repeats": 1,
        "spam": 1,
        "other": 2,
    }


def test_no_seed_or_crisis_is_both_tuned_on_and_reported(data, sources):
    tuning = read_source_texts(data, tuning=True).posts_by_crisis
    assert (len(tuning), len(sources.posts_by_crisis), len(tuning | sources.posts_by_crisis)) == (
        9,
        17,
        26,
    )
    assert max(TUNING_SEEDS) + 1 < min(TEST_SEEDS)


def test_a_seed_gives_one_stream(sources):
    one, again, other = (
        generate_synthetic_stream(sources, seed, size=1000).posts for seed in (1, 1, 2)
    )
    assert one == again != other


def test_ice_finds_the_events_that_are_a_hundredth_of_a_stream(sources, monkeypatch):
    stream = generate_synthetic_stream(sources, TEST_SEEDS[0])
    kinds = Counter(origin.partition(":")[0] for origin in stream.origins.tolist())
    assert kinds["event"] <= len(stream.posts) / 100 < min(kinds["spam"], kinds["habit"])
    hours = Counter(time.hour for time in stream.posts["created_at"].to_pylist())
    assert hours[18] > 3 * hours[5]

    monkeypatch.setattr(discovery_benchmark.streams, "read_source_texts", lambda *_: sources)
    monkeypatch.setattr(discovery_benchmark.streams, "TEST_SEEDS", TEST_SEEDS[:1])
    trials = discovery_benchmark.run_trials(None, ["ice"], tuning=False)
    [row] = discovery_benchmark.tabulate_method_metrics(trials).to_pylist()
    assert row["precision_at_5"] >= 0.8
    assert row["spam"] == row["without_events"] == 0
    assert len(discovery_benchmark.tabulate_story_verdicts(trials)) == row["stories"]
