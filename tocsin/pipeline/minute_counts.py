"""Post counts by topic and minute. They are recomputed from the stored posts, never incremented."""

from collections.abc import Collection
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tocsin.columnar.conversion import filter_rows, from_numpy, to_numpy, to_scalar
from tocsin.columnar.thread_map import ParallelMap, map_to_list
from tocsin.pipeline.staging import StagedBatch
from tocsin.storage.protocol import Storage
from tocsin.timestamps import MICROS_PER_MINUTE, MINUTES_PER_DAY, MicrosArray, get_current_micros
from tocsin.warehouse import data_files, heartbeats
from tocsin.warehouse.data_files import DataFile, conform_to_schema, read_files
from tocsin.warehouse.table_definitions import COUNTS, POSTS
from tocsin.warehouse.table_store import TableSnapshot, TableStore, read_expired_days

_SCORE_COLUMNS = ("informative", "firsthand")
_SUM_COLUMNS = ("posts", *_SCORE_COLUMNS)
_SUMS = [(name, "sum") for name in _SUM_COLUMNS]
_KEY_TYPES = {"minute": "int64", "topic": "string", "author": "string", "model_version": "string"}
_PARTIAL_SCHEMA = pa.schema(_KEY_TYPES | dict.fromkeys(_SUM_COLUMNS, "int64"))


def recount_staged_minutes(
    store: TableStore, staged: StagedBatch, parallel_map: ParallelMap = map_to_list
) -> None:
    """Call `recount_minutes` for the posts and heartbeats of `staged`, which is committed."""
    find_minutes = partial(heartbeats.find_affected_minutes, signals=staged.signals)
    recount_minutes(store, staged.minutes | store.read_with_retry(find_minutes), parallel_map)


def recount_minutes(
    store: TableStore, minutes: Collection[int], parallel_map: ParallelMap = map_to_list
) -> None:
    """Add a revision of the counts of the epoch `minutes` to `store`, using `parallel_map`."""
    ordered = np.sort(np.fromiter(minutes, np.int64))
    # A few redelivered posts must not replace the count of all the expired ones.
    expired_days = read_expired_days(store)
    for day in expired_days.intersection((ordered // MINUTES_PER_DAY).tolist()):
        ordered = np.setdiff1d(ordered, store.read_with_retry(partial(_read_nonzero_minutes, day)))
    _, day_offsets = np.unique(ordered // MINUTES_PER_DAY, return_index=True)
    days = np.split(ordered, day_offsets)[1:]
    if counts := [store.read_with_retry(partial(_count_day, day, parallel_map)) for day in days]:
        store.append_rows(COUNTS, pa.concat_tables(counts))


def _read_nonzero_minutes(day: int, snapshot: TableSnapshot) -> MicrosArray:
    files = snapshot.list_day_files(COUNTS, day)
    rows = read_files(snapshot.storage, COUNTS, files, ["minute", "posts"])
    times: MicrosArray = to_numpy(rows["minute"])[to_numpy(rows["posts"]) > 0]
    return times // MICROS_PER_MINUTE


def _count_day(minutes: MicrosArray, map_files: ParallelMap, snapshot: TableSnapshot) -> pa.Table:
    # Taken before the files are listed, so a higher revision covers every post of a lower one.
    revision = get_current_micros()
    files = snapshot.list_day_files(POSTS, int(minutes[0]) // MINUTES_PER_DAY)
    margin_micros = MICROS_PER_MINUTE - 1
    files = data_files.select_files_containing(files, minutes * MICROS_PER_MINUTE, margin_micros)
    # Every minute gets a row, so that a count of zero supersedes an earlier revision.
    zeros = dict.fromkeys(_SUM_COLUMNS, from_numpy(np.zeros_like(minutes)))
    rows = conform_to_schema(pa.table({"minute": from_numpy(minutes), **zeros}), _PARTIAL_SCHEMA)
    rows = pa.concat_tables([rows, *map_files(partial(_count_file, snapshot.storage), files)])
    rows = filter_rows(rows, np.isin(to_numpy(rows["minute"]), minutes))
    aggregates = [("author", "count_distinct"), ("model_version", "max"), *_SUMS]
    rows = rows.group_by(["minute", "topic"], use_threads=False).aggregate(aggregates)
    row_minutes, has_topic = to_numpy(rows["minute"]), to_numpy(rows["topic"].is_valid())
    outage_mask = heartbeats.compute_outage_mask(snapshot, minutes)
    columns = {
        "topic": rows["topic"],
        "minute": data_files.micros_to_arrow(row_minutes * MICROS_PER_MINUTE),
        **{name: rows[f"{name}_sum"] for name in _SUM_COLUMNS},
        "authors": from_numpy(to_numpy(rows["author_count_distinct"]), has_topic),
        "outage": from_numpy(outage_mask[minutes.searchsorted(row_minutes)]),
        "model_version": rows["model_version_max"],
        "revision": from_numpy(np.full(len(rows), revision)),
    }
    return pa.table(columns)


@data_files.cache_per_file(max_megabytes=32)
def _count_file(storage: Storage, file: DataFile) -> pa.Table:
    """Return the counts of `file` by minute, topic and author. Without a topic, author is null."""
    names = ["post_key", "created_at", "author", "topic", "model_version", *_SCORE_COLUMNS]
    posts = read_files(storage, POSTS, [file], names)
    author = pc.coalesce(posts["author"], posts["post_key"])
    columns = {
        "minute": from_numpy(to_numpy(posts["created_at"]) // MICROS_PER_MINUTE),
        "topic": posts["topic"],
        "author": pc.if_else(posts["topic"].is_valid(), author, to_scalar(None)),
        "model_version": posts["model_version"],
        "posts": from_numpy(np.ones(len(posts), np.int64)),
        **{name: from_numpy((to_numpy(posts[name]) >= 0.5).astype(int)) for name in _SCORE_COLUMNS},
    }
    groups = pa.table(columns).group_by(list(_KEY_TYPES), use_threads=False)
    return groups.aggregate(_SUMS).rename_columns(_PARTIAL_SCHEMA.names)
