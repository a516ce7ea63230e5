import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pyspark
import pytest

from tests.support.commands import (
    TOCSIN_COMMAND,
    make_earthquake_posts,
    make_flat_post,
    run_tocsin,
    write_jsonl,
)
from tests.support.fake_servers import FakeHttpServer, wait_until
from tocsin import jobs
from tocsin.cli.main import main
from tocsin.config.settings import DetectionSettings
from tocsin.jobs.batch import ingest_and_detect
from tocsin.model_bundle import load_model
from tocsin.posts import plan_splits
from tocsin.runtime.java_install import find_or_install_java
from tocsin.udfs import post_reader, staging
from tocsin.warehouse import Warehouse


@pytest.fixture
def run_batch(spark):
    def ingest_inputs(home, *inputs, split_bytes=1 << 30):
        warehouse = Warehouse.open(home, create=True)
        splits = plan_splits(inputs, split_bytes=split_bytes)
        result = ingest_and_detect(spark, warehouse, splits, load_model(), DetectionSettings())
        return warehouse, *result

    return ingest_inputs


def test_nicaragua_earthquake_is_stored_once_and_the_quiet_stream_has_no_events(
    run_batch, data, tmp_path, capsys
):
    recording = data / "streams/nicaragua-2016.jsonl.gz"
    for _ in range(2):
        warehouse, *_ = run_batch(tmp_path, recording)
        assert len(warehouse.read("posts")) == 5517
    [early_event] = [event for event in warehouse.events() if f"{event.alerted_at:%T}" < "03:28"]
    assert early_event.topic == "earthquake"
    assert "03:25:57" <= f"{early_event.alerted_at:%T}" <= "03:26:57"
    main(["events", "--home", str(tmp_path)])
    stored_events = capsys.readouterr().out
    main(["detect", str(recording)])
    assert capsys.readouterr().out == stored_events
    assert run_batch(tmp_path / "quiet", data / "streams/quiet-2016.jsonl.gz")[1] == []


def test_duplicates_across_tasks_are_stored_once_when_executors_deduplicate(
    run_batch, spark, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(post_reader, "_MIN_TASK_BYTES", 1)
    monkeypatch.setattr(spark.sparkContext, "master", "yarn")
    assert staging.create_parallel_map(spark).__name__ == "map_on_executors"
    posts = make_earthquake_posts(1)
    path = write_jsonl(tmp_path / "posts.jsonl", [*posts, {"text": "no time"}, *posts[::-1]])
    (empty := tmp_path / "empty.csv").touch()
    warehouse, events, failures = run_batch(tmp_path / "home", path, empty, split_bytes=200_000)
    assert [line for line in caplog.messages if "is empty" in line] == [f"{empty} is empty."]
    assert (len(events), failures) == (1, [])
    assert len(warehouse.read("posts")) == len(posts)
    assert sum(warehouse.read("counts")["posts"].to_pylist()) == len(posts)
    assert warehouse.read("rejects")["file"].to_pylist() == [str(path)]


def test_partly_read_file_is_reported_as_a_failure(run_batch, tmp_path):
    rows = "".join(f"{n},2024-03-01T12:00:01Z,{'a' * 1000}\n" for n in range(5000))
    (path := tmp_path / "posts.csv").write_bytes(f"id,time,text\n{rows}0,0,é\n".encode("cp1252"))
    warehouse, _, (failure,) = run_batch(tmp_path / "home", path)
    assert len(warehouse.read("posts")) > 0
    assert re.match(rf"{path}: not UTF-8.*Only a part of it is stored", failure)


@pytest.mark.slow
def test_plain_spark_submit_runs_the_job_and_reports_an_unreadable_file(tmp_path):
    write_jsonl(tmp_path / "in/a.jsonl", make_earthquake_posts(1))
    (tmp_path / "in/b.jsonl").write_text('{"neither": "text", "nor": "time"}\n')
    submit, job = Path(pyspark.__path__[0], "bin/spark-submit"), Path(jobs.__path__[0], "batch.py")
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_HOME": pyspark.__path__[0]}
    result = subprocess.run(
        [submit, job, "in", "--home", "home"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert f"tocsin: {tmp_path}/in/b.jsonl: " in result.stdout
    assert len(Warehouse.open(tmp_path / "home").events()) == 1


@pytest.mark.slow
def test_run_reads_standard_input_and_sends_alerts(tmp_path):
    lines = "\n".join(json.dumps(post | {"lat": 91}) for post in make_earthquake_posts(1))
    with FakeHttpServer() as webhook:
        (tmp_path / "tocsin.toml").write_text(webhook.settings_toml)
        result = run_tocsin("run", "-", "--home", "home", "--alert", input=lines, cwd=tmp_path)
    assert (result.stdout, len(webhook.requests)) == ("", 1)
    assert f"Stored {len(make_earthquake_posts(1)):,} posts" in result.stderr
    assert result.stderr.count("stdin: some coordinates are not a pair of degrees") == 1


@pytest.mark.slow
def test_interrupted_run_exits_with_130_and_leaves_no_staged_files(tmp_path):
    path, home = write_jsonl(tmp_path / "posts.jsonl", [make_flat_post(1)]), tmp_path / "home"
    with Warehouse.open(home, create=True).store.open_snapshot():
        process = subprocess.Popen(
            [*TOCSIN_COMMAND, "run", path, "--home", home], stderr=subprocess.PIPE
        )
        wait_until(lambda: any(home.glob("warehouse/counts/*/*")), 300)
        process.send_signal(signal.SIGTERM)
        assert b"Traceback" not in process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert not any(home.glob("warehouse/_staging/*"))


INTERRUPTED_JOB_SCRIPT = """
import os, signal
from pyspark.sql import SparkSession
from tocsin.jobs.spark_session import main, open_spark_session
from tocsin.cluster.job_arguments import JobArguments
from tocsin.config.settings import Settings

def interrupt_in_java(self, context, **_):
    ctrl_c = ["sh", "-c", f"kill -INT {os.getpid()}; read never"]
    try:
        context._jvm.ProcessBuilder(ctrl_c).start().waitFor()
    finally:
        signal.raise_signal(signal.SIGTERM)  # The command forwards Ctrl-C like this.
        print("cleaned up")

SparkSession.__init__ = interrupt_in_java
main(
    lambda _: open_spark_session("test", Settings()).__enter__(),
    JobArguments,
    lambda parser: parser.set_defaults(home="."),
)
"""


@pytest.mark.slow
def test_ctrl_c_during_a_java_call_exits_without_a_traceback(tmp_path):
    local_env = {"JAVA_HOME": str(find_or_install_java()), "SPARK_LOCAL_IP": "127.0.0.1"}
    command, pipes = (
        [sys.executable, "-c", INTERRUPTED_JOB_SCRIPT],
        {"capture_output": True, "text": True},
    )
    result = subprocess.run(command, cwd=tmp_path, env=os.environ | local_env, timeout=300, **pipes)
    assert "Traceback" not in result.stderr
    assert (result.returncode, result.stdout) == (130, "cleaned up\n")


@pytest.mark.parametrize(("content", "status"), [(None, 2), ("", 1), ("a,b\n1,2\n", 1)])
def test_invalid_input_is_rejected_before_the_home_is_created(tmp_path, content, status):
    if content is not None:
        (tmp_path / "posts.csv").write_text(content)
    assert main(["run", str(tmp_path / "posts.csv"), "--home", str(tmp_path / "home")]) == status
    assert not (tmp_path / "home").exists()


@pytest.mark.slow
def test_demo_prints_its_alert_and_creates_only_its_directory(tmp_path):
    result = run_tocsin("demo", cwd=tmp_path)
    assert result.stdout.count("ALERT earthquake") == 1
    assert result.stdout.endswith("tocsin serve --home tocsin-demo\n")
    assert "WARN" not in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["tocsin-demo"]
    assert (tmp_path / "tocsin-demo/chart.png").read_bytes().startswith(b"\x89PNG")
