"""The driver's part of a write: drop duplicate and deleted posts, then rename under the lock."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tocsin.columnar.conversion import filter_rows
from tocsin.columnar.thread_map import ParallelMap, map_to_list
from tocsin.pipeline.staging import StagedBatch
from tocsin.storage.protocol import Storage
from tocsin.timestamps import merge_time_ranges
from tocsin.warehouse import deduplication, heartbeats, tombstones
from tocsin.warehouse.data_files import DataFile, read_files, write_files
from tocsin.warehouse.table_definitions import POSTS, REJECTS
from tocsin.warehouse.table_store import TableSnapshot, TableStore

_MAX_BLOCKING_ROWS = 500_000  # checked in about a second
type _FileSets = tuple[set[DataFile], set[DataFile]]  # files of posts, and of tombstones
type _FilterResult = tuple[list[DataFile], int]  # the remaining files, and the deleted post count


class CommitResult(NamedTuple):
    """The number of staged records with each outcome."""

    stored_count: int
    duplicate_count: int
    deleted_count: int
    rejected_count: int

    def __str__(self) -> str:
        text = f"Stored {self.stored_count:,} posts, dropped {self.duplicate_count:,} duplicates"
        if self.deleted_count:
            text += f", left out {self.deleted_count:,} deleted posts"
        hint = " (see the table rejects)" if self.rejected_count else ""
        return f"{text} and rejected {self.rejected_count:,} records{hint}."


def commit_staged_batch(
    store: TableStore, staged: StagedBatch, parallel_map: ParallelMap = map_to_list
) -> CommitResult:
    """Add `staged` to `store`, idempotently. `parallel_map` checks its files."""
    tombstones.record_deletions(store, staged.signals)
    heartbeats.record_heartbeats(store, staged.signals)

    def filter_files(files: list[DataFile], against: _FileSets, *, in_batch: bool) -> _FilterResult:
        files_by_day = defaultdict(list)
        for file in against[0]:
            files_by_day[file.day].append(file)
        tasks = []
        for file in files:
            days = range(file.day - 1, file.day + 2)
            tasks.append((file, [other for day in days for other in files_by_day[day]]))
            if in_batch:  # Each staged file is also checked against the earlier ones.
                files_by_day[file.day].append(file)
        results = parallel_map(partial(_filter_file, store.storage, sorted(against[1])), tasks)
        remaining = [file for result in results for file in result[0]]
        return remaining, sum(count for _, count in results)

    def check_batch(snapshot: TableSnapshot) -> tuple[_FileSets, _FilterResult]:
        against = _list_conflicting_files(snapshot, staged.post_files)
        return against, filter_files(staged.post_files, against, in_batch=True)

    # The slow check takes no lock. Only the files committed meanwhile are checked under the lock.
    staged_count = _count_rows(staged.post_files)
    is_small = staged_count < _MAX_BLOCKING_ROWS
    checked, (files, deleted_count) = store.read_with_retry(check_batch, may_block_commits=is_small)
    with store.open_transaction() as transaction:
        current = _list_conflicting_files(transaction, staged.post_files)
        unchecked = current[0] - checked[0], current[1] - checked[1]
        if any(unchecked):
            files, count = filter_files(files, unchecked, in_batch=False)
            deleted_count += count
        transaction.publish_files(POSTS, files)
        transaction.publish_files(REJECTS, staged.reject_files)
    stored_count = _count_rows(files)
    duplicate_count = staged_count - stored_count - deleted_count
    rejected_count = _count_rows(staged.reject_files)
    return CommitResult(stored_count, duplicate_count, deleted_count, rejected_count)


def _count_rows(files: Sequence[DataFile]) -> int:
    return sum(file.row_count for file in files)


def _list_conflicting_files(snapshot: TableSnapshot, staged: list[DataFile]) -> _FileSets:
    """Return the stored files that could duplicate, and those that could delete, `staged` posts."""
    if not staged:
        return set(), set()
    margin = deduplication.SEARCH_MARGIN_MICROS
    ranges = merge_time_ranges(file.time_range.widen(margin) for file in staged)
    post_files = {file for time_range in ranges for file in snapshot.list_files(POSTS, time_range)}
    return post_files, set(tombstones.list_applicable_files(snapshot, min(staged).time_range.first))


def _filter_file(
    storage: Storage, tombstone_files: list[DataFile], task: tuple[DataFile, list[DataFile]]
) -> _FilterResult:
    """Drop a staged file's duplicate and deleted posts. It is copied only if some remain."""
    file, other_files = task
    match_columns = tombstones.MATCH_COLUMNS if tombstone_files else ()
    columns = sorted({*deduplication.REQUIRED_COLUMNS, *match_columns})
    posts = read_files(storage, POSTS, [file], columns)
    drop_mask = deduplication.compute_duplicate_mask(storage, posts, other_files)
    deleted_count = 0
    if tombstone_files:
        deleted_mask = tombstones.compute_deleted_mask(storage, posts, tombstone_files)
        drop_mask = drop_mask | deleted_mask
        deleted_count = int(deleted_mask.sum())
    if drop_mask.all() or not drop_mask.any():
        return [] if drop_mask.all() else [file], deleted_count
    posts = filter_rows(read_files(storage, POSTS, [file]), ~drop_mask)
    return write_files(storage, POSTS, file.path.rpartition("/")[0], posts), deleted_count
