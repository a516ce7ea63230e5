"""`tocsin train`: one subcommand for each kind of training."""

from argparse import ArgumentParser
from collections.abc import Sequence

from tocsin.cli.lazy_subcommands import add_lazy_subcommands

SUBCOMMAND_SUMMARIES = {
    "topic": "add a custom topic, from a file of labelled posts",
    "warehouse": "retrain from a home's labels and posts, through the promotion gate",
    "filter": "rebuild the general filter from the public data and the corpus",
    "forecaster": "fit the LSTM and the thresholds",
}


def add_subcommands(parser: ArgumentParser, argv: Sequence[str]) -> None:
    add_lazy_subcommands(parser, SUBCOMMAND_SUMMARIES, argv, "train_")
