"""Counts of posts by time, topic, language and place."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tocsin.briefing.array_selection import IntArray, encode_as_integers
from tocsin.columnar.conversion import create_empty_table, filter_rows, from_numpy, to_numpy
from tocsin.columnar.serialization import format_table_values
from tocsin.dashboard import JsonObject
from tocsin.dashboard.queries.deadlines import Deadline, map_until_deadline
from tocsin.dashboard.queries.file_cache import MAP_COLUMNS, CachedSnapshot
from tocsin.dashboard.queries.post_filter import get_primary_language
from tocsin.timestamps import MICROS_PER_DAY, MICROS_PER_MINUTE, MICROS_PER_SECOND, TimeRange
from tocsin.warehouse import data_files, row_revisions
from tocsin.warehouse.table_definitions import TableDefinition

_MAX_PLACES = 500
_STEP_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440)


class TimeBins(NamedTuple):
    """Bins of `step_micros` that cover `time_range`, and start at multiples of the step."""

    time_range: TimeRange
    step_micros: int

    @classmethod
    def from_time_range(cls, time_range: TimeRange, max_bins: int = 240) -> TimeBins:
        """Return the narrowest bins that cover `time_range` with at most `max_bins`."""
        for minutes in _STEP_MINUTES:
            if (bins := cls(time_range, minutes * MICROS_PER_MINUTE)).bin_count <= max_bins:
                return bins
        days = (time_range.last - time_range.first) // MICROS_PER_DAY // max(max_bins - 2, 1) + 1
        return cls(time_range, days * MICROS_PER_DAY)

    @property
    def bin_count(self) -> int:
        """The number of bins."""
        first, last = self.time_range
        return last // self.step_micros - first // self.step_micros + 1

    def get_bin_indices(self, timestamps: IntArray) -> IntArray:
        """Return the bin of each of `timestamps`, which must be in `time_range`."""
        return timestamps // self.step_micros - self.time_range.first // self.step_micros

    def compute_histogram(
        self, timestamps: IntArray, weights: NDArray[Any] | None = None
    ) -> NDArray[Any]:
        """Return the sum of `weights` per bin, ignoring the `timestamps` outside `time_range`."""
        if not (mask := self.time_range.contains(timestamps)).all():
            timestamps, weights = timestamps[mask], None if weights is None else weights[mask]
        return np.bincount(self.get_bin_indices(timestamps), weights, self.bin_count)

    def to_json_object(self) -> JsonObject:
        """Return the API fields `step_seconds` and `times`, the start of each bin."""
        indices = np.arange(self.bin_count) + self.time_range.first // self.step_micros
        starts = pa.table({"times": data_files.micros_to_arrow(indices * self.step_micros)})
        step_seconds = self.step_micros // MICROS_PER_SECOND
        return {"step_seconds": step_seconds, **format_table_values(starts).to_pydict()}


def align_time_range(time_range: TimeRange, unit: int = MICROS_PER_MINUTE) -> TimeRange:
    """Return `time_range` extended at both ends to full intervals of `unit` microseconds."""
    return TimeRange(time_range.first // unit * unit, (time_range.last // unit + 1) * unit - 1)


def read_latest_revisions(
    snapshot: CachedSnapshot, table: TableDefinition, time_range: TimeRange, deadline: Deadline
) -> tuple[pa.Table, bool]:
    """Return the current rows of `table` in `time_range`, and whether all met the `deadline`."""
    files = snapshot.tables.list_files(table, align_time_range(time_range, MICROS_PER_DAY))
    days = [tuple(day_files) for _, day_files in groupby(files, key=lambda file: file.day)]

    def read_day(day_files: Sequence[data_files.DataFile]) -> pa.Table:
        rows = snapshot.cache.read_table_files(table, day_files)
        return row_revisions.select_latest_revisions(rows, table.revision_key)

    def get_day(day_files: Sequence[data_files.DataFile]) -> pa.Table:
        return snapshot.cache.results.get_or_compute(day_files, lambda: read_day(day_files))

    parts = list(map_until_deadline(deadline, get_day, reversed(days)))
    rows = pa.concat_tables([create_empty_table(table.schema), *parts])
    rows = filter_rows(rows, time_range.contains(to_numpy(rows[table.time_column])))
    return rows, len(parts) == len(days)


def flag_outage_bins(bins: TimeBins, counts: pa.Table) -> list[bool]:
    """Return for each of `bins` whether a row of `counts` marks a collector outage in it."""
    outage_minutes = to_numpy(counts["minute"])[to_numpy(counts["outage"])]
    return list(map(bool, bins.compute_histogram(outage_minutes)))


def count_by_topic(bins: TimeBins, posts: pa.Table) -> dict[str, IntArray]:
    """Return the histogram over `bins` of each topic of `posts`, largest first."""
    topics = posts["topic"].combine_chunks().dictionary_encode()
    bin_indices = bins.get_bin_indices(to_numpy(posts["created_at"]))
    cells = to_numpy(topics.indices) * bins.bin_count + bin_indices
    names = topics.dictionary.to_pylist()
    series = np.bincount(cells, minlength=len(names) * bins.bin_count).reshape(-1, bins.bin_count)
    return dict(sorted(zip(names, series, strict=True), key=lambda pair: -pair[1].sum()))


def count_by_language(posts: pa.Table) -> list[JsonObject]:
    """Return the number of `posts` in each primary language, largest first."""
    counts = Counter[str]()
    for tag in posts["lang"].value_counts().to_pylist():
        if language := get_primary_language(tag["values"] or ""):
            counts[language] += tag["counts"]
    return [{"name": language, "posts": count} for language, count in counts.most_common()]


def count_by_place(posts: pa.Table) -> tuple[list[JsonObject], IntArray]:
    """Return the places with the most `posts`, and each post's index in that list, or -1."""
    rows = np.flatnonzero(to_numpy(posts["map_lat"].is_valid()))
    lat, lon = to_numpy(posts["map_lat"])[rows], to_numpy(posts["map_lon"])[rows]
    points = (lat * 1000).round().astype(int) * 1_000_000 + (lon * 1000).round().astype(int)
    codes = encode_as_integers(from_numpy(points))
    counts = np.bincount(codes)
    top_codes = np.argsort(-counts, kind="stable")[:_MAX_PLACES]
    ranks, example_rows = np.full(len(counts), -1), np.zeros_like(counts)
    ranks[top_codes] = np.arange(len(top_codes))
    example_rows[codes] = rows
    place_indices = np.full(len(posts), -1)
    place_indices[rows] = ranks[codes]
    places = posts.select(MAP_COLUMNS).take(from_numpy(example_rows[top_codes]))
    places = places.rename_columns(["name", "country", "lat", "lon"])
    return places.append_column("posts", from_numpy(counts[top_codes])).to_pylist(), place_indices
