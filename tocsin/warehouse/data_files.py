"""The immutable Parquet files of a table. A file's name holds its time range and row count."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, timedelta
from functools import lru_cache
from itertools import compress
from threading import Lock
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from cachetools import LRUCache, cached

from tocsin.columnar.conversion import create_empty_table, from_numpy, to_numpy
from tocsin.posts.schema import TIMESTAMP_TYPE
from tocsin.storage.protocol import DATA_FILE_PREFIX, Storage
from tocsin.timestamps import EPOCH, MICROS_PER_DAY, MicrosArray, TimeRange
from tocsin.warehouse.table_definitions import TableDefinition

_ROW_GROUP_SIZE = 131_072
# Dictionary encoding is wasted on these columns, whose values seldom repeat.
_PLAIN = {"post_key", "id", "text", "author", "target", "related", "informative", "firsthand"}


class DataFile(NamedTuple):
    """A Parquet file whose rows lie within one UTC day."""

    time_range: TimeRange
    row_count: int
    path: str

    @property
    def name(self) -> str:
        """Unique among all the files that a warehouse ever holds."""
        return self.path.rpartition("/")[2]

    @property
    def day(self) -> int:
        """Days since the Unix epoch."""
        return self.time_range.first // MICROS_PER_DAY


def micros_to_arrow(timestamps: MicrosArray) -> pa.Array:
    """Return `timestamps` as an Arrow timestamp array."""
    return from_numpy(timestamps).view(TIMESTAMP_TYPE)


def epoch_day_to_iso(day: int) -> str:
    """Return `day`, counted from the Unix epoch, as YYYY-MM-DD."""
    return (EPOCH.date() + timedelta(int(day))).isoformat()


@lru_cache(maxsize=65_536)
def iso_to_epoch_day(iso_date: str) -> int:
    """Return the days from the Unix epoch to `iso_date`. Raises ValueError if it is no date."""
    return (date.fromisoformat(iso_date) - EPOCH.date()).days


@lru_cache(maxsize=16_384)
def parse_data_file_path(path: str) -> DataFile:
    """Return the metadata in the name of `path`. Raises ValueError if that is malformed."""
    _, first, last, row_count, _ = path.rpartition("/")[2].split("_")
    return DataFile(TimeRange(int(first), int(last)), int(row_count), path)


def list_data_files(storage: Storage, directory: str) -> list[DataFile]:
    """Return the data files in `directory` of `storage`, by name."""
    names = (n for n in storage.list_directory(directory) if n.startswith(DATA_FILE_PREFIX))
    return [parse_data_file_path(f"{directory}/{name}") for name in names]


def select_files_containing(
    files: Sequence[DataFile], times: MicrosArray, start_margin_micros: int = 0
) -> list[DataFile]:
    """Return the `files` that cover any of the sorted `times`, from `start_margin_micros` early."""
    firsts, lasts = np.array([file.time_range for file in files], np.int64).reshape(-1, 2).T
    mask = times.searchsorted(firsts - start_margin_micros) < times.searchsorted(lasts, "right")
    return list(compress(files, mask))


def conform_to_schema(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return `rows` with exactly the columns of `schema`. A column added since is null."""
    if rows.schema.equals(schema):
        return rows
    present = set(rows.column_names)
    columns = [rows[f.name] if f.name in present else pa.nulls(len(rows), f.type) for f in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def read_files(
    storage: Storage, table: TableDefinition, files: Iterable[DataFile], columns: Sequence[str] = ()
) -> pa.Table:
    """Return `columns` (default: all) of these `files` of `table` on `storage`. Raises OSError."""
    schema = pa.schema(map(table.schema.field, columns)) if columns else table.schema
    parts = []
    for file in files:
        with storage.open_file(file.path) as source:
            parquet = pq.ParquetFile(source, coerce_int96_timestamp_unit="us")
            parts.append(conform_to_schema(parquet.read(schema.names, use_threads=False), schema))
    return pa.concat_tables(parts) if parts else create_empty_table(schema)


def write_files(
    storage: Storage, table: TableDefinition, directory: str, rows: pa.Table
) -> list[DataFile]:
    """Write `rows` of `table` into `directory` on `storage`, one file per day. Raises OSError."""
    files = []
    for part in _split_by_day(conform_to_schema(rows, table.schema), table.time_column):
        times = to_numpy(part[table.time_column])
        name = f"{DATA_FILE_PREFIX}{times.min()}_{times.max()}_{len(times)}_{uuid4().hex[:16]}"
        file = parse_data_file_path(f"{directory}/{name}.parquet")
        with storage.create_file(file.path) as sink:
            pq.write_table(
                part,
                sink,
                row_group_size=_ROW_GROUP_SIZE,
                compression="snappy",
                use_dictionary=[name for name in part.column_names if name not in _PLAIN],
                write_statistics=["topic"],
                use_deprecated_int96_timestamps=True,  # Hive before version 4 reads no other type.
                store_schema=False,
            )
        files.append(file)
    return files


def cache_per_file[Loader: Callable[..., Any]](max_megabytes: int) -> Callable[[Loader], Loader]:
    """Cache up to `max_megabytes` of results of a `load(storage, file)`. Files are immutable."""
    cache: LRUCache[str, Any] = LRUCache(max_megabytes << 20, lambda value: value.nbytes + 4096)
    return cached(cache, key=lambda _, file: file.name, lock=Lock())  # type: ignore[return-value]


def _split_by_day(rows: pa.Table, time_column: str) -> Iterator[pa.Table]:
    days = to_numpy(rows[time_column]) // MICROS_PER_DAY
    if (days[1:] < days[:-1]).any():
        order = days.argsort(kind="stable")
        rows, days = rows.take(from_numpy(order)), days[order]
    _, starts, lengths = np.unique(days, return_index=True, return_counts=True)
    return map(rows.slice, starts, lengths, strict=True)
