"""Geocodes each post from the first of its LOCATION_SOURCES that gives a location."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tocsin.columnar.conversion import from_numpy, to_numpy, to_string_array
from tocsin.places.event_location import TOWN_RADIUS_KM, LocationCandidate, PostLocationCandidates
from tocsin.places.gazetteer import CONTINENT, Floats, Ints
from tocsin.places.gazetteer_loader import load_gazetteer
from tocsin.places.geoparser import Geoparser, ToponymMatches, round_coordinates
from tocsin.places.toponym_matcher import MENTION_POST
from tocsin.places.toponym_resolver import MAX_CANDIDATES

LOCATION_SCHEMA = pa.schema(
    [
        ("place_name", pa.string()),
        ("place_country", pa.string()),
        *((name, pa.float64()) for name in ("place_lat", "place_lon", "place_radius_km")),
        ("placed_by", pa.string()),
    ]
)
LOCATION_SOURCES = ("coordinates", "place", "text", "author_location")
GEOCODER_INPUT_COLUMNS = ("lat", "lon", *LOCATION_SOURCES[1:])

# For each string column: the bias of a name's log-odds, and the maximum confidence.
_STRING_SOURCES = {"place": (5, 1.0), "text": (0, 1.0), "author_location": (1.5, 0.5)}
_LOG_ODDS_CAP = 3
_SCORE_EXPONENT = 0.7  # A town ten times as large is named less than ten times as often.
_get_geoparser = cache(Geoparser)


class PostLocations(NamedTuple):
    """Arrays with one row per post."""

    source_index: NDArray[np.int8]  # Into LOCATION_SOURCES, or -1.
    confidence: NDArray[np.float64]
    place_indices: Ints  # The best candidates, padded with -1. Coordinates have none.
    scores: Floats
    lat: NDArray[np.float64]
    lon: NDArray[np.float64]


def geocode_posts(posts: pa.Table, text_matches: ToponymMatches | None = None) -> pa.Table:
    """Append LOCATION_SCHEMA to `posts`, which has `text` and any other GEOCODER_INPUT_COLUMNS.

    Posts whose `topic` is null are skipped. `text_matches` replaces geoparsing each text alone.
    """
    has_topics = "topic" in posts.column_names
    mask = to_numpy(posts["topic"].is_valid()) if has_topics else np.ones(len(posts), bool)
    locations = _locate_posts(posts, mask, text_matches)
    best, is_located = locations.place_indices[:, 0], locations.source_index >= 0
    radius_km = np.where(best >= 0, load_gazetteer().radius_km[best].round(), 0).astype(float)
    columns = [
        *load_gazetteer().get_names_and_countries(from_numpy(best, best >= 0)).values(),
        *(from_numpy(column, is_located) for column in (locations.lat, locations.lon, radius_km)),
        to_string_array(LOCATION_SOURCES).take(from_numpy(locations.source_index, is_located)),
    ]
    posts = posts.drop_columns(list(set(LOCATION_SCHEMA.names) & set(posts.column_names)))
    for field, column in zip(LOCATION_SCHEMA, columns, strict=True):
        posts = posts.append_column(field, column)
    return posts


def geocode_with_toponyms(posts: pa.Table, geoparser: Geoparser) -> pa.Table:
    """Return the `places` that `geoparser` finds in each of `posts`, then LOCATION_SCHEMA."""
    matches = geoparser.find_toponyms(posts["text"])
    inputs = posts.select([name for name in GEOCODER_INPUT_COLUMNS if name in posts.column_names])
    locations = geocode_posts(inputs, matches).select(LOCATION_SCHEMA.names)
    return locations.add_column(0, "places", geoparser.matches_to_list_array(matches, len(posts)))


def encode_location_candidates(posts: pa.Table, mask: NDArray[np.bool_]) -> list[str | None]:
    """Return PostLocationCandidates as JSON for the `posts` in `mask` that have a location."""
    encoded: list[str | None] = [None] * len(posts)
    locations = _locate_posts(posts, mask)
    rows = np.flatnonzero(locations.source_index >= 0)
    scores = locations.scores[rows]
    weights = 10 ** (_SCORE_EXPONENT * (scores - scores[:, :1]).astype(float))
    weights /= weights.sum(axis=1, keepdims=True)
    # Two decimals, about 1 km, locate an event without revealing an author's home.
    columns: list[NDArray[Any]] = [locations.confidence, locations.lat, locations.lon]
    columns = [rows, locations.place_indices[rows], weights, *(column[rows] for column in columns)]
    values = (column.round(2).tolist() for column in columns)
    for row, places, shares, confidence, lat, lon in zip(*values, strict=True):
        pairs = zip(places, shares, strict=True)
        named = [(_build_candidate(place), share) for place, share in pairs if share and place >= 0]
        candidates = tuple(named) or ((LocationCandidate("", lat, lon, TOWN_RADIUS_KM), 1),)
        encoded[row] = msgspec.json.encode(PostLocationCandidates(confidence, candidates)).decode()
    return encoded


def _locate_posts(
    posts: pa.Table, mask: NDArray[np.bool_], text_matches: ToponymMatches | None = None
) -> PostLocations:
    count, columns = len(posts), set(posts.column_names)
    lat, lon = (
        to_numpy(posts[name], np.nan).astype(float) if name in columns else np.full(count, np.nan)
        for name in ("lat", "lon")
    )
    # Exports write zeros for a post that has no coordinates.
    has_coordinates = mask & (abs(lat) <= 90) & (abs(lon) <= 180) & ((lat != 0) | (lon != 0))
    source_index, confidence = has_coordinates.astype(np.int8) - 1, has_coordinates.astype(float)
    places = np.full((count, MAX_CANDIDATES), -1, np.int32)
    scores = np.zeros(places.shape, np.float32)
    for name, (bias, max_confidence) in _STRING_SOURCES.items():
        if name not in columns:
            continue
        pending = mask & (source_index < 0) & to_numpy(posts[name].is_valid())
        if name == "text" and text_matches:
            matches, rows = text_matches, np.arange(count)
        elif pending.any():
            matches = _get_geoparser().find_toponyms(posts[name].filter(from_numpy(pending)), bias)
            rows = np.flatnonzero(pending)
        else:
            continue
        best = _select_best_mentions(matches)
        best = best[pending[rows[matches.mentions[best, MENTION_POST]]]]
        rows = rows[matches.mentions[best, MENTION_POST]]
        source_index[rows] = LOCATION_SOURCES.index(name)
        confidence[rows] = max_confidence / (1 + np.exp(-matches.log_odds[best]))
        places[rows], scores[rows] = matches.place_indices[best], matches.scores[best]
    if (named := places[:, 0] >= 0).any():
        lat[named] = round_coordinates(load_gazetteer().lat[places[named, 0]])
        lon[named] = round_coordinates(load_gazetteer().lon[places[named, 0]])
    return PostLocations(source_index, confidence, places, scores, lat, lon)


def _select_best_mentions(matches: ToponymMatches) -> NDArray[np.intp]:
    """Return one row per post: the smallest kind of place, unless a larger is far more probable."""
    kinds = load_gazetteer().kind[matches.place_indices[:, 0]]
    post_indices = matches.mentions[:, MENTION_POST]
    order = np.lexsort((kinds - np.minimum(matches.log_odds, _LOG_ODDS_CAP), post_indices))
    order = order[kinds[order] != CONTINENT]
    return np.asarray(order[np.diff(post_indices[order], prepend=-1) > 0])


@lru_cache(maxsize=16_384)
def _build_candidate(place: int) -> LocationCandidate:
    gazetteer = load_gazetteer()
    lat, lon = (round(float(axis[place]), 2) for axis in (gazetteer.lat, gazetteer.lon))
    radius_km = round(float(gazetteer.radius_km[place]))
    return LocationCandidate(gazetteer.format_label(place), lat, lon, radius_km)
