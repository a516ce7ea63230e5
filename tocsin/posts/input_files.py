"""Expands input paths, and opens local files, HDFS files and standard input."""

import glob
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from io import BufferedReader
from pathlib import Path
from typing import cast

from tocsin.errors import UsageError
from tocsin.storage.atomic_write import path_exists
from tocsin.storage.hdfs_uris import is_hdfs_uri

InputPaths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
STDIN_PATH = "-"
# Hadoop and Flume prefix incomplete files with "_" or ".", and Excel its lock files with "~$".
_HIDDEN = (".", "_", "~$")


def expand_input_paths(inputs: InputPaths) -> list[str]:
    """Expand the directories and globs in `inputs`. Raises UsageError if one matches no file."""
    names = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    expanded = []
    for name in (os.fspath(name) for name in names):
        if name == STDIN_PATH:
            expanded.append(name)
        elif is_hdfs_uri(name):
            from tocsin.storage.hdfs_inputs import expand_hdfs_glob  # HTTP is slow to import.

            expanded += expand_hdfs_glob(name)
        else:
            path = Path(name).expanduser()
            files = _walk_files(path) if path_exists(path) else _walk_visible(_expand_glob(path))
            if not (unique_files := dict.fromkeys(map(str, files))):
                cause = "no files found" if path.is_dir() else "no such file or directory"
                raise UsageError(f"{name}: {cause}.")
            expanded += unique_files
    return expanded


def get_file_size(path: str) -> int:
    """Return the size of `path` in bytes. Raises UsageError if it is not a regular file."""
    if is_hdfs_uri(path):
        from tocsin.storage.hdfs_inputs import get_hdfs_file_size

        return get_hdfs_file_size(path)
    if not Path(path).is_file():
        raise UsageError(f"{path}: Spark cannot read a pipe. Save the posts to a file first.")
    return Path(path).stat().st_size


def is_pipe(path: str) -> bool:
    """Return whether `path` can be read only once, and may block."""
    return path == STDIN_PATH or path.startswith(("/dev/fd/", "/dev/stdin")) or Path(path).is_fifo()


def get_local_file_size(path: str) -> int:
    """Return the size of `path` in bytes, or 0 if it is a pipe, on HDFS or inaccessible."""
    with suppress(OSError):  # The error recurs, in input order, when the file is opened.
        return 0 if is_hdfs_uri(path) or is_pipe(path) else Path(path).stat().st_size
    return 0


def open_input_file(path: str) -> AbstractContextManager[BufferedReader]:
    """Open `path`, which may be standard input or on HDFS, without decompressing it."""
    if path == STDIN_PATH:
        return nullcontext(cast("BufferedReader", sys.stdin.buffer))
    if is_hdfs_uri(path):
        from tocsin.storage.hdfs_inputs import open_hdfs_file

        return open_hdfs_file(path)
    return Path(path).open("rb")


def _expand_glob(pattern: Path) -> Iterator[Path]:
    """Yield the matches of `pattern`, except in hidden directories that it does not specify."""
    parts = pattern.parts
    keep_hidden = any(part.startswith(_HIDDEN) and glob.escape(part) != part for part in parts[:-1])
    for match in map(Path, glob.iglob(str(pattern), recursive=True)):  # noqa: PTH207
        matched_parts = (part for part in match.parts if part not in parts)
        if keep_hidden or not any(part.startswith(_HIDDEN) for part in matched_parts):
            yield match


def _walk_files(path: Path) -> Iterable[Path]:
    return _walk_visible(path.iterdir()) if path.is_dir() else [path]


def _walk_visible(paths: Iterable[Path]) -> Iterator[Path]:
    for path in sorted(paths, key=lambda path: path.parts):
        if not path.name.startswith(_HIDDEN):
            yield from _walk_files(path)
