"""Compares `tocsin run` with the textbook Spark job, on distinct flat posts.

Run it as `python -m benchmarks.pipeline`, with the public data in $TOCSIN_DATA. A job's start-up is
its time on 20,000 posts, which is enough to start every worker and load its model.
"""

import tempfile
from argparse import ArgumentParser
from pathlib import Path
from statistics import median

import pyarrow.dataset

from benchmarks.workload import SPARK_SUBMIT_COMMAND, START_SECONDS, PostGenerator, measure_command
from tests.support.commands import TOCSIN_COMMAND
from tocsin.timestamps import SECONDS_PER_DAY

STARTUP_POST_COUNT = 20_000


def build_tocsin_command(path, home):
    return [*TOCSIN_COMMAND, "run", path, "--home", home]


def build_textbook_command(path, home):
    script_path = Path(__file__).with_name("textbook_job.py").resolve()
    return [*SPARK_SUBMIT_COMMAND, script_path, path, home]


def measure_job(build_command, path, post_count):
    """Return the RunMeasurement of a job that must store the `post_count` posts in `path`."""
    with tempfile.TemporaryDirectory() as directory:
        home = Path(directory, "home")
        measurement = measure_command(build_command(path, home), home)
        assert pyarrow.dataset.dataset(next(home.rglob("posts"))).count_rows() == post_count
    return measurement


def write_input(path, generator, post_count, chunk_seconds):
    """Write `post_count` posts to `path`, STARTUP_POST_COUNT of them per `chunk_seconds`."""
    with path.open("wb") as file:
        for index in range(post_count // STARTUP_POST_COUNT):
            start = START_SECONDS + index * chunk_seconds
            file.write(generator.generate_jsonl(STARTUP_POST_COUNT, start, chunk_seconds))


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--posts", type=int, default=1_000_000)
    parser.add_argument("--days", type=float, default=1, help="time range of the posts")
    parser.add_argument("--rounds", type=int, default=3, help="runs of tocsin; the textbook has 1")
    parser.add_argument("--no-textbook", action="store_true")
    arguments = parser.parse_args()
    jobs = {"tocsin": (build_tocsin_command, arguments.rounds)}
    if not arguments.no_textbook:
        jobs["textbook"] = (build_textbook_command, 1)
    generator = PostGenerator()
    chunk_seconds = arguments.days * SECONDS_PER_DAY * STARTUP_POST_COUNT / arguments.posts
    rates = {}
    with tempfile.TemporaryDirectory() as directory:
        counts = (STARTUP_POST_COUNT, arguments.posts)
        paths = {count: Path(directory, f"{count}.jsonl") for count in counts}
        for count, path in paths.items():
            write_input(path, generator, count, chunk_seconds)
        # Warms the page cache and Numba's cache.
        measure_job(build_tocsin_command, paths[STARTUP_POST_COUNT], STARTUP_POST_COUNT)
        for name, (build_command, round_count) in jobs.items():
            runs = {count: [] for count in counts}
            for _ in range(round_count):
                for count, path in paths.items():
                    runs[count].append(measure_job(build_command, path, count))
            startup_seconds = median(run.seconds for run in runs[STARTUP_POST_COUNT])
            total_seconds = median(run.seconds for run in runs[arguments.posts])
            peak_megabytes = max(run.peak_megabytes for run in runs[arguments.posts])
            rates[name] = (arguments.posts - STARTUP_POST_COUNT) / (total_seconds - startup_seconds)
            print(
                f"{name:8}  total {total_seconds:6.1f} s  start-up {startup_seconds:5.1f} s  "
                f"{rates[name]:9,.0f} posts/s  peak {peak_megabytes:,} MB",
                flush=True,
            )
    if "textbook" in rates:
        print(f"tocsin is {rates['tocsin'] / rates['textbook']:.1f} times as fast")


if __name__ == "__main__":
    main()
