"""The sources for X's API v2: the filtered stream, and the compliance streams of deletions."""

import logging
import math
import time
from collections.abc import Iterator
from itertools import product
from typing import Any

import msgspec

from tocsin import http_client
from tocsin.config.settings import XSettings
from tocsin.errors import UsageError
from tocsin.http_client import RemoteError, compute_backoff_seconds, open_http_response
from tocsin.sources.source_protocol import DeletionNotice, StreamItem, StreamSource
from tocsin.timestamps import SECONDS_PER_MINUTE

log = logging.getLogger(__name__)

STREAM_PATH = "/2/tweets/search/stream"
STREAM_QUERY_FIELDS = {
    "tweet.fields": "author_id,created_at,geo,lang,note_tweet,referenced_tweets",
    "expansions": "author_id,geo.place_id,referenced_tweets.id,referenced_tweets.id.author_id",
    "user.fields": "location,username",
    "place.fields": "full_name,geo",
}
RULE_TAG = "tocsin"
MAX_BACKFILL_MINUTES = 5
COMPLIANCE_PARTITIONS = (1, 2, 3, 4)


def create_x_sources(settings: XSettings) -> list[StreamSource]:
    """Return the filtered stream and, if `settings.deletions`, every compliance partition."""
    partitions = product(("tweets", "users"), COMPLIANCE_PARTITIONS) if settings.deletions else ()
    return [XFilteredStream(settings), *(XComplianceStream(settings, *key) for key in partitions)]


class _XStreamBase:
    """X has no cursor of its own, so the cursor is the Unix time of the last received line."""

    name: str

    def __init__(self, settings: XSettings) -> None:
        self._settings = settings
        self._url = http_client.resolve_url_setting(settings.url, "collect.x.url").rstrip("/")
        self._headers = http_client.build_bearer_header(settings.token, "collect.x.token")

    def compute_backoff_seconds(self, error: RemoteError, attempt: int) -> float:
        """Apply X's documented schedules for rate limits, HTTP errors and network errors."""
        if error.status == 429:
            return compute_backoff_seconds(60, 960, attempt)
        return compute_backoff_seconds(5, 320, attempt) if error.status else min(0.25 * attempt, 16)

    def _read_lines(self, path: str, query: dict[str, str], cursor: str | None) -> Iterator[bytes]:
        if cursor and self._settings.backfill:
            minutes = max(math.ceil((time.time() - float(cursor) + 5) / SECONDS_PER_MINUTE), 1)
            if minutes > MAX_BACKFILL_MINUTES:
                log.warning("%s: X backfills only the last five minutes of this gap.", self.name)
            query = query | {"backfill_minutes": str(min(minutes, MAX_BACKFILL_MINUTES))}
        url, timeout = self._url + path, self._settings.timeout_seconds
        with open_http_response("GET", url, timeout, params=query, headers=self._headers) as stream:
            for line in http_client.iter_response_lines(stream):
                title = not _get_field(line, "data") and _get_field(line, "errors", 0, "title")
                if title:
                    raise RemoteError(f"the server sent the error {title!r}")
                yield line


class XFilteredStream(_XStreamBase):
    """The posts that match the app's rules. X sends an empty keep-alive line every 20 seconds."""

    name = "x"
    _are_rules_synced = False

    def stream_items(self, cursor: str | None) -> Iterator[StreamItem]:
        if not self._are_rules_synced:
            self._sync_rules()
            self._are_rules_synced = True
        for line in self._read_lines(STREAM_PATH, STREAM_QUERY_FIELDS, cursor):
            yield StreamItem(line or None, str(time.time()))

    def _sync_rules(self) -> None:
        """Make the rules with RULE_TAG match the settings, and keep the app's other rules."""
        configured = self._settings.rules
        existing = self._call_rules_api("GET").get("data") or []
        if not configured and not existing:
            raise UsageError("x: the app has no rules, so no post matches. Set collect.x.rules.")
        tagged = [rule for rule in existing if rule.get("tag") == RULE_TAG]
        stale_ids = [rule["id"] for rule in tagged if rule["value"] not in configured]
        if configured and stale_ids:
            self._call_rules_api("POST", json={"delete": {"ids": stale_ids}})
        if missing := sorted(set(configured) - {rule["value"] for rule in existing}):
            new_rules = [{"value": value, "tag": RULE_TAG} for value in missing]
            if errors := self._call_rules_api("POST", json={"add": new_rules}).get("errors"):
                raise UsageError(f"collect.x.rules: X rejected {errors!r}")

    def _call_rules_api(self, method: str, **options: Any) -> Any:
        url, timeout = f"{self._url}{STREAM_PATH}/rules", self._settings.timeout_seconds
        with open_http_response(method, url, timeout, headers=self._headers, **options) as response:
            return response.json()


class XComplianceStream(_XStreamBase):
    """One `partition` of the deletions of `kind`, which is `tweets` or `users`."""

    def __init__(self, settings: XSettings, kind: str, partition: int) -> None:
        super().__init__(settings)
        self.name = f"x-{kind}-{partition}"
        self._path, self._query = f"/2/{kind}/compliance/stream", {"partition": str(partition)}

    def stream_items(self, cursor: str | None) -> Iterator[StreamItem]:
        for line in self._read_lines(self._path, self._query, cursor):
            deletion = None
            if post_id := _get_field(line, "data", "delete", "tweet", "id"):
                deletion = DeletionNotice("delete_post", "twitter", str(post_id))
            elif author_id := _get_field(line, "data", "user_delete", "user", "id"):
                deletion = DeletionNotice("delete_author", "twitter", str(author_id))
            # Never live, because deletions do not show that posts are arriving.
            yield StreamItem(deletion, str(time.time()), is_live=False)


def _get_field(line: bytes, *keys: str | int) -> Any:
    try:
        value = msgspec.json.decode(line)
        for key in keys:
            value = value[key]
    except ValueError, LookupError, TypeError, RecursionError:
        return None
    return value
