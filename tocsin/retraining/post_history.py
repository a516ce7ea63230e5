"""The stored posts on which models are backtested: the latest days, and confirmed events."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from tocsin.columnar.conversion import create_empty_table, filter_rows, to_numpy
from tocsin.config.settings import DetectionSettings, DetectorName
from tocsin.detection.event import Event
from tocsin.detection.event_detector import EventDetector
from tocsin.detection.input_rows import INPUT_SCHEMA, build_input_rows
from tocsin.detection.offline_detection import OfflineInput
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.filtering.post_classifier import SCORES_SCHEMA
from tocsin.model_bundle import ModelBundle
from tocsin.pipeline.backfill import WARM_UP_MICROS, get_event_time_range
from tocsin.timestamps import MICROS_PER_DAY, TimeRange, get_current_micros
from tocsin.warehouse import Warehouse, tombstones
from tocsin.warehouse.data_files import DataFile, read_files
from tocsin.warehouse.heartbeats import read_heartbeats
from tocsin.warehouse.table_definitions import POSTS
from tocsin.warehouse.table_store import TableSnapshot


@dataclass
class PostHistory:
    """The last `day_count` days of `warehouse`, for a detector with the settings `detection`.

    The time ranges are fixed on first use, so every model gets the same posts, except late ones.
    """

    warehouse: Warehouse
    detection: DetectionSettings
    day_count: int
    _inputs_by_version: dict[str, OfflineInput] = field(default_factory=dict)

    @cached_property
    def confirmed_events(self) -> list[Event]:
        """The undismissed events that an official report or an analyst confirmed."""
        events = (event for event in self.warehouse.events() if event.review != "dismissed")
        return [event for event in events if "confirmed" in (event.corroboration, event.review)]

    def detect_events(self, model: ModelBundle) -> list[Event]:
        """Return the events that `model` would have raised, without storing or sending them."""
        rows, heartbeats = self.build_detector_input(model)
        detector = EventDetector(model, self.detection)
        return detector.process_final_batch(rows[self.detection.detector], heartbeats).events

    def build_detector_input(self, model: ModelBundle) -> OfflineInput:
        """Return the detector input from the filter of `model`, scoring one file at a time."""
        if model.version in self._inputs_by_version:
            return self._inputs_by_version[model.version]
        store, weak_topics = self.warehouse.store, self.detection.weak_topics
        names: set[DetectorName] = {"sequential", self.detection.detector}

        def score_posts(day: TimeRange, snapshot: TableSnapshot) -> list[dict[str, pa.Table]]:
            parts: list[dict[str, pa.Table]] = []
            for file in snapshot.list_files(POSTS, day):
                posts = _read_posts(snapshot, file, day).drop_columns(SCORES_SCHEMA.names)
                posts = load_classifier(model).classify_posts(posts)
                parts.append({name: build_input_rows(posts, name, weak_topics) for name in names})
            return parts

        parts, heartbeats = [], []
        for day in self._time_ranges:
            parts += store.read_with_retry(partial(score_posts, day), may_block_commits=False)
            heartbeats += store.read_with_retry(partial(read_heartbeats, time_range=day))
        empty = create_empty_table(INPUT_SCHEMA)
        rows = {name: pa.concat_tables([empty, *(part[name] for part in parts)]) for name in names}
        return self._inputs_by_version.setdefault(model.version, OfflineInput(rows, heartbeats))

    def sample_texts(self, size: int, seed: int) -> list[str]:
        """Return the texts of about `size` posts, drawn at random with `seed`."""
        time_ranges = self._time_ranges

        def draw_texts(snapshot: TableSnapshot) -> list[str]:
            rng, texts = np.random.default_rng(seed), []
            files = [(file, r) for r in time_ranges for file in snapshot.list_files(POSTS, r)]
            fraction = size / max(1, sum(file.row_count for file, _ in files))
            for file, time_range in files:
                posts = _read_posts(snapshot, file, time_range)
                texts += filter_rows(posts["text"], rng.random(len(posts)) < fraction).to_pylist()
            return texts

        return self.warehouse.store.read_with_retry(draw_texts, may_block_commits=False)

    @cached_property
    def _time_ranges(self) -> list[TimeRange]:
        store = self.warehouse.store
        stored_days = store.read_with_retry(lambda snapshot: snapshot.list_days(POSTS))
        # A post with a wrong date in the future must not displace the real days.
        past_days = [day for day in stored_days if day * MICROS_PER_DAY <= get_current_micros()]
        days = set(past_days[-self.day_count :])
        for first, last in map(get_event_time_range, self.confirmed_events):
            first_day, last_day = (first - WARM_UP_MICROS) // MICROS_PER_DAY, last // MICROS_PER_DAY
            days.update(day for day in stored_days if first_day <= day <= last_day)
        files_by_day = store.read_with_retry(
            lambda snapshot: [snapshot.list_day_files(POSTS, day) for day in sorted(days)]
        )
        return [
            TimeRange(files[0].day * MICROS_PER_DAY, max(file.time_range.last for file in files))
            for files in filter(None, files_by_day)
        ]


def _read_posts(snapshot: TableSnapshot, file: DataFile, time_range: TimeRange) -> pa.Table:
    posts = read_files(snapshot.storage, POSTS, [file])
    posts = filter_rows(posts, time_range.contains(to_numpy(posts[POSTS.time_column])))
    tombstone_files = tombstones.list_applicable_files(snapshot, time_range.first)
    return tombstones.apply_tombstones(snapshot.storage, posts, tombstone_files)
