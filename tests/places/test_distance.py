import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tocsin.places.distance import compute_distance_km, compute_distances_km

POINTS = st.tuples(st.floats(-90, 90), st.floats(-180, 180))


@pytest.mark.parametrize("compute_km", [compute_distance_km, compute_distances_km])
@pytest.mark.parametrize(
    ("start", "end", "expected_km"),
    [
        ((0, 179.5), (0, -179.5), 111.195),  # One degree of a great circle.
        ((60, 135), (60, -135), 4604.540),  # acos(0.75) radians, by the spherical law of cosines.
    ],
)
def test_distance_across_antimeridian(compute_km, start, end, expected_km):
    assert compute_km(*start, *end) == pytest.approx(expected_km, abs=0.001)
    assert compute_km(*end, *start) == pytest.approx(expected_km, abs=0.001)


@given(POINTS, st.lists(POINTS, min_size=1))
@example((8.0, 20.0), [(8.0, 20.0), (-8.0, -160.0)])  # The point itself, and its antipode.
def test_array_form_matches_scalar_form(origin, points):
    expected = [compute_distance_km(*point, *origin) for point in points]
    actual = compute_distances_km(*np.array(points).T, *origin)
    # Near the antipode, a rounding error of one ulp changes the distance by about 0.2 m.
    assert actual.tolist() == pytest.approx(expected, abs=0.001)
