"""Evaluates toponym recognition and resolution against IDRISI's labelled mentions."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from tocsin.columnar.conversion import to_string_array
from tocsin.datasets.local_files import find_dataset_files, read_dataset_file
from tocsin.places.distance import compute_distance_km
from tocsin.places.geoparser import Geoparser

MAX_LOCATION_ERROR_KM = 161  # 100 miles, the standard tolerance in geoparsing
type MentionPairs = Iterator[tuple[list[dict[str, Any]], list[dict[str, Any]]]]


def evaluate_place_names(data_directory: Path, split: str, use_context: bool = True) -> pa.Table:
    """Return the metrics on `split` of each disaster and of all, with recent posts as context."""
    counts: dict[str, Counter[str]] = {}
    for path in find_dataset_files(data_directory, "places/recognition/*.jsonl*"):
        pairs = _pair_mentions(path, split, use_context)
        counts[path.name.partition(".")[0]] = _count_recognized_names(pairs)
    for path in data_directory.glob("places/disambiguation/*.jsonl*"):
        pairs = _pair_mentions(path, split, use_context)
        counts[path.name.partition(".")[0]].update(_count_resolved_towns(pairs))
    counts["all"] = sum(counts.values(), Counter[str]())
    rows = [
        {
            "disaster": disaster,
            "names": count["gold"],
            "precision": _compute_ratio(count["correct"], count["predicted"]),
            "recall": _compute_ratio(count["correct"], count["gold"]),
            "f1": _compute_ratio(2 * count["correct"], count["predicted"] + count["gold"]),
            "towns": count["towns"],
            "towns_found": count["found"],
            "near_of_found": _compute_ratio(count["near"], count["found"]),
            "near_of_all": _compute_ratio(count["near"], count["towns"]),
        }
        for disaster, count in counts.items()
    ]
    return pa.Table.from_pylist(rows)


def _pair_mentions(path: Path, split: str, use_context: bool) -> MentionPairs:
    """Return the labelled and the predicted mentions of each post."""
    records = map(json.loads, read_dataset_file(path).splitlines())
    posts = [post for post in records if post["split"] == split]
    texts = to_string_array([post["text"] for post in posts])
    predicted = Geoparser(use_recent_context=use_context).list_named_places(texts).to_pylist()
    return zip((post["location_mentions"] for post in posts), predicted, strict=True)


def _count_recognized_names(pairs: MentionPairs) -> Counter[str]:
    """Match mentions by their text, since some labelled offsets are wrong."""
    count = Counter[str]()
    for pair in pairs:
        gold, found = (Counter(mention["text"] for mention in mentions) for mentions in pair)
        count.update(gold=gold.total(), predicted=found.total(), correct=(gold & found).total())
    return count


def _count_resolved_towns(pairs: MentionPairs) -> Counter[str]:
    count = Counter[str]()
    for gold, predicted in pairs:
        by_text = {mention["text"]: mention for mention in predicted}
        for town in (m for m in gold if m["type"] == "City/town" and m["osm"]):
            count["towns"] += 1
            if match := by_text.get(town["text"]):
                truth = float(town["osm"]["lat"]), float(town["osm"]["lon"])
                error_km = compute_distance_km(match["lat"], match["lon"], *truth)
                count.update(found=1, near=int(error_km <= MAX_LOCATION_ERROR_KM))
    return count


def _compute_ratio(numerator: int, denominator: int) -> float | None:
    return round(numerator / denominator, 3) if denominator else None
