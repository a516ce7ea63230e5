"""The archive of committed landing files. They are unmodified, except to remove deleted posts."""

import bz2
import gzip
import io
import json
import logging
import lzma
import re
from collections.abc import Callable, Iterator, Sequence, Set
from compression import zstd
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from itertools import batched, groupby
from typing import Any

from tocsin.columnar.conversion import filter_rows
from tocsin.pipeline import landing_batches
from tocsin.pipeline.landing_batches import ARCHIVE_DIRECTORY, RECENT_DIRECTORY, SIZES_FILE_NAME
from tocsin.pipeline.staging import StagedBatch
from tocsin.posts import InputSplit, ParsedBatch, ReadOptions, parse_json_lines, read_split
from tocsin.posts.byte_streams import TruncatedInputError, open_decompressed, read_chunks
from tocsin.posts.input_files import open_input_file
from tocsin.posts.json_record_decoder import BadRecordError, JsonRecordDecoder
from tocsin.sources.envelope_conversion import tables_to_envelopes
from tocsin.sources.landing_writer import LANDING_DIRECTORY
from tocsin.storage.protocol import Storage
from tocsin.timestamps import MICROS_PER_DAY, MICROS_PER_HOUR, get_current_micros
from tocsin.warehouse import tombstones
from tocsin.warehouse.data_files import DataFile, epoch_day_to_iso
from tocsin.warehouse.table_store import TableSnapshot, TableStore

log = logging.getLogger(__name__)

_ENVELOPE_PREFIX = b'{"tocsin":'
_MAX_BATCHES_PER_PACK, _MAX_PACKED_BYTES = 2000, 8 << 20
_JSON_KEY = re.compile(rb'[\s\[{]*"\w+"\s*:')
_JSON_LINES_ERRORS = (TruncatedInputError, ValueError)
_COMPRESSORS: dict[str, Callable[[Any], Any]] = {
    "gz": partial(gzip.GzipFile, "", "wb", 3),
    "bz2": partial(bz2.open, mode="wb"),
    "xz": partial(lzma.open, mode="wb", preset=1),
    "zst": partial(zstd.open, mode="wb"),
}


def archive_stored_batch(store: TableStore, staged: StagedBatch, *, should_purge: bool) -> None:
    """Archive `store`'s claimed batch if `staged` is from it, purging it if `should_purge`."""
    batch = landing_batches.find_claimed_batch(store.storage)
    if not batch or batch not in staged.sources:
        return

    def purge_batch(snapshot: TableSnapshot) -> None:
        start = min(staged.post_files).time_range.first
        remove_deleted_posts(snapshot, batch, tombstones.list_applicable_files(snapshot, start))

    if should_purge:
        store.read_with_retry(purge_batch)
    landing_batches.archive_batch(store.storage, batch)


def pack_recent_batches(store: TableStore) -> None:
    """Move `store`'s recent batches to their day's directory, merging small collector files."""
    names = filter(str.isdigit, store.storage.list_directory(RECENT_DIRECTORY))
    final_names = [name for name in names if _requeue_grown_files(store.storage, name)]
    for day, day_names in groupby(final_names, lambda name: int(name) // 1000 // MICROS_PER_DAY):
        for pack in batched(day_names, _MAX_BATCHES_PER_PACK, strict=False):
            _pack_batches(store, pack, f"{ARCHIVE_DIRECTORY}/{epoch_day_to_iso(day)}")


def delete_days_before(storage: Storage, day: int) -> None:
    """Delete the archived files in `storage` that landed before the epoch `day`."""
    for name in storage.list_directory(ARCHIVE_DIRECTORY):
        if _is_date_before(name, day):
            storage.remove_path(f"{ARCHIVE_DIRECTORY}/{name}")


def list_directories_since(storage: Storage, day: int) -> list[str]:
    """Return the archive directories in `storage` whose files landed on or after `day`."""
    names = storage.list_directory(ARCHIVE_DIRECTORY)
    return [f"{ARCHIVE_DIRECTORY}/{name}" for name in names if not _is_date_before(name, day)]


def scan_unparsed_line_tokens(storage: Storage, directory: str) -> Iterator[str]:
    """Yield the search tokens of the lines in `storage`'s `directory` with no post or signal."""
    decoder = JsonRecordDecoder(ReadOptions())
    for path in _list_paths(storage, directory):
        for line in _read_json_lines(storage, path):
            with suppress(BadRecordError):
                if list(decoder.decode(line)):
                    continue
            yield from tombstones.extract_search_tokens(line.decode(errors="replace"))


def remove_deleted_posts(
    store: TableStore, directory: str, deletions: list[DataFile], tokens: Set[str] = frozenset()
) -> None:
    """Rewrite each file in `store`'s `directory` with a post that the files `deletions` match.

    The search `tokens` of those posts also match their remnants: edits and truncated copies.
    """
    storage, has_token = store.storage, partial(tombstones.has_search_token, tokens=tokens)
    for path in _list_paths(storage, directory):
        ids, has_reject = set[str](), False
        for parsed in _parse_file(storage, path):
            deleted_mask = tombstones.compute_deleted_mask(storage, parsed.posts, deletions)
            ids.update(filter_rows(parsed.posts["id"], deleted_mask).to_pylist())
            records = filter(None, parsed.rejects["record"].to_pylist())
            has_reject = has_reject or any(map(has_token, records))
        if not (ids or has_reject or (tokens and _has_remnant(storage, path, tokens))):
            continue
        file_tokens = {*tokens, *map(tombstones.id_to_search_token, ids)}
        try:
            with _open_replacement(store, path) as sink:
                sink.writelines(_filter_lines(storage, path, file_tokens, deletions))
        except _JSON_LINES_ERRORS:
            # The file is not valid JSON Lines, so its other posts are re-encoded as parsed.
            with _open_replacement(store, f"{path}.jsonl.gz") as sink:
                for parsed in _parse_file(storage, path):
                    sink.writelines(_encode_undeleted(storage, parsed, deletions))
            storage.remove_path(path)


def _is_date_before(name: str, day: int) -> bool:
    return bool(re.fullmatch(r"\d{4}-\d\d-\d\d", name)) and name < epoch_day_to_iso(day)


def _list_paths(storage: Storage, root: str) -> list[str]:
    with suppress(NotADirectoryError):
        paths = (file.path for file in storage.walk_files(root))
        return [path for path in paths if not path.endswith(SIZES_FILE_NAME)]
    return [root]


def _requeue_grown_files(storage: Storage, name: str) -> bool:
    """Requeue the files that grew after batch `name` was claimed. Return whether it is final."""
    batch = f"{RECENT_DIRECTORY}/{name}"
    if (sizes := storage.read_bytes(f"{batch}/{SIZES_FILE_NAME}")) is None:
        return True
    for path, size_bytes in json.loads(sizes).items():
        with suppress(FileNotFoundError):
            if storage.get_file_size(f"{batch}/{path}") > size_bytes:
                log.warning("%r grew after it was read, so it is read again.", path)
                storage.rename_paths({f"{batch}/{path}": f"{LANDING_DIRECTORY}/{name}/{path}"})
    return get_current_micros() - int(name) // 1000 > MICROS_PER_HOUR


def _pack_batches(store: TableStore, names: Sequence[str], directory: str) -> None:
    storage, list_files = store.storage, partial(landing_batches.list_batch_files, store.storage)
    moves = {f"{RECENT_DIRECTORY}/{name}": f"{directory}/{name}" for name in names}
    # An envelope holds its post's identity. Other records may derive theirs from their file.
    if paths := [path for batch in moves for path in list_files(batch) if _can_pack(storage, path)]:
        pack_path = f"{directory}/{names[0]}-{get_current_micros()}.jsonl.gz"
        with _open_replacement(store, pack_path) as sink:
            for path in paths:
                sink.write((storage.read_bytes(path) or b"").rstrip(b"\n") + b"\n")
    for path in paths:
        storage.remove_path(path)
    storage.rename_paths({batch: target for batch, target in moves.items() if list_files(batch)})
    for batch in moves:
        storage.remove_path(batch)


def _can_pack(storage: Storage, path: str) -> bool:
    with suppress(OSError), storage.open_file(path) as file:
        is_small = file.size() <= _MAX_PACKED_BYTES
        return bool(is_small and file.read(len(_ENVELOPE_PREFIX)) == _ENVELOPE_PREFIX)
    return False


def _parse_file(storage: Storage, path: str) -> Iterator[ParsedBatch]:
    split = InputSplit(storage.resolve_path(path), 0, 0, ReadOptions(rounded_times=True))
    with suppress(PermissionError):  # The stream has rejected such a file.
        yield from read_split(split)


def _read_lines(storage: Storage, path: str) -> Iterator[bytes]:
    """Yield the lines of `path`. A truncated compressed file raises after its partial last line."""
    with open_input_file(storage.resolve_path(path)) as file:
        fragments = list[bytes]()
        try:
            for chunk in read_chunks(open_decompressed(file)):
                for fragment in io.BytesIO(chunk):
                    fragments.append(fragment)
                    if fragment.endswith(b"\n"):
                        yield b"".join(fragments)
                        fragments = []
        except TruncatedInputError:
            yield b"".join(fragments)
            raise
        yield from filter(None, [b"".join(fragments)])


def _read_json_lines(storage: Storage, path: str) -> Iterator[bytes]:
    """Yield the readable lines of a JSON Lines file, or those of another that start with a key."""
    with suppress(PermissionError, *_JSON_LINES_ERRORS):
        for index, line in enumerate(_read_lines(storage, path)):
            if index == 0:
                is_json_lines = _is_json_object(line)
            if is_json_lines or _JSON_KEY.match(line):
                yield line


def _is_json_object(line: bytes) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(line), dict)
    return False


def _has_token(line: bytes, tokens: Set[str]) -> bool:
    return tombstones.has_search_token(line.decode(errors="replace"), tokens)


def _has_remnant(storage: Storage, path: str, tokens: Set[str]) -> bool:
    lines = (line for line in _read_json_lines(storage, path) if _has_token(line, tokens))
    batches = (parse_json_lines([line], path) for line in lines)
    return any(not len(parsed.posts) and not len(parsed.signals) for parsed in batches)


def _filter_lines(
    storage: Storage, path: str, tokens: Set[str], deletions: list[DataFile]
) -> Iterator[bytes]:
    for index, line in enumerate(_read_lines(storage, path)):
        if index == 0 and not _is_json_object(line):
            raise ValueError(f"{path}: the first line is not a JSON object")
        if not _has_token(line, tokens):
            yield line
            continue
        parsed = parse_json_lines([line], path)
        if tombstones.compute_deleted_mask(storage, parsed.posts, deletions).any():
            yield from _encode_undeleted(storage, parsed, deletions)
        elif len(parsed.posts) or len(parsed.signals):  # Otherwise it is a remnant.
            yield line


def _encode_undeleted(storage: Storage, batch: ParsedBatch, files: list[DataFile]) -> list[bytes]:
    posts = tombstones.apply_tombstones(storage, batch.posts, files)
    return [line + b"\n" for line in tables_to_envelopes(posts, batch.signals, "archive")]


@contextmanager
def _open_replacement(store: TableStore, path: str) -> Iterator[io.BufferedIOBase]:
    """Yield a file that is compressed by the suffix of `path`, and atomically replaces it."""
    compress = _COMPRESSORS.get(path.rpartition(".")[2], nullcontext)
    with store.create_staging_directory() as directory:
        with store.storage.create_file(f"{directory}/archived") as file, compress(file) as sink:
            yield sink
        store.storage.rename_paths({f"{directory}/archived": path})
