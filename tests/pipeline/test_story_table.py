from datetime import timedelta

import pytest
from msgspec.structs import replace

from tests.support.clock import set_clock
from tests.support.commands import find_files_containing, make_bluesky_record
from tests.support.discovery_streams import (
    BRIDGE_TERMS,
    CIRCUS_TERMS,
    START_TIME,
    PostStreamBuilder,
    make_two_story_stream,
    to_collector_records,
)
from tests.support.released_homes import ARCHIVES, unpack_released_home
from tests.support.warehouse_builder import WarehouseBuilder
from tocsin.discovery.compression_method import discover_stories
from tocsin.pipeline import maintenance, story_table
from tocsin.pipeline.batch_discovery import discover_and_store_stories, sample_stored_posts
from tocsin.timestamps import (
    ALL_TIME,
    MICROS_PER_HOUR,
    SECONDS_PER_DAY,
    SECONDS_PER_HOUR,
    TimeRange,
    datetime_to_micros,
    get_current_micros,
)
from tocsin.warehouse import Warehouse
from tocsin.warehouse.table_definitions import POSTS, STORIES

NOON = datetime_to_micros(START_TIME + timedelta(hours=12))
MORNING, EVENING = TimeRange(ALL_TIME.first, NOON - 1), TimeRange(NOON, ALL_TIME.last)


@pytest.fixture(scope="module")
def stories():
    circus, bridge = (
        match.story for match in discover_stories(make_two_story_stream().to_corpus())
    )
    return bridge, circus


def replace_and_list(home, time_range, *stories, method="compression"):
    story_table.replace_stories(home.store, method, time_range, stories)
    return list(
        zip(home.read_column("stories", "id"), home.read_column("stories", "posts"), strict=True)
    )


def run_discovery(home, time_range=ALL_TIME, methods=("compression",)):
    return discover_and_store_stories(home.store, methods, time_range, 1_000_000)


def test_rerun_replaces_only_its_time_range_and_method(home, stories):
    bridge, circus = stories
    replace_and_list(
        home, ALL_TIME, replace(bridge, id="ice-1", method="ice", posts=7), method="ice"
    )
    replace_and_list(home, ALL_TIME, bridge, circus)
    remaining = [("ice-1", 7), (circus.id, circus.posts)]
    assert replace_and_list(home, MORNING, replace(circus, posts=1)) == remaining
    assert maintenance.compact_tables(home.store)
    assert replace_and_list(home, EVENING, circus) == remaining


def test_rerun_with_the_same_stories_writes_nothing(home, stories):
    replace_and_list(home, ALL_TIME, *stories)
    before = home.store.list_files(STORIES)
    replace_and_list(home, ALL_TIME, *stories)
    assert home.store.list_files(STORIES) == before


def test_story_keeps_its_id_when_its_start_moves_to_another_day(home, stories):
    bridge = stories[0]
    replace_and_list(home, ALL_TIME, bridge)
    longer = replace(bridge, id="other", started_at=START_TIME - timedelta(hours=1), posts=500)
    assert replace_and_list(home, ALL_TIME, longer) == [(bridge.id, 500)]


def test_story_that_two_runs_date_to_each_others_range_is_stored_once(home, stories):
    late = replace(stories[1], id="late")
    early = replace(late, id="early", started_at=START_TIME)
    once = replace_and_list(home, EVENING, late)
    assert (
        replace_and_list(home, MORNING, early)
        == replace_and_list(home, EVENING, early)
        == once
        == [("late", late.posts)]
    )


def test_revision_applies_when_the_clock_goes_back(home, stories, monkeypatch):
    replace_and_list(home, ALL_TIME, stories[0])
    set_clock(monkeypatch, 1)
    assert replace_and_list(home, ALL_TIME) == []


def test_upsert_merges_stories_that_share_posts(home, stories):
    bridge, circus = stories
    replace_and_list(home, ALL_TIME, bridge, circus)
    keys = {post.post_key for story in stories for post in story.typical_posts}
    full = replace(bridge, id="new", keywords=("both",), ended_at=circus.ended_at, posts=150)
    story_table.upsert_stories(home.store, "compression", [(full, keys)])
    [row] = home.warehouse.read("stories").to_pylist()
    assert (row["id"], row["started_at"], row["posts"]) == (circus.id, bridge.started_at, 150)


def test_runs_on_subranges_match_a_run_on_the_full_range(new_home):
    stream = PostStreamBuilder(2 * SECONDS_PER_DAY, 4000)
    stream.add_posts(stream.make_story_texts(BRIDGE_TERMS), 9 * SECONDS_PER_HOUR, SECONDS_PER_HOUR)
    stream.add_posts(
        stream.make_story_texts(CIRCUS_TERMS), 23.5 * SECONDS_PER_HOUR, SECONDS_PER_HOUR
    )
    full, parts = new_home(), new_home()
    for home, time_ranges in ((full, [ALL_TIME]), (parts, [EVENING, MORNING])):
        home.add_records(stream.rows)
        for time_range in time_ranges:
            run_discovery(home, time_range)
    expected, actual = (
        home.warehouse.read("stories").drop_columns("revision") for home in (full, parts)
    )
    assert expected == actual
    assert [posts >= 55 for posts in expected["posts"].to_pylist()] == [True, True]


def test_deleted_post_is_not_quoted_and_leaves_no_text(home):
    home.add_records(to_collector_records(make_two_story_stream().rows, START_TIME))
    story = run_discovery(home)[0]
    deleted, *remaining = story_table.read_typical_posts(home.warehouse, [story]).to_pylist()
    home.add_records(
        [make_bluesky_record(deleted["id"].rpartition("/")[2], text=None, author=deleted["author"])]
    )
    assert story_table.read_typical_posts(home.warehouse, [story]).to_pylist() == remaining != []
    assert run_discovery(home)[0].posts == story.posts - 1
    maintenance.purge_deleted_posts(home.store, lambda _: None)
    assert find_files_containing(home.home_path, deleted["text"]) == []


@pytest.mark.parametrize("when", ["before the deletion", "by a job that ends after the purge"])
def test_keyword_is_purged_with_the_last_post_that_has_it(home, stories, monkeypatch, when):
    stream = make_two_story_stream().add_posts(["skydivers"], 9.5 * SECONDS_PER_HOUR, 1)
    home.add_records(to_collector_records(stream.rows, START_TIME))
    if when == "before the deletion":
        replace_and_list(
            home, ALL_TIME, replace(stories[0], posts=1)
        )  # an older revision, which stays on disk
        replace_and_list(home, ALL_TIME, *stories)
    deleted_rows = [row for row in stream.rows if "divers" in row["text"].split()]
    home.add_records(
        [make_bluesky_record(row["id"], text=None, author=row["author"]) for row in deleted_rows]
    )
    set_clock(monkeypatch, get_current_micros() + MICROS_PER_HOUR)
    maintenance.purge_deleted_posts(home.store, lambda _: None)
    if when != "before the deletion":
        replace_and_list(home, ALL_TIME, *stories)
        maintenance.purge_deleted_posts(home.store, lambda _: None)

    assert find_files_containing(home.home_path / "warehouse/stories", "divers") == []
    remaining = {word for words in home.read_column("stories", "keywords") for word in words}
    assert remaining >= {*BRIDGE_TERMS, *CIRCUS_TERMS} - {"divers"}


def test_purge_keeps_keywords_that_tokenize_differently_in_isolation(home, stories):
    text = "ΣΕΙΣΜΟΣ #iPhone15Pro 大型ショッピングモール"
    story = replace(stories[0], keywords=("σεισμος", "iphone15pro", "大型ショッピング"))
    home.add_records(
        [
            make_bluesky_record("a", story.started_at.isoformat(), text),
            make_bluesky_record("other", text=None),
        ]
    )
    replace_and_list(home, ALL_TIME, story)
    maintenance.purge_deleted_posts(home.store, lambda _: None)
    assert home.read_column("stories", "keywords") == [list(story.keywords)]


def test_purge_keeps_the_keywords_of_an_expired_day(home, stories):
    home.add_records(make_two_story_stream().rows)
    replace_and_list(home, ALL_TIME, *stories)
    maintenance.apply_retention(home.store, 1)
    home.add_records([make_bluesky_record("other", text=None)])
    maintenance.purge_deleted_posts(home.store, lambda _: None)
    assert home.read_column("stories", "keywords") == [list(story.keywords) for story in stories]


def test_expired_day_keeps_its_stories(home):
    home.add_records(make_two_story_stream().rows)
    run_discovery(home)
    assert maintenance.apply_retention(home.store, 1)
    assert run_discovery(home) == []
    assert len(home.warehouse.read("stories")) == 2


def test_smaller_sample_is_a_subset_of_a_larger_one(home):
    home.add_records(PostStreamBuilder().rows)
    files = home.store.list_files(POSTS)
    samples = (
        sample_stored_posts(home.store, files, ALL_TIME, fraction) for fraction in (0.1, 0.5, 7)
    )
    small, large, full = (set(sample["post_key"].to_pylist()) for sample in samples)
    assert small < large < full
    assert (240 < len(small) < 360, len(full)) == (True, 3000)


def test_home_of_an_earlier_release_gains_the_table(tmp_path):
    path, _, _ = unpack_released_home(ARCHIVES[0], tmp_path)
    assert not (path / "warehouse" / "stories").exists()
    assert len(Warehouse.open(path).read("stories")) == 0
    home = WarehouseBuilder(path)
    home.add_records(make_two_story_stream().rows)
    assert set(CIRCUS_TERMS) in [set(story.keywords[:6]) for story in run_discovery(home)]
    assert home.read_column("stories", "id")
