"""Converts parsed tables of posts and signals back into envelopes."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import pyarrow as pa

from tocsin.columnar.conversion import array_to_list
from tocsin.sources.envelope_encoding import EnvelopeContent, encode_envelope
from tocsin.sources.source_protocol import DeletionNotice


def tables_to_envelopes(posts: pa.Table, signals: pa.Table, source: str) -> Iterator[bytes]:
    """Yield envelopes from `source`, without newlines, that parse back to `posts` and `signals`."""
    for received_at, post in posts_to_contents(posts):
        yield encode_envelope(source, received_at, post)
    for signal in signals.to_pylist():
        yield encode_envelope(signal["source"] or source, signal["at"], signal_to_content(signal))


def posts_to_contents(posts: pa.Table) -> Iterator[tuple[datetime | None, dict[str, Any]]]:
    """Yield the `received_at` of each row of `posts`, with the row's other non-null fields."""
    names = [name for name in posts.column_names if posts[name].null_count < len(posts)]
    for batch in posts.select(names).to_batches(max_chunksize=4096):
        for row in zip(*map(array_to_list, batch.columns), strict=True):
            post = {name: cell for name, cell in zip(names, row, strict=True) if cell is not None}
            yield post.pop("received_at", None), post


def signal_to_content(signal: dict[str, Any]) -> EnvelopeContent:
    """Return `signal` as a DeletionNotice, or None if it is a heartbeat."""
    if signal["kind"] == "heartbeat":
        return None
    return DeletionNotice(signal["kind"], signal["platform"], signal["target"])
