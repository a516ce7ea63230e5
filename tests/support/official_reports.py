"""Synthetic official reports in the agencies' formats, matching events, and a feed server."""

import json
from datetime import UTC, datetime, timedelta

from tests.support.fake_servers import FakeHttpServer
from tocsin.detection.event import Event

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)
LAT, LON = 38.3, -122.3
SQUARE_POLYGON = "38,-123 39,-123 39,-122 38,-122 38,-123"


def offset_from_noon(**duration):
    return NOON + timedelta(**duration)


def make_earthquake_event(**changes):
    """Return an earthquake event that starts 20 seconds after NOON, with `changes` applied."""
    times = {"started_at": offset_from_noon(seconds=20), "alerted_at": offset_from_noon(seconds=30)}
    counts = {"posts": 6, "authors": 5, "observed": 5, "expected": 0.1, "strength": 1.2}
    defaults = {"id": "e", "topic": "earthquake", "lat": LAT, "lon": LON, "radius_km": 20}
    return Event(
        **defaults | times | counts | {"last_post_at": offset_from_noon(hours=1)} | changes
    )


def make_usgs_feature(name="a", at=NOON, minutes=3, lon=LON, **properties):
    """Return a USGS earthquake with the origin time `at`, last updated `minutes` later."""
    millis = at.timestamp() * 1000
    defaults = {
        "mag": 5,
        "time": millis,
        "updated": millis + minutes * 60_000,
        "type": "earthquake",
    }
    point = {"type": "Point", "coordinates": [lon, LAT, 10]}
    return {"type": "Feature", "id": name, "properties": defaults | properties, "geometry": point}


def make_geojson_feed(*features):
    return json.dumps({"type": "FeatureCollection", "features": features})


def make_cap_alert(
    name="w",
    message_type="Alert",
    sent=NOON,
    referenced_id="",
    status="Actual",
    certainty="Observed",
):
    """Return a flood warning for SQUARE_POLYGON that expires 12 hours after NOON."""
    references = (
        f"<references>agency,{referenced_id},{NOON.isoformat()}</references>"
        if referenced_id
        else ""
    )
    return f"""<alert xmlns="urn:oasis:names:tc:emergency:cap:1.2">
      <identifier>{name}</identifier><sender>agency</sender><sent>{sent.isoformat()}</sent>
      <status>{status}</status><msgType>{message_type}</msgType><scope>Public</scope>{references}
      <info><event>Flash Flood Warning</event><certainty>{certainty}</certainty>
        <expires>{offset_from_noon(hours=12).isoformat()}</expires>
        <area><areaDesc>The valley</areaDesc><polygon>{SQUARE_POLYGON}</polygon></area>
      </info></alert>"""


def make_rss_feed(*headlines):
    date = "<pubDate>Fri, 01 Mar 2024 16:00:00 +0100</pubDate>"
    items = (f"<item><title>{headline}</title>{date}</item>" for headline in headlines)
    return f"<rss><channel>{''.join(items)}</channel></rss>"


class FakeFeedServer(FakeHttpServer):
    """Serves `bodies_by_path`, and `earthquake_features` as an FDSN service."""

    def __init__(self):
        super().__init__()
        self.bodies_by_path, self.earthquake_features = {}, []
        self.fdsn_url = f"{self.url}/fdsnws/event/1/query"

    def handle_request(self, request, handler):
        self.requests.append(request)
        if self.fdsn_url.endswith(request.path):
            offset, limit = (int(request.query[name][0]) for name in ("offset", "limit"))
            page = self.earthquake_features[offset - 1 :][:limit]
            handler.reply(*((200, make_geojson_feed(*page).encode()) if page else (204,)))
        elif request.path in self.bodies_by_path:
            handler.reply(200, self.bodies_by_path[request.path].encode())
        else:
            handler.reply(404)
