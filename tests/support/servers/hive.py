"""Apache Hive's metastore and HiveServer2."""

from uuid import uuid4

from tests.support.servers.dependencies import RESOURCES_DIRECTORY, resolve_maven_classpath
from tests.support.servers.server_process import (
    LOOPBACK_HOST,
    ServerProcess,
    build_java_command,
    find_free_port,
    is_port_listening,
    write_hadoop_site_xml,
)
from tocsin.config.settings import TableSettings
from tocsin.warehouse import Warehouse
from tocsin.warehouse.hive_catalog import HiveCatalog
from tocsin.warehouse.hiveserver_client import HiveServerClient

# UTC+05:45, a large and fractional offset that exposes time zone bugs.
SERVER_TIME_ZONE = "Asia/Kathmandu"


class HiveServices(ServerProcess):
    """`metastore_uri` and `url` are the values of `tables.metastore` and `tables.server`."""

    def __init__(self, directory, hdfs, kdc=None):
        metastore_port, self.port = find_free_port(), find_free_port()
        self.metastore_uri = f"thrift://{LOOPBACK_HOST}:{metastore_port}"
        self.url = f"hive://{LOOPBACK_HOST}:{self.port}"
        site = {
            "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
            "datanucleus.schema.autoCreateAll": "true",
            "hive.metastore.schema.verification": "false",
            "hive.metastore.port": metastore_port,
            "hive.metastore.thrift.bind.host": LOOPBACK_HOST,
            "hive.metastore.connect.retries": 300,
            "hive.metastore.event.db.notification.api.auth": "false",
            "hive.server2.thrift.bind.host": LOOPBACK_HOST,
            "hive.server2.thrift.port": self.port,
            "hive.server2.webui.port": 0,
            "hive.server2.enable.doAs": "false",
            "hive.server2.logging.operation.enabled": "false",
            "hive.notification.event.poll.interval": "0s",
            "hive.scheduled.queries.executor.enabled": "false",
            "hive.server2.materializedviews.registry.impl": "DUMMY",
            "hive.materializedview.rewriting": "false",
            "hive.query.results.cache.enabled": "false",
            "hive.exec.local.scratchdir": directory / "scratch",
            "hive.downloaded.resources.dir": directory / "resources",
            # Run MapReduce in the server's process.
            "hive.execution.engine": "mr",
            "hive.exec.submit.local.task.via.child": "false",
            "hive.auto.convert.join": "false",
            "hive.exec.counters.pull.interval": 50,
            "mapreduce.task.io.sort.mb": 16,
        }
        if kdc:
            site |= kdc.hive_properties
        write_hadoop_site_xml(directory / "conf" / "hive-site.xml", site)
        classpath = f"{directory / 'conf'}:{hdfs.conf_directory}:{resolve_maven_classpath('hive')}"
        arguments = f"-Duser.timezone={SERVER_TIME_ZONE}", RESOURCES_DIRECTORY / "Hive.java"
        command = build_java_command(classpath, *arguments, heap_megabytes=1536, use_java_17=True)
        super().__init__(
            directory, command, lambda: is_port_listening(self.port), env=kdc and kdc.environment
        )


def register_tables_in_new_database(home, server):
    """Register the tables of `home` in a new database on `server`. Return its name."""
    tables = TableSettings(server=server.url, database=f"tocsin_{uuid4().hex[:8]}")
    with HiveServerClient(tables) as hive:
        HiveCatalog(hive.execute, Warehouse.open(home).store, tables.database).register_tables()
    return tables.database
