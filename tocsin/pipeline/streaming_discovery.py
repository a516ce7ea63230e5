"""Compression clustering of the posts that a stream stores, in a separate process.

Only the stories are persisted. After a restart it rereads the last days, and matches them again.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tocsin import timestamps
from tocsin.columnar.conversion import filter_rows, from_numpy, group_by_total_size, to_numpy
from tocsin.discovery.cluster_term_counts import ClusteredCorpus
from tocsin.discovery.compression_clustering import MAX_IDLE_MICROS, CompressionClusterer
from tocsin.discovery.compression_method import METHOD_NAME, MIN_CLUSTER_POSTS, extract_stories
from tocsin.discovery.corpus import Corpus
from tocsin.discovery.term_extraction import tokenize_texts
from tocsin.pipeline import story_table
from tocsin.pipeline.batch_discovery import sample_stored_posts
from tocsin.timestamps import ALL_TIME, MICROS_PER_DAY, TimeRange, get_current_micros
from tocsin.warehouse.data_files import DataFile, read_files
from tocsin.warehouse.table_definitions import POSTS
from tocsin.warehouse.table_store import TableStore
from tocsin.warehouse.tombstones import apply_tombstones, list_applicable_files

MAX_BUFFERED_POSTS = 60_000  # the newest posts in memory, plus as many of large clusters
_HISTORY_DAYS, _MAX_BACKLOG_POSTS, _CHUNK_POSTS = 3, 10_000_000, 50_000
_MAX_LATENESS_MICROS = 2 * timestamps.MICROS_PER_MINUTE  # Later posts are left to the batch job.
_CLOCK_COLUMNS = ("clock", "count")
_WATERMARK_QUORUM = 10  # the number of posts that it takes to advance the watermark
_TRIM_FRACTION = 0.1  # of the posts at each end, which the rate estimate ignores


class StreamingDiscovery:
    """Clusters up to `posts_per_second` from `store`. It reads without locks: no writer waits."""

    def __init__(self, store: TableStore, posts_per_second: float) -> None:
        self._store, self._max_rate = store, posts_per_second
        self._clusterer = CompressionClusterer()
        today = get_current_micros() // MICROS_PER_DAY
        days = [day for day in store.list_days(POSTS) if day <= today][-_HISTORY_DAYS:]
        self._watermark = days[0] * MICROS_PER_DAY if days else ALL_TIME.first
        # Stories that ended before the newest stored one were evaluated, possibly with more data.
        self._final_until = story_table.find_latest_end_micros(store, METHOD_NAME, self._watermark)
        self._read_file_names: set[str] = set()
        self._applied_tombstones: set[DataFile] = set()
        self._story_ends: dict[str, datetime] = {}
        self._has_new_posts = False
        self.buffered_posts: pa.Table | None = None

    def cluster_new_posts(self) -> None:
        """Cluster the posts that were stored since the last call, and store the changed stories."""
        # Posts dated in the future would advance the watermark past all that are still to come.
        first, last = self._watermark, get_current_micros() + _MAX_LATENESS_MICROS
        files = self._store.list_files(POSTS, TimeRange(first, last))
        self._read_file_names &= {file.name for file in files}
        unread = [file for file in files if file.name not in self._read_file_names]
        try:
            for chunk in _chunk_files(unread):
                time_range = TimeRange(max(chunk[0].time_range.first, first), last)
                fraction = self._max_rate / _estimate_posts_per_second(self._store, chunk)
                self._add_posts(sample_stored_posts(self._store, chunk, time_range, fraction))
                self._read_file_names.update(file.name for file in chunk)
            self._drop_deleted_posts()
        except FileNotFoundError:  # A compaction replaced it. The next call reads the new file.
            return
        self._read_file_names.update(file.name for file in unread)
        if self.buffered_posts is not None and self._has_new_posts:
            self._store_changed_stories(self.buffered_posts)

    def _drop_deleted_posts(self) -> None:
        if (posts := self.buffered_posts) is None:
            return
        files = list_applicable_files(self._store, int(to_numpy(posts[POSTS.time_column])[0]))
        if new_files := [file for file in files if file not in self._applied_tombstones]:
            posts = apply_tombstones(self._store.storage, posts, new_files)
            self.buffered_posts = posts if len(posts) else None
        self._applied_tombstones = set(files)

    def _add_posts(self, posts: pa.Table) -> None:
        if (buffered := self.buffered_posts) is not None:
            posts = filter_rows(posts, ~to_numpy(pc.is_in(posts["post_key"], buffered["post_key"])))
        if not len(posts):
            return
        bags, times = tokenize_texts(posts["text"]), to_numpy(posts[POSTS.time_column])
        labels, clocks = self._clusterer.assign_clusters(bags, times)
        for name, values in (("label", labels), *zip(_CLOCK_COLUMNS, clocks.T, strict=True)):
            posts = posts.append_column(name, from_numpy(values))
        posts = posts if buffered is None else pa.concat_tables([buffered, posts])
        self.buffered_posts = _evict_old_posts(posts.sort_by(POSTS.time_column))
        self._has_new_posts = True
        if len(times := to_numpy(self.buffered_posts[POSTS.time_column])) >= _WATERMARK_QUORUM:
            # An older post may have been clustered and evicted, and would be counted twice.
            eviction_time = times[-MAX_BUFFERED_POSTS - 1 : -MAX_BUFFERED_POSTS]
            quorum_time = times[-_WATERMARK_QUORUM] - _MAX_LATENESS_MICROS
            self._watermark = max(self._watermark, quorum_time, *eviction_time)

    def _store_changed_stories(self, posts: pa.Table) -> None:
        # Sorted, since a late post has the clock values of its arrival.
        clocks = np.sort([to_numpy(posts[name]) for name in _CLOCK_COLUMNS]).T
        labels, counts = to_numpy(posts["label"]), self._clusterer.term_frequencies
        stories = extract_stories(ClusteredCorpus(Corpus.from_table(posts), labels, clocks, counts))
        changed = [
            (story, set(posts["post_key"].take(from_numpy(indices)).to_pylist()))
            for story, indices in stories
            if self._story_ends.get(story.id) != story.ended_at
            and timestamps.datetime_to_micros(story.ended_at) > self._final_until
        ]
        story_table.upsert_stories(self._store, METHOD_NAME, changed)
        self._story_ends = {story.id: story.ended_at for story, _ in stories}
        self._has_new_posts = False


def _chunk_files(files: Sequence[DataFile]) -> Iterator[list[DataFile]]:
    """Yield the newest `files`, up to the backlog limit, in chunks of about `_CHUNK_POSTS`."""
    row_counts = [file.row_count for file in files]
    later_counts = sum(row_counts) - np.cumsum(row_counts)
    newest = [files[index] for index in np.flatnonzero(later_counts < _MAX_BACKLOG_POSTS).tolist()]
    return group_by_total_size(newest, lambda file: file.row_count, _CHUNK_POSTS)


def _estimate_posts_per_second(store: TableStore, files: Sequence[DataFile]) -> float:
    """Use quantiles, since a few backdated posts always widen the time ranges of `files`."""
    times = to_numpy(read_files(store.storage, POSTS, files, ["created_at"])["created_at"])
    start, end = np.quantile(times, [_TRIM_FRACTION, 1 - _TRIM_FRACTION])
    seconds = (end - start) / (1 - 2 * _TRIM_FRACTION) / timestamps.MICROS_PER_SECOND
    return float(len(times) / (seconds + 1))


def _evict_old_posts(posts: pa.Table) -> pa.Table:
    """Keep the newest `posts`, and the older ones of clusters that may still join a story."""
    if (old_count := len(posts) - MAX_BUFFERED_POSTS) <= 0:
        return posts
    times, labels = to_numpy(posts[POSTS.time_column]), to_numpy(posts["label"])
    _, clusters, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    ends = np.full(len(sizes), ALL_TIME.first)
    np.maximum.at(ends, clusters, times)
    is_active = (sizes >= MIN_CLUSTER_POSTS) & (ends > times[old_count] - MAX_IDLE_MICROS)
    old_indices = np.flatnonzero(is_active[clusters[:old_count]])[-MAX_BUFFERED_POSTS:]
    return posts.take(from_numpy(np.concatenate([old_indices, np.arange(old_count, len(posts))])))
