"""The alert sink for webhooks, signed according to the Standard Webhooks specification."""

import base64
import re
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import standardwebhooks
from filelock import FileLock

from tocsin.alerts.alert_message import Alert
from tocsin.alerts.cap_xml import escape_identifier, render_cap_alert
from tocsin.config.secrets import resolve_secret
from tocsin.config.settings import ReceiverSettings
from tocsin.errors import UsageError
from tocsin.http_client import open_http_response, resolve_url_setting
from tocsin.storage.atomic_write import write_atomically

_SECRET_PATTERN = re.compile(r"(whsec_)?([A-Za-z0-9+/]{4}){4,}([A-Za-z0-9+/]{2,3}={0,2})?")


class WebhookSink:
    """Posts `receiver`'s alerts to `url` as JSON or CAP. The default secret is stored in `home`."""

    def __init__(self, url: str, receiver: ReceiverSettings, home: Path) -> None:
        self._url = resolve_url_setting(url, f"{receiver.name}.webhook")
        self._receiver = receiver
        key = f"{receiver.name}.secret"
        setting = receiver.secret or f"file:{ensure_secret_file(receiver, home)}"
        secret = resolve_secret(setting, key)
        if not _SECRET_PATTERN.fullmatch(secret):
            expected = '"whsec_" and 16 or more characters of base64'
            raise UsageError(f"{key}: expected {expected}. Omit it to use a generated secret.")
        self._signer = standardwebhooks.Webhook(secret)

    def send(self, alert: Alert, quotes: Sequence[str]) -> None:
        is_cap = self._receiver.format == "cap"
        sender, timeout_seconds = self._receiver.sender, self._receiver.timeout_seconds
        body = render_cap_alert(alert, sender).encode() if is_cap else _encode_json(alert, quotes)
        message_id = escape_identifier(alert.id)
        now = datetime.now(UTC)
        headers = {
            "Content-Type": "application/cap+xml" if is_cap else "application/json",
            "webhook-id": message_id,  # lets the receiver deduplicate retries
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(message_id, now, body.decode()),
        }
        with open_http_response("POST", self._url, timeout_seconds, data=body, headers=headers):
            pass  # Any 2xx response accepts the alert.


def ensure_secret_file(receiver: ReceiverSettings, home: Path) -> Path:
    """Return the file in `home` with the default secret of `receiver`, generated on first use."""
    path = home / "secrets" / f"{receiver.name}.txt"
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(path.with_name(".lock")):
        if not path.exists():
            write_atomically(path, b"whsec_%s\n" % base64.b64encode(secrets.token_bytes(32)), 0o600)
    return path


def _encode_json(alert: Alert, quotes: Sequence[str]) -> bytes:
    payload = {
        "id": alert.id,
        "type": alert.kind,
        "timestamp": alert.created_at,
        "delayed": alert.delayed,
        "replayed": alert.replayed,
        "headline": alert.headline,
        "description": alert.description,
        "event": alert.event,
        "quotes": quotes,
    }
    return msgspec.json.encode(payload)
