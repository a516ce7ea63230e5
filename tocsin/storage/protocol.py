"""The interface to a home's file system. Paths are relative to the home, and use `/`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from io import BufferedWriter
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol
from uuid import uuid4

if TYPE_CHECKING:  # Arrow is slow to import, and collectors do not need it.
    import pyarrow as pa

DATA_FILE_PREFIX = "part_"
type SwitchRecorder = Callable[[list[str] | None], None]


class LockTimeoutError(Exception):
    """Another process or thread held the lock until the timeout."""


class FileInfo(NamedTuple):
    """A result of `Storage.walk_files`."""

    path: str
    size_bytes: int
    modified_ns: int


class PartitionSwitch(NamedTuple):
    """The replacement of the files `old_names` in the directory `live` by those in `fresh`."""

    live: str
    old_names: list[str]
    fresh: str
    stale: str  # where a directory swap moves `live`
    staged_barrier: str

    def apply_in_place(self, storage: Storage) -> None:
        """Replace the files on `storage` one by one. Idempotent, so it also resumes a switch."""
        from tocsin.columnar.thread_map import map_to_list

        # The barrier makes an engine that lists `live` meanwhile fail, not count rows twice.
        barrier = f"{self.live}/being-compacted-try-again"
        storage.write_atomically(self.staged_barrier, b"This is not Parquet, on purpose.\n")
        storage.rename_paths({self.staged_barrier: barrier})
        new_names = storage.list_directory(self.fresh)
        storage.rename_paths({f"{self.fresh}/{name}": f"{self.live}/{name}" for name in new_names})
        map_to_list(storage.remove_path, [f"{self.live}/{name}" for name in self.old_names])
        storage.remove_path(barrier)


class Storage(Protocol):
    """A picklable file system. Besides the errors listed, any I/O may raise OSError.

    A rename or a removal raises TocsinError if this process has lost a lock that it acquired.
    """

    display_name: ClassVar[str]
    hadoop_properties: ClassVar[dict[str, str]]  # what a Hadoop job needs to read this storage
    poll_interval_seconds: ClassVar[float]  # between listings of a watched directory

    @property
    def root(self) -> Path:
        """The absolute path of the home within its file system."""

    def resolve_path(self, path: str) -> str:
        """Return the absolute name of `path`, for `read_posts` and for messages."""

    def to_uri(self, path: str) -> str:
        """Return the URI of `path`, unescaped as Hadoop expects it."""

    def contains_local_path(self, path: Path) -> bool:
        """Return whether `path`, a path on this machine, is itself inside this storage."""

    def check_access(self) -> None:
        """Write, read and remove a probe file. Raises OSError, or TocsinError with a remedy."""

    def exists(self, path: str) -> bool:
        """Return whether `path` exists. Raises PermissionError if access is denied."""

    def get_file_size(self, path: str) -> int:
        """Return the size of `path` in bytes. Raises FileNotFoundError."""

    def list_directory(self, directory: str) -> list[str]:
        """Return the sorted names in `directory`, or none if it is missing."""

    def walk_files(self, directory: str) -> Iterator[FileInfo]:
        """Yield every file under `directory`, skipping those that are removed meanwhile."""

    def open_file(self, path: str) -> pa.NativeFile:
        """Open `path` for random-access reads. Raises FileNotFoundError."""

    def read_bytes(self, path: str) -> bytes | None:
        """Return the content of the small file `path`, or None if it is missing."""

    def create_file(self, path: str) -> AbstractContextManager[BufferedWriter]:
        """Write the new file `path`, which is durable on exit. Raises FileExistsError."""

    def write_atomically(self, path: str, content: bytes) -> None:
        """Create or replace the small file `path` with `content`, atomically and durably."""

    def share_input_file(self, path: str, directory: str) -> str:
        """Return the name under which remote executors read the input `path`.

        It may be that of a copy in `directory`. Raises FileNotFoundError if the copy has no source.
        """

    def make_directory(self, directory: str) -> None:
        """Create `directory` and its parents, unless they exist."""

    def rename_paths(self, moves: dict[str, str]) -> None:
        """Apply `moves` in order, each atomically and durably. Raises FileNotFoundError."""

    def switch_partition(self, switch: PartitionSwitch, record: SwitchRecorder) -> None:
        """Apply `switch`, first calling `record` with `old_names` if in place, else with None."""

    def remove_path(self, path: str) -> None:
        """Delete the file or directory tree `path`, if it exists."""

    def is_open_for_writing(self, path: str) -> bool | None:
        """Return whether any process has `path` open for writing, or None if that is unknown."""

    def recover_abandoned_files(self, directory: str, idle_since_ns: int) -> None:
        """Finalize the files that dead writers left in `directory` before `idle_since_ns`."""

    def acquire_lock(self, path: str, timeout_seconds: float = -1) -> AbstractContextManager[None]:
        """Hold the lock `path` against other processes and threads, until exit or death.

        Raises LockTimeoutError after `timeout_seconds`, unless that is negative.
        """


def probe_storage(storage: Storage) -> None:
    """Write, read and remove a file on `storage`. Raises OSError."""
    path = f"_doctor-{uuid4().hex}"
    storage.write_atomically(path, b"probe")
    storage.read_bytes(path)
    storage.remove_path(path)
