"""Reads delimited text: a well-formed block with Arrow, and any other with Python's `csv`."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from tocsin.columnar.conversion import to_numpy, to_string_array
from tocsin.errors import TocsinError
from tocsin.posts.byte_streams import LineBlock, count_byte, limit_lines_per_block
from tocsin.posts.column_mapping import build_column_name_pattern, find_post_columns
from tocsin.posts.header_detection import HEADER_SEARCH_ROWS, drop_non_data_rows, find_header
from tocsin.posts.limits import MAX_BATCH_CELLS, MAX_BLOCK_LINES, TOO_LARGE_MESSAGE
from tocsin.posts.raw_records import NOT_UTF8_MESSAGE, ParseFailure, RawBatch, RecordNumbers
from tocsin.posts.read_options import ReadOptions

MAX_ROW_LINES = 1000
_DELIMITERS = ",\t;|"
_SAMPLE_BYTES = 256 << 10
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")  # what `surrogateescape` makes of invalid UTF-8


class CsvDialect:
    """The delimiter and header of a file that starts with `head`, given the names in `options`."""

    def __init__(self, head: bytes, options: ReadOptions) -> None:
        lines = _decode_lines(head[:_SAMPLE_BYTES])[:HEADER_SEARCH_ROWS]
        headers = {
            delimiter: find_header([_split_line(line, delimiter) for line in lines], options)
            for delimiter in _DELIMITERS
        }
        self.delimiter = max(headers, key=lambda delimiter: headers[delimiter][:3])
        self.header = headers[self.delimiter]
        self.skips_spaces = bool(lines) and f"{self.delimiter} " in lines[self.header.row_index]


def read_csv_blocks(blocks: Iterable[LineBlock], dialect: CsvDialect) -> Iterator[RawBatch]:
    """Yield the rows of `blocks` below the `dialect`'s header. Raises TocsinError if not UTF-8."""
    names = dialect.header.names
    if _ESCAPED_BYTE.search("".join(names)):
        raise TocsinError(NOT_UTF8_MESSAGE)
    row_number = dialect.header.row_index + 2
    tail = b""
    for block in chain(_skip_header(blocks, dialect), [b""]):
        if data := tail + (block or b""):
            rows, tail = _parse_with_arrow(data, dialect) or _parse_rows(data, dialect, not block)
            if dialect.skips_spaces:
                columns = list(map(pc.ascii_ltrim_whitespace, rows.table.columns))
                rows = rows._replace(table=pa.Table.from_arrays(columns, names))
            yield _number_data_rows(rows, row_number)
            row_number += len(rows.record_numbers) + len(rows.failures)
        if block is None:
            failures = [ParseFailure(row_number, TOO_LARGE_MESSAGE)]
            yield RawBatch.from_strings(names, {})._replace(failures=failures)
            row_number += 1


def read_concatenated_csv(
    contents: list[bytes], options: ReadOptions
) -> tuple[list[RawBatch], RecordNumbers]:
    """Return the rows of `contents`, files with the same first line, and each file's row offset.

    Returns no rows unless all are well-formed and have a text and a time column, given `options`.
    """
    dialect = CsvDialect(contents[0], options)
    data = b"".join(contents)
    quotes, newlines = (np.flatnonzero(np.frombuffer(data, np.uint8) == byte) for byte in b'"\n')
    row_ends = newlines[quotes.searchsorted(newlines) % 2 == 0] + 1
    file_starts = np.cumsum([0, *map(len, contents)])
    is_uniform = (
        not (dialect.header.row_index or dialect.skips_spaces)
        and find_post_columns(dialect.header.names, options).keys() >= {"text", "created_at"}
        and len(row_ends) * dialect.header.column_count <= MAX_BATCH_CELLS
        and np.isin(file_starts[1:], row_ends).all()
        and _have_same_dialect(contents, dialect, options)
    )
    parsed = _parse_with_arrow(data, dialect) if is_uniform else None
    batches = [parsed[0]] if parsed and len(parsed[0].table) == len(row_ends) else []
    row_offsets = row_ends.searchsorted(file_starts, "right")
    return [_number_data_rows(rows, 1) for rows in batches], row_offsets


def read_plain_text(blocks: Iterable[LineBlock]) -> Iterator[RawBatch]:
    """Yield each non-blank line of `blocks` as a text. Raises TocsinError if not UTF-8."""
    line_number = 1
    for block in limit_lines_per_block(blocks, MAX_BLOCK_LINES):
        text = (block or b"").decode(errors="surrogateescape")
        lines = text.replace("\r\n", "\n").split("\n")[:-1]
        failures = [ParseFailure(0, TOO_LARGE_MESSAGE)] if block is None else []
        rows = _build_batch(["text"], [[line] for line in lines], lines, failures)
        yield _number_data_rows(rows._replace(position_format="line {}"), line_number)
        line_number += len(lines) or 1


def _number_data_rows(rows: RawBatch, first_number: int) -> RawBatch:
    """Renumber the zero-based `rows` from `first_number`, and drop blank and header rows."""
    failures = [f._replace(record_number=f.record_number + first_number) for f in rows.failures]
    numbers = rows.record_numbers + first_number
    return drop_non_data_rows(rows._replace(record_numbers=numbers, failures=failures))


def _have_same_dialect(contents: list[bytes], dialect: CsvDialect, options: ReadOptions) -> bool:
    heads = [data.split(b"\n", HEADER_SEARCH_ROWS)[:HEADER_SEARCH_ROWS] for data in contents]
    # Detection is slow, and only a second delimiter or column names in later rows can change it.
    bodies = [b"\n".join(head[1:]).decode(errors="replace").casefold() for head in heads]
    pattern = build_column_name_pattern(_DELIMITERS, options)
    has_names = to_numpy(pc.match_substring_regex(to_string_array(bodies), pattern))
    is_mixed = sum(delimiter.encode() in heads[0][0] for delimiter in _DELIMITERS) > 1
    others = (CsvDialect(contents[i], options) for i in np.flatnonzero(has_names | is_mixed))
    return all(d.delimiter == dialect.delimiter and d.header.row_index == 0 for d in others)


def _skip_header(blocks: Iterable[LineBlock], dialect: CsvDialect) -> Iterator[LineBlock]:
    skip_count = dialect.header.row_index + 1
    # Short rows are padded to the header's width, so a wide table needs smaller blocks.
    max_lines = max(MAX_BATCH_CELLS // dialect.header.column_count, HEADER_SEARCH_ROWS)
    for block in limit_lines_per_block(blocks, min(max_lines, MAX_BLOCK_LINES)):
        if block and skip_count:
            block = block[sum(map(len, block.splitlines(True)[:skip_count])) :]
            skip_count = 0
        if block != b"":
            yield block


def _parse_with_arrow(data: bytes, dialect: CsvDialect) -> tuple[RawBatch, bytes] | None:
    """Return the rows of `data` and its unparsed tail, or None if it is malformed."""
    end, quote_count = len(data), count_byte(data, b'"')
    for _ in range(MAX_ROW_LINES):  # Leave a row with an unclosed quote for the next block.
        if quote_count % 2 == 0:
            break
        start = data.rfind(b"\n", 0, end - 1) + 1
        end, quote_count = start, quote_count - data.count(b'"', start, end)
    buffer = pa.py_buffer(data)[:end]
    if not end or (quote_count and not _has_valid_quoting(buffer, dialect.delimiter)):
        return None
    names = list(map(str, range(dialect.header.column_count)))
    read = arrow_csv.ReadOptions(use_threads=False, block_size=end + 1, column_names=names)
    parse = arrow_csv.ParseOptions(
        delimiter=dialect.delimiter, newlines_in_values=True, ignore_empty_lines=False
    )
    convert = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    try:
        table = arrow_csv.read_csv(pa.BufferReader(buffer), read, parse, convert)
    except pa.ArrowInvalid:
        return None
    return RawBatch(table.rename_columns(dialect.header.names), np.arange(len(table))), data[end:]


def _has_valid_quoting(data: pa.Buffer, delimiter: str) -> bool:
    """Return whether `data` has no stray quote, at which Arrow would silently merge rows."""
    separators = rf"\x{ord(delimiter):02x}\r\n"
    quoted_character = r'[^"\t]' if delimiter == "\t" else '[^"]'
    unquoted = rf'[^" {separators}][^"{separators}]*'
    cell = rf'(?:"(?:{quoted_character}|"")*"|{unquoted}| +(?:{unquoted})?|)'
    offsets = pa.py_buffer(np.array([0, len(data)], np.int32))
    block = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, data])
    return bool(pc.match_substring_regex(block, rf"\A(?:{cell}[{separators}])*\z").true_count)


def _parse_rows(data: bytes, dialect: CsvDialect, is_last: bool) -> tuple[RawBatch, bytes]:
    """Return the rows of malformed `data`, and its unparsed tail unless the block `is_last`."""
    lines = _decode_lines(data)
    width, delimiter = dialect.header.column_count, dialect.delimiter
    records: list[list[str]] = []
    sources, failures, i = [], [], 0
    while i < len(lines):
        cells, count = _split_cells(lines, i, delimiter)
        if cells is None and not is_last and i + count == len(lines) and count < MAX_ROW_LINES:
            break
        if cells is None or (count > 1 and _is_merged(lines[i : i + count], cells, dialect)):
            # Treat the quote as literal text, as in most TSV, so the row ends with its line.
            cells, count = lines[i].rstrip("\r\n").split(delimiter), 1
            cells = cells if len(cells) == width else _split_line(lines[i], delimiter)
        source = "".join(lines[i : i + count])
        if width == 1 and len(cells) > 1:
            cells = [source.rstrip("\r\n")]
        if "".join(cells[width:]).strip():
            cause = f"{len(cells)} cells under a header of {width}. Put quotes around the text"
            failures.append(ParseFailure(len(records), cause, _encode_text(source)))
        records.append(cells[:width])
        sources.append(source)
        i += count
    tail = _encode_text("".join(lines[i:]))
    return _build_batch(dialect.header.names, records, sources, failures), tail


def _split_cells(lines: list[str], start: int, delimiter: str) -> tuple[list[str] | None, int]:
    """Return the cells of the row at line `start` (None if misquoted), and its line count."""
    if '"' not in lines[start]:
        return lines[start].rstrip("\r\n").split(delimiter), 1
    following = islice(map(lines.__getitem__, range(start, len(lines))), MAX_ROW_LINES)
    has_space = f'{delimiter} "' in lines[start]
    reader = csv.reader(following, delimiter=delimiter, strict=True, skipinitialspace=has_space)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return None, reader.line_num


def _is_merged(lines: list[str], cells: list[str], dialect: CsvDialect) -> bool:
    """Return whether the multi-line row `cells` is several rows between two stray quotes."""
    width = dialect.header.column_count
    if dialect.delimiter == "\t" and width > 1 and all(s.count("\t") == width - 1 for s in lines):
        return True
    return bool("".join(cells[width:]).strip())


def _build_batch(
    names: list[str], records: list[list[str]], sources: list[str], failures: list[ParseFailure]
) -> RawBatch:
    """Return the `records` that are not in `failures`, and whose `sources` are valid UTF-8."""
    non_ascii = [index for index, source in enumerate(sources) if not source.isascii()]
    invalid = {index for index in non_ascii if _ESCAPED_BYTE.search(sources[index])}
    if 2 * len(invalid) > len(non_ascii):  # Another encoding: dropping the rows would bias results.
        raise TocsinError(NOT_UTF8_MESSAGE)
    failures = [failure for failure in failures if failure.record_number not in invalid]
    failures += [ParseFailure(i, NOT_UTF8_MESSAGE, _encode_text(sources[i])) for i in invalid]
    failed = {failure.record_number for failure in failures}
    valid = {index: record for index, record in enumerate(records) if index not in failed}
    return RawBatch.from_strings(names, valid)._replace(failures=failures)


def _split_line(line: str, delimiter: str) -> list[str]:
    line = line.rstrip("\r\n")
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return line.split(delimiter)


def _decode_lines(data: bytes) -> list[str]:
    return io.StringIO(data.decode(errors="surrogateescape"), newline="").readlines()


def _encode_text(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
