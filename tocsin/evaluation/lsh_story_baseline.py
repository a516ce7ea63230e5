"""The baseline of Kumar's thesis: first-story detection by locality-sensitive hashing.

Petrović, Osborne and Lavrenko, "Streaming First Story Detection with Application to Twitter",
2010. Random hyperplanes find each post's nearest earlier one by the cosine of TF-IDF vectors, and a
post joins that one's thread if it is near enough. A story is a thread with many authors and a high
word entropy, since spam is repetitive. The paper ranks threads by their growth in a window. Here a
thread must have most of its posts within one day, which excludes permanent subjects.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from tocsin.discovery.bag_of_words import BagOfWords, Float64Array, Int64Array
from tocsin.discovery.corpus import Corpus
from tocsin.discovery.story import StoryWithRows, build_story
from tocsin.timestamps import MICROS_PER_DAY

_HASH_BITS, _TABLE_COUNT, _BUCKET_SIZE = 13, 70, 8
_RECENT_POST_COUNT = 2000  # These are compared exhaustively, since hashing misses far neighbours.
# The best of a grid search on the tuning streams.
_MAX_DISTANCE, _MIN_AUTHOR_COUNT, _MIN_ENTROPY_BITS, _MIN_PEAK_DAY_FRACTION = 0.775, 15, 6.0, 0.9


def discover_stories(corpus: Corpus) -> list[StoryWithRows]:
    """Return the threads of `corpus` that are stories, by descending number of authors."""
    nearest, distances = find_nearest_earlier_posts(corpus)
    roots = np.where(distances < _MAX_DISTANCE, nearest, np.arange(len(corpus)))
    while (roots[roots] != roots).any():
        roots = roots[roots]
    threads = []
    for root in np.flatnonzero(np.bincount(roots) >= _MIN_AUTHOR_COUNT):
        rows = np.flatnonzero(roots == root)
        author_count = len(np.unique(corpus.author_hashes[rows]))
        if author_count >= _MIN_AUTHOR_COUNT and _is_varied_burst(corpus, rows):
            threads.append((author_count, rows))
    threads.sort(key=lambda thread: -thread[0])
    return [build_story("lsh", corpus, rows, author_count) for author_count, rows in threads]


def find_nearest_earlier_posts(bags: BagOfWords) -> tuple[Int64Array, Float64Array]:
    """Return the index of each post's nearest earlier one in `bags`, and its cosine distance."""
    shape = (len(bags.term_hashes), _TABLE_COUNT * _HASH_BITS)
    signs = np.random.default_rng(0).integers(2, size=shape, dtype="i1")
    return _search_neighbors(bags.row_offsets, bags.term_ids, signs)


def _is_varied_burst(corpus: Corpus, rows: Int64Array) -> bool:
    _, counts = np.unique(corpus.term_ids[corpus.get_entry_indices(rows)[0]], return_counts=True)
    frequencies, times = counts / counts.sum(), corpus.timestamps[rows]
    is_varied = -frequencies @ np.log2(frequencies) >= _MIN_ENTROPY_BITS
    peak_day_count = max(times.searchsorted(times + MICROS_PER_DAY) - np.arange(len(rows)))
    return bool(is_varied and peak_day_count >= _MIN_PEAK_DAY_FRACTION * len(rows))


@njit(cache=True)
def _search_neighbors(
    offsets: Int64Array, term_ids: NDArray[np.int32], signs: NDArray[np.int8]
) -> tuple[Int64Array, Float64Array]:
    post_count = len(offsets) - 1
    nearest, distances = np.arange(post_count), np.ones(post_count)
    weights = np.empty(len(term_ids))
    document_counts, dense = np.zeros(len(signs)), np.zeros(len(signs))
    buckets = np.full((_TABLE_COUNT, 1 << _HASH_BITS, _BUCKET_SIZE), -1)
    insert_counts = np.zeros((_TABLE_COUNT, 1 << _HASH_BITS), np.int64)
    for post in range(post_count):
        terms = term_ids[offsets[post] : offsets[post + 1]]
        vector = weights[offsets[post] : offsets[post + 1]]
        if not len(terms):
            continue
        document_counts[terms] += 1
        vector[:] = np.log((post + 2) / document_counts[terms])
        vector /= np.sqrt(np.sum(vector**2))
        dense[terms] = vector
        projections = np.zeros(signs.shape[1])
        for index, term in enumerate(terms):
            for plane in range(len(projections)):
                projections[plane] += vector[index] * (2 * signs[term, plane] - 1)
        candidates = list(range(max(post - _RECENT_POST_COUNT, 0), post))
        for table in range(_TABLE_COUNT):
            code = 0
            for bit in range(_HASH_BITS):
                code = 2 * code + (projections[table * _HASH_BITS + bit] > 0)
            candidates.extend([int(other) for other in buckets[table, code] if other >= 0])
            buckets[table, code, insert_counts[table, code] % _BUCKET_SIZE] = post
            insert_counts[table, code] += 1
        for other in candidates:
            distance = 1.0
            for entry in range(offsets[other], offsets[other + 1]):
                distance -= dense[term_ids[entry]] * weights[entry]
            if distance < distances[post]:
                nearest[post], distances[post] = other, distance
        dense[terms] = 0
    return nearest, distances
