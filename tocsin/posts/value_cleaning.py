"""Normalizes column values that spreadsheets, R or pandas have altered, or warns of them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tocsin.columnar.conversion import from_numpy, to_numpy, to_scalar, to_string_array
from tocsin.posts.raw_records import RawBatch, get_column_arrays

ROUNDED_ID_PATTERN = r"^\d([.,]\d+[eE]\+?|[eE]\+)\d+$"
_NULL = to_scalar(None)
_NULL_MARKERS = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "nan", "NaT", r"\N")
_NULL_MARKER_ARRAY, _MAX_MARKER_BYTES = to_string_array(_NULL_MARKERS), max(map(len, _NULL_MARKERS))
_TRUE_VALUES = to_string_array(["true", "t", "yes", "y", "1", "1.0"])
_ESCAPED_INTEGER = r"""^(?:'(\d+)'?|="(\d+)"|(\d+)\.0)$"""
_DECIMAL = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_FORMULA_ERRORS = to_string_array(["", "#NAME?", "#VALUE!", "#ERROR!", "#REF!"])
_CSV_ROW = r"\n([^\n]*[,;|])?\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[T ]\d\d?:\d\d[\d:.+Z-]*(,\S|[;|]|\r?\n)"


def cast_to_string(column: pa.Array) -> pa.Array:
    """Cast a non-nested `column` to strings. Floats are formatted by `format_number`."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if not pa.types.is_floating(column.type):
        return column.cast(pa.string())
    return to_string_array(list(map(format_number, column.to_pylist())))


def format_number(number: float | None) -> str | None:
    """Format `number`: an integer without decimals, or with an exponent if it may be inexact."""
    if number is None or number != number:
        return None
    if abs(number) >= 1e15:
        return f"{number:.16e}"
    return str(int(number)) if number == int(number) else repr(number)


def clean_text(column: pa.Array) -> pa.Array:
    """Return `column` as strings with LF line endings and without NUL, which databases reject."""
    column = cast_to_string(column)
    data = _get_data_bytes(column)
    if b"\r" in data:
        column = pc.replace_substring(column, "\r\n", "\n")
    return pc.replace_substring(column, "\0", " ") if b"\0" in data else column


def clean_strings(column: pa.Array) -> pa.Array:
    """Return `column` as trimmed strings, with null for markers such as "NA"."""
    column = pc.utf8_trim_whitespace(clean_text(column))
    if (pc.min(pc.binary_length(column)).as_py() or 0) > _MAX_MARKER_BYTES:
        return column
    return _set_null(column, pc.is_in(column, _NULL_MARKER_ARRAY))


def clean_string(cell: str) -> str:
    """Return `cell` trimmed, or an empty string for a null marker such as "NA"."""
    return "" if cell.strip() in _NULL_MARKERS else cell.strip()


def clean_ids(column: pa.Array) -> tuple[pa.Array, int]:
    """Return the ids in `column`, with null for rounded ones (1.25E+18), and the count of those."""
    column = clean_strings(column)
    if not may_contain_bytes(column, b".+'=,"):
        return column, 0
    is_rounded = pc.match_substring_regex(column, ROUNDED_ID_PATTERN)
    column = pc.replace_substring_regex(column, _ESCAPED_INTEGER, r"\1\2\3")
    return _set_null(column, is_rounded), is_rounded.true_count


def has_padded_ids(ids: pa.Array) -> bool:
    """Return whether all `ids` have only zeros after the 15 digits that a spreadsheet keeps."""
    ids = ids.drop_null() if ids.null_count else ids
    if not len(ids) or not ids[0].as_py().endswith(("000", "#")):
        return False
    return not pc.match_substring_regex(ids, r"^(\d{15}0{3,}|#+)$").false_count


def parse_degrees(column: pa.Array) -> NDArray[np.float64]:
    """Return `column` as floats, with NaN for null and infinity for a non-numeric value."""
    if not pa.types.is_floating(column.type):
        column = clean_strings(column)
        if may_contain_bytes(column, b",\xe2"):
            column = pc.replace_substring(pc.replace_substring(column, ",", "."), "−", "-")
        column = pc.if_else(pc.match_substring_regex(column, _DECIMAL), column, to_scalar("inf"))
    return to_numpy(column.cast(pa.float64()), np.nan)


def parse_booleans(column: pa.Array) -> pa.Array:
    """Return a mask of the values in `column` that mean true."""
    return pc.is_in(pc.ascii_lower(clean_strings(column)), _TRUE_VALUES)


def add_quality_warnings(rows: RawBatch, *, is_csv: bool) -> RawBatch:
    """Return `rows` with warnings of formula errors and, if `is_csv`, of merged rows."""
    texts = cast_to_string(get_column_arrays(rows.table.select(["text"]))["text"])
    warnings = []
    is_short = to_numpy(pc.binary_length(texts), -1) <= len("#VALUE!")
    if is_short.any() and pc.is_in(texts.filter(from_numpy(is_short)), _FORMULA_ERRORS).true_count:
        warnings.append(
            "some texts are empty or an error such as #NAME?. A spreadsheet evaluates a text that "
            "starts with =, + or - as a formula, unless the column is formatted as text"
        )
    is_multiline = is_csv and may_contain_bytes(texts, b"\n")
    if is_multiline and pc.match_substring_regex(texts, _CSV_ROW).true_count:
        warnings.append(
            "a text seems to contain other rows, which two stray quotes have merged into one post. "
            "Save the file with every text quoted, and embedded quotes doubled"
        )
    return rows._replace(warnings=warnings)


def extract_group(column: pa.Array, pattern: str) -> pa.Array:
    """Return the first named group of the regex `pattern` in each value of `column`, or null."""
    return pc.extract_regex(column, pattern).flatten()[0]


def may_contain_bytes(column: pa.Array, characters: bytes) -> bool:
    """Return False if `column` has none of `characters`. 100 times faster than a regex pass."""
    return any(map(_get_data_bytes(column).__contains__, characters))


def _set_null(column: pa.Array, mask: pa.Array) -> pa.Array:
    return pc.if_else(from_numpy(to_numpy(mask)), _NULL, column) if mask.true_count else column


def _get_data_bytes(column: pa.Array) -> bytes:
    return bytes(column.buffers()[2] or b"")
