"""Local writes that are atomic for readers and durable across a power failure."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path


def write_atomically(
    path: Path, content: bytes, mode: int = 0o666, temporary_name: str | None = None
) -> None:
    """Create or replace `path` with `content` and the permissions `mode`. Raises OSError.

    `temporary_name` defaults to `.NAME`, which Spark skips. Concurrent writers need unique ones.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(temporary_name or f".{path.name}")
    try:
        with open(staged, "wb", opener=partial(os.open, mode=mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        rename_and_fsync(staged, path)
    finally:
        staged.unlink(missing_ok=True)


@contextmanager
def create_directory_atomically(path: Path, temporary_name: str | None = None) -> Iterator[Path]:
    """Yield the empty sibling `temporary_name` (default `.NAME`), then rename it to `path`.

    Raises OSError if `path` is not empty. Concurrent writers need unique temporary names.
    """
    staged = path.with_name(temporary_name or f".{path.name}")
    shutil.rmtree(staged, ignore_errors=True)  # left by a killed writer
    staged.mkdir(parents=True)
    try:
        yield staged
        rename_and_fsync(staged, path)
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def path_exists(path: Path) -> bool:
    """Like `path.exists()`, but raises OSError on a permission or I/O error."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError, ValueError:
        return False
    return True


def rename_and_fsync(path: Path, target: Path) -> None:
    """Rename `path` to `target` durably. Raises OSError."""
    path.replace(target)
    fsync_directory(target.parent)


def fsync_directory(directory: Path) -> None:
    """Flush the entries of `directory` to disk. Raises OSError."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
