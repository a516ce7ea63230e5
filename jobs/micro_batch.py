"""The Spark parts and the monitoring of a stream's micro-batches. See `pipeline.batch_steps`."""

from datetime import datetime
from threading import Lock

from pyspark.sql import DataFrame, SparkSession

from tocsin.alerts.outbox import Outbox
from tocsin.cluster.outbox_replicator import OutboxReplicator
from tocsin.config.settings import DetectionSettings
from tocsin.detection.event import Event
from tocsin.jobs.spark_session import log
from tocsin.monitoring.stream_monitor import StreamMonitor
from tocsin.pipeline.batch_steps import process_micro_batch
from tocsin.pipeline.commit import CommitResult
from tocsin.pipeline.staging import StagedBatch
from tocsin.pipeline.streaming_detector import StreamingDetector
from tocsin.retraining.model_reloader import ModelReloader
from tocsin.timestamps import micros_to_datetime
from tocsin.udfs.filter import classify
from tocsin.udfs.places import locate
from tocsin.udfs.staging import create_parallel_map, stage_on_executors
from tocsin.warehouse import Warehouse, heartbeats


class MicroBatchProcessor:
    """Runs one micro-batch at a time. Every step is idempotent, so a failed batch is retried."""

    def __init__(
        self,
        spark: SparkSession,
        warehouse: Warehouse,
        models: ModelReloader,
        detection: DetectionSettings,
        outbox: Outbox,
        monitor: StreamMonitor,
        replicator: OutboxReplicator,
    ) -> None:
        self._batch_lock, self._is_stopped = Lock(), False
        self._store, self._map = warehouse.store, create_parallel_map(spark)
        self._models, self._model, self._detection = models, models.current_model, detection
        self._outbox, self._monitor, self._replicator = outbox, monitor, replicator
        notify = self._notify_receivers
        self._detector = StreamingDetector(warehouse, self._model, detection, notify, self._map)
        self._open_event_ids: set[str] = set()

    def process_batch(self, records: DataFrame) -> None:
        """Process the parsed `records`. Raises InterruptedError after `stop_processing`."""

        def score_and_stage(directory: str) -> StagedBatch:
            scored = records.transform(classify, self._models.get_model_path(self._model))
            return stage_on_executors(scored, self._store.storage, directory, self._detection)

        with self._batch_lock:
            if self._is_stopped:
                raise InterruptedError("the stream is stopping")
            if self._models.current_model != self._model:
                self._restore_detector()
            store, detector = self._store, self._detector
            process_micro_batch(store, score_and_stage, detector, self._report_commit, self._map)

    def run_idle_tasks(self) -> None:
        """Backfill late posts and update the status, unless a batch is running."""
        if self._batch_lock.acquire(blocking=False):
            try:
                self._detector.backfill_late_posts()
                self._monitor.record_progress()
            finally:
                self._batch_lock.release()

    def reset_and_warm_up(self, spark: SparkSession) -> None:
        """Discard any unfinished batch, and have `spark`'s workers load the model and gazetteer."""
        self._store.remove_stale_staging()
        self._restore_detector()
        self._is_stopped = False
        posts = spark.range(spark.sparkContext.defaultParallelism).selectExpr("'ready' AS text")
        classify(locate(posts), self._models.get_model_path(self._model)).collect()

    def stop_processing(self) -> None:
        """Wait for the running batch, and refuse later ones."""
        self._is_stopped = True
        with self._batch_lock:
            pass

    def _restore_detector(self) -> None:
        self._model = self._models.current_model
        self._detector.restore_checkpoint(self._model)

    def _notify_receivers(self, events: list[Event]) -> None:
        self._outbox.enqueue_alerts(events, now=self._monitor.get_live_time())
        if events:
            self._replicator.sync_to_hdfs()
        for event in events:
            if event.id not in self._open_event_ids:
                log.info("Event %s: %s, by %d authors.", event.id, event.topic, event.authors)
            if event.status == "open":
                self._open_event_ids.add(event.id)
            else:
                self._open_event_ids.discard(event.id)

    def _report_commit(self, staged: StagedBatch, result: CommitResult) -> None:
        latest: dict[str, datetime] = {}
        for row in heartbeats.extract_heartbeat_rows(staged.signals).to_pylist():
            latest[row["source"]] = max(row["beat_at"], latest.get(row["source"], row["beat_at"]))
        ends = (micros_to_datetime(file.time_range.last) for file in staged.post_files)
        last_post = max(ends, default=None)
        self._monitor.record_progress(result.stored_count, result.rejected_count, last_post, latest)
        for warning in staged.warnings:
            log.warning("%r", warning)
        for source, cause in staged.first_reject_causes.items():
            log.warning("%r: see the table rejects. The first cause: %r", source, cause)
