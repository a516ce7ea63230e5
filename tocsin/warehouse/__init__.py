"""The tables of one home: plain Parquet, written through `TableStore` and read without a JVM."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tocsin.columnar.conversion import filter_rows, to_numpy, to_string_array
from tocsin.detection.event import Event
from tocsin.detection.event_serialization import events_to_table
from tocsin.errors import UsageError
from tocsin.storage.factory import open_storage
from tocsin.storage.protocol import Storage
from tocsin.timestamps import TimeRange
from tocsin.warehouse import labels, row_revisions, tombstones
from tocsin.warehouse.event_log import EventLog
from tocsin.warehouse.table_definitions import EVENTS, LABELS, POSTS, REJECTS, STORIES, TABLES
from tocsin.warehouse.table_store import TableSnapshot, TableStore


class Warehouse:
    """Reads the tables on `storage` as the Hive views do, also during a stream or a compaction."""

    def __init__(self, storage: Storage) -> None:
        self.storage, self.store = storage, TableStore(storage)
        self.journal = EventLog(self.store)

    @classmethod
    def open(cls, home: str | Path, *, create: bool = False) -> Warehouse:
        """Open the warehouse of a home.

        Args:
            home: A directory or an `hdfs://` URI.
            create: Whether to create the warehouse if there is none.

        Raises:
            UsageError: `home` has no warehouse, and `create` is false.
            TocsinError: The format marker is corrupt, or from a newer release.
        """
        warehouse = cls(open_storage(home))
        warehouse.store.check_format(create=create)
        return warehouse

    def events(self) -> list[Event]:
        """Return the latest state of each event, ordered by `alerted_at`."""
        return self.journal.list_events()

    def read(
        self, name: str, since: datetime | None = None, until: datetime | None = None
    ) -> pa.Table:
        """Return the current rows of a table, in time order.

        Args:
            name: The table, such as "posts" or "counts".
            since: The earliest time, inclusive. None is unbounded.
            until: The latest time, inclusive. None is unbounded.

        Raises:
            UsageError: There is no table `name`.
        """
        if name not in TABLES:
            raise UsageError(f'no table "{name}". The tables are {", ".join(sorted(TABLES))}.')
        table, time_range = TABLES[name], TimeRange.from_datetimes(since, until)

        def read_view(snapshot: TableSnapshot) -> pa.Table:
            rows = snapshot.read_rows(table, time_range)
            if table == POSTS:
                return tombstones.drop_deleted_posts(snapshot, rows, time_range.first)
            if table == REJECTS:
                groups = rows.group_by(table.schema.names[:-1], use_threads=False)
                earliest = groups.aggregate([(table.time_column, "min")])
                return earliest.rename_columns(table.schema.names)
            keys = labels.KEY_COLUMNS if table == LABELS else table.revision_key
            rows = row_revisions.select_latest_revisions(rows, keys)
            return filter_rows(rows, ~to_numpy(rows["withdrawn"])) if table == STORIES else rows

        if table == EVENTS:
            rows, column = events_to_table(self.events()), "alerted_at"
        else:
            rows, column = self.store.read_with_retry(read_view), table.time_column
        return filter_rows(rows, time_range.contains(to_numpy(rows[column]))).sort_by(column)

    def read_first_posts(self, event: Event) -> pa.Table:
        """Return the posts that raised `event`, except those that are deleted or expired."""
        keys = to_string_array([post.post_key for post in event.first_posts])
        times = [post.created_at for post in event.first_posts] or [event.started_at]
        posts = self.read(POSTS.name, min(times), max(times))
        return posts.filter(pc.is_in(posts["post_key"], keys))

    def quotes(self, event: Event) -> Sequence[str]:
        """Return the texts of the posts that raised `event`, except the deleted and expired."""
        return list(self.read_first_posts(event)["text"].to_pylist())
