"""Runs the post reader on the executors.

Input is parsed once, so one DataFrame carries all the output. The JVM's cost is per cell, so a
post's row has only the filter's inputs. A header row precedes each group of posts: its `remainder`
holds their other columns, and the rejects, signals and warnings. So row order must be preserved.
"""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from math import ceil

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from tocsin.columnar.conversion import create_empty_table, group_by_total_size
from tocsin.pipeline.staging import NonPostRecords, SourceBatch
from tocsin.posts import POSTS_SCHEMA, InputSplit, ReadOptions, parse_json_lines, read_split
from tocsin.posts.progress import capture_warnings
from tocsin.posts.reader import MIN_BATCH_ROWS
from tocsin.posts.small_file_batching import read_small_files_in_bulk
from tocsin.storage.hdfs_uris import to_absolute_path
from tocsin.warehouse.data_files import conform_to_schema

_FILTER_COLUMNS = ["text", "is_repost"]
_SCHEMA = pa.schema([*map(POSTS_SCHEMA.field, _FILTER_COLUMNS), ("remainder", pa.binary())])
RECORD_SPARK_SCHEMA = from_arrow_schema(_SCHEMA)
_MIN_TASK_BYTES, _MAX_TASK_BYTES, _FILE_COST_BYTES = 1 << 20, 128 << 20, 16 << 10
_MAX_BATCH_ROWS, _MAX_ROW_BYTES = 16_384, 2048
# Spark measures its batch after every row, which is a quarter of its work. That is unnecessary
# here: large groups are padded with empty rows, so the row limit also bounds the bytes.
NO_BATCH_BYTE_LIMIT_CONF = {"spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1)}


def read_posts(spark: SparkSession, splits: Sequence[InputSplit]) -> DataFrame:
    """Return a `spark` DataFrame of the records in `splits`, which come from `plan_splits`."""
    # The executors have a different working directory.
    splits = [split._replace(path=to_absolute_path(split.path)) for split in splits]
    tasks = assign_splits_to_tasks(splits, spark.sparkContext.defaultParallelism)

    def parse_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        indices = (index for batch in batches for index in batch["id"].to_pylist())
        assigned = [split for index in indices for split in tasks[index]]
        return pack_record_batches(
            (split.path, parsed)
            for split, bulk in zip(assigned, read_small_files_in_bulk(assigned), strict=True)
            for parsed in bulk or read_split(split)
        )

    task_indices = spark.range(len(tasks), numPartitions=max(len(tasks), 1))
    return task_indices.mapInArrow(parse_partition, RECORD_SPARK_SCHEMA)


def parse_kafka_messages(messages: DataFrame, options: ReadOptions) -> DataFrame:
    """Parse with `options` the JSON record in each row of `messages`, from Spark's Kafka source."""

    def parse_batch(batch: pa.RecordBatch) -> SourceBatch:
        source = "kafka:{topic}/{partition}@{offset}".format(**batch.slice(0, 1).to_pylist()[0])
        values = [value or b"" for value in batch["value"].to_pylist()]
        return source, parse_json_lines(values, source, options)

    def parse_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return pack_record_batches(map(parse_batch, filter(len, batches)))

    messages = messages.select("topic", "partition", "offset", "value")
    return messages.mapInArrow(parse_partition, RECORD_SPARK_SCHEMA)


def assign_splits_to_tasks(splits: Sequence[InputSplit], cores: int) -> list[list[InputSplit]]:
    """Partition `splits`, in order, into tasks of similar size that saturate `cores`."""
    sizes = [split.stop_offset - split.start_offset + _FILE_COST_BYTES for split in splits]
    total = sum(sizes)
    task_count = min(cores * ceil(total / cores / _MAX_TASK_BYTES), ceil(total / _MIN_TASK_BYTES))
    tasks: list[list[InputSplit]] = [[] for _ in range(task_count)]
    offset = 0
    for split, size in zip(splits, sizes, strict=True):
        tasks[(offset + size // 2) * task_count // total].append(split)
        offset += size
    return [task for task in tasks if task]


def pack_record_batches(batches: Iterable[SourceBatch]) -> Iterator[pa.RecordBatch]:
    """Encode the parsed `batches` as rows of RECORD_SPARK_SCHEMA."""
    with capture_warnings() as warnings:  # The user does not see an executor's log.
        for group in group_by_total_size(batches, _count_padded_rows, MIN_BATCH_ROWS):
            yield from _pack_group(group, warnings)
            warnings.clear()


def unpack_record_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table | NonPostRecords]:
    """Decode `batches` from `pack_record_batches`. Posts keep the columns that were added since."""
    pending = create_empty_table(POSTS_SCHEMA).drop_columns(_FILTER_COLUMNS)
    for batch in batches:
        headers = filter(None, batch["remainder"].drop_null().to_pylist())
        for columns, non_posts in map(pickle.loads, headers):
            pending = pa.concat_tables([pending, columns])
            yield non_posts
        rows = batch.filter(batch["remainder"].is_null()).drop_columns("remainder")
        if len(rows):
            rest, pending = pending.slice(0, len(rows)), pending.slice(len(rows))
            yield pa.table([*rest.columns, *rows.columns], [*rest.column_names, *rows.column_names])


def _count_padded_rows(batch: SourceBatch) -> int:
    return sum(max(len(table), table.nbytes // _MAX_ROW_BYTES) for table in batch[1] if len(table))


def _pack_group(batches: list[SourceBatch], warnings: list[str]) -> list[pa.RecordBatch]:
    posts = pa.concat_tables(parsed.posts for _, parsed in batches)
    posts = conform_to_schema(posts, POSTS_SCHEMA).combine_chunks()
    non_posts = NonPostRecords.from_parsed(batches, warnings)
    remainder = pickle.dumps((posts.drop_columns(_FILTER_COLUMNS), non_posts))
    pad_count = (len(remainder) + posts["text"].nbytes) // _MAX_ROW_BYTES - len(posts)
    header = conform_to_schema(pa.table({"remainder": [remainder, *[b""] * pad_count]}), _SCHEMA)
    return [*header.to_batches(), *conform_to_schema(posts, _SCHEMA).to_batches(_MAX_BATCH_ROWS)]
