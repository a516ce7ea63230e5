"""Replicates a stream's outbox and status file to HDFS, so that it can restart on any machine."""

import logging
import time
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Self

from tocsin.monitoring.status_file import STATUS_FILE_NAME
from tocsin.storage.atomic_write import write_atomically
from tocsin.storage.protocol import Storage

log = logging.getLogger(__name__)

_STATUS_INTERVAL_SECONDS = 5


class OutboxReplicator:
    """Replicates from `home` to `storage`, unless they are the same. Needs the lock `stream`."""

    def __init__(self, storage: Storage, home: Path) -> None:
        self._storage, self._home, self._lock = storage, home, Lock()
        self._is_enabled = not storage.contains_local_path(home)
        self._replicated: set[str] = set()  # An alert's file is only ever moved, never modified.
        self._next_status_time = 0.0

    def __enter__(self) -> Self:
        if self._is_enabled:
            files = self._storage.walk_files("outbox")
            self._replicated = {file.path for file in files if file.path.endswith(".json")}
            for path in self._replicated - self._list_local_alerts():
                write_atomically(self._home / path, self._storage.read_bytes(path) or b"")
            for path in self._list_local_alerts():
                receiver, state, name = path.rsplit("/", 2)
                if state != "pending":  # Another machine may have completed its delivery.
                    (self._home / receiver / "pending" / name).unlink(missing_ok=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._next_status_time = 0
        try:
            self.sync_to_hdfs()
        except OSError as error:
            log.warning("The outbox was not copied to HDFS: %s", error)

    def sync_to_hdfs(self) -> None:
        """Bring HDFS up to date. Call it after enqueuing an alert, and about once a second."""
        if not self._is_enabled:
            return
        with self._lock:
            local_paths = self._list_local_alerts()
            for path in local_paths - self._replicated:
                with suppress(FileNotFoundError):  # An alert delivered meanwhile has moved.
                    self._storage.write_atomically(path, (self._home / path).read_bytes())
                    self._replicated.add(path)
            current_keys = {_get_alert_key(path) for path in local_paths & self._replicated}
            for path in self._replicated - local_paths:
                if _get_alert_key(path) in current_keys:
                    self._storage.remove_path(path)
                    self._replicated.remove(path)
            status_path = self._home / STATUS_FILE_NAME
            if time.monotonic() >= self._next_status_time and status_path.exists():
                self._storage.write_atomically(STATUS_FILE_NAME, status_path.read_bytes())
                self._next_status_time = time.monotonic() + _STATUS_INTERVAL_SECONDS

    def _list_local_alerts(self) -> set[str]:
        paths = self._home.glob("outbox/*/*/[!.]*.json")
        return {path.relative_to(self._home).as_posix() for path in paths}


def _get_alert_key(path: str) -> tuple[str, str]:
    receiver, _, name = path.rsplit("/", 2)
    return receiver, name
