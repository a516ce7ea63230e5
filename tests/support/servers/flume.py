"""A Flume agent that runs an unmodified configuration from `flume_conf/`."""

import os
from importlib import resources

from tests.support.servers.dependencies import resolve_maven_classpath
from tests.support.servers.server_process import (
    LOOPBACK_HOST,
    ServerProcess,
    build_java_command,
    find_free_port,
    is_port_listening,
)


class FlumeAgent(ServerProcess):
    """Writes to `home`/landing. It listens at `url`, or reads `spool_directory` (agent="spool")."""

    def __init__(self, directory, hdfs, home, agent="http"):
        port = find_free_port()
        self.spool_directory = directory / "spool"
        self.url = f"http://{LOOPBACK_HOST}:{port}"
        self.spool_directory.mkdir(parents=True)
        environment = os.environ | {
            "TOCSIN_LANDING": f"{home}/landing",
            "TOCSIN_SPOOL": str(self.spool_directory),
            "TOCSIN_FLUME_PORT": str(port),
            "TOCSIN_FLUME_DATA": str(directory / "channel"),
        }
        conf_path = resources.files("tocsin.flume_conf") / f"{agent}.conf"
        classpath = f"{hdfs.conf_directory}:{resolve_maven_classpath('flume')}"
        command = build_java_command(
            classpath, "org.apache.flume.node.Application", "-n", "tocsin", "-f", conf_path
        )
        super().__init__(
            directory, command, lambda: agent != "http" or is_port_listening(port), env=environment
        )
