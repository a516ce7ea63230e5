"""Kills real commands with SIGKILL and reruns them. test_export.py covers `tocsin export`."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import (
    TOCSIN_COMMAND,
    StreamProcess,
    make_earthquake_phases,
    make_earthquake_posts,
    read_comparable_tables,
    run_tocsin,
    write_jsonl,
)
from tests.support.released_homes import ARCHIVES, unpack_released_home
from tests.support.topic_labels import write_outage_label_file
from tests.support.warehouse_builder import WarehouseBuilder
from tocsin.model_bundle import load_model, save_model
from tocsin.warehouse import Warehouse

KILL_SWITCH_DIRECTORY = Path(__file__).parents[1] / "support/kill_switch"


def run_until_killed(directory, kill_word, step_count, *arguments):
    """Run `tocsin` with `arguments`, and kill it after `step_count` durable writes to `directory`.

    Only the writes of the process with an argument that ends in `kill_word` are counted.
    """
    switch_path = directory / "kill-switch"
    switch_path.write_text(str(step_count))
    python_path = [str(KILL_SWITCH_DIRECTORY), *os.getenv("PYTHONPATH", "").split()]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(python_path),
        "KILL_SWITCH": str(switch_path),
        "KILL_WORD": kill_word,
    }
    command = [*TOCSIN_COMMAND, *map(str, arguments)]
    process = subprocess.run(command, env=environment, start_new_session=True, timeout=600)
    assert (process.returncode, switch_path.exists()) == (-signal.SIGKILL, False)


def test_killed_run_and_killed_compaction_lose_no_data_and_their_reruns_complete(tmp_path):
    reference = WarehouseBuilder(tmp_path / "reference")
    reference.add_and_detect(make_earthquake_posts(1))
    expected = read_comparable_tables(reference.home_path)
    home = tmp_path / "home"
    builder = WarehouseBuilder(home)
    builder.add_and_detect(make_earthquake_phases()[0])
    posts_path = write_jsonl(tmp_path / "posts.jsonl", make_earthquake_posts(1)[1000:])
    arguments = ("run", posts_path, "--home", home)
    run_until_killed(home, "batch.py", 1, *arguments)
    assert len(builder.warehouse.read("posts")) > len(make_earthquake_phases()[0])
    assert not builder.warehouse.events()
    run_tocsin(*arguments)
    assert read_comparable_tables(home) == expected

    run_until_killed(home, "maintain", 3, "maintain", "--home", home)
    assert read_comparable_tables(home) == expected
    run_tocsin("maintain", "--home", home)
    assert read_comparable_tables(home) == expected
    assert len(list(home.glob("warehouse/posts/*/*"))) == 1
    assert not any(home.glob("warehouse/_staging/*/*"))


def test_killed_training_leaves_the_model_unchanged_and_its_rerun_adds_the_topic(tmp_path):
    directory = tmp_path / "models"
    directory.mkdir()
    original = save_model(directory / "model", load_model(), {})
    labels_path = write_outage_label_file(tmp_path / "a.csv")
    arguments = ("train", "topic", "outage", labels_path, "--output", original.directory)
    run_until_killed(directory, "train", 2, *arguments)
    assert load_model(original.directory).version == original.version
    run_tocsin(*arguments)
    assert load_model(original.directory).topics == (*load_model().topics, "outage")


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_stream_resumes_in_the_home_of_an_earlier_release(archive, tmp_path):
    home, remaining_records, recorded = unpack_released_home(archive, tmp_path)
    sent_paths = sorted(home.glob("outbox/*/sent/*.json"))
    with StreamProcess(home) as stream:
        stream.write_landing_file(remaining_records)
        stream.wait_until_drained()
    warehouse = Warehouse.open(home)
    assert len(warehouse.read("posts")) == len(recorded["posts"]) + len(remaining_records)
    expected_ids = [event["id"] for event in recorded["events"]]
    assert [event.id for event in warehouse.events()] == expected_ids
    assert sorted(home.glob("outbox/*/*/*.json")) == sent_paths
