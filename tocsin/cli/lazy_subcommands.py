"""Imports a subcommand only when it is invoked, so that none loads another's libraries."""

from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from importlib import import_module


def add_lazy_subcommands(
    parser: ArgumentParser, summaries: Mapping[str, str], argv: Sequence[str], prefix: str = ""
) -> None:
    """Add the commands in `summaries` to `parser`. Import only the one that `argv` invokes.

    Each is the module `prefix` + name in this package. It has `add_arguments(parser)` and
    `run(arguments)`, or else `add_subcommands(parser, argv)`.
    """
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in summaries.items():
        commands.add_parser(name, help=summary, description=f"{parser.prog} {name}: {summary}.")
    if not argv or (subparser := commands.choices.get(argv[0])) is None:
        return
    module = import_module(f"tocsin.cli.{prefix}{argv[0]}")
    if hasattr(module, "add_subcommands"):
        module.add_subcommands(subparser, argv[1:])
    else:
        module.add_arguments(subparser)
        subparser.set_defaults(run=module.run)
