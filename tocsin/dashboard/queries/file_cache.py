"""An in-memory cache of the rows read from data files, which are immutable."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tocsin.briefing.array_selection import IntArray, Mask
from tocsin.briefing.place_ranking import find_nearest_towns
from tocsin.briefing.post_selection import LOADED_POST_SCHEMA, open_parquet_file, read_row_group
from tocsin.columnar.conversion import create_empty_table, filter_rows, from_numpy, to_numpy
from tocsin.dashboard.queries.post_filter import PostFilter
from tocsin.dashboard.queries.sized_cache import SizedCache, get_entry_bytes
from tocsin.places.gazetteer_loader import load_gazetteer
from tocsin.places.geoparser import round_coordinates
from tocsin.timestamps import ALL_TIME, MicrosArray
from tocsin.warehouse import data_files, tombstones
from tocsin.warehouse.data_files import DataFile
from tocsin.warehouse.table_definitions import DELETIONS, POSTS, TableDefinition
from tocsin.warehouse.table_store import TableSnapshot, TableStore

MAP_COLUMNS = ("map_name", "map_country", "map_lat", "map_lon")
_MAP_FIELDS = map(pa.field, MAP_COLUMNS, [pa.string()] * 2 + [pa.float64()] * 2, strict=True)
EMPTY_POSTS = create_empty_table(pa.schema([*LOADED_POST_SCHEMA, *_MAP_FIELDS]))
DELETION_KEY_COLUMNS = [POSTS.time_column, *tombstones.MATCH_COLUMNS]
# Borderline posts have no topic but a high `related` score, so analysts are asked to label them.
_MIN_BORDERLINE_SCORE, _MIN_BORDERLINE_COUNT = 0.35, 20
_TOMBSTONE_BATCH_ROWS, _SCAN_BATCH_ROWS = 50_000, 32_768
# A stream writes a small file every second, and opening one costs more than searching it.
_MAX_FULLY_CACHED_ROWS = 200


@dataclass(eq=False)
class CachedFile:
    """The related and borderline `posts` of a file, or all posts of a small file."""

    posts: pa.Table
    row_indices: IntArray  # in the file
    timestamps: MicrosArray
    related_mask: Mask
    undeleted_mask: Mask  # according to `applied_tombstones`
    applied_tombstones: frozenset[DataFile]
    nbytes: int


class ParquetFileCache:
    """Caches up to `megabytes` of posts and query results from the files of `store`.

    A read raises FileNotFoundError if a rewrite removed its file. See `CachedSnapshot`.
    """

    def __init__(self, store: TableStore, megabytes: int) -> None:
        self._store, self._tombstone_lock = store, Lock()
        self.entries = SizedCache(megabytes * 3 << 18)  # three quarters
        self.results = SizedCache(megabytes << 18)
        self._preloaded_bytes: dict[DataFile, int] = {}

    def list_pending_tombstones(self) -> frozenset[DataFile]:
        """Return the tombstone files that await a purge. The others match no stored post."""
        return frozenset(tombstones.list_unpurged_files(self._store))

    def get_cached_file(self, file: DataFile) -> CachedFile:
        """Return the posts of `file`. Call `apply_tombstones` before reading `undeleted_mask`."""
        return self.entries.get_or_compute(file, lambda: self._load_file(file))

    def apply_tombstones(self, entries: Sequence[CachedFile], files: frozenset[DataFile]) -> None:
        """Apply the tombstone `files` that are new to `entries`, in bulk as entries can be tiny."""
        with self._tombstone_lock:
            groups: dict[frozenset[DataFile], list[CachedFile]] = defaultdict(list)
            for entry in entries:
                groups[entry.applied_tombstones].append(entry)
            for applied_files, group in groups.items():
                if new_files := files - applied_files:
                    keys = [entry.posts.select(DELETION_KEY_COLUMNS) for entry in group]
                    deleted = self.compute_deleted_mask(pa.concat_tables(keys), new_files)
                    offsets = np.cumsum(list(map(len, keys)))[:-1]
                    for entry, mask in zip(group, np.split(deleted, offsets), strict=True):
                        entry.undeleted_mask = entry.undeleted_mask & ~mask
                for entry in group:
                    entry.applied_tombstones = files

    def compute_deleted_mask(self, posts: pa.Table, files: frozenset[DataFile]) -> Mask:
        """Return `tombstones.compute_deleted_mask` of `posts` and `files`, after prefiltering."""
        oldest = int(to_numpy(posts[POSTS.time_column]).min(initial=ALL_TIME.last))
        time_range, storage = tombstones.compute_deletion_range(oldest), self._store.storage
        applicable = sorted(file for file in files if file.time_range.overlaps(time_range))
        if sum(file.row_count for file in applicable) >= len(posts):
            return tombstones.compute_deleted_mask(storage, posts, applicable)
        # A stream adds a few tombstones every second, and their bare ids rule out most posts.
        mask = tombstones.match_on_any_platform(posts, self.read_table_files(DELETIONS, applicable))
        candidates = filter_rows(posts, mask)
        mask[mask.nonzero()] = tombstones.compute_deleted_mask(storage, candidates, applicable)
        return mask

    def preload_newest_files(self) -> Iterator[None]:
        """Load the newest files that fit and were not preloaded before, yielding after each."""
        days = reversed(self._store.list_days(POSTS))
        files = (file for day in days for file in reversed(self._store.list_day_files(POSTS, day)))
        retained, batch, free_bytes = {}, [], self.entries.max_bytes * 0.9
        for file in files:
            if file not in self._preloaded_bytes:
                batch.append(self.get_cached_file(file))
                self._preloaded_bytes[file] = get_entry_bytes(batch[-1])
                if sum(len(entry.row_indices) for entry in batch) > _TOMBSTONE_BATCH_ROWS:
                    self.apply_tombstones(batch, self.list_pending_tombstones())
                    batch.clear()
                yield
            retained[file] = self._preloaded_bytes[file]
            if (free_bytes := free_bytes - retained[file]) < 0:
                break
        self.apply_tombstones(batch, self.list_pending_tombstones())
        for file in self._preloaded_bytes.keys() - retained.keys():
            self.entries.evict(file)
        self._preloaded_bytes = retained

    def read_columns(self, file: DataFile, columns: Sequence[str]) -> pa.Table:
        """Return `columns` of all posts in `file`, uncached."""
        return data_files.read_files(self._store.storage, POSTS, [file], columns)

    def read_table_files(self, table: TableDefinition, files: Sequence[DataFile]) -> pa.Table:
        """Return all rows in `files` of a small `table`, caching each file."""
        read_files = partial(data_files.read_files, self._store.storage, table)
        parts = [self.results.get_or_compute(f, partial(read_files, [f])) for f in files]
        return pa.concat_tables([create_empty_table(table.schema), *parts])

    def scan_file(self, file: DataFile, post_filter: PostFilter, candidates: Mask) -> Mask:
        """Return a mask of the `candidates` in `file` that match `post_filter`.

        It may have only terms and languages, since posts without a topic have no place.
        """
        conditions = {"text": post_filter.terms, "lang": post_filter.languages}
        if not (columns := [name for name, condition in conditions.items() if condition]):
            return candidates
        with self._store.storage.open_file(file.path) as source:
            parquet = pq.ParquetFile(source, read_dictionary=["lang"])
            masks, start = [], 0
            for batch in parquet.iter_batches(_SCAN_BATCH_ROWS, columns=columns, use_threads=False):
                posts, end = pa.Table.from_batches([batch]), start + len(batch)
                masks.append(post_filter.compute_match_mask(posts, candidates[start:end]))
                start = end
        return np.concatenate(masks)

    def read_post_rows(self, file: DataFile, rows: IntArray, columns: Sequence[str]) -> pa.Table:
        """Return `columns` at the sorted `rows` of `file`, reading only their row groups."""
        schema = pa.schema(map(POSTS.schema.field, columns))
        parts, start = [create_empty_table(schema)], 0
        if not len(rows):
            return parts[0]
        with open_parquet_file(self._store.storage, file) as parquet:
            for index in range(parquet.num_row_groups):
                end = start + parquet.metadata.row_group(index).num_rows
                if len(offsets := rows[rows.searchsorted(start) : rows.searchsorted(end)] - start):
                    parts.append(read_row_group(parquet, index, schema).take(from_numpy(offsets)))
                start = end
        return pa.concat_tables(parts)

    def _load_file(self, file: DataFile) -> CachedFile:
        columns = self.read_columns(file, ["topic", "related"])
        related, scores = to_numpy(columns["topic"].is_valid()), to_numpy(columns["related"])
        mask = related | (scores >= _MIN_BORDERLINE_SCORE)
        mask |= file.row_count <= _MAX_FULLY_CACHED_ROWS
        pivot = min(_MIN_BORDERLINE_COUNT, len(scores) - 1)
        mask[np.argpartition(-np.where(related, -1, scores), pivot)[:_MIN_BORDERLINE_COUNT]] = True
        rows = np.flatnonzero(mask)
        posts = self.read_post_rows(file, rows, LOADED_POST_SCHEMA.names)
        posts = _append_map_columns(posts.combine_chunks())
        timestamps, undeleted = to_numpy(posts[POSTS.time_column]), np.ones(len(rows), bool)
        nbytes = posts.nbytes + rows.nbytes + timestamps.nbytes + 2 * undeleted.nbytes
        return CachedFile(posts, rows, timestamps, related[rows], undeleted, frozenset(), nbytes)


class CachedSnapshot(NamedTuple):
    """A snapshot of the `tables`, whose listed files are safe to read through `cache`."""

    tables: TableSnapshot
    cache: ParquetFileCache

    def drop_deleted_posts(self, posts: pa.Table) -> pa.Table:
        """Return the `posts` that no pending tombstone matches."""
        files = self.cache.list_pending_tombstones()
        return filter_rows(posts, ~self.cache.compute_deleted_mask(posts, files))


def _append_map_columns(posts: pa.Table) -> pa.Table:
    """Append `MAP_COLUMNS`. Coordinates snap to the nearest town, so as not to reveal a home."""
    gazetteer, placed = load_gazetteer(), to_numpy(posts["place_lat"].is_valid())
    unnamed = placed & to_numpy(posts["place_name"].is_null())
    lat, lon = to_numpy(posts["place_lat"]), to_numpy(posts["place_lon"])
    towns = np.full(len(posts), -1)
    towns[unnamed] = find_nearest_towns(lat[unnamed], lon[unnamed], max_cells=None)
    for name, values in gazetteer.get_names_and_countries(from_numpy(towns, towns >= 0)).items():
        posts = posts.append_column(f"map_{name}", pc.coalesce(posts[f"place_{name}"], values))
    for name, exact, town_axis in ("map_lat", lat, gazetteer.lat), ("map_lon", lon, gazetteer.lon):
        coarse = np.where(towns >= 0, round_coordinates(town_axis[towns]), exact.round(1))
        degrees = np.where(unnamed, coarse, exact).round(3)
        posts = posts.append_column(name, from_numpy(degrees, placed))
    return posts
