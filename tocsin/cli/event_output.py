"""Writes events to standard output, as a table, GeoJSON or CAP."""

import sys
from collections.abc import Sequence

from tocsin.console.table_output import print_tables, resolve_output_format
from tocsin.detection.event import Event
from tocsin.detection.event_serialization import events_to_geojson, events_to_table

_SUMMARY_COLUMNS = [
    "alerted_at",
    "topic",
    "authors",
    "observed",
    "expected",
    "status",
    "weak",
    "place",
    "id",
]


def print_events(events: Sequence[Event], output_format: str | None = None) -> None:
    """Write `events` in `output_format`. `table` has the main fields, and the others have all."""
    if output_format == "geojson":
        sys.stdout.buffer.write(events_to_geojson(events) + b"\n")
    elif output_format == "cap":
        from tocsin.alerts.cap_xml import render_cap_feed

        sys.stdout.buffer.write(render_cap_feed(events).encode())
    else:
        table = events_to_table(events)
        is_summary = resolve_output_format(output_format) == "table"
        print_tables(table.select(_SUMMARY_COLUMNS) if is_summary else table, output_format)
