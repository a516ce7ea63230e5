"""Loads the filter's openly licensed datasets. Each loader raises UsageError if it has no file."""

import json
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa

from tocsin.datasets.local_files import find_dataset_files, read_dataset_file
from tocsin.filtering.post_classifier import FALLBACK_TOPIC
from tocsin.text.near_duplicates import compute_held_out_mask

_TOPIC_PATTERNS = {
    "earthquake": "earthquake",
    "flood": "flood",
    "wildfire": "wildfire|bushfire",
    "storm": "typhoon|hurricane|cyclone|tornado",
}
_LANGUAGE_CODES = {
    "arabic": "ar",
    "french": "fr",
    "german": "de",
    "hindi": "hi",
    "italian": "it",
    "portuguese": "pt",
    "spanish": "es",
}
_BACKGROUND_HELD_OUT_SHARE = 0.3


def load_crisislex_t26(data_directory: Path) -> pd.DataFrame:
    """Return CrisisLex T26 in `data_directory`: id, text, source, informativeness, event, topic."""
    return _load_crisislex(data_directory, "t26", ["source", "kind", "informativeness"])


def load_crisislex_t6(data_directory: Path) -> pd.DataFrame:
    """Return CrisisLex T6 in `data_directory`: id, text, label, event and topic."""
    return _load_crisislex(data_directory, "t6", ["label"])


def load_idrisi(data_directory: Path) -> pd.DataFrame:
    """Return IDRISI's training split in `data_directory`, all related: text, event and topic."""
    events = []
    for path in find_dataset_files(data_directory, "places/recognition/*.jsonl*"):
        posts = pd.read_json(path, lines=True, dtype=False).query("split == 'train'")[["text"]]
        events.append(posts.assign(event=path.name.split(".")[0], topic=_infer_topic(path.name)))
    return pd.concat(events, ignore_index=True)


def load_background_posts(data_directory: Path, held_out: bool = False) -> pa.Table:
    """Return `text` and `lang` of the training or `held_out` ordinary posts in `data_directory`."""
    languages = {}
    for path in find_dataset_files(data_directory, "everyday/*/*.txt*"):
        language = _LANGUAGE_CODES.get(path.name.split("_")[0], "en")
        lines = read_dataset_file(path).decode().split("\n")
        languages.update({_unescape_line(line): language for line in lines})
    languages.pop("", None)
    table = pa.table({"text": list(languages), "lang": list(languages.values())})
    return table.filter(compute_held_out_mask(languages, _BACKGROUND_HELD_OUT_SHARE) == held_out)


def _load_crisislex(data_directory: Path, name: str, label_columns: list[str]) -> pd.DataFrame:
    events, columns = [], ["id", "text", *label_columns]
    for path in find_dataset_files(data_directory, f"crisislex/{name}/*.csv*"):
        posts = pd.read_csv(path, header=0, names=columns, dtype=str, keep_default_na=False)
        events.append(posts.assign(event=path.name.split("-")[0], topic=_infer_topic(path.name)))
    posts = pd.concat(events, ignore_index=True)
    return posts.assign(id=posts["id"].str.strip("'"))


def _infer_topic(name: str) -> str:
    topics = (topic for topic, regex in _TOPIC_PATTERNS.items() if re.search(regex, name.lower()))
    return next(topics, FALLBACK_TOPIC)


def _unescape_line(line: str) -> str:
    line = re.sub(r"(\\u[0-9a-f]{4})+", lambda escapes: json.loads(f'"{escapes[0]}"'), line)
    return line.replace("\\n", " ").encode(errors="ignore").decode().strip()
