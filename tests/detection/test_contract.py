"""The contract that every burst detector satisfies."""

from datetime import UTC, datetime
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.scored_posts import (
    datetime_to_offset,
    detect_in_batches,
    make_burst_times,
    make_firsthand_posts,
    make_heartbeats,
    make_input_rows,
    make_scored_table,
    make_unrelated_posts,
    offset_to_datetime,
    sample_poisson_times,
)
from tocsin.config.settings import DetectionSettings
from tocsin.detection.event_detector import BURST_DETECTORS, EventDetector, detect_events
from tocsin.timestamps import SECONDS_PER_HOUR

ONSET = 2 * SECONDS_PER_HOUR
BACKGROUND = make_unrelated_posts(
    sample_poisson_times(3, 0, 5 * SECONDS_PER_HOUR)
) + make_firsthand_posts(sample_poisson_times(0.05, 0, 5 * SECONDS_PER_HOUR, seed=1))
ONE_QUAKE = BACKGROUND + make_firsthand_posts(make_burst_times(ONSET))
TWO_QUAKES = ONE_QUAKE + make_firsthand_posts(make_burst_times(ONSET + 1500))


@pytest.fixture(scope="module", params=BURST_DETECTORS)
def detection(request):
    return DetectionSettings(detector=request.param)


def run_detector(posts, detection):
    return detect_events(make_scored_table(posts), detection=detection).events


def test_a_burst_opens_updates_and_closes_one_event(detection):
    [event] = run_detector(ONE_QUAKE, detection)
    assert ONSET <= datetime_to_offset(event.alerted_at) <= ONSET + 60
    assert (event.topic, event.status, event.delayed) == ("earthquake", "closed", False)
    assert 150 <= event.authors == event.posts <= 160
    assert event.observed > 10 * event.expected
    assert event.strength >= 1
    assert event.first_posts[0].created_at == event.started_at <= event.alerted_at
    assert event.last_post_at <= event.closed_at


def test_background_posts_raise_no_alert(detection):
    assert run_detector(BACKGROUND, detection) == []


def test_empty_input_gives_no_events_or_scores(detection):
    result = detect_events(make_scored_table([]), detection=detection)
    assert (result.events, len(result.scores)) == ([], 0)


def test_an_all_zero_history_alerts_on_a_burst_but_not_on_two_posts(detection):
    unrelated = make_unrelated_posts(sample_poisson_times(3, 0, 3 * SECONDS_PER_HOUR))
    assert run_detector(unrelated + make_firsthand_posts([ONSET, ONSET + 20]), detection) == []
    assert (
        len(run_detector(unrelated + make_firsthand_posts(make_burst_times(ONSET)), detection)) == 1
    )


def test_a_second_burst_closes_the_first_event_and_opens_another(detection):
    first, second = run_detector(TWO_QUAKES, detection)
    assert ONSET + 1500 <= datetime_to_offset(second.alerted_at) <= ONSET + 1590
    assert first.closed_at <= second.started_at
    assert not second.is_duplicate_of(first)


def test_truncating_the_input_at_an_alert_preserves_it(detection):
    for event in run_detector(TWO_QUAKES, detection):
        truncated = [post for post in TWO_QUAKES if post["created_at"] <= event.alerted_at]
        redetected = run_detector(truncated, detection)[-1]
        assert (redetected.id, redetected.alerted_at, redetected.status) == (
            event.id,
            event.alerted_at,
            "open",
        )


@settings(max_examples=12)
@given(
    split_indices=st.sets(st.integers(1, len(TWO_QUAKES) - 1) | st.integers(340, 420), max_size=10)
)
def test_any_batching_gives_the_same_events_and_scores(detection, split_indices):
    table = make_scored_table(TWO_QUAKES)
    bounds = pairwise([0, *sorted(split_indices), len(table)])
    batched = detect_in_batches([table[start:stop] for start, stop in bounds], detection)
    assert batched == detect_in_batches([table], detection)
    assert batched[0] == run_detector(TWO_QUAKES, detection)


@settings(max_examples=8)
@given(random=st.randoms(use_true_random=True))
@pytest.mark.slow
def test_posts_up_to_three_minutes_late_never_duplicate_an_alert(detection, random):
    by_arrival = sorted(
        ONE_QUAKE, key=lambda p: datetime_to_offset(p["created_at"]) + random.uniform(0, 180)
    )
    batches = [
        make_scored_table(by_arrival[start : start + 15]) for start in range(0, len(by_arrival), 15)
    ]
    [event], _ = detect_in_batches(batches, detection)
    assert event.is_duplicate_of(run_detector(ONE_QUAKE, detection)[0])


@pytest.mark.parametrize("count", [1, 600])
def test_posts_dated_2099_do_not_mask_a_later_onset(detection, count):
    future = datetime_to_offset(datetime(2099, 1, 1, tzinfo=UTC))
    table = make_scored_table(ONE_QUAKE)
    batches = [
        table[:200],
        make_scored_table(
            make_firsthand_posts(future + SECONDS_PER_HOUR * n for n in range(count))
        ),
        table[200:],
    ]
    events, _ = detect_in_batches(batches, detection)
    assert events == run_detector(ONE_QUAKE, detection)


def test_an_onset_in_an_outage_is_detected_in_recovered_posts_and_marked_delayed(detection):
    detector, outage_start, outage_end = EventDetector(None, detection), ONSET - 200, ONSET + 400
    before = [post for post in ONE_QUAKE if post["created_at"] < offset_to_datetime(outage_start)]
    during_outage = [
        post
        for post in ONE_QUAKE
        if offset_to_datetime(outage_start) <= post["created_at"] < offset_to_datetime(outage_end)
    ]
    detector.process_batch(
        make_input_rows(before, detection.detector), make_heartbeats(0, outage_start)
    )
    detector.process_batch(heartbeats=[offset_to_datetime(outage_end)])
    recovered = [post | {"received_at": offset_to_datetime(outage_end)} for post in during_outage]
    [event] = detector.process_batch(make_input_rows(recovered, detection.detector)).events
    assert event.delayed
    assert event.alerted_at == run_detector(ONE_QUAKE, detection)[0].alerted_at


def test_heartbeats_alone_close_an_event(detection):
    detector = EventDetector(None, detection)
    posts = make_unrelated_posts([0]) + make_firsthand_posts(make_burst_times(ONSET))
    [event] = detector.process_batch(
        make_input_rows(posts, detection.detector), make_heartbeats(0, ONSET + 900)
    ).events
    [updated] = detector.process_batch(
        heartbeats=make_heartbeats(ONSET + 900, ONSET + SECONDS_PER_HOUR)
    ).events
    assert (event.status, updated.status, updated.id) == ("open", "closed", event.id)


def test_scores_cover_each_counted_minute_and_flag_the_burst(detection):
    scores = detect_events(make_scored_table(ONE_QUAKE), detection=detection).scores.to_pylist()
    minutes = {datetime_to_offset(post["created_at"]) // 60 for post in ONE_QUAKE if post["topic"]}
    assert [datetime_to_offset(row["interval"]) // 60 for row in scores] == sorted(minutes)
    [burst] = [row for row in scores if row["interval"] == offset_to_datetime(ONSET)]
    assert burst["candidate"]
    assert burst["error"] == pytest.approx(burst["count"] - burst["forecast"])
    assert burst["likelihood"] < 1e-6 < scores[0]["likelihood"]
