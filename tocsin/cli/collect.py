"""`tocsin collect`: feeds a platform's posts to the landing directory or Flume, until SIGTERM."""

from argparse import ArgumentParser, Namespace

from tocsin.console.options import add_options, resolve_settings
from tocsin.runtime.service_lifecycle import run_as_service
from tocsin.sources.collector import SOURCE_FACTORIES, PostCollector


def add_arguments(parser: ArgumentParser) -> None:
    """Tokens have no option: a command line is visible to every user of the machine."""
    parser.add_argument(
        "source", nargs="?", default="bluesky", choices=SOURCE_FACTORIES, help="default: bluesky"
    )
    add_options(parser, "--home", "--config")


def run(arguments: Namespace) -> None:
    settings = resolve_settings(arguments).collect
    with run_as_service() as stop:
        source = SOURCE_FACTORIES[arguments.source](settings)
        PostCollector(source, arguments.home, settings).run(stop)
