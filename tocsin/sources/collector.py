"""Keeps a service's connections open, writes their records to files, and saves their cursors."""

import logging
import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from queue import Full, Queue
from threading import Event, Thread

import msgspec
from filelock import FileLock, Timeout

from tocsin.config.settings import CollectSettings
from tocsin.errors import TocsinError, check_format_version
from tocsin.http_client import RemoteError
from tocsin.sources.bluesky import BlueskySource
from tocsin.sources.envelope_encoding import encode_envelope
from tocsin.sources.flume_writer import open_landing_writer
from tocsin.sources.landing_writer import LandingWriter
from tocsin.sources.mastodon import MastodonSource
from tocsin.sources.source_protocol import StreamItem, StreamSource
from tocsin.sources.x_streams import create_x_sources
from tocsin.storage.atomic_write import write_atomically
from tocsin.timestamps import EPOCH

log = logging.getLogger(__name__)

SOURCE_FACTORIES: dict[str, Callable[[CollectSettings], list[StreamSource]]] = {
    "bluesky": lambda settings: [BlueskySource(settings.bluesky)],
    "x": lambda settings: create_x_sources(settings.x),
    "mastodon": lambda settings: [MastodonSource(settings.mastodon)],
}
MAX_QUEUED_RECORDS = 50_000  # backpressure: a full queue stops the reads from the sockets
HEARTBEAT_INTERVAL = timedelta(seconds=1)
BACKOFF_RESET_SECONDS = 10  # a connection that lasted this long resets the backoff
LOG_INTERVAL_SECONDS = 600
FATAL_HTTP_STATUSES = {400, 401, 402, 403, 404}
CURSOR_FORMAT_VERSION = 1


class PostCollector:
    """Reads each of `sources` in a thread, and writes to `home` or Flume as `settings` specify.

    A cursor is saved after the records that precede it, so a crash can repeat posts but loses none.
    """

    def __init__(self, sources: list[StreamSource], home: Path, settings: CollectSettings) -> None:
        self.name = sources[0].name
        self._sources, self._home, self._settings = sources, home, settings
        self._cursor_path = home / "cursors" / f"{self.name}.json"
        self._cursors: dict[str, str] = {}
        self._queue: Queue[tuple[str, datetime, StreamItem]] = Queue(MAX_QUEUED_RECORDS)
        self._last_heartbeat_at = EPOCH
        self._error: Exception | None = None

    def run(self, stop: Event) -> None:
        """Collect until `stop` is set. Raises TocsinError if a first connection is rejected."""
        self._cursor_path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with (
                FileLock(self._cursor_path.with_suffix(".lock"), timeout=0),
                open_landing_writer(self._home, self.name, self._settings.flume) as writer,
            ):
                self._cursors = load_cursors(self._cursor_path)
                for source in self._sources:
                    Thread(target=self._run_reader, args=(source, stop), daemon=True).start()
                self._run_writer(writer, stop)
        except Timeout:
            raise TocsinError(f"{self._home}: another {self.name} collector is running.") from None
        finally:
            stop.set()
        if self._error:
            raise self._error

    def _run_writer(self, writer: LandingWriter, stop: Event) -> None:
        record_count, logged_at = 0, time.monotonic()
        while not stop.wait(self._settings.flush_seconds):
            record_count += self._flush_queue(writer, stop)
            if time.monotonic() - logged_at > LOG_INTERVAL_SECONDS:
                log.info("%s: %d records in %d s.", self.name, record_count, LOG_INTERVAL_SECONDS)
                record_count, logged_at = 0, time.monotonic()
        self._flush_queue(writer, stop)

    def _flush_queue(self, writer: LandingWriter, stop: Event) -> int:
        batch = [self._queue.get() for _ in range(self._queue.qsize())]
        records = [(received_at, item.content) for _, received_at, item in batch if item.content]
        lines = [encode_envelope(self.name, *record) for record in records]
        # A heartbeat shows that the service is live, not this process: a silent socket sends none.
        live_times = (received_at for _, received_at, item in batch if item.is_live)
        heartbeat_at = max(live_times, default=self._last_heartbeat_at)
        if abs(heartbeat_at - self._last_heartbeat_at) >= HEARTBEAT_INTERVAL:
            lines.append(encode_envelope(self.name, heartbeat_at))
            self._last_heartbeat_at = heartbeat_at
        if lines:
            writer.write_with_retry(lines, stop)
        if new_cursors := {name: item.cursor for name, _, item in batch if item.cursor}:
            self._cursors |= new_cursors
            save_cursors(self._cursor_path, self._cursors)
        return len(records)

    def _run_reader(self, source: StreamSource, stop: Event) -> None:
        try:
            self._read_with_reconnect(source, stop)
        except Exception as error:
            self._error = error
            stop.set()

    def _read_with_reconnect(self, source: StreamSource, stop: Event) -> None:
        cursor = self._cursors.get(source.name)
        has_connected = False
        attempts: Counter[int | None] = Counter()  # by HTTP status
        while not stop.is_set():
            connected_at = last_item_at = 0.0
            failure = RemoteError("the server closed the connection")
            try:
                for item in source.stream_items(cursor):
                    last_item_at = time.monotonic()
                    if not connected_at:
                        log.info("%s: connected.", source.name)
                        connected_at, has_connected = last_item_at, True
                    if not self._enqueue_item(source, item, stop):
                        return
                    cursor = item.cursor or cursor
            except RemoteError as error:
                failure = error
            if stop.is_set():
                return
            if failure.status in FATAL_HTTP_STATUSES and not has_connected:
                advice = "Check the URL, the token and its access level"
                raise TocsinError(f"{source.name}: {failure}. {advice} in [collect.{self.name}].")
            if last_item_at - connected_at > BACKOFF_RESET_SECONDS:
                attempts.clear()
            attempts[failure.status] += 1
            backoff_seconds = source.compute_backoff_seconds(failure, attempts[failure.status])
            delay_seconds = max(backoff_seconds, failure.retry_after_seconds)
            log.warning("%s: %s. Retrying in %.1f s.", source.name, failure, delay_seconds)
            stop.wait(delay_seconds * random.uniform(1, 1.1))

    def _enqueue_item(self, source: StreamSource, item: StreamItem, stop: Event) -> bool:
        entry = (source.name, datetime.now(UTC), item)
        while not stop.is_set():
            with suppress(Full):
                self._queue.put(entry, timeout=0.5)
                return True
        return False


class _CursorFile(msgspec.Struct):
    format: int
    cursors: dict[str, str] = {}


def load_cursors(path: Path) -> dict[str, str]:
    """Return the cursors in `path` by connection. Raises TocsinError if it is corrupt or newer."""
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=_CursorFile)
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise TocsinError(f"{path}: {error}. Delete it to start from the current time.") from error
    check_format_version(stored.format, CURSOR_FORMAT_VERSION, path, "cursor file")
    return stored.cursors


def save_cursors(path: Path, cursors: dict[str, str]) -> None:
    """Write `cursors` to `path`. A failure is only logged, as stale cursors just repeat posts."""
    try:
        write_atomically(path, msgspec.json.encode(_CursorFile(CURSOR_FORMAT_VERSION, cursors)))
    except OSError as error:
        log.warning("%s: %s.", path, error.strerror)
