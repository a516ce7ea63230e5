"""The `Storage` of a home on HDFS."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from io import BufferedWriter
from pathlib import Path
from typing import ClassVar, cast
from uuid import uuid4

import pyarrow as pa

from tocsin.errors import TocsinError
from tocsin.storage.hdfs_lock import acquire_hdfs_lock, check_leases_held
from tocsin.storage.hdfs_uris import HDFS_SCHEME, NAME_NODES_ENV_VAR, is_hdfs_uri
from tocsin.storage.protocol import FileInfo, PartitionSwitch, SwitchRecorder, probe_storage
from tocsin.storage.webhdfs import WebHdfsClient, get_webhdfs_client

log = logging.getLogger(__name__)

_SMALL_FILE_BYTES = 2 << 20  # Below this, one request is faster than Parquet's range requests.


@dataclass(frozen=True)
class HdfsStorage:
    """Implements `Storage` in the directory `root` of the name service `authority`."""

    root: Path
    authority: str
    display_name: ClassVar[str] = "HDFS"
    hadoop_properties: ClassVar[dict[str, str]] = {}
    poll_interval_seconds: ClassVar[float] = 0.1

    @property
    def _client(self) -> WebHdfsClient:  # Not a field, so that the storage is picklable.
        return get_webhdfs_client(self.authority)

    def resolve_path(self, path: str) -> str:
        return f"{HDFS_SCHEME}{self.authority}{self._to_absolute(path)}"

    to_uri = resolve_path

    def contains_local_path(self, path: Path) -> bool:
        return False

    def check_access(self) -> None:
        try:
            probe_storage(self)
        except OSError as error:
            remedy = (
                f"Give this user the directory: hdfs dfs -mkdir -p, then -chown, {self.to_uri('')}."
                if isinstance(error, PermissionError)
                else "This machine must reach the HTTP ports of the NameNodes and the DataNodes. "
                f"Set HADOOP_CONF_DIR to the directory of hdfs-site.xml, or {NAME_NODES_ENV_VAR}."
            )
            cause = str(error.strerror).partition(". Try")[0]
            raise TocsinError(f"{cause}. {remedy}") from error

    def exists(self, path: str) -> bool:
        with suppress(FileNotFoundError):
            return bool(self._client.get_file_status(self._to_absolute(path)))
        return False

    def get_file_size(self, path: str) -> int:
        return self._client.get_file_status(self._to_absolute(path)).size_bytes

    def list_directory(self, directory: str) -> list[str]:
        return [entry.name for entry in self._client.list_directory(self._to_absolute(directory))]

    def walk_files(self, directory: str) -> Iterator[FileInfo]:
        for entry in self._client.list_directory(self._to_absolute(directory)):
            path = f"{directory}/{entry.name}"
            if entry.is_directory:
                yield from self.walk_files(path)
            else:
                yield FileInfo(path, entry.size_bytes, entry.modified_ms * 1_000_000)

    def open_file(self, path: str) -> pa.NativeFile:
        head = self._client.read_file(self._to_absolute(path), _SMALL_FILE_BYTES)
        if len(head) < _SMALL_FILE_BYTES:
            return pa.BufferReader(head)
        return pa.PythonFile(self._client.open_file(self._to_absolute(path)), "r")

    def read_bytes(self, path: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return self._client.read_file(self._to_absolute(path))
        return None

    @contextmanager
    def create_file(self, path: str) -> Iterator[BufferedWriter]:
        with tempfile.TemporaryFile() as spool:
            yield cast("BufferedWriter", spool)
            is_small = spool.tell() < _SMALL_FILE_BYTES
            spool.seek(0)
            self._client.create_file(self._to_absolute(path), spool.read() if is_small else spool)

    def write_atomically(self, path: str, content: bytes) -> None:
        staged = str(Path(path).with_name(f".{uuid4().hex}.draft"))
        try:
            self._client.create_file(self._to_absolute(staged), content)
            self.rename_paths({staged: path})
        finally:
            self.remove_path(staged)

    def share_input_file(self, path: str, directory: str) -> str:
        if is_hdfs_uri(path):
            return path
        copy_path = f"{directory}/{Path(path).name}"
        with Path(path).open("rb") as source, self.create_file(copy_path) as sink:
            shutil.copyfileobj(source, sink)
        return self.resolve_path(copy_path)

    def make_directory(self, directory: str) -> None:
        self._client.make_directory(self._to_absolute(directory))

    def rename_paths(self, moves: dict[str, str]) -> None:
        for source, target in moves.items():
            check_leases_held()
            self._client.rename_path(self._to_absolute(source), self._to_absolute(target))

    def switch_partition(self, switch: PartitionSwitch, record: SwitchRecorder) -> None:
        record(switch.old_names)  # HDFS has no hard links to build a complete directory with.
        switch.apply_in_place(self)

    def remove_path(self, path: str) -> None:
        check_leases_held()
        self._client.delete_path(self._to_absolute(path))

    def is_open_for_writing(self, path: str) -> bool | None:
        return None  # WebHDFS does not report it.

    def recover_abandoned_files(self, directory: str, idle_since_ns: int) -> None:
        """Close the files that killed Flume agents left open, and remove empty hour directories."""
        for entry in self._client.list_directory(self._to_absolute(directory)):
            name, path = entry.name, f"{directory}/{entry.name}"
            is_idle = entry.modified_ms * 1_000_000 < idle_since_ns
            is_abandoned = is_idle and name.startswith("_flume-") and name.endswith(".tmp")
            with suppress(OSError):  # The directory is not empty, or the writer renamed the file.
                if entry.is_directory:
                    self.recover_abandoned_files(path, idle_since_ns)
                    if is_idle and name[:4].isdigit():
                        self._client.delete_path(self._to_absolute(path), recursive=False)
                elif is_abandoned and self._client.recover_file_lease(self._to_absolute(path)):
                    self.rename_paths({path: f"{directory}/{name[1:].removesuffix('.tmp')}"})
                    log.warning("Recovered %r, which Flume left open.", self.resolve_path(path))

    def acquire_lock(self, path: str, timeout_seconds: float = -1) -> AbstractContextManager[None]:
        return acquire_hdfs_lock(self._client, self._to_absolute(path), timeout_seconds)

    def _to_absolute(self, path: str) -> str:
        return str(self.root / path)
