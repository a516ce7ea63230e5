"""Parses USGS earthquakes from GeoJSON, and from the CSV format that other networks also use."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from tocsin.corroboration.hazard_keywords import hazard_name_to_topic
from tocsin.corroboration.official_report import OfficialReport
from tocsin.corroboration.value_parsers import normalize_id, parse_number
from tocsin.timestamps import seconds_to_datetime

REQUIRED_COLUMNS = ("time", "latitude", "longitude", "depth", "mag", "id")
TIME_COLUMNS = ("time", "updated")
_EVENT_PAGE_URL = "https://earthquake.usgs.gov/earthquakes/eventpage/"
_TYPE_BY_CODE = {"": "earthquake", "eq": "earthquake", "qb": "quarry blast", "ex": "explosion"}
# The feeds have only the last update time. Within this delay it counts as the first publication.
_MAX_ISSUE_DELAY = timedelta(minutes=30)


def parse_geojson_feature(feature: dict[str, Any]) -> Iterator[OfficialReport]:
    """Yield the earthquake in `feature`, and a `superseded` revision for each of its other ids."""
    properties, usgs_id = feature["properties"], feature["id"]
    updated = _parse_unix_time(properties["updated"]) if properties.get("updated") else None
    if properties.get("status") == "deleted":
        yield OfficialReport.mark_state(f"usgs:{usgs_id}", "withdrawn", updated)
        return
    lon, lat, depth_km = feature["geometry"]["coordinates"]
    values = lat, lon, depth_km, properties["mag"]
    numbers = [None if value is None else parse_number(str(value)) for value in values]
    texts = {key: properties.get(key) or "" for key in ("type", "place", "url")}
    yield _build_report(usgs_id, texts, _parse_unix_time(properties["time"]), updated, *numbers)
    for other_id in sorted({*(properties.get("ids") or "").split(",")} - {"", usgs_id}):
        yield OfficialReport.mark_state(f"usgs:{other_id}", "superseded", updated)


def parse_catalog_row(row: dict[str, Any]) -> OfficialReport:
    """Return the report in `row`, whose TIME_COLUMNS are parsed. Raises ValueError if invalid."""
    usgs_id = normalize_id(row["id"])
    if not usgs_id:
        raise ValueError("no id")
    if usgs_id.isdigit():  # unique only within a regional network
        usgs_id = row.get("net", "").lower() + usgs_id
    if row.get("status", "").lower() == "deleted":
        return OfficialReport.mark_state(f"usgs:{usgs_id}", "withdrawn", row.get("updated"))
    if row["time"] is None:
        raise ValueError("no time")
    numbers = (parse_number(row[column]) for column in ("latitude", "longitude", "depth", "mag"))
    return _build_report(usgs_id, row, row["time"], row.get("updated"), *numbers)


def _parse_unix_time(value: float | str) -> datetime:
    """Parse `value` as milliseconds, or as seconds if those give a year from 2001 to 2100."""
    number = float(value)
    return seconds_to_datetime(number if 1e9 <= number < 4.1e9 else number / 1000)


def _build_report(
    usgs_id: str, texts: dict[str, str], origin: datetime, updated: datetime | None, *numbers: Any
) -> OfficialReport:
    lat, lon, depth_km, magnitude = numbers
    event_type = texts.get("type", "").lower()
    magnitude_label = "" if magnitude is None else f"M {magnitude:.1f}"
    return OfficialReport.from_fields(
        id=f"usgs:{usgs_id}",
        topic=hazard_name_to_topic(_TYPE_BY_CODE.get(event_type, event_type)),
        title=", ".join(filter(None, (magnitude_label, texts.get("place")))),
        url=texts.get("url") or _EVENT_PAGE_URL + usgs_id,
        started_at=origin,
        ended_at=origin,
        issued_at=updated if updated and origin <= updated <= origin + _MAX_ISSUE_DELAY else None,
        updated_at=updated,
        lat=lat,
        lon=lon,
        magnitude=magnitude,
        depth_km=depth_km,
    )
