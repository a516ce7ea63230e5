"""Times the detector on generated input rows, and `tocsin detect` on 5,000 real posts.

Run it as `python -m benchmarks.detection`, with the public data in $TOCSIN_DATA.
"""

import argparse
import gzip
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from tocsin.detection.event_detector import EventDetector
from tocsin.detection.input_rows import INPUT_SCHEMA
from tocsin.model_bundle import load_model
from tocsin.timestamps import SECONDS_PER_DAY, SECONDS_PER_HOUR

# The duration in seconds, and the row count.
WORKLOADS = {
    "an hour, 200,000 witnesses": (SECONDS_PER_HOUR, 200_000),
    "a week, 50,000 witnesses": (7 * SECONDS_PER_DAY, 50_000),
    "a year, 50,000 witnesses": (365 * SECONDS_PER_DAY, 50_000),
    "a year, 1,000 witnesses": (365 * SECONDS_PER_DAY, 1000),
}


def generate_input_rows(duration_seconds, count):
    random = np.random.default_rng(0)
    hashes = random.integers(2**62, size=count)
    keys = pa.array(hashes).cast(pa.string())
    timestamps = ((1.6e9 + random.uniform(0, duration_seconds, count)) * 1e6).astype(np.int64)
    topics = random.choice(load_model().topics, count)
    weights = random.uniform(0.25, 1, count).astype(np.float32)
    shingles = random.integers(2**32, size=(count, 6)).tolist()
    nulls = pa.nulls(count)
    columns = [keys, keys, timestamps, nulls, topics, weights, hashes, shingles, weights > 0.6]
    columns += [nulls, nulls]
    return pa.table(columns, INPUT_SCHEMA.names).cast(INPUT_SCHEMA)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("TOCSIN_DATA", "data"))
    data = parser.parse_args().data
    for name, workload in WORKLOADS.items():
        rows = generate_input_rows(*workload)
        detector = EventDetector()
        start = time.perf_counter()
        scores = detector.process_final_batch(rows).scores
        seconds = time.perf_counter() - start
        start = time.perf_counter()
        state = detector.serialize_state()
        serialize_millis = (time.perf_counter() - start) * 1000
        print(
            f"{name}: {seconds:.2f} s, {len(rows) / seconds:,.0f} rows/s, {len(scores):,} scores; "
            f"state {len(state) / 1000:.0f} kB in {serialize_millis:.1f} ms"
        )
    with tempfile.TemporaryDirectory() as directory:
        for recording in ("nicaragua-2016", "napa-2014"):
            recording_path = data / f"streams/{recording}.jsonl.gz"
            lines = gzip.decompress(recording_path.read_bytes()).splitlines()
            path = Path(directory, "posts.jsonl")
            path.write_bytes(b"\n".join(lines[-5000:]))
            command = [sys.executable, "-m", "tocsin", "detect", path]
            durations = []
            for _ in range(6):
                start = time.perf_counter()
                subprocess.run(command, check=True, capture_output=True)
                durations.append(time.perf_counter() - start)
            seconds = np.median(durations[1:])
            print(f"tocsin detect, 5,000 posts of {recording}: median {seconds:.2f} s")


if __name__ == "__main__":
    main()
