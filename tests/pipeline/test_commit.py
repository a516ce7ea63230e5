from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.commands import (
    make_bluesky_record,
    make_flat_post,
    make_heartbeat,
    read_comparable_tables,
)
from tocsin.columnar.thread_map import map_to_list
from tocsin.pipeline.commit import CommitResult, commit_staged_batch

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)
FIRSTHAND_TEXT = "earthquake!! the whole house is shaking"


def offset_from_noon(minutes):
    return NOON + timedelta(minutes=minutes)


def test_redelivered_post_is_stored_once(home):
    assert home.add_records(map(make_flat_post, [1, 2, 1])) == CommitResult(2, 1, 0, 0)
    assert home.add_records([make_flat_post(2), make_flat_post(3)]) == CommitResult(1, 1, 0, 0)
    assert sorted(home.read_column("posts", "id")) == ["1", "2", "3"]
    assert home.read_column("counts", "posts") == [3]


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(st.lists(st.integers(0, 30), min_size=1, max_size=12), min_size=1, max_size=4))
def test_overlapping_batches_store_the_same_as_their_union(new_home, deliveries):
    def make_post(index):
        text = FIRSTHAND_TEXT if index % 2 else "lunch"
        return make_flat_post(
            index, offset_from_noon(index // 4 * 400), text=text, author=f"a{index % 3}"
        )

    incremental, single_batch = new_home(), new_home()
    for indices in deliveries:
        incremental.add_records(map(make_post, indices))
    single_batch.add_records(map(make_post, set().union(*deliveries)))
    assert read_comparable_tables(incremental.home_path) == read_comparable_tables(
        single_batch.home_path
    )


def test_author_counts_are_distinct_across_files(home):
    home.add_records(
        [
            make_flat_post(1, text=FIRSTHAND_TEXT, author="ann"),
            make_flat_post(2, text=FIRSTHAND_TEXT, author=None),
        ]
    )
    home.add_records(
        [
            make_flat_post(3, text=FIRSTHAND_TEXT, author="ann"),
            make_flat_post(4, text=FIRSTHAND_TEXT, author=None),
            make_flat_post(5),
        ]
    )
    rows = {row["topic"]: row for row in home.warehouse.read("counts").to_pylist()}
    assert [rows["earthquake"][name] for name in ("posts", "authors", "firsthand")] == [4, 3, 4]
    assert (rows[None]["posts"], rows[None]["authors"]) == (1, None)


def test_duplicate_with_a_timestamp_on_the_next_day_is_dropped(home):
    home.add_records([make_bluesky_record("a", "2024-03-01T23:59:59Z")])
    assert home.add_records([make_bluesky_record("a", "2024-03-02T03:00:00Z")]).duplicate_count == 1


def test_concurrent_writers_store_a_post_once(home):
    batches = [list(map(make_flat_post, range(start, start + 50))) for start in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(home.add_records, batches))
    assert sum(result.stored_count for result in results) == 57
    assert home.read_column("counts", "posts") == [57]


def test_files_committed_during_the_unlocked_check_are_checked_under_the_lock(home):
    pending = [[make_flat_post(1), make_bluesky_record("a", text=None)]]

    def map_after_concurrent_commit(task, items):
        if pending:
            home.add_records(pending.pop())
        return map_to_list(task, items)

    with home.store.create_staging_directory() as directory:
        staged = home.stage_records(
            directory, [make_flat_post(1), make_flat_post(2), make_bluesky_record("a")]
        )
        assert commit_staged_batch(home.store, staged, map_after_concurrent_commit) == CommitResult(
            1, 1, 1, 0
        )


@pytest.mark.slow
def test_files_read_by_a_batch_do_not_grow_with_history(new_home, monkeypatch):
    def count_opened_files(days):
        home, opened = new_home(), []
        home.add_records([make_flat_post(day, NOON - timedelta(days=day)) for day in range(days)])
        storage = type(home.store.storage)
        with monkeypatch.context() as patch:
            original = storage.open_file
            patch.setattr(
                storage, "open_file", lambda *call: opened.append(call) or original(*call)
            )
            home.add_and_detect(
                [make_flat_post(1000 + minute, offset_from_noon(minute)) for minute in range(60)]
            )
        return len(opened)

    assert count_opened_files(90) == count_opened_files(3) > 0


def test_deleted_post_is_hidden_immediately_and_never_stored_again(home):
    home.add_records([make_bluesky_record("a"), make_bluesky_record("b")])
    home.add_records([make_bluesky_record("a", text=None), make_bluesky_record("c", text=None)])
    assert [name[-1] for name in home.read_column("posts", "id")] == ["b"]
    assert home.add_records(map(make_bluesky_record, "acd")) == CommitResult(1, 0, 2, 0)


def test_account_deletion_hides_only_its_own_posts(home):
    home.add_records(
        [
            make_bluesky_record("a", author="did:plc:deleted"),
            make_bluesky_record("b"),
            make_flat_post(1, author="did:plc:deleted"),
        ]
    )
    signal = {"kind": "delete_author", "platform": "bluesky", "target": "did:plc:deleted"}
    home.add_records([make_heartbeat(NOON) | {"signal": signal}])
    assert sorted(name[-1] for name in home.read_column("posts", "id")) == ["1", "b"]


def test_redelivered_invalid_record_is_one_reject(home):
    records = [make_flat_post(1), {"text": "no time"}]
    assert [home.add_records(records).rejected_count for _ in range(2)] == [1, 1]
    assert home.read_column("rejects", "position") == ["record 2"]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (0, 2, 1)])
def test_outage_is_marked_and_a_quiet_period_is_not(home, order):
    deliveries = [(0, 1, 2), (3, 4), (8, 9)]
    for index in order:
        home.add_records([make_heartbeat(offset_from_noon(minute)) for minute in deliveries[index]])
    assert home.read_column("counts", "posts") == [0] * 10
    assert home.read_column("counts", "outage") == [False] * 4 + [True] * 4 + [False] * 2
