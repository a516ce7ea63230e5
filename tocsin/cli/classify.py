"""`tocsin classify`: scores each post."""

from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from pathlib import Path

from tocsin.cli.per_post_output import print_post_rows
from tocsin.console.options import add_input_arguments, add_options, resolve_model
from tocsin.errors import UsageError
from tocsin.filtering.classifier_loader import load_classifier

_COLUMNS = ["id", "created_at", "text", "topic", "related", "informative", "firsthand"]


def add_arguments(parser: ArgumentParser) -> None:
    add_input_arguments(parser)
    add_options(parser, "--format", "--model", "--config")
    parser.add_argument("--rejects", type=Path, metavar="FILE", help="a new file for bad records")


def run(arguments: Namespace) -> None:
    classify_posts = load_classifier(resolve_model(arguments)).classify_posts
    if arguments.rejects and arguments.rejects.is_file():
        raise UsageError(f"--rejects: {arguments.rejects} already exists. Name a new file.")
    with arguments.rejects.open("wb") if arguments.rejects else nullcontext() as file:
        print_post_rows(arguments, lambda posts: classify_posts(posts).select(_COLUMNS), file)
