"""Turns the bursts of one series into events: each opens once, is updated, and closes."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice
from math import inf

from msgspec import Struct, field
from msgspec.structs import replace

from tocsin.detection.event import Event, FirstPost
from tocsin.detection.input_rows import PostFeatures
from tocsin.detection.rate_forecaster import SUDDEN_BURST_SECONDS
from tocsin.detection.sparse_counts import choose_eviction_index
from tocsin.detection.topic_series import Burst, BurstDetector, DetectorContext, TopicSeries
from tocsin.places.event_location import LocationCandidate, LocationVotes
from tocsin.timestamps import SECONDS_PER_DAY, SECONDS_PER_MINUTE, seconds_to_datetime

_DELAY_THRESHOLD_SECONDS = 120
_MAX_FIRST_POSTS, _MAX_SEEN_AUTHORS, _MAX_EVENTS = 10, 4096, 16


class EventState(Struct):
    """An event and the running totals that update it. Timestamps are in seconds."""

    event: Event  # as of its alert
    started_at: float = field(name="start")
    alerted_at: float = field(name="alerted")
    expires_at: float = field(name="until")  # when it closes, unless its rate stays high
    baseline_rate: float = field(name="normal")  # posts per second
    last_post_at: float = field(name="last_post")
    post_count: int = field(name="posts")
    author_count: int = field(name="authors")
    seen_authors: set[int] = field(name="heard")
    peak_rate: float = field(default=0, name="peak")
    burst_ended_at: float = field(default=inf, name="calm_at")  # a later burst is a new event
    closed: bool = False
    superseded: bool = False
    location_votes: LocationVotes = field(default_factory=LocationVotes, name="tally")
    # A region's burst is either a separate event, or part of the event at `parent_location`.
    regional: bool = False
    parent_location: LocationCandidate | None = field(default=None, name="part_of")

    def add_post(self, post: PostFeatures) -> None:
        """Add `post` to the counts and to the location votes."""
        self.post_count += 1
        self.location_votes.add_vote(post.author_hash, post.locations)
        self.last_post_at = max(self.last_post_at, post.timestamp)
        if post.author_hash not in self.seen_authors:
            self.author_count += 1
            if len(self.seen_authors) < _MAX_SEEN_AUTHORS:
                self.seen_authors.add(post.author_hash)

    def close_if_expired(self, watermark: float) -> Iterator[EventState]:
        """Close and yield this state if it is open and expires before `watermark`."""
        if not self.closed and self.expires_at < watermark:
            self.closed, self.seen_authors = True, set()
            yield self

    def to_event(self) -> Event:
        """Return the current version of the event."""
        event = self.event
        if estimate := self.location_votes.estimate_location():
            location, confidence = estimate
            event = replace(event, place=location.label, lat=location.lat, lon=location.lon)
            event = replace(event, radius_km=location.radius_km, place_confidence=confidence)
        if self.closed:
            event = replace(event, status="closed", closed_at=seconds_to_datetime(self.expires_at))
        event = replace(event, posts=self.post_count, authors=self.author_count)
        return replace(event, last_post_at=seconds_to_datetime(self.last_post_at))


def create_event_state(
    topic: str, posts: list[PostFeatures], burst: Burst, received: float, context: DetectorContext
) -> EventState:
    """Return a `topic` event for the sorted `posts` of `burst`, completed at time `received`."""
    start, end = posts[0].timestamp, posts[-1].timestamp
    arrival = received or context.source_state.watermark or end  # if no collector recorded it
    references = (FirstPost(p.key, p.id, seconds_to_datetime(p.timestamp)) for p in posts)
    event = Event(
        id=f"{topic}-{seconds_to_datetime(start):%Y%m%dT%H%M%S}-{posts[0].key[:6]}",
        topic=topic,
        started_at=seconds_to_datetime(start),
        alerted_at=seconds_to_datetime(burst.decided_at),
        posts=len(posts),
        authors=len({post.author_hash for post in posts}),
        last_post_at=seconds_to_datetime(end),
        observed=round(burst.observed, 2),
        expected=round(burst.expected, 3),
        strength=round(burst.strength, 2),
        delayed=arrival - burst.decided_at > _DELAY_THRESHOLD_SECONDS,
        detector=context.detector,
        model_version=context.model_version,
        first_posts=tuple(islice(references, _MAX_FIRST_POSTS)),
    )
    state = EventState(event, start, burst.decided_at, burst.decided_at, 0, end, 0, 0, set())
    for post in posts:
        state.add_post(post)
    return state


class EventTracker(Struct):
    """A topic's series and its latest events, sorted by start."""

    series: TopicSeries
    event_states: list[EventState] = field(default=[], name="episodes")
    # For each minute without a `scores` row yet: its forecast, and whether it is a candidate.
    unscored_minutes: dict[int, tuple[float, bool]] = field(default={}, name="unscored")

    def process_post(self, post: PostFeatures, detector: BurstDetector) -> Iterator[EventState]:
        """Count `post` with `detector`, and yield the events that it opens, updates or closes."""
        series, context, now = self.series, detector.context, post.timestamp
        index = bisect_right(self.event_states, now, key=lambda state: state.started_at)
        previous = self.event_states[index - 1] if index else None
        current = previous if previous and now <= previous.expires_at else None
        if current and now < current.burst_ended_at:
            # A late post can show that the apparent end of a burst was only a delivery delay.
            end = now if current.burst_ended_at == inf else current.burst_ended_at
            has_ended = detector.has_burst_ended(series, end, current.alerted_at, current.peak_rate)
            current.burst_ended_at = end if has_ended else inf

        if observation := detector.count_post(series, post):
            min_start = self._get_min_start(now, index, context)
            # A late post may complete a burst that ends with a post already counted.
            later = series.get_observations(now, now + SUDDEN_BURST_SECONDS)
            end = later[-1].post.timestamp if later else now
            is_candidate, burst = detector.detect_burst(series, now, min_start)
            if not burst and end > now and self._get_min_start(end, index, context) < inf:
                is_candidate, burst = detector.detect_burst(series, end, min_start)
            minute = int(now // SECONDS_PER_MINUTE)
            forecast = observation.short_term_rate * SECONDS_PER_MINUTE
            forecast, was_candidate = self.unscored_minutes.get(minute, (forecast, False))
            self.unscored_minutes[minute] = forecast, is_candidate or was_candidate
            if burst:
                yield from self._open_event(burst, post, index, context)
                return
        if current:
            current.add_post(post)
            current.peak_rate = max(current.peak_rate, context.compute_recent_rate(series, now))
            # The rate at this time yesterday is a baseline too, so that every event expires.
            windows = context.get_topic_windows(series.topic)
            rate_yesterday = series.compute_rate(now - SECONDS_PER_DAY, windows.rise_seconds)
            min_rate = 2 * (max(current.baseline_rate, rate_yesterday) + 1 / windows.rise_seconds)
            if not current.superseded and series.compute_rate(now, windows.rise_seconds) > min_rate:
                current.expires_at = max(current.expires_at, now + windows.linger_seconds)
            yield current

    def close_expired_events(self, watermark: float) -> Iterator[EventState]:
        """Close and yield the events that expire before `watermark`."""
        for state in self.event_states:
            if not state.closed:
                yield from state.close_if_expired(watermark)

    def _get_min_start(self, now: float, index: int, context: DetectorContext) -> float:
        """Return the earliest start of a burst ending at `now` that duplicates no known event."""
        states = self.event_states
        rise_seconds = context.get_topic_windows(self.series.topic).rise_seconds
        if index < len(states) and now >= states[index].started_at - rise_seconds:
            return inf
        swapped_at = context.source_state.model_swapped_at
        min_start = swapped_at if swapped_at is not None and swapped_at <= now else -inf
        if not index:
            return min_start
        previous = states[index - 1]
        # A slow rise belongs to the open event. Only a sudden one opens another.
        if now <= previous.expires_at:
            return max(min_start, previous.burst_ended_at, now - SUDDEN_BURST_SECONDS)
        return max(min_start, min(previous.expires_at, now - SUDDEN_BURST_SECONDS))

    def _open_event(
        self, burst: Burst, post: PostFeatures, index: int, context: DetectorContext
    ) -> Iterator[EventState]:
        posts = [item.post for item in self.series.get_observations(burst.start, burst.decided_at)]
        state = create_event_state(self.series.topic, posts, burst, post.received_at, context)
        state.expires_at += context.get_topic_windows(self.series.topic).linger_seconds
        state.baseline_rate = burst.expected / (burst.decided_at - burst.start + 1)
        state.peak_rate = context.compute_recent_rate(self.series, post.timestamp)
        if index and (previous := self.event_states[index - 1]).expires_at >= state.started_at:
            previous.expires_at = max(state.started_at, previous.alerted_at)
            previous.seen_authors = set()
            previous.closed = previous.superseded = True
            yield previous
        self.event_states.insert(index, state)
        if len(self.event_states) > _MAX_EVENTS:
            evicted = self.event_states.pop(choose_eviction_index(index, _MAX_EVENTS))
            if not evicted.closed:
                evicted.closed = True
                yield evicted
        yield state
