"""The job of `tocsin sql`: `spark-submit jobs/query.py QUERY --home DIR`."""

import logging
import re

import pyarrow as pa
from py4j.java_gateway import is_instance_of
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from tocsin.cluster.driver_channel import DriverChannel
from tocsin.cluster.job_arguments import QueryArguments
from tocsin.config.settings import TableSettings
from tocsin.console.job_options import add_query_arguments
from tocsin.console.table_output import print_tables
from tocsin.errors import TocsinError, UsageError
from tocsin.jobs.spark_session import main, open_spark_session
from tocsin.warehouse import Warehouse
from tocsin.warehouse.hive_catalog import READ_ONLY_MESSAGE, VIEWS, HiveCatalog
from tocsin.warehouse.table_definitions import DELETIONS, POSTS, TABLES, TableDefinition
from tocsin.warehouse.table_store import TableSnapshot

HIVE_SPARK_CONF = {
    "spark.sql.catalogImplementation": "hive",
    # A metastore on disk admits one process at a time, and one in memory is as fast to fill.
    "spark.hadoop.javax.jdo.option.ConnectionURL": "jdbc:derby:memory:tocsin;create=true",
    "spark.sql.hive.filesourcePartitionFileCacheSize": "0",
}
_DEFAULT_DATABASE = TableSettings().database
_READ_ONLY_COMMANDS = ("Show", "Describe", "Explain")


def run_read_only_query(
    spark: SparkSession, warehouse: Warehouse, statement: str, database: str = _DEFAULT_DATABASE
) -> pa.Table:
    """Run `statement` in `spark`, with `warehouse` registered as `database`.

    Raises UsageError if it is invalid or writes, and TocsinError if it fails.
    """
    views = [view for view in VIEWS if view in statement.lower()]
    tables = _find_referenced_tables(" ".join([statement, *(VIEWS[view] for view in views)]))

    def run_statement(snapshot: TableSnapshot) -> pa.Table:
        catalog = HiveCatalog(lambda ddl: spark.sql(ddl).collect(), snapshot, database)
        catalog.register_tables(tables, VIEWS if len(tables) == len(TABLES) else views)
        for table in tables:
            spark.catalog.refreshTable(table.external_name)
        return spark.sql(statement).toArrow()

    # PySpark would log the error too, as JSON with a Java stack trace.
    logging.getLogger("SQLQueryContextLogger").disabled = True
    try:
        _check_read_only(spark, statement)
        return warehouse.store.read_with_retry(run_statement, may_block_commits=False)
    except PySparkException as error:
        cause = re.split(r"\s*SQLSTATE|\n\s*(?:JVM stacktrace|at )", str(error).strip())[0]
        is_invalid_sql = (error.getSqlState() or "").startswith("42")
        raise (UsageError if is_invalid_sql else TocsinError)(cause) from error


def run_query_job(arguments: QueryArguments) -> pa.Table:
    """Return the result of `arguments.query`, and print it if no command is waiting for it."""
    warehouse, settings = Warehouse.open(arguments.home), arguments.load_settings()
    with open_spark_session("sql", settings, HIVE_SPARK_CONF) as spark:
        rows = run_read_only_query(spark, warehouse, arguments.query, settings.tables.database)
    if not DriverChannel.from_environment():
        print_tables(rows, arguments.format)
    return rows


def _find_referenced_tables(statement: str) -> list[TableDefinition]:
    """Return the tables that `statement` names, else all. Each takes a second to register."""
    tokens = set(re.findall(r"\w+", statement.lower()))
    referenced = {table for table in TABLES.values() if tokens & {table.name, table.external_name}}
    if POSTS in referenced:
        referenced.add(DELETIONS)
    return [table for table in TABLES.values() if table in referenced or not referenced]


def _check_read_only(spark: SparkSession, statement: str) -> None:
    package = "org.apache.spark.sql.catalyst.plans.logical"
    classes = [f"{package}.{name}" for name in ("Command", "ParsedStatement", "CompoundBody")]
    nodes = [spark._jsparkSession.sessionState().sqlParser().parsePlan(statement)]
    while nodes:
        node = nodes.pop()
        is_command = any(is_instance_of(spark.sparkContext._gateway, node, cls) for cls in classes)
        name = node.nodeName()
        if (is_command and not name.startswith(_READ_ONLY_COMMANDS)) or "ExecuteImmediate" in name:
            raise UsageError(READ_ONLY_MESSAGE)
        children = node.children()
        nodes += [children.apply(index) for index in range(children.size())]


if __name__ == "__main__":
    main(run_query_job, QueryArguments, add_query_arguments)
