"""The source for a Mastodon server's public timeline, streamed as server-sent events."""

import logging
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from urllib.parse import urlsplit

import msgspec
from requests import Response

from tocsin import http_client
from tocsin.config.settings import MastodonSettings
from tocsin.errors import UsageError
from tocsin.http_client import RemoteError, open_http_response, resolve_url_setting
from tocsin.sources.source_protocol import DeletionNotice, StreamItem
from tocsin.timestamps import SECONDS_PER_HOUR

log = logging.getLogger(__name__)

# Pages have 40 posts and are rate-limited, so a longer catch-up would delay the live posts.
MAX_CATCH_UP_SECONDS = SECONDS_PER_HOUR
UNAVAILABLE_HTTP_STATUSES = {401, 403, 404, 422}


class _MastodonStatusId(msgspec.Struct):
    id: str


class MastodonSource:
    """Streams from `settings.url`, and pages through any gap after the cursor, a status id."""

    name = "mastodon"

    def __init__(self, settings: MastodonSettings) -> None:
        if settings.url is None:
            raise UsageError('set the server in tocsin.toml: collect.mastodon.url = "https://…".')
        self._url = resolve_url_setting(settings.url, "collect.mastodon.url").rstrip("/")
        self._headers = http_client.build_bearer_header(settings.token, "collect.mastodon.token")
        self._timeout = settings.timeout_seconds

    def stream_items(self, cursor: str | None) -> Iterator[StreamItem]:
        # Open the stream first, so that no post is lost between the last page and its start.
        with self._open_url(f"{self._fetch_streaming_url()}/api/v1/streaming/public") as stream:
            for status in self._fetch_missed_statuses(cursor) if cursor else ():
                cursor = _advance_cursor(cursor, status)
                yield StreamItem(status, cursor, is_live=False)
            event = b""
            for line in http_client.iter_response_lines(stream):
                field, _, value = (part.strip() for part in line.partition(b":"))
                if field == b"event":
                    event = value
                elif (field, event) == (b"data", b"update"):
                    cursor = _advance_cursor(cursor, value)
                    yield StreamItem(value, cursor)
                elif (field, event) == (b"data", b"delete"):
                    post_id = value.decode(errors="replace")
                    yield StreamItem(DeletionNotice("delete_post", self.name, post_id))
                elif line:  # such as the keep-alive comment, every 15 seconds
                    yield StreamItem()

    def compute_backoff_seconds(self, error: RemoteError, attempt: int) -> float:
        return http_client.compute_backoff_seconds(0.25, 60, attempt)  # Mastodon specifies none.

    def _fetch_streaming_url(self) -> str:
        """Large servers stream from a separate host, and a redirect there drops the token."""
        host = None
        try:
            with self._open_url(f"{self._url}/api/v2/instance") as response:
                host = urlsplit(response.json()["configuration"]["urls"]["streaming"]).netloc
        except LookupError, TypeError:
            return self._url
        except RemoteError as error:
            if error.status not in UNAVAILABLE_HTTP_STATUSES:
                raise
        return f"{urlsplit(self._url).scheme}://{host}" if host else self._url

    def _fetch_missed_statuses(self, cursor: str) -> Iterator[bytes]:
        # A native Mastodon id is the Unix time in milliseconds, shifted left by 16 bits.
        oldest_id = int((time.time() - MAX_CATCH_UP_SECONDS) * 1000) << 16
        if cursor.isdigit() and 1 << 56 < int(cursor) < oldest_id:
            log.warning("mastodon: fetching only the last hour of this gap.")
            cursor = str(oldest_id)
        while page := self._fetch_page(cursor):
            yield from reversed(page)
            if (newest_id := _advance_cursor(cursor, page[0])) == cursor:
                return
            cursor = newest_id

    def _fetch_page(self, min_id: str) -> list[bytes]:
        url = f"{self._url}/api/v1/timelines/public"
        try:
            with self._open_url(url, min_id=min_id, limit="40") as page:
                return list(map(bytes, msgspec.json.decode(page.content, type=list[msgspec.Raw])))
        except (ValueError, RemoteError) as error:
            if isinstance(error, RemoteError) and error.status not in UNAVAILABLE_HTTP_STATUSES:
                raise
            log.warning("mastodon: cannot fetch the missed posts: %s.", error)
            return []

    def _open_url(self, url: str, **query: str) -> AbstractContextManager[Response]:
        return open_http_response("GET", url, self._timeout, headers=self._headers, params=query)


def _advance_cursor(cursor: str | None, status: bytes) -> str:
    """Return the greater of `cursor` and the id of `status`: federated posts are out of order."""
    try:
        ids = [cursor or "", msgspec.json.decode(status, type=_MastodonStatusId).id]
    except ValueError, RecursionError:
        return cursor or ""
    return max(ids, key=lambda status_id: (len(status_id), status_id))
