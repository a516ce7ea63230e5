"""Fills a home in the test's own process."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.json import encode

from tocsin.columnar.conversion import to_string_array
from tocsin.config.settings import DetectionSettings
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.model_bundle import load_model
from tocsin.pipeline.batch_steps import geocode_and_stage, process_batch
from tocsin.pipeline.commit import commit_staged_batch
from tocsin.pipeline.minute_counts import recount_staged_minutes
from tocsin.pipeline.staging import NonPostRecords
from tocsin.places.post_geocoder import geocode_posts
from tocsin.posts import parse_json_lines
from tocsin.warehouse import Warehouse


@dataclass
class WarehouseBuilder:
    """A warehouse in `home_path`, on which it runs the batch steps without Spark."""

    home_path: Path
    should_geocode: bool = False

    def __post_init__(self):
        self.warehouse = Warehouse.open(self.home_path, create=True)
        self.store = self.warehouse.store

    def stage_records(self, directory, records):
        """Parse, score, geocode and stage `records`. The result is also kept as `last_batch`."""
        parsed, model = parse_json_lines(map(encode, records), "test"), load_model()
        version = to_string_array([model.version] * len(parsed.posts))
        scored = (
            load_classifier(model)
            .classify_posts(parsed.posts)
            .append_column("model_version", version)
        )
        scored = geocode_posts(scored) if self.should_geocode else scored
        parts = [scored] if len(scored) else []
        parts.append(NonPostRecords.from_parsed([("test", parsed)]))
        staged = geocode_and_stage(self.store.storage, directory, parts, DetectionSettings())
        self.last_batch = staged
        return staged

    def add_records(self, records):
        """Commit and count `records` without running the detector. Return the CommitResult."""
        with self.store.create_staging_directory() as directory:
            staged = self.stage_records(directory, records)
            result = commit_staged_batch(self.store, staged)
        recount_staged_minutes(self.store, staged)
        return result

    def add_and_detect(self, records, detector="sequential"):
        """Run the batch job's steps on `records`, and return their events."""
        events, _ = process_batch(
            self.warehouse,
            lambda directory: self.stage_records(directory, records),
            load_model(),
            DetectionSettings(detector=detector),
        )
        return events

    def read_column(self, table, name):
        return self.warehouse.read(table)[name].to_pylist()
