"""The Structured Streaming job of `tocsin stream`: `spark-submit jobs/stream.py --home DIR`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from threading import Event

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.streaming.query import StreamingQuery

from tocsin.alerts.dispatcher import AlertDispatcher
from tocsin.alerts.outbox import Outbox
from tocsin.cluster.job_arguments import StreamArguments
from tocsin.cluster.outbox_replicator import OutboxReplicator
from tocsin.cluster.process_lock import hold_process_lock
from tocsin.config.secrets import resolve_secret
from tocsin.config.settings import KafkaSettings
from tocsin.console.job_options import add_stream_arguments
from tocsin.http_client import compute_backoff_seconds
from tocsin.jobs.hive_sync import open_catalog
from tocsin.jobs.micro_batch import MicroBatchProcessor
from tocsin.jobs.process_supervisor import ProcessSupervisor
from tocsin.jobs.spark_session import extract_root_cause, log, main, open_spark_session
from tocsin.monitoring.stream_monitor import StreamMonitor
from tocsin.pipeline.landing_batches import LandingBatcher
from tocsin.posts import ReadOptions
from tocsin.retraining.model_reloader import ModelReloader
from tocsin.runtime.service_lifecycle import run_as_service
from tocsin.sources.landing_writer import LANDING_DIRECTORY
from tocsin.storage.protocol import Storage
from tocsin.udfs.landing_source import read_landing_stream
from tocsin.udfs.post_reader import parse_kafka_messages
from tocsin.warehouse import Warehouse

STREAMING_SPARK_CONF = {
    "spark.sql.streaming.pollingDelay": "20ms",
    "spark.sql.streaming.minBatchesToRetain": "5",
    "spark.sql.streaming.numRecentProgressUpdates": "5",
    # The default manager starts several processes for each file that it writes.
    "spark.sql.streaming.checkpointFileManagerClass": (
        "org.apache.spark.sql.execution.streaming.checkpointing.FileSystemBasedCheckpointFileManager"
    ),
    "spark.sql.streaming.checkpoint.fileChecksum.enabled": "false",
    "spark.sql.adaptive.enabled": "false",
    # Spark retains past jobs only for its web UI.
    **dict.fromkeys(("spark.ui.retainedJobs", "spark.ui.retainedStages"), "10"),
    "spark.sql.ui.retainedExecutions": "10",
}
_KAFKA_DEFAULTS = {
    "startingOffsets": "earliest",
    "failOnDataLoss": "false",
    "maxOffsetsPerTrigger": "100000",
}
_HOUSEKEEPING_INTERVAL_SECONDS, _MAX_BACKOFF_SECONDS = 1, 30


@contextmanager
def open_streaming_queries(
    spark: SparkSession,
    storage: Storage,
    processor: MicroBatchProcessor,
    read_options: ReadOptions,
    kafka: KafkaSettings | None,
) -> Iterator[list[StreamingQuery]]:
    """Feed `processor` from the landing directory of `storage`, and from `kafka` if it is set."""

    def process_messages(messages: DataFrame, _batch_id: int) -> None:
        processor.process_batch(parse_kafka_messages(messages, read_options))

    queries: list[StreamingQuery] = []
    try:
        # The claimed batch records the pending work, so a checkpoint damaged by a crash is no loss.
        storage.remove_path("checkpoint/landing")
        records = read_landing_stream(spark, storage, read_options)
        writer = records.writeStream.foreachBatch(lambda batch, _: processor.process_batch(batch))
        queries.append(writer.start(checkpointLocation=storage.to_uri("checkpoint/landing")))
        if kafka:
            options = {"kafka.bootstrap.servers": kafka.servers, "subscribe": kafka.topic}
            for key, value in kafka.options.items():
                options[key] = resolve_secret(value, f"kafka.options.{key}")
            messages = spark.readStream.format("kafka").options(**_KAFKA_DEFAULTS | options).load()
            writer = messages.writeStream.foreachBatch(process_messages)
            checkpoint = storage.to_uri(f"checkpoint/kafka-{kafka.topic}")
            queries.append(writer.start(checkpointLocation=checkpoint))
        yield queries
    finally:
        processor.stop_processing()
        for query in queries:
            query.stop()


def run_stream_job(arguments: StreamArguments) -> None:
    """Stream into `arguments.home` until SIGTERM. A failure, such as a full disk, is retried."""
    home, options = arguments.home, arguments.read_options
    settings = arguments.load_settings()
    warehouse = Warehouse.open(home, create=True)
    storage, kafka = warehouse.storage, settings.kafka
    outbox = Outbox(home, settings.receivers)
    with (
        run_as_service() as stop,
        hold_process_lock(warehouse.store, "stream"),
        OutboxReplicator(storage, home) as replicator,
        AlertDispatcher(outbox, warehouse.quotes),
        StreamMonitor(home, settings.monitoring, outbox) as monitor,
        ProcessSupervisor(arguments, settings) as supervisor,
        open_spark_session("stream", settings, STREAMING_SPARK_CONF) as spark,
        open_catalog(spark, warehouse.store, settings.tables) as catalog,
        catalog.sync_in_background() if catalog else nullcontext(),
    ):
        models = ModelReloader(storage, arguments.load_model)
        detection = arguments.load_detection_settings()
        processor = MicroBatchProcessor(
            spark, warehouse, models, detection, outbox, monitor, replicator
        )
        # The initial heartbeat lets the monitor report a collector that never connects.
        monitor.record_progress(heartbeats=dict.fromkeys(arguments.collect, datetime.now(UTC)))
        batcher = LandingBatcher(storage)
        attempt = 1
        while not stop.is_set():
            start_time = time.monotonic()
            try:
                processor.reset_and_warm_up(spark)
                with open_streaming_queries(spark, storage, processor, options, kafka) as queries:
                    log.info("Watching %s.", storage.resolve_path(LANDING_DIRECTORY))
                    for is_housekeeping_due in _iter_ticks(stop, storage.poll_interval_seconds):
                        is_idle = batcher.claim_batch() is None
                        if is_housekeeping_due:
                            _raise_query_errors(queries)
                            models.reload_if_changed()
                            supervisor.poll_and_restart()
                            replicator.sync_to_hdfs()
                        if is_housekeeping_due and is_idle:
                            processor.run_idle_tasks()
            except (OSError, PySparkException) as error:
                attempt = 1 if time.monotonic() - start_time > _MAX_BACKOFF_SECONDS else attempt + 1
                delay = compute_backoff_seconds(1, _MAX_BACKOFF_SECONDS, attempt)
                cause = extract_root_cause(error)
                log.error("Trying again in %d s, no data lost: %s", delay, cause)
                stop.wait(delay)
        log.info("Stopping.")


def _iter_ticks(stop: Event, interval_seconds: float) -> Iterator[bool]:
    """Yield every `interval_seconds` until `stop` is set: True if housekeeping is due."""
    due_time = 0.0
    while not stop.wait(interval_seconds):
        if is_due := time.monotonic() >= due_time:
            due_time = time.monotonic() + _HOUSEKEEPING_INTERVAL_SECONDS
        yield is_due


def _raise_query_errors(queries: list[StreamingQuery]) -> None:
    for query in queries:
        if error := query.exception():
            raise error


if __name__ == "__main__":
    main(run_stream_job, StreamArguments, add_stream_arguments)
