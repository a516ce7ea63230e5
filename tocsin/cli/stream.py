"""`tocsin stream`: runs the live pipeline, from the landing directory or Kafka."""

from argparse import Namespace
from contextlib import suppress
from importlib.metadata import version

from tocsin.cli.run import check_receivers
from tocsin.cluster.job_arguments import StreamArguments
from tocsin.console import job_options

_KAFKA_CONNECTOR = "org.apache.spark:spark-sql-kafka-0-10_2.13"

add_arguments = job_options.add_stream_arguments


def run(arguments: Namespace) -> None:
    """Validate everything that needs no JVM, then submit the job."""
    from tocsin.cluster.job_submission import submit_spark_job
    from tocsin.cluster.process_lock import hold_process_lock
    from tocsin.sources.landing_writer import LANDING_DIRECTORY
    from tocsin.warehouse import Warehouse

    job = job_options.build_job_arguments(StreamArguments, arguments)
    settings, conf = job.load_settings(), {}
    job.load_model()
    check_receivers(job)
    store = Warehouse.open(job.home, create=True).store
    with hold_process_lock(store, "stream"):
        store.storage.make_directory(LANDING_DIRECTORY)
    if settings.kafka and "spark.jars" not in settings.spark.conf:
        conf["spark.jars.packages"] = f"{_KAFKA_CONNECTOR}:{version('pyspark')}"
    with suppress(KeyboardInterrupt):  # A stop during startup is not a failure.
        submit_spark_job(job, conf)
