"""The durable record of each receiver's pending and delivered alerts.

Each alert is one immutable file, in `outbox/RECEIVER/pending` and then in `sent` or `expired`. A
delivery is recorded by a rename, which also succeeds on a full disk.
"""

import logging
import threading
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import count, product, takewhile
from pathlib import Path
from typing import Literal, get_args
from urllib.parse import quote

import msgspec
from filelock import FileLock

from tocsin.alerts import alert_message
from tocsin.alerts.alert_message import Alert, AlertReference, build_alert_id
from tocsin.alerts.routing import get_due_alert_kinds
from tocsin.config.settings import ReceiverSettings
from tocsin.detection.event import Event
from tocsin.errors import check_format_version
from tocsin.storage.atomic_write import rename_and_fsync, write_atomically

log = logging.getLogger(__name__)

OutboxState = Literal["pending", "sent", "expired"]
# In transition order, so that a lookup cannot miss an alert that is renamed concurrently.
OUTBOX_STATES: tuple[OutboxState, ...] = ("pending", "sent", "expired")
DELAY_THRESHOLD = timedelta(minutes=2)


class _AlertFileHeader(msgspec.Struct):
    format: int


class Outbox:
    """The queues of `receivers` in `home`. Enqueuing is idempotent, offline and process-safe."""

    def __init__(self, home: Path, receivers: Sequence[ReceiverSettings]) -> None:
        self.home, self.receivers = home, receivers
        self.directory = home / "outbox"
        self.enqueued_signals = {receiver.name: threading.Event() for receiver in receivers}
        self._lock = FileLock(self.directory / ".lock")
        for receiver in receivers:
            for state in OUTBOX_STATES:
                (self.directory / receiver.name / state).mkdir(parents=True, exist_ok=True)

    def enqueue_alerts(self, events: Iterable[Event], now: datetime | None) -> None:
        """Enqueue the alerts that are due for `events`.

        Alerts are `replayed` if `now` is None, and `delayed` if the event opened long before `now`.
        """
        for event, receiver in product(events, self.receivers):
            with self._lock:
                self._route_event(receiver, event, now)

    def enqueue_follow_ups(self, events: Iterable[Event]) -> None:
        """Enqueue the alerts that are due for `events`, for receivers with an `opened` alert."""
        for event, receiver in product(events, self.receivers):
            with self._lock:
                if self._find_alert(receiver, build_alert_id(event, "opened")):
                    self._route_event(receiver, event, now=None)

    def enqueue_notice(self, alert_id: str, subject: str, text: str) -> None:
        """Enqueue the operational notice `text` under `subject`, unless `alert_id` exists."""
        now = datetime.now(UTC)
        notice = Alert(id=alert_id, kind="notice", subject=subject, created_at=now, notice=text)
        for receiver in self.receivers:
            with self._lock:
                if receiver.notices and self._find_alert(receiver, alert_id) is None:
                    self._write_pending(receiver, notice)

    def list_pending(self, receiver: ReceiverSettings) -> list[Alert]:
        """Return the alerts that `receiver` has not accepted yet, oldest first."""
        alerts = filter(None, map(_read_alert, self._list_pending_paths(receiver)))
        return sorted(alerts, key=lambda alert: (alert.created_at, len(alert.earlier)))

    def count_pending(self, receiver: ReceiverSettings) -> int:
        """Return the number of alerts that `receiver` has not accepted yet."""
        return len(self._list_pending_paths(receiver))

    def record_outcome(self, receiver: ReceiverSettings, alert: Alert, state: OutboxState) -> None:
        """Move the pending `alert` of `receiver` to the final `state`."""
        pending_path = self._get_path(receiver, "pending", alert.id)
        rename_and_fsync(pending_path, self._get_path(receiver, state, alert.id))

    def _route_event(self, receiver: ReceiverSettings, event: Event, now: datetime | None) -> None:
        history = self._read_history(receiver, event)
        is_late = event.delayed or (now is not None and now - event.alerted_at > DELAY_THRESHOLD)
        for kind in get_due_alert_kinds(receiver, event, history):
            alert = Alert(
                id=build_alert_id(event, kind, 1 + sum(prior.kind == kind for prior in history)),
                kind=kind,
                subject=event.id,
                created_at=max([datetime.now(UTC), *(prior.created_at for prior in history)]),
                event=event,
                earlier=tuple(AlertReference(prior.id, prior.created_at) for prior in history),
                delayed=is_late and not history,
                replayed=history[0].replayed if history else now is None,
            )
            self._write_pending(receiver, alert)
            history.append(alert)

    def _read_history(self, receiver: ReceiverSettings, event: Event) -> list[Alert]:
        history: list[Alert] = []
        for kind in get_args(alert_message.EventAlertKind):
            alerts = (self._find_alert(receiver, build_alert_id(event, kind, n)) for n in count(1))
            history += filter(None, takewhile(bool, alerts))
        return sorted(history, key=lambda alert: len(alert.earlier))

    def _write_pending(self, receiver: ReceiverSettings, alert: Alert) -> None:
        write_atomically(self._get_path(receiver, "pending", alert.id), msgspec.json.encode(alert))
        self.enqueued_signals[receiver.name].set()

    def _find_alert(self, receiver: ReceiverSettings, alert_id: str) -> Alert | None:
        paths = (self._get_path(receiver, state, alert_id) for state in OUTBOX_STATES)
        return next(filter(None, map(_read_alert, paths)), None)

    def _list_pending_paths(self, receiver: ReceiverSettings) -> list[Path]:
        return list((self.directory / receiver.name / "pending").glob("[!.]*.json"))

    def _get_path(self, receiver: ReceiverSettings, state: OutboxState, alert_id: str) -> Path:
        return self.directory / receiver.name / state / f"{quote(alert_id, safe='')}.json"


def _read_alert(path: Path) -> Alert | None:
    try:
        content = path.read_bytes()
        version = msgspec.json.decode(content, type=_AlertFileHeader).format
        check_format_version(version, alert_message.ALERT_FORMAT_VERSION, path, "alert")
        return msgspec.json.decode(content, type=Alert)
    except FileNotFoundError:
        return None
    except ValueError as error:  # A corrupt file must stop neither detection nor later alerts.
        damaged_path = path.replace(path.with_suffix(".damaged"))
        log.error("Moved an invalid alert file to %s: %s", damaged_path, error)
        return None
