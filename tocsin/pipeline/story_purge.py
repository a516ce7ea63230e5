"""Removes from the stored stories the keywords that occurred only in deleted posts."""

import pyarrow as pa

from tocsin.columnar.conversion import filter_rows, table_to_dicts, to_numpy, to_string_array
from tocsin.timestamps import MICROS_PER_DAY, MICROS_PER_MINUTE, TimeRange, merge_time_ranges
from tocsin.warehouse.data_files import read_files, write_files
from tocsin.warehouse.table_definitions import POSTS, STORIES
from tocsin.warehouse.table_store import TableStore, read_expired_days

_CHUNK_POSTS = 5000


def purge_deleted_keywords(store: TableStore, minutes: list[int], min_revision: int) -> None:
    """Check `store`'s stories that overlap the purged `minutes`, or are from `min_revision` on.

    Discovery may have read a post before its deletion, and stored the story after the purge.
    """
    starts = (minute * MICROS_PER_MINUTE for minute in minutes)
    purged = merge_time_ranges((TimeRange(t, t + MICROS_PER_MINUTE - 1) for t in starts), 1)
    expired_days = read_expired_days(store)
    for file in store.list_files(STORIES):
        stories = table_to_dicts(read_files(store.storage, STORIES, [file]))
        candidates = {}
        for index, story in enumerate(stories):
            time_range = TimeRange.from_datetimes(story["started_at"], story["ended_at"])
            days = range(time_range.first // MICROS_PER_DAY, time_range.last // MICROS_PER_DAY + 1)
            is_unchecked = story["revision"] >= min_revision and expired_days.isdisjoint(days)
            if is_unchecked or any(map(time_range.overlaps, purged)):
                candidates[index] = time_range, set(story["keywords"])
        _discard_used_keywords(store, list(candidates.values()))
        for index, (_, unused) in candidates.items():
            keywords = stories[index]["keywords"]
            stories[index]["keywords"] = [word for word in keywords if word not in unused]
        if any(unused for _, unused in candidates.values()):
            rows = pa.Table.from_pylist(stories, STORIES.schema)
            with store.create_staging_directory() as directory:
                new_files = write_files(store.storage, STORIES, directory, rows)
                store.replace_files(STORIES, file.day, [file], new_files)


def _discard_used_keywords(store: TableStore, stories: list[tuple[TimeRange, set[str]]]) -> None:
    """Remove from each set in `stories` the keywords that a stored post in its time range has."""
    ranges = merge_time_ranges(time_range for time_range, _ in stories)
    for file in sorted({file for part in ranges for file in store.list_files(POSTS, part)}):
        overlaps = file.time_range.overlaps
        if not (pending := [(part, words) for part, words in stories if words and overlaps(part)]):
            continue
        posts = read_files(store.storage, POSTS, [file], [POSTS.time_column, "text"])
        for time_range, keywords in pending:
            mask = time_range.contains(to_numpy(posts[POSTS.time_column]))
            texts = filter_rows(posts["text"], mask)
            for start in range(0, len(texts), _CHUNK_POSTS):
                if keywords:
                    keywords -= _select_used_keywords(keywords, texts[start : start + _CHUNK_POSTS])


def _select_used_keywords(keywords: set[str], texts: pa.ChunkedArray) -> set[str]:
    """Return the `keywords` that occur in `texts` as terms, not only inside other words."""
    from tocsin.discovery import term_extraction  # Numba is slow to import, and seldom needed.

    folded_texts = [(text, text.casefold()) for text in texts.drop_null().to_pylist()]

    def is_used(word: str) -> bool:
        matches = [text for text, folded in folded_texts if word in folded]
        if not matches or term_extraction.is_unspaced_script(word[0]):  # It may end anywhere.
            return bool(matches)
        # The posts are tokenized, since a keyword alone may be split or case-folded differently.
        bags = term_extraction.tokenize_texts(to_string_array(matches))
        terms = (bags.text_bytes[start:end].tobytes() for start, end in bags.term_spans)
        return any(term.decode(errors="ignore").casefold() == word for term in terms)

    return {word for word in keywords if is_used(word.casefold())}
