import gzip
from datetime import UTC, datetime

import pytest

from tests.support.official_reports import (
    NOON,
    make_cap_alert,
    make_geojson_feed,
    make_rss_feed,
    make_usgs_feature,
    offset_from_noon,
)
from tocsin.corroboration.feed_fetcher import read_report_feed
from tocsin.errors import TocsinError
from tocsin.posts import ReadOptions

HEADER = "time,latitude,longitude,depth,mag,id,type\n"
ROW = "2024-03-01T12:00:00Z,38.3,-122.3,10,5.0,a,earthquake\n"


@pytest.mark.parametrize(
    ("name", "topic", "expected_count"),
    [
        ("usgs/comcat_all_2017-01-01_04.csv", "earthquake", 848),
        ("usgs/feed_m1_day_2019-02-16.geojson", "earthquake", 158),
        ("usgs/feed_m1_week_2019-02-16.geojson", "quarry_blast", 18),
        ("nasa/global_landslide_catalog.csv.gz", "landslide", 11_032),
        ("gdacs/rss_2019-12-30.xml", "storm", 3),
        ("gdacs/event_flood_1102983.geojson", "flood", 1),
        ("cap/nws_atom_index_2018-08-15.xml", "flood", 58),
        ("cap/nws_flash_flood_watch_cap11.xml", "flood", 1),
        ("cap/nws_tsunami_warning_cap12.xml", "tsunami", 1),
    ],
)
def test_real_agency_files_are_parsed(data, name, topic, expected_count):
    reports = read_report_feed(str(data / "catalogs" / name), ReadOptions())
    assert (
        len({r.id for r in reports if r.topic == topic and r.started_at <= r.ended_at})
        == expected_count
    )


def test_cap_earthquake_starts_at_its_origin_time(data):
    [report] = read_report_feed(str(data / "catalogs/cap/usgs_earthquake_cap11.xml"), ReadOptions())
    assert report.started_at == datetime(2010, 8, 30, 23, 25, 40, tzinfo=UTC)
    assert (report.magnitude, report.depth_km, report.lat) == (6.3, 38.7, -16.053)


@pytest.mark.parametrize(
    "content",
    [
        make_geojson_feed(make_usgs_feature()),
        b"\xef\xbb\xbf\r\n" + make_geojson_feed(make_usgs_feature()).encode(),
        gzip.compress(make_geojson_feed(make_usgs_feature()).encode()),
        make_geojson_feed(make_usgs_feature()).encode("utf-16"),
        make_geojson_feed(make_usgs_feature(time=NOON.timestamp(), mag="5.0", felt=float("nan"))),
        HEADER + ROW,
        (HEADER + ROW).replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        HEADER.title() + "\n" + ROW,
    ],
    ids=[
        "geojson",
        "byte order mark",
        "gzip",
        "UTF-16",
        "pandas",
        "csv",
        "European csv",
        "capitals",
    ],
)
def test_earthquake_is_identical_in_every_format_and_encoding(read_reports, content):
    [report] = read_reports(content)
    assert (report.id, report.topic, report.started_at) == ("usgs:a", "earthquake", NOON)
    assert (report.lat, report.lon, report.depth_km, report.magnitude) == (38.3, -122.3, 10, 5)


def test_landslide_local_time_is_converted_to_utc(read_reports):
    header = "event_id,event_date,location_accuracy,latitude,longitude\n"
    [report] = read_reports(header + "7.0,2024-03-01 20:00,5km,14.6,120\n", timezone="Asia/Manila")
    assert report.id == "nasa:7"
    assert (report.started_at, report.ended_at) == (
        offset_from_noon(hours=-3),
        offset_from_noon(hours=3),
    )


def test_cap_exercise_is_ignored(read_reports):
    assert read_reports(make_cap_alert(status="Exercise")) == []


def test_news_item_needs_a_literal_hazard_and_is_geocoded(read_reports):
    [report] = read_reports(
        make_rss_feed(
            "Landslide kills 12 and buries homes in Medellín, Colombia, after heavy rain",
            "Shares rise in Tokyo",
            "Senator wins the election by a landslide",
        )
    )
    assert (report.topic, report.issued_at) == ("landslide", offset_from_noon(hours=3))
    assert (report.lat, report.lon) == pytest.approx((6.25, -75.57), abs=0.2)


def test_non_http_url_is_dropped(read_reports):
    assert (
        read_reports(make_geojson_feed(make_usgs_feature(url="javascript:alert(1)")))[0].url is None
    )


def test_invalid_entry_is_skipped(read_reports, caplog):
    assert [
        report.id
        for report in read_reports(
            make_geojson_feed(make_usgs_feature(lon=999), make_usgs_feature("b"))
        )
    ] == ["usgs:b"]
    assert "entry 1" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (make_geojson_feed(make_usgs_feature())[:-9], "truncated"),
        (make_cap_alert()[:-9], "truncated"),
        ("<html><body>Sign in</body></html>", "<html> is not CAP"),
        ("<!DOCTYPE html><html><br></html>", "a web page"),
        (HEADER + ROW.replace(",a,", ",7.26E+07,"), "record 1: a spreadsheet has rounded the id"),
        (
            HEADER + ROW.replace("2024-03-01T12:00:00Z", "9999-12-31T23:00-12:00"),
            "not in the years",
        ),
        ('{"error": "busy"}', "not the GeoJSON"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><alert>&b;</alert>', "entities"),
        (make_geojson_feed(make_usgs_feature(time=None)), "no entry can be read"),
        ("time,latitude\n2024-03-01T12:00:00Z,3\n", "no column longitude"),
        (HEADER + ROW + ROW.replace("38.3", "138.3"), "record 2: .*lat"),
        (HEADER + ROW.replace("5.0", "big"), "record 1: 'big' is not a number"),
        (HEADER + ROW.replace("2024-03-01T", "01/03/2024 "), "record 1: .*--day-first"),
    ],
)
def test_invalid_file_error_names_the_path_and_cause(read_reports, content, cause):
    with pytest.raises(TocsinError, match=f"feed: .*{cause}"):
        read_reports(content)


@pytest.mark.parametrize(
    ("headline", "confirms"),
    [
        ("Floods kill three and strand drivers in Houston", True),
        ("Inundaciones dejan dos muertos en Monterrey", True),
        ("No flooding reported in Houston after heavy rain", False),
        ("Houston man charged with flood insurance fraud", False),
        ("Flood drill held in Houston", False),
        ("Houston marks one year since flood killed 68", False),
    ],
)
def test_only_an_impact_headline_can_confirm(read_reports, headline, confirms):
    assert any(not report.forecast for report in read_reports(make_rss_feed(headline))) == confirms
