"""Every view, on the demo's data and some edge-case posts."""

import csv
import json
import re
from datetime import timedelta
from urllib.parse import parse_qs

import pytest
from playwright.sync_api import expect

from tests.support.commands import make_flat_post
from tests.support.dashboard_server import DashboardClient, run_dashboard_process
from tests.support.fake_servers import wait_until
from tests.support.official_reports import make_usgs_feature
from tests.support.warehouse_builder import WarehouseBuilder
from tocsin.corroboration import report_table
from tocsin.corroboration.usgs_parser import parse_geojson_feature
from tocsin.demo.located_posts import generate_located_posts
from tocsin.demo.synthetic_posts import EARTHQUAKE_ONSET, write_sample_posts
from tocsin.drift import metrics_history
from tocsin.pipeline.batch_discovery import discover_and_store_stories
from tocsin.timestamps import ALL_TIME
from tocsin.warehouse import labels

MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script><b>'
ARABIC = "زلزال قوي الآن، البيت يهتز!"
RTL_OVERRIDE = "\u202e"  # reverses the text that follows it
CREATED_AT = "2024-03-01T13:25:01Z"
EDGE_CASE_POSTS = [
    make_flat_post(
        "html",
        CREATED_AT,
        text=f"earthquake! the house is shaking {MARKUP}",
        author=MARKUP,
        lang=MARKUP,
    ),
    make_flat_post("arabic", CREATED_AT, text=ARABIC, author=f"{RTL_OVERRIDE}مراسل", lang="ar"),
    make_flat_post("long", CREATED_AT, text="earthquake " + "a" * 400, author="b" * 200),
]
PHONE_OPTIONS = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = WarehouseBuilder(tmp_path_factory.mktemp("home"), should_geocode=True)
    write_sample_posts(sample := home.home_path / "sample", extras=generate_located_posts())
    home.add_and_detect(
        [*map(json.loads, sample.read_text(encoding="utf-8").splitlines()), *EDGE_CASE_POSTS]
    )
    discover_and_store_stories(home.warehouse.store, ["ice"], ALL_TIME, 10**6)
    report = make_usgs_feature(
        at=EARTHQUAKE_ONSET - timedelta(seconds=20), lon=-117.3, place=MARKUP
    )
    report["geometry"]["coordinates"][1] = 32.6
    report_table.upsert_reports(home.store, list(parse_geojson_feature(report)))
    week = {"topic": "flood", "posts": 9, "labels": 0, "filter_accuracy": 0.7, "pool_accuracy": 0.9}
    weeks = [
        week
        | {"until": EARTHQUAKE_ONSET + timedelta(weeks=n), "divergence": n / 9, "drifted": n == 2}
        for n in range(3)
    ]
    metrics_history.save_weekly_metrics(home.store.storage, weeks)
    home.quake, home.flood = home.warehouse.events()
    return home


@pytest.fixture(scope="module")
def server(browser, home):
    with run_dashboard_process(home.home_path) as server:
        yield server


def get_region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def wait_until_loaded(page):
    expect(page.locator("main h1")).to_be_attached()
    expect(page.locator(".skeleton, [aria-busy=true], .notice")).to_have_count(0)
    expect(page.locator(".failed")).to_have_count(0)


def get_url_parameters(page):
    return {name: value for name, [value] in parse_qs(page.url.partition("?")[2]).items()}


def download_text(page, name):
    with page.expect_download() as download:
        page.get_by_role("link", name=name).click()
    return download.value.path().read_text(encoding="utf-8-sig")


def focus_with_tab(page, target):
    expect(target).to_be_visible()
    for _ in range(80):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail("the Tab key never focuses the target")


def test_event_view_shows_its_evidence_and_accepts_a_verdict_and_a_note(open_page, server, home):
    page = open_page(server, timezone_id="America/Los_Angeles")
    page.locator(".map").get_by_role("link", name="Earthquake near San Diego").click()
    wait_until_loaded(page)
    expected_texts = {
        "Counts against the forecast": r"Forecast.*Times in PST.*Alert",
        "First posts": "05:25:00 PST.*está temblando",
        "Most useful posts": "Gas|damage|shelter",
        "Where the posts come from": "Sent from.*Tijuana",
        "Official reports": re.escape(MARKUP),
        "Themes": r"From inside the region.*\d%",
        "Whom to follow": r"synthetic_\d+",
        "Retweet network": "synthetic_seismic",
    }
    for name, pattern in expected_texts.items():
        expect(get_region(page, name)).to_contain_text(re.compile(pattern))
    assert "San Diego" in download_text(page, "As Markdown")

    page.get_by_label("A note for colleagues").fill(MARKUP)
    page.get_by_label("Your name").fill("night shift")
    page.get_by_role("button", name="Add note").click()
    expect(page.locator(".notes")).to_contain_text(MARKUP)
    page.get_by_label("A note for colleagues").fill("half a thought")
    page.get_by_role("button", name="Confirm", exact=True).click()
    page.get_by_role("button", name="Confirm the event").click()
    expect(page.locator(".heading")).to_contain_text("Confirmed by an analyst")
    assert home.warehouse.events()[0].review == "confirmed"

    page.get_by_label("Time zone").select_option("UTC")
    expect(get_region(page, "First posts")).to_contain_text("13:25:00 UTC")
    expect(page.get_by_label("A note for colleagues")).to_have_value("half a thought")
    expect(page.locator(".notes")).to_contain_text(re.compile(f"night shift.*{re.escape(MARKUP)}"))
    assert page.evaluate("window.ran") is None


def test_timeline_and_map_filter_the_posts_and_back_undoes_it(open_page, server):
    page = open_page(server, "explore", timezone_id="Asia/Kolkata")
    total, texts = page.locator(".total"), page.locator(".post .text")
    wait_until_loaded(page)
    unfiltered_total = total.inner_text()

    (plot := page.locator(".nsewdrag")).hover()
    box = plot.bounding_box()  # the two hours from 12:00 UTC
    page.mouse.move(box["x"] + box["width"] * 90.5 / 120, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 109.5 / 120, box["y"] + 20, steps=3)
    page.mouse.up()
    expect(page.get_by_label("From (GMT+5:30)")).to_have_value("2024-03-01T19:00")
    assert get_url_parameters(page) == {
        "since": "2024-03-01T13:30:00Z",
        "until": "2024-03-01T13:50:00Z",
    }
    expect(page.locator(".post time").first).to_contain_text("19:19:")

    page.get_by_role("button", name="Sacramento").click()
    expect(texts.filter(has_text=re.compile("quake", re.IGNORECASE))).to_have_count(0)
    wait_until_loaded(page)
    count = int(total.inner_text().split()[0])
    rows = list(csv.DictReader(download_text(page, "Export CSV").splitlines()))
    assert count > 20
    assert [row["topic"] for row in rows] == ["flood"] * count
    assert len(json.loads(download_text(page, "Export GeoJSON"))["features"]) == count

    shared = open_page(server, page.url.partition("#/")[2])
    expect(shared.locator(".total")).to_have_text(f"{count} posts")
    page.go_back()
    page.go_back()
    expect(total).to_have_text(unfiltered_total)
    page.get_by_role("button", name="More posts").click()
    expect(texts).to_have_count(40)


def test_html_is_escaped_and_right_to_left_text_is_isolated(open_page, server):
    page = open_page(server, "explore?scope=all&since=2024-03-01T13:25:00Z&q=onerror")
    expect(page.locator(".post .text")).to_have_text(EDGE_CASE_POSTS[0]["text"])
    expect(page.locator(".post .author")).to_have_text(MARKUP)
    wait_until_loaded(page)
    assert page.locator("main :is(img, script, b)").count() == 0
    assert page.evaluate("window.ran") is None

    page.get_by_label("Words").fill("زلزال")
    page.keyboard.press("Enter")
    expect(text := page.locator(".post .text")).to_have_text(ARABIC)
    expect(text).to_have_css("direction", "rtl")
    expect(page.locator(".post .author bdi")).to_have_css("unicode-bidi", "isolate")
    author, time = (page.locator(f".post {part}").bounding_box() for part in (".author", "time"))
    assert author["x"] < time["x"]


def test_playback_shows_the_alert_at_its_time_and_stores_the_position_in_the_url(open_page, server):
    page = open_page(server, "playback?since=2024-03-01T13:23:00Z&until=2024-03-01T13:27:00Z")
    expect(get_region(page, "Alerts so far")).to_contain_text("None yet")
    wait_until_loaded(page)
    page.get_by_role("button", name="Play", exact=True).click()
    expect(get_region(page, "Alerts so far")).to_contain_text("Earthquake near San Diego")
    expect(page).to_have_url(re.compile("at=2024-03-01T13:26:00Z"))
    page.reload()
    expect(page.locator(".clock")).to_contain_text("13:26:00 UTC")
    expect(get_region(page, "Posts of this moment").locator("time").first).to_contain_text(
        "13:26:5"
    )


def test_keyboard_alone_opens_and_dismisses_an_event_and_labels_posts(open_page, server, home):
    def read_label_topics():
        stored = labels.read_labeled_posts(home.warehouse).to_pylist()
        return {post["post_key"]: post["topic"] for post in stored}

    page = open_page(server)
    focus_with_tab(page, page.locator(".event", has_text="Flood"))
    page.keyboard.press("Enter")
    focus_with_tab(page, page.get_by_role("button", name="Dismiss", exact=True))
    page.keyboard.down("Enter")
    expect(page.get_by_role("button", name="Dismiss the event")).to_be_focused()
    page.keyboard.down("Enter")  # auto-repeat of a held key
    page.keyboard.up("Enter")
    assert page.locator("dialog[open] .outcome:empty").count() == 1
    page.keyboard.press("Enter")
    expect(page.locator(".heading")).to_contain_text("Dismissed")

    correct = page.get_by_role("button", name="Correct label").first
    focus_with_tab(page, correct)
    page.keyboard.press("Enter")
    expect(page.get_by_label("This post is about")).to_be_focused()
    page.keyboard.press("Escape")
    expect(correct).to_be_focused()

    page.goto(f"{server.url}#/review")
    post, keys = page.locator(".desk .post"), []
    expect(page.locator(".desk")).to_be_focused()
    for key in "sn2":
        keys.append(post.get_attribute("data-key"))
        page.keyboard.press(key)
        expect(post).not_to_have_attribute("data-key", keys[-1])
    assert read_label_topics() == {keys[1]: None, keys[2]: "flood"}
    focus_with_tab(page, page.get_by_role("button", name="Undo").first)
    page.keyboard.press("Enter")
    expect(post).to_have_attribute("data-key", keys[2])
    assert read_label_topics() == {keys[1]: None}

    api = DashboardClient(server.url)
    uncertain_post = api.get("unsure", head="firsthand")["posts"][0]
    key = uncertain_post["post_key"]
    api.post("labels", post_key=key, created_at=uncertain_post["created_at"], topic="storm")
    page.get_by_label("Question").select_option("firsthand")
    page.get_by_role("button", name="Yes").click()
    expect(get_region(page, "Your answers")).to_contain_text("storm, first-hand")
    page.get_by_role("button", name="Undo").first.click()
    expect(post).to_have_attribute("data-key", key)
    assert read_label_topics() == {keys[1]: None, key: "storm"}


def test_failed_write_shows_an_error_and_keeps_the_input(open_page, server, home):
    page = open_page(server, f"events/{home.flood.id}", expected_errors=["400", "net::ERR_"])
    page.get_by_label("A note for colleagues").fill("x" * 5000)
    page.get_by_role("button", name="Add note").click()
    expect(get_region(page, "Notes")).to_contain_text("Not saved.")
    expect(page.get_by_label("A note for colleagues")).to_have_value("x" * 5000)

    pending_routes = []
    page.route("**/api/labels", lambda route: pending_routes.append(route))
    page.get_by_role("button", name="Correct label").first.click()
    page.get_by_role("button", name="Save label").click()
    page.keyboard.press("Escape")
    wait_until(lambda: page.evaluate("true") and pending_routes)[0].abort()
    expect(page.locator(".label-form")).to_contain_text("Not saved.")


def test_aborted_search_shows_an_error_and_no_partial_results(open_page, server):
    page = open_page(server, "elsewhere", expected_errors=["net::ERR_"])
    incomplete_body = DashboardClient(server.url).get("playback") | {
        "complete": False,
        "retry": True,
    }
    page.route("**/api/playback", lambda route: route.abort())
    page.route("**/api/playback", lambda route: route.fulfill(json=incomplete_body), times=1)
    page.goto(f"{server.url}#/playback?at=2024-03-01T13:30:00Z")
    expect(get_region(page, "Playback")).to_contain_text("This could not be loaded")
    expect(page.locator(".pin, .post")).to_have_count(0)


def test_every_view_fits_a_phone_and_keeps_the_status_bar_visible(open_page, server, home):
    expected_texts = {
        "": "San Diego",
        "events": "1–2 of 2",
        f"events/{home.quake.id}": "Retweet network",
        "explore?scope=all&q=aaaaaaaa": "b" * 200,
        "playback": "Alerts so far",
        "stories": "Posts with “",
        "review": "The filter says",
        "models": r"AUC.*Drift.*Drifted",
    }
    page = open_page(server, **PHONE_OPTIONS)
    for view, pattern in expected_texts.items():
        page.goto(f"{server.url}#/{view}")
        expect(page.locator("main")).to_contain_text(re.compile(pattern))
        wait_until_loaded(page)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, view
        page.evaluate("scrollTo(0, 1e5)")
        expect(page.locator("#health")).to_be_in_viewport(ratio=0.9)
