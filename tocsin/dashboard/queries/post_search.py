"""Searches the stored posts, newest first, until the deadline of a request.

Related posts are searched in memory. Unrelated posts, twenty times as many, are scanned in their
files, and only the row indices of the matches are cached. So a retry makes progress.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched, chain
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from tocsin.briefing.array_selection import IntArray, Mask
from tocsin.columnar.conversion import filter_rows, from_numpy, group_by_total_size, to_numpy
from tocsin.dashboard.queries import file_cache
from tocsin.dashboard.queries.deadlines import Deadline, map_until_deadline
from tocsin.dashboard.queries.file_cache import CachedFile, CachedSnapshot, ParquetFileCache
from tocsin.dashboard.queries.post_filter import PostFilter
from tocsin.dashboard.queries.sized_cache import get_entry_bytes
from tocsin.timestamps import MicrosArray, TimeRange
from tocsin.warehouse.data_files import DataFile
from tocsin.warehouse.table_definitions import POSTS

# A stream writes a small file every second, and a task per file would cost more than its work.
_ROWS_PER_TASK, _MAX_FILES_PER_TASK = 50_000, 30
_MAX_DELETION_KEYS, _MAX_CACHE_FRACTION = 200, 0.8


class SearchProgress(NamedTuple):
    """The progress fields of a response, which docs/reference/api.md describes."""

    complete: bool = True
    searched: float = 1.0
    retry: bool = False

    @classmethod
    def from_file_count(cls, files: Sequence[DataFile], count: int, *, retry: bool = True) -> Self:
        """Return the progress after `count` of `files`, with `retry` if it is incomplete."""
        if count == len(files):
            return cls()
        row_counts = [file.row_count for file in files]
        return cls(False, int(sum(row_counts[:count]) / sum(row_counts) * 1000) / 1000, retry)


class UnrelatedMatches(NamedTuple):
    """The `row_indices` and `timestamps` of a file's matching posts without a topic."""

    row_indices: IntArray
    timestamps: MicrosArray
    deletion_keys: pa.Table | None  # only for few matches, whose count one deletion visibly changes
    nbytes: int


class SearchResult(NamedTuple):
    """The `posts` in `match_mask`, and the `unrelated_timestamps` of matches without a topic."""

    posts: pa.Table
    match_mask: Mask
    unrelated_timestamps: Sequence[MicrosArray] = ()
    progress: SearchProgress = SearchProgress()

    def select_matches(self, *columns: str) -> pa.Table:
        """Return `columns` of the matching posts."""
        return filter_rows(self.posts.select(columns), self.match_mask)


class PostSearch(NamedTuple):
    """A search for the posts in `time_range` that match `post_filter`."""

    time_range: TimeRange
    post_filter: PostFilter
    include_unrelated: bool = False  # whether the posts without a topic are searched too
    include_borderline: bool = False  # whether those of them that are cached count as related

    def find_matches(self, snapshot: CachedSnapshot, deadline: Deadline) -> SearchResult:
        """Return the matches in `snapshot` that are found by `deadline`."""
        cache, tombstone_files = snapshot.cache, snapshot.cache.list_pending_tombstones()
        files = snapshot.tables.list_files(POSTS, self.time_range)
        files.sort(key=lambda file: -file.time_range.last)
        search_file = partial(self.search_file, cache, bool(tombstone_files))
        parts, post_bytes, result_bytes, is_cache_full = [], 0, 0, False
        for entry, mask, unrelated in map_files_until_deadline(files, search_file, deadline):
            parts.append((entry, mask, unrelated))
            post_bytes += get_entry_bytes(entry)
            result_bytes += get_entry_bytes(mask) + (get_entry_bytes(unrelated) if unrelated else 0)
            is_cache_full = post_bytes > _MAX_CACHE_FRACTION * cache.entries.max_bytes
            is_cache_full |= result_bytes > _MAX_CACHE_FRACTION * cache.results.max_bytes
            # Continuing would evict the first files, and no retry would make progress.
            if deadline is not None and is_cache_full:
                break
        cache.apply_tombstones([entry for entry, _, _ in parts], tombstone_files)

        masks, timestamps, deletion_keys = [np.zeros(0, bool)], [], []
        for entry, mask, unrelated in parts:
            visible = entry.undeleted_mask & (entry.related_mask | self.include_borderline)
            masks.append(mask & visible & self.time_range.contains(entry.timestamps))
            if unrelated and unrelated.deletion_keys is None:
                timestamps.append(unrelated.timestamps)
            elif unrelated:
                deletion_keys.append(unrelated.deletion_keys)
        if deletion_keys:
            undeleted = snapshot.drop_deleted_posts(pa.concat_tables(deletion_keys))
            timestamps.append(to_numpy(undeleted[POSTS.time_column]))
        posts = pa.concat_tables([file_cache.EMPTY_POSTS, *(entry.posts for entry, _, _ in parts)])
        progress = SearchProgress.from_file_count(files, len(parts), retry=not is_cache_full)
        return SearchResult(posts, np.concatenate(masks), timestamps, progress)

    def search_file(
        self, cache: ParquetFileCache, has_tombstones: bool, file: DataFile
    ) -> tuple[CachedFile, Mask, UnrelatedMatches | None]:
        """Return the entry of `file` in `cache`, its match mask, and the unrelated matches.

        If `has_tombstones`, a small number of unrelated matches get their `deletion_keys`.
        """
        entry = cache.get_cached_file(file)
        candidates = np.ones(len(entry.row_indices), bool)
        match_posts = partial(self.post_filter.compute_match_mask, entry.posts, candidates)
        mask = cache.results.get_or_compute((file, self.post_filter), match_posts)
        if not self.include_unrelated or self.post_filter.requires_topic:
            return entry, mask, None
        scan = partial(self._scan_unrelated_posts, cache, file, entry, mask, has_tombstones)
        key = file, self.post_filter, has_tombstones
        return entry, mask, cache.results.get_or_compute(key, scan)

    def _scan_unrelated_posts(
        self, cache: ParquetFileCache, file: DataFile, entry: CachedFile, mask: Mask, keyed: bool
    ) -> UnrelatedMatches:
        if len(entry.row_indices) == file.row_count:
            rows = np.flatnonzero(mask & ~entry.related_mask)
            keys = entry.posts.select(file_cache.DELETION_KEY_COLUMNS).take(from_numpy(rows))
            nbytes = 2 * rows.nbytes + keys.nbytes
            return UnrelatedMatches(rows, entry.timestamps[rows], keys, nbytes)
        unrelated = np.ones(file.row_count, bool)
        unrelated[entry.row_indices[entry.related_mask]] = False
        rows = np.flatnonzero(cache.scan_file(file, self.post_filter, unrelated)).astype(np.int32)
        read_keys = keyed and len(rows) <= _MAX_DELETION_KEYS
        columns = file_cache.DELETION_KEY_COLUMNS if read_keys else [POSTS.time_column]
        posts = cache.read_post_rows(file, rows, columns)
        timestamps, nbytes = to_numpy(posts[POSTS.time_column]), rows.nbytes + posts.nbytes
        return UnrelatedMatches(rows, timestamps, posts if read_keys else None, nbytes)


def map_files_until_deadline[Result](
    files: Sequence[DataFile], task: Callable[[DataFile], Result], deadline: Deadline
) -> Iterator[Result]:
    """Yield `task` of each of `files` in order, until `deadline`."""
    groups = group_by_total_size(files, lambda file: file.row_count, _ROWS_PER_TASK)
    batches = (batch for g in groups for batch in batched(g, _MAX_FILES_PER_TASK, strict=False))
    results = map_until_deadline(deadline, lambda batch: list(map(task, batch)), batches)
    return chain.from_iterable(results)
