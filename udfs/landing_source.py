"""The landing directory as a Structured Streaming source. Each claimed batch is a micro-batch."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.datasource import DataSource, DataSourceStreamReader, InputPartition
from pyspark.sql.types import StructType

from tocsin.errors import TocsinError
from tocsin.pipeline.landing_batches import find_claimed_batch, list_batch_files
from tocsin.posts import InputSplit, ParsedBatch, ReadOptions, plan_splits, read_split
from tocsin.posts.rejected_records import WHOLE_FILE_POSITION, error_to_batch
from tocsin.posts.schema import EMPTY_BATCH
from tocsin.posts.small_file_batching import read_small_files_in_bulk
from tocsin.storage.factory import open_storage
from tocsin.storage.protocol import Storage
from tocsin.udfs.post_reader import RECORD_SPARK_SCHEMA, assign_splits_to_tasks, pack_record_batches

_SPLIT_BYTES = 16 << 20


def read_landing_stream(spark: SparkSession, storage: Storage, options: ReadOptions) -> DataFrame:
    """Return a `spark` stream of the batches claimed in `storage`, parsed with `options`."""
    spark.dataSource.register(LandingDataSource)
    cores = spark.sparkContext.defaultParallelism
    source = spark.readStream.format(LandingDataSource.name())
    return source.load(home=storage.resolve_path(""), read_options=options.to_json(), cores=cores)


class LandingDataSource(DataSource):
    """Takes the options `home`, `read_options` (as JSON) and `cores`."""

    @classmethod
    def name(cls) -> str:
        return "tocsin-landing"

    def schema(self) -> StructType:
        return RECORD_SPARK_SCHEMA

    def streamReader(self, schema: StructType) -> DataSourceStreamReader:  # noqa: N802
        storage, cores = open_storage(self.options["home"]), int(self.options["cores"])
        return _LandingReader(storage, ReadOptions.from_json(self.options["read_options"]), cores)


class _LandingReader(DataSourceStreamReader):
    def __init__(self, storage: Storage, options: ReadOptions, core_count: int) -> None:
        self._storage, self._options, self._core_count = storage, options, core_count
        self._latest_batch = ""

    def initialOffset(self) -> dict[str, Any]:  # noqa: N802
        return {"claim": ""}

    def latestOffset(self) -> dict[str, Any]:  # type: ignore[override]  # noqa: N802
        self._latest_batch = find_claimed_batch(self._storage) or self._latest_batch
        return {"claim": self._latest_batch}

    def partitions(self, start: dict[str, Any], end: dict[str, Any]) -> Sequence[InputPartition]:
        files = list_batch_files(self._storage, end["claim"]) if end["claim"] else {}
        names = {self._storage.resolve_path(path): name for path, name in files.items()}
        splits = [split for path in names for split in _plan_file_splits(path, self._options)]
        tasks = assign_splits_to_tasks(splits, self._core_count) or [[]]
        values = ((end["claim"], task, {s.path: names[s.path] for s in task}) for task in tasks)
        return list(map(InputPartition, values))

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        directory, splits, names = partition.value
        batches = (
            (names[split.path], parsed)
            for split, bulk in zip(splits, read_small_files_in_bulk(splits), strict=True)
            for parsed in bulk or _read_or_reject_split(split, names[split.path])
        )
        # Listing the directory as a source makes the job archive it after this micro-batch.
        return pack_record_batches(chain(batches, [(directory, EMPTY_BATCH)]))


def _plan_file_splits(path: str, options: ReadOptions) -> list[InputSplit]:
    try:
        return plan_splits(path, options, _SPLIT_BYTES)
    except PermissionError:
        return [InputSplit(path, 0, 0, options)]


def _read_or_reject_split(split: InputSplit, name: str) -> Iterator[ParsedBatch]:
    """Yield a reject for an empty or unreadable file: it must not vanish, or block the batch."""
    cause = "the file is empty, or has only a header" if split.is_whole_file else None
    try:
        for parsed in read_split(split, name):
            cause = None
            yield parsed
    except PermissionError:
        cause = "the stream's user may not read the file"
    if cause:
        yield error_to_batch(split.path, WHOLE_FILE_POSITION, TocsinError(cause))
