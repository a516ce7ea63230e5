"""HDFS with two NameNodes, and YARN with one node."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress

import requests

from tests.support.servers.dependencies import RESOURCES_DIRECTORY, resolve_maven_classpath
from tests.support.servers.server_process import (
    LOOPBACK_HOST,
    ServerProcess,
    build_java_command,
    find_free_port,
    write_hadoop_site_xml,
)

NAME_SERVICE = "testcluster"  # also in resources/Hdfs.java


class HdfsCluster(ServerProcess):
    """The name service at `url`. Clients need HADOOP_CONF_DIR set to `conf_directory`."""

    url = f"hdfs://{NAME_SERVICE}"

    def __init__(self, directory, kdc=None):
        self.conf_directory = directory / "conf"
        address_keys = [
            f"dfs.namenode.{protocol}-address.{NAME_SERVICE}.{name}"
            for protocol in ("rpc", "http")
            for name in ("one", "two")
        ]
        addresses = {key: f"{LOOPBACK_HOST}:{find_free_port()}" for key in address_keys}
        proxy = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
        site = {
            "dfs.nameservices": NAME_SERVICE,
            f"dfs.ha.namenodes.{NAME_SERVICE}": "one,two",
            f"dfs.client.failover.proxy.provider.{NAME_SERVICE}": proxy,
            "dfs.replication": 1,
            "dfs.namenode.fs-limits.min-block-size": 0,
        }
        security = kdc.hadoop_properties if kdc else {}
        write_hadoop_site_xml(self.conf_directory / "hdfs-site.xml", site | addresses | security)
        core = {"fs.defaultFS": self.url, "hadoop.tmp.dir": directory / "tmp"}
        write_hadoop_site_xml(self.conf_directory / "core-site.xml", core | security)
        command = build_java_command(
            f"{self.conf_directory}:{resolve_maven_classpath('hadoop')}",
            RESOURCES_DIRECTORY / "Hdfs.java",
            heap_megabytes=768,
        )
        super().__init__(directory, command, self._count_elections, env=kdc and kdc.environment)

    def fail_over(self):
        """Make the active NameNode the standby, and the standby active."""
        election_count = self._count_elections()
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        self.wait_until(lambda: self._count_elections() > election_count)

    def kill(self):
        super().kill()
        shutil.rmtree(self.directory / "data", ignore_errors=True)  # gigabytes, with a pack

    def _count_elections(self):
        return self.read_log().count("Active: ")


class YarnCluster(ServerProcess):
    """Adds its configuration to `hdfs.conf_directory`. Its JAVA_HOME is invalid on purpose."""

    def __init__(self, directory, hdfs):
        endpoints = ("address", "scheduler.address", "resource-tracker.address", "admin.address")
        services = [f"resourcemanager.{name}" for name in (*endpoints, "webapp.address")]
        services += [f"nodemanager.{name}address" for name in ("", "localizer.", "webapp.")]
        site = {f"yarn.{service}": f"{LOOPBACK_HOST}:{find_free_port()}" for service in services}
        self.url = f"http://{site['yarn.resourcemanager.webapp.address']}"
        node_manager = {
            "hostname": LOOPBACK_HOST,
            "local-dirs": directory / "local",
            "log-dirs": directory / "logs",
            "resource.memory-mb": 16384,
            "resource.cpu-vcores": 8,
            "vmem-check-enabled": "false",
            "disk-health-checker.enable": "false",
            # The check still runs once at start-up, and by default rejects a disk that is 90% full.
            "disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
            "env-whitelist": "LANG,PATH,SPARK_LOCAL_IP",
        }
        site |= {f"yarn.nodemanager.{name}": value for name, value in node_manager.items()}
        site["yarn.scheduler.minimum-allocation-mb"] = 256
        write_hadoop_site_xml(hdfs.conf_directory / "yarn-site.xml", site)
        queues = {
            "root.queues": "default",
            "root.default.capacity": 100,
            "maximum-am-resource-percent": 1,
        }
        queues = {f"yarn.scheduler.capacity.{name}": value for name, value in queues.items()}
        write_hadoop_site_xml(hdfs.conf_directory / "capacity-scheduler.xml", queues)
        command = build_java_command(
            f"{hdfs.conf_directory}:{resolve_maven_classpath('hadoop')}",
            RESOURCES_DIRECTORY / "Yarn.java",
        )
        environment = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "JAVA_HOME": os.devnull}
        environment["SPARK_LOCAL_IP"] = LOOPBACK_HOST
        super().__init__(directory, command, lambda: "Started" in self.read_log(), env=environment)

    def list_applications(self):
        """Return the ResourceManager's report on each application, oldest first."""
        apps = requests.get(f"{self.url}/ws/v1/cluster/apps", timeout=60).json()["apps"] or {}
        return sorted(apps.get("app", []), key=lambda application: application["id"])

    def kill_application(self, application):
        """Kill `application` through the REST API, like `yarn application -kill`."""
        url = f"{self.url}/ws/v1/cluster/apps/{application['id']}/state"
        user = {"user.name": application["user"]}
        requests.put(url, params=user, json={"state": "KILLED"}, timeout=60).raise_for_status()

    def list_container_log_directories(self, application):
        """Return the log directory of each past and present container of `application`."""
        return sorted((self.directory / "logs" / application["id"]).iterdir())

    def kill_driver(self, application):
        """Send SIGKILL to the first container of `application`, to simulate a node failure."""
        private_directory = self.directory / "local" / "nmPrivate" / application["id"]
        os.killpg(int(min(private_directory.glob("*/*.pid")).read_text()), signal.SIGKILL)

    def kill(self):
        self.process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(30)
        super().kill()
        shutil.rmtree(self.directory / "local", ignore_errors=True)
