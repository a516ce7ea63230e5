"""`tocsin discover`: finds stories without a topic, in a recording or in a home."""

import os
import time
from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tocsin.cli import log
from tocsin.cluster.job_arguments import DiscoveryArguments
from tocsin.console import job_options, options
from tocsin.discovery.method_registry import DEFAULT_METHOD, find_stories
from tocsin.errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa

    from tocsin.discovery.story import Story
    from tocsin.warehouse.table_store import TableStore

_IDLE_RATIO = 9  # Idle time per CPU second, so that --follow averages at most a tenth of a core.
_MAX_IDLE_SECONDS = 120

add_arguments = job_options.add_discovery_arguments


def run(arguments: Namespace) -> None:
    from tocsin.discovery.external_sort import read_corpus
    from tocsin.discovery.story import fetch_typical_posts
    from tocsin.posts import read_batches

    if arguments.home:
        _discover_in_home(arguments)
        return
    if not arguments.inputs:
        raise UsageError("name the files to read, or a home with --home.")
    if arguments.since or arguments.until or arguments.follow:
        raise UsageError("--since, --until and --follow are for stored posts, and need --home.")
    corpus = read_corpus(read_batches(arguments.inputs, options.build_read_options(arguments)))
    stories = [result.story for result in find_stories(corpus, arguments.method or DEFAULT_METHOD)]
    _print_stories(stories, fetch_typical_posts(corpus, stories), arguments.format)


def _discover_in_home(arguments: Namespace) -> None:
    from tocsin.pipeline.story_table import read_typical_posts
    from tocsin.warehouse import Warehouse

    job = job_options.build_job_arguments(DiscoveryArguments, arguments)
    warehouse = Warehouse.open(job.home)
    if not arguments.follow:
        from tocsin.cluster.job_submission import submit_spark_job

        stories = submit_spark_job(job)
        _print_stories(stories, read_typical_posts(warehouse, stories), arguments.format)
    elif job.since or job.until or job.method not in (None, "compression"):
        raise UsageError("--follow takes no --since or --until, and its method is compression.")
    else:
        _follow_new_posts(warehouse.store, arguments)


def _follow_new_posts(store: TableStore, arguments: Namespace) -> None:
    """Cluster new posts, without a JVM, until `--parent` exits. It is safe to kill at any time."""
    from tocsin.cluster.process_lock import hold_process_lock
    from tocsin.pipeline.streaming_discovery import StreamingDiscovery

    settings = options.resolve_settings(arguments).discovery
    os.nice(10)
    with hold_process_lock(store, "follow"):
        discovery, due_time = StreamingDiscovery(store, settings.posts_per_second), 0.0
        # The stream passes its process id, since it may be killed before this process starts.
        while arguments.parent in (None, os.getppid()):
            if time.monotonic() >= due_time:
                start_time = time.process_time()
                discovery.cluster_new_posts()
                idle_seconds = _IDLE_RATIO * (time.process_time() - start_time)
                delay = max(settings.seconds, min(idle_seconds, _MAX_IDLE_SECONDS))
                due_time = time.monotonic() + delay
            time.sleep(min(settings.seconds, 1))


def _print_stories(stories: Sequence[Story], posts: pa.Table, output_format: str | None) -> None:
    from tocsin.console.table_output import print_tables, resolve_output_format
    from tocsin.discovery.story import stories_to_table, summarize_stories_table

    if not stories:
        log.info("No stories: no group of posts exceeds the baseline.")
    table = stories_to_table(stories, posts)
    is_summary = resolve_output_format(output_format) == "table"
    print_tables(summarize_stories_table(table) if is_summary else table, output_format)
