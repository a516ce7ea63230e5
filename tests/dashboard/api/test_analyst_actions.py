from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import official_reports
from tests.support.commands import make_bluesky_record, make_flat_post
from tests.support.dashboard_server import (
    DashboardClient,
    run_dashboard_process,
    run_dashboard_thread,
)
from tests.support.fake_servers import WEBHOOK_SECRET, FakeHttpServer, wait_until
from tocsin.alerts.outbox import Outbox
from tocsin.config.settings import ReceiverSettings
from tocsin.drift import metrics_history
from tocsin.model_bundle import load_model
from tocsin.pipeline import maintenance
from tocsin.warehouse import labels
from tocsin.warehouse.table_definitions import LABELS

EARTHQUAKE_TEXT = "Earthquake! My whole house is shaking"


def submit_label(api, post, **answers):
    reference = {name: post[name] for name in ("post_key", "created_at")}
    return api.post("labels", **reference, **answers)["post"]["label"]


def read_training_set(home):
    rows = labels.read_labeled_posts(home.warehouse).to_pylist()
    return {row["text"]: (row["topic"], row["related"], row["source"]) for row in rows}


def test_dismissal_is_stored_and_retracts_the_alert(home):
    with FakeHttpServer() as webhook_server:
        receivers = (
            ReceiverSettings(name="hook", webhook=webhook_server.url, secret=WEBHOOK_SECRET),
        )
        Outbox(home.home_path, receivers).enqueue_alerts(
            home.warehouse.journal.record_announced_events(
                [official_reports.make_earthquake_event()]
            ),
            None,
        )
        with run_dashboard_thread(home.home_path, receivers) as api:
            assert (
                api.post("events/e/review", verdict="dismissed")["event"]["review"] == "dismissed"
            )
            wait_until(lambda: len(webhook_server.accepted_requests) == 2)
    assert [item.headers["webhook-id"] for item in webhook_server.accepted_requests] == [
        "e-opened",
        "e-retracted",
    ]
    assert home.warehouse.events()[0].review == "dismissed"


def test_labels_reach_the_training_set_and_can_be_corrected_and_withdrawn(home, api):
    home.add_records(
        [
            make_flat_post(1, "2024-03-01T12:00:00.000123Z", text=EARTHQUAKE_TEXT),
            make_flat_post(2, text="wet feet"),
        ]
    )
    earthquake_post, flood_post = api.fetch_all_posts(scope="all")
    assert submit_label(api, earthquake_post, related=False, by="ana")["origin"] == "ana"
    assert submit_label(api, flood_post, topic="storm")["related"] is True
    assert submit_label(api, flood_post, topic="flood", firsthand=True)["topic"] == "flood"
    expected = {EARTHQUAKE_TEXT: (None, False, "analyst"), "wet feet": ("flood", True, "analyst")}
    assert read_training_set(home) == expected
    assert [post["label"]["related"] for post in api.fetch_all_posts(scope="all")] == [False, True]
    assert submit_label(api, flood_post) is None
    assert read_training_set(home).keys() == {EARTHQUAKE_TEXT}


def test_keep_preserves_and_returns_the_users_previous_answers(home, api):
    home.add_records([make_flat_post(1, text=EARTHQUAKE_TEXT)])
    (post,) = api.fetch_all_posts()
    submit_label(api, post, informative=True, by="bo")
    submit_label(api, post, topic="flood", by="ana")
    reference = {name: post[name] for name in ("post_key", "created_at")} | {
        "by": "ana",
        "keep": True,
    }
    body = api.post("labels", **reference, firsthand=True)
    assert body["before"] == {"topic": "flood", "related": True}
    assert [body["post"]["label"][name] for name in ("topic", "firsthand")] == ["flood", True]
    api.post("labels", **reference, related=False)
    assert api.post("labels", **reference, topic="storm")["before"] == {"related": False}
    assert read_training_set(home) == {EARTHQUAKE_TEXT: ("storm", True, "analyst")}


def test_deleted_post_cannot_be_labeled(home, api):
    home.add_records([make_bluesky_record("a", text=EARTHQUAKE_TEXT)])
    (post,) = api.fetch_all_posts()
    home.add_records([make_bluesky_record("a", text=None)])
    body = {name: post[name] for name in ("post_key", "created_at")} | {"related": True}
    assert api.send_request("POST", "labels", json=body).status_code == 404


def test_uncertain_posts_are_distinct_and_leave_the_queue_once_labeled(home, api):
    texts = [
        EARTHQUAKE_TEXT,
        "lunch",
        "is it raining?",
        "so much water",
        "smoke",
        "shaking",
        "fire sale",
    ]
    home.add_records([make_flat_post(number, text=text) for number, text in enumerate(texts * 2)])
    stored = home.warehouse.read("posts").to_pylist()
    margins = {post["text"]: abs(post["related"] - 0.5) for post in stored}
    first, *rest = queue = api.get("unsure")["posts"]
    assert [post["text"] for post in queue] == sorted(texts, key=margins.get)
    submit_label(api, first, related=True)
    assert api.get("unsure")["posts"] == rest


def test_model_is_scored_on_its_corpus_and_on_the_labels(home, api):
    home.add_records(
        [
            make_flat_post(1, text=EARTHQUAKE_TEXT),
            make_flat_post(2, text="lunch"),
            make_flat_post(3, text="tea for two"),
        ]
    )
    for post in api.fetch_all_posts(scope="all"):
        submit_label(api, post, related=post["text"] != "lunch")
    week = {
        "topic": "flood",
        "until": official_reports.NOON,
        "posts": 300,
        "labels": 0,
        "drifted": True,
    }
    week |= {"divergence": 0.5, "filter_accuracy": None, "pool_accuracy": None}
    metrics_history.save_weekly_metrics(home.warehouse.storage, [week])

    def fetch_scores():
        return {(row["set"], row["head"]): row for row in api.get("model")["scores"]}

    label_scores = wait_until(
        lambda: (row := fetch_scores().get(("labels", "related"))) and row["posts"] == 3 and row
    )
    assert (label_scores["precision"], label_scores["recall"]) == (1, 0.5)
    assert fetch_scores()["corpus", "related"]["auc"] > 0.8
    model, version = api.get("model"), load_model().version
    assert (model["version"], model["labels"]) == (version, {"posts": 3, "new": 3, "needed": 200})
    day = {"day": "2024-03-01", "posts": 3, "related": 1, "firsthand": 1, "model_version": version}
    assert model["days"] == [day]
    assert [item["divergence"] for item in model["drift"]] == [0.5]


@pytest.mark.slow
def test_acknowledged_writes_survive_a_kill_and_retention(home):
    home.add_records([make_flat_post(1, text=EARTHQUAKE_TEXT)])
    home.warehouse.journal.record_announced_events([official_reports.make_earthquake_event()])
    texts = [f"<b>note</b> {number}\nزلزال" for number in range(6)]

    def post_note(url, text):
        return DashboardClient(url).post("events/e/notes", text=text, by="ana")

    with run_dashboard_process(home.home_path) as server:
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(post_note, [server.url] * 6, texts))
        submit_label(api := DashboardClient(server.url), api.fetch_all_posts()[0], related=False)
        server.process.kill()
        server.process.wait()
    assert read_training_set(home).keys() == {EARTHQUAKE_TEXT}
    maintenance.compact_tables(home.store)
    assert maintenance.apply_retention(home.store, retention_days=1) == 1
    with run_dashboard_thread(home.home_path) as api:
        notes = api.get("events/e")["notes"]
    assert sorted((note["author"], note["text"]) for note in notes) == [("ana", t) for t in texts]


def test_analyst_can_restore_an_overruled_label(home, api):
    home.add_records([make_flat_post(1, text=EARTHQUAKE_TEXT)])
    (post,) = api.fetch_all_posts()
    for name, topic in (("ana", "earthquake"), ("bo", "flood"), ("ana", "earthquake")):
        assert submit_label(api, post, topic=topic, by=name)["topic"] == topic
        assert read_training_set(home) == {EARTHQUAKE_TEXT: (topic, True, "analyst")}
    stored = home.store.list_files(LABELS)
    submit_label(api, post, topic="earthquake", by="ana")
    assert home.store.list_files(LABELS) == stored


def test_duplicates_of_one_text_do_not_fill_the_uncertain_queue(home, api):
    home.add_records(
        [make_flat_post(1, text="Our street is flooding"), make_flat_post(2, text=EARTHQUAKE_TEXT)]
    )
    first, second = api.get("unsure")["posts"]
    home.add_records(
        [make_flat_post(f"{number}-copy", text=first["text"]) for number in range(300)]
    )
    submit_label(api, first, related=True)
    assert api.get("unsure", limit=1)["posts"] == [second]


def test_labels_of_deleted_posts_do_not_count_towards_retraining(home, api):
    home.add_records([make_bluesky_record(key, text=f"{EARTHQUAKE_TEXT} {key}") for key in "ab"])
    for post in api.fetch_all_posts():
        submit_label(api, post, related=True)
    assert api.get("model")["labels"]["new"] == 2
    home.add_records([make_bluesky_record("b", text=None)])
    assert len(read_training_set(home)) == 1
    assert wait_until(lambda: api.get("model")["labels"] == {"posts": 1, "new": 1, "needed": 200})
