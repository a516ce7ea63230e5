"""Tests `tocsin stream` with a Kafka source."""

import json
import shutil
import subprocess

import pytest

from tests.support.commands import (
    StreamProcess,
    make_earthquake_phases,
    make_earthquake_posts,
    make_flat_post,
)
from tests.support.fake_servers import FakeHttpServer, wait_until
from tests.support.servers.dependencies import resolve_maven_classpath
from tests.support.servers.server_process import (
    LOOPBACK_HOST,
    ServerProcess,
    build_java_command,
    find_free_port,
    is_port_listening,
)
from tocsin.warehouse import Warehouse


@pytest.fixture
def broker(tmp_path):
    """The address of a running Kafka broker."""
    port = find_free_port()
    address = f"{LOOPBACK_HOST}:{port}"
    controller_address = f"{LOOPBACK_HOST}:{find_free_port()}"
    classpath = resolve_maven_classpath("kafka")
    settings = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@{controller_address}",
        "listeners": f"PLAINTEXT://{address},CONTROLLER://{controller_address}",
        "controller.listener.names": "CONTROLLER",
        "log.dirs": tmp_path / "kafka/data",
        "log.cleaner.enable": "false",
    }
    config = tmp_path / "kafka.properties"
    config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    arguments = ("kafka.tools.StorageTool", "format", "-t", "tocsin-tests-cluster-A", "-c", config)
    subprocess.run(build_java_command(classpath, *arguments), check=True, capture_output=True)
    with ServerProcess(
        tmp_path / "kafka",
        build_java_command(classpath, "kafka.Kafka", config),
        lambda: is_port_listening(port),
    ):
        yield address


def produce_messages(broker, lines):
    main_class = "org.apache.kafka.tools.ConsoleProducer"
    arguments = (main_class, "--bootstrap-server", broker, "--topic", "posts")
    subprocess.run(
        build_java_command(resolve_maven_classpath("kafka"), *arguments),
        input="\n".join(lines).encode(),
        check=True,
    )


def test_topic_is_stored_and_alerted_exactly_once_despite_checkpoint_loss(broker, tmp_path):
    before, onset, after = make_earthquake_phases()
    produce_messages(broker, [*map(json.dumps, before + onset), "not JSON"])
    home = tmp_path / "home"
    home.mkdir()
    jars = resolve_maven_classpath("spark-kafka").replace(":", ",")

    def count_posts():
        return len(Warehouse.open(home).read("posts"))

    with FakeHttpServer() as webhook:
        (home / "tocsin.toml").write_text(
            f'{webhook.settings_toml}[kafka]\nservers = "{broker}"\ntopic = "posts"\n'
            f'[spark.conf]\n"spark.jars" = "{jars}"\n'
        )
        with StreamProcess(home) as stream:
            stream.write_landing_file([make_flat_post("landed")])
            wait_until(
                lambda: webhook.accepted_requests and count_posts() == len(before + onset) + 1, 300
            )
        shutil.rmtree(home / "checkpoint")
        produce_messages(broker, map(json.dumps, after))
        with StreamProcess(home):
            wait_until(lambda: count_posts() == len(make_earthquake_posts(1)) + 1, 300)
    assert len(webhook.requests) == len(Warehouse.open(home).events()) == 1
    assert set(Warehouse.open(home).read("rejects")["record"].to_pylist()) == {"not JSON"}
