"""Shared by the benchmarks: a post generator, a command timer and a memory sampler."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import psutil
import pyarrow as pa
import pyspark

from tocsin.filtering.classifier_loader import load_classifier
from tocsin.filtering.training import public_datasets
from tocsin.model_bundle import load_model
from tocsin.warehouse.table_definitions import POSTS

START_SECONDS = datetime(2024, 3, 1, tzinfo=UTC).timestamp()
RELATED_FRACTION = 0.05
SPARK_SUBMIT_COMMAND = [
    Path(pyspark.__path__[0], "bin", "spark-submit"),
    *("--conf", "spark.ui.enabled=false"),
    *("--conf", "spark.log.level=ERROR"),
    *("--conf", "spark.sql.files.openCostInBytes=0"),
]


class PostGenerator:
    """Generates distinct flat posts, of which the shipped filter classifies 5% as related.

    `texts` defaults to the public datasets, and each post joins `texts_per_post` of them. Unless
    `include_firsthand` is true, related texts with a firsthand score from 0.25 up are excluded.
    """

    def __init__(self, include_firsthand=True, texts=None, texts_per_post=1):
        texts = texts or _load_real_texts()
        if texts_per_post > 1:
            starts = range(0, len(texts), texts_per_post)
            texts = [" ".join(texts[start : start + texts_per_post]) for start in starts]
        scores = load_classifier(load_model()).score_texts(pa.array(texts))
        related = np.array(scores["topic"].is_valid())
        eligible = include_firsthand | (np.array(scores["firsthand"]) < 0.25)
        related_weight = RELATED_FRACTION / (related & eligible).sum()
        weights = np.where(related, related_weight, 0.95 / (~related).sum())
        weights *= eligible | ~related
        self._random = np.random.default_rng(0)
        self._next_id = 0
        indices = self._random.choice(len(texts), 1 << 20, p=weights / weights.sum())
        # Encoded in advance, so that generating load takes little CPU from the measured process.
        encoded = [msgspec.json.encode(text)[:-1] for text in texts]
        self._texts = [encoded[index] for index in indices]

    def generate_jsonl(self, count, start_seconds, duration_seconds):
        """Return `count` new posts, evenly spaced over `duration_seconds` from `start_seconds`."""
        end_seconds = start_seconds + duration_seconds
        seconds = np.linspace(start_seconds, end_seconds, count, endpoint=False)
        timestamps = (seconds * 1e3).astype("M8[ms]").astype("S").tolist()
        post_ids = range(self._next_id, self._next_id + count)
        authors = self._random.integers(10**7, size=count).tolist()
        self._next_id += count
        # Appending the id to the text makes every text distinct.
        template = b'{"id":"%d","created_at":"%sZ","author":"user%d","lang":"en","text":%s %d"}\n'
        texts, text_count = self._texts, len(self._texts)
        lines = [
            template % (post_id, timestamp, author, texts[post_id % text_count], post_id)
            for post_id, timestamp, author in zip(post_ids, timestamps, authors, strict=True)
        ]
        return b"".join(lines)


@cache
def _load_real_texts():
    data_directory = Path(os.environ["TOCSIN_DATA"])
    return [
        *public_datasets.load_background_posts(data_directory)["text"].to_pylist(),
        *public_datasets.load_crisislex_t26(data_directory)["text"],
    ]


def count_stored_posts(warehouse):
    """Return the number of rows in the post files of `warehouse`."""
    return warehouse.store.read_with_retry(
        lambda snapshot: sum(file.row_count for file in snapshot.list_files(POSTS))
    )


class RunMeasurement(NamedTuple):
    seconds: float
    peak_megabytes: int | None  # None if the run ended before the first sample


def measure_command(command, home):
    """Run `command` in the parent directory of `home`, and return its RunMeasurement."""
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=home.parent, env=environment, stdout=subprocess.DEVNULL, stderr=log
        )
        with MemorySampler(process.pid) as memory:
            status = process.wait()
            seconds = time.perf_counter() - start
        log.seek(0)
        assert status == 0, log.read().decode()
    return RunMeasurement(seconds, max(memory.megabytes, default=None))


class MemorySampler:
    """Appends the total PSS of `pid` and its descendants to `megabytes` every `interval_seconds`.

    PSS (proportional set size) counts a shared page once.
    """

    def __init__(self, pid, interval_seconds=1):
        self.megabytes = []
        self._stopped = threading.Event()
        self._thread = threading.Thread(
            target=self._sample_until_stopped, args=(psutil.Process(pid), interval_seconds)
        )

    def _sample_until_stopped(self, root, interval_seconds):
        while not self._stopped.wait(interval_seconds):
            total_bytes = 0
            with suppress(psutil.Error):
                for process in [root, *root.children(recursive=True)]:
                    with suppress(psutil.Error):
                        total_bytes += process.memory_full_info().pss
            self.megabytes.append(total_bytes >> 20)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()
