"""The input of the discovery methods: sorted posts' timestamps, authors and terms, without text."""

import mmap
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Any

import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import DTypeLike, NDArray
from scipy import sparse
from xxhash import xxh3_64_digest

from tocsin.columnar.conversion import from_numpy, to_numpy
from tocsin.columnar.thread_map import map_in_threads
from tocsin.discovery.bag_of_words import BagOfWords, Int32Array, Int64Array
from tocsin.discovery.term_extraction import SPELLING_SAMPLE_SIZE, sample_evenly, tokenize_texts
from tocsin.errors import TocsinError
from tocsin.text.tokenizer import WordHashes

_MAX_IN_MEMORY_BYTES = 16 << 20  # a small input needs no disk
CORPUS_COLUMNS = ("post_key", "id", "created_at", "author", "text")
CHUNK_BYTES = 4 << 20  # of posts that are tokenized at a time
_INDEX_BLOCK_ENTRIES, _MAX_INDEX_BLOCKS = 1 << 24, 16  # each block takes a pass over the posts


class MmapArray:
    """An append-only array in an unlinked file, memory-mapped so that the OS can evict it."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES, prefix="tocsin-")  # noqa: SIM115

    def __del__(self) -> None:
        with suppress(OSError):  # a full disk, which `write` has already reported
            self._file.close()

    def write(self, content: NDArray[Any] | pa.Buffer) -> None:
        """Append `content`. Raises TocsinError if the temporary directory is full."""
        try:
            self._file.write(pa.py_buffer(content))
            self._file.flush()
        except OSError as error:
            raise TocsinError(
                f"{gettempdir()}: {error.strerror}. Discovery needs about as much space there as "
                "its input takes uncompressed. Set TMPDIR to another directory."
            ) from error

    def to_array(self, dtype: DTypeLike) -> NDArray[Any]:
        """Return the written bytes as an array of `dtype`."""
        if self._file.tell() > _MAX_IN_MEMORY_BYTES:
            content = mmap.mmap(self._file.fileno(), 0)
            return np.ndarray(len(content) // np.dtype(dtype).itemsize, dtype, content)
        self._file.seek(0)
        return np.frombuffer(self._file.read(), dtype).copy()


def release_mapped_pages(*arrays: NDArray[Any]) -> None:
    """Release the resident pages of the memory-mapped `arrays`. They stay readable."""
    for array in arrays:
        if isinstance(array.base, mmap.mmap):
            array.base.madvise(mmap.MADV_DONTNEED)


class Corpus(BagOfWords):
    """The terms of the posts in `chunks`. `fetch` returns the few rows that a story displays."""

    def __init__(self, chunks: Iterable[pa.Table], fetch: Callable[[Int64Array], pa.Table]) -> None:
        timestamps, authors, keys, offsets, terms, lengths = (MmapArray() for _ in range(6))
        vocabulary = _TermVocabulary()
        post_count = entry_count = 0
        offsets.write(np.zeros(1, np.int64))
        for posts, bags in map_in_threads(lambda t: (t, tokenize_texts(t["text"])), chunks):
            timestamps.write(to_numpy(posts["created_at"]))
            authors.write(_hash_authors(posts["author"], post_count))
            keys.write(bags.compute_near_duplicate_keys(post_count))
            offsets.write(entry_count + bags.row_offsets[1:])
            terms.write(vocabulary.assign_ids(bags.term_hashes)[bags.term_ids])
            lengths.write((bags.term_spans[:, 1] - bags.term_spans[:, 0]).astype(np.uint8))
            post_count += len(posts)
            entry_count += len(bags.term_ids)
        term_hashes = vocabulary.hashes[vocabulary.ids.argsort()]
        super().__init__(offsets.to_array(np.int64), terms.to_array(np.int32), term_hashes)
        self.timestamps: Int64Array = timestamps.to_array(np.int64)
        self.author_hashes: Int64Array = authors.to_array(np.int64)  # unique if there is no author
        self.near_duplicate_keys: Int64Array = keys.to_array(np.int64)
        self.term_byte_lengths = lengths.to_array(np.uint8)  # for each entry of `term_ids`
        self.fetch_posts = fetch

    @classmethod
    def from_table(cls, posts: pa.Table) -> Corpus:
        """Return the corpus of distinct `posts`, which are in the order of `story.sort_posts`."""
        posts = posts.select(CORPUS_COLUMNS).combine_chunks()
        chunk_size = max(CHUNK_BYTES * len(posts) // (posts.nbytes + 1), 1)
        chunks = (posts.slice(start, chunk_size) for start in range(0, len(posts), chunk_size))
        return cls(chunks, lambda rows: posts.take(from_numpy(rows)))

    def get_rows_with_term(self, term: int) -> Int32Array:
        """Return the rows that contain `term`."""
        offsets, postings = self._inverted_index
        return postings[offsets[term] : offsets[term + 1]]

    def filter_rows_by_term(self, rows: Int64Array, term: int) -> Int64Array:
        """Return those of the ascending `rows` that contain `term`."""
        postings = self.get_rows_with_term(term)
        start, stop = postings.searchsorted(np.array([rows[0], rows[-1] + 1], postings.dtype))
        return np.intersect1d(rows, postings[start:stop], assume_unique=True)

    def count_terms_in_range(self, terms: Int32Array, first: int, last: int) -> Int64Array:
        """Return how many of the rows from `first` to `last` contain each of `terms`."""
        return _count_postings(*self._inverted_index, terms, first, last)

    def build_post_term_matrix(self, terms: Int64Array) -> sparse.csc_array:
        """Return a binary matrix with a row for each post and a column for each of `terms`."""
        rows = np.concatenate([self.get_rows_with_term(term) for term in terms.tolist()])
        offsets = np.append(0, self.document_frequencies[terms].cumsum())
        ones = np.ones(len(rows), np.float32)
        return sparse.csc_array((ones, rows, offsets), (len(self), len(terms)))

    def find_common_spelling(self, rows: Int64Array, term: int) -> str:
        """Return the most common spelling of `term` in the ascending `rows`."""
        sample = sample_evenly(self.filter_rows_by_term(rows, term), SPELLING_SAMPLE_SIZE)
        bags = tokenize_texts(self.fetch_posts(sample)["text"])
        entries = np.flatnonzero(bags.term_hashes[bags.term_ids] == self.term_hashes[term])
        return bags.find_common_spelling(entries)

    def release_memory(self) -> None:
        """Release the mapped pages that a pass over all posts has read."""
        release_mapped_pages(self.timestamps, self.author_hashes, self.near_duplicate_keys)
        release_mapped_pages(self.row_offsets, self.term_ids)
        release_mapped_pages(self._inverted_index[1])

    @cached_property
    def _inverted_index(self) -> tuple[Int64Array, Int32Array]:
        """The offset of each term's postings, and the concatenated postings."""
        offsets, postings = np.append(0, self.document_frequencies.cumsum()), MmapArray()
        block_size = max(_INDEX_BLOCK_ENTRIES, len(self.term_ids) // _MAX_INDEX_BLOCKS)
        edges = np.unique(offsets.searchsorted(np.arange(0, len(self.term_ids), block_size)))
        for start, stop in pairwise([*edges.tolist(), len(self.term_hashes)]):
            postings.write(_build_postings(self.row_offsets, self.term_ids, offsets, start, stop))
        return offsets, postings.to_array(np.int32)


class _TermVocabulary:
    """The sorted `hashes` of terms, and their `ids` in order of appearance."""

    def __init__(self) -> None:
        self.hashes, self.ids = np.empty(0, np.uint64), np.empty(0, np.int32)

    def assign_ids(self, hashes: WordHashes) -> Int32Array:
        order, ids = hashes.argsort(), np.full(len(hashes), -1, np.int32)
        indices = self.hashes.searchsorted(hashes[order])
        known = indices < len(self.hashes)
        known[known] = self.hashes[indices[known]] == hashes[order[known]]
        ids[order[known]] = self.ids[indices[known]]
        new = order[~known]
        ids[np.sort(new)] = len(self.hashes) + np.arange(len(new))
        self.hashes = np.insert(self.hashes, indices[~known], hashes[new])
        self.ids = np.insert(self.ids, indices[~known], ids[new])
        return ids


def _hash_authors(authors: pa.ChunkedArray, first_row: int) -> Int64Array:
    digests = map(xxh3_64_digest, authors.drop_null().cast(pa.binary()).to_pylist())
    hashes = first_row + np.arange(len(authors))
    hashes[to_numpy(authors.is_valid())] = np.fromiter(digests, "V8").view(np.int64)
    return hashes


@njit(cache=True, nogil=True)
def _build_postings(
    row_offsets: Int64Array, terms: Int32Array, offsets: Int64Array, start: int, stop: int
) -> Int32Array:
    postings = np.empty(offsets[stop] - offsets[start], np.int32)
    cursors = offsets[start:stop] - offsets[start]
    for row in range(len(row_offsets) - 1):
        for entry in range(row_offsets[row], row_offsets[row + 1]):
            if start <= terms[entry] < stop:
                postings[cursors[terms[entry] - start]] = row
                cursors[terms[entry] - start] += 1
    return postings


@njit(cache=True)
def _count_postings(
    offsets: Int64Array, postings: Int32Array, terms: Int32Array, first: int, last: int
) -> Int64Array:
    counts = np.empty(len(terms), np.int64)
    for index, term in enumerate(terms):
        rows = postings[offsets[term] : offsets[term + 1]]
        counts[index] = np.searchsorted(rows, last + 1) - np.searchsorted(rows, first)
    return counts
