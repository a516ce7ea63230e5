"""`tocsin drift`: labels posts from official reports, and measures drift week by week."""

from argparse import ArgumentParser, Namespace

from tocsin.cli import log
from tocsin.console.options import add_options, resolve_model
from tocsin.errors import UsageError
from tocsin.timestamps import ALL_TIME, TimeRange, get_current_micros, micros_to_datetime


def add_arguments(parser: ArgumentParser) -> None:
    add_options(parser, "--home", "--model", "--format", "--config")
    help_text = "the number of weeks to analyze, up to the last stored post (default: 4)"
    parser.add_argument(
        "--weeks", type=int, choices=range(2, 105), default=4, metavar="N", help=help_text
    )
    help_text = "instead of the weeks, list the N posts of each hazard that most need a label"
    parser.add_argument("--ask", type=int, default=0, metavar="N", help=help_text)


def run(arguments: Namespace) -> None:
    """Print the weeks. Drift in the last one leaves a request for `tocsin train warehouse`."""
    from tocsin.console.table_output import print_tables
    from tocsin.drift import metrics_history, monitor, report_labeling
    from tocsin.drift.report_labeling import read_hazard_keyword_posts
    from tocsin.filtering.post_classifier import FALLBACK_TOPIC
    from tocsin.retraining.model_registry import request_retraining
    from tocsin.warehouse import Warehouse, labels
    from tocsin.warehouse.table_definitions import POSTS

    if arguments.ask < 0:
        raise UsageError(f"--ask must be at least 1, not {arguments.ask}.")
    warehouse, model = Warehouse.open(arguments.home), resolve_model(arguments)
    now = get_current_micros()
    files = warehouse.store.list_files(POSTS, TimeRange(ALL_TIME.first, now))
    end = min(max((file.time_range.last for file in files), default=now), now)
    time_range = TimeRange(end - arguments.weeks * monitor.MICROS_PER_WEEK, end)
    topics = [topic for topic in model.topics if topic != FALLBACK_TOPIC]
    posts = read_hazard_keyword_posts(warehouse.store, topics, time_range)
    label_count = report_labeling.label_posts_from_reports(warehouse, posts, time_range)
    log.info("Labels from reports: %d added or withdrawn.", label_count)
    labeled = labels.read_labeled_posts(warehouse, *map(micros_to_datetime, time_range)).to_pylist()
    related = {row["post_key"]: row["related"] for row in labeled if row["related"] is not None}
    weeks, to_label = monitor.measure_weekly_drift(model, posts, related, time_range, arguments.ask)
    metrics_history.save_weekly_metrics(warehouse.storage, weeks.to_pylist())
    if not len(weeks):
        log.info("No hazard has two weeks with %d posts each.", monitor.MIN_POSTS_PER_WEEK)
    last_week = (row for row in weeks.to_pylist() if row["until"] == micros_to_datetime(end))
    if drifted := ", ".join(row["topic"] for row in last_week if row["drifted"]):
        request_retraining(warehouse.storage, f"drift in {drifted}")
        log.info("The posts about %s have drifted. A retraining is requested.", drifted)
    print_tables(to_label if arguments.ask else weeks, arguments.format)
