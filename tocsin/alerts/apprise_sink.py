"""The alert sink for chat, e-mail and the other services that Apprise supports."""

import logging
import re
from collections.abc import Sequence

from apprise import Apprise, NotifyFormat, NotifyType

from tocsin.alerts.alert_message import Alert
from tocsin.config.secrets import resolve_secret
from tocsin.config.settings import ReceiverSettings
from tocsin.errors import UsageError
from tocsin.http_client import RemoteError
from tocsin.text.sanitize import MAX_QUOTE_LENGTH, sanitize_text

# Apprise's warnings can include the URL, which contains the password.
logging.getLogger("apprise").disabled = True

_SAFE_URL_PATTERN = re.compile(r"https?://[\w./?&=%:+-]+", re.ASCII)  # as in official reports


class AppriseSink:
    """Sends `receiver`'s alerts to `url` as plain text. Raises UsageError if `url` is invalid."""

    def __init__(self, url: str, receiver: ReceiverSettings) -> None:
        key = f"{receiver.name}.apprise"
        service = Apprise.instantiate(resolve_secret(url, key))
        if service is None:
            raise UsageError(f"{key}: invalid Apprise URL. Check it with `apprise -d`.")
        service.socket_connect_timeout = service.socket_read_timeout = receiver.timeout_seconds
        self._service_name, self._apprise = service.service_name, Apprise(service)

    def send(self, alert: Alert, quotes: Sequence[str]) -> None:
        description = sanitize_text(alert.description)
        report_url = alert.event and alert.event.report_url
        if report_url and _SAFE_URL_PATTERN.fullmatch(report_url):
            description = description.replace("(link)", report_url)
        quote_lines = [f"“{sanitize_text(quote[:MAX_QUOTE_LENGTH])}”" for quote in quotes]
        # These services do not deduplicate retries, so the last line shows the id to the reader.
        body = "\n".join([description, *quote_lines, f"Alert {alert.id}"])
        level = NotifyType.WARNING if alert.kind in ("opened", "notice") else NotifyType.INFO
        if not self._apprise.notify(body, sanitize_text(alert.headline), level, NotifyFormat.TEXT):
            raise RemoteError(f"{self._service_name} did not accept the message")
