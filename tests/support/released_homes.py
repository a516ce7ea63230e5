"""The archived homes of earlier releases, and their contents as comparable JSON values."""

import json
import tarfile
from pathlib import Path

import msgspec

from tocsin.columnar.conversion import to_string_array
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.retraining.model_registry import ModelRegistry
from tocsin.warehouse import Warehouse
from tocsin.warehouse.labels import read_labeled_posts
from tocsin.warehouse.table_definitions import TABLES

ARCHIVES = sorted(Path(__file__).parents[1].glob("released/*.tar.xz"))


def read_home_contents(home):
    warehouse = Warehouse.open(home)
    registry = ModelRegistry(warehouse.store)
    model = registry.load_serving_model()
    scores = (
        load_classifier(model).score_texts(to_string_array(["I felt it", "a nice day"])).to_pylist()
    )
    parts = {name: warehouse.read(name).to_pylist() for name in TABLES} | {
        "journal": [
            revision._asdict() for revision in warehouse.journal.read_latest_revisions().values()
        ],
        "labelled": read_labeled_posts(warehouse).to_pylist(),
        "decisions": registry.list_decisions(),
        "model": [(model.version, row["topic"], round(row["firsthand"], 2)) for row in scores],
    }
    return json.loads(msgspec.json.encode(parts))


def unpack_released_home(archive, directory):
    """Return the home in `archive`, the records not yet delivered, and its recorded contents."""
    with tarfile.open(archive) as tar:
        tar.extractall(directory, filter="data")
    remaining_records = list(map(json.loads, (directory / "rest.jsonl").read_text().splitlines()))
    return directory / "home", remaining_records, json.loads((directory / "read.json").read_text())
