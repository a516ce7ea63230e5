"""Classifies posts as inside or outside the affected region.

Coordinates and place tags are decisive. Other posts get an estimate from behavior, after Kumar, Hu
and Liu (2014), "A behavior analytics approach to identifying tweets from crisis regions".
"""

from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tocsin.briefing.array_selection import Mask
from tocsin.briefing.result_types import AffectedRegion, LocationBasis
from tocsin.columnar.conversion import from_numpy, to_numpy, to_scalar, to_string_array
from tocsin.detection.event import Event
from tocsin.places.distance import compute_distances_km

FloatArray = NDArray[np.float64]

LOCATION_BASES = get_args(LocationBasis)
RELIABLE_BASES = LOCATION_BASES[:2]
# An event's `radius_km` covers most of its first authors, who are only the nearest ones.
_RADIUS_FACTOR, _MIN_RADIUS_KM, _MAX_RADIUS_KM = 2, 50, 400
# Log-odds weights. The signs are from the paper; the magnitudes are assumed, not fitted.
_WEIGHTS = {"mobile": 0.5, "repost": -2, "conversation": -0.3, "hashtag": -0.3, "link": -0.3}
_PROFILE_WEIGHT, _MAX_PROBABILITY = 1.5, 0.95
_MOBILE_CLIENT = r"phone|android|ipad|\bios\b|mobile|blackberry|instagram|foursquare|tusky|ivory"


def get_affected_region(event: Event) -> AffectedRegion | None:
    """Return the affected region of `event`, or None if it has no place."""
    if event.lat is None or event.lon is None:
        return None
    radius_km = min(max(_RADIUS_FACTOR * (event.radius_km or 0), _MIN_RADIUS_KM), _MAX_RADIUS_KM)
    return AffectedRegion(event.lat, event.lon, radius_km)


def compute_km_from_center(
    region: AffectedRegion | None, lat: FloatArray, lon: FloatArray
) -> FloatArray:
    """Return the distances of `lat`, `lon` from the center of `region`, or NaN where unknown."""
    if region is None:
        return np.full(len(lat), np.nan)
    distances_km: FloatArray = compute_distances_km(lat, lon, region.lat, region.lon)
    return distances_km


def extract_behavior_features(posts: pa.Table) -> dict[str, Mask]:
    """Return the features in `_WEIGHTS`, from the `text`, `client` and `is_repost` of `posts`."""
    clients = pc.unique(posts["client"])
    mobile = clients.filter(pc.match_substring_regex(clients, _MOBILE_CLIENT, ignore_case=True))
    features = {"mobile": pc.is_in(posts["client"], mobile), "repost": posts["is_repost"]}
    for name, pattern in {"conversation": "@", "hashtag": "#", "link": r"://|\.com/"}.items():
        features[name] = pc.match_substring_regex(posts["text"], pattern)
    return {name: to_numpy(feature) for name, feature in features.items()}


def compute_inside_log_odds(posts: pa.Table) -> FloatArray:
    """Return the log-odds that each of `posts` is inside, from `firsthand` and behavior."""
    prior = to_numpy(posts["firsthand"]).astype(float).clip(1 - _MAX_PROBABILITY, _MAX_PROBABILITY)
    log_odds: FloatArray = np.log(prior / (1 - prior))
    for name, feature in extract_behavior_features(posts).items():
        log_odds += _WEIGHTS[name] * feature
    return log_odds


def append_region_columns(posts: pa.Table, region: AffectedRegion | None) -> pa.Table:
    """Append `inside` (0 to 1), `names_region` and `basis` for `region`. `posts` must have `km`."""
    km, extent_km = to_numpy(posts["km"], np.nan), to_numpy(posts["place_radius_km"])
    radius_km = region.radius_km if region else np.nan
    # A country that overlaps the region is neither near nor far.
    near = (km <= radius_km) & (extent_km <= radius_km)
    far = km - extent_km * (extent_km > radius_km) > radius_km
    exact, tagged = (is_placed_by(posts, source) & (near | far) for source in RELIABLE_BASES)

    # A post that names a place is not placed by its profile, but another with that profile may be.
    local, remote = (_match_profiles(posts, side) for side in (near, far))
    log_odds = compute_inside_log_odds(posts) + _PROFILE_WEIGHT * (local.astype(int) - remote)
    inside = np.where(exact | tagged, near, 1 / (1 + np.exp(-log_odds)))
    names_region = (km >= 0) & ~far & (extent_km <= _MAX_RADIUS_KM) & is_placed_by(posts, "text")
    basis = np.select([exact, tagged, local | remote], [0, 1, 2], 3)
    posts = posts.append_column("inside", from_numpy(inside))
    posts = posts.append_column("names_region", from_numpy(names_region))
    return posts.append_column("basis", to_string_array(LOCATION_BASES).take(from_numpy(basis)))


def is_placed_by(posts: pa.Table, source: str) -> Mask:
    """Return a mask of the `posts` whose `placed_by` is `source`."""
    return to_numpy(pc.equal(posts["placed_by"], to_scalar(source)))


def is_inside_region(posts: pa.Table) -> Mask:
    """Return a mask of the `posts` that are known or estimated to be inside the region."""
    return to_numpy(posts["inside"]) >= 0.5


def has_known_location(posts: pa.Table) -> Mask:
    """Return a mask of the `posts` whose `basis` is one of `RELIABLE_BASES`."""
    return to_numpy(pc.is_in(posts["basis"], to_string_array(RELIABLE_BASES)))


def _match_profiles(posts: pa.Table, side_mask: Mask) -> Mask:
    """Return a mask of the `posts` whose profile location placed any post in `side_mask`."""
    placed = from_numpy(is_placed_by(posts, "author_location") & side_mask)
    profiles = pc.unique(posts["author_location"].filter(placed))
    return to_numpy(pc.is_in(posts["author_location"], profiles, skip_nulls=True))
