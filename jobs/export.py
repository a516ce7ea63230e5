"""The job of `tocsin export`: `spark-submit --jars DRIVER.jar jobs/export.py --home DIR`."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from tocsin.cluster.job_arguments import ExportArguments
from tocsin.config.secrets import resolve_secret
from tocsin.config.settings import ExportSettings
from tocsin.console.job_options import add_export_arguments
from tocsin.errors import TocsinError
from tocsin.export.exporter import export_tables
from tocsin.export.sql_dialects import DIALECTS
from tocsin.jobs.spark_session import extract_root_cause, main, open_spark_session
from tocsin.warehouse import Warehouse


class JdbcEngine:
    """An `ExportEngine` that reaches `target` through the JDBC driver on `spark`'s class path."""

    def __init__(self, spark: SparkSession, target: ExportSettings) -> None:
        dialect = DIALECTS[target.dialect]
        password = resolve_secret(target.password, "export.password")
        credentials = {"user": target.user, "password": password}
        self._spark, self._url, self._driver = spark, target.url, dialect.driver_class
        self._properties = dialect.connection_properties | credentials

    def execute_statements(self, statements: Sequence[str]) -> None:
        jvm: Any = self._spark._jvm
        properties = jvm.java.util.Properties()
        properties.putAll(self._properties)
        with self._translate_errors():
            registry = jvm.org.apache.spark.sql.execution.datasources.jdbc.DriverRegistry
            registry.register(self._driver)
            connection = jvm.java.sql.DriverManager.getConnection(self._url, properties)
            with closing(connection):
                connection.setAutoCommit(False)
                for statement in statements:
                    connection.createStatement().execute(statement)
                connection.commit()

    def load_rows(self, table: str, rows: pa.Table) -> None:
        properties = self._properties | {"driver": self._driver, "numPartitions": "1"}
        with self._translate_errors():
            self._spark.createDataFrame(rows).write.jdbc(self._url, table, "append", properties)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (Py4JJavaError, PySparkException) as error:
            java_error = getattr(error, "java_exception", None)
            cause = extract_root_cause(error) if java_error is None else java_error.toString()
            hint = ". Name the driver's jar as export.driver." if "ClassNotFound" in cause else ""
            raise TocsinError(f"{self._url}: {cause}{hint}") from error


def run_export_job(arguments: ExportArguments) -> None:
    warehouse, target = Warehouse.open(arguments.home), arguments.load_export_settings()
    with open_spark_session("export", arguments.load_settings()) as spark:
        engine = JdbcEngine(spark, target)
        export_tables(warehouse, target, engine, arguments.since, arguments.until)


if __name__ == "__main__":
    main(run_export_job, ExportArguments, add_export_arguments)
