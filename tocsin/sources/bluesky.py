"""The source for Bluesky's Jetstream, versions 1 and 2: all public posts, without a token."""

import logging
import time
from collections.abc import Iterator
from datetime import datetime
from itertools import cycle
from urllib.parse import urlencode, urlsplit

import msgspec
from websockets import ConnectionClosed, InvalidStatus, Subprotocol, WebSocketException
from websockets.sync.client import connect

from tocsin import http_client
from tocsin.config.settings import BlueskySettings
from tocsin.http_client import MAX_LINE_BYTES, RemoteError, resolve_url_setting
from tocsin.sources.source_protocol import StreamItem
from tocsin.timestamps import MICROS_PER_SECOND

log = logging.getLogger(__name__)

POST_COLLECTION = "app.bsky.feed.post"
RESUME_OVERLAP_MICROS = 5 * MICROS_PER_SECOND  # servers receive a post at slightly different times


class _JetstreamPayloadHeader(msgspec.Struct, rename="camel"):
    time: datetime | None = None
    witnessed_at: datetime | None = None
    name: str | None = None  # set only in an informational message


class _JetstreamFrameHeader(msgspec.Struct):
    time_us: int = 0
    payload: _JetstreamPayloadHeader = msgspec.field(default_factory=_JetstreamPayloadHeader)
    error: str | None = None


class BlueskySource:
    """Connects to each of `settings.urls` in turn. The cursor is a time, so it is valid on all."""

    name = "bluesky"

    def __init__(self, settings: BlueskySettings) -> None:
        key = "collect.bluesky.urls"
        self._urls = cycle([resolve_url_setting(url, key, ("wss", "ws")) for url in settings.urls])
        self._timeout_seconds = settings.timeout_seconds

    def stream_items(self, cursor: str | None) -> Iterator[StreamItem]:
        cursor_micros = int(cursor or 0)
        live_from = time.time() * MICROS_PER_SECOND - RESUME_OVERLAP_MICROS if cursor_micros else 0
        for record in self._receive_frames(next(self._urls), cursor_micros):
            try:
                frame = msgspec.json.decode(record, type=_JetstreamFrameHeader)
            except ValueError, RecursionError:
                frame = _JetstreamFrameHeader()
            if frame.error:
                raise RemoteError(f"the server sent the error {frame.error!r}")
            if frame.payload.name:
                log.warning("bluesky: the server reports %r.", frame.payload.name)
                continue
            seen_at = frame.payload.witnessed_at or frame.payload.time
            micros = round(seen_at.timestamp() * MICROS_PER_SECOND) if seen_at else frame.time_us
            cursor_micros = max(cursor_micros, micros)
            yield StreamItem(record, str(cursor_micros), is_live=cursor_micros >= live_from)

    def compute_backoff_seconds(self, error: RemoteError, attempt: int) -> float:
        return http_client.compute_backoff_seconds(0.25, 30, attempt)  # Jetstream specifies none.

    def _receive_frames(self, url: str, cursor_micros: int) -> Iterator[bytes]:
        parts = urlsplit(url)
        is_version_1 = parts.path.rstrip("/").endswith("/subscribe")
        query: dict[str, object] = {"collections": POST_COLLECTION, "kinds": ["commit", "account"]}
        if is_version_1:
            query = {"wantedCollections": POST_COLLECTION}
        # Without this, one oversized record would break every connection that resumes before it.
        query["maxMessageSizeBytes"] = MAX_LINE_BYTES
        if cursor_micros:
            query["cursor"] = cursor_micros - RESUME_OVERLAP_MICROS
        try:
            with connect(
                f"{url}{'&' if parts.query else '?'}{urlencode(query, doseq=True)}",
                subprotocols=None if is_version_1 else [Subprotocol("xrpc.v1.json")],
                open_timeout=self._timeout_seconds,
                close_timeout=1,
                ping_interval=None,
                max_size=2 * MAX_LINE_BYTES,
            ) as socket:
                while True:
                    yield socket.recv(self._timeout_seconds, decode=False)
        except InvalidStatus as error:
            status = error.response.status_code
            delay_seconds = http_client.parse_retry_after(status, error.response.headers)
            # Without `status` this is never fatal: no token is used, and the next server may work.
            raise RemoteError(f"HTTP {status}", retry_after_seconds=delay_seconds) from None
        except ConnectionClosed:
            return
        except (OSError, WebSocketException) as error:
            raise RemoteError(http_client.describe_root_cause(error)) from None
