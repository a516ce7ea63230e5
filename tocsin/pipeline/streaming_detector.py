"""A stream's detector. It processes each post exactly once, also across a crash."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
from msgspec import DecodeError, Struct, field, msgpack
from numpy.typing import NDArray

from tocsin import timestamps
from tocsin.columnar.conversion import filter_rows, to_numpy
from tocsin.columnar.thread_map import ParallelMap, map_to_list
from tocsin.config.settings import DetectionSettings
from tocsin.detection.event import Event
from tocsin.detection.event_detector import MAX_LATENESS, EventDetector
from tocsin.detection.source_state import Heartbeat
from tocsin.errors import TocsinError
from tocsin.model_bundle import ModelBundle
from tocsin.pipeline import backfill
from tocsin.pipeline.backfill import WARM_UP_MICROS, Backfill, Watermark, create_detector
from tocsin.posts.post_key import keys_to_uint64_pairs
from tocsin.storage.protocol import LockTimeoutError
from tocsin.timestamps import ALL_TIME, MICROS_PER_MINUTE, TimeRange, merge_time_ranges
from tocsin.warehouse import Warehouse
from tocsin.warehouse.heartbeats import extract_heartbeat_rows, read_heartbeats, rows_to_heartbeats
from tocsin.warehouse.row_revisions import add_revision_column
from tocsin.warehouse.table_definitions import POSTS, SCORES
from tocsin.warehouse.table_store import WAREHOUSE_DIRECTORY, TableSnapshot

log = logging.getLogger(__name__)

_CHECKPOINT_PATH = f"{WAREHOUSE_DIRECTORY}/_detector.msgpack"
_MAX_LATENESS_MICROS = timestamps.datetime_to_micros(MAX_LATENESS)
_MAX_SEEN_KEYS = 100_000
_MAX_BACKFILL_TIME_FRACTION = 0.2  # of the stream's wall-clock time


class StreamCheckpoint(Struct):
    """The input that a stream's detector has processed. The warehouse's format covers it."""

    detector_snapshot: bytes | None = field(default=None, name="detector")
    # The detector gets the posts from the watermark on that are not in `seen_keys`. The posts table
    # cannot decide this: a batch job, or an earlier attempt at this batch, may have stored them.
    watermark_micros: int = field(default=ALL_TIME.first, name="horizon")
    seen_keys: bytes = field(default=b"", name="seen")  # int64 pairs: key prefix, timestamp
    late_ranges: list[TimeRange] = field(default_factory=list, name="late")  # to be backfilled
    # The closed events in `late_ranges` that a batch job detected but did not announce.
    suppressed_event_ids: set[str] = field(default_factory=set, name="bygone")
    # The last gap in the stream's input that a batch job had filled.
    backfilled_range: TimeRange | None = field(default=None, name="backfilled")


class StreamingDetector:
    """Runs `model` with `detection` on the batches that a stream commits to `warehouse`.

    1. Append the events to the event log. 2. Call `notify` with them. 3. Write the checkpoint.
    Steps 1 and 2 are idempotent, so a batch can be retried. A backfill uses `parallel_map`.
    """

    def __init__(
        self,
        warehouse: Warehouse,
        model: ModelBundle,
        detection: DetectionSettings,
        notify: Callable[[list[Event]], None],
        parallel_map: ParallelMap = map_to_list,
    ) -> None:
        self._store, self._event_log = warehouse.store, warehouse.journal
        self._detection, self._notify, self._parallel_map = detection, notify, parallel_map
        self._next_backfill_time = 0.0
        self.restore_checkpoint(model)

    def restore_checkpoint(self, model: ModelBundle) -> None:
        """Resume from the checkpoint with `model`. Raises TocsinError if it is corrupt."""
        data = self._store.storage.read_bytes(_CHECKPOINT_PATH)
        try:
            state = msgpack.decode(data, type=StreamCheckpoint) if data else StreamCheckpoint()
        except DecodeError as error:
            path = self._store.storage.resolve_path(_CHECKPOINT_PATH)
            raise TocsinError(f"{path}: damaged ({error}). Delete it to rebuild it.") from error
        self._state, self._model = state, model
        self._detector = EventDetector(model, self._detection, state.detector_snapshot)
        self._seen_keys = np.frombuffer(state.seen_keys, np.int64).reshape(-1, 2)

    def process_batch(self, rows: pa.Table, signals: pa.Table) -> None:
        """Process the detector's input `rows` and the heartbeats in `signals` of a stored batch."""
        times = to_numpy(rows["created_at"])
        relevant = to_numpy(rows["topic"].is_valid()) | to_numpy(rows["sign"].is_valid())
        late_times = times[(times < self._state.watermark_micros) & relevant]
        if len(late_times):
            self._schedule_backfill(set((late_times // MICROS_PER_MINUTE).tolist()))
        rows, heartbeats = self._take_unseen_rows(rows), extract_heartbeat_rows(signals)
        times = np.append(to_numpy(rows["created_at"]), to_numpy(heartbeats["beat_at"]))
        if len(times):
            self._process_gap(int(times.min()))
            result = self._detector.process_batch(rows, rows_to_heartbeats(heartbeats))
            if backfilled := list(filter(self._is_in_backfilled_range, result.events)):
                self._event_log.reconcile_backfill(backfilled, prior_revisions={}, rechecked_ids=())
            self._announce_events([event for event in result.events if event not in backfilled])
            self._store.append_rows(SCORES, add_revision_column(result.scores))
        self._save_checkpoint()

    def backfill_late_posts(self) -> None:
        """Rerun detection around the posts that arrived behind the watermark, unless throttled."""
        state, start_time = self._state, time.monotonic()
        if not state.late_ranges or start_time < self._next_backfill_time:
            return
        with suppress(LockTimeoutError), self._store.open_snapshot(timeout_seconds=0) as snapshot:
            log.info("Backfilling events for posts that arrived behind the watermark.")
            for late in merge_time_ranges(state.late_ranges, max_gap_micros=2 * WARM_UP_MICROS):
                events = filter(self._is_near_late_posts, self._backfill_range(snapshot, late))
                suppressed = state.suppressed_event_ids
                self._announce_events([event for event in events if event.id not in suppressed])
            state.late_ranges, state.suppressed_event_ids = [], set()
            self._save_checkpoint()
            elapsed_seconds = time.monotonic() - start_time
            self._next_backfill_time = start_time + elapsed_seconds / _MAX_BACKFILL_TIME_FRACTION

    def _schedule_backfill(self, minutes: set[int]) -> None:
        # An event near posts that were already late may be this stream's, interrupted by a crash.
        unannounced = [
            revision.event
            for revision in self._event_log.read_latest_revisions().values()
            if revision.event.status == "closed" and not (revision.announced or revision.withdrawn)
            if not self._is_near_late_posts(revision.event)
        ]
        ranges = [*self._state.late_ranges, *map(backfill.minute_to_time_range, minutes)]
        self._state.late_ranges = merge_time_ranges(ranges, max_gap_micros=2 * _MAX_LATENESS_MICROS)
        for event in filter(self._is_near_late_posts, unannounced):
            self._state.suppressed_event_ids.add(event.id)

    def _is_near_late_posts(self, event: Event) -> bool:
        time_range = backfill.get_event_time_range(event).widen(_MAX_LATENESS_MICROS)
        return any(map(time_range.overlaps, self._state.late_ranges))

    def _create_backfill(self, snapshot: TableSnapshot) -> Backfill:
        return Backfill(snapshot, self._event_log, self._model, self._detection, self._parallel_map)

    def _backfill_range(self, snapshot: TableSnapshot, late: TimeRange) -> list[Event]:
        rerun = self._create_backfill(snapshot).rerun_time_range
        if late.last + WARM_UP_MICROS < self._state.watermark_micros:
            return rerun(late)[0]
        # These posts affect the current state, so the backfill's detector replaces the stream's.
        event_time = max(self._get_event_time() or 0, self._state.watermark_micros)
        watermark = Watermark(event_time, self._select_processed_rows)
        events, self._detector = rerun(TimeRange(late.first, max(late.last, event_time)), watermark)
        return events

    def _process_gap(self, end_micros: int) -> None:
        """Process the posts that a batch job stored between the event time and `end_micros`."""
        event_time = self._get_event_time()
        if event_time is not None and end_micros - event_time <= MICROS_PER_MINUTE:
            return
        start = ALL_TIME.first if event_time is None else event_time + 1
        gap = TimeRange(max(end_micros - WARM_UP_MICROS, start), end_micros - 1)

        def read_gap(snapshot: TableSnapshot) -> tuple[pa.Table, list[Heartbeat]]:
            rows = self._create_backfill(snapshot).read_input_rows(gap)
            return rows, read_heartbeats(snapshot, gap)

        stored_rows, heartbeats = self._store.read_with_retry(read_gap)
        # The detector would treat skipped posts as silence, and the following ones as a burst.
        skipped = TimeRange(max(gap.first - WARM_UP_MICROS, start), gap.first - 1)
        should_reset = False
        if len(rows := self._take_unseen_rows(stored_rows)):
            self._state.backfilled_range = gap
            should_reset = start < gap.first and bool(self._store.list_files(POSTS, skipped))
        if should_reset:
            self._detector = create_detector(self._store, self._model, self._detection, gap.first)
        self._detector.process_batch(rows, heartbeats)
        if should_reset:
            backfill.discard_warmup_events(self._event_log, self._detector, end_micros)

    def _is_in_backfilled_range(self, event: Event) -> bool:
        gap = self._state.backfilled_range
        first, last = TimeRange.from_datetimes(event.alerted_at, event.last_post_at)
        return gap is not None and gap.first <= first and last <= gap.last

    def _announce_events(self, events: list[Event]) -> None:
        self._notify(self._event_log.record_announced_events(events))

    def _take_unseen_rows(self, rows: pa.Table) -> pa.Table:
        """Return the `rows` that the detector has not processed, and mark them as seen."""
        keys, times = _extract_keys_and_times(rows)
        mask = np.zeros(len(rows), bool)
        mask[np.unique(keys, return_index=True)[1]] = True
        mask &= (times >= self._state.watermark_micros) & ~np.isin(keys, self._seen_keys[:, 0])
        self._seen_keys = np.concatenate([self._seen_keys, np.stack([keys, times], axis=1)[mask]])
        return filter_rows(rows, mask)

    def _select_processed_rows(self, rows: pa.Table) -> pa.Table:
        keys, times = _extract_keys_and_times(rows)
        mask = (times < self._state.watermark_micros) | np.isin(keys, self._seen_keys[:, 0])
        return filter_rows(rows, mask)

    def _get_event_time(self) -> int | None:
        watermark = self._detector.watermark
        return timestamps.datetime_to_micros(watermark) if watermark else None

    def _save_checkpoint(self) -> None:
        state, event_time = self._state, self._get_event_time()
        max_event_time = timestamps.get_current_micros() + MICROS_PER_MINUTE
        if event_time is not None and event_time <= max_event_time:
            watermark, times = event_time - _MAX_LATENESS_MICROS, self._seen_keys[:, 1]
            if len(times) > _MAX_SEEN_KEYS:
                cutoff = int(np.partition(times, -_MAX_SEEN_KEYS)[-_MAX_SEEN_KEYS])
                watermark = max(watermark, min(cutoff, event_time - MICROS_PER_MINUTE))
            state.watermark_micros = max(state.watermark_micros, watermark)
            self._seen_keys = self._seen_keys[times >= state.watermark_micros]
        state.detector_snapshot = self._detector.serialize_state()
        state.seen_keys = self._seen_keys.tobytes()
        self._store.storage.write_atomically(_CHECKPOINT_PATH, msgpack.encode(state))


def _extract_keys_and_times(rows: pa.Table) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    return keys_to_uint64_pairs(rows["post_key"])[:, 0].view(np.int64), to_numpy(rows["created_at"])
