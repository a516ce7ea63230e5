"""Image Co-occurrence Event detection (ICE): terms that burst together and co-occur in posts.

Each term's count series becomes an image, k-means clusters the images, co-occurrence splits the
clusters into branches, and burstiness ranks them. `docs/reference/discovery.md` lists the changes.
"""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.cluster.vq import kmeans2
from scipy.spatial.distance import squareform

from tocsin.discovery import volume_baseline
from tocsin.discovery.author_diversity import count_independent_authors, shares_only_one_phrase
from tocsin.discovery.bag_of_words import Int64Array
from tocsin.discovery.corpus import Corpus
from tocsin.discovery.story import StoryWithRows, build_story
from tocsin.discovery.story_candidates import CORE_QUANTILES, BurstIndex, merge_similar_stories
from tocsin.discovery.term_bursts import MIN_BURST_LIFT, compute_burstiness, normalize_by_volume

FeatureMatrix = NDArray[np.float32]
_LANDMARK_COUNT = 384
_MIN_AUTHORS = 10  # independent ones
_MIN_LOG_RATIO = 15.0  # the log-likelihood ratio of a story's authors against the baseline
_MEAN_CLUSTER_SIZE = 84  # as in the paper: 100 clusters of 8,392 words
_MIN_COSINE = 0.15  # the mean cosine similarity at which two branches merge


def compute_gramian_fields(series: FeatureMatrix, size: int) -> FeatureMatrix:
    """Return the difference field sin(φi − φj) of each of `series`, pooled to `size` pixels.

    A field (Wang and Oates 2015) holds the angles between values. The series is scaled to [0, 1]:
    at [-1, 1] its extremes would be π apart, and the image of a single spike would be blank.
    """
    starts = np.arange(size) * series.shape[1] // size
    widths = np.maximum(np.diff(starts, append=series.shape[1]), 1).astype(np.float32)
    # The field is linear in the sines and in the cosines, so they can be averaged first.
    sines, cosines = (np.add.reduceat(x, starts, axis=1) / widths for x in _compute_sin_cos(series))
    products = sines[:, :, None] * cosines[:, None, :]
    return np.asarray(products - products.transpose(0, 2, 1))


def compute_pixel_features(series: FeatureMatrix) -> FeatureMatrix:
    """Return Nyström features with the inner products of the images of `series`, unrendered.

    The products are exact for up to `_LANDMARK_COUNT` series. More are projected onto that many.
    """
    sines, cosines = _compute_sin_cos(series)
    landmarks = np.unique(np.linspace(0, len(series) - 1, _LANDMARK_COUNT).astype(int))
    sin, cos = sines[landmarks].T.astype(float), cosines[landmarks].T.astype(float)
    products = 2 * ((sines @ sin) * (cosines @ cos) - (sines @ cos) * (cosines @ sin))
    values, vectors = np.linalg.eigh(products[landmarks])
    positive = values > max(1e-8 * values[-1], 0)
    return np.asarray(products @ (vectors[:, positive] / np.sqrt(values[positive])), np.float32)


def _compute_sin_cos(series: FeatureMatrix) -> tuple[FeatureMatrix, FeatureMatrix]:
    shifted = series - series.min(axis=1, keepdims=True)
    cosines = shifted / np.maximum(shifted.max(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    return np.sqrt(1 - cosines**2), cosines


def discover_stories(
    corpus: Corpus, embed_series: Callable[[FeatureMatrix], FeatureMatrix] = compute_pixel_features
) -> list[StoryWithRows]:
    """Return the stories in `corpus`. `embed_series` computes the features of series' images."""
    if len(corpus) < _MIN_AUTHORS:
        return []
    index, branches = BurstIndex(corpus), list[Int64Array]()
    if len(index.bursts.term_ids):
        for cluster in cluster_by_kmeans(embed_series(index.bursts.series)):
            branches += _split_by_cooccurrence(cluster, index.burst_post_matrix)
    validated = (_check_candidate(index, *pair) for pair in index.iter_candidates(branches))
    accepted = [rows for rows in validated if rows is not None]
    for rows, baseline in volume_baseline.find_volume_spikes(index.timeline):
        if _count_nonspam_authors(corpus, rows) >= max(MIN_BURST_LIFT * baseline, _MIN_AUTHORS):
            accepted.append(rows)
    merged = merge_similar_stories(index, accepted)
    results = [build_story("ice", corpus, rows, _score_story(index, rows)) for rows in merged]
    return sorted(results, key=lambda result: -result.story.score)


def cluster_by_kmeans(features: FeatureMatrix) -> list[Int64Array]:
    """Return the rows of each cluster that k-means finds in the normalized `features`."""
    cluster_count = -(-len(features) // _MEAN_CLUSTER_SIZE)
    if cluster_count == 1:
        return [np.arange(len(features))]
    points = features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)
    centroids = points[np.random.default_rng(0).choice(len(points), cluster_count, replace=False)]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # for an empty cluster
        _, labels = kmeans2(points, centroids, iter=20, minit="matrix")
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


def _split_by_cooccurrence(cluster: Int64Array, posts: sparse.csr_array) -> list[Int64Array]:
    """Split `cluster` into branches of co-occurring bursts. `posts` has a row for each burst."""
    if len(cluster) == 1:
        return [cluster]
    products = (posts[cluster] @ posts[cluster].T).toarray()
    cosines = products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))
    distances = squareform(np.maximum(1 - cosines, 0), checks=False)
    labels = fcluster(linkage(distances, "average"), 1 - _MIN_COSINE, "distance")
    return [cluster[labels == label] for label in np.unique(labels)]


def _check_candidate(index: BurstIndex, bursts: Int64Array, rows: Int64Array) -> Int64Array | None:
    """Return the trimmed `rows` of `bursts`, or None if they are spam, periodic or by chance."""
    if len(rows) < _MIN_AUTHORS:
        return None
    timeline = index.timeline
    first, last = np.quantile(timeline.interval_indices[rows], CORE_QUANTILES, method="nearest")
    start_row, stop_row = timeline.interval_offsets[[first, last + 1]]
    # One rule selects the posts of the core and those of other times, so that they are comparable.
    terms = np.unique(index.bursts.term_ids[bursts])
    matches = index.find_matching_posts(terms, slice(start_row, stop_row))
    core = matches[slice(*matches.searchsorted([start_row, stop_row]))]
    author_count = _count_nonspam_authors(index.corpus, core) if len(core) >= _MIN_AUTHORS else 0
    if author_count < _MIN_AUTHORS:
        return None
    baseline = volume_baseline.estimate_baseline_rate(timeline, matches, first, last + 1)
    # The baseline is in post weights, which discount a text that recurs at other times.
    count = min(author_count, timeline.post_weights[core].sum())
    is_significant = baseline.compute_log_likelihood_ratio(count) >= _MIN_LOG_RATIO
    return volume_baseline.trim_to_burst(timeline, rows, baseline) if is_significant else None


def _count_nonspam_authors(corpus: Corpus, rows: Int64Array) -> float:
    return 0 if shares_only_one_phrase(corpus, rows) else count_independent_authors(corpus, rows)


def _score_story(index: BurstIndex, rows: Int64Array) -> float:
    """Weight the burstiness by the author count: alone, it would rank the smallest spike first."""
    counts = index.timeline.sum_weights_by_interval(rows)
    burstiness = compute_burstiness(normalize_by_volume(counts, index.timeline.volume))
    return count_independent_authors(index.corpus, rows) * (1 + burstiness) / 2
