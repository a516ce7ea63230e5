from types import SimpleNamespace

import pytest

from tests.support.scored_posts import offset_to_datetime
from tocsin.detection.ground_truth import OnsetLabel, match_event_labels, read_onset_labels
from tocsin.errors import TocsinError
from tocsin.posts import ReadOptions


def make_alerts(*times, topic="flood"):
    return [SimpleNamespace(alerted_at=offset_to_datetime(time), topic=topic) for time in times]


def parse_labels(tmp_path, content, **options):
    path = tmp_path / "labels.csv"
    path.write_text(content)
    return read_onset_labels(path, ReadOptions(**options), ["flood"])


def test_the_first_timely_alert_detects_an_onset_and_the_others_are_false():
    labels = [
        OnsetLabel("onset", offset_to_datetime(100)),
        OnsetLabel("onset", offset_to_datetime(2000)),
        OnsetLabel("unscored", offset_to_datetime(500), offset_to_datetime(600)),
    ]
    metrics = match_event_labels(make_alerts(99, 112, 130, 550, 2301), labels)
    assert (metrics.detected_count, metrics.lag_seconds, metrics.median_lag_seconds) == (
        1,
        [12, 300],
        156,
    )
    assert [event.alerted_at for event in metrics.false_alerts] == [
        offset_to_datetime(99),
        offset_to_datetime(130),
        offset_to_datetime(2301),
    ]
    assert metrics.compute_f_score(beta=2) == pytest.approx(5 * 0.25 * 0.5 / (4 * 0.25 + 0.5))


def test_an_alert_on_another_topic_detects_no_onset():
    metrics = match_event_labels(
        make_alerts(5, topic="storm"), [OnsetLabel("onset", offset_to_datetime(0), topic="flood")]
    )
    assert (metrics.detected_count, len(metrics.false_alerts), metrics.compute_f_score()) == (
        0,
        1,
        0,
    )


def test_labels_are_parsed_from_a_localized_spreadsheet(tmp_path):
    content = (
        "\ufeffStart;End;Topic\n04/05/2021 02:00;04/05/2021 03:00;Flood\n04/05/2021 04:00;NA;\n"
    )
    labels = parse_labels(tmp_path, content, timezone="Europe/Paris", day_first=True)
    assert labels == [
        OnsetLabel("onset", offset_to_datetime(0), offset_to_datetime(3600), "flood"),
        OnsetLabel("onset", offset_to_datetime(7200)),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("when,note\n2021-05-04T00:00Z,a\n", "no column 'start'"),
        ("start,note\nsoon,a\n", "label 1: 'soon' is not a date"),
        ("start,note\n2021-05-04,a\n", "no time of day"),
        ("start,topic\n2021-05-04T00:00Z,flod\n", "'flod' is none of flood"),
        ("start,end\n2021-05-04T02:00Z,2021-05-04T01:00Z\n", "ends before it starts"),
    ],
)
def test_an_invalid_label_is_reported(tmp_path, content, message):
    with pytest.raises(TocsinError, match=message):
        parse_labels(tmp_path, content)
