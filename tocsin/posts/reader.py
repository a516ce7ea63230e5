"""Reads files of posts sequentially, in the calling process."""

import logging
from collections.abc import Iterable, Iterator

import pyarrow as pa

from tocsin.columnar.conversion import filter_rows, group_by_total_size
from tocsin.errors import TocsinError
from tocsin.posts.input_files import STDIN_PATH, InputPaths, expand_input_paths, get_local_file_size
from tocsin.posts.input_splits import InputSplit, read_split_or_raise
from tocsin.posts.jsonl_reader import read_json_records
from tocsin.posts.post_key import keys_to_uint64_pairs, mask_first_occurrences
from tocsin.posts.progress import ReadSummary, show_progress
from tocsin.posts.read_options import DEFAULT_READ_OPTIONS, ReadOptions
from tocsin.posts.record_validation import RecordValidator
from tocsin.posts.schema import ParsedBatch, concat_parsed_batches
from tocsin.posts.small_file_batching import read_small_files_in_bulk

MIN_BATCH_ROWS = 8192
log = logging.getLogger(__name__)


def read_posts(inputs: InputPaths, options: ReadOptions = DEFAULT_READ_OPTIONS) -> ParsedBatch:
    """Return `read_batches` of `inputs` and `options`, deduplicated. Raises TocsinError."""
    return deduplicate_posts(show_progress(read_batches(inputs, options)))


def deduplicate_posts(batches: Iterable[ParsedBatch]) -> ParsedBatch:
    """Concatenate `batches`, keep the first occurrence of each post, and log the counts."""
    summary = ReadSummary()
    posts, rejects, signals = concat_parsed_batches(map(summary.count_batch, batches))
    unique = filter_rows(posts, mask_first_occurrences(keys_to_uint64_pairs(posts["post_key"])))
    summary.log_counts(duplicate_count=len(posts) - len(unique))
    return ParsedBatch(unique, rejects, signals)


def read_batches(
    inputs: InputPaths, options: ReadOptions = DEFAULT_READ_OPTIONS
) -> Iterator[ParsedBatch]:
    """Stream `inputs` in order, with `options`. Raises TocsinError if a file has only rejects."""
    paths = expand_input_paths(inputs)
    batches = _read_files(paths, options)
    # A single input may be a pipe, whose posts must not be buffered.
    yield from _coalesce_batches(batches) if len(paths) > 1 else batches


def parse_json_lines(
    lines: Iterable[bytes], source: str, options: ReadOptions = DEFAULT_READ_OPTIONS
) -> ParsedBatch:
    """Parse `lines`, one JSON record each, with `options`. `source` is the file of any reject."""
    rows = read_json_records(lines, options, "record {}")
    return RecordValidator(source, options, strict=False).build_parsed_batch(rows)


def _read_files(paths: list[str], options: ReadOptions) -> Iterator[ParsedBatch]:
    empty_files = []
    splits = [InputSplit(path, 0, get_local_file_size(path), options) for path in paths]
    for split, bulk_batches in zip(splits, read_small_files_in_bulk(splits), strict=True):
        name = "standard input" if split.path == STDIN_PATH else split.path
        record_count, first_rejects, batch = 0, None, None
        try:
            for batch in bulk_batches or read_split_or_raise(split, name):
                record_count += len(batch.posts) + len(batch.signals)
                first_rejects = first_rejects or (batch.rejects and batch.rejects[:1].to_pylist())
                yield batch
        except TocsinError as error:
            raise TocsinError(f"{name}: {error}.") from error
        if first_rejects and not record_count:
            template = "{file}: nothing is readable. {position}: {cause}."
            raise TocsinError(template.format_map(first_rejects[0]))
        if batch is None:
            empty_files.append(name)
    if empty_files and len(empty_files) == len(paths):
        raise TocsinError(f"{empty_files[0]}: the file is empty, or has only a header.")
    for name in empty_files:
        log.warning("%s is empty.", name)


def _coalesce_batches(batches: Iterable[ParsedBatch]) -> Iterator[ParsedBatch]:
    """Concatenate small `batches`, since each has a fixed cost in every later stage."""
    for group in group_by_total_size(batches, lambda batch: sum(map(len, batch)), MIN_BATCH_ROWS):
        if len(group) == 1:
            yield group[0]
        else:
            yield ParsedBatch(*map(pa.Table.combine_chunks, concat_parsed_batches(group)))
