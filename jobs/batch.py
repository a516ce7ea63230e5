"""The job of `tocsin run`: `spark-submit jobs/batch.py INPUT... --home DIR`."""

from collections.abc import Sequence

from pyspark.sql import SparkSession

from tocsin.alerts.outbox import Outbox
from tocsin.cluster.job_arguments import BatchArguments
from tocsin.config.settings import DetectionSettings, is_local_master
from tocsin.console.job_options import add_batch_arguments
from tocsin.detection.event import Event
from tocsin.errors import TocsinError
from tocsin.jobs.hive_sync import sync_catalog
from tocsin.jobs.spark_session import log, log_stage_progress, main, open_spark_session
from tocsin.model_bundle import ModelBundle
from tocsin.pipeline.batch_steps import deliver_alerts, process_batch
from tocsin.pipeline.staging import StagedBatch
from tocsin.posts import InputSplit, plan_splits
from tocsin.retraining.model_reloader import copy_model
from tocsin.storage.hdfs_uris import to_absolute_path
from tocsin.udfs.filter import classify
from tocsin.udfs.post_reader import NO_BATCH_BYTE_LIMIT_CONF, read_posts
from tocsin.udfs.staging import create_parallel_map, stage_on_executors
from tocsin.warehouse import Warehouse


def ingest_and_detect(
    spark: SparkSession,
    warehouse: Warehouse,
    splits: Sequence[InputSplit],
    model: ModelBundle,
    detection: DetectionSettings,
) -> tuple[list[Event], list[str]]:
    """Score `splits` with `model` on `spark`, store them in `warehouse`, and run `detection`.

    Returns their events, and a message for each unreadable input.
    """

    def stage_posts(directory: str) -> StagedBatch:
        model_path = str(model.directory)
        if not is_local_master(str(spark.sparkContext.master)):
            model_path = copy_model(warehouse.storage, f"{directory}/model", model)
        scored = read_posts(spark, splits).transform(classify, model_path)
        with log_stage_progress(spark, "Scoring"):
            staged = stage_on_executors(scored, warehouse.storage, directory)
        for warning in staged.warnings:
            log.warning("%s", warning)
        for path in dict.fromkeys(split.path for split in splits):
            if to_absolute_path(path) not in staged.sources:
                log.warning("%s is empty.", path)
        return staged

    return process_batch(warehouse, stage_posts, model, detection, create_parallel_map(spark))


def run_batch_job(arguments: BatchArguments) -> None:
    """Ingest `arguments.inputs`, then raise TocsinError if any was unreadable."""
    settings, model = arguments.load_settings(), arguments.load_model()
    splits = plan_splits(arguments.inputs, arguments.read_options)
    warehouse = Warehouse.open(arguments.home, create=True)
    warehouse.store.remove_stale_staging()
    with open_spark_session("run", settings, NO_BATCH_BYTE_LIMIT_CONF) as spark:
        detection = arguments.load_detection_settings()
        events, read_errors = ingest_and_detect(spark, warehouse, splits, model, detection)
        log.info("Events in these posts: %d. `tocsin events` lists them.", len(events))
        try:
            if arguments.alert:
                deliver_alerts(warehouse, Outbox(arguments.home, settings.receivers), events)
        finally:
            sync_catalog(spark, warehouse.store, settings.tables)
    if read_errors:
        raise TocsinError("\n".join(read_errors))


if __name__ == "__main__":
    main(run_batch_job, BatchArguments, add_batch_arguments)
