"""Discovers the stories of a time range in the stored posts, one day at a time."""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from tocsin.columnar.conversion import filter_rows, to_numpy, to_scalar
from tocsin.columnar.thread_map import ParallelMap, map_to_list
from tocsin.discovery.corpus import Corpus
from tocsin.discovery.method_registry import find_stories
from tocsin.discovery.story import Story, mask_backdated_posts, sort_posts
from tocsin.pipeline.story_table import replace_stories
from tocsin.timestamps import MICROS_PER_DAY, TimeRange, datetime_to_micros
from tocsin.warehouse import tombstones
from tocsin.warehouse.data_files import DataFile, read_files
from tocsin.warehouse.table_definitions import POSTS
from tocsin.warehouse.table_store import TableSnapshot, TableStore

_COLUMNS = sorted({"post_key", "created_at", "received_at", "text", *tombstones.MATCH_COLUMNS})


def discover_and_store_stories(
    store: TableStore,
    methods: Sequence[str],
    time_range: TimeRange,
    max_posts: int,
    parallel_map: ParallelMap = map_to_list,
) -> list[Story]:
    """Replace `store`'s stories that start in `time_range`. Return them by method and score.

    `parallel_map` runs one task for each day and each of `methods`, on about `max_posts` at most.
    """
    starts = (day * MICROS_PER_DAY for day in store.list_days(POSTS))
    days = [TimeRange(start, start + MICROS_PER_DAY - 1) for start in starts]
    tasks = [(method, day) for method in methods for day in days if day.overlaps(time_range)]
    results = parallel_map(partial(_discover_day, store, max_posts), tasks)
    ranked = sorted((story for part in results for story in part), key=lambda story: -story.score)
    stored = []
    for name in (method.partition("-")[0] for method in methods):  # A variant has its base's name.
        stories = [story for story in ranked if story.method == name]
        stored += replace_stories(store, name, time_range, stories)
    return stored


def sample_stored_posts(
    store: TableStore, files: Sequence[DataFile], time_range: TimeRange, fraction: float
) -> pa.Table:
    """Return a deterministic `fraction` of the undeleted posts of `files` in `time_range`."""
    max_key = to_scalar(f"{int(min(fraction, 1) * 0xFFFFFFFF):08x}~")  # A key is a hash, in hex.
    # Listed first, since a purge may finish while the posts are read.
    deletion_files = tombstones.list_unpurged_files(store, time_range.first)
    parts = []
    for group in [[file] for file in files] or [[]]:
        posts = read_files(store.storage, POSTS, group, _COLUMNS)
        in_range = time_range.contains(to_numpy(posts[POSTS.time_column]))
        parts.append(filter_rows(posts, to_numpy(pc.less(posts["post_key"], max_key)) & in_range))
    posts = tombstones.apply_tombstones(store.storage, pa.concat_tables(parts), deletion_files)
    backdated = mask_backdated_posts(to_numpy(posts["created_at"]), to_numpy(posts["received_at"]))
    return sort_posts(filter_rows(posts, ~backdated))


def _discover_day(store: TableStore, max_posts: int, task: tuple[str, TimeRange]) -> list[Story]:
    """Search the entire day, whatever the requested range, so that runs on its parts agree."""
    method, day = task
    context = day.widen(MICROS_PER_DAY)  # for each hour's baseline, and a story's continuation

    def read_sample(snapshot: TableSnapshot) -> pa.Table:
        files = snapshot.list_files(POSTS, context)
        fraction = max_posts / max(sum(file.row_count for file in files), 1)
        return sample_stored_posts(snapshot, files, context, fraction)

    corpus = Corpus.from_table(store.read_with_retry(read_sample, may_block_commits=False))
    stories = (match.story for match in find_stories(corpus, method))
    return [s for s in stories if day.first <= datetime_to_micros(s.started_at) <= day.last]
