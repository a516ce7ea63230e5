"""Areas in CAP syntax, joined by `;`: circles "LAT,LON KM" and polygons "LAT,LON LAT,LON …"."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tocsin.places.distance import compute_distance_km

LatLonArray = NDArray[np.float64]


def format_circle_area(lat: float | None, lon: float | None, radius_km: float) -> str | None:
    """Return the circle of `radius_km` around `lat` and `lon`, or None if either is None."""
    return None if lat is None or lon is None else f"{lat},{lon} {radius_km}"


def join_area_shapes(shapes: Iterable[str]) -> str | None:
    """Return the area that `shapes` cover. Raises ValueError if a shape is malformed."""
    area = ";".join(" ".join(shape.split()) for shape in shapes if shape.strip())
    return area if area and _parse_shapes(area) else None


def compute_area_center(area: str | None) -> tuple[float, float] | tuple[None, None]:
    """Return the mean latitude and longitude of the vertices of the first shape of `area`."""
    if area is None:
        return None, None
    lats, lons = _parse_shapes(area)[0][0].T
    return float(lats.mean()), float(_wrap_degrees(lons[0] + _wrap_degrees(lons - lons[0]).mean()))


def compute_distance_to_area_km(area: str, lat: float, lon: float) -> float:
    """Return the distance from `lat` and `lon` to `area`, or 0 if the point is inside."""
    return min(
        max(_compute_distance_to_polygon_km(vertices, lat, lon) - radius_km, 0)
        for vertices, radius_km in _parse_shapes(area)
    )


@lru_cache(maxsize=4096)
def _parse_shapes(area: str) -> list[tuple[LatLonArray, float]]:
    shapes = []
    for shape in area.split(";"):
        pairs = shape.split()
        radius_km = 0 if "," in pairs[-1] else float(pairs.pop())
        points = np.array([pair.split(",") for pair in pairs], float)
        if points.shape[1:] != (2,) or not ((abs(points) <= (90, 360)).all() and radius_km >= 0):
            raise ValueError(f"not a polygon or a circle: {shape:.60}")
        shapes.append((points, radius_km))
    return shapes


def _compute_distance_to_polygon_km(vertices: LatLonArray, lat: float, lon: float) -> float:
    """Find the nearest boundary point in a local planar projection, and measure on the sphere."""
    east = _wrap_degrees(vertices[0, 1] - lon) + _wrap_degrees(vertices[:, 1] - vertices[0, 1])
    lon_scale = max(np.cos(np.radians(lat)), 1e-6)
    starts = (east * lon_scale) + 1j * (vertices[:, 0] - lat)
    ends = np.roll(starts, -1)
    if abs(np.angle(ends * starts.conj()).sum()) > np.pi:  # nonzero winding number: inside
        return 0
    edges = ends - starts
    fractions = -(starts * edges.conj()).real / np.maximum(abs(edges) ** 2, 1e-18)
    nearest = min(starts + fractions.clip(0, 1) * edges, key=abs)
    return float(compute_distance_km(lat, lon, lat + nearest.imag, lon + nearest.real / lon_scale))


def _wrap_degrees(degrees: LatLonArray) -> LatLonArray:
    return (degrees + 180) % 360 - 180
