from datetime import datetime, timedelta
from functools import partial
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.commands import (
    make_earthquake_phases,
    make_earthquake_posts,
    make_flat_post,
    make_heartbeat,
    read_comparable_tables,
    write_jsonl,
)
from tocsin.config.settings import DetectionSettings
from tocsin.demo.synthetic_posts import EARTHQUAKE_ONSET, SAMPLE_START
from tocsin.detection.offline_detection import detect_events_in_files
from tocsin.model_bundle import load_model
from tocsin.pipeline import streaming_detector
from tocsin.pipeline.batch_steps import process_micro_batch
from tocsin.pipeline.streaming_detector import StreamingDetector
from tocsin.posts import ReadOptions


class InProcessStream:
    """Runs a stream's steps without Spark, and records the first notification of each event."""

    def __init__(self, home):
        self.home, self.notified = home, {}
        self.restart()

    def restart(self, notify=None):
        self.detector = StreamingDetector(
            self.home.warehouse, load_model(), DetectionSettings(), notify or self.record_events
        )

    def record_events(self, events):
        for event in events:
            self.notified.setdefault(event.id, event)

    def process_batches(self, *batches):
        for records in filter(None, batches):
            stage = partial(self.home.stage_records, records=records)
            process_micro_batch(self.home.store, stage, self.detector, on_commit=lambda *_: None)
        return self.home.warehouse.events()


@pytest.fixture(autouse=True)
def disable_backfill_throttling(monkeypatch):
    monkeypatch.setattr(streaming_detector, "_MAX_BACKFILL_TIME_FRACTION", 1e9)


@pytest.fixture(scope="module")
def batch_events(new_home):
    return new_home().add_and_detect(make_earthquake_posts(2))


def get_created_at(record):
    return datetime.fromisoformat(record["created_at"])


@pytest.mark.slow
@settings(max_examples=8)
@given(st.lists(st.integers(0, len(make_earthquake_posts(2))), max_size=6), st.booleans())
def test_any_batching_with_restarts_and_retries_matches_the_batch_job(
    new_home, batch_events, boundaries, repeated
):
    stream, posts, boundaries = (
        InProcessStream(new_home()),
        make_earthquake_posts(2),
        sorted(boundaries),
    )
    for start, stop in zip([0, *boundaries], [*boundaries, None], strict=True):
        stream.process_batches(*[posts[start:stop]] * (1 + repeated))
        stream.restart()
    assert stream.process_batches() == batch_events
    assert list(stream.notified) == [event.id for event in batch_events]


@pytest.mark.parametrize("order", [(2, 1, 0), (1, 2, 0), (0, 2, 1)])
def test_out_of_order_files_repeat_no_alert(home, order):
    stream, posts = InProcessStream(home), make_earthquake_posts(1)
    middle = sum(get_created_at(post) < EARTHQUAKE_ONSET + timedelta(minutes=2) for post in posts)
    parts = posts[:1000], posts[1000:middle], posts[middle:]
    assert (
        len(stream.process_batches(*(parts[index] for index in order))) == len(stream.notified) == 1
    )


def test_event_in_posts_that_are_days_late_is_detected_and_notified(home):
    stream = InProcessStream(home)
    (event,) = stream.process_batches(make_earthquake_phases(100)[0], make_earthquake_posts(1))
    assert list(stream.notified) == [event.id]


def test_event_stored_by_a_batch_job_is_still_notified_and_not_reverted(home):
    (event,) = home.add_and_detect(make_earthquake_posts(1))
    stream = InProcessStream(home)
    assert stream.process_batches(*make_earthquake_phases()[:2]) == [event]
    assert stream.notified[event.id].status == "open"


def test_stream_continues_from_a_backfill_without_notifying_its_events(home, batch_events):
    home.add_and_detect(make_earthquake_posts(1)[:-400])
    stream = InProcessStream(home)
    events = stream.process_batches(make_earthquake_posts(2)[len(make_earthquake_posts(1)) - 400 :])
    assert events == batch_events
    assert list(stream.notified) == [batch_events[1].id]


def test_batch_that_fails_before_the_checkpoint_is_notified_on_retry(home):
    stream = InProcessStream(home)
    stream.process_batches(make_earthquake_phases()[0])
    stream.restart(notify=lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        stream.process_batches(make_earthquake_phases()[1])
    stream.restart()
    assert len(stream.process_batches(make_earthquake_phases()[1])) == len(stream.notified) == 1


def test_reconnection_of_one_of_two_collectors_raises_no_alert(new_home):
    def generate_records(first, last):
        for second in range(first * 60, last * 60, 5):
            timestamp = SAMPLE_START + timedelta(seconds=second)
            yield make_heartbeat(timestamp)
            if not 3600 <= second < 7200:
                heartbeat = make_heartbeat(timestamp) | {"source": "x"}
                yield heartbeat
                yield heartbeat | {
                    "record": make_flat_post(
                        second, str(timestamp), text="earthquake!! it's shaking"
                    )
                }

    stream, all_records = InProcessStream(new_home()), list(generate_records(0, 130))
    for first, last in (0, 90), (90, 120), (120, 130):
        events = stream.process_batches(list(generate_records(first, last)))
        stream.restart()
    events += new_home().add_and_detect(all_records)
    recording = write_jsonl(stream.home.home_path / "recording", all_records)
    events += detect_events_in_files(
        recording, ReadOptions(), load_model(), DetectionSettings()
    ).events
    assert [event for event in events if event.alerted_at > SAMPLE_START + timedelta(hours=1)] == []


@pytest.mark.parametrize(
    "end_offset", [timedelta(minutes=5), timedelta(seconds=-10)], ids=["in", "after"]
)
def test_onset_during_or_just_after_a_ten_minute_outage_alerts(home, end_offset):
    outage_end = EARTHQUAKE_ONSET + end_offset
    outage_start = outage_end - timedelta(minutes=10)
    heartbeat_times = [SAMPLE_START + timedelta(seconds=seconds) for seconds in range(0, 7200, 10)]
    lines = [
        (timestamp, make_heartbeat(timestamp))
        for timestamp in heartbeat_times
        if not outage_start < timestamp < outage_end
    ]
    for post in make_earthquake_posts(1):
        arrival = (
            outage_end if outage_start < get_created_at(post) < outage_end else get_created_at(post)
        )
        lines.append((arrival, make_heartbeat(arrival) | {"record": post}))
    stream = InProcessStream(home)
    periods = [
        (SAMPLE_START, outage_start),
        (outage_start, outage_end + timedelta(seconds=1)),
        (outage_end + timedelta(seconds=1), heartbeat_times[-1]),
    ]
    batches = (
        [line for timestamp, line in lines if start <= timestamp < end] for start, end in periods
    )
    (event,) = stream.process_batches(*batches)
    assert EARTHQUAKE_ONSET <= event.alerted_at < EARTHQUAKE_ONSET + timedelta(minutes=1)
    assert stream.notified[event.id].delayed == (end_offset > timedelta())
    counts = read_comparable_tables(home.home_path)["counts"]
    assert 10 <= len({row["minute"] for row in counts if row["outage"]}) <= 11


@pytest.mark.parametrize("count", [1, 20])
def test_onset_after_posts_dated_2099_alerts(home, count):
    before, onset, _ = make_earthquake_phases()
    stream = InProcessStream(home)
    stream.process_batches(
        before, [make_flat_post(index, "2099-01-01T00:00:00Z") for index in range(count)], onset
    )
    (event,) = stream.notified.values()
    assert event.alerted_at < EARTHQUAKE_ONSET + timedelta(minutes=1)


def test_seen_keys_are_bounded(home, monkeypatch):
    monkeypatch.setattr(streaming_detector, "_MAX_SEEN_KEYS", 20)
    stream = InProcessStream(home)
    assert len(stream.process_batches(*make_earthquake_phases())) == 1
    assert len(stream.detector._seen_keys) <= 21


def test_late_duplicate_does_not_notify_an_old_event_of_a_batch_job(home):
    first, _ = home.add_and_detect(make_earthquake_posts(2))
    stream = InProcessStream(home)
    stream.process_batches(
        [make_heartbeat(SAMPLE_START + timedelta(days=9))], make_earthquake_phases()[1][:5]
    )
    assert first.status == "closed"
    assert stream.notified == {}


def test_late_post_does_not_repeat_a_weak_event_that_lasts_days(home):
    def make_post(hours, text):
        return make_flat_post(
            f"{hours}-{text}", (SAMPLE_START + timedelta(hours=hours)).isoformat(), text=text
        )

    news = {
        1: "A landslide has closed the highway near Shimla, police say",
        3: "Two homes buried by landslide in Shimla, three people missing",
        20: "Rescuers dig through landslide debris in Shimla as death toll rises to 4",
        38: "Shimla landslide: 20 families evacuated, road still blocked",
        50: "Massive landslide in Shimla kills five, officials confirm",
        57: "Traffic diverted after fresh landslide blocks road in Shimla",
        58: "Death toll from Shimla landslide climbs to 7, two injured",
    }
    posts = [
        make_post(index / 10, news.get(index / 10, "lovely coffee this morning"))
        for index in range(1000)
    ]
    late = make_post(55, "I just felt an earthquake, the whole house shook")
    stream = InProcessStream(home)
    (event,) = stream.process_batches(posts[:280], posts[280:560], [late], posts[560:])
    assert (event.weak, event.status, list(stream.notified)) == (True, "closed", [event.id])


def make_flood_posts(hours, start=SAMPLE_START):
    """Return ten firsthand flood posts an hour for `hours`: a source with a nonzero baseline."""
    random = Random(hours)
    offsets = sorted(random.uniform(0, hours * 3600) for _ in range(hours * 10))
    text = "our street is flooded"
    return [
        make_flat_post(offset, (start + timedelta(seconds=offset)).isoformat(), text=text)
        for offset in offsets
    ]


@pytest.mark.slow
def test_redelivered_post_after_days_of_steady_traffic_raises_no_alert(home):
    stream, posts = InProcessStream(home), make_flood_posts(60)
    assert stream.process_batches(posts[:-50]) == []
    assert stream.process_batches(posts[-70:-69], posts[-50:]) == []


@pytest.mark.parametrize("streamed_count", [0, 20])
def test_stream_that_continues_from_a_backfill_of_days_raises_no_alert(home, streamed_count):
    stream, posts = InProcessStream(home), make_flood_posts(60)
    stream.process_batches(posts[:streamed_count])
    home.add_and_detect(posts[:-50])
    assert stream.process_batches(posts[-50:]) == []


def test_incremental_run_detects_a_slow_rise_in_steady_traffic(new_home):
    posts, rise = make_flood_posts(60), make_flood_posts(10, SAMPLE_START + timedelta(hours=59))
    compressed = [
        post
        | {
            "created_at": (
                get_created_at(rise[0]) + (get_created_at(post) - get_created_at(rise[0])) / 5
            ).isoformat()
        }
        for post in rise
    ]
    (event,) = new_home().add_and_detect(posts + compressed)
    home = new_home()
    home.add_and_detect(posts[:-20])
    assert home.add_and_detect(posts[-20:] + compressed) == [event]
