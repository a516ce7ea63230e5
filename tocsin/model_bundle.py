"""A model version: the filter, the forecaster and their thresholds, in one directory."""

import hashlib
import json
import shutil
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile, ZipFile

from tocsin.errors import TocsinError, UsageError, check_format_version
from tocsin.storage.atomic_write import rename_and_fsync, write_atomically
from tocsin.storage.hdfs_uris import is_hdfs_uri
from tocsin.timestamps import SECONDS_PER_HOUR

MODEL_FORMAT_VERSION = 1
DEFAULT_MODEL_DIRECTORY = Path(__file__).with_name("shipped")
MANIFEST_FILE, GENERAL_CNN_FILE = "model.json", "filter.npz"
MAX_NPZ_BYTES = 4 << 30
_SUFFIXES = (".json", ".npz")
_STAGING_PREFIX = ".tocsin-draft-"
_READ_ERRORS = (BadZipFile, EOFError, MemoryError, OSError, RuntimeError, TokenError, zlib.error)
_DATA_ERRORS = (ArithmeticError, AttributeError, LookupError, SyntaxError, TypeError, ValueError)


@dataclass(frozen=True)
class ModelBundle:
    """The model in `directory`. Its `version` is a digest of its files."""

    directory: Path
    version: str

    @cached_property
    def topics(self) -> tuple[str, ...]:
        """The filter's topics. Raises TocsinError if unreadable, but validates no weights."""
        topics = []
        for file in self.list_cnn_files():
            with open_model_arrays(file, "filter") as arrays:
                topics += arrays["topics"].tolist()
        return tuple(topics)

    def list_cnn_files(self) -> list[Path]:
        """Return the file of the base CNN, then those of the custom topics."""
        topic_files = sorted(self.directory.glob(get_topic_file_name("*")))
        return [self.directory / GENERAL_CNN_FILE, *topic_files]

    def read_files(self) -> dict[str, bytes]:
        """Return the content of each model file, by file name."""
        return {file.name: file.read_bytes() for file in _list_model_files(self.directory)}


def get_topic_file_name(topic: str) -> str:
    """Return the file name of the CNN of the user-added `topic`."""
    return f"topic-{topic}.npz"


def load_model(path: str | Path | None = None) -> ModelBundle:
    """Load and cache the model at local or HDFS `path`, or the shipped one. Raises TocsinError."""
    if is_hdfs_uri(path):
        from tocsin.storage.hdfs_inputs import download_directory_to_cache

        directory = download_directory_to_cache(str(path), _SUFFIXES)
    else:
        directory = Path(path or DEFAULT_MODEL_DIRECTORY).resolve()
    if not (directory / MANIFEST_FILE).is_file():
        raise UsageError(f"{path}: not a model directory, since it has no {MANIFEST_FILE}.")
    mtimes = tuple((file, file.stat().st_mtime_ns) for file in _list_model_files(directory))
    return _load_cached_model(directory, mtimes)


def save_model(directory: str | Path, base: ModelBundle, files: Mapping[str, bytes]) -> ModelBundle:
    """Write `base`, with `files` added or replaced, to `directory`. Raises UsageError if in use.

    A new directory is created atomically. In an existing model, each file is replaced atomically.
    """
    directory = Path(directory).resolve()
    check_model_destination(directory)
    directory.parent.mkdir(parents=True, exist_ok=True)
    contents = base.read_files() | dict(files)
    for orphan in directory.parent.glob(f"{_STAGING_PREFIX}*"):  # left by a killed training run
        with suppress(OSError):
            if time.time() - orphan.stat().st_mtime > SECONDS_PER_HOUR:
                shutil.rmtree(orphan)
    with TemporaryDirectory(dir=directory.parent, prefix=_STAGING_PREFIX) as temporary_directory:
        staged = Path(temporary_directory, "model")
        for name, content in contents.items():
            write_atomically(staged / name, content)
        if (directory / MANIFEST_FILE).exists():
            for file in _list_model_files(staged):
                rename_and_fsync(file, directory / file.name)
        else:
            rename_and_fsync(staged, directory)
    return load_model(directory)


@contextmanager
def open_model_arrays(file: Path, component: str) -> Iterator[Mapping[str, Any]]:
    """Yield the arrays of the npz `file`. Pickles are disabled, so the file cannot run code.

    Raises TocsinError, reporting `component` as damaged, on a read or data error in the block.
    """
    from numpy.lib.npyio import NpzFile

    with file.open("rb") as stream:
        try:
            with NpzFile(stream, allow_pickle=False) as arrays:
                if sum(member.file_size for member in ZipFile(stream).infolist()) > MAX_NPZ_BYTES:
                    raise TocsinError(f"{file}: the uncompressed size exceeds the limit of 4 GiB.")
                yield arrays
        except _READ_ERRORS + _DATA_ERRORS as error:
            raise TocsinError(f"{file}: the {component} is damaged ({error!s:.200}).") from error


def check_model_destination(path: Path) -> None:
    """Raise UsageError if the directory `path` has files but no model. Call it before training."""
    if path.exists() and not (path / MANIFEST_FILE).exists() and any(path.iterdir()):
        raise UsageError(f"{path}: the directory is in use and has no model. Specify a new one.")


def _list_model_files(directory: Path) -> list[Path]:
    return sorted(file for file in directory.iterdir() if file.suffix in _SUFFIXES)


@lru_cache(maxsize=4)
def _load_cached_model(directory: Path, mtimes: tuple[tuple[Path, int], ...]) -> ModelBundle:
    try:
        version = json.loads((directory / MANIFEST_FILE).read_bytes())["format"]
        check_format_version(version, MODEL_FORMAT_VERSION, directory, "model")
    except (ValueError, KeyError, RecursionError, TypeError) as error:
        raise TocsinError(f"{directory / MANIFEST_FILE}: damaged ({error}).") from error
    digest = hashlib.sha256()
    for file, _ in mtimes:
        digest.update(file.name.encode() + file.read_bytes())
    return ModelBundle(directory, digest.hexdigest()[:12])
