"""Kumar's method: a story is a compression cluster of original posts by many authors."""

from collections import defaultdict

import numpy as np

from tocsin.discovery.bag_of_words import BoolArray, Int64Array
from tocsin.discovery.cluster_term_counts import ClusteredCorpus, TermCounts
from tocsin.discovery.compression_clustering import MAX_IDLE_MICROS, CompressionClusterer
from tocsin.discovery.corpus import Corpus
from tocsin.discovery.story import StoryWithRows, build_story
from tocsin.discovery.term_extraction import SHORT_TEXT_TERMS
from tocsin.timestamps import MICROS_PER_SECOND

METHOD_NAME = "compression"
MIN_CLUSTER_POSTS = 4  # for a cluster to be part of a story
_MIN_ENTROPY = 3.7  # of a story's authors, in bits: that of 13 authors with one post each
_MIN_TERM_COUNT, _MIN_TERM_LOG_RATIO, _MIN_TOTAL_LOG_RATIO = 3, 6, 15  # of the rising terms
_COMMON_TERM_SHARE, _MAX_COMMON_SHARE = 0.1, 0.7  # a near-duplicate has mostly common terms
_MAX_AUTHOR_POSTS, _MAX_AUTHOR_SHARE = 4, 0.02  # an author above both is not independent
_MIN_SPAM_POSTS, _MIN_INDEPENDENT_SHARE = 30, 0.5
# Besides the tags that nearly all posts have, a share of them must have a common term of high lift.
_TAG_SHARE, _MIN_VARIED_SHARE, _MIN_LIFT = 0.8, 0.3, 30
_LEADING_POSTS, _MAX_GAP_FACTOR = 10, 30  # the limit on an early gap, in median gaps
_MAX_COMPARED_TERMS = 20
_REFERENCE_BITS, _PSEUDOCOUNT = 3, 4.5  # as in the clusterer, but stricter on rare terms
# The bits that two clusters must save on each other's posts. The minimum rises with the size of
# the cluster, up to a cap, or two floods on one day would merge.
_MIN_MERGE_BITS, _BITS_PER_POST, _SIZE_CAP = 0.8, 0.05, 60


def discover_stories(corpus: Corpus) -> list[StoryWithRows]:
    """Return the stories in `corpus`, with the term frequencies of all of it as the baseline."""
    clusterer = CompressionClusterer()
    labels, positions = clusterer.assign_clusters(corpus, corpus.timestamps)
    corpus.release_memory()
    return extract_stories(ClusteredCorpus(corpus, labels, positions, clusterer.term_frequencies))


def extract_stories(clustered: ClusteredCorpus) -> list[StoryWithRows]:
    """Return the stories in `clustered`, scored by the perplexity of their independent authors."""
    filtered = (_drop_spam(clustered, rows) for rows in clustered.list_clusters(MIN_CLUSTER_POSTS))
    clusters = [rows for rows in filtered if len(rows) >= MIN_CLUSTER_POSTS]
    # A story opens several clusters before its terms co-occur. One merge can enable another.
    groups = _merge_clusters(clustered, _merge_clusters(clustered, clusters))
    results = filter(None, (_cluster_to_story(clustered, rows) for rows in groups))
    return sorted(results, key=lambda result: (-result.story.score, result.story.id))


def _drop_spam(clustered: ClusteredCorpus, rows: Int64Array) -> Int64Array:
    """Keep the independent `rows` of a mostly spam cluster, which may have absorbed an event."""
    if len(rows) < _MIN_SPAM_POSTS:
        return rows
    terms = clustered.count_terms(rows)
    independent = _mask_independent_posts(terms, clustered.corpus.author_hashes[rows])
    return rows[independent] if independent.mean() < _MIN_INDEPENDENT_SHARE else rows


def _merge_clusters(clustered: ClusteredCorpus, clusters: list[Int64Array]) -> list[Int64Array]:
    """Merge each of `clusters`, rows of `clustered`, into the most similar larger one, if any."""
    timestamps, groups = clustered.corpus.timestamps, list[Int64Array]()
    savings_by_term = defaultdict[int, dict[int, float]](dict)  # the bits that each group saves

    def is_near_in_time(rows: Int64Array, other: Int64Array) -> bool:
        gap_micros = timestamps[max(rows[0], other[0])] - timestamps[min(rows[-1], other[-1])]
        return bool(gap_micros < MAX_IDLE_MICROS)

    for rows in sorted(clusters, key=len, reverse=True):
        savings, shared_bits = _compute_savings(clustered, rows), defaultdict[int, float](float)
        for term, bits in savings.items():
            for group, group_bits in savings_by_term[term].items():
                shared_bits[group] += (bits * group_bits) ** 0.5
        min_bits = _MIN_MERGE_BITS + _BITS_PER_POST * min(len(rows), _SIZE_CAP)
        similar = (group for group, bits in shared_bits.items() if bits > min_bits)
        if candidates := [group for group in similar if is_near_in_time(rows, groups[group])]:
            group = max(candidates, key=shared_bits.__getitem__)
            groups[group] = np.union1d(groups[group], rows)
            savings = _compute_savings(clustered, groups[group])
        else:
            group = len(groups)
            groups.append(rows)
        for term, bits in savings.items():
            savings_by_term[term][group] = bits
    return groups


def _compute_savings(clustered: ClusteredCorpus, rows: Int64Array) -> dict[int, float]:
    """Return the bits that the top terms of the cluster `rows` save on its average post."""
    terms = clustered.count_terms(rows)
    shares = (terms.counts - 1) / len(rows)
    baseline = (terms.outside_counts + _PSEUDOCOUNT) / terms.outside_duration[0]
    bits = shares * (np.log2(np.maximum(shares / baseline, 1)) - _REFERENCE_BITS)
    bits *= terms.is_above_baseline(terms.stream_counts - terms.outside_counts)
    top = np.argsort(-bits, kind="stable")[: min(_MAX_COMPARED_TERMS, np.count_nonzero(bits > 0))]
    return dict(zip(terms.term_ids[top].tolist(), bits[top].tolist(), strict=True))


def _cluster_to_story(clustered: ClusteredCorpus, rows: Int64Array) -> StoryWithRows | None:
    if len(rows) < 2**_MIN_ENTROPY:
        return None
    terms, authors = clustered.count_terms(rows), clustered.corpus.author_hashes[rows]
    independent = _mask_independent_posts(terms, authors)
    counts = terms.count_terms_in_posts(independent)
    log_ratios = terms.compute_log_likelihood_ratios(counts)
    rising = (counts >= _MIN_TERM_COUNT) & (log_ratios >= _MIN_TERM_LOG_RATIO)
    if log_ratios[rising].sum() < _MIN_TOTAL_LOG_RATIO:
        return None
    members = terms.count_terms_per_post(rising) > 0
    independent &= members
    author_shares = np.unique(authors[independent], return_counts=True)[1] / independent.sum()
    entropy = float(-author_shares @ np.log2(author_shares))
    if entropy < _MIN_ENTROPY:
        return None
    if (tags := _mask_spam_tags(terms, independent, rising)).any():
        return _cluster_to_story(clustered, rows[terms.count_terms_per_post(tags) == 0])
    rows = _drop_early_outliers(clustered.corpus.timestamps, rows[members])
    return build_story(METHOD_NAME, clustered.corpus, rows, 2**entropy)


def _mask_independent_posts(terms: TermCounts, authors: Int64Array) -> BoolArray:
    """Return a mask of the posts that have original text, and `authors` with few posts."""
    common = terms.counts >= max(_COMMON_TERM_SHARE * len(authors), MIN_CLUSTER_POSTS)
    original = terms.count_terms_per_post(common) < _MAX_COMMON_SHARE * terms.post_lengths
    _, inverse, post_counts = np.unique(authors, return_inverse=True, return_counts=True)
    infrequent = post_counts[inverse] <= max(_MAX_AUTHOR_POSTS, _MAX_AUTHOR_SHARE * len(authors))
    return np.asarray(infrequent & (original | (terms.post_lengths <= SHORT_TEXT_TERMS)))


def _mask_spam_tags(terms: TermCounts, independent: BoolArray, rising: BoolArray) -> BoolArray:
    """Return a mask of the terms in most posts, if those are long and share nothing else."""
    counts = terms.count_terms_in_posts(independent)
    shares = counts / independent.sum()
    rare = shares >= _MIN_LIFT * terms.stream_counts / (terms.duration + terms.outside_duration)[1]
    others = (counts >= _MIN_TERM_COUNT) & (shares < _TAG_SHARE) & (rising | rare)
    varied = (terms.count_terms_per_post(others) > 0) | (terms.post_lengths <= SHORT_TEXT_TERMS)
    return np.asarray((shares >= _TAG_SHARE) & (varied[independent].mean() < _MIN_VARIED_SHARE))


def _drop_early_outliers(timestamps: Int64Array, rows: Int64Array) -> Int64Array:
    gaps = np.diff(timestamps[rows[: 2 * _LEADING_POSTS]])
    max_gap = _MAX_GAP_FACTOR * max(float(np.median(gaps)), MICROS_PER_SECOND)
    long_gaps = np.flatnonzero(gaps[: min(_LEADING_POSTS, len(rows) // 4)] > max_gap)
    return rows[long_gaps[-1] + 1 :] if len(long_gaps) else rows
