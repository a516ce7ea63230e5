"""Events and their posts with synthetic scores and places, to test briefs in isolation."""

import pyarrow as pa
from msgspec.structs import replace

from tests.support.scored_posts import offset_to_datetime
from tocsin.briefing.post_selection import filter_and_annotate_posts
from tocsin.detection.event import Event
from tocsin.warehouse import Warehouse
from tocsin.warehouse.table_definitions import POSTS

NAPA, VALLEJO, FRESNO, LIMA = (38.3, -122.29), (38.1, -122.26), (36.75, -119.77), (-12.04, -77.03)
NAPA_EVENT = Event(
    id="earthquake-1",
    topic="earthquake",
    started_at=offset_to_datetime(0),
    alerted_at=offset_to_datetime(10),
    last_post_at=offset_to_datetime(3000),
    closed_at=offset_to_datetime(3600),
    status="closed",
    posts=3,
    authors=3,
    place="Napa, US",
    lat=NAPA[0],
    lon=NAPA[1],
    radius_km=20,
    observed=3,
    expected=0,
    strength=1,
)
UNPLACED_EVENT = replace(NAPA_EVENT, place=None, lat=None, lon=None, radius_km=None)


def make_place_fields(point, placed_by="coordinates", radius_km=0):
    return {
        "place_lat": point[0],
        "place_lon": point[1],
        "place_radius_km": radius_km,
        "placed_by": placed_by,
    }


def make_post(text="earthquake!", **fields):
    return {"text": text} | fields


def make_posts_table(posts):
    """By default, each of `posts` is a second after the previous one, and has a new author."""
    defaults = {"topic": "earthquake", "informative": 0.9, "firsthand": 0.9, "is_repost": False}
    rows = [
        {"post_key": f"k{n}", "id": str(n), "author": f"a{n}", "created_at": offset_to_datetime(n)}
        | defaults
        | post
        for n, post in enumerate(posts)
    ]
    return pa.Table.from_pylist(rows, POSTS.schema)


def make_event_posts(posts, event=NAPA_EVENT, other_events=()):
    return filter_and_annotate_posts(event, make_posts_table(posts), other_events)


def create_warehouse(home, posts, events=(NAPA_EVENT,)):
    warehouse = Warehouse.open(home, create=True)
    warehouse.store.append_rows(POSTS, make_posts_table(posts))
    warehouse.journal.record_announced_events(events)
    return warehouse


def get_quote_texts(quotes):
    return [quote.text for quote in quotes]
