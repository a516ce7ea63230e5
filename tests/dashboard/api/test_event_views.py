import csv
import io
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from tests.support import official_reports
from tests.support.commands import make_bluesky_record, make_flat_post
from tests.support.dashboard_server import run_dashboard_thread
from tests.support.warehouse_builder import WarehouseBuilder
from tocsin import briefing
from tocsin.corroboration import report_table
from tocsin.corroboration.official_report import OfficialReport
from tocsin.dashboard.views import event_detail
from tocsin.monitoring.status_file import STATUS_FILE_NAME, StreamProblem, StreamStatus

EARTHQUAKE_TEXT = "Earthquake! My whole house is shaking"


def test_long_poll_returns_when_an_alert_is_stored(home, api, monkeypatch):
    monkeypatch.setattr("tocsin.dashboard.app._LONG_POLL_SECONDS", 3600)
    before = api.get("now")
    assert before["events"] == []
    with ThreadPoolExecutor(1) as pool:
        long_poll = pool.submit(api.get_once, "now", after=before["token"])
        assert not wait([long_poll], 0.3).done
        home.warehouse.journal.record_announced_events([official_reports.make_earthquake_event()])
        after = long_poll.result()
    assert [event["id"] for event in after["events"]] == ["e"]
    assert after["token"] != before["token"]


@pytest.mark.parametrize(
    ("running", "idle_seconds", "silent", "expected"),
    [
        (True, 0, "", ["ok", "running", "ok", "ok"]),
        (True, 0, "x", ["degraded", "running", "ok", "silent"]),
        (True, 0, "bx", ["down", "running", "silent", "silent"]),
        (True, 7200, "", ["down", "stalled", "unknown", "unknown"]),
        (False, 0, "", ["down", "stopped", "unknown", "unknown"]),
    ],
)
def test_health_reports_silent_sources_and_stalled_streams(
    populated_home, read_only_api, running, idle_seconds, silent, expected
):
    timestamp, path = (
        datetime.now(UTC) - timedelta(seconds=idle_seconds),
        populated_home.home_path / STATUS_FILE_NAME,
    )
    assert read_only_api.get("now")["health"]["stream"]["state"] == "never"
    status = StreamStatus(
        running=running,
        progress_at=timestamp,
        stall_seconds=3600,
        sources=dict.fromkeys("bx", timestamp),
        problems={
            f"source-{name}": StreamProblem(f"Source {name} is silent.", timestamp)
            for name in silent
        },
    )
    path.write_bytes(msgspec.json.encode(status))
    health = read_only_api.get("now")["health"]
    path.unlink()
    assert [item["state"] for item in (health, health["stream"], *health["sources"])] == expected
    assert bool(health["problems"]) == (expected[0] != "ok")


def test_event_filters_apply_to_the_list_and_the_exports(read_only_api, event):
    def fetch_event_ids(**filters):
        text = read_only_api.send_request(
            "GET", "export/events.csv", params=filters
        ).content.decode("utf-8-sig")
        features = read_only_api.get_once("export/events.geojson", **filters)["features"]
        results = (
            read_only_api.get("events", **filters)["events"],
            features,
            csv.DictReader(io.StringIO(text)),
        )
        (event_ids,) = {tuple(item["id"] for item in records) for records in results}
        return event_ids

    assert (
        fetch_event_ids() == fetch_event_ids(topic="earthquake", status=event.status) == (event.id,)
    )
    assert fetch_event_ids(topic="flood") == fetch_event_ids(until="2024-03-01T13:00") == ()


def test_event_has_first_posts_and_a_timeline_with_the_forecast(read_only_api, event):
    first = read_only_api.get(f"events/{event.id}")["first_posts"]
    assert {post["post_key"] for post in first} == {post.post_key for post in event.first_posts}
    timeline = read_only_api.get(f"events/{event.id}/timeline")
    index = timeline["times"].index(f"{event.alerted_at:%Y-%m-%dT%H:%M}:00Z")
    assert datetime.fromisoformat(timeline["alerted_at"]) == event.alerted_at
    assert (
        timeline["posts"][index] >= timeline["count"][index] > 10 * timeline["forecast"][index] > 0
    )
    assert index >= 30
    assert max(timeline["count"][:index]) < 2


def test_timeline_reads_counts_and_scores_from_one_snapshot(read_only_api, event, monkeypatch):
    snapshots, read = [], event_detail.read_latest_revisions

    def record_snapshot(snapshot, *args):
        snapshots.append(snapshot)
        return read(snapshot, *args)

    monkeypatch.setattr(event_detail, "read_latest_revisions", record_snapshot)
    read_only_api.get_once(f"events/{event.id}/timeline")
    counts_snapshot, scores_snapshot = snapshots
    assert counts_snapshot is scores_snapshot


def test_event_parts_equal_the_sections_of_its_brief(read_only_api, populated_home, event):
    brief = msgspec.to_builtins(briefing.brief(populated_home.warehouse, event))
    brief = msgspec.json.decode(msgspec.json.encode(brief))
    parts = {
        name: read_only_api.get(f"events/{event.id}/{name}")
        for name in event_detail.BRIEF_PART_BUILDERS
    }
    assert brief["useful"]
    assert [post["text"] for post in parts["posts"]["posts"]] == [
        post["text"] for post in brief["useful"]
    ]
    assert parts["origins"]["overview"] == brief["overview"]
    assert parts["authors"]["authors"] == brief["follow"]
    for name in ("themes", "network"):
        assert parts[name] == {"ready": True, "current": True} | brief[name]
    total = brief["overview"]["posts"]
    assert read_only_api.get("explore", event=event.id)["total"] == total
    assert len(read_only_api.fetch_all_posts(event=event.id, limit=200)) == total


@pytest.mark.parametrize(
    ("file_format", "prefix"), [("html", "<!doctype html>"), ("markdown", "# ")]
)
def test_brief_is_an_attachment_in_the_requested_zone(read_only_api, event, file_format, prefix):
    response = read_only_api.send_request(
        "GET", f"events/{event.id}/brief?format={file_format}&zone=Asia/Tokyo"
    )
    assert response.text.startswith(prefix)
    assert f"{event.alerted_at + timedelta(hours=9):%H:%M}" in response.text
    assert response.headers["Content-Disposition"].startswith("attachment; ")


def test_event_lists_the_official_report_of_its_time_and_place(home, api):
    home.warehouse.journal.record_announced_events([official_reports.make_earthquake_event()])
    times = dict.fromkeys(("started_at", "ended_at"), official_reports.NOON)
    fields = {"topic": "earthquake", "magnitude": 5.0, "lon": official_reports.LON} | times
    far, near = (
        OfficialReport(id=f"usgs:{lat}", lat=lat, **fields) for lat in (0.0, official_reports.LAT)
    )
    report_table.upsert_reports(home.store, [far, near])
    assert [report["id"] for report in api.get("events/e")["reports"]] == [near.id]


def test_stale_part_is_served_unless_it_quotes_a_deleted_post(home, api, monkeypatch):
    monkeypatch.setattr("tocsin.dashboard.queries.deadlines._MAX_STALE_SECONDS", 3600)
    text = "Earthquake damage: a wall collapsed and two people are injured on Main Street"
    home.add_records([make_bluesky_record("a", "2024-03-01T12:01:00Z", text)])
    home.warehouse.journal.record_announced_events(
        [official_reports.make_earthquake_event(started_at=datetime(2024, 3, 1, tzinfo=UTC))]
    )
    assert [post["text"] for post in api.get("events/e/posts")["posts"]] == [text]
    build_part, release = event_detail.BRIEF_PART_BUILDERS["posts"], threading.Event()
    monkeypatch.setitem(
        event_detail.BRIEF_PART_BUILDERS,
        "posts",
        lambda *args: release.wait(120) and build_part(*args),
    )
    try:
        home.add_records([make_bluesky_record("b", "2024-03-01T12:02:00Z", "lunch")])
        stale = api.get_once("events/e/posts")
        assert ([post["text"] for post in stale["posts"]], stale["current"]) == ([text], False)
        home.add_records([make_bluesky_record("a", text=None)])
        assert api.get_once("events/e/posts") == {"ready": False}
    finally:
        release.set()
    assert api.get("events/e/posts")["posts"] == []
    assert text not in api.send_request("GET", "events/e/brief").text


def test_stale_network_is_not_served_after_an_account_is_deleted(home, api, monkeypatch):
    monkeypatch.setattr("tocsin.dashboard.queries.deadlines._MAX_STALE_SECONDS", 3600)
    timestamp, text = "2024-03-01T12:01:00Z", f"RT @seismic: {EARTHQUAKE_TEXT}"
    home.add_records(
        [
            make_bluesky_record("a", timestamp, text, "did:plc:Gone"),
            make_bluesky_record("b", timestamp, text),
        ]
    )
    home.warehouse.journal.record_announced_events(
        [official_reports.make_earthquake_event(started_at=datetime(2024, 3, 1, tzinfo=UTC))]
    )
    assert "did:plc:Gone" in str(api.get("events/e/network"))
    build_part, release = event_detail.BRIEF_PART_BUILDERS["network"], threading.Event()
    monkeypatch.setitem(
        event_detail.BRIEF_PART_BUILDERS,
        "network",
        lambda *args: release.wait(120) and build_part(*args),
    )
    try:
        home.add_records([make_bluesky_record("a", text=None, author="did:plc:Gone")])
        assert api.get_once("events/e/network") == {"ready": False}
    finally:
        release.set()
    assert api.get("events/e/network")["reposts"] == 1


def test_relabeled_post_stays_excluded_when_another_analyst_adds_an_answer(home, api):
    home.add_records([make_flat_post(1, "2024-03-01T12:01:00Z", text=EARTHQUAKE_TEXT)])
    home.warehouse.journal.record_announced_events([official_reports.make_earthquake_event()])
    (post,) = api.fetch_all_posts()
    reference = {name: post[name] for name in ("post_key", "created_at")}
    api.post("labels", **reference, topic="flood", by="ana")
    assert (
        api.post("labels", **reference, firsthand=True, by="bo")["post"]["label"]["topic"]
        == "flood"
    )
    assert api.get("events/e/origins")["overview"]["posts"] == 0


def test_event_loses_the_posts_of_a_competing_event_that_is_stored_later(tmp_path):
    home, lima = WarehouseBuilder(tmp_path, should_geocode=True), {"lat": -12.05, "lon": -77.04}
    home.add_records([make_flat_post(1, "2024-03-01T12:01:00Z", text=EARTHQUAKE_TEXT, **lima)])
    home.warehouse.journal.record_announced_events([official_reports.make_earthquake_event()])
    with run_dashboard_thread(home.home_path) as api:
        assert api.get("events/e/origins")["overview"]["posts"] == 1
        home.warehouse.journal.record_announced_events(
            [official_reports.make_earthquake_event(id="lima", **lima)]
        )
        assert api.get("events/e/origins")["overview"]["posts"] == 0
