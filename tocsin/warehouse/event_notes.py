"""The notes that analysts attach to events."""

from datetime import datetime
from uuid import uuid4

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from tocsin.columnar.conversion import create_empty_table, to_scalar
from tocsin.storage.protocol import Storage
from tocsin.timestamps import get_current_micros, micros_to_datetime
from tocsin.warehouse import data_files
from tocsin.warehouse.table_definitions import NOTES
from tocsin.warehouse.table_store import TableStore


class EventNote(msgspec.Struct, frozen=True):
    """A row of NOTES."""

    id: str
    event_id: str
    author: str
    text: str
    recorded_at: datetime


def add_note(store: TableStore, event_id: str, author: str, text: str) -> EventNote:
    """Durably append the note `text` by `author` on `event_id` to `store`, and return it."""
    note = EventNote(uuid4().hex, event_id, author, text, micros_to_datetime(get_current_micros()))
    store.append_rows(NOTES, pa.Table.from_pylist([msgspec.structs.asdict(note)], NOTES.schema))
    return note


def list_notes(store: TableStore, event_id: str) -> list[EventNote]:
    """Return the notes on `event_id` in `store`, oldest first."""
    parts = store.read_with_retry(
        lambda snapshot: [_read_notes(store.storage, file) for file in snapshot.list_files(NOTES)]
    )
    rows = pa.concat_tables([create_empty_table(NOTES.schema), *parts])
    rows = rows.filter(pc.equal(rows["event_id"], to_scalar(event_id))).sort_by(NOTES.time_column)
    return msgspec.convert(rows.to_pylist(), list[EventNote])


@data_files.cache_per_file(max_megabytes=32)
def _read_notes(storage: Storage, file: data_files.DataFile) -> pa.Table:
    return data_files.read_files(storage, NOTES, [file])
