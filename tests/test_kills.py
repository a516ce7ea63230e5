"""Every durable step ends in a rename, so a copy taken at each one is a possible crash state.

tests/cluster/test_kills.py kills the commands themselves.
"""

import os
import shutil
from contextlib import contextmanager

import pytest

from tests.support.commands import make_earthquake_phases, read_comparable_tables
from tests.support.warehouse_builder import WarehouseBuilder
from tocsin.model_bundle import MANIFEST_FILE, load_model, save_model
from tocsin.retraining.model_registry import REGISTRY_DIRECTORY, ModelRegistry, PromotionDecision


@pytest.fixture
def capture_crash_states(tmp_path):
    @contextmanager
    def capture_states(directory):
        """Yield a list that receives a copy of `directory` before each rename, and at the end."""
        copies, rename = [], os.replace

        def save_copy():
            copies.append(shutil.copytree(directory, tmp_path / f"killed-{len(copies)}"))

        def copy_and_replace(source, target):
            save_copy()
            rename(source, target)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "replace", copy_and_replace)
            yield copies
        save_copy()

    return capture_states


def create_stub_model(directory, **files):
    directory.mkdir(parents=True)
    for name, content in {MANIFEST_FILE: '{"format": 1}', "filter.npz": "", **files}.items():
        (directory / name).write_text(content)
    return load_model(directory)


def test_batch_job_killed_at_any_step_loses_nothing_and_its_rerun_converges(
    tmp_path, capture_crash_states
):
    home, (before, onset, _) = WarehouseBuilder(tmp_path / "home"), make_earthquake_phases()
    home.add_and_detect(before[-100:])
    stored, posts = (
        read_comparable_tables(home.home_path)["posts"],
        [*onset[:40], {"text": "no time"}],
    )
    with capture_crash_states(home.home_path) as copies:
        assert len(home.add_and_detect(posts)) == 1
    assert len(copies) >= 5
    for copy in copies:
        assert all(post in read_comparable_tables(copy)["posts"] for post in stored[::20])
        rerun = WarehouseBuilder(copy)
        rerun.store.remove_stale_staging()
        rerun.add_and_detect(posts)
        assert read_comparable_tables(copy) == read_comparable_tables(home.home_path)
        assert len(rerun.warehouse.read("rejects")) == 1
        assert not any(copy.glob("warehouse/_staging/*/*"))


@pytest.mark.parametrize("output", ["new", "base"])
def test_model_save_killed_at_any_step_leaves_complete_files_and_its_rerun_converges(
    tmp_path, capture_crash_states, output
):
    base = create_stub_model(tmp_path / "models/base", **{"a.json": "old", "b.json": "old"})
    old, trained = base.read_files(), {"a.json": b"new", "b.json": b"new"}
    with capture_crash_states(tmp_path / "models") as copies:
        finished = save_model(tmp_path / "models" / output, base, trained)
    for copy in copies:
        files = load_model(copy / "base").read_files()
        assert all(files[name] in (old[name], trained.get(name)) for name in old)
        assert not (copy / "new").exists() or load_model(copy / "new").version == finished.version
        for temporary_path in copy.glob(".*"):
            os.utime(temporary_path, (0, 0))
        rerun = save_model(copy / output, load_model(copy / "base"), trained)
        assert (rerun.version, list(copy.glob(".*"))) == (finished.version, [])


def test_promotion_killed_at_any_step_leaves_one_serving_model(tmp_path, capture_crash_states):
    home, candidate = WarehouseBuilder(tmp_path / "home"), create_stub_model(tmp_path / "candidate")
    decision = PromotionDecision(
        action="promoted", version=candidate.version, parent_version=load_model().version
    )
    with capture_crash_states(home.home_path) as copies:
        ModelRegistry(home.store).record_decision(decision, candidate)
    assert len(copies) >= 3
    for copy in copies:
        registry = ModelRegistry(WarehouseBuilder(copy).store)
        if registry.load_serving_model().version == decision.parent_version:
            registry.record_decision(decision, candidate)
        assert registry.load_serving_model().version == candidate.version
        assert registry.list_decisions() == [decision]
        assert {path.name for path in (copy / REGISTRY_DIRECTORY).iterdir()} == {
            candidate.version,
            "log.json",
        }
