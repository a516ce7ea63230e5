"""`tocsin models`: lists, promotes and rolls back the model versions of a home."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import pyarrow as pa

from tocsin.cli import log
from tocsin.console.options import add_options, resolve_settings
from tocsin.console.table_output import print_tables
from tocsin.errors import TocsinError
from tocsin.model_bundle import load_model
from tocsin.retraining.model_registry import ModelRegistry, read_request_reason
from tocsin.warehouse import Warehouse


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    listing = actions.add_parser("list", help="show every decision, and the serving version")
    add_options(listing, "--format")
    promote = actions.add_parser("promote", help="submit a model to the promotion gate")
    promote.add_argument("candidate", metavar="MODEL", help="a directory, or a stored version")
    promote.add_argument("--force", action="store_true", help="promote it even if the gate fails")
    actions.add_parser("rollback", help="undo the last promotion")
    requested = actions.add_parser("requested", help="print why a retraining is requested, if so")
    add_options(requested, "--skip-status")
    for action_parser in actions.choices.values():
        add_options(action_parser, "--home", "--config")


def run(arguments: Namespace) -> None:
    warehouse = Warehouse.open(arguments.home)
    registry = ModelRegistry(warehouse.store, resolve_settings(arguments).model)
    if arguments.action == "list":
        _print_decisions(registry, arguments.format)
    elif arguments.action == "promote":
        _promote_candidate(arguments, warehouse, registry)
    elif arguments.action == "rollback":
        registry.roll_back_promotion()
    elif (reason := read_request_reason(warehouse.storage)) is not None:
        print(reason)
    elif arguments.skip_status:
        raise SystemExit(arguments.skip_status)
    log.info("Model %s serves.", registry.load_serving_model().version)


def _print_decisions(registry: ModelRegistry, output_format: str | None) -> None:
    rows = [
        {
            "at": decision.decided_at,
            "action": decision.action,
            "version": decision.version,
            "parent": decision.parent_version,
            "reasons": "; ".join(decision.reasons),
        }
        for decision in registry.list_decisions()
    ]
    if rows:
        print_tables(pa.Table.from_pylist(rows), output_format)


def _promote_candidate(arguments: Namespace, warehouse: Warehouse, registry: ModelRegistry) -> None:
    from tocsin.retraining.promotion import open_model_promoter

    name = arguments.candidate
    is_version = name.isalnum() and not Path(name).exists()
    candidate = registry.load_version(name) if is_version else load_model(name)
    with open_model_promoter(warehouse, resolve_settings(arguments)) as promoter:
        if candidate.version == promoter.serving_model.version:
            return
        if promoter.promote_or_reject(candidate, force=arguments.force).action == "rejected":
            raise TocsinError(f"{name}: the gate rejected it. Use --force to promote it anyway.")
