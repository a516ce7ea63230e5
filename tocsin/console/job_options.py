"""The options of each Spark job, the same for its command and for a plain `spark-submit`."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from dataclasses import fields

from tocsin.cluster.job_arguments import IngestArguments, JobArguments
from tocsin.console import options
from tocsin.console.options import add_options
from tocsin.discovery.method_registry import DEFAULT_METHOD, DISCOVERY_METHODS


def build_job_arguments[T: JobArguments](arguments_type: type[T], parsed: Namespace) -> T:
    """Convert the `parsed` options to `arguments_type`. Raises UsageError if they are invalid."""
    names = {field.name for field in fields(arguments_type)}
    values = {name: value for name, value in vars(parsed).items() if name in names}
    if issubclass(arguments_type, IngestArguments):
        values["read_options"] = options.build_read_options(parsed)
    return arguments_type(**values)


def add_batch_arguments(parser: ArgumentParser) -> None:
    options.add_input_arguments(parser)
    add_options(parser, "--home", "--detector", "--sensitivity", "--model", "--config")
    parser.add_argument("--alert", action="store_true", help="send the events to the receivers")


def add_stream_arguments(parser: ArgumentParser) -> None:
    add_options(parser, "--home", "--retention-days")
    sources = ("bluesky", "x", "mastodon")
    help_text = "also run this collector; may be repeated"
    parser.add_argument("--collect", action="append", default=[], choices=sources, help=help_text)
    add_options(parser, "--detector", "--sensitivity", "--model", "--config")
    options.add_parsing_options(parser)


def add_discovery_arguments(parser: ArgumentParser) -> None:
    options.add_input_arguments(parser, required=False)
    help_text = f"default: {DEFAULT_METHOD}, and with --home compression too"
    parser.add_argument("--method", choices=DISCOVERY_METHODS, help=help_text)
    add_options(parser, "--format", "--home", "--config", required=False)
    add_options(parser, "--since", help="replace only stored stories that start at or after TIME")
    add_options(parser, "--until", help="replace only stored stories that start before TIME")
    parser.add_argument("--follow", action="store_true", help="keep clustering a home's new posts")
    parser.add_argument("--parent", type=int, help=SUPPRESS)  # Exit when this process does.


def add_export_arguments(parser: ArgumentParser) -> None:
    add_options(parser, "--home", "--config")
    add_options(parser, "--since", help="only counts whose minute or last recount is from TIME on")
    add_options(parser, "--until", help="only counts whose minute or last recount is up to TIME")
    parser.add_argument("--engine", choices=("spark", "sqoop"), help="default: export.engine")


def add_query_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("query", metavar="QUERY", help='such as "SELECT count(*) FROM posts"')
    add_options(parser, "--home", "--format", "--config", required=False)
