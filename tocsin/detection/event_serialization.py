"""Serializes events as an Arrow table or as GeoJSON."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from tocsin.columnar.conversion import from_numpy, to_string_array
from tocsin.detection.event import Event
from tocsin.posts.schema import TIMESTAMP_TYPE
from tocsin.timestamps import datetime_to_micros

_FIRST_POST_FIELDS = {"post_key": pa.string(), "id": pa.string(), "created_at": TIMESTAMP_TYPE}
_TYPES = {
    **dict.fromkeys(("started_at", "alerted_at", "last_post_at", "closed_at"), TIMESTAMP_TYPE),
    **dict.fromkeys(("posts", "authors"), pa.int64()),
    **dict.fromkeys(("lat", "lon", "radius_km", "observed", "expected", "strength"), pa.float64()),
    **dict.fromkeys(("lead_seconds", "place_confidence"), pa.float64()),
    **dict.fromkeys(("delayed", "weak"), pa.bool_()),
    "first_posts": pa.list_(pa.struct(_FIRST_POST_FIELDS)),
}
EVENTS_SCHEMA = pa.schema({name: _TYPES.get(name, pa.string()) for name in Event.__struct_fields__})


def events_to_table(events: Sequence[Event]) -> pa.Table:
    """Return `events` as a table with `EVENTS_SCHEMA`."""
    return pa.Table.from_arrays(_build_columns(events, EVENTS_SCHEMA), schema=EVENTS_SCHEMA)


def events_to_geojson(events: Sequence[Event]) -> bytes:
    """Return `events` as a FeatureCollection. An event without a place has a null geometry."""
    features = []
    for event in events:
        point = {"type": "Point", "coordinates": [event.lon, event.lat]}
        shape = None if event.lat is None or event.lon is None else point
        features.append({"type": "Feature", "id": event.id, "geometry": shape, "properties": event})
    return msgspec.json.encode({"type": "FeatureCollection", "features": features})


# `Table.from_pylist` would import pandas.
def _build_columns(records: Sequence[object], fields: Sequence[pa.Field]) -> list[pa.Array]:
    return [_build_array([getattr(record, f.name) for record in records], f.type) for f in fields]


def _build_array(values: list[Any], data_type: pa.DataType) -> pa.Array:
    if data_type == pa.string():
        return to_string_array(values)
    if pa.types.is_list(data_type):
        fields = list(data_type.value_type)
        columns = _build_columns([item for value in values for item in value], fields)
        offsets = from_numpy(np.cumsum([0, *map(len, values)], dtype=np.int32))
        return pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(columns, fields=fields))
    valid_mask = np.array([value is not None for value in values], bool)
    numbers = [datetime_to_micros(v) if isinstance(v, datetime) else v or 0 for v in values]
    dtype = float if pa.types.is_floating(data_type) else np.int64
    return from_numpy(np.array(numbers, dtype), valid_mask).cast(data_type)
