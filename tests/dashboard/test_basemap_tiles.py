import json
from math import asinh, pi, radians, tan

import numpy as np
import pytest
from matplotlib.path import Path

from tocsin.dashboard.views.basemap_tiles import TILE_EXTENT, build_tile_json


def locate_point(lat, lon, z):
    """Return the tile that contains `lat`, `lon` at zoom `z`, and the point's tile coordinates."""
    x, y = (lon / 360 + 0.5) * 2**z, (0.5 - asinh(tan(radians(lat))) / (2 * pi)) * 2**z
    tile = json.loads(build_tile_json(z, int(x), int(y)))
    return tile, (x % 1 * TILE_EXTENT, y % 1 * TILE_EXTENT)


@pytest.mark.parametrize("z", [0, 3, 6, 10])
@pytest.mark.parametrize(
    ("lat", "lon", "is_land"),
    [(47.9, 106.9, True), (-23.7, 133.9, True), (30, -150, False), (42, 50.5, False)],
    ids=["Mongolia", "Australia", "the Pacific", "the Caspian"],
)
def test_land_and_water_are_correct_when_the_coast_is_outside_the_tile(lat, lon, is_land, z):
    tile, point = locate_point(lat, lon, z)
    enclosing = [
        shore
        for shore in tile["shores"]
        if Path(np.reshape(shore["ring"], (-1, 2))).contains_point(point)
    ]
    assert (bool(enclosing) and not enclosing[-1]["water"]) == is_land


def test_low_zoom_labels_only_cities():
    zoomed_in, zoomed_out = (
        [name for name, *_ in locate_point(38.3, -122.29, z)[0]["towns"]] for z in (8, 3)
    )
    assert "Napa" in zoomed_in
    assert "Napa" not in zoomed_out
    assert "Los Angeles" in zoomed_out


@pytest.mark.parametrize("coordinates", [(-1, 0, 0), (1, 2, 0), (1, 0, -1), (99, 0, 0)])
def test_out_of_range_tile_is_rejected(coordinates):
    with pytest.raises(ValueError, match="no tile"):
        build_tile_json(*coordinates)
