"""Selects a receiver's alert sink, and implements the sink that writes CAP files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from tocsin.alerts.alert_message import Alert
from tocsin.alerts.cap_xml import escape_identifier, render_cap_alert
from tocsin.alerts.webhook_sink import WebhookSink
from tocsin.config.settings import ReceiverSettings
from tocsin.http_client import RemoteError
from tocsin.storage.atomic_write import write_atomically


class AlertSink(Protocol):
    """The transport to one receiver."""

    def send(self, alert: Alert, quotes: Sequence[str]) -> None:
        """Deliver `alert` with the post texts `quotes`. Raises RemoteError unless accepted."""


def create_sink(receiver: ReceiverSettings, home: Path) -> AlertSink:
    """Return the sink of `receiver` in `home`. Raises UsageError if its settings are invalid."""
    if receiver.webhook:
        return WebhookSink(receiver.webhook, receiver, home)
    if receiver.apprise:
        from tocsin.alerts.apprise_sink import AppriseSink  # Apprise is slow to import

        return AppriseSink(receiver.apprise, receiver)
    return CapDirectorySink(home / Path(receiver.cap_folder or "").expanduser(), receiver.sender)


class CapDirectorySink:
    """Writes `sender`'s alerts to `directory` for a gateway to poll. A retry replaces its file."""

    def __init__(self, directory: Path, sender: str) -> None:
        self._directory, self._sender = directory, sender

    def send(self, alert: Alert, quotes: Sequence[str]) -> None:
        path = self._directory / f"{escape_identifier(alert.id)}.xml"
        try:
            write_atomically(path, render_cap_alert(alert, self._sender).encode())
        except OSError as error:
            raise RemoteError(f"{self._directory}: {error.strerror}") from error
