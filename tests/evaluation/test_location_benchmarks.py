import pytest

from tocsin.evaluation.event_location_benchmark import evaluate_onset_locations
from tocsin.evaluation.place_name_benchmark import MAX_LOCATION_ERROR_KM, evaluate_place_names
from tocsin.model_bundle import load_model

pytestmark = pytest.mark.slow


def test_names_are_found_and_towns_are_placed_on_the_dev_split(data):
    *disasters, overall = evaluate_place_names(data, "dev").to_pylist()
    assert len(disasters) == 19
    assert overall["f1"] >= 0.8
    assert overall["near_of_found"] >= 0.9


def test_nine_onsets_of_twelve_are_placed_within_a_hundred_miles(data):
    errors_km = evaluate_onset_locations(data, load_model())["km_off"].to_pylist()
    assert len(errors_km) == 12
    assert sum(km is not None and km <= MAX_LOCATION_ERROR_KM for km in errors_km) >= 9
