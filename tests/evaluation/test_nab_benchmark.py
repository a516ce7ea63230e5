import numpy as np
import pytest

from tocsin.detection.rate_forecaster import load_forecaster
from tocsin.evaluation.nab_benchmark import (
    NabSeries,
    compute_novelty_scores,
    compute_raw_score,
    find_detection_rows,
    normalize_score,
)
from tocsin.model_bundle import load_model

WINDOWS, ROW_COUNT = [(1000, 1099), (3000, 3099)], 5000


def compute_score(rows):
    return compute_raw_score(rows, WINDOWS, ROW_COUNT)


def test_no_detection_scores_0_and_each_window_s_first_row_scores_100():
    assert normalize_score(compute_score([]), 2) == 0
    assert normalize_score(compute_score([1000, 3000]), 2) == pytest.approx(100)


def test_only_the_earliest_detection_in_a_window_counts():
    middle = (2 / (1 + np.exp(-2.5)) - 1) / (2 / (1 + np.exp(-5)) - 1)
    assert compute_score([1050]) == compute_score([1050, 1060]) == pytest.approx(middle - 1)


def test_a_false_detection_costs_less_just_after_a_window_and_nothing_in_probation():
    assert compute_score([749]) == compute_score([])
    assert compute_score([750]) == compute_score([2000]) == pytest.approx(compute_score([]) - 0.11)
    assert compute_score([2000]) < compute_score([1110]) < compute_score([])


def test_a_record_burst_is_detected_from_the_past_alone_and_a_lesser_one_is_not():
    values = np.random.default_rng(0).poisson(20, 500).astype(float)
    values[[200, 400]] = 400, 150
    forecaster = load_forecaster(load_model())
    full_scores, prefix_scores = (
        compute_novelty_scores(NabSeries("", values[:rows], []), forecaster) for rows in (500, 201)
    )
    assert find_detection_rows(full_scores * (np.arange(500) >= 100), 2) == [200]
    assert full_scores[400] < 0.5
    np.testing.assert_allclose(prefix_scores, full_scores[:201], rtol=1e-3, atol=1e-5)
