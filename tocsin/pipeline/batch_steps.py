"""The steps of a batch, for the batch job and for a stream's micro-batch. Each is idempotent.

1. Parse the input into posts, rejects and signals (the job, with `udfs.post_reader`).
2. Score the posts (the job, with `udfs.filter`).
3. Geocode the posts that have a topic.
4. Stage the posts and rejects as files that are not yet in a table.
5. Commit the staged files, without duplicates and deleted posts.
6. Detect events, and append them to the event log.
7. Notify the receivers.
8. Recount the affected minutes. The batch job has no latency target, and does this before step 6.
9. Archive the input files (the stream only).
"""

import logging
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

import pyarrow as pa

from tocsin.alerts.outbox import Outbox
from tocsin.columnar.conversion import group_by_total_size
from tocsin.columnar.thread_map import ParallelMap, map_to_list
from tocsin.config.settings import DetectionSettings
from tocsin.detection.event import Event
from tocsin.errors import TocsinError
from tocsin.model_bundle import ModelBundle
from tocsin.pipeline.backfill import Backfill
from tocsin.pipeline.commit import CommitResult, commit_staged_batch
from tocsin.pipeline.minute_counts import recount_staged_minutes
from tocsin.pipeline.staging import NonPostRecords, StagedBatch
from tocsin.pipeline.streaming_detector import StreamingDetector
from tocsin.storage.protocol import Storage
from tocsin.warehouse import Warehouse
from tocsin.warehouse.table_store import TableStore

log = logging.getLogger(__name__)

_MAX_GROUP_BYTES = 64 << 20
# Runs steps 1 and 2, then `geocode_and_stage` into the directory that it is called with.
type StageFunction = Callable[[str], StagedBatch]


def geocode_and_stage(
    storage: Storage,
    directory: str,
    parts: Iterable[pa.Table | NonPostRecords],
    detection: DetectionSettings | None = None,
) -> StagedBatch:
    """Write the scored `parts` to `directory` in `storage`, keeping `detection`'s input rows."""
    from tocsin.places.post_geocoder import geocode_posts  # Numba is slow to import.

    staged = StagedBatch()
    for group in group_by_total_size(parts, lambda part: part.nbytes, _MAX_GROUP_BYTES):
        if scored := [part for part in group if isinstance(part, pa.Table)]:
            posts = geocode_posts(pa.concat_tables(scored))  # 3
            staged.add_posts(storage, directory, posts, detection)  # 4
        if non_posts := [part for part in group if isinstance(part, NonPostRecords)]:
            staged.add_non_posts(storage, directory, non_posts)  # 4
    return staged


def process_batch(
    warehouse: Warehouse,
    stage: StageFunction,
    model: ModelBundle,
    detection: DetectionSettings,
    parallel_map: ParallelMap = map_to_list,
) -> tuple[list[Event], list[str]]:
    """Add the output of `stage` to `warehouse`. Return its events and its unreadable sources.

    `model` and `detection` configure the detector, and `parallel_map` reads the stored files.
    """
    store = warehouse.store
    with store.create_staging_directory() as directory:
        staged = stage(directory)  # 1 to 4
        log.info("%s", commit_staged_batch(store, staged, parallel_map))  # 5
    recount_staged_minutes(store, staged, parallel_map)  # 8
    with store.open_snapshot() as snapshot:
        backfill = Backfill(snapshot, warehouse.journal, model, detection, parallel_map)
        events = backfill.rerun_minutes(staged.minutes)  # 6
    return events, staged.describe_unreadable_sources()


def deliver_alerts(warehouse: Warehouse, outbox: Outbox, events: list[Event]) -> None:
    """Send `warehouse`'s `events` through `outbox` (7). Raises TocsinError if any stays pending."""
    from tocsin.alerts.dispatcher import AlertDispatcher  # The executors do not need it.

    outbox.enqueue_alerts(warehouse.journal.record_announced_events(events), now=datetime.now(UTC))
    if count := AlertDispatcher(outbox, warehouse.quotes).deliver_pending():
        raise TocsinError(f"Alerts not delivered: {count}. The next run or stream tries again.")


def process_micro_batch(
    store: TableStore,
    stage: StageFunction,
    detector: StreamingDetector,
    on_commit: Callable[[StagedBatch, CommitResult], None],
    parallel_map: ParallelMap = map_to_list,
) -> None:
    """Commit the output of `stage` to `store` with `parallel_map`, and run `detector` on it.

    `on_commit` is called between steps 5 and 6.
    """
    from tocsin.pipeline.raw_archive import archive_stored_batch  # The executors do not need it.

    with store.create_staging_directory() as directory:
        staged = stage(directory)  # 1 to 4
        result = commit_staged_batch(store, staged, parallel_map)  # 5
    on_commit(staged, result)
    detector.process_batch(staged.input_rows, staged.signals)  # 6 and 7
    recount_staged_minutes(store, staged, parallel_map)  # 8
    detector.backfill_late_posts()  # 6 and 7, for the posts behind the watermark
    archive_stored_batch(store, staged, should_purge=result.deleted_count > 0)  # 9
