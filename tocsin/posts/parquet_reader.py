"""Reads Parquet files, in batches whose decoded size is bounded."""

import sys
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ColumnChunkMetaData, ParquetFile

from tocsin.columnar.conversion import group_by_total_size
from tocsin.errors import TocsinError
from tocsin.posts.limits import MAX_RECORD_BYTES, TOO_LARGE_MESSAGE
from tocsin.posts.raw_records import RawBatch

_MAX_BATCH_ROWS, _MAX_BATCH_BYTES = 1 << 15, 64 << 20
_RUN_BYTES = 1 << 20  # Small batches are measured together, in runs of this size.
_DICTIONARY_ENCODINGS = {"PLAIN_DICTIONARY", "RLE_DICTIONARY"}
_UNCOMPRESSED_SIZE_ID, _COMPRESSED_SIZE_ID = 2, 3  # Thrift field ids in a page header


def read_parquet(stream: IO[bytes], start: int = 0, stop: int = sys.maxsize) -> Iterator[RawBatch]:
    """Yield the row groups of `stream` that begin in [`start`, `stop`). Raises TocsinError."""
    try:
        file = ParquetFile(stream)
        leaves = [leaf for leaf in file.schema if not leaf.max_repetition_level]
        paths = list(dict.fromkeys(leaf.path for leaf in leaves))
        fixed = sum(leaf.length for leaf in leaves if leaf.physical_type == "FIXED_LEN_BYTE_ARRAY")
        encoded_file = ParquetFile(stream, metadata=file.metadata, read_dictionary=paths)
        row_number = 1
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            if group.num_rows and start <= group.column(0).data_page_offset < stop:
                row_bytes = group.total_byte_size // group.num_rows
                if row_bytes <= MAX_RECORD_BYTES:
                    bound = fixed + _measure_dictionary_columns(encoded_file, index, paths)
                    bound += _measure_delta_columns(stream, file, index, paths)
                    row_bytes = max(row_bytes, bound)
                if row_bytes > MAX_RECORD_BYTES:
                    raise TocsinError(f"row {row_number}: {TOO_LARGE_MESSAGE}")
                batch_rows = min(_MAX_BATCH_ROWS, _MAX_BATCH_BYTES // max(row_bytes, 1))
                batches = file.iter_batches(batch_rows, [index], paths, use_threads=False)
                yield from flatten_record_batches(batches, row_number)
            row_number += group.num_rows
    except (OSError, pa.ArrowException) as error:
        raise TocsinError(f"the Parquet file is cut off or damaged ({error})") from error


def flatten_record_batches(batches: Iterable[pa.RecordBatch], start: int = 1) -> Iterator[RawBatch]:
    """Yield `batches`, numbered from `start`, with structs flattened (`user.id`) and no lists."""
    for batch in batches:
        batch.validate(full=True)  # checks that strings are UTF-8
        table = _flatten_structs(batch)
        scalars = [i for i, kind in enumerate(table.schema.types) if not pa.types.is_nested(kind)]
        yield RawBatch(table.select(scalars), np.arange(start, start + len(table)))
        start += len(table)


def _measure_dictionary_columns(file: ParquetFile, index: int, paths: list[str]) -> int:
    """Return the maximum bytes per row in the dictionary-encoded `paths` of row group `index`.

    A dictionary stores a repeated value once, so the row group's size is no bound.
    """
    group = file.metadata.row_group(index)
    chunks = map(group.column, range(group.num_columns))
    encoded = {c.path_in_schema for c in chunks if _DICTIONARY_ENCODINGS & set(c.encodings)}
    columns = [path for path in paths if path in encoded]
    first_row = next(file.iter_batches(1, [index], columns, use_threads=False))
    arrays = (array for column in _flatten_structs(first_row).columns for array in column.chunks)
    dictionaries = (array.dictionary for array in arrays if pa.types.is_dictionary(array.type))
    return sum(map(_get_max_length, dictionaries))


def _measure_delta_columns(data: IO[bytes], file: ParquetFile, index: int, paths: list[str]) -> int:
    """Return the maximum bytes per row in the DELTA_BYTE_ARRAY `paths` of row group `index`.

    A value shares its prefix with the previous one, so each can be as long as its page.
    """
    group = file.metadata.row_group(index)
    total = 0
    for chunk in map(group.column, range(group.num_columns)):
        is_delta = chunk.physical_type == "BYTE_ARRAY" and "DELTA_BYTE_ARRAY" in chunk.encodings
        if is_delta and (path := chunk.path_in_schema) in paths:
            batch_rows = max(_MAX_BATCH_BYTES // _read_max_page_bytes(data, chunk), 1)
            batches = file.iter_batches(batch_rows, [index], [path], use_threads=False)
            runs = group_by_total_size(batches, pa.RecordBatch.get_total_buffer_size, _RUN_BYTES)
            total += max((_get_max_length(_flatten_structs(*run)[0]) for run in runs), default=0)
    return total


def _read_max_page_bytes(stream: IO[bytes], chunk: ColumnChunkMetaData) -> int:
    """Return the largest uncompressed page size in `chunk`. Arrow does not expose page headers."""
    from thrift.protocol.TCompactProtocol import TCompactProtocol
    from thrift.Thrift import TException, TType
    from thrift.transport.TTransport import TFileObjectTransport

    offset = chunk.dictionary_page_offset or chunk.data_page_offset
    end = offset + chunk.total_compressed_size
    protocol = TCompactProtocol(TFileObjectTransport(stream))
    protocol.readString = protocol.readBinary  # Otherwise skipping a non-UTF-8 value fails.
    max_bytes = 1
    try:
        while offset < end:
            stream.seek(offset)
            header = {}
            protocol.readStructBegin()
            while (field := protocol.readFieldBegin())[1] != TType.STOP:
                _, kind, field_id = field
                header[field_id] = protocol.readI32() if kind == TType.I32 else protocol.skip(kind)
                protocol.readFieldEnd()
            protocol.readStructEnd()
            offset = stream.tell() + max(header[_COMPRESSED_SIZE_ID], 0)
            max_bytes = max(max_bytes, header[_UNCOMPRESSED_SIZE_ID])
    except (TException, EOFError, LookupError, TypeError, ValueError) as error:
        raise OSError("a page's header cannot be read") from error
    return max_bytes


def _get_max_length(values: pa.Array | pa.ChunkedArray) -> int:
    if pa.types.is_decimal(values.type):
        return 0
    return pc.max(pc.binary_length(values.cast(pa.large_binary()))).as_py() or 0


def _flatten_structs(*batches: pa.RecordBatch) -> pa.Table:
    table = pa.Table.from_batches(batches)
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table
