"""Registers a job's tables in Hive: through HiveServer2 if the settings name one, else Spark."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from tocsin.config.settings import TableSettings
from tocsin.errors import TocsinError
from tocsin.jobs.spark_session import extract_root_cause
from tocsin.warehouse.hive_catalog import HiveCatalog
from tocsin.warehouse.table_store import TableStore


def sync_catalog(spark: SparkSession, store: TableStore, tables: TableSettings) -> None:
    """Register `store` in the catalog of `tables` or `spark`. Raises TocsinError if that fails."""
    try:
        with open_catalog(spark, store, tables) as catalog:
            if catalog:
                catalog.register_tables()
    except (TocsinError, PySparkException) as error:
        cause = error if isinstance(error, TocsinError) else extract_root_cause(error)
        raise TocsinError(f"the posts are stored, but not registered in Hive: {cause}") from error


@contextmanager
def open_catalog(
    spark: SparkSession, store: TableStore, tables: TableSettings
) -> Iterator[HiveCatalog | None]:
    """Yield the catalog of `store` on `tables.server`, else in `spark`'s metastore, else None."""
    if tables.server:
        from tocsin.warehouse.hiveserver_client import HiveServerClient

        with HiveServerClient(tables) as server:
            yield HiveCatalog(server.execute, store, tables.database)
    elif spark.conf.get("spark.sql.catalogImplementation") == "hive":
        yield HiveCatalog(lambda statement: spark.sql(statement).collect(), store, tables.database)
    else:
        yield None
