"""Delivers alerts from the outbox to the receivers, at least once each."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Self

from filelock import FileLock, Timeout
from msgspec.structs import replace

from tocsin.alerts.alert_message import Alert
from tocsin.alerts.outbox import DELAY_THRESHOLD, Outbox
from tocsin.alerts.sink_factory import create_sink
from tocsin.config.settings import ReceiverSettings
from tocsin.detection.event import Event
from tocsin.http_client import RemoteError, compute_backoff_seconds

log = logging.getLogger(__name__)

QuoteFetcher = Callable[[Event], Sequence[str]]
MAX_QUOTES = 5
POLL_INTERVAL_SECONDS = 0.5  # for retries, and for alerts that another process enqueues
SHUTDOWN_TIMEOUT_SECONDS = 3


class AlertDispatcher:
    """Drains `outbox` with one thread per receiver, so an unreachable one blocks nothing else.

    `fetch_quotes` returns an event's first posts and is called at send time. The outbox therefore
    stores no post text, and a retry omits deleted posts. Raises UsageError for an invalid receiver.
    """

    def __init__(self, outbox: Outbox, fetch_quotes: QuoteFetcher = lambda event: ()) -> None:
        self._outbox = outbox
        self._workers = [_DeliveryWorker(outbox, r, fetch_quotes) for r in outbox.receivers]
        self._stop = threading.Event()
        self._threads = [
            threading.Thread(target=worker.run_loop, args=(self._stop,), name="alerts", daemon=True)
            for worker in self._workers
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for enqueued in self._outbox.enqueued_signals.values():
            enqueued.set()
        deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
        for thread in self._threads:
            thread.join(deadline - time.monotonic())

    def deliver_pending(self) -> int:
        """Attempt each pending alert once, in this thread. Return the number still pending."""
        for worker in self._workers:
            worker.deliver_due_alerts(due_by=float("inf"))
        return sum(map(self._outbox.count_pending, self._outbox.receivers))


class _DeliveryWorker:
    def __init__(self, outbox: Outbox, receiver: ReceiverSettings, fetcher: QuoteFetcher) -> None:
        self._outbox, self._receiver, self._quote_fetcher = outbox, receiver, fetcher
        self._sink = create_sink(receiver, outbox.home)
        self._lock = FileLock(outbox.directory / receiver.name / ".courier", timeout=0)
        self._failure_counts: Counter[str] = Counter()
        self._retry_times: dict[str, float] = {}
        self._paused_until = 0.0  # from the receiver's Retry-After header

    def run_loop(self, stop: threading.Event) -> None:
        enqueued = self._outbox.enqueued_signals[self._receiver.name]
        is_last_iteration = False
        while not is_last_iteration:
            enqueued.clear()
            is_last_iteration = stop.is_set()
            try:
                self.deliver_due_alerts(due_by=time.monotonic())
            except Exception as error:
                log.error("%s: cannot process the outbox: %s", self._receiver.name, error)
                stop.wait(10)
            if not stop.is_set():
                enqueued.wait(POLL_INTERVAL_SECONDS)

    def deliver_due_alerts(self, due_by: float) -> None:
        """Attempt once each alert that is due by `due_by`, unless another process has the lock."""
        failed_ids: set[str] = set()
        with suppress(Timeout), self._lock:
            while self._paused_until <= due_by and (alert := self._pick_alert(due_by, failed_ids)):
                if not self._attempt_delivery(alert):
                    failed_ids.add(alert.id)

    def _pick_alert(self, due_by: float, failed_ids: set[str]) -> Alert | None:
        oldest_by_subject: dict[str, Alert] = {}
        for alert in self._outbox.list_pending(self._receiver):
            oldest_by_subject.setdefault(alert.subject, alert)
        candidates = (alert for alert in oldest_by_subject.values() if alert.id not in failed_ids)
        due = (alert for alert in candidates if self._retry_times.get(alert.id, 0) <= due_by)
        # A new alert has priority over those that the receiver has already rejected.
        return min(due, key=lambda alert: self._failure_counts[alert.id] > 0, default=None)

    def _attempt_delivery(self, alert: Alert) -> bool:
        """Send `alert`, and return whether it is no longer pending."""
        age = datetime.now(UTC) - alert.created_at
        alert = replace(alert, delayed=alert.delayed or age > DELAY_THRESHOLD)
        try:
            self._sink.send(alert, self._fetch_quotes(alert))
        except Exception as error:  # An alert that crashes its sink must not block later alerts.
            if not isinstance(error, RemoteError):
                error = RemoteError(f"the sink raised {type(error).__name__}")
            if age < timedelta(hours=self._receiver.retry_hours):
                self._schedule_retry(alert, error)
                return False
            log.error("%s: %s expired after retry_hours: %s.", self._receiver.name, alert.id, error)
            self._outbox.record_outcome(self._receiver, alert, "expired")
        else:
            log.info("%s: delivered %s.", self._receiver.name, alert.id)
            self._outbox.record_outcome(self._receiver, alert, "sent")
        del self._failure_counts[alert.id]
        self._retry_times.pop(alert.id, None)
        return True

    def _schedule_retry(self, alert: Alert, error: RemoteError) -> None:
        self._failure_counts[alert.id] += 1
        attempt = self._failure_counts[alert.id]
        self._retry_times[alert.id] = time.monotonic() + compute_backoff_seconds(0.5, 60, attempt)
        self._paused_until = time.monotonic() + error.retry_after_seconds
        if attempt.bit_count() == 1:  # a power of two
            name = self._receiver.name
            log.warning("%s: %s. %s is still pending (attempt %d).", name, error, alert.id, attempt)

    def _fetch_quotes(self, alert: Alert) -> Sequence[str]:
        if alert.event is None or alert.kind != "opened" or not self._receiver.quotes:
            return ()
        try:
            return self._quote_fetcher(alert.event)[:MAX_QUOTES]
        except Exception as error:
            log.warning("Sending %s without quotes: %s", alert.id, error)
            return ()
