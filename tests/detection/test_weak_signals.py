import pytest

from tests.support.scored_posts import (
    detect_in_batches,
    make_burst_times,
    make_firsthand_posts,
    make_scored_table,
    make_unrelated_posts,
    sample_poisson_times,
)
from tocsin.alerts.alert_message import Alert
from tocsin.alerts.routing import get_due_alert_kinds
from tocsin.config.settings import DetectionSettings, ReceiverSettings
from tocsin.detection.event_detector import detect_events
from tocsin.errors import UsageError
from tocsin.timestamps import SECONDS_PER_DAY, SECONDS_PER_HOUR

BACKGROUND = make_unrelated_posts(sample_poisson_times(0.02, 0, 4 * SECONDS_PER_DAY))
DEFAULT_RECEIVER, WEAK_RECEIVER = (
    ReceiverSettings(name="desk", cap_folder="out", weak=weak) for weak in (False, True)
)
FIRST_TEXT, SECOND_TEXT = (
    "A landslide has closed the road near Shimla",
    "Two homes buried in Shimla today",
)


def make_report_posts(time, text, **fields):
    defaults = {"text": text, "topic": "landslide", "informative": 0.95, "firsthand": 0.05}
    return make_firsthand_posts([time], **defaults | fields)


def make_burst_posts(start):
    return make_firsthand_posts(
        make_burst_times(start, 40), topic="landslide", text="landslide in Shimla"
    )


def run_detector(posts, **detection):
    return detect_events(
        make_scored_table(BACKGROUND + posts), detection=DetectionSettings(**detection)
    ).events


PAIR = make_report_posts(SECONDS_PER_HOUR, FIRST_TEXT, author="one") + make_report_posts(
    5 * SECONDS_PER_HOUR, SECOND_TEXT
)


def test_two_confident_posts_on_one_place_open_a_weak_event_that_updates_and_closes():
    [event] = run_detector(
        PAIR + make_report_posts(9 * SECONDS_PER_HOUR, "Rescuers are digging in Shimla")
    )
    assert (event.weak, event.topic, event.place) == (True, "landslide", "Shimla, IN")
    assert (event.started_at, event.alerted_at) == tuple(post["created_at"] for post in PAIR)
    assert (event.posts, event.status) == (3, "closed")


@pytest.mark.parametrize(
    "second",
    [
        make_report_posts(5 * SECONDS_PER_HOUR, SECOND_TEXT, author="one"),
        make_report_posts(5 * SECONDS_PER_HOUR, f"Breaking: {FIRST_TEXT} https://news.example/1"),
        make_report_posts(5 * SECONDS_PER_HOUR, SECOND_TEXT, is_repost=True),
        make_report_posts(5 * SECONDS_PER_HOUR, SECOND_TEXT, informative=0.6),
        make_report_posts(5 * SECONDS_PER_HOUR, "Two homes buried today"),
        make_report_posts(5 * SECONDS_PER_HOUR, "Two homes buried in India today"),
        make_report_posts(5 * SECONDS_PER_HOUR, "Two homes buried in Kathmandu today"),
        make_report_posts(2 * SECONDS_PER_DAY, SECOND_TEXT),
    ],
    ids=[
        "same author",
        "near duplicate",
        "repost",
        "low score",
        "no place",
        "country only",
        "other place",
        "days later",
    ],
)
def test_a_second_post_must_be_independent_confident_near_and_recent(second):
    assert run_detector(PAIR[:1] + second) == []


def test_weak_topics_are_configurable():
    floods = [post | {"topic": "flood"} for post in PAIR]
    assert run_detector(floods) == run_detector(PAIR, weak_topics=()) == []
    assert [event.topic for event in run_detector(floods, weak_topics=("flood",))] == ["flood"]
    with pytest.raises(UsageError, match='no topic "floods"'):
        run_detector(floods, weak_topics=("floods",))


def test_posts_explained_by_a_burst_open_no_weak_event():
    assert [
        event.weak for event in run_detector(make_burst_posts(SECONDS_PER_HOUR - 600) + PAIR)
    ] == [False]


def test_a_burst_inherits_the_id_of_a_weak_event_and_notifies_every_receiver():
    [weak], [strong] = (
        run_detector(PAIR),
        run_detector(PAIR + make_burst_posts(6 * SECONDS_PER_HOUR)),
    )
    assert (strong.id, strong.weak, strong.authors) == (weak.id, False, 40)
    assert strong.alerted_at > weak.alerted_at
    opening = Alert(id="1", kind="opened", subject=weak.id, created_at=weak.alerted_at, event=weak)
    assert get_due_alert_kinds(WEAK_RECEIVER, strong, [opening]) == ["strengthened"]
    assert get_due_alert_kinds(DEFAULT_RECEIVER, strong, []) == ["opened"]


@pytest.mark.parametrize("posts", [PAIR, PAIR + make_burst_posts(6 * SECONDS_PER_HOUR)])
def test_a_restart_between_the_posts_changes_nothing(posts):
    table = make_scored_table(BACKGROUND + posts)
    batches = [table[start : start + 4] for start in range(0, len(table), 4)]
    assert detect_in_batches(batches, DetectionSettings())[0] == run_detector(posts) != []


def test_only_a_subscribed_receiver_is_notified_of_a_weak_event():
    [event] = run_detector(PAIR)
    assert (
        get_due_alert_kinds(DEFAULT_RECEIVER, event, []),
        get_due_alert_kinds(WEAK_RECEIVER, event, []),
    ) == (
        [],
        ["opened"],
    )
