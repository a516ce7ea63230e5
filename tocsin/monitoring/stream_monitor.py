"""Monitors a running stream, so that an outage is not mistaken for an absence of events."""

import logging
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from threading import Event, RLock, Thread
from typing import Self

import msgspec

from tocsin.alerts.outbox import Outbox
from tocsin.config.settings import MonitoringSettings
from tocsin.http_client import RemoteError, open_http_response, resolve_url_setting
from tocsin.monitoring import status_file
from tocsin.monitoring.metrics_server import StreamMetrics, serve_metrics
from tocsin.monitoring.status_file import StreamProblem, StreamStatus, format_utc_time
from tocsin.sources.recording_replay import REPLAY_SOURCE_NAME
from tocsin.storage.atomic_write import write_atomically

log = logging.getLogger(__name__)

CHECK_INTERVAL_SECONDS = 1
SOURCE_EXPIRY = timedelta(days=7)  # a source that is silent for this long is no longer expected
DISK_RECOVERY_FACTOR = 1.2  # hysteresis on `min_free_gb`, so that the notice does not flap
RECOVERY_MESSAGES = {
    "stream": "The stream is making progress again.",
    "disk": "The disk has room again.",
    "source": "Source {} is back.",
}


class StreamMonitor:
    """Updates the metrics and `home`'s status per `settings`, and sends notices to `outbox`."""

    def __init__(self, home: Path, settings: MonitoringSettings, outbox: Outbox) -> None:
        self._home, self._settings, self._outbox = home, settings, outbox
        url = settings.heartbeat_url
        self._heartbeat_url = resolve_url_setting(url, "monitoring.heartbeat_url") if url else ""
        self._metrics = StreamMetrics()
        self._status = self._restore_status()
        self._lock, self._stop, self._exit_stack = RLock(), Event(), ExitStack()
        self.port: int | None = None

    def __enter__(self) -> Self:
        settings = self._settings
        self._home.mkdir(parents=True, exist_ok=True)
        if settings.port is not None:
            server = serve_metrics(settings.host, settings.port, self._metrics, self.get_health)
            self.port = self._exit_stack.enter_context(server)
            log.info("Serving /metrics and /health on %s:%d.", settings.host, self.port)
        self._start_periodic_task(self.refresh_status, CHECK_INTERVAL_SECONDS)
        if self._heartbeat_url:
            self._start_periodic_task(self._send_heartbeat, settings.heartbeat_seconds)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._exit_stack.close()
        with self._lock:
            self._status.running = False
            _run_and_log_error(self._save_status)

    def record_progress(
        self,
        post_count: int = 0,
        reject_count: int = 0,
        last_post_at: datetime | None = None,
        heartbeats: Mapping[str, datetime] | None = None,
    ) -> None:
        """Record a finished batch (`heartbeats` has each source's latest), or an idle poll."""
        now = datetime.now(UTC)
        heartbeats = heartbeats or {}
        self._metrics.post_counter.inc(post_count)
        self._metrics.reject_counter.inc(reject_count)
        live_times = [time for source, time in heartbeats.items() if source != REPLAY_SOURCE_NAME]
        if arrived_at := max(live_times, default=last_post_at):
            self._metrics.lag_seconds.set(max((now - arrived_at).total_seconds(), 0))
        with self._lock:
            self._status.progress_at = now
            self._status.sources |= dict.fromkeys(heartbeats, now)
            if last_post_at:
                self._status.last_post_at = min(last_post_at, now)

    def get_live_time(self) -> datetime | None:
        """Return the reference time for alert delays, or None if a replay is the only source."""
        with self._lock:
            active_sources = self._status.sources.keys() - self._find_silent_sources()
        return None if active_sources == {REPLAY_SOURCE_NAME} else datetime.now(UTC)

    def get_health(self) -> tuple[bool, list[str]]:
        """Return whether an event could be detected now, and a message for each problem."""
        with self._lock:
            status = self._status
            all_silent = status.sources and self._find_silent_sources() == status.sources.keys()
            return not (all_silent or status.is_stalled()), list(self._detect_problems().values())

    def refresh_status(self) -> None:
        """Update the metrics and the status file, and notify when a problem begins or ends."""
        with self._lock:
            status = self._status
            now = datetime.now(UTC)
            for source, last_seen_at in list(status.sources.items()):
                if now - last_seen_at > SOURCE_EXPIRY:
                    del status.sources[source]
                    status.problems.pop(f"source-{source}", None)
            self._update_gauges()
            messages = self._detect_problems()
            for key in status.problems.keys() - messages.keys():
                kind, _, source = key.partition("-")
                text = RECOVERY_MESSAGES[kind].format(source)
                self._send_notice(key, status.problems[key].since, "over", text, logging.INFO)
                del status.problems[key]
            for key in messages.keys() - status.problems.keys():
                self._send_notice(key, now, "began", messages[key], logging.WARNING)
                status.problems[key] = StreamProblem(messages[key], now)
            self._save_status()

    def _detect_problems(self) -> dict[str, str]:
        messages = {}
        for source in self._find_silent_sources():
            since = format_utc_time(self._status.sources[source])
            messages[f"source-{source}"] = f"Source {source} is silent since {since}."
        if self._status.is_stalled():
            messages["stream"] = self._status.format_stall_message()
        free_gb = shutil.disk_usage(self._home).free / 1e9
        factor = DISK_RECOVERY_FACTOR if "disk" in self._status.problems else 1
        if free_gb < self._settings.min_free_gb * factor:
            advice = "Free some, or shorten the retention."
            messages["disk"] = f"The disk is filling: {free_gb:.1f} GB left. {advice}"
        return messages

    def _find_silent_sources(self) -> set[str]:
        # Relative to the last batch, because a stalled stream reads no heartbeats.
        cutoff = self._status.progress_at - timedelta(seconds=self._settings.silence_seconds)
        return {source for source, seen_at in self._status.sources.items() if seen_at < cutoff}

    def _send_notice(self, key: str, since: datetime, stage: str, text: str, level: int) -> None:
        self._outbox.enqueue_notice(f"{key}-{since:%Y%m%dT%H%M%S%f}-{stage}", key, text)
        log.log(level, "%s", text)

    def _update_gauges(self) -> None:
        status, metrics = self._status, self._metrics
        metrics.progress_time.set(status.progress_at.timestamp())
        metrics.last_post_time.set(status.last_post_at.timestamp() if status.last_post_at else 0)
        metrics.disk_free_bytes.set(shutil.disk_usage(self._home).free)
        for source, last_seen_at in status.sources.items():
            metrics.source_time.labels(source).set(last_seen_at.timestamp())
        for receiver in self._outbox.receivers:
            metrics.outbox_depth.labels(receiver.name).set(self._outbox.count_pending(receiver))

    def _restore_status(self) -> StreamStatus:
        """Expect the previous run's sources, and restart the timeout of those that were active."""
        now = datetime.now(UTC)
        status = StreamStatus(progress_at=now, stall_seconds=self._settings.stall_seconds)
        if saved := status_file.read_status(self._home):
            status.last_post_at, status.problems = saved.last_post_at, saved.problems
            status.problems.pop(f"source-{REPLAY_SOURCE_NAME}", None)
            for name in saved.sources.keys() - {REPLAY_SOURCE_NAME}:
                status.sources[name] = saved.sources[name] if saved.is_source_silent(name) else now
        return status

    def _save_status(self) -> None:
        path = self._home / status_file.STATUS_FILE_NAME
        write_atomically(path, msgspec.json.encode(self._status))

    def _send_heartbeat(self) -> None:
        if self.get_health()[0]:
            with open_http_response("GET", self._heartbeat_url, timeout_seconds=10):
                pass

    def _start_periodic_task(self, task: Callable[[], None], interval_seconds: float) -> None:
        def run_loop() -> None:
            cause = _run_and_log_error(task)
            while not self._stop.wait(interval_seconds):
                cause = _run_and_log_error(task, previous_cause=cause)

        thread = Thread(target=run_loop, name="monitor", daemon=True)
        thread.start()
        self._exit_stack.callback(thread.join, 2)


def _run_and_log_error(task: Callable[[], None], previous_cause: str = "") -> str:
    """Run `task`. Return the cause of its failure, and log it unless it is `previous_cause`."""
    try:
        task()
    except (OSError, RemoteError) as error:
        cause = getattr(error, "strerror", None) or f"heartbeat_url: {error}"
        if cause != previous_cause:
            log.warning("Monitoring: %s.", cause)
        return cause
    return ""
