"""The event record. It references posts by key and id, and never stores their text."""

from datetime import datetime, timedelta
from typing import Literal

import msgspec

from tocsin.places.distance import compute_distance_km

_ONSET_TOLERANCE = timedelta(minutes=2)
# Simultaneous events of one topic are distinct if they are farther apart than this.
_EVENT_SEPARATION_KM, WEAK_EVENT_SEPARATION_KM = 300, 50


class FirstPost(msgspec.Struct, frozen=True):
    """One of the posts that triggered an event."""

    post_key: str
    id: str
    created_at: datetime


class Event(msgspec.Struct, frozen=True, kw_only=True):
    """One occurrence: opened by an alert, updated as posts arrive, then closed."""

    id: str
    topic: str
    started_at: datetime
    alerted_at: datetime  # the event time at which the threshold was crossed
    posts: int
    authors: int
    place: str | None = None
    lat: float | None = None
    lon: float | None = None
    radius_km: float | None = None
    place_confidence: float | None = None  # roughly the share of located authors who agree
    status: Literal["open", "closed"] = "open"
    corroboration: Literal["unconfirmed", "confirmed"] = "unconfirmed"
    review: Literal["unreviewed", "confirmed", "dismissed"] = "unreviewed"
    last_post_at: datetime
    closed_at: datetime | None = None
    observed: float  # from `started_at` to `alerted_at`, in the detector's weighted count
    expected: float  # the forecast for the same time range
    strength: float  # the test statistic over its threshold at the alert, so at least 1
    delayed: bool = False  # detected in posts that were recovered after an outage
    weak: bool = False  # a few confident posts that agree on a place, and no burst
    detector: str = "sequential"
    model_version: str = ""
    first_posts: tuple[FirstPost, ...] = ()
    report_id: str | None = None  # the report that confirms it, or did until it was revised
    report_url: str | None = None
    lead_seconds: float | None = None  # from `alerted_at` to the first report's publication

    def is_duplicate_of(self, other: Event) -> bool:
        """Return whether `other` is the same occurrence, even if a backfill moved its start."""
        return self.id == other.id or (
            self.matches_topic_and_place(other)
            and self.started_at <= other.alerted_at + _ONSET_TOLERANCE
            and other.started_at <= self.alerted_at + _ONSET_TOLERANCE
        )

    def matches_topic_and_place(self, other: Event) -> bool:
        """Return whether `other` could be the same occurrence, ignoring the timestamps."""
        if (self.topic, self.weak) != (other.topic, other.weak):
            return False
        if self.lat is None or self.lon is None or other.lat is None or other.lon is None:
            return True
        distance_km = compute_distance_km(self.lat, self.lon, other.lat, other.lon)
        return distance_km <= (WEAK_EVENT_SEPARATION_KM if self.weak else _EVENT_SEPARATION_KM)
