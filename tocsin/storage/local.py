"""The `Storage` of a home on a local or mounted disk."""

import fcntl
import os
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BufferedWriter
from pathlib import Path
from typing import Any, ClassVar
from uuid import uuid4

from filelock import FileLock, Timeout

from tocsin.storage import atomic_write, protocol
from tocsin.storage.protocol import FileInfo, LockTimeoutError, PartitionSwitch, SwitchRecorder


@dataclass(frozen=True)
class LocalStorage:
    """Implements `Storage` in the directory `root`, an absolute path without symbolic links."""

    root: Path
    display_name: ClassVar[str] = "home"
    # A Hadoop job runs in the process that submits it, since no cluster can read this disk.
    hadoop_properties: ClassVar = {"fs.defaultFS": "file:///", "mapreduce.framework.name": "local"}
    poll_interval_seconds: ClassVar[float] = 0.02

    def resolve_path(self, path: str) -> str:
        return str(self.root / path)

    def to_uri(self, path: str) -> str:
        return f"file://{self.root / path}"

    def contains_local_path(self, path: Path) -> bool:
        # Each ancestor is resolved separately, because a file in the home may link out of it.
        return self.root in map(Path.resolve, (path, *path.absolute().parents))

    def check_access(self) -> None:
        protocol.probe_storage(self)

    def exists(self, path: str) -> bool:
        return atomic_write.path_exists(self.root / path)

    def get_file_size(self, path: str) -> int:
        return (self.root / path).stat().st_size

    def list_directory(self, directory: str) -> list[str]:
        with suppress(FileNotFoundError):
            return sorted(os.listdir(self.root / directory))  # noqa: PTH208 (ten times as fast)
        return []

    def walk_files(self, directory: str) -> Iterator[FileInfo]:
        with suppress(FileNotFoundError), os.scandir(self.root / directory) as entries:
            for entry in entries:
                path = f"{directory}/{entry.name}"
                if entry.is_dir(follow_symlinks=False):
                    yield from self.walk_files(path)
                elif entry.is_file():
                    with suppress(FileNotFoundError):
                        status = entry.stat()
                        yield FileInfo(path, status.st_size, status.st_mtime_ns)

    def open_file(self, path: str) -> Any:
        import pyarrow as pa

        return pa.OSFile(os.fsencode(self.root / path))

    def read_bytes(self, path: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return (self.root / path).read_bytes()
        return None

    @contextmanager
    def create_file(self, path: str) -> Iterator[BufferedWriter]:
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        with (self.root / path).open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())

    def write_atomically(self, path: str, content: bytes) -> None:
        unique_name = f".{uuid4().hex}.draft"
        atomic_write.write_atomically(self.root / path, content, temporary_name=unique_name)

    def share_input_file(self, path: str, directory: str) -> str:
        return path

    def make_directory(self, directory: str) -> None:
        (self.root / directory).mkdir(parents=True, exist_ok=True)

    def rename_paths(self, moves: dict[str, str]) -> None:
        parents = {(self.root / target).parent for target in moves.values()}
        for parent in parents:
            parent.mkdir(parents=True, exist_ok=True)
        for source, target in moves.items():
            (self.root / source).replace(self.root / target)
        for parent in parents:
            atomic_write.fsync_directory(parent)

    def switch_partition(self, switch: PartitionSwitch, record: SwitchRecorder) -> None:
        """Hard-link the remaining data files into `switch.fresh`, then swap the directories."""
        for name in set(self.list_directory(switch.live)).difference(switch.old_names):
            if name.startswith(protocol.DATA_FILE_PREFIX):
                (self.root / switch.fresh / name).hardlink_to(self.root / switch.live / name)
        record(None)
        self.rename_paths({switch.live: switch.stale, switch.fresh: switch.live})

    def remove_path(self, path: str) -> None:
        target = self.root / path
        with suppress(FileNotFoundError):
            if target.is_dir() and not target.is_symlink():
                shutil.rmtree(target)
            else:
                target.unlink()

    def is_open_for_writing(self, path: str) -> bool | None:
        if sys.platform != "linux":
            return None
        try:
            with (self.root / path).open("rb") as stream:
                # Linux refuses a read lease on such a file. A broken lease raises SIGIO, which
                # terminates the process, so select a signal that is ignored by default.
                fcntl.fcntl(stream, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            return True if isinstance(error, BlockingIOError) else None
        return False

    def recover_abandoned_files(self, directory: str, idle_since_ns: int) -> None:
        """Do nothing: the kernel closes the files of a dead writer."""

    @contextmanager
    def acquire_lock(self, path: str, timeout_seconds: float = -1) -> Iterator[None]:
        try:
            held_lock = FileLock(self.root / path).acquire(timeout_seconds, poll_interval=0.005)
        except Timeout as error:
            raise LockTimeoutError(path) from error
        with held_lock:
            yield
