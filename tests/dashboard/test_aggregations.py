import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tocsin.dashboard.queries.aggregations import TimeBins
from tocsin.timestamps import MICROS_PER_DAY, TimeRange


@given(st.integers(-(10**15), 10**16), st.integers(0, 40_000 * MICROS_PER_DAY), st.integers(2, 500))
def test_bins_cover_any_time_range_within_max_bins(first, length, max_bins):
    bins = TimeBins.from_time_range(TimeRange(first, first + length), max_bins)
    assert bins.bin_count <= max_bins
    assert bins.compute_histogram(np.array([first - 1, first, first + length])).sum() == 2
