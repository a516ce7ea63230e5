import json

import pytest

import tocsin
from tests.support.topic_labels import OUTAGES, write_outage_label_file
from tocsin.cli.main import main

pytestmark = pytest.mark.slow


def test_custom_topic_from_csv_is_predicted_and_leaves_other_scores_unchanged(tmp_path, capsys):
    model = str(tmp_path / "model")
    labels_path = write_outage_label_file(tmp_path / "a.csv")
    assert main(["train", "topic", "outage", labels_path, "--output", model]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["rows"], report["positives"]) == (240, 120)
    assert report["auc"] > 0.95
    assert report["calibration_error"] < 0.1

    texts = ["blackout in our building, no power", "earthquake!!", "Floods kill 12", "nice day"]
    before, after = tocsin.classify(texts), tocsin.classify(texts, model)
    assert after["topic"][0].as_py() == "outage"
    assert after["firsthand"][0].as_py() > 0.5
    assert after[1:] == before[1:]

    assert main(["keywords", "outage", "--seeds", "blackout", "--model", model]) == 0
    assert "electricity" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("topic", "outages", "status", "cause"),
    [
        ("outage", [], 1, "0 different posts are about outage"),
        ("flood", OUTAGES, 2, "a topic already"),
        ("../x", OUTAGES, 2, "lower-case letters"),
    ],
)
def test_invalid_topic_or_labels_are_rejected(tmp_path, capsys, topic, outages, status, cause):
    labels = write_outage_label_file(tmp_path / "a.csv", outages)
    assert main(["train", "topic", topic, labels, "--output", str(tmp_path / "model")]) == status
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "model").exists()
