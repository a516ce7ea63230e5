"""Looks up posts by key, and their labels."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tocsin.columnar.conversion import from_numpy, to_numpy, to_string_array
from tocsin.columnar.serialization import format_table_values
from tocsin.dashboard import JsonObject
from tocsin.dashboard.queries import post_search
from tocsin.dashboard.queries.deadlines import Deadline
from tocsin.dashboard.queries.file_cache import DELETION_KEY_COLUMNS, CachedSnapshot
from tocsin.dashboard.queries.pagination import API_POST_COLUMNS, EMPTY_API_POSTS
from tocsin.dashboard.queries.post_search import SearchProgress
from tocsin.timestamps import ALL_TIME, MICROS_PER_DAY, TimeRange
from tocsin.warehouse import labels, row_revisions
from tocsin.warehouse.data_files import DataFile, select_files_containing
from tocsin.warehouse.table_definitions import LABELS, POSTS

PostReferences = Sequence[tuple[str, int]]  # the `post_key` and `created_at` of each post
_IDENTITY_COLUMNS = ["post_key", *DELETION_KEY_COLUMNS]


def find_posts_by_key(
    snapshot: CachedSnapshot, references: PostReferences, deadline: Deadline
) -> tuple[pa.Table, SearchProgress]:
    """Return the undeleted posts of `references` in `snapshot` by `deadline`, in time order."""
    timestamps = np.sort(np.array([timestamp for _, timestamp in references], np.int64))
    days = np.unique(timestamps // MICROS_PER_DAY).tolist()
    files = [file for day in days for file in snapshot.tables.list_day_files(POSTS, day)]
    files = select_files_containing(files, timestamps)

    def find_in_file(file: DataFile) -> pa.Table:
        first, last = file.time_range
        in_file = tuple(sorted({(key, time) for key, time in references if first <= time <= last}))
        return snapshot.cache.results.get_or_compute(
            (file, "keys", in_file), lambda: _read_posts(snapshot, file, in_file)
        )

    parts = list(post_search.map_files_until_deadline(files, find_in_file, deadline))
    posts = snapshot.drop_deleted_posts(pa.concat_tables([EMPTY_API_POSTS, *parts]))
    return posts.sort_by(POSTS.time_column), SearchProgress.from_file_count(files, len(parts))


def find_orphaned_label_keys(snapshot: CachedSnapshot) -> set[str]:
    """Return the keys of the labeled posts in `snapshot` that are deleted or have expired."""
    rows = snapshot.cache.read_table_files(LABELS, snapshot.tables.list_files(LABELS))
    rows = rows.select(["post_key", LABELS.time_column]).sort_by(LABELS.time_column)
    keys, timestamps = rows["post_key"].to_pylist(), to_numpy(rows[LABELS.time_column])

    def find_in_file(file: DataFile) -> pa.Table:
        start, end = timestamps.searchsorted([file.time_range.first, file.time_range.last + 1])
        file_keys = tuple(keys[start:end])
        return snapshot.cache.results.get_or_compute(
            (file, "identities", file_keys),
            lambda: filter_by_key(snapshot.cache.read_columns(file, _IDENTITY_COLUMNS), file_keys),
        )

    files = select_files_containing(snapshot.tables.list_files(POSTS), timestamps)
    posts = pa.concat_tables([EMPTY_API_POSTS.select(_IDENTITY_COLUMNS), *map(find_in_file, files)])
    return set(keys).difference(snapshot.drop_deleted_posts(posts)["post_key"].to_pylist())


def get_effective_labels(
    snapshot: CachedSnapshot, time_range: TimeRange = ALL_TIME, keys: Sequence[str] | None = None
) -> dict[str, JsonObject]:
    """Return the labels in `snapshot` and `time_range` by post key, only for `keys` if given."""
    rows = _read_labels(snapshot, time_range, keys)
    return {label["post_key"]: label for label in labels.resolve_effective_labels(rows)}


def get_analyst_answers(snapshot: CachedSnapshot, key: str, micros: int, user: str) -> JsonObject:
    """Return the non-null answers of `user` in `snapshot` about the post `key` at `micros`."""
    answers: JsonObject = {}
    for row in _read_labels(snapshot, TimeRange(micros, micros), [key]).to_pylist():
        if (row["source"], row["origin"]) == ("analyst", user):
            answers |= {name: row[name] for name in labels.LABEL_COLUMNS if row[name] is not None}
    return answers


def to_labeled_records(snapshot: CachedSnapshot, posts: pa.Table) -> list[JsonObject]:
    """Return `posts` as API records, each with its `label` in `snapshot`."""
    if not len(posts):
        return []
    timestamps, keys = to_numpy(posts[POSTS.time_column]), posts["post_key"].to_pylist()
    time_range = TimeRange(int(timestamps.min()), int(timestamps.max()))
    labels_by_key = {
        key: {name: label[name] for name in (*labels.LABEL_COLUMNS, "source", "origin")}
        for key, label in get_effective_labels(snapshot, time_range, keys).items()
    }
    records = format_table_values(posts.select(API_POST_COLUMNS)).to_pylist()
    return [record | {"label": labels_by_key.get(record["post_key"])} for record in records]


def to_undeleted_records(snapshot: CachedSnapshot, posts: pa.Table) -> list[JsonObject]:
    """Return `to_labeled_records` of the `posts` that are not deleted in `snapshot`."""
    return to_labeled_records(snapshot, snapshot.drop_deleted_posts(posts))


def filter_by_key(rows: pa.Table, keys: Sequence[str]) -> pa.Table:
    """Return the `rows` whose `post_key` is in `keys`."""
    return rows.filter(pc.is_in(rows["post_key"], to_string_array(keys)))


def _read_labels(
    snapshot: CachedSnapshot, time_range: TimeRange, keys: Sequence[str] | None
) -> pa.Table:
    rows = snapshot.cache.read_table_files(LABELS, snapshot.tables.list_files(LABELS, time_range))
    rows = (rows if keys is None else filter_by_key(rows, keys)).drop_columns(LABELS.time_column)
    return row_revisions.select_latest_revisions(rows, labels.KEY_COLUMNS)


def _read_posts(snapshot: CachedSnapshot, file: DataFile, references: PostReferences) -> pa.Table:
    """Take the posts from the cache entry of `file` if it has all, and else from the file."""
    keys, timestamps = zip(*references, strict=True)
    entry = snapshot.cache.get_cached_file(file)
    rows = np.flatnonzero(np.isin(entry.timestamps, timestamps))
    posts = filter_by_key(entry.posts.select(API_POST_COLUMNS).take(from_numpy(rows)), keys)
    if len(posts) == len(references):
        return posts
    column = snapshot.cache.read_columns(file, [POSTS.time_column])[POSTS.time_column]
    rows = np.flatnonzero(np.isin(to_numpy(column), timestamps))
    return filter_by_key(snapshot.cache.read_post_rows(file, rows, API_POST_COLUMNS), keys)
