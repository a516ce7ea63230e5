"""Reads and writes the `reports` table. A revision is appended only if it changes a report."""

from collections.abc import Collection, Iterable, Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tocsin import timestamps
from tocsin.columnar.conversion import filter_rows, table_to_dicts, to_numpy, to_string_array
from tocsin.corroboration.official_report import OfficialReport, merge_report_revisions
from tocsin.timestamps import MICROS_PER_DAY, TimeRange, merge_time_ranges
from tocsin.warehouse.row_revisions import select_latest_revisions
from tocsin.warehouse.table_definitions import REPORTS
from tocsin.warehouse.table_store import TableStore


def upsert_reports(store: TableStore, reports: Sequence[OfficialReport]) -> list[OfficialReport]:
    """Merge `reports` with their revisions in `store`, and return those that changed."""
    with store.acquire_lock("reports"):
        rows = _read_rows_by_id(store, [report.id for report in reports])
        stored = {report.id: report for report in _rows_to_reports(rows)}
        revisions = dict(zip(stored, rows["revision"].to_pylist(), strict=True))
        merged = merge_report_revisions([*stored.values(), *reports])
        changed = [report for report in merged.values() if report != stored.get(report.id)]
        if changed:
            now = timestamps.micros_to_datetime(timestamps.get_current_micros())
            new_rows = [msgspec.structs.asdict(report) for report in changed]
            for row in new_rows:
                row |= {"revision": revisions.get(row["id"], 0) + 1, REPORTS.time_column: now}
            store.append_rows(REPORTS, pa.Table.from_pylist(new_rows, REPORTS.schema))
    return changed


def read_reports_near(store: TableStore, ranges: Iterable[TimeRange]) -> list[OfficialReport]:
    """Return the reports in `store` that are within a day of any of the time `ranges`."""
    rows = _read_latest_rows(store)
    starts, ends = to_numpy(rows["started_at"]), to_numpy(rows["ended_at"])
    mask = np.zeros(len(rows), bool)
    for first, last in merge_time_ranges(time_range.widen(MICROS_PER_DAY) for time_range in ranges):
        mask |= (starts <= last) & (ends >= first)
    return _rows_to_reports(filter_rows(rows, mask))


def read_reports_by_id(store: TableStore, ids: Collection[str]) -> list[OfficialReport]:
    """Return the reports in `store` that have one of `ids`."""
    return _rows_to_reports(_read_rows_by_id(store, ids))


def _read_rows_by_id(store: TableStore, ids: Collection[str]) -> pa.Table:
    rows = _read_latest_rows(store)
    return rows.filter(pc.is_in(rows["id"], to_string_array(list(ids))))


def _read_latest_rows(store: TableStore) -> pa.Table:
    rows = store.read_with_retry(lambda snapshot: snapshot.read_rows(REPORTS))
    return select_latest_revisions(rows, REPORTS.revision_key)


def _rows_to_reports(rows: pa.Table) -> list[OfficialReport]:
    return msgspec.convert(table_to_dicts(rows), list[OfficialReport])
