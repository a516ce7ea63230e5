import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tocsin.discovery.image_cooccurrence_method import (
    cluster_by_kmeans,
    compute_gramian_fields,
    compute_pixel_features,
)
from tocsin.discovery.term_bursts import compute_burstiness


def test_an_image_is_the_sine_of_the_difference_of_angles():
    angles = np.arccos([0, 0.25, 1, 0.5])
    [image] = compute_gramian_fields(np.array([[2, 3, 6, 4]], np.float32), 4)
    assert image == pytest.approx(np.sin(angles[:, None] - angles), abs=1e-6)


def test_a_small_image_is_the_average_pooling_of_the_large_one():
    series = np.random.default_rng(0).random((1, 12), np.float32)
    pooled = compute_gramian_fields(series, 12)[0].reshape(4, 3, 4, 3).mean(axis=(1, 3))
    assert compute_gramian_fields(series, 4)[0] == pytest.approx(pooled, abs=1e-6)


@given(st.integers(1, 12), st.integers(1, 30), st.integers(0, 99))
def test_the_features_have_the_inner_products_of_the_images(count, length, seed):
    series = np.random.default_rng(seed).poisson(1, (count, length)).astype(np.float32)
    pixels = compute_gramian_fields(series, length).reshape(count, -1)
    features = compute_pixel_features(series)
    assert features @ features.T == pytest.approx(pixels @ pixels.T, abs=0.01)


def test_series_that_rise_at_different_times_fall_in_different_clusters():
    series = np.random.default_rng(0).poisson(1, (600, 240)).astype(np.float32)
    series[:300, 20:40] += 30
    series[300:, 150:170] += 30
    groups = cluster_by_kmeans(compute_pixel_features(series))
    assert sum(map(len, groups)) == 600
    assert all(len(set(group < 300)) == 1 for group in groups)


def test_burstiness_ranges_from_constant_to_a_spike():
    assert compute_burstiness(np.ones(240)) == -1
    assert compute_burstiness(np.eye(240)[0]) == pytest.approx(0.878, abs=0.001)
