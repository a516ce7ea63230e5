"""The output of `classify` and `locate`: a row per post, in input order and constant memory."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import BinaryIO

import pyarrow as pa

from tocsin.columnar.serialization import table_to_json_lines
from tocsin.columnar.thread_map import DEFAULT_THREAD_COUNT, map_in_threads
from tocsin.console.options import build_read_options
from tocsin.console.table_output import print_tables
from tocsin.posts import read_batches
from tocsin.posts.input_files import is_pipe
from tocsin.posts.progress import ReadSummary, show_progress


def print_post_rows(
    arguments: Namespace,
    transform: Callable[[pa.Table], pa.Table],
    rejects_file: BinaryIO | None = None,
    thread_count: int = DEFAULT_THREAD_COUNT,
) -> None:
    """Print `transform` of each batch of `arguments.inputs`; write rejects to `rejects_file`."""
    summary = ReadSummary()
    batches = read_batches(arguments.inputs, build_read_options(arguments, need_time=False))

    def iter_posts() -> Iterator[pa.Table]:
        # On a terminal, the printed rows show the progress.
        for batch in batches if sys.stdout.isatty() else show_progress(batches):
            summary.count_batch(batch)
            if rejects_file:
                rejects_file.write(table_to_json_lines(batch.rejects))
            if len(batch.posts):
                yield batch.posts

    thread_count = 0 if any(map(is_pipe, arguments.inputs)) else thread_count
    print_tables(map_in_threads(transform, iter_posts(), thread_count), arguments.format)
    summary.log_counts()
