"""Parses the RSS and GeoJSON of the Global Disaster Alert and Coordination System (GDACS)."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any
from xml.etree.ElementTree import Element

from tocsin.corroboration import value_parsers
from tocsin.corroboration.area_geometry import format_circle_area
from tocsin.corroboration.official_report import OfficialReport
from tocsin.corroboration.value_parsers import find_link, find_text, normalize_id, parse_time

# GDACS provides a point and no polygon, so each event type has a typical radius.
_TOPIC_AND_RADIUS_KM_BY_TYPE = {
    "EQ": ("earthquake", 0),
    "FL": ("flood", 200),
    "TC": ("storm", 400),
    "WF": ("wildfire", 50),
    "VO": ("volcano", 50),
    "DR": ("drought", 300),
    "TS": ("tsunami", 300),
}
_RSS_TAGS = ("eventtype", "eventid", "episodeid", "fromdate", "todate", "dateadded")
_ADVISORY_INTERVAL = timedelta(hours=6)


def parse_rss_item(item: Element) -> Iterator[OfficialReport]:
    """Yield the report in the RSS `item`."""
    fields = {tag: find_text(item, tag) for tag in _RSS_TAGS}
    fields["datemodified"] = find_text(item, "datemodified", "pubDate")
    fields["name"] = find_text(item, "title")
    lat, lon = value_parsers.find_coordinates(item)
    yield _build_report(fields, find_link(item), find_text(item, "severity"), lat, lon)


def parse_geojson_feature(feature: dict[str, Any]) -> Iterator[OfficialReport]:
    """Yield the report in `feature` if it is a point, and not an event's track or contour."""
    fields, geometry = feature["properties"], feature["geometry"]
    if geometry["type"] == "Point":
        url = (fields.get("url") or {}).get("report", "")
        severity = (fields.get("severitydata") or {}).get("severitytext", "")
        lon, lat = geometry["coordinates"][:2]
        yield _build_report(fields, url, severity, lat, lon)


def _build_report(
    fields: dict[str, Any], url: str, severity: str, lat: float | None, lon: float | None
) -> OfficialReport:
    event_type = fields["eventtype"]
    report_id = f"gdacs:{event_type}{normalize_id(fields['eventid'])}"
    topic, radius_km = _TOPIC_AND_RADIUS_KM_BY_TYPE.get(event_type, (event_type.lower(), 0))
    started_at = parse_time(fields["fromdate"])
    ended_at = parse_time(fields.get("todate") or fields["fromdate"])
    if event_type == "TC" and ended_at:  # A cyclone moves, so each advisory is a separate report.
        report_id += f"-{normalize_id(fields['episodeid'])}"
        started_at, ended_at = ended_at - _ADVISORY_INTERVAL, ended_at + _ADVISORY_INTERVAL
    magnitude, _, depth = severity.partition("Depth") if event_type == "EQ" else ("", "", "")
    return OfficialReport.from_fields(
        id=report_id,
        topic=topic,
        title=fields.get("name"),
        url=url,
        started_at=started_at,
        ended_at=ended_at,
        issued_at=parse_time(fields.get("dateadded")),
        updated_at=parse_time(fields.get("datemodified")),
        lat=lat,
        lon=lon,
        area=format_circle_area(lat, lon, radius_km) if radius_km else None,
        magnitude=value_parsers.parse_first_number(magnitude),
        depth_km=value_parsers.parse_first_number(depth),
    )
