"""Tests that share one running stream, in order, each with a different input or fault."""

import gzip
import json
import shutil
from datetime import UTC, datetime

import pytest

from tests.support.commands import (
    StreamProcess,
    find_files_containing,
    make_bluesky_record,
    make_earthquake_phases,
    make_flat_post,
    run_tocsin,
)
from tests.support.fake_servers import FakeHttpServer, FakeJetstreamServer, wait_until
from tocsin.model_bundle import MANIFEST_FILE, load_model, save_model
from tocsin.warehouse import Warehouse

pytestmark = pytest.mark.slow

FIRSTHAND_TEXTS = [
    "earthquake!!",
    "the whole house is shaking, earthquake!",
    "did you feel that earthquake?",
]


@pytest.fixture(scope="module")
def stream(tmp_path_factory):
    home = tmp_path_factory.mktemp("stream") / "home"
    save_model(home / "model", load_model(), {})
    with FakeHttpServer() as webhook:
        (home / "tocsin.toml").write_text(f'model = "model"\n{webhook.settings_toml}')
        with StreamProcess(home) as stream:
            stream.webhook, stream.warehouse = webhook, Warehouse.open(home)
            yield stream


def read_column(stream, table, name):
    return stream.warehouse.read(table)[name].to_pylist()


def test_nicaragua_replay_delivers_its_alert_and_sql_runs_concurrently(stream, data):
    recording = data / "streams/nicaragua-2016.jsonl.gz"
    run_tocsin("replay", recording, "--home", stream.home, "--speed", 2000)
    stream.wait_until_drained()
    alert = wait_until(lambda: stream.webhook.accepted_requests)[0].body.decode()
    detected = json.loads(run_tocsin("detect", recording).stdout.splitlines()[0])
    assert detected["id"] in alert
    assert detected["id"] in run_tocsin("events", "--home", stream.home).stdout
    statement = "SELECT count(*) AS n FROM posts WHERE day = '2016-06-10'"
    assert json.loads(run_tocsin("sql", statement, "--home", stream.home).stdout) == {"n": 5517}


def test_second_stream_is_rejected(stream):
    assert "another stream" in run_tocsin("stream", "--home", stream.home, expected_status=1).stderr


def test_every_landing_file_is_stored_or_rejected_and_then_archived(stream):
    lines = "".join(
        json.dumps(make_flat_post(f"odd-{n}", "2020-01-01T00:00:00Z")) + "\n" for n in range(500)
    )
    files = {
        "cut[1].jsonl.gz": gzip.compress(lines.encode())[:-200],
        "empty": b"",
        "photo.png": b"\x89PNG\r\n\x1a\n\x00\xff",
        "table.csv": b"id,text,created_at,lat\nfrom-csv,hello,2020-01-01T00:00:00Z,91",
    }
    for name, content in files.items():
        (stream.home / "landing" / name).write_bytes(content)
    stream.wait_until_drained()
    assert {"odd-0", "from-csv"} <= set(read_column(stream, "posts", "id"))
    assert set(read_column(stream, "rejects", "file")) == {
        f"landing/{name}" for name in list(files)[:3]
    }
    assert "landing/table.csv: some coordinates are not a pair" in stream.log_path.read_text()
    assert files.keys() <= {path.name for path in (stream.home / "archive").rglob("*")}


def test_batch_is_retried_until_a_disk_error_clears(stream):
    (blocking_file := stream.home / "warehouse/counts/day=2021-01-01").touch()
    stream.write_landing_file([make_flat_post("held", "2021-01-01T00:00:00Z")])
    wait_until(lambda: "Trying again" in stream.log_path.read_text())
    assert not stream.is_drained
    blocking_file.unlink()
    stream.wait_until_drained()
    assert read_column(stream, "posts", "id").count("held") == 1
    assert datetime(2021, 1, 1, tzinfo=UTC) in read_column(stream, "counts", "minute")


def test_new_model_is_loaded_without_a_restart_or_an_alert(stream):
    before, onset, _ = make_earthquake_phases()
    stream.write_landing_file(before[:1500])
    stream.wait_until_drained()
    model = load_model(stream.home / "model")
    manifest = json.loads((model.directory / MANIFEST_FILE).read_text()) | {"note": "retrained"}
    new_model = save_model(model.directory, model, {MANIFEST_FILE: json.dumps(manifest).encode()})
    wait_until(lambda: f"model {new_model.version}" in stream.log_path.read_text())
    events = stream.warehouse.events()
    stream.write_landing_file(before[1500:])
    stream.wait_until_drained()
    assert stream.warehouse.events() == events
    stream.write_landing_file(onset)
    stream.wait_until_drained()
    new_events = stream.warehouse.events()[len(events) :]
    assert [event.model_version for event in new_events] == [new_model.version]


def test_deleted_text_is_in_no_file_after_maintain_redelivery_and_rebuild(stream):
    created_at, secret = "2024-03-01T13:30:00Z", "something that I regret"
    delivery = [
        make_bluesky_record("3kregret", created_at, secret),
        make_bluesky_record("3kkept", created_at, "something that I stand by"),
    ]
    for records in (delivery, [make_bluesky_record("3kregret", created_at, text=None)]):
        stream.write_landing_file(records)
        stream.wait_until_drained()
    assert secret not in read_column(stream, "posts", "text")
    assert find_files_containing(stream.home, secret)
    run_tocsin("maintain", "--home", stream.home)
    stream.write_landing_file(delivery)
    stream.wait_until_drained()
    assert stream.stop() == 0
    for day in (stream.home / "warehouse/posts").iterdir():
        shutil.rmtree(day)
    # It exits with 1 because the archive holds photo.png.
    run_tocsin("run", stream.home / "archive", "--home", stream.home, expected_status=1)
    assert "something that I stand by" in read_column(stream, "posts", "text")
    assert find_files_containing(stream.home, secret) == []


def test_stream_with_collector_alerts_and_runs_maintenance_in_a_new_home(tmp_path):
    (home := tmp_path / "home").mkdir()
    with FakeHttpServer() as webhook, FakeJetstreamServer() as bluesky:
        (home / "tocsin.toml").write_text(
            f"{webhook.settings_toml}{bluesky.settings_toml}[tables]\nmaintain_seconds = 1"
        )
        with StreamProcess(home, "--collect", "bluesky", "--retention-days", "30") as stream:
            wait_until(lambda: bluesky.connections)
            for index in range(12):
                bluesky.publish_post(FIRSTHAND_TEXTS[index % 3], f"did:plc:witness{index}")
            assert b"earthquake!!" in wait_until(lambda: webhook.accepted_requests)[0].body
            wait_until(lambda: any(home.glob("archive/*/*.jsonl.gz")))
    assert "Traceback" not in stream.log_path.read_text()
    assert not any(home.glob("warehouse/_staging/*"))
    assert "stopped" in run_tocsin("events", "--home", home).stderr
