"""Writes tables to standard output, as aligned columns, JSON lines or CSV."""

import re
import shutil
import sys
import unicodedata
from collections.abc import Iterable

import pyarrow as pa

from tocsin.columnar import serialization

_COLUMN_GAP, _MIN_TRUNCATED_WIDTH = "  ", 24
# A terminal interprets control codes, and direction marks reorder the adjacent columns.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]+")


def resolve_output_format(output_format: str | None) -> str:
    """Return `output_format`, else `table` on a terminal and `jsonl` elsewhere."""
    return output_format or ("table" if sys.stdout.isatty() else "jsonl")


def print_tables(tables: pa.Table | Iterable[pa.Table], output_format: str | None = None) -> None:
    """Write one table, or several `tables` with the same columns, in `output_format`."""
    output_format = resolve_output_format(output_format)
    widths: list[int] = []
    sys.stdout.flush()
    for index, table in enumerate([tables] if isinstance(tables, pa.Table) else tables):
        table = serialization.format_table_values(table)
        if not table.num_columns:
            continue
        if output_format == "table":
            lines = _align_columns(table, widths).encode(sys.stdout.encoding, errors="replace")
        elif output_format == "jsonl":
            lines = serialization.table_to_json_lines(table)
        else:
            lines = serialization.table_to_csv(table, include_header=index == 0)
        if output_format != "table" and sys.stdout.isatty():
            lines = _UNPRINTABLE.sub(_escape_unprintable, lines.decode()).encode()
        sys.stdout.buffer.write(lines)
        sys.stdout.buffer.flush()


def sanitize_for_terminal(text: str) -> str:
    """Return `text` on one line, without control codes or direction marks."""
    return _UNPRINTABLE.sub(" ", text)


def _escape_unprintable(match: re.Match[str]) -> str:
    return "".join(char if char == "\n" else f"\\u{ord(char):04x}" for char in match[0])


def _align_columns(table: pa.Table, widths: list[int]) -> str:
    """Lay out `table`. If `widths` is empty, add the header and fill `widths` for later tables."""
    columns = [_format_cells(column) for column in table.columns]
    if not widths:
        for name, cells in zip(table.column_names, columns, strict=True):
            cells.insert(0, sanitize_for_terminal(name))
        widths += [max(map(_measure_width, cells)) for cells in columns]
    limits = [sys.maxsize] * len(widths)
    if sys.stdout.isatty():
        widest_index = widths.index(max(widths))
        used = sum(widths) - widths[widest_index] + len(_COLUMN_GAP) * (len(widths) - 1)
        limits[widest_index] = max(shutil.get_terminal_size().columns - used, _MIN_TRUNCATED_WIDTH)
    numeric = [pa.types.is_integer(t) or pa.types.is_floating(t) for t in table.schema.types]
    padded = [
        [_fit_cell(cell, min(width, limit), limit, align_right) for cell in cells]
        for cells, width, limit, align_right in zip(columns, widths, limits, numeric, strict=True)
    ]
    return "".join(_COLUMN_GAP.join(row).rstrip() + "\n" for row in zip(*padded, strict=True))


def _format_cells(column: pa.ChunkedArray) -> list[str]:
    values = serialization.encode_nested_as_json(column).to_pylist()
    return ["" if value is None else sanitize_for_terminal(str(value)) for value in values]


def _fit_cell(cell: str, width: int, max_width: int, align_right: bool) -> str:
    if _measure_width(cell) > max_width:
        cell = cell[: max_width - 1]
        while _measure_width(cell) >= max_width:
            cell = cell[:-1]
        cell += "…"
    padding = " " * (width - _measure_width(cell))
    return padding + cell if align_right else cell + padding


def _measure_width(cell: str) -> int:
    if cell.isascii():
        return len(cell)
    visible = [char for char in cell if unicodedata.category(char) not in ("Mn", "Me", "Cf")]
    return len(visible) + sum(unicodedata.east_asian_width(char) in "WF" for char in visible)
