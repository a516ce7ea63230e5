"""The checks of `tocsin doctor`. Each returns its finding, or raises an error with the remedy."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.Thrift import TException, TMessageType, TType
from thrift.transport.TSocket import TSocket

from tocsin.cluster.environment_archive import find_required_pack
from tocsin.columnar.conversion import to_string_array
from tocsin.config.settings import SETTINGS_FILE_NAME, Settings, TableSettings
from tocsin.detection.event_detector import EventDetector
from tocsin.errors import TocsinError
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.http_client import RemoteError, open_http_response, resolve_url_setting
from tocsin.model_bundle import ModelBundle
from tocsin.runtime.java_install import find_or_install_java
from tocsin.storage.factory import open_storage
from tocsin.storage.hdfs_uris import read_hadoop_site_properties
from tocsin.storage.protocol import Storage
from tocsin.warehouse.hive_catalog import MIGRATIONS, HiveCatalog
from tocsin.warehouse.hiveserver_client import HiveServerClient
from tocsin.warehouse.table_store import WAREHOUSE_DIRECTORY, TableStore

_TIMEOUT_SECONDS = 20


def list_doctor_checks(
    home: Path | None, settings: Settings, load_model: Callable[[], ModelBundle]
) -> Iterator[tuple[str, Callable[[], str]]]:
    """Yield the name and check of Java, `load_model`, `home` and each service in `settings`."""
    storage = open_storage(home) if home else None
    yield "Java", lambda: str(find_or_install_java())
    yield "model", lambda: _check_model(load_model())
    if home and storage:
        yield storage.display_name, partial(_check_home, storage, home)
    if storage and not settings.spark.is_local:
        yield "executors", partial(_check_executors, storage, settings)
    if settings.tables.metastore:
        yield "metastore", partial(_check_metastore, settings)
    if settings.tables.server:
        yield "HiveServer2", partial(_check_hive_server, storage, settings.tables)
    if settings.collect.flume:
        yield "Flume", partial(_check_flume, settings.collect.flume)


def _check_model(model: ModelBundle) -> str:
    load_classifier(model).score_texts(to_string_array(["smoke test"]))
    EventDetector(model)
    return f"version {model.version}, for {', '.join(model.topics)}"


def _check_home(storage: Storage, home: Path) -> str:
    storage.check_access()
    if not storage.contains_local_path(home) and storage.exists(SETTINGS_FILE_NAME):
        path = storage.resolve_path(SETTINGS_FILE_NAME)
        raise TocsinError(f"{path} is never read. Give --config a local copy.")
    if not storage.exists(WAREHOUSE_DIRECTORY):
        return f"{storage.resolve_path('')} can be written, and has no tables yet"
    TableStore(storage).check_format(create=False)
    return f"{storage.resolve_path('')} can be written"


def _check_executors(storage: Storage, settings: Settings) -> str:
    if settings.spark.master == "yarn":
        directories = filter(None, map(os.environ.get, ("HADOOP_CONF_DIR", "YARN_CONF_DIR")))
        if not any(Path(directory, "yarn-site.xml").exists() for directory in directories):
            raise TocsinError("set HADOOP_CONF_DIR to the directory that holds yarn-site.xml.")
    if pack := find_required_pack(storage, settings.spark):
        return f"they get {storage.resolve_path(pack)}"
    return f"they run {settings.spark.conf['spark.pyspark.python']}, which must have tocsin"


def _check_metastore(settings: Settings) -> str:
    """Probe for the Thrift method `get_table`, which Spark's built-in client requires."""
    failures = []
    for uri in str(settings.tables.metastore).split(","):
        try:
            address = urlsplit(uri.strip())
            with closing(TSocket(address.hostname, address.port or 9083)) as socket:
                socket.setTimeout(_TIMEOUT_SECONDS * 1000)
                socket.open()
                site_properties = read_hadoop_site_properties()
                if site_properties.get("hadoop.security.authentication") == "kerberos":
                    return f"{uri} listens. Only Spark can sign in to it"
                is_compatible = _has_get_table_method(TBinaryProtocol(socket))
        except (TException, OSError, ValueError) as error:
            failures.append(f"{uri}: {error}")
            continue
        if not is_compatible and "spark.sql.hive.metastore.version" not in settings.spark.conf:
            raise TocsinError(
                f"{uri} is too new for Spark's own client. Name HiveServer2 in `[tables] server` "
                "instead, or set spark.sql.hive.metastore.version and its jars."
            )
        return f"{uri} answers"
    raise TocsinError(f"{'. '.join(failures)}. Start it, or correct `[tables] metastore`.")


def _has_get_table_method(protocol: TBinaryProtocol) -> bool:
    protocol.writeMessageBegin("get_table", TMessageType.CALL, 0)
    for field_id, value in enumerate(("default", "tocsin_doctor"), 1):
        protocol.writeFieldBegin("", TType.STRING, field_id)
        protocol.writeString(value)
    protocol.writeFieldStop()
    return bool(protocol.readMessageBegin()[1] == TMessageType.REPLY)


def _check_hive_server(storage: Storage | None, tables: TableSettings) -> str:
    database = tables.database
    with HiveServerClient(tables) as server:
        if not server.execute(f"SHOW DATABASES LIKE '{database}'"):
            return f"{tables.server} answers. `run` or `stream` will make {database}"
        if storage is None:
            return f"{tables.server} answers"
        version = HiveCatalog(server.execute, TableStore(storage), database).read_schema_version()
    if version and version < max(MIGRATIONS):
        raise TocsinError(f"{database} is at version {version}. Run `tocsin maintain`.")
    return f"{tables.server} answers, and {database} is at version {version or 'none'}"


def _check_flume(url_setting: str) -> str:
    url = resolve_url_setting(url_setting, "collect.flume")
    try:
        with open_http_response("POST", url, _TIMEOUT_SECONDS, json=[]):
            return "its HTTP source takes posts"
    except RemoteError as error:
        raise TocsinError(f"{error}. Start the agent of flume_conf/http.conf.") from error
