"""Spark's Thrift server and standalone cluster, run from the jars of the pyspark package."""

import os
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from tests.support.servers.hive import SERVER_TIME_ZONE
from tests.support.servers.server_process import (
    LOOPBACK_HOST,
    ServerProcess,
    build_java_command,
    find_free_port,
    is_port_listening,
)
from tocsin.runtime.java_install import find_or_install_java

SPARK_HOME = Path(find_spec("pyspark").origin).parent


class SparkThriftServer(ServerProcess):
    """Spark's Thrift server, on the metastore of `hive`, configured as the docs recommend."""

    def __init__(self, directory, hive):
        self.port = find_free_port()
        self.url = f"hive://{LOOPBACK_HOST}:{self.port}"
        java_options = f"-Duser.timezone={SERVER_TIME_ZONE} -XX:TieredStopAtLevel=1"
        conf = {
            "spark.master": "local[2]",
            "spark.driver.host": LOOPBACK_HOST,
            "spark.ui.enabled": "false",
            "spark.sql.shuffle.partitions": 2,
            "spark.sql.hive.filesourcePartitionFileCacheSize": 0,
            "spark.hadoop.hive.metastore.uris": hive.metastore_uri,
            "spark.hadoop.hive.server2.thrift.bind.host": LOOPBACK_HOST,
            "spark.hadoop.hive.server2.thrift.port": self.port,
            "spark.driver.extraJavaOptions": java_options,
        }
        command = [SPARK_HOME / "bin" / "spark-submit"]
        for name, value in conf.items():
            command += ["--conf", f"{name}={value}"]
        command += ["--class", "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2"]
        command.append("spark-internal")
        super().__init__(
            directory, command, lambda: is_port_listening(self.port), env=_build_environment()
        )


@contextmanager
def start_standalone_cluster(directory):
    """Run a master and a worker under `directory`. Yield the master's URL and the worker."""
    master_port = find_free_port()
    url = f"spark://{LOOPBACK_HOST}:{master_port}"

    def create_daemon(name, port, *arguments):
        main_class = f"org.apache.spark.deploy.{name}.{name.title()}"
        bind_options = ("--host", LOOPBACK_HOST, "--port", port, "--webui-port", find_free_port())
        java_arguments = ("-Dspark.master.rest.enabled=false", main_class, *bind_options)
        command = build_java_command(f"{SPARK_HOME}/jars/*", *java_arguments, *arguments)
        return ServerProcess(
            directory / name, command, lambda: is_port_listening(port), env=_build_environment()
        )

    worker_arguments = ("-c", 2, "-m", "2g", "-d", directory / "worker", url)
    worker = create_daemon("worker", find_free_port(), *worker_arguments)
    with create_daemon("master", master_port), worker:
        yield url, worker


def _build_environment():
    return os.environ | {
        "SPARK_HOME": str(SPARK_HOME),
        "SPARK_LOCAL_IP": LOOPBACK_HOST,
        "SPARK_SCALA_VERSION": "2.13",
        "JAVA_HOME": str(find_or_install_java()),
    }
