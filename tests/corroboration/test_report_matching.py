import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.official_reports import (
    LON,
    NOON,
    make_cap_alert,
    make_earthquake_event,
    make_geojson_feed,
    make_usgs_feature,
    offset_from_noon,
)
from tocsin.corroboration import area_geometry
from tocsin.corroboration.earthquake_intensity import could_be_felt
from tocsin.corroboration.official_report import OfficialReport, merge_report_revisions
from tocsin.corroboration.report_matching import ReportMatcher


def find_report_id(reports, **changes):
    matcher = ReportMatcher(merge_report_revisions(reports).values())
    return matcher.corroborate_event(make_earthquake_event(**changes)).report_id


@pytest.mark.parametrize(
    ("changes", "confirms"),
    [
        ({}, True),
        ({"mag": 3}, True),
        ({"mag": 2}, False),
        ({"mag": None}, False),
        ({"mag": 3, "lon": LON + 2}, False),
        ({"mag": 6, "lon": LON + 2}, True),
        ({"mag": 7, "lon": LON + 9}, False),  # the waves have not arrived yet
        ({"mag": 7, "lon": LON + 9, "at": offset_from_noon(minutes=-3)}, True),
        ({"mag": 9, "lon": LON + 30, "at": offset_from_noon(minutes=-8)}, False),
        ({"at": offset_from_noon(minutes=-10)}, False),
        ({"at": offset_from_noon(minutes=1)}, False),
        ({"type": "quarry blast"}, False),
        ({"status": "deleted"}, False),
    ],
    ids=str,
)
def test_earthquake_confirms_only_if_felt_at_the_event_place_and_time(
    read_reports, changes, confirms
):
    assert (
        bool(find_report_id(read_reports(make_geojson_feed(make_usgs_feature(**changes)))))
        == confirms
    )


def test_earthquake_with_the_highest_intensity_is_linked(read_reports):
    far, near = make_usgs_feature("far", mag=5.5, lon=LON + 2), make_usgs_feature("near", mag=4.5)
    assert find_report_id(read_reports(make_geojson_feed(far, near))) == "usgs:near"


def test_event_without_coordinates_is_not_confirmed(read_reports):
    assert (
        find_report_id(read_reports(make_geojson_feed(make_usgs_feature())), lat=None, lon=None)
        is None
    )


def test_warning_confirms_only_its_topic_area_and_time_range(read_reports):
    warning = read_reports(make_cap_alert())
    late = dict.fromkeys(("started_at", "last_post_at"), offset_from_noon(hours=20))
    assert find_report_id(warning, topic="flood") == "cap:w"
    assert find_report_id(warning, topic="wildfire") is None
    assert find_report_id(warning, topic="flood", lon=-121) is None
    assert find_report_id(warning, topic="flood", **late) is None


def test_watch_does_not_confirm(read_reports):
    assert find_report_id(read_reports(make_cap_alert(certainty="Possible")), topic="flood") is None


def test_cancellation_applies_even_if_read_first(read_reports):
    cancellation = read_reports(
        make_cap_alert("x", "Cancel", offset_from_noon(minutes=5), referenced_id="w")
    )
    assert find_report_id(cancellation + read_reports(make_cap_alert()), topic="flood") is None


def test_superseded_warning_confirms_until_its_update(read_reports):
    update = read_reports(
        make_cap_alert("x", "Update", offset_from_noon(hours=8), referenced_id="w")
    )
    assert find_report_id(read_reports(make_cap_alert()) + update, topic="flood") == "cap:w"


@given(st.permutations(range(4)))
def test_latest_revision_wins_in_any_order(order):
    times = [offset_from_noon(minutes=number) for number in order]
    revisions = [
        OfficialReport(
            id="a", topic="earthquake", magnitude=number, updated_at=timestamp, issued_at=timestamp
        )
        for number, timestamp in zip(order, times, strict=True)
    ]
    merged = merge_report_revisions(revisions)["a"]
    assert (merged.magnitude, merged.issued_at) == (3, NOON)


@given(st.floats(0, 9), st.floats(0, 2000), st.floats(0, 1))
def test_felt_earthquake_is_also_felt_at_shorter_distances(magnitude, distance_km, fraction):
    assert could_be_felt(magnitude, distance_km) <= could_be_felt(magnitude, distance_km * fraction)


def test_area_can_cross_the_antimeridian():
    fiji = "-16,179 -16,-179 -18,-179 -18,179"
    assert area_geometry.compute_distance_to_area_km(fiji, -17, 180) == 0
    assert area_geometry.compute_distance_to_area_km(fiji, -19, -179.5) == pytest.approx(111, abs=1)
    assert area_geometry.compute_distance_to_area_km(fiji, -17, 0) > 10_000
