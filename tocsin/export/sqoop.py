"""The paper's engine: Apache Sqoop 1.4, which is retired but still widely installed."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from tocsin.config.secrets import resolve_secret
from tocsin.config.settings import ExportSettings
from tocsin.errors import TocsinError, UsageError
from tocsin.export.sql_dialects import DIALECTS
from tocsin.warehouse.table_store import TableStore

_NULL = "NULL"  # neither a number nor hexadecimal
_HADOOP_PROPERTIES = {
    # Hadoop 2's default, which YARN ignores. Without it, a local job cannot load its row class.
    "mapreduce.jobtracker.address": "local",
    "mapreduce.client.completion.pollinterval": "250",
}


class SqoopEngine:
    """An `ExportEngine` from `store` to `target`. Raises UsageError if `sqoop` is not installed."""

    def __init__(self, store: TableStore, target: ExportSettings) -> None:
        if not (program := shutil.which("sqoop")):
            raise UsageError('no sqoop on the PATH. Install it, or set export.engine = "spark".')
        self._program, self._store, self._target = program, store, target
        self._password = resolve_secret(target.password, "export.password")

    def execute_statements(self, statements: Sequence[str]) -> None:
        self._run_sqoop("eval", "--query", "; ".join(statements))

    def load_rows(self, table: str, rows: pa.Table) -> None:
        storage = self._store.storage
        cells = [pc.fill_null(column.cast(pa.string()), _NULL) for column in rows.columns]
        options = csv.WriteOptions(include_header=False, quoting_style="none")
        with self._store.create_staging_directory() as staging:
            with storage.create_file(f"{staging}/rows.csv") as file:
                csv.write_csv(pa.table(cells, rows.column_names), file, options)
            self._run_sqoop(
                "export",
                *("--table", table, "--export-dir", storage.to_uri(staging), "--num-mappers", "1"),
                # Otherwise Sqoop asks MySQL 8, which returns the columns in another order.
                *("--columns", ",".join(rows.column_names)),
                *("--input-null-string", _NULL, "--input-null-non-string", _NULL),
                *("--outdir", ".", "--bindir", "classes"),
            )

    def _run_sqoop(self, tool: str, *arguments: str) -> None:
        target, environment = self._target, dict(os.environ)
        hadoop = _HADOOP_PROPERTIES | self._store.storage.hadoop_properties
        command = [self._program, tool, *(f"-D{key}={value}" for key, value in hadoop.items())]
        if target.driver:
            command += ["-libjars", target.driver]
            jars = (target.driver, environment.get("HADOOP_CLASSPATH"))
            environment["HADOOP_CLASSPATH"] = os.pathsep.join(filter(None, jars))
        with tempfile.TemporaryDirectory(prefix="tocsin-") as directory:
            password, properties = Path(directory, "password"), Path(directory, "connection")
            password.write_text(self._password, "utf-8")
            pairs = DIALECTS[target.dialect].connection_properties.items()
            properties.write_text("".join(f"{key}={value}\n" for key, value in pairs))
            command += ["--connect", target.url, "--username", target.user]
            command += ["--password-file", f"file://{password}"]
            command += ["--connection-param-file", str(properties), *arguments]
            result = subprocess.run(command, cwd=directory, env=environment, capture_output=True)
        if result.returncode:
            output = (result.stdout + result.stderr).decode(errors="replace")
            causes = re.findall(r"\w*(?:Exception|Error): .+", output) or [output[-500:]]
            raise TocsinError(f"{target.url}: sqoop {tool} failed: {causes[0]}")
