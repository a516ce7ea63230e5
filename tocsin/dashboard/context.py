"""The state that all views share: one home and its caches."""

from collections.abc import Callable
from pathlib import Path
from threading import Condition
from typing import Any

from cachetools import TTLCache, cached

from tocsin.config.settings import Settings
from tocsin.dashboard.queries.deadlines import BackgroundResultCache
from tocsin.dashboard.queries.file_cache import CachedSnapshot, ParquetFileCache
from tocsin.detection.event import Event
from tocsin.errors import UsageError
from tocsin.retraining.model_registry import ModelRegistry
from tocsin.timestamps import TimeRange
from tocsin.warehouse import Warehouse
from tocsin.warehouse.table_definitions import POSTS

_MODEL_TTL_SECONDS = 10


class NotFoundError(UsageError):
    """The requested event or post is not stored."""


class ViewContext:
    """The warehouse at `home_path`, with its `settings` and caches. Thread-safe."""

    def __init__(self, home_path: Path, settings: Settings) -> None:
        self.home_path, self.settings = home_path, settings
        self.warehouse = Warehouse.open(home_path)
        self.store = self.warehouse.store
        self.model_registry = ModelRegistry(self.store, settings.model)
        self.file_cache = ParquetFileCache(self.store, settings.dashboard.cache_mb)
        self.event_posts_cache = BackgroundResultCache[Any](max_entries=6)
        self.response_cache = BackgroundResultCache[Any](max_entries=1000)
        cache_model = cached(TTLCache(1, _MODEL_TTL_SECONDS), condition=Condition())
        self.get_current_model = cache_model(self.model_registry.load_serving_model)

    def read_with_retry[*Args, Result](
        self, read: Callable[[CachedSnapshot, *Args], Result], *args: *Args
    ) -> Result:
        """Return `read(snapshot, *args)`. It may run twice, and never blocks a stream's commits."""
        return self.store.read_with_retry(
            lambda tables: read(CachedSnapshot(tables, self.file_cache), *args),
            may_block_commits=False,
        )

    def get_event(self, event_id: str) -> Event:
        """Return the latest revision of `event_id`. Raises NotFoundError if there is none."""
        revision = self.warehouse.journal.read_latest_revisions().get(event_id)
        if revision is None or revision.withdrawn:
            raise NotFoundError(f'no event "{event_id[:80]}" is stored. /api/events lists them.')
        return revision.event

    def get_stored_time_range(self) -> TimeRange | None:
        """Return the range from the first stored post to the last, or None if there are none."""
        return self.read_with_retry(_read_stored_time_range)


def _read_stored_time_range(snapshot: CachedSnapshot) -> TimeRange | None:
    days, list_day_files = snapshot.tables.list_days(POSTS), snapshot.tables.list_day_files
    oldest = next(filter(None, (list_day_files(POSTS, day) for day in days)), None)
    newest = next(filter(None, (list_day_files(POSTS, day) for day in reversed(days))), None)
    if not (oldest and newest):
        return None
    return TimeRange(oldest[0].time_range.first, max(file.time_range.last for file in newest))
