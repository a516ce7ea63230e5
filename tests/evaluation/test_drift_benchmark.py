from unittest.mock import patch

import numpy as np
import pytest

from tocsin.drift.ensemble import ClassifierEnsemble
from tocsin.drift.ensemble_member import compute_balanced_accuracy
from tocsin.evaluation import drift_benchmark
from tocsin.evaluation.drift_benchmark import evaluate_weak_signal_events
from tocsin.model_bundle import load_model

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def periods(data):
    training, test = drift_benchmark.load_periods(data, load_model())
    return ClassifierEnsemble(training.features, training.labels), test


def test_a_label_affects_only_later_predictions(periods):
    ensemble, test = periods
    stream = test.filter_posts(np.arange(len(test.labels)) < 1000)
    flipped = stream._replace(labels=stream.labels ^ (np.arange(1000) >= 500))
    original, with_flipped = (
        drift_benchmark.predict_prequentially(ensemble, period, "all")
        for period in (stream, flipped)
    )
    assert (original[:501] == with_flipped[:501]).all()
    assert (original[701:] != with_flipped[701:]).any()


@pytest.mark.parametrize("strategy", ["random", "chosen"])
def test_the_ensemble_gets_one_label_in_twenty_at_most(periods, strategy):
    ensemble, test = periods
    with patch.object(ClassifierEnsemble, "update_from_window") as learn:
        drift_benchmark.predict_prequentially(ensemble, test, strategy)
    label_count = sum(len(call.args[2]) for call in learn.call_args_list)
    assert 0.049 < label_count / len(test.labels) <= 0.05


def test_true_labels_find_every_weak_event_and_no_false_one(periods):
    _, test = periods
    probabilities = test.labels.astype(np.float32)
    table = evaluate_weak_signal_events(
        load_model(), test, {"all": [probabilities], "random": [1 - probabilities]}
    )
    _, true, opposite = table.to_pylist()
    assert true["found"] == true["real"] > 0 == true["false"]
    assert opposite["false"] == opposite["raised"] > 0


def test_a_few_chosen_labels_beat_the_frozen_model(periods):
    ensemble, test = periods
    frozen, adapted = (
        compute_balanced_accuracy(
            drift_benchmark.predict_prequentially(ensemble, test, strategy) >= 0.5, test.labels
        )
        for strategy in ("frozen", "chosen")
    )
    assert adapted > frozen + 0.01
