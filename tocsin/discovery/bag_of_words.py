"""Texts as sets of term ids in compressed sparse rows, and aggregates that copy no entries."""

from functools import cached_property

import numpy as np
from numba import njit
from numpy.typing import NDArray

from tocsin.text.tokenizer import WordHashes

Int64Array = NDArray[np.int64]
Int32Array = NDArray[np.int32]
Float64Array = NDArray[np.float64]
BoolArray = NDArray[np.bool_]


class BagOfWords:
    """The distinct terms of text `i` are the entries `term_ids[offsets[i] : offsets[i + 1]]`."""

    def __init__(self, offsets: Int64Array, term_ids: Int32Array, term_hashes: WordHashes) -> None:
        self.row_offsets = offsets
        self.term_ids = term_ids  # numbered from 0, in order of appearance
        self.term_hashes = term_hashes  # by term id; stable across runs

    def __len__(self) -> int:
        return len(self.row_offsets) - 1

    @cached_property
    def document_frequencies(self) -> Int64Array:
        """The number of texts that contain each term."""
        return self.count_terms(np.arange(len(self)))[0]

    def get_row_lengths(self, rows: Int64Array) -> Int64Array:
        """Return the term count of each of `rows`."""
        return self.row_offsets[rows + 1] - self.row_offsets[rows]

    def get_entry_indices(self, rows: Int64Array) -> tuple[Int64Array, Int64Array]:
        """Return the index of each entry of `rows` in `term_ids`, and that of its row in `rows`."""
        lengths = self.get_row_lengths(rows)
        row_indices = np.repeat(np.arange(len(rows)), lengths)
        shifts = self.row_offsets[rows] - lengths.cumsum() + lengths
        return shifts[row_indices] + np.arange(len(row_indices)), row_indices

    def count_terms(self, rows: Int64Array) -> tuple[Int64Array, Int64Array]:
        """Return for each term how many of `rows` contain it, and the index of its last entry."""
        counts, last_entries = np.zeros((2, len(self.term_hashes)), np.int64)
        _count_terms(self.row_offsets, self.term_ids, rows, counts, last_entries)
        return counts, last_entries

    def sum_term_weights(self, rows: Int64Array, weights: Float64Array) -> Float64Array:
        """Return for each of `rows` the sum of the `weights` of its terms."""
        return _sum_weights(self.row_offsets, self.term_ids, rows, weights)


@njit(cache=True, nogil=True)
def _count_terms(
    offsets: Int64Array, terms: Int32Array, rows: Int64Array, counts: Int64Array, last: Int64Array
) -> None:
    for row in rows:
        for entry in range(offsets[row], offsets[row + 1]):
            counts[terms[entry]] += 1
            last[terms[entry]] = entry


@njit(cache=True, nogil=True)
def _sum_weights(
    offsets: Int64Array, term_ids: Int32Array, rows: Int64Array, weights: Float64Array
) -> Float64Array:
    sums = np.zeros(len(rows))
    for index, row in enumerate(rows):
        for entry in range(offsets[row], offsets[row + 1]):
            sums[index] += weights[term_ids[entry]]
    return sums
