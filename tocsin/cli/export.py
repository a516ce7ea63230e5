"""`tocsin export`: copies events and counts to PostgreSQL or MySQL."""

from argparse import Namespace
from pathlib import Path

from tocsin.cluster.job_arguments import ExportArguments
from tocsin.config.secrets import resolve_secret
from tocsin.console import job_options
from tocsin.errors import UsageError

add_arguments = job_options.add_export_arguments


def run(arguments: Namespace) -> None:
    """Validate everything that needs no JVM, then export."""
    from tocsin.cluster.job_submission import submit_spark_job
    from tocsin.export.exporter import export_tables
    from tocsin.export.sqoop import SqoopEngine
    from tocsin.warehouse import Warehouse

    job = job_options.build_job_arguments(ExportArguments, arguments)
    target, warehouse = job.load_export_settings(), Warehouse.open(job.home)
    resolve_secret(target.password, "export.password")
    if job.since and job.until and job.since > job.until:
        raise UsageError("--since is later than --until.")
    if target.driver and not Path(target.driver).is_file():
        raise UsageError(f"export.driver: there is no file {target.driver}.")
    if (arguments.engine or target.engine) == "sqoop":
        export_tables(warehouse, target, SqoopEngine(warehouse.store, target), job.since, job.until)
    else:
        submit_spark_job(job, {"spark.jars": target.driver} if target.driver else {})
