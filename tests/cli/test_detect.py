import csv
import io
import json
import subprocess
import sys
from datetime import datetime, timedelta
from xml.etree import ElementTree

import pytest

from tocsin.cli.main import main
from tocsin.demo.synthetic_posts import EARTHQUAKE_ONSET, write_sample_posts
from tocsin.detection.event_serialization import EVENTS_SCHEMA


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    write_sample_posts(path := tmp_path_factory.mktemp("sample") / "sample.jsonl")
    return path


@pytest.fixture
def run_detect(capsys):
    def run_command(*argv):
        assert main(["detect", *map(str, argv)]) == 0
        return capsys.readouterr().out

    return run_command


def test_sample_earthquake_alerts_and_decoys_do_not(run_detect, sample):
    [event] = map(json.loads, run_detect(sample).splitlines())
    assert list(event) == EVENTS_SCHEMA.names
    assert event["topic"] == "earthquake"
    alerted_at = datetime.fromisoformat(event["alerted_at"])
    assert EARTHQUAKE_ONSET < alerted_at < EARTHQUAKE_ONSET + timedelta(seconds=20)
    assert event["first_posts"][0]["id"].startswith("synthetic-")


def test_ted_detector_raises_a_false_alert_on_the_decoy(run_detect, sample):
    first = json.loads(run_detect(sample, "--detector", "ted").splitlines()[0])
    assert first["detector"] == "ted"
    assert datetime.fromisoformat(first["alerted_at"]) < EARTHQUAKE_ONSET


def test_duplicated_and_reversed_input_gives_the_same_events(run_detect, sample, tmp_path):
    reversed_path = tmp_path / "backwards.jsonl"
    reversed_path.write_bytes(b"\n".join(reversed(sample.read_bytes().splitlines())))
    assert run_detect(reversed_path, sample) == run_detect(sample)


def test_every_format_contains_the_event_id(run_detect, sample):
    event_id = json.loads(run_detect(sample))["id"]
    assert event_id in run_detect(sample, "--format", "table")
    assert (
        next(csv.DictReader(io.StringIO(run_detect(sample, "--format", "csv"))))["id"] == event_id
    )
    [feature] = json.loads(run_detect(sample, "--format", "geojson"))["features"]
    assert (feature["id"], feature["geometry"]) == (event_id, None)
    assert event_id in "".join(
        ElementTree.fromstring(run_detect(sample, "--format", "cap")).itertext()
    )


def test_option_overrides_the_settings(run_detect, sample, tmp_path):
    (config := tmp_path / "tocsin.toml").write_text('[detection]\ndetector = "ted"\n')
    assert '"detector":"ted"' in run_detect(sample, "--config", config)
    assert run_detect(sample, "--config", config, "--detector", "sequential") == run_detect(sample)


@pytest.mark.parametrize("post_count", [10, None], ids=["no event", "an event"])
@pytest.mark.slow
def test_detect_imports_no_heavy_library(run_detect, sample, tmp_path, post_count):
    lines = sample.read_bytes().splitlines(keepends=True)
    (sample := tmp_path / "part.jsonl").write_bytes(b"".join(lines[:post_count]))
    run_detect(sample)  # The first run of a model folds and caches it.
    script = (
        "import sys; from tocsin.cli.main import main; main(['detect', sys.argv[1]]);"
        "sys.exit(', '.join({'pandas', 'keras', 'matplotlib', 'pyspark'} & set(sys.modules)) or 0)"
    )
    result = subprocess.run([sys.executable, "-c", script, sample], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_nicaragua_alerts_once_in_its_first_minute_and_the_quiet_stream_never(run_detect, data):
    events = map(json.loads, run_detect(data / "streams/nicaragua-2016.jsonl.gz").splitlines())
    [early_event] = [event for event in events if event["alerted_at"] < "2016-06-10T03:28"]
    assert "2016-06-10T03:25:57Z" <= early_event["alerted_at"] <= "2016-06-10T03:26:57Z"
    assert run_detect(data / "streams/quiet-2016.jsonl.gz") == ""


@pytest.mark.slow
def test_detroit_flood_alerts_during_its_onset(data, tmp_path, capsys):
    assert main(["evaluate", "flood", "--data", str(data), "--plots", str(tmp_path)]) == 0
    events = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    first = next(event for event in events if event["topic"] == "flood")
    assert "2014-08-11T19:35" <= first["alerted_at"] <= "2014-08-11T22:00"
    assert "earthquake" not in {event["topic"] for event in events}
