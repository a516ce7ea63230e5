"""The sections of an event's situation report, each a deterministic function of its posts.

Functions that process text read a bounded sample of the posts.
"""

import logging

import pyarrow as pa

from tocsin.briefing.account_ranking import retweet_network, whom_to_follow
from tocsin.briefing.event_overview import find_adjacent_events, official_reports, overview
from tocsin.briefing.impact_keywords import harms
from tocsin.briefing.lda_themes import themes
from tocsin.briefing.place_ranking import named_places, origins
from tocsin.briefing.post_ranking import first_posts, useful_posts
from tocsin.briefing.post_selection import event_posts, select_event_posts
from tocsin.briefing.report_sections import brief_to_html, brief_to_markdown
from tocsin.briefing.result_types import EventBrief, RegionThemes
from tocsin.detection.event import Event
from tocsin.errors import TocsinError
from tocsin.warehouse import Warehouse

__all__ = [
    "brief",
    "brief_to_html",
    "brief_to_markdown",
    "event_posts",
    "first_posts",
    "harms",
    "named_places",
    "official_reports",
    "origins",
    "overview",
    "retweet_network",
    "select_event_posts",
    "themes",
    "useful_posts",
    "whom_to_follow",
]

log = logging.getLogger(__name__)


def brief(warehouse: Warehouse, event: Event, posts: pa.Table | None = None) -> EventBrief:
    """Return all sections for `event`. By default, its `posts` are read from `warehouse`."""
    posts = event_posts(warehouse, event) if posts is None else posts
    earlier, later = find_adjacent_events(event, warehouse.events())
    try:
        region_themes = themes(posts)
    except TocsinError as error:
        log.warning("The brief has no themes: %s", error)
        region_themes = RegionThemes(inside=[], outside=[])
    return EventBrief(
        event=event,
        overview=overview(event, posts),
        reports=official_reports(warehouse, event),
        harms=harms(posts),
        earlier=earlier,
        later=later,
        first=first_posts(event, posts),
        useful=useful_posts(posts),
        origins=origins(posts, event),
        named=named_places(posts, event),
        themes=region_themes,
        follow=whom_to_follow(posts),
        network=retweet_network(posts),
    )
