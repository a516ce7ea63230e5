"""File downloads: posts and events as CSV or GeoJSON, and the brief."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from itertools import chain

import msgspec
import pyarrow as pa
from starlette.responses import Response, StreamingResponse

from tocsin import briefing
from tocsin.columnar.serialization import format_table_values, table_to_csv
from tocsin.dashboard import JsonObject
from tocsin.dashboard.context import ViewContext
from tocsin.dashboard.http.request_schemas import BriefQuery, EventFilterQuery, PostFilterQuery
from tocsin.dashboard.views import event_detail, event_status, post_exploration
from tocsin.detection.event import Event
from tocsin.detection.event_serialization import events_to_geojson, events_to_table
from tocsin.posts.read_options import parse_timezone

_CSV, _GEOJSON = "text/csv", "application/geo+json"


def export_posts_csv(context: ViewContext, query: PostFilterQuery) -> Response:
    """Return every post that matches `query` as CSV, oldest first."""
    return _build_download("posts.csv", _CSV, _encode_csv(_read_post_batches(context, query)))


def export_posts_geojson(context: ViewContext, query: PostFilterQuery) -> Response:
    """Return every post that matches `query` as a GeoJSON point, oldest first."""
    batches = _read_post_batches(context, query)
    return _build_download("posts.geojson", _GEOJSON, _encode_geojson(batches))


def export_events_csv(context: ViewContext, query: EventFilterQuery) -> Response:
    """Return every event that matches `query` as CSV, newest first."""
    table = events_to_table(event_status.list_matching_events(context, query))
    return _build_download("events.csv", _CSV, _encode_csv([table.drop_columns("first_posts")]))


def export_events_geojson(context: ViewContext, query: EventFilterQuery) -> Response:
    """Return every event that matches `query`, as the GeoJSON of `tocsin events`."""
    events = event_status.list_matching_events(context, query)
    return _build_download("events.geojson", _GEOJSON, [events_to_geojson(events)])


def export_brief(context: ViewContext, event: Event, query: BriefQuery) -> Response:
    """Return the brief of the current posts of `event`, in the format and zone of `query`."""
    zone, posts = parse_timezone(query.zone), event_detail.get_event_posts(context, event, None)
    brief = briefing.brief(context.warehouse, event, posts)
    name = re.sub(r"[^A-Za-z0-9-]+", "-", f"brief-{event.id}")
    if query.format == "html":
        html = briefing.brief_to_html(brief, zone)
        return _build_download(f"{name}.html", "text/html", [html.encode()])
    markdown = briefing.brief_to_markdown(brief, zone)
    return _build_download(f"{name}.md", "text/markdown", [markdown.encode()])


def _build_download(ascii_name: str, media_type: str, chunks: Iterable[bytes]) -> Response:
    """An attachment is never rendered in this origin. `ascii_name` is not escaped."""
    headers = {"Content-Disposition": f'attachment; filename="{ascii_name}"'}
    return StreamingResponse(chunks, headers=headers, media_type=media_type)


def _read_post_batches(context: ViewContext, query: PostFilterQuery) -> Iterator[pa.Table]:
    """Read the first batch eagerly, so that an invalid `query` fails before the response starts."""
    batches = post_exploration.iter_matching_posts(context, query)
    return chain([next(batches)], batches)


def _encode_csv(batches: Iterable[pa.Table]) -> Iterator[bytes]:
    for index, batch in enumerate(batches):
        # Without a byte order mark, Excel does not decode the file as UTF-8.
        yield (b"" if index else BOM_UTF8) + table_to_csv(batch, include_header=index == 0)


def _encode_geojson(batches: Iterable[pa.Table]) -> Iterator[bytes]:
    yield b'{"type":"FeatureCollection","features":['
    for index, batch in enumerate(filter(len, batches)):
        features = list(map(_post_to_feature, format_table_values(batch).to_pylist()))
        yield (b"," if index else b"") + msgspec.json.encode(features)[1:-1]
    yield b"]}"


def _post_to_feature(post: JsonObject) -> JsonObject:
    point = {"type": "Point", "coordinates": [post["place_lon"], post["place_lat"]]}
    geometry = None if post["place_lat"] is None else point
    return {"type": "Feature", "id": post["post_key"], "geometry": geometry, "properties": post}
