from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tocsin.columnar.conversion import to_string_array
from tocsin.errors import TocsinError, UsageError
from tocsin.posts import ReadOptions, read_posts
from tocsin.posts.timestamp_parser import TimestampParser
from tocsin.timestamps import MICROS_PER_SECOND

EXPECTED_TIMESTAMP = datetime(2016, 6, 13, 15, 25, 57, tzinfo=UTC)


def make_csv(*times):
    return "id;time;text\n" + "".join(f"{n};{time};a\n" for n, time in enumerate(times))


def read_timestamps(path, **options):
    return read_posts(path, ReadOptions(**options)).posts["created_at"].to_pylist()


@pytest.mark.parametrize(
    "raw_time",
    [
        "2016-06-13T15:25:57Z",
        "2016-06-13T15:25:57.000000000Z",
        "2016-06-13 17:25:57+02:00",
        "2016-06-13 15:25:57",
        "2016-06-13 15:25:57 UTC",
        "2016/6/13 3:25:57 PM",
        "2016年6月13日 15:25:57",
        "2016年6月13日 15時25分57秒",
        "2016/6/13 下午3:25:57",
        "2016. 6. 13. 오후 3:25:57",
        "Jun 13, 2016 · 3:25:57 PM UTC",
        "1,465,831,557",
        "1.465.831.557.000",
        "20160613T152557Z",
        "20160613152557",
        "13/06/2016 15:25:57",
        "13.6.2016, 15.25.57",
        "6/13/16 3:25:57 pm",
        "13-Jun-16 15:25:57",
        "June 13, 2016 at 3:25:57 PM",
        "Mon Jun 13 15:25:57 +0000 2016",
        "Mon, 13 Jun 2016 09:25:57 -0600",
        "Mon Jun 13 2016 17:25:57 GMT+0200 (Central European Summer Time)",
        "1465831557",
        "1465831557.0",
        "1465831557000",
        "1465831557000000",
        "1.465831557E+12",
        "42534,64302083",
    ],
)
def test_timestamp_parses_alone_and_among_other_formats(write_file, raw_time):
    assert read_timestamps(write_file(make_csv(raw_time))) == [EXPECTED_TIMESTAMP]
    assert (
        read_timestamps(write_file(make_csv("2016-06-13T15:25:57Z", raw_time, "1465831557")))
        == [EXPECTED_TIMESTAMP] * 3
    )


@pytest.mark.parametrize(
    ("raw_time", "cause"),
    [
        ("", "no time"),
        ("yesterday", "not a date"),
        ("15:25", "not a date"),
        ("June 13 15:25", "not a date"),
        ("2016-02-30 10:00", "not a date"),
        ("7", "not a date"),
        ("25:57.0", "Excel has cut the time down"),
        ("1.46583E+12", "rounded"),
        ("2016-06-13 10:25:57 CST", "--timezone"),
        ("0001-01-01T00:00:00Z", "between 1970 and 2200"),
    ],
)
def test_ambiguous_or_invalid_timestamp_is_a_reject(write_file, raw_time, cause):
    posts, rejects, _ = read_posts(write_file(make_csv("2016-06-13T15:25:57Z", raw_time)))
    assert (len(posts), rejects["position"].to_pylist()) == (1, ["row 3"])
    assert cause in rejects["cause"][0].as_py()


def test_timezone_applies_only_to_naive_timestamps(write_file):
    path = write_file(
        make_csv(
            "2016-06-13 17:25:57", "2016-06-13 17:25:57 CEST", EXPECTED_TIMESTAMP, "1465831557"
        )
    )
    assert read_timestamps(path, timezone="Europe/Rome") == [EXPECTED_TIMESTAMP] * 4


def test_repeated_daylight_saving_time_is_a_reject(write_file):
    path = write_file(make_csv("2016-10-30 01:30", "2016-10-30 02:30", "2016-10-30 02:30 CET"))
    posts, rejects, _ = read_posts(path, ReadOptions(timezone="Europe/Rome"))
    assert [time.hour for time in posts["created_at"].to_pylist()] == [23, 1]
    assert "the clocks changed" in rejects["cause"][0].as_py()


def test_ambiguous_date_raises_without_day_first(write_file):
    path = write_file(make_csv("01/01/2024 10:00", "01/02/2024 10:00"))
    with pytest.raises(
        TocsinError, match=r'row 3: .*"01/02/2024 10:00" are ambiguous.*--day-first'
    ):
        read_posts(path)
    assert [read_timestamps(path, day_first=day_first)[1].month for day_first in (True, False)] == [
        2,
        1,
    ]


def test_date_order_is_inferred_from_an_unambiguous_date(write_file):
    assert (
        read_timestamps(write_file(make_csv("01/02/2024 10:00", "13/02/2024 10:00")))[0].month == 2
    )
    with pytest.raises(TocsinError, match="ambiguous"):
        read_posts(write_file(make_csv("01/02/2024 10:00", "13/02/2024 10:00", "02/13/2024 10:00")))


def test_date_that_contradicts_day_first_is_a_reject(write_file):
    path = write_file(make_csv("01/02/2024 10:00", "02/13/2024 10:00"))
    assert len(read_posts(path, ReadOptions(day_first=True)).rejects) == 1


def test_dates_without_a_time_raise_if_need_time(write_file):
    path = write_file(make_csv("2024-02-01", "2024-02-02"))
    with pytest.raises(TocsinError, match="no time of day"):
        read_posts(path)
    assert len(read_timestamps(path, need_time=False)) == 2
    assert len(read_timestamps(write_file(make_csv("2024-02-01", "2024-02-01 00:01")))) == 2


@pytest.mark.parametrize(
    "cells", ["13/06/2016,15:25:57", "2016-06-13 00:00:00,15:25:57", "2016-06-13,1465831557"]
)
def test_date_and_time_columns_are_combined(write_file, cells):
    assert read_timestamps(write_file(f"Date,Time,Text\n{cells},a\n")) == [EXPECTED_TIMESTAMP]


@pytest.mark.parametrize("option", [{"timezone": "Mars"}, {"encoding": "base64"}])
def test_unknown_timezone_or_encoding_raises_usage_error(option):
    with pytest.raises(UsageError, match="unknown"):
        ReadOptions(**option)


@given(
    st.integers(600_000_000, 4_000_000_000),
    st.sampled_from(["%FT%TZ", "%d/%m/%Y %T", "%a %b %d %T +0000 %Y", "%b %d, %Y %I:%M:%S %p"]),
)
def test_formatted_timestamp_round_trips(seconds, time_format):
    texts = [
        datetime.fromtimestamp(seconds, UTC).strftime(time_format),
        f"{seconds}",
        f"{seconds}000",
    ]
    micros = TimestampParser(ReadOptions(day_first=True)).parse(to_string_array(texts))
    assert set(micros) == {seconds * MICROS_PER_SECOND}


@given(st.lists(st.text("0123456789/-.:, TZ+eEJunPM٣", max_size=24), min_size=1, max_size=20))
def test_parsing_is_independent_of_adjacent_values(values):
    def parse_texts(texts):
        parser = TimestampParser(ReadOptions(day_first=True, need_time=False))
        return parser.parse(to_string_array(texts)).tolist()

    assert parse_texts(values) == [parse_texts([value])[0] for value in values]
