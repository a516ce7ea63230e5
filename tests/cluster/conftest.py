"""Session-scoped servers. Each starts when the first test requests its fixture."""

import os
from uuid import uuid4

import pytest

from tests.support.servers.hadoop import HdfsCluster, YarnCluster
from tests.support.servers.hive import HiveServices
from tests.support.servers.postgres import PostgresServer, write_sqoop_launcher
from tests.support.servers.spark import SparkThriftServer


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    """An HDFS cluster, which this process and its children find through HADOOP_CONF_DIR."""
    with (
        HdfsCluster(tmp_path_factory.mktemp("hdfs")) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("HADOOP_CONF_DIR", str(server.conf_directory))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        yield server


@pytest.fixture
def home(hdfs):
    """The `hdfs://` path of a home that does not exist yet."""
    return f"{hdfs.url}/tocsin-{uuid4().hex[:8]}"


@pytest.fixture(scope="session")
def yarn(hdfs, tmp_path_factory):
    with YarnCluster(tmp_path_factory.mktemp("yarn"), hdfs) as server:
        yield server


@pytest.fixture(scope="session")
def hive(hdfs, tmp_path_factory):
    with HiveServices(tmp_path_factory.mktemp("hive"), hdfs) as server:
        yield server


@pytest.fixture(scope="session")
def spark_thrift(hive, tmp_path_factory):
    with SparkThriftServer(tmp_path_factory.mktemp("thrift"), hive) as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="session")
def sqoop(hdfs, tmp_path_factory):
    """The path of a `sqoop` launcher, whose directory is prepended to PATH."""
    launcher = write_sqoop_launcher(tmp_path_factory.mktemp("sqoop"), hdfs)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(launcher.parent), prepend=os.pathsep)
        yield launcher
