"""Reads in-memory posts: a pandas DataFrame, an Arrow table, or a list of texts."""

from typing import Any

import pyarrow as pa

from tocsin.columnar.conversion import to_scalar, to_string_array
from tocsin.errors import TocsinError, UsageError
from tocsin.posts.column_mapping import require_post_columns
from tocsin.posts.format_detection import select_post_fields
from tocsin.posts.raw_records import get_column_arrays
from tocsin.posts.read_options import DEFAULT_READ_OPTIONS, ReadOptions
from tocsin.posts.record_validation import RecordValidator, derive_repost_fields
from tocsin.posts.schema import ParsedBatch, concat_parsed_batches
from tocsin.posts.value_cleaning import cast_to_string

_BATCH_ROWS = 1 << 16


def parse_dataframe(data: Any, options: ReadOptions = DEFAULT_READ_OPTIONS) -> ParsedBatch:
    """Return the posts in `data`, read with `options`. Raises TocsinError if it is unreadable."""
    from tocsin.posts.parquet_reader import flatten_record_batches

    validator = RecordValidator("the table", options)
    batches = flatten_record_batches(_to_arrow_table(data).to_batches(_BATCH_ROWS))
    raw_posts = (select_post_fields(rows, options) for rows in batches)
    try:
        return concat_parsed_batches(map(validator.build_parsed_batch, raw_posts))
    except (TocsinError, pa.ArrowException) as error:
        raise TocsinError(f"the table: {error}.") from error


def extract_texts(data: Any, text_column: str | None) -> pa.Table:
    """Return `text_column` and `is_repost` of all `data`. Raises TocsinError if it has no text."""
    table = _to_arrow_table(data)
    options = ReadOptions(columns={"text": text_column} if text_column else {}, need_time=False)
    names = require_post_columns(table.column_names, options)
    columns = get_column_arrays(table)
    text = cast_to_string(columns[names["text"]]).fill_null(to_scalar(""))
    flags = columns[names["is_repost"]] if "is_repost" in names else None
    is_repost = derive_repost_fields(text, flags, pa.nulls(len(text), pa.string()))["is_repost"]
    return pa.Table.from_arrays([text, is_repost], ["text", "is_repost"])


def is_pandas_frame(data: Any) -> bool:
    """Return whether `data` is a DataFrame, without importing pandas."""
    return hasattr(data, "iloc") and hasattr(data, "columns")


def _to_arrow_table(data: Any) -> pa.Table:
    if isinstance(data, pa.Table):
        return data
    if is_pandas_frame(data):
        frame = data if data.index.names == [None] else data.reset_index(allow_duplicates=True)
        columns = [_series_to_array(series) for _, series in frame.items()]
        return pa.Table.from_arrays(columns, list(map(str, frame.columns)))
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return pa.Table.from_arrays([data], ["text"])
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        return pa.table(data)
    if hasattr(data, "iloc"):
        return pa.Table.from_arrays([_series_to_array(data)], ["text"])
    texts = [data] if isinstance(data, str) else list(data)
    if not all(isinstance(text, str | float | None) for text in texts):  # NaN means null.
        raise UsageError("posts must be a list of texts, a pandas DataFrame or an Arrow table.")
    column = to_string_array([text if isinstance(text, str) else None for text in texts])
    return pa.Table.from_arrays([column], ["text"])


def _series_to_array(series: Any) -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except pa.ArrowException, OverflowError, UnicodeError:  # a column of mixed types
        pairs = zip(series, series.isna(), strict=True)
        return to_string_array([None if is_null else str(value) for value, is_null in pairs])
