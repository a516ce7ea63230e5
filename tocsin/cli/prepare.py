"""`tocsin prepare`: installs Java and gensim, and fills the caches that shorten startup."""

import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tocsin.cli import log
from tocsin.cluster.job_arguments import BatchArguments
from tocsin.errors import TocsinError
from tocsin.storage.atomic_write import write_atomically


def add_arguments(parser: ArgumentParser) -> None:
    """The command has no arguments."""


def run(_: Namespace) -> None:
    """Build gensim, then run a small job to compile the kernels and write Java's class archive."""
    from tocsin.cluster.job_submission import submit_spark_job
    from tocsin.demo.synthetic_posts import write_sample_posts
    from tocsin.posts import ReadOptions
    from tocsin.runtime.gensim_install import ensure_gensim_installed
    from tocsin.runtime.java_install import CLASS_ARCHIVE_PATH, find_or_install_java

    find_or_install_java()
    try:
        ensure_gensim_installed()
    except TocsinError as error:
        log.warning("%s Until then briefs have no themes, and word vectors fail.", error)
    try:
        CLASS_ARCHIVE_PATH.parent.mkdir(parents=True, exist_ok=True)
        CLASS_ARCHIVE_PATH.unlink(missing_ok=True)
        temporary_directory = tempfile.TemporaryDirectory(dir=CLASS_ARCHIVE_PATH.parent)
    except OSError as error:
        raise TocsinError(
            f"{CLASS_ARCHIVE_PATH.parent}: {error.strerror}. Run `tocsin prepare` as the user who "
            "installed tocsin, or skip it: Spark then starts a few seconds later."
        ) from error
    log.info("Running a warm-up job on synthetic posts, so that later jobs start faster.")
    with temporary_directory as home:
        sample, archive = Path(home, "posts.jsonl"), Path(home, CLASS_ARCHIVE_PATH.name)
        write_sample_posts(sample)
        Path(home, "tocsin.toml").touch()  # The current directory's settings could name a cluster.
        job = BatchArguments(home=Path(home), inputs=[str(sample)], read_options=ReadOptions())
        conf = {"spark.driver.extraJavaOptions": f'"-XX:ArchiveClassesAtExit={archive}"'}
        try:
            submit_spark_job(job, conf)
            # A truncated class archive would crash the JVM.
            write_atomically(CLASS_ARCHIVE_PATH, archive.read_bytes())
        except (TocsinError, FileNotFoundError) as error:
            log.warning("Java wrote no class archive, so Spark will start more slowly: %s", error)
