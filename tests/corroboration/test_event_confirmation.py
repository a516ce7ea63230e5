import json

import pytest

from tests.support.clock import set_clock
from tests.support.fake_servers import FakeHttpServer
from tests.support.official_reports import (
    NOON,
    make_earthquake_event,
    make_geojson_feed,
    make_usgs_feature,
    offset_from_noon,
)
from tocsin.alerts.outbox import Outbox
from tocsin.cli.main import main
from tocsin.config.settings import load_settings
from tocsin.corroboration.report_matching import ReportMatcher
from tocsin.pipeline import maintenance
from tocsin.timestamps import MICROS_PER_DAY, get_current_micros, micros_to_datetime
from tocsin.warehouse import Warehouse, data_files
from tocsin.warehouse.table_definitions import EVENTS


class CorroborationHome:
    """A home with two alerted events, a webhook receiver and an FDSN feed."""

    def __init__(self, home, webhook_server, feed_server):
        self.home, self.webhook_server, self.feed_server = home, webhook_server, feed_server
        (home / "tocsin.toml").write_text(
            f'{webhook_server.settings_toml}[corroboration]\nfeeds = ["{feed_server.fdsn_url}"]'
        )
        self.warehouse = Warehouse.open(home, create=True)
        events = self.warehouse.journal.record_announced_events(
            [make_earthquake_event(), make_earthquake_event(id="far", lat=0, lon=0)]
        )
        Outbox(home, load_settings(home=home).receivers).enqueue_alerts(events, NOON)

    def run_corroborate(self, *features, arguments=(), exit_code=0):
        self.feed_server.earthquake_features = features
        assert main(["corroborate", "--home", str(self.home), *arguments]) == exit_code
        return {event.id: event for event in self.warehouse.events()}

    @property
    def delivered_ids(self):
        return [
            request.headers["webhook-id"]
            for request in self.webhook_server.accepted_requests
            if b'"far"' not in request.body
        ]


@pytest.fixture
def scenario(tmp_path, feed_server):
    with FakeHttpServer() as webhook_server:
        yield CorroborationHome(tmp_path, webhook_server, feed_server)


def test_confirmed_event_gets_report_url_lead_time_and_one_update(scenario, capsys):
    events = scenario.run_corroborate(make_usgs_feature(minutes=3, url="https://agency.example/a"))
    confirmed = events["e"]
    assert (confirmed.corroboration, confirmed.lead_seconds) == ("confirmed", 150)
    assert confirmed.report_url == "https://agency.example/a"
    assert events["far"].corroboration == "unconfirmed"
    assert json.loads(capsys.readouterr().out)["report_id"] == "usgs:a"

    assert (
        scenario.run_corroborate(make_usgs_feature(minutes=3, url="https://agency.example/a"))
        == events
    )
    assert scenario.delivered_ids == ["e-opened", "e-confirmed"]
    assert scenario.warehouse.read("reports")["revision"].to_pylist() == [1]


def test_revision_keeps_the_lead_time_and_stale_revision_is_ignored(scenario):
    scenario.run_corroborate(make_usgs_feature(minutes=3))
    scenario.run_corroborate(make_usgs_feature(minutes=600, mag=5.4))
    maintenance.compact_tables(scenario.warehouse.store)
    assert scenario.run_corroborate(make_usgs_feature(minutes=3))["e"].lead_seconds == 150
    assert scenario.warehouse.read("reports")["magnitude"].to_pylist() == [5.4]


@pytest.mark.parametrize("change", [{"status": "deleted"}, {"mag": 1.2}, {"lon": 10}], ids=str)
def test_invalidated_report_revokes_the_confirmation(scenario, change):
    scenario.run_corroborate(make_usgs_feature())
    unconfirmed = scenario.run_corroborate(make_usgs_feature(minutes=9, **change))["e"]
    assert (unconfirmed.corroboration, unconfirmed.lead_seconds) == ("unconfirmed", None)
    assert scenario.delivered_ids == ["e-opened", "e-confirmed", "e-unconfirmed"]


def test_earthquake_with_a_changed_id_confirms_once(scenario):
    scenario.run_corroborate(make_usgs_feature("a"))
    confirmed = scenario.run_corroborate(make_usgs_feature("b", minutes=20, ids=",a,b,"))["e"]
    assert (confirmed.report_id, confirmed.lead_seconds) == ("usgs:b", 150)
    assert scenario.delivered_ids == ["e-opened", "e-confirmed"]


def test_next_detector_state_keeps_the_confirmation(scenario):
    scenario.run_corroborate(make_usgs_feature())
    [state] = scenario.warehouse.journal.record_announced_events([make_earthquake_event(posts=50)])
    assert (state.posts, state.corroboration) == (50, "confirmed")


def test_failing_feed_does_not_block_other_feeds(scenario, tmp_path, capsys):
    (path := tmp_path / "quakes.json").write_text(make_geojson_feed(make_usgs_feature()))
    events = scenario.run_corroborate(
        arguments=[f"{scenario.feed_server.url}/gone", str(path)], exit_code=1
    )
    assert events["e"].corroboration == "confirmed"
    assert "/gone: HTTP 404" in capsys.readouterr().err


def test_only_a_scheduled_run_succeeds_without_feeds(scenario, capsys):
    (scenario.home / "tocsin.toml").unlink()
    scenario.run_corroborate(arguments=["--scheduled"])
    scenario.run_corroborate(exit_code=2)
    assert "name a file or a URL" in capsys.readouterr().err


def test_another_report_sends_a_reconfirmed_alert(scenario):
    scenario.run_corroborate(make_usgs_feature())
    scenario.run_corroborate(make_usgs_feature(minutes=9, status="deleted"))
    scenario.run_corroborate(make_usgs_feature("b", minutes=12))
    assert scenario.delivered_ids == ["e-opened", "e-confirmed", "e-unconfirmed", "e-reconfirmed"]
    scenario.run_corroborate(make_usgs_feature("b", minutes=15, status="deleted"))
    assert scenario.delivered_ids[4:] == ["e-unconfirmed-2"]


def test_run_matches_only_changed_events_and_those_near_a_new_report(scenario, monkeypatch):
    def run_and_list_matched_ids(*features):
        matched_ids.clear()
        scenario.run_corroborate(*features)
        return sorted(matched_ids)

    def record_and_corroborate(matcher, event):
        matched_ids.append(event.id)
        return corroborate_event(matcher, event)

    matched_ids = []
    corroborate_event = ReportMatcher.corroborate_event
    monkeypatch.setattr(ReportMatcher, "corroborate_event", record_and_corroborate)
    times = dict.fromkeys(
        ("started_at", "alerted_at", "last_post_at"), offset_from_noon(days=9, seconds=20)
    )
    assert run_and_list_matched_ids() == ["e", "far"]
    assert run_and_list_matched_ids() == []
    assert run_and_list_matched_ids(make_usgs_feature("later", at=offset_from_noon(days=9))) == []
    scenario.warehouse.journal.record_announced_events(
        [make_earthquake_event(id="backfilled", **times)]
    )
    assert run_and_list_matched_ids() == ["backfilled"]
    assert scenario.run_corroborate()["backfilled"].report_id == "usgs:later"
    maintenance.compact_tables(scenario.warehouse.store)
    assert run_and_list_matched_ids(make_usgs_feature()) == ["e", "far"]


def test_run_skips_old_event_log_files(scenario, monkeypatch):
    scenario.run_corroborate(make_usgs_feature())
    scenario.run_corroborate()
    old_files = scenario.warehouse.store.list_files(EVENTS)
    set_clock(monkeypatch, get_current_micros() + 60 * MICROS_PER_DAY)
    scenario.warehouse.journal.record_announced_events(
        [make_earthquake_event(id="new", lat=40, lon=40)]
    )
    files_read = []
    read_files = data_files.read_files

    def record_and_read(storage, table, files, *arguments):
        files_read.extend(files)
        return read_files(storage, table, files, *arguments)

    monkeypatch.setattr(data_files, "read_files", record_and_read)
    scenario.run_corroborate(
        make_usgs_feature("later", at=micros_to_datetime(get_current_micros()))
    )
    assert files_read
    assert set(files_read).isdisjoint(old_files)


def test_report_moved_to_another_time_revokes_the_confirmation(scenario):
    scenario.run_corroborate(make_usgs_feature())
    scenario.run_corroborate()
    events = scenario.run_corroborate(make_usgs_feature(at=offset_from_noon(days=9)))
    assert events["e"].corroboration == "unconfirmed"


@pytest.mark.parametrize(
    "step",
    [(ReportMatcher, "corroborate_event"), (Outbox, "enqueue_follow_ups")],
    ids=lambda step: step[1],
)
def test_interrupted_run_is_completed_by_the_next(scenario, monkeypatch, step):
    scenario.run_corroborate()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(*step, lambda *_: 1 / 0)
        scenario.run_corroborate(make_usgs_feature())
    scenario.run_corroborate()
    assert scenario.delivered_ids == ["e-opened", "e-confirmed"]


def test_dismissal_is_stored_and_retracts_the_alert(scenario):
    assert main(["review", "e", "dismissed", "--home", str(scenario.home)]) == 0
    assert {event.id: event.review for event in scenario.warehouse.events()}["e"] == "dismissed"
    assert scenario.delivered_ids == ["e-opened", "e-retracted"]
    assert main(["review", "absent", "dismissed", "--home", str(scenario.home)]) == 2
