"""Divides input files into splits for Spark tasks, and reads one split."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa

from tocsin.errors import TocsinError
from tocsin.posts.byte_streams import TruncatedInputError
from tocsin.posts.format_detection import InputFile
from tocsin.posts.input_files import InputPaths, expand_input_paths, get_file_size, open_input_file
from tocsin.posts.raw_records import RawBatch
from tocsin.posts.read_options import DEFAULT_READ_OPTIONS, ReadOptions
from tocsin.posts.record_validation import RecordValidator
from tocsin.posts.rejected_records import WHOLE_FILE_POSITION, error_to_batch
from tocsin.posts.schema import ParsedBatch

SPLIT_BYTES = 32 << 20


class InputSplit(NamedTuple):
    """The records of `path` that start between `start_offset` and `stop_offset`, in bytes."""

    path: str
    start_offset: int
    stop_offset: int
    options: ReadOptions
    is_whole_file: bool = True


def plan_splits(
    inputs: InputPaths, options: ReadOptions = DEFAULT_READ_OPTIONS, split_bytes: int = SPLIT_BYTES
) -> list[InputSplit]:
    """Divide `inputs` into splits of about `split_bytes` where the format and `options` allow."""
    splits = []
    for path in expand_input_paths(inputs):
        size = get_file_size(path)
        count = -(-size // split_bytes) if size > split_bytes and _can_split(path, options) else 1
        ranges = pairwise(size * index // count for index in range(count + 1))
        splits += [InputSplit(path, start, stop, options, count == 1) for start, stop in ranges]
    return splits


def read_split(split: InputSplit, name: str = "") -> Iterator[ParsedBatch]:
    """Yield the batches of `split`. A file-level error becomes a reject of `name`, or its path."""
    name = name or split.path
    try:
        yield from read_split_or_raise(split, name)
    except TocsinError as error:
        yield error_to_batch(name, WHOLE_FILE_POSITION, error)


def read_split_or_raise(split: InputSplit, name: str) -> Iterator[ParsedBatch]:
    """Yield the batches of `split`, with `name` as the file of its rejects. Raises TocsinError."""
    validator = RecordValidator(name, split.options)
    has_context = split.start_offset == 0
    try:
        for rows in _read_raw_batches(split):
            if not has_context and not validator.is_context_independent(rows):
                has_context = True
                preceding = split._replace(start_offset=0, stop_offset=split.start_offset)
                for preceding_rows in _read_raw_batches(preceding):
                    validator.validate(preceding_rows)
            # JSON yields no batch for blank lines, and a table's blank rows are already dropped.
            if len(rows.record_numbers) or rows.failures or not rows.is_tabular:
                yield validator.build_parsed_batch(rows)
    except TruncatedInputError as error:
        yield error_to_batch(name, "end of file", error)
    except pa.ArrowException as error:
        raise TocsinError(f"a column has values that cannot be read ({error})") from error


def _read_raw_batches(split: InputSplit) -> Iterator[RawBatch]:
    byte_range = None if split.is_whole_file else (split.start_offset, split.stop_offset)
    with open_input_file(split.path) as stream:
        yield from InputFile(stream, split.path, split.options).read_raw_posts(byte_range)


def _can_split(path: str, options: ReadOptions) -> bool:
    """Return whether `path` is splittable, and its splits will rarely need preceding records."""
    with suppress(TocsinError, StopIteration), open_input_file(path) as stream:
        file = InputFile(stream, path, options)
        if options.need_time and file.is_splittable:
            first_batch = next(file.read_raw_posts())
            return RecordValidator(path, options).is_context_independent(first_batch)
    return False
