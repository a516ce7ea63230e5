import pytest

from tests.support.scored_posts import offset_to_datetime
from tocsin.config.settings import DetectionSettings
from tocsin.detection.ground_truth import DetectionMetrics, OnsetLabel
from tocsin.evaluation.detector_benchmark import (
    cross_validate_threshold,
    evaluate_detector,
    list_alerts,
    summarize_metrics,
)
from tocsin.evaluation.labeled_recordings import load_scored_recordings
from tocsin.evaluation.unfiltered_stream_benchmark import (
    distribute_onsets_over_week,
    generate_background_week,
    score_background_posts,
)
from tocsin.model_bundle import load_model

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def recordings(data):
    return load_scored_recordings(data, load_model())


@pytest.mark.parametrize(
    ("sensitivity", "expected"),
    [("high", (11, 34, 17)), ("normal", (8, 66, 2)), ("low", (5, 300, 1))],
)
def test_ted_gives_the_figures_of_an_independent_implementation(recordings, sensitivity, expected):
    actual = summarize_metrics(
        evaluate_detector(
            recordings, load_model(), DetectionSettings(detector="ted", sensitivity=sensitivity)
        )
    )
    assert (actual["found"], round(actual["median_lag_s"]), actual["false"]) == expected


def test_the_default_finds_every_onset_early_and_each_alert_survives_a_cut(recordings, tmp_path):
    actual = summarize_metrics(evaluate_detector(recordings, load_model(), DetectionSettings()))
    assert actual["found"] == actual["onsets"] == 12
    assert actual["median_lag_s"] <= 17
    assert actual["false"] <= 1
    assert all(list_alerts(recordings, load_model(), tmp_path)["survives_cut"].to_pylist())
    assert len(list(tmp_path.glob("*.png"))) == len(recordings)


def test_a_recording_does_not_affect_its_own_threshold():
    hit, miss = (
        DetectionMetrics(((OnsetLabel("onset", offset_to_datetime(0)), event),))
        for event in ("alert", None)
    )
    sweep = {5: [hit + hit, miss], 9: [miss + miss, hit]}
    assert [metrics.detected_count for metrics in cross_validate_threshold(sweep)] == [0, 0]


def test_the_synthetic_week_has_fifty_posts_a_second_and_every_onset(data, recordings):
    rows = generate_background_week(score_background_posts(data, load_model()), seed=0).to_pandas()
    volume = rows[rows["topic"].isna()]
    assert volume["weight"].sum() / (7 * 86_400) == pytest.approx(50, rel=0.05)
    hourly = volume.groupby(volume["created_at"].dt.hour).size()
    assert hourly.max() > 3 * hourly.min()
    assert [label.kind for label in distribute_onsets_over_week(recordings)[1]].count("onset") == 12
