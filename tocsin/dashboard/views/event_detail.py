"""One event: its summary, its counts against the forecast, and the parts of its brief.

A part that misses the request deadline is finished in the background. Meanwhile its previous
version is served, unless that quotes a post which has since been deleted.
"""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tocsin import briefing
from tocsin.briefing.post_ranking import get_display_names
from tocsin.briefing.post_selection import find_competing_events, get_event_time_range
from tocsin.briefing.region_classifier import get_affected_region
from tocsin.columnar.conversion import to_numpy, to_scalar, to_string_array
from tocsin.dashboard import JsonObject
from tocsin.dashboard.context import ViewContext
from tocsin.dashboard.queries import aggregations, post_lookup
from tocsin.dashboard.queries.aggregations import TimeBins, align_time_range, read_latest_revisions
from tocsin.dashboard.queries.deadlines import Deadline
from tocsin.dashboard.queries.file_cache import CachedSnapshot
from tocsin.dashboard.queries.pagination import API_POST_COLUMNS
from tocsin.dashboard.queries.post_filter import PostFilter
from tocsin.dashboard.queries.post_search import PostSearch
from tocsin.detection.event import Event
from tocsin.timestamps import MICROS_PER_MINUTE, TimeRange, datetime_to_micros, get_current_micros
from tocsin.warehouse import event_notes
from tocsin.warehouse.table_definitions import COUNTS, LABELS, POSTS, SCORES

BRIEF_PART_BUILDERS: dict[str, Callable[[Event, pa.Table], object]] = {
    "posts": lambda _, posts: {"posts": briefing.useful_posts(posts)},
    "origins": lambda event, posts: {
        "overview": briefing.overview(event, posts),
        "origins": briefing.origins(posts, event),
        "named": briefing.named_places(posts, event),
    },
    "authors": lambda _, posts: {"authors": briefing.whom_to_follow(posts)},
    "network": lambda _, posts: briefing.retweet_network(posts),
    "themes": lambda _, posts: briefing.themes(posts),
}
_MIN_LEAD_IN_MICROS = 30 * MICROS_PER_MINUTE


class _PostsEntry(NamedTuple):
    posts: pa.Table
    dependencies: Hashable
    topic_post_count: int  # of undeleted posts, so that with `dependencies` it identifies `posts`


class _CachedBriefPart(NamedTuple):
    body: JsonObject
    quoted_posts: pa.Table
    dependencies: Hashable
    nbytes: int


def get_event_summary(context: ViewContext, event: Event) -> JsonObject:
    """Return `event` with the posts that raised it, its official reports and its notes."""
    keys = [(post.post_key, datetime_to_micros(post.created_at)) for post in event.first_posts]
    posts, _ = context.read_with_retry(post_lookup.find_posts_by_key, keys, None)
    return {
        "event": event,
        "first_posts": context.read_with_retry(post_lookup.to_labeled_records, posts),
        "reports": briefing.official_reports(context.warehouse, event),
        "notes": event_notes.list_notes(context.store, event.id),
    }


def get_event_timeline(context: ViewContext, event: Event) -> JsonObject:
    """Return the counts and the forecast of the topic of `event`, from before its start."""
    first, last = get_observed_time_range(context, event)
    first -= max(_MIN_LEAD_IN_MICROS, (last - first) // 4)
    bins = TimeBins.from_time_range(align_time_range(TimeRange(first, last)))
    counts, scores = context.read_with_retry(_read_counts_and_scores, bins)
    on_topic = counts.filter(pc.equal(counts["topic"], to_scalar(event.topic)))
    post_counts = bins.compute_histogram(to_numpy(on_topic["minute"]), to_numpy(on_topic["posts"]))
    scores = scores.filter(pc.equal(scores["topic"], to_scalar(event.topic)))
    scores = scores.filter(pc.equal(scores["detector"], to_scalar(event.detector)))
    minutes = to_numpy(scores[SCORES.time_column])
    # Only minutes with a counted post have a forecast, so their mean is extrapolated to the bin.
    scored = bins.compute_histogram(minutes)
    means = bins.compute_histogram(minutes, to_numpy(scores["forecast"])) / np.maximum(scored, 1)
    forecast = (means * (bins.step_micros // MICROS_PER_MINUTE)).round(4).tolist()
    return bins.to_json_object() | {
        "started_at": event.started_at,
        "alerted_at": event.alerted_at,
        "posts": post_counts.astype(int).tolist(),
        "count": bins.compute_histogram(minutes, to_numpy(scores["count"])).round(3).tolist(),
        "forecast": [rate if count else None for rate, count in zip(forecast, scored, strict=True)],
        "outage": aggregations.flag_outage_bins(bins, counts),
    }


def get_brief_part(context: ViewContext, event: Event, name: str, deadline: Deadline) -> JsonObject:
    """Return the part `name` of the brief of `event`, or only `ready: false` at `deadline`."""

    def compute_part() -> _CachedBriefPart:
        cached = _get_posts_entry(context, event, deadline=None)
        assert cached is not None
        key = name, cached.dependencies, cached.topic_post_count
        build_part = partial(_build_brief_part, name, event, cached)
        return context.file_cache.results.get_or_compute(key, build_part)

    dependencies = _collect_dependencies(context, event)
    version = dependencies, context.file_cache.list_pending_tombstones()
    part = context.response_cache.get_or_compute((event.id, name), version, compute_part, deadline)
    if part is None:
        return {"ready": False}
    records = context.read_with_retry(post_lookup.to_undeleted_records, part.quoted_posts)
    if len(records) < len(part.quoted_posts):
        return {"ready": False}
    body = {"ready": True, "current": part.dependencies == dependencies, **part.body}
    if name == "posts":
        records_by_key = {record["post_key"]: record for record in records}
        body["posts"] = [quote | records_by_key[quote["post_key"]] for quote in part.body["posts"]]
    return body


def get_event_posts(context: ViewContext, event: Event, deadline: Deadline) -> pa.Table | None:
    """Return `briefing.event_posts` of `event`, or None if they are not ready at `deadline`."""
    cached = _get_posts_entry(context, event, deadline)
    return cached and cached.posts


def get_observed_time_range(context: ViewContext, event: Event) -> TimeRange:
    """Return the range from the start of `event` to its close, or else to the last stored post."""
    first, last = get_event_time_range(event, event.closed_at or event.last_post_at)
    if event.status == "open" and (stored_range := context.get_stored_time_range()):
        last = max(last, min(stored_range.last, get_current_micros()))
    return TimeRange(first, last)


def _read_counts_and_scores(snapshot: CachedSnapshot, bins: TimeBins) -> list[pa.Table]:
    """One `snapshot` keeps the two tables consistent during a rewrite."""
    return [read_latest_revisions(snapshot, t, bins.time_range, None)[0] for t in (COUNTS, SCORES)]


def _get_posts_entry(context: ViewContext, event: Event, deadline: Deadline) -> _PostsEntry | None:
    def compute_posts() -> _PostsEntry:
        search = PostSearch(get_event_time_range(event), PostFilter(topics=(event.topic,)))
        result = context.read_with_retry(search.find_matches, None)
        # Nearly all deletions are of other posts, and leave this key unchanged.
        key = dependencies, int(result.match_mask.sum())
        select_posts = partial(briefing.select_event_posts, context.warehouse, event)
        posts = context.file_cache.results.get_or_compute(
            key, lambda: select_posts(result.select_matches(*result.posts.column_names))
        )
        return _PostsEntry(posts, *key)

    dependencies = _collect_dependencies(context, event)
    version = dependencies, context.file_cache.list_pending_tombstones()
    return context.event_posts_cache.get_or_compute(event.id, version, compute_posts, deadline)


def _collect_dependencies(context: ViewContext, event: Event) -> Hashable:
    """Return all that the posts of `event` depend on, except tombstones. Files are immutable."""
    time_range, store = get_event_time_range(event), context.store
    files = (*store.list_files(POSTS, time_range), *store.list_files(LABELS, time_range))
    others = find_competing_events(event, context.warehouse.events())
    extents = tuple((get_affected_region(other), get_event_time_range(other)) for other in others)
    return msgspec.structs.replace(event, review="unreviewed"), files, extents


def _build_brief_part(name: str, event: Event, cached: _PostsEntry) -> _CachedBriefPart:
    posts = cached.posts
    body = msgspec.to_builtins(BRIEF_PART_BUILDERS[name](event, posts))
    keys = list(_iter_post_keys(body))
    if nodes := body.get("nodes"):
        # A network quotes no post, so one repost per node detects the deletion of its account.
        reposts = posts.select(["post_key", "handle", "author"]).filter(posts["is_repost"])
        names = pc.utf8_lower(to_string_array([node["name"] for node in nodes]))
        rows = pc.index_in(names, pc.utf8_lower(get_display_names(reposts)))
        keys += reposts["post_key"].take(rows.drop_null()).to_pylist()
    quoted = post_lookup.filter_by_key(posts.select(API_POST_COLUMNS), keys)
    nbytes = quoted.nbytes + len(msgspec.json.encode(body))
    return _CachedBriefPart(body, quoted, cached.dependencies, nbytes)


def _iter_post_keys(value: object) -> Iterator[str]:
    if isinstance(value, dict) and "post_key" in value:
        yield value["post_key"]
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _iter_post_keys(child)
