import numpy as np
import pytest

from tests.support.scored_posts import (
    datetime_to_offset,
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
from tocsin.detection.event_detector import EventDetector, detect_events
from tocsin.detection.source_state import Heartbeat, SourceState
from tocsin.model_bundle import ModelBundle, load_model
from tocsin.timestamps import SECONDS_PER_HOUR

QUIET = make_unrelated_posts(sample_poisson_times(2, 0, 4 * SECONDS_PER_HOUR))
HEADLINE = "The ground is shaking in the capital and thousands of people are running outside"


def detect_alert_offsets(posts, **detection):
    events = detect_events(
        make_scored_table(posts), detection=DetectionSettings(**detection)
    ).events
    return [datetime_to_offset(event.alerted_at) for event in events]


def test_the_third_author_on_a_quiet_stream_raises_the_alert():
    assert detect_alert_offsets(
        QUIET
        + make_firsthand_posts(
            [SECONDS_PER_HOUR, SECONDS_PER_HOUR + 5, SECONDS_PER_HOUR + 9, SECONDS_PER_HOUR + 12]
        )
    ) == [SECONDS_PER_HOUR + 9]


def test_timestamps_truncated_to_minutes_cause_no_false_burst():
    times = np.concatenate(
        [
            sample_poisson_times(15, 0, 2 * SECONDS_PER_HOUR),
            sample_poisson_times(200, SECONDS_PER_HOUR, SECONDS_PER_HOUR + 120),
        ]
    )
    # A recording that starts at such a high rate starts with an event.
    assert [time // 60 for time in detect_alert_offsets(make_firsthand_posts(times))] == [0, 60]
    assert detect_alert_offsets(make_firsthand_posts(times // 60 * 60)) == [0, SECONDS_PER_HOUR]


def test_a_recording_that_begins_with_the_onset_alerts():
    [alert] = detect_alert_offsets(make_firsthand_posts(make_burst_times(0)))
    assert alert < 10


@pytest.mark.parametrize(
    "fields",
    [{"author": "one"}, {"text": HEADLINE}, {"firsthand": 0.05}],
    ids=["one account", "one headline", "not first-hand"],
)
def test_posts_that_are_not_independent_and_firsthand_open_no_event(fields):
    assert (
        detect_alert_offsets(
            QUIET + make_firsthand_posts(make_burst_times(SECONDS_PER_HOUR), **fields)
        )
        == []
    )


def test_a_headline_counts_once_regardless_of_links_and_mentions():
    copies = [
        post | {"text": f"@reader{n} {HEADLINE.upper()}!! https://t.example/{n}"}
        for n, post in enumerate(make_firsthand_posts(make_burst_times(SECONDS_PER_HOUR)))
    ]
    assert detect_alert_offsets(QUIET + copies) == []


def test_fragments_of_a_long_post_are_discounted_but_a_repeated_short_post_counts():
    words = HEADLINE.split()
    texts = [HEADLINE, *(" ".join(words[start : start + 5]) for start in range(9))]
    posts = make_firsthand_posts(SECONDS_PER_HOUR + np.arange(10))
    quotes = [post | {"text": text} for post, text in zip(posts, texts, strict=True)]
    assert detect_alert_offsets(QUIET + quotes) == []
    assert (
        detect_alert_offsets(
            QUIET + [post | {"text": "did you feel that quake?"} for post in posts]
        )
        != []
    )


def test_posts_without_an_author_count_as_distinct_authors():
    assert (
        len(
            detect_alert_offsets(
                QUIET + make_firsthand_posts(make_burst_times(SECONDS_PER_HOUR), author=None)
            )
        )
        == 1
    )


def test_a_higher_sensitivity_never_alerts_later():
    posts = QUIET + make_firsthand_posts(SECONDS_PER_HOUR + 14 * np.arange(12))
    low, normal, high = (
        detect_alert_offsets(posts, sensitivity=name)[0] for name in ("low", "normal", "high")
    )
    assert high <= normal < low


def test_an_aftershock_is_detected_during_the_main_shock_event():
    main_shock_posts = make_firsthand_posts(
        make_burst_times(SECONDS_PER_HOUR, 400)
    ) + make_firsthand_posts(sample_poisson_times(2, SECONDS_PER_HOUR + 600, 4 * SECONDS_PER_HOUR))
    main, aftershock = detect_alert_offsets(
        QUIET + main_shock_posts + make_firsthand_posts(make_burst_times(3 * SECONDS_PER_HOUR, 60))
    )
    assert SECONDS_PER_HOUR <= main <= SECONDS_PER_HOUR + 10
    assert 3 * SECONDS_PER_HOUR <= aftershock <= 3 * SECONDS_PER_HOUR + 40


def test_a_flood_that_rises_over_hours_is_one_event():
    rising = [
        time
        for n in range(6)
        for time in sample_poisson_times(
            0.05 * 2**n, (10 + n) * SECONDS_PER_HOUR, (11 + n) * SECONDS_PER_HOUR, n
        )
    ]
    floods = make_firsthand_posts(
        [*sample_poisson_times(0.005, 0, 10 * SECONDS_PER_HOUR), *rising], topic="flood"
    )
    [alert] = detect_alert_offsets(make_unrelated_posts([0]) + floods)
    assert 10 * SECONDS_PER_HOUR < alert < 13 * SECONDS_PER_HOUR


@pytest.mark.parametrize("topic", ["earthquake", "flood"])
def test_a_daily_cycle_raises_no_alert(topic):
    times = sample_poisson_times(1.6, 0, 48 * SECONDS_PER_HOUR)
    share = (1 + 0.6 * np.sin(2 * np.pi * (times / (24 * SECONDS_PER_HOUR) - 0.25))) / 1.6
    thinned = times[np.random.default_rng(1).random(len(times)) < share]
    assert [
        time
        for time in detect_alert_offsets(make_firsthand_posts(thinned, topic=topic))
        if time > SECONDS_PER_HOUR
    ] == []


@pytest.mark.parametrize(
    "earlier", [[], [-30 * SECONDS_PER_HOUR]], ids=["cold start", "a later file"]
)
def test_false_positives_of_a_new_high_volume_source_raise_no_alert(earlier):
    sampled = [
        post | {"post_key": "00" + post["id"]}
        for post in make_unrelated_posts(sample_poisson_times(60, 0, SECONDS_PER_HOUR))
    ]
    false_positives = make_firsthand_posts(
        sample_poisson_times(3, 0, SECONDS_PER_HOUR), topic="storm"
    )
    assert detect_alert_offsets(make_unrelated_posts(earlier) + sampled + false_positives) == []
    assert detect_alert_offsets(make_unrelated_posts(earlier) + false_positives) != []


def detect_after_outage(heartbeats, extra=()):
    posts = make_firsthand_posts(
        [
            *sample_poisson_times(20, 0, SECONDS_PER_HOUR),
            *sample_poisson_times(20, 2 * SECONDS_PER_HOUR, 2.2 * SECONDS_PER_HOUR),
            *extra,
        ]
    )
    events = EventDetector().process_final_batch(make_input_rows(posts), heartbeats).events
    return [
        datetime_to_offset(event.alerted_at)
        for event in events
        if event.alerted_at > offset_to_datetime(SECONDS_PER_HOUR)
    ]


def test_the_end_of_an_outage_raises_no_alert_but_the_end_of_a_quiet_hour_does():
    assert (
        detect_after_outage(
            make_heartbeats(0, SECONDS_PER_HOUR)
            + make_heartbeats(2 * SECONDS_PER_HOUR, 2.2 * SECONDS_PER_HOUR)
        )
        == []
    )
    assert len(detect_after_outage(make_heartbeats(0, 2.2 * SECONDS_PER_HOUR))) == 1


def label_heartbeats(source, times):
    return [Heartbeat(time, source) for time in times]


@pytest.mark.parametrize("recovered", [0, 300])
def test_the_reconnect_of_one_of_two_collectors_raises_no_alert(recovered):
    reconnecting = label_heartbeats(
        "x",
        make_heartbeats(0, SECONDS_PER_HOUR)
        + make_heartbeats(2 * SECONDS_PER_HOUR, 2.2 * SECONDS_PER_HOUR),
    )
    continuous = label_heartbeats("bluesky", make_heartbeats(0, 2.2 * SECONDS_PER_HOUR))
    others = [
        *sample_poisson_times(1, 0, 2.2 * SECONDS_PER_HOUR, seed=1),
        *sample_poisson_times(20, 2 * SECONDS_PER_HOUR - recovered, 2 * SECONDS_PER_HOUR),
    ]
    assert detect_after_outage(reconnecting + continuous, others) == []
    assert len(detect_after_outage(continuous, others)) == 1


@pytest.mark.parametrize("outage_hours", [1, 26])
def test_an_onset_alerts_while_one_of_two_collectors_is_down(outage_hours):
    onset = (1 + outage_hours) * SECONDS_PER_HOUR
    heartbeats = label_heartbeats("x", make_heartbeats(0, SECONDS_PER_HOUR)) + label_heartbeats(
        "bluesky", make_heartbeats(0, onset + 600)
    )
    posts = make_firsthand_posts(
        [
            *sample_poisson_times(1, 0, SECONDS_PER_HOUR),
            *sample_poisson_times(0.2, 0, onset, seed=1),
            *make_burst_times(onset),
        ]
    )
    [event] = EventDetector().process_final_batch(make_input_rows(posts), heartbeats).events
    assert onset <= datetime_to_offset(event.alerted_at) <= onset + 30


def test_a_retired_collector_is_an_outage_for_a_day_only():
    source_state = SourceState()
    source_state.record_heartbeat(0, "x")
    for time in range(0, 25 * SECONDS_PER_HOUR, 30):
        source_state.record_heartbeat(time, "bluesky")
        if time == 23 * SECONDS_PER_HOUR:
            assert source_state.list_outage_ranges(0, 23 * 60) == [(0, 23 * 60)]
    assert source_state.list_outage_ranges(0, 25 * 60) == []


def test_an_onset_ten_seconds_after_an_outage_alerts():
    heartbeats = make_heartbeats(0, SECONDS_PER_HOUR) + make_heartbeats(
        SECONDS_PER_HOUR + 600, 2 * SECONDS_PER_HOUR
    )
    posts = make_firsthand_posts(
        [*sample_poisson_times(0.2, 0, SECONDS_PER_HOUR), *make_burst_times(SECONDS_PER_HOUR + 610)]
    )
    [event] = EventDetector().process_final_batch(make_input_rows(posts), heartbeats).events
    assert SECONDS_PER_HOUR + 610 <= datetime_to_offset(event.alerted_at) <= SECONDS_PER_HOUR + 630


def test_a_late_post_completes_a_burst_on_arrival():
    detector = EventDetector()
    assert not detector.process_batch(
        make_input_rows(
            make_unrelated_posts([0, SECONDS_PER_HOUR + 200])
            + make_firsthand_posts([SECONDS_PER_HOUR + 4, SECONDS_PER_HOUR + 8])
        )
    ).events
    [event] = detector.process_batch(
        make_input_rows(make_firsthand_posts([SECONDS_PER_HOUR]))
    ).events
    assert (event.started_at, event.alerted_at) == (
        offset_to_datetime(SECONDS_PER_HOUR),
        offset_to_datetime(SECONDS_PER_HOUR + 8),
    )


def detect_after_model_swap(version, times):
    old = EventDetector()
    old.process_batch(
        make_input_rows(
            make_unrelated_posts([0])
            + make_firsthand_posts(sample_poisson_times(0.05, 0, SECONDS_PER_HOUR))
        ),
        make_heartbeats(0, SECONDS_PER_HOUR),
    )
    new = EventDetector(ModelBundle(load_model().directory, version), state=old.serialize_state())
    return new.process_batch(
        make_input_rows(make_firsthand_posts(times)),
        make_heartbeats(SECONDS_PER_HOUR + 1, 3 * SECONDS_PER_HOUR),
    ).events


def test_a_swap_to_a_model_that_passes_more_posts_raises_no_alert():
    times = sample_poisson_times(10, SECONDS_PER_HOUR, 3 * SECONDS_PER_HOUR)
    assert detect_after_model_swap("new", times) == []
    assert detect_after_model_swap(load_model().version, times) != []


def test_an_onset_a_minute_after_a_swap_alerts_with_the_new_version():
    [event] = detect_after_model_swap("new", make_burst_times(SECONDS_PER_HOUR + 60))
    assert datetime_to_offset(event.alerted_at) < SECONDS_PER_HOUR + 100
    assert event.model_version == "new"


def test_a_short_headline_with_a_link_counts_once():
    copies = make_firsthand_posts(
        make_burst_times(SECONDS_PER_HOUR), text="Earthquake hits Tokyo https://t.example/a"
    )
    assert detect_alert_offsets(QUIET + copies) == []
