"""Selects the storage implementation by the URI scheme of a home."""

from pathlib import Path

from tocsin.storage.hdfs_uris import get_hdfs_home_uri, split_hdfs_uri
from tocsin.storage.local import LocalStorage
from tocsin.storage.protocol import Storage


def open_storage(home: str | Path) -> Storage:
    """Return the storage of `home`. Raises UsageError unless it is a path or an `hdfs://` URI."""
    if uri := get_hdfs_home_uri(home):
        from tocsin.storage.hdfs import HdfsStorage  # The HTTP client is slow to import.

        authority, path = split_hdfs_uri(uri)
        return HdfsStorage(Path(path), authority)
    return LocalStorage(Path(home).resolve())
