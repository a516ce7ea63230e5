import pytest

from tests.support.scored_posts import (
    make_burst_times,
    make_firsthand_posts,
    make_input_rows,
    make_scored_table,
    make_unrelated_posts,
    offset_to_datetime,
    sample_poisson_times,
)
from tocsin.detection.event_detector import detect_events
from tocsin.detection.ground_truth import OnsetLabel, match_event_labels
from tocsin.detection.offline_detection import OfflineInput
from tocsin.detection.thresholds import load_thresholds
from tocsin.detection.training.pipelines import fine_tune_on_history
from tocsin.errors import TocsinError
from tocsin.model_bundle import load_model, save_model
from tocsin.timestamps import SECONDS_PER_HOUR


def make_offline_input(posts):
    return OfflineInput(
        {name: make_input_rows(posts, name) for name in ("sequential", "paper")}, []
    )


@pytest.mark.slow
def test_labels_raise_the_threshold_above_the_false_bursts_of_a_history(tmp_path):
    false_bursts = [
        hour * SECONDS_PER_HOUR + offset for hour in range(1, 16, 3) for offset in (0, 3, 6, 9)
    ]
    onsets = [3 * SECONDS_PER_HOUR, 9 * SECONDS_PER_HOUR]
    times = [
        *sample_poisson_times(0.01, 0, 16 * SECONDS_PER_HOUR),
        *false_bursts,
        *make_burst_times(onsets[0], 40),
        *make_burst_times(onsets[1], 40),
    ]
    posts = make_unrelated_posts([0, 16 * SECONDS_PER_HOUR]) + make_firsthand_posts(times)
    base = load_model()
    labels = [OnsetLabel("onset", offset_to_datetime(time)) for time in onsets]
    trained = fine_tune_on_history(base, make_offline_input(posts), labels, seed=0)
    model = save_model(tmp_path, base, trained.to_model_files())

    before, after = (
        match_event_labels(detect_events(make_scored_table(posts), bundle).events, labels)
        for bundle in (base, model)
    )
    assert (before.detected_count, len(before.false_alerts)) == (2, 5)
    assert (after.detected_count, len(after.false_alerts)) == (2, 0)
    assert load_thresholds(model).error_mean != load_thresholds(base).error_mean


@pytest.mark.parametrize(
    "posts",
    [
        [],
        make_firsthand_posts(sample_poisson_times(1, 0, SECONDS_PER_HOUR)),
        make_unrelated_posts([0, 20 * SECONDS_PER_HOUR]),
    ],
)
def test_too_short_a_history_is_rejected(posts):
    with pytest.raises(TocsinError, match="history is too short"):
        fine_tune_on_history(load_model(), make_offline_input(posts), [], seed=0)
