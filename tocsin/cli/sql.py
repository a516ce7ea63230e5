"""`tocsin sql`: queries the Hive tables, on HiveServer2 if the settings name one, else on Spark."""

from argparse import Namespace

from tocsin.cluster.job_arguments import QueryArguments
from tocsin.console import job_options, options
from tocsin.errors import UsageError

add_arguments = job_options.add_query_arguments


def run(arguments: Namespace) -> None:
    from tocsin.console.table_output import print_tables
    from tocsin.warehouse import Warehouse

    tables = options.resolve_settings(arguments).tables
    if tables.server:
        from tocsin.warehouse.hive_catalog import HiveCatalog
        from tocsin.warehouse.hiveserver_client import HiveServerClient

        with HiveServerClient(tables) as server:
            if arguments.home:  # Fails if the database holds another home's tables.
                store = Warehouse.open(arguments.home).store
                HiveCatalog(server.execute, store, tables.database).read_schema_version()
            rows = server.run_read_only_query(arguments.query)
    elif arguments.home:
        from tocsin.cluster.job_submission import submit_spark_job

        Warehouse.open(arguments.home)
        rows = submit_spark_job(job_options.build_job_arguments(QueryArguments, arguments))
    else:
        raise UsageError("give --home, or name HiveServer2 in `[tables] server`.")
    print_tables(rows, arguments.format)
