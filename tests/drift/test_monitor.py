import csv
import io
import json
from datetime import timedelta
from itertools import product

import pytest

from tests.support.commands import make_flat_post
from tests.support.official_reports import (
    LAT,
    LON,
    NOON,
    make_geojson_feed,
    make_usgs_feature,
    offset_from_noon,
)
from tests.support.warehouse_builder import WarehouseBuilder
from tocsin.cli.main import main
from tocsin.drift import metrics_history
from tocsin.retraining.model_registry import read_request_reason
from tocsin.warehouse import labels

LANDSLIDE_PHRASES = (
    ("A landslide has", "Mudslide", "A huge rockslide", "Another landslide", "The mudslide has"),
    ("blocked", "buried", "destroyed", "swept away", "cut off", "damaged", "closed", "hit"),
    ("the road", "two homes", "a village", "the highway", "a bridge", "the railway", "farms"),
)
ELECTION_PHRASES = (
    ("The senator", "Our mayor", "The opposition", "My candidate", "Her party"),
    ("won", "took", "will win", "carried", "swept", "wins", "regained", "kept"),
    tuple(f"the {noun} by a landslide" for noun in ("vote", "seat", "poll", "race", "primary")),
)


@pytest.fixture
def home(tmp_path):
    return WarehouseBuilder(tmp_path / "home")


@pytest.fixture
def run_command(home, capsys):
    def run_and_capture(*arguments):
        assert main([*map(str, arguments), "--home", str(home.home_path)]) == 0
        return capsys.readouterr().out

    return run_and_capture


def make_week_posts(week_index, parts):
    created_at = (NOON + timedelta(weeks=week_index)).isoformat()
    return [
        make_flat_post(f"{week_index}-{index}", created_at, text=" ".join(phrases))
        for index, phrases in enumerate(product(*parts))
    ]


def read_labels_by_text(home):
    rows = labels.read_labeled_posts(home.warehouse).to_pylist()
    return {row["text"]: (row["related"], row["firsthand"], row["source"]) for row in rows}


def test_report_labels_nearby_mentions_as_related_until_it_is_revised(home, run_command, tmp_path):
    def ingest_report(**properties):
        (path := tmp_path / "feed").write_text(make_geojson_feed(make_usgs_feature(**properties)))
        run_command("corroborate", path)
        run_command("drift")

    soon = offset_from_noon(minutes=2).isoformat()
    epicenter = {"lat": LAT, "lon": LON}
    home.add_records(
        [
            make_flat_post(1, soon, text="Earthquake!", **epicenter),
            make_flat_post(2, soon, text="There was an earthquake in Napa, California"),
            make_flat_post(3, soon, text="Lunch!", **epicenter),
            make_flat_post(4, soon, text="Earthquake, far away", lat=10, lon=10),
            make_flat_post(5, soon, text="earthquake, but where"),
            make_flat_post(
                6, offset_from_noon(hours=5).isoformat(), text="Earthquake, later", **epicenter
            ),
            make_flat_post(7, soon, text="Go Quakes!", **epicenter),
        ]
    )
    (label_path := tmp_path / "label_path.csv").write_text("id,related\n7,no\n")
    run_command("label", label_path, "--source", "analyst")
    analyst_labels = {"Go Quakes!": (False, False, "analyst")}
    report_labels = dict.fromkeys(
        ["Earthquake!", "There was an earthquake in Napa, California"], (True, None, "report")
    )
    ingest_report()
    assert read_labels_by_text(home) == report_labels | analyst_labels
    assert "usgs:a" in home.read_column("labels", "origin")
    ingest_report(minutes=10, mag=1)
    assert read_labels_by_text(home) == analyst_labels
    ingest_report(minutes=20)
    assert read_labels_by_text(home) == report_labels | analyst_labels
    ingest_report(minutes=30, status="deleted")
    assert read_labels_by_text(home) == analyst_labels


def test_only_a_drifted_week_requests_retraining(home, run_command):
    home.add_records(make_week_posts(0, LANDSLIDE_PHRASES) + make_week_posts(1, LANDSLIDE_PHRASES))
    assert json.loads(run_command("drift"))["drifted"] is False
    assert read_request_reason(home.warehouse.storage) is None
    home.add_records(make_week_posts(2, ELECTION_PHRASES))
    assert [json.loads(row)["drifted"] for row in run_command("drift").splitlines()] == [
        False,
        True,
    ]
    assert read_request_reason(home.warehouse.storage) == "drift in landslide"
    weeks = metrics_history.read_weekly_metrics(home.warehouse.storage)
    assert [week.drifted for week in weeks] == [False, True]


def test_label_requests_can_be_imported_and_are_not_repeated(home, run_command, tmp_path):
    def request_labels():
        return list(
            csv.DictReader(io.StringIO(run_command("drift", "--ask", 5, "--format", "csv")))
        )

    home.add_records(make_week_posts(0, LANDSLIDE_PHRASES))
    first = request_labels()
    with (path := tmp_path / "answers.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, first[0])
        writer.writeheader()
        writer.writerows(row | {"related": "yes"} for row in first)
    run_command("label", path, "--source", "analyst")
    assert len(read_labels_by_text(home)) == 5
    assert len({row["text"] for row in request_labels()} - read_labels_by_text(home).keys()) == 5


def test_empty_home_has_no_drift(run_command, caplog):
    assert run_command("drift") == ""
    assert "No hazard has two weeks" in caplog.text
