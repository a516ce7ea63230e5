"""Reads tables that do not contain posts, such as a user's labels or catalog."""

import os
from collections.abc import Iterator
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from tocsin.columnar.conversion import to_scalar, to_string_array
from tocsin.errors import TocsinError, UsageError
from tocsin.posts import input_files, limits
from tocsin.posts.format_detection import InputFile
from tocsin.posts.json_record_decoder import flatten_record, repair_json
from tocsin.posts.raw_records import get_column_arrays
from tocsin.posts.read_options import DEFAULT_READ_OPTIONS, ReadOptions
from tocsin.posts.value_cleaning import cast_to_string


def read_string_table(
    path: str | os.PathLike[str], options: ReadOptions = DEFAULT_READ_OPTIONS
) -> pa.Table:
    """Return every column of the CSV, TSV, xlsx, JSON or Parquet file `path`, as non-null strings.

    `options` sets the encoding. Raises TocsinError at the first invalid row, or if there are none.
    """
    name = os.fspath(path)
    options = msgspec.structs.replace(options, need_time=True)  # disables the plain-text format
    try:
        with input_files.open_input_file(name) as stream:
            file = InputFile(stream, name, options, limit_size=True)
            tables = [_read_json_table(file)] if file.is_json else list(_read_string_batches(file))
        if not any(map(len, tables)):
            raise TocsinError("the file is empty, or has only a header")
    except FileNotFoundError as error:
        raise UsageError(f"{name}: no such file.") from error
    except TocsinError as error:
        raise TocsinError(f"{name}: {error}.") from error
    table = pa.concat_tables(tables, promote_options="default")
    columns = [column.fill_null(to_scalar("")) for column in table.columns]
    return pa.Table.from_arrays(columns, table.column_names)


def _read_string_batches(file: InputFile) -> Iterator[pa.Table]:
    size = 0
    for rows in file.read_table_batches():
        for record_number, cause, _ in sorted(rows.failures):
            raise TocsinError(f"{rows.position_format.format(record_number)}: {cause}")
        columns = get_column_arrays(rows.table)
        names = list(dict.fromkeys(rows.table.column_names))
        table = pa.Table.from_arrays([cast_to_string(columns[name]) for name in names], names)
        # Parquet and xlsx store a repeated string once, so a small file can contain a large table.
        size += sum(pc.sum(pc.binary_length(column)).as_py() or 0 for column in table.columns)
        if size > limits.MAX_TABLE_BYTES:
            raise TocsinError(limits.TABLE_TOO_LARGE_MESSAGE)
        yield table


def _read_json_table(file: InputFile) -> pa.Table:
    rows: list[dict[str, Any]] = []
    for block in file.read_line_blocks():
        if block is None:
            raise TocsinError(f"record {len(rows) + 1}: {limits.TOO_LARGE_MESSAGE}")
        for line in filter(bytes.strip, block.split(b"\n")):
            try:
                rows.append(flatten_record(msgspec.json.decode(repair_json(line), type=dict)))
            except (RecursionError, ValueError) as error:
                raise TocsinError(f"record {len(rows) + 1}: not a JSON object ({error})") from error
    names = list(dict.fromkeys(name for row in rows for name in row))
    columns = [to_string_array([row.get(name) for row in rows]) for name in names]
    return pa.Table.from_arrays(columns, names)
