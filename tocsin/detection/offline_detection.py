"""Reads, scores and detects events in files of posts, in one process."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tocsin.columnar.conversion import create_empty_table, filter_rows, to_numpy, to_scalar
from tocsin.columnar.thread_map import map_in_threads
from tocsin.config.settings import DetectionSettings, DetectorName
from tocsin.detection.event_detector import DetectionResult, EventDetector
from tocsin.detection.input_rows import INPUT_SCHEMA, build_input_rows
from tocsin.detection.source_state import Heartbeat
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.model_bundle import ModelBundle
from tocsin.posts import ReadOptions, read_batches
from tocsin.posts.input_files import InputPaths
from tocsin.posts.post_key import keys_to_uint64_pairs, mask_first_occurrences
from tocsin.posts.progress import ReadSummary, show_progress
from tocsin.timestamps import seconds_to_datetime


class OfflineInput(NamedTuple):
    """The input rows of a recording for each detector, and its heartbeats."""

    rows: dict[DetectorName, pa.Table]
    heartbeats: list[Heartbeat]


def read_detector_input(
    inputs: InputPaths,
    options: ReadOptions,
    model: ModelBundle,
    *detectors: DetectorName,
    weak_topics: Sequence[str] = (),
) -> OfflineInput:
    """Read `inputs` with `options`, score them with `model`, and build deduplicated input rows."""
    summary, key_prefixes = ReadSummary(), array("Q")  # 64 bits suffice to count duplicates
    heartbeats: list[Heartbeat] = []
    parts = {detector: [create_empty_table(INPUT_SCHEMA)] for detector in detectors}
    batches = map(summary.count_batch, show_progress(read_batches(inputs, options)))
    classify_posts = load_classifier(model).classify_posts
    results = map_in_threads(lambda batch: (classify_posts(batch.posts), batch.signals), batches)
    for posts, signals in results:
        key_prefixes.frombytes(keys_to_uint64_pairs(posts["post_key"])[:, 0].tobytes())
        beats = signals.filter(pc.equal(signals["kind"], to_scalar("heartbeat")))
        timestamps = map(seconds_to_datetime, (to_numpy(beats["at"]) / 1e6).tolist())
        heartbeats += map(Heartbeat, timestamps, beats["source"].to_pylist(), strict=True)
        for detector, tables in parts.items():
            tables.append(build_input_rows(posts, detector, weak_topics))
    sorted_keys = np.asarray(key_prefixes)
    sorted_keys.sort()
    summary.log_counts(duplicate_count=int((sorted_keys[1:] == sorted_keys[:-1]).sum()))
    rows = {}
    for detector, tables in parts.items():
        table = pa.concat_tables(tables)
        first_mask = mask_first_occurrences(keys_to_uint64_pairs(table["post_key"]))
        rows[detector] = filter_rows(table, first_mask)
    return OfflineInput(rows, heartbeats)


def detect_events_in_files(
    inputs: InputPaths, options: ReadOptions, model: ModelBundle, detection: DetectionSettings
) -> DetectionResult:
    """Run `EventDetector(model, detection)` over `inputs`, which are read with `options`."""
    name, topics = detection.detector, detection.weak_topics
    rows, heartbeats = read_detector_input(inputs, options, model, name, weak_topics=topics)
    return EventDetector(model, detection).process_final_batch(rows[name], heartbeats)
