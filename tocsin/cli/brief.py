"""`tocsin brief`: writes a situation report on one stored event, without a JVM."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from tocsin.console.options import add_options
from tocsin.errors import UsageError

if TYPE_CHECKING:
    from tocsin.detection.event import Event

_FORMAT_BY_SUFFIX = {".html": "html", ".htm": "html", ".json": "json"}
_MAX_SUGGESTED_IDS = 5


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("event", metavar="EVENT", help="an event id, a prefix of one, or latest")
    add_options(parser, "--home")
    help_text = "default: by the suffix of --output, else markdown"
    add_options(parser, "--format", choices=("markdown", "html", "json"), help=help_text)
    parser.add_argument("--output", type=Path, metavar="FILE", help="default: standard output")
    parser.add_argument("--timezone", default="UTC", metavar="ZONE", help="default: UTC")
    add_options(parser, "--until", help="read posts up to this ISO 8601 time (default: the close)")


def run(arguments: Namespace) -> None:
    from tocsin.posts.read_options import parse_timezone
    from tocsin.warehouse import Warehouse

    zone, warehouse = parse_timezone(arguments.timezone), Warehouse.open(arguments.home)
    event = _find_event(arguments.event, warehouse.events())
    if arguments.until and arguments.until < event.started_at:
        raise UsageError(f"--until is before the event began, at {event.started_at:%FT%TZ}.")

    from tocsin.briefing import brief, brief_to_html, brief_to_markdown, event_posts

    report = brief(warehouse, event, event_posts(warehouse, event, arguments.until))
    suffix = arguments.output.suffix.lower() if arguments.output else ""
    output_format = arguments.format or _FORMAT_BY_SUFFIX.get(suffix)
    if output_format == "json":
        document = msgspec.json.encode(report) + b"\n"
    else:
        render = brief_to_html if output_format == "html" else brief_to_markdown
        document = render(report, zone).encode()
    if arguments.output:
        arguments.output.write_bytes(document)
    else:
        sys.stdout.buffer.write(document)


def _find_event(name: str, events: Sequence[Event]) -> Event:
    if name == "latest" and events:
        return events[-1]
    matches = [event for event in events if event.id == name]
    matches = matches or [event for event in events if event.id.startswith(name)]
    if not matches:
        raise UsageError(f'no event "{name}". `tocsin events` lists them.')
    if len(matches) > 1:
        ids = ", ".join(event.id for event in matches[-_MAX_SUGGESTED_IDS:])
        raise UsageError(f'{len(matches)} events start with "{name}". Name one, such as {ids}.')
    return matches[0]
