"""The views of filtered posts: aggregates, pages, playback, the labeling queue, and stories."""

import time
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tocsin import timestamps
from tocsin.briefing.array_selection import IntArray, encode_as_integers
from tocsin.briefing.region_classifier import FloatArray
from tocsin.columnar.conversion import filter_rows, from_numpy, to_numpy, to_string_array
from tocsin.columnar.serialization import format_table_values
from tocsin.dashboard import JsonObject
from tocsin.dashboard.context import ViewContext
from tocsin.dashboard.http import request_schemas as schemas
from tocsin.dashboard.http.request_schemas import PostFilterQuery
from tocsin.dashboard.queries import aggregations, pagination, post_lookup
from tocsin.dashboard.queries.aggregations import TimeBins, align_time_range, read_latest_revisions
from tocsin.dashboard.queries.deadlines import Deadline, get_request_deadline
from tocsin.dashboard.queries.file_cache import EMPTY_POSTS, MAP_COLUMNS, CachedSnapshot
from tocsin.dashboard.queries.pagination import PageCursor, PostPage, PostPaginator
from tocsin.dashboard.queries.post_search import PostSearch, SearchProgress, SearchResult
from tocsin.dashboard.views import event_detail, event_status
from tocsin.timestamps import MICROS_PER_DAY, MICROS_PER_HOUR, TimeRange, micros_to_datetime
from tocsin.warehouse.table_definitions import COUNTS, POSTS, STORIES

_EXPORT_BATCH_ROWS = 20_000
_PENDING = SearchProgress(complete=False, searched=0, retry=True)


def get_post_aggregates(context: ViewContext, query: PostFilterQuery) -> JsonObject:
    """Return the counts of the posts that match `query`, by time, place, topic and language."""
    bins = TimeBins.from_time_range(_resolve_time_range(context, query))
    result, unrelated_counts, counts = _search_and_count(context, query, bins)
    posts = result.select_matches(POSTS.time_column, "topic", "lang", *MAP_COLUMNS)
    topics = aggregations.count_by_topic(bins, posts)
    series = topics | ({"none": unrelated_counts} if query.scope == "all" else {})
    timeline = bins.to_json_object()
    timeline["series"] = {name: histogram.tolist() for name, histogram in series.items()}
    timeline["outage"] = aggregations.flag_outage_bins(bins, counts)
    return result.progress._asdict() | {
        "since": micros_to_datetime(bins.time_range.first),
        "until": micros_to_datetime(bins.time_range.last + 1),
        "total": len(posts) + int(unrelated_counts.sum()),
        "timeline": timeline,
        "places": aggregations.count_by_place(posts)[0],
        "topics": [{"name": name, "posts": int(topics[name].sum())} for name in topics],
        "languages": aggregations.count_by_language(posts),
    }


def get_playback_frames(context: ViewContext, query: schemas.PlaybackQuery) -> JsonObject:
    """Return the counts by place of the posts that match `query`, in each time step."""
    bins = TimeBins.from_time_range(_resolve_time_range(context, query), query.frames)
    result, unrelated_counts, _ = _search_and_count(context, query, bins)
    posts = result.select_matches(POSTS.time_column, "lang", *MAP_COLUMNS)
    places, place_indices = aggregations.count_by_place(posts)
    times, axis = to_numpy(posts[POSTS.time_column]), bins.to_json_object()
    cells = (bins.get_bin_indices(times) * len(places) + place_indices)[place_indices >= 0]
    cell_counts = np.bincount(cells, minlength=bins.bin_count * len(places))
    grid = cell_counts.reshape(bins.bin_count, len(places))
    totals = (bins.compute_histogram(times) + unrelated_counts).tolist()
    frames = [
        {"at": start, "posts": total, "places": np.c_[row.nonzero()[0], row[row > 0]].tolist()}
        for start, total, row in zip(axis["times"], totals, grid, strict=True)
    ]
    return result.progress._asdict() | {
        "step_seconds": axis["step_seconds"],
        "places": places,
        "frames": frames,
        "languages": aggregations.count_by_language(posts),
        "events": event_status.list_events(context, bins.time_range, query.topic),
    }


def get_posts_page(context: ViewContext, query: schemas.PostPageQuery) -> JsonObject:
    """Return a page of the posts that match `query`."""
    cursor = PageCursor.parse(query.cursor) if query.cursor else PageCursor()
    paginator = PostPaginator(query.limit, cursor, 1 if query.order == "oldest" else -1)
    deadline = get_request_deadline()
    page = _read_page(context, query, paginator, deadline)
    # Dropping the deleted posts can leave the page short.
    while page.next_cursor and page.progress.complete and len(page.posts) < query.limit:
        if time.monotonic() > deadline:
            break
        paginator = paginator._replace(cursor=page.next_cursor)
        page = paginator.merge_pages(page, _read_page(context, query, paginator, deadline))
    return page.progress._asdict() | {
        "posts": context.read_with_retry(post_lookup.to_labeled_records, page.posts),
        "next": page.next_cursor and str(page.next_cursor),
    }


def iter_matching_posts(context: ViewContext, query: PostFilterQuery) -> Iterator[pa.Table]:
    """Yield all posts that match `query` in time order, in at least one batch."""
    cursor: PageCursor | None = PageCursor()
    while cursor:
        paginator = PostPaginator(_EXPORT_BATCH_ROWS, cursor, sort_sign=1)
        posts, cursor, _ = _read_page(context, query, paginator, deadline=None)
        yield posts


def get_uncertain_posts(context: ViewContext, query: schemas.UncertainPostsQuery) -> JsonObject:
    """Return the unlabeled posts that match `query` and whose probability is nearest to 0.5."""
    deadline, head = get_request_deadline(), query.head
    search = PostSearch(
        query.to_time_range(), query.to_post_filter(), include_borderline=head == "related"
    )
    result = _run_search(context, search, query.event, deadline)
    labels = context.read_with_retry(post_lookup.get_effective_labels, search.time_range)
    labeled_keys = to_string_array([key for key in labels if _is_answered(labels[key], head)])
    margins = np.where(result.match_mask, abs(to_numpy(result.posts[head]) - 0.5), np.inf)
    # Usually enough for a page, even if the first are labeled and many others are duplicates.
    candidate_count = len(labeled_keys) + 100 * query.limit
    while True:
        posts = _select_uncertain(result, margins, candidate_count, labeled_keys)[: query.limit]
        if len(posts) == query.limit or candidate_count >= result.match_mask.sum():
            break
        candidate_count *= 8
    records = context.read_with_retry(post_lookup.to_undeleted_records, posts)
    return result.progress._asdict() | {"posts": records}


def get_top_stories(context: ViewContext, query: schemas.StoriesQuery) -> JsonObject:
    """Return the best stories for `query`, with the typical posts that are read by the deadline."""
    deadline = get_request_deadline()
    return context.read_with_retry(_read_stories, query.to_time_range(), query.limit, deadline)


def _read_stories(
    snapshot: CachedSnapshot, time_range: TimeRange, limit: int, deadline: Deadline
) -> JsonObject:
    start_range = TimeRange(time_range.first - 7 * MICROS_PER_DAY, time_range.last)
    rows, is_complete = read_latest_revisions(snapshot, STORIES, start_range, deadline)
    overlaps = to_numpy(rows["ended_at"]) >= time_range.first
    rows = filter_rows(rows, overlaps & ~to_numpy(rows["withdrawn"]))
    rows = rows.take(from_numpy(_interleave_methods(rows)[:limit]))
    typical = pc.list_flatten(rows["typical_posts"]).combine_chunks()
    times = to_numpy(typical.field(POSTS.time_column)).tolist()
    references = list(zip(typical.field("post_key").to_pylist(), times, strict=True))
    posts, progress = post_lookup.find_posts_by_key(snapshot, references, deadline)
    records = {post["post_key"]: post for post in post_lookup.to_labeled_records(snapshot, posts)}
    stories = format_table_values(rows.drop_columns(["withdrawn", "revision"])).to_pylist()
    for story in stories:
        keys = (post["post_key"] for post in story.pop("typical_posts"))
        story["typical"] = [records[key] for key in keys if key in records]
    return (progress if is_complete else _PENDING)._asdict() | {"stories": stories}


def _interleave_methods(stories: pa.Table) -> IntArray:
    """Order `stories` by their rank within their method, since scores are comparable only there."""
    order = np.argsort(-to_numpy(stories["score"]), kind="stable")
    methods, ranks = encode_as_integers(stories["method"])[order], np.zeros(len(order), int)
    for method in np.unique(methods):
        ranks[methods == method] = np.arange((methods == method).sum())
    return order[np.argsort(ranks, kind="stable")]


def _select_uncertain(
    result: SearchResult, margins: FloatArray, candidate_count: int, labeled_keys: pa.Array
) -> pa.Table:
    """Return one post per unlabeled text among the `candidate_count` with the lowest `margins`."""
    has_more = len(margins) > candidate_count
    max_margin = np.partition(margins, candidate_count)[candidate_count] if has_more else 1
    mask = result.match_mask & (margins <= max_margin)
    order = from_numpy(np.argsort(margins[mask], kind="stable"))
    posts = filter_rows(result.posts.select(pagination.API_POST_COLUMNS), mask).take(order)
    # A label trains the classifier on a text, so the duplicates of that text need none.
    labeled_texts = posts["text"].filter(pc.is_in(posts["post_key"], labeled_keys))
    posts = posts.filter(pc.invert(pc.is_in(posts["text"], labeled_texts)))
    _, first_rows = np.unique(encode_as_integers(posts["text"]), return_index=True)
    return posts.take(from_numpy(first_rows))


def _is_answered(label: JsonObject, head: str) -> bool:
    """A label from a report is only an estimate, and an unrelated post has no other `head`."""
    return label["source"] != "report" and (label[head] is not None or label["related"] is False)


def _resolve_time_range(context: ViewContext, query: PostFilterQuery) -> TimeRange:
    """Return the range of `query`, with its open ends bounded by its event or the stored posts."""
    requested, now = query.to_time_range(), timestamps.get_current_micros()
    if query.event:
        first, last = event_detail.get_observed_time_range(context, context.get_event(query.event))
    else:
        first, last = context.get_stored_time_range() or (now - MICROS_PER_HOUR, now)
    first = requested.first if query.since else min(first, requested.last)
    return align_time_range(TimeRange(first, requested.last if query.until else max(first, last)))


def _search_and_count(
    context: ViewContext, query: PostFilterQuery, bins: TimeBins
) -> tuple[SearchResult, IntArray, pa.Table]:
    """Return the matches, the histogram of those without a topic, and the rows of `counts`."""
    deadline, post_filter = get_request_deadline(), query.to_post_filter()
    time_range, includes_all = bins.time_range, query.scope == "all"
    counts, complete = context.read_with_retry(read_latest_revisions, COUNTS, time_range, deadline)
    # Without a filter, the table `counts` already has the totals of the posts without a topic.
    use_counts = includes_all and not (any(post_filter) or query.event)
    search = PostSearch(time_range, post_filter, include_unrelated=includes_all and not use_counts)
    result = _run_search(context, search, query.event, deadline)
    histograms = map(bins.compute_histogram, result.unrelated_timestamps)
    unrelated_counts = sum(histograms, np.zeros(bins.bin_count, int))
    if use_counts:
        # Retention removes posts, but not their counts.
        days = context.read_with_retry(lambda snapshot: snapshot.tables.list_days(POSTS))
        minutes = to_numpy(counts["minute"])
        mask = to_numpy(counts["topic"].is_null()) & np.isin(minutes // MICROS_PER_DAY, days)
        weights = to_numpy(counts["posts"]) * mask
        unrelated_counts = bins.compute_histogram(minutes, weights).astype(int)
    return result if complete else result._replace(progress=_PENDING), unrelated_counts, counts


def _run_search(
    context: ViewContext, search: PostSearch, event_id: str, deadline: Deadline
) -> SearchResult:
    """Run `search` over the posts of `event_id`, or over all stored posts if it is empty."""
    if not event_id:
        return context.read_with_retry(search.find_matches, deadline)
    posts = event_detail.get_event_posts(context, context.get_event(event_id), deadline)
    if posts is None:
        return SearchResult(EMPTY_POSTS, np.zeros(0, bool), progress=_PENDING)
    in_range = search.time_range.contains(to_numpy(posts[POSTS.time_column]))
    return SearchResult(posts, search.post_filter.compute_match_mask(posts, in_range))


def _read_page(
    context: ViewContext, query: PostFilterQuery, paginator: PostPaginator, deadline: Deadline
) -> PostPage:
    search = PostSearch(query.to_time_range(), query.to_post_filter(), query.scope == "all")
    if not query.event:
        return context.read_with_retry(paginator.read_page, search, deadline)
    page = paginator.page_from_result(_run_search(context, search, query.event, deadline))
    posts = context.read_with_retry(CachedSnapshot.drop_deleted_posts, page.posts)
    return page._replace(posts=posts)
