import pytest

from tests.support.official_reports import NOON, make_cap_alert, make_usgs_feature
from tocsin.corroboration.feed_fetcher import FDSN_PAGE_SIZE, read_report_feed
from tocsin.errors import TocsinError
from tocsin.posts import ReadOptions


def test_fdsn_service_is_paginated_and_includes_deletions(feed_server):
    feed_server.earthquake_features = [
        make_usgs_feature(str(number)) for number in range(FDSN_PAGE_SIZE + 5)
    ]
    reports = read_report_feed(f"{feed_server.fdsn_url}?minmagnitude=2.5", ReadOptions(), NOON)
    assert len({report.id for report in reports}) == FDSN_PAGE_SIZE + 5
    first, second = (request.query for request in feed_server.requests)
    assert first["offset"] == ["1"]
    assert (second["minmagnitude"], second["includedeleted"]) == (["2.5"], ["true"])
    assert second["starttime"] == ["2024-03-01T12:00:00"]


def test_empty_fdsn_response_is_valid_and_url_starttime_has_priority(feed_server):
    assert (
        read_report_feed(f"{feed_server.fdsn_url}?starttime=2020-01-01", ReadOptions(), NOON) == []
    )
    assert feed_server.requests[0].query["starttime"] == ["2020-01-01"]


def test_url_and_file_give_the_same_reports(feed_server, read_reports):
    feed_server.bodies_by_path["/alert"] = make_cap_alert()
    assert (
        read_report_feed(f"{feed_server.url}/alert", ReadOptions())
        == read_reports(make_cap_alert())
        != []
    )


def test_error_names_the_feed_but_omits_its_secret(feed_server):
    with pytest.raises(TocsinError) as error:
        read_report_feed(f"{feed_server.url}/gone?key=secret", ReadOptions())
    assert str(error.value) == "127.0.0.1/gone: HTTP 404 Not Found."
