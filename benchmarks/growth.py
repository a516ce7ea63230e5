"""Times adding the same hour of posts to a warehouse of one day, and to one of a year.

Run it as `python -m benchmarks.growth`, with the public data in $TOCSIN_DATA.
"""

import shutil
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.scale import measure_batch_run
from benchmarks.workload import START_SECONDS, PostGenerator
from tocsin.timestamps import SECONDS_PER_DAY, SECONDS_PER_HOUR

HISTORY_POSTS_PER_DAY = 10_000
NEW_POST_COUNT = 100_000
ROUND_COUNT = 3
HISTORY_END_SECONDS = START_SECONDS + 365 * SECONDS_PER_DAY


def write_history(path, generator, day_count):
    with path.open("wb") as file:
        for days_ago in range(day_count, 0, -1):
            start = HISTORY_END_SECONDS - days_ago * SECONDS_PER_DAY
            file.write(generator.generate_jsonl(HISTORY_POSTS_PER_DAY, start, SECONDS_PER_DAY))


def main():
    generator = PostGenerator()
    with tempfile.TemporaryDirectory() as directory:
        history_path = Path(directory, "past.jsonl")
        new_path = Path(directory, "hour.jsonl")
        home_copy = Path(directory, "copy")
        new_lines = generator.generate_jsonl(NEW_POST_COUNT, HISTORY_END_SECONDS, SECONDS_PER_HOUR)
        new_path.write_bytes(new_lines)
        for day_count in (1, 365):
            home = Path(directory, str(day_count))
            write_history(history_path, generator, day_count)
            measure_batch_run(history_path, home)
            durations = []
            for _ in range(ROUND_COUNT):
                shutil.copytree(home, home_copy)
                durations.append(measure_batch_run(new_path, home_copy).seconds)
                shutil.rmtree(home_copy)
            seconds = median(durations)
            print(f"{NEW_POST_COUNT:,} posts into {day_count:3} days: {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main()
