import pytest
from msgspec.structs import replace

from tests.support.commands import make_earthquake_phases, make_earthquake_posts, write_jsonl
from tocsin.config.settings import DetectionSettings
from tocsin.detection.offline_detection import detect_events_in_files
from tocsin.errors import UsageError
from tocsin.model_bundle import load_model
from tocsin.pipeline import maintenance
from tocsin.posts import ReadOptions
from tocsin.warehouse.table_definitions import EVENTS


def detect_offline(directory, records, detector="sequential"):
    path = write_jsonl(directory / "union.jsonl", records)
    return detect_events_in_files(
        path, ReadOptions(), load_model(), DetectionSettings(detector=detector)
    )


def strip_ids(events):
    return [replace(event, id="") for event in events]


@pytest.mark.parametrize("detector", ["sequential", "paper", "ted"])
def test_overlapping_runs_give_the_events_and_scores_of_their_union(home, tmp_path, detector):
    posts = make_earthquake_posts(2)
    for part in (posts[:5000], posts[3000:], posts):
        home.add_and_detect(part, detector)
    expected = detect_offline(tmp_path, posts, detector)
    assert len(expected.events) >= 2 or detector == "paper"  # it waits for informative posts
    assert len(expected.scores)
    assert home.warehouse.events() == expected.events
    assert sorted(home.read_column("scores", "count")) == sorted(
        expected.scores["count"].to_pylist()
    )


def test_rerun_appends_nothing_to_the_event_log(home):
    home.add_and_detect(make_earthquake_posts(1))
    files = home.store.list_files(EVENTS)
    assert len(home.add_and_detect(make_earthquake_posts(1))) == 1
    assert home.store.list_files(EVENTS) == files


@pytest.mark.parametrize(
    "first_input", [slice(1, None, 2), slice(-1300, None)], ids=["half", "end"]
)
def test_backfill_corrects_an_event_and_keeps_its_id(home, tmp_path, first_input):
    posts = make_earthquake_posts(1)
    (early,) = home.add_and_detect(posts[first_input])
    home.add_and_detect(posts)
    assert [event.id for event in home.warehouse.events()] == [early.id]
    assert strip_ids(home.warehouse.events()) == strip_ids(detect_offline(tmp_path, posts).events)


def test_event_open_at_the_end_of_an_input_is_closed_by_posts_a_year_later(home, tmp_path):
    before, onset, _ = make_earthquake_phases()
    (event,) = home.add_and_detect(before + onset)
    assert event.status == "open"
    next_year = [post for phase in make_earthquake_phases(12 * 365) for post in phase]
    home.add_and_detect(next_year)
    assert home.warehouse.events() == detect_offline(tmp_path, before + onset + next_year).events
    assert home.warehouse.events()[0].status == "closed"


def test_review_survives_a_rerun(home):
    before, onset, after = make_earthquake_phases()
    (event,) = home.add_and_detect(before + onset)
    home.warehouse.journal.set_event_field(event.id, "review", "dismissed")
    (updated,) = home.add_and_detect(after)
    assert (updated.review, updated.posts > event.posts) == ("dismissed", True)
    with pytest.raises(UsageError, match="no event"):
        home.warehouse.journal.set_event_field("typo", "review", "dismissed")


@pytest.mark.parametrize("announced", [False, True])
def test_event_missing_from_a_rerun_is_withdrawn_unless_announced(home, announced):
    (event,) = home.add_and_detect(make_earthquake_posts(1))
    spurious = replace(event, id="spurious", topic="flood")
    event_log = home.warehouse.journal
    if announced:
        event_log.record_announced_events([spurious])
    else:
        event_log.reconcile_backfill([spurious], {}, [])
    home.add_and_detect(make_earthquake_posts(1))
    assert event_log.read_latest_revisions()["spurious"].withdrawn != announced
    assert len(home.warehouse.events()) == 1 + announced


def test_event_survives_the_expiry_of_its_posts(home):
    events = home.add_and_detect(make_earthquake_posts(1))
    maintenance.apply_retention(home.store, retention_days=1)
    home.add_and_detect(make_earthquake_posts(1)[:10])
    assert home.warehouse.events() == events
    assert home.warehouse.quotes(events[0]) == []
