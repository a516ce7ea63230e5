"""`tocsin run`: runs the batch pipeline into the Hive tables."""

import shutil
import tempfile
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from threading import Thread

import tocsin
from tocsin.cluster.job_arguments import BatchArguments, JobArguments
from tocsin.console import job_options
from tocsin.errors import UsageError

add_arguments = job_options.add_batch_arguments


def run(arguments: Namespace) -> None:
    submit_batch_job(job_options.build_job_arguments(BatchArguments, arguments))


def submit_batch_job(job: BatchArguments) -> None:
    """Validate everything in `job` that needs no JVM, then submit it."""
    from tocsin.cluster.job_submission import submit_spark_job
    from tocsin.places.gazetteer_loader import get_gazetteer_cache_path
    from tocsin.posts import input_files, read_batches
    from tocsin.posts.progress import capture_warnings
    from tocsin.warehouse import Warehouse

    job.load_model()
    if job.alert:
        check_receivers(job, required=True)
    with tempfile.TemporaryDirectory(prefix="tocsin-") as spool:
        inputs = [_spool_pipe(name, Path(spool, str(i))) for i, name in enumerate(job.inputs)]
        # Reading one batch rejects an empty input or a wrong column at once.
        with capture_warnings():  # The job logs them.
            next(read_batches(inputs, job.read_options), None)
        store = Warehouse.open(job.home, create=True).store
        if job.load_settings().spark.is_local:
            if not get_gazetteer_cache_path().exists():
                # Compile the gazetteer while the JVM starts, or the workers would wait for it.
                Thread(target=tocsin.locate, args=([""],), daemon=True).start()
            submit_spark_job(replace(job, inputs=inputs))
            return
        with store.create_staging_directory() as staging:
            shared_inputs = [
                store.storage.share_input_file(path, f"{staging}/{index}")
                for index, path in enumerate(input_files.expand_input_paths(inputs))
            ]
            submit_spark_job(replace(job, inputs=shared_inputs))


def check_receivers(job: JobArguments, *, required: bool = False) -> None:
    """Raise UsageError if a receiver of `job` is misconfigured, or one is `required` but absent."""
    from tocsin.alerts.dispatcher import AlertDispatcher
    from tocsin.alerts.outbox import Outbox
    from tocsin.alerts.routing import validate_receiver_topics

    receivers = job.load_settings().receivers
    if required and not receivers:
        raise UsageError("--alert needs a [[receivers]] table in tocsin.toml.")
    if any(receiver.topics for receiver in receivers):
        validate_receiver_topics(receivers, job.load_model().topics)
    AlertDispatcher(Outbox(job.home, receivers))


def _spool_pipe(name: str, directory: Path) -> str:
    """Return `name`, or a copy in `directory` if it is a pipe, which executors cannot share."""
    from tocsin.posts.input_files import is_pipe, open_input_file

    if not is_pipe(name):
        return name
    directory.mkdir()
    with open_input_file(name) as pipe, (directory / "stdin").open("wb") as copy:
        shutil.copyfileobj(pipe, copy)
    return str(directory / "stdin")
