"""Sorts and deduplicates a recording of any size and order on disk, to build a corpus."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tocsin.columnar import conversion
from tocsin.columnar.conversion import combine_chunks, from_numpy, group_by_total_size, to_numpy
from tocsin.discovery.bag_of_words import Int64Array
from tocsin.discovery.corpus import (
    CHUNK_BYTES,
    CORPUS_COLUMNS,
    Corpus,
    MmapArray,
    release_mapped_pages,
)
from tocsin.discovery.story import POST_SORT_KEYS, mask_backdated_posts
from tocsin.posts import POSTS_SCHEMA, ParsedBatch
from tocsin.posts.post_key import keys_to_uint64_pairs, mask_first_occurrences
from tocsin.posts.progress import ReadSummary, show_progress

_SCHEMA = pa.schema(map(POSTS_SCHEMA.field, CORPUS_COLUMNS))
_RUN_BYTES = 16 << 20


def read_corpus(batches: Iterable[ParsedBatch]) -> Corpus:
    """Return the corpus of `batches`, and log the counts of rejects and duplicates."""
    runs = _SortedRuns(show_progress(batches))
    return Corpus(runs.iter_sorted_chunks(), runs.fetch_posts)


class _SortedRuns:
    """Distinct posts on disk, with 8 bytes per post in memory.

    Each run is sorted by timestamp, so that a time range is one contiguous slice of it.
    """

    def __init__(self, batches: Iterable[ParsedBatch]) -> None:
        summary, file = ReadSummary(), MmapArray()
        keys, created, received, indices = (MmapArray() for _ in range(4))  # in input order
        self._row_offsets, byte_offsets = [0], [0]
        names = [*CORPUS_COLUMNS, "received_at"]
        tables = (summary.count_batch(batch).posts.select(names) for batch in batches)
        for group in group_by_total_size(filter(len, tables), lambda t: t.nbytes, _RUN_BYTES):
            posts = pa.concat_tables(group)
            timestamps = to_numpy(posts["created_at"])
            order = timestamps.argsort(kind="stable")
            arrays = [combine_chunks(posts[name]).take(from_numpy(order)) for name in _SCHEMA.names]
            run = pa.record_batch(arrays, _SCHEMA).serialize()
            file.write(run)
            keys.write(keys_to_uint64_pairs(posts["post_key"]))
            created.write(timestamps)
            received.write(to_numpy(posts["received_at"], null_value=0))
            indices.write(self._row_offsets[-1] + order.argsort())
            self._row_offsets.append(self._row_offsets[-1] + len(posts))
            byte_offsets.append(byte_offsets[-1] + len(run))
        self._content = file.to_array(np.uint8)
        runs = (pa.py_buffer(self._content[start:stop]) for start, stop in pairwise(byte_offsets))
        self._runs = [pa.ipc.read_record_batch(run, _SCHEMA) for run in runs]

        rows = np.flatnonzero(mask_first_occurrences(keys.to_array(np.uint64).reshape(-1, 2)))
        summary.log_counts(duplicate_count=self._row_offsets[-1] - len(rows))
        timestamps = created.to_array(np.int64)[rows]
        rows = rows[~mask_backdated_posts(timestamps, received.to_array(np.int64)[rows])]
        rows = rows[created.to_array(np.int64)[rows].argsort(kind="stable")]
        timestamps = created.to_array(np.int64)[rows]
        self._indices = indices.to_array(np.int64)[rows]
        chunk_size = max(CHUNK_BYTES * self._row_offsets[-1] // (byte_offsets[-1] + 1), 1)
        chunk_starts = np.unique(timestamps.searchsorted(timestamps[::chunk_size]))
        self._chunk_offsets = [*chunk_starts.tolist(), len(timestamps)]

    def iter_sorted_chunks(self) -> Iterator[pa.Table]:
        """Yield all posts in the order of `sort_posts`. Only then does `fetch_posts` follow it."""
        for start, stop in pairwise(self._chunk_offsets):
            posts = self.fetch_posts(np.arange(start, stop))
            order = pc.sort_indices(posts, POST_SORT_KEYS)  # breaks the ties of timestamps
            self._indices[start:stop] = self._indices[start:stop][to_numpy(order)]
            yield posts.take(order)

    def fetch_posts(self, rows: Int64Array) -> pa.Table:
        order = self._indices[rows].argsort()
        indices, tables = self._indices[rows[order]], [conversion.create_empty_table(_SCHEMA)]
        by_run = np.split(indices, indices.searchsorted(self._row_offsets[1:]))
        for run, offset, run_indices in zip(self._runs, self._row_offsets, by_run, strict=False):
            if len(run_indices):
                tables.append(pa.table(run.take(from_numpy(run_indices - offset))))
                release_mapped_pages(self._content)
        return pa.concat_tables(tables).take(from_numpy(order.argsort()))
