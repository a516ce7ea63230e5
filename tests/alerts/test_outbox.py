import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tocsin.alerts.outbox import Outbox
from tocsin.alerts.routing import matches_receiver, validate_receiver_topics
from tocsin.config.settings import AreaSettings, ReceiverSettings
from tocsin.errors import TocsinError, UsageError

LIMA = {"place": "Lima", "lat": -12.05, "lon": -77.04}


def make_receiver(**settings):
    return ReceiverSettings(name="desk", cap_folder="cap", **settings)


def enqueue_states(home, states, **settings):
    """Enqueue each of `states` in a new Outbox, and return the pending alerts."""
    for state in states:
        Outbox(home, [make_receiver(**settings)]).enqueue_alerts([state], state.alerted_at)
    return Outbox(home, [make_receiver()]).list_pending(make_receiver())


def enqueue_and_list_kinds(*arguments, **settings):
    return [alert.kind for alert in enqueue_states(*arguments, **settings)]


def test_receiver_gets_opened_placed_confirmed_and_retracted_alerts(tmp_path, make_event):
    confirmed = LIMA | {"corroboration": "confirmed"}
    states = [{}, {"posts": 90}, LIMA, LIMA | {"place": "Callao"}, confirmed]
    states += [confirmed | {"status": "closed"}, {"review": "dismissed"}, {"review": "confirmed"}]
    alerts = enqueue_states(tmp_path, [make_event(**state) for state in states])
    assert [(alert.id, alert.headline) for alert in alerts] == [
        ("quake-opened", "Possible earthquake"),
        ("quake-placed", "Located: earthquake near Lima"),
        ("quake-confirmed", "Confirmed earthquake near Lima"),
        ("quake-retracted", "Retracted: earthquake"),
    ]


def test_each_confirmation_change_is_enqueued_once_despite_stale_states(tmp_path, make_event):
    states = [make_event()] + [
        make_event(report_id=report, corroboration=status)
        for report in "abc"
        for status in ("confirmed", "unconfirmed")
    ]
    with_stale_duplicates = [state for end in range(len(states)) for state in states[: end + 1]]
    assert [
        alert.id.removeprefix("quake-") for alert in enqueue_states(tmp_path, with_stale_duplicates)
    ] == [
        "opened",
        "confirmed",
        "unconfirmed",
        "reconfirmed",
        "unconfirmed-2",
        "reconfirmed-2",
        "unconfirmed-3",
    ]


def test_opening_state_produces_no_follow_up(tmp_path, make_event):
    assert enqueue_and_list_kinds(tmp_path, [make_event(**LIMA, review="confirmed")] * 2) == [
        "opened"
    ]


def test_event_opens_when_it_reaches_min_authors(tmp_path, make_event):
    [alert] = enqueue_states(
        tmp_path, [make_event(authors=count) for count in (5, 19, 20, 50)], min_authors=20
    )
    assert (alert.kind, alert.event.authors) == ("opened", 20)


def test_retraction_goes_only_to_alerted_receivers(tmp_path, make_event):
    states = [make_event(), make_event(review="dismissed", lat=50.0, lon=0.0)]
    area = AreaSettings(lat=0, lon=0, radius_km=10, unplaced=True)
    assert enqueue_and_list_kinds(tmp_path / "a", states, topics=("flood",)) == []
    assert enqueue_and_list_kinds(tmp_path / "b", states, area=area) == ["opened", "retracted"]


@pytest.mark.parametrize(
    ("location", "is_inside"),
    [
        ({"lat": -17.0, "lon": -179.7}, True),  # 85 km, across the date line
        ({"lat": -18.0, "lon": 179.5}, False),  # 111 km
        ({"lat": -18.0, "lon": 179.5, "radius_km": 20}, True),
        ({"lat": 17.0, "lon": -0.5}, False),
        ({}, False),
    ],
)
def test_area_matches_overlapping_events(make_event, location, is_inside):
    area = AreaSettings(lat=-17, lon=179.5, radius_km=100)
    assert matches_receiver(make_receiver(area=area), make_event(**location)) == is_inside


def test_unknown_topic_is_rejected():
    with pytest.raises(UsageError, match='no topic "quake"'):
        validate_receiver_topics(
            [make_receiver(topics=("flood", "quake"))], ["earthquake", "flood"]
        )


@pytest.mark.parametrize(
    ("seconds_later", "is_delayed", "prefix"),
    [(3, False, ""), (600, False, "DELAYED: "), (3, True, "DELAYED: "), (None, False, "REPLAY: ")],
)
def test_delayed_or_replayed_alert_has_a_headline_prefix(
    tmp_path, make_event, seconds_later, is_delayed, prefix
):
    outbox, event = Outbox(tmp_path, [make_receiver()]), make_event(delayed=is_delayed)
    outbox.enqueue_alerts(
        [event], seconds_later and event.alerted_at + timedelta(seconds=seconds_later)
    )
    assert outbox.list_pending(make_receiver())[0].headline == f"{prefix}Possible earthquake"


EVENT_STATES = st.fixed_dictionaries(
    {
        "id": st.sampled_from(["a", "../b c"]),
        "place": st.sampled_from([None, "Lima"]),
        "review": st.sampled_from(["unreviewed", "unreviewed", "confirmed", "dismissed"]),
    }
)


@pytest.mark.slow
@given(st.lists(EVENT_STATES, max_size=8))
def test_no_state_order_duplicates_an_alert_or_updates_an_unopened_event(make_event, states):
    delivered = []
    with tempfile.TemporaryDirectory() as home:
        outbox = Outbox(Path(home), [make_receiver()])
        for state in states * 2:
            outbox.enqueue_alerts([make_event(**state)], None)
            for alert in outbox.list_pending(make_receiver()):
                outbox.record_outcome(make_receiver(), alert, "sent")
                delivered.append((alert.subject, alert.kind))
    assert len(delivered) == len(set(delivered))
    for subject in {subject for subject, _ in delivered}:
        kinds = [kind for alert_subject, kind in delivered if alert_subject == subject]
        assert kinds[0] == "opened"
        assert "retracted" not in kinds[:-1]


def test_concurrent_writers_enqueue_an_alert_once(tmp_path, make_event):
    events = [make_event(id=str(number)) for number in range(10)]
    with ThreadPoolExecutor() as executor:
        list(executor.map(lambda _: enqueue_states(tmp_path, events), range(4)))
    assert enqueue_and_list_kinds(tmp_path, []) == ["opened"] * 10


def test_notice_is_enqueued_once_and_only_for_subscribed_receivers(tmp_path):
    opted_out = ReceiverSettings(name="opted-out", cap_folder="cap", notices=False)
    outbox = Outbox(tmp_path, [make_receiver(), opted_out])
    outbox.enqueue_notice("disk-1", "disk", "The disk is filling.")
    outbox.record_outcome(make_receiver(), outbox.list_pending(make_receiver())[0], "sent")
    outbox.enqueue_notice("disk-1", "disk", "The disk is filling.")
    assert (outbox.count_pending(make_receiver()), outbox.count_pending(opted_out)) == (0, 0)


def test_corrupt_file_is_renamed_and_newer_format_is_rejected(tmp_path, make_event):
    enqueue_states(tmp_path, [make_event()])
    pending = tmp_path / "outbox/desk/pending"
    (pending / "truncated.json").write_text('{"format": 1, "id')
    assert enqueue_and_list_kinds(tmp_path, []) == ["opened"]
    assert (pending / "truncated.damaged").exists()
    (pending / "next.json").write_text('{"format": 2}')
    with pytest.raises(TocsinError, match="newer tocsin"):
        enqueue_states(tmp_path, [])
