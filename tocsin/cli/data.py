"""`tocsin data`: lists and downloads the public data sets."""

from argparse import ArgumentParser, Namespace

import pyarrow as pa

from tocsin.cli import log
from tocsin.console.options import add_data_option, add_options
from tocsin.console.table_output import print_tables
from tocsin.datasets.download import GITHUB_RAW_URL, download_datasets, load_dataset_sources
from tocsin.errors import UsageError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=("fetch", "list"))
    parser.add_argument("sets", nargs="*", metavar="SET", help="default: all that `list` shows")
    add_data_option(parser)
    help_text = "a server of OWNER/REPOSITORY/COMMIT/PATH (default: GitHub)"
    parser.add_argument("--mirror", default=GITHUB_RAW_URL, metavar="URL", help=help_text)
    add_options(parser, "--format")


def run(arguments: Namespace) -> None:
    sources = load_dataset_sources()
    names = list(dict.fromkeys(source.set for source in sources))
    if unknown := set(arguments.sets) - set(names):
        raise UsageError(f'"{min(unknown)}" cannot be fetched. The sets are {", ".join(names)}.')
    sources = [source for source in sources if source.set in (arguments.sets or names)]
    if arguments.action == "fetch":
        download_datasets(sources, arguments.data, arguments.mirror)
        log.info("The data is in %s. A set with no licence is for evaluation only.", arguments.data)
    rows = [
        {
            "set": source.set,
            "files": len(source.files),
            "present": sum((arguments.data / name).exists() for name in source.files),
            "licence": source.licence,
            "credit": source.credit,
        }
        for source in sources
    ]
    print_tables(pa.Table.from_pylist(rows), arguments.format)
