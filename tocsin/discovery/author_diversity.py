"""Distinguishes many independent authors from copies of one text, or spam by a few accounts."""

import numpy as np
from scipy import sparse

from tocsin.discovery.bag_of_words import Float64Array, Int32Array, Int64Array
from tocsin.discovery.corpus import Corpus
from tocsin.discovery.term_bursts import compute_log_ratio
from tocsin.discovery.term_extraction import SHORT_TEXT_TERMS, sample_evenly

_MAX_POSTS_PER_AUTHOR = 4  # in one story, for an author to count as independent
_NEAR_DUPLICATE_OVERLAP = 0.5  # the share of their terms that near-duplicates have in common
_PHRASE_SHARE = 0.9  # a term in this share of the top term's posts is part of its phrase
_MIN_VARIED_SHARE = 0.3  # of a story's posts, that have a shared term outside that phrase
_MIN_LOG_RATIO = 8.0  # the log-likelihood ratio that makes a term a shared one
_SAMPLE_SIZE, _PARTITION_COUNT = 1000, 16


def compute_post_weights(corpus: Corpus, intervals: Int64Array) -> Float64Array:
    """Weight `corpus` so that near-duplicates, or an author's posts per `intervals`, sum to 1."""
    by_author = _count_occurrences(corpus.author_hashes * (intervals[-1] + 1) + intervals)
    return np.asarray(1 / np.maximum(_count_occurrences(corpus.near_duplicate_keys), by_author))


def count_independent_authors(corpus: Corpus, rows: Int64Array) -> float:
    """Estimate how many authors of `rows` in `corpus` have few posts and original text."""
    _, firsts, counts = np.unique(corpus.author_hashes[rows], return_index=True, return_counts=True)
    eligible = rows[np.sort(firsts[counts <= _MAX_POSTS_PER_AUTHOR])]
    if not len(eligible):
        return 0.0
    sample = sample_evenly(eligible, _SAMPLE_SIZE)
    entries, post_indices = corpus.get_entry_indices(sample)
    coordinates = np.ones(len(entries), np.float32), (post_indices, corpus.term_ids[entries])
    matrix = sparse.csr_array(coordinates, (len(sample), len(corpus.term_hashes)))
    overlaps = (matrix @ matrix.T).toarray()
    max_lengths = np.maximum.outer(overlaps.diagonal(), overlaps.diagonal())
    duplicates = (overlaps >= _NEAR_DUPLICATE_OVERLAP * max_lengths) & (overlaps > SHORT_TEXT_TERMS)
    return float(len(eligible) * (1 - np.tril(duplicates, -1).any(axis=1).mean()))


def shares_only_one_phrase(corpus: Corpus, rows: Int64Array) -> bool:
    """Return whether long `rows` of `corpus` share only one phrase or set of hashtags."""
    counts, _ = corpus.count_terms(rows)
    # The other posts are only a sample too: a term's absence from a few of them is weak evidence.
    share, totals = len(rows) / (len(corpus) + 1), corpus.document_frequencies
    frequent = np.flatnonzero(counts >= 3).tolist()
    ratios = [compute_log_ratio(float(counts[i]), float(totals[i]), share) for i in frequent]
    shared_terms = [i for i, ratio in zip(frequent, ratios, strict=True) if ratio >= _MIN_LOG_RATIO]
    if not shared_terms:
        return True
    if np.median(corpus.get_row_lengths(rows)) <= SHORT_TEXT_TERMS:
        return False
    top_term = shared_terms[counts[shared_terms].argmax()]
    cooccurrences, _ = corpus.count_terms(corpus.filter_rows_by_term(rows, top_term))
    outside_phrase = np.zeros(len(counts))
    outside_phrase[shared_terms] = cooccurrences[shared_terms] < _PHRASE_SHARE * counts[top_term]
    return bool(np.mean(corpus.sum_term_weights(rows, outside_phrase) > 0) < _MIN_VARIED_SHARE)


def _count_occurrences(keys: Int64Array) -> Int32Array:
    """Count by partition, since sorting all `keys` at once would take six times their memory."""
    occurrences = np.empty(len(keys), np.int32)
    partitions = keys.astype(np.uint16) % 251 % _PARTITION_COUNT
    for partition in range(_PARTITION_COUNT):
        rows = np.flatnonzero(partitions == partition)
        _, inverse, counts = np.unique(keys[rows], return_inverse=True, return_counts=True)
        occurrences[rows] = counts[inverse]
    return occurrences
