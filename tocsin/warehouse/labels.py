"""The append-only table of labels that analysts, imports and official reports give to posts."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, Literal, Protocol, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tocsin.columnar.conversion import create_empty_table, to_numpy
from tocsin.timestamps import ALL_TIME, TimeRange, get_current_micros
from tocsin.warehouse import data_files, row_revisions, tombstones
from tocsin.warehouse.table_definitions import LABELS, POSTS
from tocsin.warehouse.table_store import TableSnapshot, TableStore

LabelSource = Literal["report", "import", "analyst"]  # in order of increasing precedence
type LabelRow = dict[str, Any]
KEY_COLUMNS = ("post_key", "source", "origin")
LABEL_COLUMNS = ("topic", "related", "informative", "firsthand")
_NULL_LABEL = dict.fromkeys(LABEL_COLUMNS)
_UNRELATED = _NULL_LABEL | {"related": False, "firsthand": False}


class TableReader(Protocol):
    """The part of `Warehouse` that this module uses. `Warehouse` imports this module."""

    store: TableStore

    def read(self, name: str, since: datetime | None, until: datetime | None) -> pa.Table: ...


def record_labels(
    store: TableStore, rows: pa.Table, source: LabelSource, *, include_unchanged: bool = False
) -> int:
    """Append the changed labels in `rows` to `store`, and return their count.

    `rows` has `post_key`, `created_at`, and any of LABEL_COLUMNS and `origin`. A label replaces
    that of the same post, `source` and origin; an all-null one withdraws it. `include_unchanged`
    appends repeats too, which makes them the newest. Raises ValueError for an unknown `source`.
    """
    if source not in get_args(LabelSource):
        raise ValueError(f"source is {source!r}, but must be one of {get_args(LabelSource)}")
    if not len(rows):
        return 0
    rows = data_files.conform_to_schema(rows, LABELS.schema)
    incoming = _index_by_key(_fill_implied_values(row, source) for row in rows.to_pylist())
    times = to_numpy(rows[LABELS.time_column])
    with store.acquire_lock("labels"):
        latest = _read_latest_labels(store, TimeRange(int(times.min()), int(times.max())))
        stored = _index_by_key(latest)
        # A clock that was set back must not hide a correction.
        revision = max([get_current_micros(), *(label["revision"] + 1 for label in latest)])
        changed = [
            label | {"revision": revision}
            for key, label in incoming.items()
            if include_unchanged
            or any(label[name] != stored.get(key, _NULL_LABEL)[name] for name in LABEL_COLUMNS)
        ]
        store.append_rows(LABELS, pa.Table.from_pylist(changed, LABELS.schema))
    return len(changed)


def withdraw_labels(store: TableStore, source: LabelSource, origin: str) -> int:
    """Withdraw every label of `source` and `origin` in `store`, and return their count."""
    latest = _read_latest_labels(store, ALL_TIME)
    rows = [r | _NULL_LABEL for r in latest if r["source"] == source and r["origin"] == origin]
    return record_labels(store, pa.Table.from_pylist(rows, LABELS.schema), source)


def read_labeled_posts(
    warehouse: TableReader, since: datetime | None = None, until: datetime | None = None
) -> pa.Table:
    """Return the posts of `warehouse` from `since` to `until`, with their effective labels."""
    effective = resolve_effective_labels(warehouse.read(LABELS.name, since, until))
    labels = pa.Table.from_pylist(effective, LABELS.schema).drop_columns("origin")
    keys, times = labels["post_key"], np.sort(to_numpy(labels[LABELS.time_column]))

    def read_texts(snapshot: TableSnapshot) -> pa.Table:
        files = data_files.select_files_containing(snapshot.list_files(POSTS), times)
        rows = read_matching_posts(snapshot, files, "post_key", keys, ["text", "lang"])
        return rows.select(["post_key", "text", "lang"])

    posts = warehouse.store.read_with_retry(read_texts, may_block_commits=False)
    order = [(LABELS.time_column, "ascending"), ("post_key", "ascending")]
    return posts.join(labels, "post_key", join_type="inner").sort_by(order)


def resolve_effective_labels(latest: pa.Table) -> list[LabelRow]:
    """Merge the `latest` labels into one row per post, column by column.

    The source of highest precedence wins, then the newest label. `revision` is the highest of all.
    """
    merged: dict[str, LabelRow] = {}
    for label in sorted(latest.to_pylist(), key=_get_precedence):
        if values := {name: label[name] for name in LABEL_COLUMNS if label[name] is not None}:
            previous = merged.get(label["post_key"], label)
            revision = max(previous["revision"], label["revision"])
            values |= {"source": label["source"], "origin": label["origin"], "revision": revision}
            merged[label["post_key"]] = previous | values
    return [row | _UNRELATED if row["related"] is False else row for row in merged.values()]


def read_matching_posts(
    snapshot: TableSnapshot,
    files: Iterable[data_files.DataFile],
    column: str,
    values: pa.Array,
    extra_columns: Sequence[str] = (),
) -> pa.Table:
    """Return keys and `extra_columns` of the undeleted posts whose `column` is in `values`."""
    names = ["post_key", POSTS.time_column, *tombstones.MATCH_COLUMNS, *extra_columns]
    parts = (data_files.read_files(snapshot.storage, POSTS, [file], names) for file in files)
    matches = [part.filter(pc.is_in(part[column], values)) for part in parts]
    posts = pa.concat_tables([create_empty_table(POSTS.schema).select(names), *matches])
    return tombstones.drop_deleted_posts(snapshot, posts)


def _read_latest_labels(store: TableStore, time_range: TimeRange) -> list[LabelRow]:
    rows = store.read_with_retry(lambda snapshot: snapshot.read_rows(LABELS, time_range))
    return list(row_revisions.select_latest_revisions(rows, KEY_COLUMNS).to_pylist())


def _fill_implied_values(row: LabelRow, source: LabelSource) -> LabelRow:
    # Only a related post has a topic, or is informative or firsthand.
    implied = True if row["topic"] or row["informative"] or row["firsthand"] else None
    related = implied if row["related"] is None else row["related"]
    return row | {"related": related, "source": source, "origin": row["origin"] or ""}


def _index_by_key(labels: Iterable[LabelRow]) -> dict[tuple[str, ...], LabelRow]:
    return {tuple(label[name] for name in KEY_COLUMNS): label for label in labels}


def _get_precedence(label: LabelRow) -> tuple[int, int]:
    return get_args(LabelSource).index(label["source"]), label["revision"]
