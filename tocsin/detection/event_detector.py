"""Runs a burst detector over batches of input rows, and resumes from a snapshot of its state."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from heapq import merge
from math import inf

import msgspec
import pyarrow as pa

from tocsin.columnar.conversion import create_empty_table
from tocsin.config.settings import DetectionSettings, DetectorName
from tocsin.detection.event import Event
from tocsin.detection.event_tracker import EventState, EventTracker
from tocsin.detection.input_rows import INPUT_SCHEMA, PostFeatures, build_input_rows, iter_posts
from tocsin.detection.interval_vote_detector import IntervalVoteDetector
from tocsin.detection.minute_scores import MinuteScore, minute_scores_to_table
from tocsin.detection.rate_forecaster import RateForecaster, load_forecaster
from tocsin.detection.regional_detection import MaxMeanForecaster, RegionalTracker
from tocsin.detection.sequential_detector import SequentialDetector
from tocsin.detection.source_state import Heartbeat, SourceState, is_plausible_timestamp
from tocsin.detection.thresholds import DetectorThresholds, load_thresholds
from tocsin.detection.topic_series import BurstDetector, DetectorContext, TopicSeries
from tocsin.detection.usgs_ted_detector import TedDetector
from tocsin.detection.weak_signals import WeakSignalTracker
from tocsin.errors import TocsinError, UsageError, check_format_version
from tocsin.model_bundle import ModelBundle, load_model
from tocsin.timestamps import SECONDS_PER_MINUTE, seconds_to_datetime

STATE_FORMAT_VERSION = 1
# A slow rise is tested against forecasts from 3 hours earlier, which looked back 24 hours. The
# remainder lets the times at which forecasts are refreshed converge.
WARM_UP = timedelta(hours=30)
MAX_LATENESS = timedelta(minutes=30)  # an older row needs a backfill of its time range
BURST_DETECTORS: dict[DetectorName, Callable[[DetectorContext], BurstDetector]] = {
    "sequential": SequentialDetector,
    "paper": IntervalVoteDetector,
    "ted": TedDetector,
}
_DEFAULTS = DetectionSettings()
_MAX_UNSCORED_MINUTES = 256

Heartbeats = Iterable[Heartbeat | datetime]  # a datetime is the heartbeat of an unnamed collector


class SnapshotHeader(msgspec.Struct):
    """The part of a snapshot that every release can read."""

    format: int
    detector: str


class DetectorState(SnapshotHeader):
    """The complete state of an `EventDetector`. The trackers are keyed by topic."""

    model_version: str
    model_swap_pending: bool = msgspec.field(default=False, name="swapping")
    source_state: SourceState = msgspec.field(default_factory=SourceState, name="coverage")
    trackers: dict[str, EventTracker] = msgspec.field(default={}, name="watches")
    regional_trackers: dict[str, RegionalTracker] = msgspec.field(default={}, name="regions")
    weak_trackers: dict[str, WeakSignalTracker] = msgspec.field(default={}, name="weak")


@dataclass
class DetectionResult:
    """The events that one batch changed, and the minutes that it completed."""

    context: DetectorContext
    event_states: dict[str, EventState] = field(default_factory=dict)
    minute_scores: list[MinuteScore] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)  # the latest version of each, by alert time

    def record_changes(self, changed: Iterable[EventState]) -> None:
        """Store the `changed` event states by event id."""
        for event_state in changed:
            self.event_states[event_state.event.id] = event_state

    @cached_property
    def scores(self) -> pa.Table:
        """The `scores` rows of the completed minutes that have a counted post."""
        return minute_scores_to_table(self.minute_scores, self.context)


class EventDetector:
    """Detects events in input rows. Rows in time order give the same events in any batching.

    `state` comes from `serialize_state`. `thresholds` and `forecaster` override those of `model`.
    Raises UsageError if `detection` has an unknown topic, and TocsinError if `state` is unreadable.
    """

    def __init__(
        self,
        model: ModelBundle | None = None,
        detection: DetectionSettings = _DEFAULTS,
        state: bytes | None = None,
        *,
        thresholds: DetectorThresholds | None = None,
        forecaster: RateForecaster | None = None,
    ) -> None:
        model = model or load_model()
        for topic in set(detection.weak_topics).difference(_DEFAULTS.weak_topics):
            if topic not in model.topics:
                topics = ", ".join(model.topics)
                raise UsageError(f'detection.weak_topics: no topic "{topic}". Use any of {topics}.')
        name = detection.detector
        restored = _decode_state(state, name) if state else None
        self._state = restored or DetectorState(STATE_FORMAT_VERSION, name, model.version)
        if self._state.model_version != model.version:
            self._state.model_version, self._state.model_swap_pending = model.version, True
        self._source = self._state.source_state
        forecaster = forecaster or load_forecaster(model)
        thresholds = thresholds or load_thresholds(model)
        self._context = DetectorContext(
            forecaster, thresholds, model.version, name, detection.sensitivity, self._source
        )
        self._detector = BURST_DETECTORS[name](self._context)
        # The other two detectors are baselines, which run as they were published.
        use_regions = detection.regions and name == "sequential"
        regional_context = replace(self._context, forecaster=MaxMeanForecaster([]))
        self._regional = SequentialDetector(regional_context) if use_regions else None

    @property
    def watermark(self) -> datetime | None:
        """The event time that the source has reached."""
        seconds = self._source.watermark
        return None if seconds is None else seconds_to_datetime(seconds)

    def set_history_start(self, timestamp: datetime) -> None:
        """Start the history at `timestamp`, so that earlier counts are unknown instead of zero."""
        self._source.history_start = timestamp.timestamp()

    def discard_events(self, is_false: Callable[[Event], bool]) -> None:
        """Drop the events that match `is_false`, which would stay open and mask real ones."""
        for tracker in self._state.trackers.values():
            tracker.event_states = [s for s in tracker.event_states if not is_false(s.to_event())]
        for regions in self._state.regional_trackers.values():
            for event_state in regions.list_regional_events():
                event_state.regional = not is_false(event_state.to_event())

    def process_batch(
        self, rows: pa.Table | None = None, heartbeats: Heartbeats = (), *, is_final: bool = False
    ) -> DetectionResult:
        """Process `rows` with `INPUT_SCHEMA` and the collectors' `heartbeats`, in any order.

        With `is_final`, they end a recording, and every remaining minute is scored.
        """
        result, source = DetectionResult(self._context), self._source
        beats = [beat if isinstance(beat, Heartbeat) else Heartbeat(beat) for beat in heartbeats]
        beats.sort(key=lambda beat: (beat.timestamp, beat.source or ""))
        posts = () if rows is None else iter_posts(rows)
        items: Iterable[PostFeatures | Heartbeat] = merge(posts, beats, key=_get_timestamp)
        current_minute = None
        for item in items:
            timestamp = _get_timestamp(item)
            if self._state.model_swap_pending:
                source.model_swapped_at = max(timestamp, source.watermark or timestamp)
                self._state.model_swap_pending = False
            if isinstance(item, PostFeatures):
                self._process_post(item, result)
            else:
                source.record_heartbeat(timestamp, item.source)
            if timestamp // SECONDS_PER_MINUTE != current_minute:
                current_minute = timestamp // SECONDS_PER_MINUTE
                self._finalize_until(source.watermark, result)
        self._finalize_until(source.watermark, result)
        if is_final:
            latest = max(filter(is_plausible_timestamp, source.recent_post_times), default=None)
            self._finalize_until(latest, result, flush=True)
        events = map(EventState.to_event, result.event_states.values())
        result.events = sorted(events, key=lambda event: (event.alerted_at, event.id))
        return result

    def process_final_batch(
        self, rows: pa.Table | None, heartbeats: Heartbeats = ()
    ) -> DetectionResult:
        """Process the last `rows` and `heartbeats` of a recording, and score every minute."""
        return self.process_batch(rows, heartbeats, is_final=True)

    def flush_scores(self) -> DetectionResult:
        """Score the last minutes of a recording. An ongoing event stays open."""
        return self.process_final_batch(None)

    def serialize_state(self) -> bytes:
        """Return a snapshot of the state, whose size is bounded."""
        return msgspec.msgpack.encode(self._state)

    def _process_post(self, post: PostFeatures, result: DetectionResult) -> None:
        self._source.record_post(post)
        if post.topic is not None:
            changed = self._count_post(post, post.topic)
            weak_tracker = self._state.weak_trackers.get(post.topic)
            if weak_tracker and weak_tracker.event_states:
                previous_ids = {burst.event.id for burst in self._list_bursts(post.topic)}
                changed = list(changed)
                for event_state in changed:
                    if event_state.event.id not in previous_ids:
                        weak_tracker.transfer_id_to_burst(event_state)
            result.record_changes(changed)
        if post.weak_topic is not None and post.locations:
            tracker = self._state.weak_trackers.setdefault(post.weak_topic, WeakSignalTracker())
            bursts = self._list_bursts(post.weak_topic)
            result.record_changes(tracker.process_post(post, bursts, self._context))

    def _count_post(self, post: PostFeatures, topic: str) -> Iterable[EventState]:
        if (tracker := self._state.trackers.get(topic)) is None:
            tracker = self._state.trackers[topic] = EventTracker(TopicSeries(topic))
        if not self._regional or not (post.locations or topic in self._state.regional_trackers):
            return tracker.process_post(post, self._detector)
        regions = self._state.regional_trackers.setdefault(topic, RegionalTracker())
        return regions.process_post(post, tracker, self._detector, self._regional)

    def _list_bursts(self, topic: str) -> list[EventState]:
        tracker, regions = self._state.trackers.get(topic), self._state.regional_trackers.get(topic)
        regional_events = regions.list_regional_events() if regions else []
        return (tracker.event_states if tracker else []) + regional_events

    def _finalize_until(
        self, watermark: float | None, result: DetectionResult, flush: bool = False
    ) -> None:
        """Close the events and score the minutes that end before `watermark`."""
        if watermark is None or not is_plausible_timestamp(watermark):
            watermark = -inf
        for regions in self._state.regional_trackers.values():
            result.record_changes(regions.close_expired_events(watermark))
        for weak_tracker in self._state.weak_trackers.values():
            result.record_changes(weak_tracker.close_expired_events(watermark))
        for tracker in self._state.trackers.values():
            result.record_changes(tracker.close_expired_events(watermark))
            unscored = tracker.unscored_minutes
            score_all = flush or len(unscored) > _MAX_UNSCORED_MINUTES
            for minute in list(unscored):
                if score_all or (minute + 1) * SECONDS_PER_MINUTE <= watermark:
                    count = tracker.series.minute_counts.sum_range(minute, minute + 1)
                    score = MinuteScore(tracker.series.topic, minute, count, *unscored.pop(minute))
                    result.minute_scores.append(score)


def detect_events(
    scored_posts: pa.Table | Iterable[pa.Table],
    model: ModelBundle | None = None,
    detection: DetectionSettings = _DEFAULTS,
    heartbeats: Heartbeats = (),
) -> DetectionResult:
    """Run `EventDetector(model, detection)` over a recording's `scored_posts` and `heartbeats`."""
    tables = [scored_posts] if isinstance(scored_posts, pa.Table) else scored_posts
    parts = (build_input_rows(table, detection.detector, detection.weak_topics) for table in tables)
    detector = EventDetector(model, detection)
    rows = pa.concat_tables([create_empty_table(INPUT_SCHEMA), *parts])
    return detector.process_final_batch(rows, heartbeats)


def _get_timestamp(item: PostFeatures | Heartbeat) -> float:
    return item.timestamp if isinstance(item, PostFeatures) else item.timestamp.timestamp()


def _decode_state(snapshot: bytes, detector: str) -> DetectorState | None:
    """Return the state in `snapshot`, or None if it belongs to another `detector`."""
    try:
        header = msgspec.msgpack.decode(snapshot, type=SnapshotHeader)
        check_format_version(header.format, STATE_FORMAT_VERSION, "Checkpoint", "detector state")
        if header.detector != detector:
            return None
        return msgspec.msgpack.decode(snapshot, type=DetectorState)
    except msgspec.DecodeError as error:
        raise TocsinError(f"The detector's state is damaged ({error}).") from error
