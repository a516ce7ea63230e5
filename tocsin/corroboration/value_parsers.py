"""Parsers of the times, numbers, ids, coordinates and links in feeds and catalogs."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from xml.etree.ElementTree import Element

from tocsin.posts.value_cleaning import ROUNDED_ID_PATTERN


def find_text(element: Element, *paths: str) -> str:
    """Return the first non-blank text at `paths` under `element`, in any XML namespace."""
    for path in paths:
        for match in element.iterfind(re.sub(r"\b(?=\w)", "{*}", path)):
            if text := " ".join((match.text or "").split()):
                return text
    return ""


def find_time(element: Element, *paths: str) -> datetime | None:
    """Return the first time at `paths` under `element`. Raises ValueError if it is malformed."""
    return parse_time(find_text(element, *paths))


def find_link(entry: Element) -> str:
    """Return the web page URL of `entry`, an RSS item or an Atom entry."""
    links = (e for e in entry.iterfind("{*}link") if e.get("rel", "alternate") == "alternate")
    return find_text(entry, "link") or next((link.get("href", "") for link in links), "")


def find_coordinates(entry: Element) -> tuple[float, float] | tuple[None, None]:
    """Return the latitude and longitude of `entry`, from its GeoRSS or W3C Geo elements."""
    w3c_point = f"{find_text(entry, './/lat')} {find_text(entry, './/long')}".strip()
    if not (point := find_text(entry, "point") or w3c_point):
        return None, None
    lat, lon = map(float, point.split())
    return lat, lon


def parse_time(text: str | None) -> datetime | None:
    """Parse `text` as ISO 8601 or RFC 2822, by default in UTC. Raises ValueError if malformed."""
    if not text:
        return None
    timestamp = datetime.fromisoformat(text) if text[:4].isdigit() else parsedate_to_datetime(text)
    return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).astimezone(UTC)


def parse_number(text: str) -> float | None:
    """Parse `text`, or raise ValueError. Values are small, so a comma is a decimal separator."""
    cleaned = text.strip().replace(",", ".").replace("−", "-")
    try:
        return None if cleaned.lower() in ("", "na", "n/a", "nan", "null") else float(cleaned)
    except ValueError:
        raise ValueError(f"{text!r:.60} is not a number. Write it as -12.5") from None


def parse_first_number(text: str) -> float | None:
    """Return the first number in `text`, such as "38.7 km (24.0 miles)"."""
    match = re.search(r"-?\d+(\.\d+)?", text)
    return float(match[0]) if match else None


def normalize_id(value: object) -> str:
    """Return `value` without the ".0" that a data frame adds. Raises ValueError if rounded."""
    if re.match(ROUNDED_ID_PATTERN, str(value)):  # Distinct reports would share an id.
        raise ValueError(f"a spreadsheet has rounded the id {value}. Format the column as text")
    return str(value).removesuffix(".0")
