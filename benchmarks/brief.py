"""Times `tocsin brief` on the Napa earthquake, and each section on an event of 100,000 posts.

Run it as `python -m benchmarks.brief`, with the public data in $TOCSIN_DATA.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa

from tocsin import briefing
from tocsin.detection.event_detector import detect_events
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.model_bundle import load_model
from tocsin.places.post_geocoder import geocode_posts
from tocsin.posts import read_posts
from tocsin.timestamps import datetime_to_micros
from tocsin.warehouse import Warehouse, data_files
from tocsin.warehouse.table_definitions import POSTS

EVENT_POST_COUNT = 100_000
OTHER_POST_COUNT = 400_000
ROUND_COUNT = 5


def create_warehouse(home, posts, events):
    warehouse = Warehouse.open(home, create=True)
    warehouse.store.append_rows(POSTS, posts)
    warehouse.journal.record_announced_events(events)
    return warehouse


def resample_posts(posts, event):
    """Resample `posts` over `event`, with 60,000 authors, 40% reposts, and unrelated posts."""
    random = np.random.default_rng(0)
    count = EVENT_POST_COUNT + OTHER_POST_COUNT
    sample = posts.take(random.integers(len(posts), size=count))
    time_range = (datetime_to_micros(event.started_at), datetime_to_micros(event.closed_at))
    repost_mask = random.random(count) < 0.4
    columns = {
        "post_key": pa.array(np.arange(count).astype(str)),
        "created_at": data_files.micros_to_arrow(np.sort(random.integers(*time_range, count))),
        "author": pa.array(random.integers(60_000, size=count).astype(str)),
        "topic": pa.array(
            [event.topic] * count, mask=random.permutation(count) >= EVENT_POST_COUNT
        ),
        "is_repost": pa.array(repost_mask),
        "reposted_author": pa.array(random.zipf(1.5, count).astype(str), mask=~repost_mask),
    }
    return pa.table(dict(zip(sample.column_names, sample.columns, strict=True)) | columns)


def time_call(function):
    """Return the wall-clock and CPU milliseconds of `function`, including its child processes."""
    child_start = sum(os.times()[2:4])
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    function()
    child_seconds = sum(os.times()[2:4]) - child_start
    wall_seconds = time.perf_counter() - wall_start
    cpu_seconds = time.process_time() - cpu_start + child_seconds
    return wall_seconds * 1e3, cpu_seconds * 1e3


def benchmark_call(name, function):
    first, *later = (time_call(function) for _ in range(ROUND_COUNT + 1))
    medians = map(median, zip(*later, strict=True))
    print(f"{name:<20}" + "".join(f"{millis:>10,.0f}" for millis in (*first, *medians)))


def main(directory):
    path = Path(os.environ["TOCSIN_DATA"], "streams", "napa-2014.jsonl.gz")
    scored = load_classifier(load_model()).classify_posts(read_posts(path).posts)
    events = detect_events(scored).events
    event = events[0]
    napa = create_warehouse(directory / "napa", geocode_posts(scored), events)
    print(f"{'milliseconds':<20}{'first':>10}{'its CPU':>10}{'median':>10}{'its CPU':>10}")
    command = [sys.executable, "-m", "tocsin", "brief", event.id, "--home", directory / "napa"]
    benchmark_call(
        "tocsin brief, Napa", lambda: subprocess.run(command, check=True, capture_output=True)
    )

    resampled = resample_posts(briefing.event_posts(napa, event), event)
    large = create_warehouse(directory / "large", resampled, events)
    benchmark_call("event_posts", lambda: briefing.event_posts(large, event))
    posts = briefing.event_posts(large, event)
    sections = {
        briefing.overview: (event, posts),
        briefing.first_posts: (event, posts),
        briefing.useful_posts: (posts,),
        briefing.harms: (posts,),
        briefing.origins: (posts, event),
        briefing.named_places: (posts, event),
        briefing.themes: (posts,),
        briefing.whom_to_follow: (posts,),
        briefing.retweet_network: (posts,),
        briefing.brief: (large, event),
    }
    for section, arguments in sections.items():
        benchmark_call(section.__name__, partial(section, *arguments))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
