"""Reads labeled onsets, and scores a detector's alerts against them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tocsin.columnar.conversion import to_string_array
from tocsin.detection.event import Event
from tocsin.errors import TocsinError
from tocsin.posts import ReadOptions, read_string_table, timestamp_parser
from tocsin.posts.timestamp_parser import OUT_OF_RANGE_MESSAGE, TIME_ERROR_MESSAGES
from tocsin.posts.value_cleaning import clean_string
from tocsin.timestamps import seconds_to_datetime

MAX_ALERT_LAG_SECONDS = 300
LABEL_KINDS = ("onset", "unscored", "decoy")
_TIME_COLUMNS = ("start", "end", "origin")


class OnsetLabel(NamedTuple):
    """An onset, or a time range in which alerts are not scored."""

    kind: str  # one of LABEL_KINDS; a decoy only documents a burst that should not alert
    start: datetime
    end: datetime | None = None  # of an onset: the deadline for its alert
    topic: str | None = None
    origin: datetime | None = None
    stream: str | None = None

    def matches_event(self, event: Event) -> bool:
        """Return whether the alert of `event` has this label's time range and topic."""
        max_lag = (self.end - self.start).total_seconds() if self.end else MAX_ALERT_LAG_SECONDS
        is_in_range = 0 <= (event.alerted_at - self.start).total_seconds() <= max_lag
        return is_in_range and self.topic in (None, event.topic)


@dataclass(frozen=True)
class DetectionMetrics:
    """Each onset with the event that detected it, if any, and the events that match no onset."""

    onsets: tuple[tuple[OnsetLabel, Event | None], ...] = ()
    false_alerts: tuple[Event, ...] = ()

    def __add__(self, other: DetectionMetrics) -> DetectionMetrics:
        return DetectionMetrics(self.onsets + other.onsets, self.false_alerts + other.false_alerts)

    @property
    def detected_count(self) -> int:
        """The number of detected onsets."""
        return sum(event is not None for _, event in self.onsets)

    @property
    def lag_seconds(self) -> list[float]:
        """The time from each onset to its alert, or `MAX_ALERT_LAG_SECONDS` if it was missed."""
        return [
            (event.alerted_at - onset.start).total_seconds() if event else MAX_ALERT_LAG_SECONDS
            for onset, event in self.onsets
        ]

    @property
    def median_lag_seconds(self) -> float | None:
        """The median of `lag_seconds`."""
        return median(self.lag_seconds) if self.onsets else None

    def compute_f_score(self, beta: float = 1) -> float:
        """Return F-beta, in which recall weighs `beta` times as much as precision."""
        weighted_hits = (1 + beta**2) * self.detected_count
        weighted_misses = beta**2 * (len(self.onsets) - self.detected_count)
        total = weighted_hits + weighted_misses + len(self.false_alerts)
        return weighted_hits / total if weighted_hits else 0


def match_event_labels(events: Iterable[Event], labels: Sequence[OnsetLabel]) -> DetectionMetrics:
    """Match each onset in `labels` to its first alert in `events`. Other scored ones are false."""
    unmatched = sorted(events, key=lambda event: event.alerted_at)
    onsets = []
    for label in sorted(labels, key=lambda label: label.start):
        if label.kind == "onset":
            match = next(filter(label.matches_event, unmatched), None)
            unmatched = [event for event in unmatched if event is not match]
            onsets.append((label, match))
    for label in labels:
        if label.kind == "unscored":
            unmatched = [event for event in unmatched if not label.matches_event(event)]
    return DetectionMetrics(tuple(onsets), tuple(unmatched))


def read_onset_labels(
    path: str | Path, options: ReadOptions, topics: Sequence[str]
) -> list[OnsetLabel]:
    """Read `path` with `options`. Raises TocsinError if a label is invalid or not in `topics`."""
    table = read_string_table(path, options)
    columns = {
        name.strip().lower(): [clean_string(cell) or None for cell in table[name].to_pylist()]
        for name in table.column_names
    }
    if "start" not in columns:
        names = ", ".join(map(repr, table.column_names))
        raise TocsinError(f"{path}: no column 'start' among {names}. Add the onsets' timestamps.")
    columns = {name: columns.get(name, [None] * len(table)) for name in OnsetLabel._fields}
    parser = timestamp_parser.TimestampParser(options)
    parsed = {name: parser.parse(to_string_array(columns[name])) for name in _TIME_COLUMNS}
    labels = []
    for row in range(len(table)):
        prefix = f"{path}, label {row + 1}"
        times = {}
        for name, values in parsed.items():
            micros = int(values[row])
            if 0 <= micros < timestamp_parser.YEAR_2200_MICROS:
                times[name] = seconds_to_datetime(micros / 1e6)
            elif micros != timestamp_parser.TIME_MISSING or name == "start":
                cause = TIME_ERROR_MESSAGES.get(micros, OUT_OF_RANGE_MESSAGE)
                raise TocsinError(f"{prefix}: {cause.format(repr(columns[name][row]))}.")
        kind, topic = ((columns[name][row] or "").lower() for name in ("kind", "topic"))
        for value, choices in ((kind, LABEL_KINDS), (topic, topics)):
            if value and value not in choices:
                raise TocsinError(f"{prefix}: {value!r} is none of {', '.join(choices)}.")
        start, end, origin = times["start"], times.get("end"), times.get("origin")
        if end and end < start:
            raise TocsinError(f"{prefix}: it ends before it starts (start {start}, end {end}).")
        stream = columns["stream"][row]
        labels.append(OnsetLabel(kind or "onset", start, end, topic or None, origin, stream))
    return labels
