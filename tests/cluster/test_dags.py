"""Runs every DAG with `dag.test()`. test_export.py runs the export DAG against a database."""

import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from tests.support.commands import (
    TOCSIN_COMMAND,
    StreamProcess,
    make_bluesky_record,
    make_earthquake_posts,
    make_flat_post,
    run_tocsin,
    write_jsonl,
)
from tests.support.discovery_streams import (
    BRIDGE_TERMS,
    CIRCUS_TERMS,
    START_TIME,
    make_two_story_stream,
)
from tests.support.drifted_posts import (
    make_firsthand_texts,
    make_slang_texts,
    make_spaced_posts,
    make_two_week_drift_posts,
    write_label_file,
)
from tests.support.fake_servers import wait_until
from tests.support.servers.airflow import run_dag
from tests.support.warehouse_builder import WarehouseBuilder
from tocsin.model_bundle import load_model
from tocsin.retraining.model_registry import ModelRegistry, read_request_reason, request_retraining
from tocsin.warehouse.table_definitions import POSTS


@pytest.fixture
def builder(tmp_path):
    """A WarehouseBuilder whose path needs shell quoting."""
    return WarehouseBuilder(tmp_path / "it's $a 100% home")


def test_maintain_merges_files_and_purges_deleted_posts(builder):
    for record in (
        make_flat_post(1),
        make_flat_post(2),
        make_bluesky_record("deleted"),
        make_bluesky_record("deleted", text=None),
    ):
        builder.add_records([record])
    run_dag("maintain", builder.home_path)
    assert [file.row_count for file in builder.store.list_files(POSTS)] == [2]


def test_backfill_adds_the_archived_files_of_its_day_without_duplicates(builder):
    posts = make_earthquake_posts(1)
    builder.add_records(posts[:100])
    archive = builder.home_path / "archive"
    write_jsonl(archive / "2024-03-01" / "posts.jsonl", posts)
    write_jsonl(archive / "2024-03-02" / "posts.jsonl", [make_flat_post("another day")])
    run_dag("backfill", builder.home_path, datetime(2024, 3, 2, tzinfo=UTC))
    assert len(builder.read_column("posts", "id")) == len(posts)
    assert len(builder.warehouse.events()) == 1


def test_export_after_a_pause_starts_at_the_end_of_the_previous_interval():
    for end in ("2020-01-01T00:15Z", "2020-01-01T06:00Z"):
        log = run_dag("export", "/home", datetime.fromisoformat(end), executable="echo")
    assert "--since 2020-01-01T00:15:00+00:00 --until 2020-01-01T06:00:00+00:00" in log


def test_corroborate_confirms_an_event_from_the_configured_feeds(builder, tmp_path):
    (event,) = builder.add_and_detect(make_earthquake_posts(1))
    journal = builder.warehouse.journal
    located = replace(event, place="Napa", lat=38.3, lon=-122.3)
    journal.reconcile_backfill([located], journal.read_latest_revisions(), ())
    feed = tmp_path / "quakes.csv"
    feed.write_text(
        "time,latitude,longitude,depth,mag,id\n2024-03-01T13:24:50Z,38.2,-122.3,11,6.0,nc1\n"
    )
    config = tmp_path / "it's.toml"
    config.write_text(f'[corroboration]\nfeeds = ["{feed}"]')
    run_dag("corroborate", builder.home_path, config=config)
    assert builder.read_column("events", "report_id") == ["usgs:nc1"]


def test_drift_triggers_retraining_only_if_the_posts_have_drifted(builder):
    run_dag("drift", builder.home_path, None, expected_skipped=["requested", "trigger"])
    builder.add_records(make_two_week_drift_posts())
    run_dag("drift", builder.home_path, None)
    assert "flood" in read_request_reason(builder.store.storage)


def test_retrain_rejects_a_worse_model_and_promotes_a_better_one_into_the_stream(builder, tmp_path):
    (event,) = builder.add_and_detect(make_earthquake_posts(1))
    builder.warehouse.journal.set_event_field(event.id, "review", "confirmed")
    (builder.home_path / "tocsin.toml").write_text("[retrain]\nhistory_days = 1")
    firsthand_posts = [
        make_flat_post(index, "2024-01-01T00:00Z", text=text)
        for index, text in enumerate(make_firsthand_texts())
    ]
    builder.add_records(firsthand_posts)
    registry = ModelRegistry(builder.store)
    tomorrow = datetime.now(UTC) + timedelta(days=1)

    wrong_labels = write_label_file(tmp_path / "wrong.csv", firsthand_posts, related="no")
    run_tocsin("label", wrong_labels, "--home", builder.home_path)
    run_dag("retrain", builder.home_path, tomorrow)
    assert [decision.action for decision in registry.list_decisions()] == ["rejected"]
    assert registry.load_serving_model() == load_model()

    run_tocsin("label", wrong_labels, "--home", builder.home_path, "--withdraw")
    slang_posts = make_spaced_posts("new", make_slang_texts())
    builder.add_records(slang_posts)
    correct_labels = write_label_file(
        tmp_path / "correct.csv", slang_posts[:190], topic="earthquake", firsthand="yes"
    )
    run_tocsin("label", correct_labels, "--home", builder.home_path)
    # 190 new labels are too few to trigger retraining, unless drift requests it.
    run_dag("retrain", builder.home_path, None, expected_skipped=["retrain"])
    request_retraining(builder.store.storage, "drift")
    slang = "oh the old bull is kicking"
    with StreamProcess(builder.home_path) as stream:
        stream.write_landing_file([make_flat_post("before", "2024-03-01T14:00:00Z", text=slang)])
        stream.wait_until_drained()
        assert "Deviance on the last quarter" in run_dag("retrain", builder.home_path, None)
        decision = registry.list_decisions()[-1]
        assert (decision.action, decision.reasons) == ("promoted", ())
        assert read_request_reason(builder.store.storage) is None
        reload_message = f"Now scoring with model {decision.version}"
        wait_until(lambda: reload_message in stream.log_path.read_text(), 300)
        stream.write_landing_file([make_flat_post("after", "2024-03-01T14:01:00Z", text=slang)])
        stream.wait_until_drained()
    before, after = builder.warehouse.read("posts").to_pylist()[-2:]
    assert before["model_version"] == decision.parent_version
    assert after["model_version"] == decision.version
    assert before["firsthand"] < 0.5 < after["firsthand"]
    assert after["topic"] == "earthquake"


def test_discover_replaces_the_streamed_stories_of_its_day_on_hdfs_and_logs_no_text(hdfs):
    def read_stories():
        rows = builder.warehouse.read("stories").to_pylist()
        return sorted((row["method"], sorted(row["keywords"][:6])) for row in rows)

    builder = WarehouseBuilder(f"{hdfs.url}/stories")
    builder.add_records(make_two_story_stream().rows)
    streamed_stories = [
        ("compression", sorted(BRIDGE_TERMS)),
        ("compression", sorted(CIRCUS_TERMS)),
    ]
    command = [*TOCSIN_COMMAND, "discover", "--follow", "--home", builder.home_path]
    with subprocess.Popen(command) as follower:
        try:
            wait_until(lambda: read_stories() or follower.poll() is not None, 300)
        finally:
            follower.terminate()
    assert read_stories() == streamed_stories

    log = run_dag("discover", builder.home_path, START_TIME + timedelta(hours=12))
    assert read_stories() == [*streamed_stories, ("ice", sorted(BRIDGE_TERMS))]
    assert "Stories stored for this interval: 2." in log
    assert "harbour" not in log
