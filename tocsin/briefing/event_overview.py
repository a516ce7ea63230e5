"""An event's post counts, matching official reports, and adjacent events."""

from datetime import timedelta

import numpy as np
import pyarrow as pa

from tocsin.briefing import region_classifier as regions
from tocsin.briefing.result_types import EventOverview, RegionCounts
from tocsin.columnar.conversion import to_numpy
from tocsin.corroboration import report_table
from tocsin.corroboration.official_report import OfficialReport
from tocsin.corroboration.report_matching import MatchQuery, ReportMatcher
from tocsin.detection.event import Event
from tocsin.timestamps import MICROS_PER_SECOND, TimeRange, datetime_to_micros, micros_to_datetime
from tocsin.warehouse import Warehouse

_STEP_SECONDS = (10, 30, 60, 120, 300, 600, 1800, 3600, 10_800, 21_600, 86_400, 604_800)
_MAX_STEPS = 100
_MAX_ADJACENT_GAP = timedelta(days=7)


def overview(event: Event, posts: pa.Table) -> EventOverview:
    """Return the counts of an event's posts: in total, by location and over time.

    Args:
        event: The event, at whose `started_at` the time series begins.
        posts: A result of `event_posts`.
    """
    timestamps = to_numpy(posts["created_at"])
    inside, known = regions.is_inside_region(posts), regions.has_known_location(posts)
    seconds = (timestamps - datetime_to_micros(event.started_at)) // MICROS_PER_SECOND
    steps = (step for step in _STEP_SECONDS if seconds.max(initial=0) < step * _MAX_STEPS)
    step_seconds = next(steps, _STEP_SECONDS[-1])
    anonymous = posts["author"].null_count == len(posts)
    return EventOverview(
        posts=len(posts),
        authors=None if anonymous else int(np.count_nonzero(np.bincount(to_numpy(posts["voice"])))),
        firsthand=int((to_numpy(posts["firsthand"]) >= 0.5).sum()),
        reposts=int(to_numpy(posts["is_repost"]).sum()),
        first_at=micros_to_datetime(timestamps[0]) if len(posts) else None,
        last_at=micros_to_datetime(timestamps[-1]) if len(posts) else None,
        region=regions.get_affected_region(event),
        sides=RegionCounts(
            inside=int((known & inside).sum()),
            outside=int((known & ~inside).sum()),
            guessed_inside=int((~known & inside).sum()),
            guessed_outside=int((~known & ~inside).sum()),
        ),
        step_seconds=step_seconds,
        counts=np.bincount(seconds // step_seconds).tolist(),
    )


def official_reports(warehouse: Warehouse, event: Event) -> list[OfficialReport]:
    """Return the official reports that match an event, with the one that confirms it first.

    Args:
        warehouse: The warehouse that stores the reports.
        event: The event whose topic, time and place are matched.
    """
    times = event.started_at, event.last_post_at
    stored = report_table.read_reports_near(warehouse.store, [TimeRange.from_datetimes(*times)])
    matches = [report for report in stored if report.id == event.report_id]
    if event.lat is not None and event.lon is not None:
        query = MatchQuery(event.topic, *times, event.lat, event.lon, event.radius_km)
        matches += ReportMatcher(stored).find_matching_reports(query)
    return list(dict.fromkeys(matches))


def find_adjacent_events(event: Event, events: list[Event]) -> tuple[Event | None, Event | None]:
    """Return the previous and the next of `events` with the topic and place of `event`."""
    series = [
        other
        for other in events
        if other.matches_topic_and_place(event)
        and None not in (other.lat, event.lat)
        and other.review != "dismissed"
        and abs(other.started_at - event.started_at) <= _MAX_ADJACENT_GAP
    ]
    before = [other for other in series if other.started_at < event.started_at]
    after = [other for other in series if other.started_at > event.started_at]
    return before[-1] if before else None, after[0] if after else None
