"""Measures the speed of story discovery on one core.

Run it as `python -m benchmarks.discovery [ice] [ice-resnet] [compression] [live]`.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import resource
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa

from tocsin.columnar.conversion import to_numpy
from tocsin.config.settings import DiscoverySettings
from tocsin.discovery.compression_clustering import CompressionClusterer
from tocsin.discovery.corpus import Corpus
from tocsin.discovery.method_registry import find_stories
from tocsin.discovery.story import sort_posts
from tocsin.discovery.story_candidates import BurstIndex
from tocsin.discovery.term_extraction import tokenize_texts
from tocsin.pipeline.streaming_discovery import StreamingDiscovery
from tocsin.posts import parse_dataframe
from tocsin.timestamps import MICROS_PER_SECOND, SECONDS_PER_DAY
from tocsin.warehouse import Warehouse, data_files, table_definitions

POST_COUNT = 385_000
WORD_COUNT = 8_400
EVENT_COUNT = 100
DURATION_SECONDS = 9 * SECONDS_PER_DAY


def generate_paper_sized_posts(random):
    """Return as many posts and words as the paper's Baltimore set, in which every word bursts.

    That is the worst case, since a word that never bursts gets no image. Each word belongs to one
    of 100 events, and a fifth of the posts take four of their ten words from an event.
    """
    syllables = product("bdfgklmnprstvz", "aeiou", "dklmnr", "aeiou", "klmn")
    words = np.array(list(map("".join, syllables)))
    word_indices = random.integers(WORD_COUNT, size=(POST_COUNT, 10))
    timestamps = random.uniform(0, DURATION_SECONDS, POST_COUNT)
    event_post_count = POST_COUNT // 5
    event_indices = random.integers(EVENT_COUNT, size=event_post_count)
    words_per_event = WORD_COUNT // EVENT_COUNT
    word_offsets = random.integers(words_per_event, size=(event_post_count, 4))
    word_indices[:event_post_count, :4] = event_indices[:, None] * words_per_event + word_offsets
    onsets = random.uniform(0, DURATION_SECONDS - 7200, EVENT_COUNT)
    timestamps[:event_post_count] = onsets[event_indices] + random.uniform(
        0, 7200, event_post_count
    )
    columns = {
        "text": list(map(" ".join, words[word_indices].tolist())),
        "created_at": (1.7e15 + timestamps * 1e6).astype("datetime64[us]"),
        "author": random.integers(POST_COUNT, size=POST_COUNT).astype(str),
    }
    return sort_posts(parse_dataframe(pa.table(columns)).posts)


def benchmark_ice(method):
    posts = generate_paper_sized_posts(np.random.default_rng(0))
    find_stories(Corpus.from_table(posts[:5000]), method)  # warm-up: JIT and model loading
    bursts = BurstIndex(Corpus.from_table(posts)).bursts
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    stories = find_stories(Corpus.from_table(posts), method)
    wall_seconds = time.perf_counter() - wall_start
    cpu_seconds = time.process_time() - cpu_start
    print(
        f"{method}: {len(posts):,} posts, {len(set(bursts.term_ids.tolist())):,} words,"
        f" {len(bursts.term_ids):,} images of {bursts.series.shape[1]} intervals,"
        f" {len(stories)} stories of {EVENT_COUNT} events:"
        f" {wall_seconds:.1f} s, {cpu_seconds:.1f} s of the core,"
        f" {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB at the peak"
    )


def generate_evaluation_posts():
    """Return the posts of a synthetic evaluation stream: real texts, with events and spam."""
    from tocsin.evaluation.synthetic_discovery_streams import (
        generate_synthetic_stream,
        read_source_texts,
    )

    texts = read_source_texts(Path(os.environ.get("TOCSIN_DATA", "data")), True)
    return generate_synthetic_stream(texts, 0).posts


def read_rss_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def benchmark_compression():
    """Time the entire method, then repeated clustering passes, each with new rare terms."""
    posts = generate_evaluation_posts()
    find_stories(Corpus.from_table(posts[:5000]), "compression")  # warm-up: JIT compilation
    cpu_start = time.process_time()
    stories = find_stories(Corpus.from_table(posts), "compression")
    rate = len(posts) / (time.process_time() - cpu_start)
    print(f"compression: {len(posts):,} posts to {len(stories)} stories at {rate:,.0f} posts/s")
    clusterer = CompressionClusterer()
    timestamps = to_numpy(posts["created_at"])
    cluster_count = max_label = 0
    for iteration in range(1, 65):
        cpu_start = time.process_time()
        bags = tokenize_texts(posts["text"])
        rare_mask = bags.document_frequencies < 4
        bags.term_hashes = bags.term_hashes + np.uint64(iteration << 50) * rare_mask
        labels, _ = clusterer.assign_clusters(
            bags, timestamps + iteration * (timestamps[-1] - timestamps[0])
        )
        rate = len(posts) / (time.process_time() - cpu_start)
        cluster_count += len(np.unique(labels[labels > max_label]))
        max_label = labels.max()
        if iteration in (1, 4, 16, 64):
            print(
                f"  after {iteration * len(posts):,} posts and {cluster_count:,} clusters:"
                f" {rate:,.0f} posts/s, {read_rss_megabytes():,.0f} MB"
            )


def benchmark_streaming(rate=30_000, interval_seconds=15, round_count=24):
    """Store `rate` posts per second of event time, and time clustering each `interval_seconds`."""
    posts = generate_evaluation_posts().select(["text", "author", "id"])
    random = np.random.default_rng(0)
    posts_per_file = rate * interval_seconds // 10
    with tempfile.TemporaryDirectory() as home:
        store = Warehouse.open(home, create=True).store
        discovery = StreamingDiscovery(store, DiscoverySettings().posts_per_second)
        for iteration in range(round_count):
            for file_index in range(10 * iteration, 10 * iteration + 10):
                post_indices = file_index * posts_per_file + np.arange(posts_per_file)
                timestamps = 17 * 10**14 + post_indices * MICROS_PER_SECOND // rate
                keys = np.frombuffer(random.bytes(16 * posts_per_file).hex().encode(), "S32")
                rows = posts.take(random.integers(len(posts), size=posts_per_file))
                rows = rows.append_column("post_key", pa.array(keys).cast(pa.string()))
                rows = rows.append_column("created_at", data_files.micros_to_arrow(timestamps))
                store.append_rows(table_definitions.POSTS, rows)
            cpu_start = time.process_time()
            discovery.cluster_new_posts()
            if iteration % 4 == 3:
                print(
                    f"live: {(iteration + 1) * rate * interval_seconds:,} posts,"
                    f" {len(discovery.buffered_posts):,} held:"
                    f" {time.process_time() - cpu_start:.1f} s of the core,"
                    f" {read_rss_megabytes():,.0f} MB"
                )


BENCHMARKS = {
    "ice": lambda: benchmark_ice("ice"),
    "ice-resnet": lambda: benchmark_ice("ice-resnet"),
    "compression": benchmark_compression,
    "live": benchmark_streaming,
}

if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()
