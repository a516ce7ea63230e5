"""`tocsin label`: adds a file of labels to the table `labels`. It is idempotent."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tocsin.cli import log
from tocsin.console.options import add_options, resolve_model
from tocsin.errors import UsageError


def add_arguments(parser: ArgumentParser) -> None:
    help_text = "a table with post_key or id, and any of topic, related, informative and firsthand"
    parser.add_argument("file", metavar="FILE", help=help_text)
    add_options(parser, "--home", "--encoding", "--config")
    help_text = "an analyst's labels override all others (default: import)"
    parser.add_argument("--source", choices=("import", "analyst"), default="import", help=help_text)
    parser.add_argument("--origin", metavar="NAME", help="the labeler (default: the file's name)")
    help_text = "withdraw all labels of that --source and --origin"
    parser.add_argument("--withdraw", action="store_true", help=help_text)


def run(arguments: Namespace) -> None:
    from tocsin.posts import ReadOptions
    from tocsin.retraining.label_import import read_label_file
    from tocsin.warehouse import Warehouse, labels

    store = Warehouse.open(arguments.home).store
    origin = arguments.origin or Path(arguments.file).name
    if arguments.withdraw:
        if not (count := labels.withdraw_labels(store, arguments.source, origin)):
            raise UsageError(f'no label has --source {arguments.source} and --origin "{origin}".')
        log.info("Withdrew %d labels.", count)
        return
    options = ReadOptions(encoding=arguments.encoding)
    rows = read_label_file(store, arguments.file, options, resolve_model(arguments).topics, origin)
    new_count = labels.record_labels(store, rows, arguments.source)
    log.info("Of %d labels, %d are new.", len(rows), new_count)
