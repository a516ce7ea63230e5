"""`tocsin detect`: prints the events in a recording, without Spark."""

from argparse import ArgumentParser, Namespace

from tocsin.cli import log
from tocsin.cluster.job_arguments import override_settings
from tocsin.console import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_input_arguments(parser)
    options.add_options(parser, "--detector", "--sensitivity", "--model", "--config")
    options.add_options(parser, "--format", choices=options.EVENT_FORMATS)


def run(arguments: Namespace) -> None:
    from tocsin.cli.event_output import print_events
    from tocsin.detection.offline_detection import detect_events_in_files

    model, settings = options.resolve_model(arguments), options.resolve_settings(arguments)
    detection = override_settings(
        settings.detection, detector=arguments.detector, sensitivity=arguments.sensitivity
    )
    read_options = options.build_read_options(arguments)
    events = detect_events_in_files(arguments.inputs, read_options, model, detection).events
    if not events:
        log.info("No events.")
    print_events(events, arguments.format)
