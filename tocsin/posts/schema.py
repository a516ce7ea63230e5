"""The schemas of the Arrow tables that the reader yields."""

from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from tocsin.columnar.conversion import create_empty_table

TIMESTAMP_TYPE = pa.timestamp("us", tz="UTC")

POSTS_SCHEMA = pa.schema(
    [
        ("post_key", pa.string()),  # 32 hex digits, equal exactly when two records are one post
        ("platform", pa.string()),  # twitter, bluesky, mastodon; null for a flat record
        ("id", pa.string()),
        ("created_at", TIMESTAMP_TYPE),  # never later than received_at
        ("received_at", TIMESTAMP_TYPE),  # set by a collector or by replay, otherwise null
        ("author", pa.string()),  # null if unknown: such a post counts as a distinct author
        ("text", pa.string()),
        ("lang", pa.string()),
        ("lat", pa.float64()),
        ("lon", pa.float64()),
        ("place", pa.string()),
        ("author_location", pa.string()),
        ("client", pa.string()),
        ("is_repost", pa.bool_()),  # never null
        ("reposted_author", pa.string()),  # a handle
        ("handle", pa.string()),  # the name to display, if `author` is an account id
    ]
)

# A `position` is like "line 12" or "row 7", or "file" if the entire file is rejected.
REJECTS_SCHEMA = pa.schema((name, pa.string()) for name in ("file", "position", "cause", "record"))

SIGNALS_SCHEMA = pa.schema(
    [
        ("kind", pa.string()),  # heartbeat, delete_post or delete_author
        ("at", TIMESTAMP_TYPE),
        ("source", pa.string()),  # the collector that sent a heartbeat
        ("platform", pa.string()),
        ("target", pa.string()),  # the deleted post's id, or the deleted author
    ]
)


class ParsedBatch(NamedTuple):
    """The `posts`, `rejects` and `signals` of a batch of records."""

    posts: pa.Table
    rejects: pa.Table
    signals: pa.Table


EMPTY_BATCH = ParsedBatch(*map(create_empty_table, (POSTS_SCHEMA, REJECTS_SCHEMA, SIGNALS_SCHEMA)))


def concat_parsed_batches(batches: Iterable[ParsedBatch]) -> ParsedBatch:
    """Concatenate `batches`, table by table."""
    groups = zip(EMPTY_BATCH, *batches, strict=True)
    return ParsedBatch(*(pa.concat_tables([*filter(len, group)] or group[:1]) for group in groups))
