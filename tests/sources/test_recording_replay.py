import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.fake_servers import FakeHttpServer
from tocsin.cli.main import main
from tocsin.posts import ReadOptions, parse_json_lines, read_posts
from tocsin.sources.envelope_conversion import tables_to_envelopes
from tocsin.sources.envelope_encoding import encode_envelope
from tocsin.sources.recording_replay import build_timeline, replay_timeline
from tocsin.sources.source_protocol import DeletionNotice
from tocsin.timestamps import SECONDS_PER_DAY

START = datetime(2020, 1, 1, tzinfo=UTC)


def offset_from_start(seconds):
    return START + timedelta(seconds=seconds)


def make_post_lines(*seconds):
    posts = (
        {"text": f"post {index}", "created_at": offset_from_start(offset).isoformat()}
        for index, offset in enumerate(seconds)
    )
    return [json.dumps(post).encode() for post in posts]


def run_replay(home, lines, *options):
    (home.directory / "in.jsonl").write_bytes(b"\n".join(lines))
    return main(
        ["replay", str(home.directory / "in.jsonl"), "--home", str(home.directory), *options]
    )


def read_heartbeat_offsets(home):
    return sorted(
        {(heartbeat["at"] - START).total_seconds() for heartbeat in home.read_signals("heartbeat")}
    )


def test_replay_preserves_posts_and_timestamps(home, data):
    recording = data / "streams/quiet-2016.jsonl.gz"
    recording = recording if recording.exists() else recording.with_suffix("")
    assert main(["replay", str(recording), "--home", str(home.directory), "--speed", "inf"]) == 0
    landed, original = home.read_batch().posts, read_posts([str(recording)], ReadOptions()).posts
    assert landed["received_at"] == landed["created_at"]
    landed, original = (
        table.drop_columns("received_at").sort_by("post_key") for table in (landed, original)
    )
    assert landed == original


def test_posts_are_sorted_and_gaps_are_filled_with_heartbeats(home):
    assert run_replay(home, make_post_lines(45, 0, 7), "--speed", "inf") == 0
    assert home.read_batch().posts["text"].to_pylist() == ["post 1", "post 2", "post 0"]
    assert read_heartbeat_offsets(home) == [0, 10, 20, 30, 40, 45]


def test_invalid_date_neither_stalls_the_replay_nor_advances_heartbeats(home):
    assert (
        run_replay(
            home,
            make_post_lines(-9000 * SECONDS_PER_DAY, 0, 5, 29_000 * SECONDS_PER_DAY),
            "--speed",
            "100",
        )
        == 0
    )
    assert len(home.read_texts()) == 4
    assert max(read_heartbeat_offsets(home)) == 5


def test_recorded_outage_and_deletions_are_preserved(home):
    deletion = DeletionNotice("delete_post", "mastodon", "1")
    recorded = [
        encode_envelope("x", offset_from_start(0)),
        encode_envelope("x", offset_from_start(600)),
        encode_envelope("x", offset_from_start(600), deletion),
    ]
    assert run_replay(home, make_post_lines(0, 600) + recorded, "--speed", "inf") == 0
    assert read_heartbeat_offsets(home) == [0, 600]
    assert [signal["target"] for signal in home.read_signals("delete_post")] == ["1"]


def test_replay_through_flume_ends_when_the_spool_is_empty(home):
    with FakeHttpServer() as flume:
        (home.directory / "tocsin.toml").write_text(f'collect.flume = "{flume.url}"')
        assert run_replay(home, make_post_lines(*range(300)), "--speed", "inf") == 0
    assert (
        sum(
            '"post":' in event["body"]
            for request in flume.accepted_requests
            for event in request.json
        )
        == 300
    )
    assert not home.read_lines("spool")


@pytest.mark.parametrize("speed", ["0", "-2", "nan"])
def test_non_positive_speed_is_rejected(home, speed):
    assert run_replay(home, make_post_lines(0), "--speed", speed) == 2


class FakeClockAndWriter:
    """A clock that `wait` advances, and a writer that records each post's write time."""

    def __init__(self):
        self.now, self.write_times = 0.0, []

    def monotonic(self):
        return self.now

    def wait(self, seconds):
        self.now += max(seconds, 0)

    def write_with_retry(self, lines, stop):
        self.write_times += [self.now for line in lines if b'"post":' in line]


@given(st.lists(st.integers(0, 600), min_size=1), st.sampled_from([0.5, 1, 60, 1000]))
def test_post_is_written_never_early_and_at_most_one_flush_late(seconds, speed):
    posts, _, signals = parse_json_lines(make_post_lines(*seconds), "recording", ReadOptions())
    timeline, fake = list(build_timeline(posts, signals, speed)), FakeClockAndWriter()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tocsin.sources.recording_replay.time", fake)
        assert sum(replay_timeline(timeline, fake, speed, 0.25, fake)) == len(seconds)
    for second, landed in zip(sorted(seconds), fake.write_times, strict=True):
        assert -1e-6 <= landed - (second - min(seconds)) / speed <= 0.25 + 1e-6
    assert all(0 <= (b[0] - a[0]).total_seconds() <= 10 for a, b in pairwise(timeline))


def test_tables_round_trip_through_envelopes():
    signals = [
        encode_envelope("x", offset_from_start(3)),
        encode_envelope("x", offset_from_start(4), DeletionNotice("delete_author", "twitter", "7")),
    ]
    parsed = parse_json_lines(make_post_lines(0, 1) + signals, "first", ReadOptions())
    assert (len(parsed.posts), len(parsed.signals)) == (2, 2)
    assert (
        parse_json_lines(
            tables_to_envelopes(parsed.posts, parsed.signals, "x"), "again", ReadOptions()
        )
        == parsed
    )
