"""Backward compatibility with the homes that released/create_fixture.py archived."""

import json

import pytest

from tests.support.released_homes import ARCHIVES, read_home_contents, unpack_released_home
from tests.support.warehouse_builder import WarehouseBuilder
from tocsin.alerts.outbox import Outbox
from tocsin.cli.main import main
from tocsin.config.settings import DetectionSettings, load_settings
from tocsin.pipeline.streaming_detector import StreamingDetector
from tocsin.retraining.model_registry import ModelRegistry

pytestmark = pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)


def drop_new_fields(expected, actual):
    """Return `actual` without the tables and fields that `expected` does not have."""
    if isinstance(expected, dict):
        return {key: drop_new_fields(expected[key], actual[key]) for key in expected}
    if isinstance(expected, list) and len(expected) == len(actual):
        return list(map(drop_new_fields, expected, actual, strict=True))
    return actual


def test_tables_labels_and_model_are_unchanged_before_and_after_maintenance(archive, tmp_path):
    home, _, expected = unpack_released_home(archive, tmp_path)
    assert all(expected.values())
    assert drop_new_fields(expected, read_home_contents(home)) == expected
    assert main(["maintain", "--home", str(home)]) == 0
    actual = read_home_contents(home)
    for part in ("journal", "labelled", "decisions", "reports"):
        assert drop_new_fields(expected[part], actual[part]) == expected[part]
    assert len(actual["posts"]) == len(expected["posts"])


def test_redelivered_posts_are_duplicates(archive, tmp_path):
    path, _, expected = unpack_released_home(archive, tmp_path)
    lines = (
        line for file in path.glob("archive/**/*.jsonl") for line in file.read_bytes().splitlines()
    )
    result = WarehouseBuilder(path).add_records(list(map(json.loads, lines)))
    assert (result.stored_count, result.duplicate_count) == (0, len(expected["posts"]))


def test_detector_resumes_the_open_event_and_repeats_no_alert(archive, tmp_path):
    path, remaining_records, _ = unpack_released_home(archive, tmp_path)
    home, outbox = WarehouseBuilder(path), Outbox(path, load_settings(home=path).receivers)
    (before,) = home.warehouse.events()
    model = ModelRegistry(home.store).load_serving_model()
    detector = StreamingDetector(
        home.warehouse,
        model,
        DetectionSettings(),
        lambda events: outbox.enqueue_alerts(events, now=before.alerted_at),
    )
    assert detector._detector.watermark >= before.last_post_at
    home.add_records(remaining_records)
    detector.process_batch(home.last_batch.input_rows, home.last_batch.signals)
    (after,) = home.warehouse.events()
    assert (after.id, after.alerted_at, after.review) == (before.id, before.alerted_at, "confirmed")
    assert after.posts > before.posts
    assert not any(path.glob("outbox/*/pending/*.json"))
