"""Rounded timestamps are rejected, since posts that share one look like a burst."""

from datetime import UTC, datetime

import pandas as pd
import pytest

import tocsin
from tests.support.commands import make_earthquake_posts
from tocsin.cli.main import main
from tocsin.demo.synthetic_posts import SAMPLE_START
from tocsin.errors import TocsinError
from tocsin.posts import ReadOptions, byte_streams, read_posts

START_SECONDS = int(SAMPLE_START.timestamp())


def make_rounded_posts(step_seconds, offset_seconds=0):
    """Return the sample, floored to `step_seconds` in the zone at UTC + `offset_seconds`."""
    posts = []
    for post in make_earthquake_posts(1):
        seconds = datetime.fromisoformat(post["created_at"]).timestamp()
        seconds -= (seconds + offset_seconds) % step_seconds
        posts.append(post | {"created_at": datetime.fromtimestamp(seconds, UTC).isoformat()})
    return posts


def make_posts_at(*seconds):
    return [
        {"text": f"post {n}", "created_at": START_SECONDS + delay}
        for n, delay in enumerate(seconds)
    ]


@pytest.mark.parametrize(
    ("step_seconds", "offset_seconds"),
    [(300, 0), (3600, 0), (3600, 20_700), (86_400, -21_600), (1000, 0)],
)
def test_rounded_timestamps_raise_if_need_time(write_file, step_seconds, offset_seconds):
    path = write_file(posts := make_rounded_posts(step_seconds, offset_seconds))
    with pytest.raises(TocsinError, match=r"times are rounded.*posts are at 2024.*--rounded-times"):
        read_posts(path)
    for options in (ReadOptions(need_time=False), ReadOptions(rounded_times=True)):
        assert len(read_posts(path, options).posts) == len(posts)


def test_rounding_is_detected_across_chunks_despite_exact_timestamps(write_file, monkeypatch):
    monkeypatch.setattr(byte_streams, "CHUNK_BYTES", 2000)
    with pytest.raises(TocsinError, match="rounded"):
        read_posts(write_file([*make_earthquake_posts(1)[:20], *make_rounded_posts(3600)]))


def test_detect_run_and_the_api_reject_rounded_timestamps(write_file, tmp_path, capsys):
    path, home = str(write_file(make_rounded_posts(3600))), tmp_path / "home"
    assert main(["detect", path]) == main(["run", path, "--home", str(home)]) == 1
    assert (capsys.readouterr().out, home.exists()) == ("", False)
    assert main(["detect", path, "--rounded-times"]) == 0
    with pytest.raises(TocsinError, match="rounded"):
        tocsin.detect(pd.DataFrame(make_rounded_posts(3600)))


def test_timestamps_without_seconds_log_a_warning(write_file, caplog):
    assert len(read_posts(write_file(make_rounded_posts(60))).posts) == len(
        make_earthquake_posts(1)
    )
    assert caplog.text.count("many times have no seconds") == 1


@pytest.mark.parametrize(
    "make_posts",
    [
        lambda: make_earthquake_posts(1),
        lambda: make_posts_at(0, 0, 0, 0, 0, 3600, 3600, 7200),
        lambda: make_posts_at(*range(0, 600_000, 600)),
        lambda: make_posts_at(*[7] * 300),
    ],
    ids=["exact", "small", "one post every ten minutes", "one second of a busy stream"],
)
def test_precise_timestamps_log_no_warning(write_file, caplog, make_posts):
    assert len(read_posts(write_file(make_posts())).posts) == len(make_posts())
    assert "seconds" not in caplog.text
