"""Writes files to the landing directory, which the stream reads."""

import fnmatch
import logging
import secrets
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from threading import Event

from tocsin.errors import TocsinError
from tocsin.storage.protocol import Storage

log = logging.getLogger(__name__)

LANDING_DIRECTORY = "landing"


class LandingWriter:
    """Atomically writes files of `source` to `directory` in `storage`, with ascending names."""

    def __init__(self, storage: Storage, directory: str, source: str) -> None:
        self._storage, self._directory, self._source = storage, directory, source
        self._full_path = storage.resolve_path(directory)
        self._file_time = datetime.now(UTC)

    def prepare_directory(self) -> None:
        """Create the directory. Remove a killed writer's temporary files, which purges skip."""
        self._storage.make_directory(self._directory)
        names = self._storage.list_directory(self._directory)
        for name in fnmatch.filter(names, f".*-{self._source}-*.jsonl"):
            self._storage.remove_path(f"{self._directory}/{name}")

    def write_with_retry(self, lines: Sequence[bytes], stop: Event) -> None:
        """Write `lines` as one file, retrying on OSError. Raises TocsinError once `stop` is set."""
        for attempt in count():
            try:
                self._write_file(lines)
                break
            except OSError as error:
                cause = f"{self._full_path}: {error.strerror}"
                if stop.is_set():
                    raise TocsinError(f"{cause}. Stopped with posts still unwritten.") from error
                if not attempt:
                    log.warning("%s. Buffering the posts until a write succeeds.", cause)
                stop.wait(0.5)
        if attempt:
            log.info("%s is writable again.", self._full_path)

    def _write_file(self, lines: Sequence[bytes]) -> None:
        self._file_time = max(datetime.now(UTC), self._file_time + timedelta(microseconds=1))
        name = f"{self._file_time:%Y%m%dT%H%M%S%f}-{self._source}-{secrets.token_hex(4)}.jsonl"
        temporary_path = f"{self._directory}/.{name}"
        try:
            with self._storage.create_file(temporary_path) as file:
                file.write(b"\n".join([*lines, b""]))
            self._storage.rename_paths({temporary_path: f"{self._directory}/{name}"})
        except OSError:
            with suppress(OSError):
                self._storage.remove_path(temporary_path)
            raise
