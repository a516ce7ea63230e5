"""The commit protocol, which lets writers, a compaction and readers share the tables.

- A file is written in a staging directory, and renamed into its table under the commit lock.
- The only other change is a partition switch, which replaces files of one day atomically.
  That needs hard links. On HDFS it works in place, behind a barrier file that makes Hive fail.
- A reader takes no lock. If a switch happened during its read, it retries under a lock.
"""

import json
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import msgspec
import pyarrow as pa

from tocsin.errors import TocsinError, UsageError, check_format_version
from tocsin.storage.protocol import LockTimeoutError, PartitionSwitch, Storage
from tocsin.timestamps import ALL_TIME, MICROS_PER_DAY, TimeRange
from tocsin.warehouse import data_files
from tocsin.warehouse.data_files import DataFile
from tocsin.warehouse.table_definitions import TABLES, TableDefinition

FORMAT_VERSION = 1
WAREHOUSE_DIRECTORY = "warehouse"
_FORMAT_FILE = f"{WAREHOUSE_DIRECTORY}/_format.json"
_SWITCH_FILE = f"{WAREHOUSE_DIRECTORY}/_switch.json"
_STAGING, _BARRIER = f"{WAREHOUSE_DIRECTORY}/_staging", f"{WAREHOUSE_DIRECTORY}/_barrier"
_FRESH, _STALE = f"{WAREHOUSE_DIRECTORY}/_fresh", f"{WAREHOUSE_DIRECTORY}/_stale"
_EXPIRED_FILE = f"{WAREHOUSE_DIRECTORY}/_expired.json"


@dataclass(frozen=True)
class TableStore:
    """The files of all the tables on `storage`."""

    storage: Storage

    def check_format(self, *, create: bool) -> None:
        """Raise TocsinError if the format is unreadable, UsageError if absent and not `create`."""
        home, marker = self.storage.resolve_path(""), self.storage.read_bytes(_FORMAT_FILE)
        if marker is None and not create:
            remedy = "`tocsin run` or `tocsin stream` makes one."
            raise UsageError(f"{home}: no warehouse here. {remedy}")
        try:
            if marker is not None:
                version = json.loads(marker)["format"]
                check_format_version(version, FORMAT_VERSION, home, "warehouse")
        except (KeyError, TypeError, ValueError) as error:
            path = self.storage.resolve_path(_FORMAT_FILE)
            raise TocsinError(f"{path}: damaged ({error}).") from error
        if create:
            for name in TABLES:
                self.storage.make_directory(f"{WAREHOUSE_DIRECTORY}/{name}")
        if marker is None:
            marker = json.dumps({"format": FORMAT_VERSION}).encode()
            self.storage.write_atomically(_FORMAT_FILE, marker)

    def list_days(self, table: TableDefinition) -> list[int]:
        """Return the sorted epoch days for which `table` has a partition."""
        names = self.storage.list_directory(f"{WAREHOUSE_DIRECTORY}/{table.name}")
        return [data_files.iso_to_epoch_day(name[4:]) for name in names if name.startswith("day=")]

    def list_files(
        self, table: TableDefinition, time_range: TimeRange = ALL_TIME
    ) -> list[DataFile]:
        """Return the files of `table` that overlap `time_range`, by their first timestamp."""
        first_day, last_day = time_range.first // MICROS_PER_DAY, time_range.last // MICROS_PER_DAY
        days = [day for day in self.list_days(table) if first_day <= day <= last_day]
        files = (file for day in days for file in self.list_day_files(table, day))
        return [file for file in files if file.time_range.overlaps(time_range)]

    def list_day_files(self, table: TableDefinition, day: int) -> list[DataFile]:
        """Return the files of `table` for the epoch `day`, by their first timestamp."""
        return sorted(data_files.list_data_files(self.storage, _get_partition_path(table, day)))

    def acquire_lock(self, name: str, timeout_seconds: float = -1) -> AbstractContextManager[None]:
        """Hold the lock `name`. Raises LockTimeoutError after `timeout_seconds` (>= 0)."""
        return self.storage.acquire_lock(f"{WAREHOUSE_DIRECTORY}/_locks/{name}", timeout_seconds)

    @contextmanager
    def create_staging_directory(self) -> Iterator[str]:
        """Yield a temporary directory for files that are not yet part of a table."""
        directory = f"{_STAGING}/{uuid4().hex}"
        try:
            with self.storage.acquire_lock(f"{directory}.lock"):
                try:
                    yield directory
                finally:
                    self.storage.remove_path(directory)
        finally:
            self.storage.remove_path(f"{directory}.lock")

    def remove_stale_staging(self) -> None:
        """Remove the staging directories of dead writers, and recover their partition switch."""
        with self.open_transaction():
            self.storage.remove_path(_FRESH)
        for name in {name.removesuffix(".lock") for name in self.storage.list_directory(_STAGING)}:
            directory, lock = f"{_STAGING}/{name}", f"{_STAGING}/{name}.lock"
            with suppress(LockTimeoutError), self.storage.acquire_lock(lock, timeout_seconds=0):
                if self.storage.exists(directory):
                    self.storage.remove_path(directory)
                    self.storage.remove_path(lock)

    @contextmanager
    def open_transaction(self) -> Iterator[Transaction]:
        """Block every other change to the tables. Keep it short: the stream waits for it."""
        with self.acquire_lock("commit"):
            self._recover_switch()
            yield Transaction(self.storage)

    @contextmanager
    def open_snapshot(self, *, timeout_seconds: float = -1) -> Iterator[TableSnapshot]:
        """Block partition switches. Raises LockTimeoutError after `timeout_seconds` (>= 0)."""
        with self.acquire_lock("rewrite", timeout_seconds=timeout_seconds):
            with self.open_transaction():
                pass  # It has recovered any interrupted switch.
            yield TableSnapshot(self.storage)

    def append_rows(self, table: TableDefinition, rows: pa.Table) -> None:
        """Append `rows` to `table`, without checking them against the stored rows."""
        if len(rows):
            with self.create_staging_directory() as directory:
                staged = data_files.write_files(self.storage, table, directory, rows)
                with self.open_transaction() as transaction:
                    transaction.publish_files(table, staged)

    def replace_files(
        self, table: TableDefinition, day: int, old: Collection[DataFile], new: Iterable[DataFile]
    ) -> None:
        """Atomically replace the `old` files of `table` and `day` by the staged `new` files."""
        live = _get_partition_path(table, day)
        switch = PartitionSwitch(live, [file.name for file in old], _FRESH, _STALE, _BARRIER)
        with self.acquire_lock("rewrite"), self.open_transaction():
            self.storage.remove_path(_FRESH)
            self.storage.make_directory(_FRESH)
            self.storage.rename_paths({file.path: f"{_FRESH}/{file.name}" for file in new})
            self.storage.switch_partition(switch, partial(self._write_switch_record, live))
            self._finish_switch(live)

    def read_with_retry[Result](
        self, read: Callable[[TableSnapshot], Result], *, may_block_commits: bool = True
    ) -> Result:
        """Return `read(snapshot)`, calling it again under a lock if a switch interfered.

        With `may_block_commits` that is the commit lock, so it does not queue behind slow readers.
        """
        before = self._read_switch_record()
        if not before.get("live"):
            try:
                result = read(TableSnapshot(self.storage))
                if self._read_switch_record() == before:
                    return result
            except Exception:
                if self._read_switch_record() == before:
                    raise
        with self.open_transaction() if may_block_commits else self.open_snapshot() as snapshot:
            return read(snapshot)

    def _read_switch_record(self) -> dict[str, Any]:
        return dict(json.loads(self.storage.read_bytes(_SWITCH_FILE) or b"{}"))

    def _write_switch_record(self, live: str | None, old_names: list[str] | None) -> None:
        record = {"token": uuid4().hex, "live": live, "old": old_names}
        self.storage.write_atomically(_SWITCH_FILE, json.dumps(record).encode())

    def _recover_switch(self) -> None:
        record = self._read_switch_record()
        if live := record.get("live"):
            if record.get("old") is not None:
                switch = PartitionSwitch(live, record["old"], _FRESH, _STALE, _BARRIER)
                switch.apply_in_place(self.storage)
            elif self.storage.exists(_FRESH) and not self.storage.exists(live):
                self.storage.rename_paths({_FRESH: live})
            self._finish_switch(live)

    def _finish_switch(self, live: str) -> None:
        self.storage.remove_path(_FRESH)
        self.storage.remove_path(_STALE)
        if not self.storage.list_directory(live):
            self.storage.remove_path(live)
        self._write_switch_record(None, None)


class TableSnapshot(TableStore):
    """A view in which files may appear but none is removed. See `read_with_retry`."""

    def read_rows(self, table: TableDefinition, time_range: TimeRange = ALL_TIME) -> pa.Table:
        """Return all rows in the files of `table` that overlap `time_range`."""
        return data_files.read_files(self.storage, table, self.list_files(table, time_range))


class Transaction(TableSnapshot):
    """Exclusive write access to the tables, under the commit lock. See `open_transaction`."""

    def publish_files(self, table: TableDefinition, staged: Iterable[DataFile]) -> None:
        """Rename the `staged` files into `table`."""
        moves = {f.path: f"{_get_partition_path(table, f.day)}/{f.name}" for f in staged}
        self.storage.rename_paths(moves)


def _get_partition_path(table: TableDefinition, day: int) -> str:
    return f"{WAREHOUSE_DIRECTORY}/{table.name}/day={data_files.epoch_day_to_iso(day)}"


def read_expired_days(store: TableStore) -> set[int]:
    """Return the epoch days whose posts expired from `store`, and cannot be recounted or rerun."""
    return msgspec.json.decode(store.storage.read_bytes(_EXPIRED_FILE) or b"[]", type=set[int])


def record_expired_days(store: TableStore, days: Iterable[int]) -> None:
    """Add `days` to the expired days of `store`. Call it before deleting their posts."""
    recorded = read_expired_days(store)
    if new_days := set(days) - recorded:
        store.storage.write_atomically(
            _EXPIRED_FILE, msgspec.json.encode(sorted(recorded | new_days))
        )
