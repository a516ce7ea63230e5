"""Measures `tocsin stream`: alert latency, sustained throughput, and slowdown as files accumulate.

Run it as `python -m benchmarks.stream [latency] [throughput] [ageing]`, with the public data in
$TOCSIN_DATA. The posts are generated on the same machine while the stream runs.
"""

import json
import tempfile
import time
from argparse import ArgumentParser
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from benchmarks.workload import START_SECONDS, MemorySampler, PostGenerator, count_stored_posts
from tests.support.commands import StreamProcess
from tests.support.fake_servers import FakeHttpServer
from tocsin.storage.atomic_write import write_atomically
from tocsin.timestamps import SECONDS_PER_HOUR
from tocsin.warehouse import Warehouse

FILES_PER_SECOND = 4  # the collectors' flush rate
FIRSTHAND_TEXTS = (
    "earthquake!!",
    "the whole house is shaking, earthquake!",
    "está temblando fuerte",
)


class LoadGenerator:
    """Writes posts from `generator` to `home`/landing. `event_seconds` is their event time."""

    def __init__(self, home, generator):
        self.landing_directory = home / "landing"
        self.generator = generator
        self.event_seconds = START_SECONDS
        self.file_count = self.post_count = 0

    def write_file(self, count, duration_seconds, extra_lines=b""):
        """Write `count` posts spanning `duration_seconds`, and `extra_lines`. Return the time."""
        lines = self._generate_lines(count, duration_seconds) + extra_lines
        self.file_count += 1
        self.post_count += lines.count(b"\n")
        write_atomically(self.landing_directory / f"{self.file_count:09}.jsonl", lines)
        return time.time()

    def write_at_rate(self, posts_per_second, duration_seconds):
        """Write `posts_per_second` in real time for `duration_seconds`."""
        start = time.monotonic()
        for number in range(1, round(duration_seconds * FILES_PER_SECOND) + 1):
            self.write_file(posts_per_second // FILES_PER_SECOND, 1 / FILES_PER_SECOND)
            time.sleep(max(start + number / FILES_PER_SECOND - time.monotonic(), 0))

    def write_earthquake_burst(self, posts_per_second):
        """Write one file at `posts_per_second`, plus 60 firsthand posts. Return the time."""
        created_at = datetime.fromtimestamp(self.event_seconds + 0.2, UTC).isoformat()
        lines = []
        for index in range(60):
            name = f"{created_at}-{index}"
            text = FIRSTHAND_TEXTS[index % 3]
            post = {"id": name, "created_at": created_at, "author": name, "text": text}
            lines.append(json.dumps(post) + "\n")
        count = posts_per_second // FILES_PER_SECOND
        return self.write_file(count, 1 / FILES_PER_SECOND, "".join(lines).encode())

    def _generate_lines(self, count, duration_seconds):
        lines = self.generator.generate_jsonl(count, self.event_seconds, duration_seconds)
        self.event_seconds += duration_seconds
        return lines


def measure_alert_latencies(load, webhook, alert_count, posts_per_second=1000):
    """Return the seconds from each of `alert_count` bursts of `load` to its `webhook` request."""
    latencies = []
    load.write_at_rate(posts_per_second, 10)
    for _ in range(alert_count):
        load.event_seconds += 2 * SECONDS_PER_HOUR  # closes the previous event
        load.write_at_rate(posts_per_second, 2)
        request_count = len(webhook.accepted_requests)
        written_at = load.write_earthquake_burst(posts_per_second)
        while len(webhook.accepted_requests) == request_count:
            assert time.time() < written_at + 120, "No alert arrived within 120 s of the burst."
            time.sleep(1 / FILES_PER_SECOND)
            load.write_file(posts_per_second // FILES_PER_SECOND, 1 / FILES_PER_SECOND)
        latencies.append(webhook.accepted_requests[request_count].timestamp - written_at)
    return latencies


def format_latencies(seconds):
    return f"median {median(seconds):.2f} s, worst {max(seconds):.2f} s of {len(seconds)} alerts"


def measure_restart(stream, load):
    """Restart `stream`, and return the seconds until it has stored one file from `load`."""
    stream.wait_until_drained()
    assert stream.stop() == 0
    start = load.write_file(100, 1)
    stream.start().wait_until_drained()
    return time.time() - start


def assert_all_stored(stream, load):
    assert count_stored_posts(Warehouse.open(stream.home)) == load.post_count


def benchmark_latency(stream, webhook, arguments):
    load = LoadGenerator(stream.home, PostGenerator(include_firsthand=False))
    latencies = measure_alert_latencies(load, webhook, arguments.alerts)
    print(f"latency at 1,000 posts/s: {format_latencies(latencies)}")


def benchmark_throughput(stream, _, arguments):
    load = LoadGenerator(stream.home, PostGenerator())
    with MemorySampler(stream.process.pid, interval_seconds=5) as memory:
        start = time.monotonic()
        load.write_at_rate(arguments.rate, arguments.seconds)
        end = time.monotonic()
        stream.wait_until_drained()
        drain_seconds = time.monotonic() - end
    assert_all_stored(stream, load)
    size = len(memory.megabytes) // 5
    medians = [round(median(memory.megabytes[i * size : (i + 1) * size])) for i in range(5)]
    posts_per_second = load.post_count / (end - start)
    print(f"throughput: {load.post_count:,} posts at {posts_per_second:,.0f} a second")
    print(f"  all stored {drain_seconds:.1f} s after the last; megabytes in each fifth: {medians}")


def benchmark_aging(stream, webhook, arguments):
    load = LoadGenerator(stream.home, PostGenerator(include_firsthand=False))
    for label in ("at first", f"after {arguments.files:,} files"):
        summary = format_latencies(measure_alert_latencies(load, webhook, arguments.alerts))
        print(f"{label}: {summary}; restart {measure_restart(stream, load):.1f} s", flush=True)
        while load.file_count < arguments.files:
            load.write_file(10, 10)
            if load.file_count % 200 == 0:
                stream.wait_until_drained()
        stream.wait_until_drained()
    assert_all_stored(stream, load)


BENCHMARKS = {
    "latency": benchmark_latency,
    "throughput": benchmark_throughput,
    "ageing": benchmark_aging,
}


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(BENCHMARKS))
    for name, default in {"alerts": 20, "rate": 30_000, "seconds": 300, "files": 100_000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as directory, FakeHttpServer() as webhook:
            home = Path(directory, "home")
            home.mkdir()
            (home / "tocsin.toml").write_text(webhook.settings_toml)
            with StreamProcess(home) as stream:
                BENCHMARKS[name](stream, webhook, arguments)


if __name__ == "__main__":
    main()
