"""Decompresses a stream, and splits it into chunks of bytes and blocks of complete lines."""

import bz2
import codecs
import gzip
import lzma
import re
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from contextlib import contextmanager
from functools import partial
from io import BufferedReader
from itertools import pairwise
from select import select
from typing import IO, Any, cast

import numpy as np

from tocsin.errors import TocsinError
from tocsin.posts.limits import MAX_RECORD_BYTES, MAX_UNSTREAMED_BYTES, MAX_UNSTREAMED_LABEL

CHUNK_BYTES = 4 << 20
_IDLE_SECONDS = 0.2  # without input on a pipe, after which a partial chunk is yielded
# Public dumps of posts are compressed with `zstd --long=31`.
_ZSTD_OPTIONS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    # The second alternative is the skippable frame that starts a pzstd file.
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": partial(zstd.open, options=_ZSTD_OPTIONS),
}

type LineBlock = bytes | None  # Complete lines, or None for a line over MAX_RECORD_BYTES.


class TruncatedInputError(TocsinError):
    """The file cannot be read past this point. The preceding records are valid."""


def open_decompressed(stream: BufferedReader) -> BufferedReader:
    """Return a decompressing reader of `stream`, or `stream` if it is not compressed."""
    for magic, open_decompressor in _DECOMPRESSORS.items():
        if re.match(magic, stream.peek(8)):
            return cast("BufferedReader", open_decompressor(stream))
    return stream


def read_chunks(stream: BufferedReader, limit: int = sys.maxsize) -> Iterator[bytes]:
    """Yield up to `limit` bytes of `stream`, flushing an idle pipe. Raises TruncatedInputError."""
    is_pipe = isinstance(stream, BufferedReader) and not stream.seekable()
    parts: list[bytes] = []
    size, corruption = 0, None
    try:
        while part := stream.read1(min(CHUNK_BYTES - size, limit)):
            parts.append(part)
            size, limit = size + len(part), limit - len(part)
            if size == CHUNK_BYTES or (is_pipe and not select([stream], [], [], _IDLE_SECONDS)[0]):
                yield b"".join(parts)
                parts, size = [], 0
    except (EOFError, OSError, lzma.LZMAError, zlib.error, zstd.ZstdError) as error:
        if getattr(error, "errno", None):  # an I/O error, not corrupt content
            raise
        corruption = error
    if parts:
        yield b"".join(parts)
    if corruption:
        raise TruncatedInputError(f"the compressed file is cut off or damaged ({corruption})")


def transcode_to_utf8(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """Yield `chunks` as UTF-8. Raises TocsinError if they are not valid in `encoding`."""
    try:
        yield from (text.encode() for text in codecs.iterdecode(chunks, encoding))
    except UnicodeError as error:
        raise TocsinError(f"not {encoding} ({error}). Name the encoding with --encoding") from error


def chunks_to_line_blocks(chunks: Iterable[bytes]) -> Iterator[LineBlock]:
    """Regroup `chunks` at line ends. Raises TruncatedInputError at a line of over 1 GiB."""
    tail: bytes | None = b""  # the incomplete last line, or None while an oversized one is skipped
    line_bytes = 0
    for chunk in chunks:
        first_end, last_end = chunk.find(b"\n") + 1, chunk.rfind(b"\n") + 1
        line_bytes = 0 if last_end else line_bytes + len(chunk)
        if line_bytes > MAX_UNSTREAMED_BYTES:
            cause = f"a line goes on for over {MAX_UNSTREAMED_LABEL}, so reading stopped there"
            raise TruncatedInputError(cause)
        if tail is not None and len(tail) + (first_end or len(chunk)) > MAX_RECORD_BYTES:
            tail = None
            yield None
        if not last_end:
            tail = None if tail is None else tail + chunk
            continue
        block = chunk[first_end:last_end] if tail is None else tail + memoryview(chunk)[:last_end]
        if block:
            yield block
        tail = chunk[last_end:]
    if tail:
        yield tail + b"\n"


def limit_lines_per_block(blocks: Iterable[LineBlock], max_lines: int) -> Iterator[LineBlock]:
    """Yield `blocks`, split so that none has more than `max_lines` lines."""
    for block in blocks:
        if block is None or count_byte(block, b"\n") <= max_lines:
            yield block
        else:
            newlines = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
            offsets = (newlines[max_lines - 1 : -1 : max_lines] + 1).tolist()
            yield from (block[start:stop] for start, stop in pairwise([0, *offsets, len(block)]))


def count_byte(block: bytes, byte: bytes) -> int:
    """Count `byte` in `block`, several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(byte)))


@contextmanager
def spool_to_temporary_file(chunks: Iterable[bytes]) -> Iterator[IO[bytes]]:
    """Yield `chunks` as a file, for a format read from its end. Raises TocsinError over 1 GiB."""
    with tempfile.TemporaryFile() as file:
        for chunk in chunks:
            if file.write(chunk) and file.tell() > MAX_UNSTREAMED_BYTES:
                cause = f"piped or compressed, it is over the limit of {MAX_UNSTREAMED_LABEL}"
                raise TocsinError(f"{cause}. Give it as a plain file")
        yield file


def find_next_line_start(stream: BufferedReader, offset: int) -> int:
    """Return the offset of the first line of `stream` that starts at or after `offset`."""
    stream.seek(max(offset - 1, 0))
    while offset and (part := stream.readline(CHUNK_BYTES)) and not part.endswith(b"\n"):
        pass
    return stream.tell()
