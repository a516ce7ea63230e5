"""Detects a file's format from its content, and dispatches to that format's reader."""

import codecs
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from io import BufferedReader
from itertools import chain

import pyarrow as pa

from tocsin.errors import TocsinError
from tocsin.posts import byte_streams, limits
from tocsin.posts.column_mapping import find_post_columns, require_post_columns
from tocsin.posts.jsonl_reader import JSON_DOCUMENT_START, document_to_json_lines, read_json_lines
from tocsin.posts.platforms.tweet_spreadsheets import extract_tweet_fields
from tocsin.posts.raw_records import RawBatch, get_column_arrays
from tocsin.posts.read_options import ReadOptions
from tocsin.posts.value_cleaning import add_quality_warnings

_SAMPLE_BYTES = 64 << 10
_PARQUET_MAGIC, _ZIP_MAGIC = b"PAR1\x15", b"PK\x03\x04"
_UNSUPPORTED_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook. Save it as xlsx or CSV",
    rb"(?s).{257}ustar[\0 ]": "a tar archive. Unpack it, and give the folder",
    rb"7z\xbc\xaf|Rar!\x1a": "an archive. Unpack it first",
    rb"\x1f\x8b|\x28\xb5\x2f\xfd": "compressed twice. Unpack it first",
}
_JSON_SUFFIX = re.compile(r"\.(json|jsonl|ndjson)(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)
_CSV_SUFFIX = re.compile(r"\.(csv|tsv)(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)
_JSON_LINE = re.compile(rb'\s*\{\s*"')
_ALL_BYTES = (0, sys.maxsize)


class InputFile:
    """Reads `stream`, the file `name`, with `options`. Raises TocsinError if it is unreadable.

    With `limit_size`, content beyond MAX_TABLE_BYTES is an error.
    """

    def __init__(
        self, stream: BufferedReader, name: str, options: ReadOptions, *, limit_size: bool = False
    ) -> None:
        self._name, self._options = name, options
        self._stream = byte_streams.open_decompressed(stream)
        self._is_seekable = self._stream is stream and stream.seekable()
        chunks = byte_streams.read_chunks(self._stream)
        chunks = _limit_table_size(chunks) if limit_size else chunks
        self._head = next(chunks, b"")
        self._chunks: Iterator[bytes] = chain([self._head], chunks)
        self._is_binary = self._head.startswith((_PARQUET_MAGIC, _ZIP_MAGIC))
        if not self._is_binary:
            for magic, cause in _UNSUPPORTED_FORMATS.items():
                if re.match(magic, self._head):
                    raise TocsinError(cause)
            self._normalize_text()
        self._is_parquet = self._head.startswith(_PARQUET_MAGIC)
        self._is_document = bool(JSON_DOCUMENT_START.match(self._head[:_SAMPLE_BYTES]))
        lines = [line for line in self._head[:_SAMPLE_BYTES].split(b"\n", 20)[:20] if line.strip()]
        # A recording can start in the middle of a line, or with a line of the recorder's log.
        self.is_json = not self._is_binary and (
            self._is_document
            or bool(_JSON_SUFFIX.search(name) or (lines and _JSON_LINE.match(lines[0])))
            or 2 * sum(bool(_JSON_LINE.match(line)) for line in lines) > len(lines)
        )

    @property
    def is_splittable(self) -> bool:
        """Whether reading can start at any offset. Not for CSV, whose rows can span lines."""
        return self._is_seekable and (self._is_parquet or (self.is_json and not self._is_document))

    def is_small_text_file(self, max_bytes: int) -> bool:
        """Return whether the file is text of at most `max_bytes`, which is below CHUNK_BYTES."""
        return not self._is_binary and len(self._head) <= max_bytes and b"\0" not in self._head

    def read_raw_posts(self, byte_range: tuple[int, int] | None = None) -> Iterator[RawBatch]:
        """Yield the post fields of the lines or row groups that start in `byte_range`, or all."""
        if not self.is_json:
            tables = self.read_table_batches(byte_range or _ALL_BYTES)
            batches = (select_post_fields(rows, self._options) for rows in tables)
            if self._is_parquet:
                return batches
            return (add_quality_warnings(rows, is_csv=not self._is_binary) for rows in batches)
        position = "line {}"
        if byte_range:
            start, stop = (byte_streams.find_next_line_start(self._stream, n) for n in byte_range)
            self._stream.seek(start)
            self._chunks = byte_streams.read_chunks(self._stream, stop - start)
            position += f" after byte {start}" if start else ""
        position = "record {}" if self._is_document else position
        return read_json_lines(self.read_line_blocks(), self._options, position)

    def read_line_blocks(self) -> Iterator[byte_streams.LineBlock]:
        """Yield blocks of lines. A JSON document is converted to one record per line."""
        chunks = document_to_json_lines(self._chunks) if self._is_document else self._chunks
        return byte_streams.chunks_to_line_blocks(chunks)

    def read_table_batches(self, byte_range: tuple[int, int] = _ALL_BYTES) -> Iterator[RawBatch]:
        """Yield a table's rows with their original columns. `byte_range` applies to Parquet."""
        if self._is_binary:
            return self._read_binary_table(byte_range)
        from tocsin.posts.csv_reader import CsvDialect, read_csv_blocks, read_plain_text

        if self._head[:1024].count(0) > 2:
            raise TocsinError("not text, or UTF-16 without a mark. If so, say --encoding utf-16-le")
        options = self._options
        dialect = CsvDialect(self._head, options)
        if not (header := dialect.header).names:
            return iter(())
        has_text = header.row_index == 0 and "text" in find_post_columns(header.names, options)
        expects_table = options.need_time or options.columns or _CSV_SUFFIX.search(self._name)
        if header.known_field_count > 1 or has_text or expects_table:
            return read_csv_blocks(self.read_line_blocks(), dialect)
        return read_plain_text(self.read_line_blocks())

    def _read_binary_table(self, byte_range: tuple[int, int]) -> Iterator[RawBatch]:
        spooled = byte_streams.spool_to_temporary_file(self._chunks)
        with nullcontext(self._stream) if self._is_seekable else spooled as stream:
            if self._is_parquet:
                from tocsin.posts.parquet_reader import read_parquet

                yield from read_parquet(stream, *byte_range)
            else:
                from tocsin.posts.xlsx_reader import read_workbook

                yield from read_workbook(stream, self._options)

    def _normalize_text(self) -> None:
        """Convert the content to UTF-8 without a byte order mark, and CR line endings to LF."""
        is_utf16 = self._head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        has_utf8_bom = self._head.startswith(codecs.BOM_UTF8)
        encoding = "utf-16" if is_utf16 else "utf-8" if has_utf8_bom else self._options.encoding
        is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
        chunks = self._chunks if is_utf8 else byte_streams.transcode_to_utf8(self._chunks, encoding)
        self._head = next(chunks, b"").removeprefix(codecs.BOM_UTF8)
        self._chunks = chain([self._head], chunks)
        self._is_seekable &= is_utf8 and not has_utf8_bom
        if b"\r" in self._head[:_SAMPLE_BYTES].partition(b"\n")[0].rstrip(b"\r"):  # Excel for Mac
            self._head = self._head.replace(b"\r", b"\n")
            self._chunks = (chunk.replace(b"\r", b"\n") for chunk in self._chunks)
            self._is_seekable = False


def _limit_table_size(chunks: Iterator[bytes]) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > limits.MAX_TABLE_BYTES:
            raise TocsinError(limits.TABLE_TOO_LARGE_MESSAGE)
        yield chunk


def select_post_fields(rows: RawBatch, options: ReadOptions) -> RawBatch:
    """Rename the columns of `rows` to post fields. Raises TocsinError if `options` needs others."""
    columns = get_column_arrays(rows.table)
    names = require_post_columns(rows.table.column_names, options)
    fields = {field: columns[name] for field, name in names.items()}
    tweets = extract_tweet_fields(columns, fields)
    fields |= {field: column for field, column in tweets.items() if field not in options.columns}
    return rows._replace(table=pa.Table.from_arrays(list(fields.values()), list(fields)))
