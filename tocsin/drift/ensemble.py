"""The LITMUS classifier ensemble: member selection, drift detection, update and generation."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from tocsin.columnar.conversion import normalize_rows
from tocsin.drift.ensemble_member import (
    BoolArray,
    EnsembleMember,
    compute_balanced_accuracy,
    fit_logistic_model,
)
from tocsin.filtering.cnn_weights import Floats

_MIN_LABELS_PER_CLASS = 20  # With fewer, a drop in recall is mostly noise.
_BIAS_INPUT = 0.3  # Small, so that a few labels do not shift every prediction.
_SIMILARITY_EXPONENT = 4  # Applied to the cosine, so that only close posts count as similar.


class EnsembleConfig(NamedTuple):
    """Hyperparameters. `tocsin evaluate drift --show tuning` compares alternatives."""

    nearest_member_count: int = 5
    band_mass: float = 0.6  # the paper's Δ: the fraction of a window in its density band
    training_quantile: float = 0.99  # the paper's λ: the distance up to which a member trains
    divergence: float = 0.3  # the drift threshold: 1% of windows of 200 posts exceed 0.12 by chance
    recall_drop_threshold: float = 0.1
    initial_ridge: float = 0.3  # regularizes the first member's weights towards zero
    trust: float = 0.25  # scales those weights, which are overconfident on new posts
    ridge: float = 0.3  # regularizes each member towards its initial weights
    max_examples: int = 2000
    max_members: int = 8


DEFAULT_ENSEMBLE_CONFIG = EnsembleConfig()


class DriftResult(NamedTuple):
    """The drift test of one window."""

    divergence: float  # from the most similar member
    accuracy: float | None  # balanced, before the update, or None with too few labels
    recall_dropped: bool  # in either class
    drifted: bool


class ClassifierEnsemble:
    """Starts with one member, fitted with `config` to the feature rows `posts` and `labels`."""

    def __init__(
        self, posts: Floats, labels: BoolArray, config: EnsembleConfig = DEFAULT_ENSEMBLE_CONFIG
    ) -> None:
        self._config, self._origin = config, posts.mean(axis=0)
        inputs = self._build_inputs(posts)
        prior = np.zeros(inputs.shape[1], np.float32)
        weights = fit_logistic_model(inputs, labels, prior, config.initial_ridge)
        accuracy = compute_balanced_accuracy(inputs @ weights > 0, labels) or 0.5
        self.members = [EnsembleMember(posts, config.trust * weights, accuracy)]
        self._unassigned_inputs, self._unassigned_labels = inputs[:0], labels[:0]  # in no band
        self._hits: dict[bool, BoolArray] = {}  # by class, from the last window with enough labels

    def predict_probabilities(self, posts: Floats) -> Floats:
        """Return the probability that each of `posts` is related, from its nearest members."""
        distances, inputs = self._compute_distances(posts), self._build_inputs(posts)
        scores = np.array([[member.accuracy] for member in self.members]) * (1 - distances)
        weights = softmax(np.where(self._select_nearest(distances), scores, -np.inf), axis=0)
        votes = weights * [member.predict_probabilities(inputs) for member in self.members]
        probabilities: Floats = votes.sum(axis=0)
        return probabilities

    def select_posts_to_label(self, posts: Floats, count: int) -> NDArray[np.intp]:
        """Return the indices of the best `count` of `posts`, by density-weighted uncertainty.

        A story has many paraphrases, so one label can resolve many posts.
        """
        probabilities = self.predict_probabilities(posts)
        uncertainty = np.sqrt(probabilities * (1 - probabilities))
        centered = self._build_inputs(posts)[:, :-1]
        similarity = (centered @ centered.T).clip(0, 1) ** _SIMILARITY_EXPONENT
        selected: list[int] = []
        for _ in range(min(count, len(posts))):
            utility = uncertainty * (similarity @ uncertainty)
            utility[selected] = -1
            selected.append(int(utility.argmax()))
            uncertainty *= 1 - similarity[selected[-1]]
        return np.array(selected, np.intp)

    def update_from_window(
        self, window: Floats, labeled_indices: NDArray[np.intp], labels: BoolArray
    ) -> DriftResult:
        """Test `window` for drift, then train on its rows at `labeled_indices` with `labels`."""
        config, limit, posts = self._config, self._config.max_examples, window[labeled_indices]
        result, inputs = self._test_for_drift(window, posts, labels), self._build_inputs(posts)
        unassigned = np.ones(len(posts), bool)
        nearest = self._select_nearest(self._compute_distances(posts))
        for member, is_near in zip(self.members, nearest, strict=True):
            distribution = member.distribution
            unassigned &= ~(is_near & distribution.is_in_density_band(posts, config.band_mass))
            max_distance = distribution.radius.inv_cdf(config.training_quantile)
            mask = is_near & (distribution.compute_distances(posts) <= max_distance)
            predicted = member.predict_probabilities(inputs[mask]) >= 0.5
            accuracy = compute_balanced_accuracy(predicted, labels[mask]) or member.accuracy
            member.accuracy = (member.accuracy + accuracy) / 2
            member.partial_fit(inputs[mask], labels[mask], config.ridge, limit)
        self._unassigned_inputs = np.vstack([self._unassigned_inputs, inputs[unassigned]])[-limit:]
        self._unassigned_labels = np.append(self._unassigned_labels, labels[unassigned])[-limit:]
        if result.drifted:
            self._add_member(window)
        return result

    def _test_for_drift(self, window: Floats, posts: Floats, labels: BoolArray) -> DriftResult:
        divergence = min(m.distribution.compute_kl_divergence(window) for m in self.members)
        predicted = self.predict_probabilities(posts) >= 0.5
        # Test each class separately, because reports give only positive labels.
        hits = {label: predicted[labels == label] == label for label in (False, True)}
        hits = {label: mask for label, mask in hits.items() if len(mask) >= _MIN_LABELS_PER_CLASS}
        dropped = any(self._has_dropped(self._hits[c], hits[c]) for c in hits.keys() & self._hits)
        self._hits |= hits
        accuracy = compute_balanced_accuracy(predicted, labels) if len(hits) == 2 else None
        drifted = divergence > self._config.divergence or dropped
        return DriftResult(divergence, accuracy, dropped, drifted)

    def _has_dropped(self, before: BoolArray, after: BoolArray) -> bool:
        noise = (1 / len(before) + 1 / len(after)) ** 0.5  # an upper bound of two standard errors
        return bool(before.mean() - after.mean() > max(self._config.recall_drop_threshold, noise))

    def _add_member(self, window: Floats) -> None:
        """Start from the nearest member's weights: a few labels cannot train one from zero."""
        parent = min(self.members, key=lambda m: m.distribution.compute_distances(window).mean())
        child = EnsembleMember(window, parent.weights, parent.accuracy)
        inputs, labels = self._unassigned_inputs, self._unassigned_labels
        child.partial_fit(inputs, labels, self._config.ridge, self._config.max_examples)
        self._unassigned_inputs, self._unassigned_labels = inputs[:0], labels[:0]
        if len(self.members) >= self._config.max_members:
            self.members.remove(min(self.members, key=lambda member: member.accuracy))
        self.members.append(child)

    def _compute_distances(self, posts: Floats) -> Floats:
        return np.array([member.distribution.compute_distances(posts) for member in self.members])

    def _select_nearest(self, distances: Floats) -> BoolArray:
        return distances.argsort(axis=0).argsort(axis=0) < self._config.nearest_member_count

    def _build_inputs(self, posts: Floats) -> Floats:
        bias = np.full((len(posts), 1), _BIAS_INPUT, np.float32)
        return np.hstack([normalize_rows(posts - self._origin), bias])
