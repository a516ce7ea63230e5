"""Lists of events, and the health of the stream that detects them."""

import time
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_hexdigest

from tocsin.dashboard import JsonObject
from tocsin.dashboard.context import ViewContext
from tocsin.dashboard.http.request_schemas import EventFilterQuery, EventPageQuery, parse_list
from tocsin.detection.event import Event
from tocsin.monitoring.status_file import read_status
from tocsin.timestamps import TimeRange

POLL_INTERVAL_SECONDS = 0.1
_MAX_CLOSED_EVENTS = 20
_NO_STREAM_MESSAGE = "No stream has run in this home, so no new event will appear."


class StatusSnapshot(NamedTuple):
    """The body of /api/now. `token` changes with `events`, or the state or problems of `health`."""

    token: str
    health: JsonObject
    events: list[Event]


class StatusPoller:
    """Reads the status of `context` at a bounded rate, however many clients are polling."""

    def __init__(self, context: ViewContext) -> None:
        self._context, self._lock = context, Lock()
        self._snapshot: StatusSnapshot | None = None
        self._read_at = self._expires_at = 0.0

    def get_snapshot(self, *, force_refresh: bool = False) -> StatusSnapshot:
        """Return a recent status or, if `force_refresh`, one that was read after this call."""
        requested_at = time.monotonic()
        with self._lock:
            valid_until = self._read_at if force_refresh else self._expires_at
            if self._snapshot is None or requested_at > valid_until:
                self._read_at = time.monotonic()
                events = list_current_events(self._context)
                health = get_stream_health(self._context.home_path)
                content = msgspec.json.encode((events, health["state"], health["problems"]))
                self._snapshot = StatusSnapshot(xxh3_64_hexdigest(content), health, events)
                # A slow storage, such as a NameNode, is busy for at most half of the time.
                read_seconds = time.monotonic() - self._read_at
                self._expires_at = self._read_at + max(POLL_INTERVAL_SECONDS, 2 * read_seconds)
            return self._snapshot


def list_current_events(context: ViewContext) -> list[Event]:
    """Return the open events and the latest closed ones in `context`, newest first."""
    events = context.warehouse.events()[::-1]
    closed_ids = [event.id for event in events if event.status == "closed"][:_MAX_CLOSED_EVENTS]
    return [event for event in events if event.status == "open" or event.id in closed_ids]


def get_events_page(context: ViewContext, query: EventPageQuery) -> JsonObject:
    """Return a page of the events that match `query`, and their total."""
    events = list_matching_events(context, query)
    return {"events": events[query.offset :][: query.limit], "total": len(events)}


def list_matching_events(context: ViewContext, query: EventFilterQuery) -> list[Event]:
    """Return the events that match `query`, newest first."""
    events = list_events(context, query.to_time_range(), query.topic)
    return [event for event in events if query.status in (None, event.status)]


def list_events(context: ViewContext, time_range: TimeRange, topic_list: str) -> list[Event]:
    """Return the events in `time_range` and `topic_list` (all, if it is empty), newest first."""
    topics, events = parse_list(topic_list), []
    for event in reversed(context.warehouse.events()):
        ended_at = None if event.status == "open" else event.closed_at or event.last_post_at
        is_in_range = TimeRange.from_datetimes(event.started_at, ended_at).overlaps(time_range)
        if is_in_range and (not topics or event.topic in topics):
            events.append(event)
    return events


def get_stream_health(home_path: Path) -> JsonObject:
    """Return the `health` of /api/now, from the stream's status file in `home_path`."""
    if (status := read_status(home_path)) is None:
        stream: JsonObject = {"state": "never", "progress_at": None, "last_post_at": None}
        return {"state": "down", "stream": stream, "sources": [], "problems": [_NO_STREAM_MESSAGE]}
    state = "stopped" if not status.running else "stalled" if status.is_stalled() else "running"
    stream = {"state": state, "progress_at": status.progress_at}
    stream["last_post_at"] = status.last_post_at
    sources = []
    for name, heartbeat_at in sorted(status.sources.items()):
        source_state = "silent" if status.is_source_silent(name) else "ok"
        source_state = source_state if state == "running" else "unknown"
        sources.append({"name": name, "state": source_state, "heard_at": heartbeat_at})
    is_down = state != "running" or (sources and all(map(status.is_source_silent, status.sources)))
    problems = status.list_warnings()
    overall_state = "down" if is_down else "degraded" if problems else "ok"
    return {"state": overall_state, "stream": stream, "sources": sources, "problems": problems}
