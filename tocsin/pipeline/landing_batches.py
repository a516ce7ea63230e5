"""Moves files from the landing directory to the archive, one batch at a time.

Spark's file source misses a reused name, a slow copy and an old file, and its listing only grows.
So complete files are claimed: moved from `landing/` to a batch directory in `intake/`. That
directory survives a crash, and is moved to the archive once all its records are committed.
"""

import json
import logging
import time

from tocsin.sources.landing_writer import LANDING_DIRECTORY
from tocsin.storage.protocol import FileInfo, Storage

log = logging.getLogger(__name__)

INTAKE_DIRECTORY, ARCHIVE_DIRECTORY = "intake", "archive"
RECENT_DIRECTORY = f"{ARCHIVE_DIRECTORY}/recent"  # batches that `maintain` has not yet packed
SIZES_FILE_NAME = "_sizes.json"  # in a batch: the size of each file that may still have been open
_DRAFT_DIRECTORY = f"{INTAKE_DIRECTORY}/_draft"
_TEMPORARY_SUFFIXES = (".tmp", ".part", ".partial", ".filepart", ".crdownload", "._COPYING_")
_MAX_BATCH_BYTES, _MAX_BATCH_FILES = 32 << 20, 2000
_MIN_UNCHANGED_SECONDS, _STALLED_WARNING_SECONDS, _RECOVERY_INTERVAL_SECONDS = 2, 300, 5


def find_claimed_batch(storage: Storage) -> str | None:
    """Return the directory of the batch that is claimed in `storage`, if any."""
    names = storage.list_directory(INTAKE_DIRECTORY)
    return next((f"{INTAKE_DIRECTORY}/{name}" for name in names if name.isdigit()), None)


def get_archived_until_micros(storage: Storage) -> int:
    """Return the timestamp before which every batch claimed in `storage` has been archived."""
    now_ns, batch = time.time_ns(), find_claimed_batch(storage)
    return (int(batch.rpartition("/")[2]) if batch else now_ns) // 1000


def list_batch_files(storage: Storage, batch: str) -> dict[str, str]:
    """Map each path in the directory `batch` of `storage` to its original landing path."""
    paths = {file.path for file in storage.walk_files(batch)} - {f"{batch}/{SIZES_FILE_NAME}"}
    return {path: LANDING_DIRECTORY + path.removeprefix(batch) for path in sorted(paths)}


def archive_batch(storage: Storage, batch: str) -> None:
    """Move the directory `batch`, whose records are committed, to the archive in `storage`."""
    storage.rename_paths({batch: RECENT_DIRECTORY + batch.removeprefix(INTAKE_DIRECTORY)})


class LandingBatcher:
    """Claims the landed files in `storage`. The caller must hold the home's stream lock."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._unchanged_since: dict[FileInfo, float] = {}
        self._reported_files: set[FileInfo] = set()
        self._last_recovery_time = 0.0
        storage.make_directory(LANDING_DIRECTORY)

    def claim_batch(self) -> str | None:
        """Return the claimed batch's directory, or else claim the oldest complete files, if any."""
        storage = self._storage
        if batch := find_claimed_batch(storage):
            return batch
        # A draft left by a crash is finished first, or a reused name would overwrite its file.
        if not storage.exists(_DRAFT_DIRECTORY):
            if not (is_closed := self._select_complete_files()):
                return None
            names = {file: file.path.removeprefix(f"{LANDING_DIRECTORY}/") for file in is_closed}
            storage.rename_paths({file.path: f"{_DRAFT_DIRECTORY}/{names[file]}" for file in names})
            if sizes := {names[file]: file.size_bytes for file in names if not is_closed[file]}:
                content = json.dumps(sizes).encode()
                storage.write_atomically(f"{_DRAFT_DIRECTORY}/{SIZES_FILE_NAME}", content)
        batch = f"{INTAKE_DIRECTORY}/{time.time_ns()}"
        storage.rename_paths({_DRAFT_DIRECTORY: batch})
        return batch

    def _select_complete_files(self) -> dict[FileInfo, bool]:
        """Map each file to claim to whether it is certain that no writer has it open."""
        storage, now = self._storage, time.monotonic()
        if now - self._last_recovery_time > _RECOVERY_INTERVAL_SECONDS:
            self._last_recovery_time = now
            cutoff_ns = time.time_ns() - 2 * _RECOVERY_INTERVAL_SECONDS * 10**9
            storage.recover_abandoned_files(LANDING_DIRECTORY, cutoff_ns)
        files = storage.walk_files(LANDING_DIRECTORY)
        self._unchanged_since = {file: self._unchanged_since.get(file, now) for file in files}
        self._reported_files &= self._unchanged_since.keys()
        selected, total_bytes = dict[FileInfo, bool](), 0
        for file in sorted(self._unchanged_since, key=lambda file: (file.modified_ns, file.path)):
            if total_bytes >= _MAX_BATCH_BYTES or len(selected) >= _MAX_BATCH_FILES:
                break
            path, age_seconds = file.path, now - self._unchanged_since[file]
            is_temporary = path.endswith(_TEMPORARY_SUFFIXES) or "/." in path or "/_" in path
            is_open = is_temporary or storage.is_open_for_writing(path)
            if not is_open and (age_seconds > _MIN_UNCHANGED_SECONDS or self._has_final_eol(file)):
                selected[file] = is_open is False
                total_bytes += file.size_bytes
            elif age_seconds > _STALLED_WARNING_SECONDS and file not in self._reported_files:
                self._reported_files.add(file)
                cause = "its name marks it as temporary" if is_temporary else "a writer has it open"
                log.warning("%r is not read, since %s.", storage.resolve_path(path), cause)
        return selected

    def _has_final_eol(self, file: FileInfo) -> bool:
        try:
            with self._storage.open_file(file.path) as source:
                return bool(file.size_bytes and source.read_at(1, file.size_bytes - 1) == b"\n")
        except OSError:
            return False  # Once it stops changing, the reader rejects it with the cause.
