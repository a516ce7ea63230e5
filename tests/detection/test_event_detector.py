from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest

from tests.support.scored_posts import (
    datetime_to_offset,
    make_burst_times,
    make_firsthand_posts,
    make_heartbeats,
    make_input_rows,
    make_unrelated_posts,
    offset_to_datetime,
    sample_poisson_times,
)
from tocsin.config.settings import DetectionSettings
from tocsin.detection.event_detector import STATE_FORMAT_VERSION, EventDetector
from tocsin.errors import TocsinError
from tocsin.timestamps import SECONDS_PER_HOUR


@pytest.mark.parametrize("year", [2022, 2099])
def test_one_future_post_neither_advances_the_watermark_nor_closes_an_event(year):
    detector = EventDetector()
    detector.process_batch(make_input_rows(make_firsthand_posts(make_burst_times(0, 20))))
    future_posts = make_firsthand_posts([datetime_to_offset(datetime(year, 1, 1, tzinfo=UTC))])
    assert detector.process_batch(make_input_rows(future_posts)).events == []
    assert detector.watermark < offset_to_datetime(600)


def test_a_heartbeat_from_2099_is_ignored():
    detector = EventDetector()
    detector.process_batch(heartbeats=[offset_to_datetime(0), datetime(2099, 1, 1, tzinfo=UTC)])
    assert detector.watermark == offset_to_datetime(0)


@pytest.mark.slow
def test_the_state_size_is_bounded():
    detector, sizes = EventDetector(), []
    for hour in range(4):
        times = sample_poisson_times(
            100, hour * SECONDS_PER_HOUR, (hour + 1) * SECONDS_PER_HOUR, hour
        )
        detector.process_batch(make_input_rows(make_firsthand_posts(times)))
        sizes.append(len(detector.serialize_state()))
    assert max(sizes) < 1.3 * sizes[0] < 300_000


def test_a_sparse_year_keeps_only_the_latest_events():
    days = 24 * SECONDS_PER_HOUR * np.arange(0, 365, 6)
    detector = EventDetector()
    events = detector.process_final_batch(
        make_input_rows(make_firsthand_posts((days[:, None] + np.arange(4)).ravel()))
    ).events
    assert [event.status for event in events] == ["closed"] * (len(days) - 1) + ["open"]
    assert len(detector.serialize_state()) < 80_000


def test_state_from_a_newer_release_is_rejected():
    state = msgspec.msgpack.encode({"format": STATE_FORMAT_VERSION + 1, "detector": "sequential"})
    with pytest.raises(TocsinError, match="newer tocsin"):
        EventDetector(state=state)


def test_corrupt_state_is_rejected():
    with pytest.raises(TocsinError, match="damaged"):
        EventDetector(state=EventDetector().serialize_state()[:-9])


def test_the_state_of_another_detector_is_ignored():
    first = EventDetector()
    first.process_batch(make_input_rows(make_unrelated_posts([0])), make_heartbeats(0, 60))
    assert EventDetector(state=first.serialize_state()).watermark == offset_to_datetime(60)
    ted = EventDetector(None, DetectionSettings(detector="ted"), first.serialize_state())
    assert ted.watermark is None
