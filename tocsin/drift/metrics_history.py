"""The stored weekly metrics of `tocsin drift`, which track drift over time."""

from collections.abc import Iterable
from datetime import datetime

import msgspec

from tocsin.errors import TocsinError
from tocsin.retraining.model_registry import REGISTRY_DIRECTORY
from tocsin.storage.protocol import Storage

_METRICS_FILE = f"{REGISTRY_DIRECTORY}/drift.json"


class WeeklyDriftMetrics(msgspec.Struct, frozen=True):
    """An output row of `tocsin drift`."""

    topic: str
    until: datetime
    posts: int
    labels: int
    divergence: float | None
    filter_accuracy: float | None
    pool_accuracy: float | None
    drifted: bool


def read_weekly_metrics(storage: Storage) -> list[WeeklyDriftMetrics]:
    """Return the metrics on `storage`, oldest first. Raises TocsinError if the file is corrupt."""
    content = storage.read_bytes(_METRICS_FILE) or b"[]"
    try:
        return msgspec.json.decode(content, type=list[WeeklyDriftMetrics])
    except msgspec.DecodeError as error:
        path = storage.resolve_path(_METRICS_FILE)
        raise TocsinError(f"{path}: damaged ({error}). Delete it.") from error


def save_weekly_metrics(storage: Storage, rows: Iterable[dict[str, object]]) -> None:
    """Add `rows` to `storage`, replacing those of the same topic and ISO week."""
    if new := msgspec.convert(list(rows), list[WeeklyDriftMetrics]):
        weeks = read_weekly_metrics(storage) + new
        latest = {(week.until.isocalendar()[:2], week.topic): week for week in weeks}
        weeks = [latest[key] for key in sorted(latest)]
        storage.write_atomically(_METRICS_FILE, msgspec.json.encode(weeks))
