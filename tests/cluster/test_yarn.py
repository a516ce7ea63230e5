"""Runs the jobs on YARN and on a standalone master, in the environment from `tocsin pack`."""

import json
from uuid import uuid4

import pytest

from tests.support.commands import (
    make_earthquake_phases,
    make_earthquake_posts,
    read_comparable_tables,
    run_tocsin,
    write_jsonl,
)
from tests.support.fake_servers import FakeHttpServer
from tests.support.servers.spark import start_standalone_cluster
from tests.support.servers.stream_process import HdfsStreamProcess, is_landing_drained
from tocsin.storage.factory import open_storage
from tocsin.warehouse import Warehouse

BASE_SPARK_CONF = {
    "spark.executor.instances": "2",
    "spark.scheduler.minRegisteredResourcesRatio": "1",
    "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
    "spark.yarn.am.waitTime": "300s",
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.executor.defaultJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.yarn.am.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
}
ONE_EXECUTOR_CONF = {"spark.executor.instances": "1"}


def write_settings(directory, deploy_mode, extra_toml="", master="yarn", conf=None):
    conf = BASE_SPARK_CONF | (conf or {})
    properties = "".join(f'"{name}" = "{value}"\n' for name, value in conf.items())
    spark = f'[spark]\nmaster = "{master}"\ndeploy_mode = "{deploy_mode}"\n'
    (directory / "tocsin.toml").write_text(f"{spark}[spark.conf]\n{properties}{extra_toml}")


def write_landing_file(storage, records):
    lines = "".join(json.dumps(record) + "\n" for record in records)
    storage.write_atomically(f"landing/{uuid4().hex}.jsonl", lines.encode())


@pytest.fixture(scope="module")
def packed_home(hdfs, tmp_path_factory):
    """A home with a pack. The tests share it, since `tocsin pack` takes a minute."""
    home = f"{hdfs.url}/packed-{uuid4().hex[:8]}"
    run_tocsin("pack", "--home", home, cwd=tmp_path_factory.mktemp("pack"))
    return home


@pytest.fixture
def home(packed_home):
    """`packed_home`, with everything except the pack deleted."""
    storage = open_storage(packed_home)
    for name in set(storage.list_directory("")) - {"packs"}:
        storage.remove_path(name)
    return packed_home


def test_batch_job_in_cluster_mode_matches_local_mode(yarn, home, data, tmp_path):
    recordings = [data / f"streams/{name}-2016.jsonl.gz" for name in ("nicaragua", "argentina")]
    run_tocsin("run", *recordings, "--home", tmp_path / "local")
    write_settings(tmp_path, "cluster")
    stderr = run_tocsin("run", *recordings, "--home", home, cwd=tmp_path).stderr
    assert read_comparable_tables(home) == read_comparable_tables(tmp_path / "local")
    assert read_comparable_tables(home)["events"]
    application = yarn.list_applications()[-1]
    assert (application["finalStatus"], application["id"] in stderr) == ("SUCCEEDED", True)
    _, *executor_directories = yarn.list_container_log_directories(application)
    logs = [(directory / "stderr").read_text() for directory in executor_directories]
    assert ["Finished task" in log for log in logs] == [True, True]
    launch_script = (executor_directories[0] / "launch_container.sh").read_text()
    assert "tocsin-environment/lib/jvm" in launch_script


def test_batch_job_runs_on_a_standalone_master(home, tmp_path):
    with start_standalone_cluster(tmp_path) as (master, worker):
        write_settings(tmp_path, "client", master=master)
        posts_path = write_jsonl(tmp_path / "posts", make_earthquake_posts(1))
        run_tocsin("run", posts_path, "--home", home, cwd=tmp_path)
    assert len(Warehouse.open(home).read("posts")) == len(make_earthquake_posts(1))
    assert [event.topic for event in Warehouse.open(home).events()] == ["earthquake"]
    assert "Finished task" in next(worker.directory.glob("app-*/0/stderr")).read_text()


def test_stream_runs_in_client_mode(yarn, home, tmp_path):
    write_settings(tmp_path, "client", conf=ONE_EXECUTOR_CONF)
    with HdfsStreamProcess(tmp_path, home) as stream:
        storage = stream.warehouse.storage
        write_landing_file(storage, make_earthquake_posts(1))
        stream.wait_until(lambda: is_landing_drained(storage))
        stream.stop()
    assert [event.topic for event in stream.warehouse.events()] == ["earthquake"]


# Must be the last test: its containers still access the home for a while after the kill.
def test_yarn_restarts_a_killed_stream_which_then_delivers_the_pending_alert(yarn, home, tmp_path):
    storage = open_storage(home)
    before, onset, after = make_earthquake_phases()
    with FakeHttpServer() as webhook:
        write_settings(tmp_path, "cluster", webhook.settings_toml, conf=ONE_EXECUTOR_CONF)
        webhook.status = 503
        run_tocsin("stream", "--home", home, cwd=tmp_path)
        application = yarn.list_applications()[-1]
        try:
            write_landing_file(storage, before + onset)
            yarn.wait_until(lambda: is_landing_drained(storage))
            yarn.wait_until(lambda: webhook.requests)
            yarn.kill_driver(application)
            webhook.status = 200
            rejected_count = len(webhook.requests)
            write_landing_file(storage, after)
            yarn.wait_until(
                lambda: is_landing_drained(storage) and webhook.requests[rejected_count:]
            )
        finally:
            yarn.kill_application(application)
    (event,) = Warehouse.open(home).events()
    assert event.id in json.dumps(webhook.requests[rejected_count].json)
    assert webhook.requests[rejected_count].json["id"] == webhook.requests[0].json["id"]
    assert len(Warehouse.open(home).read("posts")) == len(before + onset + after)
