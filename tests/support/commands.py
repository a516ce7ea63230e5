"""Synthetic records, and helpers that run `tocsin` commands on a home."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import zlib
from bisect import bisect
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import pyarrow.parquet as pq

from tests.support.fake_servers import wait_until
from tocsin.demo.synthetic_posts import EARTHQUAKE_ONSET, write_sample_posts
from tocsin.storage.atomic_write import write_atomically
from tocsin.warehouse import Warehouse

TOCSIN_COMMAND = [sys.executable, "-m", "tocsin"]


@cache
def make_earthquake_phases(index=0):
    """Return the `index`th two hours of posts: before an earthquake, its onset, and after it."""
    with tempfile.TemporaryDirectory() as directory:
        write_sample_posts(path := Path(directory, "sample"), seed=index)
        records = list(map(json.loads, path.read_text(encoding="utf-8").splitlines()))
    phases = [], [], []
    for record in records:
        timestamp = datetime.fromisoformat(record["created_at"])
        shifted = (timestamp + index * timedelta(hours=2)).isoformat()
        phase = phases[
            bisect([EARTHQUAKE_ONSET, EARTHQUAKE_ONSET + timedelta(minutes=3)], timestamp)
        ]
        phase.append(record | {"id": f"{index}-{record['id']}", "created_at": shifted})
    return phases


def make_earthquake_posts(count):
    """Return the posts of `count` earthquakes, two hours apart."""
    phases = (phase for index in range(count) for phase in make_earthquake_phases(index))
    return [record for phase in phases for record in phase]


def write_jsonl(path, records):
    write_atomically(path, b"".join(json.dumps(record).encode() + b"\n" for record in records))
    return path


def run_tocsin(*arguments, expected_status=0, **options):
    process = subprocess.run(
        [*TOCSIN_COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert process.returncode == expected_status, process.stderr
    return process


def read_comparable_tables(home):
    """Return the contents of `home` that must not depend on how its posts were delivered."""
    warehouse = Warehouse.open(home)
    counts = warehouse.read("counts").drop_columns("revision")
    return {
        "posts": warehouse.read("posts").sort_by("post_key").to_pylist(),
        "counts": counts.sort_by([("minute", "ascending"), ("topic", "ascending")]).to_pylist(),
        "events": warehouse.events(),
    }


class StreamProcess:
    """`tocsin stream`, in a process group of its own."""

    def __init__(self, home, *arguments, **environment):
        self.home, self.arguments, self.environment = home, arguments, environment
        self.log_path = home.with_suffix(".log")
        self.landed_file_count = 0

    def start(self):
        self.home.mkdir(exist_ok=True)
        self.log_path.touch()
        start_count = self.log_path.read_text().count("Watching")
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                [*TOCSIN_COMMAND, "stream", "--home", self.home, *self.arguments],
                stderr=log,
                env=os.environ | self.environment,
                start_new_session=True,
            )
        wait_until(
            lambda: self.log_path.read_text().count("Watching") > start_count or not self.is_alive,
            300,
        )
        assert self.is_alive, self.log_path.read_text()
        return self

    @property
    def is_alive(self):
        return self.process.poll() is None

    @property
    def is_drained(self):
        # Listed in the order in which a file moves, or one could be missed by both listings.
        directories = (self.home / "landing", self.home / "intake")
        return not any(os.listdir(directory) for directory in directories if directory.exists())  # noqa: PTH208

    def write_landing_file(self, records):
        self.landed_file_count += 1
        write_jsonl(self.home / "landing" / f"{self.landed_file_count:06}.jsonl", records)

    def wait_until_drained(self):
        """Wait until every landed file is archived, or the process has exited."""
        wait_until(lambda: (self.is_drained and self.is_drained) or not self.is_alive, 600)

    def kill(self):
        if self.is_alive:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(120)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        try:
            if self.is_alive:
                assert self.stop() == 0, self.log_path.read_text()
        finally:
            self.kill()


def make_flat_post(post_id, created_at="2024-03-01T12:00:00Z", **fields):
    post = {"id": str(post_id), "created_at": created_at, "author": f"a{post_id}", "text": "hello"}
    return post | fields


def make_bluesky_record(
    key, timestamp="2024-03-01T12:00:00Z", text="hello", author="did:plc:someone"
):
    """Return a collector's envelope with a Bluesky post, or with its deletion if `text` is None."""
    record = {"$type": "app.bsky.feed.post", "text": text, "createdAt": timestamp}
    change = {"operation": "create", "record": record} if text else {"operation": "delete"}
    frame = {
        "did": author,
        "time_us": round(datetime.fromisoformat(timestamp).timestamp() * 1e6),
        "kind": "commit",
        "commit": {"collection": "app.bsky.feed.post", "rkey": key, **change},
    }
    return make_heartbeat(timestamp) | {"record": frame}


def make_heartbeat(timestamp):
    return {"tocsin": 1, "source": "bluesky", "received_at": str(timestamp)}


def find_files_containing(home, text):
    """Return the files under `home` that contain `text`: plain, gzip or Parquet."""

    def read_content(path):
        if path.suffix == ".parquet":
            return str(pq.ParquetFile(path).read().to_pylist()).encode()
        decompress = zlib.decompressobj(wbits=31).decompress  # It accepts a truncated file.
        return decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()

    files = filter(Path.is_file, home.rglob("*"))
    return [path for path in files if text.encode() in read_content(path)]
