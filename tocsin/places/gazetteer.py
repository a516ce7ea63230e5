"""The index of places and their names, as arrays."""

from math import cos, radians
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

PLACE_KINDS = ("town", "region", "country", "continent")
TOWN, REGION, COUNTRY, CONTINENT = range(4)
BUCKET_BITS, MAX_NAME_WORDS = 20, 8
_KM_PER_DEGREE, _MAX_TOWN_KM = 111.2, 50

Floats = NDArray[np.float32]
Ints = NDArray[np.int32]


class Gazetteer(NamedTuple):
    """Arrays for Numba. A key is the hash of a name, of its first words, or of a context word."""

    char_table: NDArray[np.uint32]
    bucket_offsets: Ints  # Into `keys`, by the top BUCKET_BITS bits of a key.
    keys: NDArray[np.uint64]  # Sorted.
    # One row per key:
    roles: NDArray[np.uint8]
    log_odds: Floats  # That the key refers to a place, before any context is known.
    candidate_offsets: Ints
    # One row per candidate place of each key, most probable first:
    candidates: Ints
    priors: Floats
    # One row per place, from south to north:
    lat: Floats
    lon: Floats
    radius_km: Floats
    log_population: Floats
    kind: NDArray[np.uint8]
    country: Ints  # Countries and districts share one range of ids.
    district: Ints
    country_code: NDArray[np.uint8]  # Two letters per row.
    name_offsets: Ints
    name_bytes: NDArray[np.uint8]

    def get_names_and_countries(self, places: pa.Array) -> dict[str, pa.Array]:
        """Return the `name` and the `country` code of each index in `places`."""
        count = len(self.lat)
        buffers = [None, pa.py_buffer(self.name_offsets), pa.py_buffer(self.name_bytes)]
        names = pa.Array.from_buffers(pa.string(), count, buffers)
        codes = pa.Array.from_buffers(pa.binary(2), count, [None, pa.py_buffer(self.country_code)])
        return {"name": names.take(places), "country": codes.take(places).cast(pa.string())}

    def format_label(self, place: int) -> str:
        """Return a label such as "Napa, US" for the index `place`."""
        name = self.name_bytes[self.name_offsets[place] : self.name_offsets[place + 1]].tobytes()
        code = b"" if self.kind[place] >= COUNTRY else b", " + self.country_code[place].tobytes()
        return (name + code).decode()

    def find_major_town(self, lat: float, lon: float) -> int | None:
        """Return the index of the best town near (`lat`, `lon`), by distance and population."""
        margin = _MAX_TOWN_KM / _KM_PER_DEGREE
        south, north = self.lat.searchsorted(np.array([lat - margin, lat + margin], np.float32))
        east = ((self.lon[south:north] - lon + 180) % 360 - 180) * cos(radians(lat))
        distance_km = np.hypot(self.lat[south:north] - lat, east) * _KM_PER_DEGREE
        near = np.flatnonzero((distance_km <= _MAX_TOWN_KM) & (self.kind[south:north] == TOWN))
        scores = self.log_population[south + near] - 2 * np.log10(distance_km[near] + 3)
        return int(south + near[scores.argmax()]) if len(near) else None
