"""What all jobs share: argument loading, the Spark session, progress logging and error handling."""

import logging
import os
import re
import signal
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from threading import Event, Thread
from typing import NoReturn

from pyspark import SparkConf, SparkContext
from pyspark.errors import PythonException
from pyspark.sql import SparkSession

from tocsin.cluster.driver_channel import DriverChannel
from tocsin.cluster.job_arguments import JobArguments
from tocsin.cluster.job_bundle import load_job_bundle
from tocsin.config.settings import Settings, is_local_master
from tocsin.console.job_options import build_job_arguments
from tocsin.errors import TocsinError

log = logging.getLogger("tocsin.jobs")

_DEFAULT_CONF = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "16384",
    "spark.python.daemon.module": "tocsin.udfs.daemon",
    "spark.buffer.size": str(1 << 20),
    # Otherwise the workers release each batch's memory to the kernel, and page it in again.
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    # Recording each column's Python call site takes longer than processing a small batch.
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}
_LOCAL_CONF = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": str(os.cpu_count()),
}
_PROGRESS_INTERVAL_SECONDS = 5
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def main[T: JobArguments](
    job: Callable[[T], object],
    arguments_type: type[T],
    add_arguments: Callable[[ArgumentParser], None],
) -> None:
    """Run `job` on the `arguments_type` from its command, and send back its result or error.

    Under a plain `spark-submit`, the arguments come from the options of `add_arguments`.
    """
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tocsin").setLevel(logging.INFO)
    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, _raise_interrupt_once)
    channel = DriverChannel.from_environment()
    try:
        arguments = channel.receive_arguments() if channel else load_job_bundle()
        if arguments is None:
            add_arguments(parser := ArgumentParser())
            arguments = build_job_arguments(arguments_type, parser.parse_args())
        result = job(arguments)
        if channel and result is not None:
            channel.send_result(result)
    except KeyboardInterrupt:
        sys.exit(130)
    except (TocsinError, OSError, PythonException) as error:
        cause = error if isinstance(error, TocsinError) else TocsinError(extract_root_cause(error))
        if isinstance(error, PythonException) and "[Errno " not in str(cause):
            raise
        if channel:
            channel.send_result(cause)
        sys.exit(None if channel else f"tocsin: {cause}")


def _raise_interrupt_once(*_: object) -> NoReturn:
    # Ctrl-C arrives twice, from the terminal and from the command, and must not abort the cleanup.
    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, lambda *_: None)
    logging.getLogger().setLevel(logging.CRITICAL)  # Py4J logs a traceback for an interrupted call.
    raise KeyboardInterrupt


def extract_root_cause(error: Exception) -> str:
    """Return the innermost exception line in the nested stack traces of `error`."""
    causes = re.findall(r"^\s*([\w.]*(?:Error|Exception): .+)", str(error), re.MULTILINE)
    return str(causes[-1] if causes else error)[:500]


@contextmanager
def open_spark_session(
    name: str, settings: Settings, conf: Mapping[str, str] = {}
) -> Iterator[SparkSession]:
    """Start the application `name`. `spark-submit` overrides `settings`, which override `conf`."""
    SparkContext._ensure_initialized()  # SparkConf sees spark-submit's properties only after this.
    spark_conf = SparkConf()
    defaults = _DEFAULT_CONF | {"spark.app.name": f"tocsin {name}"} | dict(conf)
    if is_local_master(spark_conf.get("spark.master", "local")):
        defaults |= _LOCAL_CONF
        os.environ["PYSPARK_PYTHON"] = sys.executable
    if settings.tables.metastore:
        defaults["spark.sql.catalogImplementation"] = "hive"
        defaults["spark.hadoop.hive.metastore.uris"] = settings.tables.metastore
    for key, value in (defaults | settings.spark.conf).items():
        spark_conf.setIfMissing(key, value)
    # Spark installs a SIGINT handler that cancels its jobs, but a stream should finish its batch.
    interrupt_handler = signal.getsignal(signal.SIGINT)
    SparkContext.getOrCreate(spark_conf)
    signal.signal(signal.SIGINT, interrupt_handler)
    with SparkSession.builder.config(conf=spark_conf).getOrCreate() as spark:
        yield spark


@contextmanager
def log_stage_progress(spark: SparkSession, label: str) -> Iterator[None]:
    """Periodically log, after `label`, the completed task count of each active stage of `spark`."""
    done, tracker = Event(), spark.sparkContext.statusTracker()

    def log_until_done() -> None:
        while not done.wait(_PROGRESS_INTERVAL_SECONDS):
            for stage in filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())):
                log.info("%s: %d of %d tasks done", label, stage.numCompletedTasks, stage.numTasks)

    thread = Thread(target=log_until_done, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
