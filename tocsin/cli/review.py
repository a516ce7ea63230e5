"""`tocsin review`: records an analyst's verdict on an event, and notifies its alerted receivers."""

from argparse import ArgumentParser, Namespace

from tocsin.cli import log
from tocsin.console.options import add_options, resolve_settings


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("event", metavar="EVENT", help="its id, as `tocsin events` lists it")
    parser.add_argument("verdict", choices=("confirmed", "dismissed"))
    add_options(parser, "--home", "--config", "--format")


def run(arguments: Namespace) -> None:
    from tocsin.alerts.dispatcher import AlertDispatcher
    from tocsin.alerts.outbox import Outbox
    from tocsin.cli.event_output import print_events
    from tocsin.warehouse import Warehouse

    warehouse = Warehouse.open(arguments.home)
    outbox = Outbox(arguments.home, resolve_settings(arguments).receivers)
    event = warehouse.journal.set_event_field(arguments.event, "review", arguments.verdict)
    outbox.enqueue_follow_ups([event])
    if pending_count := AlertDispatcher(outbox, warehouse.quotes).deliver_pending():
        log.warning("%d alerts are pending in the outbox.", pending_count)
    print_events([event], arguments.format)
