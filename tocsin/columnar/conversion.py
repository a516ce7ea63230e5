"""Conversions between Python, NumPy and Arrow that do not import pandas.

`pyarrow.array`, `to_numpy` and a Python scalar in `pyarrow.compute` each import pandas, which
takes longer than reading and scoring 100,000 posts.
"""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import chain, islice, repeat
from operator import is_not
from typing import Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tocsin.timestamps import EPOCH


def from_numpy(values: NDArray[Any], valid_mask: NDArray[np.bool_] | None = None) -> pa.Array:
    """Return numeric or boolean `values` as an Arrow array, null where `valid_mask` is false."""
    data = _to_bitmap(values) if values.dtype == bool else np.ascontiguousarray(values)
    buffers = [_to_bitmap(valid_mask), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_numpy(array: pa.Array | pa.ChunkedArray, null_value: float = 0) -> NDArray[Any]:
    """Return a numeric, boolean or timestamp (as int64) `array`, with `null_value` for nulls."""
    array = combine_chunks(array)
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8()), null_value).view(bool)
    if pa.types.is_timestamp(array.type):
        array = array.view(pa.int64())
    buffers = [None, array.buffers()[1] or pa.py_buffer(b"")]
    non_null = pa.Array.from_buffers(array.type, len(array), buffers, offset=array.offset)
    values: NDArray[Any] = non_null.to_tensor().to_numpy()
    return np.where(to_numpy(array.is_valid()), values, null_value) if array.null_count else values


def normalize_rows(rows: NDArray[Any]) -> NDArray[Any]:
    """Return `rows` scaled to unit L2 norm. A zero row stays zero."""
    scaled: NDArray[Any] = rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-9)
    return scaled


def combine_chunks(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return `array` as one contiguous array."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    return pa.concat_arrays(array.chunks or [pa.nulls(0, array.type)])


def to_string_array(values: Sequence[str | None]) -> pa.Array:
    """Return `values` as an Arrow array."""
    try:
        return _encode_strings(cast("Sequence[str]", values), None)
    except TypeError, UnicodeEncodeError:
        valid = np.fromiter(map(is_not, values, repeat(None)), bool, len(values))
    filled = [value or "" for value in values]
    try:
        return _encode_strings(filled, valid)
    except UnicodeEncodeError:  # an unpaired surrogate
        return _encode_strings([value.encode(errors="replace").decode() for value in filled], valid)


def to_scalar(value: str | float | None) -> pa.Scalar:
    """Return `value` as an argument for `pyarrow.compute`. None is a null string."""
    if value is None or isinstance(value, str):
        return to_string_array([value])[0]
    return from_numpy(np.array([value]))[0]


def create_empty_table(schema: pa.Schema) -> pa.Table:
    """Return a table of `schema` with no rows."""
    return pa.Table.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def table_to_dicts(table: pa.Table) -> list[dict[str, Any]]:
    """Return the rows of `table`, with UTC datetimes. `to_pylist` would import pandas for those."""
    columns = [chain.from_iterable(map(array_to_list, column.chunks)) for column in table.columns]
    names = table.column_names
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def array_to_list(array: pa.Array) -> list[Any]:
    """Return the values of `array`, with UTC datetimes."""
    if pa.types.is_timestamp(array.type):
        times = array.cast(pa.timestamp("us", "UTC")).view(pa.int64()).to_pylist()
        return [None if time is None else EPOCH + timedelta(microseconds=time) for time in times]
    if pa.types.is_list(array.type):
        members, sizes = iter(array_to_list(array.flatten())), array.value_lengths().to_pylist()
        return [None if size is None else list(islice(members, size)) for size in sizes]
    if pa.types.is_struct(array.type):
        rows = table_to_dicts(pa.Table.from_arrays(array.flatten(), array.type.names))
        valid = array.is_valid().to_pylist()
        return [row if is_valid else None for row, is_valid in zip(rows, valid, strict=True)]
    return list(array.to_pylist())


def group_by_total_size[Part](
    parts: Iterable[Part], get_size: Callable[[Part], int], min_size: int
) -> Iterator[list[Part]]:
    """Yield runs of `parts` whose total `get_size` is at least `min_size`, except for the last."""
    group, total = [], 0
    try:
        for part in parts:
            group.append(part)
            total += get_size(part)
            if total >= min_size:
                yield group
                group, total = [], 0
    except Exception:
        yield from filter(None, [group])  # Deliver the parts that preceded the failure.
        raise
    yield from filter(None, [group])


def _encode_strings(values: Sequence[str], valid: NDArray[np.bool_] | None) -> pa.Array:
    content, offsets = io.BytesIO(), np.zeros(len(values) + 1, np.int32)
    lengths = map(content.write, map(str.encode, values))
    np.fromiter(lengths, np.int32, len(values)).cumsum(out=offsets[1:])
    buffers = [_to_bitmap(valid), pa.py_buffer(offsets), pa.py_buffer(content.getvalue())]
    return pa.Array.from_buffers(pa.string(), len(values), buffers)


def _to_bitmap(mask: NDArray[np.bool_] | None) -> pa.Buffer | None:
    return None if mask is None else pa.py_buffer(np.packbits(mask, bitorder="little"))


def filter_rows(rows: pa.Table, mask: NDArray[np.bool_]) -> pa.Table:
    """Return the `rows` for which `mask` is true."""
    return rows if mask.all() else rows.filter(from_numpy(mask))
