"""`tocsin train forecaster`: fits the LSTM and the thresholds."""

from argparse import ArgumentParser, Namespace

from tocsin.cli import log
from tocsin.console import options
from tocsin.errors import UsageError
from tocsin.model_bundle import save_model


def add_arguments(parser: ArgumentParser) -> None:
    help_text = "your history of posts; without it, the bundled forecaster is rebuilt"
    parser.add_argument("inputs", nargs="*", metavar="INPUT", help=help_text)
    help_text = "the onsets in that history: a column start, and optionally end, topic and kind"
    parser.add_argument("--labels", metavar="FILE", help=help_text)
    options.add_options(parser, "--output", "--seed", "--model")
    options.add_parsing_options(parser)


def run(arguments: Namespace) -> None:
    from tocsin.detection.ground_truth import read_onset_labels
    from tocsin.detection.offline_detection import read_detector_input
    from tocsin.detection.training.pipelines import fine_tune_on_history, train_on_synthetic_series

    labels_path, read_options = arguments.labels, options.build_read_options(arguments)
    if labels_path and not arguments.inputs:
        raise UsageError("--labels describes a history. Name the files of its posts as INPUT.")
    base = options.resolve_base_model(arguments)
    if arguments.inputs:
        labels = read_onset_labels(labels_path, read_options, base.topics) if labels_path else []
        history = read_detector_input(arguments.inputs, read_options, base, "sequential", "paper")
        trained = fine_tune_on_history(base, history, labels, arguments.seed)
    else:
        trained = train_on_synthetic_series(arguments.seed)
    save_model(arguments.output, base, trained.to_model_files())
    log.info("Use it with --model %s.", arguments.output)
