"""Serializes tables as CSV and JSON, for the command line and the dashboard."""

import re

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tocsin.columnar import conversion
from tocsin.columnar.conversion import from_numpy, to_numpy, to_scalar, to_string_array

_DECIMALS = 4  # of a 32-bit float, whose further digits are noise
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"
_JSON = msgspec.json.Encoder(enc_hook=str, decimal_format="number")


def format_table_values(table: pa.Table) -> pa.Table:
    """Return `table` with its times in ISO 8601, and its 32-bit floats rounded."""
    return pa.Table.from_arrays(list(map(_format_column, table.columns)), table.column_names)


def table_to_csv(table: pa.Table, *, include_header: bool = True) -> bytes:
    """Return `table` as CSV with formulas escaped, and with a header row if `include_header`."""
    from pyarrow import csv

    formatted = map(_format_column, table.columns)
    columns = [_escape_formulas(encode_nested_as_json(column)) for column in formatted]
    names = _escape_formulas(to_string_array(table.column_names)).to_pylist()
    sink = pa.BufferOutputStream()
    options = csv.WriteOptions(include_header=include_header)
    csv.write_csv(pa.Table.from_arrays(columns, names), sink, options)
    return bytes(sink.getvalue())


def table_to_json_lines(table: pa.Table) -> bytes:
    """Return `table`, a result of `format_table_values`, as JSON Lines."""
    names: list[str] = []
    for name in table.column_names:  # A query can select one name twice.
        names.append(name if name not in names else f"{name}_{len(names) + 1}")
    fields = {f"field{index}": name for index, name in enumerate(names)}
    # JSON needs quotes, backslashes and control codes escaped, which msgspec refuses in a field.
    rename = {field: re.sub(r'["\\\x00-\x1f]', "'", name) for field, name in fields.items()}
    row_type = msgspec.defstruct("Row", fields, rename=rename, gc=False)
    columns = (column.to_pylist() for column in table.columns)
    return _JSON.encode_lines(map(row_type, *columns, strict=True))


def _format_column(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if pa.types.is_timestamp(column.type):
        # The cast writes "2016-06-10 03:25:57.000000", and is ten times as fast as strftime.
        text = column.cast(pa.timestamp("us"), safe=False).cast(pa.string())
        text = pc.binary_replace_slice(text, 10, 11, "T")
        is_integral = from_numpy(to_numpy(pc.ends_with(text, ".000000")))
        text = pc.if_else(is_integral, pc.binary_replace_slice(text, 19, 26, ""), text)
        return pc.binary_join_element_wise(text, to_scalar("Z"), to_scalar(""))
    if pa.types.is_list(column.type) or pa.types.is_struct(column.type):
        return _format_nested(conversion.combine_chunks(column))
    if pa.types.is_float32(column.type):
        rounded = to_numpy(column).astype(np.float64).round(_DECIMALS)
        return from_numpy(rounded, to_numpy(column.is_valid()))
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _format_nested(array: pa.Array) -> pa.Array:
    def format_child(values: pa.Array) -> pa.Array:
        return conversion.combine_chunks(_format_column(pa.chunked_array([values])))

    nulls = array.is_null()
    if pa.types.is_list(array.type):
        sizes = to_numpy(array.value_lengths())
        offsets = from_numpy(np.append(0, sizes.cumsum()).astype(np.int32))
        return pa.ListArray.from_arrays(offsets, format_child(array.flatten()), mask=nulls)
    children = list(map(format_child, array.flatten()))
    return pa.StructArray.from_arrays(children, array.type.names, mask=nulls)


def encode_nested_as_json(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Return `column` as JSON strings if it is nested or binary, and otherwise unchanged."""
    if not (pa.types.is_nested(column.type) or pa.types.is_binary(column.type)):
        return column
    values = column.to_pylist()
    return to_string_array([None if v is None else _JSON.encode(v).decode() for v in values])


def _escape_formulas(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if column.type not in (pa.string(), pa.large_string()):
        return column
    return pc.replace_substring_regex(column, _FORMULA, r"'\1", max_replacements=1)
