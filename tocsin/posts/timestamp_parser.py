"""Parses timestamps in any common format into microseconds since the Unix epoch."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tocsin import timestamps
from tocsin.columnar.conversion import from_numpy, to_numpy, to_scalar, to_string_array
from tocsin.posts.raw_records import quote_value
from tocsin.posts.read_options import ReadOptions
from tocsin.posts.schema import TIMESTAMP_TYPE
from tocsin.posts.value_cleaning import may_contain_bytes
from tocsin.timestamps import MicrosArray

BoolMask = NDArray[np.bool_]

# Error codes that replace an unparseable timestamp. Every timestamp is above TIME_DATE_ONLY.
_ERROR_CODES = range(-(2**62), 8 - 2**62)
TIME_MISSING, TIME_INVALID, TIME_ROUNDED, TIME_NO_DATE = _ERROR_CODES[:4]
TIME_DST_CHANGE, TIME_AMBIGUOUS_ZONE, TIME_AMBIGUOUS_DATE, TIME_DATE_ONLY = _ERROR_CODES[4:]
TIME_ERROR_MESSAGES = {
    TIME_MISSING: "no time",
    TIME_INVALID: "{} is not a date and time. Write it as 2024-02-01T13:45:00Z",
    TIME_ROUNDED: "a spreadsheet has rounded the time {}. "
    "Format the column as text, and save it again",
    TIME_NO_DATE: "Excel has cut the time down to {}. Format the column as yyyy-mm-dd hh:mm:ss",
    TIME_DST_CHANGE: "the clocks changed at {}, so it came twice or never. Add its offset from UTC",
    TIME_AMBIGUOUS_ZONE: "the zone's abbreviation in {} is ambiguous. "
    "Name the zone with --timezone",
    TIME_AMBIGUOUS_DATE: "the day and month of {} are ambiguous. Say --day-first or --month-first",
    TIME_DATE_ONLY: "{} has no time of day. Name a column that has both with --time-column",
}
OUT_OF_RANGE_MESSAGE = "the time {} is not between 1970 and 2200"
YEAR_2200_MICROS = 7_258_118_400_000_000

_NAIVE_TYPE = pa.timestamp("us")
_EXCEL_EPOCH_DAYS = 25_569  # the serial number of 1970-01-01
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH_NUMBERS = to_string_array([f"-{month:02}-" for month in range(1, 13)])
_TWITTER_FORMAT = rf"^[^ ]{{3}} ({'|'.join(_MONTHS)}) \d\d [!-~]{{8}} [+-]\d{{4}} \d{{4}}$"
_NUMERIC_DATE = re.compile(r"(\d{1,4})[-/.年] ?(\d\d?)[-/.月] ?(\d{1,4})(?!\d)[日.,T_ ]*(.*)")
_MINUTES_AND_SECONDS = re.compile(r"\d\d:\d\d[.,]\d")  # Excel's format for fractional seconds
_MERIDIEMS = {"上午": "AM", "午前": "AM", "오전": "AM", "下午": "PM", "午後": "PM", "오후": "PM"}
_LEADING_MERIDIEM = re.compile(rf"({'|'.join(_MERIDIEMS)}) ?(.*)")
_COLONLESS_TIME = re.compile(r"^(\d\d?)[.h時时](\d\d)分?(?:[.分](\d\d)秒?)?$")
_GROUPED_NUMBER = r"^\d{1,3}((,\d{3}){3,}|(\.\d{3}){3,})$"
_NUMBER = r"^\d{1,19}([.,]\d+)?([eE]\+?\d\d?)?$"
_ROUNDED_NUMBER = r"^\d([.,]\d{1,8})?[eE]"


class TimestampParser:
    """Parses the timestamps of one file with `options`, and infers whether the day comes first."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._day_first = options.day_first
        self._rejects_date_only = options.need_time
        self.depends_on_context = False  # whether a value might parse differently among others

    def parse(self, values: pa.Array) -> MicrosArray:
        """Return the microseconds or TIME_* error code of each string or timestamp in `values`."""
        if pa.types.is_timestamp(values.type):
            times = values.cast(pa.timestamp("us", values.type.tz), safe=False)
            is_local = np.full(len(values), values.type.tz is None)
            return self._to_utc(to_numpy(times, TIME_MISSING).copy(), is_local)
        if (micros := _cast_to_micros(values, TIMESTAMP_TYPE)) is not None:
            self._rejects_date_only &= bool((micros == TIME_MISSING).all())
            return micros
        encoded = values.dictionary_encode()
        micros = np.append(self._parse_strings(_twitter_to_iso(encoded.dictionary)), TIME_MISSING)
        return micros.take(to_numpy(encoded.indices, len(encoded.dictionary)))

    def _parse_strings(self, values: pa.Array) -> MicrosArray:
        micros, is_local = _parse_iso(values) or _parse_numbers(values)
        if len(unparsed := np.flatnonzero(micros == TIME_INVALID)):
            texts = values.take(from_numpy(unparsed)).to_pylist()
            self._infer_date_order(texts)
            micros[unparsed], is_local[unparsed] = zip(*map(self._parse_text, texts), strict=True)
        if self._options.need_time and (is_valid := micros > TIME_DATE_ONLY).any():
            # A day of posts that are all dated at midnight would look like a burst.
            is_date = is_valid & is_local & (micros % timestamps.MICROS_PER_DAY == 0)
            if is_date.any():
                is_date &= ~to_numpy(pc.match_substring(values, ":"))
            self.depends_on_context |= bool(is_date.any())
            self._rejects_date_only &= bool((is_date == is_valid).all())
            micros[is_date & self._rejects_date_only] = TIME_DATE_ONLY
        return self._to_utc(micros, is_local)

    def _to_utc(self, micros: MicrosArray, is_local: BoolMask) -> MicrosArray:
        is_local = is_local & (micros > TIME_DATE_ONLY)
        if (zone := self._options.timezone) != "UTC" and is_local.any():
            naive = from_numpy(micros[is_local]).view(_NAIVE_TYPE)
            earliest, latest = (
                to_numpy(pc.assume_timezone(naive, zone, ambiguous=choice, nonexistent=choice))
                for choice in ("earliest", "latest")
            )
            micros[is_local] = np.where(earliest == latest, earliest, TIME_DST_CHANGE)
        return micros

    def _infer_date_order(self, texts: list[str]) -> None:
        if self._day_first is None:
            dates = (date for date in map(_NUMERIC_DATE.match, texts) if date and len(date[1]) <= 2)
            pairs = {(int(date[1]), int(date[2])) for date in dates}
            self.depends_on_context |= bool(pairs)
            orders = {first > 12 for first, second in pairs if (first > 12) != (second > 12)}
            self._day_first = orders.pop() if len(orders) == 1 else None

    def _parse_text(self, text: str) -> tuple[int, bool]:
        """Return the microseconds or error code of `text`, and whether it is a local time."""
        if _MINUTES_AND_SECONDS.fullmatch(text):
            return TIME_NO_DATE, False
        if match := _NUMERIC_DATE.match(text):
            year, month, day, time = match.groups()
            if len(year) <= 2:
                if self._day_first is None and int(year) != int(month):
                    return TIME_AMBIGUOUS_DATE, False
                month, day, year = (month, year, day) if self._day_first else (year, month, day)
            if int(month) > 12:  # dateutil would swap it with the day.
                return TIME_INVALID, False
            year = f"20{year}" if len(year) == 2 else year
            text = f"{year}-{month:0>2}-{day:0>2} {_normalize_time_of_day(time)}".rstrip()
        try:
            value = _parse_datetime(text[:100], self._options.timezone)
            micros = timestamps.datetime_to_micros(value.replace(tzinfo=value.tzinfo or UTC))
            return micros, not value.tzinfo
        except KeyError:
            return TIME_AMBIGUOUS_ZONE, False
        except ArithmeticError, ValueError:
            return TIME_INVALID, False


def describe_time_error(micros: int, raw_time: object) -> str:
    """Describe why `raw_time` is invalid, given `micros`: an error code or out-of-range value."""
    return TIME_ERROR_MESSAGES.get(micros, OUT_OF_RANGE_MESSAGE).format(quote_value(raw_time))


def has_year_last(values: pa.Array) -> bool:
    """Return whether any of `values` is a date such as 01/02/2024."""
    may_be_dates = not pa.types.is_timestamp(values.type) and may_contain_bytes(values, b"-/.")
    if not may_be_dates or _parse_iso(values):
        return False
    return bool(pc.match_substring_regex(values.unique(), r"^\d\d?[-/.] ?\d").true_count)


def _twitter_to_iso(values: pa.Array) -> pa.Array:
    """Convert the `values` that look like "Mon Jun 13 17:25:57 +0200 2016" to ISO 8601."""
    mask = may_contain_bytes(values, b" ") and pc.match_substring_regex(values, _TWITTER_FORMAT)
    if not mask or not mask.true_count:
        return values
    ranges = ((4, 7), (8, 19), (20, 25), (26, 30))
    month, day_and_time, offset, year = (pc.utf8_slice_codeunits(values, *r) for r in ranges)
    month = _MONTH_NUMBERS.take(pc.index_in(month, to_string_array(_MONTHS)))
    iso = pc.binary_join_element_wise(year, month, day_and_time, offset, to_scalar(""))
    return pc.if_else(mask, iso, values)


def _normalize_time_of_day(text: str) -> str:
    """Return `text` with colons, a two-digit hour, and any CJK meridiem as a trailing AM or PM."""
    meridiem = _LEADING_MERIDIEM.match(text)
    text = meridiem[2] if meridiem else text
    text = _COLONLESS_TIME.sub(lambda match: ":".join(filter(None, match.groups())), text)
    text += f" {_MERIDIEMS[meridiem[1]]}" if meridiem else ""
    return f"0{text}" if text[1:2] == ":" else text


def _parse_iso(values: pa.Array) -> tuple[MicrosArray, BoolMask] | None:
    for kind in (TIMESTAMP_TYPE, _NAIVE_TYPE):
        if (micros := _cast_to_micros(values, kind)) is not None:
            return micros, np.full(len(values), kind == _NAIVE_TYPE)
    return None


def _cast_to_micros(values: pa.Array, kind: pa.DataType) -> MicrosArray | None:
    try:
        values[:1].cast(kind)  # Fail fast: a failing cast of all values is slow.
        return to_numpy(values.cast(kind), TIME_MISSING).copy()
    except pa.ArrowInvalid:
        return None


def _parse_numbers(values: pa.Array) -> tuple[MicrosArray, BoolMask]:
    """Parse `values` as Unix times in s, ms, µs or ns, or as (local) spreadsheet serial days."""
    grouped = may_contain_bytes(values, b",.") and pc.match_substring_regex(values, _GROUPED_NUMBER)
    if grouped and grouped.true_count:
        values = pc.if_else(grouped, pc.replace_substring_regex(values, "[,.]", ""), values)
    is_number = pc.match_substring_regex(values, _NUMBER)
    texts = values.filter(is_number)
    indices = np.flatnonzero(to_numpy(is_number))
    numbers = np.zeros(len(values))
    numbers[indices] = to_numpy(pc.replace_substring(texts, ",", ".").cast(pa.float64()))
    micros = np.full(len(values), TIME_INVALID, np.int64)
    for per_second in (1, 1e3, 1e6, 1e9):
        in_range = (numbers >= 5e8 * per_second) & (numbers < 1e10 * per_second)  # 1985 to 2286
        micros[in_range] = np.rint(numbers[in_range] * (timestamps.MICROS_PER_SECOND / per_second))
    micros[indices[to_numpy(pc.match_substring_regex(texts, _ROUNDED_NUMBER))]] = TIME_ROUNDED
    is_serial = (numbers > 30_000) & (numbers < 80_000)
    seconds = np.rint((numbers[is_serial] - _EXCEL_EPOCH_DAYS) * timestamps.SECONDS_PER_DAY)
    micros[is_serial] = seconds * timestamps.MICROS_PER_SECOND
    return micros, is_serial


def _parse_datetime(text: str, zone: str) -> datetime:
    """Raises ValueError if `text` is ambiguous, or KeyError if its zone name is not `zone`'s."""
    with suppress(ValueError):
        if text[4:5] == "-":
            return datetime.fromisoformat(text)
    from dateutil.parser import parse

    abbreviations = []

    def get_tzinfo(name: str | None, offset_seconds: int | None) -> tzinfo | None:
        if name and offset_seconds is None:
            abbreviations.append(name)
        return None if offset_seconds is None else timezone(timedelta(seconds=offset_seconds))

    # dateutil follows POSIX, where GMT+2 is two hours behind UTC.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)| \(.*\)$| ·", "", text)
    # It also guesses missing fields and their order, so parse twice with different defaults.
    first, second = (
        parse(text, default=default, dayfirst=flip and not text[:4].isdigit(), tzinfos=get_tzinfo)
        for default, flip in ((datetime(2000, 1, 1), False), (datetime(2004, 3, 3), True))  # noqa: DTZ001
    )
    if first != second:
        raise ValueError(text)
    if not abbreviations:
        return first
    # The abbreviation also disambiguates the hour that repeats when daylight saving time ends.
    candidates = (first.replace(tzinfo=ZoneInfo(zone), fold=fold) for fold in (0, 1))
    return {candidate.tzname(): candidate for candidate in candidates}[abbreviations[0]]
