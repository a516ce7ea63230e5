"""The story record, with its keywords and typical posts. It references posts without their text."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import asdict

from tocsin.columnar.conversion import table_to_dicts, to_string_array
from tocsin.detection.event import FirstPost
from tocsin.discovery.bag_of_words import BagOfWords, BoolArray, Float64Array, Int64Array
from tocsin.discovery.corpus import Corpus
from tocsin.discovery.term_extraction import is_unspaced_script
from tocsin.posts.schema import POSTS_SCHEMA, TIMESTAMP_TYPE
from tocsin.timestamps import MICROS_PER_MINUTE, datetime_to_micros

POST_SORT_KEYS = [(name, "ascending") for name in ("created_at", "id", "post_key")]
_MAX_KEYWORDS, _MAX_TYPICAL_POSTS, _MAX_CANDIDATE_POSTS = 8, 3, 200
_MAX_OVERLAP = 0.6  # the share of a typical post's terms that another may have
_MIN_BACKGROUND_POSTS, _FULL_WEIGHT_BYTES = 200, 5
_MAX_DELAY_MICROS, _MAX_BACKDATED_SHARE = 2 * MICROS_PER_MINUTE, 0.1
_MIN_KEYWORD_LIFT = 1.5  # or the most frequent terms would win with a small lift
_POST_COLUMNS = ["post_key", "id", "created_at", "text"]
_TYPES = {
    "keywords": pa.list_(pa.string()),
    **dict.fromkeys(("started_at", "ended_at"), TIMESTAMP_TYPE),
    **dict.fromkeys(("posts", "authors"), pa.int64()),
    "score": pa.float64(),
    "typical_posts": pa.list_(pa.struct(map(POSTS_SCHEMA.field, _POST_COLUMNS))),
}


class Story(msgspec.Struct, frozen=True, kw_only=True):
    """A group of posts on one subject, by many authors in a limited time range."""

    id: str
    method: str
    keywords: tuple[str, ...]  # the most distinctive first
    started_at: datetime
    ended_at: datetime
    posts: int
    authors: int
    score: float  # higher is better, among the stories of one method
    typical_posts: tuple[FirstPost, ...]


class StoryWithRows(NamedTuple):
    """A story, and the rows of its posts in the corpus that was searched."""

    story: Story
    rows: Int64Array


def sort_posts(posts: pa.Table) -> pa.Table:
    """Return `posts` in the order that every discovery method requires."""
    return posts.sort_by(POST_SORT_KEYS)


def mask_backdated_posts(created: Int64Array, received: Int64Array) -> BoolArray:
    """Mask the few posts `created` before collection began, which make the rest look like a spike.

    If there are many, the collector fetched them on purpose. `received` is 0 where it is unknown.
    """
    if not (known := received != 0).any():
        return np.zeros(len(created), bool)
    backdated = known & (created < received[known].min() - _MAX_DELAY_MICROS)
    return np.asarray(backdated & (backdated.mean() < _MAX_BACKDATED_SHARE))


def build_story(method: str, corpus: Corpus, rows: Int64Array, score: float) -> StoryWithRows:
    """Return the story that `method` found in the ascending `rows` of `corpus`, with `score`."""
    weights = compute_keyword_weights(corpus, rows)
    typical_rows = _select_typical_rows(corpus, rows, weights)
    posts = corpus.fetch_posts(np.array([rows[0], rows[-1], *typical_rows]))
    records = table_to_dicts(posts.select(FirstPost.__struct_fields__))
    first, last, *typical_posts = (FirstPost(**record) for record in records)
    story = Story(
        id=f"{method}-{first.created_at:%Y%m%dT%H%M%S}-{first.post_key[:6]}",  # stable across runs
        method=method,
        keywords=_select_keywords(corpus, rows, weights),
        started_at=first.created_at,
        ended_at=last.created_at,
        posts=len(rows),
        authors=len(np.unique(corpus.author_hashes[rows])),
        score=round(score, 2),
        typical_posts=tuple(typical_posts),
    )
    return StoryWithRows(story, rows)


def compute_keyword_weights(corpus: Corpus, rows: Int64Array) -> Float64Array:
    """Return how well each term distinguishes `rows` from the other posts of `corpus`."""
    # Concurrent posts are often on the same subject, so they are excluded from the background too.
    concurrent = np.arange(rows[0], rows[-1] + 1)
    excluded = concurrent if len(corpus) - len(concurrent) >= _MIN_BACKGROUND_POSTS else rows
    background_counts = corpus.document_frequencies - corpus.count_terms(excluded)[0]
    baseline = (background_counts + 1) / (len(corpus) - len(excluded) + 2)
    originals = rows[np.unique(corpus.near_duplicate_keys[rows], return_index=True)[1]]
    counts, entries = corpus.count_terms(originals)
    shares = counts / len(originals)
    # In any language, the least informative terms are the shortest.
    lengths = np.clip((corpus.term_byte_lengths[entries] - 1.0) / (_FULL_WEIGHT_BYTES - 1), 0, 1)
    weights = lengths**3 * shares * np.log(np.maximum(shares / (_MIN_KEYWORD_LIFT * baseline), 1))
    return np.where(counts >= min(len(originals), 2), weights, 0)


def _select_keywords(corpus: Corpus, rows: Int64Array, weights: Float64Array) -> tuple[str, ...]:
    terms, keywords = np.flatnonzero(weights), list[str]()
    for term in terms[np.argsort(-weights[terms], kind="stable")[: 4 * _MAX_KEYWORDS]]:
        spelling = corpus.find_common_spelling(rows, term)
        # Overlapping character n-grams are extended to the same phrase.
        phrases = (keyword for keyword in keywords if is_unspaced_script(keyword[0]))
        if spelling not in keywords and not any(spelling in phrase for phrase in phrases):
            keywords.append(spelling)
        if len(keywords) == _MAX_KEYWORDS:
            break
    return tuple(keywords)


def _select_typical_rows(bags: BagOfWords, rows: Int64Array, weights: Float64Array) -> list[int]:
    """Return the `rows` with the highest density of `weights`, without near-duplicates."""
    scores = bags.sum_term_weights(rows, np.sqrt(weights)) / np.sqrt(bags.get_row_lengths(rows) + 4)
    selected: dict[int, set[int]] = {}
    for row in rows[np.argsort(-scores, kind="stable")[:_MAX_CANDIDATE_POSTS]]:
        terms = set(bags.term_ids[bags.row_offsets[row] : bags.row_offsets[row + 1]].tolist())
        if all(len(terms & other) < _MAX_OVERLAP * len(terms) for other in selected.values()):
            selected[int(row)] = terms
        if len(selected) == _MAX_TYPICAL_POSTS:
            break
    return list(selected)


def fetch_typical_posts(corpus: Corpus, stories: Sequence[Story]) -> pa.Table:
    """Return the typical posts of `stories`, and others in `corpus` at the same timestamps."""
    micros = [datetime_to_micros(p.created_at) for story in stories for p in story.typical_posts]
    return corpus.fetch_posts(np.flatnonzero(np.isin(corpus.timestamps, micros)))


def stories_to_table(stories: Sequence[Story], posts: pa.Table) -> pa.Table:
    """Return a row for each of `stories`, with those typical posts that are in `posts`."""
    keys = to_string_array([post.post_key for story in stories for post in story.typical_posts])
    selected = posts.select(_POST_COLUMNS).filter(pc.is_in(posts["post_key"], keys))
    by_key = {post["post_key"]: post for post in selected.to_pylist()}
    rows = []
    for story in stories:
        typical = (by_key.get(post.post_key) for post in story.typical_posts)
        rows.append(asdict(story) | {"typical_posts": list(filter(None, typical))})
    schema = pa.schema([(name, _TYPES.get(name, pa.string())) for name in Story.__struct_fields__])
    return pa.Table.from_pylist(rows, schema)


def summarize_stories_table(stories: pa.Table) -> pa.Table:
    """Return the columns of `stories` that fit on a line, with the first keywords as text."""
    keywords = pc.binary_join(pc.list_slice(stories["keywords"], 0, 5), " ")
    texts = [posts[0]["text"] if posts else None for posts in stories["typical_posts"].to_pylist()]
    summary = stories.select(["started_at", "ended_at", "posts", "authors"])
    summary = summary.append_column("keywords", keywords)
    return summary.append_column("typical", to_string_array(texts))
