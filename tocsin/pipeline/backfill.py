"""Reruns the detector over stored posts, so that it reads the union of all inputs in time order."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tocsin import timestamps
from tocsin.columnar.conversion import create_empty_table, filter_rows, to_numpy
from tocsin.columnar.thread_map import ParallelMap, map_to_list
from tocsin.config.settings import DetectionSettings
from tocsin.detection.event import Event
from tocsin.detection.event_detector import MAX_LATENESS, WARM_UP, DetectionResult, EventDetector
from tocsin.detection.input_rows import INPUT_SCHEMA, REQUIRED_POST_COLUMNS, build_input_rows
from tocsin.model_bundle import ModelBundle
from tocsin.storage.protocol import Storage
from tocsin.timestamps import ALL_TIME, MICROS_PER_DAY, TimeRange, datetime_to_micros
from tocsin.warehouse.data_files import DataFile, read_files
from tocsin.warehouse.event_log import EventLog
from tocsin.warehouse.heartbeats import read_heartbeats
from tocsin.warehouse.row_revisions import add_revision_column, select_latest_revisions
from tocsin.warehouse.table_definitions import HEARTBEATS, POSTS, SCORES, TableDefinition
from tocsin.warehouse.table_store import TableSnapshot, TableStore, read_expired_days

WARM_UP_MICROS = datetime_to_micros(WARM_UP)  # A post affects detection for at most this long.


class Watermark(NamedTuple):
    """The input position of a streaming detector. A backfill that replaces it stops there."""

    timestamp_micros: int
    select_processed: Callable[[pa.Table], pa.Table]  # keeps the input rows that it has processed


@dataclass(frozen=True)
class Backfill:
    """Runs `model` with `detection` over the posts of `snapshot`, and updates `event_log`."""

    snapshot: TableSnapshot
    event_log: EventLog
    model: ModelBundle
    detection: DetectionSettings
    parallel_map: ParallelMap = map_to_list

    def rerun_minutes(self, minutes: Iterable[int]) -> list[Event]:
        """Update events and scores for new posts in the epoch `minutes`. Return their events."""
        added = timestamps.merge_time_ranges(map(minute_to_time_range, minutes))
        # Later posts, however much later, close an event that was open when an input ended.
        open_events = [event for event in self.event_log.list_events() if event.status == "open"]
        open_ranges = map(get_event_time_range, open_events)
        ranges = added + [part for part in open_ranges if added and part.last < added[-1].last]
        ranges = timestamps.merge_time_ranges(ranges, max_gap_micros=2 * WARM_UP_MICROS)
        events = [event for changed in ranges for event in self.rerun_time_range(changed)[0]]
        return [event for event in events if any(map(get_event_time_range(event).overlaps, added))]

    def rerun_time_range(
        self, changed: TimeRange, watermark: Watermark | None = None
    ) -> tuple[list[Event], EventDetector]:
        """Detect and record the events that posts in `changed` affect, up to any `watermark`."""
        # The posts of an expired day are incomplete, so its events may be added but not revised.
        expired_days = read_expired_days(self.snapshot)
        revisions = {
            event_id: revision
            for event_id, revision in self.event_log.read_latest_revisions().items()
            if datetime_to_micros(revision.event.started_at) // MICROS_PER_DAY not in expired_days
        }
        extents = [_get_max_extent(old.event) for old in revisions.values() if not old.withdrawn]
        start = min([changed.first, *(part.first for part in extents if part.overlaps(changed))])
        start -= start % timestamps.MICROS_PER_MINUTE
        end = changed.last + WARM_UP_MICROS
        events: dict[str, Event] = {}
        scores = []
        # An event counts as rechecked only if its first post is read: it may have expired.
        rechecked_ids = set[str]()

        def is_affected(event: Event) -> bool:
            return start <= datetime_to_micros(event.alerted_at) <= end

        first_post_keys = {
            event_id: revision.event.first_posts[0].post_key
            for event_id, revision in revisions.items()
            if revision.event.first_posts and is_affected(revision.event)
        }

        def collect_result(result: DetectionResult) -> None:
            events.update({event.id: event for event in result.events if is_affected(event)})
            times = to_numpy(result.scores[SCORES.time_column])
            expired = np.isin(times // MICROS_PER_DAY, list(expired_days))
            scores.append(filter_rows(result.scores, (times >= start) & (times <= end) & ~expired))

        def process_day(day: TimeRange) -> DetectionResult:
            rows, heartbeats = self.read_input_rows(day), read_heartbeats(self.snapshot, day)
            if watermark:
                rows = watermark.select_processed(rows)
                limit = timestamps.micros_to_datetime(watermark.timestamp_micros)
                heartbeats = [heartbeat for heartbeat in heartbeats if heartbeat.timestamp <= limit]
            keys = set(rows["post_key"].to_pylist() if first_post_keys else ())
            rechecked_ids.update(id_ for id_, key in first_post_keys.items() if key in keys)
            return detector.process_batch(rows, heartbeats)

        warmup_start = start - WARM_UP_MICROS
        detector = create_detector(self.snapshot, self.model, self.detection, warmup_start)
        for day in self._split_by_stored_day(warmup_start, start - 1):
            process_day(day)
        discard_warmup_events(self.event_log, detector, start)
        for day in self._split_by_stored_day(start, ALL_TIME.last):
            if day.first > end and all(event.status != "open" for event in events.values()):
                break
            collect_result(process_day(day))
        if watermark is None:
            collect_result(detector.flush_scores())
        recorded = self.event_log.reconcile_backfill([*events.values()], revisions, rechecked_ids)
        if scores:
            rows = pa.concat_tables(map(add_revision_column, scores))
            self.snapshot.append_rows(SCORES, select_latest_revisions(rows, SCORES.revision_key))
        return recorded, detector

    def read_input_rows(self, time_range: TimeRange) -> pa.Table:
        """Return the detector's input rows for the stored posts in `time_range`."""
        task = partial(_build_file_rows, self.snapshot.storage, self.detection, time_range)
        tables = self.parallel_map(task, self.snapshot.list_files(POSTS, time_range))
        return pa.concat_tables([create_empty_table(INPUT_SCHEMA), *tables])

    def _split_by_stored_day(self, first: int, last: int) -> Iterator[TimeRange]:
        days = {*self.snapshot.list_days(POSTS), *self.snapshot.list_days(HEARTBEATS)}
        for day in sorted(days):
            start, end = max(first, day * MICROS_PER_DAY), min(last, (day + 1) * MICROS_PER_DAY - 1)
            if start <= end:
                yield TimeRange(start, end)


def create_detector(
    store: TableStore, model: ModelBundle, detection: DetectionSettings, start_micros: int
) -> EventDetector:
    """Return a detector with `model` and `detection` for the posts from `start_micros` on.

    If `store` has older rows, initial silence is a quiet period, or an outage after heartbeats.
    """
    detector = EventDetector(model, detection)
    if _has_rows_before(store, HEARTBEATS, start_micros):
        detector.process_batch(heartbeats=[timestamps.micros_to_datetime(start_micros)])
    elif _has_rows_before(store, POSTS, start_micros):
        detector.set_history_start(timestamps.micros_to_datetime(start_micros))
    return detector


def discard_warmup_events(event_log: EventLog, detector: EventDetector, end_micros: int) -> None:
    """Drop the events that `detector` raised before `end_micros`, unless `event_log` has them."""
    recorded = event_log.list_events()

    def is_spurious(event: Event) -> bool:
        # The stream may be about to record the latest events.
        is_old = datetime_to_micros(event.alerted_at + MAX_LATENESS) < end_micros
        similar = map(get_event_time_range, filter(event.matches_topic_and_place, recorded))
        return is_old and not any(map(get_event_time_range(event).overlaps, similar))

    detector.discard_events(is_spurious)


def get_event_time_range(event: Event) -> TimeRange:
    """Return the range from the first post of `event` to its close, or to its last post."""
    ends = filter(None, (event.last_post_at, event.closed_at))
    return TimeRange.from_datetimes(event.started_at, max(ends))


def minute_to_time_range(minute: int) -> TimeRange:
    """Return the range from the start of the epoch `minute` to the start of the next one."""
    start = minute * timestamps.MICROS_PER_MINUTE
    return TimeRange(start, start + timestamps.MICROS_PER_MINUTE)


def _get_max_extent(event: Event) -> TimeRange:
    """Return the range in which a post could belong to `event`, which may continue if open."""
    first, last = get_event_time_range(event)
    return TimeRange(first, last + WARM_UP_MICROS if event.status == "open" else last)


def _has_rows_before(store: TableStore, table: TableDefinition, micros: int) -> bool:
    days = (day for day in store.list_days(table) if day <= micros // MICROS_PER_DAY)
    files = (file for day in days for file in store.list_day_files(table, day))
    return any(file.time_range.first < micros for file in files)


def _build_file_rows(
    storage: Storage, detection: DetectionSettings, time_range: TimeRange, file: DataFile
) -> pa.Table:
    posts = read_files(storage, POSTS, [file], REQUIRED_POST_COLUMNS)
    posts = filter_rows(posts, time_range.contains(to_numpy(posts[POSTS.time_column])))
    return build_input_rows(posts, detection.detector, detection.weak_topics)
