"""The append-only log of event revisions, which gives each occurrence one stable id."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from threading import RLock
from typing import Literal, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import asdict, replace

from tocsin.columnar.conversion import from_numpy, table_to_dicts
from tocsin.detection.event import Event
from tocsin.detection.event_serialization import events_to_table
from tocsin.errors import UsageError
from tocsin.timestamps import ALL_TIME, TimeRange, get_current_micros
from tocsin.warehouse import data_files, row_revisions
from tocsin.warehouse.table_definitions import EVENTS
from tocsin.warehouse.table_store import TableSnapshot, TableStore

_REPORT_FIELDS = ("corroboration", "report_id", "report_url", "lead_seconds")
type RevisionsById = dict[str, EventRevision]


class EventRevision(NamedTuple):
    """A state of an event, with the log's metadata."""

    event: Event
    announced: bool = False
    withdrawn: bool = False
    revision: int = 0


class EventLog:
    """The events in `store`. A change reads the latest state and appends, in one transaction.

    With `since`, it may omit events that last changed before then, and must only be read.
    """

    def __init__(self, store: TableStore, since: int = ALL_TIME.first) -> None:
        self._store, self._lock = store, RLock()
        self._time_range = TimeRange(since, ALL_TIME.last)
        self._latest: RevisionsById = {}
        self._loaded_files: set[data_files.DataFile] = set()

    def read_latest_revisions(self) -> RevisionsById:
        """Return the latest revision of each event."""
        with self._lock:
            return dict(self._store.read_with_retry(self._load_new_files))

    def list_events(self) -> list[Event]:
        """Return the latest state of the events that are not withdrawn, by `alerted_at`."""
        events = (r.event for r in self.read_latest_revisions().values() if not r.withdrawn)
        return sorted(events, key=lambda event: (event.alerted_at, event.id))

    def set_event_field(
        self, event_id: str, field: Literal["corroboration", "review"], value: str
    ) -> Event:
        """Set `field` of an event to `value`. Raises UsageError for an unknown `event_id`."""

        def revise_event(latest: RevisionsById) -> Iterator[EventRevision]:
            if event_id not in latest:
                raise UsageError(f'no event "{event_id}". `tocsin events` lists them.')
            fields = asdict(latest[event_id].event) | {field: value}
            event = msgspec.convert(fields, Event, from_attributes=True)
            yield latest[event_id]._replace(event=event, withdrawn=False)

        return self._append_revisions(revise_event)[0].event

    def record_corroboration(self, events: Sequence[Event]) -> None:
        """Record only those fields of `events` that official reports determine."""

        def revise_events(latest: RevisionsById) -> Iterator[EventRevision]:
            for event in events:
                fields = {name: getattr(event, name) for name in _REPORT_FIELDS}
                yield latest[event.id]._replace(event=replace(latest[event.id].event, **fields))

        if events:
            self.read_latest_revisions()  # Load a long log before taking the commit lock.
            self._append_revisions(revise_events)

    def record_announced_events(self, events: Sequence[Event]) -> list[Event]:
        """Record the `events` of a live detector, and return them with their stable ids."""
        states = []

        def revise_events(latest: RevisionsById) -> Iterator[EventRevision]:
            for event, stored in _match_revisions(events, latest, has_full_history=False):
                states.append(state := _inherit_fields(event, stored))
                if stored and not stored.withdrawn and _is_ahead(stored.event, state):
                    state = stored.event  # A batch run has read further than the stream.
                yield EventRevision(state, announced=True)

        if events:
            self._append_revisions(revise_events)
        return states

    def reconcile_backfill(
        self, events: Sequence[Event], prior_revisions: RevisionsById, rechecked_ids: Iterable[str]
    ) -> list[Event]:
        """Record and return the `events` of a backfill, and withdraw the other `rechecked_ids`.

        `prior_revisions` is the result of `read_latest_revisions` before the backfill.
        """
        states = []

        def revise_events(latest: RevisionsById) -> Iterator[EventRevision]:
            for event, stored in _match_revisions(events, latest, has_full_history=True):
                state = _inherit_fields(event, stored)
                has_changed = stored != prior_revisions.get(state.id)
                if stored and has_changed and _is_ahead(stored.event, state):
                    state = stored.event
                states.append(state)
                yield EventRevision(state, announced=bool(stored and stored.announced))
            for missing_id in set(rechecked_ids).difference(state.id for state in states):
                missing = latest[missing_id]
                is_confirmed = "confirmed" in (missing.event.corroboration, missing.event.review)
                yield missing._replace(withdrawn=not (missing.announced or is_confirmed))

        self._append_revisions(revise_events)
        return states

    def _append_revisions(
        self, revise: Callable[[RevisionsById], Iterable[EventRevision]]
    ) -> list[EventRevision]:
        staging = self._store.create_staging_directory()
        with self._lock, staging as directory, self._store.open_transaction() as transaction:
            latest = self._load_new_files(transaction)
            revisions, changed = list(revise(latest)), []
            for new in revisions:
                old = latest.get(new.event.id)
                if old is None or new._replace(revision=old.revision) != old:
                    changed.append(new._replace(revision=old.revision + 1 if old else 1))
            if changed:
                rows = _revisions_to_table(changed)
                staged = data_files.write_files(transaction.storage, EVENTS, directory, rows)
                transaction.publish_files(EVENTS, staged)
            return revisions

    def _load_new_files(self, snapshot: TableSnapshot) -> RevisionsById:
        files = set(snapshot.list_files(EVENTS, self._time_range))
        added = [file.time_range for file in files - self._loaded_files]
        for first, last in (file.time_range for file in self._loaded_files - files):
            # A file that no compaction absorbed means that the home was rebuilt or restored.
            if not any(new.first <= first and last <= new.last for new in added):
                self._latest, self._loaded_files = {}, set()
                break
        rows = data_files.read_files(snapshot.storage, EVENTS, files - self._loaded_files)
        for row in table_to_dicts(row_revisions.select_latest_revisions(rows, ["id"])):
            fields = {name: value for name, value in row.items() if value is not None}
            event = msgspec.convert(fields, Event)
            if row["revision"] > self._latest.get(event.id, EventRevision(event)).revision:
                metadata = (row[name] for name in EventRevision._fields[1:])
                self._latest[event.id] = EventRevision(event, *metadata)
        self._loaded_files = files
        return self._latest


def _match_revisions(
    events: Sequence[Event], latest: RevisionsById, *, has_full_history: bool
) -> list[tuple[Event, EventRevision | None]]:
    """Pair each of `events` with the revision of the same occurrence in `latest`, if any."""
    unmatched = dict(latest)
    matches = {event.id: unmatched.pop(event.id, None) for event in events}
    for is_match in (Event.is_duplicate_of, *([_is_superset] if has_full_history else [])):
        for event in (event for event in events if matches[event.id] is None):
            if similar := [r.event for r in unmatched.values() if is_match(event, r.event)]:
                _, nearest_id = min((abs(e.alerted_at - event.alerted_at), e.id) for e in similar)
                matches[event.id] = unmatched.pop(nearest_id)
    return [(event, matches[event.id]) for event in events]


def _is_superset(event: Event, stored: Event) -> bool:
    """Return whether `stored` was raised during `event`, while the earlier posts were missing."""
    is_during = event.started_at <= stored.alerted_at <= event.last_post_at
    return is_during and event.matches_topic_and_place(stored)


def _inherit_fields(event: Event, stored: EventRevision | None) -> Event:
    """Return `event` with the fields of `stored` that the detector may not change."""
    if stored is None:
        return event
    # A burst that supersedes a weak event is a new alert, even if that event was dismissed.
    is_same_alert = stored.event.weak == event.weak
    names = ["id", *_REPORT_FIELDS]
    if is_same_alert and stored.announced:
        names += ["alerted_at", "delayed"]
    if is_same_alert or stored.event.review != "dismissed":
        names.append("review")
    return replace(event, **{name: getattr(stored.event, name) for name in names})


def _is_ahead(event: Event, other: Event) -> bool:
    progress = event.last_post_at, event.posts, event.status == "closed"
    return progress > (other.last_post_at, other.posts, other.status == "closed")


def _revisions_to_table(revisions: list[EventRevision]) -> pa.Table:
    rows = events_to_table([revision.event for revision in revisions])
    for name in EventRevision._fields[1:]:
        rows = rows.append_column(name, from_numpy(np.array([getattr(r, name) for r in revisions])))
    recorded_at = data_files.micros_to_arrow(np.full(len(rows), get_current_micros()))
    return rows.append_column(EVENTS.time_column, recorded_at)
