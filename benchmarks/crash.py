"""Kills a stream after each durable step of a batch, and at 20 seeded random times.

Run it as `python -m benchmarks.crash [alone] [crowded]`, where `crowded` adds concurrent jobs. It
fails unless each home's final contents equal those of a run without crashes.
"""

import re
import sys
import tempfile
from pathlib import Path

from tests.support.crash_injection import run_stream_with_crashes, run_stream_without_crashes

# In a batch's order, except that the posts are first: once the concurrent batch job has stored
# them, the stream writes none.
DURABLE_STEPS = (
    "/warehouse/posts/",
    "/intake/_draft/",
    "/intake/1",
    "/warehouse/events/",
    "/outbox/hook/pending/",
    "/outbox/hook/sent/",
    "/warehouse/scores/",
    "/warehouse/_detector",
    "/warehouse/counts/",
    "/archive/",
)
RANDOM_KILL_COUNT = 20


def main():
    kill_count = len(DURABLE_STEPS) + RANDOM_KILL_COUNT
    with tempfile.TemporaryDirectory() as directory:
        expected, expected_alerts = run_stream_without_crashes(
            Path(directory, "reference"), kill_count
        )
        print(f"undisturbed: {len(expected['posts']):,} posts, {len(expected_alerts)} alerts")
        for name in sys.argv[1:] or ("alone", "crowded"):
            home = Path(directory, name)
            actual, alerts = run_stream_with_crashes(
                home,
                kill_count,
                DURABLE_STEPS,
                RANDOM_KILL_COUNT,
                with_concurrent_jobs=name == "crowded",
            )
            log = home.with_suffix(".log").read_text()
            kill_steps = re.findall(r"Killed after writing (.*)", log)
            print(f"{name}: killed {kill_count} times. Among them after", *kill_steps, sep="\n  ")
            for table in expected:
                assert actual[table] == expected[table], f"{name}: the {table} differ"
            assert alerts == expected_alerts, f"{name}: the alerts differ"
            print(f"{name}: the same posts, counts, events and alerts")
            paths = re.findall(r"Wrote (.*)", log)
            other_paths = [path for path in paths if not path.startswith(DURABLE_STEPS)]
            print("Also written meanwhile:", *other_paths or ["nothing"], sep="\n  ")


if __name__ == "__main__":
    main()
