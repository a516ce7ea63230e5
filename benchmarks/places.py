"""Times `tocsin locate` on one core: cold start, warm start, and throughput on JSON lines.

Run it as `python -m benchmarks.places`, with the public data in $TOCSIN_DATA.
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from subprocess import DEVNULL, Popen

import msgspec

from tocsin.filtering.training import public_datasets

POST_COUNT = 1_000_000
ROUND_COUNT = 3


def measure_locate(path, round_count=ROUND_COUNT, **environment):
    """Return the median wall-clock seconds, CPU seconds and peak megabytes of locating `path`."""
    command = [sys.executable, "-m", "tocsin", "locate", path]
    runs = []
    for _ in range(round_count):
        start = time.perf_counter()
        with Popen(command, env=os.environ | environment, stdout=DEVNULL, stderr=DEVNULL) as child:
            _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"tocsin locate {path} failed with wait status {status}.")
        seconds = time.perf_counter() - start
        runs.append((seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return tuple(map(median, zip(*runs, strict=True)))


def write_posts(path, texts, count):
    with path.open("wb") as file:
        for index in range(count):
            post = {"id": str(index), "text": texts[index % len(texts)]}
            file.write(msgspec.json.encode(post) + b"\n")
    return path


def main():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    data = Path(os.environ["TOCSIN_DATA"])
    inputs = {
        "everyday posts": public_datasets.load_background_posts(data)["text"].to_pylist(),
        "crisis posts": list(public_datasets.load_crisislex_t26(data)["text"]),
    }
    with tempfile.TemporaryDirectory() as directory:
        path = write_posts(Path(directory, "one.jsonl"), ["Flooding in Paris, Texas"], 1)
        wall_seconds, cpu_seconds, megabytes = measure_locate(
            path, 1, XDG_CACHE_HOME=directory, NUMBA_CACHE_DIR=directory
        )
        print(
            f"first start: {wall_seconds:.1f} s, {cpu_seconds:.1f} s of the core,"
            f" {megabytes:,.0f} MB"
        )
        measure_locate(path, 1)
        wall_seconds, cpu_seconds, _ = measure_locate(path)
        print(f"start: {wall_seconds:.2f} s, {cpu_seconds:.2f} s of the core")
        for name, texts in inputs.items():
            path = write_posts(Path(directory, "posts.jsonl"), texts, POST_COUNT)
            wall_seconds, cpu_seconds, _ = measure_locate(path)
            print(
                f"{name}: {POST_COUNT / wall_seconds:,.0f}/s,"
                f" {POST_COUNT / cpu_seconds:,.0f} a second of the core"
            )


if __name__ == "__main__":
    main()
