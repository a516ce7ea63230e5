"""Times each feature through each interface, on inputs of several sizes and shapes.

Run it as `python -m benchmarks.scale`, with the public data in $TOCSIN_DATA. Each figure is one run
of the entire process, including start-up.
"""

import os
import shutil
import sys
import tempfile
import time
from argparse import ArgumentParser
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median

import psutil

from benchmarks.shapes import SHAPE_WRITERS
from benchmarks.workload import (
    SPARK_SUBMIT_COMMAND,
    MemorySampler,
    RunMeasurement,
    count_stored_posts,
    measure_command,
)
from tests.support.commands import TOCSIN_COMMAND, StreamProcess
from tocsin.warehouse import Warehouse

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]


def measure_subcommand(name, path, home):
    return measure_command([*TOCSIN_COMMAND, name, path], home)


def measure_python_call(expression, path, home):
    script = f"import sys, tocsin; path = sys.argv[1]; {expression}"
    return measure_command([sys.executable, "-c", script, path], home)


def measure_batch_run(path, home):
    return measure_command([*TOCSIN_COMMAND, "run", path, "--home", home], home)


def measure_spark_submit(path, home):
    script_path = REPOSITORY_ROOT / "jobs" / "batch.py"
    return measure_command([*SPARK_SUBMIT_COMMAND, script_path, path, "--home", home], home)


def measure_parse_job(path, home):
    script_path = REPOSITORY_ROOT / "benchmarks" / "parse_job.py"
    return measure_command([*SPARK_SUBMIT_COMMAND, script_path, path, home], home)


def measure_stream(path, home):
    """Measure from landing `path` until it is archived, in a stream that is already running."""
    with StreamProcess(home) as stream, MemorySampler(stream.process.pid) as memory:
        start = time.perf_counter()
        landed_path = home / "landing" / path.name
        if path.is_dir():
            shutil.copytree(path, landed_path, copy_function=os.link)
        else:
            landed_path.hardlink_to(path)
        while any(files for name in ("landing", "intake") for *_, files in os.walk(home / name)):
            assert stream.is_alive, stream.log_path.read_text()
            time.sleep(0.05)
        return RunMeasurement(time.perf_counter() - start, max(memory.megabytes, default=None))


# The choices of --ways. Each function takes an input path and a home.
INTERFACES = {
    "classify": partial(measure_subcommand, "classify"),
    "locate": partial(measure_subcommand, "locate"),
    "detect": partial(measure_subcommand, "detect"),
    "discover": partial(measure_subcommand, "discover"),
    "python-classify": partial(measure_python_call, "tocsin.classify(tocsin.read_posts(path))"),
    "python-locate": partial(measure_python_call, "tocsin.locate(tocsin.read_posts(path))"),
    "python-detect": partial(measure_python_call, "tocsin.detect(path)"),
    "run": measure_batch_run,
    "spark-submit": measure_spark_submit,
    "stream": measure_stream,
    "parse-only": measure_parse_job,
}
WAREHOUSE_INTERFACES = {"run", "spark-submit", "stream"}
IN_MEMORY_INTERFACES = {"python-classify", "python-locate"}  # `read_posts` loads all posts


def benchmark_shape(shape, post_count, interfaces):
    with tempfile.TemporaryDirectory() as directory:
        path = SHAPE_WRITERS[shape](Path(directory, "posts"), post_count)
        home = Path(directory, "home")
        for interface in interfaces:
            if interface == "parse-only" and shape != "flat":
                continue
            label = f"{shape:9} {post_count:>10,}  {interface:16}"
            is_too_large = 4 * path.stat().st_size > psutil.virtual_memory().available
            if interface in IN_MEMORY_INTERFACES and is_too_large:
                print(f"{label} would not fit in memory", flush=True)
                continue
            seconds, megabytes = INTERFACES[interface](path, home)
            if interface in WAREHOUSE_INTERFACES:
                assert count_stored_posts(Warehouse.open(home)) == post_count
            memory = f"{megabytes:7,} MB" if megabytes else ""
            print(f"{label} {seconds:7.2f} s {memory}", flush=True)
            with suppress(FileNotFoundError):
                shutil.rmtree(home)


def benchmark_startup():
    with tempfile.TemporaryDirectory() as directory:
        home = Path(directory, "home")
        path = SHAPE_WRITERS["flat"](Path(directory, "posts"), 5000)
        cases = {"--help": ["--help"], "detect, 5,000 posts": ["detect", path]}
        for label, arguments in cases.items():
            command = [*TOCSIN_COMMAND, *arguments]
            seconds = median(measure_command(command, home).seconds for _ in range(7))
            print(f"{label}: {seconds:.2f} s", flush=True)


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--posts", type=int, nargs="+", default=[10**3, 10**6, 10**7])
    parser.add_argument("--shapes", choices=SHAPE_WRITERS, nargs="+", default=list(SHAPE_WRITERS))
    parser.add_argument("--ways", choices=INTERFACES, nargs="+", default=list(INTERFACES))
    arguments = parser.parse_args()
    benchmark_startup()
    for post_count in arguments.posts:
        for shape in arguments.shapes:
            benchmark_shape(shape, post_count, arguments.ways)


if __name__ == "__main__":
    main()
