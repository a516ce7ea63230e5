"""A home, inputs and models on HDFS, through WebHDFS and with no JVM."""

import gzip
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.commands import make_earthquake_phases, run_tocsin
from tests.support.fake_servers import wait_until
from tocsin.alerts.outbox import Outbox
from tocsin.cluster.outbox_replicator import OutboxReplicator
from tocsin.config.settings import ReceiverSettings
from tocsin.errors import TocsinError, UsageError
from tocsin.model_bundle import load_model
from tocsin.pipeline import maintenance
from tocsin.posts import plan_splits, read_posts, read_split
from tocsin.posts.input_files import open_input_file
from tocsin.retraining.model_reloader import copy_model
from tocsin.storage import hdfs_lock
from tocsin.storage.factory import open_storage
from tocsin.storage.hdfs import HdfsStorage
from tocsin.storage.protocol import LockTimeoutError
from tocsin.warehouse import Warehouse
from tocsin.warehouse.table_definitions import HEARTBEATS

pytestmark = pytest.mark.slow


@pytest.fixture(params=["disk", "hdfs"])
def storage(request, home, tmp_path):
    return open_storage(home if request.param == "hdfs" else tmp_path)


def to_json_lines(records):
    return b"".join(json.dumps(record).encode() + b"\n" for record in records)


def append_heartbeats(warehouse, count):
    for second in range(count):
        heartbeat = {"source": "a", "beat_at": datetime(2024, 1, 1, 0, 0, second, tzinfo=UTC)}
        warehouse.store.append_rows(
            HEARTBEATS, pa.Table.from_pylist([heartbeat], HEARTBEATS.schema)
        )


def test_shared_input_file_is_readable_and_copied_only_if_needed(storage, tmp_path):
    storage.check_access()
    (path := tmp_path / "posts.jsonl").write_bytes(b"posts")
    shared = storage.share_input_file(str(path), "inputs")
    with open_input_file(shared) as file:
        assert file.read() == b"posts"
    assert storage.share_input_file(shared, "other") == shared
    assert (shared == str(path)) == storage.contains_local_path(path)


@pytest.mark.parametrize("name", ["plain", "día=1 a+b", "100%41;x&y?z", "#LATEST"])
def test_file_is_written_replaced_renamed_and_removed(storage, name):
    assert (storage.read_bytes(f"a/{name}"), storage.list_directory("a")) == (None, [])
    storage.write_atomically(f"a/{name}", b"first")
    storage.write_atomically(f"a/{name}", b"second")
    with pytest.raises(FileExistsError), storage.create_file(f"a/{name}"):
        pass
    storage.rename_paths({f"a/{name}": f"b/c/{name}"})
    assert [entry[:2] for entry in storage.walk_files("b")] == [(f"b/c/{name}", 6)]
    assert storage.read_bytes(f"b/c/{name}") == b"second"
    with pytest.raises(FileNotFoundError):
        storage.rename_paths({f"a/{name}": "d/e"})
    storage.remove_path("b")
    assert not storage.exists("b")


def test_large_file_supports_random_access(storage):
    content = bytes(range(251)) * 20_000
    storage.write_atomically("large", content)
    with storage.open_file("large") as file:
        assert (file.size(), file.read_at(9, 4_000_000)) == (len(content), content[4_000_000:][:9])
        file.seek(0)
        assert file.read() == content


def test_lock_admits_one_holder_at_a_time(storage):
    def increment_sum(_):
        with storage.acquire_lock("lock"):
            storage.write_atomically("sum", b"%d" % (int(storage.read_bytes("sum") or 0) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment_sum, range(20)))
    assert storage.read_bytes("sum") == b"20"
    with (
        storage.acquire_lock("lock"),
        pytest.raises(LockTimeoutError),
        storage.acquire_lock("lock", timeout_seconds=0.1),
    ):
        pass


def test_lease_expires_for_a_killed_holder_but_not_for_a_live_one(home, monkeypatch):
    monkeypatch.setattr(hdfs_lock, "LEASE_SECONDS", 7)
    storage = open_storage(home)
    script = "import os; from tocsin.storage.factory import open_storage\n"
    script += f"with open_storage({home!r}).acquire_lock('lock'): os._exit(0)"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert storage.list_directory("lock")
    with storage.acquire_lock("lock", timeout_seconds=0.1):
        time.sleep(8)
        with pytest.raises(LockTimeoutError), storage.acquire_lock("lock", timeout_seconds=0):
            pass


def test_holder_that_lost_its_lock_cannot_write(home):
    storage = open_storage(home)
    storage.write_atomically("kept", b"")
    with storage.acquire_lock("lock"):
        storage.remove_path("lock")
        wait_until(lambda: any(lease.lost for lease in hdfs_lock._held_leases))
        with pytest.raises(TocsinError, match="Lost the HDFS lock"):
            storage.remove_path("kept")
    assert storage.exists("kept")


def test_client_follows_a_failover_and_keeps_its_lock(hdfs, home):
    storage = open_storage(home)
    with storage.acquire_lock("lock"):
        storage.write_atomically("before", b"1")
        hdfs.fail_over()
        storage.write_atomically("after", b"2")
    assert storage.read_bytes("before") + storage.read_bytes("after") == b"12"


@pytest.mark.parametrize("step", range(1, 9))
def test_compaction_crash_at_any_step_loses_and_duplicates_no_row(home, monkeypatch, step):
    warehouse = Warehouse.open(home, create=True)
    append_heartbeats(warehouse, 2)
    partition = "warehouse/heartbeats/day=2024-01-01"
    expected = warehouse.read("heartbeats")
    countdown = iter(range(step - 1, -1, -1))

    def inject_crash(method):
        def call_or_crash(self, paths):
            if "day=" in str(paths) or "_fresh" in str(paths) or "_switch" in str(paths):
                next(countdown)
            method(self, paths)

        return call_or_crash

    with monkeypatch.context() as patch:
        patch.setattr(HdfsStorage, "rename_paths", inject_crash(HdfsStorage.rename_paths))
        patch.setattr(HdfsStorage, "remove_path", inject_crash(HdfsStorage.remove_path))
        with pytest.raises((StopIteration, RuntimeError)):
            maintenance.compact_tables(warehouse.store)
    # Hive sees either the correct rows, or the barrier file, on which it fails.
    names = [
        name for name in warehouse.storage.list_directory(partition) if not name.startswith(".")
    ]
    if all(name.endswith(".parquet") for name in names):
        assert sum(int(name.split("_")[3]) for name in names) == 2
    assert warehouse.read("heartbeats") == expected
    assert all(name.endswith(".parquet") for name in warehouse.storage.list_directory(partition))


def test_files_directories_and_globs_are_read_and_split(home):
    storage, (before, onset, after) = open_storage(home), make_earthquake_phases()
    storage.write_atomically("in/a/1.jsonl", to_json_lines(before))
    storage.write_atomically("in/b/2.jsonl.gz", gzip.compress(to_json_lines(onset)))
    storage.write_atomically("in/b/_3.jsonl.tmp", to_json_lines(after))
    with storage.create_file("in/b/4.parquet") as file:
        pq.write_table(pa.Table.from_pylist(after), file)

    def count_posts(pattern):
        return len(read_posts(f"{home}/{pattern}").posts)

    assert count_posts("in") == len(before + onset + after)
    assert count_posts("in/*/*.gz") == count_posts("**/2.*") == len(onset)
    splits = plan_splits(f"{home}/in/a/1.jsonl", split_bytes=10_000)
    assert len(splits) > 3
    assert sum(len(batch.posts) for split in splits for batch in read_split(split)) == len(before)
    with pytest.raises(UsageError, match="no such file"):
        count_posts("out")


def test_commands_accept_a_model_and_an_input_on_hdfs(home):
    storage = open_storage(home)
    storage.write_atomically(
        "posts", to_json_lines(record for part in make_earthquake_phases() for record in part)
    )
    model = copy_model(storage, "model", load_model())
    event = json.loads(run_tocsin("detect", f"{home}/posts", "--model", model).stdout)
    assert (event["topic"], event["model_version"]) == ("earthquake", load_model().version)


def test_replay_without_flume_writes_to_hdfs(home):
    storage = open_storage(home)
    storage.write_atomically("posts", to_json_lines(make_earthquake_phases()[1]))
    run_tocsin("replay", f"{home}/posts", "--home", home, "--speed", "inf")
    assert len(read_posts(f"{home}/landing").posts) == len(make_earthquake_phases()[1])


def test_outbox_is_replicated_between_machines(home, tmp_path):
    storage, receiver = open_storage(home), ReceiverSettings(name="desk", cap_folder="cap")
    first, second = (Outbox(tmp_path / name, [receiver]) for name in ("first", "second"))
    with OutboxReplicator(storage, first.home):
        first.enqueue_notice("one", "disk", "It is filling.")
    with OutboxReplicator(storage, second.home):
        (alert,) = second.list_pending(receiver)
        second.record_outcome(receiver, alert, "sent")
    with OutboxReplicator(storage, first.home):
        first.enqueue_notice("one", "disk", "It is filling.")
        assert first.list_pending(receiver) == []
    assert [entry.path for entry in storage.walk_files("outbox")] == ["outbox/desk/sent/one.json"]


def test_permission_error_names_the_user_and_the_directory(home, monkeypatch):
    monkeypatch.setenv("HADOOP_USER_NAME", "analyst")
    failed = run_tocsin(
        "replay",
        "-",
        "--home",
        home,
        input=to_json_lines(make_earthquake_phases()[1]).decode(),
        expected_status=1,
    )
    assert "Permission denied: user=analyst" in failed.stderr
    assert f"{home}/landing" in failed.stderr
