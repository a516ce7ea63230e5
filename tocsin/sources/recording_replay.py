"""Replays a recording as a live source, at its original pace and with its original timestamps."""

import heapq
import logging
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from operator import itemgetter
from threading import Event

import pyarrow as pa
import pyarrow.compute as pc

from tocsin.sources.envelope_conversion import posts_to_contents, signal_to_content
from tocsin.sources.envelope_encoding import EnvelopeContent, encode_envelope
from tocsin.sources.landing_writer import LandingWriter

log = logging.getLogger(__name__)

REPLAY_SOURCE_NAME = "replay"
HEARTBEAT_INTERVAL = timedelta(seconds=10)
MAX_REPLAYED_GAP = timedelta(days=1)  # a longer gap is skipped, and counts as an outage
MAX_LINES_PER_FILE = 20_000

TimedContent = tuple[datetime, EnvelopeContent]


def build_timeline(posts: pa.Table, signals: pa.Table, speed: float) -> Iterator[TimedContent]:
    """Yield `posts` and `signals` in arrival order, with heartbeats spaced to suit `speed`.

    None is added between recorded heartbeats, so that recorded outages are preserved.
    """
    interval = HEARTBEAT_INTERVAL * min(speed, 1)
    now = datetime.now(UTC)
    rows = [(row["at"], signal_to_content(row)) for row in signals.sort_by("at").to_pylist()]
    dated_rows = [row for row in rows if row[0]]
    heartbeats = [timestamp for timestamp, content in dated_rows if content is None]
    previous: datetime | None = None
    for timestamp, content in heapq.merge(_sort_by_arrival(posts), dated_rows, key=itemgetter(0)):
        if timestamp > now:  # An invalid date must not advance the watermark.
            timestamp = previous or now
        if previous is None or timestamp - previous > MAX_REPLAYED_GAP:
            heartbeat_at = timestamp
        while heartbeat_at <= timestamp:
            if not (heartbeats and heartbeats[0] <= heartbeat_at <= heartbeats[-1]):
                yield heartbeat_at, None
            heartbeat_at += interval
        yield timestamp, content
        previous = timestamp
    yield from ((previous or now, deletion) for timestamp, deletion in rows if not timestamp)


def replay_timeline(
    timeline: Iterable[TimedContent],
    writer: LandingWriter,
    speed: float,
    flush_seconds: float,
    stop: Event,
) -> Iterator[int]:
    """Write `timeline` to `writer` at `speed` until `stop` is set. Yield each file's post count."""
    batch: list[TimedContent] = []
    due_at = flush_at = time.monotonic()
    previous = None
    for timestamp, content in timeline:
        gap = timestamp - (previous or timestamp)
        previous = timestamp
        if gap <= MAX_REPLAYED_GAP:
            due_at += gap.total_seconds() / speed
        else:
            log.info("Skipping a gap of %s.", gap)
        if batch and (due_at > flush_at or len(batch) >= MAX_LINES_PER_FILE):
            if stop.wait(min(due_at, flush_at) - time.monotonic()):
                return
            yield _write_batch(batch, writer, stop)
            batch = []
        if not batch and due_at > flush_at:
            flush_at = max(due_at, flush_at + flush_seconds)
        batch.append((timestamp, content))
    if batch and not stop.wait(due_at - time.monotonic()):
        yield _write_batch(batch, writer, stop)


def _write_batch(batch: list[TimedContent], writer: LandingWriter, stop: Event) -> int:
    # Each file ends with a heartbeat, from which the stream identifies its posts as a replay.
    items = [*batch, (batch[-1][0], None)] if batch[-1][1] else batch
    writer.write_with_retry([encode_envelope(REPLAY_SOURCE_NAME, *item) for item in items], stop)
    return sum(isinstance(content, dict) for _, content in batch)


def _sort_by_arrival(posts: pa.Table) -> Iterator[TimedContent]:
    arrival = pc.coalesce(posts["received_at"], posts["created_at"])
    keys = [(name, "ascending") for name in ("received_at", "created_at", "id")]
    posts = posts.drop_columns("received_at").append_column("received_at", arrival).sort_by(keys)
    return ((timestamp, post) for timestamp, post in posts_to_contents(posts) if timestamp)
