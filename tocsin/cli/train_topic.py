"""`tocsin train topic`: adds a custom topic to a model."""

import re
from argparse import ArgumentParser, Namespace

import pyarrow as pa

from tocsin.cli import log
from tocsin.console.options import add_options, resolve_base_model
from tocsin.console.table_output import print_tables
from tocsin.errors import TocsinError, UsageError
from tocsin.filtering.cnn_weights import read_cnn
from tocsin.filtering.label_reader import parse_labeled_posts
from tocsin.model_bundle import GENERAL_CNN_FILE, get_topic_file_name, save_model
from tocsin.posts import ReadOptions, read_string_table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("topic", metavar="NAME", help="such as power-outage")
    parser.add_argument("file", metavar="FILE", help="labelled posts, in a table such as CSV")
    add_options(parser, "--output", "--seed", "--model", "--encoding", "--format")
    parser.add_argument("--text-column", metavar="NAME", help="the column of the posts")
    parser.add_argument("--label-column", metavar="NAME", help="the column of the labels")
    help_text = "a label of the positive class, if the labels are not yes and no; may be repeated"
    parser.add_argument("--positive", action="append", default=[], metavar="LABEL", help=help_text)


def run(arguments: Namespace) -> None:
    topic = arguments.topic
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", topic):
        raise UsageError(f'"{topic}": name a topic in lower-case letters, digits and hyphens.')
    base_model = resolve_base_model(arguments)
    general_cnn = read_cnn(base_model.directory / GENERAL_CNN_FILE)
    if topic in general_cnn.topics:
        raise UsageError(f"{topic} is a topic already. Choose another NAME.")
    table = read_string_table(arguments.file, ReadOptions(encoding=arguments.encoding)).to_pandas()
    try:
        examples = parse_labeled_posts(
            table, topic, arguments.text_column, arguments.label_column, arguments.positive
        )
    except TocsinError as error:
        raise TocsinError(f"{arguments.file}: {error}") from error

    from tocsin.filtering.training.custom_topic import train_topic_cnn

    cnn, metrics = train_topic_cnn(general_cnn, topic, examples, arguments.seed)
    save_model(arguments.output, base_model, {get_topic_file_name(topic): cnn.to_bytes()})
    log.info("Added %s. Use it with --model %s. On held-out rows:", topic, arguments.output)
    print_tables(pa.Table.from_pylist([{"topic": topic, **metrics._asdict()}]), arguments.format)
