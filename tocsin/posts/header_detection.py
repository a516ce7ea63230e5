"""Finds the header among a table's first rows, and drops the rows that contain no record."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from tocsin.columnar.conversion import filter_rows, to_numpy, to_string_array
from tocsin.errors import TocsinError
from tocsin.posts.column_mapping import find_post_columns
from tocsin.posts.limits import MAX_COLUMNS
from tocsin.posts.raw_records import RawBatch
from tocsin.posts.read_options import ReadOptions

HEADER_SEARCH_ROWS = 30
_MAX_CHECKED_HEADERS = 100  # per block


class TableHeader(NamedTuple):
    """A header candidate. The one that compares greater is the more likely."""

    known_field_count: int  # the number of post fields among `names`
    matching_row_count: int  # the number of rows of the same width, or 0 for a single column
    column_count: int
    row_index: int
    names: list[str]


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> TableHeader:
    """Return the one of `rows` with most post fields under `options`, else the first non-title."""
    rows = [[cell.strip() for cell in row] for row in rows]
    widths = [sum(map(bool, row)) for row in rows]
    # Comments such as "# Exported on Monday" determine the width only if there is no other row.
    data_widths = [n for n, row in zip(widths, rows, strict=True) if n and row[0][:2] != "# "]
    width_counts = Counter(data_widths or filter(None, widths))
    if not width_counts:
        return TableHeader(0, 0, 0, 0, [])
    modal_width = width_counts.most_common(1)[0][0]
    min_width = max(min(modal_width, 2), modal_width - 1)  # pandas leaves its index unnamed.
    first = next(index for index, width in enumerate(widths) if width >= min_width)
    field_counts = [len(find_post_columns(row, options)) for row in rows]
    best = field_counts.index(max(field_counts))
    # In a later row, a single alias is probably a value, unless a blank row or title precedes it.
    is_separated = best > first and (not widths[best - 1] or max(widths[:best]) < widths[best])
    if field_counts[best] <= max(field_counts[first], 0 if is_separated else 1):
        best = first
    column_count = len(rows[best])
    matching_count = sum(len(row) == column_count for row in rows) if column_count > 1 else 0
    return TableHeader(field_counts[best], matching_count, column_count, best, list(rows[best]))


def drop_non_data_rows(rows: RawBatch) -> RawBatch:
    """Drop blank `rows`, and the repeated headers of concatenated files. Raises TocsinError."""
    names = rows.table.column_names
    if len(names) > MAX_COLUMNS:
        raise TocsinError(f"{len(names):,} columns, which is over the limit of {MAX_COLUMNS:,}")
    _check_header_order(rows)
    is_data = np.zeros(len(rows.table), bool)
    for name, column in zip(names, rows.table.columns, strict=True):
        non_data = to_string_array(["", name, f"\ufeff{name}"] if len(names) > 1 else [""])
        is_data |= ~to_numpy(pc.is_in(pc.utf8_trim_whitespace(column), non_data))
        if is_data.all():
            return rows
    table = filter_rows(rows.table, is_data)
    return rows._replace(table=table, record_numbers=rows.record_numbers[is_data])


def _check_header_order(rows: RawBatch) -> None:
    """Raise TocsinError if the header repeats in another order, which would swap fields."""
    names = rows.table.column_names
    first_named = next((index for index, name in enumerate(names) if name), 0)
    spellings = to_string_array([bom + name for name in names if name for bom in ("", "\ufeff")])
    candidates = np.flatnonzero(to_numpy(pc.is_in(rows.table[first_named], spellings)))
    for index in candidates[:_MAX_CHECKED_HEADERS]:
        row = [column[index].as_py().strip("\ufeff ") for column in rows.table.columns]
        if row != names and sorted(row) == sorted(names):
            cause = "the header comes again in another order. Split the file"
            raise TocsinError(f"{rows.position_format.format(rows.record_numbers[index])}: {cause}")
