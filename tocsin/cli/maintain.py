"""`tocsin maintain`: runs compaction, purges and retention, without a JVM."""

import os
from argparse import ArgumentParser, Namespace
from functools import partial

from tocsin.cli import log
from tocsin.console.options import add_options, resolve_settings
from tocsin.timestamps import MICROS_PER_DAY


def add_arguments(parser: ArgumentParser) -> None:
    add_options(parser, "--home", "--retention-days", "--config")
    help_text = "for periodic runs: log less, run at low priority, and purge at most once a day"
    parser.add_argument("--scheduled", action="store_true", help=help_text)


def run(arguments: Namespace) -> None:
    """Each step is safe beside a stream, a batch job and readers, and safe to kill."""
    from tocsin.pipeline import maintenance, raw_archive
    from tocsin.sources import spool_purge
    from tocsin.warehouse import Warehouse

    tables = resolve_settings(arguments).tables
    retention_days = arguments.retention_days or tables.retention_days
    store = Warehouse.open(arguments.home).store
    if arguments.scheduled:
        os.nice(10)
    with store.acquire_lock("maintain"):
        store.remove_stale_staging()
        expired = maintenance.apply_retention(store, retention_days) if retention_days else 0
        raw_archive.pack_recent_batches(store)
        merged = maintenance.compact_tables(store)
        purge_spool = partial(spool_purge.purge_deleted_posts, arguments.home)
        min_interval_micros = MICROS_PER_DAY if arguments.scheduled else 0
        purged = maintenance.purge_deleted_posts(store, purge_spool, min_interval_micros)
    if expired or purged or not arguments.scheduled:
        log.info("Merged %d files, purged %d deleted posts, expired %d.", merged, purged, expired)
    if tables.server and not arguments.scheduled:  # A stream registers the tables itself.
        from tocsin.warehouse.hive_catalog import HiveCatalog
        from tocsin.warehouse.hiveserver_client import HiveServerClient

        with HiveServerClient(tables) as server:
            HiveCatalog(server.execute, store, tables.database).register_tables()
