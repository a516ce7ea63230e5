"""Builds the home that `dashboard.py` serves, with the batch job's steps but without Spark.

It has five days of real texts, 5% of them related, stored as Bluesky posts. Six earthquakes are
sampled from the Napa recording, and the largest has 1% of all the posts. The last five minutes have
one file per second, as a stream writes them, and 1% of the posts have a pending tombstone.
"""

import gzip
import os
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from benchmarks.workload import START_SECONDS, PostGenerator
from tocsin.columnar.conversion import to_numpy
from tocsin.config.settings import DetectionSettings
from tocsin.detection.event import FirstPost
from tocsin.discovery.story import Story
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.model_bundle import load_model
from tocsin.pipeline import story_table
from tocsin.pipeline.backfill import Backfill
from tocsin.pipeline.batch_steps import geocode_and_stage
from tocsin.pipeline.commit import commit_staged_batch
from tocsin.pipeline.minute_counts import recount_staged_minutes
from tocsin.posts import parse_json_lines
from tocsin.timestamps import ALL_TIME, SECONDS_PER_DAY, SECONDS_PER_HOUR, micros_to_datetime
from tocsin.warehouse import Warehouse, data_files, tombstones
from tocsin.warehouse.table_definitions import POSTS

DURATION_SECONDS = 5 * SECONDS_PER_DAY
STREAMED_SECONDS = 300
# The start hour, the fraction of all posts, and the latitude and longitude offsets from Napa.
EARTHQUAKES = [
    (10, 0.0002, -3.8, 4.1),
    (30, 0.0005, 9.8, 0.1),
    (55, 0.0002, -18.4, 23.3),
    (70, 0.001, -71.2, 51.7),
    (93, 0.01, 0, 0),
    (119, 0.0005, -2.1, 262.1),
]
LANGUAGE_FRACTIONS = {"en": 0.6, "es": 0.15, "ja": 0.1, "pt": 0.1, "de": 0.05}


def build_home(home, post_count):
    """Create `home` with about `post_count` background posts, plus the earthquakes and stories."""
    warehouse = Warehouse.open(home, create=True)
    model = load_model()
    generator = PostGenerator(include_firsthand=False)
    random = np.random.default_rng(0)
    earthquake_posts = sorted(
        post
        for earthquake in EARTHQUAKES
        for post in generate_earthquake_posts(random, post_count, *earthquake)
    )
    earthquake_times = np.array([timestamp for timestamp, _ in earthquake_posts])
    end_seconds = START_SECONDS + DURATION_SECONDS
    batch_bounds = [
        *range(int(START_SECONDS), int(end_seconds), 3 * SECONDS_PER_HOUR),
        *np.arange(end_seconds - STREAMED_SECONDS, end_seconds + 1),
    ]
    minutes = set()
    for start, end in pairwise(batch_bounds):
        batch_size = round(post_count * (end - start) / DURATION_SECONDS)
        lines = generator.generate_jsonl(batch_size, start, end - start).splitlines()
        start_index, end_index = earthquake_times.searchsorted([start, end])
        lines += [line for _, line in earthquake_posts[start_index:end_index]]
        parsed = parse_json_lines(lines, "benchmark")
        posts = load_classifier(model).classify_posts(parsed.posts.sort_by("created_at"))
        if not len(posts):
            continue
        language_indices = random.choice(5, len(posts), p=[*LANGUAGE_FRACTIONS.values()])
        languages = pa.array(LANGUAGE_FRACTIONS).take(language_indices)
        posts = posts.drop_columns(["platform", "lang"]).append_column("lang", languages)
        for name, value in {"platform": "bluesky", "model_version": model.version}.items():
            posts = posts.append_column(name, pa.repeat(value, len(posts)))
        with warehouse.store.create_staging_directory() as directory:
            staged = geocode_and_stage(warehouse.storage, directory, [posts])
            commit_staged_batch(warehouse.store, staged)
        recount_staged_minutes(warehouse.store, staged)
        minutes |= staged.minutes
    with warehouse.store.open_snapshot() as snapshot:
        Backfill(snapshot, warehouse.journal, model, DetectionSettings()).rerun_minutes(minutes)
    add_stories(warehouse, random)
    delete_posts(warehouse, random.choice(post_count, post_count // 100, replace=False))


def generate_earthquake_posts(random, total_count, hour, fraction, lat_offset, lon_offset):
    """Yield each post's Unix time and JSON line. A third are reposts, and a tenth are geotagged."""
    path = Path(os.environ["TOCSIN_DATA"], "streams/napa-2014.jsonl.gz")
    pool = list(map(msgspec.json.decode, gzip.decompress(path.read_bytes()).splitlines()[200:4200]))
    post_count = max(round(total_count * fraction), 100)
    offsets = np.sort(random.exponential(1500, post_count)) % (3 * SECONDS_PER_HOUR)
    timestamps = START_SECONDS + hour * SECONDS_PER_HOUR + offsets
    for index, timestamp in enumerate(timestamps.tolist()):
        post = pool[random.integers(len(pool))]
        text = post["text"] if lat_offset == lon_offset == 0 else pool[index % 150]["text"]
        source_number = random.zipf(1.5)
        if random.random() < 1 / 3:
            text = f"RT @source{source_number}: {text}"
        record = {
            "id": f"quake-{hour}-{index}",
            "created_at": micros_to_datetime(timestamp * 1e6),
            "author": f"witness{hour}-{random.integers(post_count)}",
            "text": text,
        }
        if "lat" in post and (index < 50 or random.random() < 0.1):
            record |= {"lat": post["lat"] + lat_offset, "lon": post["lon"] + lon_offset}
        yield timestamp, msgspec.json.encode(record)


def add_stories(warehouse, random):
    """Store 40 placeholder stories. Reading them is slow because their posts are in 40 files."""
    stories = []
    columns = ["post_key", "id", "created_at"]
    for index, file in enumerate(warehouse.store.list_files(POSTS)[:40]):
        rows = data_files.read_files(warehouse.storage, POSTS, [file], columns)
        rows = rows.slice(random.integers(max(len(rows) - 300, 1)), 300)
        typical_rows = rows.take([0, len(rows) // 2, len(rows) - 1])
        timestamps = list(map(micros_to_datetime, to_numpy(typical_rows["created_at"])))
        story = Story(
            id=f"story-{index}",
            method="compression",
            keywords=(f"word{index}",),
            started_at=timestamps[0],
            ended_at=timestamps[-1],
            posts=300,
            authors=300,
            score=random.random(),
            typical_posts=tuple(FirstPost(**row) for row in typical_rows.to_pylist()),
        )
        stories.append(story)
    story_table.replace_stories(warehouse.store, "compression", ALL_TIME, stories)


def delete_posts(warehouse, post_ids):
    """Record a tombstone in `warehouse` for each of the integer `post_ids`."""
    signals = {
        "kind": pa.repeat("delete_post", len(post_ids)),
        "platform": pa.repeat("bluesky", len(post_ids)),
        "target": list(map(str, post_ids)),
    }
    tombstones.record_deletions(warehouse.store, pa.table(signals))
