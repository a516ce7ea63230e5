"""Tombstones: permanent deletion records, applied by whatever writes or shows a post."""

import re
from collections.abc import Iterable, Set
from itertools import groupby

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tocsin.columnar.conversion import filter_rows, to_numpy, to_scalar
from tocsin.posts.schema import SIGNALS_SCHEMA
from tocsin.storage.protocol import Storage
from tocsin.timestamps import ALL_TIME, MICROS_PER_DAY, TimeRange, get_current_micros
from tocsin.warehouse import data_files
from tocsin.warehouse.data_files import DataFile
from tocsin.warehouse.table_definitions import DELETIONS
from tocsin.warehouse.table_store import WAREHOUSE_DIRECTORY, TableSnapshot, TableStore

MATCH_COLUMNS = ("platform", "id", "author")
_SEARCH_TOKEN = re.compile(r"[A-Za-z0-9]+")
_TARGET_COLUMNS = {"delete_post": "id", "delete_author": "author"}
_CHECKPOINT_FILE = f"{WAREHOUSE_DIRECTORY}/_purged.json"
# Copies of the operator's account deletions: unlike a platform's, those accounts may post again.
_ERASURES_DIRECTORY = f"{WAREHOUSE_DIRECTORY}/_erased"


class PurgeCheckpoint(msgspec.Struct):
    """The progress of the purges, which physically remove deleted posts."""

    # Deletions that were recorded before this time are purged.
    purged_until_micros: int = msgspec.field(default=0, name="through")
    minutes_to_recount: list[int] = msgspec.field(default_factory=list, name="uncounted")
    # Raw files and stories that were stored before these times hold no purged post.
    archive_checked_micros: int = msgspec.field(default=0, name="landed")
    stories_checked_micros: int = msgspec.field(default=0, name="stories")

    @classmethod
    def load(cls, store: TableStore) -> PurgeCheckpoint:
        """Return the checkpoint that was last saved in `store`."""
        return msgspec.json.decode(store.storage.read_bytes(_CHECKPOINT_FILE) or b"{}", type=cls)

    def save(self, store: TableStore) -> None:
        """Write the checkpoint to `store`, for readers and the next purge."""
        store.storage.write_atomically(_CHECKPOINT_FILE, msgspec.json.encode(self))


def record_deletions(store: TableStore, signals: pa.Table) -> None:
    """Append the deletions among `signals` to `store`."""
    if not len(rows := filter_rows(signals, to_numpy(signals["target"].is_valid()))):
        return
    # A clock that is behind the checkpoint would make them look purged.
    recorded_at = max(get_current_micros(), PurgeCheckpoint.load(store).purged_until_micros)
    times = data_files.micros_to_arrow(np.full(len(rows), recorded_at))
    rows = data_files.conform_to_schema(rows, SIGNALS_SCHEMA)
    rows = rows.append_column(DELETIONS.time_column, times)
    is_author = pc.equal(rows["kind"], to_scalar("delete_author"))
    if len(erasures := rows.filter(pc.and_(is_author, rows["at"].is_null()))):  # by no collector
        with store.create_staging_directory() as directory:
            [file] = data_files.write_files(store.storage, DELETIONS, directory, erasures)
            store.storage.rename_paths({file.path: f"{_ERASURES_DIRECTORY}/{file.name}"})
    store.append_rows(DELETIONS, rows)


def list_applicable_files(store: TableStore, created_at: int) -> list[DataFile]:
    """Return the tombstone files in `store` that could match a post from `created_at` on."""
    erasures = data_files.list_data_files(store.storage, _ERASURES_DIRECTORY)
    return erasures + store.list_files(DELETIONS, compute_deletion_range(created_at))


def list_unpurged_files(store: TableStore, created_at: int = ALL_TIME.first) -> list[DataFile]:
    """Return the tombstone files that may match a post still in `store`, from `created_at` on."""
    purged_until = PurgeCheckpoint.load(store).purged_until_micros
    first = max(purged_until, compute_deletion_range(created_at).first)
    return store.list_files(DELETIONS, TimeRange(first, ALL_TIME.last))


def drop_deleted_posts(
    snapshot: TableSnapshot, posts: pa.Table, created_at: int = ALL_TIME.first
) -> pa.Table:
    """Return the undeleted `posts`, which are from `snapshot` and no older than `created_at`."""
    return apply_tombstones(snapshot.storage, posts, list_unpurged_files(snapshot, created_at))


def apply_tombstones(storage: Storage, posts: pa.Table, files: Iterable[DataFile]) -> pa.Table:
    """Return the `posts` that none of the tombstone `files` on `storage` matches."""
    return filter_rows(posts, ~compute_deleted_mask(storage, posts, files))


def compute_deletion_range(created_at: int) -> TimeRange:
    """Return when a post from `created_at` could be deleted. No deletion precedes its post."""
    return TimeRange(min(created_at, get_current_micros()) - MICROS_PER_DAY, ALL_TIME.last)


def compute_deleted_mask(
    storage: Storage, posts: pa.Table, files: Iterable[DataFile]
) -> NDArray[np.bool_]:
    """Return a mask of the `posts` whose id or author is in the tombstone `files` on `storage`."""
    mask, platforms = np.zeros(len(posts), bool), posts["platform"]
    if platforms.null_count == len(posts):
        return mask
    targets = _TARGET_COLUMNS.items()
    key_columns = [_join_key(to_scalar(kind), platforms, posts[name]) for kind, name in targets]
    for _, day_files in groupby(files, key=lambda file: file.day):
        deleted = pa.chunked_array([_read_tombstone_keys(storage, file) for file in day_files])
        for keys in key_columns:
            # Building the hash table dominates the cost, so build it from the smaller side.
            hits = deleted.filter(pc.is_in(deleted, keys)) if len(keys) < len(deleted) else deleted
            mask |= to_numpy(pc.is_in(keys, hits, skip_nulls=True))
    return mask


def match_on_any_platform(posts: pa.Table, deletions: pa.Table) -> NDArray[np.bool_]:
    """Return a mask of the `posts` whose id or author is in `deletions`, ignoring the platform."""
    mask = np.zeros(len(posts), bool)
    for kind, column in _TARGET_COLUMNS.items():
        if len(targets := deletions["target"].filter(pc.equal(deletions["kind"], to_scalar(kind)))):
            mask |= to_numpy(pc.is_in(posts[column], targets))
    return mask


def id_to_search_token(target: str) -> str:
    """Return the token of the id `target` that every raw record of that post or author contains."""
    return ["", *extract_search_tokens(target)][-1]


def select_deleted_tokens(store: TableStore, candidates: Set[str]) -> set[str]:
    """Return the `candidates` that are the search token of any deletion in `store`, however old."""
    tokens: set[str] = set()
    for file in store.list_files(DELETIONS) if candidates else ():
        targets = data_files.read_files(store.storage, DELETIONS, [file], ["target"])["target"]
        tokens.update(candidates & set(map(id_to_search_token, targets.to_pylist())))
    return tokens


def extract_search_tokens(record: str) -> list[str]:
    """Return the alphanumeric tokens of the raw `record`."""
    return _SEARCH_TOKEN.findall(record)


def has_search_token(record: str, tokens: Set[str]) -> bool:
    """Return whether the raw `record` contains any of `tokens`."""
    return not tokens.isdisjoint(extract_search_tokens(record))


@data_files.cache_per_file(max_megabytes=96)
def _read_tombstone_keys(storage: Storage, file: DataFile) -> pa.Array:
    rows = data_files.read_files(storage, DELETIONS, [file])
    return _join_key(rows["kind"], rows["platform"], rows["target"]).combine_chunks()


def _join_key(*parts: pa.ChunkedArray | pa.Scalar) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(*parts, to_scalar(" "))
