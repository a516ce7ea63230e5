"""Runs the sequential test in each region too, so that a distant event does not mask another.

A topic's global series counts every post, located or not, so it usually alerts first. The first
region that bursts during its event anchors that event. A burst out of range of every event is a
new one. No decision here reads `closed`, because the time at which it is set depends on batching.
"""

from bisect import bisect_left
from collections.abc import Iterator

from msgspec import Struct, field
from msgspec.structs import replace

from tocsin.detection import rate_forecaster
from tocsin.detection.event_tracker import EventState, EventTracker
from tocsin.detection.input_rows import PostFeatures
from tocsin.detection.rate_forecaster import LOOKBACKS, SUDDEN_BURST_SECONDS, RateForecaster
from tocsin.detection.sparse_counts import SparseCounts
from tocsin.detection.topic_series import BurstDetector, DetectorContext, TopicSeries
from tocsin.places import event_location
from tocsin.places.event_location import LocationCandidate, decode_location_candidates
from tocsin.timestamps import SECONDS_PER_DAY, SECONDS_PER_MINUTE, seconds_to_datetime

# A region's radius; an event's range is twice that. A quake is felt farther than a flood is seen.
_SUDDEN_RADIUS_KM, _SLOW_RADIUS_KM = 300, 150
_MAX_REGIONS, _EXTRA_AUTHORS, _SAME_ONSET_SECONDS = 64, 2, 300
_MIN_MEAN_MINUTES = (8, 240)  # the shortest windows of the short-term and long-term forecasts
# By location confidence: the share of a large event's posts that may refer to any one distant
# place. Many authors no longer live in the town that their profile names.
_NOISE_SHARES = {event_location.HIGH_CONFIDENCE: 0.005, event_location.MEDIUM_CONFIDENCE: 0.1}


class MaxMeanForecaster(RateForecaster):
    """The maximum of a region's recent mean rates. The LSTM would run for nearly every post."""

    def _predict_lookback(self, lookback: rate_forecaster.LookbackCounts) -> list[float]:
        count = minutes = 0.0
        means = {}
        for (age, _), step in zip(LOOKBACKS[:0:-1], lookback[:0:-1], strict=True):
            count, minutes = count + step[0], minutes + step[1]
            means[age] = count / max(minutes, 1)
        return [max(means[age] for age in means if age >= min_age) for min_age in _MIN_MEAN_MINUTES]


class TrackedRegion(Struct):
    """The `tracker` of one topic's posts that are confidently located near `center`."""

    center: LocationCandidate = field(name="centre")
    tracker: EventTracker = field(name="watch")


class RegionalTracker(Struct):
    """The regions of one topic, oldest first."""

    regions: list[TrackedRegion] = []
    has_open_events: bool = field(default=False, name="open_events")  # avoids a scan per minute

    def process_post(
        self,
        post: PostFeatures,
        topic_tracker: EventTracker,
        topic_detector: BurstDetector,
        detector: BurstDetector,
    ) -> Iterator[EventState]:
        """Count `post` globally, and in its region with `detector`. Yield the changed events."""
        now, topic, context = post.timestamp, topic_tracker.series.topic, detector.context
        rise_seconds = context.get_topic_windows(topic).rise_seconds
        radius_km = _SUDDEN_RADIUS_KM if rise_seconds <= SUDDEN_BURST_SECONDS else _SLOW_RADIUS_KM
        range_km = 2 * radius_km
        previous = topic_tracker.event_states.copy()
        for state in topic_tracker.process_post(post, topic_detector):
            if self.has_open_events and not any(state is other for other in reversed(previous)):
                self._merge_regional_event(state, max(rise_seconds, _SAME_ONSET_SECONDS), range_km)
            yield state
        if not post.locations:
            return
        candidates = decode_location_candidates(post.locations)
        location = candidates.get_confident_candidate(radius_km, event_location.MEDIUM_CONFIDENCE)
        if not location:
            return

        tracker = self._get_or_add_region(location, radius_km, topic).tracker
        if len(self.regions) > _MAX_REGIONS:
            yield from self._evict_region(now)
        for burst in tracker.process_post(post, detector):
            if not burst.regional and not burst.parent_location and now <= burst.expires_at:
                yield from self._assign_burst(burst, now, tracker, topic_tracker, range_km, context)
            if burst.regional:
                yield burst
        tracker.unscored_minutes.clear()
        # A past burst that was never an event only serves to delimit the next one.
        tracker.event_states[:-1] = [state for state in tracker.event_states[:-1] if state.regional]

    def close_expired_events(self, watermark: float) -> Iterator[EventState]:
        """Close and yield the regional events that expire before `watermark`."""
        if self.has_open_events:
            for state in self.list_regional_events():
                yield from state.close_if_expired(watermark)
            self.has_open_events = not all(state.closed for state in self.list_regional_events())

    def list_regional_events(self) -> list[EventState]:
        """Return the regions' bursts that are separate events."""
        return [s for region in self.regions for s in region.tracker.event_states if s.regional]

    def _get_or_add_region(self, place: LocationCandidate, km: float, topic: str) -> TrackedRegion:
        nearest = min(self.regions, key=lambda r: place.measure_km_to(r.center), default=None)
        if nearest is None or place.measure_km_to(nearest.center) > km:
            nearest = TrackedRegion(place, EventTracker(TopicSeries(topic)))
            self.regions.append(nearest)
        return nearest

    def _evict_region(self, now: float) -> Iterator[EventState]:
        """Evict the least active region, and copy its counts to the newest, as Space-Saving does.

        The newest may have been evicted before, and its baseline posts would look like a burst.
        """
        priorities = []
        for region in self.regions[:-1]:
            has_burst = any(now <= state.expires_at for state in region.tracker.event_states)
            priorities.append((has_burst, region.tracker.series.compute_rate(now, SECONDS_PER_DAY)))
        evicted = self.regions.pop(priorities.index(min(priorities))).tracker
        counts = evicted.series.minute_counts
        start = bisect_left(counts.intervals, (now - SECONDS_PER_DAY) // SECONDS_PER_MINUTE)
        last_day = SparseCounts(counts.intervals[start:], counts.counts[start:])
        self.regions[-1].tracker.series.minute_counts = last_day
        for state in evicted.event_states:
            if state.regional:
                state.closed = True
                yield state

    def _assign_burst(
        self,
        burst: EventState,
        now: float,
        tracker: EventTracker,
        topic_tracker: EventTracker,
        range_km: float,
        context: DetectorContext,
    ) -> Iterator[EventState]:
        """Assign a region's `burst` to an open event within `range_km`, or make it a new event."""
        if not (estimate := burst.location_votes.estimate_location()):
            return
        states = topic_tracker.event_states.copy()
        for other in (region.tracker for region in self.regions if region.tracker is not tracker):
            states += [s for s in other.event_states if s.regional or s.parent_location]
        ongoing = [s for s in states if s.started_at <= now and burst.started_at <= s.expires_at]
        for state in topic_tracker.event_states:
            if state.started_at <= now <= state.expires_at and not state.location_votes.anchor:
                anchor = _choose_anchor(state, states, burst, estimate, range_km)
                state.location_votes.set_anchor(anchor, range_km)
                yield state
        for location in _iter_locations(ongoing):
            if location.measure_km_to(estimate.location) <= range_km:
                burst.parent_location = location
                return
        if _has_enough_authors(tracker.series, topic_tracker.series, now, context):
            # The global event may have the same first post, and so the same id.
            alerted_at = seconds_to_datetime(max(now, burst.alerted_at))
            burst.event = replace(burst.event, id=f"{burst.event.id}-r", alerted_at=alerted_at)
            burst.location_votes.set_anchor(estimate, range_km)
            burst.regional = self.has_open_events = True

    def _merge_regional_event(self, state: EventState, max_gap: float, range_km: float) -> None:
        """If a region detected the new global event `state` first, continue under the same id."""
        for first in reversed(self.list_regional_events()):
            is_recent = abs(state.started_at - first.alerted_at) <= max_gap
            is_same = is_recent and state.alerted_at <= first.expires_at
            if is_same and (estimate := first.location_votes.estimate_location()):
                first.regional, first.parent_location = False, estimate.location
                state.event = first.event
                state.post_count = max(state.post_count, first.post_count)
                state.author_count = max(state.author_count, first.author_count)
                state.location_votes.votes = first.location_votes.votes | state.location_votes.votes
                state.location_votes.set_anchor(estimate, range_km)
                return


def _has_enough_authors(
    series: TopicSeries, global_series: TopicSeries, now: float, context: DetectorContext
) -> bool:
    """Test the region's `series` against a higher minimum, since each region adds false alerts."""
    start = now - context.get_topic_windows(series.topic).rise_seconds
    encoded = (observation.post.locations for observation in series.get_observations(start, now))
    confidences = [decode_location_candidates(value).confidence for value in encoded if value]
    minutes = start // SECONDS_PER_MINUTE, now // SECONDS_PER_MINUTE + 1
    total = global_series.minute_counts.sum_range(*minutes)
    min_count = context.preset.authors + _EXTRA_AUTHORS
    return any(
        sum(value >= min_confidence for value in confidences) >= max(min_count, share * total)
        for min_confidence, share in _NOISE_SHARES.items()
    )


def _iter_locations(states: list[EventState]) -> Iterator[LocationCandidate]:
    for state in states:
        if state.parent_location:
            yield state.parent_location
        elif estimate := state.location_votes.estimate_location():
            yield estimate.location


def _choose_anchor(
    state: EventState,
    others: list[EventState],
    burst: EventState,
    default: event_location.LocationEstimate,
    range_km: float,
) -> event_location.LocationEstimate:
    """Return the location of `state`: `default`, unless its own posts contradict that."""
    votes = list(map(decode_location_candidates, state.location_votes.votes.values()))
    if burst.started_at - state.alerted_at > SUDDEN_BURST_SECONDS:
        # The event began well before the burst, whose posts are no evidence against its place.
        votes = [v for v in votes if not v.sum_probability_within(default.location, range_km)]
        return event_location.estimate_event_location(votes) or default
    if not (estimate := event_location.estimate_event_location(votes)):
        return default
    # Posts about an earlier event that is still open can outvote the few witnesses of a new one.
    cutoff = state.started_at - SUDDEN_BURST_SECONDS
    earlier = [other for other in others if other.alerted_at < cutoff <= other.expires_at]
    distances = map(estimate.location.measure_km_to, _iter_locations(earlier))
    return default if any(km <= range_km for km in distances) else estimate
