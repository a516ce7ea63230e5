"""Reads input files and model directories from HDFS."""

import hashlib
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from io import BufferedReader
from pathlib import Path
from uuid import uuid4

from platformdirs import user_cache_path

from tocsin.errors import UsageError
from tocsin.storage.atomic_write import create_directory_atomically
from tocsin.storage.hdfs_uris import HDFS_SCHEME
from tocsin.storage.webhdfs import FileStatus, WebHdfsClient, get_client_and_path

_HIDDEN_PREFIXES = (".", "_")
type _GlobMatch = tuple[str, FileStatus]


def expand_hdfs_glob(uri: str) -> list[str]:
    """Return the files of `uri`, a file, directory or glob. Raises UsageError if there are none."""
    client, path = get_client_and_path(uri)
    try:
        matches = [(path, client.get_file_status(path))]
    except FileNotFoundError:
        matches = list(_match_glob(client, "", path.split("/")[1:]))
    paths = dict.fromkeys(file for match in matches for file in _walk_visible_files(client, *match))
    if not paths:
        cause = "it holds no files" if matches else "no such file or directory"
        raise UsageError(f"{uri}: {cause}.")
    return [f"{HDFS_SCHEME}{client.authority}{path}" for path in paths]


def get_hdfs_file_size(uri: str) -> int:
    """Return the size of the file `uri` in bytes. Raises OSError."""
    client, path = get_client_and_path(uri)
    return client.get_file_status(path).size_bytes


def open_hdfs_file(uri: str) -> BufferedReader:
    """Open the file `uri` for random-access reads. Raises OSError."""
    client, path = get_client_and_path(uri)
    return client.open_file(path)


def download_directory_to_cache(uri: str, suffixes: tuple[str, ...]) -> Path:
    """Return a content-addressed local copy of the files in `uri` that end in `suffixes`."""
    client, directory = get_client_and_path(uri)
    files = tuple(file for file in client.list_directory(directory) if file.name.endswith(suffixes))
    return _download_files(uri, files)


@lru_cache(maxsize=4)
def _download_files(uri: str, files: tuple[FileStatus, ...]) -> Path:
    client, directory = get_client_and_path(uri)
    contents = {file.name: client.read_file(f"{directory}/{file.name}") for file in files}
    digest = hashlib.sha256(b"".join(name.encode() + data for name, data in contents.items()))
    copy_path = user_cache_path("tocsin") / "fetched" / digest.hexdigest()[:24]
    if not copy_path.exists():
        try:
            with create_directory_atomically(copy_path, f".{uuid4().hex}") as staged:
                for name, content in contents.items():
                    (staged / name).write_bytes(content)
        except OSError:
            if not copy_path.exists():  # Otherwise another worker created it first.
                raise
    return copy_path


def _match_glob(client: WebHdfsClient, directory: str, parts: list[str]) -> Iterator[_GlobMatch]:
    part, *rest = parts
    if rest and not re.search(r"[*?[]", part):
        yield from _match_glob(client, f"{directory}/{part}", rest)
        return
    if part == "**" and rest:
        yield from _match_glob(client, directory, rest)
    for entry in client.list_directory(directory or "/"):
        is_visible = part.startswith(_HIDDEN_PREFIXES) or entry.name[0] not in _HIDDEN_PREFIXES
        if is_visible and fnmatchcase(entry.name, part):
            path = f"{directory}/{entry.name}"
            if not rest:
                yield path, entry
            elif entry.is_directory:
                yield from _match_glob(client, path, parts if part == "**" else rest)


def _walk_visible_files(client: WebHdfsClient, path: str, status: FileStatus) -> Iterator[str]:
    if not status.is_directory:
        yield path
        return
    for entry in client.list_directory(path):
        if not entry.name.startswith(_HIDDEN_PREFIXES) and not entry.name.endswith("._COPYING_"):
            yield from _walk_visible_files(client, f"{path.rstrip('/')}/{entry.name}", entry)
