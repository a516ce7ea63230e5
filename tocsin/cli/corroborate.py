"""`tocsin corroborate`: reads official reports, and confirms the events that they describe."""

from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime, timedelta

from tocsin.cli import log
from tocsin.config.secrets import resolve_secret
from tocsin.console import options
from tocsin.errors import TocsinError, UsageError

_COLUMNS = ["id", "topic", "place", "corroboration", "report_id", "report_url", "lead_seconds"]


def add_arguments(parser: ArgumentParser) -> None:
    help_text = "a file, directory, glob or URL (default: corroboration.feeds in the settings)"
    parser.add_argument("feeds", nargs="*", metavar="FEED", help=help_text)
    options.add_options(parser, "--home", "--format", "--config")
    help_text = "for periodic runs: print only changes, and succeed if there is no feed"
    parser.add_argument("--scheduled", action="store_true", help=help_text)
    options.add_parsing_options(parser, for_posts=False)


def run(arguments: Namespace) -> None:
    """Print the changed events. If a feed fails, read the others and then raise TocsinError."""
    from tocsin.alerts.dispatcher import AlertDispatcher
    from tocsin.alerts.outbox import Outbox
    from tocsin.console.table_output import print_tables
    from tocsin.corroboration.event_confirmation import corroborate_events
    from tocsin.corroboration.feed_fetcher import read_report_feed
    from tocsin.detection.event_serialization import events_to_table
    from tocsin.warehouse import Warehouse

    settings, warehouse = options.resolve_settings(arguments), Warehouse.open(arguments.home)
    configured = settings.corroboration.feeds
    feeds = arguments.feeds or [resolve_secret(feed, "corroboration.feeds") for feed in configured]
    if not (feeds or arguments.scheduled):
        raise UsageError("name a file or a URL as FEED, or set corroboration.feeds.")
    outbox = Outbox(arguments.home, settings.receivers)
    dispatcher = AlertDispatcher(outbox, warehouse.quotes)
    read_options = options.build_read_options(arguments)
    since = datetime.now(UTC) - timedelta(days=settings.corroboration.days)
    reports, failures = [], []
    for feed in feeds:
        try:
            reports += read_report_feed(feed, read_options, since)
        except (TocsinError, OSError) as error:
            failures.append(str(error))
    new_reports, changed_events = corroborate_events(warehouse, reports, outbox)
    has_pending = any(map(outbox.count_pending, outbox.receivers))  # Else skip the slow event scan.
    should_deliver = has_pending and any(event.report_id for event in warehouse.events())
    if should_deliver and (pending_count := dispatcher.deliver_pending()):
        log.warning("%d alerts are pending in the outbox.", pending_count)
    if changed_events or not arguments.scheduled:
        summary = "Read %d reports, %d of them new or revised. Events changed: %d."
        log.info(summary, len(reports), len(new_reports), len(changed_events))
        print_tables(events_to_table(changed_events).select(_COLUMNS), arguments.format)
    if failures:
        raise TocsinError("\n".join(failures))
