"""`status.json`: the stream's latest status, for commands that run concurrently or later."""

from datetime import UTC, datetime
from pathlib import Path

import msgspec

from tocsin.storage.factory import open_storage

STATUS_FILE_NAME = "status.json"
STATUS_FORMAT_VERSION = 1


class StreamProblem(msgspec.Struct, frozen=True):
    """A condition that prevents event detection, or soon will."""

    text: str
    since: datetime


class StreamStatus(msgspec.Struct, kw_only=True):
    """The content of `status.json`. All times except `last_post_at` are wall-clock times."""

    format: int = STATUS_FORMAT_VERSION
    running: bool = True
    progress_at: datetime  # when the stream last finished a batch, or polled and was idle
    stall_seconds: float
    last_post_at: datetime | None = None
    sources: dict[str, datetime] = {}  # when the stream last read each source's heartbeat
    problems: dict[str, StreamProblem] = {}

    def is_stalled(self) -> bool:
        """Return whether the stream has made no progress for more than `stall_seconds`."""
        return (datetime.now(UTC) - self.progress_at).total_seconds() > self.stall_seconds

    def is_source_silent(self, source: str) -> bool:
        """Return whether the stream has reported that `source` sends no heartbeats."""
        return f"source-{source}" in self.problems

    def list_warnings(self) -> list[str]:
        """Return the reasons why the stored events may be incomplete."""
        if not self.running:
            return [f"The stream stopped at {format_utc_time(self.progress_at)}."]
        if self.is_stalled():
            return [self.format_stall_message()]
        return [problem.text for problem in self.problems.values()]

    def format_stall_message(self) -> str:
        """Return the warning for a stream that hangs or has crashed."""
        return f"The stream has stalled: no progress since {format_utc_time(self.progress_at)}."


def read_status(home: Path) -> StreamStatus | None:
    """Return the status of the stream in `home`, or None if the file is missing or corrupt."""
    try:
        content = open_storage(home).read_bytes(STATUS_FILE_NAME)
        return msgspec.json.decode(content or b"", type=StreamStatus)
    except NotADirectoryError, ValueError:
        return None


def read_stream_warnings(home: Path) -> list[str]:
    """Return the warnings of the stream in `home`, or none if no stream has run there."""
    return status.list_warnings() if (status := read_status(home)) else []


def format_utc_time(timestamp: datetime) -> str:
    """Return the UTC `timestamp` in ISO 8601, truncated to seconds."""
    return f"{timestamp:%Y-%m-%dT%H:%M:%SZ}"
