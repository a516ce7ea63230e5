"""The collectors' heartbeats, and the outages between them."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tocsin import timestamps
from tocsin.columnar.conversion import filter_rows, to_numpy
from tocsin.detection.source_state import MIN_OUTAGE_SECONDS, Heartbeat
from tocsin.storage.protocol import Storage
from tocsin.timestamps import MICROS_PER_MINUTE, MICROS_PER_SECOND, MicrosArray, TimeRange
from tocsin.warehouse import data_files
from tocsin.warehouse.table_definitions import HEARTBEATS
from tocsin.warehouse.table_store import TableStore

_MAX_OUTAGE_MICROS = 7 * timestamps.MICROS_PER_DAY  # In a longer gap, no collector was deployed.


def extract_heartbeat_rows(signals: pa.Table) -> pa.Table:
    """Return the heartbeats among `signals`, as rows of HEARTBEATS."""
    mask = to_numpy(signals["target"].is_null()) & to_numpy(signals["at"].is_valid())
    rows = filter_rows(signals, mask).select(["source", "at"])
    return rows.rename_columns(HEARTBEATS.schema.names)


def record_heartbeats(store: TableStore, signals: pa.Table) -> None:
    """Append the heartbeats among `signals` to `store`."""
    store.append_rows(HEARTBEATS, extract_heartbeat_rows(signals))


def rows_to_heartbeats(rows: pa.Table) -> list[Heartbeat]:
    """Return `rows` of HEARTBEATS as the detector's input."""
    times = map(timestamps.micros_to_datetime, to_numpy(rows[HEARTBEATS.time_column]).tolist())
    return list(map(Heartbeat, times, rows["source"].to_pylist(), strict=True))


def read_heartbeats(store: TableStore, time_range: TimeRange) -> list[Heartbeat]:
    """Return the heartbeats of `store` in `time_range`."""
    files = store.list_files(HEARTBEATS, time_range)
    rows = data_files.read_files(store.storage, HEARTBEATS, files)
    mask = time_range.contains(to_numpy(rows[HEARTBEATS.time_column]))
    return rows_to_heartbeats(filter_rows(rows, mask))


def find_affected_minutes(store: TableStore, signals: pa.Table) -> set[int]:
    """Return the epoch minutes whose outage flag in `store` depends on the heartbeat `signals`."""
    new_times = np.unique(to_numpy(extract_heartbeat_rows(signals)[HEARTBEATS.time_column]))
    if not len(new_times):
        return set()
    times = _read_times_around(store, TimeRange(int(new_times[0]), int(new_times[-1])))
    is_new, minutes = np.isin(times, new_times), times // MICROS_PER_MINUTE
    gap_mask = (is_new[:-1] | is_new[1:]) & (np.diff(times) <= _MAX_OUTAGE_MICROS)
    gaps = set(zip(minutes[:-1][gap_mask], minutes[1:][gap_mask] + 1, strict=True))
    return set((new_times // MICROS_PER_MINUTE).tolist()).union(*(range(*gap) for gap in gaps))


def compute_outage_mask(store: TableStore, minutes: MicrosArray) -> NDArray[np.bool_]:
    """Return a mask of the sorted epoch `minutes` in which all collectors of `store` were down."""
    start, end = int(minutes[0]) * MICROS_PER_MINUTE, (int(minutes[-1]) + 1) * MICROS_PER_MINUTE
    times = _read_times_around(store, TimeRange(start, end))
    gaps = np.diff(times)
    is_outage = (gaps > MIN_OUTAGE_SECONDS * MICROS_PER_SECOND) & (gaps <= _MAX_OUTAGE_MICROS)
    started_count = (times[:-1][is_outage] // MICROS_PER_MINUTE).searchsorted(minutes, "right")
    ended_count = ((times[1:][is_outage] - 1) // MICROS_PER_MINUTE).searchsorted(minutes)
    return started_count > ended_count


def _read_times_around(store: TableStore, time_range: TimeRange) -> MicrosArray:
    """Return at least the heartbeat times in `time_range`, and the nearest one on each side."""
    start, end = time_range
    files = store.list_files(HEARTBEATS, time_range.widen(_MAX_OUTAGE_MICROS))
    first = max((f.time_range.last for f in files if f.time_range.last < start), default=start)
    last = min((f.time_range.first for f in files if f.time_range.first > end), default=end)
    files = [file for file in files if file.time_range.overlaps(TimeRange(first, last))]
    parts = [_read_file_times(store.storage, file) for file in files]
    return np.unique(np.concatenate([np.empty(0, np.int64), *parts]))


@data_files.cache_per_file(max_megabytes=8)
def _read_file_times(storage: Storage, file: data_files.DataFile) -> MicrosArray:
    return to_numpy(data_files.read_files(storage, HEARTBEATS, [file], [HEARTBEATS.time_column])[0])
