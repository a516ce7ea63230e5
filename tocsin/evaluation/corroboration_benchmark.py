"""Measures which real onsets the earthquake catalogues confirm, and the chance confirmations."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from tocsin.corroboration.official_report import OfficialReport
from tocsin.corroboration.report_file_reader import read_report_file
from tocsin.corroboration.report_matching import MatchQuery, ReportMatcher
from tocsin.datasets.local_files import find_dataset_files
from tocsin.detection.event_detector import detect_events
from tocsin.evaluation.labeled_recordings import load_scored_recordings, read_onset_locations
from tocsin.model_bundle import ModelBundle
from tocsin.posts import ReadOptions

_ALERT_DELAY = timedelta(seconds=30)
_NAPA_LAT_LON = (38.30, -122.29)
_RANDOM_ALERT_COUNT = 10_000
_SHIFTS = {"hour_later": (1, 0), "hour_earlier": (-1, 0), "east_30": (0, 30), "west_30": (0, -30)}
type StreamQuery = tuple[str, MatchQuery]


def build_onset_queries(data_directory: Path) -> Iterator[StreamQuery]:
    """Yield a query for each labelled onset of the recordings, at its labelled location."""
    for stream, start, lat, lon in read_onset_locations(data_directory):
        yield stream, MatchQuery("earthquake", start, start + _ALERT_DELAY, lat, lon, None)


def build_event_queries(data_directory: Path, model: ModelBundle) -> Iterator[StreamQuery]:
    """Yield a query for each event that `model` detects and locates in the recordings."""
    for recording in load_scored_recordings(data_directory, model):
        for event in detect_events(recording.scored_posts, model).events:
            if event.lat is not None and event.lon is not None:
                times, lat_lon = (event.started_at, event.alerted_at), (event.lat, event.lon)
                yield recording.name, MatchQuery(event.topic, *times, *lat_lon, event.radius_km)


def match_queries_to_catalog(data_directory: Path, queries: Iterable[StreamQuery]) -> pa.Table:
    """Return the M5+ earthquake that confirms each of `queries`, and matches to shifted ones."""
    quakes = _read_catalog(data_directory, "comcat_m5_*")
    matcher = ReportMatcher(quakes)
    controls = {
        name: ReportMatcher(_shift_report(quake, *shift) for quake in quakes)
        for name, shift in _SHIFTS.items()
    }
    rows = []
    for stream, query in queries:
        best = next(iter(matcher.find_matching_reports(query)), None)
        row: dict[str, Any] = {"stream": stream, "onset": query.start_time}
        row |= {name: getattr(best, name, None) for name in ("id", "title", "depth_km")}
        row |= {name: len(other.find_matching_reports(query)) for name, other in controls.items()}
        rows.append(row)
    return pa.Table.from_pylist(rows)


def count_chance_confirmations(data_directory: Path) -> pa.Table:
    """Count how many alerts within 50 km of Napa, at random times of 2016, are confirmed."""
    matcher = ReportMatcher(_read_catalog(data_directory, "ncss_2016*"))
    rng, count = np.random.default_rng(0), _RANDOM_ALERT_COUNT
    times = [datetime(2016, 1, 1, tzinfo=UTC) + timedelta(d) for d in rng.uniform(0, 366, count)]
    points = (_NAPA_LAT_LON + rng.uniform(-1, 1, (count, 2)) * (0.32, 0.4)).tolist()
    rows = []
    for radius_km in (20, 50, 150):
        queries = (
            MatchQuery("earthquake", time, time + _ALERT_DELAY, lat, lon, radius_km)
            for time, (lat, lon) in zip(times, points, strict=True)
        )
        confirmed = sum(bool(matcher.find_matching_reports(query)) for query in queries)
        rows.append({"radius_km": radius_km, "alerts": count, "confirmed": confirmed})
    return pa.Table.from_pylist(rows)


def _read_catalog(data_directory: Path, pattern: str) -> list[OfficialReport]:
    path = find_dataset_files(data_directory, f"catalogs/usgs/{pattern}")[0]
    return read_report_file(str(path), ReadOptions())


def _shift_report(quake: OfficialReport, hours: int, degrees: int) -> OfficialReport:
    origin = quake.started_at and quake.started_at + timedelta(hours=hours)
    return replace(quake, started_at=origin, ended_at=origin, lon=(quake.lon or 0) + degrees)
