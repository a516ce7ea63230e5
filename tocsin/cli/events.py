"""`tocsin events`: lists the stored events and the stream's warnings, without a JVM."""

from argparse import ArgumentParser, Namespace

from tocsin.cli import log
from tocsin.console.options import EVENT_FORMATS, add_options


def add_arguments(parser: ArgumentParser) -> None:
    add_options(parser, "--home")
    parser.add_argument("--topic", type=str.lower, help="only the events of this topic")
    parser.add_argument("--status", choices=("open", "closed"), help="only events of this status")
    add_options(parser, "--format", choices=EVENT_FORMATS)


def run(arguments: Namespace) -> None:
    from tocsin.cli.event_output import print_events
    from tocsin.monitoring.status_file import read_stream_warnings
    from tocsin.warehouse import Warehouse

    stored = Warehouse.open(arguments.home).events()
    events = [event for event in stored if arguments.topic in (None, event.topic)]
    events = [event for event in events if arguments.status in (None, event.status)]
    for warning in read_stream_warnings(arguments.home):
        log.warning("%s", warning)
    if not events:
        topics = ", ".join(sorted({event.topic for event in stored}))
        log.info("No events%s.", f" match. The stored topics are: {topics}" if stored else "")
    print_events(events, arguments.format)
