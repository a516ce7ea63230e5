import pyarrow as pa
from msgspec.structs import replace

from tests.support.event_posts import (
    FRESNO,
    LIMA,
    NAPA,
    NAPA_EVENT,
    UNPLACED_EVENT,
    VALLEJO,
    create_warehouse,
    make_event_posts,
    make_place_fields,
    make_post,
    make_posts_table,
)
from tests.support.scored_posts import offset_to_datetime
from tocsin.briefing import event_posts, overview
from tocsin.briefing.result_types import RegionCounts
from tocsin.detection.event import FirstPost
from tocsin.warehouse import data_files, labels, tombstones
from tocsin.warehouse.table_definitions import POSTS


def get_column(posts, name="text"):
    return posts[name].to_pylist()


def test_event_posts_match_topic_and_time_range_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(data_files, "_ROW_GROUP_SIZE", 2)
    times = {"before": -1, "second": 20, "after": 3601, "days on": 200_000, "last": 3600, "1st": 0}
    posts = [make_post(text, created_at=offset_to_datetime(time)) for text, time in times.items()]
    warehouse = create_warehouse(
        tmp_path, [*posts, make_post("flood", topic="flood"), make_post("hi", topic=None)]
    )
    assert get_column(event_posts(warehouse, NAPA_EVENT)) == ["1st", "second", "last"]
    assert get_column(event_posts(warehouse, NAPA_EVENT, offset_to_datetime(20))) == [
        "1st",
        "second",
    ]
    assert get_column(event_posts(warehouse, replace(NAPA_EVENT, closed_at=None)))[-1] == "days on"


def test_event_posts_reflect_later_appends_deletions_and_labels(tmp_path):
    posts = [
        make_post(text, platform="twitter") for text in ("deleted", "gone", "joke", "flood", "ok")
    ]
    warehouse = create_warehouse(tmp_path, posts)
    assert len(event_posts(warehouse, NAPA_EVENT)) == 5
    deletions = {"kind": ["delete_post", "delete_author"], "platform": ["twitter"] * 2}
    tombstones.record_deletions(warehouse.store, pa.table(deletions | {"target": ["0", "a1"]}))
    answers = {"related": [False, True, False], "topic": [None, "flood", None]}
    references = make_posts_table(posts).select(["post_key", "created_at"])[2:].to_pydict()
    labels.record_labels(warehouse.store, pa.table(references | answers), "analyst")
    correction = {"post_key": ["k4"], "created_at": [offset_to_datetime(4)], "related": [True]}
    labels.record_labels(warehouse.store, pa.table(correction), "analyst")
    warehouse.store.append_rows(
        POSTS, make_posts_table([make_post("new", post_key="n", id="n", author="n")])
    )
    assert get_column(event_posts(warehouse, NAPA_EVENT)) == ["new", "ok"]


def test_distant_posts_and_their_authors_unlocated_posts_are_excluded():
    posts = [
        make_post("quake in Lima", author="bot", **make_place_fields(LIMA, "text")),
        make_post("quake in Nowhere", author="bot"),
        make_post("quake in Napa", **make_place_fields(NAPA, "text")),
        make_post("thinking of you", **make_place_fields(LIMA)),
        make_post("raised it", **make_place_fields(LIMA, "text")),
    ]
    event = replace(NAPA_EVENT, first_posts=(FirstPost("k4", "4", offset_to_datetime(4)),))
    assert get_column(make_event_posts(posts, event)) == [
        "quake in Napa",
        "thinking of you",
        "raised it",
    ]
    assert len(make_event_posts(posts, UNPLACED_EVENT)) == 5


def test_concurrent_events_each_keep_their_own_posts():
    other = replace(NAPA_EVENT, id="earthquake-2", lat=LIMA[0], lon=LIMA[1])
    posts = [
        make_post("here", **make_place_fields(NAPA)),
        make_post("there", **make_place_fields(LIMA)),
        make_post("anywhere"),
    ]
    assert get_column(make_event_posts(posts, NAPA_EVENT, [NAPA_EVENT, other])) == [
        "here",
        "anywhere",
    ]
    assert get_column(make_event_posts(posts, other, [NAPA_EVENT, other])) == ["there", "anywhere"]


def test_coordinates_and_place_tags_are_decisive_and_the_rest_is_estimated():
    cases = [
        (make_post(firsthand=0, **make_place_fields(VALLEJO)), True, "coordinates"),
        (make_post(**make_place_fields(FRESNO)), False, "coordinates"),
        (make_post(firsthand=0, **make_place_fields(NAPA, "place", 10)), True, "place"),
        (make_post(**make_place_fields(FRESNO, "place", 400)), True, "behaviour"),
        (make_post(firsthand=0, **make_place_fields(NAPA, "text")), False, "behaviour"),
        (make_post(firsthand=0.7, is_repost=True), False, "behaviour"),
        (make_post(firsthand=0.45, client="Twitter for iPhone"), True, "behaviour"),
        (make_post(firsthand=0.45, client="TweetDeck"), False, "behaviour"),
        (
            make_post(author_location="Napa", **make_place_fields(NAPA, "author_location")),
            True,
            "profile",
        ),
        (
            make_post(firsthand=0.3, author_location="Napa", **make_place_fields(NAPA, "text")),
            True,
            "profile",
        ),
    ]
    inputs, inside, bases = zip(*cases, strict=True)
    posts = make_event_posts(inputs)
    assert tuple(probability >= 0.5 for probability in get_column(posts, "inside")) == inside
    assert tuple(get_column(posts, "basis")) == bases
    sides = RegionCounts(inside=2, outside=1, guessed_inside=4, guessed_outside=3)
    assert overview(NAPA_EVENT, posts).sides == sides


def test_event_without_a_place_has_only_estimates():
    assert get_column(
        make_event_posts([make_post(**make_place_fields(NAPA))], UNPLACED_EVENT), "basis"
    ) == ["behaviour"]


def test_overview_counts_posts_authors_and_steps():
    posts = [make_post(author="a"), make_post(author="a", firsthand=0, is_repost=True)]
    summary = overview(
        NAPA_EVENT,
        make_event_posts([*posts, make_post(author=None, created_at=offset_to_datetime(25))]),
    )
    assert (summary.posts, summary.authors, summary.firsthand, summary.reposts) == (3, 2, 2, 1)
    assert (summary.step_seconds, summary.counts, summary.last_at) == (
        10,
        [2, 0, 1],
        offset_to_datetime(25),
    )
    assert overview(NAPA_EVENT, make_event_posts([make_post(author=None)])).authors is None
