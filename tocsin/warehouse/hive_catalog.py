"""Declares the tables and views of `hive_sql/`, and their partitions, in a Hive metastore."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import resources
from threading import Event, Thread
from typing import Any
from urllib.parse import quote, unquote

from tocsin.errors import TocsinError, UsageError
from tocsin.warehouse.data_files import epoch_day_to_iso, iso_to_epoch_day
from tocsin.warehouse.table_definitions import TABLES, TableDefinition, render_hiveql_statements
from tocsin.warehouse.table_store import WAREHOUSE_DIRECTORY, TableStore

log = logging.getLogger(__name__)

# Runs a statement and returns its rows: in a Spark session, or on HiveServer2.
SqlExecutor = Callable[[str], Sequence[Sequence[Any]]]
READ_ONLY_MESSAGE = (
    "`tocsin sql` only reads. The tables change through `run`, `stream` and `maintain`."
)
_POLL_SECONDS, _RETRY_SECONDS = 1, 30


def _read_scripts(directory: str) -> dict[str, str]:
    files = resources.files("tocsin.hive_sql").joinpath(directory).iterdir()
    scripts = {file.name.removesuffix(".sql"): file for file in files if file.name.endswith(".sql")}
    return {name: scripts[name].read_text("utf-8") for name in sorted(scripts)}


VIEWS = _read_scripts("views")
MIGRATIONS = {int(name[:4]): script for name, script in _read_scripts("migrations").items()}


class HiveCatalog:
    """Syncs the Hive `database` with the files of `store`, the source of truth, via `execute`."""

    def __init__(self, execute: SqlExecutor, store: TableStore, database: str) -> None:
        self._execute, self._store, self._database = execute, store, database
        self._warehouse_uri = store.storage.to_uri(WAREHOUSE_DIRECTORY)
        self._days: dict[TableDefinition, set[int]] = {}
        self._views: set[str] = set()

    def register_tables(
        self, tables: Iterable[TableDefinition] = (), views: Iterable[str] = ()
    ) -> None:
        """Declare `tables` and `views` (default: all), and add or drop partitions to match."""
        if not tables:
            tables, views = TABLES.values(), VIEWS
        if not self._days:
            self._create_or_migrate_database()
        for table in tables:
            name = f"`{self._database}`.{table.external_name}"
            if table not in self._days:
                self._run_script(table.hiveql)
                rows = self._execute(f"SHOW PARTITIONS {name}")
                self._days[table] = {iso_to_epoch_day(row[0].removeprefix("day=")) for row in rows}
            days = set(self._store.list_days(table))
            if added := _format_partitions(days - self._days[table]):
                self._execute(f"ALTER TABLE {name} ADD IF NOT EXISTS {' '.join(added)}")
            if dropped := _format_partitions(self._days[table] - days):
                self._execute(f"ALTER TABLE {name} DROP IF EXISTS {', '.join(dropped)}")
            self._days[table] = days
        for view in (view for view in views if view not in self._views):
            self._run_script(VIEWS[view])
            self._views.add(view)

    def read_schema_version(self) -> int | None:
        """Return the schema version. Raises TocsinError for a newer or another home's database."""
        description = str(self._execute(f"DESCRIBE DATABASE EXTENDED `{self._database}`"))
        properties = dict(re.findall(r"tocsin\.(schema|files)[=,]([\w%:/.~-]+)", description))
        if not properties:
            return None
        if (files := unquote(properties["files"])) != self._warehouse_uri:
            raise UsageError(
                f"the Hive database {self._database} belongs to another home, whose tables are in "
                f"{files}. Name another in `[tables] database`."
            )
        if (version := int(properties["schema"])) > max(MIGRATIONS):
            raise TocsinError(f"a newer tocsin wrote the Hive database {self._database}. Upgrade.")
        return version

    @contextmanager
    def sync_in_background(self) -> Iterator[None]:
        """Call `register_tables` every second on a thread, so that no alert waits for Hive."""
        stopped = Event()

        def sync_until_stopped() -> None:
            while True:
                is_final, delay_seconds = stopped.is_set(), _POLL_SECONDS
                try:
                    self.register_tables()
                except Exception as error:  # Spark's and Thrift's errors share no narrower base
                    cause = str(error).strip().partition("\n")[0][:300]
                    delay_seconds = _RETRY_SECONDS
                    log.warning("The Hive catalog is out of date until a retry succeeds: %s", cause)
                    self._days.clear()
                if is_final:
                    return
                stopped.wait(delay_seconds)

        (thread := Thread(target=sync_until_stopped, name="catalog", daemon=True)).start()
        try:
            yield
        finally:
            stopped.set()
            thread.join(_RETRY_SECONDS)

    def _create_or_migrate_database(self) -> None:
        properties = self._format_properties(max(MIGRATIONS))
        self._execute(f"CREATE DATABASE IF NOT EXISTS `{self._database}` WITH {properties}")
        recorded = self.read_schema_version()
        self._execute(f"USE `{self._database}`")
        # The table definitions are always the newest, so a new database needs no migration.
        pending = [version for version in MIGRATIONS if version > recorded] if recorded else []
        for version in pending:
            log.info("Migrating the Hive database %s to version %d.", self._database, version)
            self._run_script(MIGRATIONS[version])
            self._record_version(version)
        if recorded is None:  # An administrator created the database.
            self._record_version(max(MIGRATIONS))

    def _record_version(self, version: int) -> None:
        self._execute(f"ALTER DATABASE `{self._database}` SET {self._format_properties(version)}")

    def _format_properties(self, version: int) -> str:
        files = quote(self._warehouse_uri, ":/")
        return f"DBPROPERTIES ('tocsin.schema' = '{version}', 'tocsin.files' = '{files}')"

    def _run_script(self, script: str) -> None:
        for statement in render_hiveql_statements(script, self._warehouse_uri):
            self._execute(statement)


def _format_partitions(days: set[int]) -> list[str]:
    return [f"PARTITION (`day` = '{epoch_day_to_iso(day)}')" for day in sorted(days)]
