"""Weak labels: a post with a hazard keyword at the time and place of a report is related."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from tocsin.columnar.conversion import create_empty_table, filter_rows, to_numpy
from tocsin.corroboration import report_table
from tocsin.corroboration.hazard_keywords import get_topic_keyword_pattern
from tocsin.corroboration.report_matching import MAX_MATCH_RADIUS_KM, MatchQuery, ReportMatcher
from tocsin.places.post_geocoder import geocode_posts
from tocsin.timestamps import MICROS_PER_DAY, SECONDS_PER_HOUR, TimeRange, micros_to_datetime
from tocsin.warehouse import Warehouse, data_files, tombstones
from tocsin.warehouse.labels import LABEL_COLUMNS, LabelRow, record_labels
from tocsin.warehouse.table_definitions import LABELS, POSTS
from tocsin.warehouse.table_store import TableSnapshot, TableStore

MAX_POSTS_PER_DAY = 2_000_000
_COLUMNS = ["post_key", POSTS.time_column, "text", "lang", "lat", "lon", "place", "author_location"]
_GRACE_SECONDS = SECONDS_PER_HOUR  # Posts match a report for this long after its end.


def read_hazard_keyword_posts(
    store: TableStore, topics: Sequence[str], time_range: TimeRange
) -> dict[str, pa.Table]:
    """Return the posts of `store` in `time_range` that match each of `topics`, in time order.

    Of a day with over MAX_POSTS_PER_DAY posts, only evenly spaced files are read.
    """
    columns = list(dict.fromkeys([*_COLUMNS, *tombstones.MATCH_COLUMNS]))
    pattern = "|".join(map(get_topic_keyword_pattern, topics))

    def read_matches(snapshot: TableSnapshot) -> pa.Table:
        parts = [create_empty_table(POSTS.schema).select(columns)]
        for day in range(time_range.first // MICROS_PER_DAY, time_range.last // MICROS_PER_DAY + 1):
            files = snapshot.list_day_files(POSTS, day)
            for file in files[:: 1 + sum(file.row_count for file in files) // MAX_POSTS_PER_DAY]:
                posts = data_files.read_files(snapshot.storage, POSTS, [file], columns)
                parts.append(_filter_by_text(posts, pattern))
        posts = tombstones.drop_deleted_posts(snapshot, pa.concat_tables(parts), time_range.first)
        return filter_rows(posts, time_range.contains(to_numpy(posts[POSTS.time_column])))

    posts = store.read_with_retry(read_matches, may_block_commits=False).sort_by(POSTS.time_column)
    return {topic: _filter_by_text(posts, get_topic_keyword_pattern(topic)) for topic in topics}


def _filter_by_text(posts: pa.Table, pattern: str) -> pa.Table:
    return posts.filter(pc.match_substring_regex(posts["text"], pattern, ignore_case=True))


def label_posts_from_reports(
    warehouse: Warehouse, mentions: Mapping[str, pa.Table], time_range: TimeRange
) -> int:
    """Update the report labels of `mentions` in `time_range` in `warehouse`, and count the changes.

    It only sets `related` to true: a report identifies no witness, and its absence proves nothing.
    """
    matcher = ReportMatcher(report_table.read_reports_near(warehouse.store, [time_range]))
    post_keys = {key for posts in mentions.values() for key in posts["post_key"].to_pylist()}
    rows = [  # Withdraw every label, because a later row with the same key takes precedence.
        row | dict.fromkeys(LABEL_COLUMNS)
        for row in warehouse.read(LABELS.name, *map(micros_to_datetime, time_range)).to_pylist()
        if row["source"] == "report" and row["post_key"] in post_keys
    ]
    for topic in sorted(matcher.topics & mentions.keys()):
        rows += _match_posts(matcher, topic, mentions[topic])
    return record_labels(warehouse.store, pa.Table.from_pylist(rows, LABELS.schema), "report")


def _match_posts(matcher: ReportMatcher, topic: str, posts: pa.Table) -> Iterator[LabelRow]:
    for post in geocode_posts(posts).to_pylist():
        time, radius_km = post["created_at"], post["place_radius_km"] or 0
        if post["place_lat"] is not None and radius_km <= MAX_MATCH_RADIUS_KM:
            query = MatchQuery(topic, time, time, post["place_lat"], post["place_lon"], radius_km)
            for report in matcher.find_matching_reports(query, _GRACE_SECONDS)[:1]:
                label = {"topic": topic, "related": True, "origin": report.id}
                yield {"post_key": post["post_key"], "created_at": time, **label}
