import gzip
import os
import sys

import pytest

from tests.support.commands import make_flat_post, make_heartbeat, write_jsonl
from tests.support.fake_servers import wait_until
from tocsin.pipeline import landing_batches, raw_archive
from tocsin.posts import read_posts
from tocsin.storage.local import LocalStorage


@pytest.fixture
def landing(home):
    home.batcher = landing_batches.LandingBatcher(home.store.storage)
    return home.home_path / "landing"


def consume_batch(home):
    """Claim and archive a batch. Return the content of each file, by its landing name."""
    if (batch := home.batcher.claim_batch()) is None:
        return {}
    names = landing_batches.list_batch_files(home.store.storage, batch)
    contents = {
        name.removeprefix("landing/"): (home.home_path / path).read_text("latin-1")
        for path, name in names.items()
    }
    landing_batches.archive_batch(home.store.storage, batch)
    return contents


def test_reused_name_is_read_and_archived_each_time(home, landing):
    for line in ("first\n", "second\n"):
        (landing / "posts.jsonl").write_text(line)
        assert consume_batch(home) == {"posts.jsonl": line}
    assert len(list(home.home_path.glob("archive/**/posts.jsonl"))) == 2


@pytest.mark.parametrize("mtime", [0, 4_000_000_000])
def test_modification_time_is_ignored(home, landing, mtime):
    write_jsonl(landing / "hour=1/posts", [make_flat_post(1)])
    os.utime(landing / "hour=1/posts", (mtime, mtime))
    assert list(consume_batch(home)) == ["hour=1/posts"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports open writers")
def test_open_file_is_not_claimed_until_its_writer_closes_it(home, landing, monkeypatch):
    monkeypatch.setattr(landing_batches, "_MIN_UNCHANGED_SECONDS", -1)
    with (landing / "slow").open("w") as file:
        print("one", file=file, flush=True)
        assert consume_batch(home) == {}
        print("two", file=file)
    assert consume_batch(home) == {"slow": "one\ntwo\n"}


def test_file_that_grows_after_its_claim_is_requeued(home, landing, monkeypatch):
    monkeypatch.setattr(LocalStorage, "is_open_for_writing", lambda *_: None)
    with (landing / "slow").open("w") as file:
        print("one", file=file, flush=True)
        assert consume_batch(home) == {"slow": "one\n"}
        print("two", file=file)
    raw_archive.pack_recent_batches(home.store)
    assert list(consume_batch(home).values()) == ["one\ntwo\n"]


def test_possibly_truncated_file_is_claimed_once_it_stops_changing(home, landing, monkeypatch):
    monkeypatch.setattr(landing_batches, "_MIN_UNCHANGED_SECONDS", 0.1)
    (landing / "truncated.gz").write_bytes(gzip.compress(b"x" * 100, mtime=0)[:-5])
    assert consume_batch(home) == {}
    assert list(wait_until(lambda: consume_batch(home))) == ["truncated.gz"]


@pytest.mark.parametrize("name", [".hidden", "_flume.1", "posts.part", "_temporary/posts"])
def test_temporary_file_is_skipped_and_reported_once(home, landing, name, monkeypatch, caplog):
    monkeypatch.setattr(landing_batches, "_STALLED_WARNING_SECONDS", -1)
    write_jsonl(landing / name, [make_flat_post(1)])
    assert consume_batch(home) == consume_batch(home) == {}
    assert caplog.text.count("is not read") == 1


def test_claimed_batch_survives_a_restart(home, landing):
    (landing / "a").write_text("first\n")
    home.batcher.claim_batch()
    (landing / "a").write_text("second\n")
    home.batcher = landing_batches.LandingBatcher(home.store.storage)
    assert [consume_batch(home), consume_batch(home)] == [{"a": "first\n"}, {"a": "second\n"}]


def test_collector_files_are_packed_without_losing_posts(home, landing):
    for index in range(5):
        write_jsonl(
            landing / "a",
            [make_heartbeat("2024-03-02T00:00:00Z") | {"record": make_flat_post(index)}],
        )
        write_jsonl(landing / f"own-{index}", [make_flat_post(11 if index else 10)])
        consume_batch(home)
    raw_archive.pack_recent_batches(home.store)
    assert len(list(home.home_path.glob("archive/*/*.jsonl.gz"))) == 1
    assert not list(home.home_path.glob("archive/**/a"))
    assert len(read_posts(home.home_path / "archive").posts) == 7
