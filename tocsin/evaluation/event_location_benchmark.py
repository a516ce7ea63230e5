"""Evaluates event locations on the recordings, alone and in pairs, and regional detection."""

from datetime import datetime, timedelta
from itertools import combinations, product
from pathlib import Path
from typing import Any, NamedTuple, get_args

import pyarrow as pa
import pyarrow.compute as pc

from tocsin.config.settings import DetectionSettings, Sensitivity
from tocsin.detection.event import Event
from tocsin.detection.event_detector import detect_events
from tocsin.detection.ground_truth import match_event_labels
from tocsin.evaluation import labeled_recordings
from tocsin.evaluation import unfiltered_stream_benchmark as unfiltered
from tocsin.evaluation.detector_benchmark import evaluate_detector, summarize_metrics
from tocsin.evaluation.place_name_benchmark import MAX_LOCATION_ERROR_KM
from tocsin.model_bundle import ModelBundle
from tocsin.places.distance import compute_distance_km

_SECOND_ONSET_DELAY = timedelta(minutes=3)
_OBSERVATION_WINDOW = timedelta(minutes=5)
_HISTORY = timedelta(hours=1)
_LOCATION_COLUMNS = ["lat", "lon", "place", "author_location"]


class LocatedOnset(NamedTuple):
    """The time and location at which an earthquake was felt."""

    recording: labeled_recordings.LabeledRecording
    start: datetime
    lat: float
    lon: float

    def compute_error_km(self, event: Event | None) -> int | None:
        """Return the distance from this onset to `event`, or None if that has no location."""
        if event is None or event.lat is None or event.lon is None:
            return None
        return round(compute_distance_km(event.lat, event.lon, self.lat, self.lon))

    def is_located_by(self, events: list[Event]) -> bool:
        """Return whether any of `events` is within MAX_LOCATION_ERROR_KM of this onset."""
        errors = map(self.compute_error_km, events)
        return any(km is not None and km <= MAX_LOCATION_ERROR_KM for km in errors)

    def select_posts(self, before: timedelta, after: timedelta) -> pa.Table:
        """Return the recording's posts from `before` this onset until `after` it."""
        time, posts = pc.field("created_at"), self.recording.scored_posts
        return posts.filter((time >= self.start - before) & (time <= self.start + after))


def evaluate_onset_locations(data_directory: Path, model: ModelBundle) -> pa.Table:
    """Return each onset's location five minutes after its alert, from all fields and from text."""
    rows = []
    for onset in _load_onsets(data_directory, model):
        posts = onset.recording.scored_posts
        event = _detect_onset_event(onset, posts, model)
        text_event = _detect_onset_event(onset, posts.drop_columns(_LOCATION_COLUMNS), model)
        row: dict[str, Any] = {"stream": onset.recording.name, "onset": onset.start}
        row["found"] = event is not None
        row |= {name: getattr(event, name, None) for name in ("place", "radius_km")}
        row["confidence"] = event and event.place_confidence
        row["km_off"] = onset.compute_error_km(event)
        row["from_text"] = text_event and text_event.place
        rows.append(row | {"text_km_off": onset.compute_error_km(text_event)})
    return pa.Table.from_pylist(rows)


def evaluate_simultaneous_onsets(data_directory: Path, model: ModelBundle) -> pa.Table:
    """Return the events of each pair of recordings, shifted so that their first onsets coincide."""
    firsts = {o.recording.name: o for o in reversed(_load_onsets(data_directory, model))}
    pairs = combinations(firsts.values(), 2)
    return pa.Table.from_pylist([_evaluate_pair(*pair, timedelta(0), model) for pair in pairs])


def evaluate_overlapping_onsets(data_directory: Path, model: ModelBundle) -> pa.Table:
    """Return the events when each onset starts during the largest one of another recording."""
    onsets, rows = _load_onsets(data_directory, model), []
    for onset in onsets:
        others = (other for other in onsets if other.recording is not onset.recording)
        largest = max(others, key=lambda o: len(o.select_posts(timedelta(0), _OBSERVATION_WINDOW)))
        rows.append(_evaluate_pair(largest, onset, _SECOND_ONSET_DELAY, model))
    return pa.Table.from_pylist(rows)


def evaluate_regions(data_directory: Path, model: ModelBundle, week_count: int) -> pa.Table:
    """Compare detection without and with regions, on the recordings and `week_count` weeks."""
    recordings = labeled_recordings.load_scored_recordings(data_directory, model)
    background = unfiltered.score_background_posts(data_directory, model)
    weeks = [unfiltered.generate_background_week(background, seed) for seed in range(week_count)]
    rows = []
    for sensitivity, regions in product(get_args(Sensitivity), (False, True)):
        settings = DetectionSettings(sensitivity=sensitivity, regions=regions)
        summary = summarize_metrics(evaluate_detector(recordings, model, settings))
        false_count = sum(unfiltered.count_alerts(week, model, settings) for week in weeks)
        row = {"sensitivity": sensitivity, "regions": regions}
        row |= {name: summary[name] for name in ("found", "median_lag_s", "false")}
        rows.append(row | {"false_unfiltered": false_count})
    return pa.Table.from_pylist(rows)


def _evaluate_pair(
    first: LocatedOnset, second: LocatedOnset, delay: timedelta, model: ModelBundle
) -> dict[str, object]:
    shift = first.start + delay - second.start
    shifted = unfiltered.shift_posts(second.select_posts(_HISTORY, _OBSERVATION_WINDOW), shift)
    posts = pa.concat_tables([first.select_posts(_HISTORY, delay + _OBSERVATION_WINDOW), shifted])

    def detect_after_onset(regions: bool) -> list[Event]:
        events = detect_events(posts, model, DetectionSettings(regions=regions)).events
        return [event for event in events if event.alerted_at >= first.start]

    events = detect_after_onset(regions=True)
    return {
        "streams": f"{first.recording.name} + {second.recording.name}",
        "events": len(events),
        "without_regions": len(detect_after_onset(regions=False)),
        "placed_right": first.is_located_by(events) + second.is_located_by(events),
        "places": "; ".join(event.place or "none" for event in events),
    }


def _load_onsets(data_directory: Path, model: ModelBundle) -> list[LocatedOnset]:
    by_name = {r.name: r for r in labeled_recordings.load_scored_recordings(data_directory, model)}
    locations = labeled_recordings.read_onset_locations(data_directory)
    return [LocatedOnset(by_name[name], start, lat, lon) for name, start, lat, lon in locations]


def _detect_onset_event(onset: LocatedOnset, posts: pa.Table, model: ModelBundle) -> Event | None:
    def detect_window_after(time: datetime) -> list[Event]:
        end = time + _OBSERVATION_WINDOW
        return detect_events(posts.filter(pc.field("created_at") <= end), model).events

    metrics = match_event_labels(detect_window_after(onset.start), onset.recording.labels)
    if alert := next(event for label, event in metrics.onsets if label.start == onset.start):
        return next(e for e in detect_window_after(alert.alerted_at) if e.id == alert.id)
    return None
