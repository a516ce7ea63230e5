"""The Python API: `tocsin.read_posts`, `classify`, `locate`, `detect`, `discover` and `sql`."""

import os
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from tocsin.config import settings
from tocsin.detection.event import Event
from tocsin.detection.event_detector import detect_events
from tocsin.detection.offline_detection import detect_events_in_files
from tocsin.discovery.external_sort import read_corpus
from tocsin.discovery.method_registry import DiscoveryMethodName, find_stories
from tocsin.discovery.story import Story
from tocsin.errors import UsageError
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.filtering.post_classifier import SCORES_SCHEMA
from tocsin.model_bundle import load_model
from tocsin.posts import ReadOptions, reader
from tocsin.posts.dataframe_reader import extract_texts, is_pandas_frame, parse_dataframe
from tocsin.posts.input_files import InputPaths

_LOCATE_BATCH_ROWS = 8192


def read_posts(inputs: InputPaths, **options: Any) -> pa.Table:
    """Read posts from files. Rejects are logged; `tocsin.posts.read_posts` also returns them.

    Args:
        inputs: Paths of files or directories, or glob patterns.
        **options: `columns`, `timezone`, `day_first`, `encoding` and `rounded_times`.
    Returns:
        The deduplicated posts, in input order.
    Raises:
        TocsinError: An option is invalid, or a file is missing or unreadable.
    """
    return reader.read_posts(inputs, ReadOptions(**options)).posts


def classify(posts: Any, model: str | Path | None = None, text_column: str | None = None) -> Any:
    """Add `topic`, `related`, `informative` and `firsthand` to every row of `posts`.

    Args:
        posts: A pandas DataFrame, an Arrow table or a list of texts. Null counts as empty text.
        model: A model directory. Defaults to the shipped model.
        text_column: The name of the text column. Detected by default.
    Returns:
        A DataFrame with the same index for a DataFrame, otherwise an Arrow table.
    Raises:
        TocsinError: `model` cannot be loaded, or `posts` has no text column.
    """
    scored = load_classifier(load_model(model)).classify_posts(extract_texts(posts, text_column))
    names = SCORES_SCHEMA.names
    if isinstance(posts, pa.Table):
        table = posts.drop_columns([name for name in names if name in posts.column_names])
        for name in names:
            table = table.append_column(name, scored[name])
        return table
    if is_pandas_frame(posts):
        return posts.assign(**{name: scored[name].to_numpy() for name in names})
    return scored.drop_columns("is_repost")


def locate(posts: Any, text_column: str | None = None) -> pa.Table:
    """Geocode posts from their text alone, as `tocsin locate` does.

    Args:
        posts, text_column: As in `classify`.
    Returns:
        One row per post, with the `places` that it mentions and the most likely one.
    Raises:
        TocsinError: `posts` has no text column.
    """
    from tocsin.places.geoparser import Geoparser
    from tocsin.places.post_geocoder import geocode_with_toponyms

    texts = extract_texts(posts, text_column)
    geoparser = Geoparser(use_recent_context=True)
    offsets = range(0, max(len(texts), 1), _LOCATE_BATCH_ROWS)
    batches = (texts.slice(offset, _LOCATE_BATCH_ROWS) for offset in offsets)
    return pa.concat_tables(geocode_with_toponyms(batch, geoparser) for batch in batches)


def detect(
    posts: Any,
    detector: settings.DetectorName = "sequential",
    sensitivity: settings.Sensitivity = "normal",
    model: str | Path | None = None,
    **options: Any,
) -> list[Event]:
    """Detect disasters in `posts`.

    Args:
        posts: A pandas DataFrame, an Arrow table, a list of dicts, or `inputs` of `read_posts`.
        detector: "sequential", "paper" or "ted".
        sensitivity: "low", "normal" or "high".
        model: A model directory. Defaults to the shipped model.
        **options: As in `read_posts`.
    Returns:
        The events, ordered by alert time.
    Raises:
        TocsinError: An argument is invalid, or `posts` is unreadable.
    """
    values = {"detector": detector, "sensitivity": sensitivity}
    detection = _convert_settings(values, settings.DetectionSettings)
    bundle = load_model(model)
    read_options = ReadOptions(**options)
    if (table := _to_table(posts)) is None:
        return detect_events_in_files(posts, read_options, bundle, detection).events
    table = reader.deduplicate_posts([parse_dataframe(table, read_options)]).posts
    return detect_events(load_classifier(bundle).classify_posts(table), bundle, detection).events


def discover(posts: Any, method: DiscoveryMethodName = "ice", **options: Any) -> list[Story]:
    """Find the stories in `posts`.

    Args:
        posts, **options: As in `detect`.
        method: The discovery method, as in `tocsin discover --method`.
    Returns:
        The stories, highest ranked first.
    Raises:
        TocsinError: An option is invalid, or `posts` is unreadable.
    """
    read_options = ReadOptions(**options)
    if (table := _to_table(posts)) is None:
        corpus = read_corpus(reader.read_batches(posts, read_options))
    else:
        corpus = read_corpus([parse_dataframe(table, read_options)])
    return [result.story for result in find_stories(corpus, method)]


def sql(statement: str, **tables: str) -> pa.Table:
    """Run a query on HiveServer2.

    Args:
        statement: A read-only HiveQL statement.
        **tables: `server`, `database`, `auth` and `password`. Override `[tables]` of ./tocsin.toml.
    Returns:
        The result set.
    Raises:
        TocsinError: An option is invalid, no `server` is set, or the query fails.
    """
    from tocsin.warehouse.hiveserver_client import HiveServerClient

    defaults = msgspec.structs.asdict(settings.load_settings().tables)
    if unknown := tables.keys() - defaults:
        raise UsageError(f'unknown option "{min(unknown)}".')
    table_settings = _convert_settings(defaults | tables, settings.TableSettings)
    if not table_settings.server:
        raise UsageError('no HiveServer2 is configured. Pass server="hive://HOST:10000".')
    with HiveServerClient(table_settings) as client:
        return client.run_read_only_query(statement)


def _convert_settings[Section](values: object, section: type[Section]) -> Section:
    try:
        return msgspec.convert(values, section)
    except msgspec.ValidationError as error:
        raise UsageError(str(error)) from error


def _to_table(posts: Any) -> Any:
    """Return in-memory `posts` as a DataFrame or an Arrow table, or None if `posts` is paths."""
    if isinstance(posts, list | tuple) and posts and isinstance(posts[0], dict):
        import pandas as pd

        return pd.DataFrame(posts, dtype=object)  # Otherwise a null turns integer ids into floats.
    return None if isinstance(posts, str | os.PathLike | list | tuple) else posts
