"""Updates the corroboration status of a warehouse's events from its official reports."""

from collections.abc import Sequence

import msgspec

from tocsin import timestamps
from tocsin.alerts.outbox import Outbox
from tocsin.columnar.conversion import filter_rows, to_numpy
from tocsin.corroboration import report_table
from tocsin.corroboration.official_report import OfficialReport
from tocsin.corroboration.report_matching import ReportMatcher
from tocsin.detection.event import Event
from tocsin.timestamps import ALL_TIME, MICROS_PER_DAY, TimeRange, get_current_micros
from tocsin.warehouse import Warehouse, data_files, labels
from tocsin.warehouse.event_log import EventLog
from tocsin.warehouse.table_definitions import EVENTS, REPORTS, TableDefinition
from tocsin.warehouse.table_store import WAREHOUSE_DIRECTORY, TableSnapshot, TableStore

_CHECKPOINT_PATH = f"{WAREHOUSE_DIRECTORY}/_corroborated.json"
# A revision moves a report at most this far after an event that cites it.
_MAX_SHIFT_MICROS = 30 * MICROS_PER_DAY


class CorroborationCheckpoint(msgspec.Struct):
    """The latest row timestamps in `reports` and `events` that a completed run has processed."""

    reports: int = ALL_TIME.first
    events: int = ALL_TIME.first


def corroborate_events(
    warehouse: Warehouse, reports: Sequence[OfficialReport], outbox: Outbox
) -> tuple[list[OfficialReport], list[Event]]:
    """Store `reports`, update `warehouse` and `outbox`, and return the changed reports and events.

    Only events that changed since the last run, or are near a changed report, are matched again.
    Every step is idempotent, so the next run completes an interrupted one.
    """
    store = warehouse.store
    with store.acquire_lock("corroborate"):
        content = store.storage.read_bytes(_CHECKPOINT_PATH) or b"{}"
        checkpoint = msgspec.json.decode(content, type=CorroborationCheckpoint)
        changed_reports = report_table.upsert_reports(store, reports)
        report_ids, reports_micros = _read_new_ids(store, REPORTS, checkpoint.reports)
        event_ids, events_micros = _read_new_ids(store, EVENTS, checkpoint.events)
        report_ids.update(report.id for report in changed_reports)
        revised = report_table.read_reports_by_id(store, report_ids)
        event_log = EventLog(store, min([checkpoint.events + 1, *map(_get_scan_start, revised)]))
        events = _select_affected_events(event_log.list_events(), event_ids, revised)
        matcher = ReportMatcher(report_table.read_reports_near(store, map(_get_time_range, events)))
        updated = map(matcher.corroborate_event, events)
        changed_events = [new for new, old in zip(updated, events, strict=True) if new != old]
        warehouse.journal.record_corroboration(changed_events)
        affected_ids = {event.id for event in events}
        with_report = (event for event in event_log.list_events() if event.report_id)
        outbox.enqueue_follow_ups(event for event in with_report if event.id in affected_ids)
        for report in revised:
            if report.topic and report.state == "withdrawn":
                labels.withdraw_labels(store, "report", report.id)
        checkpoint = CorroborationCheckpoint(reports_micros, events_micros)
        store.storage.write_atomically(_CHECKPOINT_PATH, msgspec.json.encode(checkpoint))
    return changed_reports, changed_events


def _read_new_ids(store: TableStore, table: TableDefinition, after: int) -> tuple[set[str], int]:
    """Return the ids of the rows with a timestamp later than `after`, and the latest timestamp.

    Both tables assign timestamps under a lock, so no earlier timestamp can appear afterwards.
    """
    time_range = TimeRange(after + 1, ALL_TIME.last)

    def read_ids(snapshot: TableSnapshot) -> tuple[set[str], int]:
        files = snapshot.list_files(table, time_range)
        rows = data_files.read_files(snapshot.storage, table, files, ["id", table.time_column])
        ids = filter_rows(rows["id"], time_range.contains(to_numpy(rows[table.time_column])))
        latest = max((file.time_range.last for file in files), default=after)
        # A timestamp from a clock that runs ahead must not hide subsequent rows.
        return set(ids.to_pylist()), min(latest, get_current_micros())

    return store.read_with_retry(read_ids)


def _get_scan_start(report: OfficialReport) -> int:
    """Return a lower bound on the last event log timestamp of any event that `report` affects."""
    if report.started_at is None:  # a closing revision of a report that was never stored
        return ALL_TIME.last
    started_micros = timestamps.datetime_to_micros(report.started_at)
    return min(started_micros, get_current_micros()) - _MAX_SHIFT_MICROS


def _select_affected_events(
    events: list[Event], changed_ids: set[str], revised: Sequence[OfficialReport]
) -> list[Event]:
    revised_ids = {report.id for report in revised}
    time_ranges = timestamps.merge_time_ranges(
        TimeRange.from_datetimes(report.started_at, report.ended_at).widen(MICROS_PER_DAY)
        for report in revised
        if report.started_at and report.ended_at
    )
    return [
        event
        for event in events
        if event.id in changed_ids
        or event.report_id in revised_ids
        or any(map(_get_time_range(event).overlaps, time_ranges))
    ]


def _get_time_range(event: Event) -> TimeRange:
    return TimeRange.from_datetimes(event.started_at, event.last_post_at)
