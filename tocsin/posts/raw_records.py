"""The output of a format's reader: records that are split into fields, but not yet validated."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tocsin.columnar.conversion import to_string_array

RecordNumbers = NDArray[np.int64]  # line or row numbers in a file
NOT_UTF8_MESSAGE = "not UTF-8. Name the encoding with --encoding (Excel's is often cp1252)"
type RawRecord = RawPost | ControlSignal


class RawPost(msgspec.Struct, gc=False, kw_only=True):
    """One post, with the fields of POSTS_SCHEMA and unparsed timestamps."""

    text: str | None = None
    created_at: str | None = None
    time_of_day: str | None = None  # if the record stores it separately from the date
    received_at: str | None = None
    post_key: str | None = None
    platform: str | None = None
    id: str | None = None
    author: str | None = None
    handle: str | None = None
    lang: str | None = None
    lat: float | str | None = None
    lon: float | str | None = None
    place: str | None = None
    author_location: str | None = None
    client: str | None = None
    is_repost: bool | str | None = None
    reposted_author: str | None = None


class ControlSignal(msgspec.Struct, gc=False, kw_only=True):
    """A heartbeat or a deletion, with the fields of SIGNALS_SCHEMA."""

    kind: Literal["heartbeat", "delete_post", "delete_author"]
    at: str | None = None
    source: str | None = None
    platform: str | None = None
    target: str | None = None


class ParseFailure(NamedTuple):
    """An invalid `record`, its `record_number` in the file, and the `cause`."""

    record_number: int
    cause: str
    record: bytes = b""


class RawBatch(NamedTuple):
    """A `table` of consecutive records. `position_format` formats one of `record_numbers`."""

    table: pa.Table
    record_numbers: RecordNumbers
    position_format: str = "row {}"
    failures: Sequence[ParseFailure] = ()
    signals: Sequence[tuple[int, ControlSignal]] = ()
    warnings: Sequence[str] = ()  # about records that are not rejected

    @classmethod
    def from_strings(cls, names: list[str], rows: dict[int, list[str]]) -> RawBatch:
        """Return `rows`, keyed by record number, padded with empty strings to columns `names`."""
        columns = list(map(to_string_array, zip_longest(*rows.values(), fillvalue="")))
        columns += [to_string_array([""] * len(rows))] * (len(names) - len(columns))
        return cls(pa.Table.from_arrays(columns, names), np.array(list(rows), np.int64))

    @property
    def is_tabular(self) -> bool:
        """Whether the records are table rows, which a spreadsheet may have altered."""
        return self.position_format.startswith("row")


def get_column_arrays(table: pa.Table) -> dict[str, pa.Array]:
    """Return the columns of `table` as contiguous arrays, by name. The first duplicate wins."""
    pairs = zip(table.column_names, table.combine_chunks().columns, strict=True)
    return {
        name: column.chunk(0) if column.num_chunks else pa.nulls(0, column.type)
        for name, column in reversed(list(pairs))
    }


def quote_value(value: object) -> str:
    """Quote the input `value` for a message, truncated and with control characters escaped."""
    text = str(value)
    return f'"{repr(text[:60])[1:-1]}{"…" if len(text) > 60 else ""}"'
