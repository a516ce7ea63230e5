"""Keyset pagination of matching posts in time order. Files are read only until a page is full."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tocsin.briefing.array_selection import IntArray
from tocsin.columnar.conversion import filter_rows, from_numpy, to_numpy, to_scalar
from tocsin.dashboard.queries import post_search
from tocsin.dashboard.queries.deadlines import Deadline
from tocsin.dashboard.queries.file_cache import EMPTY_POSTS, CachedSnapshot, ParquetFileCache
from tocsin.dashboard.queries.post_search import PostSearch, SearchProgress, SearchResult
from tocsin.timestamps import ALL_TIME, MicrosArray
from tocsin.warehouse.data_files import DataFile
from tocsin.warehouse.table_definitions import POSTS

API_POST_COLUMNS = [
    *("post_key", "platform", "id", "created_at", "author", "handle", "text", "lang", "is_repost"),
    *("topic", "related", "informative", "firsthand"),
    *("place_name", "place_country", "place_lat", "place_lon", "placed_by"),
]
EMPTY_API_POSTS = EMPTY_POSTS.select(API_POST_COLUMNS)


class PageCursor(NamedTuple):
    """The sort key after which a page starts. `signed_micros` is negated for newest first."""

    signed_micros: int = ALL_TIME.first
    post_key: str = ""

    @classmethod
    def parse(cls, text: str) -> PageCursor:
        """Return the cursor whose `str` is `text`."""
        signed_micros, _, post_key = text.partition("_")
        return cls(int(signed_micros), post_key)

    def __str__(self) -> str:
        return f"{self.signed_micros}_{self.post_key}"


class PostPage(NamedTuple):
    """A page of `posts`, with a `next_cursor` unless it is known to be the last."""

    posts: pa.Table
    next_cursor: PageCursor | None
    progress: SearchProgress = SearchProgress()


class PostPaginator(NamedTuple):
    """Builds the page of `limit` posts after `cursor`, newest first if `sort_sign` is -1."""

    limit: int
    cursor: PageCursor
    sort_sign: int

    def read_page(
        self, snapshot: CachedSnapshot, search: PostSearch, deadline: Deadline
    ) -> PostPage:
        """Return the page of the matches of `search` in `snapshot`, as far as `deadline` allows."""
        has_tombstones = bool(snapshot.cache.list_pending_tombstones())
        files = snapshot.tables.list_files(POSTS, search.time_range)
        files = [file for file in files if max(self._get_bounds(file)) >= self.cursor.signed_micros]
        files.sort(key=lambda file: min(self._get_bounds(file)))
        # A post is final once it sorts before the lower bound of every unread file.
        lower_bounds = [*(min(self._get_bounds(file)) for file in files), ALL_TIME.last]
        read_file = partial(self._read_candidates, snapshot.cache, search, has_tombstones)
        parts, sort_keys, file_count = [EMPTY_API_POSTS], np.zeros(0, np.int64), 0
        for part in post_search.map_files_until_deadline(files, read_file, deadline):
            file_count += 1
            if len(part):
                parts.append(part)
                sort_keys = np.append(sort_keys, self._get_sort_keys(part))
            if (sort_keys < lower_bounds[file_count]).sum() > self.limit:
                break
        is_final = sort_keys < lower_bounds[file_count]
        page = self._build_page(filter_rows(pa.concat_tables(parts), is_final))
        page = page._replace(posts=snapshot.drop_deleted_posts(page.posts))
        if page.next_cursor or file_count == len(files):
            return page
        next_cursor = max(self.cursor, PageCursor(lower_bounds[file_count]))
        return PostPage(page.posts, next_cursor, SearchProgress.from_file_count(files, file_count))

    def page_from_result(self, result: SearchResult) -> PostPage:
        """Return the page of the matching posts in `result`."""
        rows = np.flatnonzero(result.match_mask)
        rows = rows[self._find_candidates(to_numpy(result.posts[POSTS.time_column])[rows])]
        posts = result.posts.select(API_POST_COLUMNS).take(from_numpy(rows))
        return self._build_page(self._filter_after_cursor(posts))._replace(progress=result.progress)

    def merge_pages(self, short_page: PostPage, next_page: PostPage) -> PostPage:
        """Return `short_page`, filled up from `next_page`."""
        page = self._build_page(pa.concat_tables([short_page.posts, next_page.posts]))
        return page if page.next_cursor else next_page._replace(posts=page.posts)

    def _read_candidates(
        self, cache: ParquetFileCache, search: PostSearch, has_tombstones: bool, file: DataFile
    ) -> pa.Table:
        entry, mask, unrelated = search.search_file(cache, has_tombstones, file)
        related = np.flatnonzero(mask & entry.related_mask)
        timestamps = entry.timestamps[related]
        timestamps = np.append(timestamps, unrelated.timestamps) if unrelated else timestamps
        in_range = np.flatnonzero(search.time_range.contains(timestamps))
        if not len(indices := in_range[self._find_candidates(timestamps[in_range])]):
            return EMPTY_API_POSTS
        cached = indices < len(related)
        parts = [entry.posts.select(API_POST_COLUMNS).take(from_numpy(related[indices[cached]]))]
        if unrelated and len(rows := unrelated.row_indices[indices[~cached] - len(related)]):
            read_rows = partial(cache.read_post_rows, file, rows, API_POST_COLUMNS)
            parts.append(cache.results.get_or_compute((file, "page", rows.tobytes()), read_rows))
        return self._filter_after_cursor(pa.concat_tables(parts))

    def _find_candidates(self, timestamps: MicrosArray) -> IntArray:
        """Return the indices that may be on the page or first after it, including all ties."""
        keys, last_key = self.sort_sign * timestamps, ALL_TIME.last
        if len(later_keys := keys[keys > self.cursor.signed_micros]) > self.limit:
            last_key = np.partition(later_keys, self.limit)[self.limit]
        return np.flatnonzero((keys >= self.cursor.signed_micros) & (keys <= last_key))

    def _filter_after_cursor(self, posts: pa.Table) -> pa.Table:
        wins_tie = to_numpy(pc.greater(posts["post_key"], to_scalar(self.cursor.post_key)))
        is_later = self._get_sort_keys(posts) > self.cursor.signed_micros
        return filter_rows(posts, is_later | wins_tie)

    def _build_page(self, posts: pa.Table) -> PostPage:
        order = "ascending" if self.sort_sign > 0 else "descending"
        page = posts.sort_by([(POSTS.time_column, order), ("post_key", "ascending")])[: self.limit]
        if len(posts) <= self.limit:
            return PostPage(page, None)
        signed_micros = int(self._get_sort_keys(page)[-1])
        return PostPage(page, PageCursor(signed_micros, page["post_key"][-1].as_py()))

    def _get_sort_keys(self, posts: pa.Table) -> MicrosArray:
        timestamps: MicrosArray = to_numpy(posts[POSTS.time_column])
        return self.sort_sign * timestamps

    def _get_bounds(self, file: DataFile) -> tuple[int, int]:
        return self.sort_sign * file.time_range.first, self.sort_sign * file.time_range.last
