"""Reads JSON Lines, flat blocks with Arrow and others with msgspec, and converts other JSON."""

import io
import json
import re
from collections.abc import Generator, Iterable, Iterator
from itertools import chain, islice

import msgspec
import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from tocsin.columnar.conversion import to_scalar, to_string_array
from tocsin.posts.byte_streams import LineBlock, TruncatedInputError, count_byte
from tocsin.posts.column_mapping import find_post_columns
from tocsin.posts.json_record_decoder import BadRecordError, JsonRecordDecoder, may_be_typed_record
from tocsin.posts.limits import MAX_BLOCK_LINES, MAX_RECORD_BYTES, TOO_LARGE_MESSAGE
from tocsin.posts.raw_records import ParseFailure, RawBatch, RawPost
from tocsin.posts.read_options import ReadOptions

_MIN_ARROW_BLOCK_BYTES = 8 << 10  # Below this, sampling and calling Arrow cost more than they save.
_ARROW_CHUNK_BYTES = 256 << 10  # Arrow is 20% faster on chunks that fit in the CPU cache.
_SAMPLE_LINES = 32
_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_STRING_LIST = pa.list_(pa.string())  # such as hashtags, which are ignored
# Columns that are often too sparse to appear in the sample.
_SPARSE_COLUMNS = dict.fromkeys(("author", "lang", "place", "author_location"), pa.string())
_SPARSE_COLUMNS |= dict.fromkeys(("lat", "lon"), pa.float64())
_MAX_MALFORMED_RECORDS = 100  # per chunk, since each costs a scan of megabytes
JSON_DOCUMENT_START = re.compile(  # matches JSON whose records span or share lines
    rb"""\s*(?: (?:window\.[\w.]+\s*=\s*)? \[ \s* (?: \{\s*" | \]\s*$ )
              | \{ (?: [^\n]*[,\[{] )? [ \t\r]*\n \s* (?: " | [ \t]\{ ) )""",
    re.VERBOSE,
)
_SEPARATOR = re.compile(r"(?:[\s,;\[\]]|window\.[\w.]+\s*=)*+", re.ASCII)
_SCANNER = json.JSONDecoder(strict=False, parse_int=len, parse_float=len)


def read_json_lines(
    blocks: Iterable[LineBlock], options: ReadOptions, position: str = "line {}"
) -> Iterator[RawBatch]:
    """Yield the records in `blocks`, read with `options`. `position` formats a line number."""
    line_number = 1
    for block in blocks:
        if block is None:
            failures = [ParseFailure(line_number, TOO_LARGE_MESSAGE)]
            yield read_json_records([], options, position)._replace(failures=failures)
            line_number += 1
        else:
            line_number += yield from _read_block(block, line_number, options, position)


def read_json_records(
    records: Iterable[bytes], options: ReadOptions, position: str, first_number: int = 1
) -> RawBatch:
    """Decode `records` with `options`. `position` formats their numbers, from `first_number`."""
    decode_record = JsonRecordDecoder(options).decode
    posts, numbers, failures, signals = [], [], [], []
    for number, record in enumerate(records, first_number):
        if not record or record.isspace():
            continue
        try:
            if len(record) > MAX_RECORD_BYTES:
                raise BadRecordError(TOO_LARGE_MESSAGE)
            for item in decode_record(record):
                if isinstance(item, RawPost):
                    posts.append(item)
                    numbers.append(number)
                else:
                    signals.append((number, item))
        except BadRecordError as error:
            failures.append(ParseFailure(number, str(error), record.rstrip()))
    table = _raw_posts_to_table(posts)
    return RawBatch(table, np.array(numbers, np.int64), position, failures, signals)


def _read_block(
    block: bytes, first_line: int, options: ReadOptions, position: str
) -> Generator[RawBatch, None, int]:
    """Yield the records of `block`, and return its line count."""
    schemas = _infer_flat_schemas(block, options) if len(block) > _MIN_ARROW_BLOCK_BYTES else []
    if table := _read_flat_block(block, schemas, options):
        yield RawBatch(table, np.arange(first_line, first_line + len(table)), position)
        return len(table)
    middle = block.find(b"\n", len(block) // 2) + 1
    count = 0
    # Bisect, so that an irregular line sends few others down the slow path.
    if schemas and 4 * _MIN_ARROW_BLOCK_BYTES < middle < len(block):
        for half in (slice(middle), slice(middle, None)):
            count += yield from _read_block(block[half], first_line + count, options, position)
        return count
    if block.isspace():
        return block.count(b"\n")
    stream = io.BytesIO(block)  # ten times faster than `split`
    while lines := list(islice(stream, MAX_BLOCK_LINES)):
        yield read_json_records(lines, options, position, first_line + count)
        count += len(lines)
    return count


def _raw_posts_to_table(posts: list[RawPost]) -> pa.Table:
    cells = list(chain.from_iterable(map(msgspec.structs.astuple, posts)))
    columns = {}
    for index, field in enumerate(RawPost.__struct_fields__):
        values = cells[index :: len(RawPost.__struct_fields__)]
        is_constant = values and values[0] == values[-1] and values.count(values[0]) == len(values)
        if field != "text" and (not values or (is_constant and values[0] is None)):
            continue
        if field in ("lat", "lon", "is_repost"):
            columns[field] = to_string_array([v if v is None else str(v) for v in values])
        elif is_constant:
            columns[field] = pa.repeat(to_scalar(values[0]), len(values))
        else:
            columns[field] = to_string_array(values)
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def _infer_flat_schemas(block: bytes, options: ReadOptions) -> list[pa.Schema]:
    """Return the schema of a sample of `block`, then that with the sparse columns; [] if not flat.

    The first is tried first because Arrow spends almost as long on an absent column as on any.
    """
    types, unseen = dict(_SPARSE_COLUMNS), set(_SPARSE_COLUMNS)
    error_count = 0
    for offset in range(0, len(block), len(block) // _SAMPLE_LINES):
        start = block.rfind(b"\n", 0, offset) + 1
        try:
            record = msgspec.json.decode(block[start : block.find(b"\n", offset)], type=dict)
        except RecursionError, ValueError:
            error_count += 1
            continue
        unseen -= record.keys()
        for key, value in record.items():
            if value is None:
                types.setdefault(key, pa.string())
            elif isinstance(value, list) and all(isinstance(item, str) for item in value):
                types[key] = _STRING_LIST
            elif isinstance(value, dict | list):
                return []
            elif not (type(value) is int and types.get(key) == pa.float64()):
                types[key] = _ARROW_TYPES[type(value)]
    has_text = "text" in find_post_columns(list(types), options)
    if error_count > 2 or may_be_typed_record(set(types)) or not has_text:
        return []
    sampled = pa.schema((name, kind) for name, kind in types.items() if name not in unseen)
    return [sampled, pa.schema(types.items())] if unseen else [sampled]


def _read_flat_block(
    block: bytes, schemas: list[pa.Schema], options: ReadOptions
) -> pa.Table | None:
    """Return the post fields of `block`, or None if a line might decode differently alone."""
    table = _parse_with_arrow(block, schemas)
    if table is None or len(table) != count_byte(block, b"\n"):
        return None
    scalar_names = [field.name for field in table.schema if field.type != _STRING_LIST]
    names = [name for name in scalar_names if table[name].null_count < len(table)]
    columns = find_post_columns(names, options)
    non_null = find_post_columns([name for name in names if not table[name].null_count], options)
    if any(field not in non_null for field in options.required_fields):
        return None
    for field, name in columns.items():
        if field in ("id", "author") and pa.types.is_floating(table[name].type):
            return None
        if table[name].null_count and _affects_mapping(field, names, options):
            return None
    return table.select(list(columns.values())).rename_columns(list(columns)).combine_chunks()


def _affects_mapping(field: str, names: list[str], options: ReadOptions) -> bool:
    """Return whether a record without `field` would map its other `names` to different fields."""
    columns = find_post_columns(names, options)
    if "post_key" in columns:  # Stored keys depend on every row counting as tocsin's own output.
        return field in find_post_columns([n for n in names if n not in columns.values()], options)
    remapped = find_post_columns([name for name in names if name != columns[field]], options)
    return remapped != {other: name for other, name in columns.items() if name != columns[field]}


def _parse_with_arrow(block: bytes, schemas: list[pa.Schema]) -> pa.Table | None:
    for schema in schemas:
        read = arrow_json.ReadOptions(use_threads=False, block_size=_ARROW_CHUNK_BYTES)
        parse = arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
        try:
            table = arrow_json.read_json(pa.BufferReader(block), read, parse)
            table.validate(full=True)
            return table
        except pa.ArrowException as error:
            if "unexpected field" not in str(error):
                break
    return None


def document_to_json_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Stream the records in `chunks` as JSON Lines. Raises TruncatedInputError if unrecoverable."""
    text = ""
    for chunk in chain(chunks, [b""]):
        text += chunk.decode("latin-1")  # Lossless for any bytes, so a chunk may end anywhere.
        records, end = [], 0
        try:
            for start, end in _find_record_ranges(text, is_last=not chunk):
                records.append(text[start:end].replace("\n", " "))
        finally:
            yield "\n".join([*records, ""]).encode("latin-1")
        text = text[end:]
        if len(text) > MAX_RECORD_BYTES + len(chunk):  # Only separators remain.
            raise TruncatedInputError("no further record follows, so reading stopped there")


def _find_record_ranges(text: str, *, is_last: bool) -> Iterator[tuple[int, int]]:
    end = malformed_count = 0
    while (separator := _SEPARATOR.match(text, end)) and separator.end() < len(text):
        start = separator.end()
        try:
            end = _SCANNER.raw_decode(text, start)[1]
        except RecursionError, ValueError:
            if not is_last and len(text) - start <= MAX_RECORD_BYTES:
                return  # The record may continue in the next chunk.
            end = text.find(_guess_record_prefix(separator[0], text[start : start + 99]), start + 1)
            malformed_count += 1
            if malformed_count > _MAX_MALFORMED_RECORDS:
                cause = "the JSON is too broken to find any further records"
                raise TruncatedInputError(cause) from None
            if end < 0 and not is_last:
                raise TruncatedInputError(f"{TOO_LARGE_MESSAGE}. Reading stopped there") from None
            end = len(text) if end < 0 else end
        yield start, end


def _guess_record_prefix(separator: str, record: str) -> str:
    """Assume that the next record has the indent in `separator`, or the first key of `record`."""
    if "\n" in separator:
        return separator[separator.rindex("\n") :] + "{"
    return record[: record.find(":") + 1] or "{"
