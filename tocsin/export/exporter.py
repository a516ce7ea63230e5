"""The engine-independent export: load staging tables, then merge them in one transaction."""

import logging
from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

import pyarrow as pa

from tocsin.config.settings import ExportSettings
from tocsin.export.sql_dialects import DIALECTS
from tocsin.export.tables import read_changed_rows
from tocsin.warehouse import Warehouse

log = logging.getLogger(__name__)


class ExportEngine(Protocol):
    """A database client. Its methods raise TocsinError if the database rejects a request."""

    def execute_statements(self, statements: Sequence[str]) -> None:
        """Run `statements`, then commit."""

    def load_rows(self, table: str, rows: pa.Table) -> None:
        """Add `rows` to `table`, each at least once."""


def export_tables(
    warehouse: Warehouse,
    target: ExportSettings,
    engine: ExportEngine,
    since: datetime | None = None,
    until: datetime | None = None,
) -> None:
    """Upsert the changes to `warehouse` from `since` to `until` into `target`, using `engine`."""
    dialect = DIALECTS[target.dialect]
    with warehouse.store.acquire_lock("export"):
        changes = read_changed_rows(warehouse, since, until)
        creates = [sql for table in changes for sql in dialect.build_create_statements(table)]
        engine.execute_statements(creates)
        for table, rows in changes.items():
            if len(rows):
                engine.load_rows(table.staging_name, table.encode_rows(rows))
        merges = [sql for table in changes for sql in dialect.build_merge_statements(table)]
        drops = [f"DROP TABLE {table.staging_name}" for table in changes]
        engine.execute_statements(merges + drops)
    for table, rows in changes.items():
        log.info("Exported %d rows to %s.", len(rows), table.name)
