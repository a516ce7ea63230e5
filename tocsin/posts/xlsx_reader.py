"""Reads Excel workbooks."""

import logging
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from datetime import datetime, time
from itertools import islice
from typing import IO, Any

from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from tocsin.errors import TocsinError
from tocsin.posts.column_mapping import find_post_columns
from tocsin.posts.header_detection import HEADER_SEARCH_ROWS, drop_non_data_rows, find_header
from tocsin.posts.limits import MAX_BATCH_CELLS, MAX_UNSTREAMED_BYTES, MAX_UNSTREAMED_LABEL
from tocsin.posts.raw_records import RawBatch, quote_value
from tocsin.posts.read_options import ReadOptions
from tocsin.posts.value_cleaning import format_number

MAX_SHEET_ROWS = 1 << 20  # as in Excel
_MAX_COMPRESSION_RATIO = 100  # checked above 32 MiB. Real sheets have a ratio of 10 to 30.
_MAX_BATCH_ROWS = 10_000
# openpyxl has no exception class: a corrupt member fails wherever it is first used.
_READ_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
_DATA_ERRORS = (ArithmeticError, AttributeError, LookupError, SyntaxError, TypeError, ValueError)
log = logging.getLogger(__name__)


def read_workbook(stream: IO[bytes], options: ReadOptions) -> Iterator[RawBatch]:
    """Yield the sheets of `stream` with a text column under `options`, else the first non-empty.

    Raises TocsinError if the workbook is corrupt or too large.
    """
    try:
        _check_uncompressed_size(zipfile.ZipFile(stream).infolist())
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            sheets = load_workbook(stream, read_only=True, data_only=True).worksheets
        heads = ((sheet, [*islice(_iter_rows(sheet), HEADER_SEARCH_ROWS)]) for sheet in sheets)
        headers = {sheet: find_header(head, options) for sheet, head in heads}
        sheets = [sheet for sheet in sheets if headers[sheet].names]
        selected = [s for s in sheets if "text" in find_post_columns(headers[s].names, options)]
        selected = selected or sheets[:1]
        for sheet in sheets:
            if sheet not in selected:
                log.warning("Skipping sheet %s: it has no text column.", quote_value(sheet.title))
        for sheet in selected:
            title = quote_value(sheet.title).replace("{", "{{").replace("}", "}}")
            position = "row {}" if len(sheets) == 1 else f"row {{}} of sheet {title}"
            for rows in _read_sheet(sheet, headers[sheet].names, headers[sheet].row_index):
                yield rows._replace(position_format=position)
    except _READ_ERRORS + _DATA_ERRORS as error:
        raise TocsinError(f"not an xlsx workbook ({error}). If it is a zip, unpack it") from error


def _check_uncompressed_size(members: list[zipfile.ZipInfo]) -> None:
    """`zipfile` never decompresses past a member's declared size, so that size is reliable."""
    size = sum(member.file_size for member in members)
    ratio_limit = _MAX_COMPRESSION_RATIO * sum(member.compress_size for member in members)
    if size > MAX_UNSTREAMED_BYTES or size > max(32 << 20, ratio_limit):
        limit = f"{MAX_UNSTREAMED_LABEL}, or of {_MAX_COMPRESSION_RATIO} times its size"
        raise TocsinError(f"the workbook unpacks to more than the limit of {limit}. Save it as CSV")


def _read_sheet(sheet: Any, names: list[str], header_index: int) -> Iterator[RawBatch]:
    rows = islice(_iter_rows(sheet), header_index + 1, None)
    row_number = header_index + 2
    batch_rows = min(_MAX_BATCH_ROWS, MAX_BATCH_CELLS // len(names) + 1)
    while records := [row[: len(names)] for row in islice(rows, batch_rows)]:
        non_empty = {number: row for number, row in enumerate(records, row_number) if any(row)}
        yield drop_non_data_rows(RawBatch.from_strings(names, non_empty))
        row_number += len(records)
        if row_number > MAX_SHEET_ROWS + 1:
            raise TocsinError(f"a sheet has more than the limit of {MAX_SHEET_ROWS:,} rows")


def _iter_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some programs understate the dimensions, which would drop rows.
    return (list(map(_format_cell, row)) for row in sheet.iter_rows())


def _format_cell(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format:
        return str(value.date())
    if isinstance(value, str):
        return unescape(value)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return format_number(float(value)) or ""
    return "" if value is None else str(value)
