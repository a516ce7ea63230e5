"""Finds the official reports that match a topic, a time range and a location."""

from collections.abc import Iterable
from datetime import datetime
from math import hypot
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tocsin.corroboration import earthquake_intensity as seismic
from tocsin.corroboration.area_geometry import compute_distance_to_area_km
from tocsin.corroboration.hazard_keywords import EARTHQUAKE_TOPIC
from tocsin.corroboration.official_report import OfficialReport
from tocsin.detection.event import Event
from tocsin.places.distance import compute_distance_km
from tocsin.timestamps import SECONDS_PER_HOUR

MAX_REACTION_SECONDS = 300  # from the end of the shaking to the first post of a burst
_ORIGIN_ERROR_SECONDS = 10  # of an automatically determined origin time
_MARGIN_SECONDS = 3 * SECONDS_PER_HOUR  # posts can precede a warning, and flooding outlasts it
# A large country always has a flood somewhere, so the radius of an imprecise place is capped.
_MIN_MATCH_RADIUS_KM, MAX_MATCH_RADIUS_KM = 20, 150


class MatchQuery(NamedTuple):
    """An observation of `topic` from `start_time` to `end_time`, around `lat` and `lon`."""

    topic: str
    start_time: datetime
    end_time: datetime
    lat: float
    lon: float
    radius_km: float | None


class ReportMatcher:
    """A time index of those `reports` that can confirm an observation."""

    def __init__(self, reports: Iterable[OfficialReport]) -> None:
        windows = {report: window for report in reports if (window := _get_match_window(report))}
        self._reports = list(windows)
        self._starts, self._ends = np.array(list(windows.values())).reshape(-1, 2).T.copy()

    @property
    def topics(self) -> set[str]:
        """The topics of the indexed reports."""
        return {report.topic for report in self._reports if report.topic}

    def find_matching_reports(
        self, query: MatchQuery, reaction_seconds: float = MAX_REACTION_SECONDS
    ) -> list[OfficialReport]:
        """Return the matches of `query` within `reaction_seconds`, strongest or nearest first."""
        start, end = query.start_time.timestamp(), query.end_time.timestamp()
        radius_km = min(max(query.radius_km or 0, _MIN_MATCH_RADIUS_KM), MAX_MATCH_RADIUS_KM)
        time_mask = (self._starts <= end) & (self._ends + reaction_seconds >= start)
        ranks = {}
        for index in np.flatnonzero(time_mask):
            report = self._reports[index]
            if report.topic == query.topic == EARTHQUAKE_TOPIC:
                intensity = _estimate_felt_intensity(report, query, radius_km, reaction_seconds)
                if intensity is not None:
                    ranks[report] = -intensity
            elif report.topic == query.topic and report.area:
                distance_km = compute_distance_to_area_km(report.area, query.lat, query.lon)
                if distance_km <= radius_km:
                    ranks[report] = distance_km
        return sorted(ranks, key=lambda r: (ranks[r], r.issued_at or query.end_time, r.id))

    def corroborate_event(self, event: Event) -> Event:
        """Return `event` with updated corroboration fields. Without coordinates nothing matches."""
        matches = []
        if event.lat is not None and event.lon is not None:
            # An aftershock that follows the alert did not cause it.
            end = event.alerted_at if event.topic == EARTHQUAKE_TOPIC else event.last_post_at
            circle = event.lat, event.lon, event.radius_km
            query = MatchQuery(event.topic, event.started_at, end, *circle)
            matches = self.find_matching_reports(query)
        if not matches:
            unconfirmed = replace(event, corroboration="unconfirmed", lead_seconds=None)
            return unconfirmed if event.report_id else event
        leads = [(r.issued_at - event.alerted_at).total_seconds() for r in matches if r.issued_at]
        if event.lead_seconds is not None:
            leads.append(event.lead_seconds)
        return replace(
            event,
            corroboration="confirmed",
            report_id=matches[0].id,
            report_url=matches[0].url,
            lead_seconds=min(leads, default=None),
        )


def _get_match_window(report: OfficialReport) -> tuple[float, float] | None:
    """Return the Unix times in which `report` was observable, or None if it confirms nothing."""
    is_actual = not report.forecast and report.state != "withdrawn"
    if not (is_actual and report.started_at and report.ended_at):
        return None
    start, end = report.started_at.timestamp(), report.ended_at.timestamp()
    if report.topic == EARTHQUAKE_TOPIC:
        if report.state != "current" or (report.magnitude or 0) < seismic.MIN_FELT_MAGNITUDE:
            return None
        max_travel_seconds = seismic.MAX_FELT_DISTANCE_KM / seismic.MIN_WAVE_SPEED_KM_S
        return start - _ORIGIN_ERROR_SECONDS, start + max_travel_seconds
    if report.state == "superseded" and report.updated_at:
        end = min(end, report.updated_at.timestamp())
    return (start - _MARGIN_SECONDS, end + _MARGIN_SECONDS) if start <= end else None


def _estimate_felt_intensity(
    report: OfficialReport, query: MatchQuery, radius_km: float, reaction_seconds: float
) -> float | None:
    """Return the intensity at the center of `query`, or None if not felt in its time range."""
    if report.lat is None or report.lon is None or not (report.magnitude and report.started_at):
        return None
    epicentral_km = float(compute_distance_km(report.lat, report.lon, query.lat, query.lon))
    depth_km = seismic.DEFAULT_DEPTH_KM if report.depth_km is None else report.depth_km
    nearest_km = hypot(max(epicentral_km - radius_km, 0), depth_km)
    center_km = hypot(epicentral_km, depth_km)
    start_seconds = (query.start_time - report.started_at).total_seconds()
    end_seconds = (query.end_time - report.started_at).total_seconds()
    has_arrived = end_seconds >= nearest_km / seismic.MAX_WAVE_SPEED_KM_S - _ORIGIN_ERROR_SECONDS
    is_recent = start_seconds <= center_km / seismic.MIN_WAVE_SPEED_KM_S + reaction_seconds
    is_felt = has_arrived and is_recent and seismic.could_be_felt(report.magnitude, nearest_km)
    return seismic.estimate_intensity(report.magnitude, center_km) if is_felt else None
