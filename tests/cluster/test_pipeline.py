"""Tests the paper's deployment end to end: replay, Flume, HDFS, stream, Hive and PostgreSQL."""

import json
import re
import signal
import subprocess
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from uuid import uuid4

import pytest

from tests.support.commands import TOCSIN_COMMAND, run_tocsin
from tests.support.fake_servers import FakeHttpServer
from tests.support.servers.airflow import run_dag
from tests.support.servers.flume import FlumeAgent
from tests.support.servers.stream_process import HdfsStreamProcess, is_landing_drained
from tocsin import read_posts, sql
from tocsin.storage.factory import open_storage

ONSET = datetime(2016, 6, 10, 3, 25, 57, tzinfo=UTC)
LATE_POST_PATTERN = re.compile(rb'"created_at":"2016-06-10T(03:[45]|04)')
POST_COUNT = 5517  # in nicaragua-2016.jsonl.gz


def try_kill_flume_mid_file(flume, storage):
    """Kill `flume` if one of its open files matches LATE_POST_PATTERN. Return whether it did."""

    def has_open_late_post():
        paths = (entry.path for entry in storage.walk_files("landing") if "/_flume" in entry.path)
        return any(LATE_POST_PATTERN.search(storage.read_bytes(path) or b"") for path in paths)

    if not has_open_late_post():
        return False
    flume.process.send_signal(signal.SIGSTOP)
    if was_killed := has_open_late_post():
        flume.kill()
    else:
        flume.process.send_signal(signal.SIGCONT)
    return was_killed


@pytest.fixture(scope="module")
def deployment(hdfs, hive, data, tmp_path_factory):
    """The results of a replay during which Flume was killed and the NameNode failed over."""
    directory = tmp_path_factory.mktemp("deployment")
    database = f"tocsin_{uuid4().hex[:8]}"
    home = f"{hdfs.url}/{database}"
    recording = data / "streams/nicaragua-2016.jsonl.gz"
    config = directory / "tocsin.toml"
    storage = open_storage(home)
    with FakeHttpServer() as webhook, FlumeAgent(directory / "flume", hdfs, home) as flume:
        config.write_text(
            f'[collect]\nflume = "{flume.url}"\n'
            f'[tables]\nserver = "{hive.url}"\ndatabase = "{database}"\nmaintain_seconds = 30\n'
            f"{webhook.settings_toml}"
        )
        command = [*TOCSIN_COMMAND, "replay", recording, "--home", home, "--speed", "180"]
        with (
            HdfsStreamProcess(directory, home) as stream,
            subprocess.Popen(command, cwd=directory) as replay,
        ):
            try:
                flume.wait_until(lambda: try_kill_flume_mid_file(flume, storage))
                hdfs.fail_over()
                flume.start()
                assert replay.wait(300) == 0
            finally:
                replay.kill()
            stream.wait_until(
                lambda: (
                    is_landing_drained(storage)
                    and len(stream.warehouse.read("posts")) >= POST_COUNT
                )
            )
            stream.wait_until(lambda: webhook.requests)
            doctor_output = run_tocsin("doctor", "--home", home, cwd=directory).stdout
            stream.stop()
    return SimpleNamespace(
        home=home,
        config=config,
        recording=recording,
        log=stream.read_log(),
        doctor_output=doctor_output,
        alerts=[request.json for request in webhook.requests],
        run_query=lambda statement: sql(statement, server=hive.url, database=database).to_pylist(),
    )


def test_each_post_is_stored_exactly_once_although_flume_was_killed(deployment):
    assert "which Flume left open" in deployment.log
    stored = deployment.run_query("SELECT post_key FROM posts")
    assert len(stored) == POST_COUNT
    expected_keys = read_posts(deployment.recording)["post_key"].to_pylist()
    assert {row["post_key"] for row in stored} == set(expected_keys)
    assert deployment.run_query("SELECT sum(posts) AS posts FROM counts") == [{"posts": POST_COUNT}]


def test_alert_reaches_the_webhook_and_is_read_back_through_pyhive(deployment):
    events = deployment.run_query("SELECT id, topic, alerted_at FROM events ORDER BY alerted_at")
    first_event = events[0]
    assert first_event["topic"] == "earthquake"
    assert ONSET <= first_event["alerted_at"] <= ONSET + timedelta(minutes=5)
    assert first_event["id"] in json.dumps(deployment.alerts)


def test_export_dag_writes_the_event_to_postgresql(deployment, postgres, monkeypatch):
    postgres.run_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    config = deployment.config.with_name("export.toml")
    config.write_text(postgres.export_settings_toml)
    monkeypatch.setenv("TOCSIN_EXPORT_PASSWORD", postgres.password)
    run_dag("export", deployment.home, datetime.now(UTC) + timedelta(hours=1), config=config)
    exported_ids = postgres.run_sql("SELECT id FROM tocsin_events").split()
    expected_ids = [row["id"] for row in deployment.run_query("SELECT id FROM events")]
    assert sorted(exported_ids) == sorted(expected_ids)
    assert postgres.run_sql("SELECT sum(posts) FROM tocsin_counts") == str(POST_COUNT)


def test_another_machine_reads_the_stopped_status_from_hdfs(deployment, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    process = run_tocsin("events", "--home", deployment.home)
    assert "earthquake" in process.stdout
    assert "The stream stopped" in process.stderr


def test_doctor_passes_every_check(deployment):
    expected = [["ok", name] for name in ("Java", "model", "HDFS", "HiveServer2", "Flume")]
    assert [line.split()[:2] for line in deployment.doctor_output.splitlines()] == expected


def test_spool_agent_does_not_split_long_lines_and_deletes_its_input(hdfs, home, tmp_path):
    texts = ["🌋 temblor " * 1000, "a\u2028b", "short"]
    records = [{"text": text, "created_at": "2024-03-01T12:00:00Z"} for text in texts]
    storage = open_storage(home)

    def count_landed_lines():
        paths = (entry.path for entry in storage.walk_files("landing") if "/flume" in entry.path)
        return sum(storage.read_bytes(path).count(b"\n") for path in paths)

    with FlumeAgent(tmp_path, hdfs, home, "spool") as flume:
        lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        (tmp_path / "posts").write_text("".join(lines), encoding="utf-8")
        (tmp_path / "posts").rename(flume.spool_directory / "posts.jsonl")
        flume.wait_until(lambda: count_landed_lines() >= len(texts))
        flume.wait_until(lambda: not (flume.spool_directory / "posts.jsonl").exists())
    assert read_posts(f"{home}/landing")["text"].to_pylist() == texts
