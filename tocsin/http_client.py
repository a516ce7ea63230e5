"""HTTP requests. URLs and headers often contain secrets, so error messages include neither."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from http.client import responses
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3

from tocsin.config.secrets import resolve_secret
from tocsin.errors import TocsinError, UsageError
from tocsin.timestamps import SECONDS_PER_HOUR

MAX_LINE_BYTES = 1 << 20
MAX_RETRY_AFTER_SECONDS = SECONDS_PER_HOUR


class RemoteError(TocsinError):
    """A request failed with `cause`. Any response sets `status` and `retry_after_seconds`."""

    def __init__(self, cause: str, status: int | None = None, retry_after_seconds: float = 0):
        super().__init__(cause)
        self.status, self.retry_after_seconds = status, retry_after_seconds


def resolve_url_setting(value: str, key: str, schemes: tuple[str, str] = ("https", "http")) -> str:
    """Resolve the `value` of setting `key`. Raises UsageError unless it is a URL in `schemes`."""
    url = resolve_secret(value, key)
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in schemes and parts.hostname and parts.port != 0:
            return url
    raise UsageError(f"{key}: expected a URL that starts with {schemes[0]}:// or {schemes[1]}://.")


def build_bearer_header(value: str, key: str) -> dict[str, str]:
    """Return the header for the token `value` of setting `key`. Raises UsageError if invalid."""
    token = resolve_secret(value, key)
    if not re.fullmatch(r"[!-~]+", token):
        raise UsageError(f"{key}: the token must be printable ASCII without spaces. Copy it again.")
    return {"Authorization": f"Bearer {token}"}


@contextmanager
def open_http_response(
    method: str, url: str, timeout_seconds: float, **options: Any
) -> Iterator[requests.Response]:
    """Send `method` to `url` with the `options` of `requests`, and yield the unread response.

    Raises RemoteError on a status of 300 or above, a network error, or after `timeout_seconds`.
    """
    # A redirected POST becomes a GET, which would succeed without delivering the body.
    options |= {"allow_redirects": method == "GET", "stream": True}
    try:
        with requests.request(method, url, timeout=timeout_seconds, **options) as response:
            if (status := response.status_code) >= 300:
                cause = f"HTTP {status} {responses.get(status, '')}".strip()
                raise RemoteError(cause, status, parse_retry_after(status, response.headers))
            yield response
    except (OSError, urllib3.exceptions.HTTPError) as error:
        raise RemoteError(describe_root_cause(error)) from None


def iter_response_lines(response: requests.Response) -> Iterator[bytes]:
    """Yield each complete line of `response` on arrival. Raises RemoteError if one is too long."""
    partial_line = b""
    while chunk := response.raw.read1(1 << 16, decode_content=True):
        *lines, partial_line = (partial_line + chunk).split(b"\n")
        yield from map(bytes.strip, lines)
        if len(partial_line) > MAX_LINE_BYTES:
            raise RemoteError(f"a line is longer than {MAX_LINE_BYTES:,} bytes")


def parse_retry_after(status: int, headers: Mapping[str, str]) -> float:
    """Return the seconds to wait: Retry-After, or X's or Mastodon's `headers` on `status` 429."""
    delay = 0.0
    with suppress(ValueError, OverflowError):
        if value := headers.get("Retry-After"):
            date = None if value.isdigit() else parsedate_to_datetime(value)
            delay = date.timestamp() - time.time() if date else int(value)
        elif status == 429 and headers.get("X-Rate-Limit-Remaining") == "0":
            delay = int(headers.get("X-Rate-Limit-Reset", "")) - time.time()
        elif status == 429 and (reset := headers.get("X-RateLimit-Reset")):
            delay = datetime.fromisoformat(reset).timestamp() - time.time()
    return min(max(delay, 0), MAX_RETRY_AFTER_SECONDS)


def describe_root_cause(error: BaseException) -> str:
    """Describe the innermost cause of `error`. The outer exceptions contain the URL."""
    while not isinstance(error, TimeoutError) and (cause := error.__cause__ or error.__context__):
        error = cause
    if isinstance(error, TimeoutError):
        return "no answer in time"
    return getattr(error, "strerror", None) or f"the connection failed ({type(error).__name__})"


def compute_backoff_seconds(initial_seconds: float, max_seconds: float, attempt: int) -> float:
    """Return `initial_seconds`, doubled for each `attempt` after the first, up to `max_seconds`."""
    return min(initial_seconds * (1 << min(attempt - 1, 20)), max_seconds)
