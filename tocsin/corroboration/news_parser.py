"""Parses news feed items. The filter checks each headline's topic, and the geocoder locates it."""

from collections.abc import Iterator
from datetime import timedelta
from xml.etree.ElementTree import Element

import pyarrow as pa

from tocsin.columnar.conversion import to_string_array
from tocsin.corroboration.area_geometry import format_circle_area
from tocsin.corroboration.hazard_keywords import find_mentioned_topic, is_impact_headline
from tocsin.corroboration.official_report import OfficialReport
from tocsin.corroboration.report_matching import MAX_MATCH_RADIUS_KM
from tocsin.corroboration.value_parsers import find_coordinates, find_link, find_text, find_time
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.model_bundle import load_model

_MAX_PUBLICATION_DELAY = timedelta(hours=24)
_MIN_RADIUS_KM = 25


def parse_news_item(item: Element) -> Iterator[OfficialReport]:
    """Yield a report if the headline of `item` names a hazard in its literal sense."""
    headline = find_text(item, "title")
    if not (topic := find_mentioned_topic(headline)):
        return
    if load_classifier(load_model()).score_texts(to_string_array([headline]))["topic"].null_count:
        return
    published_at = find_time(item, "pubDate", "published", "date", "updated")
    if published_at is None:
        raise ValueError("an item needs a date")
    lat, lon = find_coordinates(item)
    lat, lon, radius_km = _geocode_headline(headline) if lat is None else (lat, lon, 0)
    area = format_circle_area(lat, lon, max(radius_km, _MIN_RADIUS_KM))
    yield OfficialReport.from_fields(
        id=f"news:{find_text(item, 'guid', 'id') or find_link(item) or headline}",
        topic=topic,
        title=headline,
        url=find_link(item),
        started_at=published_at - _MAX_PUBLICATION_DELAY,
        ended_at=published_at,
        issued_at=published_at,
        updated_at=find_time(item, "updated") or published_at,
        lat=lat,
        lon=lon,
        area=area if radius_km <= MAX_MATCH_RADIUS_KM else None,
        forecast=not is_impact_headline(headline),
    )


def _geocode_headline(headline: str) -> tuple[float | None, float | None, float]:
    from tocsin.places.post_geocoder import geocode_posts

    posts = pa.Table.from_arrays([to_string_array([headline])], ["text"])
    place = geocode_posts(posts).to_pylist()[0]
    return place["place_lat"], place["place_lon"], place["place_radius_km"] or 0
