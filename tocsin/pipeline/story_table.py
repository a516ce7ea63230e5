"""The table `stories`. It is append-only: a new row revises or withdraws a story."""

from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import asdict, replace

from tocsin import timestamps
from tocsin.columnar.conversion import create_empty_table, to_numpy, to_string_array
from tocsin.discovery.story import Story
from tocsin.timestamps import ALL_TIME, MICROS_PER_DAY, TimeRange, datetime_to_micros
from tocsin.warehouse import Warehouse, data_files, row_revisions
from tocsin.warehouse.table_definitions import POSTS, STORIES
from tocsin.warehouse.table_store import TableStore, read_expired_days

_MAX_STORY_MICROS = 7 * MICROS_PER_DAY  # A story that started earlier than this is not matched.
_MIN_KEYWORD_OVERLAP = 0.5  # Two versions of one story share more than this fraction.


def replace_stories(
    store: TableStore, method: str, time_range: TimeRange, stories: Sequence[Story]
) -> list[Story]:
    """Make `stories` those of `method` that start in `time_range`. Return them as in `store`.

    A matching story keeps its id. A stored one is unchanged if it is now dated outside
    `time_range`, or if its day has expired, since it cannot be discovered again.
    """
    expired_days = read_expired_days(store)
    first, last = time_range

    def is_inside(story: Story) -> bool:
        start = datetime_to_micros(story.started_at)
        return first <= start <= last and start // MICROS_PER_DAY not in expired_days

    with store.acquire_lock("stories"):
        stored, revision = _read_stories(store, method, time_range.widen(_MAX_STORY_MICROS))
        old, outside = list(filter(is_inside, stored)), [s for s in stored if not is_inside(s)]
        unmatched, new = list(old), list[Story]()
        for story in filter(is_inside, stories):
            if _find_match(story, new):  # The tasks of two adjacent days both discovered it.
                continue
            if match := _find_match(story, unmatched):
                unmatched.remove(match)
                new.append(replace(story, id=match.id))
            elif not _find_match(story, outside):  # A run on another range may have dated it there.
                new.append(story)
        redated = [s for s in stories if not is_inside(s) and not _find_match(s, outside)]
        new += [story for story in unmatched if _find_match(story, redated)]
        new_keys = {(story.id, story.started_at) for story in new}
        withdrawn = [story for story in old if (story.id, story.started_at) not in new_keys]
        _append_revision(store, [story for story in new if story not in old], withdrawn, revision)
    return new


def upsert_stories(store: TableStore, method: str, stories: list[tuple[Story, set[str]]]) -> None:
    """Add or revise `method`'s `stories` in `store`. Each is paired with the keys of its posts."""
    if not stories:
        return
    starts = [datetime_to_micros(story.started_at) for story, _ in stories]
    time_range = TimeRange(min(starts), max(starts)).widen(_MAX_STORY_MICROS)
    with store.acquire_lock("stories"):
        stored, revision = _read_stories(store, method, time_range)
        active, withdrawn = list[Story](), list[Story]()
        for story, keys in stories:
            matches = [old for old in stored if _is_same_story(story, old) or _is_subset(old, keys)]
            stored = [old for old in stored if old not in matches]
            if not matches:
                active += [] if _find_match(story, active) else [story]
                continue
            # Separately stored stories may have merged. The largest one keeps its id.
            match, *merged = sorted(matches, key=lambda old: -old.posts)
            # After a restart, or for a very long story, fewer posts are in memory than were stored.
            larger = story if story.posts >= match.posts else match
            start = min(match.started_at, story.started_at)
            end = max(match.ended_at, story.ended_at)
            active.append(replace(larger, id=match.id, started_at=start, ended_at=end))
            withdrawn += [*merged, match] if story.started_at < match.started_at else merged
        _append_revision(store, active, withdrawn, revision)


def find_latest_end_micros(store: TableStore, method: str, since: int) -> int:
    """Return the latest past end of `method`'s stories in `store`, or `since` if that is later."""
    stories, _ = _read_stories(store, method, TimeRange(since - _MAX_STORY_MICROS, ALL_TIME.last))
    now = timestamps.get_current_micros()
    ends = (datetime_to_micros(story.ended_at) for story in stories)
    return max([since, *(end for end in ends if end <= now)])


def read_typical_posts(warehouse: Warehouse, stories: Sequence[Story]) -> pa.Table:
    """Return the typical posts of `stories` from `warehouse`, except deleted and expired ones."""
    typical = [post for story in stories for post in story.typical_posts]
    keys = to_string_array([post.post_key for post in typical])
    times = np.sort([datetime_to_micros(post.created_at) for post in typical])
    files = warehouse.store.list_files(POSTS, TimeRange(times[0], times[-1])) if typical else []
    files = data_files.select_files_containing(files, times)
    parts = [create_empty_table(POSTS.schema)]
    for time_range in timestamps.merge_time_ranges(file.time_range for file in files):
        posts = warehouse.read(POSTS.name, *map(timestamps.micros_to_datetime, time_range))
        parts.append(posts.filter(pc.is_in(posts["post_key"], keys)))
    return pa.concat_tables(parts)


def _find_match(story: Story, others: Sequence[Story]) -> Story | None:
    """Return the one of `others` with the id of `story`, else one with its time and keywords."""
    matches = [other for other in others if _is_same_story(story, other)]
    return max(matches, key=lambda other: other.id == story.id, default=None)


def _is_same_story(story: Story, other: Story) -> bool:
    shared_count = len(set(story.keywords) & set(other.keywords))
    is_similar = shared_count > _MIN_KEYWORD_OVERLAP * min(len(story.keywords), len(other.keywords))
    overlaps = story.started_at <= other.ended_at and other.started_at <= story.ended_at
    return story.id == other.id or (is_similar and overlaps)


def _is_subset(story: Story, keys: set[str]) -> bool:
    """Return whether most typical posts of `story` are in `keys`."""
    return 2 * sum(post.post_key in keys for post in story.typical_posts) > len(story.typical_posts)


def _read_stories(store: TableStore, method: str, time_range: TimeRange) -> tuple[list[Story], int]:
    """Return the stories near `time_range`, and a higher revision even if the clock went back."""
    table = store.read_with_retry(
        lambda snapshot: snapshot.read_rows(STORIES, time_range), may_block_commits=False
    )
    next_revision = int(to_numpy(table["revision"]).max(initial=0)) + 1
    rows = row_revisions.select_latest_revisions(table, STORIES.revision_key).to_pylist()
    rows = [row for row in rows if row["method"] == method and not row["withdrawn"]]
    return msgspec.convert(rows, list[Story]), max(timestamps.get_current_micros(), next_revision)


def _append_revision(
    store: TableStore, active: list[Story], withdrawn: list[Story], revision: int
) -> None:
    rows = []
    for index, story in enumerate(active + withdrawn):
        row = asdict(story) | {"typical_posts": list(map(asdict, story.typical_posts))}
        rows.append(row | {"withdrawn": index >= len(active), "revision": revision})
    if rows:
        store.append_rows(STORIES, pa.Table.from_pylist(rows, STORIES.schema))
