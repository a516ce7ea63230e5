"""Dispatches to a command, and converts its errors to an exit status."""

import argparse
import atexit
import gc
import logging
import os
import sys
from collections.abc import Sequence

from tocsin.cli.lazy_subcommands import add_lazy_subcommands
from tocsin.errors import TocsinError, UsageError

COMMAND_SUMMARIES = {
    "demo": "run the pipeline on a synthetic sample",
    "classify": "score each post",
    "locate": "find the places that each post names",
    "detect": "print the events in a recording",
    "discover": "find events that no topic names",
    "run": "store posts, counts and events in the Hive tables, with Spark",
    "stream": "do the same live, from the landing directory or Kafka",
    "collect": "feed posts from Bluesky, X or Mastodon to the stream",
    "replay": "feed a recording to the stream",
    "events": "list the stored events",
    "brief": "write a one-page situation report on an event",
    "serve": "open the dashboard: map, timeline, evidence and labels",
    "review": "confirm or dismiss an event",
    "sql": "query the Hive tables",
    "alert": "test the receivers of alerts",
    "corroborate": "read official reports, and confirm the events that they describe",
    "drift": "label posts from official reports, and request a retraining on drift",
    "maintain": "compact the tables, and apply deletions and the retention period",
    "export": "copy events and counts to PostgreSQL or MySQL",
    "label": "add labels of stored posts, for retraining",
    "models": "list, promote and roll back model versions",
    "path": "print the directory of the DAGs, Flume agents, notes, jobs or HiveQL",
    "pack": "put Python, Java and tocsin on HDFS, for the nodes of a cluster",
    "prepare": "after installing: install Java and gensim, and fill the startup caches",
    "doctor": "check Java, the model, HDFS, Hive and Flume, and suggest fixes",
    "train": "add a topic, or train the filter or the forecaster",
    "keywords": "suggest the keywords that a collector should track for a topic",
    "evaluate": "reproduce the published results",
    "data": "download the public data sets",
}
# The packages that only the extra `train` installs.
_ML_PACKAGES = ("huggingface_hub", "keras", "safetensors", "sentencepiece", "sklearn", "tensorflow")

# At exit the garbage collector would scan all of Numba's objects, which takes 0.2 s.
atexit.register(gc.freeze)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`. Returns 0 on success, 1 on failure and 2 on a usage error."""
    argv = sys.argv[1:] if argv is None else argv
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tocsin").setLevel(logging.INFO)
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    parser = argparse.ArgumentParser(
        prog="tocsin", description="Detects earthquakes, floods and fires from social posts."
    )
    try:
        add_lazy_subcommands(parser, COMMAND_SUMMARIES, argv)
        arguments = parser.parse_args(argv)
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # A reader such as `head` closed the pipe. Python would flush, and fail, again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    except ModuleNotFoundError as error:
        if error.name not in _ML_PACKAGES:
            raise
        advice = "pip install 'tocsin[train]', on Python 3.14"
        print(f"tocsin: this needs an extra: {advice}", file=sys.stderr)
        return 1
    except (TocsinError, OSError) as error:
        print(f"tocsin: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    return 0
