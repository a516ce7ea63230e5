from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import msgspec
import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.support.fake_servers import FakeHttpServer, wait_until
from tocsin.alerts.outbox import Outbox
from tocsin.config.settings import MonitoringSettings, ReceiverSettings
from tocsin.errors import TocsinError
from tocsin.monitoring.status_file import StreamStatus, read_stream_warnings
from tocsin.monitoring.stream_monitor import StreamMonitor
from tocsin.timestamps import SECONDS_PER_DAY

RECEIVER = ReceiverSettings(name="desk", cap_folder="cap")
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


@pytest.fixture
def harness(tmp_path, monkeypatch):
    """A home with a fake clock and fake disk usage."""

    class FakeDatetime(datetime):
        @classmethod
        def now(cls, tz=None):
            return harness.now

    def advance_clock(seconds):
        harness.now += timedelta(seconds=seconds)

    outbox = Outbox(tmp_path, [RECEIVER])
    harness = SimpleNamespace(now=NOON, free=100e9, advance_clock=advance_clock, outbox=outbox)
    harness.create_monitor = lambda **settings: StreamMonitor(
        tmp_path, MonitoringSettings(**settings), outbox
    )
    harness.list_notices = lambda: [alert.notice for alert in outbox.list_pending(RECEIVER)]
    harness.list_warnings = lambda: read_stream_warnings(tmp_path)
    # Resolve the annotations before `datetime` is patched.
    msgspec.json.Decoder(StreamStatus)
    for module in "stream_monitor", "status_file":
        monkeypatch.setattr(f"tocsin.monitoring.{module}.datetime", FakeDatetime)
    monkeypatch.setattr("shutil.disk_usage", lambda path: harness)
    return harness


def record_batch(harness, monitor, seconds_later, *sources):
    harness.advance_clock(seconds_later)
    monitor.record_progress(heartbeats=dict.fromkeys(sources, harness.now))
    monitor.refresh_status()


def test_silent_source_and_its_recovery_each_send_one_notice(harness):
    monitor, silent = harness.create_monitor(), "Source x is silent since 2026-03-01T12:00:00Z."
    record_batch(harness, monitor, 0, "x", "bluesky")
    record_batch(harness, monitor, 59, "bluesky")
    assert harness.list_notices() == []
    record_batch(harness, monitor, 2, "bluesky")
    record_batch(harness, monitor, 30, "bluesky")
    assert harness.list_notices() == harness.list_warnings() == [silent]
    assert monitor.get_health() == (True, [silent])
    record_batch(harness, monitor, 1, "x")
    assert harness.list_notices() == [silent, "Source x is back."]
    assert harness.list_warnings() == []


def test_hours_without_posts_are_not_an_outage(harness):
    monitor = harness.create_monitor()
    record_batch(harness, monitor, 10_000)
    record_batch(harness, monitor, 10_000, "x")
    assert (harness.list_notices(), monitor.get_health()) == ([], (True, []))


def test_restart_repeats_no_notice_and_restores_expected_sources(harness):
    monitor = harness.create_monitor()
    record_batch(harness, monitor, 0, "x", "bluesky", "replay")
    record_batch(harness, monitor, 61, "bluesky", "replay")
    harness.advance_clock(3600)
    restarted = harness.create_monitor()
    record_batch(harness, restarted, 5)
    assert len(harness.list_notices()) == 1
    record_batch(harness, restarted, 60)
    assert [notice.split()[1] for notice in harness.list_notices()] == ["x", "bluesky"]
    assert not restarted.get_health()[0]


def test_source_expires_after_a_week_without_heartbeats(harness):
    monitor = harness.create_monitor()
    record_batch(harness, monitor, 0, "bluesky", "x")
    record_batch(harness, monitor, 61, "bluesky")
    record_batch(harness, monitor, 7 * SECONDS_PER_DAY, "bluesky")
    assert (len(harness.list_notices()), harness.list_warnings()) == (1, [])


def test_stall_is_reported_without_source_notices(harness):
    monitor = harness.create_monitor()
    stalled = "The stream has stalled: no progress since 2026-03-01T12:00:00Z."
    record_batch(harness, monitor, 0, "x")
    harness.advance_clock(121)
    assert harness.list_warnings() == [stalled]  # without a refresh, as after kill -9
    monitor.refresh_status()
    assert harness.list_notices() == [stalled]
    assert monitor.get_health() == (False, [stalled])


def test_stopped_stream_has_a_warning_and_unused_home_has_none(harness):
    assert harness.list_warnings() == []
    with harness.create_monitor():
        pass
    assert harness.list_warnings() == ["The stream stopped at 2026-03-01T12:00:00Z."]


def test_low_disk_notice_does_not_flap(harness):
    monitor = harness.create_monitor(min_free_gb=5)
    for harness.free in 5.1e9, 4.9e9, 5.1e9, 4.8e9, 7e9:
        record_batch(harness, monitor, 1)
    assert [notice.split(".")[0] for notice in harness.list_notices()] == [
        "The disk is filling: 4",
        "The disk has room again",
    ]


def test_live_time_is_none_only_during_a_replay(harness):
    monitor = harness.create_monitor()
    assert monitor.get_live_time() == NOON
    record_batch(harness, monitor, 0, "replay")
    assert monitor.get_live_time() is None
    record_batch(harness, monitor, 0, "bluesky")
    assert monitor.get_live_time() == NOON


def test_metrics_and_health_are_served_on_loopback(harness):
    assert MonitoringSettings().host == "127.0.0.1"
    harness.outbox.enqueue_notice("one", "one", "Waiting.")
    with harness.create_monitor(port=0) as monitor:
        earlier = NOON - timedelta(seconds=2)
        monitor.record_progress(
            post_count=7, reject_count=1, last_post_at=earlier, heartbeats={"x": earlier}
        )
        monitor.refresh_status()
        url = f"http://127.0.0.1:{monitor.port}"
        families = text_string_to_metric_families(requests.get(f"{url}/metrics").text)
        values = {sample.name: sample.value for family in families for sample in family.samples}
        assert requests.get(f"{url}/health").json() == {"healthy": True, "problems": []}
        harness.advance_clock(121)
        assert requests.get(f"{url}/health").status_code == 503
        assert requests.get(f"{url}/other").status_code == 404
    expected = {"posts_total": 7, "rejects_total": 1, "lag_seconds": 2, "outbox_depth": 1}
    expected["last_post_timestamp_seconds"] = earlier.timestamp()
    assert {name: values[f"tocsin_{name}"] for name in expected} == expected


def test_port_in_use_raises_a_clear_error(harness):
    with (
        FakeHttpServer() as other_server,
        pytest.raises(TocsinError, match=r"in use. Change \[monitoring"),
    ):
        harness.create_monitor(port=other_server.port).__enter__()


def test_external_heartbeat_is_sent_only_while_healthy(harness, caplog):
    with FakeHttpServer() as heartbeat_server:
        heartbeat_server.status = 500
        settings = {"heartbeat_url": f"{heartbeat_server.url}/hunter2", "heartbeat_seconds": 0.01}
        stalled = harness.create_monitor(**settings)
        harness.advance_clock(121)
        with stalled:
            wait_until(harness.list_notices)
            assert not heartbeat_server.requests
            stalled.record_progress()
            wait_until(lambda: len(heartbeat_server.requests) > 2)
    assert caplog.text.count("heartbeat_url: HTTP 500") == 1
    assert "hunter2" not in caplog.text
