import bz2
import gzip
import json
import lzma
from compression import zstd
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.clock import set_clock
from tests.support.commands import (
    find_files_containing,
    make_bluesky_record,
    make_earthquake_phases,
    make_flat_post,
    read_comparable_tables,
    write_jsonl,
)
from tocsin.cli.main import main
from tocsin.pipeline import maintenance
from tocsin.posts import read_posts
from tocsin.timestamps import MICROS_PER_DAY, MICROS_PER_HOUR, get_current_micros
from tocsin.warehouse import labels, tombstones
from tocsin.warehouse.table_definitions import COUNTS, DELETIONS, EVENTS, POSTS

DELETED_TEXT = "something that I regret"


def run_maintain(home, *arguments):
    assert main(["maintain", "--home", str(home.home_path), *arguments]) == 0


def test_compaction_preserves_content_and_every_event_revision(home):
    for part in make_earthquake_phases():
        home.add_and_detect(part)
    before = read_comparable_tables(home.home_path)
    revision_count = sum(file.row_count for file in home.store.list_files(EVENTS))
    run_maintain(home)
    assert read_comparable_tables(home.home_path) == before
    assert len(home.store.list_files(POSTS)) == 1
    assert [file.row_count for file in home.store.list_files(COUNTS)] == [len(before["counts"])]
    assert [file.row_count for file in home.store.list_files(EVENTS)] == [revision_count]


def test_large_file_is_not_rewritten_for_a_few_small_ones(home, monkeypatch):
    monkeypatch.setattr(maintenance, "_SMALL_FILE_BYTES", 20_000)
    home.add_records(make_earthquake_phases()[0])
    (large,) = home.store.list_files(POSTS)
    home.add_records([make_flat_post(1)])
    home.add_records([make_flat_post(2)])
    assert maintenance.compact_tables(home.store) >= 2
    assert sorted(file.row_count for file in home.store.list_files(POSTS)) == [2, large.row_count]
    assert large in home.store.list_files(POSTS)


@pytest.mark.parametrize("file_format", ["lines", "gzip", "truncated gzip", "indented"])
def test_purge_removes_the_deleted_text_from_every_file(home, file_format):
    records = [
        make_bluesky_record("kept"),
        make_bluesky_record("3kregret", text=DELETED_TEXT),
        make_flat_post(1),
    ]
    truncated = make_bluesky_record("3kregret") | {
        "record": f'{{"rkey": "3kregret", "text": "{DELETED_TEXT}'
    }
    home.add_records([*records, truncated])
    path = write_jsonl(home.home_path / "archive/2024-03-01/posts", [*records, truncated])
    lines = path.read_bytes()
    if file_format == "indented":
        path.write_text(json.dumps(records, indent=1))
    elif file_format != "lines":
        path.unlink()
        path.with_suffix(".gz").write_bytes(
            gzip.compress(lines)[: None if file_format == "gzip" else -4]
        )
    home.add_records([make_bluesky_record("3kregret", text=None)])

    run_maintain(home)

    assert find_files_containing(home.home_path, DELETED_TEXT) == []
    archived = read_posts(home.home_path / "archive").posts
    assert sorted(archived["post_key"].to_pylist()) == sorted(home.read_column("posts", "post_key"))
    assert home.read_column("counts", "posts") == [2]


def test_purge_interrupted_before_its_recount_is_completed_by_the_next(home, monkeypatch):
    home.add_records([make_bluesky_record("a"), make_bluesky_record("b")])
    home.add_records([make_bluesky_record("a", text=None)])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(maintenance, "recount_minutes", lambda *_: 1 / 0)
        run_maintain(home)
    run_maintain(home)
    assert home.read_column("counts", "posts") == [1]


def test_readers_skip_purged_tombstones(home, monkeypatch):
    home.add_records([make_bluesky_record("a"), make_bluesky_record("b"), make_bluesky_record("c")])
    labeled = home.warehouse.read("posts").select(["post_key", "created_at"])
    labels.record_labels(home.store, labeled.append_column("related", [[True] * 3]), "analyst")
    home.add_records([make_bluesky_record("a", text=None)])
    set_clock(monkeypatch, get_current_micros() + MICROS_PER_DAY)
    run_maintain(home)
    [old] = home.store.list_files(DELETIONS)
    home.add_records([make_bluesky_record("b", text=None)])
    read_files, read_keys = [], tombstones._read_tombstone_keys

    def record_read(storage, file):
        read_files.append(file)
        return read_keys(storage, file)

    monkeypatch.setattr(tombstones, "_read_tombstone_keys", record_read)

    assert len(home.warehouse.read("posts")) == len(labels.read_labeled_posts(home.warehouse)) == 1
    assert read_files
    assert old not in read_files


def test_nothing_expires_without_a_retention_period(home):
    today = datetime.now(UTC)
    home.add_records([make_flat_post(days, today - timedelta(days=days)) for days in (0, 30, 32)])
    old, new = (
        write_jsonl(home.home_path / f"archive/{day:%F}/a", [])
        for day in (today - timedelta(32), today)
    )
    run_maintain(home)
    assert len(home.read_column("posts", "id")) == 3
    assert old.exists()
    run_maintain(home, "--retention-days", "30.1")
    assert home.read_column("posts", "id") == ["30", "0"]
    assert (old.exists(), new.exists()) == (False, True)
    assert sum(home.read_column("counts", "posts")) == 3


@pytest.mark.parametrize("days", ["0", "-1", "nan", "inf", "soon"])
def test_invalid_retention_period_is_rejected(home, days):
    with pytest.raises(SystemExit, match="2"):
        run_maintain(home, f"--retention-days={days}")


def test_purge_removes_an_edit_and_a_truncated_copy_in_separate_files(home):
    post = make_bluesky_record("3kregret", text=DELETED_TEXT)
    edit = make_bluesky_record("3kregret", text=f"{DELETED_TEXT}, edited")
    edit["record"]["commit"]["operation"] = "update"
    write_jsonl(home.home_path / "archive/2024-03-01/edit", [make_bluesky_record("kept"), edit])
    truncated_path = write_jsonl(
        home.home_path / "archive/2024-03-01/truncated", [make_bluesky_record("also"), post]
    )
    truncated_path.write_bytes(truncated_path.read_bytes()[:-10])
    home.add_records([post, make_bluesky_record("3kregret", text=None)])
    assert len(find_files_containing(home.home_path / "archive", DELETED_TEXT)) == 2

    run_maintain(home)

    assert find_files_containing(home.home_path, DELETED_TEXT) == []
    assert len(read_posts(home.home_path / "archive").posts) == 2


def purge_old_deletion(home, monkeypatch):
    with monkeypatch.context() as patch:
        set_clock(patch, get_current_micros() - 40 * MICROS_PER_DAY)
        home.add_records(
            [
                make_bluesky_record("3kregret", text=DELETED_TEXT),
                make_bluesky_record("3kregret", text=None),
            ]
        )
    run_maintain(home)


def test_new_posts_of_an_erased_account_are_not_stored(home, monkeypatch):
    signal = {"kind": "delete_author", "platform": "bluesky", "target": "did:plc:deleted"}
    today = datetime.now(UTC).isoformat()
    with monkeypatch.context() as patch:
        set_clock(patch, get_current_micros() - 40 * MICROS_PER_DAY)
        home.add_records([{"tocsin": 1, "received_at": None, "signal": signal}])
    run_maintain(home)

    result = home.add_records(
        [
            make_bluesky_record("a", today, DELETED_TEXT, "did:plc:deleted"),
            make_bluesky_record("kept", today),
        ]
    )

    assert (result.stored_count, result.deleted_count) == (1, 1)
    assert find_files_containing(home.home_path, DELETED_TEXT) == []


def test_deletion_applies_when_the_clock_is_behind_the_last_purge(home, monkeypatch):
    home.add_records(
        [
            make_bluesky_record("a"),
            make_bluesky_record("b", text=DELETED_TEXT),
            make_bluesky_record("a", text=None),
        ]
    )
    run_maintain(home)
    with monkeypatch.context() as patch:
        set_clock(patch, get_current_micros() - MICROS_PER_HOUR)
        home.add_records([make_bluesky_record("b", text=None)])
    assert home.read_column("posts", "id") == []
    run_maintain(home)
    assert find_files_containing(home.home_path, DELETED_TEXT) == []


@pytest.mark.parametrize("remnant", ["edit", "truncated line", "truncated file"])
def test_remnant_that_lands_after_a_purge_is_removed_by_the_next(home, monkeypatch, remnant):
    purge_old_deletion(home, monkeypatch)
    late = make_bluesky_record("3kregret", text=DELETED_TEXT)
    others = [] if remnant == "truncated file" else [make_bluesky_record("kept")]
    if remnant == "edit":
        late["record"]["commit"]["operation"] = "update"
    path = write_jsonl(
        home.home_path / f"archive/recent/{get_current_micros()}000/late",
        [*others, late],
    )
    if remnant != "edit":
        path.write_bytes(path.read_bytes()[:-10])
        home.add_records([late | {"record": path.read_text().splitlines()[-1]}])  # its reject
    assert path in find_files_containing(home.home_path, DELETED_TEXT)

    run_maintain(home)

    assert find_files_containing(home.home_path, DELETED_TEXT) == []
    assert len(find_files_containing(home.home_path / "archive", "kept")) == len(others)


@pytest.mark.parametrize("file_format", ["truncated gzip", "indented", "after a bad line"])
def test_late_edit_is_removed_from_a_file_that_is_not_valid_json_lines(
    home, monkeypatch, file_format
):
    purge_old_deletion(home, monkeypatch)
    records = [make_bluesky_record("kept"), make_bluesky_record("3kregret", text=DELETED_TEXT)]
    records[1]["record"]["commit"]["operation"] = "update"
    path = write_jsonl(
        home.home_path / f"archive/recent/{get_current_micros()}000/late.jsonl", records
    )
    csv_path = path.with_name("flat.csv")
    rows = "created_at,text\n2024-03-01T12:00:00Z,3kregret\n"
    csv_path.write_text(rows)
    if file_format == "truncated gzip":
        path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes(), 0)[:-12])
        path.unlink()
    else:
        indented = json.dumps(records, indent=1)
        path.write_text(indented if file_format == "indented" else "junk\n" + path.read_text())
    assert find_files_containing(home.home_path, DELETED_TEXT)

    run_maintain(home)

    assert find_files_containing(home.home_path, DELETED_TEXT) == []
    assert len(find_files_containing(home.home_path / "archive", "kept")) == 1
    assert [path.read_text() for path in home.home_path.rglob(csv_path.name)] == [rows]


@pytest.mark.parametrize("end_offset", [None, -1])
@pytest.mark.parametrize(("codec", "suffix"), [(bz2, "bz2"), (lzma, "xz"), (zstd, "zst")])
def test_late_edit_is_removed_from_a_file_of_any_compression(
    home, monkeypatch, codec, suffix, end_offset
):
    purge_old_deletion(home, monkeypatch)
    records = [make_bluesky_record("kept"), make_bluesky_record("3kregret", text=DELETED_TEXT)]
    records[1]["record"]["commit"]["operation"] = "update"
    path = write_jsonl(
        home.home_path / f"archive/recent/{get_current_micros()}000/late.jsonl.{suffix}",
        records,
    )
    path.write_bytes(codec.compress(path.read_bytes()) + codec.compress(b"")[:end_offset])

    run_maintain(home)

    (remaining_path,) = home.home_path.rglob("late.*")
    content = (gzip if end_offset else codec).decompress(remaining_path.read_bytes())
    assert (b"kept" in content, DELETED_TEXT.encode() in content) == (True, False)


def test_redelivered_expired_posts_do_not_change_counts_events_or_scores(home):
    before, onset, after = make_earthquake_phases()
    home.add_and_detect([*before, *onset, *after])
    expected, scores = read_comparable_tables(home.home_path), home.warehouse.read("scores")
    run_maintain(home, "--retention-days", "30")

    home.add_and_detect(onset[: len(onset) // 3])

    assert home.warehouse.events() == expected["events"]
    assert read_comparable_tables(home.home_path)["counts"] == expected["counts"]
    assert home.warehouse.read("scores") == scores
