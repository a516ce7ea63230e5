"""An ensemble member: the distribution of a window of posts, and a logistic regression for it."""

from dataclasses import dataclass
from math import log
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from tocsin.columnar.conversion import normalize_rows
from tocsin.filtering.cnn_weights import Floats

BoolArray = NDArray[np.bool_]


@dataclass(frozen=True)
class DistanceDistribution:
    """High-dimensional posts lie in a shell around `centroid`, with a Gaussian `radius`."""

    centroid: Floats
    radius: NormalDist

    @classmethod
    def from_features(cls, posts: Floats) -> DistanceDistribution:
        """Fit the distribution to the feature rows `posts`."""
        centroid = normalize_rows(posts.mean(axis=0))
        return cls(centroid, _fit_normal(1 - posts @ centroid))

    def compute_distances(self, posts: Floats) -> Floats:
        """Return the cosine distance of each of `posts` from the centroid."""
        return 1 - posts @ self.centroid

    def is_in_density_band(self, posts: Floats, mass: float) -> NDArray[np.bool_]:
        """Return a mask of the `posts` in the densest band that has the probability `mass`."""
        half_width = self.radius.inv_cdf(0.5 + mass / 2) - self.radius.mean
        return np.abs(self.compute_distances(posts) - self.radius.mean) <= half_width

    def compute_kl_divergence(self, posts: Floats) -> float:
        """Return the Kullback-Leibler divergence of the distances of `posts` from `radius`."""
        reference, observed = self.radius, _fit_normal(self.compute_distances(posts))
        squared_error = observed.variance + (observed.mean - reference.mean) ** 2
        return log(reference.stdev / observed.stdev) + (squared_error / reference.variance - 1) / 2


class EnsembleMember:
    """Classifies posts like `window`, with an initial `accuracy`, regularized towards `prior`."""

    def __init__(self, window: Floats, prior: Floats, accuracy: float) -> None:
        self.distribution, self.accuracy = DistanceDistribution.from_features(window), accuracy
        self.weights = self._prior = prior
        self._inputs, self._labels = np.empty((0, len(prior)), np.float32), np.empty(0, bool)

    def predict_probabilities(self, inputs: Floats) -> Floats:
        """Return the probability that each row of `inputs` is related."""
        probabilities: Floats = expit(inputs @ self.weights)
        return probabilities

    def partial_fit(self, inputs: Floats, labels: BoolArray, ridge: float, limit: int) -> None:
        """Add `inputs` and `labels`, and refit the last `limit` examples with penalty `ridge`."""
        self._inputs = np.vstack([self._inputs, inputs])[-limit:]
        self._labels = np.append(self._labels, labels)[-limit:]
        # Reports give only positive labels. A fit to one class would predict only that class.
        if len(labels) and 0 < self._labels.mean() < 1:
            self.weights = fit_logistic_model(self._inputs, self._labels, self._prior, ridge)


def fit_logistic_model(inputs: Floats, labels: BoolArray, prior: Floats, ridge: float) -> Floats:
    """Fit class-balanced weights to `inputs` and `labels`, with penalty `ridge` around `prior`."""
    balance = 0.5 / np.where(labels, labels.mean(), 1 - labels.mean())

    def compute_loss(shift: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logits = (inputs @ (prior + shift).astype(np.float32)).astype(float)
        loss = balance @ (np.logaddexp(0, logits) - labels * logits) + ridge * (shift @ shift) / 2
        errors = (balance * (expit(logits) - labels)).astype(np.float32)
        return loss, errors @ inputs + ridge * shift

    result = minimize(compute_loss, np.zeros(len(prior)), jac=True, method="L-BFGS-B", tol=1e-5)
    weights: Floats = (prior + result.x).astype(np.float32)
    return weights


def compute_balanced_accuracy(predicted: BoolArray, labels: BoolArray) -> float | None:
    """Return the mean per-class recall of `predicted`, or None if `labels` lacks a class."""
    if labels.all() or not labels.any():
        return None
    return float(predicted[labels].mean() + 1 - predicted[~labels].mean()) / 2


def _fit_normal(distances: Floats) -> NormalDist:
    return NormalDist(float(distances.mean()), max(float(distances.std()), 1e-3))
