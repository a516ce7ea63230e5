"""`tocsin evaluate`: one subcommand for each published result. Each imports its own libraries."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tocsin.cli.train_filter import add_vectors_option, get_embedding_file_paths
from tocsin.console.options import add_data_option, add_options, resolve_model
from tocsin.discovery.method_registry import DISCOVERY_METHODS

if TYPE_CHECKING:
    import pyarrow as pa

_DISCOVERY_METHODS = (*DISCOVERY_METHODS, "no-images", "lsh")
# The choices of --show, with the default first, and their description.
_VIEWS = {
    "streams": ("detectors alerts thresholds", "every detector, or the default one in detail"),
    "places": (
        "names onsets pairs hidden regions",
        "place names, each onset's location, two simultaneous onsets, one during a larger one, "
        "or detection without and with regions",
    ),
    "region": ("disasters streams", "seven US disasters, leaving one out, or the recordings"),
    "corroboration": ("onsets events chance", "labelled onsets, detected events or random alerts"),
    "discovery": ("methods stories", "each method's metrics, or every story with its verdict"),
    "drift": ("months events tuning", "accuracy by month, weak-signal events or hyperparameters"),
}


def _evaluate_filter(arguments: Namespace) -> pa.Table:
    from tocsin.evaluation.filter_benchmark import evaluate_filter_on_held_out
    from tocsin.filtering.classifier_loader import load_classifier

    return evaluate_filter_on_held_out(load_classifier(resolve_model(arguments)), arguments.data)


def _evaluate_informativeness(arguments: Namespace) -> pa.Table:
    from tocsin.evaluation.informativeness_benchmark import evaluate_informativeness

    return evaluate_informativeness(arguments.data, arguments.plots)


def _evaluate_held_out_events(arguments: Namespace) -> pa.Table:
    from tocsin.evaluation.held_out_events_benchmark import evaluate_held_out_events

    return evaluate_held_out_events(arguments.data, arguments.plots)


def _evaluate_sentence_classification(arguments: Namespace) -> pa.Table:
    vector_paths = get_embedding_file_paths(arguments)  # Validated before TensorFlow loads.
    from tocsin.evaluation import sentence_classification_benchmark as benchmark

    return benchmark.evaluate_sentence_classification(arguments.data, arguments.plots, vector_paths)


def _evaluate_italian_classifiers(arguments: Namespace) -> pa.Table:
    from tocsin.evaluation.italian_posts_benchmark import evaluate_italian_classifiers

    return evaluate_italian_classifiers(arguments.data, arguments.plots)


def _evaluate_embedding_ablation(arguments: Namespace) -> pa.Table:
    from tocsin.evaluation.held_out_events_benchmark import evaluate_embedding_ablation

    return evaluate_embedding_ablation(arguments.data, arguments.plots)


def _evaluate_detectors(arguments: Namespace) -> pa.Table:
    import pyarrow as pa

    from tocsin.evaluation import detector_benchmark as benchmark
    from tocsin.evaluation.labeled_recordings import load_scored_recordings

    model = resolve_model(arguments)
    recordings = load_scored_recordings(arguments.data, model)
    if arguments.show == "alerts":
        return benchmark.list_alerts(recordings, model, arguments.plots)
    if arguments.show == "detectors":
        return benchmark.compare_detectors(recordings, model)
    sweep = benchmark.sweep_thresholds(recordings, model, "sequential")
    rows = [{"log_ratio": value} | benchmark.summarize_metrics(row) for value, row in sweep.items()]
    return pa.Table.from_pylist(rows)


def _evaluate_unfiltered_stream(arguments: Namespace) -> pa.Table:
    from tocsin.evaluation import unfiltered_stream_benchmark as benchmark
    from tocsin.evaluation.labeled_recordings import load_scored_recordings

    model = resolve_model(arguments)
    background = benchmark.score_background_posts(arguments.data, model)
    if arguments.languages:
        return benchmark.tabulate_false_firsthand_rates(background)
    recordings = load_scored_recordings(arguments.data, model)
    plot = arguments.plots / "unfiltered.png"
    return benchmark.evaluate_unfiltered_weeks(background, recordings, model, arguments.weeks, plot)


def _print_detroit_flood_events(arguments: Namespace) -> None:
    from tocsin.cli.event_output import print_events
    from tocsin.config.settings import DetectionSettings
    from tocsin.datasets.local_files import find_dataset_files
    from tocsin.demo.detection_chart import save_detection_chart
    from tocsin.detection.offline_detection import detect_events_in_files
    from tocsin.posts import ReadOptions

    paths = find_dataset_files(arguments.data, "region/michigan_storm.csv*")
    model = resolve_model(arguments)
    result = detect_events_in_files(paths, ReadOptions(), model, DetectionSettings())
    floods = [event for event in result.events if event.topic == "flood"]
    save_detection_chart(result.scores, floods, arguments.plots / "flood.png")
    print_events(result.events, arguments.format)


def _evaluate_places(arguments: Namespace) -> pa.Table:
    if arguments.show == "names":
        from tocsin.evaluation.place_name_benchmark import evaluate_place_names

        return evaluate_place_names(arguments.data, arguments.split, not arguments.alone)
    from tocsin.evaluation import event_location_benchmark as benchmark

    views: dict[str, Callable[..., pa.Table]] = {
        "onsets": benchmark.evaluate_onset_locations,
        "pairs": benchmark.evaluate_simultaneous_onsets,
        "hidden": benchmark.evaluate_overlapping_onsets,
        "regions": partial(benchmark.evaluate_regions, week_count=arguments.weeks),
    }
    return views[arguments.show](arguments.data, resolve_model(arguments))


def _evaluate_region_classifiers(arguments: Namespace) -> pa.Table:
    from tocsin.evaluation.in_region_benchmark import evaluate_on_disasters, evaluate_on_recordings

    evaluate = evaluate_on_disasters if arguments.show == "disasters" else evaluate_on_recordings
    return evaluate(arguments.data, resolve_model(arguments))


def _evaluate_forecasters(arguments: Namespace) -> pa.Table:
    from tocsin.evaluation.forecaster_ablation import compare_forecasters

    return compare_forecasters(arguments.data, resolve_model(arguments))


def _evaluate_on_nab(arguments: Namespace) -> pa.Table:
    from tocsin.detection.rate_forecaster import load_forecaster
    from tocsin.evaluation.nab_benchmark import evaluate_on_nab

    forecaster = load_forecaster(resolve_model(arguments))
    return evaluate_on_nab(arguments.data, forecaster, arguments.plots / "nab.png")


def _evaluate_corroboration(arguments: Namespace) -> pa.Table:
    from tocsin.evaluation import corroboration_benchmark as benchmark

    if arguments.show == "chance":
        return benchmark.count_chance_confirmations(arguments.data)
    if arguments.show == "events":
        queries = benchmark.build_event_queries(arguments.data, resolve_model(arguments))
    else:
        queries = benchmark.build_onset_queries(arguments.data)
    return benchmark.match_queries_to_catalog(arguments.data, queries)


def _evaluate_discovery(arguments: Namespace) -> pa.Table:
    from tocsin.evaluation import discovery_benchmark as benchmark

    methods = arguments.method or _DISCOVERY_METHODS
    trials = benchmark.run_trials(arguments.data, methods, arguments.tuning)
    if arguments.show == "methods":
        return benchmark.tabulate_method_metrics(trials)
    return benchmark.tabulate_story_verdicts(trials)


def _evaluate_drift(arguments: Namespace) -> pa.Table:
    from tocsin.drift.ensemble import ClassifierEnsemble
    from tocsin.evaluation import drift_benchmark as benchmark

    model = resolve_model(arguments)
    train, test = benchmark.load_periods(arguments.data, model)
    if arguments.show == "tuning":
        return benchmark.sweep_hyperparameters(train, test, arguments.seeds)
    ensemble = ClassifierEnsemble(train.features, train.labels)
    results = benchmark.run_labeling_strategies(ensemble, test, arguments.seeds)
    if arguments.show == "months":
        return benchmark.tabulate_accuracy_by_month(test, results)
    return benchmark.evaluate_weak_signal_events(model, test, results)


_SUBCOMMANDS: dict[str, tuple[Callable[[Namespace], pa.Table | None], str]] = {
    "filter": (_evaluate_filter, "the filter on held-out posts, by language and topic"),
    "disasters": (_evaluate_informativeness, "the paper's disaster tables, cross-validated"),
    "unseen": (_evaluate_held_out_events, "the CNN on held-out crises"),
    "sentences": (_evaluate_sentence_classification, "the paper's three English sentence sets"),
    "italian": (_evaluate_italian_classifiers, "discriminative embeddings on Italian posts"),
    "ablation": (_evaluate_embedding_ablation, "the contribution of each embedding"),
    "streams": (_evaluate_detectors, "onsets, lags and false alerts on the real recordings"),
    "unfiltered": (_evaluate_unfiltered_stream, "false alerts in weeks of everyday posts"),
    "flood": (_print_detroit_flood_events, "the alerts on a real flood that built up over hours"),
    "places": (_evaluate_places, "place names in posts, and the locations of events"),
    "region": (_evaluate_region_classifiers, "classifying posts as inside or outside a region"),
    "forecaster": (_evaluate_forecasters, "the LSTM against a moving average"),
    "nab": (_evaluate_on_nab, "the Numenta Anomaly Benchmark's counts of tweets"),
    "corroboration": (_evaluate_corroboration, "true and chance confirmations by catalogues"),
    "discovery": (_evaluate_discovery, "ICE, compression clustering and LSH on synthetic streams"),
    "drift": (_evaluate_drift, "the ensemble on landslide posts five years after its training"),
}


def add_subcommands(parser: ArgumentParser, argv: Sequence[str]) -> None:
    """Add every evaluation to `parser` as a subcommand, whichever one `argv` invokes."""
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (evaluate, summary) in _SUBCOMMANDS.items():
        description = f"{parser.prog} {name}: {summary}."
        command = subparsers.add_parser(name, help=summary, description=description)
        command.set_defaults(run=partial(_print_result, evaluate))
        if name in _VIEWS:
            choices, text = _VIEWS[name][0].split(), f"{_VIEWS[name][1]} (default: %(default)s)"
            command.add_argument("--show", choices=choices, default=choices[0], help=text)
        add_options(command, "--format", "--model")
        add_data_option(command)
        text = "the output directory for plots (default: %(default)s)"
        command.add_argument("--plots", type=Path, default="tocsin-plots", metavar="DIR", help=text)
    add_vectors_option(subparsers.choices["sentences"])
    add_option = subparsers.choices["drift"].add_argument
    add_option("--seeds", type=int, choices=range(1, 21), default=5, metavar="N")
    add_option = subparsers.choices["unfiltered"].add_argument
    add_option("--weeks", type=int, choices=range(1, 53), default=4, metavar="N")
    add_option("--languages", action="store_true", help="list false first-hand rates instead")
    add_option = subparsers.choices["places"].add_argument
    add_option("--split", choices=("dev", "train"), default="dev", help="for --show names")
    add_option("--alone", action="store_true", help="as in tocsin locate")
    add_option("--weeks", type=int, default=2, help="unfiltered weeks, for --show regions")
    add_option = subparsers.choices["discovery"].add_argument
    text = "may be repeated (default: all). no-images is ICE without its images and k-means"
    add_option("--method", choices=_DISCOVERY_METHODS, action="append", help=text)
    add_option("--tuning", action="store_true", help="use the seeds and crises of the tuning split")


def _print_result(evaluate: Callable[[Namespace], pa.Table | None], arguments: Namespace) -> None:
    from tocsin.console.table_output import print_tables

    if (table := evaluate(arguments)) is not None:
        print_tables(table, arguments.format)
