import csv
import io
import threading
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.clock import set_clock
from tests.support.commands import make_bluesky_record, make_flat_post, make_heartbeat
from tests.support.dashboard_server import run_dashboard_thread
from tocsin.dashboard.queries import post_search
from tocsin.detection.event import FirstPost
from tocsin.discovery.story import Story
from tocsin.pipeline import maintenance, story_table
from tocsin.timestamps import ALL_TIME, MICROS_PER_HOUR, get_current_micros
from tocsin.warehouse import tombstones
from tocsin.warehouse.table_definitions import DELETIONS

EARTHQUAKE_TEXT = "Earthquake! My whole house is shaking"


def fetch_ids(api, **filters):
    """Return the ids of the posts that match `filters`, and check that all routes count as many."""
    posts, aggregates = api.fetch_all_posts(limit=500, **filters), api.get("explore", **filters)
    frames = api.get("playback", **filters)["frames"]
    assert len(posts) == aggregates["total"] == sum(frame["posts"] for frame in frames)
    assert len(posts) == sum(map(sum, aggregates["timeline"]["series"].values()))
    return [post["id"] for post in posts]


def test_aggregates_equal_the_counts_of_the_stored_posts(read_only_api, populated_home):
    stored = populated_home.warehouse.read("posts").to_pylist()
    body = read_only_api.get("explore", scope="all")
    series, step = body["timeline"]["series"], body["timeline"]["step_seconds"]
    expected = Counter(
        (post["topic"] or "none", post["created_at"].timestamp() // step) for post in stored
    )
    steps = [datetime.fromisoformat(time).timestamp() // step for time in body["timeline"]["times"]]
    cells = {
        (name, time): n for name in series for time, n in zip(steps, series[name], strict=True)
    }
    assert +Counter(cells) == expected
    assert (body["complete"], body["total"]) == (True, len(stored))
    topics = Counter(post["topic"] for post in stored if post["topic"])
    assert [(topic["name"], topic["posts"]) for topic in body["topics"]] == topics.most_common()


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"topic": "flood"}, "32"),
        ({"topic": "Flood,earthquake", "lang": "en"}, "31"),
        ({"lang": "en", "scope": "all"}, "431"),
        ({"place": "nap"}, "1"),
        ({"place": "FJ"}, "2"),
        ({"bbox": "170,-30,-170,0"}, "32"),
        ({"bbox": "-190,-30,-175,0"}, "2"),
        ({"q": "chimney"}, "1"),
        ({"q": "chimney", "scope": "all"}, "41"),
        ({"q": "chimney -sweep", "scope": "all"}, "1"),
        ({"q": "inundacion"}, "2"),
        ({"since": "2024-03-02T10:02+01:00", "until": "2024-03-02T09:04Z", "scope": "all"}, "32"),
    ],
)
def test_filter_selects_the_expected_posts(read_only_api, filters, expected):
    assert fetch_ids(read_only_api, **{"since": "2024-03-02"} | filters) == list(expected)


def test_partially_cached_file_is_scanned_in_batches(home, api, monkeypatch):
    monkeypatch.setattr("tocsin.dashboard.queries.file_cache._SCAN_BATCH_ROWS", 64)
    texts, tags = [EARTHQUAKE_TEXT, "tea", "Té in the HOÙSE", "tea", "tea"], ["es-MX", None, "ja"]
    home.add_records([make_flat_post(n, text=texts[n % 5], lang=tags[n % 3]) for n in range(300)])
    ids = fetch_ids(api, q="house", lang="es", scope="all")
    assert sorted(map(int, ids)) == [n for n in range(0, 300, 3) if n % 5 in (0, 2)]
    assert len(fetch_ids(api, q="-house", scope="all")) == 180


def test_coordinates_snap_to_the_nearest_town(read_only_api):
    (place,) = read_only_api.get("explore", q="chimney")["places"]
    assert (place["name"], place["country"], place["posts"]) == ("Napa", "US", 1)
    assert (place["lat"], place["lon"]) != (38.3, -122.29)
    playback = read_only_api.get("playback", q="chimney", since="2024-03-02T09:00")
    assert [frame["places"] for frame in playback["frames"]] == [[], [[0, 1]], [], [], []]


@pytest.mark.parametrize("order", ["newest", "oldest"])
def test_pages_contain_every_post_once_despite_overlapping_files_and_ties(home, api, order):
    for batch in range(4):
        times = (f"2024-03-01T12:0{(number * 7 + batch) % (2 + batch)}:00Z" for number in range(9))
        texts = [EARTHQUAKE_TEXT, "lunch", "tea"] * 3
        home.add_records(
            [make_flat_post(f"{batch}-{n}", time, text=texts[n]) for n, time in enumerate(times)]
        )
    posts = api.fetch_all_posts(scope="all", order=order, limit=5)
    assert sorted(post["id"] for post in posts) == sorted(home.read_column("posts", "id"))
    times = [post["created_at"] for post in posts]
    assert times == sorted(times, reverse=order == "newest")


def test_search_that_misses_the_deadline_is_incomplete_and_resumes_on_retry(home, monkeypatch):
    home.add_records(
        [make_flat_post(day, f"2024-03-0{day}T12:00:00Z", text="lunch") for day in range(1, 5)]
    )
    scan, release = post_search.PostSearch._scan_unrelated_posts, threading.Event()

    def scan_with_blocked_first_day(self, cache, file, *args):
        if "2024-03-01" in file.path:
            release.wait(120)
        return scan(self, cache, file, *args)

    monkeypatch.setattr(post_search, "_MAX_FILES_PER_TASK", 1)
    monkeypatch.setattr(
        post_search.PostSearch, "_scan_unrelated_posts", scan_with_blocked_first_day
    )
    with run_dashboard_thread(home.home_path) as api:
        try:
            while (body := api.get_once("explore", q="lunch", scope="all"))["searched"] < 0.75:
                assert body["retry"]
            while len((page := api.get_once("posts", q="lunch", scope="all"))["posts"]) < 3:
                assert page["retry"]
        finally:
            release.set()
        assert (body["complete"], body["total"], body["retry"]) == (False, 3, True)
        assert (page["complete"], [post["id"] for post in page["posts"]]) == (False, list("432"))
        rest = api.get("posts", q="lunch", scope="all", cursor=page["next"])
        assert ([post["id"] for post in rest["posts"]], rest["next"]) == (["1"], None)
        assert api.get("explore", q="lunch", scope="all")["total"] == 4


def test_search_completes_even_with_a_zero_timeout(home, api, monkeypatch):
    home.add_records(
        [make_flat_post(day, f"2024-03-0{day}T12:00:00Z", text="lunch") for day in range(1, 10)]
    )
    monkeypatch.setattr(post_search, "_MAX_FILES_PER_TASK", 1)
    monkeypatch.setattr("tocsin.dashboard.queries.deadlines.REQUEST_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr("tocsin.dashboard.queries.deadlines._MIN_WORK_SECONDS", 0)
    assert fetch_ids(api, q="lunch", scope="all") == list("987654321")


def test_range_that_exceeds_the_cache_is_incomplete_but_exported_in_full(home):
    home.add_records(
        [
            make_flat_post(day, f"2024-03-0{day}T12:00:00Z", text=EARTHQUAKE_TEXT)
            for day in range(1, 5)
        ]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(post_search, "_MAX_CACHE_FRACTION", 1e-9)
        with run_dashboard_thread(home.home_path) as api:
            body = api.get("explore")
            assert (body["complete"], body["retry"], body["total"]) == (False, False, 1)
            assert len(api.send_request("GET", "export/posts.csv").text.splitlines()) == 5


@pytest.mark.parametrize(
    ("text", "filler_count"),
    [(EARTHQUAKE_TEXT, 0), ("lunch in the house", 0), ("lunch in the house", 250)],
    ids=["related", "unrelated", "unrelated in a file that is not fully cached"],
)
def test_deleted_post_is_hidden_immediately_and_after_compaction(home, api, text, filler_count):
    for key in "abc":
        rest = [make_flat_post(f"{key}{number}", text="tea") for number in range(filler_count)]
        home.add_records([make_bluesky_record(key, text=f"{text} {key}{key}"), *rest])
    filters = {"q": "house", "scope": "all"}
    assert len(fetch_ids(api, **filters)) == 3
    home.add_records([make_bluesky_record("b", text=None)])
    assert len(remaining := fetch_ids(api, **filters)) == 2
    for path in ("unsure", "posts?scope=all", "export/posts.csv?scope=all"):
        assert f"{text} bb" not in api.send_request("GET", path).text
    assert maintenance.compact_tables(home.store)
    assert fetch_ids(api, **filters) == remaining


def test_account_deletion_applies_only_to_its_platform(home, api):
    home.add_records(
        [
            make_bluesky_record(key, text=EARTHQUAKE_TEXT, author=f"did:plc:{key[0]}")
            for key in ("a1", "a2", "b1")
        ]
    )
    home.add_records([make_flat_post(1, text=EARTHQUAKE_TEXT, author="did:plc:a")])
    assert len(fetch_ids(api)) == 4
    signal = {"kind": "delete_author", "platform": "bluesky", "target": "did:plc:a"}
    home.add_records([{"tocsin": 1, "received_at": None, "signal": signal}])
    assert sorted(name[-2:] for name in fetch_ids(api)) == ["1", "b1"]


def test_timeline_marks_an_outage(home, api):
    home.add_records([make_bluesky_record("a"), make_bluesky_record("b", "2024-03-01T12:03:30Z")])
    home.add_records([make_heartbeat(f"2024-03-01T12:0{minute}:00Z") for minute in (0, 3)])
    assert api.get("explore")["timeline"]["outage"] == [True, True, True, False]


def test_csv_contains_every_match_and_escapes_formulas(read_only_api, monkeypatch):
    monkeypatch.setattr("tocsin.dashboard.views.post_exploration._EXPORT_BATCH_ROWS", 1000)
    response = read_only_api.send_request("GET", "export/posts.csv?scope=all")
    rows = list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))
    total = read_only_api.get("explore", scope="all")["total"]
    assert len({row["post_key"] for row in rows}) == len(rows) == total > 3000
    assert rows[-1]["text"] == '\'=HYPERLINK("x"), a "chimney"\nsweep'
    assert response.headers["Content-Disposition"] == 'attachment; filename="posts.csv"'


def test_geojson_has_a_point_for_each_located_post(read_only_api, monkeypatch):
    monkeypatch.setattr("tocsin.dashboard.views.post_exploration._EXPORT_BATCH_ROWS", 1)
    features = read_only_api.get_once("export/posts.geojson", q="chimney", scope="all")["features"]
    point = {"type": "Point", "coordinates": [-122.29, 38.3]}
    assert [feature["geometry"] for feature in features] == [point, None]
    assert read_only_api.get_once("export/posts.geojson", q="nowhere")["features"] == []


def test_stories_are_ranked_by_score_and_omit_deleted_posts(home, api):
    home.add_records(
        [
            make_bluesky_record("a", text="what a goal"),
            make_bluesky_record("b", text="a goal, what"),
        ]
    )
    posts = home.warehouse.read("posts").to_pylist()
    typical = tuple(FirstPost(post["post_key"], post["id"], post["created_at"]) for post in posts)
    start = datetime(2024, 3, 1, 11, tzinfo=UTC)
    common_fields = {
        "method": "ice",
        "started_at": start,
        "posts": 2,
        "authors": 1,
        "typical_posts": typical,
    }
    stories = [
        Story(
            id=word,
            keywords=(word,),
            score=hours,
            ended_at=start + timedelta(hours=hours),
            **common_fields,
        )
        for word, hours in (("goal", 1), ("match", 3))
    ]
    story_table.replace_stories(home.store, "ice", ALL_TIME, stories)
    home.add_records([make_bluesky_record("b", text=None)])
    best, second = api.get("stories")["stories"]
    assert (best["keywords"], second["keywords"]) == (["match"], ["goal"])
    assert [post["text"] for post in best["typical"]] == ["what a goal"]
    assert api.get("stories", since="2024-03-01T13:00")["stories"] == [best]


def test_every_route_handles_an_empty_warehouse(api):
    assert (
        fetch_ids(api)
        == fetch_ids(api, scope="all", q="word")
        == fetch_ids(api, until="2020-01-01")
        == []
    )
    assert api.get("stories")["stories"] == api.get("unsure")["posts"] == []
    assert api.get("events") == {"events": [], "total": 0}
    assert api.get("config")["last_post_at"] is None
    assert api.get("model")["days"] == []
    for name in ("posts", "events"):
        assert len(api.send_request("GET", f"export/{name}.csv").text.splitlines()) == 1


def test_page_is_refilled_after_dropping_deleted_posts(home, api, monkeypatch):
    monkeypatch.setattr("tocsin.dashboard.queries.deadlines.REQUEST_TIMEOUT_SECONDS", 120)
    authors = dict(zip("0123456789", "aaababbbbb", strict=True))
    time = "2024-03-01T12:0{}:00Z".format
    home.add_records(
        [
            make_bluesky_record(key, time(key), EARTHQUAKE_TEXT, f"did:plc:{author}")
            for key, author in authors.items()
        ]
    )
    signal = {"kind": "delete_author", "platform": "bluesky", "target": "did:plc:b"}
    home.add_records([{"tocsin": 1, "received_at": None, "signal": signal}])
    first = api.get("posts", limit=2)
    second = api.get("posts", limit=2, cursor=first["next"])
    pages = [[post["id"][-1] for post in page["posts"]] for page in (first, second)]
    assert (pages, second["next"]) == ([["4", "2"], ["1", "0"]], None)


def test_expired_posts_are_not_counted(home, api):
    home.add_records([make_flat_post(1, text=EARTHQUAKE_TEXT), make_flat_post(2, text="lunch")])
    day = {"scope": "all", "since": "2024-03-01", "until": "2024-03-02"}
    assert len(fetch_ids(api, **day)) == 2
    maintenance.apply_retention(home.store, retention_days=1)
    assert fetch_ids(api, **day) == []


def test_purged_tombstones_are_not_read(home, api, monkeypatch):
    home.add_records([make_bluesky_record(key, text=f"{EARTHQUAKE_TEXT} {key}") for key in "abc"])
    with monkeypatch.context() as patch:
        set_clock(patch, get_current_micros() - MICROS_PER_HOUR)
        home.add_records([make_bluesky_record("a", text=None)])
    (purged,) = home.store.list_files(DELETIONS)
    assert len(fetch_ids(api)) == 2
    home.add_records([make_bluesky_record("b", text=None)])
    assert maintenance.purge_deleted_posts(home.store, lambda _: None) == 2
    read_files, compute_mask = set(), tombstones.compute_deleted_mask
    monkeypatch.setattr(
        tombstones,
        "compute_deleted_mask",
        lambda *args: read_files.update(args[2]) or compute_mask(*args),
    )
    assert [name[-1] for name in fetch_ids(api)] == ["c"]
    assert read_files == set(home.store.list_files(DELETIONS)) - {purged}
