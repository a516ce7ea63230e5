"""Selects an event's posts: those of its topic and time range, except those about other places."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from threading import Lock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from cachetools import LRUCache, cached

from tocsin.briefing import region_classifier as regions
from tocsin.briefing.array_selection import Mask, encode_as_integers
from tocsin.briefing.post_ranking import compute_usefulness
from tocsin.briefing.result_types import AffectedRegion
from tocsin.columnar import conversion
from tocsin.columnar.conversion import filter_rows, from_numpy, to_numpy, to_scalar, to_string_array
from tocsin.columnar.thread_map import map_to_list
from tocsin.detection.event import Event
from tocsin.storage.protocol import Storage
from tocsin.timestamps import MicrosArray, TimeRange
from tocsin.warehouse import Warehouse, data_files, labels, tombstones
from tocsin.warehouse.data_files import DataFile
from tocsin.warehouse.table_definitions import LABELS, POSTS
from tocsin.warehouse.table_store import TableSnapshot

_UNUSED_COLUMNS = {"received_at", "model_version"}
LOADED_POST_SCHEMA = pa.schema(field for field in POSTS.schema if field.name not in _UNUSED_COLUMNS)
_MAX_KM_BEYOND_REGION = 500
_CACHE_BYTES = 256 << 20


def event_posts(warehouse: Warehouse, event: Event, until: datetime | None = None) -> pa.Table:
    """Read the undeleted posts of an event, in time order.

    Args:
        warehouse: The warehouse that stores the posts and labels.
        event: The event whose topic, time range and place select the posts.
        until: The last timestamp to include. By default, the event's `closed_at`.

    Returns:
        The stored columns, and `km` (from the region's center), `voice` (an integer author id),
        `inside` (0 to 1), `names_region`, `basis` and `useful` (0 to 1).
    """
    time_range = get_event_time_range(event, until)
    posts = warehouse.store.read_with_retry(
        lambda snapshot: _read_topic_posts(snapshot, event.topic, time_range)
    )
    return select_event_posts(warehouse, event, posts, until)


def select_event_posts(
    warehouse: Warehouse, event: Event, stored: pa.Table, until: datetime | None = None
) -> pa.Table:
    """Return `event_posts(warehouse, event, until)`, from the already loaded posts `stored`."""
    rows = warehouse.read(LABELS.name, event.started_at, until or event.closed_at)
    rows = rows.filter(pc.equal(rows["source"], to_scalar("analyst")))
    off_topic_keys = [
        label["post_key"]
        for label in labels.resolve_effective_labels(rows)
        if label["related"] is False or label["topic"] not in (None, event.topic)
    ]
    off_topic = to_numpy(pc.is_in(stored["post_key"], to_string_array(off_topic_keys)))
    posts = filter_rows(stored, ~off_topic)
    return filter_and_annotate_posts(event, posts, warehouse.events(), until)


def filter_and_annotate_posts(
    event: Event, stored: pa.Table, others: Sequence[Event] = (), until: datetime | None = None
) -> pa.Table:
    """Return the `stored` posts of `event` up to `until`, with the columns of `event_posts`.

    Posts about one of the events `others`, or about any distant place, are excluded.
    """
    in_range = get_event_time_range(event, until).contains(to_numpy(stored["created_at"]))
    on_topic = to_numpy(pc.equal(stored["topic"], to_scalar(event.topic)))
    posts, region = filter_rows(stored, on_topic & in_range), regions.get_affected_region(event)
    km = _compute_post_km(posts, region)
    author_ids = encode_as_integers(pc.coalesce(posts["author"], posts["post_key"]))
    posts = posts.append_column("km", from_numpy(km, ~np.isnan(km)))
    posts = posts.append_column("voice", from_numpy(author_ids))
    competitors = find_competing_events(event, others, until)
    rows = np.flatnonzero(~_compute_distant_mask(posts, event, competitors))
    keys = posts.select(["created_at", "post_key"]).take(from_numpy(rows))
    order = to_numpy(pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]))
    posts = regions.append_region_columns(posts.take(from_numpy(rows[order])), region)
    return posts.append_column("useful", from_numpy(compute_usefulness(posts)))


def find_competing_events(
    event: Event, others: Sequence[Event], until: datetime | None = None
) -> list[Event]:
    """Return the `others` that share the topic and time of `event` up to `until`, but no place."""
    return [
        other
        for other in others
        if (other.topic, other.weak) == (event.topic, event.weak)
        and get_event_time_range(other).overlaps(get_event_time_range(event, until))
        and not other.matches_topic_and_place(event)
    ]


def get_event_time_range(event: Event, until: datetime | None = None) -> TimeRange:
    """Return the range from the start of `event` to `until`, or else to its close, if any."""
    return TimeRange.from_datetimes(event.started_at, until or event.closed_at)


@contextmanager
def open_parquet_file(storage: Storage, file: DataFile) -> Iterator[pq.ParquetFile]:
    """Open `file` on `storage`, for `read_row_group`."""
    with storage.open_file(file.path) as source:
        yield pq.ParquetFile(source, coerce_int96_timestamp_unit="us")


def read_row_group(parquet: pq.ParquetFile, index: int, schema: pa.Schema) -> pa.Table:
    """Return the columns of `schema` from the row group `index` of `parquet`."""
    rows = parquet.read_row_group(index, schema.names, use_threads=False)
    return data_files.conform_to_schema(rows, schema)


def _compute_post_km(posts: pa.Table, region: AffectedRegion | None) -> regions.FloatArray:
    lat, lon = to_numpy(posts["place_lat"], np.nan), to_numpy(posts["place_lon"], np.nan)
    return regions.compute_km_from_center(region, lat, lon)


def _compute_distant_mask(posts: pa.Table, event: Event, competitors: Sequence[Event]) -> Mask:
    if (region := regions.get_affected_region(event)) is None:
        return np.zeros(len(posts), bool)
    km, author_ids = to_numpy(posts["km"], np.nan), to_numpy(posts["voice"])
    named, max_km = regions.is_placed_by(posts, "text"), region.radius_km + _MAX_KM_BEYOND_REGION
    distant: Mask = named & (km - to_numpy(posts["place_radius_km"]) > max_km)
    # An account that lists the world's earthquakes also names places that the gazetteer lacks.
    distant_majority = np.bincount(author_ids, 2 * distant - named.astype(int))
    distant |= np.isnan(km) & (distant_majority[author_ids] > 0)
    timestamps = to_numpy(posts["created_at"])
    for other in competitors:
        if other_region := regions.get_affected_region(other):
            nearer = _compute_post_km(posts, other_region) < np.minimum(km, other_region.radius_km)
            distant |= nearer & get_event_time_range(other).contains(timestamps)
    first_keys = to_string_array([post.post_key for post in event.first_posts])
    distant &= ~to_numpy(pc.is_in(posts["post_key"], first_keys))
    return distant


def _read_topic_posts(snapshot: TableSnapshot, topic: str, time_range: TimeRange) -> pa.Table:
    groups = [
        (file, index)
        for file in snapshot.list_files(POSTS, time_range)
        for index, bounds in enumerate(_read_row_group_ranges(snapshot.storage, file).tolist())
        if time_range.overlaps(TimeRange(*bounds))
    ]
    parts = map_to_list(lambda group: _read_topic_rows(snapshot.storage, topic, *group), groups)
    posts = pa.concat_tables([conversion.create_empty_table(LOADED_POST_SCHEMA), *parts])
    posts = filter_rows(posts, time_range.contains(to_numpy(posts["created_at"])))
    return tombstones.drop_deleted_posts(snapshot, posts, time_range.first)


@data_files.cache_per_file(max_megabytes=64)
def _read_row_group_ranges(storage: Storage, file: DataFile) -> MicrosArray:
    """Return the first and last timestamp of each row group. INT96 columns have no statistics."""
    with open_parquet_file(storage, file) as parquet:
        if (group_count := parquet.num_row_groups) == 1:
            return np.array([file.time_range])
        groups = (parquet.read_row_group(index, ["created_at"]) for index in range(group_count))
        columns = (to_numpy(group["created_at"]) for group in groups)
        return np.array([(column.min(), column.max()) for column in columns])


@cached(
    LRUCache(_CACHE_BYTES, lambda posts: posts.nbytes + 8192),
    key=lambda _, topic, file, group_index: (topic, file.name, group_index),
    lock=Lock(),
)
def _read_topic_rows(storage: Storage, topic: str, file: DataFile, group_index: int) -> pa.Table:
    with open_parquet_file(storage, file) as parquet:
        rows = read_row_group(parquet, group_index, LOADED_POST_SCHEMA)
    return rows.filter(pc.equal(rows["topic"], to_scalar(topic)))
