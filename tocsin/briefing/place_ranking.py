"""Ranks the towns that an event's posts come from, and those that they name."""

from functools import lru_cache

import numpy as np
import pyarrow as pa

from tocsin.briefing import region_classifier as regions
from tocsin.briefing.array_selection import IntArray, sample_evenly, take_texts
from tocsin.briefing.result_types import PlaceSummary
from tocsin.columnar.conversion import to_numpy
from tocsin.detection.event import Event
from tocsin.places.event_location import TOWN_RADIUS_KM
from tocsin.places.gazetteer import TOWN
from tocsin.places.gazetteer_loader import load_gazetteer
from tocsin.places.geoparser import Geoparser, round_coordinates
from tocsin.places.toponym_matcher import MENTION_POST

_CELLS_PER_DEGREE, _MAX_CELLS = 20, 1000
_MAX_GEOPARSED_POSTS, _NEARBY_RADIUS_FACTOR = 20_000, 1.5


def origins(posts: pa.Table, event: Event, count: int = 10) -> list[PlaceSummary]:
    """Return the towns with the most authors, by coordinates, place tags and profiles.

    Args:
        posts: A result of `event_posts`.
        event: The event from whose center `km` is measured.
        count: The maximum number of towns.
    """
    sources = (*regions.RELIABLE_BASES, "author_location")
    located = np.any([regions.is_placed_by(posts, source) for source in sources], axis=0)
    rows = np.flatnonzero(located & (to_numpy(posts["place_radius_km"]) <= 3 * TOWN_RADIUS_KM))
    lat, lon = (to_numpy(posts[axis])[rows] for axis in ("place_lat", "place_lon"))
    towns = find_nearest_towns(lat, lon)
    return _rank_towns(posts, event, rows[towns >= 0], towns[towns >= 0], count)


def named_places(posts: pa.Table, event: Event, count: int = 10) -> list[PlaceSummary]:
    """Return the towns in and near the affected region that the most authors name.

    Args:
        posts: A result of `event_posts`. For a large event, only an even sample is counted.
        event: The event that defines the region.
        count: The maximum number of towns.
    """
    sample = sample_evenly(np.arange(len(posts)), _MAX_GEOPARSED_POSTS)
    toponyms = Geoparser().find_toponyms(take_texts(posts, sample))
    gazetteer, candidates = load_gazetteer(), toponyms.place_indices
    is_town = gazetteer.kind[candidates] == TOWN
    eligible = (candidates >= 0) & is_town & is_town[:, :1]
    if region := regions.get_affected_region(event):
        # An ambiguous name resolves to the town near the event.
        lat, lon = (round_coordinates(axis[candidates]) for axis in (gazetteer.lat, gazetteer.lon))
        km = regions.compute_km_from_center(region, lat, lon)
        eligible &= km <= _NEARBY_RADIUS_FACTOR * region.radius_km
    matched = np.flatnonzero(eligible.any(axis=1))
    towns = candidates[matched, eligible[matched].argmax(axis=1)]
    return _rank_towns(posts, event, sample[toponyms.mentions[matched, MENTION_POST]], towns, count)


def find_nearest_towns(
    lat: regions.FloatArray, lon: regions.FloatArray, max_cells: int | None = _MAX_CELLS
) -> IntArray:
    """Return the town index at each `lat`, `lon` in the `max_cells` fullest grid cells, else -1."""
    north, east = (np.round(axis * _CELLS_PER_DEGREE).astype(np.int64) for axis in (lat, lon))
    _, first_rows, cells, sizes = np.unique(north * 2**16 + east, True, True, True)
    towns = np.full(len(first_rows), -1)
    for cell in np.argsort(-sizes, kind="stable")[:max_cells]:
        towns[cell] = _find_cell_town(int(north[first_rows[cell]]), int(east[first_rows[cell]]))
    point_towns: IntArray = towns[cells]
    return point_towns


def find_nearest_town_name(lat: float, lon: float) -> str | None:
    """Return the name of the town at `lat`, `lon`. For privacy, a brief is never more precise."""
    town = _find_cell_town(round(lat * _CELLS_PER_DEGREE), round(lon * _CELLS_PER_DEGREE))
    return load_gazetteer().format_label(town) if town >= 0 else None


@lru_cache(maxsize=65_536)
def _find_cell_town(north: int, east: int) -> int:
    town = load_gazetteer().find_major_town(north / _CELLS_PER_DEGREE, east / _CELLS_PER_DEGREE)
    return -1 if town is None else town


def _rank_towns(
    posts: pa.Table, event: Event, rows: IntArray, row_towns: IntArray, count: int
) -> list[PlaceSummary]:
    """Rank `row_towns`, which has a town for each of `rows`, by distinct authors and posts."""
    gazetteer = load_gazetteer()
    keys, author_ids = row_towns.astype(np.int64) << 32, to_numpy(posts["voice"])[rows]
    towns, post_counts = np.unique(np.unique(keys | rows) >> 32, return_counts=True)
    _, author_counts = np.unique(np.unique(keys | author_ids) >> 32, return_counts=True)
    lat, lon = round_coordinates(gazetteer.lat[towns]), round_coordinates(gazetteer.lon[towns])
    km = regions.compute_km_from_center(regions.get_affected_region(event), lat, lon)
    return [
        PlaceSummary(
            name=gazetteer.format_label(towns[index]),
            lat=float(lat[index]),
            lon=float(lon[index]),
            posts=int(post_counts[index]),
            authors=int(author_counts[index]),
            km=None if np.isnan(km[index]) else float(km[index].round()),
        )
        for index in np.lexsort((-post_counts, -author_counts))[:count]
    ]
