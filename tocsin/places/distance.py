"""Great-circle distances by the haversine formula."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

EARTH_RADIUS_KM = 6371


def _create_haversine(functions: ModuleType, minimum: Any) -> Callable[[Any, Any, Any, Any], Any]:
    """Bind the formula to `math` for scalars, which is ten times as fast on them, or to NumPy."""
    radians, sin, cos = functions.radians, functions.sin, functions.cos

    def compute_km(lat: Any, lon: Any, other_lat: Any, other_lon: Any) -> Any:
        """Return the distance from (`lat`, `lon`) to (`other_lat`, `other_lon`), in degrees."""
        north, east = radians(lat - other_lat), radians(lon - other_lon)
        east_scale = cos(radians(lat)) * cos(radians(other_lat))
        haversine = minimum(sin(north / 2) ** 2 + east_scale * sin(east / 2) ** 2, 1.0)
        return 2 * EARTH_RADIUS_KM * functions.asin(functions.sqrt(haversine))

    return compute_km


compute_distance_km: Callable[[float, float, float, float], float] = _create_haversine(math, min)
compute_distances_km = _create_haversine(np, np.minimum)  # Takes arrays as well as scalars.
