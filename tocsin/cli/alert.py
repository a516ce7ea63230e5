"""`tocsin alert test`: sends each receiver a test alert, and prints the outcome."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tocsin.alerts.alert_message import build_test_alert
from tocsin.alerts.routing import validate_receiver_topics
from tocsin.alerts.sink_factory import create_sink
from tocsin.alerts.webhook_sink import ensure_secret_file
from tocsin.console.options import add_options, resolve_model, resolve_settings
from tocsin.errors import TocsinError, UsageError
from tocsin.http_client import RemoteError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["test"])
    parser.add_argument("--receiver", action="append", metavar="NAME", help="only this; repeatable")
    add_options(parser, "--home", "--model", "--config", required=False)


def run(arguments: Namespace) -> None:
    """The test bypasses the outbox, so a failure is reported at once and never retried."""
    settings = resolve_settings(arguments)
    validate_receiver_topics(settings.receivers, resolve_model(arguments).topics)
    receivers = {receiver.name: receiver for receiver in settings.receivers}
    if not receivers:
        raise UsageError("there is no receiver. Add a [[receivers]] table to tocsin.toml.")
    names = arguments.receiver or list(receivers)
    if unknown := [name for name in names if name not in receivers]:
        raise UsageError(f'no receiver is named "{unknown[0]}". There are: {", ".join(receivers)}.')
    home = arguments.home or (arguments.config.parent if arguments.config else Path())
    sinks = {name: create_sink(receivers[name], home) for name in names}
    alert, failure_count = build_test_alert(), 0
    for name, sink in sinks.items():
        try:
            sink.send(alert, ())
            outcome = f"delivered {alert.id}"
        except RemoteError as error:
            outcome = f"failed: {error}"
            failure_count += 1
        if receivers[name].webhook and not receivers[name].secret:
            outcome += f" (signed with {ensure_secret_file(receivers[name], home)})"
        print(f"{name}: {outcome}")
    if failure_count:
        raise TocsinError(f"the test alert failed for {failure_count} of {len(sinks)} receivers.")
