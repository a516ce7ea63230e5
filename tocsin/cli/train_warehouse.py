"""`tocsin train warehouse`: retrains from a home's labels and posts, through the promotion gate."""

from argparse import ArgumentParser, Namespace

from tocsin.console.options import add_options, resolve_settings


def add_arguments(parser: ArgumentParser) -> None:
    add_options(parser, "--home", "--seed", "--skip-status", "--config")
    add_options(parser, "--until", help="ignore labels recorded after TIME")
    help_text = "skip unless N posts have a new label (default: retrain.min_labels)"
    parser.add_argument("--min-labels", type=int, metavar="N", help=help_text)


def run(arguments: Namespace) -> None:
    """Print the gate's decision. A rejected candidate is not a failure."""
    from tocsin.retraining.promotion import open_model_promoter
    from tocsin.warehouse import Warehouse

    settings, min_labels = resolve_settings(arguments), arguments.min_labels
    with open_model_promoter(Warehouse.open(arguments.home), settings) as promoter:
        decision = promoter.retrain_and_promote(min_labels, arguments.until, arguments.seed)
    if decision:
        print(decision.action, decision.version)
    elif arguments.skip_status:
        raise SystemExit(arguments.skip_status)
