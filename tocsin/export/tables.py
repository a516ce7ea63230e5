"""The exported tables, and an encoding of their rows that every engine preserves.

Sqoop splits its input at line breaks, and JDBC shifts times into the JVM's zone. So text is encoded
as hexadecimal and time as microseconds, and the database decodes them.
"""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tocsin.columnar.conversion import filter_rows, to_numpy
from tocsin.timestamps import MICROS_PER_HOUR, TimeRange
from tocsin.warehouse import Warehouse, row_revisions
from tocsin.warehouse.data_files import read_files
from tocsin.warehouse.table_definitions import COUNTS, EVENTS, TableDefinition
from tocsin.warehouse.table_store import TableSnapshot

WITHDRAWN_COLUMN = "withdrawn"


@dataclass(frozen=True)
class ExportTable:
    """The key `id`, then the space-separated `column_names` and the revision of `source`."""

    source: TableDefinition
    column_names: str
    revision_key: str  # rows that share this column are revised together

    @property
    def name(self) -> str:
        """The table's name in the database."""
        return f"tocsin_{self.source.name}"

    @property
    def staging_name(self) -> str:
        """The table that an engine loads."""
        return f"{self.name}_staging"

    @property
    def schema(self) -> pa.Schema:
        """The table's columns in the database."""
        fields = map(self.source.schema.field, [*self.column_names.split(), "revision"])
        return pa.schema([("id", pa.string()), *fields])

    @property
    def staging_schema(self) -> pa.Schema:
        """The staging table's columns. They are numbered, because Sqoop quotes no name."""
        types = [t if t in (pa.string(), pa.float64()) else pa.int64() for t in self.schema.types]
        fields = [(f"c{index}", staged_type) for index, staged_type in enumerate(types)]
        return pa.schema([*fields, (WITHDRAWN_COLUMN, pa.int64())])

    def encode_rows(self, rows: pa.Table) -> pa.Table:
        """Return `rows` encoded as `staging_schema`."""
        columns = [_encode_column(rows[name]) for name in [*self.schema.names, WITHDRAWN_COLUMN]]
        return pa.Table.from_arrays(columns, schema=self.staging_schema)


EXPORTED_EVENTS = ExportTable(
    EVENTS,
    "topic started_at alerted_at last_post_at closed_at posts authors place lat lon radius_km "
    "place_confidence weak status corroboration review report_id report_url lead_seconds "
    "observed expected strength delayed detector model_version",
    revision_key="id",
)
EXPORTED_COUNTS = ExportTable(
    COUNTS,
    "topic minute posts authors informative firsthand outage model_version",
    revision_key="minute",
)


def read_changed_rows(
    warehouse: Warehouse, since: datetime | None, until: datetime | None
) -> dict[ExportTable, pa.Table]:
    """Return all events of `warehouse`, and the counts in or recounted from `since` to `until`.

    All are in their latest state, so an export for a past time restores no outdated row.
    """
    time_range = TimeRange.from_datetimes(since, until)
    # A count gets its revision some time before it is committed.
    revision_range = TimeRange(time_range.first - MICROS_PER_HOUR, time_range.last)

    def read_counts(snapshot: TableSnapshot) -> list[pa.Table]:
        parts = []
        for day in snapshot.list_days(COUNTS):
            rows = read_files(snapshot.storage, COUNTS, snapshot.list_day_files(COUNTS, day))
            rows = row_revisions.select_latest_revisions(rows, COUNTS.revision_key)
            mask = time_range.contains(to_numpy(rows[COUNTS.time_column]))
            mask |= revision_range.contains(to_numpy(rows["revision"]))
            parts.append(filter_rows(rows, mask))
        return parts

    days = warehouse.store.read_with_retry(read_counts, may_block_commits=False)
    counts = pa.concat_tables([COUNTS.schema.empty_table(), *days])
    minutes = pc.strftime(counts[COUNTS.time_column], "%Y-%m-%dT%H:%MZ")
    keys = pc.binary_join_element_wise(minutes, counts["topic"], "/", null_handling="skip")
    counts = counts.append_column("id", keys)
    counts = counts.append_column(WITHDRAWN_COLUMN, pa.array(np.zeros(len(counts), bool)))
    events = warehouse.store.read_with_retry(lambda snapshot: snapshot.read_rows(EVENTS))
    events = row_revisions.select_latest_revisions(events, ["id"])
    return {EXPORTED_EVENTS: events, EXPORTED_COUNTS: counts}


def _encode_column(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Also replace NUL, which PostgreSQL rejects, and infinity, which MySQL rejects."""
    if column.type == pa.string():
        texts = pc.replace_substring(column, "\0", "\ufffd").to_pylist()
        return pa.array([text and text.encode().hex() for text in texts], pa.string())
    if column.type == pa.float64():
        return pc.if_else(pc.is_finite(column), column, None)
    return column.cast(pa.int64())
