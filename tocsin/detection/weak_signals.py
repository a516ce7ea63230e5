"""Weak signals, as in LITMUS (Musaev et al.): events too small for a burst, such as a landslide.

Two confident posts that agree on a place open a weak event, unless they are near-duplicates. A
later burst in the same place inherits its id, so that one occurrence stays one event.
"""

from collections.abc import Iterable, Iterator

from msgspec import Struct, field
from msgspec.structs import replace

from tocsin.detection.event import WEAK_EVENT_SEPARATION_KM
from tocsin.detection.event_tracker import EventState, create_event_state
from tocsin.detection.input_rows import PostFeatures
from tocsin.detection.topic_series import Burst, DetectorContext
from tocsin.places.event_location import LocationCandidate, decode_location_candidates
from tocsin.timestamps import SECONDS_PER_DAY

_MAX_RADIUS_KM, _MAX_UNMATCHED_POSTS, _MAX_EVENTS = 150, 256, 64
_MAX_SHARED_SHINGLES = 0.5  # as a share of the shorter post's shingles


class WeakSignalTracker(Struct):
    """One topic's unmatched posts and open weak events, each with its location."""

    unmatched: list[tuple[PostFeatures, LocationCandidate]] = field(default=[], name="waiting")
    event_states: list[tuple[EventState, LocationCandidate]] = field(default=[], name="episodes")

    def process_post(
        self, post: PostFeatures, bursts: Iterable[EventState], context: DetectorContext
    ) -> Iterator[EventState]:
        """Yield the weak event that `post` joins, or opens unless one of `bursts` explains it."""
        candidates = decode_location_candidates(post.locations) if post.locations else None
        if not candidates or not (place := candidates.get_confident_candidate(_MAX_RADIUS_KM)):
            return
        now = post.timestamp
        ongoing = (burst for burst in bursts if burst.started_at <= now <= burst.expires_at)
        estimates = [burst.location_votes.estimate_location() for burst in ongoing]
        is_explained = any(not e or _is_near(place, e.location) for e in estimates)
        for state, location in self.event_states:
            is_ongoing = state.started_at - SECONDS_PER_DAY <= now <= state.expires_at
            if is_ongoing and _is_near(place, location):
                state.add_post(post)
                if not is_explained:
                    state.expires_at = max(state.expires_at, now + SECONDS_PER_DAY)
                yield state
                return
        if is_explained:
            return
        for other, location in self.unmatched:
            is_recent = abs(now - other.timestamp) <= SECONDS_PER_DAY
            if is_recent and _is_near(place, location) and _are_independent(post, other):
                self.event_states.append((_create_weak_event(other, post, context), place))
                self.unmatched = [pair for pair in self.unmatched if not _is_near(place, pair[1])]
                yield self.event_states[-1][0]
                break
        else:
            self.unmatched = [*self.unmatched[1 - _MAX_UNMATCHED_POSTS :], (post, place)]
        if len(self.event_states) > _MAX_EVENTS:
            expiry_times = [state.expires_at for state, _ in self.event_states]
            evicted, _ = self.event_states.pop(expiry_times.index(min(expiry_times)))
            evicted.closed = True
            yield evicted

    def transfer_id_to_burst(self, burst: EventState) -> None:
        """Replace the weak event that the new `burst` confirms, if any, and give `burst` its id."""
        if estimate := burst.location_votes.estimate_location():
            for state, location in self.event_states:
                is_ongoing = state.started_at <= burst.alerted_at <= state.expires_at
                if is_ongoing and _is_near(estimate.location, location):
                    burst.event = replace(burst.event, id=state.event.id)
                    self.event_states.remove((state, location))
                    return

    def close_expired_events(self, watermark: float) -> Iterator[EventState]:
        """Close and yield the events that had no post in the day before `watermark`."""
        for state, _ in self.event_states:
            yield from state.close_if_expired(watermark)
        self.event_states = [pair for pair in self.event_states if not pair[0].closed]


def _is_near(location: LocationCandidate, other: LocationCandidate) -> bool:
    return location.is_within(other, WEAK_EVENT_SEPARATION_KM + other.radius_km)


def _are_independent(post: PostFeatures, other: PostFeatures) -> bool:
    shared_count = len(set(post.shingles) & set(other.shingles))
    max_shared_count = _MAX_SHARED_SHINGLES * min(len(post.shingles), len(other.shingles))
    return post.author_hash != other.author_hash and shared_count <= max_shared_count


def _create_weak_event(
    earlier: PostFeatures, post: PostFeatures, context: DetectorContext
) -> EventState:
    posts = sorted((earlier, post), key=lambda item: (item.timestamp, item.id))
    pair = Burst(posts[0].timestamp, posts[1].timestamp, observed=2, expected=0, strength=0)
    state = create_event_state(post.weak_topic or "", posts, pair, post.received_at, context)
    state.event = replace(state.event, id=f"{state.event.id}-w", weak=True)
    state.expires_at += SECONDS_PER_DAY
    return state
