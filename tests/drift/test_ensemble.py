import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tocsin.columnar.conversion import normalize_rows
from tocsin.drift.ensemble import DEFAULT_ENSEMBLE_CONFIG, ClassifierEnsemble
from tocsin.drift.ensemble_member import DistanceDistribution, compute_balanced_accuracy

AXES = np.eye(32, dtype=np.float32)
ALL_INDICES, NO_LABELS = np.arange(400), (np.empty(0, np.intp), np.empty(0, bool))


def make_window(seed, center_axis=0, label_axis=1):
    """Return posts around `center_axis`, and labels that are separable along `label_axis`."""
    rng = np.random.default_rng(seed)
    labels = rng.random(len(ALL_INDICES)) < 0.5
    noise = rng.normal(0, 0.1, (len(ALL_INDICES), len(AXES)))
    posts = AXES[center_axis] + np.outer(labels - 0.5, AXES[label_axis]) + noise
    return normalize_rows(posts.astype(np.float32)), labels


def measure_accuracy(ensemble, posts, labels):
    return compute_balanced_accuracy(ensemble.predict_probabilities(posts) >= 0.5, labels)


@pytest.fixture
def ensemble():
    return ClassifierEnsemble(*make_window(0))


@given(st.floats(0.1, 0.9))
def test_density_band_contains_its_probability_mass(mass):
    posts, _ = make_window(0)
    mask = DistanceDistribution.from_features(posts).is_in_density_band(posts, mass)
    assert mask.mean() == pytest.approx(mass, abs=0.08)


def test_same_distribution_is_not_drift(ensemble):
    for seed in range(1, 20):
        posts, labels = make_window(seed)
        assert not ensemble.update_from_window(posts, ALL_INDICES, labels).drifted
    assert len(ensemble.members) == 1


def test_distribution_shift_is_detected_once_without_labels(ensemble):
    assert ensemble.update_from_window(make_window(1, center_axis=5)[0], *NO_LABELS).drifted
    assert not ensemble.update_from_window(make_window(2, center_axis=5)[0], *NO_LABELS).drifted
    assert len(ensemble.members) == 2


def test_new_member_trains_on_unassigned_examples_and_old_member_is_unchanged(ensemble):
    posts, labels = make_window(1, center_axis=5, label_axis=6)
    old_weights = ensemble.members[0].weights
    assert measure_accuracy(ensemble, posts, labels) < 0.7
    ensemble.update_from_window(posts, ALL_INDICES, labels)
    assert measure_accuracy(ensemble, *make_window(2, center_axis=5, label_axis=6)) > 0.9
    assert measure_accuracy(ensemble, *make_window(3)) > 0.9
    assert (ensemble.members[0].weights == old_weights).all()


def test_concept_drift_is_detected_from_positive_labels_only(ensemble):
    posts, labels = make_window(1)
    assert not ensemble.update_from_window(posts, ALL_INDICES[labels], labels[labels]).drifted
    posts, labels = make_window(2)
    result = ensemble.update_from_window(posts, ALL_INDICES[~labels], ~labels[~labels])
    assert result.divergence < DEFAULT_ENSEMBLE_CONFIG.divergence
    assert result.recall_dropped
    assert result.drifted


def test_positive_only_labels_do_not_reduce_accuracy(ensemble):
    posts, labels = make_window(1)
    ensemble.update_from_window(posts, ALL_INDICES[labels], labels[labels])
    assert measure_accuracy(ensemble, *make_window(2)) > 0.95


def test_member_count_is_limited(ensemble):
    for center_axis in range(2, 20):
        ensemble.update_from_window(make_window(center_axis, center_axis)[0], *NO_LABELS)
    assert len(ensemble.members) == DEFAULT_ENSEMBLE_CONFIG.max_members


def test_selection_takes_one_post_per_story_and_the_largest_story_first(ensemble):
    stories = normalize_rows(AXES[0] + AXES[[7] * 5 + [8] * 20 + [9]])
    selected = ensemble.select_posts_to_label(stories, 2)
    second, first = sorted(selected)
    assert selected.tolist() == [first, second]
    assert second < 5 <= first < 25


def test_selection_prefers_an_uncertain_post(ensemble):
    assert ensemble.select_posts_to_label(normalize_rows(AXES[0] + AXES[[1, 7]]), 1).tolist() == [1]
