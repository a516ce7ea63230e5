"""Validates the raw records of any format, and converts them to posts, rejects and signals."""

import logging
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from tocsin.columnar.conversion import filter_rows, from_numpy, to_numpy, to_scalar, to_string_array
from tocsin.errors import TocsinError
from tocsin.posts import schema, timestamp_parser, value_cleaning
from tocsin.posts.limits import MAX_TEXT_BYTES
from tocsin.posts.post_key import PostKeyBuilder
from tocsin.posts.raw_records import ParseFailure, RawBatch, get_column_arrays, quote_value
from tocsin.posts.read_options import DEFAULT_READ_OPTIONS, ReadOptions
from tocsin.posts.rejected_records import build_rejects_table, describe_cause
from tocsin.posts.timestamp_parser import TIME_DATE_ONLY, TIME_MISSING, BoolMask, TimestampParser
from tocsin.posts.timestamp_precision import NO_SECONDS_MESSAGE, TimestampPrecisionChecker
from tocsin.posts.value_cleaning import clean_ids, clean_strings, extract_group, has_padded_ids
from tocsin.timestamps import MicrosArray

ID_FIELDS = ("id", "author")
_STRINGS = ("platform", "lang", "place", "author_location", "client", "reposted_author", "handle")
_PADDED_ID_EFFECTS = {
    "id": "Identical rows are read as separate posts",
    "author": "Authors with equal rounded ids count as one. Format the column as text",
}
log = logging.getLogger(__name__)


class ValidatedRows(NamedTuple):
    """A `table` with one row per record, and the `valid_mask` of those that are not rejects."""

    table: pa.Table
    valid_mask: BoolMask = np.ones(0, bool)


class RecordValidator:
    """Validates the records of `file` in order, with `options`. See PostKeyBuilder for `offsets`.

    If `strict`, ambiguous dates, dates without a time and rounded timestamps raise TocsinError.
    Otherwise the first two are rejects, and rounding, which needs the full file, is not checked.
    """

    def __init__(
        self, file: str, options: ReadOptions, *, strict: bool = True, offsets: ArrayLike = (0,)
    ) -> None:
        self._file, self._options, self._strict = file, options, strict
        self._parser = TimestampParser(options)
        self._collector_parser = TimestampParser(DEFAULT_READ_OPTIONS)  # `options` do not apply.
        self._key_builder = PostKeyBuilder(offsets)
        self._precision_checker = TimestampPrecisionChecker()
        self.warnings: list[str] = []
        self._logged_count = 0

    @property
    def depends_on_context(self) -> bool:
        """Whether a timestamp so far might parse differently among other records."""
        return self._parser.depends_on_context or self._collector_parser.depends_on_context

    def build_parsed_batch(self, rows: RawBatch) -> schema.ParsedBatch:
        """Validate `rows`, whose columns are post fields, and log any new warnings."""
        try:
            posts, signals, failures = self.validate(rows)
        finally:
            for warning in self.warnings[self._logged_count :]:
                log.warning("%s: %s.", self._file, warning)
            self._logged_count = len(self.warnings)
        rejects = build_rejects_table(self._file, rows.position_format, sorted(failures))
        return schema.ParsedBatch(filter_rows(*posts), rejects, filter_rows(*signals))

    def validate(self, rows: RawBatch) -> tuple[ValidatedRows, ValidatedRows, list[ParseFailure]]:
        """Return the posts, signals and failures of `rows`, without logging."""
        failures = list(rows.failures)
        for warning in rows.warnings:
            self._add_warning(warning)
        signals = self._validate_signals(rows, failures)
        return self._validate_posts(rows, failures), signals, failures

    def is_context_independent(self, rows: RawBatch) -> bool:
        """Return whether `rows` need no earlier records to count repeats or infer date order."""
        if not len(rows.record_numbers):
            return True
        fields = get_column_arrays(rows.table)
        ids = clean_ids(fields["id"])[0] if "id" in fields else None
        if ids is None or ids.null_count or (rows.is_tabular and has_padded_ids(ids)):
            return False
        times = _get_raw_times(fields, pa.nulls(len(rows.record_numbers), pa.string()))
        return self._options.day_first is not None or not timestamp_parser.has_year_last(times)

    def _validate_posts(self, rows: RawBatch, failures: list[ParseFailure]) -> ValidatedRows:
        if not len(rows.record_numbers):
            return ValidatedRows(schema.EMPTY_BATCH.posts)
        fields = get_column_arrays(rows.table)
        nulls = pa.nulls(len(rows.table), pa.string())
        overrides = self._options.columns
        for field in overrides.keys() - fields.keys() - {"text", "created_at"}:
            self._add_warning(f"some or all records have no {quote_value(overrides[field])}")
        text = value_cleaning.clean_text(fields.get("text", nulls))
        raw_times = _get_raw_times(fields, nulls)
        created = self._parser.parse(raw_times)
        received = np.full(len(nulls), TIME_MISSING)
        if "received_at" in fields:
            received = self._collector_parser.parse(_clean_times(fields["received_at"]))
        elif self._strict:
            self._check_timestamps(rows, raw_times, created, text)
        capped = np.where(_is_in_range(received), np.minimum(created, received), created)
        lengths = to_numpy(pc.binary_length(text), -1)
        valid = _is_in_range(capped) | ((capped == TIME_MISSING) & (not self._options.need_time))
        valid &= (lengths >= 0) & (lengths <= MAX_TEXT_BYTES)
        if len(invalid := np.flatnonzero(~valid)):
            times = value_cleaning.cast_to_string(raw_times.take(from_numpy(invalid))).to_pylist()
            causes = map(describe_cause, lengths[invalid], capped[invalid], times, strict=True)
            rejects = rows.table.take(from_numpy(invalid))
            cells = list(map(value_cleaning.cast_to_string, rejects.columns))
            strings = pa.Table.from_arrays(cells, rejects.column_names)
            records = map(msgspec.json.encode, strings.to_pylist())
            numbers = rows.record_numbers[invalid].tolist()
            failures += map(ParseFailure, numbers, causes, records, strict=True)

        posts = dict.fromkeys(_STRINGS, nulls)
        posts |= {name: clean_strings(fields[name]) for name in _STRINGS if name in fields}
        posts |= {name: self._clean_id_column(name, fields.get(name, nulls)) for name in ID_FIELDS}
        posts |= derive_repost_fields(text, fields.get("is_repost"), posts["reposted_author"])
        posts["lat"], posts["lon"] = self._parse_coordinates(fields, valid)
        # The key uses the uncapped timestamp, so it does not depend on when the post arrives.
        posts |= {"text": text, "created_at": _to_timestamps(created, created > TIME_DATE_ONLY)}
        padded = [name for name in ID_FIELDS if rows.is_tabular and has_padded_ids(posts[name])]
        for name in sorted(padded):
            effect = _PADDED_ID_EFFECTS[name]
            self._add_warning(f"a spreadsheet seems to have rounded the {name} column. {effect}")
        keys = self._key_builder.compute_keys(posts, rows.record_numbers, "id" in padded)
        if "post_key" in fields:
            stored_keys = value_cleaning.cast_to_string(fields["post_key"])
            keys = pc.coalesce(extract_group(stored_keys, "^(?P<key>[0-9a-f]{32})$"), keys)
        if posts["id"].null_count:
            posts["id"] = pc.coalesce(posts["id"], pc.utf8_slice_codeunits(keys, 0, 16))
        posts |= {"post_key": keys, "created_at": _to_timestamps(capped, capped > TIME_DATE_ONLY)}
        posts["received_at"] = _to_timestamps(received, _is_in_range(received))
        columns = [posts[name] for name in schema.POSTS_SCHEMA.names]
        return ValidatedRows(pa.Table.from_arrays(columns, schema=schema.POSTS_SCHEMA), valid)

    def _check_timestamps(
        self, rows: RawBatch, raw_times: pa.Array, created: MicrosArray, text: pa.Array
    ) -> None:
        needs_option = np.isin(created, (timestamp_parser.TIME_AMBIGUOUS_DATE, TIME_DATE_ONLY))
        if needs_option.any():
            index = needs_option.argmax()
            cause = timestamp_parser.describe_time_error(created[index], raw_times[index])
            raise TocsinError(f"{rows.position_format.format(rows.record_numbers[index])}: {cause}")
        if self._options.need_time and not self._options.rounded_times:
            self._precision_checker.check_batch(created[_is_in_range(created)], text)
            if self._precision_checker.lacks_seconds:
                self._add_warning(NO_SECONDS_MESSAGE)

    def _clean_id_column(self, field: str, column: pa.Array) -> pa.Array:
        if column.null_count == len(column):
            return pa.nulls(len(column), pa.string())
        column, rounded_count = clean_ids(column)
        if rounded_count:
            self._add_warning(
                f"a spreadsheet has rounded the {field} column (as in 1.25E+18), so those posts "
                f"are read with a null {field}. Format the column as text to preserve it"
            )
        return column

    def _parse_coordinates(self, fields: dict[str, pa.Array], is_post: BoolMask) -> list[pa.Array]:
        nulls = pa.nulls(len(is_post), pa.float64())
        if "lat" not in fields and "lon" not in fields:
            return [nulls, nulls]
        lat, lon = (value_cleaning.parse_degrees(fields.get(key, nulls)) for key in ("lat", "lon"))
        valid = (np.abs(lat) <= 90) & (np.abs(lon) <= 180)
        if (is_post & ~valid & ~(np.isnan(lat) & np.isnan(lon))).any():
            self._add_warning("some coordinates are not a pair of degrees, and are read as null")
        valid &= (lat != 0) | (lon != 0)  # Many tools write (0, 0) for an unknown location.
        return [from_numpy(lat, valid), from_numpy(lon, valid)]

    def _validate_signals(self, rows: RawBatch, failures: list[ParseFailure]) -> ValidatedRows:
        if not rows.signals:
            return ValidatedRows(schema.EMPTY_BATCH.signals)
        numbers, signals = zip(*rows.signals, strict=True)
        names = schema.SIGNALS_SCHEMA.names
        columns = {name: to_string_array([getattr(s, name) for s in signals]) for name in names}
        micros = self._collector_parser.parse(columns["at"])
        columns["at"] = _to_timestamps(micros, _is_in_range(micros))
        heartbeats = np.array([signal.kind == "heartbeat" for signal in signals])
        valid = np.where(heartbeats, _is_in_range(micros), [bool(s.target) for s in signals])
        for i in np.flatnonzero(~valid):
            cause = "a heartbeat without a time" if heartbeats[i] else "a deletion without a target"
            failures.append(ParseFailure(numbers[i], cause, msgspec.json.encode(signals[i])))
        table = pa.Table.from_arrays(list(columns.values()), schema=schema.SIGNALS_SCHEMA)
        return ValidatedRows(table, valid)

    def _add_warning(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)


def _is_in_range(micros: MicrosArray) -> BoolMask:
    return (micros >= 0) & (micros < timestamp_parser.YEAR_2200_MICROS)


def _to_timestamps(micros: MicrosArray, valid_mask: BoolMask) -> pa.Array:
    return from_numpy(micros, valid_mask).view(schema.TIMESTAMP_TYPE)


def _clean_times(column: pa.Array) -> pa.Array:
    return column if pa.types.is_timestamp(column.type) else clean_strings(column)


def _get_raw_times(fields: dict[str, pa.Array], nulls: pa.Array) -> pa.Array:
    """Return the unparsed `created_at` of `fields`, joined with any `time_of_day`."""
    if "time_of_day" not in fields:
        return _clean_times(fields.get("created_at", nulls))
    date = clean_strings(fields.get("created_at", nulls))
    time = clean_strings(fields["time_of_day"])
    day = pc.replace_substring_regex(date, r"[T ]00:00:00(\.0+)?$", "")
    # A column named "time" may include the date, and one named "date" the time.
    is_time_only = pc.match_substring_regex(time, r"^\d\d?([:h]|\.\d\d(\.\d\d)?$)")
    joined = pc.if_else(is_time_only, pc.binary_join_element_wise(day, time, to_scalar(" ")), time)
    return pc.coalesce(pc.if_else(pc.match_substring(day, ":"), date, joined), date, time)


def derive_repost_fields(
    text: pa.Array, flags: pa.Array | None, authors: pa.Array
) -> dict[str, pa.Array]:
    """Return `is_repost` and `reposted_author`: `flags` and `authors`, or "RT @name" in `text`."""
    is_repost = from_numpy(to_numpy(pc.starts_with(text, "RT @")))
    if is_repost.true_count:
        handles = extract_group(text.filter(is_repost), r"^RT @(?P<handle>\w[\w.@-]*\w|\w)")
        nulls = pa.nulls(len(text), pa.string())
        authors = pc.coalesce(authors, pc.replace_with_mask(nulls, is_repost, handles))
    if flags is not None:
        is_repost = pc.or_(is_repost, value_cleaning.parse_booleans(flags))
    return {"is_repost": is_repost, "reposted_author": authors}
