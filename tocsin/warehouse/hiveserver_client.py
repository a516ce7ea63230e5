"""A PyHive client for HiveServer2 or Spark's Thrift server."""

import getpass
import logging
import re
import ssl
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyhive import exc, hive
from thrift.Thrift import TException
from thrift.transport import TSocket, TSSLSocket, TTransport
from thrift_sasl import TSaslClientTransport

from tocsin.config.secrets import resolve_secret
from tocsin.config.settings import TableSettings
from tocsin.errors import TocsinError, UsageError
from tocsin.storage import kerberos
from tocsin.warehouse.hive_catalog import READ_ONLY_MESSAGE
from tocsin.warehouse.table_definitions import ARROW_TYPES

logging.getLogger("thrift").setLevel(logging.CRITICAL)  # It would log the errors that it raises.

_DEFAULT_PORT, _CONNECT_TIMEOUT_SECONDS = 10000, 60
_SESSION_PROPERTIES = {
    "hive.resultset.use.unique.column.names": "false",
    # Times are UTC, whatever the server's zone.
    "hive.local.time.zone": "UTC",
    "spark.sql.session.timeZone": "UTC",
}
_TYPES = ARROW_TYPES | dict.fromkeys(("TINYINT", "SMALLINT", "INT"), pa.int64())
_COMMENT_OR_QUOTED = re.compile(r"""(?s)--[^\n]*|/\*.*?\*/|`[^`]*`|(['"])(?:\\.|(?!\1).)*\1""")
_READ_KEYWORDS = {"select", "with", "values", "show", "describe", "desc", "explain"}


class HiveServerClient(AbstractContextManager["HiveServerClient", None]):
    """Connects to `tables.server` on first use, and reconnects after a failure."""

    def __init__(self, tables: TableSettings) -> None:
        self._tables, self._url = tables, urlsplit(tables.server or "")
        self._connection: Any = None
        try:
            self._host, self._port = self._url.hostname, self._url.port or _DEFAULT_PORT
        except ValueError as error:
            raise UsageError(f"{tables.server}: {error}.") from error

    def __exit__(self, *_: object) -> None:
        self.close()

    def execute(self, statement: str) -> list[tuple[Any, ...]]:
        """Run `statement` and return its rows. Raises TocsinError if the server rejects it."""
        with self._open_cursor(statement) as cursor:
            return list(cursor.fetchall()) if cursor.description else []

    def run_read_only_query(self, statement: str) -> pa.Table:
        """Run `statement`, with nested values as JSON. Raises UsageError if it could write."""
        words = re.findall(r"\w+", _COMMENT_OR_QUOTED.sub(" ", statement).lower())
        if not words or words[0] not in _READ_KEYWORDS or {"insert", "merge"} & set(words):
            raise UsageError(READ_ONLY_MESSAGE)
        self.execute(f"USE `{self._tables.database}`")
        with self._open_cursor(statement.rstrip().removesuffix(";")) as cursor:
            description, rows = cursor.description, cursor.fetchall()
        columns = [
            pa.array([row[index] for row in rows], _TYPES.get(type_name.removesuffix("_TYPE")))
            for index, (_, type_name, *_) in enumerate(description)
        ]
        return pa.table(columns, names=[name for name, *_ in description])

    def close(self) -> None:
        """End the session, if there is one."""
        connection, self._connection = self._connection, None
        if connection:
            with suppress(exc.Error, TException, OSError):
                connection.close()

    @contextmanager
    def _open_cursor(self, statement: str) -> Iterator[Any]:
        try:
            self._connection = self._connection or self._open_connection()
            with self._connection.cursor(arraysize=10_000) as cursor:
                cursor.execute(statement)
                yield cursor
        except exc.Error as error:
            status = getattr(error.args[0], "status", None)
            message = getattr(status, "errorMessage", None) or str(error)
            cause = re.split(r"\s*SQLSTATE|\n\s*at ", message.strip())[0]
            cause = re.sub(r"^(?:[\w.]+Exception: |Error [\w ]+: |FAILED: )+", "", cause)
            is_usage_error = (getattr(status, "sqlState", None) or "").startswith("42")
            raise (UsageError if is_usage_error else TocsinError)(cause) from error
        except (TException, OSError) as error:
            self.close()
            raise TocsinError(
                f"{self._tables.server}: {str(error).rstrip('.')}. "
                "Is HiveServer2 running there, and is `[tables] auth` the kind that it uses?"
            ) from error

    def _open_connection(self) -> Any:
        host, port = self._host, self._port
        if self._url.scheme == "hives":
            socket = TSSLSocket.TSSLSocket(host, port, ssl_context=ssl.create_default_context())
        else:
            socket = TSocket.TSocket(host, port)
        socket.setTimeout(_CONNECT_TIMEOUT_SECONDS * 1000)
        user = unquote(self._url.username or getpass.getuser())
        transport = self._create_transport(socket, user)
        connection = hive.Connection(thrift_transport=transport, username=user)
        for key, value in _SESSION_PROPERTIES.items():
            # Set them separately, because Hive and Spark may reject each other's keys.
            with suppress(exc.OperationalError), connection.cursor() as cursor:
                cursor.execute(f"SET {key}={value}")
        socket.setTimeout(None)  # Queries have no timeout.
        return connection

    def _create_transport(self, socket: Any, user: str) -> Any:
        auth, host = self._tables.auth, self._host
        if auth == "nosasl":
            return TTransport.TBufferedTransport(socket)
        mechanism, password = "PLAIN", "none"
        if auth == "ldap":
            password = resolve_secret(self._tables.password, "tables.password")
        elif auth == "kerberos":
            mechanism = "GSSAPI"
            kerberos.get_service_token(f"hive@{host}")  # SASL's own error would give no cause.
        create_client = partial(hive.get_pure_sasl_client, host, mechanism, "hive", user, password)
        return TSaslClientTransport(create_client, mechanism, socket)
