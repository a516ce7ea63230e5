"""Array types, and the sampling and top-k selection of rows."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tocsin.columnar.conversion import combine_chunks, from_numpy, to_numpy

Mask = NDArray[np.bool_]
IntArray = NDArray[np.signedinteger[Any]]


def take_texts(posts: pa.Table, rows: IntArray) -> pa.ChunkedArray:
    """Return the `text` of `posts` at the indices `rows`."""
    return posts["text"].take(from_numpy(rows))


def sample_evenly(rows: IntArray, max_count: int) -> IntArray:
    """Return at most `max_count` evenly spaced elements of `rows`."""
    return rows if len(rows) <= max_count else rows[np.arange(max_count) * len(rows) // max_count]


def find_top_indices(scores: NDArray[np.floating], count: int) -> IntArray:
    """Return the indices of the `count` highest positive `scores`. Ties go to the lower index."""
    threshold = np.partition(scores, -count)[-count] if len(scores) > count else 0
    rows = np.flatnonzero((scores >= threshold) & (scores > 0))
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]


def find_top_rows_per_group(
    groups: IntArray, scores: NDArray[np.floating], rows: IntArray, count: int
) -> IntArray:
    """Return, sorted, the `count` of `rows` with the highest `scores` in each of `groups`."""
    rows = rows[np.lexsort((-scores[rows], groups[rows]))]
    return np.sort(rows[np.arange(len(rows)) - groups[rows].searchsorted(groups[rows]) < count])


def encode_as_integers(values: pa.Array | pa.ChunkedArray) -> NDArray[np.int32]:
    """Return a code for each of `values`, numbered by first appearance, and -1 for null."""
    return to_numpy(combine_chunks(values).dictionary_encode().indices, -1)
