"""Estimates an event's location from its posts. It imports no Numba, so a driver can use it."""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np

from tocsin.places.distance import compute_distance_km
from tocsin.places.gazetteer_loader import load_gazetteer

TOWN_RADIUS_KM = 10
MEDIUM_CONFIDENCE, HIGH_CONFIDENCE = 0.4, 0.6  # An `author_location` never reaches the second.
_MIN_VOTES, _MAX_VOTES, _MAX_CENTERS = 2, 128, 24
_LABEL_KM, _NEAR_KM, _AGREEMENT_KM = 20, 200, 600
_LIKELIHOOD_RATIO = 10  # Of a post naming the event's area rather than any other.
_MIN_CONFIDENCE, _RADIUS_QUANTILE = 0.35, 0.8


class LocationCandidate(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A circle on the globe. `label` is empty if it comes from coordinates."""

    label: str
    lat: float
    lon: float
    radius_km: float

    def measure_km_to(self, other: LocationCandidate) -> float:
        """Return the distance to the center of `other`."""
        return compute_distance_km(self.lat, self.lon, other.lat, other.lon)

    def is_within(self, center: LocationCandidate, km: float) -> bool:
        """Return whether any part of this circle is within `km` of `center`."""
        return self.measure_km_to(center) <= km + self.radius_km


class PostLocationCandidates(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The possible locations of one post."""

    confidence: float  # The probability that one of `candidates` is correct.
    candidates: tuple[tuple[LocationCandidate, float], ...]  # With their shares, largest first.

    def sum_probability_within(self, center: LocationCandidate, km: float) -> float:
        """Return the total share of the candidates that are within `km` of `center`."""
        return sum(share for place, share in self.candidates if place.is_within(center, km))

    def get_confident_candidate(
        self, km: float, min_confidence: float = HIGH_CONFIDENCE
    ) -> LocationCandidate | None:
        """Return the best candidate, if the post is within `km` of it with `min_confidence`."""
        best = self.candidates[0][0]
        is_precise = self.confidence >= min_confidence and best.radius_km <= km
        return best if is_precise and self.sum_probability_within(best, km) >= 0.8 else None


@lru_cache(maxsize=4096)
def decode_location_candidates(encoded: str) -> PostLocationCandidates:
    """Parse `encoded`, an item from `post_geocoder.encode_location_candidates`."""
    return msgspec.json.decode(encoded, type=PostLocationCandidates)


class LocationEstimate(NamedTuple):
    """An event's estimated location."""

    location: LocationCandidate
    confidence: float


class LocationVotes(msgspec.Struct, rename={"cached": "counted", "max_anchor_km": "reach_km"}):
    """The encoded location candidates of an event's first authors, who are the nearest to it."""

    votes: dict[int, str] = {}
    anchor: LocationEstimate | None = None  # If set, only votes within `max_anchor_km` of it count.
    max_anchor_km: float = 0
    cached: tuple[int, LocationEstimate | None] = (0, None)  # A vote count, and its estimate.

    def add_vote(self, author: int, vote: str | None) -> None:
        """Record `vote`, unless `author` has already voted."""
        if vote and len(self.votes) < _MAX_VOTES and self._is_in_range(vote):
            self.votes.setdefault(author, vote)

    def set_anchor(self, anchor: LocationEstimate, km: float) -> None:
        """Restrict past and future votes to within `km` of `anchor`."""
        self.anchor, self.max_anchor_km, self.cached = anchor, km, (0, None)
        self.votes = {voter: vote for voter, vote in self.votes.items() if self._is_in_range(vote)}

    def estimate_location(self) -> LocationEstimate | None:
        """Return the estimate, or the anchor (which may be None) while too few votes agree."""
        if self.cached[0] != len(self.votes):
            votes = list(map(decode_location_candidates, self.votes.values()))
            estimate = estimate_event_location(votes, self.anchor, self.max_anchor_km)
            self.cached = len(votes), estimate
        return self.cached[1] or self.anchor

    def _is_in_range(self, vote: str) -> bool:
        if not self.anchor:
            return True
        candidates = decode_location_candidates(vote)
        return candidates.sum_probability_within(self.anchor.location, self.max_anchor_km) > 0


def estimate_event_location(
    votes: list[PostLocationCandidates], anchor: LocationEstimate | None = None, km: float = 0
) -> LocationEstimate | None:
    """Return the area that best explains `votes` jointly, within `km` of `anchor` if given."""
    weights: dict[LocationCandidate, float] = defaultdict(float)
    for vote in votes:
        for place, share in vote.candidates:
            if not anchor or place.is_within(anchor.location, km):
                weights[place] += vote.confidence * share
    if len(votes) < _MIN_VOTES or not weights:
        return None
    # A country is less specific than a town.
    specificity = {place: _NEAR_KM / (_NEAR_KM + place.radius_km) for place in weights}
    scores = {place: weight * specificity[place] for place, weight in weights.items()}

    def compute_log_likelihood(center: LocationCandidate) -> float:
        near = {place: specificity[place] for place in weights if place.is_within(center, _NEAR_KM)}
        support = [
            vote.confidence * sum(near.get(place, 0) * share for place, share in vote.candidates)
            for vote in votes
        ]
        return float(np.log1p(_LIKELIHOOD_RATIO * np.array(support)).sum())

    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    center = max(ranked[:_MAX_CENTERS], key=compute_log_likelihood)
    shares = [vote.sum_probability_within(center, _AGREEMENT_KM) for vote in votes]
    # Agreement raises an ambiguous name's share. The prior is one dissenting vote.
    agreement = sum(vote.confidence * share**0.5 for vote, share in zip(votes, shares, strict=True))
    confidence = agreement / (sum(vote.confidence for vote in votes) + 1)
    if confidence < _MIN_CONFIDENCE or np.count_nonzero(shares) < _MIN_VOTES:
        return None

    near = [place for place in weights if place.is_within(center, _NEAR_KM)]
    # Longitudes are relative to the center's, or the mean across the antimeridian would be 0.
    points = [(place.lat, (place.lon - center.lon + 180) % 360) for place in near]
    point_weights = [scores[place] * specificity[place] for place in near]
    lat, east = np.average(points, axis=0, weights=point_weights).tolist()
    mean = LocationCandidate("", round(lat, 2), round((center.lon + east) % 360 - 180, 2), 0)
    agreeing = {place: scores[place] for place in weights if place.is_within(center, _AGREEMENT_KM)}
    extents = [place.measure_km_to(mean) + place.radius_km for place in agreeing]
    extent_weights = list(agreeing.values())
    radius = np.quantile(extents, _RADIUS_QUANTILE, weights=extent_weights, method="inverted_cdf")
    label = max(near, key=lambda p: scores[p] / (_LABEL_KM + p.measure_km_to(mean))).label
    if not label:
        town = load_gazetteer().find_major_town(mean.lat, mean.lon)
        label = f"{mean.lat}, {mean.lon}" if town is None else load_gazetteer().format_label(town)
    location = LocationCandidate(label, mean.lat, mean.lon, float(np.round(radius)))
    return LocationEstimate(location, round(confidence, 2))
