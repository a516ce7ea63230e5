"""`tocsin keywords`: suggests the keywords that a collector should track for a topic."""

from argparse import ArgumentParser, Namespace

import pyarrow as pa

from tocsin.console.options import add_options, resolve_model
from tocsin.console.table_output import print_tables
from tocsin.errors import UsageError
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.filtering.cnn_weights import read_cnn
from tocsin.filtering.keyword_expansion import expand_seed_keywords
from tocsin.model_bundle import GENERAL_CNN_FILE, get_topic_file_name


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("topic", metavar="TOPIC", help="one of the model's topics, or any word")
    parser.add_argument("--seeds", nargs="+", metavar="WORD", help="default: the topic's name")
    parser.add_argument("--count", type=int, default=40, help="the maximum (default: 40)")
    add_options(parser, "--model", "--config", "--format")


def run(arguments: Namespace) -> None:
    if arguments.count < 1:
        raise UsageError(f"--count must be at least 1, not {arguments.count}.")
    model, topic = resolve_model(arguments), arguments.topic.lower()
    cnn_path = model.directory / get_topic_file_name(topic)
    if topic not in model.topics or not cnn_path.exists():
        cnn_path = model.directory / GENERAL_CNN_FILE
    seeds = arguments.seeds or [topic]
    cnn = read_cnn(cnn_path)
    keywords = expand_seed_keywords(cnn, load_classifier(model), topic, seeds, arguments.count)
    print_tables(pa.Table.from_pylist([row._asdict() for row in keywords]), arguments.format)
