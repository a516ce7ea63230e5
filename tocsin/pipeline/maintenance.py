"""Table maintenance: retention, compaction, and the purge of deleted posts."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from tocsin import timestamps
from tocsin.columnar.conversion import from_numpy, group_by_total_size, to_numpy
from tocsin.pipeline import landing_batches, raw_archive
from tocsin.pipeline.minute_counts import recount_minutes
from tocsin.pipeline.story_purge import purge_deleted_keywords
from tocsin.timestamps import MICROS_PER_DAY, MICROS_PER_MINUTE, TimeRange, get_current_micros
from tocsin.warehouse import table_definitions, tombstones
from tocsin.warehouse.data_files import DataFile, read_files, write_files
from tocsin.warehouse.row_revisions import select_latest_revisions
from tocsin.warehouse.table_definitions import DELETIONS, POSTS, REJECTS, TableDefinition
from tocsin.warehouse.table_store import TableStore, record_expired_days

_TARGET_FILE_BYTES, _SMALL_FILE_BYTES = 16 << 20, 1 << 20


def apply_retention(store: TableStore, retention_days: float) -> int:
    """Delete `store`'s days that ended over `retention_days` ago. Return their post count."""
    first_day = (get_current_micros() - round(retention_days * MICROS_PER_DAY)) // MICROS_PER_DAY
    raw_archive.delete_days_before(store.storage, first_day)  # First: it needs no free space.
    expired_days = (day for day in store.list_days(POSTS) if day < first_day)
    record_expired_days(store, expired_days)
    post_count = 0
    for table in (POSTS, REJECTS, table_definitions.HEARTBEATS):
        for day in (day for day in store.list_days(table) if day < first_day):
            files = store.list_day_files(table, day)
            store.replace_files(table, day, files, [])
            post_count += sum(file.row_count for file in files) if table == POSTS else 0
    return post_count


def compact_tables(store: TableStore) -> int:
    """Merge the small files in `store`, and drop superseded rows. Return the input file count."""
    file_count = 0
    for table in table_definitions.TABLES.values():
        for day in store.list_days(table):
            if groups := _plan_compaction(store, store.list_day_files(table, day)):
                files = list(chain.from_iterable(groups))
                _rewrite_files(store, table, files, (_merge_files(store, table, g) for g in groups))
                file_count += len(files)
    return file_count


def purge_deleted_posts(
    store: TableStore, on_purge: Callable[[pa.Table], object], min_interval_micros: int = 0
) -> int:
    """Remove deleted posts from the tables and archive of `store`. Return how many were stored.

    `on_purge` gets the deletions, to apply them to other copies of posts. Nothing is done within
    `min_interval_micros` of the previous purge.
    """
    storage, now = store.storage, get_current_micros()
    checkpoint = tombstones.PurgeCheckpoint.load(store)
    if not store.list_days(DELETIONS) or now - checkpoint.purged_until_micros < min_interval_micros:
        return 0
    # A deletion is timestamped shortly before its commit, and a batch before it is archived.
    purged_until = now - MICROS_PER_MINUTE
    archived_until = landing_batches.get_archived_until_micros(storage) - MICROS_PER_MINUTE
    deletion_files, post_count = tombstones.list_unpurged_files(store), 0
    for day in store.list_days(POSTS) if deletion_files else ():
        files, minutes = [], set(checkpoint.minutes_to_recount)
        for file in store.list_day_files(POSTS, day):
            posts = read_files(storage, POSTS, [file], ["created_at", *tombstones.MATCH_COLUMNS])
            if (mask := tombstones.compute_deleted_mask(storage, posts, deletion_files)).any():
                files.append(file)
                minutes.update((to_numpy(posts["created_at"])[mask] // MICROS_PER_MINUTE).tolist())
                post_count += int(mask.sum())
        if files:
            checkpoint.minutes_to_recount = sorted(minutes)
            checkpoint.save(store)
            parts = (read_files(storage, POSTS, [file]) for file in files)
            parts = (tombstones.apply_tombstones(storage, part, deletion_files) for part in parts)
            _rewrite_files(store, POSTS, files, parts)
    recount_minutes(store, checkpoint.minutes_to_recount)
    purge_deleted_keywords(store, checkpoint.minutes_to_recount, checkpoint.stories_checked_micros)
    deletions = read_files(storage, DELETIONS, deletion_files)
    checked_micros = checkpoint.archive_checked_micros
    unchecked = raw_archive.list_directories_since(storage, checked_micros // MICROS_PER_DAY)
    tokens = _find_late_deleted_tokens(store, unchecked, checked_micros)
    tokens.update(map(tombstones.id_to_search_token, deletions["target"].to_pylist()))
    if tokens:
        for directory in [landing_batches.ARCHIVE_DIRECTORY] if deletion_files else unchecked:
            raw_archive.remove_deleted_posts(store, directory, deletion_files, tokens)
        _redact_rejects(store, tokens)  # Last: after a crash, the next purge finds tokens in them.
    on_purge(deletions)
    tombstones.PurgeCheckpoint(purged_until, [], archived_until, purged_until).save(store)
    return post_count


def _find_late_deleted_tokens(store: TableStore, directories: list[str], since: int) -> set[str]:
    """Return the search tokens of purged posts whose edits or truncated copies arrived later."""
    tokens = set[str]()
    for directory in directories:
        tokens.update(raw_archive.scan_unparsed_line_tokens(store.storage, directory))
    # A batch job timestamps its rejects long before it commits them.
    time_range = TimeRange(since - MICROS_PER_DAY, timestamps.ALL_TIME.last)
    for file in store.list_files(REJECTS, time_range):
        for record in read_files(store.storage, REJECTS, [file])["record"].to_pylist():
            tokens.update(tombstones.extract_search_tokens(record or ""))
    return tombstones.select_deleted_tokens(store, tokens)


def _plan_compaction(store: TableStore, files: Sequence[DataFile]) -> list[list[DataFile]]:
    """Group `files` to merge. One joins only at least its own size, which bounds its rewrites."""
    if len(files) < 2:
        return []
    sizes = {file: store.storage.get_file_size(file.path) for file in files}
    candidates, total_bytes = list[DataFile](), 0
    for file in sorted(files, key=sizes.__getitem__):
        is_outsized = candidates and sizes[file] > max(total_bytes, _SMALL_FILE_BYTES)
        if is_outsized or sizes[file] > _TARGET_FILE_BYTES:
            break
        candidates.append(file)
        total_bytes += sizes[file]
    groups = group_by_total_size(sorted(candidates), sizes.__getitem__, _TARGET_FILE_BYTES + 1)
    return [group for group in groups if len(group) > 1]


def _rewrite_files(
    store: TableStore, table: TableDefinition, files: list[DataFile], parts: Iterable[pa.Table]
) -> None:
    """Replace one day's `files` by a file for each of `parts`."""
    with store.create_staging_directory() as directory:
        staged = [write_files(store.storage, table, directory, rows) for rows in parts]
        store.replace_files(table, files[0].day, files, chain.from_iterable(staged))


def _merge_files(store: TableStore, table: TableDefinition, files: list[DataFile]) -> pa.Table:
    rows = read_files(store.storage, table, files)
    return select_latest_revisions(rows, table.revision_key).sort_by(table.time_column)


def _redact_rejects(store: TableStore, tokens: set[str]) -> None:
    """Null each rejected record with one of `tokens`: it may hold a deleted post's text."""
    for file in store.list_files(REJECTS):
        rows = read_files(store.storage, REJECTS, [file])
        texts = rows["record"].to_pylist()
        mask = np.array([tombstones.has_search_token(text or "", tokens) for text in texts], bool)
        records = rows["record"].take(from_numpy(np.arange(len(rows)), ~mask))
        if records.null_count > rows["record"].null_count:
            rows = rows.drop_columns("record").append_column("record", records)
            _rewrite_files(store, REJECTS, [file], [rows])
