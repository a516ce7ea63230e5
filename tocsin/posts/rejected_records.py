"""Builds the table of rejects from the records that could not be read."""

import pyarrow as pa

from tocsin.columnar.conversion import to_string_array
from tocsin.errors import TocsinError
from tocsin.posts.limits import MAX_TEXT_BYTES
from tocsin.posts.raw_records import ParseFailure
from tocsin.posts.schema import EMPTY_BATCH, REJECTS_SCHEMA, ParsedBatch
from tocsin.posts.timestamp_parser import describe_time_error

WHOLE_FILE_POSITION = "file"
_MAX_STORED_BYTES = 16 << 10  # per rejected record


def build_rejects_table(file: str, position: str, failures: list[ParseFailure]) -> pa.Table:
    """Return the `failures` of `file` in REJECTS_SCHEMA. `position` formats a record number."""
    if not failures:
        return EMPTY_BATCH.rejects
    numbers, causes, records = zip(*failures, strict=True)
    texts = [record[:_MAX_STORED_BYTES].decode(errors="backslashreplace") for record in records]
    columns = ([file] * len(failures), list(map(position.format, numbers)), causes, texts)
    return pa.Table.from_arrays(list(map(to_string_array, columns)), schema=REJECTS_SCHEMA)


def error_to_batch(file: str, position: str, error: TocsinError) -> ParsedBatch:
    """Return a batch whose only reject is `error`, at `position` in `file`."""
    rejects = build_rejects_table(file, position, [ParseFailure(0, str(error))])
    return EMPTY_BATCH._replace(rejects=rejects)


def describe_cause(length: int, micros: int, raw_time: str) -> str:
    """Describe an invalid post, whose text has `length` and whose `raw_time` parsed as `micros`."""
    if length < 0:
        return "no text"
    if length > MAX_TEXT_BYTES:
        return f"the text is longer than the limit of {MAX_TEXT_BYTES >> 10} KiB"
    return describe_time_error(micros, raw_time)
