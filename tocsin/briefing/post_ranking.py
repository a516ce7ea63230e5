"""Selects the posts that a brief quotes: the first, and the most useful."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tocsin.briefing import array_selection as arrays
from tocsin.briefing.array_selection import IntArray, take_texts
from tocsin.briefing.impact_keywords import IMPACT_PATTERNS, match_impact_keywords
from tocsin.briefing.place_ranking import find_nearest_town_name
from tocsin.briefing.region_classifier import RELIABLE_BASES, FloatArray, has_known_location
from tocsin.briefing.result_types import QuotedPost
from tocsin.columnar.conversion import from_numpy, table_to_dicts, to_numpy, to_string_array
from tocsin.detection.event import Event
from tocsin.discovery.term_extraction import tokenize_texts

_MAX_SCORED_POSTS, _MAX_DEDUPLICATED_POSTS, _MAX_COMPARED_POSTS = 10_000, 2000, 300
_PREFIX_LENGTH, _MAX_POSTS_PER_PREFIX, _DUPLICATE_SIMILARITY = 40, 10, 0.4
_IMPACT_WEIGHTS = (0.25, 0.7, 1)  # indexed by the number of impact categories in a post
_FULL_LENGTH_BYTES = 90  # A shorter post has no room for the impact, its place and its severity.
_MIN_RELEVANCE, _ESTIMATED_LOCATION_WEIGHT = 0.08, 0.4
_SECONDHAND_WEIGHT, _QUESTION_WEIGHT, _COVERED_IMPACT_WEIGHT = 0.3, 0.6, 0.6
_QUOTATION, _QUESTION = r"\b[RM]T ?@|[“\"]@", r"[?？؟]( |$)"
_YEAR = r"(?s).* (?P<year>1[89][0-9][1-9]|19[1-9]0|20[0-9][1-9]|20[1-9]0)(?:[ .,]|$)"
_QUOTED_COLUMNS = ("post_key", "id", "created_at", "text", "lang", "basis")
_BLUESKY_URI = re.compile(r"at://(did:[a-z]+:[\w.-]+)/app\.bsky\.feed\.post/(\w+)", re.ASCII)


def first_posts(event: Event, posts: pa.Table, count: int = 5) -> list[QuotedPost]:
    """Return the earliest of the posts that raised an event's alert.

    Args:
        event: The event whose `first_posts` are looked up.
        posts: A result of `event_posts`.
        count: The maximum number of posts.
    """
    keys = to_string_array([post.post_key for post in event.first_posts])
    return build_quotes(posts, np.flatnonzero(to_numpy(pc.is_in(posts["post_key"], keys)))[:count])


def useful_posts(posts: pa.Table, count: int = 5) -> list[QuotedPost]:
    """Return the most useful posts, best first, with distinct authors and no near-duplicates.

    Each selection lowers the scores of the posts with similar text or the same impact categories.

    Args:
        posts: A result of `event_posts`.
        count: The maximum number of posts.
    """
    usefulness = to_numpy(posts["useful"]) * ~to_numpy(posts["is_repost"])
    # The duplicates of one headline must not fill the candidates of any stage.
    prefixes = pc.binary_slice(posts["text"].cast(pa.binary()), 0, _PREFIX_LENGTH)
    groups, rows = arrays.encode_as_integers(prefixes), np.flatnonzero(usefulness)
    rows = arrays.find_top_rows_per_group(groups, usefulness, rows, _MAX_POSTS_PER_PREFIX)
    rows = rows[arrays.find_top_indices(usefulness[rows], _MAX_SCORED_POSTS)]
    scores = compute_content_scores(posts, rows)
    order = arrays.find_top_indices(scores, _MAX_DEDUPLICATED_POSTS)
    order = order[find_distinct_text_indices(take_texts(posts, rows[order]))[:_MAX_COMPARED_POSTS]]
    rows, scores = rows[order], scores[order]
    texts, author_ids = take_texts(posts, rows), to_numpy(posts["voice"])[rows]
    impacts, similarities = match_impact_keywords(texts, posts), _compute_similarities(texts)

    selected = []
    redundancy, covered = np.zeros(len(rows)), np.zeros(len(IMPACT_PATTERNS), bool)
    for _ in range(count):
        novelty = np.where((impacts & ~covered).any(axis=1), 1, _COVERED_IMPACT_WEIGHT)
        gains = scores * (1 - redundancy) * (redundancy < _DUPLICATE_SIMILARITY) * novelty
        if not gains.any():
            break
        best = int(gains.argmax())
        selected.append(rows[best])
        redundancy = np.maximum(redundancy, similarities[best])
        redundancy[author_ids == author_ids[best]] = 1
        covered |= impacts[best]
    return build_quotes(posts, selected)


def compute_usefulness(posts: pa.Table) -> FloatArray:
    """Return `informative` of `posts`, weighted by relevance, length and originality."""
    # A post that neither comes from the region nor names it may be about another event.
    confidence = np.where(has_known_location(posts), 1, _ESTIMATED_LOCATION_WEIGHT)
    locality = np.maximum(to_numpy(posts["inside"]) * confidence, to_numpy(posts["names_region"]))
    relevance = _MIN_RELEVANCE + (1 - _MIN_RELEVANCE) * locality
    length = np.minimum(to_numpy(pc.binary_length(posts["text"])) / _FULL_LENGTH_BYTES, 1)
    originality = np.where(to_numpy(posts["is_repost"]), _SECONDHAND_WEIGHT, 1)
    usefulness: FloatArray = to_numpy(posts["informative"]) * relevance * length * originality
    return usefulness


def compute_content_scores(posts: pa.Table, rows: IntArray) -> FloatArray:
    """Return `useful` of `posts` at `rows`, weighted by text features that are slow to compute."""
    texts = take_texts(posts, rows)
    is_question = to_numpy(pc.match_substring_regex(texts, _QUESTION))
    is_quotation = to_numpy(pc.match_substring_regex(texts, _QUOTATION))
    years = to_numpy(pc.struct_field(pc.extract_regex(texts, _YEAR), "year").cast(pa.int64()))
    is_past = (years > 0) & (years < to_numpy(pc.year(posts["created_at"].take(from_numpy(rows)))))
    impact = np.take(_IMPACT_WEIGHTS, match_impact_keywords(texts, posts).sum(axis=1), mode="clip")
    scores = to_numpy(posts["useful"])[rows] * impact * np.where(is_question, _QUESTION_WEIGHT, 1)
    return np.asarray(scores * np.where(is_quotation | is_past, _SECONDHAND_WEIGHT, 1))


def find_distinct_text_indices(texts: pa.ChunkedArray) -> IntArray:
    """Return the index of the first of `texts` with each distinct prefix of letters."""
    letters = pc.replace_substring_regex(texts, r"^RT |\S*(://|@)\S*|[^\pL@]", "")
    prefixes = pc.utf8_slice_codeunits(pc.utf8_lower(letters), 0, _PREFIX_LENGTH)
    return np.unique(arrays.encode_as_integers(prefixes), return_index=True)[1]


def get_display_names(posts: pa.Table) -> pa.ChunkedArray:
    """Return the `handle` of each of `posts`, or else its `author`."""
    return pc.coalesce(posts["handle"], posts["author"])


def build_quotes(posts: pa.Table, rows: Sequence[Any] | IntArray) -> list[QuotedPost]:
    """Return the quotes of an event's `posts` at the indices `rows`."""
    selected = posts.take(from_numpy(np.array(rows, np.int64)))
    authors = get_display_names(selected).to_pylist()
    return [
        QuotedPost(
            **{name: post[name] for name in _QUOTED_COLUMNS},
            author=author,
            url=_build_post_url(post["platform"], post["id"]),
            place=_find_origin_name(post),
            inside=post["inside"] >= 0.5,
        )
        for post, author in zip(table_to_dicts(selected), authors, strict=True)
    ]


def _compute_similarities(texts: pa.ChunkedArray) -> FloatArray:
    """Return the IDF-weighted overlap coefficient of the terms of each pair of `texts`."""
    tokens = tokenize_texts(texts)
    entries, text_indices = tokens.get_entry_indices(np.arange(len(texts)))
    terms, frequencies = tokens.term_ids[entries], tokens.document_frequencies
    weights = np.zeros((len(texts), len(tokens.term_hashes)))
    weights[text_indices, terms] = np.log1p(len(texts) / frequencies)[terms]
    totals, shared = weights.sum(axis=1), weights[:, frequencies > 1]
    return np.asarray(shared @ (shared > 0).T / np.minimum.outer(totals, totals).clip(min=1e-9))


def _build_post_url(platform: str | None, post_id: str) -> str | None:
    if platform == "twitter" and re.fullmatch(r"[0-9]+", post_id):
        return f"https://x.com/i/status/{post_id}"
    if platform == "bluesky" and (match := _BLUESKY_URI.fullmatch(post_id)):
        return f"https://bsky.app/profile/{match[1]}/post/{match[2]}"
    return None


def _find_origin_name(post: dict[str, Any]) -> str | None:
    if post["placed_by"] not in RELIABLE_BASES:
        return None
    return post["place_name"] or find_nearest_town_name(post["place_lat"], post["place_lon"])
