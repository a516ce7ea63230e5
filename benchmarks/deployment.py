"""Measures the stream on HDFS: alert latency through Flume, bytes per post, and executor scaling.

Run it as `python -m benchmarks.deployment [flume] [executors]`, with the public data in
$TOCSIN_DATA. It starts the servers of `make test-cluster`, all on this machine.
"""

import gzip
import os
import sys
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path
from threading import Event

import psutil

from benchmarks.stream import LoadGenerator, format_latencies, measure_alert_latencies
from benchmarks.workload import START_SECONDS, PostGenerator, count_stored_posts
from tests.support.commands import run_tocsin
from tests.support.fake_servers import FakeHttpServer
from tests.support.servers.flume import FlumeAgent
from tests.support.servers.hadoop import HdfsCluster
from tests.support.servers.spark import start_standalone_cluster
from tests.support.servers.stream_process import HdfsStreamProcess, is_landing_drained
from tocsin.sources.flume_writer import open_landing_writer

POSTS_PER_FILE = 50_000
WARMUP_FILE_COUNT = 2


class FlumeLoadGenerator(LoadGenerator):
    """Writes posts through a collector's `writer`, which spools them and forwards them to Flume."""

    def __init__(self, directory, writer):
        super().__init__(directory, PostGenerator(include_firsthand=False))
        self.writer = writer

    def write_file(self, count, duration_seconds, extra_lines=b""):
        lines = self._generate_lines(count, duration_seconds) + extra_lines
        received_at = time.time()
        self.writer.write_with_retry(lines.splitlines(), Event())
        return received_at


def benchmark_flume(directory, hdfs, arguments):
    home = f"{hdfs.url}/flume"
    with FakeHttpServer() as webhook, FlumeAgent(directory / "agent", hdfs, home) as agent:
        settings = f'[collect]\nflume = "{agent.url}"\n{webhook.settings_toml}'
        (directory / "tocsin.toml").write_text(settings)
        with (
            HdfsStreamProcess(directory, home) as stream,
            open_landing_writer(directory, "benchmark", agent.url) as writer,
        ):
            report_bytes_per_post(stream, home)
            load = FlumeLoadGenerator(directory, writer)
            summary = format_latencies(measure_alert_latencies(load, webhook, arguments.alerts))
            print(f"from a collector to the webhook, at 1,000 posts/s: {summary}", flush=True)


def report_bytes_per_post(stream, home):
    """Print the stored size of real posts. Generated posts repeat, and would compress too well."""
    recording = Path(os.environ["TOCSIN_DATA"], "streams/spanish-2015.jsonl.gz")
    count = gzip.decompress(recording.read_bytes()).count(b"\n")
    warehouse, storage = stream.warehouse, stream.warehouse.storage
    run_tocsin("replay", recording, "--home", home, "--speed", "inf", cwd=stream.directory)
    stream.wait_until(
        lambda: count_stored_posts(warehouse) == count and is_landing_drained(storage)
    )
    run_tocsin("maintain", "--home", home, cwd=stream.directory)
    landed = b"".join(storage.read_bytes(entry.path) for entry in storage.walk_files("archive"))
    sizes = {
        "posts": sum(entry.size for entry in storage.walk_files("warehouse/posts")),
        "landed": len(landed),
        "landed, gzip": len(gzip.compress(landed, 3)),  # the archive's compression level
    }
    print(f"bytes a post, of {count:,}:", {name: size // count for name, size in sizes.items()})


def read_cpu_seconds(server):
    """Return the CPU time of `server` and all its descendants."""
    root = psutil.Process(server.process.pid)
    return sum(sum(process.cpu_times()[:4]) for process in [root, *root.children(recursive=True)])


def benchmark_executors(directory, hdfs, arguments):
    generator = PostGenerator()
    file_count = WARMUP_FILE_COUNT + arguments.posts // POSTS_PER_FILE
    files = [
        generator.generate_jsonl(POSTS_PER_FILE, START_SECONDS + 10 * index, 10)
        for index in range(file_count)
    ]
    with start_standalone_cluster(directory) as (master, worker):
        for executor_count in (1, 2):
            run_directory = directory / str(executor_count)
            run_directory.mkdir()
            (run_directory / "tocsin.toml").write_text(
                f'[spark]\nmaster = "{master}"\n[spark.conf]\n'
                f'"spark.cores.max" = "{executor_count}"\n"spark.executor.cores" = "1"\n'
                '"spark.scheduler.minRegisteredResourcesRatio" = "1"\n'
                f'"spark.pyspark.python" = "{sys.executable}"\n"spark.ui.enabled" = "false"\n'
            )
            home = f"{hdfs.url}/executors-{executor_count}"
            with HdfsStreamProcess(run_directory, home) as stream:
                servers = {"executors": worker, "driver": stream, "HDFS": hdfs}
                measure_backlog(stream, files[:WARMUP_FILE_COUNT], {})
                summary = measure_backlog(stream, files[WARMUP_FILE_COUNT:], servers)
                print(f"{executor_count} executors: {summary}")
                assert count_stored_posts(stream.warehouse) == file_count * POSTS_PER_FILE
                stream.stop()


def measure_backlog(stream, files, servers):
    """Land `files` in one rename. Return the throughput and the CPU time of `servers`, as text."""
    storage = stream.warehouse.storage
    post_count = len(files) * POSTS_PER_FILE
    for index, content in enumerate(files):
        storage.write_atomically(f"backlog/{index:04}.jsonl", content)
    start = time.monotonic()
    initial_cpu_seconds = {name: read_cpu_seconds(server) for name, server in servers.items()}
    storage.rename_paths({"backlog": f"landing/backlog-{post_count}"})
    stream.wait_until(lambda: is_landing_drained(storage))
    rate = post_count / (time.monotonic() - start)
    costs = []
    for name, server in servers.items():
        cpu_seconds = read_cpu_seconds(server) - initial_cpu_seconds[name]
        costs.append(f"{name} {cpu_seconds / post_count * 1e6:.0f}")
    return f"{rate:,.0f} posts/s; CPU seconds for a million posts: {', '.join(costs)}"


BENCHMARKS = {"flume": benchmark_flume, "executors": benchmark_executors}


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(BENCHMARKS))
    parser.add_argument("--alerts", type=int, default=10)
    parser.add_argument("--posts", type=int, default=500_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as root, HdfsCluster(Path(root, "hdfs")) as hdfs:
        os.environ["HADOOP_CONF_DIR"] = str(hdfs.conf_directory)
        os.environ["XDG_STATE_HOME"] = root
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        for name in arguments.names:
            directory = Path(root, name)
            directory.mkdir()
            BENCHMARKS[name](directory, hdfs, arguments)


if __name__ == "__main__":
    main()
