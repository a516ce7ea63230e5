"""Compares the reader, on one core, with the fastest library that only parses the same file.

Run it as `python -m benchmarks.reader`. The reader also parses timestamps, validates every record
and computes each post's key. The posts are the real ones in $TOCSIN_DATA, repeated with new ids.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import msgspec
import pyarrow as pa
from pyarrow import csv, parquet

from tocsin.posts import read_batches, read_posts

START_TIME = datetime(2024, 1, 1, tzinfo=UTC)


class FlatPostStub(msgspec.Struct, gc=False):
    id: str
    created_at: str
    text: str
    author: str | None = None
    lang: str | None = None


class TwitterUserStub(msgspec.Struct, gc=False):
    id_str: str


class TweetStub(msgspec.Struct, gc=False):
    id_str: str
    created_at: str
    text: str
    user: TwitterUserStub
    lang: str | None = None


class BlueskyPostStub(msgspec.Struct, gc=False):
    text: str = ""


class JetstreamCommitStub(msgspec.Struct, gc=False):
    rkey: str
    record: BlueskyPostStub


class JetstreamEventStub(msgspec.Struct, gc=False):
    did: str
    time_us: int
    commit: JetstreamCommitStub


class EnvelopeStub(msgspec.Struct, gc=False):
    received_at: str
    record: JetstreamEventStub


def write_inputs(data, directory, count):
    """Write each input format. Return its label, file name, baseline library and parser."""
    real_posts = (
        read_posts(data / "streams/*.jsonl.gz").posts.select(["text", "author"]).to_pylist()
    )
    posts = [
        {
            "id": str(10**18 + index),
            "created_at": f"{START_TIME + timedelta(milliseconds=20 * index):%FT%T.%f}"[:-3] + "Z",
            "text": post["text"],
            "author": post["author"] or f"u{index}",
            "lang": "es",
        }
        for index, post in enumerate(islice(cycle(real_posts), count))
    ]
    encode = msgspec.json.Encoder().encode_lines
    table = pa.Table.from_pylist(posts)
    (directory / "flat.jsonl").write_bytes(encode(posts))
    (directory / "flat.jsonl.gz").write_bytes(gzip.compress(encode(posts), 6))
    (directory / "flat.json").write_bytes(msgspec.json.encode(posts[: count // 5]))
    csv.write_csv(table, directory / "flat.csv")
    for name in ("lines", "tables"):
        (directory / name).mkdir()
    for offset in range(0, count // 5, 100):
        (directory / f"lines/{offset:09}").write_bytes(encode(posts[offset : offset + 100]))
        csv.write_csv(table.slice(offset, 100), directory / f"tables/{offset:09}")
    csv.write_csv(table.drop_columns("id"), directory / "no-ids.csv")
    parquet.write_table(table, directory / "flat.parquet")
    tweets = (data / "formats/twitter-v1/sample_stream_2019.jsonl").read_bytes()
    (directory / "tweets.jsonl").write_bytes(tweets * (count // 800))
    with (data / "formats/bluesky-jetstream/all_events.jsonl").open() as lines:
        events = [event for event in map(json.loads, lines) if '"text"' in json.dumps(event)]
    envelope = {"tocsin": 1, "source": "bluesky", "received_at": "2030-01-01T00:00:00.000000Z"}
    envelopes = encode([envelope | {"record": event} for event in events])
    (directory / "landing.jsonl").write_bytes(envelopes * (count // 5 // len(events)))
    decode_flat = partial(decode_lines, FlatPostStub)
    return [
        ("flat JSON lines", "flat.jsonl", "msgspec", decode_flat),
        ("the same, gzip", "flat.jsonl.gz", "msgspec", decode_flat),
        ("the same, 100 in a file", "lines", "msgspec", partial(parse_directory, decode_flat)),
        ("one JSON array", "flat.json", "msgspec", decode_array),
        ("CSV", "flat.csv", "Arrow", parse_csv),
        ("CSV without ids", "no-ids.csv", "Arrow", parse_csv),
        ("CSV, 100 in a file", "tables", "Arrow", partial(parse_directory, parse_csv)),
        ("Parquet", "flat.parquet", "Arrow", parquet.read_table),
        ("Twitter v1.1, 5 KB", "tweets.jsonl", "msgspec", partial(decode_lines, TweetStub)),
        ("landed Bluesky", "landing.jsonl", "msgspec", partial(decode_lines, EnvelopeStub)),
    ]


def parse_directory(parse, directory):
    return [parse(path) for path in directory.iterdir()]


def decode_lines(record_type, path):
    decode = msgspec.json.Decoder(record_type).decode_lines
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as stream:
        while block := stream.read(1 << 20) + stream.readline():
            decode(block)


def decode_array(path):
    msgspec.json.decode(path.read_bytes(), type=list[FlatPostStub])


def parse_csv(path):
    csv.read_csv(path, parse_options=csv.ParseOptions(newlines_in_values=True))


def count_posts(path):
    return sum(len(batch.posts) for batch in read_batches(path))


def measure_min_cpu_seconds(function, path, run_count=3):
    def time_call():
        start = time.process_time()
        function(path)
        return time.process_time() - start

    return min(time_call() for _ in range(run_count))


def measure_classify(path, repeat_count):
    """Return the CPU seconds and peak megabytes of `tocsin classify` on `repeat_count` x `path`."""
    # It needs a small parent process: a child's peak RSS includes its parent's RSS at the fork.
    script = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "usage = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)"
    )
    command = [sys.executable, "-m", "tocsin", "classify", *[path] * repeat_count]
    return map(float, subprocess.check_output([sys.executable, "-c", script, *command]).split())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--posts", type=int, default=1_000_000)
    parser.add_argument("--data", type=Path, default=os.environ.get("TOCSIN_DATA", "data"))
    arguments = parser.parse_args()
    pa.set_cpu_count(1)
    with tempfile.TemporaryDirectory() as directory:
        print("| Input | Reader, posts/s | Parsing alone, posts/s |\n|---|--:|--:|")
        inputs = write_inputs(arguments.data, Path(directory), arguments.posts)
        for name, file_name, library, parse in inputs:
            path = Path(directory, file_name)
            count = count_posts(path)
            reader_rate = round(count / measure_min_cpu_seconds(count_posts, path), -3)
            baseline_rate = round(count / measure_min_cpu_seconds(parse, path), -3)
            print(f"| {name} | {reader_rate:,.0f} | {baseline_rate:,.0f} ({library}) |", flush=True)
        for repeat_count in (1, 10):
            seconds, megabytes = measure_classify(Path(directory, "flat.jsonl"), repeat_count)
            count = repeat_count * arguments.posts
            print(f"classify, {count:,} posts: {seconds:.1f} s of CPU, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
