"""Parses tabular catalogs: USGS earthquakes and NASA's Global Landslide Catalog."""

from collections.abc import Iterator
from datetime import datetime, time, timedelta
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from tocsin.corroboration import usgs_parser
from tocsin.corroboration.area_geometry import format_circle_area
from tocsin.corroboration.official_report import OfficialReport
from tocsin.corroboration.value_parsers import normalize_id, parse_first_number, parse_number
from tocsin.errors import TocsinError
from tocsin.posts import ReadOptions
from tocsin.posts.timestamp_parser import TIME_ERROR_MESSAGES, TimestampParser
from tocsin.timestamps import MICROS_PER_SECOND, seconds_to_datetime

_MIN_MICROS, _MAX_MICROS = -59_011_459_200 * MICROS_PER_SECOND, 32_503_680_000 * MICROS_PER_SECOND
_NASA_REQUIRED_COLUMNS = ("event_id", "event_date", "location_accuracy", "latitude", "longitude")
_NASA_TIME_COLUMNS = ("event_date", "last_edited_date")
_DEFAULT_RADIUS_KM = 50
_TIME_ZONE_MARGIN = timedelta(hours=3)  # between civil time and solar time


def parse_catalog_table(table: pa.Table, options: ReadOptions) -> Iterator[OfficialReport]:
    """Yield a report per row of the string `table`. Raises TocsinError at the first invalid row."""
    names = ["_".join(name.lower().split()) for name in table.column_names]
    table = table.rename_columns(names)
    is_nasa = "event_date" in names
    required = _NASA_REQUIRED_COLUMNS if is_nasa else usgs_parser.REQUIRED_COLUMNS
    time_columns = _NASA_TIME_COLUMNS if is_nasa else usgs_parser.TIME_COLUMNS
    parse_row = _parse_nasa_row if is_nasa else usgs_parser.parse_catalog_row
    if missing := ", ".join(name for name in required if name not in names):
        raise TocsinError(f"no column {missing}. Expected a USGS or NASA landslide catalog")
    if is_nasa:  # NASA's times are local, so no single time zone applies.
        options = replace(options, need_time=False, timezone="UTC")
    time_parser = TimestampParser(options)
    columns: dict[str, list[Any]] = {
        name: [cell.strip() for cell in column.to_pylist()]
        for name, column in zip(names, table.columns, strict=True)
    }
    row_numbers = range(1, len(table) + 1)
    for name in (name for name in time_columns if name in names):
        micros = time_parser.parse(table[name].combine_chunks()).tolist()
        columns[name] = list(map(_convert_time, micros, columns[name], row_numbers, strict=True))
    for row_number, cells in enumerate(zip(*columns.values(), strict=True), 1):
        try:
            yield parse_row(dict(zip(columns, cells, strict=True)))
        except (OverflowError, ValueError) as error:
            raise TocsinError(f"record {row_number}: {error!s:.200}") from error


def _convert_time(micros: int, text: str, row_number: int) -> datetime | None:
    if text and (message := TIME_ERROR_MESSAGES.get(micros)):
        raise TocsinError(f"record {row_number}: {message.format(repr(text[:60]))}")
    if text and not _MIN_MICROS < micros < _MAX_MICROS:
        raise TocsinError(f"record {row_number}: {text[:60]!r} is not in the years 100 to 3000")
    return seconds_to_datetime(micros / MICROS_PER_SECOND) if text else None


def _parse_nasa_row(row: dict[str, Any]) -> OfficialReport:
    """Return the landslide in `row`, whose local times were parsed as UTC."""
    lat, lon = parse_number(row["latitude"]), parse_number(row["longitude"])
    local_time = row["event_date"]
    if not (row["event_id"] and local_time):
        raise ValueError("no event_id, or no event_date")
    utc_time = local_time - timedelta(hours=(lon or 0) / 15)
    duration = timedelta(days=1 if local_time.time() == time() else 0)  # midnight: hour unknown
    accuracy = row["location_accuracy"].lower()
    radius_km = 0 if accuracy == "exact" else parse_first_number(accuracy) or _DEFAULT_RADIUS_KM
    return OfficialReport.from_fields(
        id=f"nasa:{normalize_id(row['event_id'])}",
        topic="landslide",
        title=row.get("event_title") or row.get("location_description"),
        url=row.get("source_link"),
        started_at=utc_time - _TIME_ZONE_MARGIN,
        ended_at=utc_time + _TIME_ZONE_MARGIN + duration,
        updated_at=row.get("last_edited_date"),
        lat=lat,
        lon=lon,
        area=format_circle_area(lat, lon, radius_km),
    )
