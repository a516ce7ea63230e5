"""`tocsin train filter`: rebuilds the general filter."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from tocsin.cli import log
from tocsin.console.options import add_data_option, add_options, resolve_base_model
from tocsin.errors import UsageError
from tocsin.model_bundle import GENERAL_CNN_FILE, save_model

EMBEDDING_NAMES = ("teacher", "word2vec", "discriminative", "subwords")


def add_arguments(parser: ArgumentParser) -> None:
    add_options(parser, "--output", "--seed", "--model")
    add_data_option(parser)
    add_vectors_option(parser)
    parser.add_argument(
        "--without", choices=EMBEDDING_NAMES, action="append", default=[], help="omit an embedding"
    )
    help_text = "use the paper's filter widths, fine-tuning and Adadelta"
    parser.add_argument("--paper", action="store_true", help=help_text)
    parser.add_argument("--epochs", type=int, help="passes over the examples")


def add_vectors_option(parser: ArgumentParser) -> None:
    help_text = "an extra embedding: a GloVe, word2vec or fastText file; may be repeated"
    parser.add_argument(
        "--vectors", type=Path, action="append", default=[], metavar="FILE", help=help_text
    )


def get_embedding_file_paths(arguments: Namespace) -> list[Path]:
    """Return the `--vectors` files in `arguments`. Raises UsageError if one is missing."""
    if missing := [path for path in arguments.vectors if not path.is_file()]:
        raise UsageError(f"{missing[0]}: no such file.")
    return list(arguments.vectors)


def run(arguments: Namespace) -> None:
    base_model = resolve_base_model(arguments)
    embedding_paths = get_embedding_file_paths(arguments)
    if set(arguments.without) == set(EMBEDDING_NAMES) and not embedding_paths:
        raise UsageError("--without omits every embedding. Keep one, or add one with --vectors.")
    if arguments.epochs is not None and arguments.epochs < 1:
        raise UsageError(f"--epochs must be at least 1, not {arguments.epochs}.")

    from tocsin.filtering.training.base_model import TrainingConfig, train_base_cnn
    from tocsin.filtering.training.keras_cnn import PAPER_CNN_CONFIG
    from tocsin.filtering.training.labeled_examples import load_base_examples
    from tocsin.filtering.training.training_loop import PAPER_SCHEDULE

    zero_dimensions: dict[str, Any] = dict.fromkeys(arguments.without, 0)
    config = TrainingConfig(embedding_paths=embedding_paths, **zero_dimensions)
    if arguments.paper:
        config = replace(config, cnn_config=PAPER_CNN_CONFIG, schedule=PAPER_SCHEDULE)
    if arguments.epochs:
        config = replace(config, schedule=replace(config.schedule, epochs=arguments.epochs))
    cnn = train_base_cnn(load_base_examples(arguments.data, arguments.seed), config, arguments.seed)
    model = save_model(arguments.output, base_model, {GENERAL_CNN_FILE: cnn.to_bytes()})
    log.info("Wrote model %s to %s", model.version, arguments.output)
