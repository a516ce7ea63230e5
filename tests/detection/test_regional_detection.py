from itertools import cycle, pairwise

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.scored_posts import (
    datetime_to_offset,
    detect_in_batches,
    make_burst_times,
    make_firsthand_posts,
    make_input_rows,
    make_scored_table,
    make_unrelated_posts,
    sample_poisson_times,
)
from tocsin.config.settings import DetectionSettings
from tocsin.detection.event_detector import EventDetector, detect_events
from tocsin.timestamps import SECONDS_PER_HOUR

ONSET = 2 * SECONDS_PER_HOUR
BACKGROUND = make_unrelated_posts(sample_poisson_times(1, 0, 4 * SECONDS_PER_HOUR))


def make_located_posts(towns, times):
    """Return posts offset `times`, of which every second one names one of `towns`."""
    texts = cycle(text for town in towns for text in (f"earthquake in {town}", "earthquake!"))
    return [post | {"text": next(texts)} for post in make_firsthand_posts(times, lang=towns[0])]


def run_detector(posts, **detection):
    return filter_since_onset(
        detect_events(
            make_scored_table(BACKGROUND + posts), detection=DetectionSettings(**detection)
        ).events
    )


def filter_since_onset(events):
    selected = (event for event in events if datetime_to_offset(event.alerted_at) >= ONSET)
    return sorted(selected, key=lambda event: (event.alerted_at, event.id))


SIMULTANEOUS = make_located_posts(["Tokyo"], make_burst_times(ONSET, 60)) + make_located_posts(
    ["Lima"], make_burst_times(ONSET + 0.5, 60)
)
MASKED = make_located_posts(
    ["Tokyo"], sample_poisson_times(60, ONSET, ONSET + 600)
) + make_located_posts(["Lima"], make_burst_times(ONSET + 200, 20))
# A high global rate, offset which a few posts from one town are a burst only in their region.
GLOBAL_POSTS = make_firsthand_posts(ONSET * (index / 300) ** 0.5 for index in range(350))
REGIONAL_BURST = GLOBAL_POSTS + make_located_posts(["Lima"], [ONSET + 9 * n for n in range(12)])
GROWING_BURST = REGIONAL_BURST + make_located_posts(
    ["Lima"], sample_poisson_times(120, ONSET + 120, ONSET + 200)
)


def test_one_quake_felt_in_five_towns_is_one_event():
    towns = ["Lyon", "Marseille", "Geneva", "Turin", "Toulouse"]
    [event] = run_detector(make_located_posts(towns, make_burst_times(ONSET)))
    assert (event.lat, event.lon) == pytest.approx((45, 5.5), abs=1.5)
    assert 100 < event.radius_km < 600
    assert event.place_confidence > 0.8


def test_a_quake_without_located_posts_has_no_place():
    [event] = run_detector(make_firsthand_posts(make_burst_times(ONSET)))
    assert (event.place, event.lat, event.radius_km, event.place_confidence) == (None,) * 4


@pytest.mark.parametrize(
    "posts", [SIMULTANEOUS, MASKED], ids=["simultaneous", "small during large"]
)
def test_two_quakes_far_apart_are_two_events(posts):
    first, second = run_detector(posts)
    assert {first.place, second.place} == {"Tokyo, JP", "Lima, PE"}
    assert first.status == second.status == "closed"
    assert not second.is_duplicate_of(first)
    assert len(run_detector(posts, regions=False)) == 1


def test_a_few_distant_posts_open_no_second_event():
    distant = make_located_posts(["Lima"], [ONSET + 100 + 5 * n for n in range(6)])
    [event] = run_detector(make_located_posts(["Tokyo"], make_burst_times(ONSET)) + distant)
    assert event.place == "Tokyo, JP"


def test_profile_locations_separate_two_quakes_only_with_enough_authors():
    tokyo = make_firsthand_posts(make_burst_times(ONSET), author_location="Tokyo")
    lima = make_firsthand_posts(make_burst_times(ONSET + 0.5), author_location="Lima, Peru")
    assert {event.place for event in run_detector(tokyo + lima)} == {"Tokyo, JP", "Lima, PE"}
    large_burst = make_firsthand_posts(
        sample_poisson_times(120, ONSET, ONSET + 180), author_location="Tokyo"
    )
    assert [event.place for event in run_detector(large_burst + lima[::8])] == ["Tokyo, JP"]


def test_a_regional_event_keeps_its_id_when_the_global_series_bursts():
    assert run_detector(REGIONAL_BURST, regions=False) == []
    [early], [grown] = run_detector(REGIONAL_BURST), run_detector(GROWING_BURST)
    assert (grown.id, grown.alerted_at, grown.place) == (early.id, early.alerted_at, "Lima, PE")
    assert grown.authors > 100


@pytest.mark.parametrize("posts", [SIMULTANEOUS, MASKED, GROWING_BURST])
def test_truncating_the_input_at_an_alert_preserves_it(posts):
    for event in run_detector(posts):
        truncated = [post for post in BACKGROUND + posts if post["created_at"] <= event.alerted_at]
        redetected = detect_events(make_scored_table(truncated)).events
        assert (event.id, event.alerted_at) in [
            (other.id, other.alerted_at) for other in redetected
        ]


@settings(max_examples=10)
@given(
    st.sampled_from([SIMULTANEOUS, MASKED, GROWING_BURST]),
    st.sets(st.floats(-10, 3000), max_size=6),
)
def test_any_batching_gives_the_same_events(posts, split_times):
    times = [(datetime_to_offset(post["created_at"]) - ONSET, post) for post in BACKGROUND + posts]
    bounds = pairwise([-ONSET, *sorted(split_times), 2 * ONSET])
    batches = [
        make_scored_table([post for offset, post in times if start <= offset < stop])
        for start, stop in bounds
    ]
    events, _ = detect_in_batches(batches, DetectionSettings())
    assert filter_since_onset(events) == run_detector(posts)


@settings(max_examples=5)
@given(st.randoms(use_true_random=True))
def test_posts_up_to_three_minutes_late_duplicate_neither_alert(random):
    posts = BACKGROUND + SIMULTANEOUS
    posts.sort(key=lambda post: datetime_to_offset(post["created_at"]) + random.uniform(0, 180))
    batches = [make_scored_table(posts[start : start + 20]) for start in range(0, len(posts), 20)]
    events, _ = detect_in_batches(batches, DetectionSettings())
    assert sorted(event.place for event in events) == ["Lima, PE", "Tokyo, JP"]


def test_a_constant_rate_from_more_towns_than_regions_raises_no_alert():
    rng = np.random.default_rng(0)
    posts = make_firsthand_posts(sample_poisson_times(2, 0, 30 * SECONDS_PER_HOUR), topic="flood")
    for post, town in zip(posts, rng.integers(120, size=len(posts)).tolist(), strict=True):
        post |= {"lat": town % 10 * 10.0 - 45, "lon": town // 10 * 20.0}
    assert run_detector(posts) == run_detector(posts, regions=False)


def test_posts_from_new_places_do_not_grow_the_state():
    detector, sizes = EventDetector(), []
    for batch in range(3):
        posts = make_firsthand_posts(600 * index for index in range(600 * batch, 600 * (batch + 1)))
        for index, post in enumerate(posts, 600 * batch):
            post |= {"lat": index % 23 * 5.0 - 55, "lon": index // 23 * 4.5 - 179}
        assert detector.process_batch(make_input_rows(posts)).events == []
        regions = msgspec.msgpack.decode(detector.serialize_state())["regions"]
        sizes.append(len(msgspec.msgpack.encode(regions)))
    assert max(sizes) < 1.3 * sizes[0]
