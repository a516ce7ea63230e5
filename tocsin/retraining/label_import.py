"""Parses a user's label file, and matches its rows to stored posts."""

import logging
import re
from collections.abc import Sequence

import pyarrow as pa

from tocsin.columnar.conversion import to_string_array
from tocsin.errors import TocsinError
from tocsin.posts import ReadOptions, read_string_table
from tocsin.posts.raw_records import get_column_arrays
from tocsin.posts.value_cleaning import clean_ids, clean_string
from tocsin.warehouse.labels import LABEL_COLUMNS, LabelRow, read_matching_posts
from tocsin.warehouse.table_definitions import LABELS, POSTS
from tocsin.warehouse.table_store import TableSnapshot, TableStore

log = logging.getLogger(__name__)

_ID_COLUMNS = ("post_key", "id")
_BOOLEANS: dict[str, bool | None] = {
    "": None,
    **dict.fromkeys(("yes", "y", "true", "1", "1.0"), True),
    **dict.fromkeys(("no", "n", "false", "0", "0.0"), False),
}


def read_label_file(
    store: TableStore, path: str, options: ReadOptions, topics: Sequence[str], origin: str
) -> pa.Table:
    """Read `path` with `options`, and return label rows of `origin` for the posts in `store`.

    Raises TocsinError if any row is invalid or has a topic outside `topics`, or no post matches.
    """
    table = read_string_table(path, options)
    table = table.rename_columns(list(map(_normalize_heading, table.column_names)))
    id_column = next((name for name in _ID_COLUMNS if name in table.column_names), None)
    if id_column is None or set(LABEL_COLUMNS).isdisjoint(table.column_names):
        raise TocsinError(
            f"{path}: labels need a column {' or '.join(_ID_COLUMNS)}, and one of "
            f"{', '.join(LABEL_COLUMNS)}. It has {', '.join(map(repr, table.column_names))}."
        )
    ids, is_rounded = clean_ids(get_column_arrays(table)[id_column])
    if is_rounded:
        raise TocsinError(
            f"{path}: a spreadsheet has rounded the {id_column} column (as in 1.25E+18), so it "
            "matches no post. Format the column as text before you fill it."
        )
    labels: dict[str, LabelRow] = {}
    for number, (key, row) in enumerate(zip(ids.to_pylist(), table.to_pylist(), strict=True), 1):
        location = f"{path}, label {number}"
        label = _parse_label(row, topics, location)
        if labels.setdefault(key or "", label) != label:
            cause = f"an earlier row labels {row[id_column]!r} differently"
            raise TocsinError(f"{location}: {cause}. Keep one.")

    def read_posts(snapshot: TableSnapshot) -> pa.Table:
        keys = to_string_array(list(labels))
        return read_matching_posts(snapshot, snapshot.list_files(POSTS), id_column, keys)

    posts: dict[str, list[LabelRow]] = {}
    for post in store.read_with_retry(read_posts, may_block_commits=False).to_pylist():
        posts.setdefault(post[id_column], []).append(post)
    if shared := [key for key, matches in posts.items() if len(matches) > 1]:
        raise TocsinError(f"{path}: several posts have the id {shared[0]!r}. Give their post_key.")
    if not posts:
        raise TocsinError(
            f"{path}: none of these posts is stored, such as {next(iter(labels))!r}. `tocsin run` "
            f"adds posts. If a spreadsheet read {id_column} as a number, format it as text."
        )
    if missing := [key for key in labels if key not in posts]:
        log.warning("Left out %d labels of posts not stored, such as %r.", len(missing), missing[0])
    rows = [matches[0] | labels[key] | {"origin": origin} for key, matches in posts.items()]
    return pa.Table.from_pylist(rows, LABELS.schema)


def _normalize_heading(heading: str) -> str:
    """Return the column name for a `heading` such as "First-hand?" or "Post key"."""
    names = {name.replace("_", ""): name for name in (*_ID_COLUMNS, *LABEL_COLUMNS)}
    return names.get(re.sub(r"[\W_]", "", heading.lower()), heading)


def _parse_label(row: dict[str, str], topics: Sequence[str], location: str) -> LabelRow:
    topic, *cells = (clean_string(row.get(name, "")).lower() for name in LABEL_COLUMNS)
    if topic and topic not in topics:
        raise TocsinError(f"{location}: {topic!r} is none of {', '.join(topics)}.")
    for name, cell in zip(LABEL_COLUMNS[1:], cells, strict=True):
        if cell not in _BOOLEANS:
            raise TocsinError(f"{location}: {name} is {cell!r}. Write yes, no, or nothing.")
    related, *others = (_BOOLEANS[cell] for cell in cells)
    if related is False and any(others):
        raise TocsinError(f"{location}: it is not related, so not informative or first-hand.")
    values = [topic if topic and related is not False else None, related, *others]
    return dict(zip(LABEL_COLUMNS, values, strict=True))
