import time
from datetime import UTC, datetime
from email.utils import formatdate

import pytest

from tocsin.config.secrets import resolve_secret
from tocsin.errors import UsageError
from tocsin.http_client import build_bearer_header, parse_retry_after

NOW_SECONDS = 1_800_000_000
RESET_TIME = datetime.fromtimestamp(NOW_SECONDS + 90, UTC)


@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [
        (503, {"Retry-After": "90"}, 90),
        (429, {"Retry-After": formatdate(NOW_SECONDS + 90, usegmt=True)}, 90),
        (429, {"X-Rate-Limit-Remaining": "0", "X-Rate-Limit-Reset": str(NOW_SECONDS + 90)}, 90),
        (429, {"X-Rate-Limit-Remaining": "9", "X-Rate-Limit-Reset": str(NOW_SECONDS + 90)}, 0),
        (429, {"X-RateLimit-Reset": RESET_TIME.isoformat()}, 90),
        (500, {"X-RateLimit-Reset": RESET_TIME.isoformat()}, 0),
        (429, {"Retry-After": "9" * 400}, 3600),
        (429, {"Retry-After": "soon"}, 0),
    ],
)
def test_parse_retry_after_supports_every_header_format(status, headers, seconds, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW_SECONDS)
    assert parse_retry_after(status, headers) == seconds


def test_secret_resolves_from_the_environment_a_file_or_a_literal(tmp_path, monkeypatch):
    monkeypatch.setenv("TOCSIN_SOME_TOKEN", "secret")
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfsecret\r\n")
    for setting in "env:TOCSIN_SOME_TOKEN", f"file:{tmp_path / 'token'}", "secret":
        assert resolve_secret(setting, "token") == "secret"


@pytest.mark.parametrize("token", ["hunter2\nX-Other: 1", "Bearer hunter2", "“hunter2”"])
def test_invalid_token_raises_without_revealing_it(token):
    with pytest.raises(UsageError) as error:
        build_bearer_header(token, "token")
    assert "hunter2" not in str(error.value)
