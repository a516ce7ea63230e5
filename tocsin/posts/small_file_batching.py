"""Reads many small files as one concatenated file, to amortize the fixed cost per file.

A file with a reject, a warning or context-dependent timestamps is left to be read individually,
so no result depends on the adjacent files.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise

import msgspec
import numpy as np
import pyarrow as pa

from tocsin.columnar.conversion import group_by_total_size, to_numpy
from tocsin.errors import TocsinError
from tocsin.posts.byte_streams import count_byte
from tocsin.posts.column_mapping import find_post_columns
from tocsin.posts.format_detection import InputFile, select_post_fields
from tocsin.posts.input_files import open_input_file
from tocsin.posts.input_splits import InputSplit
from tocsin.posts.jsonl_reader import read_json_lines
from tocsin.posts.raw_records import RawBatch, RecordNumbers, get_column_arrays
from tocsin.posts.read_options import ReadOptions
from tocsin.posts.record_validation import ID_FIELDS, RecordValidator
from tocsin.posts.schema import EMPTY_BATCH, ParsedBatch
from tocsin.posts.timestamp_precision import has_precise_timestamps
from tocsin.posts.value_cleaning import add_quality_warnings, clean_ids, has_padded_ids

_MAX_FILE_BYTES, _GROUP_BYTES = 512 << 10, 4 << 20
_MIN_FILE_COST = 4 << 10  # in bytes, which limits a group to 1,024 files
_SHALLOW_DECODER = msgspec.json.Decoder(dict[str, msgspec.Raw])


def read_small_files_in_bulk(splits: Iterable[InputSplit]) -> Iterator[list[ParsedBatch]]:
    """Yield the batches of each of `splits`, which share their options, or [] if it is unread."""
    files = ((split.options, *_load_small_file(split)) for split in splits)
    for group in group_by_total_size(files, lambda f: max(len(f[2]), _MIN_FILE_COST), _GROUP_BYTES):
        contents_by_header: dict[bytes, dict[int, bytes]] = defaultdict(dict)
        for index, (_, header, content) in enumerate(group):
            if content:
                contents_by_header[header][index] = content
        results: dict[int, list[ParsedBatch]] = {}
        options = group[0][0]
        for header, contents in contents_by_header.items():
            if len(contents) > 1:
                with suppress(TocsinError, pa.ArrowException):
                    rows, offsets = _parse_files(list(contents.values()), bool(header), options)
                    batches = _validate_by_file(rows, offsets, options)
                    results |= {index: batches.get(file, []) for file, index in enumerate(contents)}
        yield from (results.get(index, []) for index in range(len(group)))


def _load_small_file(split: InputSplit) -> tuple[bytes, bytes]:
    """Return the header (empty for JSON) and content of `split`; both empty if it is ineligible."""
    if split.is_whole_file and 0 < split.stop_offset <= _MAX_FILE_BYTES:
        with suppress(OSError, TocsinError), open_input_file(split.path) as stream:
            file = InputFile(stream, split.path, split.options)
            blocks = [*file.read_line_blocks()] if file.is_small_text_file(_MAX_FILE_BYTES) else []
            if blocks and None not in blocks:
                content = b"".join(filter(None, blocks))
                if not file.is_json:
                    return content[: content.find(b"\n") + 1], content
                if not _affects_other_files(content, split.options):
                    return b"", content
    return b"", b""


def _affects_other_files(content: bytes, options: ReadOptions) -> bool:
    """Return whether JSON `content` has `post_key`, or order-dependent keys like `id` and `_id`."""
    names: list[str] = []
    with suppress(RecursionError, ValueError):
        names += _SHALLOW_DECODER.decode(content[: content.find(b"\n")])
    depends_on_order = find_post_columns(names, options) != find_post_columns(names[::-1], options)
    return depends_on_order or b'"post_key"' in content


def _parse_files(
    contents: list[bytes], is_csv: bool, options: ReadOptions
) -> tuple[Iterable[RawBatch], RecordNumbers]:
    """Return the records of the concatenated `contents`, and the record offset of each file."""
    if not is_csv:
        offsets = np.cumsum([0, *(count_byte(content, b"\n") for content in contents)])
        return read_json_lines([b"".join(contents)], options), offsets
    from tocsin.posts.csv_reader import read_concatenated_csv

    tables, offsets = read_concatenated_csv(contents, options)
    batches = (select_post_fields(rows, options) for rows in tables)
    return [add_quality_warnings(rows, is_csv=True) for rows in batches], offsets


def _validate_by_file(
    batches: Iterable[RawBatch], offsets: RecordNumbers, options: ReadOptions
) -> dict[int, list[ParsedBatch]]:
    """Split `batches` at `offsets`, by file index. Omits files that must be read individually."""
    validator = RecordValidator("", options, strict=False, offsets=offsets)
    results: dict[int, list[ParsedBatch]] = defaultdict(list)
    excluded: set[int] = set()
    for rows in batches:
        posts, signals, failures = validator.validate(rows)
        if validator.warnings or validator.depends_on_context:
            return {}
        excluded.update((offsets.searchsorted([f.record_number for f in failures]) - 1).tolist())
        times = to_numpy(posts.table["created_at"])
        fields = get_column_arrays(rows.table)
        explicit = [fields[name] for name in options.columns if name in fields]
        ids = [clean_ids(fields[f])[0] for f in ID_FIELDS if rows.is_tabular and f in fields]
        for file, post_slice, signal_slice in _slice_by_file(rows, offsets):
            if (
                not has_precise_timestamps(times[post_slice], options)
                or any(not column[post_slice].is_valid().true_count for column in explicit)
                or any(has_padded_ids(column[post_slice]) for column in ids)
            ):
                excluded.add(file)
            file_signals = signals.table[signal_slice] if rows.signals else EMPTY_BATCH.signals
            batch = ParsedBatch(posts.table[post_slice], EMPTY_BATCH.rejects, file_signals)
            results[file].append(batch)
    return {file: parsed for file, parsed in results.items() if file not in excluded}


def _slice_by_file(rows: RawBatch, offsets: RecordNumbers) -> Iterator[tuple[int, slice, slice]]:
    """Yield the index of each file that has records in `rows`, and its post and signal slices."""
    post_bounds = rows.record_numbers.searchsorted(offsets, "right").tolist()
    signal_bounds = np.searchsorted([n for n, _ in rows.signals], offsets, "right").tolist()
    ranges = zip(pairwise(post_bounds), pairwise(signal_bounds), strict=True)
    for file, (posts, signals) in enumerate(ranges):
        if posts[0] < posts[1] or signals[0] < signals[1]:
            yield file, slice(*posts), slice(*signals)
