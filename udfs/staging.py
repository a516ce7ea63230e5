"""Runs staging, and tasks over stored files, on the executors."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from tocsin.columnar.thread_map import ParallelMap, map_to_list
from tocsin.config.settings import DetectionSettings, is_local_master
from tocsin.pipeline.batch_steps import geocode_and_stage
from tocsin.pipeline.staging import StagedBatch
from tocsin.storage.protocol import Storage
from tocsin.udfs.post_reader import unpack_record_batches
from tocsin.warehouse.data_files import conform_to_schema
from tocsin.warehouse.table_definitions import POSTS


def stage_on_executors(
    scored: DataFrame, storage: Storage, directory: str, detection: DetectionSettings | None = None
) -> StagedBatch:
    """Run `geocode_and_stage` with these arguments on each partition of `scored`, and merge."""

    def stage_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        parts = (
            conform_to_schema(part, POSTS.schema) if isinstance(part, pa.Table) else part
            for part in unpack_record_batches(batches)
        )
        staged = geocode_and_stage(storage, directory, parts, detection)
        yield pa.record_batch({"staged": [pickle.dumps(staged)]})

    merged = StagedBatch()
    for row in scored.mapInArrow(stage_partition, "staged binary").collect():
        merged.merge(pickle.loads(row.staged))
    return merged


def create_parallel_map(spark: SparkSession, *, task_per_item: bool = False) -> ParallelMap:
    """Return a map that runs on the executors of `spark`, or in threads if its master is local.

    With `task_per_item`, each item is a Spark task of its own, on a local master too.
    """
    context = spark.sparkContext

    def map_on_executors(task: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        count = len(items) if task_per_item else min(len(items), 4 * context.defaultParallelism)
        return context.parallelize(items, count).map(task).collect() if items else []

    use_threads = is_local_master(str(context.master)) and not task_per_item
    return map_to_list if use_threads else map_on_executors
