"""An open page, while the state of the stream and the server changes."""

import re
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from playwright.sync_api import expect

from tests.support import official_reports
from tests.support.commands import StreamProcess, run_tocsin
from tests.support.dashboard_server import run_dashboard_process, run_dashboard_thread
from tests.support.fake_servers import FakeHttpServer, wait_until
from tocsin.monitoring.status_file import STATUS_FILE_NAME, StreamProblem, StreamStatus
from tocsin.retraining import promotion_gate
from tocsin.storage.atomic_write import write_atomically
from tocsin.warehouse import Warehouse, labels

pytestmark = pytest.mark.slow


def test_label_on_a_replayed_alert_reaches_the_next_training_set(open_page, data, tmp_path):
    with StreamProcess(home := tmp_path / "home") as stream, run_dashboard_process(home) as server:
        page = open_page(server)
        expect(page.get_by_text("No open event")).to_be_visible()
        page.evaluate("window.neverReloaded = true")

        run_tocsin("replay", data / "streams/napa-2014.jsonl.gz", "--home", home, "--speed", "inf")
        expect(page.locator("#alerts")).to_contain_text("New alert: Earthquake")
        card = page.locator(".event", has_text="24 Aug 2014, 10:21:")
        expect(card).to_contain_text("Earthquake near")
        assert page.evaluate("window.neverReloaded")
        stream.wait_until_drained()
        card.click()

        first = page.get_by_role("region", name="First posts").locator(".post")
        post = first.filter(has_text="Omg earthquake")
        post.get_by_role("button", name="Correct label").click()
        post.get_by_label("First-hand").uncheck()
        post.get_by_role("button", name="Save label").click()
        expect(post).to_contain_text("Labelled: earthquake, not first-hand")
        page.reload()
        expect(post).to_contain_text("Labelled: earthquake, not first-hand")
        key = post.get_attribute("data-key")
        page.close()

    training_set, _ = promotion_gate.split_train_test(
        labels.read_labeled_posts(Warehouse.open(home)).to_pandas()
    )
    assert training_set[["post_key", "text", "topic", "firsthand", "source"]].values.tolist() == [
        [key, "Omg earthquake", "earthquake", False, "analyst"]
    ]


def test_every_view_has_an_empty_state(open_page, tmp_path):
    Warehouse.open(tmp_path, create=True)
    expected_texts = {
        "": "Nothing is stored yet",
        "events": "None is stored for these filters",
        "events/none": "There is no such event",
        "explore": "No post matches",
        "playback": "Nothing to play",
        "stories": "No story in this period",
        "review": "Nothing is left to review",
        "models": "No post is stored",
        "elsewhere": "There is no such view",
        "explore?since=yesterday": "since: write a time as",
    }
    with run_dashboard_thread(tmp_path) as server:
        page = open_page(server, expected_errors=["400", "404"])
        for view, text in expected_texts.items():
            page.goto(f"{server.url}#/{view}")
            expect(page.locator("main")).to_contain_text(text)
            expect(page.locator("#health")).to_contain_text("No stream has run in this home")
        page.close()


def test_status_bar_reports_a_silent_source_a_stopped_stream_and_a_lost_connection(
    open_page, tmp_path
):
    def write_status(**changes):
        defaults = {"progress_at": now, "stall_seconds": 1e6, "sources": {"bluesky": now, "x": now}}
        write_atomically(
            tmp_path / STATUS_FILE_NAME, msgspec.json.encode(StreamStatus(**defaults | changes))
        )

    now = datetime.now(UTC)
    five_hours_ago = now - timedelta(hours=5)
    Warehouse.open(tmp_path, create=True)
    write_status()
    with run_dashboard_process(tmp_path) as server:
        page = open_page(server, expected_errors=["net::ERR_"])
        health, main = page.locator("#health"), page.locator("main")
        expect(health).to_contain_text(re.compile("✓Watching.*Stream running.*bluesky ok.*x ok"))
        expect(main).to_contain_text("A new alert will appear here by itself")

        silence = {"source-x": StreamProblem("Source x is silent since 2024-03-01T13Z.jsonl.", now)}
        write_status(sources={"bluesky": now, "x": five_hours_ago}, problems=silence)
        expect(health).to_contain_text(re.compile("Partly.*bluesky ok.*✕x silent · heard 5 h ago"))
        expect(main).to_contain_text("this does not mean that all is calm")

        write_status(running=False)
        expect(health).to_contain_text(re.compile("Not watching.*Stream stopped"))
        write_status()
        expect(health).to_contain_text("✓Watching")

    expect(health).to_contain_text("No connection to the server")
    expect(main).to_contain_text("this does not mean that all is calm")
    with run_dashboard_process(tmp_path, "--port", server.url.rstrip("/").rpartition(":")[2]):
        expect(health).to_contain_text("✓Watching")
        page.close()


def test_seen_weak_signal_is_announced_again_as_an_alert_and_removed_once_withdrawn(
    open_page, tmp_path
):
    def backfill_events(*events):
        revisions = journal.read_latest_revisions()
        journal.reconcile_backfill(events, revisions, revisions)

    journal = Warehouse.open(tmp_path, create=True).journal
    with run_dashboard_thread(tmp_path) as server:
        page = open_page(server, expected_errors=["404"])
        expect(page.get_by_text("Nothing is stored yet")).to_be_visible()
        backfill_events(official_reports.make_earthquake_event(weak=True))
        expect(page.locator("#alerts")).to_contain_text("New weak signal")
        page.get_by_role("button", name="Seen").click()
        backfill_events(official_reports.make_earthquake_event())
        expect(page).to_have_title("(1) Now · tocsin")
        page.clock.install()
        page.get_by_role("link", name="New alert").click()
        expect(page).to_have_title(re.compile("^Earthquake"))

        backfill_events()
        page.clock.fast_forward(15_000)
        expect(page.locator("main")).to_contain_text("There is no such event")
        page.close()


def test_shared_link_opens_after_sign_in_and_the_map_uses_the_tile_server(open_page, tmp_path):
    Warehouse.open(tmp_path, create=True)
    with FakeHttpServer() as tiles:
        (tmp_path / "tocsin.toml").write_text(
            f'[dashboard]\ntiles = "{tiles.url}/{{z}}/{{x}}/{{y}}.png"\n'
            'attribution = "<b>Tiles</b>"\nusers = {duty = "a long enough password"}\n'
        )
        with run_dashboard_process(tmp_path) as server:
            page = open_page(
                server, "events?topic=flood", ["401", "net::ERR_"], extra_urls=[tiles.url]
            )
            page.get_by_label("Name").fill("duty")
            page.get_by_label("Password").fill("not the password")
            page.keyboard.press("Enter")
            expect(page.locator("form .error")).not_to_be_empty()
            page.get_by_label("Password").fill("a long enough password")
            page.keyboard.press("Enter")
            expect(page.get_by_label("Topic")).to_have_value("flood")
            expect(page.locator(".map")).to_contain_text("<b>Tiles</b>")
            assert re.search(r"/\d+/\d+/\d+\.png$", wait_until(lambda: tiles.requests)[0].path)

            page.get_by_role("button", name="Sign out").click()
            expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
            page.close()
