from datetime import timedelta

import pytest

from tests.support.commands import make_bluesky_record
from tests.support.discovery_streams import (
    BRIDGE_TERMS,
    CIRCUS_TERMS,
    START_TIME,
    PostStreamBuilder,
    make_two_story_stream,
    to_collector_records,
)
from tocsin.pipeline import maintenance, story_table, streaming_discovery
from tocsin.pipeline.batch_discovery import discover_and_store_stories
from tocsin.pipeline.streaming_discovery import StreamingDiscovery
from tocsin.timestamps import (
    ALL_TIME,
    SECONDS_PER_DAY,
    SECONDS_PER_HOUR,
    TimeRange,
    datetime_to_micros,
)

STREAM = make_two_story_stream()


def select_hours(start, end, stream=STREAM):
    first, last = (START_TIME + timedelta(hours=hours) for hours in (start, end))
    return [row for row in stream.rows if first <= row["created_at"] < last]


def add_and_cluster(home, discovery, rows):
    home.add_records(rows)
    discovery.cluster_new_posts()
    return home.warehouse.read("stories").to_pylist()


@pytest.mark.parametrize("disruption", ["none", "restart", "compaction"])
def test_growing_story_is_stored_once_and_revised(home, disruption):
    discovery = StreamingDiscovery(home.store, 300)
    assert add_and_cluster(home, discovery, select_hours(0, 9)) == []
    [early] = add_and_cluster(home, discovery, select_hours(9, 9.5))
    if disruption == "restart":
        discovery = StreamingDiscovery(home.store, 300)
    if disruption == "compaction":
        assert maintenance.compact_tables(home.store)
    bridge, circus = add_and_cluster(home, discovery, select_hours(9.5, 24))
    assert bridge["id"] == early["id"]
    assert early["posts"] < 40 < 55 <= bridge["posts"] <= 65
    assert [set(story["keywords"][:6]) for story in (bridge, circus)] == [
        set(BRIDGE_TERMS),
        set(CIRCUS_TERMS),
    ]
    assert len(discovery.buffered_posts) == len(STREAM.rows)


def test_restart_does_not_restore_a_story_that_the_batch_job_withdrew(home):
    bridge, circus = add_and_cluster(home, StreamingDiscovery(home.store, 300), STREAM.rows)
    start = datetime_to_micros(bridge["started_at"])
    story_table.replace_stories(home.store, "compression", TimeRange(start, start), [])
    assert add_and_cluster(home, StreamingDiscovery(home.store, 300), []) == [circus]


def test_slightly_late_post_counts_and_an_outlier_does_not_advance_the_watermark(home):
    discovery, late = StreamingDiscovery(home.store, 300), select_hours(9.45, 9.5)
    outlier = STREAM.rows[0] | {"id": "outlier", "created_at": START_TIME + timedelta(days=400)}
    add_and_cluster(home, discovery, [*select_hours(0, 9.45), *select_hours(9.5, 9.51), outlier])
    assert len(add_and_cluster(home, discovery, [*late, *select_hours(9.51, 24)])) == 2
    assert late
    assert len(discovery.buffered_posts) == len(STREAM.rows) + 1


@pytest.mark.parametrize("restart", [False, True])
def test_future_dated_posts_and_stories_do_not_block_discovery(home, restart):
    future, discovery = PostStreamBuilder(post_count=0), StreamingDiscovery(home.store, 300)
    future.add_posts(
        future.make_background_texts(3000), 50_000 * SECONDS_PER_DAY, 3 * SECONDS_PER_DAY
    )
    future.add_posts(
        future.make_story_texts(BRIDGE_TERMS), 50_001 * SECONDS_PER_DAY, SECONDS_PER_HOUR
    )
    add_and_cluster(home, discovery, [row | {"id": f"future{row['id']}"} for row in future.rows])
    assert len(discover_and_store_stories(home.store, ["compression"], ALL_TIME, 10_000)) == 1
    if restart:
        discovery = StreamingDiscovery(home.store, 300)
    stored = add_and_cluster(home, discovery, STREAM.rows)
    assert [story["started_at"].date() for story in stored].count(START_TIME.date()) == 2


def test_deleted_posts_leave_the_buffer_and_join_no_story(home):
    discovery = StreamingDiscovery(home.store, 300)
    assert (
        add_and_cluster(home, discovery, to_collector_records(select_hours(0, 9.15), START_TIME))
        == []
    )
    deleted_rows = [
        row for row in select_hours(9, 9.15) if set(row["text"].split()) & set(BRIDGE_TERMS)
    ]
    add_and_cluster(
        home,
        discovery,
        [make_bluesky_record(row["id"], text=None, author=row["author"]) for row in deleted_rows],
    )
    assert len(discovery.buffered_posts) == len(select_hours(0, 9.15)) - len(deleted_rows)
    [story] = add_and_cluster(
        home, discovery, to_collector_records(select_hours(9.15, 11), START_TIME)
    )
    assert story["started_at"] > max(row["created_at"] for row in deleted_rows)


@pytest.mark.parametrize("backdated_count", [0, 100])
@pytest.mark.slow
def test_story_is_found_in_a_sample_under_load(home, backdated_count):
    stream = PostStreamBuilder(post_count=0)
    stream.add_posts(stream.make_background_texts(12_000), 9 * SECONDS_PER_HOUR, 20)
    stream.add_posts(stream.make_story_texts(BRIDGE_TERMS, 400), 9 * SECONDS_PER_HOUR + 12, 4)
    stream.add_posts(stream.make_background_texts(backdated_count), 0, 9 * SECONDS_PER_HOUR)
    rows = to_collector_records(stream.rows, START_TIME + timedelta(hours=9))
    discovery = StreamingDiscovery(home.store, 150)
    [story] = add_and_cluster(home, discovery, rows)
    assert 2800 < len(discovery.buffered_posts) < 3400
    assert set(story["keywords"][:6]) == set(BRIDGE_TERMS)


def test_buffer_is_bounded_but_keeps_the_posts_of_a_long_story(home, monkeypatch):
    monkeypatch.setattr(streaming_discovery, "MAX_BUFFERED_POSTS", 300)
    stream, discovery = (
        PostStreamBuilder(SECONDS_PER_DAY, 6000),
        StreamingDiscovery(home.store, 300),
    )
    stream.add_posts(
        stream.make_story_texts(BRIDGE_TERMS, 200), 12 * SECONDS_PER_HOUR, 6 * SECONDS_PER_HOUR
    )
    for hour in range(0, 24, 2):
        stored = add_and_cluster(home, discovery, select_hours(hour, hour + 2, stream))
        assert len(discovery.buffered_posts) <= 600
    assert [story["posts"] > 180 for story in stored] == [True]


def test_file_replaced_by_a_compaction_is_read_on_the_next_call(home, monkeypatch):
    discovery, list_files = StreamingDiscovery(home.store, 300), type(home.store).list_files
    home.add_records(select_hours(0, 12))
    home.add_records(select_hours(12, 24))

    def list_files_and_compact(*arguments):
        files = list_files(*arguments)
        monkeypatch.undo()
        maintenance.compact_tables(home.store)
        return files

    monkeypatch.setattr(type(home.store), "list_files", list_files_and_compact)
    discovery.cluster_new_posts()
    assert discovery.buffered_posts is None
    assert len(add_and_cluster(home, discovery, [])) == 2
