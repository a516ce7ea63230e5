"""Loads the real recordings on which the detectors are evaluated, and their ground truth."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from tocsin.datasets.local_files import find_dataset_files
from tocsin.detection.ground_truth import OnsetLabel, read_onset_labels
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.model_bundle import ModelBundle
from tocsin.posts import ReadOptions, read_posts, read_string_table

_TRUTH_FILE = "streams/truth.tsv"
type Recordings = Sequence[LabeledRecording]


class LabeledRecording(NamedTuple):
    """The scored posts of one recording, and its ground truth."""

    name: str
    scored_posts: pa.Table
    labels: Sequence[OnsetLabel]


def load_scored_recordings(data_directory: Path, model: ModelBundle) -> Recordings:
    """Return the recordings in `data_directory`, scored by `model`. Raises UsageError if none."""
    truth_path = find_dataset_files(data_directory, _TRUTH_FILE)[0]
    truth = [
        label._replace(topic=label.topic or "earthquake") if label.kind == "onset" else label
        for label in read_onset_labels(truth_path, ReadOptions(), model.topics)
    ]
    recordings = []
    for path in find_dataset_files(data_directory, "streams/*.jsonl*"):
        name = path.name.partition(".")[0]
        posts = load_classifier(model).classify_posts(read_posts(path).posts)
        recordings.append(LabeledRecording(name, posts, [x for x in truth if x.stream == name]))
    return recordings


def read_onset_locations(data_directory: Path) -> list[tuple[str, datetime, float, float]]:
    """Return the recording, start, latitude and longitude of each onset in `data_directory`."""
    return [
        (row["stream"], datetime.fromisoformat(row["start"]), float(row["lat"]), float(row["lon"]))
        for row in read_string_table(find_dataset_files(data_directory, _TRUTH_FILE)[0]).to_pylist()
        if row["kind"] == "onset"
    ]
